"""The logistic fit from which the non-convex surrogates start."""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Array, Floats
from structperf.solvers.block import Block
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import DataProblem
from structperf.surrogates.descent import Coordinates, minimise

_TOL = 1e-5


def logistic_coordinates(problem: DataProblem, C: float) -> Coordinates:
    """Return coordinates that suit the logistic loss of this problem."""
    if problem.n_queries:
        return Coordinates(problem, C * problem.n_rows)
    n_pos, n_neg = problem.class_sizes
    return Coordinates(problem, C * 0.5 * n_pos * (n_neg / (n_pos + n_neg)))


def fit_logistic(
    problem: DataProblem,
    C: float,
    coordinates: Coordinates,
    monitor: Monitor,
    guess: Floats | None = None,
) -> Floats:
    """Minimise ½‖w‖² + C·Σ log-loss, with a free intercept where the problem can use one.

    With queries the log-loss is that of picking a relevant row from its query by softmax, and
    the mean over the queries stands for each row.
    Of the budget only ``max_time`` applies, as without a start there is no model to keep.
    """
    d = problem.n_columns
    has_intercept = not problem.n_queries and (
        problem.loss.kind == "scores" or problem.n_features > d
    )

    def objective(w: Floats) -> tuple[float, Floats]:
        if problem.n_queries:
            total = C * problem.n_rows / problem.n_queries * problem.total(_softmax_loss, w)
        else:
            total = C * problem.sum_rows(_log_loss, w)[0]
        total[1 : d + 1] += w[:d]
        return total[0] + w[:d] @ w[:d] / 2, total[1:]

    if guess is None:
        guess = np.zeros(d + has_intercept)
        if has_intercept:
            guess[d] = math.log(problem.class_sizes[0] / problem.class_sizes[1])
    return minimise(objective, guess, coordinates, _TOL, monitor.aside(fewest=4, most=1000)).w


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
