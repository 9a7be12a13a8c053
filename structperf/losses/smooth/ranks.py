"""The smooth form of a measure of one list, in O(n)."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.credit import Credited, Ranks, pool, softness_of
from structperf.losses.smooth.grid import Grid
from structperf.losses.target import Target

_ONE_LIST = np.zeros(1, dtype=np.intp)


class RankObjective(Objective):
    """One less the relevant rows' pooled credit, with their ranks counted on a grid of scores."""

    def __init__(self, target: Target, measure: Credited) -> None:
        super().__init__(target)
        self.measure, self.scale = measure, float(measure.smooth_scale(*target.class_sizes))
        y, n_pos, n = target.y, target.class_sizes[0], sum(target.class_sizes)
        self._relevant = y if y.dtype == bool else y > 0
        self._shares: Floats | None = None  # of each row, where they differ by grade
        if y.dtype == bool:
            whole = measure.smooth_shares(np.ones(1), np.array([n_pos]), _ONE_LIST, n)
            self._share_of_a_row = float(whole[0]) / n_pos
        else:
            rows = np.argsort(-y, kind="stable")[: np.count_nonzero(y)]
            weight = np.ones(rows.size) if target.weight is None else target.weight[rows]
            self._shares = np.zeros(y.size)
            self._shares[rows] = measure.smooth_shares(y[rows], weight, _ONE_LIST, n)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        return self._evaluate(scores, *softness_of(scores, self.target.weight))

    def at_best_threshold(self, scores: Floats) -> tuple[float, float]:
        return self._evaluate(scores, 1.0, None)[0], 0.0

    @property
    def effective_rows(self) -> float:
        return self.measure.effective_rows(*self.target.class_sizes)

    def _evaluate(
        self, scores: Floats, softness: float, softness_slope: Floats | None
    ) -> tuple[float, Floats]:
        grid = Grid(self._relevant, scores, self.target.weight)
        if self._shares is None:
            shares = self._share_of_a_row * grid.positives
        else:
            shares = grid.spread(self._shares)[1]
        # A row is half above itself, and counts as one whole hit.
        hits, alarms = grid.above(grid.positives) + 0.5, grid.above(grid.negatives)
        ranks = Ranks(hits, alarms, grid.n_pos, grid.n_neg, softness)
        found = pool(self.measure, ranks, shares, _ONE_LIST, np.array([self.scale]))
        by_negatives, by_positives = grid.below(found.by_alarms), grid.below(found.by_hits)
        if self._shares is None:
            g = grid.by_scores(by_negatives, by_positives + self._share_of_a_row * found.by_shares)
        else:
            g = grid.by_scores(by_negatives, by_positives)
            g += grid.by_scores(np.zeros(shares.size), found.by_shares, self._shares)
        if softness_slope is not None:
            g += found.by_softness * softness_slope
        return found.delta, g
