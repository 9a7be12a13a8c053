"""The columns that push each row's score up the most, for ``predict --reasons``."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from structperf._typing import Array, Matrix
from structperf.data.preprocessing import FramePreprocessing, TablePreprocessing
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel


def reasons(model: FileModel, X: Matrix, scores: Array, n: int) -> Array:
    """Return up to ``n`` names a row, the strongest first; "" where a row has fewer terms.

    With K classes or labels, the terms are those of the row's highest score.
    """
    estimator, table = model.estimator, model.preprocessing
    names = np.array(table.feature_names, dtype=object)
    if isinstance(table, TablePreprocessing) and not isinstance(table, FramePreprocessing):
        # The features of one column are one term, as in an additive model.
        sizes = [1] * len(table.numbers) + [len(text.categories) for text in table.texts]
        names = np.repeat(np.array(table.columns, dtype=object), sizes)
    while not hasattr(estimator, "reasons") and not hasattr(estimator, "coef_"):
        if isinstance(estimator, Pipeline):
            if len(estimator) > 1:
                X, names = estimator[:-1].transform(X), estimator[:-1].get_feature_names_out()
            estimator = estimator[-1]
        elif (estimator := fitted_attribute(estimator, "estimator_")) is None:
            raise ValueError("--reasons needs one linear or additive model, but this has none")
    if hasattr(estimator, "terms_"):
        return estimator.reasons(X, n)

    weights = np.atleast_2d(estimator.coef_) * (1 if model.positive_column else -1)
    output = scores.argmax(axis=1) if len(weights) > 1 else np.zeros(len(scores), np.intp)
    if not sparse.issparse(X):
        terms = np.asarray(X, dtype=np.float64) * weights[output]
        return names[np.argsort(-terms, axis=1, kind="stable")[:, :n]]
    X = sparse.csr_matrix(X)
    sizes = np.diff(X.indptr)
    found = np.full((X.shape[0], min(n, len(set(names)))), "", dtype=object)
    # Rows of one length are sorted side by side; those of a table all have the same.
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        entries = X.indptr[rows, None] + np.arange(size)
        features = X.indices[entries]
        terms = X.data[entries] * weights[output[rows, None], features]
        best = np.argsort(-terms, axis=1, kind="stable")[:, : found.shape[1]]
        found[rows, : best.shape[1]] = names[np.take_along_axis(features, best, axis=1)]
    return found
