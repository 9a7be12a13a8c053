"""What a solver is given: one minimisation of J, with its best point and its bound."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from structperf._typing import Floats
from structperf.penalties import RIDGE, Penalty
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import Cut, Problem

# At a small C, w = 0 is within any tolerance at once; a few more calls find the direction.
_MIN_CALLS = 10
_PATIENCE = 300  # calls in which a gap that is still closing narrows by 1%
_ROUNDING = 1e-4  # the share by which scores in single precision can understate J


class Search:
    """The minimisation of J(w) = ½‖w‖² + scale·R(w), where scale is C·n.

    A solver is a function of one Search. It calls :meth:`cut` at points of its choice until
    :attr:`done`, and :meth:`certify` if it can bound J from below. The best point, the gap, the
    history and the limits on calls and time are kept here, so no solver can misreport them::

        def subgradient(search):
            w, t = search.start, 0
            while not search.done and t < 1000:
                t += 1
                w = w - (w + search.scale * search.cut(w).slope) / t

    Attributes
    ----------
    start : ndarray
        Where to begin.
    cuts : list of Cut
        Valid cuts known beforehand. A solver may replace them with those worth keeping.
    best_w, best_objective
        The best point evaluated so far, and J there.
    bound : float
        The best lower bound on J; NaN until one is certified.
    """

    def __init__(
        self,
        problem: Problem,
        scale: float,
        tol: float = 1e-3,
        start: Floats | None = None,
        cuts: list[Cut] | None = None,
        monitor: Monitor | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.problem, self.scale, self.tol = problem, scale, tol
        self.start = np.zeros(problem.n_features) if start is None else start
        self.cuts = cuts or []
        self.monitor = monitor or Monitor()
        self.rng = rng or np.random.default_rng()
        self.best_w, self.best_objective, self.bound = self.start.copy(), math.inf, math.nan
        self.n_calls = 0
        self._last_progress = (0, math.inf)

    def objective(self, w: Floats, cut: Cut) -> float:
        """Return J(w), given the cut at ``w``."""
        return RIDGE.value(w) + self.scale * cut.at(w)

    def cut(self, w: Floats, sample: Problem | None = None) -> Cut:
        """Call the oracle at ``w``. On a ``sample`` of the problem, the call is only counted."""
        if not np.isfinite(w).all():
            raise ValueError("the solver reached NaN or infinite weights; scale the features")
        whole = sample is None or sample is self.problem
        cut = (sample or self.problem).cut(w)
        if whole and (value := self.objective(w, cut)) < self.best_objective:
            self.best_w, self.best_objective = np.array(w, dtype=np.float64), value
            self._check_bound()
        self.n_calls += 1
        self.count_pass()
        return cut

    def count_pass(self) -> None:
        """Enter one pass over the data in the history, and charge it to the budget."""
        self.monitor.record(self.best_objective)
        self.monitor.record_gap(self.bound, self.gap)

    def certify(self, bound: float) -> None:
        """Report that J is nowhere below ``bound``."""
        self.bound = float(np.fmax(self.bound, max(bound, 0)))
        self._check_bound()
        self.monitor.record_gap(self.bound, self.gap)
        width = self.best_objective - self.bound
        if width < 0.99 * self._last_progress[1]:
            self._last_progress = (self.n_calls, width)

    def _check_bound(self) -> None:
        """Refuse a bound that a point has disproved, and cut one that is over by rounding."""
        if self.bound > self.best_objective * (1 + _ROUNDING) + 1e-12 * self.scale:
            raise ValueError(
                f"the solver certified a lower bound of {self.bound:.6g}, but the objective is "
                f"{self.best_objective:.6g} at a point that it tried. Its bound is wrong, or the "
                "loss's oracle is not exact, or the features need scaling"
            )
        self.bound = float(np.minimum(self.bound, self.best_objective))

    @property
    def gap(self) -> float:
        """(best J − bound) / best J; NaN without a bound."""
        if self.best_objective == 0:
            return 0.0 * self.bound
        return float(np.maximum(1 - self.bound / self.best_objective, 0))

    @property
    def stalled(self) -> bool:
        """Whether the gap has stopped closing, as it does when rounding swamps the dual."""
        return self.gap > 0 and self.n_calls - self._last_progress[0] > _PATIENCE

    @property
    def done(self) -> bool:
        """Whether to stop: the gap is within ``tol``, has stalled, or the budget is spent."""
        tol = self.tol if self.n_calls >= _MIN_CALLS else min(self.tol, 1e-9)
        return self.n_calls > 0 and (self.gap <= tol or self.stalled or bool(self.monitor.spent))


Solver: TypeAlias = Callable[[Search], None]


@dataclass(frozen=True)
class Settings:
    """What a surrogate is told of one fit: its solver, C, budget and penalty."""

    solver: Solver
    C: float
    tol: float
    monitor: Monitor
    rng: np.random.Generator
    penalty: Penalty = RIDGE

    def solve(
        self, problem: Problem, start: Floats | None = None, cuts: list[Cut] | None = None
    ) -> Search:
        """Minimise J on ``problem``, and return the finished search."""
        scale = self.C * problem.n_rows
        search = Search(problem, scale, self.tol, start, cuts, self.monitor, self.rng)
        self.solver(search)
        if not math.isfinite(search.best_objective):
            raise ValueError(
                "the solver found no point with a finite objective: it never called search.cut, "
                "or the features need scaling"
            )
        return search
