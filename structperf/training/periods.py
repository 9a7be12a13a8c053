"""Training for a budget of k rows in each period, such as the checks that a team makes a day."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from structperf._typing import Array, Floats
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import NO_LIMITS
from structperf.decisions.thresholds import STRUCTURAL
from structperf.losses.by_query import QueryScorer
from structperf.losses.money import ValueAtK
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target
from structperf.losses.top import TopLoss
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit
from structperf.surrogates.base import out_of_budget
from structperf.surrogates.refinement import find_start
from structperf.surrogates.registry import get_surrogate
from structperf.training.anchored import Anchored
from structperf.training.base import Coefficients, Task
from structperf.training.limits import CutFit

_SATURATED = 40.0  # this far past its middle a sigmoid is 0 or 1 to the last bit
_MAX_STEPS = 200  # towards the periods' cuts; bisection alone would need about 60


def has_budget(measure: Any) -> bool:
    """Say whether a measure takes a top k, which each period can have of its own."""
    return isinstance(measure, TopLoss | ValueAtK)


class SoftTopByPeriod(Objective):
    """The mean over the periods of what a top-k measure misses, with each period's own soft cut.

    It takes log-odds divided by ``width``. A row is flagged by the sigmoid of its priority's
    distance from the cut, which lies where its period's flags add up to k. Periods with nothing to
    find are left out.
    """

    width = 1.0

    def __init__(self, target: Target, measure: TopLoss | ValueAtK) -> None:
        super().__init__(target)
        assert target.periods is not None
        self.periods = np.unique(target.periods, return_inverse=True)[1]
        self.weight = target.weight_or_ones
        sizes, n_pos = self._sums(self.weight), self._sums(self.weight * target.y)
        self.k = np.array([measure.n_selected(*pair) for pair in zip(sizes, n_pos, strict=True)])
        self.offset: Floats | None = None
        if isinstance(measure, ValueAtK):
            assert target.money is not None
            value = measure.earnings(target.y, target.money) * self.weight
            self.offset, steps = measure.priority_offset(target.money), self._sums(value)
        else:
            value = self.weight * target.y
            steps = np.array([measure.steps(*pair) for pair in zip(sizes, n_pos, strict=True)])
        if not (found := self._sums(value) > 0).any():
            raise ValueError("the amounts of the positives are all 0: there is no money to find")
        self.value = value / np.where(found, steps * found.sum(), np.inf)[self.periods]
        self.is_full = self.k >= sizes * (1 - 1e-12)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        priority, by_score = scores, np.ones(1)
        if self.offset is not None:
            log_odds = scores * self.width
            priority, by_score = (log_expit(log_odds) + self.offset) / self.width, expit(-log_odds)
        flagged = self._flagged(priority)
        slope = flagged * (1 - flagged)
        # A row that rises lifts its period's cut, which pushes the others out by their slopes.
        total = np.maximum(self._sums(self.weight * slope), 1e-300)
        displaced = (self._sums(self.value * slope) / total)[self.periods]
        gradient = slope * (displaced * self.weight - self.value) * by_score
        return 1 - float(self.value @ flagged), gradient

    @property
    def effective_rows(self) -> float:
        """Kish's count of the positives' values, or twice the rows flagged if that is less."""
        kept = self.value > 0
        share = self.value[kept] / self.value.sum()
        return float(min(1 / (share @ (share / self.weight[kept])), 2 * self.k.sum()))

    @property
    def rows_per_unit(self) -> float:
        return self.effective_rows / min(float(self.value.sum()), 1.0)

    def _flagged(self, priority: Floats) -> Floats:
        """Find all the cuts at once, by Newton's method within brackets."""
        low = np.full(self.k.size, priority.min() - _SATURATED)
        high = np.full(self.k.size, priority.max() + _SATURATED)
        cut = self._sums(priority) / self._sums(np.ones(priority.size))
        last: Array | float = np.inf
        for _ in range(_MAX_STEPS):
            flagged = expit(priority - cut[self.periods])
            excess = np.where(self.is_full, 0.0, self._sums(self.weight * flagged) - self.k)
            if (is_done := np.abs(excess) <= 1e-9 * np.maximum(self.k, 1)).all():
                break
            low, high = np.where(excess > 0, cut, low), np.where(excess > 0, high, cut)
            slope = np.maximum(self._sums(self.weight * flagged * (1 - flagged)), 1e-100)
            newton = cut + excess / slope
            is_sound = (low < newton) & (newton < high) & (np.abs(excess) < 0.7 * last)
            cut = np.where(is_done, cut, np.where(is_sound, newton, (low + high) / 2))
            last = np.abs(excess)
        return np.where(self.is_full[self.periods], 1.0, flagged)

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self.periods, values).astype(np.float64)


@dataclass
class PeriodTask(Task):
    """Training for the mean of a top-k measure over the target's periods.

    The threshold is one for all periods, and flags k rows of each on average.
    """

    def trains_intercept(self, loss: Any) -> bool:
        return self.fit_intercept

    def train(
        self, rows: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
    ) -> Fit:
        loss: Any = rows.loss
        start = find_start(rows, settings, previous.logistic if previous else None)
        fit = CutFit("logistic", start.w, start.objective, logistic=start.logistic)
        if get_surrogate(surrogate).name != "logistic":
            objective = SoftTopByPeriod(rows.target, loss)
            descent = Anchored(rows, settings, start, objective, 0.0, objective.effective_rows)
            objective.width = descent.width
            w, fit.objective, fit.gap = descent.descend(start.w)
            fit.warning = out_of_budget(settings.monitor.spent, fit.gap, settings.tol)
            fit.surrogate, fit.w = "smooth", max(w, start.w, key=lambda w: _value(rows, w))
        scored = Scored.of(loss, rows.target, rows.scores(fit.w))
        fit.threshold = ThresholdSearch(loss, scored, STRUCTURAL, NO_LIMITS).best()
        return fit

    def model(self, rows: DataProblem, fit: Fit) -> Coefficients:
        assert isinstance(fit, CutFit)
        return fit.model(rows)

    def evaluate(self, rows: DataProblem, fit: Fit, held_out: DataProblem) -> float:
        return _value(held_out, fit.w)


def _value(rows: DataProblem, w: Floats) -> float:
    """Return the mean of the measure over the periods that have a positive."""
    scored = Scored.of(rows.loss, rows.target, rows.scores(w)).counted()
    target = scored.target
    periods = np.unique(np.asarray(target.periods), return_inverse=True)[1]
    scorer = QueryScorer(rows.loss, target.y, periods, target.weight, target.money)
    return float(np.nanmean(scorer(scored.scores)))
