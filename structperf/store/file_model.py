"""The model that the command line trains: an estimator with the preprocessing of its file."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp

from structperf._lazy import gathered
from structperf._typing import Array, Bools, Floats, Matrix
from structperf.data.cells import ColumnIndex, key, to_numbers
from structperf.data.labels import Classes, Labels
from structperf.data.new_rows import read_chunks
from structperf.data.preprocessing import SparsePreprocessing, TablePreprocessing
from structperf.data.roles import GROUP, role_values
from structperf.data.schema import Schema
from structperf.data.source import Source
from structperf.io.errors import in_file
from structperf.losses.base import Measure
from structperf.metrics.response import fitted_attribute, positive_scores, predictions, score_matrix
from structperf.store.calibration import Calibration


@dataclass(frozen=True)
class FileModel:
    """What ``structperf fit`` writes and :func:`structperf.load` returns for it.

    Its methods take the path of a data file, or data in memory: a pandas frame for a model trained
    on a table, a matrix whose first column is the first feature for one trained on SVM-light. A
    model that decides by ``amount``, ``cost`` or ``sensitive_features`` reads them from the same
    columns as in training, unless they are passed by keyword.

    Attributes
    ----------
    estimator
        Fitted to the output of ``preprocessing``, with the classes 0, 1 and so on, with an
        indicator of labels, or with grades.
    preprocessing
        Its ``feature_names`` name the estimator's features.
    measure : Measure
    labels : Labels, Classes or None
        None where the target held relevance grades.
    ranks : bool
        Whether the model orders rows and predicts no class.
    schema : Schema or None
        None for SVM-light.
    calibration : Calibration, a list of one for each class or label, or None
        What turns the scores into probabilities, unless the estimator gives its own or only ranks.
    real_targets : bool
        Whether the target held any real numbers, of which only the order counts.
    """

    estimator: Any
    preprocessing: TablePreprocessing | SparsePreprocessing
    measure: Measure
    labels: Labels | Classes | None
    ranks: bool
    schema: Schema | None
    calibration: Calibration | list[Calibration] | None = None
    real_targets: bool = False

    def __post_init__(self) -> None:
        if (self.schema is None) != isinstance(self.preprocessing, SparsePreprocessing):
            raise ValueError("a model has a schema if, and only if, it was trained on a table")

    def check(self, n_features: int) -> None:
        """Raise unless the parts fit an estimator of so many features."""
        if len(self.preprocessing.feature_names) != n_features:
            raise ValueError(
                "the preprocessing and the estimator differ in their number of features"
            )
        classes, n = getattr(self.estimator, "classes_", None), len(self.written_labels)
        if (not self.ranks) if classes is None else classes.tolist() != list(range(n)):
            raise ValueError(f"the estimator must be a ranker, or have the classes 0 to {n - 1}")
        if len(self.calibrations) not in (0, n if self.has_many else 1):
            raise ValueError("there must be one calibration for each score")

    @property
    def written_labels(self) -> list[str]:
        """The classes or labels: of two, the positive one last. For grades, 1 is any above 0."""
        if isinstance(self.labels, Classes):
            return self.labels.names
        return ["0", "1"] if self.labels is None else [self.labels.negative, self.labels.positive]

    @property
    def typed_labels(self) -> Array:
        """The labels as :meth:`predict` returns them: as numbers, if all are."""
        try:
            return pd.to_numeric(np.array(self.written_labels, dtype=object))
        except ValueError:
            return np.array(self.written_labels, dtype=object)

    @property
    def has_many(self) -> bool:
        """Whether a row gets a score for each class or label."""
        return isinstance(self.labels, Classes)

    @property
    def has_several(self) -> bool:
        """Whether a row may carry several labels."""
        return isinstance(self.labels, Classes) and self.labels.several

    @property
    def needs(self) -> tuple[str, ...]:
        """The keywords, such as ``amount``, without which the model cannot decide."""
        return tuple(fitted_attribute(self.estimator, "prediction_metadata_", ()))

    @property
    def roles(self) -> dict[str, str]:
        """The training file's column for each keyword."""
        return (self.schema and self.schema.roles) or {}

    @property
    def scores_are_probabilities(self) -> bool:
        wraps = hasattr(self.estimator, "estimator_")
        return wraps and not self.has_many and "amount" not in self.needs

    @property
    def calibrations(self) -> list[Calibration]:
        if isinstance(self.calibration, Calibration):
            return [self.calibration]
        return self.calibration or []

    @property
    def positive_column(self) -> int:
        """The place of the positive label among the estimator's two classes."""
        return 1

    def decision_function(self, data: Any, **keywords: Any) -> Floats:
        """Return the scores of ``structperf predict``, which are high for the positive label."""
        X, keywords = self._read(data, keywords)
        return self.scores_of(X, **keywords)

    def predict(self, data: Any, **keywords: Any) -> Array:
        """Return labels, as numbers if all are numbers. A model that ranks returns scores.

        With several labels a row, the result is an indicator with a column for each.
        """
        X, keywords = self._read(data, keywords)
        if self.ranks:
            return self.scores_of(X)
        decided = self.decisions_of(X, **keywords).astype(np.intp)
        return decided if self.has_several else self.typed_labels[decided]

    def predict_proba(self, data: Any) -> Floats:
        """Return a probability for each of ``written_labels``."""
        found = self.probabilities_of(self._read(data, dict.fromkeys(self.needs))[0])
        return found if self.has_many else np.column_stack([1 - found, found])

    def transform(self, data: Any) -> Matrix:
        """Return the estimator's features. Filled cells and new categories are warned of."""
        X, table = self._read(data, dict.fromkeys(self.needs))[0], self.preprocessing
        if isinstance(table, TablePreprocessing) and sparse.issparse(X):
            return X.toarray() if table.is_dense(X.shape[0]) else X
        return X

    def scores_of(self, features: Matrix, **keywords: Any) -> Floats:
        """Return the scores of rows that the preprocessing has transformed."""
        if self.has_many:
            return score_matrix(self.estimator, features)
        first, given = self.scores_are_probabilities, self.as_fitted(keywords)
        return positive_scores(
            self.estimator, features, self.positive_column, probabilities_first=first, **given
        )

    def decisions_of(self, features: Matrix, **keywords: Any) -> Array:
        """Return whether each row is positive, the place of its class, or a flag for each label."""
        (found,) = gathered(predictions(self.estimator, features, **self.as_fitted(keywords)))
        if self.has_several:
            return (found.toarray() if sparse.issparse(found) else found) != 0
        if self.has_many:
            return pd.Index(self.estimator.classes_).get_indexer(found)
        return found == self.estimator.classes_[self.positive_column]

    def probabilities_of(self, features: Matrix) -> Floats:
        """Return the positive label's probability, or one for each class or label."""
        self.check_probabilities()
        if not self.calibrations:
            table = score_matrix(self.estimator, features, probabilities_first=True)
            return table if self.has_many else table[:, self.positive_column]
        margins = self._margins(features)
        table = np.column_stack([c(m) for c, m in zip(self.calibrations, margins.T, strict=True)])
        if self.has_many and not self.has_several:
            table = np.maximum(table, np.finfo(np.float64).tiny)
            table /= table.sum(axis=1, keepdims=True)
        return table if self.has_many else table[:, 0]

    def check_probabilities(self) -> None:
        if self.ranks:
            raise ValueError("probabilities need a classifier, but this model only ranks")
        if not (self.calibrations or hasattr(self.estimator, "predict_proba")):
            raise ValueError(self._why_no_probabilities())

    def calibrated(self, features: Matrix, y: Matrix, weight: Floats | None) -> Self:
        """Return the model with probabilities, fitted to its training rows if it has none."""
        if self.ranks or hasattr(self.estimator, "predict_proba"):
            return self
        margins, lines = self._margins(features), []
        rows: Any = slice(None)
        if weight is not None:  # a draw in proportion to the weights, without its chance
            ends = np.cumsum(weight / weight.max())
            rows = np.searchsorted(ends, (np.arange(ends.size) + 0.5) * ends[-1] / ends.size)
        for margin, on in zip(margins.T, self._truths(y), strict=True):
            if 0 < (n_on := np.count_nonzero(on[rows])) < on.size:
                lines.append(Calibration.fit(margin[rows], on[rows], features.shape[1]))
            else:  # Laplace's rule of succession
                lines.append(Calibration(0.0, math.log((n_on + 1) / (on.size - n_on + 1)), False))
        return replace(self, calibration=lines if self.has_many else lines[0])

    def as_fitted(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords with the groups spelt as the estimator knows them."""
        if GROUP not in self.needs or keywords.get(GROUP) is None:
            return keywords
        known = {key(str(name)): name for name in fitted_attribute(self.estimator, "groups_")}
        codes, names = pd.factorize(
            np.asarray(keywords[GROUP], dtype=object), use_na_sentinel=False
        )
        spelt = np.array([known.get(key(str(name)), name) for name in names], dtype=object)
        return {**keywords, GROUP: spelt[codes]}

    def _why_no_probabilities(self) -> str:
        return "this model is too old to give probabilities; fit it again"

    def _truths(self, y: Matrix) -> Iterator[Bools]:
        """Yield for each score which rows it should be high for."""
        if self.has_several:
            return (column.toarray().ravel() > 0 for column in sparse.csr_matrix(y.T))
        return (
            (y == at for at in range(len(self.written_labels))) if self.has_many else iter([y > 0])
        )

    def _margins(self, features: Matrix) -> Floats:
        """Return a linear model's scores before any money; of K classes, each against the rest."""
        (margins,) = gathered(features @ self.estimator.coef_.T + self.estimator.intercept_)
        if not self.has_many or self.has_several:
            return margins
        if margins.shape[1] == 1:
            return np.hstack([-margins, margins])
        log_shares = np.minimum(margins - logsumexp(margins, axis=1, keepdims=True), -1e-12)
        return log_shares - np.log(-np.expm1(log_shares))

    def _read(self, data: Any, given: dict[str, Any]) -> tuple[Matrix, dict[str, Any]]:
        """Return the features, and the keywords that the model needs.

        A sparse product adds up each row alone, so its last digit owes nothing to other rows.
        """
        remarks: list[str] = []
        roles = {
            role: self.roles[role] for role in set(self.needs) & self.roles.keys() - given.keys()
        }
        if isinstance(data, str | os.PathLike):
            with in_file(data):
                known = Source(os.fspath(data)), self.preprocessing, self.schema
                chunks = list(read_chunks(*known, remarks.append, roles=roles))
            X = stacked([chunk.X for chunk in chunks])
            found = {role: np.concatenate([c.keywords[role] for c in chunks]) for role in roles}
        elif isinstance(self.preprocessing, TablePreprocessing):
            columns, found = self._columns(data, roles)
            X = self.preprocessing.transform(columns, remarks.append, dense=False)
        else:
            X, base, found = sparse.csr_matrix(data), self.preprocessing.index_base, {}
            shape = (X.shape[0], X.shape[1] + base)
            X = sparse.csr_matrix((X.data, X.indices + base, X.indptr), shape=shape)
            X = self.preprocessing.transform(X, remarks.append)
        for remark in remarks:
            warnings.warn(remark, stacklevel=3)
        return X, found | given

    def _columns(self, data: Matrix, roles: dict[str, str]) -> tuple[Matrix, dict[str, Array]]:
        assert self.schema is not None and isinstance(self.preprocessing, TablePreprocessing)
        if not self.schema.header:
            data = pd.DataFrame(data)
            data = data.set_axis(self.schema.names_by_position(data.shape[1]), axis="columns")
        columns, marks = self.preprocessing.select(data), self.schema.decimals or {}
        # Numbers that pandas left as text have the decimal mark of the training file.
        for name in columns.keys() & marks.keys():
            columns[name] = to_numbers(columns[name], name, marks[name])
        place = ColumnIndex(data).find
        return columns, {
            role: role_values(role, data.iloc[:, place(name)], name, marks.get(name, "."))
            for role, name in roles.items()
        }


def stacked(parts: list[Matrix]) -> Matrix:
    """Return the features of several chunks as one matrix or frame."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return pd.concat(parts, ignore_index=True)
