"""A descent that keeps the scores near a logistic fit's, and so on the scale of log-odds.

The smooth surrogate sharpens its sigmoids by stretching the scores. That will not do where money
is added to them, and it lets a limit be met by moving a few rows across the cut, which new rows
do not repeat. Here the sigmoids have a set width, and a change in a row's score is paid for.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from structperf._typing import Floats
from structperf.losses.smooth.base import Objective
from structperf.solvers.lbfgs import Minimum, minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.secants import Secants
from structperf.surrogates.refinement import Start

# How far the best scores for a measure are expected to lie from the start's: a mean square of
# log-odds. Test scores are flat from 0.3 to 1, and fall off above.
_VARIANCE = 0.5
# The sigmoids' width in log-odds is this over the fourth root of the rows that the measure rests
# on: 0.45 for 400 rows and 0.2 for 10,000. A narrower one follows single rows.
_WIDTH = 2.0
_TOL = 0.1  # of the fit's tol, as a step's gain understates the distance to the minimum


class Anchored:
    """Minimises rows_per_unit·Δ + κ·(the start's objective, to second order), from the start.

    κ is that of a prior under which the scores change by ``_VARIANCE`` in all, shared among the
    parameters, so many parameters and few rows keep the model near its start. Large changes are
    charged by their logarithm, so that a few outlying rows cannot hold a coefficient in place.

    ``shift`` is added to the scores to give the margins, which are above 0 where a row is flagged.
    """

    def __init__(
        self,
        rows: DataProblem,
        settings: Settings,
        start: Start,
        objective: Objective,
        shift: Floats | float,
        effective_rows: float,
    ) -> None:
        self.rows, self.settings, self.start = rows, settings, start
        self.objective, self.shift, self._secants = objective, shift, Secants()
        self.origin = rows.scores(start.w)
        p = expit(rows.scores(start.logistic))
        self.curvature = p * (1 - p) * (1.0 if rows.weight is None else rows.weight)
        self.total = float(self.curvature.sum()) or 1.0
        used = start.penalty.used
        size = max(min(rows.n_parameters, np.inf if used is None else used.sum()), 1)
        self.gain = _VARIANCE * self.total / size * objective.rows_per_unit
        self.width = min(_WIDTH * max(effective_rows, 1) ** -0.25, 1.0)

    def margins(self, w: Floats) -> Floats:
        """Return what the objective sees of ``w``."""
        return (self.rows.scores(w) + self.shift) / self.width

    def risk(self, w: Floats) -> tuple[float, Floats]:
        """Return the objective but for its ridge, and the gradient."""
        scores = self.rows.scores(w)
        value, g = self.objective((scores + self.shift) / self.width)
        change = scores - self.origin
        change -= self.curvature @ change / self.total  # moving the cut is free
        squares = np.square(change)
        change *= self.curvature / (1 + squares)
        change -= self.curvature * (change.sum() / self.total)
        change += g * (self.gain / self.width)
        value = self.gain * value + self.curvature @ np.log1p(squares, out=squares) / 2
        return self.settings.C * value, self.rows.gradient(self.settings.C * change, w.size)

    def descend(self, w: Floats) -> Minimum:
        """Descend from ``w``. What was learnt of the curvature is kept for the next call."""
        start, settings = self.start, self.settings
        tol = _TOL * settings.tol
        return minimise(
            self.risk, start.penalty, w, start.preconditioner, tol, settings.monitor, self._secants
        )
