"""A measure as the objective or the metric of LightGBM and XGBoost, which are not imported."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_loss, get_measure
from structperf.losses.tasks import for_task
from structperf.metrics import best_threshold, score
from structperf.objectives.checked import CheckedObjective, smooth_objective

_LEAST_CURVATURE = 1e-16  # XGBoost's own floor for log-loss
# In log-odds. Narrow, so that the cut is near the best hard one, yet it does not jump each round.
_CUT_WIDTH = 0.2
# The least curvature for a unit of the measure's gradient. It bounds steps where log-loss has none.
_OWN_CURVATURE = 0.03
# It also has that of the weighted log-loss with the same gradient. A measure of labels has only a
# share, as more slows the first trees on a rare class, which a short run never makes up.
_SHARE_FOR_LABELS = 0.25
# The measure reads the log-odds divided by their variance, within these bounds. So the first trees
# work at the operating point, and later ones do not chase the few training rows left there.
_TEMPERATURES = (0.1, 4.0)
# With less than this share of the curvature at the cut, the step there is not known.
_MIN_NEAR = 1e-3
_NOT_PASSED: Any = object()


# LightGBM names its default metric after an objective that is a str. For any other it takes the
# raw margins for probabilities and stops early on their log-loss. "None" is its name for no metric.
class BoostingObjective(str):
    """Log-loss, with a share of the gradient taken from the smooth form of a measure.

    Pass it as ``objective`` to ``LGBMClassifier``, ``LGBMRanker``, ``XGBClassifier`` or
    ``lightgbm.train``, or as ``obj`` to ``xgboost.train``. No initial score is needed. The raw
    margin is above 0 where a measure of labels would flag the row, and otherwise near the log-odds.

    Parameters
    ----------
    loss : str or Measure, default="f1"
        Any measure of two classes, K classes or queries that has a smooth form; ``params`` are its
        parameters.
    share : float, default=0.2
        The measure's share of the gradient's total size, from 0 to below 1. The measure alone gives
        no signal while the scores are far from sorted.
    """

    measure: Measure
    share: float

    def __new__(cls, loss: str | Measure = "f1", share: float = 0.2, **params: Any) -> Self:
        self = super().__new__(cls, "None")
        self.measure = _without_money(get_loss(loss, **params))
        self.share = check_number("share", share, 0, 1, closed="[)")
        return self

    def __reduce__(self) -> tuple[type, tuple[Measure, float]]:
        return type(self), (self.measure, self.share)

    def __repr__(self) -> str:
        return f"BoostingObjective({self.measure!r}, share={self.share:g})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoostingObjective) and self.__reduce__() == other.__reduce__()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.measure.name, self.share))

    def __call__(
        self, y_true: Any, scores: Any, sample_weight: ArrayLike | None = None, group: Any = None
    ) -> tuple[Floats, Floats]:
        """Return the gradient and a positive curvature, with the weights applied."""
        y, scores, weight, qid = _columns(y_true, scores, sample_weight, group)
        options = {"classes": np.arange(scores.shape[1])} if scores.ndim == 2 else {}
        objective = smooth_objective(self.measure, y, weight, qid, **options)
        weight = np.ones(y.size) if weight is None else weight
        if scores.ndim == 2:
            chance, weight = softmax(scores, axis=1), weight[:, None]
            truth = y[:, None] == np.arange(scores.shape[1])
            return self._blend(objective, scores, chance, truth, weight)

        # A booster starts a custom objective at 0. The trees are fitted as if it had started at
        # the best intercept, and every leaf also moves a step towards the margin that is wanted.
        truth = y / y.max() if objective.measure.graded else y > max(0, y.min())
        odds = scores + _best_intercept(truth, scores, weight)
        variance = float(np.average((odds - np.average(odds, weights=weight)) ** 2, weights=weight))
        if objective.measure.kind != "labels" or len(objective.shape) > 1:
            read = odds / (np.clip(variance, *_TEMPERATURES) if len(objective.shape) == 1 else 1)
            gradient, curvature = self._blend(objective, read, expit(odds), truth, weight)
            return gradient + curvature * (scores - odds), curvature

        width = _CUT_WIDTH * float(np.clip(np.sqrt(variance), 1e-6, 1))
        cut = objective.at_best_threshold(scores / width)[1] * width
        gradient, curvature = self._blend(objective, scores - cut, expit(odds), truth, weight)
        # At a small learning rate the step towards 0 never catches up with a cut that each tree
        # moves further. So while the Newton step of the rows at the cut leads away, it is undone.
        near = np.exp(-np.abs(scores - cut) / width)
        drift = -(near @ gradient) / (near @ curvature + _MIN_NEAR * curvature.sum())
        return gradient + curvature * (cut + drift * (drift * cut > 0)), curvature

    def _blend(
        self, objective: CheckedObjective, scores: Floats, chance: Floats, y: Array, weight: Floats
    ) -> tuple[Floats, Floats]:
        base = weight * (chance - y)
        if len(objective.shape) > scores.ndim:  # two classes that the measure tells apart
            own = objective(np.column_stack([np.zeros(scores.size), scores]))[1][:, 1]
        else:
            own = objective(scores)[1]
        if size := np.abs(own).sum():
            own = own * (self.share * np.abs(base).sum() / size)
        logistic = _SHARE_FOR_LABELS if objective.measure.kind == "labels" else 1.0
        curvature = np.abs(own) * (logistic * (1 - np.abs(chance - y)) + _OWN_CURVATURE)
        curvature += (1 - self.share) * weight * chance * (1 - chance)
        return (1 - self.share) * base + own, np.maximum(curvature, _LEAST_CURVATURE)


class BoostingMetric:
    """A measure for a booster's early stopping, which then runs in the right direction.

    Pass it as ``eval_metric``, ``feval`` or ``custom_metric``. It reads margins and probabilities
    alike, as a measure of labels is taken at its best threshold. XGBoost stops on the lowest
    value, so there it is named and reported as ``1-f1``, say.
    """

    def __init__(self, loss: str | Measure = "f1", **params: Any) -> None:
        self.measure = _without_money(get_measure(loss, **params))
        if self.measure.kind == "probabilities":
            raise ValueError(
                f"{self.measure.name} needs probabilities; use the booster's own metric"
            )
        self.__name__ = "1-" * self.measure.greater_is_better + self.measure.name

    def __repr__(self) -> str:
        return f"BoostingMetric({self.measure!r})"

    def __call__(
        self,
        y_true: Any,
        scores: Any,
        sample_weight: ArrayLike | None = None,
        group: Any = _NOT_PASSED,
    ) -> Any:
        """Return what the caller expects. Of the boosters only LightGBM passes ``group``."""
        measure, dataset = self.measure, scores if _is_dataset(scores) else None
        sizes = None if group is _NOT_PASSED else group
        value = self._value(*_columns(y_true, scores, sample_weight, sizes))
        if group is not _NOT_PASSED or hasattr(dataset, "get_init_score"):
            return measure.name, value, measure.greater_is_better
        value = 1 - value if measure.greater_is_better else value
        return value if dataset is None else (self.__name__, value)

    def _value(self, y: Array, scores: Floats, weight: Floats | None, qid: Array | None) -> float:
        measure = self.measure
        if measure.kind == "labels" and scores.ndim == 1:
            form = for_task(measure, "binary")[0]
            return best_threshold(form, y, scores, sample_weight=weight).value
        output = scores if scores.ndim == 1 else scores.argmax(axis=1)
        return score(measure, y, output, qid=qid, sample_weight=weight)


def _without_money(measure: Measure) -> Measure:
    if measure.needs_amount:
        raise ValueError(
            f"a booster passes no amounts, which {measure.name} needs; fit the booster as usual, "
            "inside PlugInClassifier"
        )
    return measure


def _is_dataset(argument: Any) -> bool:
    return hasattr(argument, "get_label")


def _columns(
    y: Any, scores: Any, weight: Any, sizes: Any
) -> tuple[Array, Floats, Floats | None, Array | None]:
    """Return labels, scores, weights and query codes, from either way that a booster calls."""
    if _is_dataset(data := scores):  # the native interfaces pass (scores, dataset)
        y, scores, weight, sizes = data.get_label(), y, data.get_weight(), data.get_group()
    y, qid = np.asarray(y), None
    if sizes is not None and len(sizes):
        qid = np.repeat(np.arange(len(sizes)), sizes)
    if weight is None or not len(weight):
        return y, np.asarray(scores, dtype=np.float64), None, qid
    if qid is not None and len(weight) == len(sizes):  # XGBoost has one weight for each query
        weight = np.asarray(weight)[qid]
    if len(weight) != len(y):
        raise ValueError(
            f"there are {len(weight)} weights for {len(y)} rows; give one a row, or one a query"
        )
    return y, np.asarray(scores, dtype=np.float64), np.asarray(weight, dtype=np.float64), qid


def _best_intercept(y: Array, scores: Floats, weight: Floats) -> float:
    """Return the constant that, added to the scores, makes the log-loss least."""
    total = weight @ y
    prior = logit(total / weight.sum())
    low, high = prior - scores.max() - 1, prior - scores.min() + 1
    return float(brentq(lambda b: weight @ expit(scores + b) - total, low, high, xtol=1e-6))
