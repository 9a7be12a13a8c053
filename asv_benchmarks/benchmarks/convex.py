"""The hard cases of the convex path: hinge F1 on separable text, and the graded NDCG oracle."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from structperf import StructSVC, get_loss
from structperf._typing import Bools, Matrix

from .common import best_times, scored_list


def separable_text(n: int = 6000, d: int = 10_000, words: int = 60) -> tuple[Matrix, Bools]:
    """Return tf-idf rows of words by Zipf's law. The positives, a third of them, share a topic."""
    rng = np.random.default_rng(0)
    y, chance = rng.random(n) < 1 / 3, 1 / np.arange(10, d + 10)
    drawn = rng.choice(d, (n, words), p=chance / chance.sum())
    on_topic = y[:, None] & (rng.random((n, words)) < 0.1)
    drawn[on_topic] = rng.integers(200, 400, on_topic.sum())
    rows = np.repeat(np.arange(n, dtype=np.int32), words)
    counts = sparse.csr_array((np.ones(drawn.size), (rows, drawn.ravel().astype(np.int32))), (n, d))
    counts.data *= np.log(n / np.bincount(counts.indices)[counts.indices])
    return normalize(counts), y


class SeparableText:
    """Most of the rows that matter end on the margin. The gap shows that a fit was finished."""

    params = ([1, 10, 100],)
    param_names = ("C",)
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 900

    def setup(self, C: float) -> None:
        self.X, self.y = separable_text()
        self.model = StructSVC("f1", C=C, surrogate="hinge")

    def time_fit(self, _: float) -> None:
        self.model.fit(self.X, self.y)

    def track_ratio_to_products(self, C: float) -> float:
        w, g = np.ones(self.X.shape[1]), np.ones(self.y.size)
        [products] = best_times(lambda: (self.X @ w, self.X.T @ g), repeat=50)
        return best_times(lambda: self.time_fit(C), repeat=1)[0] / products

    def track_calls(self, _: float) -> int:
        return self.model.fit(self.X, self.y).n_iter_

    def track_gap(self, _: float) -> float:
        return self.model.fit(self.X, self.y).gap_

    track_ratio_to_products.unit = "ratio"
    track_calls.unit = "calls"
    track_gap.unit = "gap"


class GradedOracle:
    """NDCG with no cut-off on one list of 10⁶ rows, against ``np.argsort`` of its scores."""

    params = ([3, 5], [0.05, 0.5])
    param_names = ("grades", "relevant")
    repeat, rounds = 5, 1

    def setup(self, grades: int, share: float) -> None:
        relevant, self.scores = scored_list(10**6, share)
        self.y = relevant * (1.0 + np.arange(relevant.size) % (grades - 1))
        self.loss = get_loss("ndcg")

    def time_call(self, *_: object) -> None:
        self.loss.most_violated(self.y, self.scores)

    def track_ratio_to_argsort(self, *_: object) -> float:
        ours, theirs = best_times(self.time_call, lambda: np.argsort(self.scores))
        return ours / theirs

    track_ratio_to_argsort.unit = "ratio"
