"""The functions of which a term is a weighted sum.

They come in families, such as the straight line, or small steps. The weights of a family have a
normal prior with one variance, and those variances are the term's smoothness. In a monotone term
every function is monotone, so that the constraint is that no weight is below 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.additive.bins import Bins, spaced, unit, with_neighbours
from structperf.additive.lookups import PAIR_SIDE
from structperf.model.terms import Axis

FAMILIES = LINE, CURVE, STEPS, SPIKES, LEVELS, PAIR = range(6)
# A term costs the cube of its number of functions, and test scores are flat beyond these.
_SHAPE_KNOTS, _PAIR_KNOTS, _PAIR_FUNCTIONS = 32, 10, 48
_MONOTONE_PAIR_KNOTS = 7  # fewer, as a monotone pair needs a function for each two


@dataclass(frozen=True, eq=False)
class Basis:
    """A term's functions.

    Attributes
    ----------
    axes : tuple of Axis
    functions : ndarray
        One function a column: its value in each slot of a shape, or at each two knots of a pair.
    family : ndarray
        The family of each function.
    bounded : ndarray of bool
        Whether each function's weight must not be below 0.
    sides : tuple of ndarray
        For each axis of a pair, the matrix that turns one value a knot into one a slot.
    """

    axes: tuple[Axis, ...]
    functions: Floats
    family: Indices
    bounded: Bools
    sides: tuple[Floats, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        """The places in X of the term's columns."""
        return tuple(axis.column for axis in self.axes)

    def table(self, weights: Floats) -> Floats:
        """Return the weighted sum of the functions in each of the kernel's cells."""
        values = self.functions @ weights
        if not self.sides:
            return values
        a, b = self.sides
        return np.ravel(a @ values.reshape(a.shape[1], -1) @ b.T)

    def totals(self, by_cell: Floats) -> Floats:
        """Return each function's product with one value a cell."""
        if self.sides:
            a, b = self.sides
            by_cell = np.ravel(a.T @ by_cell.reshape(len(a), -1) @ b)
        return by_cell @ self.functions

    def curvature(self, h: Floats) -> tuple[Floats, Floats]:
        """Return the weights' Hessian when the intercept follows them, and the functions' means.

        ``h`` is the loss's second derivative by the score, summed in each cell.
        """
        total = h.sum()
        means = self.totals(h) / total
        if self.sides:
            second = self.functions.T @ _knot_curvature(self.sides, h) @ self.functions
        else:
            rooted = self.functions * np.sqrt(h)[:, None]
            second = rooted.T @ rooted
        return second - total * np.outer(means, means), means


def _knot_curvature(sides: tuple[Floats, ...], h: Floats) -> Floats:
    """Return the Hessian by a pair's values at its knots, one side at a time."""
    a, b = ((side[:, :, None] * side[:, None]).reshape(len(side), -1) for side in sides)
    m, n = (side.shape[1] for side in sides)
    sums = a.T @ h.reshape(len(a), -1) @ b
    return sums.reshape(m, m, n, n).transpose(0, 2, 1, 3).reshape(m * n, -1)


def shape_basis(bins: Bins, sign: int = 0) -> Basis:
    """Return the functions of one column; ``sign`` is its monotone direction, or 0."""
    slots, mass, rank = np.eye(bins.axis.size), bins.mass, bins.rank
    parts: list[tuple[int, Floats]] = []
    if bins.axis.edges is None:
        parts.append((LEVELS, slots[:, mass > 0]))
    else:
        if rank.size > 1:
            parts.append((LINE, _line(bins.points, mass[:-1])[:, None]))
        if rank.size > 2:
            knots = np.union1d(spaced(rank, _SHAPE_KNOTS), with_neighbours(bins.spikes))
            parts += [(CURVE, _curves(rank)), (STEPS, _steps(rank, rank[knots]))]
        parts = [(family, (sign or 1) * _centred(f, mass[:-1])) for family, f in parts]
        if rank.size > 2 and not sign:
            parts.append((SPIKES, slots[:, np.flatnonzero(bins.spikes)]))
        if mass[-1]:  # that a value is missing tends to say more than any one category
            parts.append((LEVELS, 2 * slots[:, -1:]))
    family = np.concatenate([np.full(f.shape[1], family) for family, f in parts])
    functions = np.hstack([f for _, f in parts])
    return Basis((bins.axis,), functions, family, (family <= STEPS) & bool(sign))


def _line(points: Floats, mass: Floats) -> Floats:
    """Return the straight line with variance 1. It levels off before far outliers."""
    low, high = points[np.searchsorted(np.cumsum(mass) / mass.sum(), [0.02, 0.98])].tolist()
    line = unit(np.clip(points, low - (high - low), high + (high - low)) if high > low else points)
    if points.size == 2:  # a rare flag is no likelier to have a large effect than a common one
        return 2 * line
    spread = np.average((line - np.average(line, weights=mass)) ** 2, weights=mass)
    return np.asarray(line / np.sqrt(spread))


