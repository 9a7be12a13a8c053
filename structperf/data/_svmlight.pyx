"""The lines of an SVM-light file: ``LABEL [qid:N] [sid:N] [cost:X] INDEX:VALUE ... [# comment]``."""

from libc.math cimport isfinite
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcmp

cdef extern from *:
    """
    #include <charconv>

    // Returns the end of the plain number at `first`. NULL leaves any hard case to Python.
    static inline const char* read_double(const char* first, const char* last, double* value) {
    #if defined(__cpp_lib_to_chars)
        auto result = std::from_chars(first, last, *value);
        return result.ec == std::errc() ? result.ptr : NULL;
    #else
        return NULL;
    #endif
    }
    """
    const char* read_double(const char* first, const char* last, double* value) noexcept


cdef inline bint is_space(char c) noexcept:
    return c == c' ' or (c'\t' <= c <= c'\r' and c != c'\n')


cdef inline bint ends_word(char c) noexcept:
    return c == c' ' or c'\t' <= c <= c'\r' or c == c'#'


cdef inline int64_t whole_number(const char* first, const char* last) noexcept:
    """Return -1 unless the text is digits, and -2 if they are too many."""
    cdef int64_t number = 0, digit
    if first == last:
        return -1
    while first < last:
        digit = first[0] - c'0'
        if digit < 0 or digit > 9:
            return -1
        if number >= INT64_MAX // 10 and number > (INT64_MAX - digit) // 10:
            return -2
        number = 10 * number + digit
        first += 1
    return number


cdef str text_of(const char* first, const char* last):
    return first[: last - first].decode("utf-8", "replace")


cdef object fault(int64_t line, const char* first, const char* last, str cause):
    word = text_of(first, last if last - first < 40 else first + 40)
    return ValueError(f"line {line}: {word!r} {cause}")


cdef double real_number(int64_t line, const char* first, const char* last) except? -1:
    word = first[: last - first]
    try:
        if b"_" not in word:
            return float(word)
    except ValueError:
        pass
    raise fault(line, first, last, "is not a number")


def parse(
    bytes text,
    int64_t first_line,
    int64_t max_index,
    double[::1] values_out,
    int32_t[::1] indices_out,
    int64_t[::1] ends_out,
    int64_t[::1] lines_out,
    int64_t[::1] qids_out,
    double[::1] costs_out,
    uint8_t[::1] has_qid_out,
):
    """Read whole lines, and return the label of each row as it is written.

    The first two outputs have room for one entry a colon, and the others for one a line. A row's
    entries end at its ``ends_out``. A row without a qid or a cost leaves those as they are. A line
    that starts with a feature has the empty label, as in a multi-label file. O(len(text)).
    """
    cdef const char* at = text
    cdef const char* end = at + len(text)
    cdef const char* word
    cdef const char* colon
    cdef const char* number_end
    cdef Py_ssize_t row = 0, n_entries = 0
    cdef int64_t line = first_line, index, previous
    cdef double value = 0
    cdef list labels = []
    cdef bint negative

    while at < end:
        label, previous = None, -1
        while True:
            while at < end and is_space(at[0]):
                at += 1
            if at == end or at[0] == c'\n' or at[0] == c'#':
                break
            word = at
            colon = NULL
            number_end = NULL
            while at < end and not ends_word(at[0]):
                if at[0] == c':' and colon == NULL:
                    colon, number_end = at, read_double(at + 1, end, &value)
                    if number_end != NULL:
                        at = number_end
                        continue
                at += 1
            if label is None:
                label = text_of(word, at) if colon == NULL else ""
                if colon == NULL:
                    continue
            if colon == NULL:
                raise fault(line, word, at, "is no field; expected 'LABEL [qid:N] INDEX:VALUE ...'")

            index = whole_number(word, colon)
            if index == -2 or index > max_index:
                cause = f"is above the limit of {max_index}; renumber or hash the features"
                raise fault(line, word, colon, f"as a feature index {cause}")
            if index >= 0:
                if index <= previous:
                    raise fault(line, word, at, f"follows feature {previous}; use rising indices")
                if number_end != at:
                    value = real_number(line, colon + 1, at)
                if not isfinite(value):
                    raise ValueError(f"line {line}: feature {index} is '{value}', not a finite number")
                values_out[n_entries], indices_out[n_entries] = value, <int32_t>index
                n_entries, previous = n_entries + 1, index
            elif colon - word == 3 and memcmp(word, b"qid", 3) == 0:
                negative = colon + 1 < at and colon[1] == c'-'
                index = whole_number(colon + 1 + negative, at)
                if index < 0:
                    raise fault(line, word, at, "is no qid, a whole number of up to 63 bits")
                qids_out[row], has_qid_out[row] = -index if negative else index, 1
            elif colon - word == 4 and memcmp(word, b"cost", 4) == 0:
                value = real_number(line, colon + 1, at)
                if not isfinite(value) or value < 0:
                    raise fault(line, word, at, "is no cost, a finite number from 0 up")
                costs_out[row] = value
            elif colon - word != 3 or memcmp(word, b"sid", 3) != 0:
                raise fault(line, word, at, "is no field; expected 'LABEL [qid:N] INDEX:VALUE ...'")
        if label is not None:
            labels.append(label)
            ends_out[row], lines_out[row] = n_entries, line
            row += 1
        while at < end and at[0] != c'\n':
            at += 1
        at, line = at + (at < end), line + 1
    return labels
