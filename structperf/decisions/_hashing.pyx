"""Hashes of rows that are sums over their entries, so that dense and sparse rows agree."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

ctypedef fused real:
    float
    double

ctypedef fused index:
    int32_t
    int64_t


cdef inline uint64_t entry_hash(double value, uint64_t column) noexcept nogil:
    """SplitMix64's finaliser of the value and its column; 0 for a zero, and one hash for NaN."""
    cdef uint64_t z
    memcpy(&z, &value, 8)
    z = (z if value == value else 1) + (column + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return (z ^ (z >> 31)) * (value != 0)


def add_dense(const real[:, :] X, Py_ssize_t first_column, uint64_t[::1] out):
    """Add each row's hash to ``out``, with the columns numbered from ``first_column``."""
    cdef Py_ssize_t i, j, run, start, n = X.shape[0]

    with nogil:
        # Runs of rows stay in cache, whichever way X is stored.
        for run in range((n + 63) // 64):
            start = 64 * run
            for j in range(X.shape[1]):
                for i in range(start, min(start + 64, n)):
                    out[i] += entry_hash(X[i, j], first_column + j)


def add_compressed(
    const real[::1] data,
    const index[::1] indices,
    const index[::1] indptr,
    bint by_row,
    uint64_t[::1] out,
):
    """Add each row's hash to ``out``, for a CSR matrix if ``by_row``, else for a CSC one."""
    cdef Py_ssize_t line, p

    with nogil:
        for line in range(indptr.shape[0] - 1):
            for p in range(indptr[line], indptr[line + 1]):
                if by_row:
                    out[line] += entry_hash(data[p], indices[p])
                else:
                    out[indices[p]] += entry_hash(data[p], line)
