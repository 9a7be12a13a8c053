"""The logistic fit from which the non-convex surrogates start."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from scipy.special import expit

from structperf._typing import Array, Floats
from structperf.solvers.block import Block
from structperf.solvers.lbfgs import Minimum, Risk, minimise
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.whitening import Preconditioner

_TOL = 1e-5  # leaves the scores within about 0.01 of the minimiser's
# Evaluations: enough for a direction whatever the time, and far more than a convex fit needs.
_MIN_EVALUATIONS, _MAX_EVALUATIONS = 4, 1000


def logistic_preconditioner(problem: DataProblem, C: float) -> Preconditioner:
    """Return a preconditioner that suits the logistic loss of this problem."""
    if problem.n_queries:
        return problem.preconditioner(C * problem.n_rows)
    n_neg, n_pos = problem.class_sizes[::-1] / _class_units(problem)
    # Σ p(1 − p) is PN/n for a constant model, and about half of that for a fitted one.
    return problem.preconditioner(C * 0.5 * n_pos * (n_neg / (n_pos + n_neg)))


def logistic_risk(problem: DataProblem, C: float) -> Risk:
    """Return w ↦ C·Σ log-loss and its gradient.

    With queries the log-loss is that of picking a relevant row from its query by softmax, and
    the mean over the queries stands for each row.

    Where the target says that the classes are weighted apart, the fit takes that out of the weights
    and puts it in the intercept, as a weighted likelihood wastes the rows of the lighter class.
    """
    units = _class_units(problem)
    terms = _log_loss if (units == 1).all() else partial(_offset_log_loss, units)

    def risk(w: Floats) -> tuple[float, Floats]:
        if problem.n_queries:
            total = C * problem.n_rows / problem.n_queries * problem.total(_softmax_loss, w)
        else:
            total = C * problem.sum_rows(terms, w)[0]
        return total[0], total[1:]

    return risk


def fit_logistic(
    problem: DataProblem,
    settings: Settings,
    preconditioner: Preconditioner,
    guess: Floats | None = None,
) -> Minimum:
    """Minimise the penalty plus C·Σ log-loss, with a free intercept where one can be used.

    Of the budget only ``max_time`` applies, as without a start there is no model to keep.
    """
    guess = constant_model(problem) if guess is None else guess
    penalty = settings.penalty.replace(n_columns=problem.n_columns)
    monitor = settings.monitor.aside(_MIN_EVALUATIONS, _MAX_EVALUATIONS)
    return minimise(
        logistic_risk(problem, settings.C), penalty, guess, preconditioner, _TOL, monitor
    )


def constant_model(problem: DataProblem) -> Floats:
    """Return the logistic fit that uses no column."""
    w = np.zeros(problem.n_columns)
    # An order is the same at any intercept, so its start may have one although it has none.
    if problem.n_queries or not (problem.loss.kind == "scores" or problem.has_intercept):
        return w
    return np.append(w, math.log(problem.class_sizes[0] / problem.class_sizes[1]))


def log_loss_gradient(problem: DataProblem, log_odds: Floats | float) -> Floats:
    """Return the log-loss's derivatives by the scores of one list."""
    units = _class_units(problem)
    g = expit(log_odds - math.log(units[1] / units[0])) - problem.y
    return g if problem.weight is None else g * problem.target.evidence


def _class_units(problem: DataProblem) -> Floats:
    """Return by how much the weights overstate the evidence of the negatives and the positives."""
    units = problem.target.units
    return np.ones(2) if units is None or problem.weight is None else units * np.ones(2)


def _offset_log_loss(
    units: Floats, y: Array, scores: Floats, weight: Floats | None
) -> list[tuple[float, Floats]]:
    assert weight is not None
    evidence = weight / np.where(y, units[1], units[0])
    return _log_loss(y, scores - math.log(units[1] / units[0]), evidence)


def class_contrast(problem: DataProblem) -> Floats:
    """Return the vector whose product with w is the positives' mean score less the negatives'.

    With queries it is the relevant rows' less their whole query's, summed over the queries.
    """
    origin = np.zeros(problem.n_features)
    if problem.n_queries:
        return -problem.total(_softmax_loss, origin)[1:]
    n_pos, n_neg = problem.class_sizes

    def terms(y: Array, _: Floats, weight: Floats | None) -> list[tuple[float, Floats]]:
        g = np.where(y, 1 / n_pos, -1 / n_neg)
        return [(0.0, g if weight is None else weight * g)]

    return problem.sum_rows(terms, origin)[0, 1:]


def _log_loss(y: Array, scores: Floats, weight: Floats | None) -> list[tuple[float, Floats]]:
    small = np.abs(scores)
    np.exp(np.negative(small, out=small), out=small)
    loss = np.log1p(small)
    wrong = (scores > 0) != y
    loss += np.abs(scores) * wrong
    # |p − y| is the sigmoid of −|s| where the row is right, and of |s| where it is wrong.
    g = np.maximum(small, wrong) / (1 + small)
    np.negative(g, out=g, where=y)
    return [(loss.sum(), g) if weight is None else (float(weight @ loss), weight * g)]


def _softmax_loss(block: Block, w: Floats) -> Floats:
    if not block.queries:
        return np.zeros(1 + w.size)
    queries = block.queries
    first = queries.group_start[queries.query_start[:-1]]
    sizes = np.diff(first, append=queries.rows.size)

    def by_query(reduce: np.ufunc, values: Floats) -> Floats:
        return np.repeat(reduce.reduceat(values, first), sizes)

    grades, scores = block.y[queries.rows].astype(np.float64), block.scores(w)[queries.rows]
    target = grades - by_query(np.minimum, grades)
    target /= by_query(np.add, target)
    scores -= by_query(np.maximum, scores)
    scores -= np.log(by_query(np.add, np.exp(scores)))
    g = np.zeros(block.y.size)
    g[queries.rows] = np.exp(scores) - target
    return np.append(-target @ scores, block.gradient(g, w.size))
