"""The terms as a linear model of their weights, which any surrogate and solver can train."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.additive.backfit import Draft, posterior
from structperf.additive.rows import BinnedRows
from structperf.losses.queries import Queries
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.whitening import Preconditioner


class TermBlock(Block):
    """Binned rows whose columns, never formed, are the terms' functions.

    Each function is scaled by its prior's standard deviation, so ½‖w‖² is the terms' roughness. A
    product costs one look-up for each row and term, however many functions there are.

    ``h`` is each row's curvature in a fitted model, from which a preconditioner is made.
    """

    def __init__(
        self, rows: BinnedRows, drafts: Sequence[Draft], target: Target, h: Floats
    ) -> None:
        self.rows, self.n_threads, self.is_sparse = rows, rows.n_threads, False
        self.y, self.weight, self.queries = target.y, target.weight, target.queries
        self.bases = [draft.basis for draft in drafts]
        self.scale = np.sqrt(np.concatenate([np.empty(0), *(draft.prior for draft in drafts)]))
        self.layout = rows.layout([basis.columns for basis in self.bases])
        self.cells = [slice(start, stop) for *_, start, stop in self.layout]
        ends = np.cumsum([0, *(basis.family.size for basis in self.bases)])
        self.parts = [slice(*part) for part in pairwise(ends)]

        by_cell, self._total = rows.sums(self.layout, h), float(h.sum())
        self._hessians, self._means = [], np.empty(self.n_columns)
        for basis, part, cells in zip(self.bases, self.parts, self.cells, strict=True):
            (hessian, means), scale = basis.curvature(by_cell[cells]), self.scale[part]
            self._hessians.append(hessian * np.outer(scale, scale))
            self._means[part] = means * scale
        left = sum(np.trace(posterior(H, np.ones(len(H)))) for H in self._hessians)
        self._freedom = self.n_columns - float(left)

    @property
    def n_columns(self) -> int:
        return self.scale.size

    @property
    def n_parameters(self) -> float:
        return self._freedom

    @property
    def n_dense_values(self) -> int:
        return 0

    def preconditioner(self, curvature: float) -> Preconditioner:
        hessians = [curvature / self._total * hessian for hessian in self._hessians]
        return _ByTerm(hessians, self.parts, self._means, curvature)

    def tables(self, w: Floats) -> list[Floats]:
        """Return each term's value in each of the kernel's cells."""
        weights = w[: self.n_columns] * self.scale
        return [b.table(weights[part]) for b, part in zip(self.bases, self.parts, strict=True)]

    def scores(self, w: Floats) -> Floats:
        scores = self.rows.read(self.layout, np.concatenate([np.empty(0), *self.tables(w)]))
        if w.size > self.n_columns:
            scores += w[-1]
        return scores

    def gradient(self, g: Floats, size: int) -> Floats:
        by_cell, slope = self.rows.sums(self.layout, g), np.full(size, g.sum())
        for basis, part, cells in zip(self.bases, self.parts, self.cells, strict=True):
            slope[part] = basis.totals(by_cell[cells])
        slope[: self.n_columns] *= self.scale
        return slope

    def runs(self) -> list[Block]:
        return [self]

    def take(self, rows: Indices) -> TermBlock:
        part = copy.copy(self)
        part.rows, part.y = self.rows.take(rows), self.y[rows]
        part.weight = None if self.weight is None else self.weight[rows]
        part.queries = None if self.queries is None else Queries(part.y, self.queries.codes[rows])
        return part


class _ByTerm(Preconditioner):
    """The Hessian within each term, and none between them."""

    def __init__(
        self, hessians: list[Floats], parts: list[slice], means: Floats, curvature: float
    ) -> None:
        self.hessians, self.parts, self.means, self.curvature = hessians, parts, means, curvature
        self._inverses: dict[int, tuple[bytes, Floats]] = {}

    def solve(self, gradient: Floats, free: Bools | None) -> Floats:
        d = self.means.size
        centred = gradient[:d] - self.means * gradient[d] if gradient.size > d else gradient
        w = np.empty(gradient.size)
        for t, part in enumerate(self.parts):
            w[part] = self._inverse(t, None if free is None else free[part]) @ centred[part]
        w[d:] = gradient[d:] / self.curvature - self.means @ w[:d]
        return w

    def _inverse(self, t: int, free: Bools | None) -> Floats:
        key, known = b"" if free is None else free.tobytes(), self._inverses.get(t)
        if known is None or known[0] != key:
            prior = np.ones(len(self.hessians[t])) if free is None else free.astype(np.float64)
            known = self._inverses[t] = key, posterior(self.hessians[t], prior)
        return known[1]
