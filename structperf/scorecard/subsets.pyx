"""Best-subset least squares over conditions, and whole numbers for their values."""

from libc.math cimport trunc
from libc.stdint cimport uint8_t, uint64_t
from libcpp.vector cimport vector

from structperf.scorecard.candidates cimport CELLS, Candidates, Chosen

ctypedef vector[double] Vector

cdef double TINY = 1e-7  # a smaller difference is rounding, and ties go to the earlier move
cdef Py_ssize_t MOST_FOR_PAIRS = 8  # conditions, up to which every two are tried against others


cdef void add_row(
    const uint8_t* codes, Py_ssize_t n_columns, double value, double* sums
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n_columns):
        sums[j * CELLS + codes[j]] += value


def cell_sums(const uint8_t[:, ::1] codes, const double[::1] values, double[:, ::1] sums_out):
    """Add each row's value to its cell in every column; ``sums_out`` is (columns, 64)."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            add_row(&codes[i, 0], codes.shape[1], values[i], &sums_out[0, 0])


cdef class SubsetSearch:
    """Minimise ½ Σ h (z − b − Xβ)² + ½ ridge ‖β‖² + price · size over sets of conditions.

    ``codes`` are the rows' cells and ``hz`` is h·z. A condition also pays its own ``surcharge``.
    The normal equations are kept in swept form (Goodnight 1979), so the exact gain of every
    addition, removal and exchange, with all values refitted, costs O(1). A condition costs one
    pass over the rows when it is first tried.
    """

    cdef Candidates candidates
    cdef const uint8_t[:, ::1] codes
    cdef const double[::1] h, surcharge
    cdef double total, ridge, price, explained
    cdef Py_ssize_t n_candidates
    cdef Chosen chosen
    cdef vector[Vector] gram, swept  # rows by candidate, filled when needed
    cdef Vector mass, pivot, rhs  # the swept diagonal; a chosen value, or else a residual
    cdef vector[uint8_t] is_chosen, is_barred, n_cells

    def __init__(
        self, Candidates candidates, const uint8_t[:, ::1] codes, const double[::1] h,
        const double[::1] hz, double ridge, double price, const double[::1] surcharge, n_cells,
    ):
        cdef Py_ssize_t i, c, m = candidates.column.shape[0], d = codes.shape[1]
        cdef Vector by_cell = Vector(2 * d * CELLS)
        cdef double total_hz = 0
        self.candidates, self.codes, self.h, self.n_candidates = candidates, codes, h, m
        self.ridge, self.price, self.surcharge, self.n_cells = ridge, price, surcharge, n_cells
        with nogil:
            self.gram.resize(m)
            self.swept.resize(m)
            self.is_chosen.resize(m)
            self.is_barred.resize(m)
            for i in range(codes.shape[0]):
                add_row(&codes[i, 0], d, h[i], &by_cell[0])
                add_row(&codes[i, 0], d, hz[i], &by_cell[d * CELLS])
                self.total += h[i]
                total_hz += hz[i]
            self.mass = self.by_condition(&by_cell[0])
            self.rhs = self.by_condition(&by_cell[d * CELLS])
            for c in range(m):
                self.rhs[c] -= self.mass[c] * total_hz / self.total
                self.pivot.push_back(self.mass[c] * (1 - self.mass[c] / self.total) + ridge)

    def search(self, Chosen start, bint thorough=True):
        """Return the conditions and values of a local optimum, from a card within the limits.

        No addition, removal or exchange of one condition improves it. If ``thorough``, nor does
        replacing a column's conditions, or any two on a small card, greedily.
        """
        with nogil:
            self.become(start)
            self.mend_shapes()
            self.descend(True)
            while thorough and self.rebuild():
                self.descend(True)
        return self.chosen, self.values()

    cdef Vector by_condition(self, const double* by_cell) noexcept nogil:
        cdef Py_ssize_t c, j, cell
        cdef Vector sums = Vector(self.n_candidates)
        cdef uint64_t mask
        cdef double total
        for c in range(self.n_candidates):
            j, mask, total = self.candidates.column[c], self.candidates.mask[c], 0
            for cell in range(self.n_cells[j]):
                total += by_cell[j * CELLS + cell] * <double><int>(mask >> cell & 1)
            sums[c] = total
        return sums

    cdef void fill_gram(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t i, other, j = self.candidates.column[c], d = self.codes.shape[1]
        cdef Vector by_cell = Vector(d * CELLS)
        # Centred, a condition is the negative of its complement, which may have fewer rows.
        cdef bint flip = 2 * self.mass[c] > self.total
        cdef uint64_t mask = ~self.candidates.mask[c] if flip else self.candidates.mask[c]
        cdef double share = self.mass[c] / self.total - flip, sign = -1 if flip else 1
        for i in range(self.codes.shape[0]):
            if mask >> self.codes[i, j] & 1:
                add_row(&self.codes[i, 0], d, self.h[i], &by_cell[0])
        self.gram[c] = self.by_condition(&by_cell[0])
        for other in range(self.n_candidates):
            self.gram[c][other] = sign * self.gram[c][other] - share * self.mass[other]
        self.gram[c][c] += self.ridge

    cdef void sweep(self, Py_ssize_t c) noexcept nogil:
        """Add a condition, or remove it if it is chosen. O(chosen × candidates)."""
        cdef Py_ssize_t k, other, m = self.n_candidates
        cdef double factor, pivot = self.pivot[c], rhs = self.rhs[c]
        cdef double sign = -1 if self.is_chosen[c] else 1
        cdef double* row
        if self.is_chosen[c]:
            self.chosen = without(self.chosen, c)
        else:
            if self.gram[c].empty():
                self.fill_gram(c)
            self.swept[c] = self.gram[c]
            for k in self.chosen:
                subtract(self.swept[c].data(), self.swept[k][c], self.gram[k].data(), m)
            for k in self.chosen:
                self.swept[c][k] = self.swept[k][c]
        row = self.swept[c].data()
        for k in self.chosen:
            factor = row[k] / pivot
            subtract(self.swept[k].data(), factor, row, m)
            self.swept[k][c] = sign * factor
        for other in range(m):
            factor = row[other] / pivot
            self.pivot[other] -= factor * row[other]
            self.rhs[other] -= factor * rhs
            row[other] = factor
        row[c] = self.pivot[c] = -1 / pivot
        self.rhs[c] = sign * rhs / pivot
        self.explained += rhs * rhs / (2 * pivot)
        self.is_chosen[c] = not self.is_chosen[c]
        if self.is_chosen[c]:
            self.chosen.push_back(c)

    cdef void become(self, Chosen wanted) noexcept nogil:
        cdef Py_ssize_t c
        cdef Chosen extra = self.chosen
        for c in wanted:
            extra = without(extra, c)
        for c in extra:
            self.sweep(c)
        for c in wanted:
            if not self.is_chosen[c]:
                self.sweep(c)

    cdef Vector values(self) noexcept nogil:
        cdef Py_ssize_t c
        cdef Vector values
        for c in self.chosen:
            values.push_back(self.rhs[c])
        return values

    cdef void mend_shapes(self) noexcept nogil:
        cdef Py_ssize_t k = self.candidates.misshapen(self.chosen, self.values().data())
        while k >= 0:
            self.sweep(self.chosen[k])
            k = self.candidates.misshapen(self.chosen, self.values().data())

    cdef double charge(self, Chosen& chosen) noexcept nogil:
        cdef Py_ssize_t c
        cdef double total = self.price * self.candidates.size(chosen)
        for c in chosen:
            total += self.surcharge[c]
        return total

    cdef void descend(self, bint may_remove) noexcept nogil:
        """Make the best move until none gains."""
        cdef Py_ssize_t out, best_out, best_in
        cdef double best
        while True:
            best, best_out, best_in = 0, -1, -1
            self.best_entry(-1, &best, &best_in)
            if may_remove and best_in < 0:
                for out in self.chosen:
                    if self.best_entry(out, &best, &best_in):
                        best_out = out
            if best_out < 0 and best_in < 0:
                return
            if best_out >= 0:
                self.sweep(best_out)
            if best_in >= 0:
                self.sweep(best_in)

    cdef bint best_entry(self, Py_ssize_t out, double* best, Py_ssize_t* best_in) noexcept nogil:
        """Look for a move that removes ``out`` and gains more than ``best``. -1 is no condition."""
        cdef Py_ssize_t c, k, kind, last_kind = -1
        cdef Chosen rest = without(self.chosen, out), trial
        cdef Vector kept, values
        cdef double link = 0, inverse = 0, shift = 0, residual, pivot, gain, net = 0
        cdef double base = self.charge(self.chosen)
        cdef bint fits = False, found = False
        if out >= 0:
            inverse = -1 / self.pivot[out]
            shift = self.rhs[out] * inverse
            base -= self.rhs[out] * shift / 2
        for k in rest:
            kept.push_back(self.rhs[k] + (shift * self.swept[out][k] if out >= 0 else 0))
        gain = base - self.charge(rest)
        if out >= 0 and gain > best[0] + TINY:
            if self.candidates.misshapen(rest, kept.data()) < 0:
                best[0], best_in[0], found = gain, -1, True
        trial = rest
        trial.push_back(0)
        for c in range(self.n_candidates):
            if self.is_chosen[c] or self.is_barred[c]:
                continue
            trial[rest.size()] = c
            kind = 2 * self.candidates.column[c] + self.candidates.cost[c]
            if kind != last_kind:
                last_kind, fits = kind, self.candidates.fits(trial)
                net = base - self.charge(trial) + self.surcharge[c] if fits else 0
            if not fits:
                continue
            if out >= 0:
                link = self.swept[out][c]
            residual, pivot = self.rhs[c] + link * shift, self.pivot[c] + link * link * inverse
            gain = net - self.surcharge[c] + residual * residual / (2 * pivot)
            if gain <= best[0] + TINY or not self.candidates.splits(rest, c):
                continue
            values = kept
            for k in range(<Py_ssize_t>rest.size()):
                values[k] -= residual / pivot * (
                    self.swept[rest[k]][c]
                    + (link * inverse * self.swept[out][rest[k]] if out >= 0 else 0)
                )
            values.push_back(residual / pivot)
            if self.candidates.misshapen(trial, values.data()) < 0:
                best[0], best_in[0], found = gain, c, True
        return found

    cdef bint rebuild(self) noexcept nogil:
        """Try to replace each column, and each two conditions of a small card."""
        cdef Py_ssize_t a, b, j
        cdef Chosen card, removed
        cdef bint improved = False
        for j in range(self.codes.shape[1]):
            removed.clear()
            for a in self.chosen:
                if self.candidates.column[a] == j:
                    removed.push_back(a)
            if removed.size() > 1:
                improved |= self.replace(removed, j) or self.replace(removed, -1)
        card = self.chosen
        if <Py_ssize_t>card.size() <= MOST_FOR_PAIRS:
            for a in card:
                for b in card:
                    if a < b and self.is_chosen[a] and self.is_chosen[b]:
                        removed.assign(1, a)
                        removed.push_back(b)
                        improved |= self.replace(removed, -1)
        return improved

    cdef bint replace(self, Chosen& removed, Py_ssize_t barred_column) noexcept nogil:
        """Add others greedily in place of some conditions, and keep them if that gains."""
        cdef Py_ssize_t c
        cdef Chosen before = self.chosen
        cdef double value = self.explained - self.charge(before)
        for c in range(self.n_candidates):
            self.is_barred[c] = self.candidates.column[c] == barred_column
        for c in removed:
            self.sweep(c)
            self.is_barred[c] = True
        self.mend_shapes()
        self.descend(False)
        self.is_barred.assign(self.n_candidates, 0)
        if self.explained - self.charge(self.chosen) > value + TINY:
            return True
        self.become(before)
        return False


cdef Chosen without(Chosen& chosen, Py_ssize_t out) noexcept nogil:
    cdef Py_ssize_t c
    cdef Chosen rest
    for c in chosen:
        if c != out:
            rest.push_back(c)
    return rest


cdef void subtract(double* row, double factor, const double* other, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        row[i] -= factor * other[i]


def nearest_points(
    Candidates candidates, Chosen chosen, const double[:, ::1] hessian, const double[::1] values
):
    """Return whole numbers p within the limits that make (p − values)ᵀ hessian (p − values) small.

    No change of one or two of them by 1 makes it smaller.
    """
    cdef Py_ssize_t a, b, k, best_a, best_b, n = chosen.size()
    cdef Vector points, trial, slope = Vector(n)
    cdef double gain, best, step_a, step_b
    with nogil:
        for k in range(n):
            points.push_back(trunc(values[k] * (1 + TINY)))
        if candidates.misshapen(chosen, points.data()) >= 0 or not candidates.is_bounded(
            chosen, points.data()
        ):
            points.assign(n, 0)
        while True:
            for a in range(n):
                slope[a] = 0
                for k in range(n):
                    slope[a] += hessian[a, k] * (points[k] - values[k])
            best, best_a, best_b = 0, -1, -1
            # Move 2k lowers the points of condition k, and 2k + 1 raises them.
            for a in range(2 * n):
                for b in range(a, 2 * n):
                    step_a, step_b = 2 * (a % 2) - 1, 0 if a // 2 == b // 2 else 2 * (b % 2) - 1
                    gain = -(
                        step_a * (slope[a // 2] + step_b * hessian[a // 2, b // 2])
                        + step_b * slope[b // 2]
                        + (0.5 + TINY) * (
                            hessian[a // 2, a // 2] + step_b * step_b * hessian[b // 2, b // 2]
                        )
                    )
                    if gain <= best * (1 + TINY):
                        continue
                    trial = points
                    trial[a // 2] += step_a
                    trial[b // 2] += step_b
                    if candidates.misshapen(chosen, trial.data()) < 0 and candidates.is_bounded(
                        chosen, trial.data()
                    ):
                        best, best_a, best_b = gain, a, b
            if best_a < 0:
                break
            points[best_a // 2] += 2 * (best_a % 2) - 1
            if best_a // 2 != best_b // 2:
                points[best_b // 2] += 2 * (best_b % 2) - 1
    return points
