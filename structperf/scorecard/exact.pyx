"""Moves of a card with whole points, judged by the counts at each total, so that ties are exact."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libcpp.vector cimport vector

from structperf.scorecard.candidates cimport CELLS, Candidates, Chosen

ctypedef vector[double] Vector


cdef class Credit:
    """A measure as a table of credit by true and false positive rate, read by interpolation.

    ``table[a, b]`` is at the rates a / (rows − 1) and (b / (columns − 1))⁴. The measure is the
    highest credit of any cut if ``at_best_cut``, else the positives' mean credit, in which those
    of one total are spread evenly among its negatives. It is 0 past the rate ``reach``.
    """

    cdef const double[:, ::1] table
    cdef bint at_best_cut
    cdef double reach

    def __init__(self, table, at_best_cut, reach=1.0):
        self.table, self.at_best_cut, self.reach = table, at_best_cut, reach

    def __call__(self, Vector positives, Vector negatives):
        """Return the measure, given each class's share at each total, lowest first."""
        return self.value(positives.data(), negatives.data(), positives.size())

    cdef inline double at(self, double tpr, double fpr) noexcept nogil:
        cdef Py_ssize_t rows = self.table.shape[0] - 1, columns = self.table.shape[1] - 1
        cdef double y = tpr * rows, x = sqrt(sqrt(max(fpr, 0.0))) * columns
        cdef Py_ssize_t a = min(max(<Py_ssize_t>y, 0), rows - 1)
        cdef Py_ssize_t b = min(<Py_ssize_t>x, columns - 1)
        y, x = y - a, x - b
        return (1 - y) * ((1 - x) * self.table[a, b] + x * self.table[a, b + 1]) + y * (
            (1 - x) * self.table[a + 1, b] + x * self.table[a + 1, b + 1]
        )

    cdef double value(self, const double* pos, const double* neg, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t level, step, n_steps
        cdef double tpr = 0, fpr = 0, part, total = self.at(0, 0) if self.at_best_cut else 0
        for level in range(n - 1, -1, -1):
            if fpr >= self.reach:
                break
            if pos[level] + neg[level] < 1e-12:
                continue
            if self.at_best_cut:
                total = max(total, self.at(tpr + pos[level], fpr + neg[level]))
            else:
                # The midpoint rule, over the part of the tied block that is within reach.
                part = min(1.0, (self.reach - fpr) / max(neg[level], 1e-300))
                n_steps = 1 + <Py_ssize_t>(16 * part * max(neg[level] / self.reach, pos[level]))
                part /= n_steps
                for step in range(n_steps):
                    total += part * pos[level] * self.at(
                        tpr + (step + 0.5) * part * pos[level],
                        fpr + (step + 0.5) * part * neg[level],
                    )
            tpr += pos[level]
            fpr += neg[level]
        return total


def best_entry(
    Candidates candidates,
    Chosen rest,
    Vector points,
    Chosen tried,
    Chosen values,
    const uint8_t[:, ::1] codes,
    const int32_t[::1] levels,
    const double[::1] pos,
    const double[::1] neg,
    Credit credit,
):
    """Return the best measure of the card ``rest`` with one more condition, that, and its points.

    The condition is one of ``tried``, in the order of their columns, and its points are among the
    ascending ``values``; it is -1 if the limits allow none. ``levels`` are the rows' totals under
    ``rest``, from 0. ``pos`` and ``neg`` are their shares of each class.

    O(rows × columns + tried × values × totals).
    """
    cdef Py_ssize_t i, c, cell, level, value, j = -1, best_c = -1, best_value = 0, n_levels = 0
    cdef Py_ssize_t pad = max(-values.front(), values.back(), 0), width, n_wide
    cdef uint64_t mask = 0
    cdef double found, sign, best = -INFINITY
    cdef Vector joint, whole, inside, moved
    cdef Chosen trial = rest
    with nogil:
        for i in range(levels.shape[0]):
            n_levels = max(n_levels, levels[i] + 1)
        width, n_wide = 2 * n_levels, n_levels + 2 * pad  # the positives', then the negatives'
        whole.resize(width)
        for i in range(levels.shape[0]):
            whole[levels[i]] += pos[i]
            whole[n_levels + levels[i]] += neg[i]
        trial.push_back(0)
        points.push_back(0)
        for c in tried:
            trial[rest.size()] = c
            if not candidates.fits(trial) or not candidates.splits(rest, c):
                continue
            if candidates.column[c] != j:
                j, mask = candidates.column[c], 0
                joint.assign(CELLS * width, 0)
                inside.assign(width, 0)
                for i in range(levels.shape[0]):
                    joint[codes[i, j] * width + levels[i]] += pos[i]
                    joint[codes[i, j] * width + n_levels + levels[i]] += neg[i]
            for cell in range(CELLS):
                if (mask ^ candidates.mask[c]) >> cell & 1:
                    sign = -1 if mask >> cell & 1 else 1
                    for level in range(width):
                        inside[level] += sign * joint[cell * width + level]
            mask = candidates.mask[c]
            for value in values:
                moved.assign(2 * n_wide, 0)
                for level in range(n_levels):
                    moved[pad + level] = whole[level] - inside[level]
                    moved[n_wide + pad + level] = whole[n_levels + level] - inside[n_levels + level]
                for level in range(n_levels):
                    moved[pad + value + level] += inside[level]
                    moved[n_wide + pad + value + level] += inside[n_levels + level]
                found = credit.value(&moved[0], &moved[n_wide], n_wide)
                if found <= best + 1e-10:
                    continue
                points[rest.size()] = value
                if candidates.misshapen(trial, points.data()) < 0 and candidates.is_bounded(
                    trial, points.data()
                ):
                    best, best_c, best_value = found, c, value
    return best, best_c, best_value
