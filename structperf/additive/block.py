"""The terms as a linear model of their weights, which any surrogate and solver can train."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from structperf._typing import Bools, Floats, Indices
from structperf.additive.backfit import Component
from structperf.additive.bases import Basis, ManyLevels, posterior
from structperf.additive.rows import BinnedRows
from structperf.losses.queries import Queries
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.whitening import Preconditioner

# A direction in which the rows say less than this, against the prior's 1, would stay at about 0.
_MIN_EIGENVALUE = 0.01


class TermBlock(Block):
    """Binned rows whose columns, never formed, are the terms' functions.

    The functions are scaled so that ½‖w‖² is the terms' roughness. A product costs one look-up for
    each row and term, however many functions there are.

    ``h`` is each row's curvature in the fit of the ``components``, which have one output or many.

    Attributes
    ----------
    start : ndarray of shape (outputs, functions)
        The components' weights.
    bounded : ndarray of bool
        Whether each weight must not be below 0.
    """

    def __init__(
        self, rows: BinnedRows, components: Sequence[Component], target: Target, h: Floats
    ) -> None:
        self.rows, self.n_threads, self.is_sparse = rows, rows.n_threads, False
        self.y, self.weight, self.queries = target.y, target.weight, target.queries
        self.layout = rows.layout([term.basis.places for term in components])
        self.cells = [slice(start, stop) for *_, start, stop in self.layout]
        by_cell, self._total = rows.sums(self.layout, h), float(h.sum())
        terms = [
            _Scaled(d, by_cell[cells]) for d, cells in zip(components, self.cells, strict=True)
        ]

        self.bases, self._tables = [t.basis for t in terms], _Tables([t.basis for t in terms])
        self.start = np.hstack([t.weights for t in terms] or [np.empty((1, 0))])
        self.bounded = np.concatenate([np.empty(0, dtype=bool), *(b.bounded for b in self.bases)])
        self._means = np.concatenate([np.empty(0), *(t.means for t in terms)])
        self._diagonal = np.concatenate([np.empty(0), *(t.diagonal for t in terms)])
        parts = pairwise(np.cumsum([0, *(t.means.size for t in terms)]))
        self._hessians = [
            (slice(*part), t.hessian)
            for part, t in zip(parts, terms, strict=True)
            if t.basis.bounded.any()
        ]
        self._dof = sum(t.dof for t in terms)

    @property
    def n_columns(self) -> int:
        return self.bounded.size

    @property
    def n_parameters(self) -> float:
        return self._dof

    @property
    def n_dense_values(self) -> int:
        return 0

    def preconditioner(self, curvature: float) -> Preconditioner:
        scale = curvature / self._total
        hessians = [(part, scale * hessian) for part, hessian in self._hessians]
        return _ByTerm(scale * self._diagonal, hessians, self._means, curvature)

    def tables(self, w: Floats) -> Floats:
        """Return the terms' values in the kernel's cells; ``cells`` says which are whose."""
        return self._tables.of(w[: self.n_columns])

    def scores(self, w: Floats) -> Floats:
        scores = self.rows.read(self.layout, self.tables(w))
        if w.size > self.n_columns:
            scores += w[-1]
        return scores

    def gradient(self, g: Floats, size: int) -> Floats:
        slope = self._tables.totals(self.rows.sums(self.layout, g))
        return np.append(slope, g.sum()) if size > self.n_columns else slope

    def runs(self) -> list[Block]:
        return [self]

    def on(self, rows: BinnedRows, target: Target) -> TermBlock:
        """Return the same functions on other rows."""
        other = copy.copy(self)
        other.rows, other.y, other.weight, other.queries = (
            rows,
            target.y,
            target.weight,
            target.queries,
        )
        return other

    def take(self, rows: Indices) -> TermBlock:
        part = copy.copy(self)
        part.rows, part.y = self.rows.take(rows), self.y[rows]
        part.weight = None if self.weight is None else self.weight[rows]
        part.queries = None if self.queries is None else Queries(part.y, self.queries.codes[rows])
        return part


class _Scaled:
    """A term in functions whose weights have the prior variance 1.

    Unless it has bounds, it is rotated to the axes of its Hessian, which leaves ½‖w‖² as it is, and
    keeps those that the rows can settle: often a tenth of them.
    """

    def __init__(self, term: Component, h: Floats) -> None:
        basis, scale = term.basis, np.sqrt(term.prior)
        if isinstance(basis, ManyLevels):
            means = basis.totals(h) / h.sum()
            self.diagonal = h.sum() * means * (1 - means) * term.prior
            self.dof = float(np.sum(self.diagonal / (1 + self.diagonal)))
            self.basis: Basis = replace(basis, functions=basis.functions * scale)
            self.weights, self.means = term.weights / scale, means * scale
            return
        hessian, means = basis.hessian(h)
        hessian *= np.outer(scale, scale)
        values, rotation = linalg.eigh(
            hessian, subset_by_value=(_MIN_EIGENVALUE, np.inf), check_finite=False
        )
        self.dof = float(np.sum(values / (1 + values)))
        if basis.bounded.any():
            rotation = np.eye(scale.size)
        else:
            hessian, kept = np.diag(values), slice(values.size)
            basis = replace(basis, family=basis.family[kept], bounded=basis.bounded[kept])
        self.basis = replace(basis, functions=basis.functions * scale @ rotation)
        self.weights, self.means = term.weights / scale @ rotation, means * scale @ rotation
        self.hessian, self.diagonal = hessian, hessian.diagonal()


class _Tables:
    """``Basis.table`` and ``Basis.totals`` of all terms at once."""

    def __init__(self, bases: list[Basis]) -> None:
        blocks = [sparse.coo_array(basis.functions) for basis in bases]
        self.functions = sparse.block_diag([sparse.coo_array((0, 0)), *blocks], format="csc")
        self.transposed = self.functions.T
        starts = np.cumsum([0, *(block.shape[0] for block in blocks)])
        cells = (start + basis.cells for start, basis in zip(starts, bases, strict=False))
        self.cells = np.concatenate([np.empty(0, dtype=np.intp), *cells])

    def of(self, w: Floats) -> Floats:
        return np.asarray((self.functions @ w)[self.cells])

    def totals(self, sums: Floats) -> Floats:
        return np.asarray(self.transposed @ np.bincount(self.cells, sums, self.functions.shape[0]))


class _ByTerm(Preconditioner):
    """The Hessian within each term, and none between them. It is diagonal but for ``hessians``."""

    def __init__(
        self,
        diagonal: Floats,
        hessians: list[tuple[slice, Floats]],
        means: Floats,
        curvature: float,
    ) -> None:
        self.diagonal, self.hessians = diagonal + 1, hessians
        self.means, self.curvature = means, curvature
        self._inverses: dict[int, tuple[bytes, Floats]] = {}

    def solve(self, gradient: Floats, free: Bools | None) -> Floats:
        d = self.means.size
        centred = gradient[:d] - self.means * gradient[d] if gradient.size > d else gradient
        w = centred / self.diagonal
        for t, (part, _) in enumerate(self.hessians):
            w[part] = self._inverse(t, None if free is None else free[part]) @ centred[part]
        return np.append(w, gradient[d:] / self.curvature - self.means @ w)

    def _inverse(self, t: int, free: Bools | None) -> Floats:
        key, known = b"" if free is None else free.tobytes(), self._inverses.get(t)
        if known is None or known[0] != key:
            hessian = self.hessians[t][1]
            prior = np.ones(len(hessian)) if free is None else free.astype(np.float64)
            known = self._inverses[t] = key, posterior(hessian, prior)[0]
        return known[1]
