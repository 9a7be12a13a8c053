"""The method of multipliers on a confusion measure's rows: a source of good points and cuts.

A model made of the oracle's cuts needs one for each row that ends on the margin, and on text there
are thousands. Here each row has its own dual variable, its chance of being flipped. A round takes
a few L-BFGS steps on a smooth approximation of R (the augmented Lagrangian), and then updates the
chances. The gap is still proved by cuts and by the oracle, so a poor round can only cost time.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from structperf._typing import Floats
from structperf.losses.flips import Flips
from structperf.penalties import RIDGE
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import Cut, DataProblem
from structperf.solvers.search import Search
from structperf.solvers.secants import Secants

_STEPS = 20  # a round; as many as L-BFGS remembers
_FLAT = 1e-9  # a step that gains less than this share ends the round early
# The approximation's first curvature along a row, against the penalty's 1. More makes a round
# harder to solve and less makes it move the chances too little, so later rounds adjust it.
_FIRST_CURVATURE = 10.0
# The adjustment is damped and bounded, since one round's balance is a noisy guide to the next.
_DAMPING, _MIN_FACTOR, _MAX_FACTOR = 0.3, 1 / 3, 10.0
_ON_MARGIN = 0.1  # the share of rows that the preconditioner takes to be curved, as on text


def multiplier_rounds(search: Search) -> Iterator[tuple[Floats, Cut]]:
    """Yield a point and a cut after each round; nothing if the measure has no such dual."""
    problem = search.problem
    if isinstance(problem, DataProblem) and (flips := problem.loss.flips(problem.target)):
        yield from _rounds(search, problem, flips)


def _rounds(search: Search, problem: DataProblem, flips: Flips) -> Iterator[tuple[Floats, Cut]]:
    w, scale, n = search.best_w, search.scale, problem.y.size
    slope = np.zeros(w.size)
    # With random signs, the square of the rows' sum is on average the sum of their squares.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], n)
    row_sum = problem.gradient(
        signs * (1 if problem.weight is None else problem.weight**0.5), w.size
    )
    curvature = _FIRST_CURVATURE * n / (float(row_sum @ row_sum) or 1.0)
    secants = Secants()
    preconditioner = problem.preconditioner(_ON_MARGIN * curvature * problem.n_rows)

    def risk(w: Floats) -> tuple[float, Floats]:
        nonlocal slope
        value, g = flips.smooth(problem.scores(w), curvature / scale)
        slope = problem.gradient(g, w.size)
        search.count_pass()
        return scale * value, scale * slope

    # One evaluation of the budget is left for the oracle to judge the round's point.
    while (steps := min(_STEPS, search.monitor.max_iter - search.monitor.n_iter - 1)) > 0:
        budget = search.monitor.aside(most=steps)
        w = minimise(risk, RIDGE, w, preconditioner, _FLAT, budget, secants).w
        # What the round left unsolved is kept about as large as what it moved the chances.
        residual = w + scale * slope
        unsolved, moved = float(residual @ residual) / 2, scale * flips.distance
        factor = (moved / unsolved) ** _DAMPING if unsolved else _MAX_FACTOR
        curvature *= min(max(factor, _MIN_FACTOR), _MAX_FACTOR)
        yield w, Cut(flips.settle(), slope)
