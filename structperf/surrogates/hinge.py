"""The convex structural SVM: minimise J(w) = ½‖w‖² + C·n·R(w)."""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem, Problem
from structperf.solvers.search import Search, Settings
from structperf.surrogates.base import Fit, Surrogate, lacks_oracle, unfinished
from structperf.surrogates.registry import register_surrogate


@register_surrogate("hinge")
class Hinge(Surrogate):
    """Minimise J with the solver. The intercept is penalised like any coefficient."""

    takes_steps = True

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        return lacks_oracle(problem, self.name) or super().unsupported(problem, penalty)

    def convex_bound(self, problem: DataProblem, centre: Floats, move: Floats) -> Problem:
        return problem

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        settings.monitor.stage = self.name
        search = settings.solve(problem, *((previous.w, previous.cuts) if previous else ()))
        warning = unfinished(search)
        if not warning and _collapsed(problem, search):
            warning = (
                f"the hinge surrogate collapsed: for {problem.loss.name} on this data its minimum "
                "is at w = 0, so the model ignores the features. Use surrogate='auto' (or 'ramp' "
                "or 'smooth'); if the features are very small, scale them"
            )
        w, objective = search.best_w, search.best_objective
        return Fit(self.name, w, objective, search.gap, warning, search.cuts)


def _collapsed(problem: DataProblem, search: Search) -> bool:
    """Say whether a constant score does as well as the solution, as far as the gap can tell."""
    constant = np.zeros(problem.n_features)
    if problem.has_intercept:
        scores = problem.scores(search.best_w)
        constant[problem.n_columns :] = np.average(scores, axis=0, weights=problem.weight)
    gain = search.objective(constant, problem.cut(constant)) - search.best_objective
    doubt = 0.1 * search.tol if math.isnan(search.gap) else max(search.gap, 1e-12)
    return bool(gain <= doubt * search.best_objective)
