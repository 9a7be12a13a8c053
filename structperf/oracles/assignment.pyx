"""The assignment of rows to positions for any number of grades, by shortest augmenting paths.

Row i at position r costs ``score[i] * r + weight[i] * discount[r]``. From prices of zero, costs of
this form are the method's worst case, O(n³), and SciPy's solver takes no other start. So it is
solved first on every second row and position (and so on), whose prices leave only short paths.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from structperf.oracles.base cimport Ranked


cdef cppclass Market:
    Py_ssize_t n
    vector[double] score, weight, discount
    # No row costs less at a position than its own share and the position's price together.
    vector[double] share
    vector[Py_ssize_t] place


cdef int narrow_gaps(const Ranked* rows, double widest, double* score) except -1 nogil:
    """Write scores in the same order with no gap above ``widest``, which no gain can reverse.

    An outlier would round the other scores away.
    """
    cdef Py_ssize_t i, n = rows.start[rows.n_groups]
    cdef vector[pair[double, Py_ssize_t]] order
    cdef double gap
    for i in range(n):
        order.push_back(pair[double, Py_ssize_t](rows.score[i], i))
    sort(order.begin(), order.end())
    score[order[0].second] = 0
    for i in range(1, n):
        gap = order[i].first - order[i - 1].first
        if gap > widest:
            gap = widest if widest > 0 else 1.0
        score[order[i].second] = score[order[i - 1].second] + gap
    return 0


cdef int solve_level(Market* market, Py_ssize_t stride) except -1 nogil:
    """Assign every ``stride``-th row and position, given the shares of every second of those."""
    cdef Py_ssize_t m = (market.n + stride - 1) // stride, new, i, j, r, nearest
    cdef vector[double] rank, discount, price, distance, barred
    cdef vector[Py_ssize_t] holder, came_from, reached
    cdef double base, length, score, weight, least, candidate, noise

    rank.resize(m)
    discount.resize(m)
    for r in range(m):
        rank[r], discount[r] = r * stride, market.discount[r * stride]
    price.assign(m, INFINITY)
    for j in range((m + 1) // 2):
        i = 2 * j * stride
        score, weight, base = market.score[i], market.weight[i], market.share[i]
        for r in range(m):
            price[r] = min(price[r], score * rank[r] + weight * discount[r] - base)
    holder.assign(m, -1)
    came_from.resize(m)
    barred.assign(m, 0.0)

    for j in range(m):
        i = new = j * stride
        market.share[new], length = 0, 0
        distance.assign(m, INFINITY)
        reached.clear()
        while i >= 0:
            score, weight, base = market.score[i], market.weight[i], length - market.share[i]
            least, nearest = INFINITY, 0
            for r in range(m):
                candidate = score * rank[r] + weight * discount[r] - price[r] + base + barred[r]
                if candidate < distance[r]:
                    distance[r], came_from[r] = candidate, i
                if distance[r] + barred[r] < least:
                    least, nearest = distance[r] + barred[r], r
            # Among positions that differ only by rounding, a free one ends the path.
            noise = 2 * DBL_EPSILON * (fabs(price[nearest]) + fabs(base) + fabs(least))
            if holder[nearest] >= 0:
                for r in range(m):
                    if distance[r] <= least + noise and holder[r] < 0:
                        nearest = r
                        break
            length, barred[nearest], i = least, INFINITY, holder[nearest]
            reached.push_back(nearest)

        market.share[new] = length
        for r in reached:
            barred[r] = 0
            if holder[r] >= 0:
                market.share[holder[r]] += length - distance[r]
                price[r] -= length - distance[r]
        while i != new:
            i = holder[nearest] = came_from[nearest]
            nearest, market.place[i] = market.place[i], nearest
    return 0


cdef int assign(
    const Ranked* rows, const double* weight, const double* discount, Py_ssize_t depth,
    double* position,
) except -1 nogil:
    """Write each row's position in the most violated order. Typically O(n²), in O(n) memory."""
    cdef Py_ssize_t t, i, n = rows.start[rows.n_groups], stride = 1
    cdef Market market

    market.n = n
    market.score.resize(n)
    narrow_gaps(rows, 2 * weight[0] * discount[0], market.score.data())
    for t in range(rows.n_groups):
        market.weight.resize(rows.start[t + 1], weight[t])
    market.discount.assign(discount, discount + depth)
    market.discount.resize(n, 0.0)
    market.share.assign(n, 0.0)
    market.place.assign(n, 0)
    while n > 4 * stride:
        stride *= 2
    while stride > 0:
        solve_level(&market, stride)
        stride //= 2

    for i in range(n):
        position[i] = market.place[i]
    for t in range(rows.n_groups):  # tied rows may have changed places
        sort(position + rows.start[t], position + rows.start[t + 1])
    return 0
