"""One line of output for each row, as CSV, JSON or Parquet, in bounded memory."""

from __future__ import annotations

import json
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from structperf.cli._digits import number_cells
from structperf.cli.output import csv_cells
from structperf.data.cells import Column
from structperf.data.source import PARQUET_SUFFIXES, Source
from structperf.io.atomic import replacing
from structperf.io.errors import FileError

Rows: TypeAlias = dict[str, Column]

_IN_MEMORY = 1 << 24
# The types whose names hold no text of the user's, unlike an ENUM's.
_PLAIN_TYPE = re.compile(r"[A-Z_ ]+(\(\d+, ?\d+\))?")


class Spool:
    """Chunks of rows that wait in a temporary file, which has no name and so cannot be left."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self.n_rows = 0

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, rows: Rows) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
        self.n_rows += len(next(iter(rows.values())))

    def __iter__(self) -> Iterator[Rows]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def check_path(path: str, as_json: bool) -> None:
    """Refuse a name that promises another format than the one that would be written."""
    allowed = (".json", ".txt", "") if as_json else (".csv", ".txt", "", ".json", *PARQUET_SUFFIXES)
    if Source(path).compression or Source(path).suffix not in allowed:
        wanted = ".json" if as_json else ".csv, .json or .parquet"
        raise FileError(f"{path}: the name of the output must end in {wanted}")


def write(spool: Spool, path: str | None, as_json: bool, types: Mapping[str, str]) -> None:
    """Write to stdout, or replace a file. Parquet columns get the SQL ``types`` that are given."""
    suffix = Source(path or "").suffix
    write_text = _write_json if as_json or suffix == ".json" else _write_csv
    if path is None:
        write_text(spool, sys.stdout)
        return
    with replacing(path) as draft:
        if suffix in PARQUET_SUFFIXES:
            _write_parquet(spool, draft, types)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            write_text(spool, file)


def _write_csv(spool: Spool, file: IO[str]) -> None:
    for at, rows in enumerate(spool):
        if not at:
            file.write(",".join(csv_cells(list(rows))) + "\n")
        file.write("\n".join(map(",".join, zip(*map(_csv_column, rows.values()), strict=True))))
        file.write("\n")


def _csv_column(column: Column) -> list[str]:
    if column.dtype.kind == "f":
        return number_cells(column.astype(np.float64, copy=False))
    values = column.tolist()
    return list(map(str, values)) if column.dtype.kind in "iu" else csv_cells(values)


def _write_json(spool: Spool, file: IO[str]) -> None:
    for place, name in enumerate(next(iter(spool))):
        file.write(f"{', ' if place else '{'}{json.dumps(name)}: [")
        for at, rows in enumerate(spool):
            file.write(", " * bool(at) + json.dumps(_json_values(rows[name]))[1:-1])
        file.write("]")
    file.write("}\n")


def _json_values(column: Column) -> list[Any]:
    if column.dtype.kind == "f":  # strict JSON has no NaN or infinity
        return [value if value - value == 0 else None for value in column.tolist()]
    return column.tolist()


def _write_parquet(spool: Spool, path: Path, types: Mapping[str, str]) -> None:
    from structperf.data import database

    with (
        tempfile.TemporaryDirectory(prefix="structperf-") as scratch,
        database.connect(
            os.path.join(scratch, "rows.db"),
            memory_limit="256MB",
            threads=1,
            temp_directory=scratch,
        ) as connection,
    ):
        selected = []
        for at, rows in enumerate(spool):
            frame = pd.DataFrame({f"v{n}": column for n, column in enumerate(rows.values())})
            selected = [
                _cast(f"v{n}", column, types.get(name)) + ' AS "{}"'.format(name.replace('"', '""'))
                for n, (name, column) in enumerate(rows.items())
            ]
            chunk = connection.from_df(frame)
            (chunk.insert_into if at else chunk.create)("scored")
        connection.sql(f"SELECT {', '.join(selected)} FROM scored").write_parquet(
            str(path), use_tmp_file=False
        )


def _cast(field: str, column: Column, kind: str | None) -> str:
    """Return the SQL that gives a column the type that it had in a Parquet input."""
    if kind in (None, "VARCHAR") or not _PLAIN_TYPE.fullmatch(kind or ""):
        return field
    return f"{field}::{kind}" if column.dtype.kind == "f" else f"nullif({field}, '')::{kind}"
