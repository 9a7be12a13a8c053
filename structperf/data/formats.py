"""Open a table in whichever format it has."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from structperf.data.delimited import CsvTable
from structperf.data.json_lines import JsonLinesTable
from structperf.data.source import Source
from structperf.data.table import Table
from structperf.io.errors import Notify
from structperf.model.layout import Layout


def open_table(
    source: Source,
    report: Notify,
    trained: Layout | None = None,
    numbers: Sequence[str] = (),
    texts: Sequence[str] = (),
) -> AbstractContextManager[Table]:
    """Open a CSV, Parquet or JSON Lines file. The last three are as for :class:`CsvTable`."""
    file_format = source.find_format()
    if file_format == "csv":
        return nullcontext(CsvTable(source, report, trained, numbers, texts))
    if file_format == "jsonl":
        return nullcontext(JsonLinesTable(source))
    from structperf.data.parquet import open_parquet  # DuckDB is slow to import

    return open_parquet(source)
