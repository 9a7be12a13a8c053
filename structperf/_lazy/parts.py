"""Dask arrays and data frames as lists of delayed runs of rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from structperf._lazy import is_collection
from structperf._lazy.order import check_same_order, shuffles, task_names
from structperf._typing import Matrix


def row_parts(collection: Any) -> list[Any]:
    """Return one delayed object for each run of rows, with all its columns."""
    parts = _delayed(collection)
    if isinstance(parts, list):
        # Simplifying hands the choice of columns to the reader. It would also give each column a
        # shuffle of its own, and scores are joined to their frame partition by partition.
        if _reads_parquet(parts) and not shuffles(parts):
            narrow = _delayed(collection.simplify())
            return narrow if len(narrow) == len(parts) else parts
        return parts
    if parts.ndim not in (1, 2):
        raise ValueError(f"expected a Dask array of 1 or 2 dimensions, got {parts.ndim}")
    rows = parts.reshape(len(parts), -1)
    return [row[0] if row.size == 1 else dask.delayed(_side_by_side)(*row) for row in rows]


def matched_parts(columns: Sequence[Any]) -> list[list[Any]]:
    """Return the :func:`row_parts` of columns that belong together; none for one in memory."""
    parts = [row_parts(column) if is_collection(column) else [] for column in columns]
    check_same_order(columns, parts)
    places = [i for i, runs in enumerate(parts) if runs]
    frames = [columns[i] for i in places]
    moves = {shuffles(parts[i]) for i in places}
    if (
        len(moves) != 1
        or not all(hasattr(frame, "map_partitions") for frame in frames)
        or len({frame.npartitions for frame in frames}) > 1
        or not (all(moves) and _reads_parquet(parts[places[0]]))
    ):
        return parts
    # Simplified as one, columns of a shuffled frame share a shuffle of only those in use.
    options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
    tuples = _delayed(frames[0].map_partitions(_together, *frames[1:], **options).simplify())
    if len(shuffles(tuples)) == len(moves.pop()):
        for entry, place in enumerate(places):
            parts[place] = [run[entry] for run in tuples]
    return parts


def feature_parts(X: Any) -> list[Any]:
    """Return the :func:`row_parts` of a matrix."""
    check_matrix(X)
    return row_parts(X)


def check_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got a {X.ndim}D Dask collection. Reshape your data")


def header(X: Any, n_columns: int) -> Matrix:
    """Return a table of no rows, from which scikit-learn reads X's width and feature names."""
    return pd.DataFrame(columns=X.columns) if hasattr(X, "columns") else np.empty((0, n_columns))


def gather(columns: Sequence[Any]) -> tuple[Any, ...]:
    """Compute the Dask collections among the columns, and pass the others through."""
    (parts,) = dask.compute(matched_parts(columns))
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


def _delayed(collection: Any) -> Any:
    # Optimising renames tasks, so a source that X and y share would be computed twice.
    return collection.to_delayed(optimize_graph=False)


def _reads_parquet(runs: list[Any]) -> bool:
    return any(name.startswith("read_parquet") for name in task_names(runs))


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _side_by_side(*blocks: Matrix) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)
