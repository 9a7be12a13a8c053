"""Fits for many classes and many labels, as ratios to a peer in the same run."""

from __future__ import annotations

import time
import tracemalloc
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize

from structperf import StructSVC


def _seconds(model: Any, X: Any, y: Any) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


class Classes:
    def setup(self) -> None:
        shares = [0.6, 0.25, 0.1, 0.04, 0.01]
        self.rows = make_classification(
            20_000, 30, n_informative=10, n_classes=5, weights=shares, random_state=0
        )

    def track_time_over_softmax_regression(self) -> float:
        peer = LogisticRegression(max_iter=1000)
        return _seconds(StructSVC("f1_macro"), *self.rows) / _seconds(peer, *self.rows)

    track_time_over_softmax_regression.unit = "ratio"


class Labels:
    """Short texts with one of 300 labels each, whose own words are a third of the text."""

    def setup(self) -> None:
        rng, n, n_labels = np.random.default_rng(0), 20_000, 300
        label = rng.integers(n_labels, size=n)
        words = rng.integers(5 * n_labels, size=(n, 6))
        words[:, :2] = 5 * label[:, None] + rng.integers(5, size=(n, 2))
        X = sparse.csr_array((np.ones(words.size), (np.arange(n).repeat(6), words.ravel())))
        self.rows = normalize(X), sparse.csr_array((np.ones(n, int), (np.arange(n), label)))
        self.model = StructSVC("f1_macro", C=10)

    def track_time_over_one_vs_rest_without_thresholds(self) -> float:
        peer = OneVsRestClassifier(LogisticRegression(C=10))
        return _seconds(self.model, *self.rows) / _seconds(peer, *self.rows)

    def track_memory_over_a_dense_table_of_scores(self) -> float:
        tracemalloc.start()
        self.model.fit(*self.rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / (8 * np.prod(self.rows[1].shape))

    track_time_over_one_vs_rest_without_thresholds.unit = "ratio"
    track_memory_over_a_dense_table_of_scores.unit = "ratio"
