"""What the commands print: results on stdout, and one-line remarks on stderr."""

from __future__ import annotations

import inspect
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from structperf.losses.base import Measure

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def note(message: str) -> None:
    """Print one line on stderr, with nothing in it that a terminal would act on."""
    line = " ".join(message.split())
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


@contextmanager
def one_line_warnings() -> Iterator[None]:
    """Show each warning once, as one line; those that differ only in figures count as one."""
    seen: set[str] = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        text = str(message).strip().partition("\n\n")[0]
        pattern = re.sub(r"\d[\d.e+-]*", "", text)
        if pattern not in seen:
            seen.add(pattern)
            note(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


def shows_progress() -> bool:
    return sys.stderr.isatty()


def csv_cell(text: str) -> str:
    """Return a user's text as a CSV cell that a spreadsheet shows and does not compute."""
    if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text):
        text = "'" + text
    # Some spreadsheets split at semicolons and tabs too.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def csv_cells(texts: list[str]) -> list[str]:
    """Return :func:`csv_cell` of each text; most columns need no change."""
    joined = "\n" + "\n".join(texts)
    marks = (*'",;\t\r', "\n=", "\n+", "\n-", "\n@")
    if joined.count("\n") == len(texts) and not any(mark in joined for mark in marks):
        return texts
    return list(map({text: csv_cell(text) for text in set(texts)}.__getitem__, texts))


def print_json(document: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_plain(document), allow_nan=False))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows]:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def interval_cells(value: float, low: float, high: float) -> list[str]:
    return [f"{value:.4f}", "none" if math.isnan(low) else f"{low:.4f} to {high:.4f}"]


def describe(measure: Measure) -> str:
    """Return a measure's name with its parameters, such as "f_beta(beta=2)"."""
    defaults = inspect.signature(type(measure)).parameters
    params = ", ".join(
        f"{name}={value}"
        for name, value in measure.params.items()
        # A default number still says much, as k=10 does; a default option does not.
        if type(value) in (int, float) or name not in defaults or value != defaults[name].default
    )
    return f"{measure.name}({params})" if params else measure.name


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
