"""A measure of every query at once. Queries of one length are the rows of a table."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses import position, ranks, roc, top
from structperf.losses.base import Measure
from structperf.losses.checks import cutoff_rows
from structperf.losses.probability import RowMean
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.losses.target import Money


def query_rows(codes: Indices) -> list[tuple[Indices, Indices]]:
    """Return, for each length of query, those queries' codes and a table of their rows."""
    sizes = np.bincount(codes)
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    queries = np.argsort(sizes, kind="stable")
    edges = np.flatnonzero(np.diff(sizes[queries], prepend=0, append=-1))
    parts = (queries[start:stop] for start, stop in pairwise(edges))
    return [(part, order[starts[part, None] + np.arange(sizes[part[0]])]) for part in parts]


class QueryScorer:
    """A measure of each of a fixed set of queries, for as many outputs as are asked about.

    ``codes`` numbers each row's query from 0, and the rest is checked already, as for
    :meth:`Measure.score`. The rows are grouped once. The common measures then take O(n log n) with
    no loop over the queries. Any other measure of an order is called once for each distinct
    pattern of grades, ties and weights.
    """

    def __init__(
        self,
        measure: Measure,
        y: Array,
        codes: Indices,
        weight: Floats | None = None,
        money: Money | None = None,
    ) -> None:
        self.measure, self.y, self.weight, self.money = measure, y, weight, money
        self.n_queries, self.tables = int(codes.max()) + 1, []
        for queries, rows in query_rows(codes):
            if (relevant := y[rows].any(axis=1)).any():
                self.tables.append((queries[relevant], rows[relevant]))

    def __call__(self, output: Array) -> Floats:
        """Return the measure of each query; NaN for one with no relevant row."""
        values = np.full(self.n_queries, np.nan)
        for queries, rows in self.tables:
            if self.measure.kind == "scores":
                rows = np.take_along_axis(rows, np.argsort(-output[rows], axis=1), axis=1)
            values[queries] = self._of_lists(rows, output)
        return values

    def _of_lists(self, rows: Indices, output: Array) -> Floats:
        measure, y, weight, money = self.measure, self.y, self.weight, self.money
        lists = y[rows], output[rows], None if weight is None else weight[rows]
        # A subclass with a score of its own must not get its base's formula.
        if formula := _FORMULAS.get(type(measure).score):
            return formula(measure, *lists)
        same = np.arange(len(rows))
        if measure.kind == "scores" and money is None:
            same = _patterns(*lists)
        each = []
        for part in rows[np.unique(same, return_index=True)[1]]:
            options: dict[str, Any] = {} if money is None else {"money": money[part]}
            part_weight = None if weight is None else weight[part]
            each.append(measure.score(y[part], output[part], part_weight, **options))
        return np.take(each, same)


def _patterns(y: Array, scores: Floats, weight: Floats | None) -> Indices:
    """Number the sorted lists; those that no measure of an order tells apart share a number."""
    import pandas as pd  # slow to import

    parts = [y, scores[:, 1:] == scores[:, :-1], *([] if weight is None else [weight])]
    keys = np.ascontiguousarray(np.hstack(parts))
    return pd.factorize(keys.view(f"V{keys[0].nbytes}").ravel().astype(object))[0]


class _Runs:
    """The runs of tied scores in a table of sorted lists, one after another."""

    def __init__(self, y: Array, scores: Floats, weight: Floats | None) -> None:
        self.n_lists, self.length = y.shape
        self.row_weight = weight
        starts = np.ones(y.shape, dtype=bool)
        starts[:, 1:] = scores[:, 1:] != scores[:, :-1]
        self.first = np.flatnonzero(starts)
        self.owner = self.first // self.length
        (self.pos, self.pos_above), (self.neg, self.neg_above) = self.sums(y > 0), self.sums(y == 0)
        self.size, self.above = self.pos + self.neg, self.pos_above + self.neg_above
        self.n_pos, self.n_neg = self.total(self.pos), self.total(self.neg)

    def sums(self, values: Array) -> tuple[Floats, Floats]:
        """Return the weighted sum of the values in each run, and that above it in its list."""
        values = values * (1.0 if self.row_weight is None else self.row_weight)
        above = np.zeros(values.shape)
        np.cumsum(values[:, :-1], axis=1, out=above[:, 1:])
        return np.add.reduceat(values.ravel(), self.first), above.ravel()[self.first]

    def total(self, values: Floats, runs: Array | slice = slice(None)) -> Floats:
        """Return the sum in each list of one value for each of ``runs``."""
        return np.bincount(self.owner[runs], values, self.n_lists).astype(np.float64, copy=False)

    def n_rows(self) -> Any:
        """Return each list's weight, summed exactly, since a share of it is rounded up."""
        if self.row_weight is None:
            return self.length
        return np.fromiter(map(math.fsum, self.row_weight.tolist()), np.float64)

    def each(self, function: Callable[..., float], *columns: Any) -> Floats:
        """Apply a function to each list. Without weights, what it branches on is one number."""
        call = function if self.row_weight is None else np.vectorize(function, otypes=[float])
        return np.broadcast_to(call(*columns), self.n_lists)

    def depth(self, k: int | float | None) -> Floats:
        """Return the cut-off of each run's list."""
        if isinstance(k, float):
            return self.each(lambda n: cutoff_rows(k, n), self.n_rows())[self.owner]
        return np.full(self.owner.size, math.inf if k is None else float(k))


def _of_table(measure: Any, y: Array, output: Array, weight: Floats | None) -> Floats:
    cells = y & output, ~y & output, y & ~output, ~y & ~output
    return measure.from_counts(*((c * (1.0 if weight is None else weight)).sum(1) for c in cells))


