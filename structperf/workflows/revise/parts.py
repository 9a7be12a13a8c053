"""A model taken apart into the named terms that a person sees, and put together again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.model.expressions import Column, filled
from structperf.model.model import Model
from structperf.model.own_units import Slope, in_own_units
from structperf.model.schema import Schema
from structperf.model.terms import Linear, Term


@dataclass(frozen=True)
class Part:
    """All that goes by one name: a slope, a table, or both if a number has special values.

    ``text`` is a term of free text, which can only be kept or dropped.
    """

    slope: Slope | None = None
    table: Term | None = None
    text: Any = None


@dataclass(frozen=True)
class Parts:
    """The terms of ``model`` by name, over the columns' own values."""

    model: Model
    intercept: Floats
    named: dict[str, Part]

    @classmethod
    def of(cls, model: Model) -> Parts:
        if model.opaque is not None:
            raise ValueError(f"this model has no terms to revise: {model.opaque.refusal}")
        names, intercept = model.schema.names, model.intercept
        found: list[Any] = [term for term in model.terms if not isinstance(term, Linear | Term)]
        if all(isinstance(term, Term) and term.name for term in model.terms):
            found += model.terms
        elif (block := _only_block(model)) is not None:
            coef = block.coef if block.scales is None else block.coef / block.scales
            for at in np.flatnonzero(coef.any(axis=0)).tolist():
                j, fill = int(block.inputs[at]), None if block.scales is None else 0.0  # type: ignore[arg-type]
                found.append(Slope(names[j], Column(j), coef[:, at], 1.0, fill))
            found += model.terms[1:]
        else:
            intercept, in_units = in_own_units(model)
            found += in_units
        named: dict[str, Part] = {}
        for term in found:
            kind = (
                "slope"
                if isinstance(term, Slope)
                else "table"
                if isinstance(term, Term)
                else "text"
            )
            name = first = term.name if kind == "slope" else term.part_names(names)[0]
            for repeat in range(2, len(found) + 2):
                if getattr(named.setdefault(name, Part()), kind) is None:
                    break
                name = f"{first} ({repeat})"
            named[name] = replace(named[name], **{kind: term})
        return cls(model, intercept, named)

    def joined(self, changes: Mapping[str, Part | None], schema: Schema) -> Model:
        """Return the model with some parts replaced, added or, for None, dropped."""
        parts = [part for part in {**self.named, **changes}.values() if part is not None]
        slopes = [part.slope for part in parts if part.slope is not None]
        terms = [term for part in parts for term in (part.table, part.text) if term is not None]
        if (block := _only_block(self.model)) is not None:
            edited = [self.named[name].slope for name in changes.keys() & self.named.keys()]
            stated = [part.slope for part in changes.values() if part and part.slope]
            terms.insert(0, _edited_block(block, edited, stated))
        elif slopes:
            inputs = tuple(x.value if x.fill is None else filled(x.value, x.fill) for x in slopes)
            terms.insert(0, Linear(inputs, np.column_stack([x.slopes for x in slopes])))
        return replace(self.model, schema=schema, terms=tuple(terms), intercept=self.intercept)


def _only_block(model: Model) -> Linear | None:
    """Return a model's one product with its columns, if all its other terms are named tables."""
    block, *others = model.terms or [None]
    is_plain = all(isinstance(term, Term) and term.name for term in others)
    return block if is_plain and isinstance(getattr(block, "inputs", ()), np.ndarray) else None


def _edited_block(block: Any, removed: list[Any], stated: list[Any]) -> Linear:
    """Change some columns of a block, which so stays one product with sparse rows."""
    inputs, coef, scales = block.inputs, block.coef.copy(), block.scales
    for slope in filter(None, removed):
        coef[:, inputs == slope.value.place] = 0
    for slope in stated:
        if slope.value.place not in inputs:
            inputs, coef = np.append(inputs, slope.value.place), np.pad(coef, [(0, 0), (0, 1)])
            scales = None if scales is None else np.append(scales, 1.0)
        at = inputs == slope.value.place
        coef[:, at] = slope.slopes[:, None] * (1.0 if scales is None else scales[at])
    return Linear(inputs, coef, scales)
