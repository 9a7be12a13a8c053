"""Projected stochastic subgradient descent with averaging, on growing stratified batches."""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Floats
from structperf.solvers.problem import Cut
from structperf.solvers.registry import register_solver
from structperf.solvers.search import Search


class Descent:
    """The state of the descent, a few vectors of length d; a stream keeps it between batches.

    Pegasos's own step, scale/t, is far too long at first when C·n is large. It is capped by the
    distance travelled over the root of the summed squared subgradients (Ivgi et al. 2023).
    """

    def __init__(self, start: Floats) -> None:
        self.start, self.w, self.average = start.copy(), start.copy(), start.copy()
        self.n_steps, self.distance, self.energy = 0, 0.0, 0.0

    def step(self, cut: Cut, scale: float, radius: float = math.inf) -> None:
        """Move against the subgradient of J/scale, and stay within ``radius`` of 0."""
        gradient = self.w / scale + cut.slope
        risk = cut.at(self.w)
        self.n_steps += 1
        self.energy += float(gradient @ gradient)
        if self.energy == 0:
            return
        if self.distance == 0:  # start with a tenth of the way to where this cut reaches 0
            self.distance = 0.1 * (risk + float(self.w @ self.w) / scale) / math.sqrt(self.energy)
        pace = math.sqrt(self.energy) / self.distance if self.distance else 0.0
        self.w = self.w - gradient / (self.n_steps / scale + pace)
        if (norm := float(np.linalg.norm(self.w))) > radius:
            self.w *= radius / norm
        self.distance = max(self.distance, float(np.linalg.norm(self.w - self.start)))
        # Weights that grow as t³ let the average forget the early steps.
        self.average += 4 / (self.n_steps + 3) * (self.w - self.average)


@register_solver("pegasos")
def pegasos(search: Search) -> None:
    """Descend in rounds of doubling length, until a round gains less than ``tol``.

    A batch's risk is a biased estimate for a measure that is no mean over rows, so the batches
    grow from round to round. J is evaluated on all rows at the averaged point; there is no gap.
    """
    problem, monitor = search.problem, search.monitor
    descent = Descent(search.start)
    search.cut(search.start)
    share, length, previous = problem.smallest_share, 32, math.inf
    while not search.done:
        for _ in range(length):
            # One call is kept for the averaged point.
            if search.done or monitor.n_iter + 1 >= monitor.max_iter:
                break
            batch = problem.sample(search.rng, share if share < 0.5 else 1.0)
            # R ≥ 0, so the optimum has ½‖w‖² below any value of J.
            radius = math.sqrt(2 * search.best_objective)
            descent.step(search.cut(descent.w, batch), search.scale, radius)
        value = search.objective(descent.average, search.cut(descent.average))
        if length >= 256 and abs(previous - value) <= search.tol * value:
            break
        share, length, previous = share * 1.5, 2 * length, value
