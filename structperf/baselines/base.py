"""What the baselines share: their rows, and a range of false-positive rates."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length

from structperf._lazy import gathered
from structperf._typing import Bools, Floats, Matrix
from structperf.estimators.linear import read_matrix
from structperf.estimators.outcome import Outcome, read_two_classes
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import best_threshold_on_curve
from structperf.model.schema import Schema


def read_rows(
    estimator: Any, X: Matrix, y: ArrayLike, measure: Measure | None
) -> tuple[Schema, Matrix, Outcome]:
    """Check numbers and two classes. ``measure`` is what ``score`` is to report."""
    X, y = gathered(X, y)
    (schema, X), outcome = read_matrix(X), read_two_classes(estimator, y)
    check_consistent_length(X, outcome.target.y)
    return schema, X, replace(outcome, measure=measure)


def range_measure(estimator: Any) -> Measure:
    """Return the partial AUC in [``alpha``, ``beta``]."""
    return get_measure("partial_auc", alpha=estimator.alpha, beta=estimator.beta)


def range_threshold(estimator: Any, positive: Bools, scores: Floats) -> float:
    """Return the threshold with the best AM among those with an FPR of at most ``beta``."""
    curve = count_curve(positive, scores)
    return best_threshold_on_curve(get_measure("am"), curve, max_fpr=estimator.beta).threshold
