"""Measures of K classes or L labels on an (n, K) table of scores, and their oracles."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target


class OfTable(Measure):
    """A measure of a table of scores: each row's largest is predicted, or its labels above 0.

    A subclass with an exact oracle defines :meth:`most_violated`.
    """

    supports_weights = True

    def __init__(self, measure: Measure) -> None:
        self.measure, self.name, self.kind = measure, measure.name, measure.kind
        self.tasks = measure.tasks

    def smooth(self, target: Target) -> Objective | None:
        return self.measure.smooth(target)

    def evaluate(self, y: Array, scores: Floats, weight: Floats | None = None) -> float:
        if y.ndim == 2:
            return self.measure.evaluate(y, scores, weight)
        value = self.measure.score(y, scores.argmax(axis=1), weight)
        return value if self.measure.greater_is_better else -value

    def cells_per_row(self, y: Array) -> int:
        """Return how many decisions of each row the risk is a mean over."""
        return 1

    def most_violated(
        self, y: Array, scores: Floats, margin: float = 1.0, sample_weight: Floats | None = None
    ) -> tuple[float, Floats]:
        """Return Δ and the table g of the output that maximises margin·Δ + Σ g·scores."""
        raise NotImplementedError(f"{self.name} has no oracle")


class ClassCosts(OfTable):
    """A mean cost over the rows, with R the mean of max over k of c(y, k) + u(y)·(s_k − s_y).

    c is the cost above that of the right class, and u(y) the largest c of class y, so a class whose
    errors cost more has heavier rows and the same margin. Both are scaled to a mean u of 1, so the
    currency does not matter. With equal costs R is Crammer and Singer's. Ties go to the true
    class, and then to the earlier one. O(nK).
    """

    has_oracle = True

    def __init__(self, measure: Measure, costs: Floats, sizes: Floats) -> None:
        super().__init__(measure)
        extra = costs - np.diag(costs)[:, None]
        units = np.abs(extra).max(axis=1)
        mean = float(sizes @ units / sizes.sum()) or 1.0
        self.costs, self.units = extra / mean, units / mean

    def most_violated(
        self, y: Array, scores: Floats, margin: float = 1.0, sample_weight: Floats | None = None
    ) -> tuple[float, Floats]:
        rows = np.arange(y.size)
        share = np.ones(y.size) if sample_weight is None else sample_weight
        share, units = share / share.sum(), self.units[y]
        gains = margin * self.costs[y] + units[:, None] * (scores - scores[rows, y][:, None])
        worst = gains.argmax(axis=1)
        worst = np.where(gains[rows, worst] > 0, worst, y)
        g = np.zeros_like(scores)
        g[rows, worst] = share * units
        g[rows, y] -= share * units
        return float(share @ self.costs[y, worst]), g


class LabelCells(OfTable):
    """A micro average, which is the binary measure of all n·L cells and has its oracle."""

    has_oracle = True

    def cells_per_row(self, y: Array) -> int:
        return int(y.shape[1])

    def most_violated(
        self, y: Array, scores: Floats, margin: float = 1.0, sample_weight: Floats | None = None
    ) -> tuple[float, Floats]:
        cells = scipy.sparse.csr_array(y).toarray().ravel()
        weight = None if sample_weight is None else np.repeat(sample_weight, y.shape[1])
        measure: Any = self.measure
        delta, g = measure.binary.most_violated(cells, scores.ravel(), margin, weight)
        return delta, g.reshape(scores.shape)


def of_table(measure: Any, target: Target) -> OfTable:
    """Return the measure on tables of scores, with an oracle if it has an exact one there."""
    if target.y.ndim == 2:
        has_oracle = measure.average == "micro" and measure.binary.has_oracle
        return LabelCells(measure) if has_oracle else OfTable(measure)
    sizes = class_sizes(target)
    costs = measure.costs(sizes.size, sizes)
    return OfTable(measure) if costs is None else ClassCosts(measure, costs, sizes)


def class_sizes(target: Target) -> Floats:
    """Return the weight of the rows of each of K classes."""
    return np.bincount(target.y, target.weight, target.n_classes).astype(np.float64)


def label_shares(measure: Any, sizes: Floats) -> Floats | None:
    """Return each label's share of a measure that is a mean over the labels; None for another."""
    if measure.average == "weighted":
        return sizes / (sizes.sum() or 1.0)
    return np.full(sizes.size, 1 / sizes.size) if measure.average == "macro" else None
