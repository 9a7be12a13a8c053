"""The model that the command line trains: an estimator with the preprocessing of its file."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from structperf._typing import Array, Floats, Matrix
from structperf.io.errors import in_file
from structperf.io.models.calibration import Calibration
from structperf.io.tables.cells import to_numbers
from structperf.io.tables.labels import Labels
from structperf.io.tables.new_rows import read_chunks
from structperf.io.tables.preprocessing import SparsePreprocessing, TablePreprocessing
from structperf.io.tables.schema import Schema
from structperf.io.tables.source import Source
from structperf.losses.base import Measure
from structperf.metrics.response import positive_scores


@dataclass(frozen=True)
class FileModel:
    """What ``structperf fit`` writes and :func:`structperf.load` returns for it.

    Its methods take the path of a data file, or data in memory: a pandas frame for a model trained
    on a table, a matrix whose first column is the first feature for one trained on SVM-light.

    Attributes
    ----------
    estimator
        Fitted to the output of ``preprocessing``, with the classes 0 and 1 or with grades.
    preprocessing
        Its ``feature_names`` name the estimator's coefficients.
    measure : Measure
    labels : Labels or None
        None where the target held relevance grades.
    ranks : bool
        Whether the model orders rows and predicts no class.
    schema : Schema or None
        None for SVM-light.
    calibration : Calibration or None
        What turns the scores into probabilities, unless they are probabilities or only rank.
    real_targets : bool
        Whether the target held any real numbers, of which only the order counts.
    """

    estimator: Any
    preprocessing: TablePreprocessing | SparsePreprocessing
    measure: Measure
    labels: Labels | None
    ranks: bool
    schema: Schema | None
    calibration: Calibration | None = None
    real_targets: bool = False

    def __post_init__(self) -> None:
        if (self.schema is None) != isinstance(self.preprocessing, SparsePreprocessing):
            raise ValueError("a model has a schema if, and only if, it was trained on a table")

    @property
    def written_labels(self) -> list[str]:
        """The negative and the positive label; for grades, 1 stands for any above 0."""
        return ["0", "1"] if self.labels is None else [self.labels.negative, self.labels.positive]

    def decision_function(self, data: Any) -> Floats:
        """Return the scores of ``structperf predict``, which are high for the positive label."""
        return self.scores_of(self._features(data))

    @property
    def scores_are_probabilities(self) -> bool:
        return hasattr(self.estimator, "estimator_")

    def scores_of(self, features: Matrix) -> Floats:
        """Return the scores of rows that the preprocessing has transformed."""
        first = self.scores_are_probabilities
        return positive_scores(self.estimator, features, probabilities_first=first)

    def predict(self, data: Any) -> Array:
        """Return labels, as numbers if both are numbers. A model that ranks returns scores."""
        if self.ranks:
            return self.decision_function(data)
        try:
            classes = pd.to_numeric(np.array(self.written_labels, dtype=object))
        except ValueError:
            classes = np.array(self.written_labels, dtype=object)
        return classes[(self.estimator.predict(self._features(data)) == 1).astype(np.intp)]

    def transform(self, data: Any) -> Matrix:
        """Return the estimator's features. Filled cells and new categories are warned of."""
        X, table = self._features(data), self.preprocessing
        return (
            X.toarray()
            if isinstance(table, TablePreprocessing) and table.is_dense(X.shape[0])
            else X
        )

    def _features(self, data: Any) -> sparse.csr_matrix:
        """A sparse product adds up each row alone, so its last digit owes nothing to other rows."""
        remarks: list[str] = []
        if isinstance(data, str | os.PathLike):
            with in_file(data):
                source = Source(os.fspath(data))
                chunks = read_chunks(source, self.preprocessing, self.schema, remarks.append)
                X = sparse.vstack([chunk.X for chunk in chunks], format="csr")
        elif isinstance(self.preprocessing, TablePreprocessing):
            X = self.preprocessing.transform(self._as_in_a_file(data), remarks.append, dense=False)
        else:
            X = self.preprocessing.transform(self._as_in_a_file(data), remarks.append)
        for remark in remarks:
            warnings.warn(remark, stacklevel=3)
        return X

    def _as_in_a_file(self, data: Matrix) -> Matrix:
        if isinstance(self.preprocessing, SparsePreprocessing):
            X, base = sparse.csr_matrix(data), self.preprocessing.index_base
            shape = (X.shape[0], X.shape[1] + base)
            return sparse.csr_matrix((X.data, X.indices + base, X.indptr), shape=shape)
        assert self.schema is not None
        if not self.schema.header:
            data = pd.DataFrame(data)
            data = data.set_axis(self.schema.names_by_position(data.shape[1]), axis="columns")
        columns, marks = self.preprocessing.select(data), self.schema.decimals or {}
        # Numbers that pandas left as text have the decimal mark of the training file.
        for name in columns.keys() & marks.keys():
            columns[name] = to_numbers(columns[name], name, marks[name])
        return pd.DataFrame({name: getattr(c, "array", c) for name, c in columns.items()})
