"""Round numbers and dates at which a column may be cut."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats

_TAIL_DENSITY = 0.35  # the part of the cuts that are spaced by the arcsine law, closer in the tails
_SPIKE = 3  # a value that spans this many quantile steps is cut off on both sides
_LAST_SECOND = 2e11  # of the years that have four digits


def candidate_cuts(values: Floats, mass: Floats, count: int, are_dates: bool = False) -> Floats:
    """Return about ``count`` ascending cuts of finite values: the roundest near each quantile."""
    distinct, which = np.unique(values, return_inverse=True)
    if distinct.size > count + 1:
        share = np.bincount(which, mass) / mass.sum()
        even = np.linspace(0, 1, count + 1)
        marks = even + _TAIL_DENSITY * (np.sin(np.pi / 2 * even) ** 2 - even)
        # The nudge keeps rounding in the weights' sums from deciding a tie.
        places = np.searchsorted(share.cumsum(), marks - 1e-9)
        spikes = np.flatnonzero(share > _SPIKE / count + 1e-9)
        ends = np.concatenate([places, spikes - 1, spikes + 1])
        distinct = distinct[np.unique(ends.clip(0, distinct.size - 1))]
    if are_dates and np.abs(distinct).max(initial=0) < _LAST_SECOND:
        return roundest_dates(distinct[:-1], distinct[1:])
    with np.errstate(over="ignore"):
        single = distinct.astype(np.float32)
    if (single == distinct).all():  # people read these as their shortest decimals
        distinct = single.astype(str).astype(np.float64)
    return clear_of_float32(roundest(distinct[:-1], distinct[1:]), values)


def roundest(low: Floats, high: Floats) -> Floats:
    """Return the roundest number with ``low <= number < high``; of several, the most central.

    A multiple of 10 is rounder than one of 5, which is rounder than one of 1. 0 is the roundest.
    """
    cuts, middle = low, low / 2 + high / 2
    with np.errstate(all="ignore"):  # a candidate that overflows is not within the window
        finest = np.floor(np.log10(high / 2 - low / 2))
        for exponent in (finest, finest + 1, finest + 2):
            power = 10.0 ** np.abs(exponent)  # exact, unlike its inverse
            units = np.where(exponent < 0, middle * power, middle / power)
            for step in (1, 5):
                nearest = step * np.ceil(units / step - 0.5)
                rounded = np.where(exponent < 0, nearest / power, nearest * power)
                cuts = np.where((low <= rounded) & (rounded < high), rounded, cuts)
    return cuts + 0.0  # with no −0


def roundest_dates(low: Floats, high: Floats) -> Floats:
    """Do the same for seconds since 1970, of which the start of a year is the roundest."""
    cuts, last = low, (np.ceil(high) - 1).astype("datetime64[s]")
    for unit in "smhDMY":
        start = last.astype(f"datetime64[{unit}]").astype("datetime64[s]").astype(np.float64)
        cuts = np.where(low <= start, start, cuts)
    return cuts


def clear_of_float32(cuts: Floats, values: Floats) -> Floats:
    """Raise each cut to its float32 if the data has that, which people read as the cut itself."""
    with np.errstate(over="ignore"):
        single = cuts.astype(np.float32).astype(np.float64)
    raised = single > cuts
    if raised.any():
        raised[raised] = np.isin(single[raised], values)
    return np.unique(np.where(raised, single, cuts))
