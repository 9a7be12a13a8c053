"""The smooth surrogate: the measure with its steps replaced by sigmoids of the scores."""

from __future__ import annotations

from dataclasses import dataclass

from structperf.penalties import Penalty
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.secants import Secants
from structperf.surrogates.base import Fit, out_of_budget
from structperf.surrogates.refinement import Refiner, Start, sample_near
from structperf.surrogates.registry import register_surrogate
from structperf.surrogates.smooth_risk import GAIN_OF_A_ROW, first_point, smooth_risk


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
        gain, penalty, monitor = self.gain_of_a_row * settings.C, start.penalty, settings.monitor
        risk, secants = smooth_risk(problem, gain), Secants()
        monitor.stage = self.name
        scores = problem.scores(start.w)
        others = [penalty.project(previous.w)] if previous else []
        w = first_point(problem, risk, penalty, start.w, scores, others)
        sample = sample_near(problem, start, scores) if w is start.w else None
        del scores
        # A step's gain understates the distance to the minimum, so its tolerance is the tighter.
        # Less so from the minimum of a sample, with the curvature that was learnt on the way there.
        tol = (0.1 if sample else 0.01) * settings.tol
        if sample:
            rough, aside = smooth_risk(sample.problem, gain), monitor.aside()
            w = minimise(rough, penalty, w, start.preconditioner, tol, aside, secants).w
            del sample, rough
        w, value, gap = minimise(risk, penalty, w, start.preconditioner, tol, monitor, secants)
        return Fit(self.name, w, value, gap, out_of_budget(monitor.spent, gap, settings.tol))
