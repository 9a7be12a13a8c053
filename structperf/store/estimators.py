"""The section "python": estimators, by their public names, parameters and fitted attributes."""

from __future__ import annotations

import copy
import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from structperf.adapters import as_model
from structperf.adapters.inputs import active_steps, schema_of, wrapped
from structperf.data.transformer import TablePreprocessor
from structperf.estimators.base import Estimator
from structperf.model.model import Model
from structperf.store.classes import class_named, constant_name, constant_named, is_listed, refusal
from structperf.store.decode import Decoder, Node, check_known, entry
from structperf.store.encode import Encoder
from structperf.store.file_model import FileModel
from structperf.store.rebuilding import describe, rebuild
from structperf.store.validate import check_finite

# Parameters that are neither written nor read: a Pipeline would unpickle whatever its ``memory``
# folder holds.
_UNSTORED = ("memory",)


def to_save(value: Any) -> tuple[Model | None, Any]:
    """Return what goes in the sections "model" and "python"; None for one that is left out."""
    if not isinstance(value, Model | FileModel):
        if not (is_listed(type(value)) and hasattr(value, "fit")):
            raise ValueError(f"cannot save this {type(value).__name__}: {refusal(value)}")
        check_is_fitted(value)
        value = _without_unused(value)
    model = None
    # What has no Model is a transformer, or is refused with a better message when it is written.
    with suppress(ValueError):
        model = as_model(value)
    is_readable = model is not None and model.opaque is None
    return model if is_readable else None, None if is_readable and model is value else value


def _without_unused(estimator: Any) -> Any:
    """Return a pipeline whose ``TablePreprocessor`` forgets what the linear model does not use."""
    if not isinstance(estimator, Pipeline) or len(steps := active_steps(estimator)) < 2:
        return estimator
    step, coef = steps[-2], getattr(steps[-1], "coef_", None)
    if type(step) is not TablePreprocessor or not isinstance(coef, np.ndarray) or coef.all():
        return estimator
    is_used = np.count_nonzero(np.atleast_2d(coef), axis=0) > 0
    lean, pipeline = copy.copy(step).restrict(is_used), copy.copy(estimator)
    pipeline.steps = [(name, lean if one is step else one) for name, one in estimator.steps]
    return pipeline


def encode_object(value: Any, where: str, encode: Encoder) -> Node:
    """Return the JSON form of an estimator, of a surrogate or splitter, or of a constant."""
    name = type(value).__name__
    if (constant := constant_name(value)) is not None:
        return {"type": "constant", "name": constant}
    if not is_listed(type(value)):
        raise ValueError(f"cannot save {where}: {refusal(value)}")
    params = {key: getattr(value, key) for key in inspect.signature(type(value)).parameters}
    params |= {key: None for key in _UNSTORED if key in params}
    fitted = {key: item for key, item in vars(value).items() if _is_fitted_name(key)}
    describe(value, params, fitted)
    return {
        "type": name,
        "params": encode.entries(params, name),
        "fitted": encode.entries(fitted, name),
    }


def decode_object(kind: str, node: Node, decode: Decoder) -> Any:
    """Return what :func:`encode_object` wrote."""
    if kind == "constant":
        return constant_named(entry(node, "name", str))
    cls = class_named(kind)
    params, known = decode.entries(node, "params"), inspect.signature(cls).parameters
    if cls.__module__.startswith("structperf."):
        check_known(kind, params, known)
    # scikit-learn retires parameters, and a fitted linear model scores the same without.
    params = {name: None if name in _UNSTORED else params[name] for name in params if name in known}
    instance, fitted = cls(**params), decode.entries(node, "fitted") if "fitted" in node else {}
    if wrong := [name for name in fitted if not _is_fitted_name(name)]:
        raise ValueError(f"{wrong[0][:60]!r} is not the name of a fitted attribute")
    rebuild(instance, fitted)
    vars(instance).update(fitted)
    return instance


def checked(value: Any) -> Any:
    """Return what a file held, or raise unless it is a model that can be used."""
    is_file_model = isinstance(value, FileModel)
    estimator = value.estimator if is_file_model else value
    if not (isinstance(value, Model) or (is_file_model and estimator is None)):
        for part in _layers(estimator):
            _check_attributes(part)
        _outputs(estimator)
    return value


def check_same(loaded: Any, saved: Any) -> None:
    """Raise unless an estimator and its copy from a file score some made-up rows alike."""
    if isinstance(saved, BaseEstimator):
        with warnings.catch_warnings(action="ignore"):  # the rows are unlike those of training
            after, before = _outputs(loaded), _outputs(saved)
        if before.dtype.kind == "f" and not (
            after.shape == before.shape and np.allclose(after, before, 1e-9, 1e-12, equal_nan=True)
        ):
            raise ValueError("the scores change")


def _outputs(estimator: Any) -> np.ndarray:
    """Return the scores or the features of two made-up rows; none if those are refused."""
    schema, methods = schema_of(estimator), ("decision_function", "predict", "transform")
    # Positive, as a logarithm may come first.
    X: Any = np.stack([np.ones(len(schema)), 2 + np.cos(np.arange(len(schema)))])
    if isinstance(schema.fields, tuple) and any(field.is_coded for field in schema.fields):
        X = X.astype(object)
        for j, field in enumerate(schema.fields):
            if field.is_coded:
                X[:, j] = (field.categories or ["a text"])[0], (field.categories or [""])[-1]
    if schema.named:
        X = pd.DataFrame(X, columns=schema.names).infer_objects()
    elif schema.fields[0].kind == "text" and len(schema) == 1:
        X = X[:, 0]
    try:
        found = getattr(estimator, next(m for m in methods if hasattr(estimator, m)))(X)
    except ValueError:  # an encoder knows other codes, or the model decides by an amount
        return np.empty(0)
    return found.toarray() if sparse.issparse(found) else np.asarray(found)


def _layers(estimator: Any) -> Iterator[Any]:
    """Yield the steps of a pipeline and what a wrapper wraps, the innermost first."""
    if not isinstance(estimator, BaseEstimator):
        raise ValueError(f"it holds a {type(estimator).__name__}, not a model")
    if isinstance(estimator, Pipeline):
        for step in active_steps(estimator):
            yield from _layers(step)
        return
    if (inner := wrapped(estimator)) is not None:
        yield from _layers(inner)
    yield estimator


def _check_attributes(estimator: Any) -> None:
    own = vars(estimator)
    if isinstance(estimator, Estimator) and not isinstance(own.get("model_"), Model):
        raise ValueError(f"the {type(estimator).__name__} is not fitted")
    if "coef_" in own:
        coef = own["coef_"]
        check_finite(coef_=coef, intercept_=own["intercept_"])
        if coef.ndim not in (1, 2) or own["n_features_in_"] != coef.shape[-1]:
            raise ValueError(f"there are {coef.size} coefficients for another number of features")
        if np.size(own["intercept_"]) not in (1, coef.size // coef.shape[-1]):
            raise ValueError("intercept_ must be one number for each row of coef_")
    if (names := own.get("feature_names_in_")) is not None:
        are_texts = all(isinstance(name, str) for name in names)
        if not are_texts or names.shape != (own["n_features_in_"],):
            raise ValueError("feature_names_in_ must hold one text a feature")


def _is_fitted_name(name: str) -> bool:
    """Whether scikit-learn's convention makes this a public fitted attribute."""
    return name.isidentifier() and name.endswith("_") and not name.startswith("_")
