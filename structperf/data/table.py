"""What tables of every format share: columns by name, whole or a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from structperf.data.decimals import settle_marks
from structperf.data.source import Source
from structperf.io.errors import CellError, from_row
from structperf.model import cells
from structperf.model.cells import Cells, ColumnIndex

MAX_COLUMNS = 50_000
# The first cells of a file show its layout and its decimal marks.
HEAD_CELLS = 200_000
_ADVICE = "; correct it, or pass the column to --categorical or --ignore"


class WantedColumn(NamedTuple):
    """A column to read: as it is written, or as numbers with a decimal mark."""

    at: int
    numbers: bool = False
    decimal: str | None = None


class Table:
    """The cells of one file. Without a header, the columns are named "1", "2" and so on.

    Attributes
    ----------
    bookkeeping : dict
        The columns that are no data unless the user names them, each with what it is instead.
    marks : dict
        The decimal mark of each column of text that was read as numbers.
    """

    header = True
    separator: str | None = None
    quoting = True
    trailing = 0
    titles: Sequence[str] = ()
    types: Sequence[str] = ()

    def __init__(self, source: Source, columns: list[str]) -> None:
        self.source = source
        self.rename(columns)
        self.bookkeeping: dict[str, str] = {}
        self.marks: dict[str, str | None] = {}

    def rename(self, columns: list[str]) -> None:
        self.columns, self.index = columns, ColumnIndex(columns)

    def name_of(self, name: str) -> str:
        """Return the file's spelling of a column's name."""
        return self.columns[self.index.find(name)]

    def head(self, places: Mapping[str, int]) -> dict[str, Cells]:
        """Return the first cells of those columns that the file does not store as numbers."""
        raise NotImplementedError

    def read(self, selections: Sequence[WantedColumn]) -> Iterator[list[Cells]]:
        """Yield the fields a chunk of rows at a time. Numbers may still come as text."""
        raise NotImplementedError

    def chunks(
        self, numbers: Sequence[str], texts: Sequence[str], known: Mapping[str, str]
    ) -> Iterator[tuple[dict[str, Cells], dict[str, Cells]]]:
        """Yield the ``numbers`` as doubles and the ``texts`` as written, in bounded memory."""
        places = {name: self.index.find(name) for name in numbers}
        marks = self.marks = settle_marks(self.head(places), self.source.decimal, known)
        selections = [WantedColumn(at, True, marks.get(name)) for name, at in places.items()]
        start = 0
        for chunk in self.read(
            selections + [WantedColumn(self.index.find(name)) for name in texts]
        ):
            with from_row(start):
                doubles = {
                    name: cells.to_numbers(column, name, marks.get(name))
                    for name, column in zip(numbers, chunk, strict=False)
                }
            yield doubles, dict(zip(texts, chunk[len(numbers) :], strict=True))
            start += len(chunk[0])

    def whole(self, names: Sequence[str], as_text: Collection[str]) -> dict[str, Cells]:
        """Return whole columns: doubles where most cells are numbers, and else as written."""
        places = {name: self.index.find(name) for name in names}
        head = self.head({name: at for name, at in places.items() if name not in as_text})
        shown = {name: column for name, column in head.items() if cells.holds_numbers(column)}
        marks = settle_marks(shown, self.source.decimal, {})
        texts = {*as_text, *(head.keys() - shown.keys())}
        columns = self._gather(
            {
                name: WantedColumn(at, name not in texts, marks.get(name))
                for name, at in places.items()
            }
        )
        # Cells further down may show that the first ones misled.
        late = self._gather(
            {name: WantedColumn(places[name]) for name in names if name not in columns}
        )
        columns |= late
        for name in head:
            if not cells.is_typed_as_numbers(columns[name]):
                shown.pop(name, None)
                if cells.holds_numbers(columns[name]):
                    shown[name] = columns[name]
        if late or shown.keys() != marks.keys():
            first, marks = marks, settle_marks(shown, self.source.decimal, {})
            changed = [name for name in first if name not in late and marks[name] != first[name]]
            columns |= self._gather({name: WantedColumn(places[name]) for name in changed})
        self.marks = marks
        for name, mark in marks.items():
            columns[name] = cells.to_numbers(columns[name], name, mark, _ADVICE)
        return {name: columns[name] for name in names}

    def _gather(self, selections: Mapping[str, WantedColumn]) -> dict[str, Cells]:
        """Join the chunks. A selection of numbers with a cell that cannot be read is left out."""
        parts: dict[str, list[Cells]] = {name: [] for name in selections}
        for chunk in self.read(list(selections.values())) if selections else ():
            for (name, selection), column in zip(selections.items(), chunk, strict=True):
                if (so_far := parts.pop(name, None)) is None:
                    continue
                with suppress(CellError):
                    so_far.append(
                        cells.to_numbers(column, name, selection.decimal)
                        if selection.numbers
                        else _compact(column)
                    )
                    parts[name] = so_far
        return {name: joined(parts.pop(name)) for name in list(parts)}


def joined(parts: Sequence[Cells]) -> Cells:
    """Return the chunks of one column as one."""
    parts = [_compact(part) for part in parts]
    if len(parts) == 1:
        return parts[0]
    if cells.is_typed_as_numbers(parts[0]):
        return np.concatenate(parts)
    return pd.api.types.union_categoricals(parts)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"there are {n_columns} columns, over the limit of {MAX_COLUMNS}; "
            "SVM-light is the format for data this wide"
        )


def without_nulls(column: Cells) -> Cells:
    """Return a column of text with "" for each null."""
    return np.where(pd.isna(column), "", np.asarray(column, dtype=object))


def _compact(column: Cells) -> Cells:
    """Hold each distinct text once."""
    if cells.is_typed_as_numbers(column):
        return column
    coded = isinstance(column, pd.Categorical)
    codes, texts = (column.codes, column.categories) if coded else pd.factorize(column)
    if (codes < 0).any():
        codes, texts = pd.factorize(without_nulls(column))
    return pd.Categorical.from_codes(codes, pd.Index(texts.tolist(), object), validate=False)
