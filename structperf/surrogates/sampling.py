"""A weighted sample that stands in for many rows while a descent is far from its end.

Most rows are plainly right and hardly move the gradient. Each row is drawn with a chance that
follows its part in the gradient, and weighted by one over that chance, so sums over the sample
estimate sums over all rows (after Fithian and Hastie 2014, "Local case-control sampling").
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.solvers.problem import DataProblem, MemoryProblem

_FEWEST_VALUES = 1 << 20  # below which Python's overhead costs more than the products with X
_FEWEST_ROWS = 10_000
_LARGEST_SHARE = 0.5  # of the rows; a larger sample saves less than it costs to finish on all
_CHEAP_SHARE = 0.2  # a sample may as well be this large, as a smaller one saves little more
_RESCALINGS = 3  # which bring the sum of the chances near the size although none may pass 1
# The sample is a copy, so on large data it is held to this share of the rows. Small data may
# have this many rows or _FEWEST_VALUES values, whichever is less.
_SHARE_OF_MANY, _ALWAYS_ALLOWED = 1 / 16, 10_000
_ROWS_A_PARAMETER = 20  # the fewest that give the sample about the curvature of all rows
# A sample that must leave out rows that matter needs more, or the descent settles on its noise.
_ROWS_IF_THINNED = 150
_MOST_A_PARAMETER = 4000  # past which more rows bring the sample's minimum little nearer
# A row is sure to be drawn if its gradient is at least this share of a typical one.
_SURE = 0.5
_EVEN_SHARE = 0.1  # of the sample is spread evenly within each class, which bounds the weights


class Sample(NamedTuple):
    """The problem on some rows, and which those are."""

    problem: DataProblem
    rows: Indices


def can_sample(problem: DataProblem) -> bool:
    """Say whether the rows can be copied, form one list, and are many enough."""
    n = problem.y.shape[0]
    return (
        problem.holds_rows
        and not problem.n_queries
        and n >= _FEWEST_ROWS
        and n * problem.n_parameters >= _FEWEST_VALUES
    )


def importance(gradient: Floats) -> Floats:
    """Turn a function's gradient by the scores into the rows' chances of being drawn, in place."""
    size = np.abs(gradient, out=gradient)
    size /= size.max() or 1.0
    size *= size.sum() / (_SURE * float(size @ size) or 1.0)
    return np.minimum(size, 1, out=size)


def draw_rows(
    problem: DataProblem, chance: Floats, fewest: int = _ROWS_A_PARAMETER
) -> tuple[Indices, Floats]:
    """Return rows and their chances, or none unless a small sample has ``fewest`` a parameter.

    ``chance`` is rescaled in place. No seed is needed, as the rows are drawn at even steps of
    their summed chances.
    """
    y, n = problem.y, problem.y.size
    d, wanted = max(problem.n_parameters, 1), float(chance.sum())
    most = min(_SHARE_OF_MANY * n, _MOST_A_PARAMETER * d)
    size = min(max(wanted, _CHEAP_SHARE * n), max(most, min(_ALWAYS_ALLOWED, _FEWEST_VALUES / d)))
    if size < wanted:
        fewest = max(fewest, _ROWS_IF_THINNED)
    if not wanted or not fewest * d <= size <= _LARGEST_SHARE * n:
        return np.empty(0, dtype=np.intp), np.empty(0)
    for _ in range(_RESCALINGS):
        chance *= size / chance.sum()
        np.minimum(chance, 1, out=chance)
    n_pos = np.count_nonzero(y)
    for members, count in ((y, n_pos), (~y, n - n_pos)):
        np.maximum(chance, min(1.0, _EVEN_SHARE * size / count), out=chance, where=members)
    if problem.weight is not None:
        chance *= problem.weight > 0
    rows = np.flatnonzero(np.diff(np.cumsum(chance).astype(np.int32), prepend=np.int32(0)))
    return rows, chance[rows]


def weighted_sample(problem: DataProblem, rows: Indices, chance: Floats) -> Sample | None:
    """Return the problem on drawn rows, each class weighing what it did; None if one is absent."""
    target = problem.target.take(rows)
    weight = (1.0 if target.weight is None else target.weight) / chance
    drawn = np.bincount(target.y, weight, minlength=2)
    if not drawn.all():
        return None
    weight *= (problem.class_sizes[::-1] / drawn)[target.y.astype(np.intp)]
    block = problem.rows_in_memory(rows)
    block.weight = weight
    target = replace(target, weight=weight)
    return Sample(MemoryProblem(block, problem.loss, problem.has_intercept, target), rows)
