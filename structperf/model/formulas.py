"""A model's calibration and rule as expressions, for the exports and for a model in a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array
from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import (
    MAX_LOG_ODDS,
    ClassRule,
    CutPoints,
    LabelRule,
    Threshold,
    log_odds,
)
from structperf.model import expressions as e
from structperf.model.expressions import Number, Value
from structperf.model.model import Model
from structperf.model.terms import Axis, Linear, Sum, look_up

# Returns the column that holds "amount", "cost" or "sensitive_features".
Beside = Callable[[str], Value]


@dataclass(frozen=True)
class Formulas:
    """A model's outputs for one row.

    Attributes
    ----------
    scores
        Those of ``Model.decision_function``.
    chosen
        A condition for each of the model's labels. The prediction is the first that holds or, with
        several labels a row, all that do. A ranking has none.
    probabilities
        One for each output; None without a calibration.
    """

    scores: list[Number]
    chosen: list[Any]
    probabilities: list[Number] | None


def formulas_of(model: Model, beside: Beside | None = None) -> Formulas:
    """Return what the model's methods compute. An opaque model is refused."""
    if model.opaque is not None:
        raise ValueError(model.opaque.refusal)
    sums, rule = model.sum.outputs(), model.rule
    chances = None if model.calibration is None else calibrated(model.calibration, sums)
    if rule is None:
        return Formulas(chances if chances and model.reported == "probability" else sums, [], None)
    link = rule.reads(model.calibration)
    read = chances if link is model.calibration and chances else calibrated(link, sums)
    if isinstance(rule, Threshold):
        margin, above = _threshold(rule, read[0], beside)
        margins, chosen = [margin], [above <= 0, above > 0]
    elif isinstance(rule, LabelRule):
        margins = _label_rule(rule, read)
        chosen = [m > 0 for m in margins] if rule.k is None else _top(margins, rule.k)
    else:
        assert isinstance(rule, ClassRule | CutPoints)
        margins = _class_rule(rule, read) if isinstance(rule, ClassRule) else _cut(rule, read)
        highest = e.largest(margins)
        chosen = [margin >= highest for margin in margins]
    scores = {"margin": margins, "probability": chances, "sum": sums}[model.reported]
    return Formulas(scores or margins, chosen, chances)


def calibrated(calibration: Calibration, scores: Sequence[Number]) -> list[Number]:
    """Return what calling the calibration computes."""
    link, size = calibration.link, len(scores)
    if link == "softmax_vs_rest":
        scores = _against_rest(scores)
    slopes, offsets = (np.broadcast_to(x, size) for x in (calibration.slope, calibration.offset))
    p = [s * a + b for s, a, b in zip(scores, slopes, offsets, strict=True)]
    if link == "softmax":
        p = e.softmax(p)
    elif link == "clipped":
        p = [e.clipped((1 + z) / 2, 0, 1) for z in p]
    elif link == "interpolated":
        p = [_interpolated(calibration, z) for z in p]
    elif link != "identity":
        p = list(map(e.sigmoid, p))
        if link != "logistic":
            p = e.normalised([e.clipped(one, np.finfo(np.float64).tiny, np.inf) for one in p])
    if calibration.odds_factor is not None:
        scaled = list(np.broadcast_to(calibration.odds_factor, size) * np.array(p, dtype=object))
        if size > 1 and link not in ("logistic", "clipped", "interpolated"):
            p = e.normalised(scaled)
        else:
            p = [s / (s + (1 - one)) for s, one in zip(scaled, p, strict=True)]
    floor = calibration.floor
    return [e.clipped(one, floor, 1 - floor) for one in p] if floor else p


def _against_rest(scores: Sequence[Number]) -> list[Number]:
    if len(scores) == 2:
        return [scores[0] - scores[1], scores[1] - scores[0]]
    highest = e.largest(scores)
    whole = e.function("log", e.total([e.function("exp", one - highest) for one in scores]))
    logs = [e.clipped(one - highest - whole, -np.inf, -1e-12) for one in scores]
    return [one - e.function("log", -e.expm1(one)) for one in logs]


def _interpolated(calibration: Calibration, z: Value) -> Number:
    knots, levels = calibration.knots, calibration.levels
    assert knots is not None and levels is not None
    # In the slots before the first knot and after the last, and for no score, the line is flat.
    start, width, level, rise = look_up(
        Axis(z, knots),
        np.r_[knots[0], knots, 0],
        np.r_[1, np.diff(knots), 1, 1],
        np.r_[levels[0], levels, 0],
        np.r_[0, np.diff(levels), 0, 0],
    )
    return level + rise * ((z - start) / width)


