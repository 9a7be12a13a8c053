"""Fitting any estimator on some rows, so that it can be scored on the others."""

from __future__ import annotations

import inspect
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from structperf._typing import Array, Floats, Indices, Matrix


def take_rows(X: Matrix, rows: Indices) -> Matrix:
    """Return those rows of an array, a sparse matrix, a data frame or a list, as the same type."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "num_rows"):  # Arrow, whose brackets take columns
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def weight_keywords(estimator: Any) -> list[str]:
    """Return the keywords under which ``fit`` takes weights; none if it cannot use them."""
    routing = get_config()["enable_metadata_routing"]
    if not routing:
        if isinstance(estimator, Pipeline):
            steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
            *earlier, (last, final) = steps
            keys = [f"{last}__{key}" for key in weight_keywords(final)]
            # Other transformers would forward the keyword to parts that may not know it.
            weighted = [name for name, step in earlier if "sample_weight" in _fit_parameters(step)]
            return keys and keys + [f"{name}__sample_weight" for name in weighted]
        if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # a parameter search
            return weight_keywords(estimator.estimator)
    parameters = _fit_parameters(estimator)
    # Without routing, **kwargs are no promise: they may be refused, or dropped in silence.
    forwards = routing and any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return ["sample_weight"] if forwards or "sample_weight" in parameters else []


def _fit_parameters(estimator: Any) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(estimator.fit).parameters)


def sampling_prefix(estimator: Any) -> str | None:
    """Return the prefix under which ``fit`` takes ``groups`` and ``time``; None if it does not."""
    if isinstance(estimator, Pipeline):
        name, final = estimator.steps[-1]
        inner, routing = sampling_prefix(final), get_config()["enable_metadata_routing"]
        return inner if inner is None or routing else f"{name}__{inner}"
    takes_both = hasattr(estimator, "fit") and {"groups", "time"} <= {*_fit_parameters(estimator)}
    return "" if takes_both else None


def fit_clone(
    estimator: Any,
    X: Matrix,
    y: Array,
    weight: Floats | None,
    rows: Indices | None = None,
    **sampling: Array | None,
) -> Any:
    """Return a clone fitted on ``rows``, or on all rows, with any ``sampling`` that it takes."""
    keywords = {} if weight is None else dict.fromkeys(weight_keywords(estimator), weight)
    if (prefix := sampling_prefix(estimator)) is not None:
        keywords |= {prefix + name: c for name, c in sampling.items() if c is not None}
    if rows is not None:
        X, y = take_rows(X, rows), y[rows]
        keywords = {name: column[rows] for name, column in keywords.items()}
    model = clone(estimator)
    model.fit(X, y, **keywords)
    return model
