"""What a user asks of a card, checked against the columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats
from structperf.losses.checks import check_number
from structperf.model.categories import merge_key, plain
from structperf.model.provenance import PointScale
from structperf.model.schema import Field, Schema
from structperf.scorecard.candidates import Shape

_SHAPES = {-1: Shape.FALLING, 0: Shape.FREE, 1: Shape.RISING}
_TURNS = {"peak": Shape.PEAK, "valley": Shape.VALLEY}
_NO_LIMIT = 2**31
_MAX_POINTS, _MAX_PDO = 10**9, 1000


@dataclass(frozen=True)
class CardOptions:
    """The limits on a card. Columns are given by their places in the schema.

    ``bins`` has the ascending cuts of a column of numbers, or the groups of one of categories.
    """

    max_features: int = 10
    max_conditions: int = 30
    max_points: int | None = None
    shapes: dict[int, int] = field(default_factory=dict)
    bins: dict[int, Any] = field(default_factory=dict)
    required: frozenset[int] = frozenset()

    @classmethod
    def of(cls, schema: Schema, asked: Any) -> CardOptions:
        """Check the parameters of a ``StructScorecard``."""
        bins, required, max_features = asked.bins, asked.required, asked.max_features
        if not (bins is None or isinstance(bins, Mapping)):
            raise ValueError(f"bins must be a dict of cuts or groups by column, got {bins!r}")
        given = {_place("bins", column, schema): own for column, own in (bins or {}).items()}
        names = () if required is None else required if _is_list(required) else [required]
        options = cls(
            _count("max_features", max_features) or _NO_LIMIT,
            _count("max_conditions", asked.max_conditions) or _NO_LIMIT,
            _count("max_points", asked.max_points),
            _shapes(asked.monotonic_cst, schema),
            {j: _bins(schema.fields[j], own) for j, own in given.items()},
            frozenset(_place("required", column, schema) for column in names),
        )
        if len(options.required) > options.max_features:
            raise ValueError(
                f"required names {len(options.required)} columns, more than "
                f"max_features={max_features}"
            )
        least = sum(options.least_conditions(j) for j in options.required)
        if least > options.max_conditions:
            raise ValueError(
                f"the required columns and their bins take {least} conditions, more than "
                f"max_conditions={options.max_conditions}"
            )
        for j, own in options.bins.items():
            if options.shapes.get(j) and schema.fields[j].is_coded:
                ranks = [k for group in own for k in _ranks(schema.fields[j], group)]
                if ranks != sorted(ranks):
                    raise ValueError(
                        f"monotonic_cst gives a shape to {schema.names[j]!r}, so its bins must "
                        "list the categories in their order"
                    )
        return options

    def least_conditions(self, j: int) -> int:
        """Return how many conditions a column takes if it is on the card."""
        own = self.bins.get(j, ())
        return max(len(own) - isinstance(own, list), 1)


def checked_scale(pdo: Any, base_points: Any, base_odds: Any) -> PointScale:
    """Return the scale that the parameters ask for."""
    points = check_number("base_points", base_points, -_MAX_POINTS, _MAX_POINTS)
    odds = check_number("base_odds", base_odds, 0, closed="()")
    return PointScale(None if pdo is None else check_number("pdo", pdo, 1, _MAX_PDO), points, odds)


def _count(name: str, value: Any) -> int | None:
    if value is not None and not (_is_int(value) and value >= 1):
        raise ValueError(f"{name} must be None or an int >= 1, got {value!r}")
    return None if value is None else min(int(value), _NO_LIMIT)


def _shapes(given: Any, schema: Schema) -> dict[int, int]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        given = {_place("monotonic_cst", column, schema): value for column, value in given.items()}
    elif _is_list(given) and len(given) == len(schema):
        given = dict(enumerate(given))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict, or have one value for each of the {len(schema)} "
            f"features, got {given!r}"
        )
    shapes = {}
    for j, value in given.items():
        if np.ndim(value) or (shape := (_SHAPES | _TURNS).get(value)) is None:
            raise ValueError(
                f"monotonic_cst must hold only -1, 0, 1, 'peak' or 'valley', got {value!r}"
            )
        if shape and schema.fields[j].is_coded and not schema.fields[j].ordered:
            raise ValueError(
                f"monotonic_cst gives a shape to {schema.names[j]!r}, but it is categorical and "
                "so has no order; pass it as numbers, or as an ordered category"
            )
        shapes[j] = int(shape)
    return shapes


def _bins(column: Field, given: Any) -> Floats | list[list[Any]]:
    if not _is_list(given) or not len(given):
        raise ValueError(f"the bins of {column.name!r} must be a list, not empty, got {given!r}")
    if column.is_coded:
        groups = [list(map(plain, one if _is_list(one) else [one])) for one in given]
        counts = Counter(merge_key(name, column.matching) for group in groups for name in group)
        if not all(groups) or max(counts.values()) > 1:
            raise ValueError(
                f"the bins of {column.name!r} must be groups that are not empty and share no "
                f"category, got {given!r}"
            )
        if not any(_ranks(column, group) for group in groups):
            raise ValueError(f"the bins of {column.name!r} name none of its categories: {given!r}")
        return groups
    cuts: Any = None
    if not any(map(_is_list, given)):
        cuts = column.read(pd.Series(list(given)).to_numpy())
        cuts = cuts[~np.isinf(cuts)]  # as pandas.cut is given them
    if cuts is None or not cuts.size or np.isnan(cuts).any() or (np.diff(cuts) <= 0).any():
        raise ValueError(
            f"the bins of {column.name!r} must be cuts in ascending order, got {given!r}; to group "
            "its values, name it in categorical_features"
        )
    return np.asarray(cuts)


def _ranks(column: Field, group: list[Any]) -> list[int]:
    """Return the sorted places among a column's categories of those in a group that it has."""
    codes: Any = column.read(np.array(group, dtype=object))
    return sorted(k for k in codes.slots(column.categories).tolist() if k < len(column.categories))


def _place(parameter: str, column: Any, schema: Schema) -> int:
    if _is_int(column) and 0 <= column < len(schema):
        return int(column)
    if isinstance(column, str) and column in schema.names:
        return schema.names.index(column)
    raise ValueError(f"{parameter} names {column!r}, which is not one of X's {len(schema)} columns")


def _is_int(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or np.ndim(value) > 0
