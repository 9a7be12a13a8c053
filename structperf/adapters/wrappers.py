"""A model within another, such as a threshold over a pipeline, as one model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from structperf._typing import Floats, Indices
from structperf.adapters.features import Inexpressible
from structperf.adapters.opaque import Opaque
from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import MAX_LOG_ODDS, ClassRule, LabelRule, Threshold, log_odds
from structperf.model.expressions import Number, Value
from structperf.model.formulas import calibrated, formulas_of
from structperf.model.model import Model
from structperf.model.terms import Linear, Sum, added

_NEGATE = np.array([[-1.0]])


def opened(outer: Model, inner: Model) -> Model:
    """Return ``outer`` with the terms of ``inner`` in place of its opaque scorer."""
    scorer: Opaque = outer.opaque
    inner = inner if scorer.reads_probabilities else in_margins(inner)
    if inner.labels is not None:
        inner = _with_outputs(inner, outer, scorer.outputs, scorer.reads_probabilities)
    if scorer.reads_probabilities:
        own, other = outer.calibration, inner.calibration
        if other is None:
            raise Inexpressible("the probabilities of the wrapped model have no expression")
        is_plain = own is not None and own.link == "identity" and outer.reported != "sum"
        # A rule of many classes would not see the inner model's factor.
        is_plain &= outer.task == "binary" or other.odds_factor is None
        if is_plain and own is not None and outer.rule is not None and outer.rule.probabilities:
            factors = [c.odds_factor for c in (own, other) if c.odds_factor is not None]
            factor = reduce(mul, factors) if factors else None
            other = replace(other, odds_factor=factor, floor=max(own.floor, other.floor))
            outer = replace(outer, calibration=other)
        else:
            inner = _of_formulas(inner, calibrated(other, _readable(inner).sum.outputs()))
    return replace(outer, schema=inner.schema, terms=inner.terms, intercept=inner.intercept)


def in_margins(model: Model) -> Model:
    """Return a model whose sum is this one's ``decision_function``. It has no rule."""
    rule, calibration = model.rule, model.calibration
    if rule is None or model.reported == "sum":
        return replace(model, rule=None)
    if (line := _margin_line(model)) is None:
        margins = formulas_of(_readable(model)).scores
        is_shifted = isinstance(rule, Threshold) and rule.probabilities and not rule.in_log_odds
        back = Calibration("identity", offset=getattr(rule, "cut", 0.0)) if is_shifted else None
        return replace(_of_formulas(model, margins), calibration=back)
    factor, shift = line
    if calibration is not None:
        slope = calibration.slope / factor
        calibration = replace(calibration, slope=slope, offset=calibration.offset - slope * shift)
    terms = model.sum if factor == 1 else model.sum.mixed(np.array([[factor]]))
    intercept = terms.intercept + shift
    return replace(
        model, terms=terms.terms, intercept=intercept, calibration=calibration, rule=None
    )


def mirrored(model: Model) -> Model:
    """Return the sum and the calibration of the other of two classes."""
    calibration, terms = model.calibration, model.sum.mixed(_NEGATE)
    if calibration is not None:
        knots, levels, factor = calibration.knots, calibration.levels, calibration.odds_factor
        calibration = replace(
            calibration,
            offset=(calibration.link == "identity") - np.asarray(calibration.offset),
            knots=None if knots is None else -knots[::-1],
            levels=None if levels is None else 1 - levels[::-1],
            odds_factor=None if factor is None else 1 / factor,
        )
    labels = None if model.labels is None else model.labels[::-1]
    changed = {"terms": terms.terms, "intercept": terms.intercept, "calibration": calibration}
    return replace(model, **changed, labels=labels, rule=None)  # type: ignore[arg-type]


def stacked(models: Sequence[Model | bool], task: Any, labels: Any) -> Model:
    """Return one model with an output for each binary model, or for each constant label."""
    size, parts = len(models), [m if isinstance(m, bool) else in_margins(m) for m in models]
    fitted = [part for part in parts if isinstance(part, Model)]
    links = {part.calibration and part.calibration.link for part in fitted}
    link = links.pop() if len(links) == 1 else None
    sums, lines, constants = [], np.tile([1.0, 0.0], (size, 1)), np.zeros(size)
    for k, part in enumerate(parts):
        if isinstance(part, bool):
            constants[k] = part if link == "identity" else (2 * part - 1) * MAX_LOG_ODDS
            continue
        sums.append(part.sum.mixed(np.eye(1, size, k)))
        if (line := _logit_line(part.calibration)) is not None:
            lines[k] = line
        elif part.calibration is not None and part.calibration.odds_factor is None:
            lines[k] = np.hstack([part.calibration.slope, part.calibration.offset])
        else:
            link = None
    calibration = None
    if link in ("logistic", "identity", "clipped") and task == "labels":
        calibration = Calibration(link, *lines.T)
    elif link == "logistic":
        calibration = Calibration("one_vs_rest", *lines.T)
    elif link == "identity":
        calibration = Calibration(link, *lines.T, odds_factor=np.ones(size))  # type: ignore[misc]
    total, zeros = added([Sum(constants), *sums]), np.zeros(size)
    rule = LabelRule(zeros) if task == "labels" else ClassRule(zeros)
    provenance = replace(fitted[0].provenance, label_shares=None)
    return Model(
        fitted[0].schema, total.terms, total.intercept, calibration, rule, labels, task, provenance
    )


