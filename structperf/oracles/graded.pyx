"""The oracle of discounted cumulative gain, for any grades, discount and cut-off.

Rows of one grade keep their score order, so g of a row is (ideal position − position) / pairs,
and the most violated order is a linear assignment of rows to positions. Summed by parts, it
maximises over r the total *key* of the top r rows, where a row's key at r is its score less
``weight[grade] * (discount[r] - discount[r + 1])``. ``bands.pyx`` solves that for a few grades, and
``assignment.pyx`` for a short list.
"""

from libc.math cimport INFINITY, M_LN2, exp2, expm1
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from structperf.oracles.assignment cimport assign
from structperf.oracles.bands cimport FEW_GRADES, MAX_GRADES, count_states, descend
from structperf.oracles.base cimport Ranked
from structperf.oracles.interleave cimport PositionOracle, interleave_convex

cdef enum:
    MAX_STATES = 1 << 28  # over all positions, one byte each
    # A fit makes hundreds of calls, so these two keep a call on a short list well under a second.
    MAX_STATES_OF_MANY = 1 << 23
    MAX_ASSIGNED = 2000  # rows

ctypedef pair[Py_ssize_t, Py_ssize_t] Run  # the first and the last position


cdef int check_size(Py_ssize_t n_groups, Py_ssize_t n, Py_ssize_t depth) except -1 nogil:
    """Refuse a list that neither method can take, whatever its scores."""
    cdef double deepest = 0
    if n <= MAX_ASSIGNED:
        return 0
    if n_groups <= MAX_GRADES:
        deepest = MAX_STATES if n_groups <= FEW_GRADES else MAX_STATES_OF_MANY
        deepest /= count_states(n_groups)
    if depth > deepest:
        with gil:
            raise ValueError(
                f"a list of {n} rows with {n_groups} different grades is too large to train "
                f"on exactly down to position {depth}; "
                + (
                    f"give a cut-off k of at most {int(deepest)}, or use fewer grades" if deepest
                    else f"round the grades to at most {<int>MAX_GRADES} levels, or keep lists to "
                    f"{<int>MAX_ASSIGNED} rows"
                )
            )
    return 0


cdef int place(
    const Ranked* rows, const double* weight, const double* discount, Py_ssize_t depth,
    double* position,
) except -1 nogil:
    """Write each row's position in the most violated order."""
    cdef Py_ssize_t n_groups = rows.n_groups, n = rows.start[n_groups]
    # Rough counts of steps decide between the two exact methods.
    if n_groups > MAX_GRADES or (
        n_groups > FEW_GRADES
        and n <= MAX_ASSIGNED
        and n * n < 2 * count_states(n_groups) * (depth + n_groups)
    ):
        return assign(rows, weight, discount, depth, position)
    return descend(rows, weight, discount, depth, position)


cdef int find_runs(
    const Ranked* rows, const double* weight, const double* discount, double* position,
    vector[Run]& runs,
) except -1 nogil:
    """Follow the r rows of best key as r grows, and write the r at which each row first joins.

    ``runs`` gets the ranges of positions within which some row leaves them and joins again.
    """
    cdef Py_ssize_t n_groups = rows.n_groups, n = rows.start[n_groups], r, i, first
    cdef const Py_ssize_t* start = rows.start
    cdef const double* score = rows.score
    cdef Py_ssize_t cursor[MAX_GRADES]
    cdef Py_ssize_t unseen[MAX_GRADES]
    cdef double last_in[MAX_GRADES]
    cdef double first_out[MAX_GRADES]
    cdef double slope, key, top, bottom
    cdef int t, best, worst
    cdef bint full

    for t in range(n_groups):
        cursor[t] = unseen[t] = start[t]
        last_in[t], first_out[t] = INFINITY, score[start[t]]
    for r in range(n):
        slope = discount[r] - discount[r + 1] if r + 1 < n else 0
        full = False
        while True:
            best, top, bottom = 0, -INFINITY, INFINITY
            for t in range(n_groups):
                key = first_out[t] - weight[t] * slope
                best += (key > top) * (t - best)
                top = max(top, key)
                bottom = min(bottom, last_in[t] - weight[t] * slope)
            if full:
                if top <= bottom:
                    break
                worst = 0
                for t in range(1, n_groups):
                    if last_in[t] - weight[t] * slope <= last_in[worst] - weight[worst] * slope:
                        worst = t
                i = cursor[worst] - 1
                cursor[worst], first_out[worst] = i, last_in[worst]
                last_in[worst] = score[i - 1] if i > start[worst] else INFINITY

            i, full = cursor[best], True
            cursor[best], last_in[best] = i + 1, first_out[best]
            first_out[best] = score[i + 1] if i + 1 < start[best + 1] else -INFINITY
            if i == unseen[best]:
                position[i], unseen[best] = r, i + 1
            else:
                first = <Py_ssize_t>position[i]
                while not runs.empty() and runs.back().second >= first:
                    first = min(first, runs.back().first)
                    runs.pop_back()
                runs.push_back(Run(first, r))
            if top <= bottom:
                break
    return 0


