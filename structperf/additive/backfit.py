"""Fit the terms for log-loss one at a time, and learn their smoothness along the way.

Each variance is moved to where the marginal likelihood is flat (MacKay's update): the squared
weights of its family over the degrees of freedom that they use. It is drawn towards the same
ratio over all terms, so that a term with little evidence is as smooth as the others. Each small
step has a variance too, which is drawn towards its shape's in the same way.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from structperf._typing import Bools, Floats
from structperf.additive.bases import FAMILIES, STEPS, Basis
from structperf.additive.likelihood import Likelihood
from structperf.additive.rows import BinnedRows

# What each family's variance is taken to be before any data is seen, in squared log-odds: a line
# matters most, and the finer a family, the less.
_FIRST_VARIANCES = np.array([0.3, 0.05, 0.05, 0.01, 0.2, 0.05])
# The degrees of freedom that this guess counts for among all terms, and all terms for in each.
_FIRST_FREEDOM, _SHARED_FREEDOM = 1.0, 1.0
# And those that a shape's steps count for in each one. It gives their prior the tails of Student's
# t, so that one sharp step does not make the rest of the shape rough.
_STEP_FREEDOM = 2.0
_LITTLE_GAIN = 0.3  # in log-likelihood, where 0.5 is what one useless parameter gains


@dataclass(eq=False)
class Draft:
    """A term being fitted: its weights (outputs × functions), and each family's variance.

    ``factors`` says how many times that variance each function has.
    """

    basis: Basis
    weights: Floats
    variances: Floats
    factors: Floats | float = 1.0

    @property
    def prior(self) -> Floats:
        """The variance of each weight."""
        return self.variances[self.basis.family] * self.factors


def posterior(curvature: Floats, prior: Floats) -> Floats:
    """Return the covariance of weights with this prior variance, given the data's curvature."""
    root = np.sqrt(prior)
    scale = np.outer(root, root)
    precision = curvature * scale
    precision.flat[:: root.size + 1] += 1
    factor = lapack.dtrtri(lapack.dpotrf(precision, overwrite_a=True)[0], overwrite_c=True)[0]
    return factor @ factor.T * scale


def _drawn_towards(guess: Floats | float, trust: float, squares: Floats, freedom: Floats) -> Floats:
    return (squares + trust * guess) / (freedom + trust)


