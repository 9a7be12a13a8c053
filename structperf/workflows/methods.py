"""The ways to train for a measure, under the names that `fit` and `compare` share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import has_fit_parameter

from structperf._typing import Array, Matrix
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.gam import StructGAM
from structperf.estimators.gam_ranker import StructGAMRanker
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.plugin_models import PerLabelClassifier
from structperf.estimators.ranker import StructRanker
from structperf.estimators.scorecard import StructScorecard
from structperf.estimators.svc import StructSVC
from structperf.estimators.svc_cv import StructSVCCV
from structperf.losses.base import Loss, Measure
from structperf.losses.registry import get_measure, is_trainable
from structperf.solvers.registry import get_solver
from structperf.training.periods import has_budget
from structperf.workflows.options import refuse_unused

# The two yardsticks of a comparison, which serve any measure.
REFERENCE, BOOSTING = "logistic regression", "boosting"

# The classifier and the ranker of each method that trains for the measure.
_ESTIMATORS: dict[str, Any] = {
    "structural": (StructSVC, StructRanker),
    "additive": (StructGAM, StructGAMRanker),
    "scorecard": (StructScorecard,),
}
# The methods that take the columns as they are, and those that take scaled and coded features.
RAW, LINEAR = ("additive", "scorecard"), ("structural", "plug-in", "weighted")
_SOLVED, _TRAINED = ("structural", "additive"), ("structural", *RAW)
# The methods that take each option. Most options are parameters of their estimators.
OPTIONS = {
    "random_state": (*LINEAR, *RAW, BOOSTING),
    "C": (*LINEAR, "additive"),
    "no_scale": LINEAR,
    "surrogate": (*_TRAINED, "weighted"),
    **dict.fromkeys(("solver", "tol", "max_time"), _SOLVED),
    **dict.fromkeys(("max_features", "increasing", "decreasing", "scheduler"), _TRAINED),
    **dict.fromkeys(("constraints", "confidence", "prior"), (*_TRAINED, "plug-in")),
    **dict.fromkeys(("max_conditions", "max_points", "required", "bins"), ("scorecard",)),
    **dict.fromkeys(("peak", "valley", "pdo", "base_points", "base_odds"), ("scorecard",)),
    "l1_ratio": ("structural",),
    "interactions": ("additive",),
    "per_group": ("plug-in",),
}


def checked_options(
    method: str, options: Mapping[str, Any], text: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the options under the estimator's names, once the method is seen to use them all."""
    for keyword, value in {**options, "text": text}.items():
        if method not in (takers := OPTIONS.get(keyword, LINEAR)):
            refuse_unused({keyword: value}, f"is for --method {' or '.join(takers)}, not {method}")
    found = dict(options)
    if "pdo" not in found:
        refuse_unused({key: found.get(key) for key in ("base_points", "base_odds")}, "is for --pdo")
    if method == "plug-in" and "constraints" in found:
        found["threshold_by_group"] = found.pop("per_group", False)
    if "solver" in found:  # only two surrogates call one
        get_solver(found["solver"])
        if found.setdefault("surrogate", "hinge") in ("auto", "smooth"):
            refuse_unused({"solver": found["solver"]}, "is for --surrogate hinge or ramp")
    return found


class _LogisticByLabel(PerLabelClassifier):
    def predict(self, X: Matrix) -> Array:
        return self.predict_proba(X) > 0.5


def methods_for(measure: Measure) -> list[str]:
    """Return the methods that can serve a measure, the default one first."""
    if measure.kind == "probabilities":
        return ["plug-in"] + ["scorecard"] * (measure.name == "log_loss")
    trains = is_trainable(measure)
    serves = {
        "structural": trains,
        "plug-in": True,
        "weighted": measure.tasks == ("binary",) and not measure.needs_amount,
        "additive": trains,
        "scorecard": trains and "binary" in measure.tasks,
    }
    return [method for method in serves if serves[method]]


def make_estimator(
    method: str,
    measure: Measure,
    *,
    ranks: bool = False,
    of_labels: bool = False,
    random_state: int | None = None,
    **options: Any,
) -> Any:
    """Return an unfitted estimator. ``options`` are its own; ``C="auto"`` cross-validates C."""
    if method not in (*methods_for(measure), REFERENCE, BOOSTING):
        raise ValueError(
            f"the method {method!r} cannot train for {measure.name}; "
            f"choose from {', '.join(methods_for(measure))}"
        )
    if options.get("C") == "auto":
        if method != "structural" or ranks:
            raise ValueError("--C can be 'auto' only for a structural classifier; give a number")
        del options["C"]
        return StructSVCCV(loss=cast(Loss, measure), random_state=random_state, **options)
    if method == "scorecard" and ranks:
        raise ValueError("a scorecard is for two classes, and not for ranking within queries")
    if method in _ESTIMATORS:
        return _ESTIMATORS[method][ranks](loss=measure, random_state=random_state, **options)
    if method == "weighted":
        return ERMClassifier(cost=_cost(measure), **options)
    model = LogisticRegression(C=options.pop("C", 1.0), max_iter=1000)
    if method == REFERENCE:
        return _LogisticByLabel(model) if of_labels else model
    if method == BOOSTING:
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow, and `fit` needs none

        # Without a ridge the leaves of a rare class blow up, and early stopping cannot split it.
        settings = {"l2_regularization": 1.0, "early_stopping": False} | options
        model = HistGradientBoostingClassifier(random_state=random_state, **settings)
        if measure.kind != "labels" and not (of_labels or measure.needs_amount):
            return model
        options = {"cv": 3}  # each fold costs a fit
    elif ranks:  # an order needs no threshold, so none is searched
        return PlugInClassifier(model, loss="error", rule="closed_form")
    return PlugInClassifier(model, loss=measure, random_state=random_state, **options)


def fit_estimator(estimator: Any, X: Matrix, y: Array, **keywords: Any) -> Any:
    """Fit to booleans, class codes, an indicator of labels, or grades, which are floats.

    A classifier learns whether a grade is above 0. A keyword that is None is left out.
    """
    given = {name: column for name, column in keywords.items() if column is not None}
    if not is_classifier(estimator):
        y = y.astype(np.float64)
    elif y.ndim == 1 and y.dtype.kind in "bf":
        y = (y > 0).astype(np.intp)
    takes_qid = has_fit_parameter(estimator, "qid")
    if takes_qid and is_classifier(estimator):
        takes_qid = has_budget(get_measure(estimator.loss))
    if "qid" in given and not takes_qid:
        queries = given.pop("qid")  # which still keep their rows together in a fold
        if has_fit_parameter(estimator, "groups"):
            given.setdefault("groups", queries)
    taken = [name for name in given if has_fit_parameter(estimator, name)]
    refuse_unused(dict.fromkeys(given, True), f"is not for {type(estimator).__name__}", taken)
    return estimator.fit(X, y, **given)


def _cost(measure: Measure) -> float | str:
    """Return the weight of the positives that suits the measure; balanced if none is known."""
    cost = measure.operating_point().positive_cost
    return "balanced" if cost is None else cost