def _row_mean(measure: Any, y: Array, output: Floats, weight: Floats | None) -> Floats:
    return np.average(measure.row_values(y, output), axis=1, weights=weight)


def _band_height(runs: _Runs, alpha: float, beta: float) -> Floats:
    n_neg, n_pos = runs.n_neg[runs.owner], runs.n_pos[runs.owner]
    left = np.clip(alpha * n_neg - runs.neg_above, 0, runs.neg)
    right = np.clip(beta * n_neg - runs.neg_above, 0, runs.neg)
    height = (runs.pos_above + runs.pos * ratio((left + right) / 2, runs.neg)) / n_pos
    return np.minimum(ratio(runs.total((right - left) * height), runs.total(right - left)), 1)


def _auc(measure: Any, *lists: Any) -> Floats:
    return _band_height(_Runs(*lists), 0.0, 1.0)


def _partial_auc(measure: Any, *lists: Any) -> Floats:
    runs, alpha, beta = _Runs(*lists), measure.alpha, measure.beta
    height = _band_height(runs, alpha, beta)
    if measure.normalize == "mcclish":
        return np.where(runs.n_neg > 0, 1 - (1 - height) / ((1 - alpha) + (1 - beta)), 0.0)
    return height * (beta - alpha) if measure.normalize == "raw" else height


def _pos_at_top(measure: Any, *lists: Any) -> Floats:
    runs = _Runs(*lists)
    return runs.total(runs.pos * (runs.neg_above + runs.neg == 0)) / runs.n_pos


def _winner(measure: Any, *lists: Any) -> Floats:
    runs = _Runs(*lists)
    return (runs.pos / runs.size)[runs.first % runs.length == 0]


def _hits(measure: Any, *lists: Any) -> Floats:
    runs = _Runs(*lists)
    n = runs.n_rows()
    k = runs.each(measure._resolve, n, runs.n_pos)
    hits = runs.total(runs.pos * np.clip((k[runs.owner] - runs.above) / runs.size, 0, 1))
    if runs.row_weight is None and k.min() == k.max():
        k = k[0]
    return np.clip(runs.each(measure._from_hits, hits, k, runs.n_pos, n), 0, 1)


def _average_precision(measure: Any, *lists: Any) -> Floats:
    runs = _Runs(*lists)
    found = np.flatnonzero(runs.pos)
    tp, fp, pos, neg = (x[found] for x in (runs.pos_above, runs.neg_above, runs.pos, runs.neg))
    if measure.ties == "threshold":
        precision = (tp + pos) / (tp + pos + fp + neg)
    else:
        precision = position._shuffled_precision(tp, fp, pos, neg)
    return np.minimum(runs.total(pos * precision, found) / runs.n_pos, 1)


def _reciprocal_rank(measure: Any, *lists: Any) -> Floats:
    runs = _Runs(*lists)
    found = (runs.pos > 0) & (runs.pos_above == 0)
    cases = np.column_stack([runs.above, runs.pos, runs.neg, runs.depth(measure.k)])[found]
    above, _, neg, depth = cases.T
    values = np.clip(depth - above, 0, 1) / (above + 1)
    if (tied := neg > 0).any():
        distinct, same = np.unique(cases[tied], axis=0, return_inverse=True)
        values[tied] = np.take([ranks.expected_reciprocal_rank(*case) for case in distinct], same)
    return values


def _discounted(k: Any, gains: Floats, scores: Floats, weight: Floats | None) -> Floats:
    runs = _Runs(gains, scores, weight)
    mean, depth = runs.sums(gains)[0] / runs.size, runs.depth(k)
    counted = np.flatnonzero((runs.above < depth) & (mean > 0))
    size = np.minimum(runs.size, depth - runs.above)[counted]
    return runs.total(mean[counted] * ranks.discount_sums(runs.above[counted], size), counted)


def _dcg(measure: Any, y: Array, scores: Floats, weight: Floats | None) -> Floats:
    with np.errstate(over="ignore"):
        gains = y * 1.0 if measure.gain == "linear" else np.exp2(y * 1.0) - 1
        values = _discounted(measure.k, gains, scores, weight)
    for q in np.flatnonzero(np.isinf(values)):  # the measure says what is wrong
        values[q] = measure.score(y[q], scores[q], None if weight is None else weight[q])
    return values


def _ndcg(measure: Any, y: Array, scores: Floats, weight: Floats | None) -> Floats:
    grades, highest = y * 1.0, y.max(axis=1, keepdims=True) * 1.0
    gains = grades / highest
    if measure.gain != "linear":  # over the top grade's gain, which may be too large for a float
        half = -np.log(2)
        gains = np.exp2(grades - highest) * (np.expm1(half * grades) / np.expm1(half * highest))
    order = np.argsort(-gains, axis=1)
    best, its_weight = (
        x if x is None else np.take_along_axis(x, order, 1) for x in (gains, weight)
    )
    assert best is not None
    ideal = _discounted(measure.k, best, best, its_weight)
    return np.minimum(_discounted(measure.k, gains, scores, weight) / ideal, 1)


_FORMULAS: dict[Any, Callable[..., Floats]] = {
    ConfusionMeasure.score: _of_table,
    RowMean.score: _row_mean,
    roc.AUC.score: _auc,
    roc.PartialAUC.score: _partial_auc,
    roc.PosAtTop.score: _pos_at_top,
    top.WinnerTakesAll.score: _winner,
    top.TopLoss.score: _hits,
    position.AveragePrecision.score: _average_precision,
    position.ReciprocalRank.score: _reciprocal_rank,
    position.DCG.score: _dcg,
    position.NDCG.score: _ndcg,
}
