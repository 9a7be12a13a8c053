"""A model's formulas in the operations of SQL: tables become CASE, and cells are converted."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.export import spelling
from structperf.export.values import Axis, Bins, Categories, Column, Op, Output, Value, total, where

# SQLite's parser gives up on calls that are nested about 25 deep.
_NESTED = 8
# DuckDB reads a column of these words as booleans, and SQLite stores booleans as 1 and 0.
_TRUTHS = {1.0: ("true", "yes", "t", "y"), 0.0: ("false", "no", "f", "n")}
# Longer whole numbers are identifiers, of which two may be the same double.
_DIGITS = 15
# e to this power is 1e-304, which can still be multiplied by a small weight.
_LEAST_POWER = -700.0


class Cases:
    """Rewrites formulas for a database.

    ``ascii_only`` says that it lowers only ASCII letters, and ``fails_on_underflow`` that it raises
    an error where a result is too small for a double.
    """

    def __init__(self, ascii_only: bool, fails_on_underflow: bool) -> None:
        self._ascii_only, self._fails_on_underflow = ascii_only, fails_on_underflow
        self._done: dict[Value, Any] = {}
        self.cell = cache(lambda name: Op("cell", name))
        self._number = cache(self._as_number)
        self._compared = cache(self._compare)
        self._text = cache(self._normalise)

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, Value):
            return value
        if value not in self._done:
            self._done[value] = self._rewritten(value)
        return self._done[value]

    def _rewritten(self, value: Value) -> Any:
        if isinstance(value, Column):
            return self._number(value.name, value.gaps)
        if isinstance(value, Op) and value.name == "exp" and self._fails_on_underflow:
            power = self(value.args[0])
            return where(power < _LEAST_POWER, 0.0, Op("exp", power))
        if isinstance(value, Op):
            return Op(value.name, *map(self, value.args))
        assert isinstance(value, Output)
        model, k = value.sum, value.place
        # A slope of 0 stays, so that a row that lacks the value has none of the scores.
        parts = [Op("mul", line.slopes[k], self(line.value)) for line in model.lines]
        parts += [self._table(table.axes, table.values[..., k]) for table in model.tables]
        return total([model.intercept[k], *parts] if model.intercept[k] or not parts else parts)

    def _as_number(self, name: str, gaps: tuple[str, ...]) -> Op:
        return Op("number", self.cell(name), *gaps)

    def _table(self, axes: tuple[Axis, ...], values: Floats) -> Any:
        if not axes:
            return float(values)
        axis = axes[0]
        branches = self._bins(axis, values) if isinstance(axis, Bins) else self._keys(axis, values)
        *tested, (_, rest) = branches
        if not tested:
            return self._table(axes[1:], rest)
        pairs = [x for test, found in tested for x in (test, self._table(axes[1:], found))]
        return Op("case", *pairs, self._table(axes[1:], rest))

    def _bins(self, axis: Bins, values: Floats) -> list[tuple[Any, Floats]]:
        x, last = self(axis.value), values[-2]
        # A missing value fails every comparison, and so needs a test only if it differs.
        branches = [] if _same(values[-1], last) else [(Op("missing", x), values[-1])]
        for at, edge in enumerate(axis.edges):
            if not _same(values[at], values[at + 1]):
                branches.append((Op("le", x, edge), values[at]))
        return [*branches, (None, last)]

    def _keys(self, axis: Categories, values: Floats) -> list[tuple[Any, Floats]]:
        cell, comparisons = self._compared(axis)
        other = values[-2]
        branches = [] if _same(values[-1], other) else [(Op("missing", cell), values[-1])]
        for operand, slots in comparisons:
            groups: dict[bytes, list[Any]] = {}
            for key, slot in slots.items():
                if not _same(values[slot], other):
                    groups.setdefault(values[slot].tobytes(), []).append(key)
            branches += [(Op("in", operand, *k), values[slots[k[0]]]) for k in groups.values()]
        return [*branches, (None, other)]

    def _compare(self, axis: Categories) -> tuple[Any, list[tuple[Any, dict[Any, int]]]]:
        """Return what is missing if the cell is, and what to compare with which keys."""
        slots = {key: at for at, key in reversed(list(enumerate(axis.keys)))}
        slots = dict(reversed(slots.items()))
        if not (isinstance(axis.value, Column) and axis.holds_text):
            return self(axis.value), [(self(axis.value), {float(k): at for k, at in slots.items()})]
        cell, texts = self.cell(axis.value.name), {str(key): at for key, at in slots.items()}
        folded = tuple(texts) if axis.matching == "folded" else None
        text = self._text(cell, axis.matching != "exact", folded)
        # The database may have taken the column for numbers or booleans, and lost the spelling.
        spelt = [key for key in texts if spelling.NUMBER.fullmatch(key) and len(key) <= _DIGITS]
        numbers = {float(key): texts[key] for key in spelt}
        if numbers and folded:
            return text, [(text, texts), (Op("parse", text), numbers)]
        if len(numbers) < len(spelt):  # 250.1 and 250.10 cannot be told apart by value
            values = [float(key) for key in spelt]
            numbers = {x: at for x, at in numbers.items() if values.count(x) == 1}
        for number, words in _TRUTHS.items():
            if len(found := [at for key, at in texts.items() if key.lower() in words]) == 1:
                numbers.setdefault(number, found[0])
        return text, [(text, texts), (Op("typed", cell), numbers)]

    def _normalise(self, cell: Op, trims: bool, keys: tuple[str, ...] | None) -> Op:
        text = Op("text", cell)
        text = Op("trim", text) if trims else text
        if keys is None:
            return text
        changes: list[tuple[str, ...]] = [
            (old, new)
            for old, new in spelling.letters(keys).items()
            if self._ascii_only or new != old.lower() or len(new) > 1
        ]
        changes += [(), *spelling.accents(keys).items()]
        if any(" " in key for key in keys):  # three halvings join up to eight spaces
            changes += [(space, " ") for space in spelling.SPACES[1:]] + 3 * [("  ", " ")]
        for depth, change in enumerate(changes, 1):
            text = Op("replace" if change else "lower", text, *change)
            text = text if depth % _NESTED or depth == len(changes) else Op("step", text)
        return text


def _same(a: Floats, b: Floats) -> bool:
    return a.tobytes() == b.tobytes() or bool(np.all(a == b))
