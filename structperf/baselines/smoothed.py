"""The partial AUC of scores with standard normal noise added, which is smooth in the scores."""

from __future__ import annotations

import numpy as np
from scipy.stats import norm

from structperf._typing import Floats

_STEP = 0.1
_REACH = 50  # cells, so five standard deviations
_KERNEL = norm.pdf(np.arange(-_REACH, _REACH + 1) * _STEP)
_KERNEL /= _KERNEL.sum()


class SmoothedArea:
    """The area in [alpha, beta], divided by its width, from densities on a grid. O(n + range)."""

    def __init__(self, pos: Floats, neg: Floats, alpha: float, beta: float) -> None:
        top = max(pos.max(), neg.max())
        self._places = [(top - scores) / _STEP for scores in (pos, neg)]
        size = int(max(place.max() for place in self._places)) + 2
        self._pos, self._neg = (_density(place, size) for place in self._places)
        fpr = np.append(0.0, np.cumsum(self._neg))
        self._width = np.diff(fpr.clip(alpha, beta)) / (beta - alpha)
        self.value = float(self._width @ (np.cumsum(self._pos) - self._pos / 2))

    def gradient(self) -> Floats:
        """Return the slopes in the positives' scores and then in the negatives'."""
        # A rising positive passes the negatives in the range; a rising negative, the positives.
        inside = np.divide(
            self._width, self._neg, out=np.zeros(self._neg.size), where=self._neg > 0
        )
        slopes = []
        for place, passed in zip(self._places, (self._width, -inside * self._pos), strict=True):
            slope = np.convolve(passed, _KERNEL, "valid") / (_STEP * place.size)
            slopes.append(np.interp(place, np.arange(slope.size), slope))
        return np.concatenate(slopes)


def _density(place: Floats, size: int) -> Floats:
    cell = place.astype(np.intp)
    upper = place - cell
    mass = np.bincount(cell, 1 - upper, size) + np.bincount(cell + 1, upper, size)
    return np.convolve(mass / place.size, _KERNEL)
