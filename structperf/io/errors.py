"""Errors and remarks about a user's file."""

from __future__ import annotations

import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Receives one-line remarks on what was done to the data, such as filling empty cells.
Notify: TypeAlias = Callable[[str], None]


def silent(message: str) -> None:
    """Drop a remark."""


class FileError(ValueError):
    """A fault in a file; the message starts with the file's name."""


@contextmanager
def in_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name before the message of any fault of its content."""
    try:
        yield
    except FileError:
        raise
    except UnicodeError as error:
        raise FileError(
            f"{os.fspath(path)}: the text is not in the expected encoding; save it as UTF-8, or "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except (ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise FileError(f"{os.fspath(path)}: {error}") from error
    except OSError as error:
        if error.errno is not None:  # gzip's complaints about content have none
            raise
        raise FileError(f"{os.fspath(path)}: {error}") from error


class CellError(ValueError):
    """A fault in one cell. Its arguments are the data row, counted from 0, the column and why."""

    def __str__(self) -> str:
        row, column, cause = self.args
        return f"data row {row + 1}, column {quote(column)}: {cause}"


@contextmanager
def from_row(start: int) -> Iterator[None]:
    """Count the rows of a chunk's faults from the beginning of its file."""
    try:
        yield
    except CellError as error:
        raise CellError(start + error.args[0], *error.args[1:]) from None


def quote(value: object) -> str:
    """Return a user's text, short and with control characters escaped, for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listing(values: Iterable[object], limit: int = 6) -> str:
    """Return the first few values, quoted, and how many more there are."""
    items = list(values)
    shown = ", ".join(map(quote, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def count(n: int, noun: str, plural: str = "") -> str:
    """Return "1 row" or "2 rows"."""
    return f"{n} {noun if n == 1 else plural or noun + 's'}"
