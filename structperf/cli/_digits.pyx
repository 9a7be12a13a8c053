"""Doubles as text, several times faster than ``repr``."""

from cpython.unicode cimport PyUnicode_DecodeASCII
from libc.math cimport fabs, floor

cdef extern from *:
    """
    #include <charconv>

    // The fewest digits that read back as the value. Returns their number; 0 leaves it to Python.
    static inline int write_double(char* out, int room, double value) {
    #if defined(__cpp_lib_to_chars)
        auto result = std::to_chars(out, out + room, value, std::chars_format::fixed);
        return result.ec == std::errc() ? int(result.ptr - out) : 0;
    #else
        return 0;
    #endif
    }
    """
    int write_double(char* out, int room, double value) noexcept


def number_cells(const double[:] values):
    """Return ``repr`` of each value, and the empty text for NaN."""
    cdef char[32] text
    cdef Py_ssize_t row
    cdef int size
    cdef double value
    cdef list cells = []

    for row in range(values.shape[0]):
        value, size = values[row], 0
        # Python writes whole numbers with ".0", and small ones with an exponent.
        if fabs(value) >= 1e-4 and value != floor(value):
            size = write_double(text, 32, value)
        if size:
            cells.append(PyUnicode_DecodeASCII(text, size, NULL))
        else:
            cells.append(repr(value) if value == value else "")
    return cells
