"""A measure of the rows above each threshold, for those measures that have one."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.losses.base import Measure
from structperf.losses.curve import Curve
from structperf.losses.money import Payoff, ValueAtK
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.losses.top import TopLoss


def values_by_cut(measure: Measure, curve: Curve, earned: Floats) -> Floats | None:
    """Return the measure at each cut, or None if it is the same at all of them.

    Cut j flags the top j blocks of tied scores, which brings the money ``earned[j]``. A measure of
    the top k rows takes the flagged rows as its k.
    """
    tp, fp = np.append(0, curve.tp), np.append(0, curve.fp)
    if isinstance(measure, ConfusionMeasure):
        return measure.from_counts(tp, fp, tp[-1] - tp, fp[-1] - fp)
    if isinstance(measure, Payoff):
        return earned
    if isinstance(measure, ValueAtK):
        return ratio(earned, earned[-1])
    if isinstance(measure, TopLoss):
        of_hits = np.vectorize(measure._from_hits)
        values = of_hits(curve.tp, curve.tp + curve.fp, tp[-1], tp[-1] + fp[-1])
        return np.append(values[0], values)
    return None