def _with_outputs(inner: Model, outer: Model, outputs: int | Indices, probabilities: bool) -> Model:
    """Return the inner model with the outer one's outputs, which are for its own labels."""
    assert inner.labels is not None and outer.labels is not None
    own, labels = inner.labels.tolist(), outer.labels.tolist()
    if inner.task == "binary":
        is_reversed = own[1] != labels[1]
        inner = mirrored(inner) if is_reversed else inner
        return inner if isinstance(outputs, int) else _as_two_outputs(inner, probabilities)
    if isinstance(outputs, int):  # two classes with a score each
        wanted = int(own[1] == labels[1])
        if probabilities and inner.calibration is not None:
            chances = calibrated(inner.calibration, _readable(inner).sum.outputs())
            inner = _of_formulas(inner, [chances[wanted]])
            return replace(inner, calibration=Calibration("identity"))
        return _mixed(inner, np.array([[-1.0], [1.0]]) * (2 * wanted - 1), None)
    if inner.task == "labels" or own == labels:
        return inner
    order = list(map(own.index, labels))
    calibration: Any = inner.calibration
    if calibration is not None:
        by_output = {n: getattr(calibration, n) for n in ("slope", "offset", "odds_factor")}
        moved = {name: value[order] for name, value in by_output.items() if np.ndim(value)}
        calibration = replace(calibration, **moved)
    return _mixed(inner, np.eye(len(order))[:, order], calibration)


def _as_two_outputs(model: Model, probabilities: bool) -> Model:
    halves = np.array([[-0.5, 0.5]])
    if not probabilities or model.calibration is None:
        return _mixed(model, halves, None)
    if (line := _logit_line(model.calibration)) is not None:
        return _mixed(model, halves, Calibration("softmax", line[0], line[1] * halves[0]))
    (chance,) = calibrated(model.calibration, _readable(model).sum.outputs())
    return replace(_of_formulas(model, [1 - chance, chance]), calibration=Calibration("identity"))


def _mixed(model: Model, mix: Floats, calibration: Calibration | None) -> Model:
    total = model.sum.mixed(mix)
    return replace(model, terms=total.terms, intercept=total.intercept, calibration=calibration)


def _logit_line(calibration: Calibration | None) -> tuple[float, float] | None:
    """Return the slope and the offset of the log-odds, if those are linear in one score."""
    if calibration is None or calibration.link != "logistic":
        return None
    factor = 1.0 if calibration.odds_factor is None else calibration.odds_factor
    slope, offset = np.ravel(calibration.slope), np.ravel(calibration.offset + np.log(factor))
    return float(slope[0]), float(offset[0])


def _margin_line(model: Model) -> tuple[float, Any] | None:
    """Return a and b, if the margins are a times the sum, plus b."""
    rule = model.rule
    if model.reported != "margin" or model.needs:
        return None
    if isinstance(rule, Threshold):
        if not rule.probabilities:
            return 1.0, -rule.cut
        line = _logit_line(model.calibration) if rule.in_log_odds else None
        return line and (line[0], line[1] - log_odds(np.asarray(rule.cut), True))
    if isinstance(rule, ClassRule) and rule.costs is None and not rule.probabilities:
        return 1.0, rule.offsets
    if isinstance(rule, LabelRule) and not (rule.competition or rule.probabilities):
        return 1.0, -rule.thresholds
    return None


def _readable(model: Model) -> Model:
    if model.opaque is not None or model.needs:
        raise Inexpressible("the wrapped model's output has no expression")
    return model


def _of_formulas(model: Model, formulas: Sequence[Number]) -> Model:
    """Return a model of the same columns whose sum is these expressions."""
    varies = np.array([isinstance(formula, Value) for formula in formulas])
    intercept = np.array([0.0 if v else f for v, f in zip(varies, formulas, strict=True)])
    inputs = tuple(formula for formula in formulas if isinstance(formula, Value))
    block = Linear(inputs, np.eye(varies.size)[:, varies])
    return replace(model, terms=(block,), intercept=intercept, calibration=None, rule=None)