cdef int place_by_runs(
    const Ranked* rows, const double* weight, const double* discount, double* position
) except -1 nogil:
    """Do what `place` does, for a convex discount and no cut-off.

    The difference of two rows' keys is then monotone in r. So if the r rows of best key include
    the best of every smaller r, and stay among those of every larger r, some most violated order
    has them on top. Only the runs between such places are left to solve, each with its own rows.
    """
    cdef Py_ssize_t cursor[MAX_GRADES]
    cdef Py_ssize_t start[MAX_GRADES + 1]
    cdef Py_ssize_t source[MAX_GRADES]
    cdef double own_weight[MAX_GRADES]
    cdef Py_ssize_t t, i, size
    cdef vector[Run] runs
    cdef vector[double] scores, places
    cdef Ranked part = Ranked(NULL, NULL, &start[0], NULL, 0, 0)
    cdef Run run

    find_runs(rows, weight, discount, position, runs)
    start[0] = 0
    for t in range(rows.n_groups):
        cursor[t] = rows.start[t]
    for run in runs:
        scores.clear()
        part.n_groups = 0
        for t in range(rows.n_groups):
            i = cursor[t]
            while i < rows.start[t + 1] and position[i] < run.first:
                i += 1
            source[part.n_groups], own_weight[part.n_groups] = i, weight[t]
            while i < rows.start[t + 1] and position[i] <= run.second:
                scores.push_back(rows.score[i])
                i += 1
            cursor[t] = i
            if i > source[part.n_groups]:
                part.n_groups += 1
                start[part.n_groups] = scores.size()
        size, part.score = scores.size(), scores.data()
        places.resize(size)
        place(&part, own_weight, discount + run.first, size, places.data())
        for t in range(part.n_groups):
            for i in range(start[t], start[t + 1]):
                position[source[t] + i - start[t]] = run.first + places[i]
    return 0


cdef class GainOracle(PositionOracle):
    """Δ is the share of the ideal order's discounted gain that the top ``k`` lose.

    The gain is 2^grade − 1 if ``exponential``, else the grade. The discount must not rise; if it
    is ``convex``, lists without a cut-off take a shorter way.
    """

    cdef bint exponential, convex

    def __init__(self, discount, k, bint exponential, bint convex):
        super().__init__(discount, k)
        self.exponential, self.convex = exponential, convex

    cdef double search(
        self, const Ranked* rows, double margin, const double* discount, double* g,
        Py_ssize_t* order,
    ) except -1 nogil:
        cdef Py_ssize_t n_groups = rows.n_groups, n = rows.start[n_groups], depth = self.depth(n)
        cdef Py_ssize_t t, i, r
        cdef double ideal = 0, n_pairs = 0, lost = 0, top = rows.grade[0], part
        cdef vector[double] gain, weight

        # Gains are relative to the top grade's, so that none overflows.
        gain.resize(n_groups)
        for t in range(n_groups):
            if self.exponential:
                gain[t] = exp2(rows.grade[t] - top) * (
                    expm1(-M_LN2 * rows.grade[t]) / expm1(-M_LN2 * top)
                )
            else:
                gain[t] = rows.grade[t] / top
            if gain[t] > 0:
                part = 0
                for r in range(rows.start[t], min(rows.start[t + 1], depth)):
                    part += discount[r]
                ideal += gain[t] * part
            n_pairs += <double>rows.start[t] * (rows.start[t + 1] - rows.start[t])

        if self.convex and n_groups == 2 and depth == n:
            part = (gain[0] - gain[1]) / ideal
            return part * interleave_convex(rows, margin * part, NULL, discount, g, order)

        weight.resize(n_groups)
        for t in range(n_groups):
            weight[t] = margin * n_pairs * gain[t] / ideal
        check_size(n_groups, n, depth)
        if self.convex and depth == n and n_groups <= MAX_GRADES:
            place_by_runs(rows, weight.data(), discount, g)
        else:
            place(rows, weight.data(), discount, depth, g)

        for t in range(n_groups):
            part = 0
            for i in range(rows.start[t], rows.start[t + 1]):
                r = <Py_ssize_t>g[i]
                if i < depth or r < depth:
                    part += (discount[i] if i < depth else 0) - (discount[r] if r < depth else 0)
                g[i] = (i - r) * (1 / n_pairs)
                if order != NULL:
                    order[r] = i
            lost += gain[t] * part
        return min(max(lost / ideal, 0.0), 1.0)
