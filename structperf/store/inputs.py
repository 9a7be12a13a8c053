"""What a fitted model expects in each of its columns, found by walking back through its steps."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from structperf._typing import Array, Indices, Matrix
from structperf.data.preprocessing import TablePreprocessing
from structperf.data.transformer import TablePreprocessor

# A small file must not be able to make a check allocate huge rows. A step that stores a number for
# each feature may have more.
MAX_FEATURES = 1 << 24

# What is read in a column: the categories seen in training, none for numbers, or None for nothing.
Input: TypeAlias = tuple[Any, ...] | None
Inputs: TypeAlias = list[Input]
NUMBERS = ()


def input_columns(model: Any) -> dict[str, list[Any] | None]:
    """Return the columns that a model reads, in order, with their categories or None for numbers.

    Columns without names are x0, x1 and so on.
    """
    named = zip(column_names(model) or map("x{}".format, count()), inputs_of(model), strict=False)
    return {name: list(read) or None for name, read in named if read is not None}


def holds_text(categories: Iterable[Any] | None) -> bool:
    return any(not isinstance(value, Real | np.bool_) for value in categories or ())


def column_names(model: Any) -> list[str] | None:
    """Return the names of the columns that a model was fitted on, if they had any."""
    names = getattr(_first_step(model), "feature_names_in_", None)
    return None if names is None else list(names)


def made_up_rows(model: Any) -> Matrix:
    """Return two rows that the model must be able to score, as a frame if it knows names."""
    inputs, names = inputs_of(model), column_names(model)
    # Positive, as a logarithm may come first.
    rows: Array = np.stack([np.ones(len(inputs)), 2 + np.cos(np.arange(len(inputs)))])
    coded = {at: categories for at, categories in enumerate(inputs) if categories}
    if any(map(holds_text, coded.values())):
        rows = rows.astype(object)
    for at, categories in coded.items():
        rows[:, at] = categories[0], categories[-1]
    return rows if names is None else pd.DataFrame(rows, columns=names).infer_objects()


def inputs_of(step: Any, later: Inputs | None = None) -> Inputs:
    """Return what a step reads, given what the ``later`` steps read of its output."""
    if isinstance(step, Pipeline):
        for inner in reversed(active_steps(step)):
            later = inputs_of(inner, later)
        assert later is not None
        return later
    if (inner := wrapped(step)) is not None:
        return inputs_of(inner, later)
    if not hasattr(step, "n_features_in_"):
        raise ValueError(f"{type(step).__name__} is not fitted to a table of columns")
    stored = [value.size for value in vars(step).values() if isinstance(value, np.ndarray)]
    if not 0 < (width := step.n_features_in_) <= max([MAX_FEATURES, *stored]):
        raise ValueError(f"the number of features must be from 1 to {MAX_FEATURES}")
    if isinstance(step, ColumnTransformer | FeatureUnion):
        return _of_branches(step, later)
    inputs: Inputs = [NUMBERS] * width
    if isinstance(step, FunctionTransformer) and step.func is None:
        return later or inputs
    if isinstance(step, SimpleImputer):
        inputs = [_known([fill]) if isinstance(fill, str) else NUMBERS for fill in step.statistics_]
        for at, one in zip(imputed_columns(step), later or [], strict=False):
            inputs[at] = one or inputs[at]
    elif isinstance(step, TablePreprocessor) and isinstance(step.description_, TablePreprocessing):
        read: dict[str, Input] = {number.name: NUMBERS for number in step.description_.numbers}
        read |= {text.name: _known(text.categories) for text in step.description_.texts}
        inputs = [read.get(name) for name in column_names(step) or map("x{}".format, range(width))]
    elif hasattr(step, "categories_"):
        inputs = [_known(categories) for categories in step.categories_]
    elif hasattr(step, "is_categorical_"):
        inputs = [_known(()) if coded else NUMBERS for coded in step.is_categorical_]
        axes = (axis for term in step.terms_ for axis in term.axes if axis.categories is not None)
        for axis in sorted(axes, key=lambda axis: axis.size):  # a pair has only some of them
            inputs[axis.column] = _known(axis.categories)
    return inputs


def wrapped(model: Any) -> Any:
    """Return the fitted estimator to which a wrapper hands its X, or None."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    inner = [vars(model).get("estimator_"), *vars(model).get("estimators_", ())]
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


def _of_branches(step: ColumnTransformer | FeatureUnion, later: Inputs | None) -> Inputs:
    inputs: Inputs = [None] * step.n_features_in_
    outputs = getattr(step, "output_indices_", None)
    for name, inner, places in branches(step):
        own = later[outputs[name]] if later and outputs else None
        for at, one in zip(places, inputs_of(inner, own), strict=True):
            if inputs[at] is None or one:
                inputs[at] = one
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


def _known(categories: Any) -> Input:
    # A column without any is taken as text, which every cell can be read as.
    return tuple(value for value in categories if not pd.isna(value)) or ("",)
