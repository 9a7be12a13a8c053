"""The smooth surrogate: the measure with its steps replaced by sigmoids of the scores."""

from __future__ import annotations

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.lbfgs import Risk, minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, out_of_budget
from structperf.surrogates.refinement import Refiner, Start
from structperf.surrogates.registry import register_surrogate

# At C = 1, getting one more row of the rarer class right pays for a move of this ½‖Δw‖².
# Test scores are flat from 10 to 100.
GAIN_OF_A_ROW = 30.0


@register_surrogate("smooth")
class Smooth(Refiner):
    """Minimise ½‖w − start‖² + 30·C·m·(smooth Δ), for the m rows that the measure rests on."""

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        if problem.objective is not None:
            return ""
        where = " by query" if problem.n_queries else ""
        return f"{problem.loss.name}{where} has no smooth form; use surrogate='ramp' or 'auto'"

    def descend(
        self, problem: DataProblem, settings: Settings, start: Start, previous: Fit | None
    ) -> Fit:
        risk, penalty, monitor = smooth_risk(problem, settings.C), start.penalty, settings.monitor
        monitor.stage = self.name
        first = start.w
        if previous:
            guess = penalty.project(previous.w)
            first = min(first, guess, key=lambda w: risk(w)[0] + penalty.value(w))
        # A step's gain understates the distance to the minimum, so its tolerance is the tighter.
        tol = 0.01 * settings.tol
        w, value, gap = minimise(risk, penalty, first, start.preconditioner, tol, monitor)
        return Fit(self.name, w, value, gap, out_of_budget(monitor.spent, gap, settings.tol))


def smooth_risk(problem: DataProblem, C: float) -> Risk:
    """Return w ↦ the smooth Δ in the penalty's units, and its gradient."""
    objective = problem.objective
    assert objective is not None
    scale = GAIN_OF_A_ROW * C * objective.rows_per_unit

    def risk(w: Floats) -> tuple[float, Floats]:
        value, gradient = problem.risk(objective, w)
        return scale * value, scale * gradient

    return risk
