"""Check that the parts of a rebuilt model fit together, so that it fails now or not at all."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from structperf._typing import Array
from structperf.losses.base import Measure
from structperf.store.file_model import FileModel
from structperf.store.inputs import active_steps, made_up_rows, wrapped


def check_model(model: Any) -> Array:
    """Raise unless the model can be used. Return its scores, or features, of two made-up rows."""
    estimator = model.estimator if isinstance(model, FileModel) else model
    for part in _layers(estimator):
        _check_weights(part)
        _check_attributes(part)
    X = made_up_rows(estimator)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if isinstance(model, FileModel):
            model.check(X.shape[1])
        while isinstance(estimator, Pipeline):
            *steps, estimator = active_steps(estimator)
            for step in steps:
                X = step.transform(X)
        if hasattr(estimator, "transform") and not hasattr(estimator, "predict"):
            if isinstance(model, FileModel):
                raise ValueError(f"it holds a {type(estimator).__name__}, which does not predict")
            features = estimator.transform(X)
            return features.toarray() if sparse.issparse(features) else np.asarray(features)
        extra = dict.fromkeys(getattr(estimator, "prediction_metadata_", ()), np.ones(2))
        if "sensitive_features" in extra:
            extra["sensitive_features"] = estimator.groups_[[0, -1]]
        predicted = estimator.predict(X, **extra)
        scores = getattr(estimator, "decision_function", estimator.predict)(X, **extra)
        if hasattr(estimator, "predict_proba") and np.isnan(estimator.predict_proba(X)).any():
            raise ValueError("it does not give each row a probability")
    if np.shape(predicted)[:1] != (2,) or np.shape(scores)[:1] != (2,) or np.isnan(scores).any():
        raise ValueError("it does not give each row a score")
    return scores


def _layers(model: Any) -> Iterator[Any]:
    """Yield the steps of a pipeline and what a wrapper wraps, the innermost first."""
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"it holds a {type(model).__name__}, not a model")
    if isinstance(model, Pipeline):
        for step in active_steps(model):
            yield from _layers(step)
        return
    if (inner := wrapped(model)) is not None:
        yield from _layers(inner)
    yield model


def _check_weights(model: Any) -> None:
    if "coef_" in vars(model):
        coef = model.coef_
        if not isinstance(coef, np.ndarray) or coef.ndim not in (1, 2) or coef.size == 0:
            raise ValueError("coef_ must be rows of numbers")
        _check_finite(coef_=coef, intercept_=model.intercept_)
        if np.size(model.intercept_) not in (1, coef.size // coef.shape[-1]):
            raise ValueError("intercept_ must be one number for each row of coef_")
        if model.n_features_in_ != coef.shape[-1]:
            raise ValueError(
                f"there are {coef.shape[-1]} coefficients for another number of features"
            )
    for term in vars(model).get("terms_", ()):
        _check_finite(values=term.values, intercept_=model.intercept_)
        if term.values.shape != (*(axis.size for axis in term.axes), *model.intercept_.shape):
            raise ValueError("a term must have a value for each of its slots")
        for axis in term.axes:
            if axis.column < 0 or model.is_categorical_[axis.column] != (axis.edges is None):
                raise ValueError("a term takes a column for what it is not")
            if axis.edges is not None and not np.all(axis.edges[1:] >= axis.edges[:-1]):
                raise ValueError("the edges of a term must ascend")


def _check_finite(**arrays: Any) -> None:
    for name, values in arrays.items():
        if np.asarray(values).dtype.kind != "f" or not np.isfinite(values).all():
            raise ValueError(f"{name} must hold finite numbers")


def _check_attributes(estimator: Any) -> None:
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and not (
        isinstance(names, np.ndarray)
        and names.shape == (estimator.n_features_in_,)
        and all(isinstance(name, str) for name in names)
    ):
        raise ValueError("feature_names_in_ must hold one text a feature")
    if not type(estimator).__module__.startswith("structperf."):
        return
    if hasattr(estimator, "loss") and not isinstance(estimator.loss_, Measure):
        raise ValueError("loss_ must be a measure")
    if np.isnan(np.asarray(getattr(estimator, "threshold_", 0.0))).any():
        raise ValueError("threshold_ must be a number")
    if is_classifier(estimator):
        classes = estimator.classes_
        if not isinstance(classes, np.ndarray) or len(set(classes.tolist())) < classes.size:
            raise ValueError("classes_ must hold distinct labels")
        if getattr(estimator, "pos_label_", None) not in [None, *classes.tolist()]:
            raise ValueError("pos_label_ must be one of classes_")
