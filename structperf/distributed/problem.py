"""The risk of a loss on blocks that stay on Dask's workers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.distributed.partitions import Partitions
from structperf.distributed.shortlist import oracle_scores
from structperf.distributed.wire import Packed
from structperf.losses.base import Measure
from structperf.losses.queries import Queries
from structperf.losses.smooth.base import RowTerms
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.problem import (
    DataProblem,
    Problem,
    ask_oracle,
    sample_rows,
    strata,
    sum_terms,
)
from structperf.solvers.whitening import SAMPLE_ROWS, Preconditioner, Whitening

T = TypeVar("T")


class DaskProblem(DataProblem):
    """A loss on partitions of ``sizes`` rows, none of them empty and none splitting a query.

    ``target`` is that of all the rows, in the partitions' order. Blocks that form no matrix
    take their preconditioner from ``template``, which has their columns and is in memory.
    """

    is_in_parts = True

    def __init__(
        self,
        blocks: Partitions,
        sizes: Indices,
        target: Target,
        n_columns: int,
        loss: Measure,
        fit_intercept: bool,
        template: Block | None = None,
    ) -> None:
        self.blocks, self.spans, self.template = blocks, spans(sizes), template
        self.holds_rows = template is None
        self._describe(target, loss, n_columns, fit_intercept)

    @classmethod
    def build(
        cls,
        matrices: Partitions,
        sizes: Indices,
        n_columns: int,
        loss: Measure,
        target: Target,
        fit_intercept: bool = False,
    ) -> DaskProblem:
        """Join checked matrices with their rows' labels, weights and query codes."""
        blocks = matrices.derive(_block, each=split_rows(target, sizes))
        return cls(blocks, sizes, target, n_columns, loss, fit_intercept)

    @property
    def n_parameters(self) -> float:
        return self.n_columns if self.template is None else self.template.n_parameters

    def preconditioner(self, curvature: float) -> Preconditioner:
        if self.template is not None:
            return self.template.preconditioner(curvature)
        share = min(1.0, SAMPLE_ROWS / (self.n_rows if self.n_queries else self.y.shape[0]))
        return Whitening(self.total(Block.moments, share), self.n_columns, curvature)

    def map(self, function: Callable[..., T], *args: Any) -> list[T]:
        return self.blocks.run(function, *args)

    def scores(self, w: Floats) -> Floats:
        return np.concatenate(self.map(_scores, w))

    def gradient(self, g: Floats, size: int) -> Floats:
        packed = [Packed.of(g[rows], g[rows] != 0) for rows in self.spans]
        busy = [i for i, part in enumerate(packed) if part.values.size]
        slopes = self.blocks.pick(busy).run(_gradient, size, each=[[packed[i] for i in busy]])
        return sum(slopes, np.zeros(size))

    def gradient_table(self, G: Floats, size: int) -> Floats:
        each = [[G[rows] for rows in self.spans]]
        return np.sum(self.blocks.run(_gradient_table, size, each=each), axis=0)

    def sum_rows(self, terms: RowTerms, w: Floats) -> Floats:
        return self.total(sum_terms, terms, w)

    def _list_cut(self, w: Floats, margin: float) -> tuple[float, Floats]:
        scores = oracle_scores(self.blocks, self.spans, self, w, margin)
        delta, g = ask_oracle(self.loss, self.y, scores, margin, self.weight)
        return delta, self.gradient(g, w.size)

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        if share >= 1:
            return self
        return self.subset(sample_rows(self._strata, rng, share, bool(self.n_queries)))

    def subset(self, rows: Indices, loss: Measure | None = None) -> DaskProblem:
        """Return the problem on a copy of some rows, which is made on the workers."""
        rows = np.sort(rows)
        filled, local = by_partition(rows, self.spans)
        share = 1.0 if self.n_queries else rows.size / self.y.shape[0]
        return DaskProblem(
            self.blocks.pick(filled).derive(_take, each=[local]),
            np.array([part.size for part in local]),
            self.target.take(rows),
            self.n_columns,
            loss or self.loss.for_subsample(share),
            self.has_intercept,
            self.template,
        )

    def rows_in_memory(self, rows: Indices) -> Block:
        part = self.subset(rows)
        matrices = part.map(_matrix)
        if any(map(sparse.issparse, matrices)):
            X = sparse.vstack([sparse.csr_array(X) for X in matrices], format="csr")
        else:
            X = np.concatenate(matrices)
        return Block(X, part.y, part.weight)

    @cached_property
    def _strata(self) -> list[Indices]:
        return strata(self.target)


def spans(sizes: Indices) -> list[slice]:
    """Return the rows of each partition."""
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]


def by_partition(rows: Indices, spans: list[slice]) -> tuple[list[int], list[Indices]]:
    """Return the partitions that hold any of some ascending rows, and those rows' places there."""
    own = np.split(rows, np.searchsorted(rows, [span.stop for span in spans[:-1]]))
    filled = [i for i, part in enumerate(own) if part.size]
    return filled, [own[i] - spans[i].start for i in filled]


def split_rows(target: Target, sizes: Indices) -> list[list[Any]]:
    """Return each partition's labels, its weights, and its query codes."""
    columns = target.y, target.weight, None if target.queries is None else target.queries.codes
    return [[None if c is None else c[rows] for rows in spans(sizes)] for c in columns]


def _block(X: Matrix, y: Array, weight: Floats | None, codes: Indices | None) -> Block:
    return Block(X, y, weight, None if codes is None else Queries(y, codes))


def _take(block: Block, rows: Indices) -> Block:
    return block.take(rows)


def _matrix(block: Block) -> Matrix:
    return block.X


def _scores(block: Block, w: Floats) -> Floats:
    return block.scores(w)


def _gradient(block: Block, g: Packed, size: int) -> Floats:
    return block.gradient(g.write(np.zeros(block.y.shape[0])), size)


def _gradient_table(block: Block, G: Floats, size: int) -> Floats:
    return block.gradient_table(G, size)