def _curves(rank: Floats) -> Floats:
    """Return a few wide, overlapping S-curves."""
    return np.tanh(3 * (rank[:, None] - np.linspace(0, 1, 5)))


def _steps(rank: Floats, knots: Floats) -> Floats:
    """Return a ramp between each two knots. Their sum is a random walk of variance about 1."""
    widths = np.diff(knots)
    return np.clip((rank[:, None] - knots[:-1]) / widths, 0, 1) * np.sqrt(6 * widths)


def _centred(functions: Floats, mass: Floats) -> Floats:
    """Return the functions less their means, and 0 in one more slot, for the missing value."""
    return np.vstack([functions - mass @ functions / mass.sum(), np.zeros(functions.shape[1])])


class Side:
    """One column as a side of a pair's table, with a few knots. A category is a knot."""

    def __init__(self, bins: Bins, n_knots: int = _PAIR_KNOTS) -> None:
        bins = bins.coarse[0]
        self.axis, self.knots = bins.axis, None
        if bins.axis.edges is None:
            spread = np.eye(bins.axis.size)[:, bins.mass > 0]
        else:
            self.knots = bins.rank[spaced(bins.rank, n_knots)]
            hats = [np.interp(bins.rank, self.knots, one) for one in np.eye(self.knots.size)]
            spread = np.pad(np.transpose(hats), (0, 1))
            spread[-1, -1] = 1
            spread = spread if bins.mass[-1] else spread[:, :-1]
        self.spread = np.pad(spread, ((0, PAIR_SIDE - len(spread)), (0, 0)))
        self.mass = bins.mass @ spread

    @cached_property
    def modes(self) -> tuple[Floats, Floats]:
        """The prior's uncorrelated functions of mean 0, largest first, and their variances."""
        functions = np.eye(self.mass.size)
        if self.knots is not None:
            functions = np.hstack([self.ramps(1, "mean"), functions[:, self.knots.size :]])
        functions = functions - self.mass @ functions
        variances, turn = np.linalg.eigh(functions.T * self.mass @ functions)
        kept = np.flatnonzero(variances >= 1e-9 * variances[-1])[::-1]
        return functions @ turn[:, kept], variances[kept]

    def ramps(self, sign: int, zero: str) -> Floats:
        """Return monotone ramps whose "least", "mean" or "most" is 0; they are 0 where missing."""
        assert self.knots is not None
        ramps, mass = sign * _steps(self.knots, self.knots), self.mass[: self.knots.size] + 1e-12
        level = {"least": ramps.min(0), "mean": mass @ ramps / mass.sum(), "most": ramps.max(0)}
        return np.pad(ramps - level[zero], ((0, self.mass.size - mass.size), (0, 0)))


def pair_basis(a: Side, b: Side, h: Floats) -> Basis:
    """Return the smoothest products of a function of each column, less their additive parts.

    What the two columns' own shapes can do is left to them. That is judged where the rows are,
    by the curvature ``h`` in each cell, since for correlated columns it is most of a product.
    """
    (f, f_sizes), (g, g_sizes), sides = a.modes, b.modes, (a.spread, b.spread)
    sizes = np.outer(f_sizes, g_sizes)
    largest = np.argsort(-sizes.ravel(), kind="stable")[:_PAIR_FUNCTIONS]
    of_f, of_g = np.unravel_index(largest, sizes.shape)
    products = (f[:, None, of_f] * g[:, of_g]).reshape(len(f) * len(g), -1)
    ones = np.ones((len(products), 1))
    additive = np.hstack([np.repeat(f, len(g), axis=0), np.tile(g, (len(f), 1)), ones])
    weighed = additive.T @ _knot_curvature(sides, h)
    own = weighed @ additive + np.eye(len(weighed))
    products -= additive @ np.linalg.solve(own, weighed @ products)
    family = np.full(largest.size, PAIR)
    return Basis((a.axis, b.axis), products, family, np.zeros(family.size, dtype=bool), sides)


def monotone_pair_basis(a: Bins, b: Bins, sign_a: int, sign_b: int) -> Basis:
    """Return functions of two columns, each monotone in those of the two that have a sign."""
    u, v = Side(a, _MONOTONE_PAIR_KNOTS), Side(b, _MONOTONE_PAIR_KNOTS)
    if sign_a and sign_b:
        # "Both are high" and "not both are low" rise with either column.
        both_high = np.kron(u.ramps(sign_a, "least"), v.ramps(sign_b, "least"))
        both_low = np.kron(u.ramps(sign_a, "most"), v.ramps(sign_b, "most"))
        functions = np.hstack([both_high, -both_low])
    elif sign_a:
        functions = np.kron(u.ramps(sign_a, "mean"), np.eye(v.mass.size))
    else:
        functions = np.kron(np.eye(u.mass.size), v.ramps(sign_b, "mean"))
    family = np.full(functions.shape[1], PAIR)
    return Basis((u.axis, v.axis), functions, family, family == PAIR, (u.spread, v.spread))
