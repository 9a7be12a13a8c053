"""The default surrogate."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, Surrogate, out_of_budget
from structperf.surrogates.ramp import Ramp
from structperf.surrogates.refinement import Refiner, find_start, first_as_good
from structperf.surrogates.registry import register_surrogate
from structperf.surrogates.shrinkage import rows_per_feature, shrink
from structperf.surrogates.smooth import Smooth


@register_surrogate("auto")
@dataclass
class Auto(Surrogate):
    """The smooth surrogate where there is one, else the ramp, shrunk towards the logistic start.

    Held-out rows say how far. The result is on the scale of the start, however much is kept.
    """

    smooth: Refiner = field(default_factory=Smooth)
    # With this many rows for each feature the folds keep the refinement whole, so none is fitted.
    ample_rows: float = 30.0
    # The share of the refinement that is expected to be worth keeping, before the folds are seen.
    share_scale: float = math.inf
    # The log-likelihood that a share loses for each held-out row that it gets wrong.
    row_evidence: float = 4.0

    has_start = True

    def chosen_for(self, problem: DataProblem) -> Refiner:
        by_oracle = problem.objective is None or (problem.n_queries and problem.loss.has_oracle)
        return Ramp() if by_oracle else self.smooth

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        return self.chosen_for(problem).unsupported(problem, penalty)

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        refiner = self.chosen_for(problem)
        start = find_start(problem, settings, previous.logistic if previous else None)
        found = refiner.refine(problem, settings, start, previous)
        whole = found.rescaled
        ratio = math.inf if problem.n_queries else rows_per_feature(problem, start.penalty)
        if ratio >= self.ample_rows or settings.monitor.spent:
            return found.finished(first_as_good(problem, [whole], start.w))

        shrunk, offset = shrink(
            problem, settings, refiner, found, self.share_scale, self.row_evidence
        )
        fit = found.fit
        fit.warning = fit.warning or out_of_budget(settings.monitor.spent, fit.gap, settings.tol)
        same = np.array_equal(shrunk, whole)
        candidates = [whole] if same else [shrunk, (shrunk + whole) / 2, whole]
        # With more features than positives, any model can fit the training rows, so its threshold
        # is judged on held-out rows alone.
        return found.finished(first_as_good(problem, candidates, start.w, offset, ratio < 1))
