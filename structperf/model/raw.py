"""Arrays, sparse matrices, frames and dicts, seen alike as raw columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Matrix
from structperf.decisions.rules import is_sparse
from structperf.model.cells import Cells

# Taking a column out of a pandas frame costs as much as boxing this many of its cells.
_FEW_ROWS = 32


class RawTable:
    """X as it was given, with at least one row and one column.

    Attributes
    ----------
    names : list of str or None
        None unless every column is named by text.
    numbers : array, sparse matrix or None
        X itself, if it is one matrix of numbers.
    """

    def __init__(self, X: Matrix) -> None:
        self.numbers: Matrix = None
        self._table, labels = _opened(X)
        if isinstance(self._table, list):
            lengths = set(map(len, self._table))
            if len(lengths) > 1:
                raise ValueError(f"the columns of X differ in length: {sorted(lengths)}")
            shape = (max(lengths, default=0), len(self._table))
        else:
            shape = self._table.shape
        for n, noun in zip(shape, ("sample", "feature"), strict=True):
            if not n:
                raise ValueError(
                    f"X needs at least one row and one column, but has 0 {noun}(s) "
                    f"(shape={shape}) while a minimum of 1 is required."
                )
        self.n_rows, self.width = shape
        if labels is None and self._table.dtype.kind in "biuf":
            self.numbers = self._table
        is_named = labels is not None and all(isinstance(label, str) for label in labels)
        self.names: list[str] | None = labels if is_named else None

    def column(self, j: int) -> Cells:
        """Return one column, with its type."""
        table = self._table
        if isinstance(table, pd.DataFrame):
            return _unwrapped(table.iloc[:, j])
        if isinstance(table, list):
            return _unwrapped(table[j])
        return table[:, j] if isinstance(table, np.ndarray) else table[:, [j]].toarray()[:, 0]

    def boxed(self, places: Sequence[int]) -> np.ndarray | None:
        """Return these columns of a short frame as one array of objects; None for any other X."""
        is_short = self.n_rows <= _FEW_ROWS and self.width <= 4 * len(places) + _FEW_ROWS
        if not (isinstance(self._table, pd.DataFrame) and is_short):
            return None
        # Quicker still, but of numbers alone it would make doubles, which round long codes.
        if self.n_rows == 1 and (row := self._table.iloc[0]).dtype == object:
            return row.to_numpy()[None, places]
        return self._table.to_numpy(dtype=object)[:, places]


def _opened(X: Matrix) -> tuple[Any, list[Any] | None]:
    """Return a pandas frame, a list of columns or a matrix, and the columns' labels."""
    if isinstance(X, pd.DataFrame):
        return X, X.columns.tolist()
    if isinstance(X, Mapping) and not is_sparse(X):
        return list(X.values()), list(X)
    if not (isinstance(X, np.ndarray | list | tuple) or is_sparse(X)):
        import narwhals.stable.v2 as nw

        if nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            return list(frame.iter_columns()), frame.columns
    if not is_sparse(X):
        array = np.asarray(X)
        # NumPy turns the numbers in a list into text if there is text beside them.
        X = np.asarray(X, dtype=object) if array.dtype.kind in "US" else array
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {X.ndim}D array instead. Reshape your data, with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row"
        )
    _refuse_complex(X)
    return X.tocsr() if is_sparse(X) and X.format not in ("csr", "csc") else X, None


def _unwrapped(column: Any) -> Cells:
    """Return a NumPy or pandas array."""
    if hasattr(column, "to_native"):
        column = _from_narwhals(column)
    if isinstance(column, pd.Series | pd.Index):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    elif not isinstance(column, np.ndarray | pd.api.extensions.ExtensionArray):
        column = np.asarray(column, dtype=object)
    _refuse_complex(column)
    return column


def _from_narwhals(series: Any) -> Cells:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Enum:
        return pd.Categorical(series.to_numpy(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        return pd.Categorical(series.to_list())
    if series.dtype.is_integer() and series.null_count():  # doubles would round long codes
        return pd.array(series.to_list())
    return series.to_numpy()


def _refuse_complex(values: Any) -> None:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
