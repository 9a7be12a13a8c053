"""Expressions of one row's cells. NumPy evaluates them, and the exports translate them.

A missing number passes through every operation, as NULL does in SQL and NaN in ONNX. Arithmetic is
kept in the order in which it was written, so that it rounds alike on every route.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from structperf._typing import Matrix


class Batch:
    """Some rows, with what has been computed of them, so that a shared value is computed once.

    ``columns`` are read by the model's schema. An opaque scorer may get ``X`` as it was given.
    """

    def __init__(self, columns: Any, X: Matrix = None) -> None:
        self.columns, self.X = columns, X
        self.known: dict[Any, Any] = {}

    @property
    def n_rows(self) -> int:
        if self.columns is None:
            return int(self.X.shape[0] if hasattr(self.X, "shape") else len(self.X))
        return int(self.columns.n_rows)

    def __call__(self, value: Number) -> Any:
        """Return a value in each row, or a constant as it is."""
        if not isinstance(value, Value):
            return value
        if value not in self.known:
            self.known[value] = value.evaluate(self)
        return self.known[value]


class Value:
    """One number, or one truth value, for each row."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these operators

    @property
    def operands(self) -> Iterable[Value]:
        """The values that this one is computed from."""
        return ()

    def evaluate(self, batch: Batch) -> Any:
        raise NotImplementedError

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

OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "where": np.where,
    "fill": lambda value, fill: np.where(np.isnan(value), fill, value),
    "indicator": lambda condition: np.asarray(condition, dtype=np.float64),
    "sum": lambda *values: reduce(np.add, values),
    "max": lambda *values: reduce(np.maximum, values),
}


class Op(Value):
    """One of the ``OPERATIONS``. Two are equal only if they are one object."""

    def __init__(self, name: str, *args: Any) -> None:
        self.name, self.args = name, args

    @property
    def operands(self) -> list[Value]:
        return [arg for arg in self.args if isinstance(arg, Value)]

    def evaluate(self, batch: Batch) -> Any:
        args = list(map(batch, self.args))
        with np.errstate(all="ignore"):  # both sides of a "where" are computed
            return OPERATIONS[self.name](*args)


@dataclass(frozen=True)
class Column(Value):
    """The column at a place in the schema."""

    place: int

    def evaluate(self, batch: Batch) -> Any:
        return batch.columns[self.place]


def places_of(values: Iterable[Value]) -> tuple[int, ...]:
    """Return the places of the columns that some values read, in order of appearance."""
    seen: dict[Value, None] = {}
    waiting = list(values)[::-1]
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen[value] = None
            waiting += list(value.operands)[::-1]
    return tuple(value.place for value in seen if isinstance(value, Column))


def _is(value: Number, constant: float) -> bool:
    return not isinstance(value, Value) and value == constant


def where(condition: Value | bool, then: Number, otherwise: Number) -> Number:
    """Choose by row. A missing condition gives ``otherwise``, and only the chosen side may fail."""
    if isinstance(condition, Value):
        return Op("where", condition, then, otherwise)
    return then if condition else otherwise


def equal(value: Number, constant: float) -> Value | bool:
    return Op("eq", value, constant) if isinstance(value, Value) else value == constant


def ratio(numerator: int, denominator: int) -> Value:
    """Return the ratio of the columns at two places; it is missing where the second is 0."""
    below = Column(denominator)
    return Op("div", Column(numerator), where(equal(below, 0.0), np.nan, below))


def difference(first: int, second: int) -> Value:
    """Return the column at one place less that at another."""
    return Column(first) - Column(second)


def filled(value: Number, fill: float) -> Number:
    """Return the value, or ``fill`` where it is missing."""
    if isinstance(value, Value):
        return Op("fill", value, fill)
    return fill if math.isnan(value) else value


def indicator(condition: Value | bool) -> Number:
    """Return 1 where the condition holds, else 0."""
    return Op("indicator", condition) if isinstance(condition, Value) else float(condition)


def function(name: Literal["abs", "exp", "log", "sqrt"], value: Number) -> Number:
    return Op(name, value) if isinstance(value, Value) else float(OPERATIONS[name](value))


def total(values: Sequence[Number]) -> Number:
    return _reduced("sum", values)


def largest(values: Sequence[Number]) -> Number:
    """Return the largest. If some are missing, so may be the result, or it may not."""
    return _reduced("max", values)


def _reduced(name: str, values: Sequence[Number]) -> Number:
    if len(values) > 1 and any(isinstance(value, Value) for value in values):
        return Op(name, *values)
    return values[0] if len(values) == 1 else float(OPERATIONS[name](*values))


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


_SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "/", "gt": ">", "ge": ">=", "eq": "="}
# A longer formula is not read by anyone, so it is named by its columns.
_MAX_DEPTH, _MAX_NAMED_COLUMNS = 3, 4


def name_of(value: Value, names: Sequence[str]) -> str:
    """Return a column's name, or a formula such as "debt / income"."""
    if (text := _formula(value, names, 0)) is not None:
        return text
    columns = [names[place] for place in places_of([value])]
    more = len(columns) - _MAX_NAMED_COLUMNS
    listed = ", ".join(columns[:_MAX_NAMED_COLUMNS]) + f" and {more} more" * (more > 0)
    return f"a curve of {listed}"


def _formula(value: Number, names: Sequence[str], depth: int) -> str | None:
    if isinstance(value, Column):
        return names[value.place]
    if not isinstance(value, Value):
        return f"{value:.6g}"
    if not isinstance(value, Op) or depth > _MAX_DEPTH:
        return None
    if value.name == "where":  # unless it only keeps to a function's domain, it has no short form
        is_guard = not isinstance(value.args[1], Value) and math.isnan(value.args[1])
        return _formula(value.args[2], names, depth) if is_guard else None
    texts = [_formula(arg, names, depth + 1) for arg in value.args]
    if None in texts:
        return None
    if value.name not in _SIGNS:
        return f"{value.name}({', '.join(map(str, texts))})"
    left, right = (
        f"({text})" if isinstance(arg, Op) and arg.name in _SIGNS else text
        for arg, text in zip(value.args, texts, strict=True)
    )
    return f"{left} {_SIGNS[value.name]} {right}"


def affine_form(value: Value) -> tuple[float, float, Value]:
    """Return a, b and x, where the value is a·x + b and a is above 0."""
    if not isinstance(value, Op) or len(value.operands) != 1:
        return 1.0, 0.0, value
    match value.name, value.args:
        case "add", (Value() as inner, constant):
            factor, shift = 1.0, constant
        case "sub", (Value() as inner, constant):
            factor, shift = 1.0, -constant
        case "mul", (Value() as inner, constant) if constant > 0:
            factor, shift = constant, 0.0
        case "div", (Value() as inner, constant) if constant > 0:
            factor, shift = 1 / constant, 0.0
        case "fill", (Op() as inner, constant):  # a scaler before the imputer
            a, b, core = affine_form(inner)
            return a, b, Op("fill", core, (constant - b) / a)
        case _:
            return 1.0, 0.0, value
    a, b, core = affine_form(inner)
    return float(factor * a), float(factor * b + shift), core


def unfilled(value: Value) -> tuple[Value, float | None]:
    """Return a value without its imputation, and what stands in for a missing one, if anything."""
    if isinstance(value, Op) and value.name == "fill":
        return value.args[0], float(value.args[1])
    return value, None
