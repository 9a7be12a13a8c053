"""The regular rows of a large CSV file, parsed by DuckDB on all cores.

DuckDB is told the layout and guesses nothing. At the first row that is not plainly regular it
stops, and the ``csv`` module goes on from there; so the result never depends on which one read.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import suppress

import duckdb
import numpy as np
import pandas as pd

from structperf.data import database
from structperf.data.source import MAX_LINE, Source
from structperf.data.table import Table, WantedColumn
from structperf.model import cells
from structperf.model.cells import Cells

_READ_CSV = """
    read_csv($path, auto_detect = false, header = false, skip = $skip, columns = $columns,
             delim = $separator, quote = $quote, escape = $quote, comment = '',
             compression = $compression, hive_partitioning = false, buffer_size = 4000000)
"""
_COMPRESSIONS = {"": "none", ".gz": "gzip"}
_MISSING = ", ".join(f"'{word}'" for word in sorted(cells.MISSING))
_GAP_WORDS = cells.COMMON_MISSING - {"", "nan", "NaN"}
# DuckDB would read 10_2 as 102, +-1 as -1 and nan(1) as NaN. Each pattern starts with a plain
# character, which makes the search quick.
_LAX_NUMBERS = {b"_": rb"_(?<=\d_)\d", b"+": rb"\+-", b"(": rb"\((?<=[nN][aA][nN]\()"}


def read_regular_rows(
    table: Table, n_skipped: int, selections: Sequence[WantedColumn]
) -> Generator[list[Cells], None, tuple[int, bool]]:
    """Yield chunks of the rows below ``n_skipped`` lines.

    Return how many rows those were, and whether they were all, one for each line.
    """
    source, n_rows = table.source, 0
    if source.encoding != "utf-8" or source.compression not in _COMPRESSIONS:
        return 0, False
    n_lines, is_lax, is_spaced = _scan(source, table.separator or ",")
    if is_spaced and table.quoting:
        return 0, False
    head = list(
        table.head({str(at): selection.at for at, selection in enumerate(selections)}).values()
    )
    # DuckDB is quickest where it parses a column as doubles, but then fails on a word such as NA.
    typed = {selection.at for selection in selections if not is_lax} - {
        selection.at
        for selection, first in zip(selections, head, strict=True)
        if not selection.numbers or selection.decimal == "," or not _GAP_WORDS.isdisjoint(first)
    }
    for doubles in (typed, set()) if typed else (typed,):
        n_read = 0
        with suppress(duckdb.Error), database.connect() as connection:
            for chunk in _select(connection, table, n_skipped, selections, head, doubles):
                if _may_have_a_blank_row(chunk):
                    return n_rows, False
                if (n_read := n_read + len(chunk[0])) > n_rows:
                    yield [column[n_rows - n_read :] for column in chunk]
                    n_rows = n_read
            return n_rows, n_skipped + n_rows == n_lines
    return n_rows, False


def _select(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    n_skipped: int,
    selections: Sequence[WantedColumn],
    head: Sequence[Cells],
    typed: Collection[int],
) -> Iterator[list[Cells]]:
    """Yield the selections. A column that repeats its texts in the ``head`` comes as codes."""
    coded: list[int] = []
    for selection, first in zip(selections, head, strict=True):
        if not selection.numbers and selection.at not in coded and 2 * len(set(first)) < len(first):
            names = [list(dict.fromkeys(first))]
            connection.execute(f"CREATE TYPE e{selection.at} AS ENUM (SELECT unnest(?))", names)
            coded.append(selection.at)
    expressions = [_expression(selection, typed, coded) for selection in selections]
    expressions += [f"if(try_cast(c{at} AS e{at}) IS NULL, c{at}, NULL)" for at in coded]
    for chunk in database.select(
        connection,
        expressions,
        _READ_CSV,
        path=database.literal(table.source.path),
        skip=n_skipped,
        columns={f"c{n}": "DOUBLE" if n in typed else "VARCHAR" for n in range(len(table.columns))},
        separator=table.separator,
        quote='"' * table.quoting,
        compression=_COMPRESSIONS[table.source.compression],
    ):
        others = dict(zip(coded, chunk[len(selections) :], strict=True))
        yield [
            column if selection.numbers else _with_others(column, others.get(selection.at))
            for selection, column in zip(selections, chunk, strict=False)
        ]


def _with_others(column: Cells, others: Cells | None) -> Cells:
    """Put into a coded column the texts that the first rows did not show."""
    if others is None or not (unknown := column.codes < 0).any():
        return column
    new_codes, texts = pd.factorize(pd.Series(others[unknown], dtype=object).fillna(""))
    codes = column.codes.astype(np.intp)
    codes[unknown] = len(column.categories) + new_codes
    return pd.Categorical.from_codes(codes, pd.Index([*column.categories, *texts], dtype=object))


def _expression(selection: WantedColumn, typed: Collection[int], coded: Collection[int]) -> str:
    if selection.at in typed:
        return f"coalesce(c{selection.at}, 'nan'::DOUBLE)"
    cell = f"coalesce(c{selection.at}, '')"
    if not selection.numbers:
        return f"try_cast({cell} AS e{selection.at})" if selection.at in coded else cell
    plain = f"NOT (contains({cell}, '_') OR contains({cell}, '+-') OR contains({cell}, '('))"
    number = cell
    if selection.decimal == ",":
        plain, number = f"{plain} AND NOT contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return (
        f"coalesce(CASE WHEN {plain} THEN try_cast({number} AS DOUBLE) END, "
        f"CASE WHEN lower(trim({cell})) IN ({_MISSING}) THEN 'nan'::DOUBLE "
        "ELSE error('not a plain number') END)"
    )


def _may_have_a_blank_row(chunk: list[Cells]) -> bool:
    rows = np.arange(len(chunk[0]))
    for column in sorted(chunk, key=cells.is_typed_as_numbers, reverse=True):
        if cells.is_typed_as_numbers(column):
            rows = rows[np.isnan(column[rows])]
        elif rows.size:
            codes, texts = cells.distinct(column.take(rows))
            rows = rows[np.array([text in ("", "\x1a") for text in texts])[codes]]
    return rows.size > 0


def _scan(source: Source, separator: str) -> tuple[int, bool, bool]:
    """Return the number of the last line that is not empty, and check the encoding.

    Also return whether a lax number may occur, and a quoted field after several spaces, which
    DuckDB would take as unquoted.
    """
    n_lines, is_lax, is_spaced, last = 0, False, False, b""
    spaced = re.compile(rb"(^|\n|%s)  +\"" % re.escape(separator.encode()))
    with source.open_bytes() as file:
        while block := file.read(1 << 20) + file.readline(MAX_LINE):
            if not block.isascii():
                block.decode()
            n_lines += int(np.count_nonzero(np.frombuffer(last := block, np.uint8) == ord("\n")))
            if b'"' in block and b'  "' in block:
                is_spaced = is_spaced or bool(spaced.search(block))
            is_lax = is_lax or any(
                c in block and re.search(p, block) for c, p in _LAX_NUMBERS.items()
            )
    return n_lines + 1 - last[len(last.rstrip(b"\r\n")) :].count(b"\n"), is_lax, is_spaced
