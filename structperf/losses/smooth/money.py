"""Measures of money, as smooth functions of the log-odds z of the positive class.

A row is flagged where ln p + offset is above a cut. That is where z is above the log-odds of
exp(cut − offset), so the sigmoid of their difference hardens to the true decision as z grows.
"""

from __future__ import annotations

import numpy as np
import scipy

from structperf._typing import Floats
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target


def log_odds_shift(room: Floats) -> Floats:
    """Return ln(exp(room) − 1), for ``room`` = offset − cut; −inf where no p is enough."""
    room = np.maximum(room, 0)
    with np.errstate(divide="ignore"):
        return room + np.log(-np.expm1(-room))


def _effective_rows(values: Floats, weight: Floats | None) -> float:
    """Return Kish's count: how many equal amounts would give a total that is as steady."""
    kept = values > 0
    share = values[kept] / values[kept].sum()
    return float(1 / (share @ (share if weight is None else share / weight[kept])))


class SoftProfit(Objective):
    """The profit that is missed, as a share of the most that could be made."""

    def __init__(self, target: Target, earned: Floats, offset: Floats) -> None:
        super().__init__(target)
        best = earned[earned > 0].sum()
        if best == 0:
            raise ValueError("no positive brings more than it costs, so no row is worth flagging")
        self.earned, self.shift = earned / best, log_odds_shift(offset)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        flagged = scipy.special.expit(scores + self.shift)
        return 1 - float(self.earned @ flagged), -self.earned * flagged * (1 - flagged)

    @property
    def effective_rows(self) -> float:
        return min(_effective_rows(self.earned, self.target.weight), *self.target.class_sizes)


class SoftValueAtK(Objective):
    """The share of the positives' money that is missed, at the cut that flags k rows in all."""

    def __init__(self, target: Target, value: Floats, offset: Floats, k: float) -> None:
        super().__init__(target)
        self.value, self.offset, self.k = value, offset, k
        self.weight = np.ones(value.size) if target.weight is None else target.weight

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        if self.k >= self.weight.sum() * (1 - 1e-12):
            return 0.0, np.zeros(scores.size)
        flagged, by_cut = self._flag(scores)
        # A row that rises lifts the cut, which pushes the others out by their slopes.
        total = self.weight @ by_cut
        displaced = self.value @ by_cut / total if total > 0 else 0.0
        gradient = flagged * (1 - flagged) * (displaced * self.weight - self.value)
        return 1 - float(self.value @ flagged), gradient

    def _flag(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return how far each row is flagged, and how fast that falls as the cut rises."""
        # Forty units past a sigmoid's middle it is 0 or 1 to the last bit.
        low = float((self.offset + np.minimum(scores, 0)).min()) - 40
        high = float(self.offset.max())
        most, least = np.ones(scores.size), np.zeros(scores.size)
        place = min(int(self.k / self.weight.sum() * scores.size), scores.size - 1)
        cut = -float(np.partition(-self.offset - np.minimum(scores, 0), place)[place]) - 0.5
        last_excess = np.inf
        while True:
            room = self.offset - cut
            flagged = scipy.special.expit(scores + log_odds_shift(room))
            by_cut = flagged * (1 - flagged) / -np.expm1(-np.maximum(room, 1e-300))
            excess, slope = float(self.weight @ flagged) - self.k, float(self.weight @ by_cut)
            if abs(excess) <= 1e-11 * self.k:
                return flagged, by_cut
            if excess > 0:
                low, most = cut, flagged
            else:
                high, least = cut, flagged
            if high - low <= 1e-14 * max(abs(low), abs(high), 1):
                # The count jumps here, so the rows at the cut share what is left, as ties do.
                part = (self.k - self.weight @ least) / (self.weight @ (most - least))
                flagged = least + part * (most - least)
                return flagged, flagged * (1 - flagged)
            newton = cut + excess / slope if slope > 0 else np.nan
            converging = low < newton < high and abs(excess) < 0.7 * last_excess
            cut, last_excess = newton if converging else (low + high) / 2, abs(excess)

    @property
    def effective_rows(self) -> float:
        return min(_effective_rows(self.value, self.target.weight), 2 * self.k)
