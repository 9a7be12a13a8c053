"""What each estimator computes from its features, as formulas. These mirror its own methods."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline

from structperf._typing import Array, Floats
from structperf.baselines.boost import PAUCBoost
from structperf.baselines.dictionary import Stumps
from structperf.decisions.rules import MAX_LOG_ODDS, ClassRule, CutPoints, LabelRule, log_odds
from structperf.estimators.conversions import CalibratedRanker
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.plugin_models import PerLabelClassifier
from structperf.export import values as v
from structperf.export.features import (
    Feature,
    Features,
    as_number,
    categorised,
    refuse,
    transformed,
    weighted,
)
from structperf.export.values import Axis, Bins, Line, Number, Sum, Table, Value
from structperf.losses.target import Money
from structperf.losses.tasks import for_task
from structperf.store.classes import is_listed
from structperf.store.inputs import active_steps, column_names, holds_text, wrapped

# Returns the column of "amount", "cost" or "sensitive_features", given whether it holds text.
Beside = Callable[[str, bool], Feature]


@dataclass(frozen=True)
class Response:
    """An estimator's outputs for one row.

    Attributes
    ----------
    scores
        ``decision_function``, or the ``predict`` of a ranker or a regressor.
    sums
        The linear or additive models inside, by the label that each is for, or under None.
        With two classes the sum is high for the second.
    classes, chosen
        The prediction is the first class whose condition holds or, if ``many``, all such.
    probabilities
        The columns of ``predict_proba``.
    """

    scores: list[Number]
    sums: dict[Any, Sum]
    classes: Array | None = None
    chosen: list[Any] = field(default_factory=list)
    many: bool = False
    probabilities: list[Number] | None = None


def check_listed(model: Any) -> None:
    if not is_listed(type(model)):  # a subclass may do anything
        raise refuse(model, " (take its best_estimator_)" * hasattr(model, "best_estimator_"))


def respond(model: Any, features: Features, beside: Beside) -> Response:
    """Return the formulas of a fitted estimator."""
    check_listed(model)
    if isinstance(model, FrozenEstimator):
        return respond(model.estimator, features, beside)
    if isinstance(model, Pipeline):
        *steps, last = active_steps(model)
        for step in steps:
            features = transformed(step, features)
        return respond(last, features, beside)
    if isinstance(model, PerLabelClassifier):
        return _per_label(model, features, beside)
    if isinstance(model, PlugInClassifier | CalibratedRanker):
        inner = respond(model.estimator_, features, beside)
        if inner.classes is None:  # a ranker's or a regressor's sum is high for the positive class
            inner = replace(inner, sums={None: _oriented(model, inner.sums[None])})
        wrapper = _plug_in if isinstance(model, PlugInClassifier) else _calibrated
        return wrapper(model, inner, beside)
    if isinstance(model, OneVsRestClassifier):
        return _one_against_the_rest(model, features, beside)
    if isinstance(model, FixedThresholdClassifier):
        return _fixed_threshold(model, respond(wrapped(model), features, beside))
    if isinstance(model, PAUCBoost):
        return _direct(model, _boosted(model, features), beside)
    if hasattr(model, "terms_"):
        return _direct(model, _additive(model, features), beside)
    if "coef_" in vars(model) and hasattr(model, "predict"):
        if not hasattr(model, "task_") and _predicts_many(model):
            raise refuse(model, " of several targets")
        linear = weighted(features, np.atleast_2d(model.coef_), model.intercept_)
        return _direct(model, linear, beside)
    raise refuse(model)


def _predicts_many(model: Any) -> bool:
    row = pd.DataFrame(np.zeros((1, model.n_features_in_)), columns=column_names(model))
    return bool(np.size(model.predict(row)) > 1)


def _boosted(model: PAUCBoost, features: Features) -> Sum:
    sizes = [learner(np.zeros(1)).size for learner in model.learners_]
    coef, lines, tables = np.zeros(sum(sizes)), [], []
    for at, step in model.steps_:
        coef[at] += _oriented(model, step)
    parts = np.split(coef, np.cumsum(sizes)[:-1])
    for feature, learner, weights in zip(features, model.learners_, parts, strict=True):
        if weights.any() and isinstance(learner, Stumps):
            found = np.append(learner(np.append(learner.cuts, np.inf)) @ weights, np.nan)
            tables.append(Table((Bins(as_number(feature), learner.cuts),), found[:, None]))
        elif weights.any():
            lines.append(Line(_spline(as_number(feature), learner, weights), np.ones(1)))
    return Sum(np.array([_oriented(model, -model.threshold_)]), lines, tables)


def _spline(x: Value, basis: Any, weights: Floats) -> Value:
    """Four points give the cubic between two knots, and two the line beyond the last."""
    knots, points = basis.knots, np.linspace(0, 1, 4)
    span = knots[-1] - knots[0]
    starts, widths = np.r_[knots[0], knots], np.r_[-span, np.diff(knots), span]
    found = (basis((starts + widths * points[:, None]).ravel()) @ weights).reshape(4, -1)
    powers = np.linalg.solve(np.vander(points), found)
    powers[:, [0, -1]] = np.vstack([np.zeros((2, 2)), np.polyfit(points, found[:, [0, -1]], 1)])
    columns = (np.append(column, np.nan) for column in (starts, widths, *powers))
    start, width, *factors = v.look_up(Bins(x, knots), *columns)
    part = (x - start) / width
    return reduce(lambda value, factor: value * part + factor, factors)


def _additive(model: Any, features: Features) -> Sum:
    numbers: dict[int, Value] = {}
    tables = []
    for term in model.terms_:
        axes: list[Axis] = []
        found = term.values
        for at, axis in enumerate(term.axes):
            if axis.edges is None:
                coded, slots = categorised(features[axis.column], axis.categories.tolist())
                axes.append(coded)
                found = found.take(slots, axis=at)
            else:
                value = numbers.setdefault(axis.column, as_number(features[axis.column]))
                axes.append(Bins(value, axis.edges))
        if found.any():
            tables.append(Table(tuple(axes), found, term.importance))
    return Sum(model.intercept_, tables=tables)


def _direct(model: Any, terms: Sum, beside: Beside) -> Response:
    """Return the response of a model that wraps no other."""
    scores = raw = terms.outputs()
    response = Response(scores, {None: terms})
    if not hasattr(model, "classes_"):
        return response
    if "amount" in getattr(model, "prediction_metadata_", ()):
        priority = _priority(model, _oriented(model, raw[0]), beside)
        scores = [_oriented(model, priority - model.threshold_)]
    probabilities = _probabilities(model, raw) if hasattr(model, "predict_proba") else None
    return _decided(model, replace(response, scores=scores, probabilities=probabilities))


def _decided(model: Any, response: Response, positive: Any = None) -> Response:
    """Add what the scores predict. ``positive`` is a margin to use in place of the one score."""
    scores, task = response.scores, getattr(model, "task_", None)
    if task == "labels":
        measure: Any = for_task(model.loss_, "labels")[0]
        chosen = [s > 0 for s in scores] if measure.kind == "labels" else _top(scores, measure.k)
        return replace(response, classes=model.classes_, chosen=chosen, many=True)
    if len(scores) > 2:
        highest = v.largest(scores)
        return replace(response, classes=model.classes_, chosen=[s >= highest for s in scores])
    scores = [scores[1] - scores[0]] if len(scores) == 2 else scores
    margin = _oriented(model, scores[0]) if positive is None else positive
    chosen = [margin <= 0, margin > 0][:: _oriented(model, 1)]
    return replace(response, scores=scores, classes=model.classes_, chosen=chosen)


def _top(scores: Sequence[Number], k: int) -> list[Any]:
    """A label is among the top k if fewer come before it; a tie goes to the earlier one."""
    return [
        v.total([v.indicator(s > own if i >= at else s >= own) for i, s in enumerate(scores)]) < k
        for at, own in enumerate(scores)
    ]


def _oriented(model: Any, score: Number) -> Number:
    """Turn a score for ``classes_[1]`` into one for ``pos_label_``, or back."""
    positive = getattr(model, "pos_label_", None)
    return -score if positive is not None and positive == model.classes_[0] else score


def _pair(model: Any, positive: Number) -> list[Number]:
    return [1 - positive, positive][:: _oriented(model, 1)]


def _probabilities(model: Any, raw: list[Value]) -> list[Number] | None:
    if isinstance(model, ERMClassifier):
        score, link = _oriented(model, raw[0]), _LINKS[model.surrogate]
        odds = [model.cost_ * link(-score), (1 - model.cost_) * link(score)]
        return v.normalised(odds)[:: _oriented(model, 1)]
    if isinstance(model, SGDClassifier):
        link = _LINKS["logistic" if model.loss == "log_loss" else "square"]
        if len(raw) == 1:
            return _pair(model, link(raw[0]))
        return v.normalised(list(map(link, raw))) if model.loss == "log_loss" else None
    if hasattr(model, "calibration_"):
        raw = [a * s + b for s, (a, b) in zip(raw, model.calibration_.T, strict=True)]
    if getattr(model, "task_", None) == "labels":
        return list(map(v.sigmoid, raw))
    if len(raw) > 1:
        return v.softmax(raw)
    second = v.sigmoid(raw[0])
    return [1 - second, second]


_LINKS: dict[str, Callable[[Number], Number]] = {
    "logistic": v.sigmoid,
    "exponential": lambda score: v.sigmoid(2 * score),
    "square": lambda score: v.clipped((1 + score) / 2, 0, 1),
    "squared_hinge": lambda score: v.clipped((1 + score) / 2, 0, 1),
}


def _priority(model: Any, odds: Number, beside: Beside) -> Number:
    """Return ln p plus what the row's money adds, for a measure whose stakes are in proportion."""
    has_cost = "cost" in model.prediction_metadata_

    def offset(amount: Any, cost: Any) -> Array:
        amount, cost = np.broadcast_arrays(np.ravel(amount) * 1.0, np.ravel(cost) * 1.0)
        return model.loss_.priority_offset(Money(amount, cost if has_cost else None))

    unit, sizes = offset(1, 1)[0], np.logspace(-6, 15, 64)
    in_proportion = unit + np.log(sizes) - has_cost * np.log(sizes[::-1] / 3)
    if not np.allclose(offset(sizes, sizes[::-1] / 3), in_proportion, rtol=0, atol=1e-10):
        raise refuse(model, f" for {model.loss_.name}, whose stakes are a function of its own,")

    def log_of(name: str, at_zero: float) -> Number:
        value = as_number(beside(name, False))
        return v.where(value <= 0, v.where(value < 0, np.nan, at_zero), v.function("log", value))

    found = v.where(odds < 0, odds, 0.0) - v.function(
        "log", 1 + v.function("exp", -v.function("abs", odds))
    )
    found = found + (log_of("amount", offset(0, 1)[0] - unit) + unit)
    return found - log_of("cost", unit - offset(1, 0)[0]) if has_cost else found


