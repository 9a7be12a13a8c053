"""JSON Lines: an object on each line, whose keys are the columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from structperf.data.source import Source
from structperf.data.table import HEAD_CELLS, Table, WantedColumn, check_width, without_nulls
from structperf.io.errors import CellError, from_row, quote
from structperf.model.cells import Cells

_CHUNK_CELLS = 200_000
_SQL_TYPES = {
    frozenset({bool}): "BOOLEAN",
    frozenset({float}): "DOUBLE",
    frozenset({int, float}): "DOUBLE",
    frozenset({int}): "BIGINT",
}


class JsonLinesTable(Table):
    """A key that a row lacks is a missing value, as null is."""

    def __init__(self, source: Source) -> None:
        self.source = source
        found: dict[tuple[str, type], None] = {}
        too_long: set[str] = set()
        for row in self._rows():
            found.update(dict.fromkeys(zip(row, map(type, row.values()), strict=True)))
            too_long.update(k for k, v in row.items() if type(v) is int and v.bit_length() > 63)
            if len(found) > 1000:
                check_width(len(found) // 6)  # a key has at most so many types
        kinds: dict[str, set[type]] = {}
        for key, kind in found:
            kinds.setdefault(key, set()).update({kind} - {type(None)})
        if not kinds:
            raise ValueError("the file has no rows")
        check_width(len(kinds))
        self._keys = list(kinds)
        self._are_numbers = [bool(kind) and kind <= {int, float} for kind in kinds.values()]
        self.types = [
            "VARCHAR" if key in too_long else _SQL_TYPES.get(frozenset(kind), "VARCHAR")
            for key, kind in kinds.items()
        ]
        super().__init__(source, list(kinds))

    def head(self, places: Mapping[str, int]) -> dict[str, Cells]:
        rows = list(islice(self._rows(), max(200, HEAD_CELLS // len(self._keys))))
        spelt = {name: at for name, at in places.items() if not self._are_numbers[at]}
        return {name: without_nulls(self._texts(rows, at)) for name, at in spelt.items()}

    def read(self, selections: Sequence[WantedColumn]) -> Iterator[list[Cells]]:
        rows, start = self._rows(), 0
        while chunk := list(islice(rows, max(200, _CHUNK_CELLS // len(self._keys)))):
            with from_row(start):
                columns = [self._column(chunk, selection) for selection in selections]
            yield columns
            start += len(chunk)

    def _column(self, rows: list[dict[str, Any]], selection: WantedColumn) -> Cells:
        at = selection.at
        if selection.numbers and self._are_numbers[at] and self.types[at] != "VARCHAR":
            return np.array([row.get(self._keys[at]) for row in rows], dtype=np.float64)
        return self._texts(rows, at)

    def _texts(self, rows: list[dict[str, Any]], at: int) -> Cells:
        texts = np.empty(len(rows), dtype=object)
        for number, row in enumerate(rows):
            value = row.get(self._keys[at])
            if isinstance(value, list | dict):
                cause = f"{quote(value)} is neither a number nor text; leave it out with --ignore"
                raise CellError(number, self.columns[at], cause)
            if value is not None and not isinstance(value, str):
                value = str(value).lower()
            texts[number] = value
        return texts

    def _rows(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self.source.lines(), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                row = getattr(error, "msg", "it is too large or too deeply nested")
                raise ValueError(
                    f"line {number} is not JSON ({row}); JSON Lines has one object on each line"
                ) from error
            if not isinstance(row, dict):
                raise ValueError(f"line {number} is not an object, as each line of JSON Lines is")
            yield row
