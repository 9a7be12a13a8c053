"""The calibration and the rule of a model whose terms are held fixed."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from structperf._typing import Floats
from structperf.adapters import as_model
from structperf.adapters.opaque import Opaque
from structperf.constraints import group_codes, group_counts, groups_for
from structperf.data.roles import GROUP
from structperf.decisions.calibrating import platt
from structperf.decisions.calibration import Calibration
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.margins import held_out_limits
from structperf.decisions.rules import Threshold
from structperf.decisions.thresholds import PLUG_IN, STRUCTURAL
from structperf.decisions.tuning import fit_rule, scored_by
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.target import Target
from structperf.model.model import Model
from structperf.workflows.labelled import Labelled

# A lender's scale stays as it is while its slope is within this factor of the best one.
_SCALE_TOLERANCE = 1.1


def recalibrated(model: Model, target: Target, sums: Floats, before: Model, old: Floats) -> Model:
    """Return the model with probabilities for these rows. ``before`` gave the ``old`` sums."""
    known: Any = before.calibration
    if model.task != "binary":
        if sums.shape[1] == 1 or (model.opaque is not None and known is not None):
            return _reweighted(model, target, sums)
        return replace(model, calibration=platt(target, sums))
    line: Any = known
    if known is None or model.terms is not before.terms:
        line = platt(target, sums)
        if known is not None and known.link == "logistic":
            # Rows that a model was fitted to flatter it, by as much as they did before.
            flattered = np.ravel(platt(target, old).slope / known.slope)[0]
            line = replace(line, slope=line.slope / max(flattered, 1))
    scale = model.provenance.scale
    if scale is None or scale.pdo is None:
        return replace(model, calibration=_at_rate(line, target, sums))
    pdo = math.log(2) / float(np.ravel(line.slope)[0])
    has_moved = abs(math.log(pdo / scale.pdo)) > math.log(_SCALE_TOLERANCE)
    pdo = float(f"{pdo:.3g}") if has_moved else scale.pdo
    scale = replace(scale, pdo=pdo)
    # The scale fixes the line, so it is the base points that move.
    slope = math.log(2) / pdo
    offset = slope * scale.base_points - math.log(scale.base_odds)
    line = replace(line, slope=np.array([slope]), offset=np.array([offset]))
    shift = np.round((_at_rate(line, target, sums).offset - offset) / slope)
    provenance = replace(model.provenance, scale=scale)
    return replace(
        model, intercept=model.intercept + shift, calibration=line, provenance=provenance
    )


def _at_rate(calibration: Calibration, target: Target, sums: Floats) -> Any:
    """Return the calibration with its odds scaled, so that its mean is the share of positives."""

    def scaled(log_factor: float) -> Calibration:
        if calibration.link == "logistic":
            return replace(calibration, offset=calibration.offset + log_factor)
        return replace(calibration, odds_factor=math.exp(log_factor))

    def excess(log_factor: float) -> float:
        return float(target.weight_or_ones @ (scaled(log_factor)(sums)[:, 0] - target.y))

    if not excess(-100) < 0 < excess(100):
        raise ValueError("the model's probabilities are 0 or 1 too often to average the prior")
    return scaled(brentq(excess, -100, 100))


def _reweighted(model: Model, target: Target, sums: Floats) -> Model:
    """Scale the odds of another library's K probabilities, so that they average the shares."""
    if model.calibration is None or model.task != "classes":
        return model
    weight = target.weight_or_ones
    wanted, factor = np.bincount(target.y, weight, target.n_classes), np.ones(target.n_classes)
    for _ in range(100):  # iterative proportional fitting
        found = weight @ replace(model.calibration, odds_factor=factor)(sums)
        factor = factor * wanted / np.maximum(found, 1e-300)
    return replace(model, calibration=replace(model.calibration, odds_factor=factor / factor.max()))


def recut(
    model: Model,
    measure: Measure,
    target: Target,
    sums: Floats,
    before: Labelled,
    is_training: bool,
) -> Model:
    """Return the model with the best rule within its limits. ``before`` is its earlier output."""
    old: Any = model.rule
    read = old.reads(model.calibration)(sums)
    if model.task != "binary":
        read = read[:, 0] if read.shape[1] == 1 else read
        return replace(model, rule=fit_rule(measure, target, read, probabilities=old.probabilities))
    keywords, record = before.keywords, model.provenance
    names, codes = groups_for(record.limits, keywords.get(GROUP), len(sums))
    if old.groups is not None:
        names, codes = old.groups, group_codes(keywords[GROUP], old.groups, len(sums))
        if absent := np.delete(names, codes).tolist():
            raise ValueError(f"the group {absent[0]!r} has a threshold, but none of these rows")
    money = None
    if measure.needs_amount:
        money = as_money(
            keywords.get("amount"), keywords["cost"] if old.needs_cost else None, len(sums)
        )
    periods = keywords["qid"] if record.by_query else None
    target = replace(target, sensitive=codes, money=money, periods=periods)
    optimism = _optimism(model, before) if is_training else [0.0] * len(record.limits)
    aims = [limit.tightened(abs(by)) for limit, by in zip(record.limits, optimism, strict=True)]
    is_plug_in = record.estimator in ("PlugInClassifier", "ThresholdedRanker")
    rule: Any = fit_rule(
        measure,
        target,
        read[:, 0],
        probabilities=old.probabilities,
        limits=Limits(aims, record.confidence),
        defaults=PLUG_IN if is_plug_in else STRUCTURAL,
        groups=old.groups,
    )
    scored, limits = scored_by(rule, target, read[:, 0]), Limits(record.limits, record.confidence)
    counts = group_counts(target.y, scored.flagged(rule.cut), codes)
    warn_about(measure, counts, limits, names, stacklevel=4)
    held_out = tuple(
        replace(found, value=found.value - by, low=found.low - by, high=found.high - by)
        for found, by in zip(held_out_limits(limits, scored, rule.cut), optimism, strict=True)
    )
    model = replace(model, provenance=replace(record, held_out=held_out))
    rule = replace(rule, in_log_odds=old.in_log_odds)
    if old.needs or old.probabilities or old.cut != 0 or record.scale is not None or model.opaque:
        return replace(model, rule=rule)
    # A model that flagged scores above 0 still does.
    line: Any = model.calibration
    line = replace(line, offset=line.offset + line.slope * rule.cut)
    return replace(model, intercept=model.intercept - rule.cut, calibration=line, rule=Threshold())


def _optimism(model: Model, before: Labelled) -> list[float]:
    """Return by how much each limit's value on the training rows beat that on held-out ones."""
    record = model.provenance
    if record.confidence is not None:
        raise ValueError(
            "the limits are to hold with a confidence, so they need rows that the model was not "
            "trained on; these look like its training rows"
        )
    held_out, found = {one.limit: one.value for one in record.held_out}, []
    for check in before.checks(record.limits):
        gap = check.value - held_out.get(str(check.constraint), check.value)
        is_floor = ">=" in str(check.constraint)
        found.append(max(gap, 0.0) if is_floor else min(gap, 0.0))
    inner = as_model(model.opaque.estimator) if isinstance(model.opaque, Opaque) else model
    if isinstance(inner.opaque, Opaque):
        warnings.warn(
            "these look like the rows that the model was trained on. If it fits them closely, its "
            "new cut will not suit other rows; pass rows that are new to it",
            stacklevel=5,
        )
    return found
