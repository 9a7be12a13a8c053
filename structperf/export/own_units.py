"""A model's terms over its columns' own values, with the scaling and the coding undone."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats
from structperf.data.cells import COMMON_MISSING
from structperf.export.values import Axis, Bins, Categories, Column, Op, Output, Sum, Table, Value

_SIGNS = {"add": "+", "sub": "-", "mul": "×", "div": "/", "gt": ">", "ge": ">=", "eq": "="}
# A longer formula is not read by anyone, so it is named by its columns.
_LONGEST_FORMULA = 70


@dataclass(frozen=True)
class Slope:
    """Each unit of a column, or of a formula of columns, adds ``slopes`` to the outputs.

    ``step`` is the number of units that the model's scaling takes as one. ``fill`` stands in for a
    missing value.
    """

    value: Value
    slopes: Floats
    step: float
    fill: float | None

    @property
    def name(self) -> str:
        return _name(self.value)

    @property
    def size(self) -> float:
        return float(np.abs(self.slopes).mean() * self.step)


@dataclass(frozen=True)
class Shape:
    """A table of what is added, over a column or a pair. Its axes are over plain columns."""

    axes: tuple[Axis, ...]
    values: Floats
    size: float

    @property
    def columns(self) -> list[str]:
        return [_name(axis.value) for axis in self.axes]

    @property
    def name(self) -> str:
        return " & ".join(self.columns)


def in_own_units(sums: dict[Any, Sum], n_labels: int) -> tuple[Floats, list[Slope | Shape]]:
    """Return the intercepts and the terms, the largest first.

    ``sums`` is one model of all outputs, under None, or one for each of some of ``n_labels``.
    """
    mixes = {
        label: np.eye(one.intercept.size) if label is None else np.eye(1, n_labels, label)
        for label, one in sums.items()
    }
    intercept: Any = np.zeros(n_labels if None not in sums else sums[None].intercept.size)
    merged: dict[Hashable, Any] = {}
    for part in (part for label, one in sums.items() for part in _parts(one, mixes[label])):
        if isinstance(part, Slope):
            known = merged.get(key := (part.value, part.fill))
            merged[key] = replace(known, slopes=known.slopes + part.slopes) if known else part
        elif isinstance(part, Shape):
            known = merged.get(same := (part.name, *map(_slots_of, part.axes)))
            merged[same] = (
                Shape(part.axes, known.values + part.values, known.size + part.size)
                if known
                else part
            )
        else:
            intercept = intercept + part
    return intercept, sorted(merged.values(), key=lambda term: -term.size)


def _parts(model: Sum, mix: Floats) -> Iterator[Floats | Slope | Shape]:
    """Yield the constants and the terms of ``model``'s outputs times the matrix ``mix``."""
    yield model.intercept @ mix
    for line in model.lines:
        (factor, shift, core), slopes = _unscaled(line.value), line.slopes @ mix
        yield shift * slopes
        if isinstance(core, Output):
            one = np.eye(core.sum.intercept.size)[core.place]
            yield from _parts(core.sum, np.outer(one, factor * slopes))
        elif (step := _as_step(core)) is not None:
            yield _shape(Table((step,), np.outer([0, 1, np.nan], factor * line.slopes)), mix)
        elif factor:
            core, fill = _unfilled(core)
            yield Slope(core, factor * slopes, 1 / abs(factor), fill)
    for table in model.tables:
        yield _shape(table, mix)


def _as_step(value: Value) -> Bins | None:
    """Return the two bins of a value that is 1 above some number, and 0 up to it."""
    match value:
        case Op(name="indicator", args=(Op(name="gt", args=(Value() as x, edge)),)):
            return None if isinstance(edge, Value) else Bins(x, np.array([edge], dtype=np.float64))
    return None


def _unscaled(value: Value) -> tuple[float, float, Value]:
    """Return a, b and x, where the value is a·x + b."""
    if not isinstance(value, Op) or sum(isinstance(arg, Value) for arg in value.args) != 1:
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
            a, b, core = _unscaled(inner)
            return (a, b, Op("fill", core, (constant - b) / a))
        case _:
            return 1.0, 0.0, value
    a, b, core = _unscaled(inner)
    return float(factor * a), float(factor * b + shift), core


def _unfilled(value: Value) -> tuple[Value, float | None]:
    is_filled = isinstance(value, Op) and value.name == "fill"
    return (value.args[0], float(value.args[1])) if is_filled else (value, None)  # type: ignore[attr-defined]


