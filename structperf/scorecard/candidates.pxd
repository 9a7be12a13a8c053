from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector

ctypedef vector[Py_ssize_t] Chosen

cdef enum:
    CELLS = 64


cdef class Candidates:
    cdef const Py_ssize_t[::1] column, cut, cost, entry, shape
    cdef const uint64_t[::1] mask, regular
    cdef const uint8_t[::1] required
    cdef const double[:, :, ::1] support
    cdef Py_ssize_t max_features, max_conditions
    cdef double max_points

    cdef Py_ssize_t size(self, Chosen& chosen) noexcept nogil
    cdef bint fits(self, Chosen& chosen) noexcept nogil
    cdef bint splits(self, Chosen& chosen, Py_ssize_t c) noexcept nogil
    cdef bint has_support(self, Py_ssize_t j, uint64_t cells) noexcept nogil
    cdef Py_ssize_t misshapen(self, Chosen& chosen, const double* values) noexcept nogil
    cdef bint is_bounded(self, Chosen& chosen, const double* points) noexcept nogil
