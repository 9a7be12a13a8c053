"""The one way to ask a fitted estimator for labels, scores or probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from structperf._typing import Array, Floats, Matrix
from structperf.metrics.inputs import as_column


def response(
    estimator: Any, X: Matrix, y_true: ArrayLike, kind: str, pos_label: Any = None, **metadata: Any
) -> tuple[Array, Any]:
    """Return the output that a measure of this ``kind`` reads, and the positive label.

    A classifier's positive class is ``pos_label``, else its own ``pos_label_``, else
    ``classes_[1]``. Scores and probabilities are high for that class. Of ``metadata``, such as
    ``amount``, the estimator is given what it needs to predict.
    """
    if not hasattr(estimator, "classes_"):
        if hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator):
            check_is_fitted(estimator)
        return _plain_response(estimator, X, y_true, kind, pos_label), pos_label

    classes = np.asarray(estimator.classes_).tolist()
    if len(classes) != 2:
        raise ValueError(f"the classifier must have two classes, but has {classes}")
    if pos_label is None:
        pos_label = fitted_attribute(estimator, "pos_label_", classes[1])
    if pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {classes}")
    if kind == "labels":
        return predictions(estimator, X, **metadata), pos_label
    if kind == "probabilities" and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{type(estimator).__name__} has no predict_proba, so it gives no {kind}")
    column, first = classes.index(pos_label), kind == "probabilities"
    return positive_scores(estimator, X, column, probabilities_first=first, **metadata), pos_label


def predictions(estimator: Any, X: Matrix, **metadata: Any) -> Array:
    """Return ``predict``, given those of ``metadata`` that the estimator needs."""
    return _call(estimator, "predict", X, metadata)


def positive_scores(
    estimator: Any,
    X: Matrix,
    column: int = 1,
    *,
    probabilities_first: bool = False,
    **metadata: Any,
) -> Floats:
    """Return one score a row, high for ``classes_[column]`` or, without classes, for a high y.

    It comes from ``decision_function``, else ``predict_proba`` (or the other way round), else from
    a ranker's or a regressor's ``predict``.
    """
    scores = _scores(estimator, X, probabilities_first, metadata)
    if scores.ndim == 2 and scores.shape[1] == 2:
        return np.ascontiguousarray(scores[:, column])
    if scores.size != len(scores):
        name = type(estimator).__name__
        raise ValueError(f"{name} gives scores of shape {scores.shape}, not one a row")
    # A booster with an objective of its own returns such margins from predict_proba too.
    return -scores.ravel() if column == 0 and _classifies(estimator) else scores.ravel()


def score_matrix(estimator: Any, X: Matrix, *, probabilities_first: bool = False) -> Floats:
    """Return a classifier's scores with one column for each of its classes or labels."""
    scores = _scores(estimator, X, probabilities_first, {})
    return scores if scores.ndim == 2 else np.column_stack([-scores / 2, scores / 2])


def _scores(
    estimator: Any, X: Matrix, probabilities_first: bool, metadata: dict[str, Any]
) -> Floats:
    name = type(estimator).__name__
    methods = ["decision_function", "predict_proba"][:: -1 if probabilities_first else 1]
    method = next((method for method in methods if hasattr(estimator, method)), "predict")
    if method == "predict" and _classifies(estimator):
        raise ValueError(f"{name} has no decision_function or predict_proba, so it gives no scores")
    output = _call(estimator, method, X, {} if method == "predict_proba" else metadata)
    if isinstance(output, list) and np.ndim(output[0]) == 2:  # a forest's, one table a label
        tables = zip(output, estimator.classes_, strict=True)
        output = np.column_stack([table @ (classes == 1) for table, classes in tables])
    scores = np.asarray(output.toarray() if sparse.issparse(output) else output, dtype=np.float64)
    if np.isnan(scores).any():
        raise ValueError(f"{name} returned NaN scores")
    return scores


def _call(estimator: Any, method: str, X: Matrix, metadata: dict[str, Any]) -> Any:
    needed = fitted_attribute(estimator, "prediction_metadata_", ()) if metadata else ()
    given = {name: metadata[name] for name in needed if metadata.get(name) is not None}
    # Searches pass no metadata on, and pipelines do so only with routing.
    while given and (isinstance(estimator, Pipeline) or hasattr(estimator, "best_estimator_")):
        if isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        else:
            estimator = estimator.best_estimator_
    return getattr(estimator, method)(X, **given)


def _classifies(estimator: Any) -> bool:
    return hasattr(estimator, "classes_")


def is_ranker(estimator: Any) -> bool:
    """Say whether the estimator, or the one that it wraps, is fitted with query ids."""
    return any(
        getattr(part, "by_query_", False) if _classifies(part) else has_fit_parameter(part, "qid")
        for part in _layers(estimator)
    )


def fitted_attribute(estimator: Any, name: str, default: Any = None) -> Any:
    """Return an attribute of the estimator, or of the one that it wraps."""
    found = (getattr(part, name) for part in _layers(estimator) if hasattr(part, name))
    return next(found, default)


def _plain_response(
    estimator: Any, X: Matrix, y_true: ArrayLike, kind: str, pos_label: Any
) -> Array:
    """Return the output of a ranker, regressor or detector, which rises with the label."""
    output = positive_scores(estimator, X) if kind == "scores" else np.asarray(estimator.predict(X))
    if kind == "labels" or pos_label is None:
        return output
    labels = as_column("y_true", y_true)
    if labels.dtype.kind in "biuf" and not isinstance(pos_label, str) and labels.max() > pos_label:
        return -output.astype(np.float64) if kind == "scores" else 1 - output
    return output


def _layers(estimator: Any) -> list[Any]:
    """Return the estimator and those inside it: a pipeline's last step, a search's best."""
    if isinstance(estimator, Pipeline):
        return [estimator, *_layers(estimator[-1])]
    for attribute in ("best_estimator_", "estimator_", "estimator"):
        inner = getattr(estimator, attribute, None)
        if hasattr(inner, "fit"):
            return [estimator, *_layers(inner)]
    return [estimator]
