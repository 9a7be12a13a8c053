"""The smooth surrogate: the measure with its steps replaced by sigmoids of the scores."""

from __future__ import annotations

from dataclasses import dataclass

from structperf.penalties import Penalty
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, out_of_budget
from structperf.surrogates.refinement import Refiner, Start
from structperf.surrogates.registry import register_surrogate
from structperf.surrogates.smooth_risk import GAIN_OF_A_ROW, smooth_risk


@register_surrogate("smooth")
@dataclass
class Smooth(Refiner):
    """Minimise ½‖w − start‖² + 30·C·m·(smooth Δ), for the m rows that the measure rests on."""

    gain_of_a_row: float = GAIN_OF_A_ROW

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        if problem.objective is not None:
            return ""
        where = " by query" if problem.n_queries else ""
        return f"{problem.loss.name}{where} has no smooth form; use surrogate='ramp' or 'auto'"

    def descend(
        self, problem: DataProblem, settings: Settings, start: Start, previous: Fit | None
    ) -> Fit:
        risk = smooth_risk(problem, self.gain_of_a_row * settings.C)
        penalty, monitor = start.penalty, settings.monitor
        monitor.stage = self.name
        first = start.w
        if previous:
            guess = penalty.project(previous.w)
            first = min(first, guess, key=lambda w: risk(w)[0] + penalty.value(w))
        # A step's gain understates the distance to the minimum, so its tolerance is the tighter.
        tol = 0.01 * settings.tol
        w, value, gap = minimise(risk, penalty, first, start.preconditioner, tol, monitor)
        return Fit(self.name, w, value, gap, out_of_budget(monitor.spent, gap, settings.tol))
