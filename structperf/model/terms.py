"""The terms whose sum is a model's score: tables over one or two columns, and a linear block."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.model._slots import find_slots
from structperf.model.expressions import (
    Batch,
    Column,
    Value,
    affine_form,
    filled,
    name_of,
    places_of,
    unfilled,
)

_VALUES_AT_ONCE = 1 << 18  # of a float32 X, which is converted a part at a time


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a term's table, and the slots that values fall into.

    ``column`` is a place in the schema, or an expression such as a ratio. A number's slot is how
    many of the ascending ``edges`` are below it, and a slot for each of ``special_values`` follows
    those. Categories have a slot for each of ``categories``, then one for any other value. The last
    slot of either is for a missing value.
    """

    column: int | Value
    edges: Floats | None = None
    categories: Array | None = None
    special_values: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if (self.edges is None) == (self.categories is None):
            raise ValueError("an axis needs either edges or categories")
        if isinstance(self.column, Column):
            vars(self)["column"] = self.column.place

    @property
    def value(self) -> Value:
        """What is binned, as an expression."""
        return self.column if isinstance(self.column, Value) else Column(self.column)

    @property
    def size(self) -> int:
        """The number of slots."""
        own = self.categories if self.edges is None else self.edges
        assert own is not None
        return len(own) + len(self.special_values) + 2

    @cached_property
    def key(self) -> Hashable:
        """What two axes share exactly if they give each row the same slot."""
        if self.edges is None:
            assert self.categories is not None
            return self.column, tuple(self.categories)
        return self.column, self.edges.tobytes(), tuple(self.special_values)

    def locate(self, values: Any) -> Indices:
        """Return the slot of each of some doubles, or of each row of a column's ``Codes``."""
        if not isinstance(values, np.ndarray):
            return np.asarray(values.slots(self.categories))
        if self.edges is None:
            known = pd.Index(self.categories, dtype=np.float64).get_indexer_for(values)
            return np.where(np.isnan(values), -1, np.where(known < 0, -2, known)) % self.size
        slots, edges = np.empty(values.size, np.intp), np.ascontiguousarray(self.edges, np.float64)
        find_slots(edges, values.astype(np.float64, copy=False), self.size - 1, slots)
        for slot, code in enumerate(self.special_values, edges.size + 1):
            slots[values == code] = slot
        return slots

    def slots(self, batch: Batch) -> Indices:
        """Return each row's slot."""
        if (found := batch.known.get(self.key)) is None:
            found = batch.known[self.key] = self.locate(batch(self.value))
        return np.asarray(found)


@dataclass(frozen=True, eq=False)
class Term:
    """The shape of one column, or the table of a pair.

    Attributes
    ----------
    name : str
        If empty, the term is named after its columns.
    axes : tuple of Axis
    values : ndarray
        A dimension for each axis, then one for the model's outputs: one for two classes or a
        ranking, else one a class or label. NaN means that such a row has no score.
    importance : float
        The mean size of the term on the training rows, where its mean is 0.
    standard_errors : ndarray, optional
        Those of ``values``.
    """

    name: str
    axes: tuple[Axis, ...]
    values: Floats
    importance: float = 0.0
    standard_errors: Floats | None = None

    @property
    def operands(self) -> list[Value]:
        return [axis.value for axis in self.axes]

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """The places in X of the term's columns."""
        return places_of(self.operands)

    def cells(self, batch: Batch) -> Indices:
        """Return each row's cell in the flattened table."""
        cells = self.axes[0].slots(batch)
        for axis in self.axes[1:]:
            cells = cells * axis.size + axis.slots(batch)
        return cells

    def scores(self, batch: Batch) -> Floats:
        return self.values.reshape(-1, self.values.shape[-1]).take(self.cells(batch), axis=0)

    def part_names(self, names: Sequence[str]) -> list[str]:
        return [self.name or " & ".join(source_name(axis.value, names) for axis in self.axes)]

    def parts(self, batch: Batch, outputs: Indices) -> Floats:
        return self.values.reshape(-1, self.values.shape[-1])[self.cells(batch), outputs, None]

    def mixed(self, mix: Floats) -> Self:
        """Return the term whose outputs are these times a matrix."""
        errors = self.standard_errors
        errors = None if errors is None else errors @ np.abs(mix)
        return replace(self, values=self.values @ mix + 0.0, standard_errors=errors)


