"""A weighted sample that stands in for many rows while a descent is far from its end.

Most rows are plainly right and hardly move the gradient. A row's inclusion probability is in
proportion to its gradient, and its weight is the inverse of that, so sums over the sample
estimate sums over all rows (after Fithian and Hastie 2014, "Local case-control sampling").
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.solvers.problem import DataProblem, MemoryProblem

_MIN_VALUES = 1 << 20  # below which Python's overhead costs more than the products with X
_MIN_ROWS = 10_000
_MAX_SHARE = 0.5  # of the rows; a larger sample saves less than it costs to finish on all
_CHEAP_SHARE = 0.2  # a sample may as well be this large, as a smaller one saves little more
_RESCALINGS = 3  # which bring the sum of the inclusions near the size although none may pass 1
# The sample is a copy, so on large data it is held to this share of the rows. Small data may
# have this many rows or _MIN_VALUES values, whichever is less.
_SHARE_OF_MANY, _ALWAYS_ALLOWED = 1 / 16, 10_000
_MIN_ROWS_PER_PARAMETER = 20  # the min_rows that give the sample about the curvature of all rows
# A sample that must leave out rows that matter needs more, or the descent settles on its noise.
_ROWS_IF_THINNED = 150
_MAX_ROWS_PER_PARAMETER = 4000  # past which more rows bring the sample's minimum little nearer
# A row is sure to be drawn if its gradient is at least this share of a typical one.
_CERTAINTY_SHARE = 0.5
_UNIFORM_SHARE = 0.1  # of the sample is spread evenly within each class, which bounds the weights


class Subsample(NamedTuple):
    """The problem on some rows, and which those are."""

    problem: DataProblem
    rows: Indices


def can_sample(problem: DataProblem) -> bool:
    """Say whether the rows can be copied, form one list, and are many enough."""
    n = problem.y.shape[0]
    return (
        problem.holds_rows
        and not problem.n_queries
        and n >= _MIN_ROWS
        and n * problem.n_parameters >= _MIN_VALUES
    )


def importance(gradient: Floats) -> Floats:
    """Turn a function's gradient by the scores into inclusion probabilities, in place."""
    size = np.abs(gradient, out=gradient)
    size /= size.max() or 1.0
    size *= size.sum() / (_CERTAINTY_SHARE * float(size @ size) or 1.0)
    return np.minimum(size, 1, out=size)


def draw_rows(
    problem: DataProblem, inclusion: Floats, min_rows: int = _MIN_ROWS_PER_PARAMETER
) -> tuple[Indices, Floats]:
    """Return rows and their inclusion, or none unless a small sample has ``min_rows`` a parameter.

    ``inclusion`` is rescaled in place. The sampling is systematic, so it needs no seed.
    """
    y, n = problem.y, problem.y.size
    d, wanted = max(problem.n_parameters, 1), float(inclusion.sum())
    most = min(_SHARE_OF_MANY * n, _MAX_ROWS_PER_PARAMETER * d)
    size = min(max(wanted, _CHEAP_SHARE * n), max(most, min(_ALWAYS_ALLOWED, _MIN_VALUES / d)))
    if size < wanted:
        min_rows = max(min_rows, _ROWS_IF_THINNED)
    if not wanted or not min_rows * d <= size <= _MAX_SHARE * n:
        return np.empty(0, dtype=np.intp), np.empty(0)
    for _ in range(_RESCALINGS):
        inclusion *= size / inclusion.sum()
        np.minimum(inclusion, 1, out=inclusion)
    n_pos = np.count_nonzero(y)
    for members, count in ((y, n_pos), (~y, n - n_pos)):
        np.maximum(inclusion, min(1.0, _UNIFORM_SHARE * size / count), out=inclusion, where=members)
    if problem.weight is not None:
        inclusion *= problem.weight > 0
    rows = np.flatnonzero(np.diff(np.cumsum(inclusion).astype(np.int32), prepend=np.int32(0)))
    return rows, inclusion[rows]


def weighted_sample(problem: DataProblem, rows: Indices, inclusion: Floats) -> Subsample | None:
    """Return the problem on drawn rows, each class weighing what it did; None if one is absent."""
    target = problem.target.take(rows)
    weight = (1.0 if target.weight is None else target.weight) / inclusion
    drawn = np.bincount(target.y, weight, minlength=2)
    if not drawn.all():
        return None
    weight *= (problem.class_sizes[::-1] / drawn)[target.y.astype(np.intp)]
    block = problem.rows_in_memory(rows)
    block.weight = weight
    target = replace(target, weight=weight)
    return Subsample(MemoryProblem(block, problem.loss, problem.has_intercept, target), rows)
