"""A measure as the exact search sees it: a function of a card's totals, with their ties."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.constraints import AtMost
from structperf.decisions.calibrating import platt
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.limits import Limits, named_constraints, violation
from structperf.decisions.thresholds import STRUCTURAL, aim_of
from structperf.losses.orders import OrderMeasure
from structperf.losses.smooth.credit import Ranks
from structperf.losses.table import ConfusionMeasure
from structperf.losses.target import Target
from structperf.metrics.threshold import threshold_at
from structperf.scorecard.exact import Credit
from structperf.solvers.block import Block
from structperf.solvers.problem import MemoryProblem
from structperf.surrogates import Fit
from structperf.training.periods import PeriodTask

_TPR, _FPR = np.linspace(0, 1, 129), np.linspace(0, 1, 257) ** 4
# In the measure, for each 1 by which a limit is broken, or its margin for new rows is missed.
_PRICE_OF_VIOLATION, _PRICE_OF_MARGIN = 10.0, 1.0
_SHARP = 0.01  # the least softness of a smooth form's cut-offs
_GRID_STEPS = 100  # of the cuts at which parity is tried
_MAX_CUTS = 40  # that are tried for a measure which says nothing of its own


@dataclass(frozen=True, eq=False)
class Goal:
    """A measure on rows that are each positive with some chance, negated where lower is better.

    A measure of flags is taken at its best cut within the limits. ``chances`` are in the weights
    of the target's evidence.
    """

    measure: Any
    target: Target
    chances: Floats
    limits: Limits

    @cached_property
    def masses(self) -> tuple[Floats, Floats]:
        """Each row's expected weight as a positive, and as a negative."""
        assert self.target.units is not None
        evidence, (of_negative, of_positive) = self.target.evidence, self.target.units
        return of_positive * evidence * self.chances, of_negative * evidence * (1 - self.chances)

    @cached_property
    def expanded(self) -> tuple[Indices, Target]:
        """Each row once in each class, as places and a target; just once if weights are refused."""
        n, target = self.chances.size, self.target
        if not self.measure.evaluates_weights:
            return np.arange(n), target
        weight = np.concatenate(self.masses)
        kept = np.flatnonzero(weight)
        rows = kept % n
        both = replace(target.take(rows), y=kept < n, weight=weight[kept], observation_weight=None)
        return rows, both

    @cached_property
    def credit(self) -> Credit | None:
        """The measure as the kernel's table, if it depends only on the counts at each total."""
        measure, (n_pos, n_neg) = self.measure, (float(mass.sum()) for mass in self.masses)
        if self.target.periods is not None or self.limits.needs_groups:
            return None
        tp, fp = np.meshgrid(_TPR * n_pos, _FPR * n_neg, indexing="ij")
        if isinstance(measure, ConfusionMeasure):
            values = self._of_flags(tp.ravel(), fp.ravel(), n_pos, n_neg)
            return Credit(values.reshape(tp.shape), True)
        if not isinstance(measure, OrderMeasure) or not measure.evaluates_weights:
            return None
        if measure.smooth(self.target) is None:
            return None
        with np.errstate(all="ignore"):
            table = measure.smooth_credit(Ranks(tp + 0.5, fp, n_pos, n_neg, _SHARP))
        reach = measure.negatives_needed(int(n_pos) or 1, int(n_neg) or 1) / (int(n_neg) or 1)
        table = np.ascontiguousarray(np.broadcast_to(np.nan_to_num(table), tp.shape))
        return Credit(table, measure.at_best_cut, min(reach, 1.0))

    @cached_property
    def scale(self) -> float:
        """About how much the measure gains from one more row of the rarer class that is right."""
        smooth, evidence = self.measure.smooth(self.target), self.target.evidence
        rarer = min(evidence @ self.chances, evidence @ (1 - self.chances))
        return float(min(self.target.class_sizes) / (rarer * smooth.rows_per_unit))

    def by_total(self, totals: Floats) -> tuple[Floats, Target]:
        """Return each total twice, and a target with the weight of each class there."""
        levels = (totals - totals.min()).astype(np.intp)
        weight: Array = np.concatenate([np.bincount(levels, mass) for mass in self.masses])
        kept, size = np.flatnonzero(weight), weight.size // 2
        target = Target(kept < size, weight[kept], units=self.target.units)
        return totals.min() + kept % size, target

    def line(self, totals: Floats) -> tuple[float, float]:
        """Return the slope and the offset that turn totals into log-odds."""
        scores, target = self.by_total(totals)
        found: Any = platt(target, scores)
        return float(found.slope[0]), float(found.offset[0])

    def value(self, totals: Floats) -> float:
        """Return the measure of whole totals, for a goal that has a ``credit``."""
        scores, target = self.by_total(totals)
        if not isinstance(self.measure, ConfusionMeasure):
            return float(self.measure.evaluate(target.y, scores, target.weight))
        levels, weight = (scores.max() - scores + 1).astype(np.intp), target.weight_or_ones
        tp, fp = (np.bincount(levels, weight * own).cumsum() for own in (target.y, ~target.y))
        return float(self._of_flags(tp, fp, tp[-1], fp[-1]).max())

    def row_value(self, scores: Floats) -> float:
        """Return the measure of log-odds for money, and else of scores that flag above 0."""
        if not self.limits.needs_groups:
            return self._of_rows(scores)
        of_order = self.measure.kind == "scores" and not self.measure.needs_amount
        return self.with_parity(scores)[0] + (self._of_rows(scores) if of_order else 0.0)

    def with_parity(self, scores: Floats) -> tuple[float, float]:
        """Return the best value of any flags, less the price of broken limits, and their cut."""
        rows, (n_pos, n_neg) = Scored.of(self.measure, self.target, scores), self.target.class_sizes
        aim = aim_of(self.measure, STRUCTURAL, n_pos + n_neg, n_pos, self.limits.named)
        own = named_constraints(aim.limits)
        own += () if aim.share is None else (AtMost("selection_rate", min(aim.share, 1.0)),)
        cuts = Cuts([rows], rows.n_groups)
        counts = cuts.counts(tried := cuts.grid(_GRID_STEPS))
        if rows.gain is None:
            values = _signed(aim.goal, counts[:, 0].sum(axis=1).T)
        else:
            values = cuts.gains[tried] / (self.target.weight_or_ones @ rows.gain.clip(0) or 1.0)
        values = values - _PRICE_OF_VIOLATION * violation((*self.limits.constraints, *own), counts)
        for strictest in self.limits.aims[:1]:
            values -= _PRICE_OF_MARGIN * violation(strictest, counts)
        best = int(values.round(12).argmax())
        return float(values[best]), threshold_at(cuts.scores, tried[best])

    def _of_rows(self, scores: Floats) -> float:
        measure, (rows, target) = self.measure, self.expanded
        if target.periods is not None:
            block = Block(scores[rows, None], target.y, target.weight)
            problem, fit = MemoryProblem(block, measure, False, target), Fit("", np.ones(1))
            return PeriodTask().evaluate(problem, fit, problem)
        if not measure.needs_amount:
            return float(measure.evaluate(target.y, scores[rows], target.weight))
        priority = measure.priority(scores, self.target.money)[rows]
        output = priority > (measure.break_even or 0) if measure.kind == "labels" else priority
        return float(measure.score(target.y, output, target.weight, target.money))

    def row_line(self, totals: Floats) -> tuple[float, float]:
        """Return the slope and the offset that turn totals into the scores of ``row_value``."""
        if self.measure.needs_amount:
            return self.line(totals)
        if self.measure.kind != "labels" or self.limits.needs_groups:
            return 1.0, 0.0
        marks = np.quantile(totals, np.linspace(0, 1, _MAX_CUTS), method="lower")
        cuts = np.unique(np.append(marks + 0.5, totals.min() - 0.5))
        return 1.0, -float(max(cuts, key=lambda cut: round(self.row_value(totals - cut), 12)))

    def _of_flags(self, tp: Floats, fp: Floats, n_pos: float, n_neg: float) -> Floats:
        counts = np.maximum([tp, fp, n_pos - tp, n_neg - fp], 0)
        broken = violation(self.limits.constraints, counts.T[:, None, None])
        return _signed(self.measure, counts) - _PRICE_OF_VIOLATION * broken


def _signed(measure: Any, counts: Floats) -> Floats:
    return np.asarray(measure.from_counts(*counts) * (1 if measure.greater_is_better else -1))
