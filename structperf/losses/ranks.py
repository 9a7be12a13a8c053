"""Sums over runs of positions, for rows that are tied or weighted.

A row of weight w fills w positions, so a run may be fractional or far too long to list.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from structperf._typing import Array, Floats

# Up to this position sums are taken term by term; beyond it the terms are smooth.
_LISTED = 1 << 16


@lru_cache(maxsize=4)
def ranks(size: int) -> Floats:
    """Return r = 1, ..., size. The result is shared: do not write to it."""
    return np.arange(1.0, size + 1)


@lru_cache(maxsize=4)
def reciprocals(size: int) -> Floats:
    """Return 1 / r for r = 1, ..., size. The result is shared: do not write to it."""
    return 1 / np.arange(1.0, size + 1)


@lru_cache(maxsize=4)
def discounts(size: int) -> Floats:
    """Return 1 / log2(1 + r) for r = 1, ..., size. The result is shared: do not write to it."""
    return _discount(np.arange(1.0, size + 1))


class Blocks(NamedTuple):
    """The rows best first, cut into runs of tied scores."""

    order: Array
    first: Array  # where each run starts in `order`
    before: Floats  # the weight above each run
    size: Floats  # its own weight


def tie_blocks(scores: Array, weight: Floats | None) -> Blocks:
    """Return the runs of tied scores; infinities are fine."""
    order = np.argsort(scores)[::-1]
    ordered = scores[order]
    first = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    size = np.add.reduceat(np.ones(order.size) if weight is None else weight[order], first)
    return Blocks(order, first, np.append(0.0, np.cumsum(size[:-1])), size)


def discount_sums(before: Floats, size: Floats) -> Floats:
    """Return the total discount of each run; part of a position earns that part of its discount."""
    total = size * _discount(before + size / 2 + 0.5)
    # A difference of running totals would lose a run that is short and far down.
    wide = (before < _LISTED) | (size > np.maximum(1e-5 * before, 1)) | (before % 1 + size % 1 > 0)
    wide &= (before < 1e9) | (size > 1e-5 * before)
    total[wide] = _running_discount((before + size)[wide]) - _running_discount(before[wide])
    return total


def harmonic_sums(before: Floats, size: Floats) -> Floats:
    """Return Σ 1 / (before + j) over j = 1, ..., size, extended to real numbers."""
    low, high = before + 0.5, before + size + 0.5
    total = np.log1p(size / low) + (1 / high - 1 / low) * (1 / high + 1 / low) / 24
    near = before < 1000
    total[near] = scipy.special.digamma(high[near] + 0.5) - scipy.special.digamma(low[near] + 0.5)
    return total


def expected_reciprocal_rank(before: float, n_pos: float, n_neg: float, k: float) -> float:
    """Return the mean of 1 / (rank of the first positive), 0 past ``k``, in a shuffled run.

    A fractional ``n_neg`` is interpolated, and a row across the cut-off counts in part.
    """
    whole, part = divmod(n_neg, 1)
    if part:
        fewer, more = (expected_reciprocal_rank(before, n_pos, whole + i, k) for i in (0, 1))
        return (1 - part) * fewer + part * more
    room = k - before
    if room <= 0:
        return 0.0
    last = float(np.ceil(min(n_neg + 1, room)))
    passed = np.arange(min(last, _LISTED))
    left = n_pos + (n_neg - passed)
    reached = np.cumprod(np.append(1.0, ((n_neg - passed) / left)[:-1]))
    chance = reached * (n_pos / left) * np.minimum(room - passed, 1)
    total = float(chance @ (1 / (before + passed + 1)))
    if last <= _LISTED:
        return total

    # The chance that x negatives come first is (1 - x / span)^n_pos, to second order.
    span = n_neg + (n_pos + 1) / 2

    def term(log_x: float) -> float:
        x = math.exp(log_x)
        density = n_pos / span * math.exp((n_pos - 1) * math.log1p(-min(x / span, 1 - 1e-16)))
        return x * density / (before + x + 0.5)

    stop = min(n_neg + 1, room, span, 50 * span / n_pos)
    if stop > _LISTED:
        total += scipy.integrate.quad(
            term, math.log(_LISTED), math.log(stop), epsabs=0, full_output=1
        )[0]
    return total


def _discount(rank: Floats) -> Floats:
    return 1 / np.log2(1 + rank)


@lru_cache(maxsize=1)
def _listed_totals() -> Floats:
    return np.append(0.0, np.cumsum(_discount(np.arange(1.0, _LISTED + 1))))


def _running_discount(stop: Floats) -> Floats:
    whole = np.floor(stop)
    total = _listed_totals()[np.minimum(whole, _LISTED).astype(np.intp)]
    far = whole > _LISTED
    if far.any():
        # Euler-Maclaurin about the midpoints; the integral of 1 / ln is the logarithmic integral.
        x = np.append(_LISTED, whole[far])
        smooth = math.log(2) * scipy.special.expi(np.log(x + 1.5))
        smooth -= (_discount(x + 1) - _discount(x)) / 24
        total[far] += smooth[1:] - smooth[0]
    return total + (stop - whole) * _discount(whole + 1)
