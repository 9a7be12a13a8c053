"""Optimal partitioning of a sequence into constant segments."""

from libc.math cimport INFINITY
from libcpp.vector cimport vector


def find_segments(
    const double[:, ::1] weights,
    const double[:, ::1] sums,
    double price,
    Py_ssize_t[::1] starts_out,
):
    """Minimise half the weighted squared error about each segment's means, plus a price a segment.

    Row i of ``weights`` and of ``sums`` holds the totals, over the first i items, of the weights
    and of the weighted values in each dimension. ``starts_out[i]`` becomes the first item of the
    last segment in the best partition of items 0 to i; of equals, the earliest.
    O(items² × dimensions).
    """
    cdef Py_ssize_t start, stop, k, n = starts_out.shape[0]
    cdef double cost, weight, total
    cdef vector[double] best
    best.assign(n + 1, INFINITY)
    best[0] = 0

    with nogil:
        for stop in range(1, n + 1):
            for start in range(stop):
                # The sum of squares is the same for every partition, and is left out.
                cost = best[start] + price
                for k in range(weights.shape[1]):
                    weight = weights[stop, k] - weights[start, k]
                    total = sums[stop, k] - sums[start, k]
                    if weight > 0:
                        cost -= total * total / (2 * weight)
                if cost < best[stop] - 1e-9:
                    best[stop], starts_out[stop - 1] = cost, start
