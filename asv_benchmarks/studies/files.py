"""Whole commands on large files, as a ratio to a plain reader.

python -m asv_benchmarks.studies.files
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from asv_benchmarks.benchmarks.common import best_times
from asv_benchmarks.benchmarks.files import command, reader, write_files

from .common import publish

_DUCKDB = "`duckdb.read_csv(...).fetchnumpy()`"
_ROWS = [
    ("fit svmlight", "`fit`, SVM-light, 10⁵ × 50", "`load_svmlight_file`"),
    ("fit csv", "`fit`, CSV of 10⁶ rows, 16 numbers and 4 categories", _DUCKDB),
    ("predict csv", "`predict`, the same file", _DUCKDB),
    ("predict small csv", "`predict`, 100 of those rows", "`import numpy, pandas, duckdb`"),
    ("evaluate csv", "`evaluate`, the 10⁶ rows", _DUCKDB),
]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name))
        times: list[tuple[Any, ...]] = [
            (title, peer, *best_times(command(folder, work), reader(folder, work), repeat=3))
            for work, title, peer in _ROWS
        ]
    publish(
        "files",
        "files",
        ["whole command", "seconds", "peer", "peer's seconds", "ratio"],
        [
            (title, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}")
            for title, peer, ours, theirs in times
        ],
    )


if __name__ == "__main__":
    main()
