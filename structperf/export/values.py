"""The form between a model and its export: formulas of one row's cells.

A missing number passes through every formula, as NULL does in SQL and NaN in ONNX. Arithmetic is
kept in the model's own order, so that it rounds in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from structperf._typing import Floats


class Value:
    """One number, or one truth, for each row. Two values are equal only if they are one object."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these operators

    def __add__(self, other: Number) -> Value:
        return self if _is(other, 0) else Op("add", self, other)

    def __sub__(self, other: Number) -> Value:
        return self if _is(other, 0) else Op("sub", self, other)

    def __mul__(self, other: Number) -> Value:
        return self if _is(other, 1) else Op("mul", self, other)

    def __truediv__(self, other: Number) -> Value:
        return self if _is(other, 1) else Op("div", self, other)

    def __rsub__(self, other: float) -> Value:
        return Op("sub", other, self)

    def __rtruediv__(self, other: float) -> Value:
        return Op("div", other, self)

    def __neg__(self) -> Value:
        return Op("neg", self)

    def __gt__(self, other: Number) -> Value:
        return Op("gt", self, other)

    def __ge__(self, other: Number) -> Value:
        return Op("ge", self, other)

    def __lt__(self, other: Number) -> Value:
        return Op("gt", other, self)

    def __le__(self, other: Number) -> Value:
        return Op("ge", other, self)

    __radd__, __rmul__ = __add__, __mul__


Number: TypeAlias = Any  # a Value, or a float that is the same in every row


def _is(value: Number, constant: float) -> bool:
    return not isinstance(value, Value) and value == constant


class Op(Value):
    """A named operation: the operators above, "eq", and those of the functions below."""

    def __init__(self, name: str, *args: Any) -> None:
        self.name, self.args = name, args


@dataclass(frozen=True, eq=False)
class Column(Value):
    """A column of the input. As a value it is read as a number."""

    name: str
    place: int | None = None  # in the model's X; None for a column that comes beside X
    holds_text: bool = False
    gaps: tuple[str, ...] = ()  # the words, in lower case, that stand for a missing number


@dataclass(frozen=True, eq=False)
class Bins:
    """Slot i holds the numbers above i of the ascending ``edges``, and the last a missing one."""

    value: Value
    edges: Floats

    @property
    def size(self) -> int:
        return self.edges.size + 2


@dataclass(frozen=True, eq=False)
class Categories:
    """A slot for each of ``keys``, then one for any other value, then one for a missing value.

    Text is compared exactly, without the space around it, or as the command line folds it.
    """

    value: Value
    keys: Sequence[Any]
    matching: Literal["exact", "trimmed", "folded"] = "exact"

    @property
    def size(self) -> int:
        return len(self.keys) + 2

    @property
    def holds_text(self) -> bool:
        return isinstance(self.value, Column) and self.value.holds_text


Axis: TypeAlias = Bins | Categories


@dataclass(frozen=True, eq=False)
class Line:
    """A value times a slope for each output."""

    value: Value
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """``values`` has a dimension for each axis, then one for the outputs. NaN means no score."""

    axes: tuple[Axis, ...]
    values: Floats
    importance: float | None = None  # its mean size on the training rows, where that is known


@dataclass(frozen=True, eq=False)
class Sum:
    """A linear or additive model."""

    intercept: Floats
    lines: Sequence[Line] = ()
    tables: Sequence[Table] = ()

    def __neg__(self) -> Sum:
        lines = [replace(line, slopes=-line.slopes) for line in self.lines]
        tables = [replace(table, values=-table.values) for table in self.tables]
        return Sum(-self.intercept, lines, tables)

    def outputs(self) -> list[Value]:
        return [Output(self, k) for k in range(self.intercept.size)]


@dataclass(frozen=True, eq=False)
class Output(Value):
    """One of the outputs of a sum."""

    sum: Sum
    place: int


def look_up(axis: Axis, *columns: Floats) -> list[Value]:
    """Return, for each of the ``columns``, its entry at the row's slot."""
    return Sum(np.zeros(len(columns)), tables=[Table((axis,), np.column_stack(columns))]).outputs()


def where(condition: Value | bool, then: Number, otherwise: Number) -> Number:
    """Choose by row. A missing condition gives ``otherwise``, and only the chosen side may fail."""
    if isinstance(condition, Value):
        return Op("where", condition, then, otherwise)
    return then if condition else otherwise


def equal(value: Number, constant: float) -> Value | bool:
    return Op("eq", value, constant) if isinstance(value, Value) else value == constant


def filled(value: Number, fill: float) -> Number:
    """Return the value, or ``fill`` where it is missing."""
    if isinstance(value, Value):
        return Op("fill", value, fill)
    return fill if math.isnan(value) else value


def indicator(condition: Value | bool) -> Number:
    """Return 1 where the condition holds, else 0."""
    return Op("indicator", condition) if isinstance(condition, Value) else float(condition)


def function(name: Literal["abs", "exp", "log", "sqrt"], value: Number) -> Number:
    return Op(name, value) if isinstance(value, Value) else float(getattr(np, name)(value))


def total(values: Sequence[Number]) -> Number:
    return _of_many("sum", values, np.sum)


def largest(values: Sequence[Number]) -> Number:
    """Return the largest. If some are missing, so may be the result, or it may not."""
    return _of_many("max", values, np.max)


def _of_many(name: str, values: Sequence[Number], of_floats: Any) -> Number:
    if len(values) > 1 and any(isinstance(value, Value) for value in values):
        return Op(name, *values)
    return values[0] if len(values) == 1 else float(of_floats(values))


def clipped(value: Number, low: float, high: float) -> Number:
    below = where(value > high, high, value) if high < math.inf else value
    return where(value < low, low, below) if low > -math.inf else below


def expm1(value: Number) -> Number:
    # Near 0 the difference would lose its digits, and two terms of the series are enough.
    is_small = function("abs", value) < 1e-6
    return where(is_small, value * (1 + value / 2), function("exp", value) - 1)


def sigmoid(value: Number) -> Number:
    # Below this the exponential overflows, which some databases take for an error.
    return where(value < -709.78, 0.0, 1 / (1 + function("exp", -value)))


def softmax(values: Sequence[Number]) -> list[Number]:
    highest = largest(values)
    return normalised([function("exp", value - highest) for value in values])


def normalised(values: Sequence[Number]) -> list[Number]:
    whole = total(values)
    return [value / whole for value in values]
