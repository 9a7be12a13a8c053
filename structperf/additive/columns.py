"""Raw arrays and frames, read one column at a time as numbers or as labels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from structperf._typing import Array, Bools, Floats, Indices, Matrix


@dataclass(frozen=True)
class Labels:
    """A categorical column: row i holds ``distinct[codes[i]]``, or is missing at −1."""

    codes: Indices
    distinct: Array

    def __getitem__(self, rows: Indices) -> Labels:
        return Labels(self.codes[rows], self.distinct)


Column: TypeAlias = Floats | Labels
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TIMES = ("datetime64", "datetime", "date")
_DURATIONS = ("timedelta64", "timedelta")
# Text with more distinct numbers than this among its first rows is unlikely to be codes.
_FEW_CODES, _ROWS_LOOKED_AT = 20, 2000


def as_table(X: Matrix) -> Matrix:
    """Return a pandas frame, a 2-D array or a CSC matrix with at least one row and column."""
    if not isinstance(X, pd.DataFrame) and nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        X = pd.DataFrame({series.name: _to_pandas(series) for series in frame.iter_columns()})
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X needs at least one row and one column, but has shape {X.shape}")
        return X
    # NumPy would turn the numbers in a list into text if there is text beside them.
    dtype = object if isinstance(X, list | tuple) else None
    return check_array(X, accept_sparse="csc", dtype=dtype, ensure_all_finite=False, input_name="X")


def _to_pandas(series: Any) -> pd.Series:
    is_category = series.dtype in (nw.Categorical, nw.Enum)
    return pd.Series(series.to_numpy(), dtype="category" if is_category else None)


class Columns(Sequence[Column]):
    """The columns of a table from :func:`as_table`, each converted when it is asked for."""

    def __init__(self, table: Matrix, is_categorical: Bools, names: Sequence[str]) -> None:
        self.table, self.is_categorical, self.names = table, is_categorical, names
        self.n_rows: int = table.shape[0]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, j: Any) -> Any:
        raw = _raw(self.table, j)
        return _labels(raw) if self.is_categorical[j] else _numbers(raw, self.names[j])

    def take(self, rows: Indices | slice) -> Columns:
        """Return the columns of some rows."""
        by_place: Any = getattr(self.table, "iloc", self.table)
        return Columns(by_place[rows], self.is_categorical, self.names)


def holds_labels(table: Matrix, names: Sequence[str], known: Bools) -> Bools:
    """Say of each column whether it has a categorical type, or values other than numbers.

    Text that looks like a spoilt column of numbers draws a warning, unless it is ``known`` to be
    categorical.
    """
    if not isinstance(table, pd.DataFrame) and table.dtype.kind in "biuf":
        return np.zeros(len(names), dtype=bool)
    kinds = np.array([_kind(_raw(table, j)) for j in range(len(names))])
    labels = ~np.isin(kinds, (*_NUMBERS, *_TIMES, *_DURATIONS))
    for j in np.flatnonzero(labels & ~known & (kinds != "categorical")).tolist():
        distinct = pd.Series(_labels(_raw(table[:_ROWS_LOOKED_AT], j)).distinct)
        is_number = pd.to_numeric(distinct, errors="coerce").notna()
        if is_number.sum() > _FEW_CODES and is_number.mean() > 0.9:
            odd = "".join(f", such as {value!r}" for value in distinct[~is_number][:1])
            warnings.warn(
                f"the column {names[j]!r} looks like numbers but holds text{odd}, so each value is "
                "a category of its own; convert it to numbers, or name it in categorical_features",
                stacklevel=5,
            )
    return labels


def _raw(table: Matrix, j: int) -> Any:
    if sparse.issparse(table):
        return table[:, j : j + 1].toarray()[:, 0]
    return table.iloc[:, j] if isinstance(table, pd.DataFrame) else table[:, j]


def _kind(raw: Any) -> str:
    return pd.api.types.infer_dtype(raw, skipna=True)


def _numbers(raw: Any, name: str) -> Floats:
    """Return floats, with NaN for what is missing. Times become seconds, dates from 1970."""
    if isinstance(raw.dtype, np.dtype) and raw.dtype.kind in "biuf":
        return np.ascontiguousarray(raw, dtype=np.float64)
    series, kind = pd.Series(raw), _kind(raw)
    if kind in _TIMES:
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
    if series.dtype.kind == "m" or kind in _DURATIONS:
        series = pd.to_timedelta(series).dt.total_seconds()
    try:
        return series.astype(object).where(series.notna(), np.nan).to_numpy(dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the column {name!r} must hold numbers: {error}") from error


def _labels(raw: Any) -> Labels:
    try:
        codes, distinct = pd.factorize(raw)
    except TypeError as error:
        raise TypeError(f"each argument must be a string or a number: {error}") from error
    return Labels(codes, np.array([_plain(value) for value in distinct], dtype=object))


def _plain(value: Any) -> str | int | float | bool:
    """Return a category as a Python number or text, so that 3 and 3.0 are the same one."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, Real) else str(value)  # type: ignore[return-value]
