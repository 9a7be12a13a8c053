"""A Parquet file, or a folder of them that together are one table."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote

import duckdb
import numpy as np

from structperf.data import database
from structperf.data.cells import Column
from structperf.data.source import PARQUET_SUFFIXES, Source
from structperf.data.table import HEAD_CELLS, Field, Table, check_width
from structperf.io.errors import listing, quote

_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_NESTED_TYPE = re.compile(r"(?!ENUM).*(\[|STRUCT|MAP|UNION|BLOB)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def open_parquet(source: Source, only: str | None = None) -> Iterator[ParquetTable]:
    """Open a file or a folder, or ``only`` one file of a folder."""
    with ExitStack() as stack:
        paths = [source.path]
        if os.path.isdir(source.path):
            paths = [only] if only else parquet_files(source.path)
        elif source.compression:
            with open(source.path, "rb") as file:
                packed = file.read(4) != b"PAR1"  # pandas names a file for its inner compression
            if packed:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="structperf-"))
                paths = [os.path.join(scratch, "data")]
                with source.open_bytes() as content, open(paths[0], "wb") as copy:
                    shutil.copyfileobj(content, copy)
        try:
            with database.connect(enable_external_file_cache=False) as connection:
                yield ParquetTable(source, connection, paths)
        except duckdb.Error as error:
            raise ValueError(f"cannot be read as parquet: {str(error).splitlines()[0]}") from error


class ParquetTable(Table):
    """Only the columns that are asked for are read. ``sizes`` has the rows of each file."""

    def __init__(
        self, source: Source, connection: duckdb.DuckDBPyConnection, paths: list[str]
    ) -> None:
        self._connection = connection
        self.sizes: dict[str, int] = {}
        first, names = "", set[str]()
        for path in paths:
            if not first:
                schema = "SELECT num_children FROM parquet_schema(?) LIMIT 1"
                check_width(connection.execute(schema, [database.literal(path)]).fetchall()[0][0])
            file = connection.read_parquet(database.literal(path), hive_partitioning=False)
            if size := file.shape[0]:
                self.sizes[os.path.abspath(path)] = size
                first, names = first or path, names or set(file.columns)
                if odd := names ^ set(file.columns):
                    one, other = (os.path.relpath(name, source.path) for name in (first, path))
                    raise ValueError(f"only one of {one} and {other} has {listing(sorted(odd))}")
        if not first:
            raise ValueError(f"the {'file has' if len(paths) == 1 else 'files have'} no rows")
        files = list(map(database.literal, self.sizes))
        rows = connection.read_parquet(files, hive_partitioning=False, union_by_name=True)
        rows.create_view("cells")
        self.types = list(map(str, rows.types))

        keys = [_partition_keys(path, source.path) for path in self.sizes]
        parts = [key for key in dict.fromkeys(k for each in keys for k in each) if key not in names]
        self._partitions = [np.array([k.get(key, "") for k in keys], object) for key in parts]
        super().__init__(source, rows.columns + parts)
        self.bookkeeping |= dict.fromkeys(parts, "a partition key in the folders' names")
        self.bookkeeping |= dict.fromkeys(self._index_columns(files[0]), "the index of a frame")

    def head(self, places: Mapping[str, int]) -> dict[str, Column]:
        fields = {name: Field(at) for name, at in places.items() if not self._has_numbers(at)}
        if not fields:
            return {}
        limit = f"LIMIT {max(200, HEAD_CELLS // len(fields))}"
        return dict(zip(fields, next(self.read(list(fields.values()), limit)), strict=True))

    def read(self, fields: Sequence[Field], limit: str = "") -> Iterator[list[Column]]:
        ends, start = np.cumsum(list(self.sizes.values())), 0
        expressions = list(map(self._expression, fields))
        for chunk in database.select(self._connection, expressions, f"cells {limit}"):
            rows = np.arange(start, start := start + len(chunk[0]))
            for place, field in enumerate(fields):
                if field.at >= len(self.types):
                    values = self._partitions[field.at - len(self.types)]
                    chunk[place] = values[np.searchsorted(ends, rows, side="right")]
            yield chunk

    def _has_numbers(self, at: int) -> bool:
        return at < len(self.types) and bool(_NUMBER_TYPE.fullmatch(self.types[at]))

    def _expression(self, field: Field) -> str:
        if field.at >= len(self.types):
            return "0"
        # By position, so that no text from the file is ever part of a statement.
        cell, kind = f"#{field.at + 1}", self.types[field.at]
        if _NESTED_TYPE.match(kind):
            raise ValueError(
                f"column {quote(self.columns[field.at])} holds {quote(kind)} values, "
                "neither numbers nor text; leave it out with --ignore"
            )
        if field.numbers and self._has_numbers(field.at):
            return f"coalesce({cell}::DOUBLE, 'nan'::DOUBLE)"
        if kind in ("FLOAT", "DOUBLE"):  # they have no spelling to keep, but the shortest
            return f"coalesce({cell}::VARCHAR::DOUBLE, 'nan'::DOUBLE)"
        return f"coalesce({cell}::VARCHAR, '')"

    def _index_columns(self, path: str) -> list[str]:
        """Return the columns that pandas or Dask wrote for a frame's index."""
        query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
        found = self._connection.execute(query, [path]).fetchall()
        listed = json.loads(found[0][0]).get("index_columns", []) if found else []
        return [name for name in self.columns if name in listed]


def _partition_keys(path: str, folder: str) -> dict[str, str]:
    """Return the keys and values in the names of the subfolders, such as year=2025."""
    names = Path(os.path.relpath(path, folder)).parts[:-1] if os.path.isdir(folder) else ()
    pairs = (map(unquote, name.split("=", 1)) for name in names if "=" in name)
    return {key: "" if value == _NO_PARTITION else value for key, value in pairs}


def parquet_files(folder: str) -> list[str]:
    """Return the files in and below a folder, by name, with part.9 before part.10.

    Names that start with ``_`` or ``.`` are bookkeeping, as Spark and Hive write it.
    """

    def fail(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if name[0] not in "_."]
        files += [
            os.path.join(parent, name)
            for name in names
            if name[0] not in "_." and Path(name.lower()).suffix in PARQUET_SUFFIXES
        ]
    if not files:
        raise ValueError("this is a folder with no Parquet files (*.parquet) in it")
    return sorted(files, key=_natural)


def _natural(path: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path