def _read(model: Any, inner: Response, probabilities: bool) -> list[Number]:
    """Return the scores that a wrapper reads: for two classes one, high for its positive class."""
    found = inner.probabilities if probabilities else inner.scores
    if found is None:
        raise refuse(model.estimator_, "'s probabilities")
    if model.classes_.size > 2 or getattr(model, "task_", "binary") == "labels":
        return found
    if getattr(model, "task_", "binary") == "classes":
        return [-found[0] / 2, found[0] / 2] if len(found) == 1 and inner.chosen else found
    if len(found) == 2:
        return found[:: _oriented(model, 1)][1:]
    return [_oriented(model, found[0])] if inner.chosen else found


def _plug_in(model: PlugInClassifier, inner: Response, beside: Beside) -> Response:
    are_probabilities = hasattr(model, "predict_proba")
    read = _read(model, inner, are_probabilities)
    if model.task_ != "binary":
        scores = _RULES[type(model.rule_)](model.rule_, read)
        return _decided(model, Response(scores, inner.sums, probabilities=inner.probabilities))
    score = read[0]
    if model.odds_factor_ != 1:
        scaled = model.odds_factor_ * score
        score = scaled / (scaled + (1 - score))
    probabilities = _pair(model, score) if are_probabilities else None
    thresholds = [model.threshold_, log_odds(model.threshold_, True)]
    if "sensitive_features" in model.prediction_metadata_:
        column = beside("sensitive_features", holds_text(model.groups_.tolist()))
        groups, slots = categorised(column, model.groups_.tolist())
        thresholds = v.look_up(groups, *(np.append(t, [np.nan] * 2)[slots] for t in thresholds))
    if model.loss_.needs_amount:
        slope, intercept = model.log_odds_line_
        score = _priority(model, slope * _log_odds(score, are_probabilities) + intercept, beside)
    distance = margin = score - thresholds[0]
    if are_probabilities and not model.loss_.needs_amount:
        distance = _log_odds(score, True) - thresholds[1]
    response = Response([_oriented(model, distance)], inner.sums, probabilities=probabilities)
    return _decided(model, response, margin)


