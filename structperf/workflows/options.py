"""The one rule for options: each is used or refused. Nothing heavy is imported here."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

# The name of a file's column for each keyword that takes a value a row, such as sample_weight.
Roles: TypeAlias = Mapping[str, str]

# A keyword's option has its name, but for these.
_FLAGS = {
    "sample_weight": "weight",
    "sensitive_features": "group",
    "groups": "subject",
    "special_values": "special",
    "constraints": "at-least (as any limit)",
    "max_time": "time-limit",
    "n_jobs": "jobs",
    "n_resamples": "resamples",
    "random_state": "seed",
}


class Bootstrap(NamedTuple):
    """The settings of :func:`structperf.metrics.bootstrap_interval`."""

    confidence: float = 0.95
    n_resamples: int = 1000
    random_state: int = 0


def flag(keyword: str) -> str:
    """Return the option that sets a keyword."""
    return "--" + _FLAGS.get(keyword, keyword.replace("_", "-"))


def is_given(value: Any) -> bool:
    """Whether a value is other than that of an option that was left out."""
    return value is not None and value is not False and value not in ([], {}, ())


def refuse_unused(given: Mapping[str, Any], reason: str, used: Collection[str] = ()) -> None:
    """Refuse the first option that was given and is not among those ``used``.

    The message is the option followed by the ``reason``, such as "is for SQL, not for ONNX".
    """
    for keyword, value in given.items():
        if keyword not in used and is_given(value):
            raise ValueError(f"{flag(keyword)} {reason}")


def require(roles: Roles, needed: Collection[str]) -> None:
    """Refuse roles that name no column for a keyword that is needed."""
    for role in needed:
        if role not in roles:
            raise ValueError(
                f"each row's {flag(role)[2:]} is needed: name its column with {flag(role)}"
            )


def check_money(roles: Roles, measure: Any) -> None:
    """Refuse amounts and costs that are missing, or that the measure would not read."""
    require(roles, ["amount"] * measure.needs_amount)
    if not measure.needs_amount:
        reason = f"is for value_at_k and profit; {measure.name} reads no money"
        refuse_unused({role: roles.get(role) for role in ("amount", "cost")}, reason)
