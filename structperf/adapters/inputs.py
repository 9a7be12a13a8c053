"""The schema of any fitted model, found by walking back through its steps."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from structperf._typing import Indices
from structperf.data.encoding import Encoding
from structperf.data.transformer import TablePreprocessor
from structperf.model.schema import Field, Schema

# A small file must not be able to make a check allocate huge rows. A step that stores a number for
# each feature may have more.
MAX_FEATURES = 1 << 24
_MAX_EXACT_DOUBLE = 2**53

# What a step reads in each column. The fields' names are not yet set.
Inputs: TypeAlias = list[Field]
_NUMBER, _UNUSED = Field(""), Field("", "ignored")


def schema_of(estimator: Any) -> Schema:
    """Return the columns that a fitted estimator or pipeline takes."""
    if "model_" in vars(estimator) and wrapped(estimator) is None:
        return estimator.model_.schema
    inputs, names = _inputs(estimator), column_names(estimator)
    if all(field is _NUMBER for field in inputs):
        return Schema.numeric(len(inputs), names)
    named = zip(inputs, names or (f"x{at}" for at in range(len(inputs))), strict=True)
    return Schema([replace(field, name=name) for field, name in named], names is not None)


def column_names(model: Any) -> list[str] | None:
    """Return the names of the columns that a model was fitted on, if they had any."""
    names = getattr(_first_step(model), "feature_names_in_", None)
    return None if names is None else list(names)


def wrapped(model: Any) -> Any:
    """Return the fitted estimator to which a wrapper hands its X, or None."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    own = vars(model)
    inner = [own.get("best_estimator_"), own.get("estimator_")]
    # An ensemble's members see only what it has converted.
    is_ensemble = type(model).__module__.startswith("sklearn.ensemble")
    inner = [] if is_ensemble else [*inner, *own.get("estimators_", ())]
    return next((one for one in inner if hasattr(one, "fit")), None)  # a constant label has none


def active_steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if step is not None and not isinstance(step, str)]


def branches(step: ColumnTransformer | FeatureUnion) -> list[tuple[str, Any, Indices]]:
    """Return the name, the fitted transformer and the columns' places of each branch in use."""
    places = np.arange(step.n_features_in_)
    if isinstance(step, FeatureUnion):
        same = FunctionTransformer().fit(np.zeros((1, places.size)))
        parts = [(n, same if t == "passthrough" else t, places) for n, t in step.transformer_list]
    else:
        by_name = pd.Series(places, getattr(step, "feature_names_in_", None))
        parts = [(name, inner, _chosen(by_name, key)) for name, inner, key in step.transformers_]
    return [part for part in parts if not isinstance(part[1], str) and part[2].size]


def imputed_columns(imputer: SimpleImputer) -> Indices:
    """Return the columns that an imputer keeps: not those that were empty in training."""
    return np.flatnonzero(imputer.keep_empty_features | pd.notna(imputer.statistics_))


def _inputs(step: Any, later: Inputs | None = None) -> Inputs:
    """Return what a step reads, given what the ``later`` steps read of its output."""
    if isinstance(step, Pipeline):
        for inner in reversed(active_steps(step)):
            is_known = hasattr(inner, "n_features_in_") or inner is active_steps(step)[0]
            later = _inputs(inner, later) if is_known else None
        assert later is not None
        return later
    if (inner := wrapped(step)) is not None:
        return _inputs(inner, later)
    if isinstance(step, CountVectorizer | HashingVectorizer):
        return [Field("", "text")]
    if not hasattr(step, "n_features_in_"):
        raise ValueError(f"{type(step).__name__} is not fitted to a table of columns")
    if "model_" in vars(step):
        fields = step.model_.schema.fields
        return list(fields) if isinstance(fields, tuple) else [_NUMBER] * len(fields)
    stored = [value.size for value in vars(step).values() if isinstance(value, np.ndarray)]
    if not 0 < (width := step.n_features_in_) <= max([MAX_FEATURES, *stored]):
        raise ValueError(f"the number of features must be from 1 to {MAX_FEATURES}")
    if isinstance(step, ColumnTransformer | FeatureUnion):
        return _of_branches(step, later)
    if isinstance(step, FunctionTransformer) and step.func is None and later:
        return later
    if isinstance(step, SimpleImputer):
        inputs = [_encoded([x]) if isinstance(x, str) else _NUMBER for x in step.statistics_]
        for at, field in zip(imputed_columns(step), later or [], strict=False):
            inputs[at] = replace(field, profile=None) if field.is_coded else inputs[at]
        return inputs
    if isinstance(step, TablePreprocessor) and isinstance(step.encoding_, Encoding):
        fields = step.encoding_.schema.fields
        return list(fields) if isinstance(fields, tuple) else [_NUMBER] * width
    return list(map(_encoded, getattr(step, "categories_", ()))) or [_NUMBER] * width


def _encoded(categories: Any) -> Field:
    """Describe a column that an encoder reads. Codes that a double holds are read as numbers."""
    known = tuple(value for value in categories if not pd.isna(value))
    if known and all(isinstance(value, bool | np.bool_) for value in known):
        return Field("", "flag")
    if known and all(isinstance(x, Real) and abs(float(x)) < _MAX_EXACT_DOUBLE for x in known):
        return _NUMBER
    return Field("", "category", known, matching="exact")


def _of_branches(step: ColumnTransformer | FeatureUnion, later: Inputs | None) -> Inputs:
    inputs, outputs = [_UNUSED] * step.n_features_in_, getattr(step, "output_indices_", None)
    for name, inner, places in branches(step):
        own = later[outputs[name]] if later and outputs else None
        for at, field in zip(places, _inputs(inner, own), strict=True):
            if inputs[at].kind == "ignored" or field.is_coded:
                inputs[at] = field
    return inputs


def _chosen(places: pd.Series, key: Any) -> Indices:
    """Return the places of the columns that a key of a ``ColumnTransformer`` selects."""
    parts = [key.start, key.stop] if isinstance(key, slice) else np.ravel(np.array(key, object))
    by_name = any(isinstance(part, str) for part in parts)
    chosen = places.loc if by_name else places.iloc
    return chosen[key if isinstance(key, slice) else list(parts)].to_numpy()


def _first_step(model: Any) -> Any:
    inner = active_steps(model)[0] if isinstance(model, Pipeline) else wrapped(model)
    return model if inner is None else _first_step(inner)
