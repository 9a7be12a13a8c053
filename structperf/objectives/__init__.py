"""Measures as smooth functions of scores, for any learner that follows a gradient."""

from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target
from structperf.objectives.boosting import BoostingMetric, BoostingObjective
from structperf.objectives.checked import smooth_objective

__all__ = ["BoostingMetric", "BoostingObjective", "Objective", "Target", "smooth_objective"]
