"""The guard that keeps every command from destroying data. Nothing heavy is imported here.

An argument names a file by its type, ``InputPath`` or ``output(kind)``. :func:`check_outputs` then
runs before the command does, so no command has a check of its own.
"""

from __future__ import annotations

import mmap
import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from structperf.io.atomic import check_writable
from structperf.io.errors import FileError


class FileKind(NamedTuple):
    """A kind of output: a pattern that the start of such a file matches, and its suffixes.

    With no suffixes, any name will do.
    """

    noun: str
    pattern: bytes
    suffixes: tuple[str, ...] = ()


_RESULT_COLUMN = rb'"?(top|points|score_|probability|reason_)[^\n]*'
PREDICTIONS = FileKind(
    "a file of predictions",
    rb"([^\n]*,)?score,label(,%b)?\r?\n" % _RESULT_COLUMN
    + rb'|\{("[^\n]*\], )?"score": \[[^\]]*\], "label": \['
    + rb"|PAR1(?s:.*\x18\x05score.{0,20}\x18\x05label.*DuckDB)",
    (".csv", ".json", ".parquet", ".pq", ".parq", ".txt", ""),
)
MODEL = FileKind("a model", rb'\s*\{[^{]{0,200}"structperf-model"')
EXPORT = FileKind(
    "an exported model",
    rb"(?is:\s*(--[^\n]*\n\s*|/\*.*?\*/\s*)*(SELECT|WITH)\s)|\x08.\x12\nstructperf",
)
PICTURE = FileKind(
    "a picture",
    rb"\x89PNG|\xff\xd8\xff|(%PDF|<\?xml)(?s:.*?)Matplotlib",
    (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
)
HTML = FileKind("a report", rb"(?is:\s*<!doctype html.{0,2000}?structperf)", (".html", ".htm"))
# A table of terms is never replaced, as it may hold hours of edits.
TERMS = FileKind("a new table of terms", rb"(?!)", (".csv",))
RUN = FileKind("a TREC run", rb"\S+ Q0 \S+ \d+ \S+ \S")
QRELS = FileKind("a file of TREC judgments", rb"\S+ 0 \S+ -?\d+\n")


class InputPath(str):
    """The path of a file or folder that a command reads."""


class OutputPath(str):
    """The path of a file that a command writes."""

    kind: FileKind


def output(kind: FileKind) -> Callable[[str], OutputPath]:
    """Return the type of an argument that names an output of this kind."""

    def convert(text: str) -> OutputPath:
        path = OutputPath(text)
        path.kind = kind
        return path

    return convert


def check_outputs(args: Namespace) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy data."""
    values = [one for v in vars(args).values() for one in (v if isinstance(v, list) else [v])]
    inputs = [value for value in values if isinstance(value, InputPath)]
    outputs = [value for value in values if isinstance(value, OutputPath)]
    for at, path in enumerate(outputs):
        suffixes = path.kind.suffixes
        if suffixes and Path(path).suffix.lower() not in suffixes:
            wanted = ", ".join(filter(None, suffixes))
            raise FileError(f"{path}: the name of {path.kind.noun} must end in {wanted}")
        for conflict in _conflicts(path, inputs, outputs[:at]):
            raise FileError(f"{path}: {conflict}; choose another name")
        check_writable(path)
        if not may_replace(path, path.kind):
            raise FileError(
                f"{path}: this file is not {path.kind.noun}, and would be lost; "
                "choose another name, or delete it first"
            )


def may_replace(path: str | os.PathLike[str], kind: FileKind) -> bool:
    """Whether the file is absent, empty or of that kind."""
    if not os.path.exists(path) or not os.path.getsize(path):
        return True
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.match(kind.pattern, content) is not None


def _conflicts(path: str, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[str]:
    for other in outputs:
        # Some file systems ignore letter case, which cannot be seen before the files exist.
        names = {os.path.realpath(name).casefold() for name in (path, other)}
        if len(names) == 1 or _is_same(path, other):
            yield f"this is also the output {other}"
    folders = [*Path(os.path.realpath(path)).parents, *Path(path).parent.resolve().parents]
    for name in inputs:
        if any(_is_same(folder, name) for folder in [*folders, Path(path).parent]):
            yield f"this lies in the input folder {name}"
        members = (os.path.join(top, file) for top, _, files in os.walk(name) for file in files)
        for member in (name, *members):  # a folder may hold links to files elsewhere
            if _is_same(path, member):
                yield f"this is also the input {member}"


def _is_same(a: str | Path, b: str | Path) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)
