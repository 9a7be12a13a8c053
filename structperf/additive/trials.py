"""Fit one new pair or formula to a model's residuals, and find its Bayes factor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.backfit import PRIOR_VARIANCES, Backfit, Component
from structperf.additive.bases import LINE, PAIR, MarginalBasis, pair_basis, posterior, shape_basis
from structperf.additive.bins import Bins

# The variances at which a term is tried: from a faint effect to one of several log-odds.
_VARIANCES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
_MAX_STEP = 6.0  # in log-odds: a cell that moves so far has gone from unlikely to nearly sure
_SOFTMAX_LENGTHS = np.array([0.9, 0.65])
_LEADING = 12  # eigenfunctions, which stand for all of a shape's functions in a trial

Derivatives: TypeAlias = tuple[Floats, Floats]


class Trial(NamedTuple):
    """A new term, its log Bayes factor, and its changes to the intercepts and the scores.

    A formula also has ``steps`` in the weights of its columns' shapes, and each row's slot.
    """

    component: Component
    evidence: float
    intercept: Floats
    scores: Floats
    steps: Sequence[tuple[Component, Floats]] = ()
    slots: Indices | None = None

    def apply(self, model: Backfit) -> None:
        """Add the term to the model on which it was tried."""
        if self.slots is not None:
            model.rows = model.rows.extended(self.component.basis.bins[0], self.slots)
        model.components.append(self.component)
        model.intercept += self.intercept
        model.scores += self.scores
        for component, step in self.steps:
            component.weights += step


def try_pair(model: Backfit, a: MarginalBasis, b: MarginalBasis, derivatives: Derivatives) -> Trial:
    """Take a Newton step in a new pair, at the variance that has the most evidence."""
    rows, layout = model.rows, model.rows.layout([(a.bins.place, b.bins.place)])
    residuals, curvatures = (np.array([rows.sums(layout, v) for v in d]) for d in derivatives)
    pair = model.component(basis := pair_basis(a, b, curvatures.sum(axis=0)))
    hessians, means = map(np.array, zip(*map(basis.hessian, curvatures), strict=True))
    gradients = np.array([basis.totals(r) for r in residuals]) - residuals.sum(1)[:, None] * means
    pair.variances[PAIR], pair.weights, log_det = _best_step(hessians, gradients)
    intercept = -np.sum(means * pair.weights, axis=1)
    scores = model.part([pair]) + intercept[:, None]
    return _measured(model, Trial(pair, -log_det / 2, intercept, scores))


def try_formula(model: Backfit, bins: Bins, slots: Indices, derivatives: Derivatives) -> Trial:
    """Take a Newton step in a new formula's shape, together with those of its two columns.

    Most of a formula is often additive, and its evidence shows only once they give that part up.
    """
    new = model.component(shape_basis(bins))
    new.variances = PRIOR_VARIANCES / PRIOR_VARIANCES[LINE]
    shapes = [c for c in model.components if c.basis.places in [(j,) for j in bins.columns]]
    cells = [slots, *(model.rows.cells(shape.basis.places) for shape in shapes)]
    rotations, blocks, mean_h = [], [], derivatives[1].mean(axis=0)
    for term, own in zip([new, *shapes], cells, strict=True):
        rotations.append(term.eigenfunctions(np.bincount(own, mean_h, term.basis.cells.size))[1])
        rotations[-1] = rotations[-1][:, -_LEADING:]
        blocks.append((term.basis.functions @ rotations[-1])[own])
    Z, q, fits = np.hstack(blocks), blocks[0].shape[1], []
    for residual, h in zip(*derivatives, strict=True):
        means, rooted = h @ Z / h.sum(), Z * np.sqrt(h)[:, None]
        hessian = rooted.T @ rooted - h.sum() * np.outer(means, means)
        gradient = residual @ Z[:, :q] - residual.sum() * means[:q]
        # The shapes are eliminated: this is their best response to a step in the formula.
        response = -posterior(hessian[q:, q:], np.ones(len(hessian) - q))[0] @ hessian[q:, :q]
        fits.append((hessian[:q, :q] + hessian[:q, q:] @ response, gradient, response, means))
    hessians, gradients, responses, means = map(np.array, zip(*fits, strict=True))
    variance, step, log_det = _best_step(hessians, gradients)
    step = np.hstack([step, (responses @ step[..., None])[..., 0]])
    parts = np.split(step, np.cumsum([block.shape[1] for block in blocks[:-1]]), axis=1)
    new.weights, *moves = (part @ r.T for part, r in zip(parts, rotations, strict=True))
    new.variances *= variance
    intercept, steps = -np.sum(means * step, axis=1), list(zip(shapes, moves, strict=True))
    scores = step @ Z.T + intercept[:, None]
    return _measured(model, Trial(new, -log_det / 2, intercept, scores, steps, slots))


def evidence_by_variance(gradient: Floats, curvature: Floats) -> Floats:
    """Return the log Bayes factor of uncorrelated functions (last axis) at each variance."""
    v = _VARIANCES.reshape(-1, *[1] * gradient.ndim)
    return np.sum(v * gradient**2 / (1 + v * curvature) - np.log1p(v * curvature), axis=-1) / 2


def _best_step(hessians: Floats, gradients: Floats) -> tuple[float, Floats, float]:
    """Return the prior variance with the most evidence, each output's step, and the log det."""
    values, rotations = np.linalg.eigh(hessians)
    values, gradients = np.maximum(values, 0), (gradients[:, None] @ rotations)[:, 0]
    variance = _VARIANCES[evidence_by_variance(gradients, values).sum(axis=1).argmax()]
    steps = rotations @ (gradients / (values + 1 / variance))[..., None]
    return variance, steps[..., 0], float(np.log1p(variance * values).sum())


def _measured(model: Backfit, trial: Trial) -> Trial:
    """Return a trial with its step capped, and its gain in log posterior added to its evidence.

    The gain is measured, as its quadratic estimate is far too high where a rare row is a surprise.
    """
    new, length = trial.component, min(1.0, _MAX_STEP / (np.abs(trial.scores).max() or 1.0))
    moves, loss = [(new, new.weights), *trial.steps], model.likelihood.loss
    penalty = sum(np.sum(step**2 / term.prior) / 2 for term, step in moves)
    # Each class's step takes the others as fixed, so together they overshoot, by up to twice.
    lengths = length * (_SOFTMAX_LENGTHS if model.likelihood.exclusive else np.ones(1))
    objectives = [loss(model.scores + t * trial.scores) + t**2 * penalty for t in lengths]
    length = lengths[np.argmin(objectives)]
    new.weights *= length
    steps, scores = [(term, length * step) for term, step in trial.steps], length * trial.scores
    evidence = float(trial.evidence + loss(model.scores) - min(objectives))
    return Trial(new, evidence, length * trial.intercept, scores, steps, trial.slots)
