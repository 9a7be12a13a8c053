"""The whole fit of a card: its points, its risks and its cut."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cross_fit import Trained, fit_within
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import NO_LIMITS, Limits
from structperf.decisions.rules import HeldOutLimit, Threshold
from structperf.decisions.thresholds import STRUCTURAL
from structperf.distributed.table import TrainingTable
from structperf.losses.table import ConfusionMeasure
from structperf.losses.target import Target
from structperf.model.provenance import PointScale
from structperf.scorecard.draft import Brief, Sample
from structperf.scorecard.goal import Goal
from structperf.scorecard.selection import Recipe, Selection
from structperf.scorecard.terms import Sheet, finished, recalibrated
from structperf.surrogates.registry import get_surrogate


class FittedCard(NamedTuple):
    """A card with its rule, the values of its limits on held-out rows, and how it was made."""

    sheet: Sheet
    rule: Threshold
    held_out: tuple[HeldOutLimit, ...]
    recipe: Recipe


def fit_card(
    table: TrainingTable, target: Target, brief: Brief, scale: PointScale, seed: int | None = None
) -> FittedCard:
    """Fit a card to rows whose target has its evidence, with a cut that meets any limits."""
    measure, maker = brief.measure, _Maker(table, target, brief, scale, seed)
    held_out: tuple[HeldOutLimit, ...] = ()
    if brief.limits:
        sheet, rule, held_out = fit_within(maker.train, measure, target, brief.limits)
        cut = float(rule.cut)
    else:
        sheet, _, cut = maker.train(None, NO_LIMITS)  # type: ignore[assignment]
    maker.check_required(sheet)
    rule = Threshold.for_measure(measure, target, cut)
    if measure.needs_amount:
        line = np.ravel([sheet.calibration.slope, sheet.calibration.offset])
        rule = replace(rule, slope=float(line[0]), offset=float(line[1]))
    elif math.isfinite(cut):
        rule = replace(rule, cut=math.floor(cut) + 0.5)
    assert maker.recipe is not None
    return FittedCard(sheet, rule, held_out, maker.recipe)


@dataclass
class _Maker:
    """Makes the card of any rows. The first of them choose the recipe, and the rest follow it."""

    table: TrainingTable
    target: Target
    brief: Brief
    scale: PointScale
    seed: int | None
    recipe: Recipe | None = None

    def train(self, rows: Indices | None, limits: Limits) -> Trained[Sheet]:
        table, fields = self.table, self.table.columns.schema.fields
        rows = np.flatnonzero(self.target.weight_or_ones) if rows is None else rows
        columns, target = table.in_memory(
            self.target, rows if rows.size < self.target.y.size else None
        )
        brief = replace(self.brief.for_part(target, self.target), limits=limits)
        places = [j for j in range(len(fields)) if fields[j].kind not in ("ignored", "text")]
        if self.recipe is None:
            selection = Selection(columns, places, target, brief, self.seed)
            is_plain = get_surrogate(brief.surrogate).name == "logistic"
            sample = selection.sample
            self.recipe, card = selection.best(not is_plain and brief.measure.name != "log_loss")
        else:
            sample = Sample(columns, places, target, brief.options)
            card = self.recipe.card(sample, brief)
        draft = self.recipe.draft(sample)
        sheet = finished(draft, card, goal := draft.goal(brief), self.scale)
        scores = table.map(sheet.scores)
        if table.held is not None:  # the points are a sample's; the risks and the cut are of all
            target = self.target.take(rows)
            measure = self.brief.for_part(target, self.target).measure
            goal = Goal(measure, target, target.y.astype(np.float64), limits)
            sheet = recalibrated(sheet, goal, scores[rows]) if self.scale.pdo is None else sheet
        if brief.measure.needs_amount:
            scores = scores * sheet.calibration.slope + sheet.calibration.offset
        return Trained(sheet, scores, _cut(goal, scores[rows]))

    def check_required(self, sheet: Sheet) -> None:
        used, options = {table.axis.column for table in sheet.tables}, self.brief.options
        for j in sorted(options.required - used):
            raise ValueError(
                f"required names {self.table.columns.names[j]!r}, but it cannot be split into bins "
                f"that each have enough rows, within max_conditions={options.max_conditions}"
            )


def _cut(goal: Goal, scores: Floats) -> float | None:
    """Return the best threshold. That of a measure of counts is set on the expected labels."""
    measure, target = goal.measure, goal.target
    if goal.limits.needs_groups:
        rows, cut = Scored.of(measure, target, scores), goal.with_parity(scores)[1]
        if all(limit.holds(rows.counts(cut)) for limit in goal.limits.constraints):
            return cut
        return ThresholdSearch(measure, rows, STRUCTURAL, goal.limits).best()
    if goal.limits:  # held-out rows set it
        return None
    if isinstance(measure, ConfusionMeasure):
        scores, target = goal.by_total(scores)
    elif measure.kind == "labels" and not measure.needs_amount:
        return -goal.row_line(scores)[1]
    rows = Scored.of(measure, target, scores)
    return ThresholdSearch(measure, rows, STRUCTURAL, NO_LIMITS).best()
