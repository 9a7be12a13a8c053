"""Products with X that copy nothing, add in double precision and skip zero coefficients."""

from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double

ctypedef fused index:
    int32_t
    int64_t


def add_dense_rows(const real[:, ::1] X, const double[::1] g, double[::1] out):
    """Add Xᵀg to ``out``, reading only the rows whose g is not 0."""
    cdef Py_ssize_t i, j, n_held = 0, d = X.shape[1]
    cdef const real* row[4]
    cdef double[4] c
    cdef double* total = &out[0]

    with nogil:
        # Four rows at once, so that their cache misses overlap.
        for i in range(X.shape[0]):
            row[n_held], c[n_held] = &X[i, 0], g[i]
            n_held += g[i] != 0
            if n_held == 4:
                for j in range(d):
                    total[j] += (
                        (c[0] * row[0][j] + c[1] * row[1][j])
                        + (c[2] * row[2][j] + c[3] * row[3][j])
                    )
                n_held = 0
        for i in range(n_held):
            for j in range(d):
                total[j] += c[i] * row[i][j]


def gather(
    const real[::1] data,
    const index[::1] indices,
    const index[::1] indptr,
    const double[::1] vector,
    double[::1] out,
):
    """Write each compressed line's dot product with ``vector`` to ``out``."""
    cdef Py_ssize_t i, p, stop
    cdef double a, b, c, d

    with nogil:
        for i in range(out.shape[0]):
            # Four sums, so that an addition need not wait for the one before.
            a = b = c = d = 0
            p, stop = indptr[i], indptr[i + 1]
            while p + 4 <= stop:
                a += data[p] * vector[indices[p]]
                b += data[p + 1] * vector[indices[p + 1]]
                c += data[p + 2] * vector[indices[p + 2]]
                d += data[p + 3] * vector[indices[p + 3]]
                p += 4
            while p < stop:
                a += data[p] * vector[indices[p]]
                p += 1
            out[i] = (a + b) + (c + d)


def scatter(
    const real[::1] data,
    const index[::1] indices,
    const index[::1] indptr,
    const double[::1] coefficients,
    double[::1] out,
):
    """Add each compressed line, times its coefficient, to ``out``."""
    cdef Py_ssize_t i, p
    cdef double c

    with nogil:
        for i in range(coefficients.shape[0]):
            c = coefficients[i]
            if c != 0:
                for p in range(indptr[i], indptr[i + 1]):
                    out[indices[p]] += c * data[p]
