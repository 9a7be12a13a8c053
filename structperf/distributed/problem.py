"""The risk of a loss on blocks that stay on Dask's workers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from dask.sizeof import sizeof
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
from structperf.solvers.whitening import SAMPLE_ROWS, Whitening

T = TypeVar("T")


class WorkerBlock(Block):
    """A block that knows its size, so that Dask neither moves it lightly nor fails to spill it."""

    def __sizeof__(self) -> int:
        return int(sizeof(self.X) + sizeof(self.y) + sizeof(self.weight))


class DaskProblem(DataProblem):
    """A loss on partitions of ``sizes`` rows, none of them empty and none splitting a query.

    ``target`` is that of all the rows, in the partitions' order.
    """

    holds_rows = True
    is_in_parts = True

    def __init__(
        self,
        blocks: Partitions,
        sizes: Indices,
        target: Target,
        n_columns: int,
        loss: Measure,
        fit_intercept: bool,
    ) -> None:
        self.blocks, self.spans = blocks, spans(sizes)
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
        y, weight = target.y, target.weight
        codes = None if target.queries is None else target.queries.codes
        each = [
            [None if column is None else column[rows] for rows in spans(sizes)]
            for column in (y, weight, codes)
        ]
        blocks = matrices.derive(_block, each=each)
        return cls(blocks, sizes, target, n_columns, loss, fit_intercept)

    def preconditioner(self, curvature: float) -> Whitening:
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

    def subset(self, rows: Indices) -> DaskProblem:
        """Return the problem on a copy of some rows, which is made on the workers."""
        rows = np.sort(rows)
        own = np.split(rows, np.searchsorted(rows, [span.stop for span in self.spans[:-1]]))
        sizes = np.array([part.size for part in own])
        filled = np.flatnonzero(sizes)
        local = [own[i] - self.spans[i].start for i in filled]
        return DaskProblem(
            self.blocks.pick(filled).derive(_take, each=[local]),
            sizes[filled],
            self.target.take(rows),
            self.n_columns,
            self.loss if self.n_queries else self.loss.for_subsample(rows.size / self.y.shape[0]),
            self.has_intercept,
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


def _block(X: Matrix, y: Array, weight: Floats | None, codes: Indices | None) -> Block:
    return WorkerBlock(X, y, weight, None if codes is None else Queries(y, codes))


def _take(block: Block, rows: Indices) -> Block:
    part = block.take(rows)
    return WorkerBlock(part.X, part.y, part.weight, part.queries)


def _matrix(block: Block) -> Matrix:
    return block.X


def _scores(block: Block, w: Floats) -> Floats:
    return block.scores(w)


def _gradient(block: Block, g: Packed, size: int) -> Floats:
    return block.gradient(g.write(np.zeros(block.y.size)), size)


def _gradient_table(block: Block, G: Floats, size: int) -> Floats:
    return block.gradient_table(G, size)
