"""Training under limits: the weights move until one threshold meets them all in hard counts.

That is on the training rows. :mod:`structperf.decisions.cross_fit` then sets the cut for new ones.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from structperf._typing import Floats
from structperf.constraints import AtMost
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import (
    Limits,
    UnmetLimitError,
    cuts_within,
    named_constraints,
    violation,
)
from structperf.decisions.margins import Margin
from structperf.decisions.thresholds import STRUCTURAL, Aim, aim_of
from structperf.losses.base import Measure
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.counts import CountObjective
from structperf.objectives.limited import FlagLoss, LimitedObjective, counted_loss
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit
from structperf.surrogates.base import out_of_budget
from structperf.surrogates.refinement import Start, find_start
from structperf.surrogates.registry import get_surrogate
from structperf.training.anchored import Anchored
from structperf.training.base import Coefficients, Task
from structperf.training.reweighting import can_reweight, reweighted_start

_MAX_ROUNDS = 14  # of new multipliers; two groups need about four, and small groups all of them
_BRIEF_ROUNDS = 2  # where the cut alone can meet the limits, more gain nothing on test rows
_AIMED_ROUNDS = 4  # once an aim is met, as the strictest may be out of reach in hard counts
# The multipliers have settled when the limits are met within this much of the measure, or one row.
_SETTLED = 0.002
_MAX_PRICE = 0.03  # of a stricter aim, in Δ, over the same search's best within the limits


@dataclass
class CutFit(Fit):
    """A fit, and the score above which it flags a row."""

    threshold: float = 0.0

    def model(self, rows: DataProblem) -> Coefficients:
        """Return the model, with the cut in its intercept or, for money, as its threshold."""
        coef, intercept = self.w[None, : rows.n_columns], np.append(self.w, 0.0)[[rows.n_columns]]
        if rows.loss.needs_amount:
            return Coefficients(coef, intercept, self.threshold)
        return Coefficients(coef, intercept - self.threshold)


@dataclass
class LimitedTask(Task):
    """Training for two classes, with a cut that meets the limits on the training rows."""

    limits: Limits = field(default_factory=Limits)

    def trains_intercept(self, loss: Measure) -> bool:
        return self.fit_intercept

    def train(
        self, rows: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
    ) -> Fit:
        start = find_start(rows, settings, previous.logistic if previous else None)
        limits = self.limits if self.limits.confidence is None else self._tightened(rows, start)
        return self._within(rows, surrogate, settings, limits, start)

    def model(self, rows: DataProblem, fit: Fit) -> Coefficients:
        assert isinstance(fit, CutFit)
        return fit.model(rows)

    def evaluate(self, rows: DataProblem, fit: Fit, held_out: DataProblem) -> float:
        """Return the measure on other rows, less how far they break the limits."""
        assert isinstance(fit, CutFit)
        scored = self._scored(held_out, fit.w).counted()
        value = self._value(held_out, scored, fit.threshold)
        return value - _violation(self.limits.constraints, scored, fit.threshold)

    def _scored(self, rows: DataProblem, w: Floats) -> Scored:
        """Return the rows with the scores that are compared with the threshold."""
        return Scored.of(rows.loss, rows.target, rows.scores(w))

    def _shift(self, rows: DataProblem, threshold: float) -> Floats | float:
        """Return what to add to the model's scores, for them to be above 0 where it flags."""
        return -threshold

    def _value(self, rows: DataProblem, scored: Scored, threshold: float) -> float:
        """Return the measure of rows that have weight, negated where lower is better."""
        return rows.loss.evaluate(scored.y, scored.scores - threshold, scored.weight)

    def _flag_loss(self, rows: DataProblem, aim: Aim) -> tuple[FlagLoss, Objective]:
        """Return Δ of the flags, and the smooth form that says how many rows it rests on."""
        smooth = aim.goal.smooth(rows.target)
        if not isinstance(smooth, CountObjective):
            raise ValueError(f"{rows.loss.name} is no measure of counts, so it takes no limits")
        return counted_loss(smooth), smooth

    def _unlimited(
        self, rows: DataProblem, surrogate: Any, settings: Settings, start: Start
    ) -> CutFit | None:
        """Return the fit without limits if they may leave it as it is, or if it is asked for."""
        is_default = get_surrogate(surrogate).chosen_for(rows).name in ("smooth", "")
        is_broken = _violation(self.limits.constraints, self._scored(rows, start.w), 0.0)
        if is_default and rows.loss.kind == "labels" and is_broken:
            return None
        previous = Fit("", start.w, logistic=start.logistic)
        return CutFit(**vars(super().train(rows, surrogate, settings, previous)))

    def _within(
        self, rows: DataProblem, surrogate: Any, settings: Settings, limits: Limits, start: Start
    ) -> CutFit:
        """Return the best fit found that meets the limits on these rows."""
        search, recipe = _Search(self, rows, limits), get_surrogate(surrogate)
        fit = self._unlimited(rows, recipe, settings, start)
        if fit is not None:
            if rows.loss.kind == "labels" and search.keeps(fit):
                return fit
            search.add(fit)
            if recipe.name == "logistic":
                return search.result()
            if rows.loss.kind != "labels" and search.best and not limits.needs_groups:
                return search.result()  # the measure is of the order, which the cut leaves alone
        name = "smooth" if fit is None else fit.surrogate
        plain = CutFit(name, start.w, start.objective, logistic=start.logistic)
        reweight = limits.needs_groups and can_reweight(rows)
        self._descend(rows, settings, start, search, fit or plain, reweight)
        if reweight and not search.best:
            self._descend(rows, settings, start, search, fit or plain, reweight=False)
        search.add(plain)
        return search.result()

    def _descend(
        self,
        rows: DataProblem,
        settings: Settings,
        start: Start,
        search: _Search,
        fit: CutFit,
        reweight: bool,
    ) -> None:
        """Alternate descents and new multipliers, and give ``search`` each fit."""
        aim, limits = search.aim, search.rungs[0]
        own = named_constraints(aim.limits)
        own += () if aim.share is None else (AtMost("selection_rate", min(aim.share, 1.0)),)
        loss, smooth = self._flag_loss(rows, aim)
        objective = LimitedObjective(rows.target, loss, smooth.rows_per_unit, (*limits, *own))
        threshold = search.first_threshold(start.w)
        if reweight:
            objective.follow(rows.scores(start.w))
            start = reweighted_start(rows, settings, start, objective, search.limits.is_rough)
            threshold = 0.0
        shift = self._shift(rows, threshold)
        whole = self._with_order(rows, objective)
        descent = Anchored(rows, settings, start, whole, shift, smooth.effective_rows)
        objective.follow(descent.margins(w := start.w))
        near, monitor = max(_SETTLED, 1 / smooth.rows_per_unit), settings.monitor
        for round_number in range(1, _MAX_ROUNDS + 1):
            monitor.stage = f"{fit.surrogate} {round_number}"
            w, value, gap = descent.descend(w)
            unsettled = objective.update(descent.margins(w))
            warning = out_of_budget(monitor.spent, gap, settings.tol)
            found = replace(fit, w=w, objective=value, gap=gap, warning=warning, minimiser=None)
            # Hard counts can make the multipliers swing, so an early round may be the best.
            lost = search.add(found, threshold)
            if warning or (unsettled <= 3 * near and lost <= near):
                break
            if search.has_enough(round_number):
                break

    def _with_order(self, rows: DataProblem, objective: Objective) -> Objective:
        """Return the objective, with the measure's own added if that is of the order."""
        if rows.loss.kind == "labels" or rows.objective is None:
            return objective
        return _Sum(objective, rows.objective)

    def _tightened(self, rows: DataProblem, start: Start) -> Limits:
        """Return limits to train for, so that as many other rows can show that the true ones hold.

        The threshold alone can make room in a floor or a ceiling, but not in a gap.
        """
        assert self.limits.confidence is not None
        plain = replace(self.limits, confidence=None)
        scored = self._scored(rows, start.w).counted()
        threshold = _Search(self, rows, plain).first_threshold(start.w)
        # The test's own margin, and as much again for the two samples' errors.
        errors = ndtri(1 - (1 - self.limits.confidence) / (2 * len(plain.constraints))) + 2.5
        gaps = [Margin.at(c, scored, threshold) for c in plain.constraints if c.needs_groups]
        narrowed = [gap.limit.tightened(gap.width(errors)) for gap in gaps]
        return Limits([*plain.pooled.constraints, *narrowed])


