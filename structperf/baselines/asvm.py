"""The asymmetric support vector machine of Wu, Lin, Chen and Chen (2008)."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from structperf._typing import Bools, Floats, Matrix
from structperf.baselines.base import read_rows
from structperf.estimators.base import coefficients, intercepts
from structperf.estimators.classifier import Classifier
from structperf.estimators.linear import block
from structperf.losses import checks


class ASVM(Classifier):
    """A one-class machine around a core of the positives, with a margin against the negatives.

    It minimises ½‖w‖² − ρ − (μ/τ)·γ + Σξ/(τm) over γ ≥ 0 and ξ ≥ 0, subject to w·x ≥ ρ − ξ for
    positives and w·x ≤ ρ − γ + ξ for negatives, and predicts by w·x > ρ − γ/2. As in any one-class
    machine the origin matters: ρ is the core's margin from it.

    The kernel is linear, and the dual is solved by fully corrective Frank-Wolfe steps rather than
    by SMO. m is the size of the smaller class, not of the sample, so that the same ``mu`` and
    ``tau`` are feasible at any imbalance.

    Parameters
    ----------
    mu : float
        At least μm negatives lie at or above ρ − γ.
    tau : float
        τm more positives than that lie at or below ρ. ``mu + tau`` must be at most 1.
    tol : float
        The duality gap at which to stop, relative to ‖w‖².
    max_iter : int
    pos_label : optional
        The positive class; ``classes_[1]`` by default.

    Attributes
    ----------
    coef_ : ndarray of shape (1, d)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    """

    coef_, intercept_ = property(coefficients), property(intercepts)

    def __init__(
        self,
        mu: float = 0.5,
        tau: float = 0.4,
        *,
        tol: float = 1e-3,
        max_iter: int = 1000,
        pos_label: Any = None,
    ) -> None:
        self.mu = mu
        self.tau = tau
        self.tol = tol
        self.max_iter = max_iter
        self.pos_label = pos_label

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Find w, the point nearest to the origin in the dual's polytope."""
        mu = checks.check_number("mu", self.mu, 0, 1, closed="()")
        tau = checks.check_number("tau", self.tau, 0, 1, closed="()")
        if mu + tau > 1 + 1e-12:
            raise ValueError(f"mu + tau must be at most 1, got {mu:g} + {tau:g}")
        checks.check_number("tol", self.tol, 0, closed="()")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        schema, X, outcome = read_rows(self, X, y, None)
        positive = outcome.target.y
        X = X.astype(np.float64, copy=False)
        m = np.bincount(positive).min()
        largest = max(X.max(), -X.min()) or 1.0
        if not 1e-100 < largest < 1e100:
            raise ValueError(f"the largest value in X is {largest:g}; scale the features")

        def vertex(w: Floats) -> Floats:
            return X.T @ _dual_vertex(positive, X @ w, mu * m, tau * m)[0]

        w = X.T @ (positive / positive.sum())
        if not w.any():
            w = np.ones(X.shape[1])
        atoms = vertex(w)[None, :]
        w, n_iter = atoms[0], 0
        while True:
            n_iter += 1
            if np.linalg.norm(w) <= 1e-9 * np.linalg.norm(atoms, axis=1).max():
                w = np.zeros(w.size)
                self._warn("collapsed to w = 0; lower mu, raise tau or scale the features")
                break
            new = vertex(w)
            if w @ (w - new) <= self.tol * (w @ w):
                break
            if n_iter == self.max_iter:
                self._warn("did not converge; scale the features or raise max_iter")
                break
            atoms = np.vstack([atoms, new])
            mix = _nearest_mixture(atoms)
            w, atoms = mix @ atoms, atoms[mix > 0]
        intercept = -_dual_vertex(positive, X @ w, mu * m, tau * m)[1]
        return self._keep(outcome.model(self, schema, block(schema, w), intercept), n_iter_=n_iter)

    def _warn(self, message: str) -> None:
        warnings.warn(f"ASVM {message}", ConvergenceWarning, stacklevel=3)


def _dual_vertex(
    positive: Bools, scores: Floats, least: float, extra: float
) -> tuple[Floats, float]:
    """Return the signed dual variables that minimise their product with ``scores``, and ρ − γ/2.

    They cover the top a ≥ ``least`` negatives and the lowest a + ``extra`` positives.
    """
    pos, neg = np.flatnonzero(positive), np.flatnonzero(~positive)
    pos = pos[np.argsort(scores[pos], kind="stable")]
    most = max(least, min(neg.size, pos.size - extra))
    count = min(neg.size, int(most) + 1)
    neg = neg[scores[neg] >= np.partition(scores[neg], -count)[-count]]
    neg = neg[np.argsort(-scores[neg], kind="stable")[:count]]

    def total(rows: Floats, amount: Floats) -> Floats:
        return np.interp(amount, np.arange(rows.size + 1), np.append(0, np.cumsum(rows)))

    # The product is convex and piecewise linear in a, so it is least at a knot.
    knots = np.append(np.arange(count + 1), np.arange(pos.size + 1) - extra).clip(least, most)
    a = knots[np.argmin(total(scores[pos], knots + extra) - total(scores[neg], knots))]
    dual = np.zeros(scores.size)
    dual[pos] = np.clip(a + extra - np.arange(pos.size), 0, 1)
    dual[neg] = -np.clip(a - np.arange(count), 0, 1)
    return dual / extra, float(scores[dual > 0].max() + scores[dual < 0].min()) / 2


def _nearest_mixture(atoms: Floats) -> Floats:
    """Return the convex weights of the point nearest to the origin among mixtures of the rows."""
    # With a column of ones, non-negative least squares gives those weights up to a factor.
    size = np.linalg.norm(atoms, axis=1).max()
    lifted = np.column_stack([atoms / size, np.ones(len(atoms))]).T
    target = np.append(np.zeros(atoms.shape[1]), 1.0)
    weights = nnls(lifted, target, maxiter=100 * len(atoms))[0]
    return weights / weights.sum()
