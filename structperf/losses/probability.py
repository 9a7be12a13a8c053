"""Measures of the predicted probability p of the positive class. They are scored only."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import isotonic_regression

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import register_loss


class _ProbabilityLoss(Measure):
    kind = "probabilities"
    greater_is_better = False


def _mean(values: Floats, weight: Floats | None) -> float:
    return float(np.average(values, weights=weight))


def _class_mean(values: Floats, rows: Array, weight: Floats | None) -> float:
    """Return the mean over some rows; 0 over none, as in a query with one class."""
    return _mean(values[rows], None if weight is None else weight[rows]) if rows.any() else 0.0


def _of_true_class(y: Array, p: Floats) -> Floats:
    return np.where(y, p, 1 - p)


@register_loss("log_loss")
@dataclass(frozen=True)
class LogLoss(_ProbabilityLoss):
    """The mean of −ln(probability of the true class), clipped to [2⁻⁵², 1 − 2⁻⁵²]."""

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        eps = np.finfo(np.float64).eps
        return _mean(-np.log(np.clip(_of_true_class(y, output), eps, 1 - eps)), weight)


@register_loss("brier")
@dataclass(frozen=True)
class Brier(_ProbabilityLoss):
    """The mean of (y − p)²."""

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return _mean((y - output) ** 2, weight)


@register_loss("stratified_brier")
@dataclass(frozen=True)
class StratifiedBrier(_ProbabilityLoss):
    """The Brier score of the positives, that of the negatives, or the mean of the two."""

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
        pooled = isotonic_regression(rate, weights=size, increasing=False).x
        moved = _mean((pooled - rate) ** 2, size)
        return max(calibration - moved, 0.0), refinement + moved


@register_loss("calibration_loss")
@dataclass(frozen=True)
class CalibrationLoss(_BrierPart):
    """The part of the Brier score that giving each bin its own rate of positives would remove.

    A bin is one value of p (``"distinct"``) or one step of the isotonic fit (``"isotonic"``).
    Where no two p are equal, the first gives the whole Brier score; use the second there.
    """

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return self._parts(y, output, weight)[0]


@register_loss("refinement_loss")
@dataclass(frozen=True)
class RefinementLoss(_BrierPart):
    """The mean of r·(1 − r), r being the rate of positives in the row's bin.

    It is the Brier score less the calibration loss with the same ``bins``.
    """

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return self._parts(y, output, weight)[1]


@register_loss("mae")
@dataclass(frozen=True)
class MeanAbsoluteError(_ProbabilityLoss):
    """The mean of |y − p|."""

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return _mean(np.abs(y - output), weight)


@register_loss("mpr")
@dataclass(frozen=True)
class MeanProbabilityRate(Measure):
    """The mean probability given to the true class."""

    kind = "probabilities"

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        return _mean(_of_true_class(y, output), weight)


@register_loss("balanced_mpr")
@dataclass(frozen=True)
class BalancedMeanProbabilityRate(Measure):
    """The mean probability given to the true class, with both classes counting alike."""

    kind = "probabilities"
    needs_both_classes = True

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        right = _of_true_class(y, output)
        return (_class_mean(right, y, weight) + _class_mean(right, ~y, weight)) / 2
