"""Target leakage: a column that tells the class on its own, as one filled in afterwards does."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.decisions.rules import is_sparse
from structperf.io.errors import listing
from structperf.losses.indicators import totals
from structperf.losses.target import Target
from structperf.model.columns import Codes, Columns, ColumnValues
from structperf.model.schema import warn

_MIN_CLASS_ROWS, _MIN_CELL_ROWS = 30, 5
# A column leaks if it gets this share of both classes right, or finds half of the rarer class with
# this precision.
_MIN_ACCURACY, _MIN_PRECISION = 0.975, 0.99
_QUANTILES = (0, 0.001, 0.02, 0.98, 0.999, 1)
# Rows of each class on which all columns are screened, and on which the best are then judged.
_SCREEN_ROWS, _JUDGED_ROWS, _MAX_CANDIDATES = 48, 10_000, 16
_MAX_LABELS = 8


def warn_of_leakage(columns: Columns, target: Target) -> None:
    """Name the columns that give the answer away, in one warning."""
    if places := leaking_columns(columns, target):
        names = listing([columns.names[j] for j in places])
        which = f"the column {names}" if len(places) == 1 else f"each of the columns {names}"
        warn(
            f"{which} gives the answer away, as it tells the class almost without error. If it is "
            "recorded after the outcome, new rows will not have it: leave it out"
        )


def leaking_columns(columns: Columns, target: Target) -> list[int]:
    """Return the places of the columns that tell two classes, a label, or two of K classes.

    A sparse matrix is not looked at: its columns are words or indicators, which may well do so.
    """
    if columns.is_matrix and is_sparse(columns.matrix()):
        return []
    found = [_leaks(columns, *sides) for sides in _contrasts(target)]
    combine = set.union if target.y.ndim == 2 else set.intersection
    return sorted(combine(*found)) if found else []


def _contrasts(target: Target) -> Iterator[tuple[Indices, Indices]]:
    """Yield the rows on either side of each question, the rarer side first."""
    y, counted = target.y, target.weight_or_ones > 0
    sides: list[Bools]
    if y.ndim == 2:
        common = np.argsort(-totals(y, None), kind="stable")[:_MAX_LABELS]
        labels: Matrix = y[:, common]
        sides = list((labels.toarray() if is_sparse(labels) else labels).T)
    elif y.dtype.kind in "bf":
        sides = [y > y.min()]
    else:
        sides = [y == k for k in np.argsort(-np.bincount(y), kind="stable")[:2]]
    for side in sides:
        rare, rest = sorted(map(np.flatnonzero, (side & counted, ~side & counted)), key=len)
        if rare.size >= _MIN_CLASS_ROWS:
            yield rare, rest


def _leaks(columns: Columns, rare: Indices, rest: Indices) -> set[int]:
    rows = [_spread(side, _JUDGED_ROWS) for side in (rare, rest)]
    coded = np.flatnonzero(columns.is_categorical).tolist()
    found, sides = set(), np.repeat([0, 1], [rows[0].size, rows[1].size])
    for j in [*coded, *_screened(columns, rare, rest)]:
        cells = _cells(columns[j][np.concatenate(rows)], sides)
        counts = np.bincount(2 * cells + sides, minlength=2 * cells.max() + 2).reshape(-1, 2)
        of_rare, of_rest = (counts[counts.sum(axis=1) >= _MIN_CELL_ROWS] / counts.sum(axis=0)).T
        is_rare = of_rare > of_rest
        is_sure = (1 - _MIN_PRECISION) * rare.size * of_rare >= rest.size * of_rest
        accuracy = min(of_rare[is_rare].sum(), of_rest[~is_rare].sum())
        recall = of_rare[is_sure].sum()
        # Where the classes are nearly level, many an honest column is sure of half of one.
        if accuracy >= _MIN_ACCURACY or (recall >= 0.5 and recall * rest.size >= 1.5 * rare.size):
            found.add(j)
    return found


def _screened(columns: Columns, rare: Indices, rest: Indices) -> list[int]:
    """Return the numeric columns in which much of one side lies outside the other's range."""
    fields = columns.schema.fields
    is_text = [field.kind == "text" for field in fields] if isinstance(fields, tuple) else False
    places = np.flatnonzero(~(columns.is_categorical | is_text))
    rare, rest = _spread(rare, _SCREEN_ROWS), _spread(rest, _SCREEN_ROWS)
    values = columns.take(np.concatenate([rare, rest])).matrix(places)
    values = np.where(np.isnan(values), np.inf, values)
    a, b = np.sort(values[: rare.size], axis=0), np.sort(values[rare.size :], axis=0)
    outside = np.maximum(*(((u < v[2]) | (u > v[-3])).mean(axis=0) for u, v in ((a, b), (b, a))))
    best = np.argsort(-outside, kind="stable")[:_MAX_CANDIDATES]
    return list(places[best[outside[best] >= 0.35]].tolist())


def _cells(column: ColumnValues, sides: Indices) -> Indices:
    """Return each row's category or, for numbers, its place among the tails of both sides."""
    if isinstance(column, Codes):
        return column.codes + 1
    values: Floats = np.where(np.isnan(column), np.inf, column)
    tails = [np.quantile(values[sides == side], _QUANTILES, method="lower") for side in (0, 1)]
    edges = np.unique(tails)
    # A value at an edge has a cell of its own, and a cell of few rows joins the nearest other.
    cells = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    counts = np.bincount(cells)
    large = np.flatnonzero(counts >= _MIN_CELL_ROWS)
    return large[np.abs(np.arange(counts.size)[:, None] - large).argmin(axis=1)][cells]


def _spread(rows: Indices, count: int) -> Indices:
    return rows[np.linspace(0, rows.size - 1, min(count, rows.size)).astype(np.intp)]
