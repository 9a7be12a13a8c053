"""Categorical columns, and which spellings and types name the same category."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from structperf._typing import Array, Indices
from structperf.model import cells

Category: TypeAlias = str | int | float | bool
# How text is compared: as it is, without the spaces around it, or by ``cells.key``. A number or a
# boolean has no spelling, so under each it is compared by its value.
Matching: TypeAlias = Literal["exact", "trimmed", "folded"]

_FLAG_ALIASES = ({"true": "1", "false": "0"}, {"1": "true", "0": "false"})
_MAX_EXACT_DOUBLE = 2**53


@dataclass(frozen=True, eq=False)
class Codes:
    """A column of categories or text: row i holds ``distinct[codes[i]]``, or is missing at −1."""

    codes: Indices
    distinct: Array
    matching: Matching = "exact"

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Codes:
        return Codes(self.codes[rows], self.distinct, self.matching)

    def slots(self, categories: Iterable[Category]) -> Indices:
        """Return each row's place in ``categories``: n for another value, n + 1 if missing."""
        index = _cached_index(tuple(categories), self.matching)
        places = [*map(index.find, self.distinct.tolist()), index.size + 1]
        return np.array(places, dtype=np.intp)[self.codes]


class CategoryIndex:
    """Finds a value's place among categories, under a matching."""

    def __init__(self, categories: Sequence[Category], matching: Matching) -> None:
        self._categories, self._matching = list(map(plain, categories)), matching
        self._places = {category: at for at, category in enumerate(self._categories)}
        self.size = len(categories)

    def find(self, value: Category) -> int:
        """Return the place of a value from :func:`plain`, or ``size`` if it has none."""
        is_text = isinstance(value, str)
        if (at := self._places.get(value)) is not None:
            return at
        if self._matching != "exact" or not is_text:
            at = self._places.get(str(value).strip())
        if at is None and (at := self._by_key.get(cells.key(str(value)))) is not None:
            both_text = is_text and isinstance(self._categories[at], str)
            return self.size if both_text and self._matching != "folded" else at
        if at is None and isinstance(value, int) and _MAX_EXACT_DOUBLE <= abs(value) < 1e308:
            # A long code may have lost its last digits in a double.
            at = self._by_double.get(value) if plain(float(value)) == value else None
        return self.size if at is None else at

    @cached_property
    def _by_key(self) -> dict[str, int]:
        places = _unambiguous([cells.key(str(category)) for category in self._categories])
        for aliases in _FLAG_ALIASES:
            if places.keys() <= aliases.keys():
                return places | {aliases[key]: at for key, at in places.items()}
        return places

    @cached_property
    def _by_double(self) -> dict[Any, int]:
        numbers = (cells.plain_number(str(category)) for category in self._categories)
        return _unambiguous([number and plain(float(number)) for number in numbers])


_cached_index = lru_cache(maxsize=1024)(CategoryIndex)


def _unambiguous(keys: Sequence[Any]) -> dict[Any, int]:
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if counts[key] == 1}


def plain(value: Any) -> Category:
    """Return a cell as a Python number or text, so that 3 and 3.0 are one category."""
    if type(value) is str:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if not isinstance(value, float):
        return value if isinstance(value, int) else str(value)
    if value.is_integer():
        return int(Decimal(repr(value)))
    single = np.float32(value) if abs(value) < _MAX_EXACT_DOUBLE else None
    return float(str(single)) if single is not None and float(single) == value else value


def factorize(column: cells.Cells) -> tuple[Indices, list[Category]]:
    """Return each row's index into the distinct :func:`plain` values, or −1 for a null."""
    if len(column) == 1 and type(column[0]) is str:
        return np.zeros(1, dtype=np.intp), [column[0]]
    if len(column) == 1 and isinstance(column[0], int | float | np.number):
        is_null = bool(column[0] != column[0])
        return np.full(1, -is_null), [] if is_null else [plain(column[0])]
    codes, values = cells.factorize(column)
    return codes, list(map(plain, values if values.dtype.kind in "mM" else values.tolist()))


def merge_key(value: Category, matching: Matching) -> Category:
    """Return what the values of one category share."""
    if matching == "exact":
        return value
    return cells.key(str(value)) if matching == "folded" else str(value).strip()
