"""The start for a fit under parity: logistic regression with the rows reweighted by the limits.

Parity can take a model far from the plain logistic fit. Given the limits' multipliers, flagging a
row gains or loses a known amount, so the best flags are those of a classification with weights
(Agarwal, Beygelzimer, Dudík, Langford and Wallach, 2018). Its logistic form is convex and heeds
all rows, so it varies less from sample to sample than a descent on the flags alone.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import expit

from structperf._typing import Floats
from structperf.objectives.limited import LimitedObjective
from structperf.solvers.lbfgs import minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.secants import Secants
from structperf.surrogates.refinement import Start

# The descent that follows settles the multipliers, so here they need only come near.
_MAX_ROUNDS, _NEAR = 12, 0.005
_FIRST_MULTIPLIER = 0.3  # at 1 a limit counts as much as the measure, and may reverse the labels
_TOL = 1e-4  # of each logistic fit, which leaves the rates well within _NEAR
# This share of a row's label is replaced by its fitted probability, which has less noise. Test
# scores are flat from 0.3 to 0.7.
_SMOOTHING = 0.5
_MIN_ROWS = 30  # of a group; fewer get such weights that they alone would decide the fit


def can_reweight(rows: DataProblem) -> bool:
    """Say whether a row's gain depends only on its class and its group, and no group is tiny."""
    groups = rows.target.sensitive
    if groups is None or rows.loss.kind != "labels" or rows.loss.needs_amount:
        return False
    return bool(np.bincount(groups, rows.weight).min() >= _MIN_ROWS)


def reweighted_start(
    rows: DataProblem, settings: Settings, start: Start, objective: LimitedObjective, is_rough: bool
) -> Start:
    """Return a fit that nearly meets the limits at a cut of 0, and set their multipliers."""
    label = rows.y + _SMOOTHING * (expit(rows.scores(start.logistic)) - rows.y)
    penalty = settings.penalty.replace(
        l1_ratio=0.0, max_features=None, used=start.penalty.used, n_columns=rows.n_columns
    )
    tol = 10 * _TOL if is_rough else _TOL
    w, secants, flagged = start.w, Secants(), rows.scores(start.w) > 0
    excess = objective.excess(flagged)
    step = _FIRST_MULTIPLIER / max(excess.max(), _NEAR)
    nearest = np.inf, w, objective.multipliers
    for _ in range(_MAX_ROUNDS // 2 if is_rough else _MAX_ROUNDS):
        change = np.maximum(step * excess, -objective.multipliers)
        unsettled = float(np.abs(change).max() / step)
        if unsettled < nearest[0]:
            nearest = unsettled, w, objective.multipliers
        if unsettled <= _NEAR or settings.monitor.spent:
            break
        objective.multipliers = objective.multipliers + change
        risk = partial(_risk, rows, settings.C * objective.gains(flagged, label))
        w = minimise(risk, penalty, w, start.preconditioner, tol, settings.monitor, secants).w
        flagged = rows.scores(w) > 0
        before, excess = excess, objective.excess(flagged)
        # The secant's step (Barzilai and Borwein), held near the last as hard counts jump.
        fall = float(change @ (before - excess))
        step *= np.clip(change @ change / (fall * step), 0.25, 2) if fall > 0 else 2
    _, w, objective.multipliers = nearest
    return Start(w, start.objective, w, start.penalty.replace(centre=w), start.preconditioner)


def _risk(rows: DataProblem, gains: Floats, w: Floats) -> tuple[float, Floats]:
    """Return the log-loss of flagging the rows that gain, each weighted by its gain or loss."""
    sign, scores = np.sign(gains), rows.scores(w)
    # If no row gains, the infimum is 0, where a relative tolerance would never be met.
    value = np.abs(gains) @ np.logaddexp(0, -sign * scores) + np.abs(gains).mean()
    return float(value), rows.gradient(-gains * expit(-sign * scores), w.size)
