"""From real values to whole points, within all of a card's limits."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.scorecard.conditions import Card, Space
from structperf.scorecard.likelihood import CardLikelihood, LogisticCard
from structperf.scorecard.subsets import nearest_points

FINEST = 20  # points between a column's bins, past which rounding loses next to nothing
# Small points are easier to add, so they may cost this many nats, or this share of the card's gain.
_NEGLIGIBLE, _NEGLIGIBLE_SHARE = 0.1, 0.001


def nearest(space: Space, card: Card, hessian: Floats) -> Card:
    """Return the whole points nearest to a card's values, in the metric of the log-loss."""
    pool = space.pool_of(card, card)
    return card.with_values(nearest_points(pool.candidates, pool.start, hessian, card.values))


def rounded(space: Space, card: Card, hessian: Floats, width: int | None = None) -> Card:
    """Return whole points on the scale that keeps most of the card's gain, given a free slope.

    The widest column spans about ``width`` points, or by default as few as keep nearly all.
    """
    widest = max((np.ptp(card.table(j)) for j in np.unique(card.column)), default=0.0)
    if widest == 0:
        return Card()
    coarse, bound = width is None, min(space.options.max_points or np.inf, width or FINEST)
    # Past the bound, the widest column is clipped, so that the others keep their differences.
    top = 2.4 * bound if bound == space.options.max_points else bound
    slope = hessian @ card.values
    whole, most, best = float(slope @ card.values) / 2, 0.0, card.with_values(0 * card.values)
    for scale in np.geomspace(1 if coarse else 0.6 * bound, top, 32 if coarse else 16) / widest:
        found = nearest(space, card.with_values(card.values * scale), hessian)
        points = found.values
        gain = float((slope @ points) ** 2 / (2 * points @ hessian @ points)) if points.any() else 0
        if gain > most * (1 + 1e-6):
            most, best = gain, found
        if coarse and most > whole - max(_NEGLIGIBLE, _NEGLIGIBLE_SHARE * whole) > 0:
            break
    return best[best.values != 0]


def with_required(card: Card, loss: CardLikelihood, fit: LogisticCard) -> Card:
    """Give each required column that has no points the one point that harms least, if any may."""
    space = loss.space
    for j in np.setdiff1d(np.flatnonzero(space.required), card.column):
        residual, h = loss.derivatives(fit.log_odds)
        conditions = space.pool(card, residual, h).conditions
        own = conditions[conditions.column == j]
        slopes = own.members @ space.cells.sums(residual)[j]
        signs = np.repeat([1.0, -1.0], len(own))
        for k in np.argsort(-np.round(signs * np.tile(slopes, 2), 6), kind="stable"):
            if space.allows(wider := card + own[[k % len(own)]].with_values(signs[[k]])):
                card = wider
                break
    return card
