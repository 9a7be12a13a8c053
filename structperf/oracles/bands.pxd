# What graded.pyx uses of bands.pyx.

from structperf.oracles.base cimport Ranked

cdef enum:
    FEW_GRADES = 6  # their bands are built once
    MAX_GRADES = 11


cdef double count_states(Py_ssize_t n_groups) noexcept nogil
cdef int descend(
    const Ranked* rows, const double* weight, const double* discount, Py_ssize_t depth,
    double* position,
) except -1 nogil