def _calibrated(model: CalibratedRanker, inner: Response, beside: Beside) -> Response:
    knots, levels = model.knots_, model.probabilities_
    score = _read(model, inner, False)[0]
    # In the slots before the first knot and after the last, and for no score, the line is flat.
    start, width, level, rise = v.look_up(
        Bins(score, knots),
        np.r_[knots[0], knots, 0],
        np.r_[1, np.diff(knots), 1, 1],
        np.r_[levels[0], levels, 0],
        np.r_[0, np.diff(levels), 0, 0],
    )
    probabilities = _pair(model, level + rise * ((score - start) / width))
    response = Response([probabilities[1] - 0.5], inner.sums, probabilities=probabilities)
    return _decided(model, response)


def _per_label(model: PerLabelClassifier, features: Features, beside: Beside) -> Response:
    scores, probabilities, sums = [], [], {}
    for label, one in enumerate(model.estimators_):
        if isinstance(one, int):
            scores.append(np.inf if one else -np.inf)
            probabilities.append(float(one))
            continue
        inner = respond(one, features, beside)
        scores.append(inner.scores[0])
        probabilities.append((inner.probabilities or [None])[-1])
        sums[label] = inner.sums[None]
    offered = probabilities if hasattr(model, "predict_proba") else None
    return Response(scores, sums, model.classes_, [s > 0 for s in scores], True, offered)


