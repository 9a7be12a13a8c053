"""A data file, with the options for reading it."""

from __future__ import annotations

from typing import Any

from structperf.data.source import Source
from structperf.io.errors import in_file
from structperf.workflows.options import refuse_unused

# The options that each format reads. Parquet may hold numbers as text, with a decimal mark.
_READS = {
    "parquet": ("format", "decimal"),
    "jsonl": ("format", "decimal", "encoding"),
    "svmlight": ("format", "encoding"),
}


def checked_source(path: str, **options: Any) -> Source:
    """Return the source, once its format is seen to read every option."""
    source = Source(path, **options)
    with in_file(path):
        if (kind := source.find_format()) in _READS:
            given = dict.fromkeys(options, True)
            refuse_unused(given, f"is for CSV, but this is read as {kind}", _READS[kind])
    return source
