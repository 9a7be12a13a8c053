"""The built-in averages over classes or labels, and the measures of each row's top labels."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import scipy

from structperf._typing import Array, Floats, Matrix
from structperf.losses import confusion
from structperf.losses.averaged import AveragedMeasure
from structperf.losses.base import Measure
from structperf.losses.indicators import marked, totals
from structperf.losses.registry import register_loss
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.labels import SoftTopLabels
from structperf.losses.table import ratio
from structperf.losses.target import Target


@register_loss("f1_macro")
@dataclass(frozen=True)
class F1Macro(AveragedMeasure):
    """The mean F1 of the classes or labels, each counting alike."""

    binary = confusion.F1()
    average = "macro"


@register_loss("f1_micro")
@dataclass(frozen=True)
class F1Micro(AveragedMeasure):
    """F1 of the summed counts of the labels; for classes it is accuracy."""

    binary = confusion.F1()
    average = "micro"

    def costs(self, n_classes: int, class_sizes: Floats | None = None) -> Floats:
        return 1 - np.eye(n_classes)

    def for_task(self, task: str) -> Measure:
        return confusion.Accuracy() if task == "binary" else self


@register_loss("f1_weighted")
@dataclass(frozen=True)
class F1Weighted(AveragedMeasure):
    """The mean F1 of the classes or labels by their size, which is the weight of the true rows."""

    binary = confusion.F1()
    average = "weighted"


@register_loss("f1_samples")
@dataclass(frozen=True)
class F1Samples(AveragedMeasure):
    """The mean F1 of each row's labels; a row with no true label scores 0."""

    binary = confusion.F1()
    average = "samples"
    tasks = ("labels",)


@register_loss("jaccard_macro")
@dataclass(frozen=True)
class JaccardMacro(AveragedMeasure):
    """The mean Jaccard index of the classes or labels, each counting alike."""

    binary = confusion.Jaccard()
    average = "macro"


@register_loss("hamming")
@dataclass(frozen=True)
class Hamming(AveragedMeasure):
    """The share of labels that are wrong, over all n·L cells; for classes, of the rows."""

    binary = confusion.Error()
    average = "micro"
    greater_is_better = False

    def from_matrix(self, matrix: Floats) -> Floats:
        wrong = (matrix * self.costs(matrix.shape[-1])).sum(axis=(-2, -1))
        return ratio(wrong, matrix.sum(axis=(-2, -1)))

    def matrix_gradient(self, matrix: Floats) -> Floats:
        return self.costs(len(matrix)) / matrix.sum()

    def costs(self, n_classes: int, class_sizes: Floats | None = None) -> Floats:
        return 1 - np.eye(n_classes)

    def for_task(self, task: str) -> Measure:
        return self.binary if task == "binary" else self

    def _of_classes(self, y: Array, output: Array, weight: Floats | None) -> float:
        return float(np.average(y != output, weights=weight))


@dataclass(frozen=True)
class TopLabels(Measure):
    """A mean over the rows of what their true labels among the top ``k`` are worth.

    Labels tied at the cut-off count in proportion. Sparse scores are 0 where none is stored.
    """

    k: int = 5

    kind = "scores"
    tasks = ("labels",)
    average = None

    def __post_init__(self) -> None:
        if not isinstance(self.k, Integral) or isinstance(self.k, bool) or self.k < 1:
            raise ValueError(f"k must be a count of labels (an int >= 1), got {self.k!r}")
        vars(self).update(k=int(self.k))

    def hit_values(self, n_true: Floats) -> Floats:
        """Return what one true label among the top k earns, given each row's number of them."""
        raise NotImplementedError(f"{self.name} does not define hit_values")

    def check_size(self, n: float) -> None:
        """``k`` counts labels, so any number of rows will do."""

    def for_subsample(self, share: float) -> TopLabels:
        return self

    def row_values(self, y: Matrix, scores: Matrix) -> Floats:
        """Return the measure of each row."""
        self._check_labels(y)
        hits = _sparse_hits if scipy.sparse.issparse(scores) else _dense_hits
        return hits(y, scores, self.k) * self.hit_values(totals(y, None, by_row=True))

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return float(np.average(self.row_values(y, output), weights=weight))

    def smooth(self, target: Target) -> Objective:
        self._check_labels(target.y)
        return SoftTopLabels(self, target)

    def _check_labels(self, y: Matrix) -> None:
        if self.k > y.shape[1]:
            raise ValueError(f"k={self.k} is more than the {y.shape[1]} labels given")


@register_loss("label_precision_at_k")
@dataclass(frozen=True)
class LabelPrecisionAtK(TopLabels):
    """The share of each row's top k labels that are true, as a mean over the rows."""

    def hit_values(self, n_true: Floats) -> Floats:
        return np.full(n_true.size, 1 / self.k)


@register_loss("label_recall_at_k")
@dataclass(frozen=True)
class LabelRecallAtK(TopLabels):
    """The share of each row's true labels that are in its top k; a row with none scores 0."""

    def hit_values(self, n_true: Floats) -> Floats:
        return ratio(1, n_true)


def _dense_hits(y: Matrix, scores: Floats, k: int) -> Floats:
    last = np.partition(scores, -k, axis=1)[:, -k]
    n_above, n_level = (scores > last[:, None]).sum(axis=1), (scores == last[:, None]).sum(axis=1)
    rows, labels = marked(y)
    return _hits(rows, scores[rows, labels], last, (k - n_above) / n_level)


def _sparse_hits(y: Matrix, scores: Matrix, k: int) -> Floats:
    """Sort each row's stored scores, and one 0 that stands for all the others."""
    n, n_stored = scores.shape[0], np.diff(scores.indptr)
    row = np.append(np.repeat(np.arange(n), n_stored), np.arange(n))
    value = np.append(scores.data, np.zeros(n))
    size = np.append(np.ones(scores.data.size, dtype=np.intp), scores.shape[1] - n_stored)
    order = np.lexsort((-value, row))
    last = value[order[np.searchsorted(np.cumsum(size[order]), np.arange(n) * scores.shape[1] + k)]]
    n_above = np.bincount(row, size * (value > last[row]))
    n_level = np.bincount(row, size * (value == last[row]))
    rows, labels = marked(y)
    found = np.asarray(scores[rows, labels]).ravel() if rows.size else np.empty(0)
    return _hits(rows, found, last, (k - n_above) / n_level)


def _hits(rows: Array, found: Floats, last: Floats, tied_share: Floats) -> Floats:
    """Count the true labels, in ``rows`` and scoring ``found``, down to each row's last score."""
    counted = np.where(found == last[rows], tied_share[rows], found > last[rows])
    return np.bincount(rows, counted, last.size).astype(np.float64, copy=False)
