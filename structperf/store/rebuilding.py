"""scikit-learn's transformers that keep private state, rebuilt through their public interface.

Each is fitted to a few made-up rows that give it the same private state. The stored attributes
are then set over the ones that this fit made.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    TargetEncoder,
)

from structperf._typing import Array
from structperf.adapters.inputs import MAX_FEATURES, active_steps, column_names, imputed_columns

State = dict[str, Any]

# A small file must not be able to make the made-up rows huge, or their fit long.
_MAX_CELLS, _MAX_DEGREE = 1 << 24, 100


def describe(estimator: Any, params: State, fitted: State) -> None:
    """Add to a fitted estimator's parameters and attributes what :func:`rebuild` needs."""
    if not fitted:
        return
    if isinstance(estimator, OneHotEncoder | OrdinalEncoder):
        if hasattr(estimator, "infrequent_categories_"):
            fitted["infrequent_categories_"] = estimator.infrequent_categories_
    elif isinstance(estimator, SimpleImputer):
        fitted["dtype_"], fitted["statistics_"] = _fills(estimator)
        indicator = fitted.pop("indicator_")
        fitted["indicated_"] = None if indicator is None else indicator.features_
    elif isinstance(estimator, ColumnTransformer):  # a function that chose columns is code
        chosen = zip(estimator.transformers, estimator.transformers_, strict=False)
        params["transformers"] = [(*given[:2], used[2]) for given, used in chosen]
    elif isinstance(estimator, CountVectorizer):
        places = fitted.pop("vocabulary_")
        fitted["terms_"] = sorted(places, key=places.get)
        if getattr(estimator, "use_idf", False):
            fitted["idf_"] = estimator.idf_
    elif isinstance(estimator, PowerTransformer) and estimator.standardize:
        raise ValueError(
            "cannot save a PowerTransformer that standardizes, as it keeps its means private; "
            "use PowerTransformer(standardize=False) and then StandardScaler()"
        )


def rebuild(estimator: Any, fitted: State) -> None:
    """Give a new estimator its private state. What only served for that leaves ``fitted``."""
    if isinstance(estimator, Pipeline):
        _pass_frames_on(estimator)
    elif fitted and type(estimator) in _REBUILD:
        _REBUILD[type(estimator)](estimator, fitted)


def _pass_frames_on(pipeline: Pipeline) -> None:
    """Undo the loss of ``set_output``: a step that knows its columns' names was given a frame."""
    for step, following in pairwise(active_steps(pipeline)):
        while isinstance(step, Pipeline):
            step = active_steps(step)[-1]
        keeps_frames = isinstance(step, FunctionTransformer | FrozenEstimator)
        if not keeps_frames and column_names(following):
            step.set_output(transform="pandas")


@contextmanager
def _changed(estimator: Any, **params: Any) -> Iterator[Any]:
    before = {name: getattr(estimator, name) for name in params}
    vars(estimator).update(params)
    yield estimator
    vars(estimator).update(before)


def _rows(fitted: State, n_rows: int, value: Any = 1.0, dtype: Any = np.float64) -> Array:
    width = fitted["n_features_in_"]
    if not 0 < n_rows * width <= _MAX_CELLS:
        raise ValueError(f"a transformer of {width} columns is too large")
    return np.full((n_rows, width), value, dtype=dtype)


def _encoder(encoder: Any, fitted: State) -> None:
    """A listed category that no row holds is infrequent, if the least frequency is 1."""
    categories, infrequent = fitted["categories_"], fitted.pop("infrequent_categories_", None)
    columns = []
    for known, rare in zip(categories, infrequent or [None] * len(categories), strict=True):
        if rare is None:  # one row will do, unless the rows decide what is frequent
            columns.append(known if infrequent else known[:1])
        else:
            frequent = known[~pd.Index(known, dtype=object).isin(rare)]
            columns.append(frequent if frequent.size else _unknown(known))
    n_rows = len(_rows(fitted, max(map(len, columns))))
    X = pd.DataFrame(
        {at: pd.Series(np.resize(c, n_rows), dtype=_plain(c)) for at, c in enumerate(columns)}
    )
    params: State = {"categories": categories, "max_categories": None}
    params["min_frequency"] = 1 if infrequent else None
    if isinstance(encoder, OneHotEncoder):
        params["handle_unknown"] = "ignore"
    else:
        params |= {"handle_unknown": "use_encoded_value", "unknown_value": -2, "dtype": np.float64}
    with _changed(encoder, **params):
        encoder.fit(X)


