"""Measures of an order, smoothed through what each relevant row earns at its smooth rank.

A row counts as above another by the sigmoid of their difference, which makes its rank fractional.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from structperf._typing import Floats, Indices

# The sharpest cut-off: it falls from 0.98 to 0.02 within 1% either side of its rank.
_LEAST_SOFTNESS = 0.01
# A fit to n rows leaves an interquartile range of its scores below about max(40, √n).
_WIDEST_FIT = 40.0
# In a soft maximum, a credit 2% below the best counts 1/e as much.
_MAXIMUM_POWER = 50.0


class Ranks(NamedTuple):
    """Where relevant rows stand in their lists, as arrays that broadcast together."""

    hits: Floats  # the positives down to this one, itself included
    alarms: Floats  # the negatives above it
    n_pos: Any
    n_neg: Any
    softness: float  # of cut-offs in rank: 1 on the scale of a fit, near 0 on a far larger one

    @property
    def rank(self) -> Floats:
        return self.hits + self.alarms

    def within(self, place: Floats, last: Any, slack: float = 0.5, width: float = 1.0) -> Floats:
        """Return a smooth stand-in for ``place <= last``: a sigmoid in the place's logarithm."""
        power = 4 / max(width * self.softness, _LEAST_SOFTNESS / 4)
        with np.errstate(over="ignore"):
            return 1 / (1 + (np.maximum(place, 0) / (last + slack)) ** power)


class Credited(Protocol):
    """What the objectives ask of a measure; :class:`~structperf.losses.orders.OrderMeasure`."""

    at_best_cut: bool

    def smooth_credit(self, ranks: Ranks) -> Floats: ...
    def smooth_shares(self, grades: Floats, weight: Floats, starts: Indices, n: Any) -> Floats: ...
    def smooth_scale(self, n_pos: Any, n_neg: Any) -> Any: ...
    def effective_rows(self, n_pos: float, n_neg: float) -> float: ...


class Pooled(NamedTuple):
    """The sum of some lists' Δ, and its derivatives by the rows' ranks and shares."""

    delta: float
    by_hits: Floats
    by_alarms: Floats
    by_shares: Floats
    by_softness: float


def pool(measure: Credited, ranks: Ranks, shares: Floats, starts: Indices, scale: Floats) -> Pooled:
    """Return Σ scale·(1 − pooled credit) over the lists that begin at ``starts``."""
    sizes = np.diff(starts, append=shares.size)
    row_scale = np.repeat(scale, sizes)

    def by_list(reduce: np.ufunc, values: Floats) -> Floats:
        return np.repeat(reduce.reduceat(values, starts), sizes)

    def pooled(credit: Floats, softness: float) -> tuple[float, Floats, Floats]:
        """Return the sum of Δ, and its derivatives by the credits and by the shares."""
        if not measure.at_best_cut:
            by_credit = -row_scale * shares
            return float(scale.sum() + by_credit @ credit), by_credit, -row_scale * credit
        power, credit = _MAXIMUM_POWER / softness, np.maximum(credit, 1e-300) * (shares > 0)
        favour = (credit / by_list(np.maximum, credit)) ** power
        favour /= by_list(np.add, shares * favour)
        best = by_list(np.add, shares * favour * credit)
        by_shares = -row_scale * favour * (credit - best)
        by_credit = shares * (power * by_shares / np.maximum(credit, 1e-300) - row_scale * favour)
        return float(scale @ (1 - best[starts])), by_credit, by_shares

    # Central differences, so that a measure need only give its formula.
    hits, alarms, softness = ranks.hits, ranks.alarms, ranks.softness
    hit_step = 1e-4 * softness * hits
    alarm_step = 1e-4 * softness * (alarms + np.clip(ranks.n_neg / 100, 1e-6, 1))
    credit, *moved = measure.smooth_credit(
        ranks._replace(
            hits=hits + np.outer([0, 1, -1, 0, 0], hit_step),
            alarms=alarms + np.outer([0, 0, 0, 1, -1], alarm_step),
        )
    )
    delta, by_credit, by_shares = pooled(credit, softness)
    by_softness = 0.0
    if _LEAST_SOFTNESS < softness < 1:
        more, less = (
            pooled(measure.smooth_credit(ranks._replace(softness=s)), s)[0]
            for s in (1.0001 * softness, 0.9999 * softness)
        )
        by_softness = (more - less) / (0.0002 * softness)
    by_hits = by_credit * (moved[0] - moved[1]) / (2 * hit_step)
    by_alarms = by_credit * (moved[2] - moved[3]) / (2 * alarm_step)
    return Pooled(delta, by_hits, by_alarms, by_shares, by_softness)


def softness_of(scores: Floats, weight: Floats | None) -> tuple[float, Floats | None]:
    """Return how soft the cut-offs in rank are, and the derivatives of that if it is not fixed.

    A fit needs them soft, or only the rows at a cut-off would count. They harden once the scores
    spread further than a fit's do, so that the smooth Δ tends to the true one.
    """
    widest = max(_WIDEST_FIT, math.sqrt(scores.size if weight is None else weight.sum()))
    with np.errstate(over="ignore", invalid="ignore"):
        mean = scores.mean() if weight is None else weight @ scores / weight.sum()
        away = np.abs(scores - mean)
        # A quarter of the rows lie beyond each quartile, which bounds their distance.
        if 4 * (away.mean() if weight is None else weight @ away / weight.sum()) <= widest:
            return 1.0, None
        low, high = np.quantile(scores, [0.25, 0.75], method="inverted_cdf", weights=weight)
        softness = (widest / max(high - low, widest)) ** 4
    if not _LEAST_SOFTNESS < softness < 1:
        return max(softness, _LEAST_SOFTNESS), None
    upper, lower = ((scores == end) * (1.0 if weight is None else weight) for end in (high, low))
    return softness, 4 * softness / (high - low) * (lower / lower.sum() - upper / upper.sum())
