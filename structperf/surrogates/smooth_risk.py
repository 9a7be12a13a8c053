"""A measure's smooth Δ, weighed against the penalty."""

from __future__ import annotations

from structperf._typing import Floats
from structperf.solvers.lbfgs import Risk
from structperf.solvers.problem import DataProblem

# At C = 1, getting one more row of the rarer class right pays for a move of this ½‖Δw‖².
# Test scores are flat from 10 to 100.
GAIN_OF_A_ROW = 30.0


def smooth_risk(problem: DataProblem, gain_of_a_row: float) -> Risk:
    """Return w ↦ the smooth Δ in the penalty's units, and its gradient."""
    objective = problem.objective
    assert objective is not None
    scale = gain_of_a_row * objective.rows_per_unit

    def risk(w: Floats) -> tuple[float, Floats]:
        value, gradient = problem.risk(objective, w)
        return scale * value, scale * gradient

    return risk
