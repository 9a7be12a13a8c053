"""The smooth form of a confusion measure: a row is flagged by the sigmoid of its score."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.grid import Grid
from structperf.losses.target import Target

# Past this score a sigmoid's slope is below 10⁻⁹. It counts as 0, so that Xᵀg can skip the row.
_REACH = 21.0


def soft_counts(y: Array, scores: Floats, weight: Floats | None) -> list[tuple[float, Floats]]:
    """Return TP and FP as sums of sigmoids, each with its derivatives by the scores."""
    flagged = np.minimum(np.negative(scores), 700.0)  # exp overflows at 710
    np.exp(flagged, out=flagged)
    flagged += 1
    np.reciprocal(flagged, out=flagged)
    slope = 1 - flagged
    slope *= np.abs(scores) < _REACH
    if weight is not None:
        flagged *= weight
    slope *= flagged
    rows, by_tp = np.flatnonzero(y), np.zeros(y.size)
    tp, by_tp[rows], slope[rows] = flagged[rows].sum(), slope[rows], 0
    return [(tp, by_tp), (flagged.sum() - tp, slope)]


class CountObjective(Objective):
    """Δ of the fractional confusion table, given as ``delta(tp, fp, fn, tn)`` over arrays."""

    def __init__(
        self,
        target: Target,
        delta: Callable[[Floats, Floats, Floats, Floats], Floats],
        rows_per_unit: float,
    ) -> None:
        super().__init__(target)
        self.terms, self._delta, self._rows_per_unit = soft_counts, delta, rows_per_unit

    @property
    def rows_per_unit(self) -> float:
        return self._rows_per_unit

    def from_sums(self, sums: Floats) -> tuple[float, Floats]:
        # Central differences, so that a measure need only give its formula.
        n_pos, n_neg = self.target.class_sizes
        step = 1e-4 * min(n_pos, n_neg)
        tp = np.clip(sums[0] + step * np.array([0, 1, -1, 0, 0]), 0, n_pos)
        fp = np.clip(sums[1] + step * np.array([0, 0, 0, 1, -1]), 0, n_neg)
        delta = self._deltas(tp, fp)
        change = np.array([delta[1] - delta[2], delta[3] - delta[4]])
        # Beside a huge class, a step of the size of a tiny one is lost in rounding.
        steps = np.array([tp[1] - tp[2], fp[3] - fp[4]])
        return float(delta[0]), change / np.where(steps > 0, steps, np.inf)

    def at_best_threshold(self, scores: Floats) -> tuple[float, float]:
        grid = Grid(self.target.y, scores, self.target.weight)
        deltas = self._deltas(grid.above(grid.positives), grid.above(grid.negatives))
        best = np.flatnonzero(deltas <= deltas.min() + 1e-6)  # the middle of a flat stretch
        return float(deltas.min()), grid.score_at(best[best.size // 2])

    def _deltas(self, tp: Floats, fp: Floats) -> Floats:
        n_pos, n_neg = self.target.class_sizes
        tp, fp = np.clip(tp, 0, n_pos), np.clip(fp, 0, n_neg)
        return self._delta(tp, fp, n_pos - tp, n_neg - fp)
