"""The finest bins of each column, which conditions are made of. They are called cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.model.columns import Codes, Columns
from structperf.model.schema import Field
from structperf.model.terms import Axis
from structperf.scorecard.cuts import candidate_cuts, clear_of_float32
from structperf.scorecard.subsets import cell_sums

MAX_CELLS = 64  # a condition is a 64-bit mask
# A bin needs this many independent rows (or a fifth of all), and this share with classes level.
MIN_ROWS, MIN_SHARE = 20.0, 0.01
_MAX_CUTS, _MIN_CUTS, _ROWS_PER_CUT = 32, 8, 25
_MAX_CATEGORIES = 40  # that a card names in one column


@dataclass(frozen=True, eq=False)
class ColumnCells:
    """The cells of one column. A slot of ``axis`` with too few rows shares another's cell.

    Attributes
    ----------
    cell : ndarray
        The cell of each slot.
    n_regular : int
        The cells of ranges of numbers or of categories, which come first. The rest are those of
        special codes and of missing values.
    is_ordered : bool
        Whether the regular cells are in an order, so that a bin is a run of them.
    is_given : bool
        Whether they are the user's bins.
    """

    axis: Axis
    cell: Indices
    n_regular: int
    is_ordered: bool
    is_given: bool

    @property
    def place(self) -> int:
        """The column's place in the schema."""
        return self.axis.column  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return int(self.cell.max()) + 1


@dataclass(frozen=True, eq=False)
class CellTable:
    """Each row's cell in some columns, as one byte each."""

    columns: Sequence[ColumnCells]
    codes: Array

    @classmethod
    def of(
        cls,
        columns: Columns,
        places: Sequence[int],
        chances: Floats,
        weight: Floats,
        bins: dict[int, Any],
    ) -> CellTable:
        """Find the cells of some columns, given the rows' evidence and chances of a positive."""
        mass, found = weight / weight.sum() + level_shares(chances, weight), []
        codes = np.empty((len(places), columns.n_rows), dtype=np.uint8)
        for row, j in zip(codes, places, strict=True):
            field, values = columns.schema.fields[j], columns[j]
            if isinstance(values, Codes):
                cells, slots = _category_cells(j, field, values, weight, chances, bins.get(j))
            else:
                cells, slots = _number_cells(j, field, values, weight, mass, bins.get(j))
            if cells.size > MAX_CELLS:
                raise ValueError(
                    f"{field.name!r} has {cells.size} bins and special codes, but a card takes at "
                    f"most {MAX_CELLS} for a column"
                )
            row[:] = cells.cell[slots]
            found.append(cells)
        return cls(found, np.ascontiguousarray(codes.T))

    def read(self, columns: Columns) -> CellTable:
        """Return the cells of other rows."""
        codes = np.empty((columns.n_rows, len(self.columns)), dtype=np.uint8)
        for at, cells in enumerate(self.columns):
            codes[:, at] = cells.cell[cells.axis.locate(columns[cells.place])]
        return CellTable(self.columns, codes)

    def select(self, kept: Indices) -> CellTable:
        """Return the table of some of these columns."""
        return CellTable([self.columns[j] for j in kept], self.codes.take(kept, axis=1))

    def sums(self, values: Floats) -> Floats:
        """Return the sum of the rows' values in each cell, of shape (columns, 64)."""
        sums = np.zeros((len(self.columns), MAX_CELLS))
        cell_sums(self.codes, values, sums)
        return sums


def level_shares(chances: Array, weight: Floats) -> Floats:
    """Return the weights scaled so that each class has one half."""
    rate = weight @ chances / weight.sum()
    return np.asarray(weight * (chances / rate + (1 - chances) / (1 - rate)) / (2 * weight.sum()))


def min_rows(weight: Floats) -> float:
    """Return the least weight of a bin. It is a hair lower, so that rounding decides nothing."""
    return min(MIN_ROWS, float(weight.sum()) / 5) * (1 - 1e-9)


def _number_cells(
    j: int, field: Field, values: Floats, weight: Floats, mass: Floats, given: Floats | None
) -> tuple[ColumnCells, Indices]:
    if given is None:
        regular = np.isfinite(values) & ~np.isin(values, field.special_values)
        count = int(np.clip(weight.sum() / _ROWS_PER_CUT + 1e-6, _MIN_CUTS, _MAX_CUTS))
        edges = candidate_cuts(values[regular], mass[regular], count, field.kind == "date")
    else:
        edges = clear_of_float32(given, values)
    axis = Axis(j, edges=edges, special_values=field.special_values)
    slots, n = axis.locate(values), edges.size + 1
    rows = np.bincount(slots, weight, axis.size)
    cell = _with_others(np.arange(n), _median(rows[:n]), rows[n:] >= min_rows(weight))
    return ColumnCells(axis, cell, n, True, given is not None), slots


def _category_cells(
    j: int, field: Field, values: Codes, weight: Floats, chances: Floats, given: Any
) -> tuple[ColumnCells, Indices]:
    least, groups = min_rows(weight), given
    if given is None and field.ordered:
        runs = np.array_split(np.array(field.categories, dtype=object), _MAX_CATEGORIES)
        groups = [run.tolist() for run in runs if run.size]
    elif given is None:
        groups = [[name] for name in _worth_naming(values, weight, chances, least / 2)]
    axis = Axis(j, categories=np.array([name for group in groups for name in group], dtype=object))
    slots, n = axis.locate(values), len(groups)
    cell = np.arange(n).repeat([len(group) for group in groups] or 0)
    rows = np.bincount(np.append(cell, [n, n + 1])[slots], weight, n + 2)
    is_own = rows[n:] >= least
    if field.ordered and n:
        cell = _with_others(cell, _median(rows[:n]), is_own)
    else:  # other categories are one more, unless they are too few
        host = n if is_own[0] or not n else int(rows[:n].astype(np.float32).argmax())
        cell, n = _with_others(np.append(cell, host), host, is_own[1:]), max(n, host + 1)
    return ColumnCells(axis, cell, n, field.ordered, given is not None), slots


def _worth_naming(values: Codes, weight: Floats, chances: Floats, least: float) -> list[Any]:
    """Return the categories with enough rows whose rates differ most clearly from the mean."""
    size, excess = values.distinct.size + 1, chances - weight @ chances / weight.sum()
    rows = np.bincount(values.codes + 1, weight, size)[1:]
    excess = np.bincount(values.codes + 1, weight * excess, size)[1:]
    names = {
        k: (isinstance(n := values.distinct[k], str), n) for k in np.flatnonzero(rows >= least)
    }
    kept = sorted(names, key=lambda k: (-np.float32(excess[k] ** 2 / rows[k]), names[k]))
    return [name for _, name in sorted(names[k] for k in kept[:_MAX_CATEGORIES])]


def _median(rows: Array) -> int:
    return int(np.searchsorted(rows.cumsum(), rows.sum() * (0.5 - 1e-9)))


def _with_others(cell: Indices, host: int, is_own: Array) -> Indices:
    """Append the cells of some more slots: a new one, or else the host's."""
    return np.append(cell, np.where(is_own, cell.max() + is_own.cumsum(), host))
