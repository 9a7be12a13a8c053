"""The assignment of rows to positions for a few grades, in time linear in the positions.

It is a minimum-cost flow with convex costs in the counts c[t](r), the rows of grade t among the
top r; ``graded.pyx`` defines the rows' keys. A flow that is not optimal has an improving cycle, and
a cycle moves each count by at most 1. So `improve` finds the best order within 1 of all the present
counts by dynamic programming, and an order that it cannot improve is optimal. Solving first on
every second row (and so on) leaves only a few rounds to do.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libcpp.vector cimport vector

from structperf.oracles.base cimport Ranked

cdef enum:
    COARSEST = 12  # positions


# The ways to move each grade's count by -1, 0 or 1 with the total unchanged. State 0 moves none.
# A state's code has the digits 0, 1 and 2 for those moves, in base 3.
cdef cppclass Band:
    int size
    int power[MAX_GRADES + 1]
    vector[int] code, state_of
    vector[signed char] move  # by state, then grade
    # A state is an earlier one with one more row dropped and one more taken.
    vector[int] parent, dropped, taken
    # Where the present order has grade t, edges first_edge[t] on put another grade there.
    vector[int] first_edge, source, target, placed


cdef int build_band(Band* band, int n_groups) except -1 nogil:
    cdef int t, u, code, state = 0
    cdef signed char move[MAX_GRADES]

    band.power[0] = 1
    for t in range(n_groups):
        band.power[t + 1] = 3 * band.power[t]
    band.state_of.assign(band.power[n_groups], -1)
    code = band.power[n_groups] // 2
    band.state_of[code] = 0
    band.code.push_back(code)
    band.parent.push_back(0)
    band.dropped.push_back(0)
    band.taken.push_back(0)
    while state < <int>band.code.size():
        for t in range(n_groups):
            move[t] = band.code[state] // band.power[t] % 3 - 1
            band.move.push_back(move[t])
        for t in range(n_groups):
            for u in range(n_groups):
                code = band.code[state] - band.power[t] + band.power[u]
                if t != u and move[t] == 0 and move[u] == 0 and band.state_of[code] < 0:
                    band.state_of[code] = band.code.size()
                    band.code.push_back(code)
                    band.parent.push_back(state)
                    band.dropped.push_back(t)
                    band.taken.push_back(u)
        state += 1
    band.size = state

    for t in range(n_groups):
        band.first_edge.push_back(band.source.size())
        for u in range(n_groups):
            for state in range(band.size):
                if (
                    u != t
                    and band.move[state * n_groups + t] >= 0
                    and band.move[state * n_groups + u] <= 0
                ):
                    code = band.code[state] - band.power[t] + band.power[u]
                    band.source.push_back(state)
                    band.target.push_back(band.state_of[code])
                    band.placed.push_back(u)
    band.first_edge.push_back(band.source.size())
    return 0


cdef Band BANDS[FEW_GRADES + 1]
for n_grades in range(2, FEW_GRADES + 1):
    build_band(&BANDS[n_grades], n_grades)


# The problem on every `stride`-th row of each grade and every `stride`-th position.
cdef cppclass Level:
    const Band* band
    const double* weight
    const double* discount
    int n_groups
    Py_ssize_t stride, depth, n
    const double* score[MAX_GRADES]
    Py_ssize_t size[MAX_GRADES]
    # Running sums of each grade's scores, grown on demand. They are 0 near the cut-off, so that
    # an outlier at either end does not round the others away.
    vector[vector[double]] sums
    vector[double] values
    vector[unsigned char] label, choice  # the grade at each position; the programme's choices


cdef inline double score_at(const Level* level, int t, Py_ssize_t i) noexcept nogil:
    return level.score[t][i * level.stride]


cdef inline double slope_at(const Level* level, Py_ssize_t r) noexcept nogil:
    cdef double later = level.discount[(r + 1) * level.stride] if r + 1 < level.depth else 0
    return (level.discount[r * level.stride] - later) / level.stride


cdef int set_level(
    Level* level, const Ranked* rows, Py_ssize_t depth, Py_ssize_t stride
) except -1 nogil:
    """Move to a finer stride, and stretch the order found so far to fit it."""
    cdef Py_ssize_t count[MAX_GRADES]
    cdef Py_ssize_t i, r
    cdef int t, best
    cdef double key, best_key
    cdef vector[unsigned char] coarse

    level.stride, level.n = stride, 0
    for t in range(level.n_groups):
        level.score[t] = rows.score + rows.start[t]
        level.size[t] = (rows.start[t + 1] - rows.start[t] + stride - 1) // stride
        level.n += level.size[t]
        count[t] = 0
    level.depth = (depth + stride - 1) // stride

    coarse.swap(level.label)
    level.label.reserve(level.depth)
    for i in range(2 * <Py_ssize_t>coarse.size()):
        t = coarse[i // 2]
        if count[t] < level.size[t] and <Py_ssize_t>level.label.size() < level.depth:
            level.label.push_back(t)
            count[t] += 1
    for r in range(<Py_ssize_t>level.label.size(), level.depth):
        best, best_key = 0, -INFINITY
        for t in range(level.n_groups):
            if count[t] < level.size[t]:
                key = score_at(level, t, count[t]) - level.weight[t] * slope_at(level, r)
                if key > best_key:
                    best, best_key = t, key
        level.label.push_back(best)
        count[best] += 1

    if level.depth < level.n:
        level.sums.resize(level.n_groups)
        for t in range(level.n_groups):
            level.sums[t].assign(count[t] + 1, 0.0)
            for i in range(count[t] - 1, -1, -1):
                level.sums[t][i] = level.sums[t][i + 1] - score_at(level, t, i)
    return 0


cdef double excess(
    Level* level, const Py_ssize_t* count, double score, double* size
) except? -1 nogil:
    """Return Σ max(s − score, 0) over the tail, and add the size of its terms to ``size``."""
    cdef Py_ssize_t i, low, high, middle
    cdef double total = 0
    cdef vector[double]* sums
    cdef int t

    for t in range(level.n_groups):
        low, high = count[t], level.size[t]
        if low == high or score_at(level, t, low) <= score:
            continue
        while low < high:
            middle = (low + high) // 2
            if score_at(level, t, middle) > score:
                low = middle + 1
            else:
                high = middle
        sums = &level.sums[t]
        for i in range(<Py_ssize_t>sums.size() - 1, low):
            sums.push_back(sums.back() + score_at(level, t, i))
        total += sums[0][low] - sums[0][count[t]] - (low - count[t]) * score
        size[0] += (low - count[t]) * (fabs(score) + fabs(sums[0][low]) + fabs(sums[0][count[t]]))
    return total


cdef int price_tails(
    Level* level, const Py_ssize_t* count, double* cost, double* noise
) except -1 nogil:
    """Write what each state's tail, in score order, costs more than the present one.

    A tail costs the lower score of each of its pairs. ``noise`` gets the size of the terms summed.
    """
    cdef const Band* band = level.band
    cdef double score[MAX_GRADES][3]
    cdef double alone[MAX_GRADES][3]
    cdef double size[MAX_GRADES][3]
    cdef const signed char* move
    cdef int t, u, state

    for t in range(level.n_groups):
        score[t][0] = score[t][2] = alone[t][0] = alone[t][2] = size[t][0] = size[t][2] = 0
        if count[t] > 0:
            score[t][0] = score_at(level, t, count[t] - 1)
            alone[t][0] = -excess(level, count, score[t][0], &size[t][0])
        if count[t] < level.size[t]:
            score[t][2] = score_at(level, t, count[t])
            alone[t][2] = score[t][2] + excess(level, count, score[t][2], &size[t][2])
    for state in range(band.size):
        cost[state] = noise[state] = 0
        move = &band.move[state * level.n_groups]
        for t in range(level.n_groups):
            if move[t] != 0:
                cost[state] += alone[t][move[t] + 1]
                noise[state] += size[t][move[t] + 1] + level.n_groups * fabs(score[t][move[t] + 1])
                for u in range(t):
                    if move[u] != 0:
                        cost[state] += (
                            move[t] * move[u] * min(score[t][move[t] + 1], score[u][move[u] + 1])
                        )
    return 0


cdef void sweep(Level* level, Py_ssize_t* count) noexcept nogil:
    """Find the least cost of reaching each state at the last position, less the present order's.

    The costs go to ``values``, and the grades that achieve them at each position to ``choice``.
    """
    cdef const Band* band = level.band
    cdef int n_groups = level.n_groups, n_states = band.size, t, e, state, target
    cdef Py_ssize_t r
    cdef double last_in[MAX_GRADES]
    cdef double first_out[MAX_GRADES]
    cdef double drop[MAX_GRADES]
    cdef double take[MAX_GRADES]
    cdef double slope, candidate
    cdef unsigned char present
    cdef unsigned char* choice
    cdef const int* sources = band.source.data()
    cdef const int* targets = band.target.data()
    cdef const int* placed = band.placed.data()
    cdef const int* parent = band.parent.data()
    cdef const int* dropped = band.dropped.data()
    cdef const int* taken = band.taken.data()
    cdef double* value = level.values.data()
    cdef double* following = value + n_states
    cdef double* cost = following + n_states
    cdef bint better

    cost[0] = 0
    for t in range(n_groups):
        last_in[t], first_out[t] = INFINITY, score_at(level, t, 0)
    for r in range(level.depth):
        present = level.label[r]
        advance(level, present, count, last_in, first_out)
        slope = slope_at(level, r)
        for t in range(n_groups):
            drop[t] = last_in[t] - level.weight[t] * slope
            take[t] = first_out[t] - level.weight[t] * slope
        choice = &level.choice[r * n_states]
        for state in range(n_states):
            following[state], choice[state] = value[state], present
        for e in range(band.first_edge[present], band.first_edge[present + 1]):
            target, candidate = targets[e], value[sources[e]]
            better = candidate < following[target]
            choice[target] += better * (placed[e] - choice[target])
            following[target] = min(following[target], candidate)
        value[0] = following[0]
        for state in range(1, n_states):
            cost[state] = cost[parent[state]] + (drop[dropped[state]] - take[taken[state]])
            value[state] = following[state] + cost[state]


cdef inline void advance(
    const Level* level, int t, Py_ssize_t* count, double* last_in, double* first_out
) noexcept nogil:
    count[t] += 1
    last_in[t] = first_out[t]
    first_out[t] = score_at(level, t, count[t]) if count[t] < level.size[t] else -INFINITY


cdef inline int swap_state(int dropped, int taken) noexcept nogil:
    """Return the number that `build_band` gives this state of three grades."""
    return 2 * dropped + taken + (taken < dropped)


cdef inline void follow(
    double* value, unsigned char* choice, int target, double candidate, int placed
) noexcept nogil:
    choice[target] += (candidate < value[target]) * (placed - choice[target])
    value[target] = min(value[target], candidate)


cdef inline void step_of_three(
    double* value, unsigned char* choice, int t, int u, int v
) noexcept nogil:
    """Follow the edges that put u or v where the present order has t."""
    cdef double unmoved = value[0]
    cdef double without_u = value[swap_state(u, t)], without_v = value[swap_state(v, t)]
    follow(value, choice, swap_state(t, u), unmoved, u)
    follow(value, choice, swap_state(t, v), unmoved, v)
    follow(value, choice, swap_state(t, v), value[swap_state(u, v)], u)
    follow(value, choice, swap_state(t, u), value[swap_state(v, u)], v)
    follow(value, choice, swap_state(v, u), without_v, u)
    follow(value, choice, swap_state(u, v), without_u, v)
    follow(value, choice, 0, without_u, u)
    follow(value, choice, 0, without_v, v)


cdef void sweep_of_three(Level* level, Py_ssize_t* count) noexcept nogil:
    """Do what `sweep` does, for three grades: with constant indices the costs stay in registers."""
    cdef double value[7]
    cdef unsigned char choice[7]
    cdef double last_in[3]
    cdef double first_out[3]
    cdef double shift[3]
    cdef double slope
    cdef unsigned char* choices = level.choice.data()
    cdef Py_ssize_t r
    cdef int t, u, present

    for t in range(7):
        value[t] = level.values[t]
    for t in range(3):
        last_in[t], first_out[t] = INFINITY, score_at(level, t, 0)
    for r in range(level.depth):
        present = level.label[r]
        for t in range(7):
            choice[t] = present
        if present == 0:
            advance(level, 0, count, last_in, first_out)
            step_of_three(value, choice, 0, 1, 2)
        elif present == 1:
            advance(level, 1, count, last_in, first_out)
            step_of_three(value, choice, 1, 0, 2)
        else:
            advance(level, 2, count, last_in, first_out)
            step_of_three(value, choice, 2, 0, 1)
        slope = slope_at(level, r)
        for t in range(3):
            shift[t] = level.weight[t] * slope
        for t in range(3):
            for u in range(3):
                if t != u:
                    value[swap_state(t, u)] += (last_in[t] - shift[t]) - (first_out[u] - shift[u])
        for t in range(7):
            choices[7 * r + t] = choice[t]
    for t in range(7):
        level.values[t] = value[t]


cdef int improve(Level* level, bint careful) except -1 nogil:
    """Replace the order by the best within 1 of its counts; return whether that was better.

    If ``careful``, the gain is summed again with a bound on its rounding, so that ties cannot make
    a loop.
    """
    cdef const Band* band = level.band
    cdef int n_groups = level.n_groups, n_states = band.size, t, e, state = 0
    cdef Py_ssize_t r
    cdef Py_ssize_t count[MAX_GRADES]
    cdef double slope, term, change = 0, noise = 0
    cdef unsigned char present, placed

    level.choice.resize(level.depth * n_states)
    level.values.assign(3 * n_states, INFINITY)
    cdef double* value = level.values.data()
    cdef double* tail = value + n_states
    cdef double* tail_noise = tail + n_states
    value[0] = 0
    for t in range(n_groups):
        count[t] = 0
    if n_groups == 3:
        sweep_of_three(level, count)
    else:
        sweep(level, count)

    if level.depth < level.n:
        price_tails(level, count, tail, tail_noise)
        for e in range(1, n_states):
            if value[e] + tail[e] < value[state] + tail[state]:
                state = e
        change, noise = tail[state], tail_noise[state]
    if not value[state] + change < 0:
        return 0

    for r in range(level.depth - 1, -1, -1):
        present, placed = level.label[r], level.choice[r * n_states + state]
        if careful:
            slope = slope_at(level, r)
            for t in range(n_groups):
                e = band.move[state * n_groups + t]
                if e != 0:
                    term = score_at(level, t, count[t] - (e < 0))
                    change -= e * (term - level.weight[t] * slope)
                    noise += fabs(change) + fabs(term) + fabs(level.weight[t] * slope)
            count[present] -= 1
        level.label[r] = placed
        state = band.state_of[band.code[state] - band.power[placed] + band.power[present]]
    return not careful or change < -4 * DBL_EPSILON * noise


cdef int descend(
    const Ranked* rows, const double* weight, const double* discount, Py_ssize_t depth,
    double* position,
) except -1 nogil:
    """Write each row's position in the most violated order."""
    cdef Level level
    cdef Band band
    cdef Py_ssize_t cursor[MAX_GRADES]
    cdef Py_ssize_t r, stride = 1
    cdef int t

    if rows.n_groups > FEW_GRADES:
        build_band(&band, rows.n_groups)
    level.band = &band if rows.n_groups > FEW_GRADES else &BANDS[rows.n_groups]
    level.weight, level.discount, level.n_groups = weight, discount, rows.n_groups
    while depth > COARSEST * stride:
        stride *= 2
    while stride > 0:
        set_level(&level, rows, depth, stride)
        # Two rounds nearly always reach the optimum, so only later ones watch for a loop.
        if improve(&level, False) and improve(&level, False):
            while improve(&level, True):
                pass
        stride //= 2

    for t in range(rows.n_groups):
        cursor[t] = rows.start[t]
    for r in range(depth):
        position[cursor[level.label[r]]] = r
        cursor[level.label[r]] += 1
    merge_tail(rows, cursor, depth, position)
    return 0


