"""What the commands print: results on stdout, and one-line remarks on stderr."""

from __future__ import annotations

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from structperf.io.printing import printable

if TYPE_CHECKING:
    from structperf.constraints import ConstraintCheck
    from structperf.losses.base import Measure


def note(message: str) -> None:
    """Print one line on stderr."""
    print(printable(" ".join(message.split())), file=sys.stderr)


@contextmanager
def one_line_warnings() -> Iterator[None]:
    """Show each warning once, as one line; those that differ only in figures count as one."""
    seen: set[str] = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        text = str(message).strip().partition("\n\n")[0]
        pattern = re.sub(r"(?<![\w'])\d[\d.e+-]*", "", text)
        if pattern not in seen:
            seen.add(pattern)
            note(f"warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


def shows_progress() -> bool:
    return sys.stderr.isatty()


def print_json(document: Any) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_plain(document), allow_nan=False))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [list(map(printable, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_section(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a further table, if it has rows."""
    if rows:
        print()
        print_table(header, rows)


def print_groups(title: str, tables: Sequence[tuple[str, Any]], level: str) -> None:
    """Print the records of ``metrics.score_by_group`` under each name."""
    print_section(
        [title, "group", "rows", "value", level, ""],
        [
            [name, row["group"], row["n_rows"], *interval_cells(row), row["remark"]]
            for name, rows in tables
            for row in rows
        ],
    )


def print_checks(checks: Sequence[ConstraintCheck]) -> None:
    rows = [[c.constraint, f"{c.value:.4f}", "yes" if c.met else "NO"] for c in checks]
    print_section(["limit", "value", "met"], rows)


def print_held_out(limits: Sequence[Mapping[str, Any]]) -> None:
    """Print the records of some ``HeldOutLimit``."""
    rows = [[row["limit"], *interval_cells(row), "yes" if row["met"] else "NO"] for row in limits]
    print_section(["limit", "value", interval_title(0.95), "met"], rows)


def checks_json(checks: Sequence[ConstraintCheck]) -> list[dict[str, Any]]:
    return [
        {"limit": str(c.constraint), "value": c.value, "met": c.met, "by_group": c.by_group}
        for c in checks
    ]


def interval_title(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"


def interval_cells(row: Mapping[str, Any], value: str = "value", ends: str = "") -> list[str]:
    """Return a record's value and its interval, whose keys are ``ends`` + "low" and "high"."""
    low, high = row[f"{ends}low"], row[f"{ends}high"]
    return [f"{row[value]:.4f}", "none" if math.isnan(low) else f"{low:.4f} to {high:.4f}"]


def direction(measure: Measure) -> str:
    return f"{'higher' if measure.greater_is_better else 'lower'} is better"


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
