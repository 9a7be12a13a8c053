"""The functions of which a term is a weighted sum.

They come in families, such as the straight line, or small steps. The weights of a family have a
normal prior with one variance, and those variances are the term's smoothness. In a monotone term
every function is monotone, so that the constraint is that no weight is below 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.additive.bins import Bins, spaced, unit, with_neighbours
from structperf.additive.lookups import PAIR_SIDE

FAMILIES = LINE, CURVE, STEPS, SPIKES, LEVELS, MANY_LEVELS, PAIR = range(7)
# A term costs the cube of its number of functions, and test scores are flat beyond these.
_SHAPE_KNOTS, _PAIR_KNOTS, _PAIR_FUNCTIONS = 32, 24, 100
_MONOTONE_PAIR_KNOTS = 7  # fewer, as a monotone pair needs a function for each two
_FEW_LEVELS = 64  # beyond which a column's Hessian is not formed
# The prior variance of a difference between some rows and the rest is halved at so many rows, or at
# this share of a small sample.
_HANDFUL, _HANDFUL_SHARE = 20.0, 0.02


class Newton(NamedTuple):
    """A Newton step in a term's weights, which the intercept follows.

    ``means`` are the functions', weighted by curvature. ``variances`` are the weights' posterior
    ones, and ``log_det`` is that of the posterior precision over the prior's.
    """

    step: Floats
    means: Floats
    variances: Floats
    log_det: float


def posterior(hessian: Floats, prior: Floats) -> tuple[Floats, float]:
    """Return the covariance of weights with these prior variances, and log det(I + prior·H)."""
    root = np.sqrt(prior)
    scale = np.outer(root, root)
    precision = hessian * scale
    precision.flat[:: root.size + 1] += 1
    factor = lapack.dtrtri(lapack.dpotrf(precision, overwrite_a=True)[0], overwrite_c=True)[0]
    return factor @ factor.T * scale, -2 * float(np.log(factor.diagonal()).sum())


@dataclass(frozen=True, eq=False)
class Basis:
    """A term's functions.

    Attributes
    ----------
    bins : tuple of Bins
        Those of one column, or of a pair's two.
    functions : ndarray of shape (cells, functions)
    cells : ndarray
        For each cell of the kernel's table, the row of ``functions`` that it reads.
    family : ndarray
        The family of each function.
    bounded : ndarray of bool
        Whether each function's weight must not be below 0.
    """

    bins: tuple[Bins, ...]
    functions: Matrix
    cells: Indices
    family: Indices
    bounded: Bools

    @property
    def is_pair(self) -> bool:
        return len(self.bins) == 2

    @property
    def places(self) -> tuple[int, ...]:
        """The lines of the binned rows that it reads."""
        return tuple(bins.place for bins in self.bins)

    @property
    def columns(self) -> set[int]:
        """The places in X of the term's columns."""
        return {j for bins in self.bins for j in bins.columns}

    def table(self, weights: Floats) -> Floats:
        """Return the weighted sum of the functions in each of the kernel's cells."""
        return np.asarray((self.functions @ weights)[self.cells])

    def gathered(self, sums: Floats) -> Array:
        """Return sums in the kernel's cells as sums in the rows of ``functions``."""
        return np.bincount(self.cells, sums, self.functions.shape[0])

    def totals(self, sums: Floats) -> Floats:
        """Return each function's product with sums in the kernel's cells."""
        return np.asarray(self.gathered(sums) @ self.functions)

    def hessian(self, h: Floats) -> tuple[Floats, Floats]:
        """Return the weights' Hessian when the intercept follows them, and the functions' means.

        ``h`` is the loss's second derivative by the score, summed in the kernel's cells.
        """
        h = self.gathered(h)
        means, rooted = h @ self.functions / h.sum(), self.functions * np.sqrt(h)[:, None]
        return rooted.T @ rooted - h.sum() * np.outer(means, means), means

    def newton(self, h: Floats, gradient: Floats, prior: Floats) -> Newton:
        """Return the step up the log posterior, given its gradient at the best intercept."""
        hessian, means = self.hessian(h)
        covariance, log_det = posterior(hessian, prior)
        return Newton(covariance @ gradient, means, covariance.diagonal(), log_det)


