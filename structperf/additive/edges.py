"""Bin edges that read well and do not give away the values beside them."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats

_SINGLE_PRECISION = float(np.finfo(np.float32).eps)


def shortest_decimals(below: Floats, above: Floats) -> Floats:
    """Return, for finite ``below < above``, the decimal of fewest digits strictly between them.

    Of several it is the nearest to the midpoint. It keeps clear of both ends by float32's rounding
    error, so that 0.2 falls on the same side in either precision. Adjacent doubles give ``below``.
    """
    middle, half_gap = below / 2 + above / 2, above / 2 - below / 2
    low = below + np.minimum(half_gap / 2, _SINGLE_PRECISION * np.abs(below))
    high = above - np.minimum(half_gap / 2, _SINGLE_PRECISION * np.abs(above))
    edges = np.where(middle < above, middle, below)
    with np.errstate(all="ignore"):  # a candidate that overflows is not between the ends
        # At most one multiple of this power of ten lies in the gap, and several of its hundredth.
        coarsest = np.floor(np.log10(half_gap) + np.log10(2)) + 1
        for exponent in (coarsest - 2, coarsest - 1, coarsest):
            power = 10.0 ** np.abs(exponent)  # exact, unlike its inverse
            rounded = np.where(
                exponent < 0, np.rint(middle * power) / power, np.rint(middle / power) * power
            )
            edges = np.where((low < rounded) & (rounded < high), rounded, edges)
    return edges + 0.0  # with no −0