class _Search:
    """Keeps the best of the fits that it is given, each at its best threshold within the limits.

    It does so for each of the limits' aims too, and takes the strictest that costs little: whether
    a narrow gap is hit in hard counts is partly luck.
    """

    def __init__(self, task: LimitedTask, rows: DataProblem, limits: Limits) -> None:
        self.task, self.rows, self.limits = task, rows, limits
        size, share = rows.target.list_size, rows.class_sizes[0] / rows.n_rows
        self.aim = aim_of(rows.loss, STRUCTURAL, size, share * size, limits.named)
        self.rungs = [*limits.aims, limits.constraints]
        self.best: dict[int, tuple[tuple[float, float], CutFit]] = {}
        self.nearest: UnmetLimitError | None = None

    def first_threshold(self, w: Floats) -> float:
        """Return the best threshold under the limits that a threshold alone can meet."""
        scored = self.task._scored(self.rows, w)
        try:
            return ThresholdSearch(self.rows.loss, scored, STRUCTURAL, self.limits.pooled).best(
                warn=False
            )
        except UnmetLimitError as error:
            return error.threshold

    def has_enough(self, n_rounds: int) -> bool:
        """Say whether to stop before the multipliers have settled."""
        limits = self.limits
        if limits.is_rough or (limits and not limits.needs_groups):
            return bool(self.best) and n_rounds >= _BRIEF_ROUNDS
        return len(self.best) > 1 and n_rounds >= _AIMED_ROUNDS

    def keeps(self, fit: CutFit) -> bool:
        """Say whether a fit meets the limits at its own threshold."""
        scored = self.task._scored(self.rows, fit.w)
        return not _violation([*self.rungs[0], *self.rungs[-1]], scored, fit.threshold)

    def add(self, fit: CutFit, intended: float | None = None) -> float:
        """Consider a fit. Return how much worse it is within the limits than at ``intended``."""
        scored = self.task._scored(self.rows, fit.w).counted()
        search, value = ThresholdSearch(self.rows.loss, scored, STRUCTURAL, self.limits), -np.inf
        try:
            allowed = search.allowed
        except UnmetLimitError as error:
            if self.nearest is None or error.violation < self.nearest.violation:
                self.nearest = error
            return np.inf
        for i, rung in reversed(list(enumerate(self.rungs))):
            try:
                within = (
                    cuts_within(rung, search.cuts, allowed)
                    if i < len(self.limits.aims)
                    else allowed
                )
            except UnmetLimitError:
                return np.inf
            threshold = search.best(within, warn=False)
            value = self._quality(scored, threshold)
            rank = -_violation(named_constraints(self.aim.limits), scored, threshold), value
            if i not in self.best or rank > self.best[i][0]:
                self.best[i] = rank, replace(fit, threshold=threshold)
        return 0.0 if intended is None else self._quality(scored, intended) - value

    def result(self) -> CutFit:
        if not self.best:
            assert self.nearest is not None
            raise self.nearest.of_model()
        found = [self.best[i] for i in sorted(self.best)]
        floor = np.subtract(found[-1][0], _MAX_PRICE)
        fit = next(fit for rank, fit in found if np.all(rank >= floor))
        if self.aim.limits:  # the measure's own limit may be out of reach, which is said once
            scored = self.task._scored(self.rows, fit.w)
            ThresholdSearch(self.rows.loss, scored, STRUCTURAL, self.limits).best()
        return fit

    def _quality(self, scored: Scored, threshold: float) -> float:
        """Return how good the flags are, on the scale of Δ; for an order, plus how good that is."""
        flagged, weight = scored.scores > threshold, scored.weight
        if scored.gain is not None:
            earned = scored.gain if weight is None else scored.gain * weight
            value = float(earned @ flagged / (earned[earned > 0].sum() or 1.0))
        else:
            value = self.aim.goal.evaluate(scored.y, flagged.astype(np.float64), weight)
            if self.rows.loss.kind != "labels":
                value += self.task._value(self.rows, scored, threshold)
        if self.aim.share is None:
            return value
        # More rows than the measure selects earn nothing.
        return value * min(1.0, self.aim.share / (np.average(flagged, weights=weight) or 1.0))


class _Sum(Objective):
    """The Δ of the flags and that of the order, with each counted in its own rows."""

    def __init__(self, flags: Objective, order: Objective) -> None:
        super().__init__(flags.target)
        self.flags, self.order = flags, order

    @property
    def rows_per_unit(self) -> float:
        return self.flags.rows_per_unit

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        (value, gradient), (more, slope) = self.flags(scores), self.order(scores)
        share = self.order.rows_per_unit / self.rows_per_unit
        return value + share * more, gradient + share * slope


def _violation(constraints: Any, scored: Scored, threshold: float) -> float:
    return float(violation(constraints, scored.counts(threshold)[None, None])[0])
