"""The one L-BFGS driver: it minimises a smooth risk plus any penalty.

Where the penalty has corners or bounds at 0, each step stays within one orthant, and a
coefficient that would cross 0 stops there exactly (after Andrew and Gao 2007).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from structperf._typing import Bools, Floats
from structperf.penalties import Penalty
from structperf.solvers.monitor import Monitor
from structperf.solvers.secants import Secants
from structperf.solvers.whitening import Preconditioner

Risk: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_MAX_TRIALS = 20  # of a step's length, which by then has shrunk or grown a billionfold
_MAX_HOLDS = 4  # times that a direction is found again with more entries held; each costs a solve
# The usual constants of the Wolfe conditions for a quasi-Newton method.
_ARMIJO, _CURVATURE = 1e-4, 0.9


class Minimum(NamedTuple):
    """The best point seen, its objective, and the relative gain that one more step promises."""

    w: Floats
    objective: float
    gap: float


class _Point(NamedTuple):
    w: Floats
    value: float
    gradient: Floats  # of the risk and the ridge


def minimise(
    risk: Risk,
    penalty: Penalty,
    start: Floats,
    preconditioner: Preconditioner,
    tol: float,
    monitor: Monitor,
    secants: Secants | None = None,
) -> Minimum:
    """Descend until two steps in a row gain less than the share ``tol``, or the budget is spent.

    ``secants`` from a descent on a like function give a better first step; they are added to.
    """

    def evaluate(w: Floats, best: float) -> _Point:
        value, gradient = risk(w)
        value, gradient = value + penalty.value(w), gradient + penalty.ridge_gradient(w)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            raise ValueError("the objective is NaN or infinite; scale the features")
        monitor.record(min(value, best))
        return _Point(w, value, gradient)

    secants, n_flat = Secants() if secants is None else secants, 0
    corners = None if penalty.is_smooth else penalty.slopes_at_zero(start.size)
    point = evaluate(penalty.project(start), math.inf)
    while True:
        orthant = _Orthant(point, corners)
        direction = orthant.direction(secants, preconditioner)
        slope = float(orthant.slope(point) @ direction)
        gap = min(1.0, -slope / (2 * point.value)) if point.value > 0 else 0.0
        if n_flat == 2 or monitor.spent:
            break
        if gap <= 1e-3 * tol:
            # With tiny features or a tiny C, no step gains enough to measure. The first one
            # still gives the direction.
            point = point if secants else point._replace(w=orthant.clip(point.w + direction))
            break
        best = _line_search(evaluate, orthant, direction, slope, monitor)
        if best is point:
            break
        secants.add(best.w - point.w, best.gradient - point.gradient)
        # A step that a bound cut short says nothing of how near the minimum is.
        cut_short = corners is not None and ((best.w == 0) & (point.w != 0)).any()
        n_flat = (
            n_flat + 1 if point.value - best.value <= tol * point.value and not cut_short else 0
        )
        point = best
    monitor.record_gap(math.nan, gap)
    return Minimum(point.w, point.value, gap)


class _Orthant:
    """The side of 0 that each entry keeps during one step, within which the objective is smooth."""

    def __init__(self, point: _Point, corners: tuple[Floats, Floats] | None) -> None:
        self.point, self.side = point, np.zeros(point.w.size)
        self.free: Bools | None = None
        self._corner_slope: Floats | float = 0.0
        if corners is not None:
            (left, right), (w, _, gradient) = corners, point
            leaving = (gradient + right < 0) * 1.0 - (gradient + left > 0)
            self.side = np.where(w == 0, leaving, np.sign(w)) * (left < right)
            self.free = (self.side != 0) | (left == right)
            self._corner_slope = np.where(self.side > 0, right, np.where(self.side < 0, left, 0))

    def slope(self, point: _Point) -> Floats:
        """Return the whole objective's gradient, as seen from within the orthant."""
        slope = point.gradient + self._corner_slope
        return slope if self.free is None else slope * self.free

    def clip(self, w: Floats) -> Floats:
        return w if self.free is None else np.where(self.side * w < 0, 0.0, w)

    def direction(self, secants: Secants, preconditioner: Preconditioner) -> Floats:
        """Return the quasi-Newton step. Entries that it presses against 0 go there, and stay."""
        (w, value, _), slope, free = self.point, self.slope(self.point), self.free
        for _ in range(_MAX_HOLDS):
            solve = partial(preconditioner.solve, free=free)
            pushed = slope if free is None else slope * free
            if known := secants.among(free):
                direction = known.direction(pushed, solve)
            else:  # a first step that promises no more than a fifth of the objective
                direction = -solve(pushed)
                direction *= min(1, 0.2 * value / (-float(pushed @ direction) or 1))
            if free is None:
                return direction
            pressed = (self.side * (w + direction) < 0) & ((w == 0) | (self.side * slope > 0))
            free = free & ~pressed
            if not pressed.any():
                break
        assert free is not None
        return np.where(free, direction, -w)


def _line_search(
    evaluate: Callable[[Floats, float], _Point],
    orthant: _Orthant,
    direction: Floats,
    slope: float,
    monitor: Monitor,
) -> _Point:
    """Bracket a length that gains enough and flattens the slope; return the best point tried."""
    best = origin = orthant.point
    length, short, long = 1.0, 0.0, math.inf
    for _ in range(_MAX_TRIALS):
        straight = origin.w + length * direction
        trial = evaluate(orthant.clip(straight), best.value)
        best = trial if trial.value < best.value else best
        if trial.value > origin.value + _ARMIJO * length * slope:
            long = length
        elif orthant.slope(trial) @ direction >= _CURVATURE * slope:
            break
        elif orthant.free is not None and ((trial.w == 0) & (direction != 0)).any():
            break  # at a bound
        else:
            short = length
        if monitor.spent:
            break
        length = 4 * length if long == math.inf else short + (long - short) / 3
    return best
