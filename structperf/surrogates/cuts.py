"""Where to put a vector's threshold."""

from __future__ import annotations

from structperf._typing import Floats
from structperf.decisions import thresholds
from structperf.losses.curve import Curve
from structperf.metrics.threshold import weighted_curve
from structperf.solvers.problem import DataProblem


def training_curve(problem: DataProblem, w: Floats) -> Curve:
    """Return the counts of the training rows at every threshold."""
    return weighted_curve(problem.y, problem.scores(w), problem.weight)


def operating_threshold(problem: DataProblem, w: Floats) -> float:
    """Return the score above which to predict a positive."""
    curve = training_curve(problem, w)
    return thresholds.operating_threshold(problem.loss, curve, thresholds.STRUCTURAL)


def has_threshold(problem: DataProblem) -> bool:
    """Say whether w ends in an intercept that the search for the measure's best cut can set."""
    return problem.has_intercept and problem.loss.operating_point().goal is not None
