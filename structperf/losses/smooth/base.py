"""The interface of a smooth form."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.losses.target import Target


class Objective:
    """A measure's Δ on one target, as a smooth function of the scores. It never sees X.

    Scores have the shape (n,), or (n, K) for classes or labels. As they are scaled up, the smooth
    Δ tends to the true one. A subclass defines ``__call__``.
    """

    def __init__(self, target: Target) -> None:
        self.target = target

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        """Return the smooth Δ, and its gradient in the shape of ``scores``."""
        raise NotImplementedError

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
        return self.effective_rows
