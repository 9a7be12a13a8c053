"""From the parsed options to the files of a command."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Sequence

from structperf.data.source import Source
from structperf.io.atomic import check_writable
from structperf.io.errors import FileError
from structperf.losses.base import Measure

# The estimators' keywords that take a column, and the option that names it.
_OPTIONS = {
    "sample_weight": "weight",
    "amount": "amount",
    "cost": "cost",
    "sensitive_features": "group",
}


def source_of(args: Namespace) -> Source:
    written = (args.separator, args.decimal, args.header, args.encoding, args.quoting)
    return Source(args.data, args.format, *written)


def roles_of(args: Namespace) -> dict[str, str]:
    """Return the column that an option names for each of the estimators' keywords."""
    named = {role: getattr(args, option, None) for role, option in _OPTIONS.items()}
    return {role: name for role, name in named.items() if name is not None}


def check_roles(roles: dict[str, str], needed: Sequence[str]) -> None:
    for role in needed:
        if role not in roles:
            option = _OPTIONS[role]
            raise ValueError(f"each row's {option} is needed: name its column with --{option}")


def check_money(args: Namespace, measure: Measure) -> None:
    """Refuse, before the file is read, amounts that are missing or that nothing would read."""
    check_roles(roles_of(args), ["amount"] * measure.needs_amount)
    if not measure.needs_amount and (args.amount or args.cost):
        raise ValueError(
            f"{measure.name} reads no --amount or --cost; value_at_k and profit do. "
            "--weight makes rows count more"
        )


def check_output(path: str, *inputs: str) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is an input."""
    for name in inputs:
        if os.path.exists(path) and os.path.exists(name) and os.path.samefile(path, name):
            raise FileError(f"{path}: this is also the input {name}; choose another name")
    check_writable(path)
