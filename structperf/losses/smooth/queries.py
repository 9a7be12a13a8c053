"""The smooth form of a measure of an order, as a mean over queries."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.credit import Credited, Ranks, pool, softness_of
from structperf.losses.smooth.pairs import add_slopes, count_above
from structperf.losses.smooth.ranks import RankObjective
from structperf.losses.target import Target

_MOST_PAIRS = 1 << 15  # of a query, past which a grid of scores is the cheaper way to count


class QueryObjective(Objective):
    """The mean smooth Δ of the queries that have something to order. Weights are positive."""

    def __init__(self, target: Target, measure: Credited) -> None:
        super().__init__(target)
        queries, y = target.queries, target.y
        assert queries is not None
        self.measure, self._n_queries = measure, len(queries)
        weight = np.ones(y.size) if target.weight is None else target.weight

        # A query's rows come best grade first, so its relevant ones lead.
        edges = queries.group_start[queries.query_start]
        sizes = np.diff(edges)
        n_relevant = np.add.reduceat(y[queries.rows] > 0, edges[:-1], dtype=np.intp)
        short = n_relevant * sizes <= _MOST_PAIRS
        long = [queries.rows[edges[q] : edges[q + 1]] for q in np.flatnonzero(~short)]
        self._long = [(r, RankObjective(Target(y[r], weight[r]), measure)) for r in long]

        self._rows = rows = queries.rows[np.repeat(short, sizes)]
        self._sizes, n_relevant = sizes[short], n_relevant[short]
        self._start, self._first = (np.append(0, np.cumsum(c)) for c in (self._sizes, n_relevant))
        self._weight, relevant = weight[rows], y[rows] > 0
        self._effective_rows = sum(objective.effective_rows for _, objective in self._long)
        if rows.size:
            n_pos, n_neg = (
                np.add.reduceat(self._weight * side, self._start[:-1])
                for side in (relevant, ~relevant)
            )
            self._class_sizes = np.repeat(n_pos, n_relevant), np.repeat(n_neg, n_relevant)
            self._scales = measure.smooth_scale(n_pos, n_neg) * np.ones(n_pos.size)
            grades = y[rows][relevant].astype(np.float64)
            self._shares = measure.smooth_shares(
                grades, self._weight[relevant], self._first[:-1], n_pos + n_neg
            )

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        total, g = 0.0, np.zeros(scores.size)
        if self._rows.size:
            total, g[self._rows] = self._short_queries(scores[self._rows])
        for rows, objective in self._long:
            delta, g[rows] = objective(scores[rows])
            total += delta
        return total / self._n_queries, g / self._n_queries

    @property
    def effective_rows(self) -> float:
        """A short query counts as one row, as its Δ rests on its top."""
        return float(self._effective_rows + self._sizes.size)

    def _short_queries(self, scores: Floats) -> tuple[float, Floats]:
        layout = scores, self._weight, self._start, self._first
        hits, alarms = np.empty((2, self._shares.size))
        count_above(*layout, hits, alarms)
        softness, slope = softness_of(self._centred(scores), None)
        ranks = Ranks(hits + 0.5, alarms, *self._class_sizes, softness)
        found = pool(self.measure, ranks, self._shares, self._first[:-1], self._scales)
        g = np.zeros(scores.size) if slope is None else found.by_softness * self._centred(slope)
        add_slopes(*layout, found.by_hits, found.by_alarms, g)
        return found.delta, g

    def _centred(self, values: Floats) -> Floats:
        means = np.add.reduceat(values, self._start[:-1]) / self._sizes
        return values - np.repeat(means, self._sizes)
