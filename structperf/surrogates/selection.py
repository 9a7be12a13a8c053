"""Which columns to use, when only so many may be."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.solvers.lbfgs import Minimum
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.whitening import Preconditioner
from structperf.surrogates.logistic import fit_logistic, logistic_risk

# Up to this many columns are chosen one by one; more would cost too many fits, and the choice of
# any single one matters less.
_ONE_BY_ONE = 12
_SHORTLIST = 3  # candidates refitted at each step, as the estimate of their gain is rough
_MOST_SWAPS = 5  # a pass of swaps seldom finds more than two


def with_chosen_features(
    problem: DataProblem, settings: Settings, preconditioner: Preconditioner
) -> Settings:
    """Return settings whose penalty names the columns to use, if it only limited their number.

    Columns are added where they lower the logistic objective most, and then exchanged while that
    lowers it further. The lasso instead prefers columns that are strong alone.
    """
    limit = settings.penalty.max_features
    if limit is None:
        return settings
    search = _Search(problem, settings, preconditioner)
    used = np.zeros(problem.n_columns, dtype=bool)
    fit = search.refit(used, None)
    while (size := int(used.sum())) < limit:
        ranked = search.promising(used, fit.w)
        if not ranked.size:
            break
        if size < _ONE_BY_ONE:
            used, fit = search.best_of([_toggled(used, j) for j in ranked[:_SHORTLIST]], fit.w)
        else:
            used = _toggled(used, ranked[: min(math.ceil(size / 4), limit - size)])
            fit = search.refit(used, fit.w)
    for _ in range(_MOST_SWAPS if limit <= _ONE_BY_ONE else 0):
        ranked = search.promising(used, fit.w)[:_SHORTLIST]
        if not ranked.size:
            break
        wider, wide = search.best_of([_toggled(used, j) for j in ranked], fit.w)
        other, swapped = search.best_of([_toggled(wider, j) for j in np.flatnonzero(used)], wide.w)
        if swapped.objective >= fit.objective * (1 - 1e-4):
            break
        used, fit = other, swapped
    return search.using(used)


class _Search:
    def __init__(
        self, problem: DataProblem, settings: Settings, preconditioner: Preconditioner
    ) -> None:
        self.problem, self.settings, self.preconditioner = problem, settings, preconditioner

    def using(self, used: Bools) -> Settings:
        penalty = self.settings.penalty.replace(max_features=None, used=used)
        return replace(self.settings, penalty=penalty)

    def refit(self, used: Bools, guess: Floats | None) -> Minimum:
        return fit_logistic(self.problem, self.using(used), self.preconditioner, guess)

    def best_of(self, choices: list[Bools], guess: Floats) -> tuple[Bools, Minimum]:
        fits = [(used, self.refit(used, guess)) for used in choices]
        return min(fits, key=lambda found: found[1].objective)

    def promising(self, used: Bools, w: Floats) -> Indices:
        """Return the unused columns that would gain anything, by what a Newton step would gain."""
        d = self.problem.n_columns
        slope = logistic_risk(self.problem, self.settings.C)(w)[1][:d]
        left, right = self.settings.penalty.slopes_at_zero(d)
        slope = slope - np.clip(slope, -right, -left)
        gain = np.where(used, 0, slope**2 / self.preconditioner.novelty(used))
        return np.argsort(-gain, kind="stable")[: np.count_nonzero(gain)]


def _toggled(used: Bools, columns: int | np.intp | Indices) -> Bools:
    changed = used.copy()
    changed[columns] ^= True
    return changed
