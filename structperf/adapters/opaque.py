"""Terms that another library computes: any estimator's scores, or a model after any steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices, Matrix
from structperf.adapters.features import refuse
from structperf.metrics.response import positive_scores, score_matrix
from structperf.model.columns import Codes, Columns
from structperf.model.expressions import Batch
from structperf.model.model import Model
from structperf.model.schema import Schema


@dataclass(frozen=True, eq=False)
class _Foreign:
    """``estimator`` takes the ``width`` columns of X as the user gave them."""

    estimator: Any
    width: int

    @property
    def columns(self) -> Indices:
        return np.arange(self.width)

    def read(self, X: Matrix, schema: Schema, check: bool) -> Matrix:
        """Return X for the estimator, with a frame's columns in the order of training."""
        if type(X) is dict:  # and not a sparse matrix in the format DOK
            X = pd.DataFrame(X)
        frame = nw.from_native(X, pass_through=True)
        names = list(getattr(frame, "columns", ()))
        if schema.named and names and all(isinstance(name, str) for name in names):
            if names != schema.names:
                found = [names[at] for at in schema.locate(names, range(len(schema)))]
                X = (
                    frame.select(found)
                    .rename(dict(zip(found, schema.names, strict=True)))
                    .to_native()
                )
        elif len(getattr(X, "shape", ())) != 2 or self.width == 0:
            return X
        elif X.shape[1] != len(schema):
            schema.read(X)  # which says so
        if check and schema.reference.places:
            schema.read(X)
        return X

    def _input(self, batch: Batch) -> Matrix:
        return batch.X if batch.columns is None else _as_table(batch.columns)


@dataclass(frozen=True, eq=False)
class Opaque(_Foreign):
    """An estimator's probabilities, or its decision values.

    Attributes
    ----------
    prefers_probabilities : bool
        Which of the two is read if the estimator has both.
    outputs : int or ndarray
        For one score a row, the place in its ``classes_`` of the class that the score is high for.
        Otherwise the column of each of the model's labels.
    """

    prefers_probabilities: bool = False
    outputs: int | Indices = 1

    @property
    def refusal(self) -> str:
        return str(refuse(self.estimator))

    @property
    def reads_probabilities(self) -> bool:
        has = [hasattr(self.estimator, name) for name in ("predict_proba", "decision_function")]
        return has[0] and (self.prefers_probabilities or not has[1])

    def scores(self, batch: Batch) -> Floats:
        X, first = self._input(batch), self.prefers_probabilities
        if isinstance(self.outputs, int):
            scores = positive_scores(self.estimator, X, self.outputs, probabilities_first=first)
            return scores[:, None]
        table = score_matrix(self.estimator, X, probabilities_first=first)
        if table.shape[1] != np.count_nonzero(known := self.outputs >= 0):
            raise ValueError(
                f"{type(self.estimator).__name__} gives {table.shape[1]} scores a row, but there "
                f"are {np.count_nonzero(known)} classes or labels"
            )
        # A splitter of the user's may have left a class out of the estimator's rows.
        lowest = 0.0 if self.reads_probabilities else table.min()
        return np.where(known, table[:, self.outputs], lowest)

    def part_names(self, names: Sequence[str]) -> list[str]:
        raise ValueError(self.refusal)


@dataclass(frozen=True, eq=False)
class Transformed(_Foreign):
    """The terms of ``model``, over what the transformer ``estimator`` makes of X."""

    model: Model
    refusal: str

    def scores(self, batch: Batch) -> Floats:
        return self.model.sum.scores(self._features(batch)) - self.model.intercept

    def part_names(self, names: Sequence[str]) -> list[str]:
        try:
            features = list(map(str, self.estimator.get_feature_names_out()))
        except AttributeError:  # a step does not name its output
            features = self.model.schema.names
        return [name for term in self.model.terms for name in term.part_names(features)]

    def parts(self, batch: Batch, outputs: Indices) -> Matrix:
        parts = [term.parts(self._features(batch), outputs) for term in self.model.terms]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def mixed(self, mix: Floats) -> Transformed:
        inner = self.model.sum.mixed(mix)
        return replace(self, model=Model(self.model.schema, inner.terms, inner.intercept))

    def _features(self, batch: Batch) -> Batch:
        if self not in batch.known:
            batch.known[self] = self.model.batch(self.estimator.transform(self._input(batch)))
        return batch.known[self]


def _as_table(columns: Columns) -> Matrix:
    """Return rows that a schema has read in the form that they had in training."""
    schema = columns.schema
    if columns.is_matrix:
        return columns.matrix()
    table = {}
    for j, field in enumerate(schema.fields):
        values = columns[j]
        if isinstance(values, Codes):
            missing = "" if field.kind == "text" else np.nan
            values = np.array([*values.distinct, missing], dtype=object)[values.codes]
        elif field.kind == "date":
            values = pd.to_datetime(values, unit="s")
        table[field.name] = values
    if schema.named:
        return pd.DataFrame(table)
    is_text = len(schema) == 1 and schema.fields[0].kind == "text"
    return table["x0"] if is_text else pd.DataFrame(table).to_numpy()
