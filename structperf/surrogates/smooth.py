"""The smooth surrogate: the measure with its steps replaced by sigmoids of the scores."""

from __future__ import annotations

from dataclasses import dataclass

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.lbfgs import Risk, minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, out_of_budget
from structperf.surrogates.refinement import Refiner, Start
from structperf.surrogates.registry import register_surrogate


@register_surrogate("smooth")
@dataclass
class Smooth(Refiner):
    """Minimise ½‖w − start‖² + 30·C·m·(smooth Δ), for the m rows that the measure rests on."""

    # At C = 1, getting one more row of the rarer class right pays for a move of this ½‖Δw‖².
    # Test scores are flat from 10 to 100.
    gain_of_a_row: float = 30.0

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


def smooth_risk(problem: DataProblem, gain_of_a_row: float) -> Risk:
    """Return w ↦ the smooth Δ in the penalty's units, and its gradient."""
    objective = problem.objective
    assert objective is not None
    scale = gain_of_a_row * objective.rows_per_unit

    def risk(w: Floats) -> tuple[float, Floats]:
        value, gradient = problem.risk(objective, w)
        return scale * value, scale * gradient

    return risk
