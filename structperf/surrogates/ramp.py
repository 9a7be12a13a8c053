"""The ramp R(margin 1) − R(margin 0), by the concave-convex procedure.

The ramp is bounded, so hopeless rows stop counting. It needs only the oracle.
"""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Floats
from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.views import Tilted
from structperf.surrogates.base import Fit, lacks_oracle, unfinished
from structperf.surrogates.refinement import Refiner, Start
from structperf.surrogates.registry import register_surrogate

_MAX_ROUNDS = 20  # by when the training score has long stopped rising


@register_surrogate("ramp")
class Ramp(Refiner):
    """Minimise ½‖w − start‖² + C·n·ramp, and return the round with the best training score.

    Each round fixes the output that the scores favour, which leaves a convex problem above the
    ramp that touches it there. Cuts of R hold in every round, so they are carried along. A
    coefficient that ends a round with the wrong sign is held at 0 from then on.
    """

    takes_steps = True

    def unsupported(self, problem: DataProblem, penalty: Penalty) -> str:
        return lacks_oracle(problem, self.name)

    def convex_bound(self, problem: DataProblem, centre: Floats, move: Floats) -> Tilted:
        return Tilted(problem, centre, problem.cut(centre + move, margin=0.0).slope)

    def descend(
        self, problem: DataProblem, settings: Settings, start: Start, previous: Fit | None
    ) -> Fit:
        monitor, penalty = settings.monitor, start.penalty
        w = penalty.project(previous.w) if previous else start.w
        cuts = previous.cuts if previous and penalty.is_smooth else []
        free = np.ones(w.size, dtype=bool)
        if penalty.used is not None:
            free[: problem.n_columns] = penalty.used
        best, best_score = None, -math.inf
        for round_number in range(1, _MAX_ROUNDS + 1):
            monitor.stage = f"{self.name} {round_number}"
            first_call, centre = monitor.n_iter, start.w * free
            convex = self.convex_bound(problem, centre, w - centre).among(free)
            search = settings.solve(convex, w - centre, [convex.from_base(cut) for cut in cuts])
            reached, cuts = centre + search.best_w, [convex.to_base(cut) for cut in search.cuts]
            w, warning = penalty.project(reached), unfinished(search)
            if (score := problem.evaluate(w)) >= best_score or best is None:
                best, best_score = Fit(self.name, w, search.best_objective, search.gap), score
            # The round's first call was at its start, where the convex problem equals the ramp.
            gain = monitor.history[first_call]["objective"] - search.best_objective
            settled = np.array_equal(w, reached) and not gain > settings.tol * search.best_objective
            if warning or monitor.spent or settled:
                break
            free = free & (w == reached)
        assert best is not None
        best.warning, best.cuts = warning, cuts
        return best
