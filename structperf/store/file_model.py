"""What :func:`structperf.load` returns for a model of ``structperf fit``."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Matrix
from structperf.data.labels import Classes, Labels
from structperf.data.model_rows import read_memory, read_rows, written_labels
from structperf.data.source import Source
from structperf.data.training import as_frame
from structperf.io.errors import in_file
from structperf.model.columns import Columns
from structperf.model.fields import NumberFields
from structperf.model.layout import Layout, SparseLayout
from structperf.model.model import Model
from structperf.model.schema import Schema, warn


@dataclass(frozen=True, eq=False)
class FileModel:
    """A model with the estimator that it was made from.

    Its methods take the path of a data file, or data in memory: a frame for a model trained on a
    table, a matrix whose first column is the first feature for one trained on SVM-light. A model
    that decides by ``amount``, ``cost`` or ``sensitive_features`` reads them from the same columns
    as in training, unless they are passed by keyword.

    Attributes
    ----------
    model : Model
        All that scores come from.
    estimator
        Fitted to the output of :meth:`transform`, with the classes 0, 1 and so on, with an
        indicator of labels, or with grades.
    step : TablePreprocessor or None
        None if the estimator takes the columns as they are.
    """

    model: Model
    estimator: Any
    step: Any = None

    @classmethod
    def of(
        cls,
        estimator: Any,
        step: Any,
        layout: Layout | SparseLayout,
        labels: Labels | Classes | None,
        ranks: bool = False,
        **provenance: Any,
    ) -> Self:
        """Join the parts of a fit. With ``ranks``, even a classifier only orders the rows."""
        from sklearn.pipeline import make_pipeline

        from structperf.adapters import as_model

        model = as_model(estimator if step is None else make_pipeline(step, estimator))
        if labels is not None:
            names = (
                labels.names if isinstance(labels, Classes) else [labels.negative, labels.positive]
            )
            typed = np.array(names, dtype=object)
            with suppress(ValueError):
                typed = pd.to_numeric(typed)
            model, provenance["written_labels"] = replace(model, labels=typed), tuple(names)
        if (
            hasattr(estimator, "estimator_")
            and model.task == "binary"
            and "amount" not in model.needs
        ):
            model = replace(model, reported="probability")
        if ranks:
            calibration = model.calibration if model.reported == "probability" else None
            model = replace(model, task="ranking", rule=None, labels=None, calibration=calibration)
        if isinstance(layout, SparseLayout):  # whose features are known by their numbers
            model = replace(model, schema=Schema(NumberFields(len(model.schema), prefix=""), False))
        record = replace(model.provenance, **provenance)
        return cls(replace(model, layout=layout, provenance=record), estimator, step)

    @property
    def measure(self) -> Any:
        """What it was trained for."""
        return self.model.provenance.measure

    @property
    def written_labels(self) -> list[str]:
        """The classes or labels: of two, the positive one last. For grades, 1 is any above 0."""
        return written_labels(self.model)

    @property
    def preprocessing(self) -> Any:
        """Its ``feature_names`` name the estimator's features."""
        return self.step or SimpleNamespace(feature_names=self.model.schema.names)

    def decision_function(self, data: Any, **keywords: Any) -> Floats:
        """Return the scores of ``structperf predict``, which are high for the positive label."""
        parts = self._read(data, keywords)
        scores = np.concatenate([self.model.scores(X) for X in parts])
        return self.model.reported_scores(scores, **keywords)

    def predict(self, data: Any, **keywords: Any) -> Array:
        """Return labels, as numbers if all are numbers. A model that ranks returns scores.

        With several labels a row, the result is an indicator with a column for each.
        """
        if self.model.labels is None:
            return self.decision_function(data)
        scores = np.concatenate([self.model.scores(X) for X in self._read(data, keywords)])
        decided = self.model.decisions(scores, **keywords).astype(np.intp)
        return decided if self.model.task == "labels" else self.model.labels[decided]

    def predict_proba(self, data: Any) -> Floats:
        """Return a probability for each of ``written_labels``."""
        parts = self._read(data, dict.fromkeys(self.model.needs))
        return np.concatenate([self.model.predict_proba(X) for X in parts])

    def transform(self, data: Any) -> Matrix:
        """Return the estimator's features."""
        from scipy import sparse

        parts = self._read(data, dict.fromkeys(self.model.needs), every_column=True)
        if isinstance(self.model.layout, SparseLayout):
            X = sparse.vstack([part.matrix() for part in parts], format="csr")
            return X if self.step is None else self.step.encoding_.transform(X)
        if self.step is None:
            return pd.concat(map(as_frame, parts), ignore_index=True)
        encoding = self.step.encoding_
        X = sparse.vstack([encoding.features(part, dense=False) for part in parts], format="csr")
        return X.toarray() if encoding.is_dense(X.shape[0]) else X

    def _read(
        self, data: Any, keywords: dict[str, Any], every_column: bool = False
    ) -> list[Columns]:
        """Return the rows in parts, and add to the ``keywords`` those that the model needs."""
        known, used = (
            getattr(self.model.layout, "roles", {}),
            None if every_column else self.model.used,
        )
        roles = {r: known[r] for r in self.model.needs if r in known and r not in keywords}
        if not isinstance(data, str | os.PathLike):
            chunks = [read_memory(self.model, data, roles, used)]
        else:
            with in_file(data):
                source = Source(os.fspath(data))
                chunks = list(read_rows(self.model, source, warn, roles=roles, used=used))
        keywords |= {role: np.concatenate([c.keywords[role] for c in chunks]) for role in roles}
        return [chunk.X for chunk in chunks]
