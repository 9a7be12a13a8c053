"""The ``Model`` of each kind of fitted estimator."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_is_fitted

from structperf.adapters.features import Inexpressible, Substitution, features_of, refuse
from structperf.adapters.inputs import active_steps, column_names, schema_of, wrapped
from structperf.adapters.opaque import Opaque, Transformed
from structperf.adapters.profiles import traced_back, with_profiles_of
from structperf.adapters.steps import transformed
from structperf.adapters.wrappers import in_margins, mirrored, opened, stacked
from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import ClassRule, LabelRule, Threshold, is_sparse
from structperf.model.model import Model
from structperf.model.provenance import Provenance
from structperf.model.terms import Linear


def as_model(estimator: Any) -> Model:
    """Return the :class:`Model` of a fitted estimator, a pipeline, or what ``load`` returns.

    A linear or additive model keeps its terms, over the columns that the first step takes. Any
    other has an opaque scorer in their place, which cannot be exported.
    """
    if isinstance(estimator, Model):
        return estimator
    if isinstance(held := getattr(estimator, "__dict__", {}).get("model"), Model):
        return held
    if not hasattr(estimator, "fit"):
        raise TypeError(f"expected a fitted model, got a {type(estimator).__name__}")
    check_is_fitted(estimator)
    if hasattr(estimator, "transform") and not hasattr(estimator, "predict"):
        raise ValueError(f"this {type(estimator).__name__} transforms rows, but does not predict")
    if type(estimator).__module__.startswith("structperf.") and "model_" in vars(estimator):
        return unwrapped(estimator.model_)
    # Only the very class is known, as a subclass may do anything.
    adapter = ADAPTERS.get(type(estimator))
    if adapter is None and hasattr(estimator, "best_estimator_"):
        return as_model(estimator.best_estimator_)
    with suppress(Inexpressible):
        return (adapter or _opaque)(estimator)
    return _opaque(estimator)


def unwrapped(model: Model) -> Model:
    """Return a wrapper's model with its estimator's terms, if those can be read."""
    if not isinstance(model.opaque, Opaque):
        return model
    with suppress(ValueError):  # also that of an estimator which only scores, and does not predict
        inner = as_model(model.opaque.estimator)
        if not isinstance(inner.opaque, Opaque):
            return opened(model, with_profiles_of(model.schema, inner))
    return model


def _pipeline(pipeline: Pipeline) -> Model:
    *steps, last = active_steps(pipeline)
    model = as_model(last)
    if not steps:
        return model
    schema = schema_of(pipeline)
    try:
        if model.opaque is not None:
            raise Inexpressible(model.opaque.refusal)
        features = features_of(schema)
        for step in steps:
            features = transformed(step, features)
        total = Substitution(features)(model.sum)
    except Inexpressible as error:
        head = Pipeline([(str(at), step) for at, step in enumerate(steps)])
        term = Transformed(head, len(schema), model, str(error))
        return replace(model, schema=schema, terms=(term,))
    model = traced_back(model, features, schema)
    return replace(model, terms=total.terms, intercept=total.intercept)


def linear_model_of(estimator: Any) -> Model:
    """Return the model of an estimator whose scores are X @ coef_.T + intercept_."""
    row = pd.DataFrame(np.zeros((1, estimator.n_features_in_)), columns=column_names(estimator))
    if np.size(estimator.predict(row if column_names(estimator) else row.to_numpy())) > 1:
        raise refuse(estimator, " of several targets")
    coef = estimator.coef_.toarray() if is_sparse(estimator.coef_) else estimator.coef_
    coef = np.atleast_2d(coef).astype(np.float64, copy=False)
    intercept = np.broadcast_to(estimator.intercept_, len(coef)).astype(np.float64)
    link = None
    if hasattr(estimator, "predict_proba"):
        many = "one_vs_rest" if isinstance(estimator, linear_model.SGDClassifier) else "softmax"
        link = "logistic" if len(coef) == 1 else many
        if getattr(estimator, "loss", None) == "modified_huber":
            link = "clipped" if len(coef) == 1 else None
    return _deciding(estimator, Linear(np.arange(coef.shape[1]), coef), intercept, link)


def _opaque(estimator: Any) -> Model:
    classes, width = getattr(estimator, "classes_", ()), len(schema_of(estimator))
    outputs: Any = 1 if len(classes) <= 2 else np.arange(len(classes))
    scorer = Opaque(estimator, width, prefers_probabilities=True, outputs=outputs)
    link = "identity" if scorer.reads_probabilities else None
    model = _deciding(estimator, scorer, np.zeros(np.size(outputs)), link)
    if link is None or model.rule is None:
        return model
    rule = Threshold(0.5) if model.task == "binary" else model.rule
    return replace(model, rule=replace(rule, probabilities=True), reported="probability")  # type: ignore[type-var]


def _deciding(estimator: Any, term: Any, intercept: Any, link: str | None) -> Model:
    """Return a model that decides as scikit-learn does: by the sign, or by the highest score."""
    provenance = Provenance(estimator=type(estimator).__name__)
    model = Model(schema_of(estimator), (term,), intercept, provenance=provenance)
    if not hasattr(estimator, "classes_"):
        return model
    calibration, labels = link and Calibration(link), np.asarray(estimator.classes_)
    model = replace(model, calibration=calibration or None, labels=labels)
    if intercept.size == 1:
        return replace(model, rule=Threshold(), task="binary")
    if getattr(estimator, "multilabel_", False):
        return replace(model, rule=LabelRule(np.zeros(labels.size)), task="labels")
    return replace(model, rule=ClassRule(np.zeros(labels.size)), task="classes")


def per_label_model(estimator: Any) -> Model:
    """Return the model of one binary classifier for each class or label, or of a constant."""
    if not all(isinstance(one, int) or hasattr(one, "classes_") for one in estimator.estimators_):
        raise refuse(estimator, " with a label that is the same in every row")
    parts = [bool(one) if isinstance(one, int) else _sorted(one) for one in estimator.estimators_]
    if any(isinstance(part, Model) and part.opaque is not None for part in parts):
        raise refuse(estimator)
    if getattr(estimator, "multilabel_", True):
        return stacked(parts, "labels", estimator.classes_)
    if len(parts) > 1:
        return stacked(parts, "classes", estimator.classes_)
    assert isinstance(parts[0], Model)
    return replace(parts[0], rule=Threshold(), labels=estimator.classes_)


def _sorted(estimator: Any) -> Model:
    """Return the margins of a binary classifier, high for ``classes_[1]``."""
    model = in_margins(as_model(estimator))
    model = replace(model, provenance=replace(model.provenance, scores=None))  # they may change
    assert model.labels is not None
    return model if model.labels[1] == estimator.classes_[1] else mirrored(model)


def _fixed_threshold(estimator: FixedThresholdClassifier) -> Model:
    model = _sorted(wrapped(estimator) or estimator.estimator)
    if estimator.pos_label is not None and estimator.pos_label == estimator.classes_[0]:
        model = mirrored(model)
    method = estimator.response_method
    reads = method != "decision_function" and hasattr(estimator, "predict_proba")
    if reads and model.calibration is None:
        raise refuse(estimator)
    cut = 0.5 * reads if estimator.threshold == "auto" else estimator.threshold
    rule = Threshold(float(np.nextafter(cut, -np.inf)), reads)  # it flags a row at the cut too
    return replace(model, rule=rule, reported="sum")


ADAPTERS: dict[type, Callable[[Any], Model]] = {
    FixedThresholdClassifier: _fixed_threshold,
    FrozenEstimator: lambda frozen: as_model(frozen.estimator),
    OneVsRestClassifier: per_label_model,
    Pipeline: _pipeline,
    **dict.fromkeys(
        [
            LinearDiscriminantAnalysis,
            LinearSVC,
            linear_model.LinearRegression,
            linear_model.LogisticRegression,
            linear_model.LogisticRegressionCV,
            linear_model.Perceptron,
            linear_model.Ridge,
            linear_model.RidgeClassifier,
            linear_model.SGDClassifier,
        ],
        linear_model_of,
    ),
}
