"""Which columns to use, when only so many may be."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.whitening import Preconditioner
from structperf.surrogates.cuts import has_threshold, operating_threshold
from structperf.surrogates.logistic import fit_logistic, logistic_risk
from structperf.surrogates.smooth_risk import GAIN_OF_A_ROW, first_point, smooth_risk

# Up to this many columns are chosen one by one; more would cost too many fits, and the choice of
# any single one matters less.
_MAX_STEPWISE = 12
_SHORTLIST = 3  # candidates refitted at each step, as the estimate of their gain is rough
_MAX_SWAPS = 5  # a pass of swaps seldom finds more than two
# Rows per column needed to select by the measure, which is noisier than the likelihood. A swap must
# then get more rows right: this factor times their square root.
_ROWS_PER_COLUMN, _EVIDENCE = 10, 0.05
_ROUGH_TOL = 1e-3  # of a refinement that is only compared with others


def with_chosen_features(
    problem: DataProblem,
    settings: Settings,
    preconditioner: Preconditioner,
    for_measure: bool = True,
) -> Settings:
    """Return settings whose penalty names the columns to use, if it only limited their number.

    Columns are added where they lower the logistic objective most, and then exchanged while that
    lowers it further. The lasso instead prefers columns that are strong alone. ``for_measure``
    goes on to choose them for the measure's smooth form, where there are rows enough.
    """
    limit = settings.penalty.max_features
    if limit is None:
        return settings
    search = _Search(problem, settings, preconditioner)
    best = search.exchanged(search.grown(limit))
    objective = problem.objective if for_measure and limit <= _MAX_STEPWISE else None
    if objective is not None and objective.effective_rows >= _ROWS_PER_COLUMN * limit:
        search = _MeasureSearch(problem, settings, preconditioner)
        best = search.exchanged(search.refit(best.used, best))
    return search.using(best.used)


class _Choice(NamedTuple):
    used: Bools
    logistic: Floats
    w: Floats  # the minimiser of the objective by which choices are compared
    objective: float


class _Search:
    """Compares choices of columns by the logistic objective."""

    def __init__(
        self, problem: DataProblem, settings: Settings, preconditioner: Preconditioner
    ) -> None:
        self.problem, self.settings, self.preconditioner = problem, settings, preconditioner
        self.risk = logistic_risk(problem, settings.C)

    def using(self, used: Bools) -> Settings:
        penalty = self.settings.penalty.replace(max_features=None, used=used)
        return replace(self.settings, penalty=penalty)

    def refit(self, used: Bools, near: _Choice | None) -> _Choice:
        guess = None if near is None else near.logistic
        fit = fit_logistic(self.problem, self.using(used), self.preconditioner, guess)
        return _Choice(used, fit.w, fit.w, fit.objective)

    def is_better(self, other: _Choice, than: _Choice) -> bool:
        return other.objective < than.objective * (1 - 1e-4)

    def grown(self, limit: int) -> _Choice:
        """Add columns until there are ``limit``, or none gains anything."""
        best = self.refit(np.zeros(self.problem.n_columns, dtype=bool), None)
        while (size := int(best.used.sum())) < limit and (ranked := self.promising(best)).size:
            if size < _MAX_STEPWISE:
                best = self.best_change(best, ranked[:_SHORTLIST])
            else:
                added = ranked[: min(math.ceil(size / 4), limit - size)]
                best = self.refit(_toggled(best.used, added), best)
        return best

    def exchanged(self, best: _Choice) -> _Choice:
        """Add the best column and drop the worst, for as long as that gains."""
        for _ in range(_MAX_SWAPS if 0 < best.used.sum() <= _MAX_STEPWISE else 0):
            if not (ranked := self.promising(best)[:_SHORTLIST]).size:
                break
            swapped = self.best_change(self.best_change(best, ranked), np.flatnonzero(best.used))
            if not self.is_better(swapped, best):
                break
            best = swapped
        return best

    def best_change(self, choice: _Choice, columns: Indices) -> _Choice:
        """Return the best of the choices that differ from this one in one of ``columns``."""
        others = (self.refit(_toggled(choice.used, j), choice) for j in columns)
        return min(others, key=lambda other: other.objective)

    def promising(self, choice: _Choice) -> Indices:
        """Return the unused columns that would gain anything, by what a Newton step would gain."""
        d = self.problem.n_columns
        slope = self.risk(choice.w)[1][:d]
        left, right = self.settings.penalty.slopes_at_zero(d)
        slope = slope - np.clip(slope, -right, -left)
        gain = np.where(choice.used, 0, slope**2 / self.preconditioner.schur_diagonal(choice.used))
        return np.argsort(-gain, kind="stable")[: np.count_nonzero(gain)]


class _MeasureSearch(_Search):
    """Compares choices of columns by where their smooth refinements end."""

    def __init__(
        self, problem: DataProblem, settings: Settings, preconditioner: Preconditioner
    ) -> None:
        super().__init__(problem, settings, preconditioner)
        self.risk = smooth_risk(problem, GAIN_OF_A_ROW * settings.C)

    def refit(self, used: Bools, near: _Choice | None) -> _Choice:
        problem, logistic = self.problem, super().refit(used, near).logistic
        start = logistic[: problem.n_features].copy()
        if has_threshold(problem):
            start[-1] -= operating_threshold(problem, start)
        penalty = self.using(used).penalty.around(start, problem.n_columns)
        monitor = self.settings.monitor.aside()
        first = first_point(problem, self.risk, penalty, start, problem.scores(start))
        fit = minimise(self.risk, penalty, first, self.preconditioner, _ROUGH_TOL, monitor)
        return _Choice(used, logistic, fit.w, fit.objective)

    def is_better(self, other: _Choice, than: _Choice) -> bool:
        assert self.problem.objective is not None
        rows = _EVIDENCE * math.sqrt(self.problem.objective.effective_rows)
        return than.objective - other.objective > GAIN_OF_A_ROW * self.settings.C * rows


def _toggled(used: Bools, columns: int | np.intp | Indices) -> Bools:
    changed = used.copy()
    changed[columns] ^= True
    return changed
