"""The log-losses of K classes and of L labels, from whose minimum their models start."""

from __future__ import annotations

import numpy as np
import scipy

from structperf._typing import Floats
from structperf.losses.indicators import marked, totals
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target

# The log-odds of an output that no row has. Its probability is then below rounding.
NEVER = -30.0


class LogLoss(Objective):
    """A weighted sum of log-losses over the rows. Calling it overwrites the scores.

    Attributes
    ----------
    constants : ndarray
        The best constant score of each output.
    curvatures : ndarray
        Each output's Σ p(1 − p), roughly: half of what it is at the constants.
    """

    constants: Floats
    curvatures: Floats

    def _set_masses(self, own: Floats, other: Floats) -> None:
        """Take the weight of the rows that have each output, and of the rest."""
        total = own + other
        self.curvatures = 0.5 * np.maximum(own * (other / total), 1e-6 * total)


class SoftmaxLoss(LogLoss):
    """The log-loss of a softmax, with class weights that are scaled to a mean of 1 a row."""

    def __init__(self, target: Target, class_weight: Floats) -> None:
        super().__init__(target)
        self.true = np.arange(target.y.size), target.y
        weight = target.evidence
        self.weight = weight * class_weight[target.y]
        self.weight *= weight.sum() / self.weight.sum()
        mass = np.bincount(target.y, self.weight, target.n_classes).astype(np.float64)
        self.constants = np.log(np.maximum(mass / mass.sum(), np.exp(NEVER)))
        self._set_masses(mass, mass.sum() - mass)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        scores -= scores.max(axis=1, keepdims=True)
        own = scores[self.true]
        total = np.exp(scores, out=scores).sum(axis=1)
        scores *= (self.weight / total)[:, None]
        scores[self.true] -= self.weight
        return float(self.weight @ (np.log(total) - own)), scores


class SigmoidLoss(LogLoss):
    """The log-loss of each label, in which its true rows count ``true_weight`` times."""

    def __init__(self, target: Target, true_weight: Floats) -> None:
        super().__init__(target)
        self.true = rows, labels = marked(target.y)
        self.weight = np.ones(target.y.shape[0]) if target.weight is None else target.weight
        self.true_weight = true_weight[labels] * self.weight[rows]
        sizes = totals(target.y, self.weight)
        own, other = true_weight * sizes, np.maximum(self.weight.sum() - sizes, 0)
        floor = np.exp(NEVER) * (own + other)
        self.constants = np.log(np.maximum(own, floor) / np.maximum(other, floor))
        self._set_masses(own, other)

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        own = scores[self.true]
        scores[self.true] = -700.0  # which adds nothing as a false row
        value = float(self.true_weight @ np.logaddexp(0, -own))
        if scores.max() > 700:  # exp overflows at 710, and the loss is straight long before
            value += float((self.weight @ np.maximum(scores - 700, 0)).sum())
            np.minimum(scores, 700, out=scores)
        odds = np.exp(scores, out=scores)
        total = odds + 1
        odds /= total
        value += float((self.weight @ np.log(total, out=total)).sum())
        if self.target.weight is not None:
            odds *= self.weight[:, None]
        odds[self.true] = -self.true_weight * scipy.special.expit(-own)
        return value, odds
