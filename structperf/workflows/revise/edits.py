"""From what a person asks for, in any of its forms, to a model with other terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats
from structperf.io.errors import Notify, listing, quote
from structperf.model.card import CardTerm
from structperf.model.columns import Columns
from structperf.model.expressions import Batch, places_of
from structperf.model.model import Model
from structperf.model.revision import StatedTerm
from structperf.model.schema import Schema
from structperf.model.terms import Term
from structperf.workflows.labelled import Labelled
from structperf.workflows.revise.parts import Part, Parts
from structperf.workflows.revise.tables import (
    TermLine,
    knowing,
    lines_by_term,
    lines_of,
    name_in,
    part_from,
)


@dataclass(frozen=True)
class Edits:
    """The new parts of a model by name, with None for one that is dropped, and their schema."""

    model: Model
    parts: Parts | None
    changes: dict[str, Part | None]
    schema: Schema

    @classmethod
    def of(cls, model: Model, terms: Any, drop: Any = (), sign: int = 1) -> Edits:
        """Read a whole table, or a dict by name. ``sign`` is that of an estimator's ``terms_``."""
        if not isinstance(terms, Mapping | pd.DataFrame | None):
            raise TypeError(f"terms must be a dict or a data frame, got {type(terms).__name__}")
        if not (drop or isinstance(terms, pd.DataFrame) or terms):
            return cls(model, None, {}, model.schema)
        parts = Parts.of(model)
        given: dict[str, Any] = {}
        if isinstance(terms, pd.DataFrame):
            given = {name: None for name, part in parts.named.items() if part.text is None}
            given |= lines_by_term(terms, parts)
        for text, stated in terms.items() if isinstance(terms, Mapping) else ():
            is_table = isinstance(stated, Mapping | pd.DataFrame | pd.Series)
            given[name_in(parts, text)] = lines_of(stated, model) if is_table else stated
        given |= {name_in(parts, text): None for text in drop}
        changes, schema = dict[str, Any](), model.schema
        for name, stated in given.items():
            try:
                changes[name], schema = _part(name, stated, parts, schema, sign)
            except ValueError as error:
                raise ValueError(f"term {quote(name)}: {error}") from None
            old, new = parts.named.get(name), changes[name]
            if old and new and old.slope is new.slope and old.table is new.table:
                del changes[name]
        return cls(model, parts, changes, schema)

    @property
    def reader(self) -> Model:
        """The model as it was, but which reads the columns of the new terms too."""
        if not self.changes or self.parts is None:
            return self.model
        stated = self.parts.joined(self.changes, self.schema).sum
        idle = stated.mixed(np.zeros((stated.intercept.size,) * 2)).terms
        # A slope of 0 is not read, so it keeps a size that no sum can show.
        faint = stated.mixed(np.eye(stated.intercept.size) * 1e-200).terms
        added = [a if isinstance(a, Term) else b for a, b in zip(idle, faint, strict=True)]
        return replace(self.model, schema=self.schema, terms=(*self.model.terms, *added))

    @property
    def names(self) -> tuple[tuple[str, ...], ...]:
        """The names of the terms that are replaced, added and dropped."""
        known = () if self.parts is None else self.parts.named
        kept = [name for name, part in self.changes.items() if part is not None]
        dropped = tuple(name for name in self.changes if name not in kept)
        return (
            tuple(n for n in kept if n in known),
            tuple(n for n in kept if n not in known),
            dropped,
        )

    def applied(self, columns: Columns, rows: Labelled, note: Notify) -> Model:
        """Return the model with the new terms, which these rows describe."""
        if not self.changes or self.parts is None:
            return self.model
        batch, changes = Batch(columns), dict(self.changes)
        for name, part in self.changes.items():
            old = self.parts.named.get(name, Part())
            if part is not None and part.table is not None and part.table is not old.table:
                changes[name] = replace(part, table=self._described(part.table, old, batch, rows))
            own = set(_places(part or old))
            others = [
                n for n, p in self.parts.named.items() if n not in changes and own & set(_places(p))
            ]
            if len(own) == 1 and others:
                column = quote(self.schema.names[own.pop()])
                note(f"the column {column} also counts through {listing(others)}, which stay")
        model = self.parts.joined(changes, self.schema)
        if not model.used.size:
            raise ValueError("no term would be left")
        return replace(model, schema=model.schema.restricted(model.used.tolist()))

    def _described(self, term: Term, old: Part, batch: Batch, rows: Labelled) -> Term:
        """Return a stated term with the shares of its cells, as reasons and a card need them."""
        at, flat = term.cells(batch), np.nan_to_num(term.values.reshape(-1, term.values.shape[-1]))
        weight = rows.keywords.get("sample_weight", np.ones(at.size))
        shares = np.bincount(at, weight, len(flat)) / weight.sum()
        importance = float(shares @ np.abs(flat - shares @ flat).mean(axis=1))
        if self.model.provenance.scale is None:
            return StatedTerm(term.name, term.axes, term.values, importance, shares=shares)
        if isinstance(old.table, CardTerm) and old.table.axes[0].key == term.axes[0].key:
            return replace(old.table, values=term.values, importance=importance)
        counts: Any = {"rows": np.bincount(at, minlength=len(flat)).astype(np.float64)}
        counts["positives"] = np.bincount(at, weight * rows.y, len(flat)) / weight.sum()
        lines = np.arange(len(flat))
        return CardTerm(
            term.name, term.axes, term.values, importance, lines=lines, shares=shares, **counts
        )


def _part(name: str, stated: Any, parts: Parts, schema: Schema, sign: int) -> tuple[Any, Schema]:
    old = parts.named.get(name)
    if isinstance(stated, list) and all(isinstance(line, TermLine) for line in stated):
        return part_from(name, stated, parts, schema)
    if isinstance(stated, Term):
        for axis in stated.axes:
            schema = knowing(schema, axis)
        shape = (*(axis.size for axis in stated.axes), parts.intercept.size)
        return Part(table=Term(name, stated.axes, sign * _shaped(stated.values, shape))), schema
    if old is None:
        raise ValueError("the model has no such term, though it has seen the column")
    if stated is None:
        return None, schema
    if old.table is not None and (old.slope is None or np.size(stated) > parts.intercept.size):
        values = sign * _shaped(stated, old.table.values.shape)
        is_same = np.array_equal(values, old.table.values)
        return replace(
            old, table=old.table if is_same else Term(name, old.table.axes, values)
        ), schema
    if old.slope is None:
        raise ValueError("free text can only be dropped")
    slopes = sign * _shaped(np.atleast_1d(stated), old.slope.slopes.shape)
    return replace(old, slope=replace(old.slope, slopes=slopes)), schema


def _shaped(numbers: Any, shape: tuple[int, ...]) -> Floats:
    values = np.array(numbers, dtype=np.float64)
    if values.shape not in (shape, shape[:-1] if shape[-1] == 1 else None):
        raise ValueError(f"its values need the shape {shape}, but have {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("its values must be finite")
    return values.reshape(shape)


def _places(part: Part) -> tuple[int, ...]:
    tables = [j for term in (part.table, part.text) if term is not None for j in term.columns]
    return (*tables, *(places_of([part.slope.value]) if part.slope else ()))
