"""A model's terms over its columns' own values, with any scaling and coding undone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf._typing import Floats, Indices
from structperf.model.expressions import Op, Value, affine_form, name_of, unfilled
from structperf.model.model import Model
from structperf.model.terms import Axis, Linear, Output, Sum, Term, added
from structperf.model.text import TextTerm, Tfidf


@dataclass(frozen=True)
class Slope:
    """One input of a linear block, as it is shown: each unit of ``value`` adds ``slopes``.

    ``step`` is the number of units that the model's scaling takes as one. ``fill`` stands in for a
    missing value.
    """

    name: str
    value: Value
    slopes: Floats
    step: float
    fill: float | None

    @property
    def importance(self) -> float:
        return float(np.abs(self.slopes).mean() * self.step)


def in_own_units(model: Model) -> tuple[Floats, list[Slope | Term]]:
    """Return the intercepts and the named terms, the most important first."""
    if model.opaque is not None:
        raise ValueError(model.opaque.refusal)
    names, intercept = model.schema.names, model.intercept
    slopes: dict[tuple[Value, float | None], Slope] = {}
    tables = [term for term in model.terms if isinstance(term, Term)]
    for value, coef in _inputs(model):
        factor, shift, core = affine_form(value)
        intercept = intercept + shift * coef
        if (step := _as_step(core)) is not None:
            tables.append(Term("", (step,), np.outer([0, 1, np.nan], factor * coef)))
            continue
        key = core, fill = unfilled(core)
        earlier = slopes[key].slopes if key in slopes else 0.0
        slopes[key] = Slope(name_of(core, names), core, earlier + factor * coef, 1 / factor, fill)
    for text in (term for term in model.terms if isinstance(term, TextTerm)):
        for at in np.flatnonzero(text.coef.any(axis=0)).tolist():
            word = Tfidf(text.column, text.vocabulary, at)
            name = f"{names[text.column]}: {text.vocabulary.terms[at]}"
            slopes[word, None] = Slope(name, word, text.coef[:, at], 1.0, None)
    merged = added([Sum(intercept, tuple(map(_in_own_units, tables)))]).terms
    named = [_named(term, names) for term in merged]
    return intercept, sorted([*slopes.values(), *named], key=lambda term: -term.importance)


def _inputs(model: Model) -> Iterator[tuple[Value, Floats]]:
    for block in (term for term in model.terms if isinstance(term, Linear)):
        for value, coef in zip(block.operands, block.coef.T, strict=True):
            if coef.any():
                yield value, coef


def _named(term: Term, names: Any) -> Term:
    name = term.name or " & ".join(name_of(axis.value, names) for axis in term.axes)
    known = np.abs(term.values[np.isfinite(term.values)])
    size = term.importance or (float(known.mean()) if known.size else 0.0)
    return replace(term, name=name, importance=size)


def _as_step(value: Value) -> Axis | None:
    """Return the two bins of a value that is 1 above some number, and 0 up to it."""
    match value:
        case Op(name="indicator", args=(Op(name="gt", args=(Value() as x, edge)),)):
            return None if isinstance(edge, Value) else Axis(x, np.array([edge], dtype=np.float64))
    return None


def _in_own_units(term: Term) -> Term:
    for at, axis in enumerate(term.axes):
        own, slots = _own_axis(axis)
        own, kept = _without_repeats(own, np.moveaxis(term.values.take(slots, axis=at), at, 0))
        errors = term.standard_errors
        term = replace(
            term,
            axes=(*term.axes[:at], own, *term.axes[at + 1 :]),
            values=term.values.take(slots[kept], axis=at),
            standard_errors=None if errors is None else errors.take(slots[kept], axis=at),
        )
    return term


def _own_axis(axis: Axis) -> tuple[Axis, Indices]:
    """Return an axis over the unscaled column, and for each of its slots the slot of ``axis``."""
    factor, shift, core = affine_form(axis.value)
    match core:
        case Output(sum=Sum(intercept=base, terms=(Term(axes=(inner,), values=codes),)), place=k):
            own, slots = _own_axis(inner)
            return own, axis.locate(factor * (codes + base)[:, k] + shift)[slots]
    (core, fill), slots = unfilled(core), np.arange(axis.size)
    if fill is not None:
        slots[-1] = axis.locate(np.array([factor * fill + shift]))[0]
    if (factor, shift) == (1, 0):
        return replace(axis, column=core), slots
    if axis.edges is None:
        return Axis(core, categories=(np.asarray(axis.categories) - shift) / factor), slots
    special = tuple((code - shift) / factor for code in axis.special_values)
    return Axis(core, (axis.edges - shift) / factor, special_values=special), slots


def _without_repeats(axis: Axis, values: Floats) -> tuple[Axis, list[int]]:
    """Join neighbouring bins that add the same. Return the axis, and the slots that it keeps."""
    if axis.edges is None:
        return axis, list(range(axis.size))
    n_edges = axis.edges.size
    kept = [at for at in range(n_edges) if not np.array_equal(values[at], values[at + 1], True)]
    return replace(axis, edges=axis.edges[kept]), [*kept, *range(n_edges, axis.size)]
