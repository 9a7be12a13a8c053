"""Measures of K classes, on the confusion matrix of the softmax of (n, K) scores."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from structperf._typing import Floats
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target

# The recalls within this of the worst, times the rows' mean doubt, share its gradient. Without
# that the worst class changes at every step, and a search stalls.
_RECALL_WIDTH = 0.1


class SoftMatrix(Objective):
    """Δ of a ``MatrixMeasure`` when each row is shared among the classes by softmax. O(nK)."""

    def __init__(self, measure: Any, target: Target) -> None:
        super().__init__(target)
        self.measure, self.codes = measure, target.y.astype(np.intp, copy=False)
        n = self.codes.size
        self.weight = np.ones(n) if target.weight is None else target.weight
        self.sizes = np.bincount(self.codes, self.weight, target.n_classes)
        self._by_class = scipy.sparse.csc_array(
            (self.weight, self.codes, np.arange(n + 1)), shape=(target.n_classes, n)
        )

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        shares = scipy.special.softmax(scores, axis=1)
        delta, gradient = self._of_shares(shares)
        gradient -= np.einsum("ik,ik->i", gradient, shares)[:, None]
        gradient *= shares
        gradient *= self.weight[:, None]
        return delta, gradient

    def _of_shares(self, shares: Floats) -> tuple[float, Floats]:
        """Return Δ and its derivatives by the shares, for a unit of each row's weight."""
        matrix = self._by_class @ shares
        value, by_cell = self.measure.from_matrix(matrix), self.measure.matrix_gradient(matrix)
        if self.measure.greater_is_better:
            value, by_cell = 1 - value, -by_cell
        return float(value), by_cell[self.codes]

    @property
    def effective_rows(self) -> float:
        """The weight outside the largest class, which for two classes is the rarer one."""
        return float(self.sizes.sum() - self.sizes.max())

    @cached_property
    def rows_per_unit(self) -> float:
        """One over the mean loss from one wrong row, where each class is half right."""
        lost = self.sizes @ self._lost.sum(axis=1) / (self.sizes.sum() * (self.sizes.size - 1))
        return float(1 / lost) if lost > 0 else self.effective_rows

    @property
    def error_costs(self) -> Floats:
        """In proportion to the loss from a wrong row of each class, and positive.

        The row is taken for another class as often as that class occurs.
        """
        others = self.sizes * (1 - np.eye(self.sizes.size))
        costs = (self._lost * others).sum(axis=1) / np.maximum(others.sum(axis=1), 1e-300)
        # A class whose errors are free must still be told from the others.
        return np.maximum(costs / (costs[self.sizes > 0].max() or 1.0), 1e-6)

    @cached_property
    def _lost(self) -> Floats:
        """The loss from one row in each cell, where each class is half right."""
        prior = self.sizes / self.sizes.sum()
        matrix = self.sizes[:, None] * (np.eye(prior.size) + prior) / 2
        by_cell = self.measure.matrix_gradient(matrix)
        return np.abs(by_cell - np.diag(by_cell)[:, None])


class SoftWorstRecall(SoftMatrix):
    """One less a soft minimum of the recalls, which hardens as the rows' shares do."""

    def _of_shares(self, shares: Floats) -> tuple[float, Floats]:
        rows, present = np.arange(self.codes.size), self.sizes > 0
        right = np.bincount(self.codes, self.weight * shares[rows, self.codes], self.sizes.size)
        recall, total = right[present] / self.sizes[present], self.sizes.sum()
        doubt = self.weight @ np.einsum("ik,ik->i", shares, 1 - shares) / total
        width = max(_RECALL_WIDTH * doubt, 1e-300)
        behind = (recall - recall.min()) / width
        # The logarithm of a mean, so that equal recalls give that recall.
        spread, blame = (
            scipy.special.logsumexp(-behind) - np.log(recall.size),
            scipy.special.softmax(-behind),
        )
        by_right = np.zeros(self.sizes.size)
        by_right[present] = -blame / self.sizes[present]
        gradient = (-2 * _RECALL_WIDTH * (spread + blame @ behind) / total) * shares
        gradient[rows, self.codes] += by_right[self.codes]
        return float(1 - recall.min() + width * spread), gradient

    @property
    def rows_per_unit(self) -> float:
        return float(self.sizes.sum())

    @property
    def error_costs(self) -> Floats:
        return 1 / np.where(self.sizes > 0, self.sizes, self.sizes.max())
