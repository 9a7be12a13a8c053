"""The log-loss by which the terms and their smoothness are chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Indices
from structperf.losses.target import Target


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Targets from 0 to 1, of shape (outputs, rows), and the independent rows that each is worth.

    ``offset`` takes each output's log-odds from these weights to the rows' own. If ``exclusive``,
    the outputs are classes and share a softmax. Otherwise each is on its own. With ``queries``,
    each query has an intercept of its own, so only orders within it count.
    """

    targets: Array
    weight: Floats
    offset: Floats
    exclusive: bool = False
    queries: Indices | None = None

    @classmethod
    def of(cls, target: Target) -> Likelihood:
        """Return the likelihood of two or more classes, labels, or grades within queries."""
        y, weight = target.y, target.evidence
        if target.queries is not None:
            counted = np.bincount(target.queries.rows, minlength=y.size)
            grades = y[None] - float(y.min())
            return cls(
                grades / grades.max(), weight * counted, np.zeros(1), False, target.queries.codes
            )
        if y.ndim == 2:
            dense = sparse.csr_array(y).toarray() if sparse.issparse(y) else y
            return cls(dense.T.astype(bool, order="C"), weight, np.zeros(y.shape[1]))
        offset = np.zeros(target.n_classes) if target.units is None else np.log(target.units)
        if y.dtype == bool:
            return cls(y[None], weight, np.diff(offset))
        return cls(y == np.arange(target.n_classes)[:, None], weight, offset - offset.mean(), True)

    def take(self, rows: Indices) -> Likelihood:
        """Return the likelihood of some rows."""
        queries = None if self.queries is None else self.queries[rows]
        return replace(
            self, targets=self.targets[:, rows], weight=self.weight[rows], queries=queries
        )

    def sample(self, size: int) -> Indices:
        """Return at most about ``size`` rows that count: whole queries, or rare classes first.

        Dropping rows of the common classes moves the intercepts and leaves the shapes as they are.
        """
        counted = self.weight > 0
        share = size / np.count_nonzero(counted)
        if share >= 1:
            return np.flatnonzero(counted)
        rng = np.random.default_rng(0)  # the same data always gives the same model
        if self.queries is not None:
            draws = rng.random(self.queries.max() + 1)
            draws[self.queries[counted.argmax()]] = 0
            return np.flatnonzero(counted & (draws[self.queries] < share))
        need = replace(self, weight=counted.astype(np.float64)).balanced()
        return np.flatnonzero(rng.random(need.size) < size * need / need.sum())

    def intercept(self) -> Floats:
        """Return the best constant scores."""
        share = np.clip(self.targets @ self.weight / self.weight.sum(), 1e-9, 1 - 1e-9)
        return np.log(share if self.exclusive else share / (1 - share))

    def balanced(self) -> Floats:
        """Return weights for the rows under which the classes count equally."""
        total = np.zeros(self.weight.size)
        for target in self.targets:
            for side in (target,) if self.exclusive else (target, 1.0 - target):
                total += side / (side @ self.weight or 1.0)
        return self.weight * total

    def log_odds_in_turn(self, scores: Floats) -> Iterator[Floats]:
        """Yield each output's log-odds. Its scores may be changed before the next is asked for."""
        if not self.exclusive:
            yield from scores
            return
        top = scores.max(axis=0)
        later = np.cumsum(np.exp(scores[:0:-1] - top), axis=0)[::-1]
        earlier = np.full(top.size, 1e-300)
        for own, rest in zip(scores, [*later, 0.0], strict=True):
            yield own - top - np.log(earlier + rest)
            earlier += np.exp(np.minimum(own - top, 500))

    def derivatives(self, scores: Floats, k: int | None = None) -> tuple[Floats, Floats]:
        """Return the loss's negated first derivatives by the scores, and its second.

        With ``k``, ``scores`` are the log-odds of that output alone.
        """
        log_odds = np.array(list(self.log_odds_in_turn(scores))) if k is None else scores
        p = 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))
        targets = self.targets if k is None else self.targets[k]
        return self.weight * (targets - p), self.weight * p * (1 - p)

    def query_shifts(self, scores: Floats) -> Floats | float:
        """Return, for each row, a short Newton step in the intercept of its query."""
        if self.queries is None:
            return 0.0
        residual, h = (np.bincount(self.queries, v) for v in self.derivatives(scores[0], 0))
        return np.clip(residual / (h + 1e-9), -1, 1)[self.queries]

    def loss(self, scores: Floats) -> float:
        """Return the sum of the rows' log-losses."""
        if not self.exclusive:
            return sum(self.loss_of_output(own, k) for k, own in enumerate(scores))
        scores = scores - scores.max(axis=0)
        by_row = np.log(np.exp(scores).sum(axis=0)) - (self.targets * scores).sum(axis=0)
        return float(self.weight @ by_row)

    def loss_of_output(self, log_odds: Floats, k: int) -> float:
        """Return the part of the loss that depends on output k, given its log-odds."""
        softplus = np.maximum(log_odds, 0) + np.log(1 + np.exp(-np.abs(log_odds)))
        return float(self.weight @ (softplus - self.targets[k] * log_odds))
