"""Measures of the predicted probability p of the positive class. They are scored only."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import register_loss


class _ProbabilityLoss(Measure):
    kind = "probabilities"
    greater_is_better = False


class RowMean(Measure):
    """A mean over the rows. A subclass defines :meth:`row_values`."""

    kind = "probabilities"

    def row_values(self, y: Array, p: Floats) -> Floats:
        """Return the measure of each row."""
        raise NotImplementedError(f"{self.name} does not define row_values")

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return _mean(self.row_values(y, output), weight)


def _mean(values: Floats, weight: Floats | None) -> float:
    return float(np.average(values, weights=weight))


def _class_mean(values: Floats, rows: Array, weight: Floats | None) -> float:
    """Return the mean over some rows; 0 over none, as in a query with one class."""
    return _mean(values[rows], None if weight is None else weight[rows]) if rows.any() else 0.0


def _of_true_class(y: Array, p: Floats) -> Floats:
    return np.where(y, p, 1 - p)


@register_loss("log_loss")
@dataclass(frozen=True)
class LogLoss(RowMean):
    """The cross-entropy: the mean of −ln(probability of the true class), clipped at 2⁻⁵²."""

    greater_is_better = False

    def row_values(self, y: Array, p: Floats) -> Floats:
        eps = np.finfo(np.float64).eps
        return -np.log(np.clip(_of_true_class(y, p), eps, 1 - eps))


@register_loss("brier")
@dataclass(frozen=True)
class Brier(RowMean):
    """The mean squared error of the probabilities, (y − p)²."""

    greater_is_better = False

    def row_values(self, y: Array, p: Floats) -> Floats:
        return (y - p) ** 2


@register_loss("stratified_brier")
@dataclass(frozen=True)
class StratifiedBrier(_ProbabilityLoss):
    """The Brier score by class: that of the positives, of the negatives, or their mean."""

    part: Literal["mean", "positive", "negative"] = "mean"
    needs_both_classes = True

    def __post_init__(self) -> None:
        if self.part not in ("mean", "positive", "negative"):
            raise ValueError(f"part must be 'mean', 'positive' or 'negative', got {self.part!r}")

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        errors = (y - output) ** 2
        pos, neg = _class_mean(errors, y, weight), _class_mean(errors, ~y, weight)
        return {"mean": (pos + neg) / 2, "positive": pos, "negative": neg}[self.part]


@dataclass(frozen=True)
class _BrierPart(_ProbabilityLoss):
    bins: Literal["distinct", "isotonic"] = "distinct"

    def __post_init__(self) -> None:
        if self.bins not in ("distinct", "isotonic"):
            raise ValueError(f"bins must be 'distinct' or 'isotonic', got {self.bins!r}")

    def _parts(self, y: Array, p: Floats, weight: Floats | None) -> tuple[float, float]:
        """Return the calibration and the refinement loss, which sum to the Brier score."""
        value, tp, fp = count_curve(y, p, weight)
        pos = np.diff(tp, prepend=0)
        size = pos + np.diff(fp, prepend=0)
        # A tiny weight can vanish in the running sums.
        value, pos, size = value[size > 0], pos[size > 0], size[size > 0]
        rate = pos / size
        calibration, refinement = _mean((value - rate) ** 2, size), _mean(rate * (1 - rate), size)
        if self.bins == "distinct":
            return calibration, refinement
        pooled = scipy.optimize.isotonic_regression(rate, weights=size, increasing=False).x
        moved = _mean((pooled - rate) ** 2, size)
        return max(calibration - moved, 0.0), refinement + moved


@register_loss("calibration_loss")
@dataclass(frozen=True)
class CalibrationLoss(_BrierPart):
    """The Brier score due to poor calibration: what each bin's own rate would remove.

    A bin is one value of p (``"distinct"``) or one step of the isotonic fit (``"isotonic"``).
    Where no two p are equal, the first gives the whole Brier score; use the second there.
    """

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return self._parts(y, output, weight)[0]


@register_loss("refinement_loss")
@dataclass(frozen=True)
class RefinementLoss(_BrierPart):
    """The Brier score left after calibration: the mean of r·(1 − r), r being the bin's rate.

    It is the Brier score less the calibration loss with the same ``bins``.
    """

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return self._parts(y, output, weight)[1]


@register_loss("mae")
@dataclass(frozen=True)
class MeanAbsoluteError(RowMean):
    """The mean absolute error of the probabilities, |y − p|."""

    greater_is_better = False

    def row_values(self, y: Array, p: Floats) -> Floats:
        return np.abs(y - p)


@register_loss("mpr")
@dataclass(frozen=True)
class MeanProbabilityRate(RowMean):
    """The mean probability given to the true class."""

    def row_values(self, y: Array, p: Floats) -> Floats:
        return _of_true_class(y, p)


@register_loss("balanced_mpr")
@dataclass(frozen=True)
class BalancedMeanProbabilityRate(Measure):
    """The mean probability of the true class with both classes counting alike."""

    kind = "probabilities"
    needs_both_classes = True

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        right = _of_true_class(y, output)
        return (_class_mean(right, y, weight) + _class_mean(right, ~y, weight)) / 2
