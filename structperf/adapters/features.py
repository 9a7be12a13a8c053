"""Features as expressions of the columns, and a model's terms restated over those columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Indices
from structperf.io.errors import quote
from structperf.model.expressions import Column, Op, Value, affine_form, filled
from structperf.model.schema import Schema
from structperf.model.terms import Axis, Linear, Output, Sum, Term, added, look_up
from structperf.model.text import TextTerm, Tfidf, Vocabulary

# More scaled columns than this are one product, so that sparse rows are never made dense.
_MAX_SEPARATE_INPUTS = 256


class Inexpressible(ValueError):
    """A part of a model has no expression, so only its own library can compute it."""


def refuse(step: Any, why: str = "") -> Inexpressible:
    return Inexpressible(
        f"{type(step).__name__}{why} cannot be exported or read; only linear and additive models "
        "can, after the usual scalers, imputers and encoders"
    )


@dataclass(frozen=True)
class CodedFeature:
    """A feature that is ``usual`` except in some slots of an axis, as a one-hot feature is."""

    axis: Axis
    unusual: dict[int, float]
    usual: float = 0.0

    def by_slot(self) -> Floats:
        found = np.full(self.axis.size, self.usual)
        found[list(self.unusual)] = list(self.unusual.values())
        return found


@dataclass(frozen=True)
class Categorical:
    """A column of categories, in which an imputer may have put ``fill`` in place of ``marker``."""

    column: Column
    name: str | None  # None if the column is read as numbers
    is_imputed: bool = False
    marker: Any = None
    fill: Any = None


Feature: TypeAlias = Value | CodedFeature | Categorical
Features: TypeAlias = Sequence[Feature]


@dataclass(frozen=True)
class Selected(Sequence[Feature]):
    """Columns of numbers as the inputs of a ``Linear`` block. There may be millions."""

    places: range | Indices
    scales: Floats | None = None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, at: Any) -> Any:
        column = Column(int(self.places[at]))
        return column if self.scales is None else filled(column, 0.0) / self.scales[at]


def features_of(schema: Schema) -> Features:
    """Return the schema's columns as features."""
    if not isinstance(schema.fields, tuple):
        return Selected(range(len(schema)))
    return [
        Categorical(Column(at), field.name) if field.is_coded else Column(at)
        for at, field in enumerate(schema.fields)
    ]


def imputed(feature: Categorical | Column, marker: Any, fill: Any) -> Categorical:
    known = feature if isinstance(feature, Categorical) else Categorical(feature, None)
    return replace(known, is_imputed=True, marker=marker, fill=fill)


def terms_of(text: Feature, vocabulary: Vocabulary) -> list[Feature]:
    """Return the features that a vocabulary makes of a column of text."""
    column = text.column if isinstance(text, Categorical) and not text.is_imputed else text
    if not isinstance(column, Column):
        raise Inexpressible("free text that another step has changed cannot be exported or read")
    return [Tfidf(column.place, vocabulary, at) for at in range(len(vocabulary.terms))]


def as_number(feature: Feature) -> Value:
    if isinstance(feature, Tfidf):
        raise Inexpressible("tf-idf can be read only where a linear model takes it as it is")
    if isinstance(feature, CodedFeature):
        return look_up(feature.axis, feature.by_slot())[0]
    if not isinstance(feature, Categorical):
        return feature
    if feature.name is not None:
        raise Inexpressible(f"the column {quote(feature.name)} is read both as text and as numbers")
    return feature.column


def categorised(feature: Feature, keys: Sequence[Any]) -> tuple[Axis, Array]:
    """Return an axis that tells the keys apart, and for each of its slots the keys' own slot.

    The two differ where an imputer comes first. Keys that stand for a missing value are left out.
    """
    keys = [key for key in keys if not pd.isna(key)]
    slots = np.arange(len(keys) + 2)
    if isinstance(feature, Categorical) and feature.is_imputed:
        fill = keys.index(feature.fill) if feature.fill in keys else len(keys)
        if pd.isna(feature.marker):
            slots[-1] = fill
        else:
            keys, slots = [*keys, feature.marker], np.insert(slots, len(keys), fill)
    value = feature.column if isinstance(feature, Categorical) else as_number(feature)
    if getattr(feature, "name", None) is None or isinstance(feature, Op):
        # Among numbers, an imputer's word is a category that no cell has.
        kept = [at for at, key in enumerate(keys) if not isinstance(key, str)]
        keys, slots = [keys[at] for at in kept], slots[[*kept, -2, -1]]
    return Axis(value, categories=np.array(keys, dtype=object)), slots


