"""A greedy linear combination for partial AUC, after Ricamato and Tortorella (2011)."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_scalar

from structperf._typing import Floats, Matrix
from structperf.baselines.base import range_measure, range_threshold, read_rows
from structperf.baselines.columns import column_moments
from structperf.estimators.base import coefficients, intercepts
from structperf.estimators.classifier import Classifier
from structperf.estimators.linear import block


class GreedyPartialAUC(Classifier):
    """Add the features one at a time, each with the weight that is best for the partial AUC.

    Ricamato and Tortorella combine trained classifiers two at a time. Here each feature stands for
    one of them, so its weight may have either sign. Features enter in the order of their own
    partial AUC, and a weight is chosen from a grid rather than from every value at which a pair
    of rows swaps. A feature that does not raise the partial AUC keeps the weight 0.

    Parameters
    ----------
    alpha, beta : float
        The range of false-positive rates.
    n_weights : int
        How many weights of each sign are tried for a feature. They are equally spaced angles
        between the standardised combination so far and the standardised feature.
    pos_label : optional
        The positive class; ``classes_[1]`` by default.

    Attributes
    ----------
    coef_ : ndarray of shape (1, d)
    intercept_ : ndarray of shape (1,)
        Minus the threshold with the best AM at a training FPR of at most ``beta``.
    """

    coef_, intercept_ = property(coefficients), property(intercepts)

    def __init__(
        self, alpha: float = 0.0, beta: float = 0.1, *, n_weights: int = 8, pos_label: Any = None
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.n_weights = n_weights
        self.pos_label = pos_label

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Make one pass over the features; it takes 2·d·(``n_weights`` + 1) sorts."""
        measure = range_measure(self)
        check_scalar(self.n_weights, "n_weights", Integral, min_val=1)
        schema, X, outcome = read_rows(self, X, y, measure)
        positive = outcome.target.y
        X = X.tocsc() if sparse.issparse(X) else X
        spread = np.sqrt(column_moments(X.astype(np.float64, copy=False))[1])

        def column(j: int) -> Floats:
            values = X[:, [j]].toarray() if sparse.issparse(X) else X[:, j]
            return values.ravel().astype(np.float64) / spread[j]

        def areas(base: Floats, feature: Floats, weights: Floats) -> Floats:
            return np.array([measure.score(positive, base + w * feature) for w in weights])

        coef, scores, signs = np.zeros(X.shape[1]), np.zeros(positive.size), np.array([1.0, -1.0])
        slopes = np.tan(np.linspace(0, np.pi / 2, self.n_weights + 2)[1:-1])
        grid = np.outer(slopes, signs).ravel()  # small weights first, so that they win ties
        varying = np.flatnonzero(spread)
        alone = np.array([areas(scores, column(j), signs).max() for j in varying.tolist()])
        best = -np.inf
        for j in varying[np.argsort(-alone, kind="stable")].tolist():
            feature, size = column(j), scores.std()
            weights = size * grid if size else signs
            found = areas(scores, feature, weights)
            if found.max() > best + 1e-12:
                best, weight = found.max(), weights[found.argmax()]
                scores += weight * feature
                coef[j] = weight / spread[j]
                # Each step may multiply the scores' size, which would overflow in the end.
                size = scores.std() or 1.0
                scores /= size
                coef /= size
        intercept = -range_threshold(self, positive, X @ coef)
        return self._keep(outcome.model(self, schema, block(schema, coef), intercept))