class ManyLevels(Basis):
    """A random effect for each of many levels. ``functions`` holds their indicators, and is sparse.

    The Hessian is diagonal but for the intercept's term of rank one, so all costs are linear.
    """

    def newton(self, h: Floats, gradient: Floats, prior: Floats) -> Newton:
        own = self.totals(h)
        precision = own + 1 / prior
        coupling = own / precision
        schur = h.sum() - coupling @ own
        step = gradient / precision + coupling * (coupling @ gradient) / schur
        log_det = np.log(prior * precision).sum() + np.log(schur / h.sum())
        return Newton(step, own / h.sum(), 1 / precision + coupling**2 / schur, float(log_det))


def shape_basis(bins: Bins) -> Basis:
    """Return the functions of one column."""
    rank, sign, n_ordered = bins.rank, bins.sign, bins.rank.size
    levels, cells = n_ordered + np.flatnonzero(bins.mass[n_ordered:]), np.arange(bins.axis.size)
    if not n_ordered and levels.size > _FEW_LEVELS:
        indicators = sparse.eye_array(cells.size, format="csc")[:, levels]
        family = np.full(levels.size, MANY_LEVELS)
        return ManyLevels((bins,), indicators, cells, family, np.zeros(levels.size, dtype=bool))
    mass, slots = bins.mass[:n_ordered], np.diag(_credibility(bins.counts, bins.counts))
    parts: list[tuple[int, Floats]] = []
    if n_ordered > 1:
        parts.append((LINE, _line(bins.points, mass)[:, None]))
    if n_ordered > 2:
        knots = np.union1d(spaced(rank, _SHAPE_KNOTS), with_neighbours(bins.spikes))
        parts += [(CURVE, _curves(rank)), (STEPS, _steps(rank, rank[knots]))]
    parts = [
        (family, (sign or 1) * _centred(_damped(f, bins.counts), mass, len(slots)))
        for family, f in parts
    ]
    if n_ordered > 2 and not sign:
        parts.append((SPIKES, slots[:, np.flatnonzero(bins.spikes)]))
    # That a number is missing or a special code tends to say more than any one category.
    parts.append((LEVELS, slots[:, levels] * (2 if n_ordered else 1)))
    family = np.concatenate([np.full(f.shape[1], family) for family, f in parts])
    functions = np.hstack([f for _, f in parts])
    return Basis((bins,), functions, cells, family, (family <= STEPS) & bool(sign))


def _credibility(some: Array, counts: Array) -> Floats:
    """Return the factor on a contrast between ``some`` rows and the others, which is near 1.

    It is small if either side is a handful, as such rows often share one cause that will not recur.
    """
    total = counts.sum()
    fewer = np.maximum(np.minimum(some, total - some), 0)
    return np.asarray(fewer / np.hypot(fewer, min(_HANDFUL, _HANDFUL_SHARE * total)))


def _damped(functions: Floats, counts: Array) -> Floats:
    """Return functions of the ordered slots with each step multiplied by its credibility.

    Each value becomes a weighted mean of the old ones, and a monotone function stays so.
    """
    below = np.cumsum(counts[: len(functions)])
    fewer = np.minimum(below, below[-1] - below)[:-1]
    steps = np.diff(functions, axis=0) * _credibility(fewer, counts)[:, None]
    damped = np.cumsum(np.vstack([functions[:1], steps]), axis=0)
    middle = np.searchsorted(below, below[-1] / 2 * (1 - 1e-9))
    return np.asarray(damped + functions[middle] - damped[middle])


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


def _centred(functions: Floats, mass: Floats, n_slots: int) -> Floats:
    """Return the functions less their means, and 0 in the further slots."""
    centred = np.zeros((n_slots, functions.shape[1]))
    centred[: mass.size] = functions - mass @ functions / mass.sum()
    return centred