def _shape(table: Table, mix: Floats) -> Shape:
    values, axes = table.values @ mix, []
    for at, axis in enumerate(table.axes):
        own, slots = _own_axis(axis)
        values = values.take(slots, axis=at)
        own, slots = _without_repeats(own, np.moveaxis(values, at, 0))
        values = values.take(slots, axis=at)
        axes.append(own)
    known = values[np.isfinite(values)]
    spread = float(np.abs(known).mean()) if known.size else 0.0
    return Shape(tuple(axes), values, spread if table.importance is None else table.importance)


def _own_axis(axis: Axis) -> tuple[Axis, Any]:
    """Return an axis over the unscaled column, and for each of its slots the slot of ``axis``."""
    factor, shift, core = _unscaled(axis.value)
    inner = core.sum if isinstance(core, Output) else None
    if inner and not inner.lines and [len(table.axes) for table in inner.tables] == [1]:
        assert isinstance(core, Output)
        codes = (inner.tables[0].values + inner.intercept)[:, core.place]
        own, slots = _own_axis(inner.tables[0].axes[0])
        return own, _located(axis, factor * codes + shift)[slots]
    (core, fill), slots = _unfilled(core), np.arange(axis.size)
    if fill is not None:
        slots[-1] = _located(axis, np.array([factor * fill + shift]))[0]
    if isinstance(axis, Bins):
        return Bins(core, (axis.edges - shift) / factor), slots
    keys = axis.keys if (factor, shift) == (1, 0) else [(key - shift) / factor for key in axis.keys]
    return replace(axis, value=core, keys=keys), slots


def _located(axis: Axis, values: Floats) -> Any:
    if isinstance(axis, Bins):
        slots = np.searchsorted(axis.edges, values)
    else:
        slots = pd.Index(axis.keys, dtype=np.float64).get_indexer(values)
    return np.where(np.isnan(values), axis.size - 1, np.where(slots < 0, axis.size - 2, slots))


def _without_repeats(axis: Axis, values: Floats) -> tuple[Axis, list[int]]:
    """Join neighbouring bins that add the same, and drop the spellings of a missing value."""

    def same(i: int, j: int) -> bool:
        return np.array_equal(values[i], values[j], equal_nan=True)

    if isinstance(axis, Bins):
        kept = [at for at in range(axis.edges.size) if not same(at, at + 1)]
        own: Axis = Bins(axis.value, axis.edges[kept])
    else:
        kept = [at for at, k in enumerate(axis.keys) if not (k in COMMON_MISSING and same(at, -1))]
        own = Categories(axis.value, [axis.keys[at] for at in kept])
    return own, [*kept, axis.size - 2, axis.size - 1]


def _slots_of(axis: Axis) -> Hashable:
    return axis.edges.tobytes() if isinstance(axis, Bins) else tuple(axis.keys)


def _name(value: Value) -> str:
    text = _formula(value, 0)
    if isinstance(value, Column) or len(text) <= _LONGEST_FORMULA:
        return text
    return f"a curve of {', '.join(_columns(value, set()))}"


def _formula(value: Any, depth: int) -> str:
    if isinstance(value, Column):
        return value.name
    if not isinstance(value, Value):
        return f"{value:.6g}"
    if not isinstance(value, Op) or depth > 8:
        return " " * (_LONGEST_FORMULA + 1)
    if value.name == "where" and pd.isna(value.args[1]):  # which only keeps to a function's domain
        return _formula(value.args[2], depth)
    if value.name not in _SIGNS:
        args = (_formula(arg, depth + 1) for arg in value.args)
        return f"{value.name}({', '.join(args)})"
    left, right = (
        f"({text})" if isinstance(arg, Op) and arg.name in _SIGNS else text
        for arg in value.args
        for text in [_formula(arg, depth + 1)]
    )
    return f"{left} {_SIGNS[value.name]} {right}"


def _columns(value: Any, seen: set[Any]) -> Iterator[str]:
    if not isinstance(value, Value) or value in seen:
        return
    seen.add(value)
    if isinstance(value, Column):
        yield value.name
    elif isinstance(value, Output):
        axes = [axis for table in value.sum.tables for axis in table.axes]
        for part in (*value.sum.lines, *axes):
            yield from _columns(part.value, seen)
    elif isinstance(value, Op):
        for arg in value.args:
            yield from _columns(arg, seen)
