"""The interface of a smooth form."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.target import Target

# (y, scores, weight) -> sums over those rows, each with its derivatives by the scores
RowTerms: TypeAlias = Callable[[Array, Floats, Floats | None], list[tuple[float, Floats]]]


class Objective:
    """A measure's Δ on one target, as a smooth function of the scores. It never sees X.

    Scores have the shape (n,), or (n, K) for classes or labels. As they are scaled up, the smooth
    Δ tends to the true one. A subclass defines ``__call__``.

    Attributes
    ----------
    terms : callable or None
        If Δ depends only on a few sums over the rows, the function that gives them; the subclass
        then defines :meth:`from_sums` instead. Sums can be taken wherever the rows are.
    scale : float
        Δ when all the rows that the measure rests on are wrong.
    """

    terms: RowTerms | None = None
    scale: float = 1.0

    def __init__(self, target: Target) -> None:
        self.target = target

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        """Return the smooth Δ, and its gradient in the shape of ``scores``."""
        if self.terms is None:
            raise NotImplementedError
        sums, slopes = zip(*self.terms(self.target.y, scores, self.target.weight), strict=True)
        value, by_sums = self.from_sums(np.array(sums))
        gradient = by_sums[0] * slopes[0]
        for by_sum, slope in zip(by_sums[1:], slopes[1:], strict=True):
            gradient += by_sum * slope
        return value, gradient

    def from_sums(self, sums: Floats) -> tuple[float, Floats]:
        """Return the smooth Δ, and its derivatives by the sums of ``terms``."""
        raise NotImplementedError

    def at_best_threshold(self, scores: Floats) -> tuple[float, float]:
        """Return the least smooth Δ of ``scores`` less a constant, and that constant."""
        return self(scores)[0], 0.0

    def curvature(self, scores: Floats) -> Floats:
        """Return a positive diagonal to stand in for the Hessian, which may be indefinite.

        A sigmoid's second derivative is never larger than its first, so this is |gradient|.
        """
        size = np.abs(self(scores)[1])
        return np.maximum(size, max(1e-12 * size.max(), np.finfo(np.float64).tiny))

    @property
    def effective_rows(self) -> float:
        """The weight of the rows on which the measure rests; by default the rarer class."""
        return min(self.target.class_sizes)

    @property
    def rows_per_unit(self) -> float:
        """About how many more rows must be got right for Δ to fall by 1."""
        return self.effective_rows / self.scale
