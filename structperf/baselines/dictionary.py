"""The weak learners of pAUCBoost: stumps for a discrete feature, splines for a continuous one."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats
from structperf.model.expressions import Column, Value
from structperf.model.terms import Axis, Linear, Term, look_up


class Stumps(NamedTuple):
    """The indicators of x > cut, less their values at 0, so that sparse columns stay sparse."""

    cuts: Floats

    def __call__(self, x: Floats) -> Floats:
        return (x[:, None] > self.cuts).astype(np.float64) - (self.cuts < 0)

    def roughness(self) -> Floats:
        return np.zeros((self.cuts.size, self.cuts.size))


class Splines(NamedTuple):
    """A basis of the natural cubic splines with these knots that are 0 at 0."""

    knots: Floats

    def __call__(self, x: Floats) -> Floats:
        u = self._unit(np.append(x, 0.0))
        inside = np.minimum(u, 1)
        # Beyond the last knot the cubes cancel to a line, which is written out for precision.
        curved = self._powers(inside, 3) + np.outer(u - inside, 3 * self._powers(np.ones(1), 2))
        values = np.column_stack([u, curved])
        return values[:-1] - values[-1]

    def roughness(self) -> Floats:
        """Return the integrals of products of second derivatives, with the knots spanning 1."""
        ends = self._unit(self.knots)
        width = np.diff(ends)
        # The second derivatives are linear between knots, so Simpson's rule is exact.
        points = np.concatenate([ends[:-1], ends[:-1] + width / 2, ends[1:]])
        weights = np.concatenate([width, 4 * width, width]) / 6
        second = np.column_stack([np.zeros(points.size), 6 * self._powers(points, 1)])
        return second.T @ (weights[:, None] * second)

    def _unit(self, x: Floats) -> Floats:
        return (x - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def _powers(self, u: Floats, degree: int) -> Floats:
        knots = self._unit(self.knots[:-1])
        terms = np.maximum(u[:, None] - knots, 0) ** degree / (1 - knots)
        return terms[:, :-1] - terms[:, -1:]


def learners_for(x: Floats, n_knots: int) -> Stumps | Splines:
    """Return a stump in every gap if x has at most ``n_knots`` values, else splines."""
    values = np.unique(x)
    if values.size <= n_knots:
        return Stumps(values[:-1] / 2 + values[1:] / 2)
    # Quantiles of the distinct values, since those of a mostly zero column would coincide.
    return Splines(values[np.linspace(0, values.size - 1, n_knots).round().astype(np.intp)])


def terms_of(learners: list[Stumps | Splines], coef: Floats) -> list[Term | Linear]:
    """Return the weighted sum of the learners' functions as a model's terms."""
    sizes = [learner(np.zeros(1)).size for learner in learners]
    parts = zip(learners, np.split(coef, np.cumsum(sizes)[:-1]), strict=True)
    terms: list[Term | Linear] = []
    for j, (learner, weights) in enumerate(parts):
        if weights.any() and isinstance(learner, Stumps):
            values = np.append(learner(np.append(learner.cuts, np.inf)) @ weights, np.nan)
            terms.append(Term("", (Axis(j, learner.cuts),), values[:, None]))
        elif weights.any() and isinstance(learner, Splines):
            terms.append(Linear((_piecewise_cubic(Column(j), learner, weights),), np.ones((1, 1))))
    return terms


def _piecewise_cubic(x: Value, basis: Splines, weights: Floats) -> Value:
    """Four points give the cubic between two knots, and two the line beyond the last."""
    knots, points = basis.knots, np.linspace(0, 1, 4)
    span = knots[-1] - knots[0]
    starts, widths = np.r_[knots[0], knots], np.r_[-span, np.diff(knots), span]
    found = (basis((starts + widths * points[:, None]).ravel()) @ weights).reshape(4, -1)
    powers = np.linalg.solve(np.vander(points), found)
    powers[:, [0, -1]] = np.vstack([np.zeros((2, 2)), np.polyfit(points, found[:, [0, -1]], 1)])
    columns = (np.append(column, np.nan) for column in (starts, widths, *powers))
    start, width, *factors = look_up(Axis(x, knots), *columns)
    part = (x - start) / width
    return reduce(lambda value, factor: value * part + factor, factors)