class Backfit:
    """An additive model of the log-odds, improved by one :meth:`sweep` at a time."""

    def __init__(self, rows: BinnedRows, likelihood: Likelihood) -> None:
        self.rows, self.likelihood = rows, likelihood
        self.drafts: list[Draft] = []
        self.intercept = likelihood.intercept()
        self.scores = np.repeat(self.intercept[:, None], len(rows), axis=1)
        self.variances = _FIRST_VARIANCES

    def draft(self, basis: Basis) -> Draft:
        """Return a term of these functions that is 0, and as smooth as the others."""
        weights = np.zeros((self.intercept.size, basis.family.size))
        return Draft(basis, weights, self.variances.copy())

    def on(self, rows: BinnedRows, likelihood: Likelihood) -> Backfit:
        """Return these terms on other rows, with the intercepts that suit those."""
        model = Backfit(rows, likelihood)
        model.drafts, layout = self.drafts, rows.layout([d.basis.columns for d in self.drafts])
        model.intercept += self.intercept - self.likelihood.intercept()
        for k, scores in enumerate(model.scores):
            tables = [np.empty(0), *(d.basis.table(d.weights[k]) for d in self.drafts)]
            scores[:] = rows.read(layout, np.concatenate(tables)) + model.intercept[k]
        return model

    def mean_curvature(self) -> Floats:
        """Return each row's curvature, averaged over the outputs."""
        n_outputs = self.intercept.size
        total = sum(self.likelihood.slopes(self.scores, k)[1] for k in range(n_outputs))
        return np.asarray(total) / n_outputs

    def slopes(self, among: Bools | None = None) -> list[tuple[Floats, Floats]]:
        """Return each output's residuals and curvatures; 0 outside the rows ``among``."""
        slopes = [self.likelihood.slopes(self.scores, k) for k in range(self.intercept.size)]
        return slopes if among is None else [(among * r, among * h) for r, h in slopes]

    def converge(self, most_sweeps: int) -> None:
        """Sweep until little more is gained."""
        for _ in range(most_sweeps):
            if self.drafts and self.sweep() < _LITTLE_GAIN:
                break

    def sweep(self) -> float:
        """Take a Newton step in each term for each output, then update the variances."""
        freedom = [np.zeros(draft.basis.family.size) for draft in self.drafts]
        self.scores += self.likelihood.group_shifts(self.scores)
        gain = sum(self._improve(k, freedom) for k in range(self.intercept.size))
        self._update_variances(freedom)
        return gain

    def _update_variances(self, freedom: list[Floats]) -> None:
        """``freedom`` is, for each term, the degrees of freedom that each function uses."""
        by_family = np.empty((len(self.drafts), 2, len(FAMILIES)))
        for draft, used, sums in zip(self.drafts, freedom, by_family, strict=True):
            family, squares = draft.basis.family, np.sum(draft.weights**2, axis=0)
            own = _drawn_towards(1.0, _STEP_FREEDOM, squares / draft.variances[family], used)
            draft.factors = np.where(family == STEPS, own, 1.0)
            squares /= draft.factors
            sums[:] = [np.bincount(family, v, len(FAMILIES)) for v in (squares, used)]
        self.variances = _drawn_towards(_FIRST_VARIANCES, _FIRST_FREEDOM, *by_family.sum(axis=0))
        for draft, sums in zip(self.drafts, by_family, strict=True):
            draft.variances = _drawn_towards(self.variances, _SHARED_FREEDOM, *sums)

    def _improve(self, k: int, freedom: list[Floats]) -> float:
        rows, drafts = self.rows, self.drafts
        residual, h = self.likelihood.slopes(self.scores, k)
        layout = rows.layout([draft.basis.columns for draft in drafts])
        curvatures = rows.sums(layout, h)
        shift = residual.sum() / h.sum()
        change = np.full(h.size, shift)
        residual -= shift * h
        steps, covariances = [], []
        for draft, line in zip(drafts, layout, strict=True):
            basis, weights, prior = draft.basis, draft.weights[k], draft.prior
            alone = np.array([[line[0], line[1], 0, line[3] - line[2]]])
            curvature, means = basis.curvature(curvatures[line[2] : line[3]])
            covariance = posterior(curvature, prior)
            step = covariance @ (basis.totals(rows.sums(alone, residual)) - weights / prior)
            moved = rows.read(alone, basis.table(step) - means @ step)
            change += moved
            moved *= h
            residual -= moved
            shift -= means @ step
            steps.append(step)
            covariances.append(covariance.diagonal())

        length, gain = self._step_length(k, change, steps)
        self.scores[k] += length * change
        self.intercept[k] += length * shift
        for t, draft in enumerate(drafts):
            draft.weights[k] += length * steps[t]
            freedom[t] += 1 - covariances[t] / draft.prior
        return gain

    def _step_length(self, k: int, change: Floats, steps: list[Floats]) -> tuple[float, float]:
        """Halve the step while that helps: for a rare class, Newton's first ones overshoot."""
        prior = np.concatenate([draft.prior for draft in self.drafts])
        weights = np.concatenate([draft.weights[k] for draft in self.drafts])
        step = np.concatenate(steps)
        along = self.likelihood.along(self.scores, k)

        def objective(length: float) -> float:
            return along(length * change) + np.sum((weights + length * step) ** 2 / prior) / 2

        start, length, best = objective(0.0), 1.0, objective(1.0)
        while length > 1e-6 and ((half := objective(length / 2)) < best or best > start):
            length, best = length / 2, half
        return length, start - best
