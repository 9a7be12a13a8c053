"""One column of a model's input: its kind, and how its cells are read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from structperf._typing import Floats
from structperf.io.errors import quote
from structperf.model import cells
from structperf.model.categories import (
    Category,
    CategoryIndex,
    Codes,
    Matching,
    factorize,
    merge_key,
    plain,
)
from structperf.model.profile import Profile

Kind: TypeAlias = Literal["number", "category", "flag", "date", "text", "ignored"]

# A category this common names no individual, and has its own bin in a check for drift.
COMMON_SHARE, COMMON_ROWS = 0.02, 20
_FIRST = np.zeros(1, dtype=np.intp)


@dataclass(frozen=True)
class Field:
    """A column of a :class:`Schema`.

    Attributes
    ----------
    kind : {"number", "category", "flag", "date", "text", "ignored"}
    categories : tuple
        In their commonest training spelling: sorted, or in their own order if ``ordered``.
    matching : {"folded", "trimmed", "exact"}
        Whether a category's letter case, spacing and way of writing a number are disregarded, or
        only the spaces around it, or nothing.
    special_values : tuple of float
        Numbers that are codes, such as −7 for "no record".
    profile : Profile or None
        The training rows' distribution.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[Category, ...] = ()
    ordered: bool = False
    matching: Matching = "folded"
    special_values: tuple[float, ...] = ()
    profile: Profile | None = None

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind) or self.matching not in get_args(Matching):
            raise ValueError(f"the column {quote(self.name)} has an unknown kind or matching")
        object.__setattr__(self, "categories", tuple(map(plain, self.categories)))
        object.__setattr__(self, "special_values", tuple(map(float, self.special_values)))
        if self.profile is not None:
            n_bins = len(self.profile.edges) + len(self.special_values)
            if len(self.profile.shares) != 2 + (len(self.categories) if self.is_coded else n_bins):
                raise ValueError(f"the column {quote(self.name)} needs one share for each bin")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def is_coded(self) -> bool:
        """Whether the column is read as :class:`Codes`, and not as doubles."""
        return self.kind in ("category", "text")

    @cached_property
    def missing_markers(self) -> frozenset[str]:
        """The texts that mean a missing category, once trimmed and in lower case.

        "NA" and its like do unless training had them as categories.
        """
        texts = [category for category in self.categories if isinstance(category, str)]
        if self.kind == "text" or (self.matching == "exact" and (texts or not self.categories)):
            return frozenset({""})
        return cells.MISSING - {text.lower() for text in texts} | {""}

    @cached_property
    def known(self) -> frozenset[Category]:
        """The categories, as a set."""
        return frozenset(self.categories)

    @cached_property
    def _index(self) -> CategoryIndex:
        return CategoryIndex(self.categories, self.matching)

    def read(self, column: cells.Cells) -> Floats | Codes:
        """Return raw cells as doubles, or as codes in which known categories have their names."""
        if len(column) == 1 and type(cell := column[0]) is str and cell in self.known:
            return Codes(_FIRST, np.array([cell], dtype=object), self.matching)
        if self.kind == "date":
            return cells.to_seconds(column, self.name)
        if not self.is_coded:
            return cells.to_numbers(column, self.name)
        codes, values = factorize(column)
        matching: Matching = "exact" if self.kind == "text" else self.matching
        places: dict[object, int] = {}
        distinct: list[Any] = []
        merged = []
        for value in values:
            identity: object
            if self.categories and (at := self._index.find(value)) < len(self.categories):
                identity, value = (at,), self.categories[at]
            elif str(value).strip().lower() in self.missing_markers:
                merged.append(-1)
                continue
            else:
                identity = merge_key(value, matching)
            merged.append(places.setdefault(identity, len(places)))
            if len(distinct) < len(places):
                distinct.append(str(value) if self.kind == "text" else value)
        codes = np.array([*merged, -1], dtype=np.intp)[codes]
        return Codes(codes, np.array(distinct, dtype=object), matching)

    def with_categories(self, needed: Iterable[Category]) -> Field:
        """Return the field with only the ``needed`` categories and the common ones."""
        n = len(self.categories)
        kept = np.zeros(n + 1, dtype=bool)
        kept[[self._index.find(plain(category)) for category in needed]] = True
        # Once forgotten, a category such as "none" would be read as missing.
        kept[:n] |= np.array([cells.is_missing(str(c)) for c in self.categories], dtype=bool)
        profile = self.profile
        if profile is not None:
            least = max(COMMON_SHARE, COMMON_ROWS / profile.n_rows)
            kept[:n] |= np.array(profile.unweighted or profile.shares)[:n] >= least
            n_kept = int(kept[:n].sum())
            slots = np.where(kept[:n], np.cumsum(kept[:n]) - 1, n_kept)
            profile = profile.merged(np.append(slots, [n_kept, n_kept + 1]))
        categories = tuple(c for c, keep in zip(self.categories, kept, strict=False) if keep)
        return replace(self, categories=categories, profile=profile)


@dataclass(frozen=True)
class NumberFields(Sequence[Field]):
    """The fields of a matrix of numbers, made on demand, as it may have millions of columns.

    Any ``profiles`` serve a check for drift, but new rows draw no warning: a matrix is often what
    other steps have made of a table, whose columns could not be named.
    """

    width: int
    names: tuple[str, ...] | None = None
    profiles: tuple[Profile | None, ...] | None = None
    prefix: str = "x"  # without names, a column is called by this and its place

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, j: Any) -> Any:
        j = range(self.width)[j]
        name = f"{self.prefix}{j}" if self.names is None else self.names[j]
        return Field(name, profile=None if self.profiles is None else self.profiles[j])
