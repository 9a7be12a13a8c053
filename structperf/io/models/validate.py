"""Check that the parts of a rebuilt model fit together, so that it fails now or not at all."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from structperf._typing import Floats
from structperf.io.models.classes import is_model
from structperf.io.models.file_model import FileModel
from structperf.losses.base import Measure

# A small file must not be able to make the check allocate huge rows.
_MAX_FEATURES = 1 << 26


def check_model(model: Any) -> Floats:
    """Raise unless the model can predict. Return its scores of two made-up rows."""
    estimator = model.estimator if isinstance(model, FileModel) else model
    if not is_model(estimator):
        raise ValueError(f"it holds a {type(estimator).__name__}, not a model")
    n_features = _count_features(estimator)
    _check_attributes(estimator, n_features)

    X = np.zeros((2, n_features))
    X[1] = np.cos(np.arange(n_features))
    if get_tags(estimator).input_tags.allow_nan:
        X[:] = np.nan  # which also suits a column of categories
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        extra = _made_up_metadata(estimator)
        predicted = estimator.predict(X, **extra)
        scores = getattr(estimator, "decision_function", estimator.predict)(X, **extra)
        if isinstance(model, FileModel):
            _check_file_model(model, n_features)
    if np.shape(predicted)[:1] != (2,) or np.shape(scores)[:1] != (2,) or np.isnan(scores).any():
        raise ValueError("it does not give each row a score")
    return scores


def _made_up_metadata(estimator: Any) -> dict[str, Any]:
    needs_amount = getattr(getattr(estimator, "loss_", None), "needs_amount", False)
    return {"amount": np.ones(2)} if needs_amount else {}


def _count_features(estimator: Any) -> int:
    """Return the number of features, once any linear model inside is known to be sound."""
    inner = estimator
    while hasattr(inner, "steps") or hasattr(inner, "estimator_"):
        inner = inner.steps[-1][1] if hasattr(inner, "steps") else inner.estimator_
    n_features = estimator.n_features_in_
    if hasattr(inner, "coef_"):
        coef = inner.coef_
        if not isinstance(coef, np.ndarray) or coef.ndim not in (1, 2) or coef.size == 0:
            raise ValueError("coef_ must be rows of numbers")
        for name in ("coef_", "intercept_"):
            values = np.asarray(getattr(inner, name))
            if values.dtype.kind != "f" or not np.isfinite(values).all():
                raise ValueError(f"{name} must hold finite numbers")
        if np.size(inner.intercept_) not in (1, coef.size // coef.shape[-1]):
            raise ValueError("intercept_ must be one number for each row of coef_")
        if inner.n_features_in_ != coef.shape[-1]:
            raise ValueError(
                f"there are {coef.shape[-1]} coefficients for another number of features"
            )
    if not 0 < n_features <= _MAX_FEATURES:
        raise ValueError(f"the number of features must be from 1 to {_MAX_FEATURES}")
    return n_features


def _check_attributes(estimator: Any, n_features: int) -> None:
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and not (
        isinstance(names, np.ndarray)
        and names.shape == (n_features,)
        and all(isinstance(name, str) for name in names)
    ):
        raise ValueError("feature_names_in_ must hold one text a feature")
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


def _check_file_model(model: FileModel, n_features: int) -> None:
    if len(model.preprocessing.feature_names) != n_features:
        raise ValueError("the preprocessing and the estimator differ in their number of features")
    classes = getattr(model.estimator, "classes_", None)
    if (not model.ranks) if classes is None else classes.tolist() != [0, 1]:
        raise ValueError("the estimator must be a ranker, or have the classes 0 and 1")
