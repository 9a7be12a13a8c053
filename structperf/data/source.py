"""A data file, and what the user said about how to read it."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
MAX_LINE = 16_000_000

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm", ".letor"), "svmlight"),
}
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".zst")
_PEEK = 1 << 16
_LABELS = re.compile(r"[-+.,\deE]+")
_FIELD = re.compile(r"(qid|sid|cost|\d+):[^:;]+")


@dataclass(frozen=True)
class Source:
    """A local file, or a folder of Parquet files. A field that is None is worked out."""

    path: str
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    quoting: bool | None = None

    @property
    def compression(self) -> str:
        """The suffix that says how the file is compressed; empty if it is not."""
        return next((suffix for suffix in _OPENERS if self.path.lower().endswith(suffix)), "")

    @property
    def suffix(self) -> str:
        return Path(self.path.lower().removesuffix(self.compression)).suffix

    def open_bytes(self) -> IO[bytes]:
        return _OPENERS.get(self.compression, open)(self.path, "rb")

    def open_text(self, errors: str = "strict") -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        opener = _OPENERS.get(self.compression, open)
        return opener(self.path, "rt", encoding=encoding, errors=errors)

    def lines(self) -> Iterator[str]:
        with self.open_text() as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 2), ""), 1):
                if len(line) > MAX_LINE + 1:
                    raise ValueError(f"line {number} is over the limit of {MAX_LINE} characters")
                yield line

    def find_format(self) -> str:
        """Return "csv", "parquet", "jsonl" or "svmlight": by the name, else by the first rows."""
        status = os.stat(self.path)
        if stat.S_ISDIR(status.st_mode):
            if self.format not in (None, "parquet"):
                raise ValueError(f"this is a folder, which is read as Parquet, not {self.format}")
            return "parquet"
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("this is a pipe or a device; a regular file is needed")
        if status.st_size == 0:
            raise ValueError("the file is empty")
        if self.suffix in _WORKBOOKS and not self.format:
            raise ValueError("workbooks are not read; save the sheet as CSV")
        if self.suffix in _ARCHIVES:
            raise ValueError(
                f"{self.suffix} archives are not read; unpack it, or use {', '.join(_OPENERS)}"
            )
        if self.format or self.suffix in _SUFFIXES:
            return self.format or _SUFFIXES[self.suffix]
        with self.open_text(errors="replace") as file:
            start = file.read(_PEEK)
        if start.startswith("PAR1"):
            return "parquet"
        if re.match(r'\s*(\[\s*)?\{\s*["}]', start):
            return "jsonl"
        return "svmlight" if _is_svmlight(start) else "csv"


def _is_svmlight(start: str) -> bool:
    """Whether the first row is a label and fields only, unlike a table with a time of day."""
    lines = start.splitlines()
    if len(start) == _PEEK:
        lines[-1] = lines[-1].rpartition(" ")[0]  # its last field is cut short
    rows = [words for line in lines if (words := line.partition("#")[0].split())]
    row = next((words for words in rows if len(words) > 1 or ":" in words[0]), [""])
    return all(map(_FIELD.fullmatch, row[bool(_LABELS.fullmatch(row[0])) :]))
