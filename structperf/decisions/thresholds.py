"""Where to cut a list of scores for a measure. The measure's operating point is read here."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from structperf._typing import Bools
from structperf.losses.base import Measure
from structperf.losses.curve import Curve
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import allowed_cuts, best_cut, threshold_at

# The measure that is best at the cut nearest to each of a measure's own limits.
_LIMITED = {"min_precision": "precision", "min_recall": "recall", "max_fpr": "tnr"}


class CutDefaults(NamedTuple):
    """What an estimator does where a measure of an order leaves the cut open."""

    goal: str  # what the cut makes best if the measure names no goal, rows or limit
    goal_in_band: str  # the same within the band of a partial AUC
    cuts_at_depth: bool  # whether the rows that a measure only looks at (NDCG at k) are flagged


STRUCTURAL = CutDefaults(goal="am", goal_in_band="am", cuts_at_depth=False)
PLUG_IN = CutDefaults(goal="f1", goal_in_band="recall", cuts_at_depth=True)


class Aim(NamedTuple):
    """Flag ``share`` of the weight, or else make ``goal`` best within the measure's ``limits``."""

    goal: Measure
    limits: dict[str, float]
    share: float | None = None


def aim_of(
    measure: Measure,
    defaults: CutDefaults,
    n_rows: float,
    n_positives: float,
    limits: dict[str, float] | None = None,
) -> Aim:
    """Return what a cut should do for the measure.

    A measure of an order or of probabilities is the same at every cut. It gets its top k, or the
    cut that its own limit or the user's ``limits`` point to, or else the estimator's default.
    """
    point, limits = measure.operating_point(), limits or {}
    own = {name: level for name, level in point.limits.items() if name not in limits}
    if point.goal is not None or measure.kind == "labels":
        return Aim(point.goal or measure, own)
    if (count := point.depth if defaults.cuts_at_depth else point.selected) is not None:
        return Aim(get_measure("recall"), {}, count(n_rows, n_positives) / n_rows)
    if not limits and point.band is not None:
        return Aim(get_measure(defaults.goal_in_band), own)
    own = own if point.band is None else {}
    if pointed := point.limits if own else limits:
        return Aim(get_measure("precision" if set(pointed) == {"min_recall"} else "recall"), own)
    return Aim(get_measure("error" if measure.kind == "probabilities" else defaults.goal), {})


def operating_threshold(
    measure: Measure,
    curve: Curve,
    defaults: CutDefaults,
    *,
    limits: dict[str, float] | None = None,
    allowed: Bools | None = None,
    n_rows: float | None = None,
    warn: bool = True,
) -> float:
    """Return the score above which to predict a positive. O(n).

    ``allowed`` marks the cuts that the user's limits leave, and ``limits`` is as in
    :func:`aim_of`. ``n_rows`` is what a count ``k`` is out of, if not the weight of the curve. If
    the measure's own limit is out of reach, the cut nearest to it is taken, with a warning unless
    ``warn`` is false.
    """
    total = float(curve.tp[-1] + curve.fp[-1])
    n_rows = total if n_rows is None else n_rows
    aim = aim_of(measure, defaults, n_rows, curve.tp[-1] * (n_rows / total), limits)
    try:
        within = allowed_cuts(curve, **aim.limits)
    except ValueError as error:
        # The measure is defined all the same, and precision is the one limit that can be missed.
        aim, within = Aim(get_measure("precision"), {}), allowed_cuts(curve)
        if warn:
            warnings.warn(f"{error}, so the cut is put as near to it as it can be", stacklevel=2)
    if allowed is not None:
        # What the user asked for comes before a limit that is only the measure's own.
        within = within & allowed
        if not within.any():
            nearest = [_LIMITED[name] for name in aim.limits]
            aim, within = Aim(get_measure(nearest[0]), {}) if nearest else aim, allowed
    if aim.share is None:
        return threshold_at(curve.score, best_cut(aim.goal, curve, within)[0])
    # Rounded, so that a tied block which straddles the share evenly is always left out.
    miss = np.abs(np.append(0.0, curve.tp + curve.fp) / total - aim.share).round(13)
    return threshold_at(curve.score, int(np.where(within, miss, np.inf).argmin()))


def closed_form_threshold(measure: Measure, share: float) -> float:
    """Return the best threshold on true probabilities, where positives make up ``share``."""
    if (break_even := getattr(measure, "break_even", None)) is not None:
        return float(break_even)
    cost = measure.operating_point().positive_cost
    if cost is None:
        raise ValueError(
            f"{measure.name} has no closed-form threshold; only a weighted count of errors, such "
            "as error, cost_sensitive or am, has one, so use rule='search'"
        )
    return share if isinstance(cost, str) else 1.0 - cost