def _threshold(rule: Threshold, score: Number, beside: Beside | None) -> tuple[Number, Number]:
    """Return the margin, and a plain difference that has its sign even where that rounds to 0."""
    if rule.needs and beside is None:
        raise ValueError(f"a model that decides by {rule.needs[0]} cannot be a part of another")
    cuts: list[Any] = [rule.cut, log_odds(np.asarray(rule.cut), True)[()]]
    if rule.groups is not None and beside is not None:
        groups = Axis(beside("sensitive_features"), categories=rule.groups)
        cuts = look_up(groups, *(np.append(cut, [np.nan] * 2) for cut in cuts))
    if rule.measure is not None and beside is not None:
        odds = _log_odds(score, rule.probabilities) * rule.slope + rule.offset
        score = _priority(rule, odds, beside)
    elif rule.probabilities and rule.in_log_odds:
        return _log_odds(score, True) - cuts[1], score - cuts[0]
    return (distance := score - cuts[0]), distance


def _priority(rule: Threshold, odds: Number, beside: Beside) -> Number:
    """Return ln p plus what the row's money adds, for a measure whose stakes are in proportion."""
    from structperf.losses.target import Money

    measure: Any = rule.measure

    def offset(amount: Any, cost: Any) -> Array:
        amount, cost = np.broadcast_arrays(np.ravel(amount) * 1.0, np.ravel(cost) * 1.0)
        return measure.priority_offset(Money(amount, cost if rule.needs_cost else None))

    def log_of(name: str, at_zero: float) -> Number:
        value = beside(name)
        return e.where(value <= 0, e.where(value < 0, np.nan, at_zero), e.function("log", value))

    unit, sizes = offset(1, 1)[0], np.logspace(-6, 15, 64)
    in_proportion = unit + np.log(sizes) - rule.needs_cost * np.log(sizes[::-1] / 3)
    if not np.allclose(offset(sizes, sizes[::-1] / 3), in_proportion, rtol=0, atol=1e-10):
        raise ValueError(
            f"a model for {measure.name}, whose stakes are a function of its own, cannot be "
            "exported"
        )
    softplus = e.function("log", 1 + e.function("exp", -e.function("abs", odds)))
    found = e.where(odds < 0, odds, 0.0) - softplus
    found = found + (log_of("amount", offset(0, 1)[0] - unit) + unit)
    return found - log_of("cost", unit - offset(1, 0)[0]) if rule.needs_cost else found


def _log(score: Number, is_probability: bool) -> Number:
    return e.where(score <= 0, -MAX_LOG_ODDS, e.function("log", score)) if is_probability else score


def _log_odds(score: Number, is_probability: bool) -> Number:
    if not is_probability:
        return score
    inside = e.where(score >= 1, MAX_LOG_ODDS, e.function("log", score / (1 - score)))
    return e.where(score <= 0, -MAX_LOG_ODDS, inside)


def _expected(rule: ClassRule | CutPoints, read: list[Number], values: Array) -> list[Number]:
    """Return the mean of each column of ``values``, which has a row for each class."""
    shares = e.softmax([_log(score, rule.probabilities) / rule.temperature for score in read])
    return Sum(np.zeros(values.shape[1]), (Linear(tuple(shares), values.T),)).outputs()


def _class_rule(rule: ClassRule, read: list[Number]) -> list[Number]:
    if rule.costs is None:
        gains = [_log(score, rule.probabilities) for score in read]
    else:
        gains = _expected(rule, read, -rule.costs)
    return [gain + offset for gain, offset in zip(gains, rule.offsets, strict=True)]


def _cut(rule: CutPoints, read: list[Number]) -> list[Number]:
    steps = np.arange(rule.cuts.size + 1.0)
    position = read[0] if len(read) == 1 else _expected(rule, read, steps[:, None])[0]
    below = np.r_[0, rule.cuts].cumsum()
    return [position * k - cuts for k, cuts in zip(steps, below, strict=True)]


def _label_rule(rule: LabelRule, read: list[Number]) -> list[Number]:
    odds = [_log_odds(score, rule.probabilities) for score in read]
    taken = rule.competition * e.largest(odds) if rule.competition else 0
    return [one - taken - cut for one, cut in zip(odds, rule.thresholds, strict=True)]


def _top(scores: Sequence[Number], k: int) -> list[Any]:
    """A label is among the top k if fewer come before it; a tie goes to the earlier one."""
    return [
        e.total([e.indicator(s > own if i >= at else s >= own) for i, s in enumerate(scores)]) < k
        for at, own in enumerate(scores)
    ]
