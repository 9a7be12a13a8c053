"""Measures of L labels, on sigmoids of (n, L) scores. Each call costs O(nL)."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from structperf._typing import Floats
from structperf.losses.indicators import marked, table, totals
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target


class _OfLabels(Objective):
    def __init__(self, measure: Any, target: Target) -> None:
        super().__init__(target)
        self.measure, (self.rows, self.labels) = measure, marked(target.y)
        self.weight = np.ones(target.y.shape[0]) if target.weight is None else target.weight

    @property
    def effective_rows(self) -> float:
        """The weight of the rarer side, summed over the labels."""
        true = totals(self.target.y, self.weight)
        return float(np.minimum(true, self.weight.sum() - true).sum())


class SoftLabels(_OfLabels):
    """Δ of an ``AveragedMeasure`` when each label of a row is set by its score's sigmoid."""

    def __init__(self, measure: Any, target: Target) -> None:
        super().__init__(measure, target)
        self.by_row = measure.average == "samples"
        self.true = totals(target.y, self.weight, self.by_row)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        flagged = scipy.special.expit(scores)
        hits, weight = flagged[self.rows, self.labels], self.weight
        if self.by_row:
            unit, predicted, size = self.rows, flagged.sum(axis=1), scores.shape[1]
            right: Any = np.bincount(unit, hits, self.true.size)
        else:
            unit, predicted, size = self.labels, weight @ flagged, weight.sum()
            right = np.bincount(unit, weight[self.rows] * hits, self.true.size)
        counts = *table(right, self.true, predicted, size), weight if self.by_row else None
        value = float(self.measure.from_label_counts(*counts))
        sign = -1.0 if self.measure.greater_is_better else 1.0
        by_tp, by_fp = (
            np.broadcast_to(sign * slope, right.shape)
            for slope in self.measure.count_gradients(*counts)
        )
        gradient = flagged
        gradient *= 1 - flagged
        gradient *= by_fp[:, None] if self.by_row else by_fp
        gradient[self.rows, self.labels] = hits * (1 - hits) * by_tp[unit]
        if not self.by_row and self.target.weight is not None:
            gradient *= weight[:, None]
        return 1 - value if sign < 0 else value, gradient


class SoftTopLabels(_OfLabels):
    """One less a ``TopLabels`` measure, with each row cut where its sigmoids sum to k."""

    def __init__(self, measure: Any, target: Target) -> None:
        super().__init__(measure, target)
        values = measure.hit_values(totals(target.y, None, by_row=True))
        self.value = values * self.weight / self.weight.sum()

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        inside = soft_top(scores, self.measure.k)
        delta = 1 - float(self.value[self.rows] @ inside[self.rows, self.labels])
        slope = inside * (1 - inside)
        on_true, total = slope[self.rows, self.labels], slope.sum(axis=1)
        # A label that rises lifts the cut, which pushes the others out by their slopes.
        pushed = np.bincount(self.rows, on_true, len(scores)) / np.where(total > 0, total, 1)
        slope *= (self.value * pushed)[:, None]
        slope[self.rows, self.labels] -= self.value[self.rows] * on_true
        return delta, slope

    @property
    def rows_per_unit(self) -> float:
        return float(self.weight[self.rows].sum() / self.value[self.rows].sum())


def soft_top(scores: Floats, k: int) -> Floats:
    """Return sigmoid(scores − cut), with the cut of each row at which they sum to ``k``."""
    n_labels = scores.shape[1]
    if k >= n_labels:
        return np.ones(scores.shape)
    edge = np.partition(scores, [-k - 1, -k], axis=1)
    # This far above the k-th score, or below the next, the sum is on a known side of k.
    reach = np.log(n_labels) + 1
    low, high = edge[:, -k - 1] - reach, edge[:, -k] + reach
    cut, inside, open_rows = (low + high) / 2, np.empty(scores.shape), np.arange(len(scores))
    for _ in range(100):
        inside[open_rows] = part = scipy.special.expit(scores[open_rows] - cut[:, None])
        excess, slope = part.sum(axis=1) - k, (part * (1 - part)).sum(axis=1)
        kept = np.abs(excess) > 1e-12 * k
        if not kept.any():
            break
        low, high = np.where(excess > 0, cut, low), np.where(excess > 0, high, cut)
        newton = cut + excess / np.maximum(slope, 1e-300)
        cut = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        cut, low, high, open_rows = cut[kept], low[kept], high[kept], open_rows[kept]
    return inside