class MarginalBasis:
    """One column's part of a pair's tensor-product basis: a few knots, and one for each level."""

    def __init__(self, bins: Bins, n_knots: int = _PAIR_KNOTS) -> None:
        self.bins, (slots, rank) = bins, bins.coarse
        self.knots = rank[spaced(rank, n_knots)]
        mass = np.bincount(slots, bins.mass)
        levels = rank.size + np.flatnonzero(mass[rank.size :])
        self.hats = np.zeros((mass.size, self.knots.size + levels.size))
        for k, one in enumerate(np.eye(self.knots.size)):
            self.hats[: rank.size, k] = np.interp(rank, self.knots, one)
        self.hats[levels, self.knots.size + np.arange(levels.size)] = 1
        self.mass, counts = mass @ self.hats, np.bincount(slots, bins.counts)
        if rank.size:
            self.hats[: rank.size] = _damped(self.hats[: rank.size], counts)
        # A level of a handful of rows is moved towards the mean of all.
        credibility = _credibility(counts, counts)[levels, None]
        self.hats[levels] += (1 - credibility) * (self.mass * (not bins.sign) - self.hats[levels])

    @cached_property
    def modes(self) -> tuple[Floats, Floats]:
        """The prior's eigenfunctions by coarse slot, largest first, and their variances."""
        functions = np.eye(self.mass.size)
        if self.knots.size:
            functions = np.hstack([self.ramps(1, "mean"), functions[:, self.knots.size :]])
        functions = functions - self.mass @ functions
        variances, rotation = np.linalg.eigh(functions.T * self.mass @ functions)
        kept = np.flatnonzero(variances >= 1e-9 * variances[-1])[::-1]
        return self.hats @ functions @ rotation[:, kept], variances[kept]

    def ramps(self, sign: int, zero: str) -> Floats:
        """Return monotone ramps whose "least", "mean" or "most" is 0; they are 0 at the levels."""
        ramps, mass = sign * _steps(self.knots, self.knots), self.mass[: self.knots.size] + 1e-12
        level = {"least": ramps.min(0), "mean": mass @ ramps / mass.sum(), "most": ramps.max(0)}
        return np.pad(ramps - level[zero], ((0, self.mass.size - mass.size), (0, 0)))


def pair_basis(a: MarginalBasis, b: MarginalBasis, h: Floats) -> Basis:
    """Return the smoothest products of a function of each column, less their additive parts.

    What the two columns' own shapes can do is left to them. That is judged where the rows are,
    by the curvature ``h`` in each cell, since for correlated columns it is most of a product.
    """
    (f, f_sizes), (g, g_sizes), cells = a.modes, b.modes, _pair_cells(a, b)
    sizes = np.outer(f_sizes, g_sizes)
    largest = np.argsort(-sizes.ravel(), kind="stable")[:_PAIR_FUNCTIONS]
    of_f, of_g = np.unravel_index(largest, sizes.shape)
    products = (f[:, None, of_f] * g[:, of_g]).reshape(len(f) * len(g), -1)
    ones = np.ones((len(products), 1))
    additive = np.hstack([np.repeat(f, len(g), axis=0), np.tile(g, (len(f), 1)), ones])
    weighted = additive.T * np.bincount(cells, h)
    own = weighted @ additive + np.eye(len(weighted))
    products -= additive @ np.linalg.solve(own, weighted @ products)
    family = np.full(largest.size, PAIR)
    return Basis((a.bins, b.bins), products, cells, family, np.zeros(family.size, dtype=bool))


def _pair_cells(a: MarginalBasis, b: MarginalBasis) -> Indices:
    """No row is in the kernel's cells beyond the two columns' slots, which read the last ones."""
    rows, columns = (np.minimum(np.arange(PAIR_SIDE), len(one.hats) - 1) for one in (a, b))
    return np.ravel(rows[:, None] * len(b.hats) + columns)


def monotone_pair_basis(a: Bins, b: Bins) -> Basis:
    """Return functions of two columns, each monotone in those of the two that have a sign."""
    u, v = MarginalBasis(a, _MONOTONE_PAIR_KNOTS), MarginalBasis(b, _MONOTONE_PAIR_KNOTS)
    if a.sign and b.sign:
        # "Both are high" and "not both are low" rise with either column.
        both_high = np.kron(u.ramps(a.sign, "least"), v.ramps(b.sign, "least"))
        both_low = np.kron(u.ramps(a.sign, "most"), v.ramps(b.sign, "most"))
        functions = np.hstack([both_high, -both_low])
    elif a.sign:
        functions = np.kron(u.ramps(a.sign, "mean"), np.eye(v.mass.size))
    else:
        functions = np.kron(np.eye(u.mass.size), v.ramps(b.sign, "mean"))
    family = np.full(functions.shape[1], PAIR)
    functions = np.kron(u.hats, v.hats) @ functions
    return Basis((a, b), functions, _pair_cells(u, v), family, family == PAIR)
