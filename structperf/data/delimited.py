"""CSV files. Python's ``csv`` module says what a file means, and finds its faults by line."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from structperf.data import layout
from structperf.data.source import MAX_LINE, Source
from structperf.data.table import HEAD_CELLS, Table, WantedColumn, check_width
from structperf.io.errors import Notify, count, quote, silent
from structperf.model.cells import Cells, is_missing, resembles_number
from structperf.model.layout import Layout, title_digest

_SEPARATORS = (",", ";", "\t", "|")
_LAYOUT_ROWS, _LAYOUT_CHARACTERS = 200, 1_000_000
_CHUNK_CELLS = 500_000
# DuckDB repays its start-up above this size, and plans slowly for more columns than this.
BULK_BYTES, _BULK_COLUMNS = 4_000_000, 1000
_NO_QUOTING = "if these marks do not quote, as ditto and inch marks do not, pass --no-quoting"


class _Records:
    """A ``csv.reader`` that takes long fields, and spaces before an opening quotation mark.

    Both are settled for each record alone, so that it means the same wherever it stands.
    """

    def __init__(self, lines: Iterable[str], separator: str, quoting: bool) -> None:
        if len(separator) > 1:  # the csv module splits at one character
            lines, separator = (line.replace(separator, "\x1f") for line in lines), "\x1f"
        self._lines, self._first, self._size = iter(lines), "", 0
        self._limit, self.line_num = csv.field_size_limit(), 0
        self._spaced = re.compile(f'(^|{re.escape(separator)}) +"' if quoting else "(?!)")
        how: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
        self._readers = [
            csv.reader(self._feed(), delimiter=separator, quoting=how, skipinitialspace=skips)
            for skips in (False, True)
        ]

    def _feed(self) -> Iterator[str]:
        while line := self._first or next(self._lines, ""):
            self._first, self._size, self.line_num = "", self._size + len(line), self.line_num + 1
            if self._size > self._limit:
                csv.field_size_limit(MAX_LINE)
            yield line

    def __iter__(self) -> Iterator[list[str]]:
        for line in self._lines:
            self._first, self._size = line, 0
            try:
                row = next(self._readers[' "' in line and bool(self._spaced.search(line))])
            finally:
                if self._size > self._limit:  # the limit is the whole process's
                    csv.field_size_limit(self._limit)
            yield row


class CsvTable(Table):
    """A CSV file. Given the layout that a model was ``trained`` on, it is read as that file was.

    ``numbers`` and ``texts`` then name the columns that the model uses.
    """

    def __init__(
        self,
        source: Source,
        report: Notify,
        trained: Layout | None = None,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
    ) -> None:
        self.source, self._report = source, report
        usual = trained is None or trained.quoting
        self.quoting = usual if source.quoting is None else source.quoting
        self._top = _top_lines(source)
        expected = [*numbers, *texts] if trained and trained.header else []
        self.separator = source.separator or self._find_separator(trained, expected)

        n_fields = max(map(len, self._reader(self._top, self.separator)))
        check_width(n_fields)
        first = list(islice(self._records(silent), max(_LAYOUT_ROWS, HEAD_CELLS // n_fields)))
        rows = [row for _, row in first]
        if not rows:
            raise ValueError("the file has no rows")
        n_titles, self.header = self._find_start(rows[:_LAYOUT_ROWS], trained, numbers, expected)
        self._start = n_titles + self.header
        if self._start == len(rows):
            list(self._records(report))  # a quotation mark may have swallowed them
            raise ValueError("the file has a header but no data rows")
        self._lines_above = first[self._start - 1][0] if self._start else 0
        self._head = rows[self._start :]
        self.titles = [next(filter(None, map(str.strip, row)), "") for row in rows[:n_titles]]
        if n_titles:
            report(f"skipped {count(n_titles, 'title row')}, starting with {quote(self.titles[0])}")

        # Empty fields at the end of every row come from a trailing separator.
        n_fields = layout.usual_width(self._head)[0]
        width = max(_last_filled(row) for row in self._head if len(row) == n_fields)
        self.trailing = n_fields - width
        if trained and not trained.header:
            columns = trained.names_by_position(n_fields, self.trailing)
        elif self.header:
            names = rows[n_titles]
            width = max(min(width, len(names)), _last_filled(names))
            columns = [name.strip() for name in names[:width]]
        else:
            columns = [str(at + 1) for at in range(width)]
        super().__init__(source, columns)
        self._check(self._head, 0)

    def head(self, places: Mapping[str, int]) -> dict[str, Cells]:
        return dict(zip(places, _columns(self._head, places.values()), strict=True))

    def read(self, selections: Sequence[WantedColumn]) -> Iterator[list[Cells]]:
        n_done, width = 0, len(self.columns)
        if os.path.getsize(self.source.path) > BULK_BYTES and width <= _BULK_COLUMNS:
            from structperf.data.bulk import read_regular_rows

            n_done, finished = yield from read_regular_rows(self, self._lines_above, selections)
            if finished:
                return
        # Only the first pass remarks on the rows.
        report, self._report = self._report, silent
        rows = (row for _, row in islice(self._records(report), self._start + n_done, None))
        while chunk := list(islice(rows, max(_LAYOUT_ROWS, _CHUNK_CELLS // width))):
            self._check(chunk, n_done)
            yield _columns(chunk, [selection.at for selection in selections])
            n_done += len(chunk)

    def _reader(self, lines: Iterable[str], separator: str) -> _Records:
        return _Records(lines, separator, self.quoting)

    def _find_separator(self, trained: Layout | None, expected: Sequence[str]) -> str:
        known = [trained.separator] if trained and trained.separator else []
        splits = {s: list(self._reader(self._top, s)) for s in [*known, *_SEPARATORS]}
        for separator, rows in splits.items():
            if expected and layout.find_names(rows, expected) is not None:
                return separator
        if trained and known and not trained.header:
            width = layout.usual_width(splits[known[0]])[0]
            if -1 <= width - len(trained.columns) <= trained.trailing:
                return known[0]
        return layout.find_separator(splits)

    def _find_start(
        self,
        rows: layout.Rows,
        trained: Layout | None,
        numbers: Sequence[str],
        expected: Sequence[str],
    ) -> tuple[int, bool]:
        header = self.source.header
        if expected and header is not False:
            at = layout.find_names(rows, expected)
            if at is not None:
                return at, True
        if trained is None or trained.header or header:
            return layout.find_start(rows, header)

        # Any row that can be data is data, however empty it is.
        def is_title(row: Sequence[str]) -> bool:
            first = row[0].strip()
            if len(row) < len(trained.columns) - 1:
                return not resembles_number(first)
            is_word = not (is_missing(first) or resembles_number(first))
            misplaced = is_word and trained.columns[0] in numbers
            return _last_filled(row) == 1 and (
                misplaced or title_digest(first) in trained.title_digests
            )

        return next((at for at, row in enumerate(rows) if not is_title(row)), 0), False

    def _records(self, report: Notify) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows that are not blank, each with the number of its last line."""
        assert self.separator is not None
        # The empty line at the end is a row of its own, unless a quotation mark is still open.
        reader = self._reader(chain(self.source.lines(), ["\n"]), self.separator)
        start = line = width = n_blank = n_empty = 0
        row: list[str] = []
        n_joined, first_joined = 0, ""
        try:
            for row in reader:
                start, line = line + 1, reader.line_num
                if line > start:
                    n_joined, first_joined = n_joined + 1, first_joined or f"{start} to {line}"
                if _last_filled(row):
                    # With one column, a blank line is an empty cell.
                    n_empty += n_blank if width == 1 == len(row) else 0
                    width, n_blank = len(row), 0
                    yield line, row
                elif len(row) > 1 or (row == [""] and width == 1):
                    n_empty += width > 1 or len(row) == 1
                else:
                    n_blank += 1
        except csv.Error as error:
            raise ValueError(
                f"line {line + 1}: a quotation mark is not closed within the limit of "
                f"{MAX_LINE} characters; {_NO_QUOTING}"
            ) from error
        if row:
            raise ValueError(f"line {start}: a quotation mark is never closed; {_NO_QUOTING}")
        if n_empty:
            report(f"skipped {count(n_empty, 'row')} of empty cells")
        if n_joined:
            report(
                f"quotation marks join several lines into one in {count(n_joined, 'row')}, first "
                f"lines {first_joined}; {_NO_QUOTING}"
            )

    def _check(self, rows: layout.Rows, start: int) -> None:
        width = len(self.columns)
        for at, row in enumerate(rows, start + 1):
            if len(row) != width and (len(row) < width or _last_filled(row) > width):
                joined = any("\n" in cell for cell in row)
                raise ValueError(
                    f"data row {at} has {count(len(row), 'field')}, but "
                    f"{'the header has' if self.header else 'the other rows have'} {width}"
                    + f"; a quotation mark joins it to the next line: {_NO_QUOTING}"
                    * joined
                )


def _top_lines(source: Source) -> list[str]:
    """Return the first lines that are not blank; fewer if they are long."""
    lines, size = [], 0
    for line in islice(filter(str.strip, source.lines()), _LAYOUT_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _LAYOUT_CHARACTERS:
            break
    if not lines:
        raise ValueError("the file has no rows")
    if "\0" in lines[0]:
        raise UnicodeError
    return lines


def _last_filled(row: Sequence[str]) -> int:
    """Return the number of fields up to the last that is not blank; Ctrl-Z ends old files."""
    end = len(row)
    while end and row[end - 1].strip() in ("", "\x1a"):
        end -= 1
    return end


def _columns(rows: layout.Rows, places: Iterable[int]) -> list[Cells]:
    width = min(map(len, rows))
    columns = np.array([row[:width] for row in rows], dtype=object).T
    return [columns[at] for at in places]
