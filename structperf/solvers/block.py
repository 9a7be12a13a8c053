"""Rows held in memory, and the two products with X that a fit is made of."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from structperf._threads import map_ranges
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.losses.queries import Queries
from structperf.solvers.products import add_dense_rows, gather, scatter
from structperf.solvers.whitening import SAMPLE_ROWS, Preconditioner, Whitening, moments

# A range of a sparse matrix must hold this many entries to be worth a thread.
_ENTRIES_PER_RANGE = 1 << 17
_VALUES_PER_RUN = 1 << 19  # 4 MB, which stays in the processor's cache


class Block:
    """X with its labels, weights and queries. X is never copied, converted or densified.

    ``X`` is finite float64 or float32: dense, CSR or CSC. ``y`` is boolean, or float grades.
    A vector ``w`` with one entry more than X has columns ends in the intercept. ``y`` may also be
    class codes or an n × L indicator, whose models have a row of coefficients for each output.

    A subclass that forms no matrix leaves ``X`` as None. Its products with many outputs are then
    made of its :meth:`scores` and :meth:`gradient`.
    """

    X: Matrix = None

    def __init__(
        self,
        X: Matrix,
        y: Array,
        weight: Floats | None = None,
        queries: Queries | None = None,
        n_threads: int = 1,
    ) -> None:
        self.X, self.y, self.weight, self.queries = X, y, weight, queries
        self.n_threads = n_threads
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse:
            self._parts = compressed_parts(X)

    def __sizeof__(self) -> int:
        """Count the arrays, so that Dask neither moves a block lightly nor fails to spill it."""
        parts = [*vars(self).values()]
        parts += [value for part in parts for value in getattr(part, "__dict__", {}).values()]
        return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))

    @property
    def n_columns(self) -> int:
        return int(self.X.shape[1])

    @property
    def n_parameters(self) -> float:
        """How many coefficients the rows have to settle."""
        return self.n_columns

    @property
    def n_dense_values(self) -> int:
        """The size of the matrix that BLAS multiplies, if any."""
        return self.X.size if isinstance(self.X, np.ndarray) else 0

    def preconditioner(self, curvature: float) -> Preconditioner:
        """Return a rough Hessian of ½‖w‖² + curvature·Var(scores)/2, from a sample of the rows."""
        n = self.y.shape[0] if self.queries is None else self.queries.rows.size
        return Whitening(self.moments(min(1.0, SAMPLE_ROWS / n)), self.n_columns, curvature)

    def moments(self, share: float) -> Floats:
        """Return the sums from which a preconditioner is made, of a share of the rows."""
        rows = None if self.queries is None else self.queries.rows
        return moments(self.X, self.weight, rows, share)

    def scores(self, w: Floats) -> Floats:
        """Return Xw, plus the intercept."""
        X, d = self.X, self.X.shape[1]
        if not self.is_sparse:
            scores = (X @ w[:d].astype(X.dtype, copy=False)).astype(np.float64, copy=False)
        elif X.format == "csr":
            scores = self._gather(w[:d], X.shape[0])
        else:
            scores = self._scatter(w[:d], X.shape[0])
        if w.size > d:
            scores += w[d]
        return scores

    def gradient(self, g: Floats, size: int) -> Floats:
        """Return Xᵀg, followed by the intercept's Σg if ``size`` is d + 1."""
        X, d = self.X, self.X.shape[1]
        if not self.is_sparse:
            slope = self._dense_gradient(g)
        else:
            slope = self._scatter(g, d) if X.format == "csr" else self._gather(g, d)
        return np.append(slope, g.sum()) if size > d else slope

    def score_table(self, W: Floats) -> Floats:
        """Return the (rows, outputs) scores, given one ``w`` in each row of ``W``."""
        X, d = self.X, self.n_columns
        if X is None or X.dtype != np.float64:  # a matrix product would convert all of X
            return np.array([self.scores(w) for w in np.ascontiguousarray(W)]).T
        # Dense scores lie output by output, which makes sums over few outputs much faster.
        scores = X @ W[:, :d].T if self.is_sparse else (W[:, :d] @ X.T).T
        if W.shape[1] > d:
            scores += W[:, d]
        return np.asarray(scores)

    def gradient_table(self, G: Floats, size: int) -> Floats:
        """Return :meth:`gradient` of each column of ``G``, one in each row."""
        X = self.X
        if X is None or X.dtype != np.float64:
            return np.array([self.gradient(g, size) for g in np.ascontiguousarray(G.T)])
        slopes = (X.T @ G).T if self.is_sparse else G.T @ X
        return np.column_stack([slopes, G.sum(axis=0)]) if size > self.n_columns else slopes

    def runs(self) -> list[Block]:
        """Return views of runs of rows, each small enough to stay in cache between two products."""
        step = _VALUES_PER_RUN // self.X.shape[1]
        if self.is_sparse or not self.X.flags.c_contiguous or not 512 <= step < len(self.X):
            return [self]
        runs = [slice(start, start + step) for start in range(0, len(self.X), step)]
        weight = self.weight
        return [Block(self.X[r], self.y[r], None if weight is None else weight[r]) for r in runs]

    def take(self, rows: Indices) -> Block:
        """Return a copy of some rows."""
        y = self.y[rows]
        weight = None if self.weight is None else self.weight[rows]
        queries = None if self.queries is None else Queries(y, self.queries.codes[rows])
        return Block(self.X[rows], y, weight, queries, self.n_threads)

    def _dense_gradient(self, g: Floats) -> Floats:
        X = self.X
        probe = g[:: max(1, g.size // 1000) | 1]
        if X.dtype == np.float64 and (
            not X.flags.c_contiguous or 2 * np.count_nonzero(probe) > probe.size
        ):
            return np.asarray(g @ X)
        slope = np.zeros(X.shape[1])
        if X.flags.c_contiguous and X.flags.aligned:
            add_dense_rows(X, g, slope)
        else:  # short runs keep float32 sums accurate
            for start in range(0, g.size, 8192):
                slope += g[start : start + 8192].astype(X.dtype) @ X[start : start + 8192]
        return slope

    def _gather(self, vector: Floats, size: int) -> Floats:
        data, indices, indptr = self._parts
        out = np.empty(size)

        def work(start: int, stop: int) -> None:
            gather(data, indices, indptr[start : stop + 1], vector, out[start:stop])

        map_ranges(work, size, min(self.n_threads, data.size // _ENTRIES_PER_RANGE), self.n_threads)
        return out

    def _scatter(self, coefficients: Floats, size: int) -> Floats:
        data, indices, indptr = self._parts

        def work(start: int, stop: int) -> Floats:
            out = np.zeros(size)
            scatter(data, indices, indptr[start : stop + 1], coefficients[start:stop], out)
            return out

        # The ranges depend on X alone, so that sums are the same for any number of threads.
        n_ranges = min(8, data.size // max(_ENTRIES_PER_RANGE, 16 * size))
        first, *rest = map_ranges(work, coefficients.size, n_ranges, self.n_threads)
        for part in rest:
            first += part
        return first


def compressed_parts(X: Matrix) -> tuple[Array, Array, Array]:
    """Return the arrays of a CSR or CSC matrix, checked so that no kernel reads out of bounds."""
    n_lines, width = X.shape if X.format == "csr" else X.shape[::-1]
    index_type = np.result_type(X.indices.dtype, X.indptr.dtype, np.int32)
    data = np.ascontiguousarray(X.data)
    indices, indptr = (np.ascontiguousarray(a, dtype=index_type) for a in (X.indices, X.indptr))
    if (
        indptr.size != n_lines + 1
        or np.diff(indptr, prepend=0).min() < 0
        or indptr[-1] > min(data.size, indices.size)
        or indices.min(initial=0) < 0
        or indices.max(initial=0) >= width
    ):
        raise ValueError("the sparse matrix X is malformed: its indices do not fit its shape")
    return data, indices, indptr
