"""A binary measure averaged over classes, labels or rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.indicators import label_counts, table
from structperf.losses.matrix import MatrixMeasure, margins
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.labels import SoftLabels
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.losses.target import Target

AVERAGES = ("macro", "micro", "weighted", "samples")


class AveragedMeasure(MatrixMeasure):
    """A binary measure of each class against the rest, or of each label, and their average.

    Attributes
    ----------
    binary : ConfusionMeasure
    average : {"macro", "micro", "weighted", "samples"}
        The plain mean; the measure of the summed counts; the mean weighted by the true rows of
        each; or, for labels only, the mean over the rows of the measure of each row's labels.
        A class that is neither true nor predicted is left out. Every label counts.
    """

    binary: ConfusionMeasure
    average: str
    tasks: tuple[str, ...] = ("binary", "classes", "labels")

    def from_label_counts(
        self, tp: Floats, fp: Floats, fn: Floats, tn: Floats, counted: Array | None = None
    ) -> Floats:
        """Return the average over the last axis, which for ``"samples"`` runs over the rows.

        ``counted`` weighs the entries of that axis.
        """
        cells, share = self._pooled([tp, fp, fn, tn], counted)
        return ratio((share * self._values(cells)).sum(axis=-1), share.sum(axis=-1))

    def count_gradients(
        self, tp: Floats, fp: Floats, fn: Floats, tn: Floats, counted: Array | None = None
    ) -> tuple[Floats, Floats]:
        """Return the derivatives of one average by each tp and each fp, with the truth fixed."""
        (tp, fp, fn, tn), share = self._pooled([tp, fp, fn, tn], counted)
        # A measure bends on the scale of the true and the flagged rows, however many others.
        step = 1e-5 * (tp + fp + fn)
        hit = np.array([np.minimum(step, fn), -np.minimum(step, tp), 0 * tp, 0 * tp])
        alarm = np.array([0 * tp, 0 * tp, np.minimum(step, tn), -np.minimum(step, fp)])
        moved = self._values([tp + hit, fp + alarm, fn - hit, tn - alarm])
        share = ratio(share, share.sum())
        if self.average == "micro" and counted is not None:
            share = share * counted
        by_tp = ratio(moved[0] - moved[1], hit[0] - hit[1])
        return share * by_tp, share * ratio(moved[2] - moved[3], alarm[2] - alarm[3])

    def from_matrix(self, matrix: Floats) -> Floats:
        return self.from_label_counts(*_one_against_rest(*margins(matrix)))

    def matrix_gradient(self, matrix: Floats) -> Floats:
        by_tp, by_fp = self.count_gradients(*_one_against_rest(*margins(matrix)))
        return np.where(np.eye(len(matrix), dtype=bool), by_tp, by_fp)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if y.ndim == 2:
            by_row = self.average == "samples"
            tp, fp, fn, tn = label_counts(y, output, weight, by_row)
            return float(self.from_label_counts(tp, fp, fn, tn, weight if by_row else None))
        return self._of_classes(y, output, weight)

    def _of_classes(self, y: Array, output: Array, weight: Floats | None) -> float:
        """Score class codes without the matrix, so that there may be any number of classes."""
        n_classes = int(max(y.max(), output.max())) + 1
        hits = (y == output) * (1.0 if weight is None else weight)
        right, true, predicted = (
            np.bincount(codes, part, n_classes).astype(np.float64)
            for codes, part in ((y, hits), (y, weight), (output, weight))
        )
        return float(self.from_label_counts(*_one_against_rest(right, true, predicted)))

    def _smooth(self, target: Target) -> Objective:
        return SoftLabels(self, target) if target.y.ndim == 2 else super()._smooth(target)

    def _pooled(self, cells: list[Floats], counted: Array | None) -> tuple[list[Floats], Floats]:
        """Return the tables that the binary measure is taken of, and the weight of each."""
        cells = [np.asarray(cell, dtype=np.float64) for cell in np.broadcast_arrays(*cells)]
        share = np.ones(cells[0].shape) * (1 if counted is None else counted)
        if self.average == "micro":
            cells = [(share * cell).sum(axis=-1, keepdims=True) for cell in cells]
            return cells, np.ones(cells[0].shape)
        return cells, share * (cells[0] + cells[2]) if self.average == "weighted" else share

    def _values(self, cells: list[Floats]) -> Floats:
        return self.binary.from_counts(*(cell.ravel() for cell in cells)).reshape(cells[0].shape)


def _one_against_rest(right: Floats, true: Floats, predicted: Floats) -> list[Any]:
    """Return tp, fp, fn and tn of each class, and whether it is true or predicted at all."""
    return [*table(right, true, predicted, true.sum(axis=-1, keepdims=True)), true + predicted > 0]


@dataclass(frozen=True)
class Averaged(AveragedMeasure):
    """What ``get_loss(binary, average=...)`` returns, for any measure of the 2 × 2 table."""

    binary: ConfusionMeasure
    average: str

    def __post_init__(self) -> None:
        if not isinstance(self.binary, ConfusionMeasure):
            raise ValueError(
                "only a binary measure of predicted labels can be averaged over classes or "
                f"labels, which {getattr(self.binary, 'name', self.binary)} is not"
            )
        if self.average not in AVERAGES:
            raise ValueError(f"average must be one of {', '.join(AVERAGES)}, got {self.average!r}")
        vars(self).update(name=self.binary.name, greater_is_better=self.binary.greater_is_better)
        if self.average == "samples":
            vars(self).update(tasks=("labels",))

    @property
    def params(self) -> dict[str, Any]:
        if "_arguments" in vars(self):
            return super().params
        return self.binary.params | {"average": self.average}
