"""The two passes over binned rows: reading the terms' tables, and summing into them.

``codes[j, i]`` is row i's bin in column j. A line of ``layout`` describes one term: its first
column, its second or -1, and where its table starts and stops. The cell of a one-column term is
the bin. That of a pair is ``coarse[a, bin] * PAIR_SIDE + coarse[b, bin]``.
"""

from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memset

cdef enum:
    SIDE = 32
    CELLS = SIDE * SIDE

ctypedef fused code_t:
    uint8_t
    uint16_t

PAIR_SIDE = SIDE


def add_scores(
    const code_t[:, ::1] codes,
    const uint8_t[:, ::1] coarse,
    const Py_ssize_t[:, ::1] layout,
    const double[::1] tables,
    Py_ssize_t start,
    double[::1] scores_out,
):
    """Add each term's cell to the scores of the rows from ``start`` on. O(rows × terms)."""
    cdef Py_ssize_t t, i, n = scores_out.shape[0]
    cdef const code_t *a
    cdef const code_t *b
    cdef const uint8_t *coarse_a
    cdef const uint8_t *coarse_b
    cdef const double *table
    if n == 0:
        return
    cdef double *out = &scores_out[0]

    with nogil:
        for t in range(layout.shape[0]):
            a, table = &codes[layout[t, 0], start], &tables[layout[t, 2]]
            if layout[t, 1] < 0:
                for i in range(n):
                    out[i] += table[a[i]]
                continue
            b = &codes[layout[t, 1], start]
            coarse_a, coarse_b = &coarse[layout[t, 0], 0], &coarse[layout[t, 1], 0]
            for i in range(n):
                out[i] += table[coarse_a[a[i]] * SIDE + coarse_b[b[i]]]


def add_sums(
    const code_t[:, ::1] codes,
    const uint8_t[:, ::1] coarse,
    const Py_ssize_t[:, ::1] layout,
    const double[::1] values,
    Py_ssize_t start,
    double[::1] tables_out,
):
    """Add the values of the rows from ``start`` on to their cell of each term. O(rows × terms)."""
    cdef Py_ssize_t t, i, lane, size, n = values.shape[0]
    cdef const code_t *a
    cdef const code_t *b
    cdef const uint8_t *coarse_a
    cdef const uint8_t *coarse_b
    cdef double *table
    # Successive rows go to separate copies of the table. In a column that is mostly one value,
    # each addition would otherwise wait for the one before.
    cdef double copies[2 * CELLS]
    if n == 0:
        return
    cdef const double *value = &values[0]

    with nogil:
        for t in range(layout.shape[0]):
            a, table = &codes[layout[t, 0], start], &tables_out[layout[t, 2]]
            size = layout[t, 3] - layout[t, 2]
            if layout[t, 1] < 0 and 4 * size > 2 * CELLS:
                for i in range(n):
                    table[a[i]] += value[i]
                continue
            if layout[t, 1] < 0:
                memset(copies, 0, 4 * size * sizeof(double))
                for i in range(0, n - 3, 4):
                    for lane in range(4):
                        copies[4 * a[i + lane] + lane] += value[i + lane]
                for i in range(n - n % 4, n):
                    table[a[i]] += value[i]
                for i in range(size):
                    for lane in range(4):
                        table[i] += copies[4 * i + lane]
                continue
            b = &codes[layout[t, 1], start]
            coarse_a, coarse_b = &coarse[layout[t, 0], 0], &coarse[layout[t, 1], 0]
            memset(copies, 0, 2 * size * sizeof(double))
            for i in range(0, n - 1, 2):
                for lane in range(2):
                    copies[2 * (coarse_a[a[i + lane]] * SIDE + coarse_b[b[i + lane]]) + lane] += (
                        value[i + lane]
                    )
            if n % 2:
                table[coarse_a[a[n - 1]] * SIDE + coarse_b[b[n - 1]]] += value[n - 1]
            for i in range(size):
                table[i] += copies[2 * i] + copies[2 * i + 1]
