"""The regular rows of a large CSV file, parsed by DuckDB on all cores.

DuckDB is told the layout and guesses nothing. At the first row that is not plainly regular it
stops, and the ``csv`` module goes on from there; so the result never depends on which one read.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence

import duckdb
import numpy as np

from structperf.io.tables import cells, database
from structperf.io.tables.cells import Column
from structperf.io.tables.source import Source
from structperf.io.tables.table import Field, Table

_READ_CSV = """
    read_csv($path, auto_detect = false, header = false, skip = $skip, columns = $columns,
             delim = $separator, quote = $quote, escape = $quote, comment = '',
             compression = $compression, hive_partitioning = false, buffer_size = 4000000)
"""
_COMPRESSIONS = {"": "none", ".gz": "gzip"}
_MISSING = ", ".join(f"'{word}'" for word in sorted(cells.MISSING))


def read_regular_rows(
    table: Table, n_skipped: int, fields: Sequence[Field]
) -> Generator[list[Column], None, tuple[int, bool]]:
    """Yield chunks of the rows below ``n_skipped`` lines.

    Return how many rows those were, and whether they were all, one for each line.
    """
    source, n_rows = table.source, 0
    if source.encoding != "utf-8" or source.compression not in _COMPRESSIONS:
        return 0, False
    try:
        with database.connect() as connection:
            for chunk in database.select(
                connection,
                list(map(_expression, fields)),
                _READ_CSV,
                path=database.literal(source.path),
                skip=n_skipped,
                columns={f"c{at}": "VARCHAR" for at in range(len(table.columns))},
                separator=table.separator,
                quote='"' * table.quoting,
                compression=_COMPRESSIONS[source.compression],
            ):
                if _may_have_a_blank_row(chunk):
                    return n_rows, False
                yield chunk
                n_rows += len(chunk[0])
    except duckdb.Error:
        return n_rows, False
    return n_rows, n_skipped + n_rows == _count_lines(source)


def _expression(field: Field) -> str:
    cell = f"c{field.at}"
    if not field.numbers:
        return f"coalesce({cell}, '')"
    # DuckDB would read a code such as 10_2 as 102, and +-1 as -1.
    plain = f"NOT contains({cell}, '_') AND NOT starts_with({cell}, '+-')"
    number = cell
    if field.decimal == ",":
        plain, number = f"{plain} AND NOT contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return (
        f"coalesce(CASE WHEN {plain} THEN try_cast({number} AS DOUBLE) END, "
        f"CASE WHEN {cell} IS NULL OR lower(trim({cell})) IN ({_MISSING}) THEN 'nan'::DOUBLE "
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


def _count_lines(source: Source) -> int:
    """Return the number of the last line that is not empty. This also checks the encoding."""
    n_lines, last = 0, ""
    with source.open_text() as file:
        while block := file.read(1 << 20):
            n_lines, last = n_lines + block.count("\n"), block
    return n_lines + 1 - (len(last) - len(last.rstrip("\n")))
