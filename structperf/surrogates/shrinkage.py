"""How much of a refinement to keep when there are few positives for the number of features.

Fitting the measure itself removes the logistic model's bias and adds variance. Cross-validation
shows which weighs more, and the model is placed between the two accordingly.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from scipy.special import softmax

from structperf._typing import Floats
from structperf.decisions.folds import make_folds
from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.views import Restricted
from structperf.surrogates.cuts import has_threshold
from structperf.surrogates.refinement import Refinement, Refiner, find_start, sample_near

_FOLDS = 5  # so that a fold's model is nearly the whole one
_ENOUGH_HELD_OUT = 500  # rows, which place the share well enough that no further fold is fitted
_SHARES = np.array([0, 0.15, 0.3, 0.5, 0.75, 1])  # closer where the score changes fastest


def effective_rows(problem: DataProblem) -> float:
    """Return the weight of the rows on which the measure rests: the rarer class, or the top."""
    objective = problem.objective
    return min(problem.class_sizes) if objective is None else objective.effective_rows


def rows_per_feature(problem: DataProblem, penalty: Penalty) -> float:
    """Return those rows for each coefficient that is fitted."""
    return effective_rows(problem) / n_fitted(problem, penalty)


def n_fitted(problem: DataProblem, penalty: Penalty) -> float:
    """Return how many coefficients the rows have to settle under the penalty; at least 1."""
    used = math.inf if penalty.used is None else penalty.used.sum()
    return max(float(min(problem.n_parameters, used)), 1.0)


def shrink(
    problem: DataProblem,
    settings: Settings,
    refiner: Refiner,
    whole: Refinement,
    prior_scale: float,
    row_evidence: float,
) -> tuple[Floats, float]:
    """Return a model between the start and the refinement, and a change to its intercept.

    Training rows are scored more confidently than new ones, the more so the more features there
    are, so the change moves the threshold towards that of the held-out rows. The share of the
    refinement that is kept has a half-normal prior of that scale, and loses ``row_evidence`` in
    log-likelihood for each held-out row that it gets wrong.
    """
    start = whole.start
    ratio = rows_per_feature(problem, start.penalty)
    scores = problem.scores(start.w)
    folds = make_folds(_FOLDS, problem.target, scores=scores)
    if problem.target.time is not None:
        folds.reverse()  # the latest are the most like the rows to come
    training, drawn = sample_near(problem, start, scores) or (problem, slice(None))
    moves = [whole.move]
    base, change = np.zeros(scores.size), np.zeros(scores.size)
    held = np.zeros(scores.size, dtype=bool)
    same_columns = settings.penalty.replace(max_features=None, used=start.penalty.used)
    for train, rows in folds[: math.ceil(_FOLDS * _ENOUGH_HELD_OUT / effective_rows(problem))]:
        part = Restricted(training, np.bincount(train, minlength=scores.size)[drawn] > 0)
        if settings.monitor.spent or not rows.size or min(part.class_sizes) == 0:
            continue
        rough = dataclasses.replace(
            settings, tol=10 * settings.tol, monitor=settings.monitor.aside(), penalty=same_columns
        )
        own_start = find_start(part, rough, start.logistic, start.preconditioner)
        moves.append(refiner.refine(part, rough, own_start).move)
        base[rows], change[rows] = (problem.scores(v)[rows] for v in (own_start.w, moves[-1]))
        held[rows] = True
    if not (held & problem.y).any() or not (held & ~problem.y).any():
        return start.w, 0.0

    held_out, base, change = Restricted(problem, held), base[held], change[held]
    wrong = np.array([_rows_wrong(held_out, base + share * change)[0] for share in _SHARES])
    belief = softmax(-row_evidence * wrong - (_SHARES / prior_scale) ** 2 / 2)
    share = belief @ _SHARES
    if not has_threshold(problem):
        # Averaging the folds' moves steadies an order; a threshold would be displaced by it.
        return start.penalty.project(start.w + share * np.mean(moves, axis=0)), 0.0
    threshold = _rows_wrong(held_out, base + share * change)[1]
    return start.penalty.project(start.w + share * moves[0]), -threshold * min(1, 1 / ratio)


def _rows_wrong(problem: DataProblem, scores: Floats) -> tuple[float, float]:
    """Return Δ in rows, at the best threshold if there is one to set, and that threshold.

    Δ is lightly smoothed where the measure allows, as a handful of rows makes it jump.
    """
    objective, rows = problem.objective, effective_rows(problem)
    if objective is None:
        return -rows * problem.loss.evaluate(problem.y, scores, problem.weight), 0.0
    width = _bandwidth(problem, scores)
    if problem.has_intercept or problem.loss.kind == "scores":
        delta, threshold = objective.at_best_threshold(scores / width)
    else:
        delta, threshold = objective(scores / width)[0], 0.0
    return rows * delta / objective.scale, width * threshold


def _bandwidth(problem: DataProblem, scores: Floats) -> float:
    """Return a sigmoid's width for these scores, from the spread and size of the rarer class."""
    n_pos, n_neg = problem.class_sizes
    rare = problem.y == (n_pos <= n_neg)
    values, weight = scores[rare], None if problem.weight is None else problem.weight[rare]
    spread = np.average(np.abs(values - np.average(values, weights=weight)), weights=weight)
    spread = max(spread, 0.01 * np.ptp(scores))
    # The rate at which a kernel estimate of a distribution function is best.
    return float(0.5 * spread * max(min(n_pos, n_neg), 1) ** (-1 / 3)) or 1.0
