"""Smooth ranks within short lists, pair by pair.

List q is the rows from ``start[q]`` to ``start[q + 1]``, of which the first
``first[q + 1] - first[q]`` are relevant. Arrays about relevant rows are indexed from ``first[q]``.
"""

from libc.math cimport exp


def count_above(
    const double[::1] scores,
    const double[::1] weight,
    const Py_ssize_t[::1] start,
    const Py_ssize_t[::1] first,
    double[::1] hits_out,
    double[::1] alarms_out,
):
    """Write the weight of the relevant and of the other rows above each relevant row.

    A row is above another by the sigmoid of their difference, and so half above itself.
    """
    cdef Py_ssize_t q, i, j, k, split
    cdef double hits, alarms, above

    with nogil:
        for q in range(start.shape[0] - 1):
            split = start[q] + first[q + 1] - first[q]
            for i in range(start[q], split):
                hits, alarms = 0.5 * weight[i], 0
                for j in range(start[q], start[q + 1]):
                    if j != i:
                        above = weight[j] / (1 + exp(scores[i] - scores[j]))
                        if j < split:
                            hits += above
                        else:
                            alarms += above
                k = first[q] + i - start[q]
                hits_out[k], alarms_out[k] = hits, alarms


def add_slopes(
    const double[::1] scores,
    const double[::1] weight,
    const Py_ssize_t[::1] start,
    const Py_ssize_t[::1] first,
    const double[::1] by_hits,
    const double[::1] by_alarms,
    double[::1] g_out,
):
    """Add to ``g_out`` the derivatives by the scores, given those by the two counts."""
    cdef Py_ssize_t q, i, j, k, split
    cdef double above, slope

    with nogil:
        for q in range(start.shape[0] - 1):
            split = start[q] + first[q + 1] - first[q]
            for i in range(start[q], split):
                k = first[q] + i - start[q]
                for j in range(start[q], start[q + 1]):
                    if j != i:
                        above = 1 / (1 + exp(scores[i] - scores[j]))
                        slope = weight[j] * above * (1 - above)
                        slope *= by_hits[k] if j < split else by_alarms[k]
                        g_out[j] += slope
                        g_out[i] -= slope
