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

from structperf.data import cells, database
from structperf.data.cells import Column
from structperf.data.source import MAX_LINE, Source
from structperf.data.table import Field, Table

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
    table: Table, n_skipped: int, fields: Sequence[Field]
) -> Generator[list[Column], None, tuple[int, bool]]:
    """Yield chunks of the rows below ``n_skipped`` lines.

    Return how many rows those were, and whether they were all, one for each line.
    """
    source, n_rows = table.source, 0
    if source.encoding != "utf-8" or source.compression not in _COMPRESSIONS:
        return 0, False
    n_lines, is_lax = _scan(source)
    head = list(table.head({str(at): field.at for at, field in enumerate(fields)}).values())
    # DuckDB is quickest where it parses a column as doubles, but then fails on a word such as NA.
    typed = {field.at for field in fields if not is_lax} - {
        field.at
        for field, first in zip(fields, head, strict=True)
        if not field.numbers or field.decimal == "," or not _GAP_WORDS.isdisjoint(first)
    }
    for doubles in (typed, set()) if typed else (typed,):
        n_read = 0
        with suppress(duckdb.Error), database.connect() as connection:
            for chunk in _select(connection, table, n_skipped, fields, head, doubles):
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
    fields: Sequence[Field],
    head: Sequence[Column],
    typed: Collection[int],
) -> Iterator[list[Column]]:
    """Yield the fields. A column that repeats its texts in the ``head`` comes as codes."""
    coded: list[int] = []
    for field, first in zip(fields, head, strict=True):
        if not field.numbers and field.at not in coded and 2 * len(set(first)) < len(first):
            names = [list(dict.fromkeys(first))]
            connection.execute(f"CREATE TYPE e{field.at} AS ENUM (SELECT unnest(?))", names)
            coded.append(field.at)
    expressions = [_expression(field, typed, coded) for field in fields]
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
        others = dict(zip(coded, chunk[len(fields) :], strict=True))
        yield [
            column if field.numbers else _with_others(column, others.get(field.at))
            for field, column in zip(fields, chunk, strict=False)
        ]


def _with_others(column: Column, others: Column | None) -> Column:
    """Put into a coded column the texts that the first rows did not show."""
    if others is None or not (unknown := column.codes < 0).any():
        return column
    new_codes, texts = pd.factorize(pd.Series(others[unknown], dtype=object).fillna(""))
    codes = column.codes.astype(np.intp)
    codes[unknown] = len(column.categories) + new_codes
    return pd.Categorical.from_codes(codes, pd.Index([*column.categories, *texts], dtype=object))


def _expression(field: Field, typed: Collection[int], coded: Collection[int]) -> str:
    if field.at in typed:
        return f"coalesce(c{field.at}, 'nan'::DOUBLE)"
    cell = f"coalesce(c{field.at}, '')"
    if not field.numbers:
        return f"try_cast({cell} AS e{field.at})" if field.at in coded else cell
    plain = f"NOT (contains({cell}, '_') OR contains({cell}, '+-') OR contains({cell}, '('))"
    number = cell
    if field.decimal == ",":
        plain, number = f"{plain} AND NOT contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return (
        f"coalesce(CASE WHEN {plain} THEN try_cast({number} AS DOUBLE) END, "
        f"CASE WHEN lower(trim({cell})) IN ({_MISSING}) THEN 'nan'::DOUBLE "
        "ELSE error('not a plain number') END)"
    )


def _may_have_a_blank_row(chunk: list[Column]) -> bool:
    rows = np.arange(len(chunk[0]))
    for column in sorted(chunk, key=cells.is_typed_as_numbers, reverse=True):
        if cells.is_typed_as_numbers(column):
            rows = rows[np.isnan(column[rows])]
        elif rows.size:
            codes, texts = cells.distinct(column.take(rows))
            rows = rows[np.array([text in ("", "\x1a") for text in texts])[codes]]
    return rows.size > 0


def _scan(source: Source) -> tuple[int, bool]:
    """Return the number of the last line that is not empty, and whether a lax number may occur.

    This also checks the encoding.
    """
    n_lines, is_lax, last = 0, False, b""
    with source.open_bytes() as file:
        while block := file.read(1 << 20) + file.readline(MAX_LINE):
            if not block.isascii():
                block.decode()
            n_lines += int(np.count_nonzero(np.frombuffer(last := block, np.uint8) == ord("\n")))
            is_lax = is_lax or any(
                c in block and re.search(p, block) for c, p in _LAX_NUMBERS.items()
            )
    return n_lines + 1 - last[len(last.rstrip(b"\r\n")) :].count(b"\n"), is_lax
