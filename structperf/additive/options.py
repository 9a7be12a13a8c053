"""What a user asks of an additive model's columns and terms, checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from structperf._typing import Array, Bools
from structperf.model.columns import Columns

_AUTO_PAIRS = 50  # about as many tables as anyone will look through


@dataclass(frozen=True)
class Options:
    """``pairs`` lists the pairs, or is the most to look for; ``signs`` has one for each column."""

    pairs: int | list[tuple[int, int]]
    signs: Array
    max_features: int | None = None

    @classmethod
    def of(
        cls, columns: Columns, interactions: Any, signs: Array | None, max_features: int | None
    ) -> Options:
        """Check the ``interactions`` parameter, and that it and the signs suit these columns."""
        signs = np.zeros(len(columns), dtype=np.int8) if signs is None else signs
        for j in np.flatnonzero(columns.is_categorical & (signs != 0)).tolist():
            raise ValueError(
                f"monotonic_cst gives a direction to {columns.names[j]!r}, but it is categorical "
                "and so has no order; pass it as numbers"
            )
        pairs = _pairs(interactions, columns.names)
        if isinstance(pairs, list) and max_features and np.unique(pairs).size > max_features:
            raise ValueError(
                f"interactions names {np.unique(pairs).size} columns, more than "
                f"max_features={max_features}"
            )
        return cls(pairs, signs, max_features)


def _pairs(interactions: Any, names: Sequence[str]) -> int | list[tuple[int, int]]:
    if isinstance(interactions, str) and interactions == "auto":
        return _AUTO_PAIRS
    if _is_int(interactions) and interactions >= 0:
        return int(interactions)
    if not _is_list(interactions) or not all(_is_list(p) and len(p) == 2 for p in interactions):
        raise ValueError(
            "interactions must be 'auto', an int >= 0 or a list of pairs of columns, "
            f"got {interactions!r}"
        )
    pairs = [sorted(_place("interactions", c, names) for c in pair) for pair in interactions]
    for a, b in pairs:
        if a == b:
            raise ValueError(f"interactions pairs the column {names[a]!r} with itself")
    return sorted({(a, b) for a, b in pairs})


def named_categorical(categorical_features: Any, names: Sequence[str]) -> Bools:
    """Return the columns that ``categorical_features`` names, by mask, place or name."""
    named, given = np.zeros(len(names), dtype=bool), categorical_features
    if given is None or (isinstance(given, str) and given == "from_dtype"):
        return named
    if not _is_list(given):
        raise ValueError(
            "categorical_features must be 'from_dtype', or a list of columns or of booleans, "
            f"got {given!r}"
        )
    if np.asarray(given).dtype != bool:
        named[[_place("categorical_features", column, names) for column in given]] = True
        return named
    if len(given) != len(names):
        raise ValueError(
            f"categorical_features has {len(given)} booleans, but X has {len(names)} columns"
        )
    return np.array(given, dtype=bool)


def _place(parameter: str, column: Any, names: Sequence[str]) -> int:
    if _is_int(column) and 0 <= column < len(names):
        return int(column)
    if isinstance(column, str) and column in names:
        return names.index(column)
    raise ValueError(f"{parameter} names {column!r}, which is not one of X's {len(names)} columns")


def _is_int(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0
