"""Means and AUCs within slices of the rows, with standard errors.

A report looks at hundreds of slices, too many to resample each. So the errors are those of the
linearised estimate: a row keeps its weight, and the rows of one subject or query count as one.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from structperf._typing import Array, Bools, Floats, Indices
from structperf.workflows.labelled import Labelled
from structperf.workflows.report.page import MIN_ROWS

_MIN_RANGE_ROWS = 20


class Estimates(NamedTuple):
    """A value for each slice, NaN where it has none, with its standard error."""

    value: Floats
    error: Floats

    def bounds(self, z: float) -> tuple[Floats, Floats]:
        return self.value - z * self.error, self.value + z * self.error


def critical_value(confidence: float, n_tests: int = 1) -> float:
    """Return the normal quantile for so many two-sided intervals at once, by Bonferroni."""
    return NormalDist().inv_cdf(1 - (1 - confidence) / 2 / max(n_tests, 1))


class Slices:
    """Row i of some labelled rows lies in slice ``slots[i]``, of ``n``. By default, all in one."""

    def __init__(self, rows: Labelled, slots: Indices | None = None, n: int = 1) -> None:
        size = len(rows.scores)
        self.slots, self.n = np.zeros(size, np.intp) if slots is None else slots, n
        weight = rows.keywords.get("sample_weight")
        self.weight = np.ones(size) if weight is None else weight / weight.max()
        self._clusters = rows.keywords.get("groups", rows.keywords.get("qid"))
        self.sizes = self.count(self.weight > 0)

    def count(self, chosen: Bools) -> Floats:
        """Return how many of some rows each slice has."""
        return self._sums(chosen & (self.weight > 0))

    def shares(self, values: Array | float = 1.0) -> Floats:
        """Return each slice's part of the weighted sum of some values."""
        with np.errstate(invalid="ignore"):
            return (sums := self._sums(self.weight * values)) / sums.sum()

    @np.errstate(invalid="ignore", divide="ignore")
    def mean(self, values: Array, among: Bools | None = None) -> Estimates:
        weight = self.weight if among is None else self.weight * among
        total = self._sums(weight)
        mean = self._sums(weight * values) / total
        influence = np.nan_to_num(weight * (values - mean[self.slots]))
        return Estimates(mean, np.sqrt(self._variance(influence)) / total)

    @np.errstate(invalid="ignore", divide="ignore")
    def calibration_gap(self, y: Floats, probabilities: Floats) -> Estimates:
        """Return the observed rate less the predicted one."""
        gap = self.mean(y - probabilities)
        # Where no row happens to be positive, the residuals alone would seem to have no spread.
        expected = self._sums(self.weight**2 * probabilities * (1 - probabilities))
        return Estimates(
            gap.value, np.maximum(gap.error, np.sqrt(expected) / self._sums(self.weight))
        )

    def auc(self, y: Bools, ranks: Indices) -> Estimates:
        """Return the AUC within each slice, with DeLong's error. Tied scores share a rank."""
        placements = self.placements(y, ranks)
        positives, negatives = self.mean(placements, y), self.mean(placements, ~y)
        return Estimates(positives.value, np.hypot(positives.error, negatives.error))

    @np.errstate(invalid="ignore", divide="ignore")
    def placements(self, y: Bools, ranks: Indices) -> Floats:
        """Return the share of the other class in its slice that each row scores above, or 0."""
        n_ranks = int(ranks.max()) + 1
        keys, tie = np.unique(self.slots * n_ranks + ranks, return_inverse=True)
        below = []
        for weight in (self.weight * y, self.weight * ~y):
            tied, total = np.bincount(tie, weight), self._sums(weight)
            earlier = (np.cumsum(total) - total)[keys // n_ranks]
            below.append((np.cumsum(tied) - tied / 2 - earlier)[tie] / total[self.slots])
        return np.nan_to_num(np.where(y, below[1], below[0]), posinf=0.0, neginf=0.0)

    def _sums(self, values: Floats) -> Array:
        return np.bincount(self.slots, values, self.n)

    def _variance(self, influence: Floats) -> Array:
        if self._clusters is None:
            return self._sums(influence**2)
        cell, keys = pd.factorize(pd.factorize(self._clusters)[0] * self.n + self.slots)
        return np.bincount(keys % self.n, np.bincount(cell, influence) ** 2, self.n)


def quantile_slots(values: Floats, weight: Floats, n: int = 10) -> tuple[Indices, int]:
    """Cut the rows into at most n ascending ranges of like weight. Ties stay together."""
    n = int(np.clip(np.count_nonzero(weight) // _MIN_RANGE_ROWS, 1, n))
    _, tie = np.unique(values, return_inverse=True)
    tied = np.bincount(tie, weight)
    ranges = np.minimum(n * (np.cumsum(tied) - tied / 2) / tied.sum(), n - 1).astype(np.intp)
    # A range of very few rows joins its neighbour.
    kept = np.flatnonzero(np.bincount(ranges[tie], weight > 0) >= MIN_ROWS)
    slots = np.maximum(np.searchsorted(kept, ranges, side="right") - 1, 0)
    return slots[tie], max(kept.size, 1)