def _plain(values: Array) -> Any:
    return object if values.dtype.kind == "U" else values.dtype


def _unknown(categories: Array) -> Array:
    if categories.dtype.kind in "iuf":
        return np.nanmax(categories, keepdims=True) + 1
    return np.array([max(map(str, categories), key=len) + "?"], dtype=object)


def _target_encoder(encoder: TargetEncoder, fitted: State) -> None:
    X = _rows(fitted, 2)
    with _changed(encoder, categories="auto", target_type="continuous"):
        encoder.fit(X, [0.0, 1.0])


def _fills(imputer: SimpleImputer) -> tuple[str, Array]:
    """Return the type in which an imputer works, and its statistics as it rounds them."""
    plain = copy.deepcopy(imputer).set_output(transform="default").set_params(add_indicator=False)
    vars(plain).pop("feature_names_in_", None)
    marker = imputer.missing_values
    dtype = np.float64 if isinstance(marker, int | float | np.number) else object
    if marker is pd.NA and imputer.statistics_.dtype != object:
        marker, dtype = np.nan, np.float64
    filled = plain.transform(np.full((1, imputer.n_features_in_), marker, dtype=dtype))[0]
    statistics = imputer.statistics_.copy()
    statistics[imputed_columns(imputer)] = filled
    return ("object" if filled.dtype == object else "float64"), statistics


def _imputer(imputer: SimpleImputer, fitted: State) -> None:
    dtype = {"object": object, "float64": np.float64}[fitted.pop("dtype_")]
    imputer.fit(_with_gaps(imputer, fitted, fitted.pop("indicated_"), dtype))


def _indicator(indicator: MissingIndicator, fitted: State) -> None:
    is_number = isinstance(indicator.missing_values, int | float)
    indicator.fit(_with_gaps(indicator, fitted, None, np.float64 if is_number else object))


def _with_gaps(imputer: Any, fitted: State, gaps: Array | None, dtype: Any) -> Array:
    marker = imputer.missing_values
    X = _rows(fitted, 2, 2.0 if marker is not pd.NA and marker == 1 else 1.0, dtype)
    if gaps is not None:
        X[0, gaps] = np.nan if marker is pd.NA else marker
    return X


def _column_transformer(transformer: ColumnTransformer, fitted: State) -> None:
    X = pd.DataFrame(_rows(fitted, 1), columns=fitted.get("feature_names_in_"))
    # The private state is which columns each branch takes, whatever is done with them.
    idle = [(name, "drop", columns) for name, _, columns in transformer.transformers]
    with _changed(transformer, transformers=idle, remainder="drop", n_jobs=None, verbose=False):
        transformer.fit(X)


def _discretizer(discretizer: KBinsDiscretizer, fitted: State) -> None:
    X = _rows(fitted, 2)
    if fitted["n_bins_"].tolist() != [len(edges) - 1 for edges in fitted["bin_edges_"]]:
        raise ValueError("a KBinsDiscretizer needs one more edge than it has bins")
    X[0] = np.where(fitted["n_bins_"] > 1, 0, 1)  # a constant column gets one bin
    with _changed(discretizer, n_bins=np.maximum(fitted["n_bins_"], 2), strategy="uniform"):
        discretizer.fit(X)


def _polynomial(features: PolynomialFeatures, fitted: State) -> None:
    X, degree = _rows(fitted, 1), int(np.max(features.degree))
    if degree > _MAX_DEGREE or math.comb(X.size + degree, degree) > MAX_FEATURES:
        raise ValueError("a PolynomialFeatures makes too many features")
    fitted["n_output_features_"] = features.fit(X).n_output_features_


def _vectorizer(vectorizer: Any, fitted: State) -> None:
    if vectorizer.input != "content":
        raise ValueError("a vectorizer must take texts, and not the names of files")
    with _changed(vectorizer, vocabulary=fitted.pop("terms_"), ngram_range=(1, 1)):
        vectorizer.fit([""])
        if "idf_" in fitted:
            vectorizer.idf_ = fitted.pop("idf_")


_REBUILD: dict[type, Callable[[Any, State], None]] = {
    ColumnTransformer: _column_transformer,
    CountVectorizer: _vectorizer,
    KBinsDiscretizer: _discretizer,
    MissingIndicator: _indicator,
    OneHotEncoder: _encoder,
    OrdinalEncoder: _encoder,
    PolynomialFeatures: _polynomial,
    SimpleImputer: _imputer,
    TargetEncoder: _target_encoder,
    TfidfVectorizer: _vectorizer,
}
