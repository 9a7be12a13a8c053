"""The logistic start of a model with many outputs, its choice of columns, and its refinement."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from structperf._typing import Floats
from structperf.losses.smooth.log_loss import LogLoss
from structperf.solvers.joint import EachOutput, JointProblem
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.secants import Secants
from structperf.solvers.whitening import Preconditioner
from structperf.surrogates.base import Fit, Surrogate, out_of_budget
from structperf.surrogates.refinement import FLAT_FEATURES, Refiner, Start

# Evaluations: enough for a direction whatever the time, and far more than a convex fit needs.
_MIN_EVALUATIONS, _MAX_EVALUATIONS = 4, 1000
_WIDE = 1000  # columns, past which rows are seldom dense


class _FewSecants(Secants):
    """A short memory, as on wide, sparse rows a long one costs more than the products with X."""

    def __init__(self) -> None:
        self._pairs = deque(maxlen=4)


class LogisticFits:
    """Fits log-losses of many outputs on some rows, or on parts of them, at a given ``tol``."""

    def __init__(self, rows: DataProblem, tol: float) -> None:
        self.tol = tol
        # Outputs whose curvatures are within a factor of e share a preconditioner.
        self._preconditioner = cache(lambda level: rows.preconditioner(math.exp(level)))

    def preconditioner(self, curvature: float) -> Preconditioner:
        """Return the preconditioner of one output."""
        return self._preconditioner(round(math.log(curvature)))

    def each_output(self, problem: JointProblem, curvatures: Floats) -> EachOutput:
        """Return the preconditioner of all outputs. One serves them all if they are alike."""
        if curvatures.max() < math.e * curvatures.min():
            curvatures = np.full(curvatures.size, curvatures.mean())
        return EachOutput([self.preconditioner(size) for size in curvatures], problem)

    def fit(
        self, problem: JointProblem, loss: LogLoss, settings: Settings, guess: Floats | None = None
    ) -> Start:
        """Minimise the penalty plus C·loss, from a ``guess`` with one row for each output.

        Of the budget only ``max_time`` applies, as without a start there is no model to keep.
        """
        C, penalty = settings.C, problem.penalty(settings.penalty)
        each = self.each_output(problem, C * loss.curvatures)

        def risk(w: Floats) -> tuple[float, Floats]:
            value, gradient = problem.risk(loss, w)
            return C * value, C * gradient

        if guess is None:
            guess = np.zeros((problem.n_outputs, problem.rows.n_columns + 1))
            guess[:, -1] = loss.constants
        monitor = settings.monitor.aside(_MIN_EVALUATIONS, _MAX_EVALUATIONS)
        secants = _FewSecants() if problem.rows.n_columns > _WIDE else Secants()
        first = problem.as_vector(guess)
        w, value, _ = minimise(risk, penalty, first, each, self.tol, monitor, secants)
        return Start(problem.as_table(w), value, w, penalty, each)

    def gains(self, problem: JointProblem, loss: LogLoss, settings: Settings) -> Floats:
        """Return what a Newton step along each column would gain from the fit, over all outputs."""
        penalty, d = settings.penalty, problem.rows.n_columns
        assert penalty.used is not None
        slopes = problem.as_table(problem.risk(loss, self.fit(problem, loss, settings).w)[1])
        slopes = settings.C * slopes[:, :d]
        left, right = penalty.replace(used=None).slopes_at_zero(d)
        slopes -= np.clip(slopes, -right, -left)
        schur_diagonal = cache(lambda preconditioner: preconditioner.schur_diagonal(penalty.used))
        curvatures = [
            schur_diagonal(self.preconditioner(settings.C * size)) for size in loss.curvatures
        ]
        return np.sum(slopes**2 / curvatures, axis=0)


def with_shared_columns(
    settings: Settings, n_columns: int, gains: Callable[[Settings], Floats]
) -> Settings:
    """Return settings whose penalty names the columns that all outputs use, if they are limited.

    Columns are added where they gain most: one by one, and later a quarter more at a time.
    """
    limit = settings.penalty.max_features
    if limit is None:
        return settings
    used = np.zeros(n_columns, dtype=bool)
    while True:
        chosen = replace(settings, penalty=settings.penalty.replace(max_features=None, used=used))
        size = int(used.sum())
        if size == limit or not (gain := np.where(used, 0, gains(chosen))).any():
            return chosen
        count = min(max(size // 4, 1), limit - size, np.count_nonzero(gain))
        used[np.argsort(-gain, kind="stable")[:count]] = True


def refine(
    problem: JointProblem,
    recipe: Surrogate,
    settings: Settings,
    start: Start,
    sharpness: float,
    previous: Fit | None = None,
) -> Fit:
    """Refine a start by the recipe if it does that, and keep the better on these rows.

    The descent is around ``sharpness`` times the start. The result is on the start's scale.
    """
    refiner = recipe.chosen_for(problem)
    if not isinstance(refiner, Refiner):
        return unrefined(start, settings)
    centre = sharpness * start.w
    sharp = replace(start, w=centre, penalty=start.penalty.around(centre, problem.n_columns))
    if previous:
        known = previous.w.size == centre.size
        previous = replace(previous, w=sharpness * previous.w) if known else None
    fit = refiner.descend(problem, settings, sharp, previous)
    w = max(fit.w / sharpness, start.w, key=problem.evaluate)
    warning = FLAT_FEATURES if start.preconditioner.is_flat else fit.warning
    return replace(fit, w=w, logistic=start.logistic, warning=warning)


def unrefined(start: Start, settings: Settings) -> Fit:
    """Return a start as the fit, and record it."""
    monitor = settings.monitor
    warning = out_of_budget(monitor.spent, math.nan, settings.tol)
    monitor.stage = "logistic"
    monitor.record(start.objective)
    warning = FLAT_FEATURES if start.preconditioner.is_flat else warning
    return Fit("logistic", start.w, start.objective, warning=warning, logistic=start.logistic)
