"""From the collections that ``fit`` is given to checked partitions, with labels on the client."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from structperf._lazy.parts import check_matrix, matched_parts, stacked
from structperf._typing import Array, Indices, Matrix
from structperf.decisions.fingerprints import fingerprints
from structperf.distributed.partitions import Partitions
from structperf.distributed.problem import spans
from structperf.metrics.inputs import as_column


class Coded(NamedTuple):
    """The column ``values[codes]``; labels take one byte a row, whatever their type."""

    values: Array
    codes: Array

    def expanded(self) -> Array:
        return self.values[self.codes]


class Matrices(NamedTuple):
    """The checked, non-empty matrices of X, and their shapes."""

    matrices: Partitions
    sizes: Indices
    n_columns: int

    def fingerprints(self) -> Array:
        return np.concatenate(self.matrices.run(fingerprints))


def read_rows(
    X: Any, check: Callable[[Matrix], Matrix], **columns: Any
) -> tuple[Matrices, list[Coded | None]]:
    """Persist X where it is computed, and bring the named columns to the client.

    Matrices are matched by position, so the columns may be partitioned in any way or not at all.
    """
    check_matrix(X)
    features, *others = matched_parts([X, *columns.values()])
    lazy = {name: runs for name, runs in zip(columns, others, strict=True) if runs}
    tasks = [dask.delayed(_checked)(part, check) for part in features]
    n_parts = len(tasks)
    tasks += [dask.delayed(_coded)(part, name) for name in lazy for part in lazy[name]]
    # One graph for all, so that a source that they share is read once.
    persisted = Partitions.persist(tasks)
    matrices = persisted.pick(range(n_parts))
    sizes, widths = np.array(matrices.run(_shape), dtype=np.intp).T
    filled = np.flatnonzero(sizes)
    if not filled.size:
        raise ValueError("Found array with 0 sample(s): X has no rows")
    if np.ptp(widths[filled]):
        found = np.unique(widths[filled]).tolist()
        raise ValueError(f"the partitions of X differ in their number of columns: {found}")

    pieces = iter(persisted.pick(range(n_parts, len(tasks))).fetch())
    coded: list[Coded | None] = []
    for name, column in columns.items():
        if column is None:
            coded.append(None)
            continue
        parts = [next(pieces) for _ in lazy[name]] if name in lazy else [_coded(column, name)]
        if (count := sum(part.codes.size for part in parts)) != sizes.sum():
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X and {name} have unequal lengths, {sizes.sum()} and {count}"
            )
        coded.append(_joined(parts))
    return Matrices(matrices.pick(filled), sizes[filled], int(widths[filled[0]])), coded


def with_whole_queries(rows: Matrices, codes: Indices) -> tuple[Matrices, Indices | slice]:
    """Move rows so that no query is split; return them with their new order.

    A split query joins one of its rows drawn at random, which keeps the partitions' sizes even.
    """
    n_parts = len(rows.sizes)
    source = np.repeat(np.arange(n_parts, dtype=np.int32), rows.sizes)
    home = np.empty(codes.max() + 1, dtype=np.int32)
    home[codes] = source
    if np.array_equal(home[codes], source):
        return rows, slice(None)
    drawn = np.random.default_rng(0).permutation(codes.size)
    drawn = drawn[np.unique(codes[drawn], return_index=True)[1]]
    home[codes[drawn]] = source[drawn]
    target = home[codes]

    origins: list[int] = []
    moved = []
    arrivals: list[list[int]] = [[] for _ in range(n_parts)]
    for i, span in enumerate(spans(rows.sizes)):
        order = np.argsort(target[span], kind="stable")
        places, starts = np.unique(target[span][order], return_index=True)
        for place, local in zip(places, np.split(order, starts[1:]), strict=True):
            arrivals[place].append(len(origins))
            origins.append(i)
            moved.append(local)
    pieces = rows.matrices.pick(origins).derive(_rows_of, each=[moved])
    matrices = pieces.combine(stacked, [group for group in arrivals if group])
    sizes = np.bincount(target)
    return Matrices(matrices, sizes[sizes > 0], rows.n_columns), np.argsort(target, kind="stable")


def _checked(part: Matrix, check: Callable[[Matrix], Matrix]) -> Matrix:
    return check(part) if part.shape[0] else np.empty((0, 0))


def _shape(X: Matrix) -> tuple[int, int]:
    return X.shape


def _rows_of(X: Matrix, rows: Indices) -> Matrix:
    return X[rows]


def _coded(part: Any, name: str) -> Coded:
    if np.shape(part)[:1] == (0,):
        return Coded(np.empty(0), np.empty(0, dtype=np.uint8))
    column = as_column(name, part)
    codes, values = pd.factorize(column)
    return Coded(values.astype(column.dtype), codes.astype(np.min_scalar_type(values.size)))


def _joined(parts: list[Coded]) -> Coded:
    merged = _coded(stacked(*(part.values for part in parts)), "the column")
    own = spans(np.array([part.values.size for part in parts]))
    codes = [merged.codes[span][part.codes] for span, part in zip(own, parts, strict=True)]
    return Coded(merged.values, np.concatenate(codes))
