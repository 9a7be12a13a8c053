"""The preconditioner of a linear model: the features, centred and decorrelated."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from structperf._typing import Bools, Floats, Indices, Matrix

# Up to this width the whole covariance is used; past it, only the variances.
_MAX_FULL_WIDTH = 256
# Enough rows for a covariance of that width, and few enough values to cost less than a step.
SAMPLE_ROWS, _SAMPLE_VALUES = 8192, 1 << 19


class Preconditioner:
    """A rough, fixed Hessian. It changes how fast a descent is, not where it ends.

    Attributes
    ----------
    is_flat : bool
        Whether the features vary so little that the penalty swamps them.
    """

    is_flat: bool = False

    def solve(self, gradient: Floats, free: Bools | None) -> Floats:
        """Return H⁻¹·gradient among the ``free`` entries (None for all), and 0 elsewhere."""
        raise NotImplementedError

    def solve_table(self, gradients: Floats) -> Floats:
        """Return :meth:`solve` of each row, with all entries free."""
        return np.array([self.solve(gradient, None) for gradient in gradients])

    def schur_diagonal(self, used: Bools) -> Floats:
        """Return the diagonal of the Schur complement of the ``used`` columns."""
        return np.ones(used.size)


class Whitening(Preconditioner):
    """The Hessian of ½‖w‖² + curvature·Var(scores)/2, from the summed :func:`moments` of rows."""

    def __init__(self, sums: Floats, d: int, curvature: float) -> None:
        means = sums[1:] / (sums[0] or 1.0)
        if not np.isfinite(means).all():
            raise ValueError("the features are too large to square; scale them")
        self.mean, second, self.curvature = means[:d], means[d:], curvature
        square = second if second.size == d else second.reshape(d, d).diagonal()
        # Rounding in the subtraction must not make a large constant column look flat.
        variance = np.maximum(square - self.mean**2, 1e-12 * square)
        self.unit = 1 / np.sqrt(1 + curvature * variance)
        self.is_flat = bool(curvature * variance.max() < 1e-8)
        self._correlation = None
        self._inverse: tuple[bytes, Floats] | None = None
        if second.size > d:
            self._correlation = curvature * (second.reshape(d, d) - np.outer(self.mean, self.mean))
            self._correlation *= np.outer(self.unit, self.unit)
            np.fill_diagonal(self._correlation, 1)

    def solve(self, gradient: Floats, free: Bools | None) -> Floats:
        d = self.mean.size
        step = gradient.copy()
        w, intercept = step[:d], gradient[d:].sum()
        if intercept:
            w -= self.mean * intercept
        w *= self.unit if free is None else self.unit * free[:d]
        if self._correlation is not None:
            kept = np.ones(d, dtype=bool) if free is None else free[:d]
            w[kept] = self._inverse_among(kept) @ w[kept] if kept.any() else 0
        w *= self.unit
        if step.size > d:
            step[d] = intercept / self.curvature - self.mean @ w
        return step

    def solve_table(self, gradients: Floats) -> Floats:
        d, slopes = self.mean.size, gradients.T
        steps = np.empty(slopes.shape)
        w = np.dot(self.mean[:, None], -slopes[d:].sum(axis=0, keepdims=True), out=steps[:d])
        w += slopes[:d]
        if self._correlation is None:
            w *= (self.unit**2)[:, None]
        else:
            unit = self.unit[:, None]
            w[:] = unit * (self._inverse_among(np.ones(d, dtype=bool)) @ (unit * w))
        steps[d:] = slopes[d:] / self.curvature - self.mean @ w
        return steps.T

    def schur_diagonal(self, used: Bools) -> Floats:
        share = np.ones(self.mean.size)
        if self._correlation is not None and used.any():
            shared = self._correlation[used]
            share -= np.sum(shared * (self._inverse_among(used) @ shared), axis=0)
        return np.maximum(share, 1e-6) / self.unit**2

    def _inverse_among(self, kept: Bools) -> Floats:
        assert self._correlation is not None
        known = self._inverse
        if known is None or known[0] != kept.tobytes():
            values, vectors = np.linalg.eigh(self._correlation[np.ix_(kept, kept)])
            # The floor keeps copies of a column from giving an endless step.
            known = self._inverse = kept.tobytes(), vectors / np.maximum(values, 1e-6) @ vectors.T
        return known[1]


def moments(X: Matrix, weight: Floats | None, rows: Indices | None, share: float) -> Floats:
    """Return the weight, sums and sums of products (or of squares) of evenly spaced rows."""
    d, is_sparse = X.shape[1], sparse.issparse(X)
    step = max(1, int(1 / share), min(X.size // _SAMPLE_VALUES, X.shape[0] // _MAX_FULL_WIDTH))
    rows = np.arange(0, X.shape[0], step) if rows is None else rows[::step]
    weight = step * (np.ones(rows.size) if weight is None else weight[rows])
    sample = X[rows].astype(np.float64, copy=False)
    if is_sparse:
        sample = sparse.csr_array(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        if d > _MAX_FULL_WIDTH:
            second = weight @ (sample * sample)
        else:
            second = sample.T @ (sample * weight[:, None]) @ np.eye(d)  # dense, whatever X is
        return np.concatenate([[weight.sum()], weight @ sample, np.ravel(second)])