def _one_against_the_rest(model: Any, features: Features, beside: Beside) -> Response:
    if not all(is_listed(type(one)) for one in model.estimators_) and is_listed(
        type(model.estimator)
    ):
        raise refuse(model, " with a label that is the same in every row")
    inner = [respond(one, features, beside) for one in model.estimators_]
    if len(inner) == 1:
        return _decided(model, inner[0])
    scores, many = [one.scores[0] for one in inner], model.multilabel_
    sums = {at: one.sums[None] for at, one in enumerate(inner)}
    chances = [one.probabilities[1] for one in inner if one.probabilities] or None
    if many:
        return Response(scores, sums, model.classes_, [s > 0 for s in scores], True, chances)
    return _decided(model, Response(scores, sums, probabilities=chances and v.normalised(chances)))


def _fixed_threshold(model: FixedThresholdClassifier, inner: Response) -> Response:
    sign = -1 if model.pos_label is not None and model.pos_label == model.classes_[0] else 1
    if inner.probabilities and model.response_method != "decision_function":
        score, usual = inner.probabilities[::sign][1], 0.5
    else:
        score, usual = inner.scores[0] * sign, 0.0
    threshold = usual if model.threshold == "auto" else model.threshold
    return replace(inner, chosen=[score < threshold, score >= threshold][::sign])


def _log(score: Number, is_probability: bool) -> Number:
    if not is_probability:
        return score
    return v.where(score <= 0, -MAX_LOG_ODDS, v.function("log", score))


def _log_odds(score: Number, is_probability: bool) -> Number:
    if not (is_probability and isinstance(score, Value)):
        return score if isinstance(score, Value) else log_odds(np.float64(score), is_probability)
    inside = v.where(score >= 1, MAX_LOG_ODDS, v.function("log", score / (1 - score)))
    return v.where(score <= 0, -MAX_LOG_ODDS, inside)


def _expected(rule: Any, read: list[Number], costs: Array) -> list[Number]:
    shares = v.softmax([_log(score, rule.probabilities) / rule.temperature for score in read])
    return Sum(np.zeros(costs.shape[1]), list(map(Line, shares, costs))).outputs()


def _class_rule(rule: ClassRule, read: list[Number]) -> list[Number]:
    if rule.costs is None:
        gains = [_log(score, rule.probabilities) for score in read]
    else:
        gains = _expected(rule, read, -rule.costs)
    return [gain + offset for gain, offset in zip(gains, rule.offsets, strict=True)]


def _cut_points(rule: CutPoints, read: list[Number]) -> list[Number]:
    steps = np.arange(rule.cuts.size + 1.0)
    position = read[0] if len(read) == 1 else _expected(rule, read, steps[:, None])[0]
    return [
        position * k - cuts for k, cuts in zip(steps, np.r_[0, rule.cuts].cumsum(), strict=True)
    ]


def _label_rule(rule: LabelRule, read: list[Number]) -> list[Number]:
    odds = [_log_odds(score, rule.probabilities) for score in read]
    taken = rule.competition * v.largest(odds) if rule.competition else 0
    return [one - taken - cut for one, cut in zip(odds, rule.thresholds, strict=True)]


_RULES: dict[type, Callable[[Any, list[Number]], list[Number]]] = {
    ClassRule: _class_rule,
    CutPoints: _cut_points,
    LabelRule: _label_rule,
}
