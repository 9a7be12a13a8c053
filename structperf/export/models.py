"""From a whole model, of Python or of the command line, to its input columns and its formulas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from structperf.data.cells import MISSING
from structperf.data.preprocessing import FramePreprocessing, SparsePreprocessing
from structperf.export import values as v
from structperf.export.estimators import Response, check_listed, respond
from structperf.export.features import Feature, Features, Spelt, of_description, of_sparse
from structperf.export.values import Column, Number
from structperf.io.errors import count, quote
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel
from structperf.store.inputs import column_names, holds_text, inputs_of


class Formulas(NamedTuple):
    """A model's outputs and inputs. With a ``width``, its X is a matrix of unnamed numbers."""

    response: Response
    columns: list[Column]
    width: int | None


class ForPositiveLabel(NamedTuple):
    """A model whose score is to be high for its positive label, as in ``structperf predict``.

    That of ``decision_function`` is high for ``classes_[1]``, which may be the other label.
    """

    model: Any


def formulas_of(
    model: Any,
    probability: bool = False,
    names: Sequence[str] | None = None,
    beside: Mapping[str, str | None] | None = None,
) -> Formulas:
    """Return the formulas, given other ``names`` for X's columns and for those ``beside`` X."""
    if is_for_positive := isinstance(model, ForPositiveLabel):
        model = model.model
    is_file = isinstance(model, FileModel)
    estimator = model.estimator if is_file else model
    check_listed(estimator)
    check_is_fitted(estimator)
    features, columns, width = (_file_features if is_file else _plain_features)(model, names)
    unused = {role: name for role, name in (beside or {}).items() if name is not None}
    named = (model.roles if is_file else {}) | unused

    def column_of(role: str, is_text: bool) -> Feature:
        unused.pop(role, None)
        name = named.get(role, role)
        column = next((one for one in columns if one.name == name), None)
        if column is None:
            columns.append(column := Column(name, None, is_text))
        return Spelt(column, "folded") if is_file and is_text else column

    response = respond(estimator, features, column_of)
    if unused:
        raise ValueError(f"this model does not decide by {next(iter(unused))}, so name no column")
    if is_file:
        response = _as_the_command_line(model, response)
    elif is_for_positive and _is_first_positive(model, response):
        response = _reversed(response)
    chances = response.probabilities if probability else None
    if probability and chances is None:
        if is_file:
            model.check_probabilities()
        raise ValueError("this model gives no probabilities; wrap it in CalibratedRanker")
    if chances and len(response.scores) == 1:
        chances = chances[-1:]
    return Formulas(replace(response, probabilities=chances), columns, width)


def _is_first_positive(model: Any, response: Response) -> bool:
    positive = fitted_attribute(model, "pos_label_")
    return positive is not None and response.classes is not None and positive == response.classes[0]


def _reversed(response: Response) -> Response:
    """Return the response of two classes with the classes in the other order."""
    assert response.classes is not None
    sums = {label: -terms for label, terms in response.sums.items()}
    scores, chances = [-response.scores[0]], response.probabilities
    return Response(
        scores,
        sums,
        response.classes[::-1],
        response.chosen[::-1],
        False,
        chances and chances[::-1],
    )


def _named(usual: Sequence[str], given: Sequence[str] | None) -> list[str]:
    if given is None:
        return list(usual)
    names = [given] if isinstance(given, str) else list(given)
    if len(names) != len(usual) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"columns must hold {count(len(usual), 'name')}, one for each column of X")
    if (repeated := pd.Index(names).duplicated()).any():
        raise ValueError(f"columns holds {quote(names[repeated.argmax()])} twice")
    return names


def _plain_features(
    model: Any, given: Sequence[str] | None
) -> tuple[Features, list[Column], int | None]:
    inputs, names = inputs_of(model), column_names(model)
    used = _named(names or [f"x{at}" for at in range(len(inputs))], given)
    columns = [Column(used[at], at, holds_text(known)) for at, known in enumerate(inputs)]
    is_matrix = names is None and given is None and not any(one.holds_text for one in columns)
    read = [one for one, known in zip(columns, inputs, strict=True) if known is not None]
    return columns, read, len(columns) if is_matrix else None


def _file_features(
    model: FileModel, given: Sequence[str] | None
) -> tuple[Features, list[Column], int | None]:
    table = model.preprocessing
    if isinstance(table, SparsePreprocessing):
        places = (table.indices - table.index_base).tolist()
        columns = list(map(Column, _named(table.feature_names, given), places))
        features = of_sparse(table, [v.filled(column, 0.0) for column in columns])
        return features, columns, table.width if given is None else None
    assert model.schema is not None
    texts = {text.name: text for text in table.texts}
    in_file = {name: at for at, name in enumerate(model.schema.columns)}
    names = sorted(table.columns, key=lambda name: in_file.get(name, 0))
    found = {
        name: Column(new, at, name in texts, tuple(sorted(MISSING)))
        for at, (name, new) in enumerate(zip(names, _named(names, given), strict=True))
    }
    if not isinstance(table, FramePreprocessing):
        return list(of_description(table, found)), list(found.values()), None
    raw = [Spelt.of(found[n], texts[n]) if n in texts else found[n] for n in table.order]
    return raw, list(found.values()), None


def _as_the_command_line(model: FileModel, response: Response) -> Response:
    """Mirror the methods of ``FileModel``."""
    if model.ranks:
        return Response(response.scores, response.sums)
    scores, chances = response.scores, response.probabilities
    if model.scores_are_probabilities and chances:
        scores = chances[1:]
    elif model.has_many and not response.many and len(scores) == 1:
        scores = [-scores[0] / 2, scores[0] / 2]
    if model.calibrations:
        chances = _calibrated(model, list(response.sums[None].outputs()))
    labels = np.array(model.written_labels, dtype=object)
    if not response.many:
        labels = model.typed_labels
    return replace(response, scores=scores, classes=labels, probabilities=chances)


def _calibrated(model: FileModel, margins: list[Number]) -> list[Number]:
    exclusive = model.has_many and not model.has_several
    if exclusive and len(margins) == 1:
        margins = [-margins[0], margins[0]]
    elif exclusive:
        highest = v.largest(margins)
        whole = v.function("log", v.total([v.function("exp", one - highest) for one in margins]))
        logs = [v.clipped(one - highest - whole, -np.inf, -1e-12) for one in margins]
        margins = [one - v.function("log", -v.expm1(one)) for one in logs]
    lines = zip(model.calibrations, margins, strict=True)
    chances = [v.sigmoid(line.slope * margin + line.intercept) for line, margin in lines]
    if not exclusive:
        return chances
    return v.normalised([v.clipped(one, np.finfo(np.float64).tiny, np.inf) for one in chances])
