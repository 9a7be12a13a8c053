"""Which columns of a table can be learnt from, and the categories of those that hold text."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices
from structperf.data import cells
from structperf.data.cells import Column
from structperf.data.numbers import FEW
from structperf.io.errors import CellError, Report, count, listing, quote

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|idx|uid|ref)$|^id[\W_])|[a-z](Id|ID)$"
)


@dataclass(frozen=True)
class TextColumn:
    """One 0/1 feature for each category.

    A category is named by its :func:`~structperf.data.cells.key` or, for codes, where 250.1
    is not 250.10, ``as_written``.
    """

    name: str
    categories: list[str]
    as_written: bool = False

    @classmethod
    def fit(cls, name: str, column: Column, as_written: bool) -> TextColumn:
        """Describe what :func:`choose_column` returned, or some of its rows."""
        return cls(name, sorted(cells.distinct(column)[1]), as_written)

    def value(self, at: int) -> object:
        """Return what stands for a category in a raw frame."""
        return self.categories[at] or np.nan


class TextCoder:
    """Finds the category of each cell, and counts the empty and the unseen ones."""

    def __init__(self, column: TextColumn) -> None:
        self.column, self._n_empty, self._n_unseen = column, 0, 0
        self._examples: list[str] = []
        self._index = {name: at for at, name in enumerate(column.categories)}

    def places(self, column: Column) -> Indices:
        """Return each row's place among the categories, or -1."""
        index, key = self._index, str if self.column.as_written else cells.key
        if self.column.as_written and column.dtype.kind in "biuf":
            # A number or a boolean in memory has no spelling, so it is matched by its value.
            key, shared = cells.key, Counter(map(cells.key, index))
            index = {key(name): at for name, at in index.items() if shared[key(name)] == 1}
        codes, keys = cells.keyed(column, key)
        places = np.array([index.get(key, -1) for key in keys], dtype=np.intp)[codes]
        if "" in index and "" in keys:
            self._n_empty += int(np.sum(places == index[""]))
        self._n_unseen += int(np.sum(places < 0))
        unseen = [*self._examples, *(key for key in keys if key not in index)]
        self._examples = list(dict.fromkeys(unseen))[:4]
        return places

    def values(self, column: Column) -> Column:
        """Return each row's category; an unseen one as it is written, and a gap as NaN."""
        places, (codes, texts) = self.places(column), cells.distinct(column)
        place_of = np.empty(len(texts), np.intp)
        place_of[codes] = places
        found = [
            self.column.value(at) if at >= 0 else np.nan if cells.is_missing(text) else text
            for at, text in zip(place_of.tolist(), texts, strict=True)
        ]
        merged, values = pd.factorize(np.array(found, dtype=object))
        return pd.Categorical.from_codes(merged[codes], pd.Index(values.tolist()))

    def remarks(self, one_hot: bool) -> Iterator[tuple[str, str]]:
        """Yield the column's name with each remark."""
        name, effect = self.column.name, ", which adds nothing to the score" * one_hot
        if self._n_empty and one_hot:
            yield name, f"took {count(self._n_empty, 'empty cell')} as a category of their own"
        if self._n_unseen:
            examples = listing(self._examples[:3]) + ", ..." * (len(self._examples) > 3)
            rows = count(self._n_unseen, "row")
            yield name, f"{rows} with a category not seen in training ({examples}){effect}"


def choose_column(name: str, column: Column, categorical: bool, report: Report) -> Column | None:
    """Return a column as doubles or as categories, or None if it cannot be learnt from."""
    if not categorical and cells.holds_numbers(column):
        values = finite(cells.to_numbers(column, name), name)
        if math.isnan(values[0]) and np.isnan(values).all():
            report(f"column {quote(name)} is left out: it is empty")
            return None
        if values[0].is_integer() and (reason := _identifies_rows(name, values)):
            report(f"column {quote(name)} {reason}; --ignore would leave it out")
        return values
    codes, keys = cells.keyed(
        column, str if categorical and column.dtype.kind not in "biuf" else cells.key
    )
    sizes = np.bincount(codes)[[bool(key) for key in keys]]
    if not categorical and sizes.size > FEW and 2 * np.sum(sizes == 1) > sizes.sum():
        report(
            f"column {quote(name)} is left out: most of its values occur once, like "
            "identifiers or free text; --categorical keeps it"
        )
        return None
    return pd.Categorical.from_codes(codes, pd.Index(keys, dtype=object))


def finite(values: Floats, name: str) -> Floats:
    if np.isinf(values).any():
        row = int(np.argmax(np.isinf(values)))
        raise CellError(row, name, "the value is infinite, or too large for a double")
    return values


def _identifies_rows(name: str, values: Floats) -> str | None:
    """Return why a column of numbers seems to name the rows, if it does."""
    for some in (values[:1000], values):  # most columns fail at once
        if some.size <= FEW or (some != np.round(some)).any() or len(pd.unique(some)) < some.size:
            return None
    if np.all(np.diff(values) == 1):
        return "counts the rows"
    low, high = float(values.min()), float(values.max())
    # Measured values in so narrow a range would have a repeat, but for once in a thousand times.
    crowded = values.size**2 > 14 * (high - low) or high - low < values.size
    same_length = low >= 1e5 and len(f"{low:.0f}") == len(f"{high:.0f}")
    if crowded or same_length or _ID_NAME.search(name):
        return "has another whole number in each row, like an identifier"
    return None