def weighted(features: Features, coef: Floats, intercept: Floats) -> Sum:
    """Return the linear model of these features. Those of one axis become one table."""
    coef = coef.astype(np.float64, copy=False)
    intercept = np.broadcast_to(intercept, len(coef)).astype(np.float64)
    if isinstance(features, Selected):
        return Sum(intercept, (Linear(np.asarray(features.places), coef, features.scales),))
    inputs, slopes = list[Value](), list[Floats]()
    tables, mixes = dict[Axis, Floats](), dict[Sum, Floats]()
    texts = dict[tuple[int, Vocabulary], Floats]()
    for at in np.flatnonzero(coef.any(axis=0)).tolist():
        feature, column = features[at], coef[:, at]
        if isinstance(feature, Tfidf):
            if (key := (feature.column, feature.vocabulary)) not in texts:
                texts[key] = np.zeros((len(coef), len(feature.vocabulary.terms)))
            texts[key][:, feature.place] += column
            continue
        if isinstance(feature, CodedFeature):
            if feature.axis not in tables:
                tables[feature.axis] = np.zeros((feature.axis.size, len(coef)))
            slots = slice(None) if feature.usual else list(feature.unusual)
            values = feature.by_slot() if feature.usual else list(feature.unusual.values())
            tables[feature.axis][slots] += np.outer(values, column)
            continue
        factor, shift, core = affine_form(value := as_number(feature))
        if isinstance(core, Output):  # such as a principal component, whose own terms are used
            mix = mixes.setdefault(core.sum, np.zeros((core.sum.intercept.size, len(coef))))
            mix[core.place] += factor * column
            intercept += shift * column
        else:
            inputs.append(value)
            slopes.append(column)
    terms = (*_block(inputs, slopes), *(Term("", (axis,), v) for axis, v in tables.items()))
    terms += tuple(TextTerm(*key, words) for key, words in texts.items())
    return added([Sum(intercept, terms), *(inner.mixed(mix) for inner, mix in mixes.items())])


def _block(inputs: list[Value], slopes: list[Floats]) -> list[Linear]:
    if len(inputs) > _MAX_SEPARATE_INPUTS:
        factors, shifts, cores = zip(*map(affine_form, inputs), strict=True)
        if not any(shifts) and all(isinstance(core, Column) for core in cores):
            places = np.array([core.place for core in cores])
            return [Linear(places, np.column_stack(slopes) * factors)]
    return [Linear(tuple(inputs), np.column_stack(slopes))] if inputs else []


class Substitution:
    """Restates a sum over some features as a sum over the columns that those are made from."""

    def __init__(self, features: Features) -> None:
        self._features, self._done = features, dict[Any, Any]()

    def __call__(self, model: Sum) -> Sum:
        zeros, parts = np.zeros_like(model.intercept), [Sum(model.intercept)]
        for term in model.terms:
            if isinstance(term, Term):
                parts.append(Sum(zeros, (self._table(term),)))
            elif isinstance(term, Linear):
                parts.append(weighted(self._inputs(term), term.coef, zeros))
            else:
                raise refuse(term, " after another step")
        return added(parts)

    def _inputs(self, block: Linear) -> Features:
        places = block.inputs
        if isinstance(places, tuple) or block.scales is not None:
            return list(map(self._value, block.operands))
        if len(places) == len(self._features) and (np.diff(places) == 1).all():
            return self._features
        return [self._features[at] for at in places]

    def _table(self, term: Term) -> Term:
        axes, values, errors = [], term.values, term.standard_errors
        for at, axis in enumerate(term.axes):
            column = axis.column
            if axis.categories is None or isinstance(column, Value):
                axes.append(replace(axis, column=self._value(axis.value)))
                continue
            coded, slots = categorised(self._features[column], axis.categories.tolist())
            axes.append(coded)
            values = values.take(slots, axis=at)
            errors = None if errors is None else errors.take(slots, axis=at)
        return Term("", tuple(axes), values, term.importance, errors)

    def _value(self, value: Any) -> Any:
        if not isinstance(value, Value):
            return value
        key = value.sum if isinstance(value, Output) else value
        if key not in self._done:
            if isinstance(value, Op):
                self._done[key] = Op(value.name, *map(self._value, value.args))
            elif isinstance(value, Column):
                self._done[key] = as_number(self._features[value.place])
            else:
                assert isinstance(key, Sum)
                self._done[key] = self(key)
        return (
            Output(self._done[key], value.place) if isinstance(value, Output) else self._done[key]
        )
