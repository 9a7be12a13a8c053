"""The words for a term's bins, which people read and edit: "above 30, up to 45", "is north".

Each begins with a word, so that a spreadsheet takes none for a number, a date or a formula.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from structperf.io.errors import CellError, quote
from structperf.model import cells
from structperf.model.categories import CategoryIndex, plain
from structperf.model.schema import Field
from structperf.model.slot_names import MISSING, OTHER, written
from structperf.model.terms import Axis

ANY = "any value"
_RANGE = re.compile(
    r"(?:(?:above|after|over|>)\s*(?P<low>.+?))??"
    r"(?:(?:^|[,;]?\s+(?:and\s+)?)(?:up\s+to|at\s+most|<=|≤)\s*(?P<high>.+))?",
    re.IGNORECASE,
)
_STEP = re.compile(r"per\s+(.+)", re.IGNORECASE)


class Range(NamedTuple):
    """The numbers above ``low`` and up to ``high``."""

    low: float
    high: float


class Exactly(NamedTuple):
    """One category, or one special value of a number."""

    value: Any


Bin = Range | Exactly | str  # or MISSING, or OTHER


def bin_names(axis: Axis, field: Field) -> list[str]:
    """Name each slot of an axis, with every digit of its edges."""
    if axis.edges is None:
        values = map(plain, axis.categories)  # type: ignore[arg-type]
        spelt = (str(bool(x)).lower() if field.kind == "flag" else x for x in values)
        return [*(f"is {value}" for value in spelt), OTHER, MISSING]
    edges, above = _edge_names(axis, field), "after" if field.kind == "date" else "above"
    lows, highs = ["", *(f"{above} {x}" for x in edges)], [*(f"up to {x}" for x in edges), ""]
    names = [", ".join(filter(None, ends)) or ANY for ends in zip(lows, highs, strict=True)]
    if field.kind == "flag" and axis.edges.size == 1 and 0 <= axis.edges[0] < 1:
        names = ["is false", "is true"]
    return [*names, *(f"is {x}" for x in written(axis.special_values, digits=17)), MISSING]


def step_of(text: str) -> float | None:
    """Return the units in a slope's "per 1000"; None if the text names a bin."""
    if (found := _STEP.fullmatch(text)) is None:
        return None
    step = 1.0 if found[1].lower() == "unit" else _number(found[1], text)
    if not step > 0:
        raise ValueError(f"{quote(text)} needs a number of units above 0")
    return step


def is_range(text: str) -> bool:
    return text.lower() == ANY or bool(text and _RANGE.fullmatch(text))


class BinReader:
    """Reads the bins of one side of a term, whose ``axis`` so far may have other bins or none."""

    def __init__(self, axis: Axis, field: Field, aliases: Sequence[str] = ()) -> None:
        self.axis, self.field = axis, field
        if axis.edges is None:
            own: list[Bin] = [*(Exactly(plain(x)) for x in axis.categories), OTHER]  # type: ignore[union-attr]
            self._edges = {}
        else:
            ends = [-math.inf, *axis.edges.tolist(), math.inf]
            own = [*map(Range, ends[:-1], ends[1:]), *map(Exactly, axis.special_values)]
            self._edges = dict(zip(_edge_names(axis, field), ends[1:], strict=False))
        self._known: dict[str, Bin] = {}
        for names in (aliases, bin_names(axis, field)):
            self._known |= zip(map(str.strip, names), [*own, MISSING], strict=False)
        self._categories = [*field.categories, *(x.value for x in own if isinstance(x, Exactly))]
        self._categories = list(dict.fromkeys(self._categories))
        self._index = CategoryIndex(self._categories, "folded")

    def read(self, text: str) -> list[Bin]:
        """Return the bins that a line stands for: one or, as on a printed card, several."""
        if text in self._known:
            return [self._known[text]]
        if (word := " ".join(text.lower().strip("()").split())) in ("missing", "any other"):
            return [f"({word})"]
        for joint in (" or ", ", "):
            several = text.split(joint)
            if len(several) > 1 and (
                all(map(self._known.__contains__, several))
                or (joint == " or " and not self.field.is_coded)
            ):
                return [one for part in several for one in self.read(part.strip())]
        if is_range(text) and not self.field.is_coded:
            ends = _RANGE.fullmatch(text) or {"low": None, "high": None}
            low = -math.inf if ends["low"] is None else self._edge(ends["low"], text)
            high = math.inf if ends["high"] is None else self._edge(ends["high"], text)
            if not low < high:
                raise ValueError(f"the bin {quote(text)} holds no value")
            return [Range(low, high)]
        value = re.sub(r"(?i)^is\s+", "", text)
        if not self.field.is_coded:
            return [self._known.get(f"is {value.lower()}") or Exactly(self._edge(value, text))]
        at = self._index.find(value)
        return [Exactly(self._categories[at] if at < len(self._categories) else value)]

    def axis_of(self, bins: Sequence[Bin]) -> Axis:
        """Return the axis that has these bins."""
        values = list(dict.fromkeys(one.value for one in bins if isinstance(one, Exactly)))
        ends = {end for one in bins if isinstance(one, Range) for end in one}
        if not ends and (self.axis.edges is None or OTHER in bins):
            categories = np.array(values, dtype=object if self.field.is_coded else np.float64)
            return Axis(self.axis.column, categories=categories)
        edges = np.array(sorted(ends - {-math.inf, math.inf}), dtype=np.float64)
        return replace(self.axis, edges=edges, categories=None, special_values=tuple(values))

    def _edge(self, text: str, line: str) -> float:
        if (text := text.strip()) in self._edges:
            return self._edges[text]
        if self.field.kind != "date":
            return _number(text, line)
        try:
            return float(cells.to_seconds(np.array([text], dtype=object), self.field.name)[0])
        except CellError:
            raise ValueError(f"{quote(line)} needs dates such as 2024-12-31") from None


def slots_of(one: Bin, axis: Axis) -> list[int]:
    """Return the slots of a bin on an axis that :meth:`BinReader.axis_of` made."""
    if isinstance(one, Range):
        ends = np.append(axis.edges, math.inf)  # type: ignore[arg-type]
        return np.flatnonzero((ends > one.low) & (ends <= one.high)).tolist()
    if isinstance(one, Exactly):
        own = axis.special_values if axis.categories is None else axis.categories.tolist()
        return [list(own).index(one.value) + (0 if axis.edges is None else axis.edges.size + 1)]
    if one == OTHER and axis.edges is not None:
        raise ValueError(f"{OTHER} is for categories, and not for ranges of a number")
    return [axis.size - (1 if one == MISSING else 2)]


def _edge_names(axis: Axis, field: Field) -> list[str]:
    return written(axis.edges.tolist(), field.kind, digits=17)  # type: ignore[union-attr]


def _number(text: str, line: str) -> float:
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"in {quote(line)}, the comma may mark decimals or thousands; leave it out"
        )
    for mark in ".,":
        number = cells.plain_number(text.replace("−", "-"), mark)
        if number is not None and math.isfinite(float(number)):
            return float(number)
    raise ValueError(
        f"{quote(line)} is no bin of a number; write 'up to 30', 'above 30, up to 45', 'above 45', "
        f"'is -7' or '{MISSING}'"
    )
