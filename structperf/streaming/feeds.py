"""From the chunks of a stream to batches that can be learnt from, and a sample of all the rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Bools, Floats, Matrix
from structperf.losses.queries import Queries
from structperf.solvers.block import Block
from structperf.streaming.reservoir import Reservoir, Rows, joined

SAMPLE_ROWS = 1 << 15  # of each class: a linear fit to more gains next to nothing
_WAITING_ROWS = 1 << 13  # of each class, which bounds the cost of a step
# Smaller batches give too biased a risk for a measure that is no mean over rows.
_RARER_IN_A_BATCH = 32
_QUERIES_IN_A_BATCH = 8
_LONGEST_QUERY = 1 << 15  # rows, after which a query is closed so that memory stays bounded


class ClassFeed:
    """Rows of two classes. They wait, thinned if need be, until a batch has enough of each."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._n_batches = rng, 0
        self._kept = [Reservoir(SAMPLE_ROWS), Reservoir(SAMPLE_ROWS)]  # negatives, positives
        self._waiting = [Reservoir(_WAITING_ROWS), Reservoir(_WAITING_ROWS)]
        self._focus: tuple[Floats, Floats, Floats] | None = None

    @property
    def counts(self) -> tuple[int, ...]:
        """The rows seen of each class."""
        return tuple(side.n_seen for side in self._kept)

    @property
    def total_weight(self) -> float:
        return sum(side.total_weight for side in self._kept)

    def add(self, X: Matrix, y: Bools, weight: Floats | None, batched: bool) -> Iterator[Block]:
        """Take in a chunk and, if ``batched``, yield the batches that it completes."""
        weight = np.ones(y.size) if weight is None else weight
        luck = 1 / (1 - self._rng.random(y.size))
        importance = weight
        if self._focus is not None:
            coef, scores, interest = self._focus
            importance = weight * np.where(y, 1, np.interp(X @ coef, scores, interest))
        _offer(self._kept, Rows(X, y, weight, importance, importance * luck, y))
        rows, start = Rows(X, y, weight, weight, weight * luck, y), 0
        while batched and start < y.size:
            # The first batches are small, so that a short stream still takes many steps.
            wanted = min(_RARER_IN_A_BATCH, 1 + self._n_batches // 8)
            stop = start + math.ceil(wanted * sum(self.counts) / max(1, min(self.counts)))
            _offer(self._waiting, rows.take(slice(start, stop)))
            start = stop
            if 2 * min(side.n_seen for side in self._waiting) >= wanted:
                batch = _block(self._waiting)
                self._waiting = [Reservoir(_WAITING_ROWS), Reservoir(_WAITING_ROWS)]
                self._n_batches += 1
                yield batch

    def sample(self) -> Block:
        """Return a weighted sample of all the rows so far."""
        return _block(self._kept)

    def focus(self, sample: Block, coef: Floats) -> None:
        """From now on favour the negatives that ``coef`` ranks high, on which a measure rests.

        Half of the room goes evenly, and half by the inverse of the false positive rate.
        """
        scores = sample.scores(coef)[~sample.y]
        weight = np.ones(scores.size) if sample.weight is None else sample.weight[~sample.y]
        order = np.argsort(scores, kind="stable")
        rate = np.cumsum(weight[order][::-1])[::-1] / weight.sum()
        negatives, positives = (side.total_weight for side in self._kept)
        interest = 1 / (rate + max(positives / negatives / 4, 1e-4))
        interest /= np.average(interest, weights=weight[order])
        self._focus = coef.copy(), scores[order], (1 + interest) / 2


class QueryFeed:
    """Rows of queries. A chunk's last query waits, as the next chunk may go on with it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._kept = rng, Reservoir(SAMPLE_ROWS)
        self._open: Rows | None = None
        self._open_id: Any = None
        self.n_queries = 0

    @property
    def counts(self) -> tuple[int, ...]:
        return (self._kept.n_seen,)

    @property
    def total_weight(self) -> float:
        return self._kept.total_weight

    def add(self, X: Matrix, y: Array, qid: Array | None) -> Iterator[Block]:
        """Take in a chunk, and yield batches of the queries that it completes."""
        ids = np.zeros(y.size) if qid is None else qid
        codes, distinct = pd.factorize(ids)
        ones = np.ones(y.size)
        rows = Rows(X, y, ones, ones, ones, codes)
        if self._open is not None:
            same = [at for at, value in enumerate(distinct.tolist()) if value == self._open_id]
            code = np.full(self._open.y.size, same[0] if same else -1)
            rows = joined([self._open._replace(query=code), rows])
        last = rows.query == codes[-1]
        ready = qid is None or not self.n_queries or np.count_nonzero(last) >= _LONGEST_QUERY
        if ready and rows.y[last].min() != rows.y[last].max() and (qid is None or last.all()):
            last[:] = False
        self._open = rows.take(np.flatnonzero(last)[-_LONGEST_QUERY:]) if last.any() else None
        self._open_id = distinct.tolist()[codes[-1]]
        if last.all():
            return

        closed = np.flatnonzero(~last)
        groups = [closed[members] for members in Queries(rows.y[closed], rows.query[closed])]
        start = 0
        while start < len(groups):
            some = groups[start : start + min(_QUERIES_IN_A_BATCH, 1 + self.n_queries // 16)]
            sizes = [members.size for members in some]
            batch = rows.take(np.concatenate(some))._replace(
                query=np.repeat(self.n_queries + np.arange(len(some)), sizes),
                priority=np.repeat(1 / (1 - self._rng.random(len(some))), sizes),
            )
            start += len(some)
            self.n_queries += len(some)
            self._kept.add(batch)
            yield Block(batch.X, batch.y, queries=Queries(batch.y, batch.query))

    def sample(self) -> Block:
        """Return an even sample of the queries so far."""
        rows = self._kept.rows()
        return Block(rows.X, rows.y, queries=Queries(rows.y, rows.query))

    def focus(self, sample: Block, coef: Floats) -> None:
        """Do nothing: queries are kept whole, whatever the model makes of their rows."""


def _offer(sides: list[Reservoir], rows: Rows) -> None:
    counted = rows.weight > 0
    sides[0].add(rows, counted & ~rows.y)
    sides[1].add(rows, counted & rows.y)


def _block(sides: list[Reservoir]) -> Block:
    rows = joined([side.rows() for side in sides])
    return Block(rows.X, rows.y, None if (rows.weight == 1).all() else rows.weight)
