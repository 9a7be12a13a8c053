"""The base of losses whose output is an order and whose oracle is a compiled ``ListOracle``."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from structperf._threads import map_ranges
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.losses import checks
from structperf.losses.base import Loss, weighted_row_sum
from structperf.losses.orders import OrderMeasure
from structperf.losses.queries import Queries
from structperf.oracles.base import ListOracle
from structperf.oracles.lists import pack_keys, solve_list, solve_queries, unpack_keys


class ListLoss(OrderMeasure, Loss):
    """A loss over orders. It checks and sorts; a subclass defines three methods.

    They are :meth:`oracle`, :meth:`order_delta` and :meth:`order_coefficients`. A list with one
    grade has nothing to order: Δ and g are 0, and none of the three is called.
    """

    def oracle(self) -> ListOracle:
        """Return the compiled oracle."""
        raise NotImplementedError(f"{self.name} does not define oracle")

    def order_delta(self, ranked: Array) -> float:
        """Return Δ of an order, given the labels (boolean, or float grades) best first."""
        raise NotImplementedError(f"{self.name} does not define order_delta")

    def order_coefficients(self, ranked: Array) -> Floats:
        """Return g of an order, one entry a position, given the labels best first.

        By default g·s = −Σ (sᵢ − sⱼ) over the swapped pairs, divided by the number of pairs of
        different grades. O(n) for each grade.
        """
        g, n_pairs = np.zeros(ranked.size), 0
        for grade in np.unique(ranked)[1:]:
            here, lower = ranked == grade, ranked < grade
            n_here = np.count_nonzero(here)
            g[here] -= np.cumsum(lower)[here]
            g[lower] += n_here - np.cumsum(here)[lower]
            n_pairs += int(n_here) * int(np.count_nonzero(lower))
        return g / n_pairs

    def delta(self, y: ArrayLike, output: ArrayLike) -> float:
        labels = self._labels(y)
        ranked = labels[checks.as_order(output, labels.size)]
        return 0.0 if ranked.min() == ranked.max() else float(self.order_delta(ranked))

    def joint_feature(self, X: Matrix, y: ArrayLike, output: ArrayLike) -> Floats:
        """Return φ(X, output), measured from the ideal order's, which is 0."""
        labels = self._labels(y)
        order = checks.as_order(output, labels.size)
        g = np.zeros(labels.size)
        if labels.min() != labels.max():
            g[order] = self.order_coefficients(labels[order])
        return weighted_row_sum(X, g)

    def argmax(self, y: ArrayLike, scores: ArrayLike) -> Array:
        labels = self._labels(y)
        ranked = sort_list(labels, checks.as_scores(scores, labels.size))
        order = np.arange(labels.size)
        self._solve(ranked, None, 1.0, np.zeros(labels.size), order)
        return ranked.rows[order]

    def most_violated(
        self,
        y: ArrayLike,
        scores: ArrayLike,
        margin: float = 1.0,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, Floats]:
        labels = self._labels(y)
        values = checks.as_scores(scores, labels.size)
        weight = checks.as_relative_weights(sample_weight, labels.size)
        margin = checks.check_number("margin", margin, 0)
        if weight is None:
            n_needed = None
            if labels.dtype == bool and 0 < (n_pos := int(np.count_nonzero(labels))) < labels.size:
                n_needed = self.negatives_needed(n_pos, labels.size - n_pos)
            ranked = sort_list(labels, values, n_needed)
        elif self.supports_weights:
            kept = np.flatnonzero(weight)
            ranked = sort_list(labels[kept], values[kept])
            ranked = ranked._replace(rows=kept[ranked.rows])
            weight = weight[ranked.rows]
        else:
            raise ValueError(f"{self.name} cannot be trained with sample_weight")
        g = np.zeros(labels.size)
        return self._solve(ranked, weight, margin, g, None), g

    def most_violated_by_query(
        self, queries: Queries, scores: Floats, margin: float = 1.0, n_threads: int = 1
    ) -> tuple[Floats, Floats]:
        self._labels(queries.y)
        scores = checks.as_scores(scores, queries.y.size)
        oracle, delta, g = self.oracle(), np.empty(len(queries)), np.zeros(scores.size)
        layout = queries.rows, queries.group_start, queries.group_grade

        def solve(start: int, stop: int) -> None:
            part = queries.query_start[start : stop + 1]
            solve_queries(oracle, scores, *layout, part, margin, delta[start:stop], g)

        map_ranges(solve, len(queries), 2 * n_threads - 1, n_threads)
        return delta, g

    def _labels(self, y: ArrayLike) -> Array:
        return checks.as_grades(y) if self.graded else checks.as_binary(y)

    def _solve(
        self,
        ranked: SortedList,
        weight: Floats | None,
        margin: float,
        g: Floats,
        order: Indices | None,
    ) -> float:
        rows, scores, start, grade, n_hidden = ranked
        if grade.size < 2:
            return 0.0
        return solve_list(
            self.oracle(), scores, weight, start, grade, n_hidden, margin, rows, g, order
        )


class SortedList(NamedTuple):
    """A list in the layout of ``Ranked`` in ``oracles/base.pxd``, and where its rows came from."""

    rows: Indices
    scores: Floats
    start: Indices
    grade: Floats
    n_hidden: int


def sort_list(labels: Array, scores: Floats, n_needed: int | None = None) -> SortedList:
    """Sort by descending grade, then score. Of the lowest grade keep at least ``n_needed`` rows."""
    group, grade, sizes = _group_by_grade(labels)
    start = np.append(0, np.cumsum(sizes))
    index_bits = scores.size.bit_length()
    keys = np.empty(scores.size, dtype=np.uint64)
    pack_keys(scores, group, start[:-1].copy(), index_bits, keys)

    if n_needed is not None and 2 * n_needed < sizes[-1]:
        lowest, last = keys[start[-2] :], max(n_needed, 1) - 1
        lowest.partition(last)
        # Keys hold only a score's leading bits, so those level with the last one stay in.
        rest = lowest[last + 1 :]
        level = rest[rest <= (lowest[last] | np.uint64((1 << index_bits) - 1))]
        rest[: level.size] = level
        start[-1] = start[-2] + last + 1 + level.size

    sorted_scores = np.empty(start[-1])
    for t in range(grade.size):
        part = slice(start[t], start[t + 1])
        keys[part].sort()
        unpack_keys(scores, keys[part], index_bits, sorted_scores[part])
    rows = keys[: start[-1]].view(np.intp)
    return SortedList(rows, sorted_scores, start, grade, scores.size - rows.size)


def _group_by_grade(labels: Array) -> tuple[Array, Floats, Indices]:
    """Return each row's group, and the grade and size of each group, best grade first."""
    if labels.dtype == bool:
        n_pos = np.count_nonzero(labels)
        if 0 < n_pos < labels.size:
            sizes = np.array([n_pos, labels.size - n_pos])
            return (~labels).view(np.uint8), np.array([1.0, 0.0]), sizes
    # Small whole grades, the usual kind, are grouped without a sort.
    if labels.max() < 256 and np.array_equal(small := labels.astype(np.uint8), labels):
        counts = np.bincount(small)
        present = np.flatnonzero(counts)[::-1]
        group_of = np.zeros(counts.size, dtype=np.uint8)
        group_of[present] = np.arange(present.size)
        return group_of.take(small), present.astype(np.float64), counts[present]
    negated, group, sizes = np.unique(-labels, return_inverse=True, return_counts=True)
    return group, -negated, sizes
