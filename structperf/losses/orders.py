"""The base of the measures of an order."""

from __future__ import annotations

from typing import Any

import numpy as np

from structperf._typing import Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.credit import Ranks
from structperf.losses.smooth.queries import QueryObjective
from structperf.losses.smooth.ranks import RankObjective
from structperf.losses.target import Target


class OrderMeasure(Measure):
    """A measure of an order. Defining :meth:`smooth_credit` makes it trainable.

    Attributes
    ----------
    at_best_cut : bool
        Whether the measure is the best credit of any relevant row, rather than their mean.
    """

    kind = "scores"
    needs_both_classes = True
    at_best_cut: bool = False

    def smooth_credit(self, ranks: Ranks) -> Floats:
        """Return what a relevant row earns at fractional ranks; the ideal order's mean is 1."""
        raise NotImplementedError(f"{self.name} has no smooth form")

    def smooth_shares(self, grades: Floats, weight: Floats, starts: Indices, n: Any) -> Floats:
        """Return the weight of each relevant row's credit, by default its share of its list's.

        The lists begin at ``starts``, have their best grade first, and weigh ``n`` with all their
        other rows.
        """
        sizes = np.diff(starts, append=weight.size)
        return weight / np.repeat(np.add.reduceat(weight, starts), sizes)

    def smooth_scale(self, n_pos: Any, n_neg: Any) -> Any:
        """Return Δ when no row earns any credit."""
        return 1.0

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        """Return how many of the top negatives can matter; an oracle leaves the rest unsorted."""
        return n_neg

    def effective_rows(self, n_pos: float, n_neg: float) -> float:
        """Return the weight of the rows that the measure rests on: the rarer class, or the top."""
        return min(n_pos, n_neg, 2 * self.negatives_needed(int(n_pos) or 1, int(n_neg) or 1))

    def smooth(self, target: Target) -> Objective | None:
        if type(self).smooth_credit is OrderMeasure.smooth_credit:
            return None
        return (RankObjective if target.queries is None else QueryObjective)(target, self)


def rows_at(k: int | float, n: Any) -> Any:
    """Return the rows that a checked cut-off stands for in lists of total weights ``n``."""
    return np.maximum(np.ceil(k * np.round(n) * (1 - 1e-12)), 1) if isinstance(k, float) else k
