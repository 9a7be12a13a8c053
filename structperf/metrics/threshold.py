"""The exact search for the best threshold. The rule is always ``score > threshold``."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Bools, Floats, Indices
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.curve import Curve, count_curve
from structperf.losses.registry import get_measure
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.metrics.inputs import as_numbers, as_weights, positive_mask

# Sums of weights round differently from counts of repeated rows. Values this close are equal.
_ROUNDING = 1e-12
# Tables are scored this many at a time, as each takes a dozen doubles while it is.
_RUN = 1 << 16


class Threshold(NamedTuple):
    """A threshold, and the measure of the rule ``score > threshold`` on the rows searched."""

    threshold: float
    value: float


def best_threshold(
    name_or_measure: str | Measure,
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    max_fpr: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    **params: Any,
) -> Threshold:
    """Return the threshold at which a confusion measure is best, and the measure there.

    Every threshold that splits the rows differently is tried, n + 1 without ties, in one sort.
    The one returned lies midway between two neighbouring scores. Of equally good rules the one
    with the fewest false positives wins, and then the one with the most true positives.

    Parameters
    ----------
    name_or_measure : str or Measure
        A measure of the confusion table; ``params`` are its parameters.
    y_true, scores : array-like of shape (n,)
        Higher scores speak for the positive class. They may be infinite, but not NaN.
    sample_weight : array-like of shape (n,), optional
        Weights act as repeated rows.
    pos_label : optional
        The positive class; needed unless the labels are {0, 1}, {-1, 1} or booleans.
    max_fpr, min_recall, min_precision : float, optional
        Inclusive limits on these rows. ``ValueError`` if no threshold meets them all.
    """
    measure = get_measure(name_or_measure, **params)
    y_true, scores, sample_weight = gathered(y_true, scores, sample_weight)
    y = positive_mask(y_true, pos_label)
    values = np.ascontiguousarray(as_numbers("scores", scores, y.size), dtype=np.float64)
    curve = weighted_curve(y, values, as_weights(sample_weight, y.size))
    return best_threshold_on_curve(
        measure, curve, max_fpr=max_fpr, min_recall=min_recall, min_precision=min_precision
    )


def weighted_curve(y: Bools, scores: Floats, weight: Floats | None = None) -> Curve:
    """Return the curve of checked rows. Rows of weight 0 are absent, so they place no threshold."""
    if weight is None:
        return count_curve(y, scores)
    kept = weight > 0
    return count_curve(y[kept], scores[kept], weight[kept])


def best_threshold_on_curve(
    measure: Measure,
    curve: Curve,
    *,
    max_fpr: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
) -> Threshold:
    """Do what :func:`best_threshold` does, on the curve of rows that have been checked. O(n)."""
    allowed = allowed_cuts(curve, max_fpr, min_recall, min_precision)
    cut, value = best_cut(measure, curve, allowed)
    return Threshold(threshold_at(curve.score, cut), value)


def check_limits(
    max_fpr: float | None, min_recall: float | None, min_precision: float | None
) -> dict[str, float]:
    """Return the limits that are set, by name."""
    limits = {"max_fpr": max_fpr, "min_recall": min_recall, "min_precision": min_precision}
    return {k: checks.check_number(k, v, 0, 1) for k, v in limits.items() if v is not None}


def allowed_cuts(
    curve: Curve,
    max_fpr: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
) -> Bools:
    """Return which cuts meet the limits. Cut j calls the top j blocks of tied scores positive."""
    limits = check_limits(max_fpr, min_recall, min_precision)
    allowed = np.ones(curve.score.size + 1, dtype=bool)
    allowed[-1] = curve.score[-1] > -math.inf  # no threshold lies below minus infinity
    if not limits:
        return allowed
    met: list[str] = []
    for name, limit in limits.items():
        rate = _rate(name, curve)
        if name == "max_fpr":
            meets = rate <= limit * (1 + _ROUNDING)
        else:
            meets = rate >= limit * (1 - _ROUNDING)
        if not (allowed & meets).any():  # never max_fpr, which the empty cut meets
            others = f" together with {' and '.join(met)}" if met else ""
            raise ValueError(
                f"no threshold meets {name}={limit:g}{others}: the highest "
                f"{name.removeprefix('min_')} within reach is {rate[allowed].max():.4g}"
            )
        allowed &= meets
        met.append(f"{name}={limit:g}")
    return allowed


def best_cut(measure: Measure, curve: Curve, allowed: Bools) -> tuple[int, float]:
    """Return the best of the allowed cuts, of which there must be one, and the measure there."""
    values = cut_values(measure, curve, allowed)
    largest = max(abs(values.max()), abs(values.min(where=allowed, initial=np.inf)))
    best = np.flatnonzero(values >= values.max() - _ROUNDING * largest)
    alarms = _at_cuts(curve.fp, best)
    chosen = best[alarms == alarms[0]][-1]
    return int(chosen), float(values[chosen] if measure.greater_is_better else -values[chosen])


def cut_values(measure: Measure, curve: Curve, allowed: Bools) -> Floats:
    """Return the measure at each cut, negated where lower is better; −inf where not allowed."""
    if not isinstance(measure, ConfusionMeasure):
        raise ValueError(
            f"{measure.name} is not a measure of the confusion table, so it has no best threshold"
        )
    n_pos, n_neg = curve.tp[-1], curve.fp[-1]
    if measure.needs_both_classes and not (n_pos and n_neg):
        raise ValueError(f"y_true has only one class, but {measure.name} needs two")
    sign = 1.0 if measure.greater_is_better else -1.0
    values = np.full(allowed.size, -np.inf)
    for start in range(0, allowed.size, _RUN):
        cuts = start + np.flatnonzero(allowed[start : start + _RUN])
        if not cuts.size:
            continue
        tp, fp = _at_cuts(curve.tp, cuts), _at_cuts(curve.fp, cuts)
        found = measure.from_counts(tp, fp, n_pos - tp, n_neg - fp)
        if not np.isfinite(found).all():
            raise ValueError(f"{measure.name} is NaN or infinite at some threshold")
        values[cuts] = sign * found
    return values


def threshold_at(scores: Floats, cut: int) -> float:
    """Return a threshold that exactly the first ``cut`` of distinct, descending scores exceed."""
    above = float(scores[cut - 1]) if cut else math.inf
    below = float(scores[cut]) if cut < scores.size else -math.inf
    if below == math.inf:
        return below
    if math.isfinite(above) and math.isfinite(below):
        middle = above / 2 + below / 2  # their sum may overflow
    elif math.isfinite(above):
        middle = above - _clearance(scores)
    elif math.isfinite(below):
        middle = below + _clearance(scores)
    else:
        middle = 0.0
    # Between adjacent doubles the middle may round up, which would lose the upper score.
    return middle if below <= middle < above and math.isfinite(middle) else _edge(above, below)


def _edge(above: float, below: float) -> float:
    return below if math.isfinite(below) else math.nextafter(above, -math.inf)


def _clearance(scores: Floats) -> float:
    """Return half the mean gap: past the last score, rounding in a rescoring must not matter."""
    finite = scores[np.isfinite(scores)]
    if finite.size == 1:
        return max(abs(float(finite[0])), 1.0) / 2
    return (float(finite[0]) / 2 - float(finite[-1]) / 2) / (finite.size - 1)


def _at_cuts(totals: Floats, cuts: Indices) -> Floats:
    """Return a curve's running totals at ascending cuts."""
    values = totals[cuts - 1]
    if cuts[0] == 0:
        values[0] = 0.0
    return values


def _rate(limit: str, curve: Curve) -> Floats:
    """Return, at every cut, the rate that a limit is on."""
    counts = curve.fp if limit == "max_fpr" else curve.tp
    return np.append(
        0.0, ratio(counts, curve.tp + curve.fp if "precision" in limit else counts[-1])
    )
