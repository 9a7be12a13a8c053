"""The card of least log-loss, by best-subset least squares within Newton's method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from structperf._typing import Floats
from structperf.scorecard.conditions import Card, Space
from structperf.scorecard.subsets import SubsetSearch

_RIDGE = 0.5  # a condition's log-odds have the prior variance 2
_MAX_ROUNDS, _MAX_NEWTON_STEPS = 4, 25
_SETTLED = 0.05  # in nats


class LogisticCard(NamedTuple):
    """A card whose values are log-odds, at the minimum of the penalised log-loss."""

    card: Card
    intercept: float
    log_odds: Floats
    loss: float
    hessian: Floats  # of the values, with the intercept at its best


@dataclass(frozen=True, eq=False)
class CardLikelihood:
    """The log-loss of cards on weighted rows whose ``targets`` are from 0 to 1.

    Each condition pays ``price``. A group of categories also pays ``choice_price`` for each nat
    that it takes to say which they are.
    """

    space: Space
    targets: Floats
    weight: Floats
    price: float = 0.0
    choice_price: float = 0.0

    def search(self, start: Card | None = None) -> LogisticCard:
        """Return the best card found."""
        best = self.refit(start or Card())
        for _ in range(_MAX_ROUNDS):
            residual, h = self.derivatives(best.log_odds)
            pool, space = self.space.pool(best.card, residual, h), self.space
            if not len(pool.conditions):
                break
            search = SubsetSearch(
                *(pool.candidates, space.cells.codes, h, h * best.log_odds + residual, _RIDGE),
                *(self.price, self.choice_price * space.choices(pool.conditions), space.n_cells),
            )
            chosen, values = search.search(pool.start, thorough=len(best.card) > 0)
            if set(chosen) == set(pool.start):
                break
            found = self.refit(pool.conditions[chosen].with_values(values))
            if found.loss > best.loss - _SETTLED:
                return found if found.loss < best.loss - 1e-6 else best
            best = found
        return best

    def refit(self, card: Card) -> LogisticCard:
        """Return these conditions with their best values, by damped Newton steps from theirs."""
        X, weight, values = card.indicators(self.space.cells), self.weight, card.values
        rate = np.clip(weight @ self.targets / weight.sum(), 1e-12, 1 - 1e-12)
        log_odds = X @ values
        log_odds += np.log(rate / (1 - rate)) - weight @ log_odds / weight.sum()
        loss = self._loss(log_odds, values)
        for _ in range(_MAX_NEWTON_STEPS):
            residual, h = self.derivatives(log_odds)
            means, scaled = h @ X / h.sum(), X * np.sqrt(h)[:, None]
            hessian = scaled.T @ scaled - h.sum() * np.outer(means, means)
            hessian += _RIDGE * np.eye(len(card))
            slope = residual @ X - residual.sum() * means - _RIDGE * values
            step, shift = np.linalg.solve(hessian, slope), residual.sum() / h.sum()
            move, gain = X @ step + shift - means @ step, slope @ step + shift * residual.sum()
            for size in 0.5 ** np.arange(30):
                if (lower := self._loss(log_odds + size * move, values + size * step)) <= loss:
                    values, log_odds, loss = values + size * step, log_odds + size * move, lower
                    break
            if gain < 1:  # convergence is quadratic, so the next step would gain far less
                break
        loss += self.price * len(card) + self.choice_price * self.space.choices(card).sum()
        intercept = float(log_odds[0] - X[0] @ values)
        return LogisticCard(card.with_values(values), intercept, log_odds, loss, hessian)

    def derivatives(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """Return the loss's negated first derivatives by the rows' log-odds, and its second."""
        p = expit(log_odds)
        return self.weight * (self.targets - p), self.weight * np.maximum(p * (1 - p), 1e-10)

    def _loss(self, log_odds: Floats, values: Floats) -> float:
        return log_loss(self.targets, log_odds, self.weight) + _RIDGE * float(values @ values) / 2


def log_loss(targets: Floats, log_odds: Floats, weight: Floats) -> float:
    """Return the weighted sum of the rows' cross-entropies."""
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return float(weight @ (softplus - targets * log_odds))
