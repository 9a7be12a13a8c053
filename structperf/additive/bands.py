"""Standard errors of the terms' values, from the Laplace approximation to their posterior.

Each term is written in the eigenfunctions of its Hessian. Those that the data determine best get
their joint covariance, so that correlated columns widen each other's bands. The rest are mostly
prior, and are taken as independent. Under weights or subjects, each term's variance is then scaled
by the ratio of the sandwich estimate to the model's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.backfit import Backfit, Component
from structperf.additive.bases import ManyLevels, posterior
from structperf.decisions.evidence import variance
from structperf.losses.target import Target

# The joint covariance costs rows × functions², once for each output.
_MAX_JOINT, _MAX_JOINT_OF_MANY_OUTPUTS, _MAX_ROWS = 256, 96, 1 << 13
_MIN_EIGENVALUE = 0.5  # against the prior's 1
# The smoothness is itself an estimate, so the bands allow for terms this much rougher.
_PRIOR_FACTOR = 2.0
_MIN_SUBJECTS = 200  # in a sample of the rows


def term_variances(
    model: Backfit, target: Target, shares: Sequence[Floats], evidence_ratio: float = 1.0
) -> list[Floats]:
    """Return the variance of each term's values (cells × outputs), less its mean by ``shares``.

    All the rows hold ``evidence_ratio`` times the evidence of the model's own.
    """
    terms, layout, n_outputs = model.components, model.layout, model.intercept.size
    scale = evidence_ratio
    if model.likelihood.exclusive:  # a softmax pins each class against the others' mean
        scale *= (n_outputs / (n_outputs - 1)) ** 2
    sums = scale * np.array([model.rows.sums(layout, h) for h in model.curvatures()])
    by_term = [sums[:, start:stop] for *_, start, stop in layout]
    dense = {
        t: _Eigenfunctions(term, by_term[t])
        for t, term in enumerate(terms)
        if not isinstance(term.basis, ManyLevels)
    }
    values = np.concatenate([np.empty(0), *(one.values for one in dense.values())])
    most = _MAX_JOINT if n_outputs == 1 else _MAX_JOINT_OF_MANY_OUTPUTS
    least = max(np.sort(values)[-most - 1 :][0] if values.size > most else 0, _MIN_EIGENVALUE)
    rows = _sample(target, model.likelihood.weight)
    part, binned, blocks = target.take(rows), model.rows.take(rows), [np.empty((rows.size, 0))]
    for t, one in dense.items():
        one.is_joint = one.values > least
        cells = terms[t].basis.cells[binned.cells(terms[t].basis.places)]
        blocks.append(one.functions[:, one.is_joint][cells])
    Z, ends = np.hstack(blocks), np.cumsum([block.shape[1] for block in blocks])
    found = [np.empty((share.size, n_outputs)) for share in shares]
    derivatives = model.likelihood.take(rows).derivatives(model.scores[:, rows])
    for k, (residual, h) in enumerate(zip(*derivatives, strict=True)):
        exact = [one.diagonal[k, one.is_joint] for one in dense.values()]
        covariance, sandwich, plain = _joint(Z, np.concatenate([[], *exact]), residual, h, part)
        for (t, one), own in zip(dense.items(), map(slice, ends[:-1], ends[1:]), strict=True):
            ratio = (sandwich[own].sum() + 1e-12) / (plain[own].sum() + 1e-12)
            found[t][:, k] = one.variances(k, covariance[own, own], ratio, shares[t])
        for t in set(range(len(terms))) - set(dense):
            found[t][:, k] = _level_variances(terms[t], by_term[t][k])
    return found


class _Eigenfunctions:
    """A term's functions, with a prior variance of 1 and their curvature for each output."""

    def __init__(self, term: Component, sums: Floats) -> None:
        term = replace(term, variances=_PRIOR_FACTOR * term.variances)
        self.values, rotation = term.eigenfunctions(sums.mean(axis=0))
        self.functions = term.basis.functions @ rotation
        h = np.array([term.basis.gathered(own) for own in sums])
        centred = h @ self.functions**2 - (h @ self.functions) ** 2 / h.sum(axis=1, keepdims=True)
        self.diagonal, self.is_joint = np.maximum(centred, 0), self.values > 0

    def variances(self, k: int, covariance: Floats, ratio: float, share: Floats) -> Floats:
        """``ratio`` scales the part of each weight's variance that comes from the data."""
        diagonal, joint = self.diagonal[k], self.is_joint
        functions = self.functions - share @ self.functions
        functions *= np.sqrt((1 + ratio * diagonal) / (1 + diagonal))
        together = np.sum(functions[:, joint] @ covariance * functions[:, joint], axis=1)
        return np.asarray(together + functions[:, ~joint] ** 2 @ (1 / (1 + diagonal[~joint])))


def _joint(
    Z: Floats, diagonal: Floats, residual: Floats, h: Floats, target: Target
) -> tuple[Floats, Floats, Floats]:
    """Return the weights' covariance, and their variances by the sandwich and by the model.

    The rows ``Z`` give the correlations in the Hessian, whose ``diagonal`` is known. The variances
    are in units of each weight's curvature, and are 0 for plain rows.
    """
    if not diagonal.size:
        return np.empty((0, 0)), diagonal, diagonal
    Z = Z - h @ Z / h.sum()
    rooted = Z * np.sqrt(h)[:, None]
    hessian = rooted.T @ rooted
    scale = np.sqrt(diagonal / (hessian.diagonal() + 1e-9 * h.sum()))
    hessian *= np.outer(scale, scale)
    np.fill_diagonal(hessian, diagonal)
    covariance = posterior(hessian, np.ones(diagonal.size))[0]
    if target.subjects is None and target.weight is None:
        return covariance, 0 * diagonal, 0 * diagonal
    influence = Z @ (scale[:, None] * covariance * np.sqrt(diagonal))
    sandwich = variance(target, influence * (residual / target.weight_or_ones)[:, None])
    return covariance, sandwich, h @ influence**2


def _level_variances(term: Component, sums: Floats) -> Floats:
    """Each pooled or unseen level also has an effect of its own, of which nothing is known."""
    own = term.basis.newton(sums, np.zeros(term.prior.size), term.prior).variances
    variances = np.asarray(term.basis.functions @ own)
    variances[-2] += term.prior[0]
    return variances


def _sample(target: Target, weight: Floats) -> Indices:
    """Return evenly spaced rows that count, or subjects with all their rows."""
    rows = np.flatnonzero(weight)
    step = -(-rows.size // _MAX_ROWS)
    if target.subjects is None:
        return rows[::step]
    codes = np.unique(target.subjects[rows], return_inverse=True)[1]
    return rows[codes % max(min(step, codes.max() // _MIN_SUBJECTS), 1) == 0]
