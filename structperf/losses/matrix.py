"""The bases of measures of the K × K confusion matrix, whose rows are the true classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.classes import SoftMatrix
from structperf.losses.table import ConfusionMeasure
from structperf.losses.target import Target

# A matrix of this many classes takes 200 MB.
MAX_CLASSES = 5000


def confusion_matrix(y: Array, output: Array, weight: Floats | None, n_classes: int) -> Floats:
    """Return the weight of the rows of each true (row) and predicted (column) class code."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"a confusion matrix may have {MAX_CLASSES:,} classes, but there are {n_classes:,}"
        )
    cells = np.bincount(y.astype(np.intp) * n_classes + output, weight, n_classes**2)
    return cells.astype(np.float64, copy=False).reshape(n_classes, n_classes)


def margins(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each class's rightly labelled, true and predicted weight."""
    return np.diagonal(matrix, axis1=-2, axis2=-1), matrix.sum(axis=-1), matrix.sum(axis=-2)


class MatrixMeasure(Measure):
    """A measure of predicted classes. A subclass defines :meth:`from_matrix`.

    One that does not care which of two classes comes first may add ``"binary"`` to its ``tasks``,
    and is then trained on two classes with one score and a threshold.

    Attributes
    ----------
    ordered : bool
        Whether the classes are steps of a scale.
    n_classes : int or None
        The number of classes, if the measure is made for one number only.
    """

    tasks: tuple[str, ...] = ("classes",)
    ordered: bool = False
    n_classes: int | None = None

    def from_matrix(self, matrix: Floats) -> Floats:
        """Return the measure of each ``matrix[..., true, predicted]``; counts may be fractional."""
        raise NotImplementedError(f"{self.name} does not define from_matrix")

    def matrix_gradient(self, matrix: Floats) -> Floats:
        """Return the derivative by each cell of one matrix, up to a constant in each row.

        The true classes' sizes never change, so the constant has no effect. By default it takes
        2·K² values of the measure.
        """
        gradient, cells = np.zeros(matrix.shape), np.arange(len(matrix))
        for true in np.flatnonzero(matrix.sum(axis=1)):
            step = 1e-6 * matrix[true].sum()
            up, down = np.tile(matrix, (2, len(matrix), 1, 1))
            up[cells, true, cells] += step
            down[cells, true, cells] = np.maximum(matrix[true] - step, 0)
            moved = (up - down)[cells, true, cells]
            gradient[true] = (self.from_matrix(up) - self.from_matrix(down)) / moved
        return gradient

    def costs(self, n_classes: int, class_sizes: Floats | None = None) -> Floats | None:
        """Return K × K costs whose mean over the rows is Δ, or None if Δ is no such mean.

        Some measures are one only once the true classes' sizes are given.
        """
        return None

    def for_task(self, task: str) -> Measure:
        """Return the form of this measure that serves one of its ``tasks``."""
        return TwoClasses(self) if task == "binary" else self

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        n_classes = self.n_classes or int(max(y.max(), output.max())) + 1
        return float(self.from_matrix(confusion_matrix(y, output, weight, n_classes)))

    def smooth(self, target: Target) -> Objective | None:
        if target.queries is not None:
            return None
        if target.y.dtype == bool and target.y.ndim == 1 and "binary" in self.tasks:
            return self.for_task("binary").smooth(target)
        return self._smooth(target)

    def _smooth(self, target: Target) -> Objective:
        return SoftMatrix(self, target)


@dataclass(frozen=True)
class TwoClasses(ConfusionMeasure):
    """A measure of K classes as a measure of the 2 × 2 table."""

    measure: MatrixMeasure

    def __post_init__(self) -> None:
        vars(self).update(name=self.measure.name, greater_is_better=self.measure.greater_is_better)

    @property
    def params(self) -> dict[str, Any]:
        return self.measure.params

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        cells = np.stack(np.broadcast_arrays(tn, fp, fn, tp), axis=-1).astype(np.float64)
        return self.measure.from_matrix(cells.reshape(*cells.shape[:-1], 2, 2))


class MatrixLoss(MatrixMeasure):
    """A measure given by a function ``f(C)`` of the K × K confusion matrix.

    ``C[i, j]`` is the weight of the rows of class i that are predicted as class j, with the
    classes in sorted order. The counts are fractional in training, which works best if ``f``
    spans about [0, 1]. A NaN, as from 0/0, counts as 0 if a class is absent from the truth or the
    prediction or is never got right; any other raises ``ValueError``.

    Examples
    --------
    >>> mean_precision = MatrixLoss(lambda C: np.mean(np.diag(C) / C.sum(axis=0)))
    """

    def __init__(
        self,
        f: Callable[[Floats], float],
        *,
        greater_is_better: bool = True,
        ordered: bool = False,
    ) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of the confusion matrix, got {f!r}")
        self.f, self.greater_is_better, self.ordered = f, greater_is_better, ordered

    def __repr__(self) -> str:
        return f"MatrixLoss({getattr(self.f, '__name__', self.f)})"

    def from_matrix(self, matrix: Floats) -> Floats:
        each = np.array(matrix, dtype=np.float64).reshape(-1, *matrix.shape[-2:])
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.array([self.f(one) for one in each], dtype=np.float64)
        if values.ndim != 1:
            raise ValueError(f"{self!r} must return one number, got shape {values.shape[1:]}")
        values[np.isnan(values) & (margins(each)[0] == 0).any(axis=-1)] = 0
        if not np.isfinite(values).all():
            raise ValueError(f"{self!r} is not finite at {each[np.isfinite(values).argmin()]}")
        return values.reshape(matrix.shape[:-2])
