"""What a user asks of an additive model's columns and terms, checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from structperf._typing import Array
from structperf.model.columns import Columns
from structperf.model.inference import place

_AUTO_PAIRS = 50  # about as many tables as anyone will look through


@dataclass(frozen=True)
class Options:
    """``pairs`` lists the pairs, or is the most to look for; ``signs`` has one for each column."""

    pairs: int | list[tuple[int, int]]
    signs: Array
    max_features: int | None = None

    @property
    def named_pairs(self) -> list[tuple[int, int]]:
        """The pairs that were asked for, which stay whatever their evidence."""
        return self.pairs if isinstance(self.pairs, list) else []

    @classmethod
    def of(
        cls, columns: Columns, interactions: Any, signs: Array | None, max_features: int | None
    ) -> Options:
        """Check the ``interactions`` parameter, and that it and the signs suit these columns."""
        signs = np.zeros(len(columns), dtype=np.int8) if signs is None else signs
        for field in map(columns.schema.fields.__getitem__, np.flatnonzero(signs).tolist()):
            if field.is_coded and not field.ordered:
                raise ValueError(
                    f"monotonic_cst gives a direction to {field.name!r}, but it is categorical "
                    "and so has no order; pass it as numbers, or as an ordered Categorical"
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
    pairs = [sorted(place("interactions", c, names) for c in pair) for pair in interactions]
    for a, b in pairs:
        if a == b:
            raise ValueError(f"interactions pairs the column {names[a]!r} with itself")
    return sorted({(a, b) for a, b in pairs})


def _is_int(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0
