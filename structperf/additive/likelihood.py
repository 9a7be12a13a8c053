"""The log-loss by which the terms and their smoothness are chosen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Indices
from structperf.losses.target import Target


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Targets from 0 to 1, of shape (outputs, rows), with the rows' weights.

    If ``exclusive``, the outputs are classes and share a softmax. Otherwise each is on its own.
    With ``groups``, each group of rows has an intercept of its own, so only orders within it count.
    """

    targets: Array
    weight: Floats
    exclusive: bool = False
    groups: Indices | None = None

    @classmethod
    def of(cls, target: Target) -> Likelihood:
        """Return the likelihood of two or more classes, labels, or grades within queries."""
        y, weight = target.y, np.ones(target.y.shape[0]) if target.weight is None else target.weight
        if target.queries is not None:
            counted = np.zeros(y.size)
            counted[target.queries.rows] = 1
            grades = y[None] - float(y.min())
            return cls(grades / grades.max(), counted, groups=target.queries.codes)
        if y.ndim == 2:
            dense = sparse.csr_array(y).toarray() if sparse.issparse(y) else y
            return cls(dense.T.astype(bool, order="C"), weight)
        if y.dtype == bool:
            return cls(y[None], weight)
        return cls(y == np.arange(target.n_classes)[:, None], weight, exclusive=True)

    def take(self, rows: Indices) -> Likelihood:
        """Return the likelihood of some rows."""
        groups = None if self.groups is None else self.groups[rows]
        return Likelihood(self.targets[:, rows], self.weight[rows], self.exclusive, groups)

    def sample(self, size: int) -> Indices:
        """Return at most about ``size`` rows that count: whole groups, or rare classes first.

        Dropping rows of the common classes moves the intercepts and leaves the shapes as they are.
        """
        counted = self.weight > 0
        share = size / np.count_nonzero(counted)
        if share >= 1:
            return np.flatnonzero(counted)
        rng = np.random.default_rng(0)  # the same data always gives the same model
        if self.groups is not None:
            draws = rng.random(self.groups.max() + 1)
            draws[self.groups[counted.argmax()]] = 0
            return np.flatnonzero(counted & (draws[self.groups] < share))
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

    def log_odds(self, scores: Floats, k: int) -> Floats:
        """Return the log-odds of output ``k``."""
        if not self.exclusive:
            return scores[k]
        others = np.delete(scores, k, axis=0)
        top = others.max(axis=0)
        return scores[k] - top - np.log(np.exp(others - top).sum(axis=0))

    def slopes(self, scores: Floats, k: int) -> tuple[Floats, Floats]:
        """Return the loss's negated first derivatives, and its second, by output k's scores."""
        p = 1 / (1 + np.exp(-np.clip(self.log_odds(scores, k), -30, 30)))
        return self.weight * (self.targets[k] - p), self.weight * p * (1 - p)

    def group_shifts(self, scores: Floats) -> Floats | float:
        """Return, for each row, a short Newton step in the intercept of its group."""
        if self.groups is None:
            return 0.0
        residual, h = (np.bincount(self.groups, v) for v in self.slopes(scores, 0))
        return np.clip(residual / (h + 1e-9), -1, 1)[self.groups]

    def loss(self, scores: Floats) -> float:
        """Return the sum of the rows' log-losses."""
        if not self.exclusive:
            return sum(self.along(scores, k)(0.0) for k in range(len(scores)))
        scores = scores - scores.max(axis=0)
        by_row = np.log(np.exp(scores).sum(axis=0)) - (self.targets * scores).sum(axis=0)
        return float(self.weight @ by_row)

    def along(self, scores: Floats, k: int) -> Callable[[Floats | float], float]:
        """Return the loss, but for a constant, as a function of a change to output k's scores."""
        log_odds, hits = self.log_odds(scores, k), self.weight * self.targets[k]

        def loss(change: Floats | float) -> float:
            moved = log_odds + change
            softplus = np.maximum(moved, 0) + np.log(1 + np.exp(-np.abs(moved)))
            return float(self.weight @ softplus - hits @ moved)

        return loss
