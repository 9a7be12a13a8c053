"""Dask arrays and data frames as lists of delayed runs of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from structperf._lazy import is_collection
from structperf._lazy.order import warn_if_shuffled_apart
from structperf._typing import Matrix


def row_parts(collection: Any) -> list[Any]:
    """Return one delayed object for each run of rows, with all its columns."""
    # Optimising renames tasks, so a source that X and y share would be computed twice.
    parts = collection.to_delayed(optimize_graph=False)
    if isinstance(parts, list):
        return parts
    if parts.ndim not in (1, 2):
        raise ValueError(f"expected a Dask array of 1 or 2 dimensions, got {parts.ndim}")
    rows = parts.reshape(len(parts), -1)
    return [row[0] if row.size == 1 else dask.delayed(_side_by_side)(*row) for row in rows]


def feature_parts(X: Any) -> list[Any]:
    """Return the :func:`row_parts` of a matrix."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got a {X.ndim}D Dask collection. Reshape your data")
    return row_parts(X)


def header(X: Any, n_columns: int) -> Matrix:
    """Return a table of no rows, from which scikit-learn reads X's width and feature names."""
    return pd.DataFrame(columns=X.columns) if hasattr(X, "columns") else np.empty((0, n_columns))


def gather(columns: Sequence[Any]) -> tuple[Any, ...]:
    """Compute the Dask collections among the columns, and pass the others through."""
    lazy = [row_parts(column) if is_collection(column) else [] for column in columns]
    warn_if_shuffled_apart(columns, lazy)
    (parts,) = dask.compute(lazy)
    return tuple(
        stacked(*found) if found else column for column, found in zip(columns, parts, strict=True)
    )


def stacked(*parts: Any) -> Any:
    """Return runs of rows as one array, sparse matrix or pandas object."""
    # An empty partition often has another dtype than the rest.
    filled = [part for part in parts if part.shape[0]] or [parts[0]]
    if len(filled) == 1:
        return filled[0]
    if isinstance(filled[0], pd.Series | pd.DataFrame):
        return pd.concat(filled, ignore_index=True)
    if any(map(sparse.issparse, filled)):
        return sparse.vstack([sparse.csr_array(part) for part in filled], format="csr")
    masked = any(isinstance(part, np.ma.MaskedArray) for part in filled)
    return (np.ma.concatenate if masked else np.concatenate)(filled)


def _side_by_side(*blocks: Matrix) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)
