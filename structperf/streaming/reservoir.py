"""A bounded sample of a stream's rows, by priority sampling (Duffield, Lund and Thorup 2007)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Matrix

_MOST_VALUES = 1 << 22
_FEWEST_ROWS = 256
_MOST_PIECES = 256


class Rows(NamedTuple):
    """Rows of a stream. ``priority`` is ``importance`` over a uniform random number."""

    X: Matrix
    y: Array
    weight: Floats
    importance: Floats
    priority: Floats
    query: Array

    def take(self, rows: Array | slice) -> Rows:
        return Rows(*(column[rows] for column in self))


def joined(pieces: list[Rows]) -> Rows:
    """Return the pieces as one; X is sparse if any piece's is."""
    if len(pieces) == 1:
        return pieces[0]
    matrices, *columns = zip(*pieces, strict=True)
    if any(map(sparse.issparse, matrices)):
        X = sparse.vstack([sparse.csr_array(part) for part in matrices], format="csr")
    else:
        X = np.concatenate(matrices)
    return Rows(X, *map(np.concatenate, columns))


class Reservoir:
    """The rows of highest priority: at most ``capacity``, and fewer if they are wide.

    Rows of equal priority, such as a query's, stay or go together.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.n_seen, self.total_weight = 0, 0.0
        self._bar = 0.0  # the highest priority that was dropped
        self._pieces: list[Rows] = []
        self._n_rows = self._n_values = 0

    def add(self, rows: Rows, offered: Array | bool = True) -> None:
        """Offer the rows of a mask; those that are kept are copied."""
        weight = rows.weight[offered].ravel()
        self.n_seen += weight.size
        self.total_weight += float(weight.sum())
        kept = np.flatnonzero((rows.priority > self._bar) & offered)
        if not kept.size:
            return
        self._pieces.append(rows.take(kept))
        self._n_rows += kept.size
        self._n_values += self._pieces[-1].X.size
        full = self._n_values > 1.25 * _MOST_VALUES and self._n_rows > 1.25 * _FEWEST_ROWS
        if full or self._n_rows > 1.25 * self.capacity or len(self._pieces) > _MOST_PIECES:
            self._compact()

    def rows(self) -> Rows:
        """Return the sample in order of arrival, weighted to stand for all the rows seen."""
        rows = self._compact()
        if self._bar == 0:
            return rows
        weight = rows.weight * np.maximum(1, self._bar / rows.importance)
        return rows._replace(weight=weight * (self.total_weight / weight.sum()))

    def _compact(self) -> Rows:
        rows = joined(self._pieces)
        n, X = rows.y.size, rows.X
        if n > self.capacity or (X.size > _MOST_VALUES and n > _FEWEST_ROWS):
            order = np.argsort(-rows.priority)
            widths = np.diff(X.indptr)[order] if sparse.issparse(X) else np.full(n, X.shape[1])
            fitting = int(np.searchsorted(np.cumsum(widths), _MOST_VALUES, side="right"))
            count = min(self.capacity, max(fitting, _FEWEST_ROWS))
            # The first query is kept however long it is.
            count = max(count, int(np.count_nonzero(rows.priority == rows.priority.max())))
            if count < n:
                self._bar = float(rows.priority[order[count]])
                rows = rows.take(np.flatnonzero(rows.priority > self._bar))
        self._pieces, self._n_rows, self._n_values = [rows], rows.y.size, rows.X.size
        return rows
