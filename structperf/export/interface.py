"""What an export takes and gives: a model's input columns, and its outputs as expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array
from structperf.adapters import as_model
from structperf.io.errors import count, quote
from structperf.model.card import Scorecard, is_card
from structperf.model.expressions import Column, Number
from structperf.model.fields import Field
from structperf.model.formulas import formulas_of
from structperf.model.layout import Layout, SparseLayout
from structperf.model.model import Model
from structperf.model.terms import Linear


@dataclass(frozen=True)
class Interface:
    """The inputs and outputs of an exported model.

    Attributes
    ----------
    fields
        The columns that are read, under the table's names, by their places in the schema. Those
        that a rule reads beside X, such as an amount, have places past its end.
    matrix
        The places of the columns of X, if that is a matrix of numbers without names.
    scores, chosen, probabilities
        As in :class:`~structperf.model.formulas.Formulas`. Probabilities only if asked for.
    points
        A scorecard's total.
    """

    model: Model
    fields: dict[int, Field]
    matrix: range
    scores: list[Number]
    labels: Array | None
    chosen: list[Any]
    probabilities: list[Number] | None
    points: Number | None

    @property
    def is_multilabel(self) -> bool:
        return self.model.task == "labels"


def interface_of(
    fitted: Any, probability: bool, names: Sequence[str] | None, beside: Mapping[str, str | None]
) -> Interface:
    """Describe a model, given other ``names`` for X's columns and for those ``beside`` X."""
    model = as_model(fitted)
    if model.opaque is not None:
        raise ValueError(model.opaque.refusal)
    if probability:
        model.checked_calibration()
    fields, matrix = _fields(model, names)
    given = {role: name for role, name in beside.items() if name is not None}
    if unused := [role for role in given if role not in model.needs]:
        raise ValueError(f"this model does not decide by {unused[0]}, so name no column")
    roles = (model.layout.roles if isinstance(model.layout, Layout) else {}) | given

    def column_of(role: str) -> Column:
        field = Field(roles.get(role, role))
        if role == "sensitive_features":
            groups = tuple(model.rule.groups.tolist())  # type: ignore[union-attr]
            field = replace(field, kind="category", categories=groups)
        place = len(model.schema) + model.needs.index(role)
        # A column that is in X too is read once, unless it means something else there.
        same = (j for j, known in fields.items() if known.name == field.name and j not in matrix)
        place = next((j for j in same if not (fields[j].is_coded or field.is_coded)), place)
        fields.setdefault(place, field)
        return Column(place)

    points, scored = _with_points(model) if is_card(model) else (None, model)
    formulas = formulas_of(scored, column_of)
    found = Interface(
        model,
        fields,
        matrix,
        formulas.scores,
        model.labels,
        formulas.chosen,
        formulas.probabilities if probability else None,
        points,
    )
    is_classifier = hasattr(fitted, "get_params") and model.labels is not None
    return _as_scikit_learn(found, fitted.classes_) if is_classifier else found


def _with_points(card: Model) -> tuple[Number, Model]:
    """Return a card's total as it is printed, and the same model as a function of that."""
    sign = np.full((1, 1), float(Scorecard(card).sign))
    (points,) = card.sum.mixed(sign).outputs()
    return points, replace(card, terms=(Linear((points,), sign),), intercept=np.zeros(1))


def _fields(model: Model, names: Sequence[str] | None) -> tuple[dict[int, Field], range]:
    """Return the fields in use, and the places of X's columns if it is a plain matrix."""
    schema, layout = model.schema, model.layout
    places: Sequence[int] = range(len(schema))
    # A model without terms needs a column all the same, to tell the number of rows.
    fields = {j: schema.fields[j] for j in model.used.tolist() or [len(schema) - 1]}
    if text := [field.name for field in fields.values() if field.kind == "text"]:
        raise ValueError(f"the free text of the column {quote(text[0])} cannot be exported")
    if names is None:
        if isinstance(layout, SparseLayout):
            fields = {j: replace(field, name=str(j)) for j, field in fields.items()}
            return fields, range(layout.index_base, len(schema))
        is_matrix = not (schema.named or any(field.is_coded for field in fields.values()))
        return fields, range(len(schema) * is_matrix)
    if isinstance(layout, SparseLayout):
        places = layout.indices.tolist()
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(places) or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"columns must hold {count(len(places), 'name')}, one for each column of X"
        )
    if (repeated := pd.Index(names).duplicated()).any():
        raise ValueError(f"columns holds {quote(names[repeated.argmax()])} twice")
    by_place = dict(zip(places, names, strict=True))
    return {j: replace(field, name=by_place[j]) for j, field in fields.items()}, range(0)


def _as_scikit_learn(found: Interface, classes: Array) -> Interface:
    """An estimator has one score for two classes, which is high for ``classes_[1]``."""
    scores, chances = found.scores, found.probabilities
    if found.labels is None or found.is_multilabel or len(classes) != 2:
        return found
    if len(scores) == 2:
        found = replace(
            found, scores=[scores[1] - scores[0]], probabilities=chances and chances[1:]
        )
    elif np.asarray(found.labels)[1] != classes[1]:
        found = replace(found, scores=[-scores[0]], probabilities=chances and [1 - chances[0]])
    return found
