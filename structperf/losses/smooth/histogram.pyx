"""Scores spread over an even grid by quadratic B-splines, so that the grid is smooth in them."""


cdef inline Py_ssize_t locate(
    double score, double low, double per_bin, Py_ssize_t n_bins, double* offset
) noexcept nogil:
    """Return the first of three bins, and the offset from the middle one; 1 if off the grid."""
    cdef double x = (score - low) * per_bin
    if not 1 <= x <= n_bins - 2:
        offset[0] = 1
        return n_bins - 3 if x > 1 else 0
    cdef Py_ssize_t nearest = <Py_ssize_t>(x + 0.5)
    offset[0] = x - nearest
    return nearest - 1


def spread(
    const unsigned char[::1] y,
    const double[::1] scores,
    const double[::1] weight,
    double low,
    double width,
    double[:, ::1] mass_out,
):
    """Add each row's weight (1 if None) to the three bins around its score, in its class's row."""
    cdef Py_ssize_t i, n_bins = mass_out.shape[1]
    cdef double r, amount, per_bin = 1 / width
    cdef double* cell
    cdef bint weighted = weight is not None

    with nogil:
        for i in range(y.shape[0]):
            cell = &mass_out[y[i] != 0, locate(scores[i], low, per_bin, n_bins, &r)]
            r *= r < 1
            amount = weight[i] if weighted else 1.0
            cell[0] += amount * 0.5 * (0.5 - r) * (0.5 - r)
            cell[1] += amount * (0.75 - r * r)
            cell[2] += amount * 0.5 * (0.5 + r) * (0.5 + r)


def read_slopes(
    const unsigned char[::1] y,
    const double[::1] scores,
    const double[::1] weight,
    double low,
    double width,
    const double[:, ::1] by_mass,
    double[::1] g_out,
):
    """Turn a function's derivatives by the bins' mass into its derivatives by the scores."""
    cdef Py_ssize_t i, n_bins = by_mass.shape[1]
    cdef double r, per_bin = 1 / width
    cdef const double* cell
    cdef bint weighted = weight is not None

    with nogil:
        for i in range(y.shape[0]):
            cell = &by_mass[y[i] != 0, locate(scores[i], low, per_bin, n_bins, &r)]
            g_out[i] = (r < 1) * per_bin * (weight[i] if weighted else 1.0) * (
                (r - 0.5) * (cell[0] - cell[1]) + (r + 0.5) * (cell[2] - cell[1])
            )
