"""The built-in measures of K classes, other than averages of a binary measure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Floats
from structperf.losses import confusion
from structperf.losses.base import Measure
from structperf.losses.matrix import MatrixMeasure, margins
from structperf.losses.registry import register_loss
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.classes import SoftWorstRecall
from structperf.losses.table import ratio
from structperf.losses.target import Target


class _AnyNumber(MatrixMeasure):
    """A measure that serves two classes as well as K."""

    tasks = ("binary", "classes")


def _recalls(matrix: Floats) -> tuple[Floats, Floats]:
    """Return each class's recall, and its share in a mean over the classes that have a row."""
    right, true, _ = margins(matrix)
    return ratio(right, true), ratio(true > 0, (true > 0).sum(axis=-1, keepdims=True))


def _shares(matrix: Floats) -> Floats:
    return ratio(matrix, matrix.sum(axis=(-2, -1), keepdims=True))


@register_loss("balanced_accuracy")
@dataclass(frozen=True)
class BalancedAccuracy(_AnyNumber):
    """The mean of the classes' recalls, over the classes that the truth holds."""

    def from_matrix(self, matrix: Floats) -> Floats:
        recall, share = _recalls(matrix)
        return np.minimum((share * recall).sum(axis=-1), 1)

    def matrix_gradient(self, matrix: Floats) -> Floats:
        return np.diag(ratio(_recalls(matrix)[1], matrix.sum(axis=1)))

    def costs(self, n_classes: int, class_sizes: Floats | None = None) -> Floats | None:
        if class_sizes is None:
            return None
        miss = ratio(class_sizes.sum() / np.count_nonzero(class_sizes), class_sizes)
        return miss[:, None] * (1 - np.eye(n_classes))

    def for_task(self, task: str) -> Measure:
        return confusion.ArithmeticMean() if task == "binary" else self


@register_loss("g_mean_macro")
@dataclass(frozen=True)
class GeometricMeanRecall(_AnyNumber):
    """The geometric mean of the classes' recalls, over the classes that the truth holds."""

    def from_matrix(self, matrix: Floats) -> Floats:
        recall, share = _recalls(matrix)
        return np.prod(recall**share, axis=-1)

    def matrix_gradient(self, matrix: Floats) -> Floats:
        return np.diag(ratio(self.from_matrix(matrix) * _recalls(matrix)[1], np.diag(matrix)))

    def for_task(self, task: str) -> Measure:
        return confusion.GeometricMean() if task == "binary" else self


@register_loss("worst_recall")
@dataclass(frozen=True)
class WorstRecall(_AnyNumber):
    """The lowest recall of a class, over the classes that the truth holds."""

    def from_matrix(self, matrix: Floats) -> Floats:
        recall, share = _recalls(matrix)
        return np.min(recall, axis=-1, where=share > 0, initial=1.0)

    def _smooth(self, target: Target) -> Objective:
        return SoftWorstRecall(self, target)


@register_loss("matthews_corrcoef")
@dataclass(frozen=True)
class MatthewsCorrelationOfClasses(_AnyNumber):
    """The correlation of true and predicted classes, in [−1, 1]; 0 if either is constant."""

    @staticmethod
    def _moments(matrix: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the covariance, and the variances of the truth and of the prediction."""
        right, true, predicted = margins(_shares(matrix))
        # A margin is set against its own total, so that a constant one gives exactly 0.
        of_true, of_predicted = (
            (side * (side.sum(axis=-1, keepdims=True) - side)).sum(axis=-1)
            for side in (true, predicted)
        )
        return (right - true * predicted).sum(axis=-1), of_true, of_predicted

    def from_matrix(self, matrix: Floats) -> Floats:
        covariance, of_true, of_predicted = self._moments(matrix)
        return np.clip(ratio(covariance, np.sqrt(of_true * of_predicted)), -1, 1)

    def matrix_gradient(self, matrix: Floats) -> Floats:
        covariance, of_true, of_predicted = self._moments(matrix)
        _, true, predicted = margins(_shares(matrix))
        slope = np.eye(len(matrix)) - true + ratio(covariance, of_predicted) * predicted
        return ratio(slope, np.sqrt(of_true * of_predicted) * matrix.sum())

    def for_task(self, task: str) -> Measure:
        return confusion.MatthewsCorrelation() if task == "binary" else self


@register_loss("quadratic_kappa")
@dataclass(frozen=True)
class QuadraticKappa(_AnyNumber):
    """Agreement on ordered classes, beyond chance: Cohen's kappa with quadratic weights.

    It is 1 − (mean squared distance between true and predicted class) / (the same if they were
    independent). Neighbouring classes are one step apart, whatever their values.
    """

    ordered = True

    @staticmethod
    def _distances(matrix: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the squared distances, and their observed and their expected mean."""
        steps = np.arange(matrix.shape[-1], dtype=np.float64)
        squares, shares = np.subtract.outer(steps, steps) ** 2, _shares(matrix)
        _, true, predicted = margins(shares)
        observed = (squares * shares).sum(axis=(-2, -1))
        return squares, observed, (true @ squares * predicted).sum(axis=-1)

    def from_matrix(self, matrix: Floats) -> Floats:
        _, observed, expected = self._distances(matrix)
        return ratio(expected - observed, expected)

    def matrix_gradient(self, matrix: Floats) -> Floats:
        squares, observed, expected = self._distances(matrix)
        by_chance = _shares(matrix).sum(axis=1) @ squares
        return ratio(ratio(observed, expected) * by_chance - squares, expected * matrix.sum())


@register_loss("cost_matrix")
@dataclass(frozen=True, init=False, repr=False)
class CostMatrix(MatrixMeasure):
    """The mean cost of a row, by its true and predicted class.

    Parameters
    ----------
    costs : array-like of shape (K, K), optional
        ``costs[i][j]`` is paid for a row of class i that is predicted as class j, with the
        classes in sorted order. By default every error costs 1.
    """

    table: tuple[tuple[float, ...], ...] | None

    greater_is_better = False

    def __init__(self, costs: ArrayLike | None = None) -> None:
        if costs is None:
            vars(self).update(table=None)
            return
        try:
            table = np.array(costs, dtype=np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"costs must be a K × K matrix of numbers, got {costs!r}") from None
        if table.ndim != 2 or not 2 <= len(table) == table.shape[1]:
            raise ValueError(f"costs must be a K × K matrix with K ≥ 2, got shape {table.shape}")
        if not np.isfinite(table).all():
            raise ValueError("costs contain NaN or infinity")
        vars(self).update(table=tuple(map(tuple, table.tolist())), n_classes=len(table))

    def __repr__(self) -> str:
        return f"CostMatrix(costs={self.params['costs']})"

    @property
    def params(self) -> dict[str, Any]:
        return {"costs": self.table and [list(row) for row in self.table]}

    def costs(self, n_classes: int, class_sizes: Floats | None = None) -> Floats:
        if self.table is None:
            return 1 - np.eye(n_classes)
        if n_classes != self.n_classes:
            raise ValueError(f"costs are for {self.n_classes} classes, but there are {n_classes}")
        return np.array(self.table)

    def from_matrix(self, matrix: Floats) -> Floats:
        return (self.costs(matrix.shape[-1]) * _shares(matrix)).sum(axis=(-2, -1))

    def matrix_gradient(self, matrix: Floats) -> Floats:
        return self.costs(len(matrix)) / matrix.sum()
