"""DuckDB, set up to touch only the files that it is given."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from structperf.model.cells import Cells

_CHUNK_CELLS = 2_000_000
_VECTOR_ROWS = 2048  # DuckDB hands rows over in multiples of this


@contextmanager
def connect(path: str = ":memory:", **settings: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    config = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        **settings,
    }
    try:
        with duckdb.connect(path, config=config) as database:
            # With room for its results, DuckDB reads on while the last chunk is worked on.
            database.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '32MB'")
            yield database
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except RuntimeError as error:  # how DuckDB passes on Ctrl-C
        if "interrupted" in str(error).lower():
            raise KeyboardInterrupt from error
        raise


def literal(path: str) -> str:
    """An absolute path is never taken for a URL, and an escaped one never for a pattern."""
    return glob.escape(os.path.abspath(path))


def select(
    database: duckdb.DuckDBPyConnection, expressions: list[str], rows: str, **arguments: Any
) -> Iterator[list[Cells]]:
    """Yield the values of the expressions, a chunk of rows at a time."""
    named = ", ".join(f"{expression} AS v{at}" for at, expression in enumerate(expressions))
    result = database.execute(f"SELECT {named} FROM {rows}", arguments)
    n_vectors = 1 + _CHUNK_CELLS // (_VECTOR_ROWS * max(len(expressions), 8))
    while len(chunk := result.fetch_df_chunk(n_vectors)):
        yield [c.to_numpy() if c.dtype.kind == "f" else c.array for _, c in chunk.items()]
