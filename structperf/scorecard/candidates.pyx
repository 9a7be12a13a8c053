"""The conditions that a card may have, and the limits on which go together.

A column has at most 64 cells, and a condition is a set of them, as a bit mask. A card gives each of
its conditions a value, and a row the sum over those that it meets. The conditions of one column
never cross, so they form a tree whose nodes are the card's bins: k conditions make k + 1 bins.
No condition holds the column's first cell.
"""

from libc.math cimport fabs

cpdef enum Shape:
    FALLING = -1
    FREE = 0
    RISING = 1
    PEAK = 2
    VALLEY = 3


cdef class Candidates:
    """Conditions, and what a card of them must keep to.

    For each condition: its ``column`` and ``mask``; the place of its ``cut`` if it holds above one,
    else -1; and its ``cost`` in conditions. For each column: the ``entry`` cost of using it at all,
    its ``shape``, whether it is ``required``, and its ``regular`` cells, which are all but those
    of missing values and special codes.

    ``support`` has the shape (2, columns, 64). Each of its sums over a bin's regular cells must
    reach 1; in a bin with no such cell, the first must.
    """

    def __init__(
        self, column, mask, cut, cost, entry, shape, required, regular, support,
        max_features, max_conditions, max_points,
    ):
        self.column, self.mask, self.cut, self.cost = column, mask, cut, cost
        self.entry, self.shape, self.required, self.regular = entry, shape, required, regular
        self.support, self.max_points = support, max_points
        self.max_features, self.max_conditions = max_features, max_conditions

    def allows(self, Chosen chosen, vector[double] points):
        """Say whether a card keeps to every limit."""
        cdef Chosen before
        cdef Py_ssize_t c
        for c in chosen:
            if not self.splits(before, c):
                return False
            before.push_back(c)
        return (
            self.fits(chosen)
            and self.misshapen(chosen, points.data()) < 0
            and self.is_bounded(chosen, points.data())
        )

    cdef Py_ssize_t size(self, Chosen& chosen) noexcept nogil:
        """Count the conditions. Room is kept for each required column, used or not."""
        cdef Py_ssize_t j, c, total = 0
        cdef vector[Py_ssize_t] costs = vector[Py_ssize_t](self.entry.shape[0], -1)
        for c in chosen:
            costs[self.column[c]] = max(costs[self.column[c]], 0) + self.cost[c]
        for j in range(self.entry.shape[0]):
            if costs[j] >= 0 or self.required[j]:
                total += max(1, self.entry[j] + max(costs[j], 0))
        return total

    cdef bint fits(self, Chosen& chosen) noexcept nogil:
        """Say whether the conditions and their columns are few enough."""
        cdef Py_ssize_t j, k, earlier, n_features = 0
        for j in range(self.required.shape[0]):
            n_features += self.required[j]
        for k in range(<Py_ssize_t>chosen.size()):
            j = self.column[chosen[k]]
            for earlier in range(k):
                if self.column[chosen[earlier]] == j:
                    break
            else:
                n_features += not self.required[j]
        return n_features <= self.max_features and self.size(chosen) <= self.max_conditions

    cdef bint splits(self, Chosen& chosen, Py_ssize_t c) noexcept nogil:
        """Say whether ``c`` crosses none of ``chosen``, and splits a bin into two with support."""
        cdef Py_ssize_t other, j = self.column[c]
        cdef uint64_t side, own = self.mask[c], cells = ~(<uint64_t>0)
        for other in chosen:
            if self.column[other] != j:
                continue
            # The bin lies on the side of the other condition that this one divides.
            side = self.mask[other]
            if side & own and side & ~own:
                if ~side & own and ~side & ~own:
                    return False
                cells &= side
            else:
                cells &= ~side
        return self.has_support(j, cells & own) and self.has_support(j, cells & ~own)

    cdef bint has_support(self, Py_ssize_t j, uint64_t cells) noexcept nogil:
        cdef Py_ssize_t cell
        cdef uint64_t regular = cells & self.regular[j]
        cdef double rows = 0, share = 0 if regular else 1
        for cell in range(CELLS):
            if (regular if regular else cells) >> cell & 1:
                rows += self.support[0, j, cell]
                share += self.support[1, j, cell]
        return rows >= 1 and share >= 1

    cdef Py_ssize_t misshapen(self, Chosen& chosen, const double* values) noexcept nogil:
        """Return the place in ``chosen`` of a step that breaks its column's shape, or -1."""
        cdef Py_ssize_t k, other, c, shape, n = chosen.size()
        cdef double first
        for k in range(n):
            c = chosen[k]
            shape = self.shape[self.column[c]]
            if shape == FREE or self.cut[c] < 0:
                continue
            if shape == RISING or shape == FALLING:
                if shape * values[k] < 0:
                    return k
                continue
            first = 1 if shape == PEAK else -1
            for other in range(n):
                if (
                    self.column[chosen[other]] == self.column[c]
                    and self.cut[chosen[other]] > self.cut[c]
                    and first * values[k] < 0 < first * values[other]
                ):
                    return k if fabs(values[k]) < fabs(values[other]) else other
        return -1

    cdef bint is_bounded(self, Chosen& chosen, const double* points) noexcept nogil:
        """Say whether each column has a bin from which none is more than ``max_points`` away."""
        cdef Py_ssize_t k, other, cell, j, n = chosen.size()
        cdef double low, high, total = 0
        cdef double[CELLS] table
        for k in range(n):
            total += fabs(points[k])
        if total <= self.max_points:
            return True
        for k in range(n):
            j = self.column[chosen[k]]
            for other in range(k):
                if self.column[chosen[other]] == j:
                    break
            else:
                for cell in range(CELLS):
                    table[cell] = 0
                for other in range(k, n):
                    if self.column[chosen[other]] == j:
                        for cell in range(CELLS):
                            table[cell] += points[other] * (self.mask[chosen[other]] >> cell & 1)
                low = high = table[0]
                for cell in range(CELLS):
                    low, high = min(low, table[cell]), max(high, table[cell])
                for cell in range(CELLS):
                    if high - self.max_points <= table[cell] <= low + self.max_points:
                        break
                else:
                    return False
        return True
