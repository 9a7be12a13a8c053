"""Log-loss as a surrogate: what the others are measured against."""

from __future__ import annotations

import math

from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, Surrogate
from structperf.surrogates.logistic import fit_logistic, logistic_preconditioner
from structperf.surrogates.refinement import start_at
from structperf.surrogates.registry import register_surrogate
from structperf.surrogates.selection import with_chosen_features


@register_surrogate("logistic")
class Logistic(Surrogate):
    """The logistic start alone. The measure sets only the threshold."""

    ample_rows = math.inf

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        return ""

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        preconditioner = logistic_preconditioner(problem, settings.C)
        settings = with_chosen_features(problem, settings, preconditioner, for_measure=False)
        guess = previous.logistic if previous else None
        fit = fit_logistic(problem, settings, preconditioner, guess)
        start = start_at(problem, settings, fit, preconditioner)
        settings.monitor.stage = self.name
        settings.monitor.record(start.objective)
        return Fit(self.name, start.w, start.objective, logistic=start.logistic)
