"""A measure's smooth Δ, weighed against the penalty."""

from __future__ import annotations

from collections.abc import Sequence

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.lbfgs import Risk
from structperf.solvers.problem import DataProblem

# At C = 1, getting one more row of the rarer class right pays for a move of this ½‖Δw‖².
# Test scores are flat from 10 to 100.
GAIN_OF_A_ROW = 30.0
_MIN_SPREAD = 0.5  # of the scores, in widths of a sigmoid, at which a list's top has a slope
_MAX_STRETCH = 100.0  # scores closer than that come from features that hardly vary


def smooth_risk(problem: DataProblem, gain_of_a_row: float) -> Risk:
    """Return w ↦ the smooth Δ in the penalty's units, and its gradient."""
    objective = problem.objective
    assert objective is not None
    scale = gain_of_a_row * objective.rows_per_unit

    def risk(w: Floats) -> tuple[float, Floats]:
        value, gradient = problem.risk(objective, w)
        return scale * value, scale * gradient

    return risk


def first_point(
    problem: DataProblem,
    risk: Risk,
    penalty: Penalty,
    w: Floats,
    scores: Floats,
    others: Sequence[Floats] = (),
) -> Floats:
    """Return the best point to descend from: ``w`` with these scores, or one of the ``others``.

    If the scores lie so close that the sigmoids hide their order, every row stands half-way down
    its list, where a measure of the top has no slope. Then ``w`` is also tried stretched.
    """
    spread = float(scores.std())
    if 0 < spread < _MIN_SPREAD and problem.loss.kind == "scores":
        others = [*others, w * min(_MIN_SPREAD / spread, _MAX_STRETCH)]
    return min(w, *others, key=lambda v: risk(v)[0] + penalty.value(v)) if others else w
