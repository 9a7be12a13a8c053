"""The options for limits and money, and how met limits are shown. Nothing heavy is imported."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from structperf.cli.arguments import number

if TYPE_CHECKING:
    from structperf.constraints import Constraint, ConstraintCheck

_NAMED = ("max_fpr", "min_recall", "min_precision")


def add_row_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("weights and money").add_argument
    add("--weight", metavar="COLUMN", help="how many rows each row counts as")
    add("--amount", metavar="COLUMN", help="each row's money, for value_at_k and profit")
    add("--cost", metavar="COLUMN", help="what flagging each row costs, for profit")


def add_limits(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits on what is flagged").add_argument
    several: dict[str, Any] = {"type": _level, "action": "append", "default": []}
    add("--at-least", **several, metavar="MEASURE=LEVEL", help="such as precision=0.5; repeatable")
    add("--at-most", **several, metavar="MEASURE=LEVEL", help="such as selection_rate=0.05")
    add(
        "--parity",
        **several,
        metavar="RATE=GAP",
        help="the widest gap between groups in selection_rate, tpr, fpr or precision",
    )
    add("--group", metavar="COLUMN", help="each row's group, for --parity and for results by group")
    for name in _NAMED:
        add(f"--{name.replace('_', '-')}", type=float, metavar="SHARE")


def constraints_of(args: argparse.Namespace) -> list[Constraint]:
    """Return the limits of ``--at-least``, ``--at-most`` and ``--parity``."""
    from structperf.constraints import AtLeast, AtMost, Parity

    if args.parity and not args.group:
        raise ValueError("--parity compares groups: name their column with --group")
    kinds = (AtLeast, args.at_least), (AtMost, args.at_most), (Parity, args.parity)
    return [kind(*level) for kind, levels in kinds for level in levels]


def named_of(args: argparse.Namespace) -> dict[str, float]:
    """Return those of ``max_fpr``, ``min_recall`` and ``min_precision`` that are given."""
    from structperf.metrics.threshold import check_limits

    return check_limits(*(getattr(args, name) for name in _NAMED))


def check_rows(checks: Sequence[ConstraintCheck]) -> list[list[str]]:
    """Return the cells of a table with the columns limit, value and met."""
    return [[str(c.constraint), f"{c.value:.4f}", "yes" if c.met else "NO"] for c in checks]


def checks_json(checks: Sequence[ConstraintCheck]) -> list[dict[str, Any]]:
    return [
        {"limit": str(c.constraint), "value": c.value, "met": c.met, "by_group": c.by_group}
        for c in checks
    ]


def _name_and_level(text: str) -> tuple[str, float]:
    name, _, level = (part.strip() for part in text.partition("="))
    return name, float(level[:-1] + "e-2" if level.endswith("%") else level)


_level = number(
    _name_and_level,
    lambda pair: bool(pair[0]) and math.isfinite(pair[1]),
    "a name and a number, such as precision=0.5",
)
