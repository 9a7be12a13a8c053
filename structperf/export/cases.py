"""A model's expressions as operations of SQL: cells are converted, and tables are looked up.

A table of a few bins, such as a scorecard's, becomes one CASE that a person can read. For a larger
one, the column is binned once, by bisection, and its slot then indexes each table that has it.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, reduce
from itertools import chain
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.export import spelling
from structperf.export.dialects import Dialect
from structperf.model import cells
from structperf.model.expressions import Column, Op, Value
from structperf.model.fields import Field
from structperf.model.terms import Axis, Linear, Output, Term

Branch = tuple[Any, Any]  # a condition, and the result if it is the first that holds

_MAX_BRANCHES = 12  # of a CASE that is tried one by one
# Longer whole numbers are identifiers, of which two may be the same double.
_MAX_DIGITS = 15
# e to this power is 1e-304, which can still be multiplied by a small weight.
_MIN_EXPONENT = -700.0
_GAPS = tuple(sorted(cells.MISSING))


def case(branches: Sequence[Branch], otherwise: Any = None) -> Any:
    return Op("case", *chain.from_iterable(branches), otherwise) if branches else otherwise


class Cases:
    """Rewrites expressions over a model's columns for a database.

    Among the operands of what it returns, a float is a double, an int an integer, a tuple a list,
    and None is NULL.
    """

    def __init__(self, fields: Mapping[int, Field], dialect: Dialect) -> None:
        self._fields, self._dialect = fields, dialect
        self._done: dict[Hashable, Any] = {}
        self.cell = cache(lambda name: Op("cell", name))
        self.parts = cache(self._parts)
        self._normalised = cache(self._normalise)
        self._numbered = cache(self._number_in)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, bool | np.bool_):
            return Op("always" if value else "never")
        if not isinstance(value, Value):
            return float(value)
        if value not in self._done:
            self._done[value] = self._rewritten(value)
        return self._done[value]

    def typed(self, value: Any) -> Any:
        """Return a double that stays one without another beside it."""
        is_decimal = isinstance(value, float) and self._dialect.has_decimal_literals
        return Op("double", value) if is_decimal or value is None or value != value else value

    def _rewritten(self, value: Value) -> Any:
        if isinstance(value, Column):
            return self._number(self._fields[value.place])
        if isinstance(value, Output):
            return self._sum(value)
        assert isinstance(value, Op)
        args = list(map(self, value.args))
        if value.name == "where":
            return self._choice([(args[0], args[1])], args[2])
        if value.name == "indicator":
            return Op("double", Op("integer", *args))
        if value.name == "exp" and self._dialect.fails_on_underflow:
            return case([(Op("gt", _MIN_EXPONENT, args[0]), 0.0)], Op("exp", *args))
        return Op(value.name, *args)

    def _sum(self, output: Output) -> Any:
        k = output.place
        parts = [part for term in output.sum.terms for part in self.parts(term, k)]
        if (intercept := float(output.sum.intercept[k])) or not parts:
            parts.insert(0, intercept)
        if not any(isinstance(part, Op) for part in parts):
            return self.typed(sum(parts))
        return Op("sum", *parts) if len(parts) > 1 else parts[0]

    def _parts(self, term: Linear | Term, k: int) -> list[Any]:
        """Return what a table adds to an output, or what each input in use of a block does."""
        if isinstance(term, Term):
            return [self._table(term, term.values[..., k])]
        # A slope of 0 for this output stays, so that a row has all its scores or none.
        used, inputs = np.flatnonzero(term.coef.any(axis=0)).tolist(), term.operands
        return [self(inputs[j] * float(term.coef[k, j])) for j in used]

    def _choice(self, branches: Sequence[Branch], otherwise: Any) -> Any:
        """Return a CASE of doubles."""
        results = [otherwise, *(result for _, result in branches)]
        if branches and not any(isinstance(result, Op) for result in results):
            otherwise = self.typed(otherwise)
        return case(branches, otherwise)

    # Tables.

    def _table(self, term: Term, values: Floats) -> Any:
        if len(term.axes) == 1:
            branches, otherwise = self._branches(term.axes[0], values.tolist())
            is_card = bool(np.all(values % 1 == 0))
            if len(branches) <= _MAX_BRANCHES * (3 if is_card else 1):
                return self._choice(branches, otherwise)
        place = self.slot(term.axes[0])
        for axis in term.axes[1:]:
            place = Op("add", Op("mul", place, axis.size), self.slot(axis))
        listed = values.ravel().tolist()
        if "element" in self._dialect.templates:
            return Op("element", place, tuple(listed))
        return _find(place, dict(enumerate(listed)))

    def _branches(self, axis: Axis, values: list[Any]) -> tuple[list[Branch], Any]:
        """Return a condition for each run of bins, or set of categories, that has one value."""
        missing, otherwise = values[-1], values[-2 - len(axis.special_values)]
        if axis.edges is None:
            cell, comparisons = self._comparisons(axis)
        else:
            cell = self(axis.value)
            comparisons = [(cell, _special_slots(axis))]
        # A missing value fails every comparison, and so needs a test only if it differs.
        branches = [] if _same(missing, otherwise) else [(Op("missing", cell), missing)]
        for operand, slots in comparisons:
            groups: dict[str, list[Any]] = {}
            for key, slot in slots.items():
                is_blank = isinstance(key, str) and not key.strip() and slot < axis.size - 1
                if axis.edges is not None or is_blank or not _same(values[slot], otherwise):
                    groups.setdefault(repr(values[slot]), []).append(key)
            for keys in groups.values():
                branches.append((Op("in", operand, tuple(keys)), values[slots[keys[0]]]))
        for at, edge in enumerate(() if axis.edges is None else axis.edges.tolist()):
            if not _same(values[at], values[at + 1]):
                branches.append((Op("le", cell, edge), values[at]))
        return branches, otherwise

    def slot(self, axis: Axis) -> Op:
        """Return the integer that :meth:`Axis.locate` does."""
        if axis.key in self._done:
            return self._done[axis.key]
        if axis.edges is None:
            cell, comparisons = self._comparisons(axis)
            found = [self._look_up(*one) for one in comparisons if one[1]]
            branches, slot = [], _first([*found, axis.size - 2])
        else:
            cell, edges = self(axis.value), axis.edges.tolist()
            branches = [(Op("eq", cell, code), at) for code, at in _special_slots(axis).items()]
            if "bucket" in self._dialect.templates and edges:
                # Its buckets are closed below and ours above, so it counts from the other end.
                mirrored = tuple(-edge for edge in edges[::-1])
                slot = Op("sub", len(edges), Op("bucket", Op("neg", cell), mirrored))
            else:
                slot = _bisect(cell, edges, range(len(edges) + 1))
        branches.insert(0, (Op("missing", cell), axis.size - 1))
        return self._done.setdefault(axis.key, Op("step", case(branches, slot)))

    def _look_up(self, operand: Op, slots: dict[Any, int]) -> Op:
        if "entry" not in self._dialect.templates or len(slots) <= _MAX_BRANCHES:
            return _find(operand, slots)
        if isinstance(next(iter(slots)), float):
            operand = Op("text", operand)
            slots = {repr(key).removesuffix(".0"): slot for key, slot in slots.items()}
        return Op("entry", operand, json.dumps(slots, ensure_ascii=False))

    # Categories.

    def _comparisons(self, axis: Axis) -> tuple[Any, list[tuple[Any, dict[Any, int]]]]:
        """Return what is NULL if the value is, and what to compare with which keys, in order."""
        assert axis.categories is not None
        if not isinstance(axis.column, int) or not self._fields[axis.column].is_coded:
            value = self(axis.value)
            return value, [(value, {float(key): at for at, key in enumerate(axis.categories)})]
        place = axis.column
        found: list[tuple[Op, dict[Any, int]]] = []
        for matching, keys in spelling.keys_of(self._fields[place], axis):
            texts: dict[str, int] = {}
            numbers: dict[float, int] = {}
            long_numbers: dict[float, int] = {}
            for key, slot in keys.items():
                is_number = matching in ("folded", "typed") and spelling.NUMBER.fullmatch(key)
                if is_number and len(key) <= _MAX_DIGITS:
                    numbers[float(key)] = slot
                    continue
                if is_number:  # of those that round to one double, a double is none
                    other = axis.size - 2
                    is_clear = long_numbers.get(float(key), slot) == slot
                    long_numbers[float(key)] = slot if is_clear else other
                if "\0" not in key or self._dialect.holds_nul:
                    texts[key] = slot
            if long_numbers:  # which are compared as text, so with their leading zeros too
                spelt = (str(one).strip() for one in self._fields[place].categories)
                texts |= {one: texts[key] for one in spelt if (key := cells.key(one)) in texts}
            found.append((self._normalised(place, matching), texts))
            found.append((self._numbered(place, matching, False), numbers))
            found.append((self._numbered(place, matching, True), long_numbers))
        return self.cell(self._fields[place].name), found

    def _number_in(self, place: int, matching: str, only_rounded: bool) -> Op:
        text = self._normalised(place, matching)
        number = Op("decimal", text, self.cell(self._fields[place].name))
        return case([(Op("is_float", text), number)]) if only_rounded else number

    def _normalise(self, place: int, matching: str) -> Op:
        field = self._fields[place]
        cell = self.cell(field.name)
        text = Op("text", cell)
        if matching == "trimmed":
            text = Op("strip", text, spelling.SPACES, "|".join(spelling.SPACES))
        elif matching == "typed":
            is_text = Op("is_text", cell)
            text = case([(is_text, None)], Op("lower", text))
        elif matching == "folded":
            text = self._folded(text, spelling.folded_keys(field))
        return Op("step", Op("bytes", text))

    def _folded(self, text: Op, keys: Sequence[str]) -> Op:
        """Return :func:`cells.key` of text, as far as is needed to tell it for one of the keys."""
        # What LOWER does past ASCII depends on the database and its locale.
        changes: list[tuple[str, ...]] = [*spelling.letters(keys).items()]
        if accents := spelling.accents(keys):
            changes += [(), *accents.items()]
        changes += [(space, " ") for space in spelling.SPACES[1:]]
        for at in range(0, len(changes), self._dialect.max_nesting):
            changed = text
            for change in changes[at : at + self._dialect.max_nesting]:
                changed = Op("replace" if change else "lower", changed, *change)
            text = case([(Op("is_unusual", text), changed)], text)
        text = Op("lower", Op("trim", text))
        for _ in range(3 * any(" " in key for key in keys)):  # which joins up to eight spaces
            text = Op("replace", text, "  ", " ")
        return text

    # Numbers.

    def _number(self, field: Field) -> Op:
        """Read a number, a flag or a date. Text that is none, nor a missing value, is an error."""
        cell = self.cell(field.name)

        # Each use has an operation of its own, as a shared one would be computed for every row.
        def text() -> Op:
            return Op("text", cell)

        def word() -> Op:
            return Op("lower", Op("trim", text()))

        def message(kind: str) -> Op:
            return Op("concat", f"not a {kind} in {field.name}: ", text())

        if field.kind == "date":
            date = Op("trim", Op("replace", text(), "UTC", ""))
            found = [Op("decimal", date, cell), Op("seconds", date, cell)]
            seconds = _first([*found, Op("error", message("date"))])
            is_gap = Op("in", Op("fill", word(), ""), (*_GAPS, "nat"))
            return Op("step", case([(is_gap, None)], seconds))
        is_gap = Op("in", word(), _GAPS)
        if field.kind != "flag" and (self._dialect.casts_flags or not _may_be_flag(field)):
            return Op("step", Op("number", cell, is_gap, message("number")))
        source = cell if self._dialect.casts_flags else text()
        number = Op("number", source, is_gap, message("number"))
        return Op("step", Op("switch", word(), "true", 1.0, "false", 0.0, number))


def _may_be_flag(field: Field) -> bool:
    """Whether training had only 0 and 1, for all that is known."""
    profile = field.profile
    return profile is None or (profile.low, profile.high, len(profile.edges)) == (0, 1, 1)


def _special_slots(axis: Axis) -> dict[float, int]:
    first = axis.size - 1 - len(axis.special_values)
    return {float(code): slot for slot, code in enumerate(axis.special_values, first)}


def _first(values: Sequence[Any]) -> Any:
    """Return the first value that is not NULL."""
    return reduce(lambda later, value: Op("fill", value, later), values[::-1])


def _bisect(x: Any, edges: Sequence[Any], results: Sequence[Any]) -> Any:
    """Return ``results[i]`` for the first edge i that x is at most, or else the last result."""
    step = -(-len(results) // _MAX_BRANCHES)
    if step > 1:
        step = max(step, round(len(results) ** 0.5) if step < _MAX_BRANCHES else 0)
        starts = range(0, len(results), step)
        results = [_bisect(x, edges[at : at + step - 1], results[at : at + step]) for at in starts]
        edges = edges[step - 1 :: step]
    pairs = zip(edges, results[:-1], strict=False)
    return case([(Op("le", x, edge), result) for edge, result in pairs], results[-1])


def _find(x: Any, results: dict[Any, Any]) -> Any:
    """Return the result under the key that x equals, or NULL."""
    keys = sorted(results)
    runs = [keys[at : at + _MAX_BRANCHES] for at in range(0, len(keys), _MAX_BRANCHES)]
    leaves = [
        Op("switch", x, *chain.from_iterable((key, results[key]) for key in run), None)
        for run in runs
    ]
    return _bisect(x, [run[-1] for run in runs[:-1]], leaves)


def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)