@dataclass(frozen=True, eq=False)
class Linear:
    """Some inputs times ``coef``, of shape (outputs, inputs), as one product.

    ``inputs`` holds expressions, or is an array of places in the schema. Those are read as one
    matrix, which stays sparse if it is. With ``scales``, each is first divided by its scale, and is
    0 where it is missing, as in an SVM-light file.
    """

    inputs: Indices | tuple[Value, ...]
    coef: Floats
    scales: Floats | None = None

    @property
    def operands(self) -> Sequence[Value]:
        """The inputs as expressions."""
        if isinstance(self.inputs, tuple):
            return self.inputs
        columns = list(map(Column, self.inputs.tolist()))
        if self.scales is None:
            return columns
        return [filled(x, 0.0) / scale for x, scale in zip(columns, self.scales, strict=True)]

    @cached_property
    def columns(self) -> Any:
        if isinstance(self.inputs, tuple):
            return places_of(self.inputs)
        used = self.coef.any(axis=0)
        return self.inputs if used.all() else self.inputs[used]

    def scores(self, batch: Batch) -> Floats:
        X, coef = self._operand_matrix(batch)
        if X.dtype == np.float64 or not X.shape[0]:
            return np.asarray(X @ coef.T)
        by_column = getattr(X, "format", "") == "csc"
        length = X.shape[by_column]
        step = max(1, _VALUES_AT_ONCE * length // max(X.size, 1))  # a sparse size is what is stored
        runs = [slice(at, at + step) for at in range(0, length, step)]
        if by_column:
            return np.asarray(sum(X[:, run] @ coef.T[run] for run in runs))
        return np.concatenate([X[run] @ coef.T for run in runs])

    def part_names(self, names: Sequence[str]) -> list[str]:
        if isinstance(self.inputs, tuple):
            return [source_name(value, names) for value in self.inputs]
        return [names[place] for place in self.inputs.tolist()]

    def parts(self, batch: Batch, outputs: Indices) -> Matrix:
        X, coef = self._operand_matrix(batch)
        if coef.shape != self.coef.shape:
            whole = np.zeros((X.shape[0], self.coef.shape[1]))
            whole[:, self.coef.any(axis=0)] = X * coef[outputs]
            return whole
        if not hasattr(X, "tocsr"):
            return X * coef[outputs]
        X = X.tocsr().astype(np.float64)
        X.data *= coef[outputs.repeat(np.diff(X.indptr)), X.indices]
        return X

    def mixed(self, mix: Floats) -> Self:
        """Return the block whose outputs are these times a matrix."""
        return replace(self, coef=mix.T @ self.coef + 0.0)

    def _operand_matrix(self, batch: Batch) -> tuple[Matrix, Floats]:
        """Return the inputs and their coefficients. A frame's unused columns are not read."""
        if isinstance(self.inputs, tuple):
            X = np.empty((len(self.inputs), batch.n_rows))
            for row, value in zip(X, self.inputs, strict=True):
                row[:] = batch(value)
            return X.T, self.coef
        places, coef = self.inputs, self.coef if self.scales is None else self.coef / self.scales
        if self.columns is not places and not batch.columns.is_matrix:
            places, coef = self.columns, coef[:, self.coef.any(axis=0)]
        X = batch.columns.matrix(places)
        if self.scales is not None and isinstance(X, np.ndarray):
            X = np.where(np.isnan(X), 0.0, X)
        return X, coef


@dataclass(frozen=True, eq=False)
class Sum:
    """An intercept for each output, plus some terms."""

    intercept: Floats
    terms: tuple[Any, ...] = ()

    def scores(self, batch: Batch) -> Floats:
        if not self.terms:
            return np.tile(self.intercept, (batch.n_rows, 1))
        scores = self.terms[0].scores(batch) + self.intercept
        for term in self.terms[1:]:
            scores += term.scores(batch)
        return scores

    def outputs(self) -> list[Value]:
        """Return each output as an expression."""
        return [Output(self, k) for k in range(self.intercept.size)]

    def mixed(self, mix: Floats) -> Sum:
        """Return the sum whose outputs are these times a matrix."""
        return Sum(self.intercept @ mix + 0.0, tuple(term.mixed(mix) for term in self.terms))


@dataclass(frozen=True, eq=False)
class Output(Value):
    """One of the outputs of a sum, such as a principal component or a category's code."""

    sum: Sum
    place: int

    @property
    def operands(self) -> list[Value]:
        return [value for term in self.sum.terms for value in term.operands]

    def evaluate(self, batch: Batch) -> Floats:
        if self.sum not in batch.known:
            batch.known[self.sum] = self.sum.scores(batch)
        return np.asarray(batch.known[self.sum][:, self.place])


def look_up(axis: Axis, *tables: Floats) -> list[Value]:
    """Return, for each of the ``tables``, its entry at the row's slot."""
    return Sum(np.zeros(len(tables)), (Term("", (axis,), np.column_stack(tables)),)).outputs()


def added(sums: Iterable[Sum]) -> Sum:
    """Return the sum of some sums. Tables of one set of axes become one, and so do the blocks."""
    intercept: Any = 0.0
    merged: dict[Hashable, Any] = {}
    slopes: dict[Value, Floats] = {}
    for one in sums:
        intercept = intercept + one.intercept
        for term in one.terms:
            if isinstance(term, Linear) and isinstance(term.inputs, tuple):
                for value, column in zip(term.inputs, term.coef.T, strict=True):
                    slopes[value] = slopes.get(value, 0.0) + column
            elif isinstance(term, Linear):
                key = tuple(np.asarray(part).tobytes() for part in (term.inputs, term.scales))
                known = merged.get(key)
                merged[key] = replace(term, coef=known.coef + term.coef) if known else term
            elif isinstance(term, Term):
                known = merged.get(axes := tuple(axis.key for axis in term.axes))
                merged[axes] = _added_tables(known, term) if known else term
            else:
                merged[id(term)] = term
    block = [Linear(tuple(slopes), np.column_stack(list(slopes.values())))] if slopes else []
    return Sum(intercept, (*block, *merged.values()))


def _added_tables(a: Term, b: Term) -> Term:
    errors = None
    if a.standard_errors is not None and b.standard_errors is not None:
        errors = np.hypot(a.standard_errors, b.standard_errors)
    return Term(a.name, a.axes, a.values + b.values, a.importance + b.importance, errors)


def source_name(value: Value, names: Sequence[str]) -> str:
    """Return the name of a value's column if it has just one, whatever was done to it."""
    places = places_of([value])
    if len(places) == 1:
        return names[places[0]]
    return name_of(unfilled(affine_form(value)[2])[0], names)
