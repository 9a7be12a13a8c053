"""The bin of each number."""

from libc.math cimport INFINITY
from libcpp.vector cimport vector


def find_slots(
    const double[::1] edges,
    const double[:] values,
    Py_ssize_t missing,
    Py_ssize_t[::1] slots_out,
):
    """Count the ascending edges that are below each value; NaN gets the slot ``missing``.

    A binary search with no branch. O(edges + values × log edges).
    """
    cdef Py_ssize_t i, slot, step, size = 1, n_edges = edges.shape[0]
    cdef double value
    cdef vector[double] padded
    while size <= n_edges:
        size *= 2
    padded.assign(size, INFINITY)
    with nogil:
        for i in range(n_edges):
            padded[i] = edges[i]
        for i in range(values.shape[0]):
            value, slot, step = values[i], 0, size >> 1
            while step:
                slot += step & -<Py_ssize_t>(padded[slot + step - 1] < value)
                step >>= 1
            slots_out[i] = slot if value == value else missing
