"""A DuckDB relation written as CSV, JSON or Parquet, in bounded memory."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from duckdb import DuckDBPyRelation

from structperf.data.source import PARQUET_SUFFIXES
from structperf.io.atomic import replacing

_NUMBERS = ("float", "double", "decimal", "boolean", "tinyint", "smallint", "integer", "bigint")


def write(rows: DuckDBPyRelation, path: str | None, as_json: bool) -> None:
    """Write to stdout, or replace a file in the format that its name says."""
    if path is None:
        if as_json:
            _write_json(rows, sys.stdout)
        else:
            sys.stdout.writelines(_text(_as_csv(rows), header=True))
        return
    with replacing(path) as draft:
        if (suffix := Path(path).suffix.lower()) in PARQUET_SUFFIXES:
            rows.write_parquet(str(draft), use_tmp_file=False)
        elif as_json or suffix == ".json":
            with draft.open("w", encoding="utf-8") as file:
                _write_json(rows, file)
        else:
            _copy(_as_csv(rows), draft, header=True)


def _copy(cells: DuckDBPyRelation, path: Path, header: bool) -> None:
    """Write cells with commas between them, and nothing around them."""
    plain: dict[str, Any] = {"quotechar": "", "escapechar": "", "compression": "none"}
    cells.write_csv(str(path), header=header, use_tmp_file=False, **plain)


def _text(cells: DuckDBPyRelation, header: bool) -> Iterator[str]:
    """Yield what :func:`_copy` writes, in blocks of whole lines."""
    with tempfile.TemporaryDirectory(prefix="structperf-") as scratch:
        _copy(cells, path := Path(scratch, "cells"), header)
        with path.open(encoding="utf-8", newline="") as file:
            while block := file.read(1 << 16) + file.readline():
                yield block


def _as_csv(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Quote the cells and the names, since DuckDB would leave semicolons and formulas bare."""
    names = [_csv_cell("'{}'".format(name.replace("'", "''"))) for name in rows.columns]
    quoted: Any = rows.query("result", f"SELECT {', '.join(names)}")
    (header,) = quoted.fetchall()
    cells = [
        (f"#{at}" if kind.id.removeprefix("u") in _NUMBERS else _csv_cell(f"#{at}::VARCHAR"))
        + ' AS "{}"'.format(name.replace('"', '""'))
        for at, (name, kind) in enumerate(zip(header, rows.types, strict=True), 1)
    ]
    return rows.project(", ".join(cells))


def _csv_cell(text: str) -> str:
    """Return the SQL of a user's text as a cell that a spreadsheet shows and does not compute."""
    formula = rf"regexp_matches({text}, '^[-=+@\t\r]')"
    number = rf"regexp_full_match({text}, '[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?')"
    inert = f"if({formula} AND NOT {number}, '''' || {text}, {text})"
    # Some spreadsheets split at semicolons and tabs too.
    quoted = f"""'"' || replace({inert}, '"', '""') || '"'"""
    return rf"""nullif(if(regexp_matches({text}, '[",;\t\r\n]'), {quoted}, {inert}), '')"""


def _write_json(rows: DuckDBPyRelation, file: IO[str]) -> None:
    """Write an object with a list for each column. Strict JSON has no NaN or infinity."""
    for at, (name, kind) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        file.write(f"{', ' if at > 1 else '{'}{json.dumps(name)}: [")
        cell = f"if(isfinite(#{at}), #{at}, NULL)" if kind.id in ("float", "double") else f"#{at}"
        column = rows.project(f"coalesce(to_json({cell})::VARCHAR, 'null')")
        for place, block in enumerate(_text(column, header=False)):
            file.write(", " * bool(place) + block.rstrip().replace("\n", ", "))
        file.write("]")
    file.write("}\n")
