# What graded.pyx uses of assignment.pyx.

from structperf.oracles.base cimport Ranked


cdef int assign(
    const Ranked* rows, const double* weight, const double* discount, Py_ssize_t depth,
    double* position,
) except -1 nogil
