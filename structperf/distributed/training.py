"""From the collections that ``fit`` is given to checked partitions, with labels on the client."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from structperf._lazy import is_collection
from structperf._lazy.parts import check_matrix, matched_parts, stacked
from structperf._typing import Array, Indices, Matrix
from structperf.decisions.fingerprints import fingerprints
from structperf.decisions.held_out import take_rows
from structperf.distributed.partitions import Partitions
from structperf.distributed.problem import by_partition, spans
from structperf.metrics.inputs import as_column


class CodedColumn(NamedTuple):
    """The column ``values[codes]``; labels take one byte a row, whatever their type."""

    values: Array
    codes: Array

    def expanded(self) -> Array:
        return self.values[self.codes]


class Matrices(NamedTuple):
    """The non-empty partitions of X, and their shapes."""

    matrices: Partitions
    sizes: Indices
    n_columns: int

    def fingerprints(self) -> Array:
        return np.concatenate(self.matrices.run(fingerprints))

    def take(self, rows: Indices) -> Matrix:
        """Return a copy of some ascending rows in this process."""
        filled, local = by_partition(rows, spans(self.sizes))
        return stacked(*self.matrices.pick(filled).run(take_rows, each=[local]))


def read_rows(
    X: Any, check: Callable[[Matrix], Matrix], **columns: Any
) -> tuple[Matrices, list[CodedColumn | None]]:
    """Persist X's checked matrices where they are computed, and bring the named columns here."""
    rows, pieces = _persisted(X, check, _coded, columns)
    coded = [None if parts is None else _joined(parts) for parts in pieces]
    _check_lengths(rows, columns, [column and column.codes for column in coded])
    return rows, coded


def read_raw_rows(X: Any, **columns: Any) -> tuple[Matrices, list[Any]]:
    """Do what :func:`read_rows` does, and leave X and the columns in their own types."""
    rows, pieces = _persisted(X, _as_is, _as_is, columns)
    found = [
        stacked(*parts) if parts and is_collection(column) else column
        for column, parts in zip(columns.values(), pieces, strict=True)
    ]
    _check_lengths(rows, columns, found)
    return rows, found


def _persisted(
    X: Any, check: Callable[[Matrix], Matrix], convert: Callable[..., Any], columns: dict[str, Any]
) -> tuple[Matrices, list[list[Any] | None]]:
    """Return X's partitions, and ``convert(piece, name)`` of each piece of each column.

    Rows are matched by position, so the columns may be partitioned in any way or not at all.
    """
    check_matrix(X)
    features, *others = matched_parts([X, *columns.values()])
    lazy = {name: runs for name, runs in zip(columns, others, strict=True) if runs}
    tasks = [dask.delayed(_checked)(part, check) for part in features]
    n_parts = len(tasks)
    tasks += [dask.delayed(convert)(part, name) for name in lazy for part in lazy[name]]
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

    fetched = iter(persisted.pick(range(n_parts, len(tasks))).fetch())
    pieces: list[list[Any] | None] = []
    for name, column in columns.items():
        if name in lazy:
            pieces.append([next(fetched) for _ in lazy[name]])
        else:
            pieces.append(None if column is None else [convert(column, name)])
    return Matrices(matrices.pick(filled), sizes[filled], int(widths[filled[0]])), pieces


def _check_lengths(rows: Matrices, names: Iterable[str], columns: list[Any]) -> None:
    for name, column in zip(names, columns, strict=True):
        if np.shape(column) and np.shape(column)[0] != rows.sizes.sum():
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X and {name} have unequal lengths, {rows.sizes.sum()} and {np.shape(column)[0]}"
            )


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
    pieces = rows.matrices.pick(origins).derive(take_rows, each=[moved])
    matrices = pieces.combine(stacked, [group for group in arrivals if group])
    sizes = np.bincount(target)
    return Matrices(matrices, sizes[sizes > 0], rows.n_columns), np.argsort(target, kind="stable")


def _checked(part: Matrix, check: Callable[[Matrix], Matrix]) -> Matrix:
    return check(part) if part.shape[0] else np.empty((0, 0))


def _shape(X: Matrix) -> tuple[int, int]:
    return X.shape


def _as_is(part: Any, name: str = "") -> Any:
    return part


def _coded(part: Any, name: str) -> CodedColumn:
    if np.shape(part)[:1] == (0,):
        return CodedColumn(np.empty(0), np.empty(0, dtype=np.uint8))
    column = as_column(name, part)
    codes, values = pd.factorize(column)
    return CodedColumn(values.astype(column.dtype), codes.astype(np.min_scalar_type(values.size)))


def _joined(parts: list[CodedColumn]) -> CodedColumn:
    merged = _coded(stacked(*(part.values for part in parts)), "the column")
    own = spans(np.array([part.values.size for part in parts]))
    codes = [merged.codes[span][part.codes] for span, part in zip(own, parts, strict=True)]
    return CodedColumn(merged.values, np.concatenate(codes))
