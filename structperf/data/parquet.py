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
from typing import Any
from urllib.parse import unquote

import duckdb
import numpy as np

from structperf.data import database
from structperf.data.source import PARQUET_SUFFIXES, Source
from structperf.data.table import HEAD_CELLS, Table, WantedColumn, check_width, without_nulls
from structperf.io.errors import listing, quote
from structperf.model.cells import Cells

_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_NESTED_TYPE = re.compile(r"(?!ENUM).*(\[|STRUCT|MAP|UNION|BLOB)")
_PER_SECOND = {"timedelta64[ms]": 10**3, "timedelta64[us]": 10**6, "timedelta64[ns]": 10**9}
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
        first, names = "", dict[str, str]()  # the file's names by DuckDB's
        for path in paths:
            written = self._names(path)
            file = connection.read_parquet(database.literal(path), hive_partitioning=False)
            if size := file.shape[0]:
                self.sizes[os.path.abspath(path)] = size
                own = dict(zip(file.columns, written, strict=True))
                first, names = first or path, names or own
                one, other = (os.path.relpath(name, source.path) for name in (first, path))
                if odd := set(names.values()) ^ set(written):
                    raise ValueError(f"only one of {one} and {other} has {listing(sorted(odd))}")
                if own != names:
                    raise ValueError(
                        f"{one} and {other} have columns whose names differ only in letter case, "
                        "and not in the same order"
                    )
        if not first:
            raise ValueError(f"the {'file has' if len(paths) == 1 else 'files have'} no rows")
        files = list(map(database.literal, self.sizes))
        rows = connection.read_parquet(files, hive_partitioning=False, union_by_name=True)
        rows.create_view("cells")
        self.types = list(map(str, rows.types))

        keys = [_partition_keys(path, source.path) for path in self.sizes]
        columns = [names[name] for name in rows.columns]
        parts = list(dict.fromkeys(key for each in keys for key in each if key not in columns))
        self._partitions = [np.array([k.get(key, "") for k in keys], object) for key in parts]
        super().__init__(source, columns + parts)
        self.bookkeeping |= dict.fromkeys(parts, "a partition key in the folders' names")
        described = self._pandas_metadata(files[0])
        index = [name for name in columns if name in described.get("index_columns", [])]
        self.bookkeeping |= dict.fromkeys(index, "the index of a frame")
        # Parquet has no type for a duration, so pandas stores a count of its unit.
        stored = {c.get("field_name"): c.get("numpy_type") for c in described.get("columns", [])}
        self._per_second = [_PER_SECOND.get(stored.get(name, ""), 1) for name in columns]

    def head(self, places: Mapping[str, int]) -> dict[str, Cells]:
        selections = {
            name: WantedColumn(at) for name, at in places.items() if not self._has_numbers(at)
        }
        if not selections:
            return {}
        limit = f"LIMIT {max(200, HEAD_CELLS // len(selections))}"
        first = next(self.read(list(selections.values()), limit))
        return {name: without_nulls(cells) for name, cells in zip(selections, first, strict=True)}

    def read(self, selections: Sequence[WantedColumn], limit: str = "") -> Iterator[list[Cells]]:
        ends, start = np.cumsum(list(self.sizes.values())), 0
        expressions = list(map(self._expression, selections))
        for chunk in database.select(self._connection, expressions, f"cells {limit}"):
            rows = np.arange(start, start := start + len(chunk[0]))
            for place, selection in enumerate(selections):
                if selection.at >= len(self.types):
                    values = self._partitions[selection.at - len(self.types)]
                    chunk[place] = values[np.searchsorted(ends, rows, side="right")]
            yield chunk

    def _has_numbers(self, at: int) -> bool:
        return at < len(self.types) and bool(_NUMBER_TYPE.fullmatch(self.types[at]))

    def _expression(self, selection: WantedColumn) -> str:
        if selection.at >= len(self.types):
            return "0"
        # By position, so that no text from the file is ever part of a statement.
        cell, kind = f"#{selection.at + 1}", self.types[selection.at]
        if _NESTED_TYPE.match(kind):
            raise ValueError(
                f"column {quote(self.columns[selection.at])} holds {quote(kind)} values, "
                "neither numbers nor text; leave it out with --ignore"
            )
        if selection.numbers and self._has_numbers(selection.at):
            return f"coalesce({cell}::DOUBLE / {self._per_second[selection.at]}, 'nan'::DOUBLE)"
        if kind in ("FLOAT", "DOUBLE"):  # they have no spelling to keep, but the shortest
            return f"coalesce({cell}::VARCHAR::DOUBLE, 'nan'::DOUBLE)"
        return f"{cell}::VARCHAR"

    def _names(self, path: str) -> list[str]:
        """Return the columns' names as written. DuckDB changes those that differ only in case."""
        query = "SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)"
        (_, width), *nodes = self._connection.execute(query, [database.literal(path)]).fetchall()
        check_width(width)
        names, n_nested = [], 0
        for name, n_children in nodes:
            names += [name] * (not n_nested)
            n_nested += n_children - bool(n_nested)
        return names

    def _pandas_metadata(self, path: str) -> dict[str, Any]:
        query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
        found = self._connection.execute(query, [path]).fetchall()
        return json.loads(found[0][0]) if found else {}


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