cdef void merge_tail(
    const Ranked* rows, Py_ssize_t* cursor, Py_ssize_t r, double* position
) noexcept nogil:
    """Give the rows from each grade's cursor on the positions from r on, in score order."""
    cdef Py_ssize_t stop[MAX_GRADES]
    cdef double head[MAX_GRADES]
    cdef Py_ssize_t i, j
    cdef int t, best, n_left = 0
    cdef double top
    cdef bint second

    for t in range(rows.n_groups):
        if cursor[t] < rows.start[t + 1]:
            cursor[n_left], stop[n_left] = cursor[t], rows.start[t + 1]
            head[n_left] = rows.score[cursor[n_left]]
            n_left += 1
    while n_left > 2:
        best, top = 0, head[0]
        for t in range(1, n_left):
            best += (head[t] > top) * (t - best)
            top = max(top, head[t])
        position[cursor[best]] = r
        r += 1
        cursor[best] += 1
        if cursor[best] < stop[best]:
            head[best] = rows.score[cursor[best]]
        else:
            n_left -= 1
            for t in range(best, n_left):
                cursor[t], stop[t], head[t] = cursor[t + 1], stop[t + 1], head[t + 1]
    if n_left == 2:
        i, j = cursor[0], cursor[1]
        while i < stop[0] and j < stop[1]:
            position[i] = position[j] = r
            second = rows.score[j] > rows.score[i]
            i += not second
            j += second
            r += 1
        cursor[0], cursor[1] = i, j
    for t in range(n_left):
        for i in range(cursor[t], stop[t]):
            position[i] = r
            r += 1


cdef double count_states(Py_ssize_t n_groups) noexcept nogil:
    """Return the size of a band: the central trinomial coefficient."""
    cdef double before = 1, now = 1
    cdef Py_ssize_t t
    for t in range(2, n_groups + 1):
        before, now = now, ((2 * t - 1) * now + 3 * (t - 1) * before) / t
    return now
