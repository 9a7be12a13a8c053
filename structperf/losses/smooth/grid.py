"""Sums of sigmoids at every threshold, in O(n): on a grid of scores they are convolutions."""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.smooth.histogram import read_slopes, spread

STEP = 0.25  # a quarter of the sigmoid's width, at which a count is right to about 0.1%
_REACH = 96  # steps, past which a sigmoid is within 1e-10 of 0 or 1
_WIDEST = 4096.0  # scores that span more have their empty stretches closed up
_KERNEL = np.diff(1 / (1 + np.exp((0.5 - np.arange(-_REACH, _REACH + 2)) * STEP)))
_KERNEL /= _KERNEL.sum()


class Grid:
    """The weight of each class in bins of score."""

    def __init__(self, y: Array, scores: Floats, weight: Floats | None) -> None:
        self._given, self._slope = scores, 1.0
        low, high = scores.min(), scores.max()
        if not high / 2 - low / 2 <= _WIDEST / 2:
            scores, self._slope = _closed_up(scores)
            low, high = 0.0, scores.max()
        self._y, self._scores, self._weight = y.view(np.uint8), scores, weight
        self._low = float((np.floor(low / STEP) - 2) * STEP)
        self._size = int((high - self._low) / STEP) + 4
        mass = self.spread(weight)
        self.negatives, self.positives = mass
        self.n_neg, self.n_pos = mass.sum(axis=1).round() if weight is None else mass.sum(axis=1)

    def spread(self, amounts: Floats | None) -> Floats:
        """Return the negatives' and the positives' amounts in each bin; None counts rows."""
        mass = np.zeros((2, self._size))
        spread(self._y, self._scores, amounts, self._low, STEP, mass)
        return mass

    def score_at(self, place: int) -> float:
        """Return the score at the middle of a bin."""
        middle = self._low + STEP * place
        if self._scores is self._given:
            return middle
        return float(np.interp(middle, np.sort(self._scores), np.sort(self._given)))

    @staticmethod
    def above(mass: Floats) -> Floats:
        """Return, for each bin, the sum of mass·sigmoid(its score − this bin's)."""
        sharp = np.cumsum(mass[::-1])[::-1] - mass / 2
        padded = np.concatenate([np.full(_REACH, mass.sum()), sharp, np.zeros(_REACH)])
        return np.convolve(padded, _KERNEL, "valid")

    @classmethod
    def below(cls, mass: Floats) -> Floats:
        """Return the same for the bins below, which is the transpose of :meth:`above`."""
        return cls.above(mass[::-1])[::-1]

    def by_scores(
        self, by_negatives: Floats, by_positives: Floats, amounts: Floats | None = None
    ) -> Floats:
        """Turn derivatives by the bins' weights, or other amounts, into those by the scores."""
        g, by_mass = np.empty(self._y.size), self._slope * np.array([by_negatives, by_positives])
        amounts = self._weight if amounts is None else amounts
        read_slopes(self._y, self._scores, amounts, self._low, STEP, by_mass, g)
        return g


def _closed_up(scores: Floats) -> tuple[Floats, float]:
    """Return scores from 0 up with no gap wider than a sigmoid reaches, and their slope.

    If they still span too much, as only very many scores far apart do, they are halved until they
    fit. The sigmoids are then still far narrower than their spread.
    """
    order = np.argsort(scores)
    gaps = 2 * np.minimum(np.diff(scores[order] / 2), _REACH * STEP / 2)
    slope = 0.5 ** math.ceil(math.log2(max(gaps.sum() / (8 * _WIDEST), 1)))
    closed = np.zeros(scores.size)
    closed[order[1:]] = slope * np.cumsum(gaps)
    return closed, slope
