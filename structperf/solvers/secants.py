"""The memory of L-BFGS.

SciPy's L-BFGS-B is not used in fits: it wakes a second BLAS library, whose spinning threads made
the products with X up to four times slower.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from structperf._typing import Bools, Floats

_MEMORY = 20  # steps; twice the usual, as a pass over X costs far more than they do


class Secants:
    """Recent steps and the changes of the gradient along them, which estimate the curvature."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def add(self, step: Floats, change: Floats) -> bool:
        """Remember a step if the function curves upwards along it; return whether it does."""
        curvature = float(step @ change)
        if usable := curvature > 1e-100 and 1e-100 < change @ change < 1e200:
            self._pairs.append((step, change, curvature))
        return bool(usable)

    def among(self, free: Bools | None) -> Secants:
        """Return what the steps say about the function of the ``free`` entries alone."""
        if free is None:
            return self
        part = Secants()
        for step, change, _ in self._pairs:
            part.add(step * free, change * free)
        return part

    def direction(self, gradient: Floats, solve: Callable[[Floats], Floats] = np.copy) -> Floats:
        """Return the quasi-Newton step; there must be at least one secant.

        ``solve`` multiplies by a guess of the inverse Hessian, whose scale does not matter.
        """
        direction, amounts = -gradient, []
        for step, change, curvature in reversed(self._pairs):
            amounts.append(step @ direction / curvature)
            direction -= amounts[-1] * change
        _, change, curvature = self._pairs[-1]
        direction = solve(direction) * (curvature / (change @ solve(change)))
        for step, change, curvature in self._pairs:
            direction += (amounts.pop() - change @ direction / curvature) * step
        return direction
