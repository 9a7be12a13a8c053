"""The three ways to train for a measure, under the names that `fit` and `compare` share."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from sklearn.linear_model import LogisticRegression

from structperf._typing import Array, Floats, Matrix
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.ranker import StructRanker
from structperf.estimators.svc import StructSVC
from structperf.estimators.svc_cv import StructSVCCV
from structperf.losses.base import Loss, Measure
from structperf.losses.registry import is_trainable

REFERENCE = "logistic regression"


def methods_for(measure: Measure) -> list[str]:
    """Return the methods that can serve a measure, the default one first."""
    if measure.kind == "probabilities":
        return ["plug-in"]
    weighs = measure.tasks == ("binary",) and not measure.needs_amount
    return ["structural"] * is_trainable(measure) + ["plug-in"] + ["weighted"] * weighs


def make_estimator(
    method: str,
    measure: Measure,
    *,
    ranks: bool = False,
    C: float | str = 1.0,
    random_state: int | None = None,
    **options: Any,
) -> Any:
    """Return an unfitted estimator. ``options`` are its own; ``C="auto"`` cross-validates C."""
    if method != REFERENCE and method not in methods_for(measure):
        raise ValueError(
            f"the method {method!r} cannot train for {measure.name}; "
            f"choose from {', '.join(methods_for(measure))}"
        )
    if C == "auto" and (method != "structural" or ranks):
        raise ValueError("C can be 'auto' only for a structural classifier; give a number")
    if method == "structural":
        if C == "auto":
            return StructSVCCV(loss=cast(Loss, measure), random_state=random_state, **options)
        kind: Any = StructRanker if ranks else StructSVC
        return kind(loss=measure, C=C, random_state=random_state, **options)
    if method == "weighted":
        return ERMClassifier(cost=_cost(measure), C=float(C), **options)
    logistic = LogisticRegression(C=C, max_iter=1000)
    if method == REFERENCE:
        return logistic
    if ranks:  # an order needs no threshold, so none is searched
        return PlugInClassifier(logistic, loss="error", rule="closed_form")
    return PlugInClassifier(logistic, loss=measure, random_state=random_state, **options)


def fit_estimator(
    estimator: Any,
    X: Matrix,
    y: Array,
    qid: Array | None,
    sample_weight: Floats | None = None,
    **columns: Any,
) -> Any:
    """Fit to booleans or grades. A classifier learns whether the grade is above 0.

    ``columns`` are ``amount``, ``cost`` and ``sensitive_features``; any that is None is left out.
    """
    columns["sample_weight"] = sample_weight
    given = {name: column for name, column in columns.items() if column is not None}
    if isinstance(estimator, StructRanker):
        return estimator.fit(X, y.astype(np.float64), qid=qid, **given)
    if qid is not None and isinstance(estimator, PlugInClassifier):
        given["groups"] = qid
    return estimator.fit(X, (y > 0).astype(np.intp), **given)


def positive_scores(estimator: Any, X: Matrix, probabilities: bool = False) -> Floats:
    """Return the scores of an estimator that :func:`fit_estimator` fitted."""
    if isinstance(estimator, StructRanker):
        return estimator.predict(X)
    if probabilities or isinstance(estimator, PlugInClassifier):
        return estimator.predict_proba(X)[:, 1]
    return estimator.decision_function(X)


def _cost(measure: Measure) -> float | str:
    """Return the weight of the positives that suits the measure; balanced if none is known."""
    cost = measure.operating_point().positive_cost
    return "balanced" if cost is None else cost
