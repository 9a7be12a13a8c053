"""What training learns about one column, and how its cells become features.

Each row is treated alone. What is worth a remark is counted in a tally, which adds up over the
chunks of a file.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices
from structperf.io.errors import CellError, Report, count, listing, quote
from structperf.io.tables import cells
from structperf.io.tables.cells import Column

# Fewer values than this say nothing about a column as a whole.
FEW = 10
# A heavy tail often passes the training range, but seldom by this many times its width.
FAR = 10
# Units differ by more than this factor, as months and years do; samples of one population do not.
_OTHER_UNIT = 5
# The typical size of the values is taken from about this many of them.
_SAMPLE = 5000
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|idx|uid|ref)$|^id[\W_])|[a-z](Id|ID)$"
)


@dataclass
class Tally:
    """What was seen in one column so far."""

    n_rows: int = 0
    n_empty: int = 0
    n_unseen: int = 0
    n_outside: int = 0
    n_far: int = 0
    n_sized: int = 0
    log_sizes: float = 0.0
    log_squares: float = 0.0
    examples: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class NumberColumn:
    """One feature, (x − mean) / scale, where an empty x is ``fill``.

    ``low`` and ``high`` are the training range, and ``size`` is the geometric mean of the training
    values that are not 0. They serve only to warn, and a model of format 1 has none.
    """

    name: str
    fill: float
    mean: float
    scale: float
    low: float | None = None
    high: float | None = None
    size: float | None = None

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.fill, self.mean, self.scale))) or self.scale <= 0:
            raise ValueError(f"column {quote(self.name)} needs finite numbers and a scale above 0")

    @classmethod
    def fit(cls, name: str, values: Floats, scale: bool) -> NumberColumn:
        empty = np.isnan(values)
        known = values[~empty] if empty.any() else values
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        if low == high:
            return cls(name, low, low if scale else 0.0, 1.0)
        logs = _log_sizes(known)
        size = math.exp(min(logs.mean(), 709.0)) if logs.size >= FEW else None
        # A power of two, which rounds nothing, keeps the squares of huge or tiny values in range.
        unit = math.ldexp(1.0, math.frexp(max(-low, high))[1] - 1)
        median = float(np.median(known / unit, overwrite_input=True))
        if not scale:
            return cls(name, median * unit, 0.0, 1.0, low, high, size)
        filled = values / unit
        filled[empty] = median
        mean, deviation = float(filled.mean()) * unit, float(filled.std()) * unit
        return cls(name, median * unit, mean, deviation or unit, low, high, size)

    def transform(self, column: Column, tally: Tally) -> Floats:
        values = finite(cells.to_numbers(column, self.name), self.name)
        with np.errstate(over="ignore"):
            scaled = (values - self.mean) / self.scale
        if np.isinf(scaled).any():
            row = int(np.argmax(np.isinf(scaled)))
            raise CellError(row, self.name, f"{values[row]:g} is too large to be scaled")
        empty = np.isnan(values)
        scaled[empty] = (self.fill - self.mean) / self.scale
        tally.n_rows += values.size
        tally.n_empty += np.count_nonzero(empty)
        if self.low is not None and self.high is not None:
            outside = values[(values < self.low) | (values > self.high)]
            margin = FAR * (self.high - self.low)
            far = outside[(outside < self.low - margin) | (outside > self.high + margin)]
            tally.n_outside += outside.size
            tally.n_far += far.size
            tally.examples = tally.examples or {f"{value:g}": None for value in far[:1]}
            logs = _log_sizes(values)
            tally.n_sized += logs.size
            tally.log_sizes += logs.sum()
            tally.log_squares += logs @ logs
        return scaled

    def remarks(self, tally: Tally) -> Iterator[str]:
        if tally.n_empty:
            empty = count(tally.n_empty, "empty cell")
            yield f"filled {empty} with the training median, {self.fill:g}"
        if self.low is None or self.high is None:
            return
        advice = f"the training range, {self.low:g} to {self.high:g}; has the unit changed?"
        n_filled = tally.n_rows - tally.n_empty
        if tally.n_far:
            example = next(iter(tally.examples))
            yield f"{count(tally.n_far, 'value')}, such as {example}, far outside {advice}"
        elif n_filled >= FEW and 2 * tally.n_outside > n_filled:
            yield f"{tally.n_outside} of {n_filled} values are outside {advice}"
        elif self.size and tally.n_sized >= FEW:
            mean = tally.log_sizes / tally.n_sized
            error = math.sqrt(max(tally.log_squares / tally.n_sized - mean**2, 0) / tally.n_sized)
            if abs(mean - math.log(self.size)) > max(math.log(_OTHER_UNIT), 4 * error):
                yield (
                    f"a typical value is {math.exp(min(mean, 709.0)):.3g}, far from "
                    f"{self.size:.3g} in {advice}"
                )


@dataclass(frozen=True)
class TextColumn:
    """One 0/1 feature for each category.

    A category is named by its :func:`~structperf.io.tables.cells.key` or, for codes, where 250.1
    is not 250.10, ``as_written``.
    """

    name: str
    categories: list[str]
    as_written: bool = False

    @classmethod
    def fit(cls, name: str, column: Column, as_written: bool) -> TextColumn:
        """Describe what :func:`choose_column` returned, or some of its rows."""
        return cls(name, sorted(cells.distinct(column)[1]), as_written)

    def transform(self, column: Column, tally: Tally) -> Indices:
        """Return each row's place among the categories, or -1."""
        # A number or a boolean in memory has no spelling, so it is matched by its value.
        by_value = self.as_written and column.dtype.kind in "biuf"
        codes, keys = cells.keyed(column, str if self.as_written and not by_value else cells.key)
        names = list(map(cells.key, self.categories)) if by_value else self.categories
        index = {name: at for at, name in enumerate(names)}
        if by_value:
            shared = {name for name, n in Counter(names).items() if n > 1}
            index = {name: at for name, at in index.items() if name not in shared}
        places = np.array([index.get(key, -1) for key in keys], dtype=np.intp)[codes]
        if "" in index and "" in keys:
            tally.n_empty += np.count_nonzero(places == index[""])
        tally.n_unseen += np.count_nonzero(places < 0)
        unseen = [*tally.examples, *(key for key in keys if key not in index)]
        tally.examples = dict.fromkeys(list(dict.fromkeys(unseen))[:4])
        return places

    def remarks(self, tally: Tally) -> Iterator[str]:
        if tally.n_empty:
            yield f"took {count(tally.n_empty, 'empty cell')} as a category of their own"
        if tally.n_unseen:
            examples = listing(list(tally.examples)[:3]) + ", ..." * (len(tally.examples) > 3)
            yield (
                f"{count(tally.n_unseen, 'row')} with a category not seen in training "
                f"({examples}), which adds nothing to the score"
            )


def choose_column(name: str, column: Column, categorical: bool, report: Report) -> Column | None:
    """Return a column as doubles or as categories, or None if it cannot be learnt from."""
    if not categorical and cells.holds_numbers(column):
        values = finite(cells.to_numbers(column, name), name)
        if np.isnan(values).all():
            report(f"column {quote(name)} is left out: it is empty")
            return None
        if reason := _identifies_rows(name, values):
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


def _log_sizes(values: Floats) -> Floats:
    sizes = np.abs(values[:: 1 + values.size // _SAMPLE])
    return np.log(sizes[sizes > 0])
