"""The built-in measures of the confusion table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from structperf._typing import Floats
from structperf.losses.checks import check_number
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.registry import register_loss
from structperf.losses.table import ConfusionMeasure, TableLoss, ratio
from structperf.oracles import formulas
from structperf.oracles.confusion import ConfusionOracle


class _Linear(TableLoss):
    """A weighted count of errors, whose R is the mean weighted hinge."""

    def prices(self) -> tuple[float, float]:
        return 1.0, 1.0

    def oracle(self) -> ConfusionOracle:
        return formulas.Cost(*self.prices())

    def operating_point(self) -> OperatingPoint:
        miss, alarm = self.prices()
        return OperatingPoint(goal=self, positive_cost=miss / (miss + alarm))

    def score_units(self, n_pos: float, n_neg: float) -> tuple[float, float]:
        miss, alarm = self.prices()
        return miss / (n_pos + n_neg), alarm / (n_pos + n_neg)

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        return self.score_units(n_pos, n_neg)[1]


@register_loss("error")
@dataclass(frozen=True)
class Error(_Linear):
    """The share of rows labelled wrongly, (FN + FP) / n."""

    greater_is_better = False


@register_loss("accuracy")
@dataclass(frozen=True)
class Accuracy(_Linear):
    """The share of rows labelled rightly, (TP + TN) / n."""

    def oracle(self) -> ConfusionOracle:
        return formulas.Accuracy()


@register_loss("cost_sensitive")
@dataclass(frozen=True)
class CostSensitive(_Linear):
    """The mean cost of the errors, (c·FN + (1 − c)·FP) / n."""

    c: float = 0.5
    greater_is_better = False

    def __post_init__(self) -> None:
        check_number("c", self.c, 0, 1)

    def prices(self) -> tuple[float, float]:
        return self.c, 1 - self.c


class _ClassMean(TableLoss):
    """A mean of the two classes' rates."""

    needs_both_classes = True

    def score_units(self, n_pos: float, n_neg: float) -> tuple[float, float]:
        return 0.5 / n_pos, 0.5 / n_neg


@register_loss("am")
@dataclass(frozen=True)
class ArithmeticMean(_ClassMean):
    """Balanced accuracy, (TPR + TNR) / 2."""

    def oracle(self) -> ConfusionOracle:
        return formulas.ArithmeticMean()

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(goal=self, positive_cost="balanced")

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        return 0.5 / n_neg


@register_loss("g_mean")
@dataclass(frozen=True)
class GeometricMean(_ClassMean):
    """The geometric mean of the class rates, √(TPR·TNR)."""

    def oracle(self) -> ConfusionOracle:
        return formulas.GeometricMean()


@register_loss("h_mean")
@dataclass(frozen=True)
class HarmonicMean(_ClassMean):
    """The harmonic mean of the class rates, 2·TPR·TNR / (TPR + TNR)."""

    def oracle(self) -> ConfusionOracle:
        return formulas.HarmonicMean()

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        return 2 / n_neg


@register_loss("q_mean")
@dataclass(frozen=True)
class QuadraticMean(_ClassMean):
    """One less the mean squared class error, 1 − (FPR² + FNR²) / 2."""

    def oracle(self) -> ConfusionOracle:
        return formulas.QuadraticMean()

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        return 1 / n_neg


class _Overlap(TableLoss):
    """TP / (TP + miss·FN + alarm·FP)."""

    def prices(self) -> tuple[float, float]:
        return 0.5, 0.5

    def oracle(self) -> ConfusionOracle:
        return formulas.Overlap(*self.prices())

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        # The slope is at most alarm·tp / (tp + miss·fn)², which peaks at this recall.
        miss, alarm = self.prices()
        recall = 1.0 if miss >= 0.5 else miss / (1 - miss)
        return alarm * recall / (n_pos * (recall + miss * (1 - recall)) ** 2)


@register_loss("f1")
@dataclass(frozen=True)
class F1(_Overlap):
    """The harmonic mean of precision and recall, 2·TP / (2·TP + FN + FP)."""


@register_loss("f_beta")
@dataclass(frozen=True)
class FBeta(_Overlap):
    """F1 that favours recall by a factor β: (1 + β²)·TP / ((1 + β²)·TP + β²·FN + FP)."""

    beta: float = 1.0

    def __post_init__(self) -> None:
        check_number("beta", self.beta, 0, 1e100, closed="(]")

    def prices(self) -> tuple[float, float]:
        square = float(self.beta) ** 2
        return square / (1 + square), 1 / (1 + square)


@register_loss("jaccard")
@dataclass(frozen=True)
class Jaccard(_Overlap):
    """Intersection over union, TP / (TP + FN + FP)."""

    def prices(self) -> tuple[float, float]:
        return 1.0, 1.0


@register_loss("g_tp_pr")
@dataclass(frozen=True)
class RecallPrecisionMean(TableLoss):
    """The geometric mean of recall and precision, √(TPR·precision)."""

    def oracle(self) -> ConfusionOracle:
        return formulas.RecallPrecisionMean()


@register_loss("mcc")
@dataclass(frozen=True)
class MatthewsCorrelation(ConfusionMeasure):
    """The correlation of true and predicted labels, in [−1, 1]."""

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        # Shares rather than counts, so that the product of four margins cannot overflow.
        tp, fp, fn, tn = (ratio(cell, tp + fp + fn + tn) for cell in (tp, fp, fn, tn))
        spread = np.sqrt((tp + fp) * (tn + fn)) * np.sqrt((tp + fn) * (tn + fp))
        return np.clip(ratio(tp * tn - fp * fn, spread), -1, 1)


@register_loss("precision")
@dataclass(frozen=True)
class Precision(ConfusionMeasure):
    """The share of flagged rows that are positive, TP / (TP + FP)."""

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return ratio(tp, tp + fp)


@register_loss("recall")
@dataclass(frozen=True)
class Recall(ConfusionMeasure):
    """The share of positives that are flagged, TP / (TP + FN)."""

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return ratio(tp, tp + fn)


@register_loss("tpr")
@dataclass(frozen=True)
class TruePositiveRate(Recall):
    """The true positive rate (sensitivity), another name for recall."""


@register_loss("tnr")
@dataclass(frozen=True)
class TrueNegativeRate(ConfusionMeasure):
    """The true negative rate (specificity), TN / (TN + FP)."""

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return ratio(tn, tn + fp)


@register_loss("fpr")
@dataclass(frozen=True)
class FalsePositiveRate(ConfusionMeasure):
    """The false positive rate, FP / (TN + FP)."""

    greater_is_better = False

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return ratio(fp, tn + fp)


@register_loss("weighted_accuracy")
@dataclass(frozen=True)
class WeightedAccuracy(ConfusionMeasure):
    """Accuracy with class weights, c on the positives and 1 − c on the negatives.

    (c·TP + (1 − c)·TN) / (c·P + (1 − c)·N), so c = 0.5 is plain accuracy.
    """

    c: float = 0.5

    def __post_init__(self) -> None:
        check_number("c", self.c, 0, 1)

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return ratio(self.c * tp + (1 - self.c) * tn, self.c * (tp + fn) + (1 - self.c) * (tn + fp))
