"""Fit the terms for log-loss by backfitting, and learn their smoothness along the way.

Each variance is moved to where the marginal likelihood is flat (MacKay's update): the squared
weights of its family over the degrees of freedom that they use. It is shrunk towards the same
ratio over all terms, so that a term with little evidence is as smooth as the others. Each small
step has a variance too, which is shrunk towards its shape's in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.additive.bases import FAMILIES, STEPS, Basis, Newton
from structperf.additive.bins import Bins
from structperf.additive.likelihood import Likelihood
from structperf.additive.rows import BinnedRows

# What each family's variance is taken to be before any data is seen, in squared log-odds: a line
# matters most, and the finer a family, the less.
PRIOR_VARIANCES = np.array([0.3, 0.05, 0.05, 0.01, 0.2, 0.2, 0.05])
# The degrees of freedom that this guess counts for among all terms, and all terms for in each.
_PRIOR_DOF, _SHARED_DOF = 1.0, 1.0
# And those that a shape's steps count for in each one. It gives their prior the tails of Student's
# t, so that one sharp step does not make the rest of the shape rough.
_STEP_DOF = 2.0
_MIN_GAIN = 0.3  # in log-likelihood, where 0.5 is what one useless parameter gains


@dataclass(eq=False)
class Component:
    """A term being fitted.

    Attributes
    ----------
    weights : ndarray of shape (outputs, functions)
    variances : ndarray
        The prior variance of each family.
    factors : ndarray or float
        How many times that variance each function has.
    gain, evidence : float
        As of the last sweep, the log-likelihood that new rows would lose without the term, and its
        log Bayes factor. Both take the other terms as fixed.
    best_evidence : float
        The largest part of that evidence that is of one output.
    """

    basis: Basis
    weights: Floats
    variances: Floats
    factors: Floats | float = 1.0
    gain: float = 0.0
    evidence: float = 0.0
    best_evidence: float = 0.0

    @property
    def prior(self) -> Floats:
        """The variance of each weight."""
        return self.variances[self.basis.family] * self.factors

    def tables(self) -> Floats:
        """Return its values, of shape (the kernel's cells, outputs)."""
        return self.basis.table(self.weights.T)

    def eigenfunctions(self, h: Array) -> tuple[Floats, Floats]:
        """Return the Hessian's eigenvalues against the prior, ascending, and its eigenvectors.

        As weights of the functions, these are independent with variance 1 under the prior.
        """
        scale = np.sqrt(self.prior)
        values, rotation = np.linalg.eigh(self.basis.hessian(h)[0] * np.outer(scale, scale))
        return values, scale[:, None] * rotation


def _shrink_variance(
    prior: Floats | float, prior_dof: float, sum_squares: Floats, dof: Floats
) -> Floats:
    return (sum_squares + prior_dof * prior) / (dof + prior_dof)


class Backfit:
    """An additive model of the log-odds, improved by one :meth:`sweep` at a time."""

    def __init__(self, rows: BinnedRows, likelihood: Likelihood) -> None:
        self.rows, self.likelihood = rows, likelihood
        self.components: list[Component] = []
        self.intercept = likelihood.intercept()
        self.scores = np.repeat(self.intercept[:, None], len(rows), axis=1)
        self.variances = PRIOR_VARIANCES

    @property
    def layout(self) -> Indices:
        return self.rows.layout([component.basis.places for component in self.components])

    @property
    def bins(self) -> list[Bins]:
        """The bins of the columns and formulas that the terms read."""
        return list({b.place: b for term in self.components for b in term.basis.bins}.values())

    def component(self, basis: Basis) -> Component:
        """Return a term of these functions that is 0, and as smooth as the others."""
        weights = np.zeros((self.intercept.size, basis.family.size))
        return Component(basis, weights, self.variances.copy())

    def on(self, rows: BinnedRows, likelihood: Likelihood) -> Backfit:
        """Return these terms on other rows, with the intercepts that suit those."""
        model = Backfit(rows, likelihood)
        model.components, model.variances = self.components, self.variances
        model.intercept += self.intercept - self.likelihood.intercept()
        model.scores = model.part(self.components) + model.intercept[:, None]
        return model

    def part(self, components: list[Component]) -> Floats:
        """Return what some terms add to the scores."""
        layout = self.rows.layout([component.basis.places for component in components])
        tables = np.vstack([np.empty((0, self.intercept.size)), *(c.tables() for c in components)])
        return np.array([self.rows.read(layout, table) for table in np.ascontiguousarray(tables.T)])

    def remove(self, components: list[Component]) -> None:
        """Take some terms out, and leave their means in the intercept."""
        if components:
            part = self.part(components)
            means = np.average(part, axis=1, weights=self.likelihood.weight)
            self.scores -= part - means[:, None]
            self.intercept += means
            self.components = [one for one in self.components if one not in components]

    def derivatives(self) -> tuple[Floats, Floats]:
        """Return the residuals and the curvatures, each of shape (outputs, rows)."""
        return self.likelihood.derivatives(self.scores)

    def curvatures(self) -> Iterator[Floats]:
        """Yield the rows' curvatures for one output at a time."""
        for k, log_odds in enumerate(self.likelihood.log_odds_in_turn(self.scores)):
            yield self.likelihood.derivatives(log_odds, k)[1]

    def converge(self, max_sweeps: int) -> None:
        """Sweep until little more is gained."""
        for _ in range(max_sweeps):
            if self.components and self.sweep() < _MIN_GAIN:
                break

    def sweep(self) -> float:
        """Take a Newton step in each term for each output, then update the variances."""
        dof = [np.zeros(component.basis.family.size) for component in self.components]
        for component in self.components:
            component.gain, component.evidence, component.best_evidence = 0.0, 0.0, -np.inf
        self.scores += self.likelihood.query_shifts(self.scores)
        each_output = enumerate(self.likelihood.log_odds_in_turn(self.scores))
        gain = sum(self._improve(k, log_odds, dof) for k, log_odds in each_output)
        self._update_variances(dof)
        return gain

    def _update_variances(self, dof: list[Floats]) -> None:
        """``dof`` is, for each term, the degrees of freedom that each function uses."""
        by_family = np.empty((len(self.components), 2, len(FAMILIES)))
        for term, used, sums in zip(self.components, dof, by_family, strict=True):
            family, squares = term.basis.family, np.sum(term.weights**2, axis=0)
            own = _shrink_variance(1.0, _STEP_DOF, squares / term.variances[family], used)
            term.factors = np.where(family == STEPS, own, 1.0)
            squares /= term.factors
            sums[:] = [np.bincount(family, v, len(FAMILIES)) for v in (squares, used)]
        self.variances = _shrink_variance(PRIOR_VARIANCES, _PRIOR_DOF, *by_family.sum(axis=0))
        for term, sums in zip(self.components, by_family, strict=True):
            term.variances = _shrink_variance(self.variances, _SHARED_DOF, *sums)

    def _improve(self, k: int, log_odds: Floats, dof: list[Floats]) -> float:
        rows, terms, layout = self.rows, self.components, self.layout
        residual, h = self.likelihood.derivatives(log_odds, k)
        curvatures = rows.sums(layout, h)
        by_cell = [curvatures[start:stop] for *_, start, stop in layout]
        shift = residual.sum() / h.sum()
        change = np.full(h.size, shift)
        residual -= shift * h
        found: list[Newton] = []
        for term, line, own_h in zip(terms, layout, by_cell, strict=True):
            basis, prior = term.basis, term.prior
            alone = np.array([[line[0], line[1], 0, own_h.size]])
            gradient = basis.totals(rows.sums(alone, residual)) - term.weights[k] / prior
            found.append(basis.newton(own_h, gradient, prior))
            step, means, *_ = found[-1]
            moved = rows.read(alone, basis.table(step) - means @ step)
            change += moved
            moved *= h
            residual -= moved
            shift -= means @ step

        length, gain = self._step_length(k, log_odds, change, [newton.step for newton in found])
        self.scores[k] += length * change
        self.intercept[k] += length * shift
        for term, newton, own_h, used in zip(terms, found, by_cell, dof, strict=True):
            weights, prior = term.weights[k], term.prior
            weights += length * newton.step
            used += 1 - newton.variances / prior
            signal = own_h @ (term.basis.table(weights) - newton.means @ weights) ** 2
            term.gain += signal / 2
            evidence = (signal + weights**2 @ (1 / prior) - newton.log_det) / 2
            term.evidence += evidence
            term.best_evidence = max(term.best_evidence, evidence)
        return gain

    def _step_length(
        self, k: int, log_odds: Floats, change: Floats, steps: list[Floats]
    ) -> tuple[float, float]:
        """Halve the step while that helps: for a rare class, Newton's first ones overshoot."""
        prior = np.concatenate([term.prior for term in self.components])
        weights = np.concatenate([term.weights[k] for term in self.components])
        step = np.concatenate(steps)

        def objective(length: float) -> float:
            loss = self.likelihood.loss_of_output(log_odds + length * change, k)
            return float(loss + np.sum((weights + length * step) ** 2 / prior) / 2)

        start, length, best = objective(0.0), 1.0, objective(1.0)
        while length > 1e-6 and ((half := objective(length / 2)) < best or best > start):
            length, best = length / 2, half
        return length, start - best
