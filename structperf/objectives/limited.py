"""A decision under limits as a smooth objective: an augmented Lagrangian on soft counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from structperf._typing import Floats
from structperf.constraints import Constraint
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.counts import CountObjective
from structperf.losses.target import Target

# how far each row is flagged -> Δ, and its derivatives by that
FlagLoss: TypeAlias = Callable[[Floats], tuple[float, Floats]]

# The first weight of a squared excess, when both it and Δ are counted in the measure's rows. An
# excess of 0.05 then prices the limit as high as the measure.
_STIFFNESS = 20.0
_STEP = 1e-5  # of the central differences, as a share of a group's rows


class LimitedObjective(Objective):
    """Δ of the rows whose margin is above 0, plus what it costs to break the limits.

    A row is flagged by the sigmoid of its margin. Soft counts differ from hard ones, so
    :meth:`update` carries the difference over, and the prices follow the hard counts.

    Parameters
    ----------
    loss : callable
        Takes how far each row is flagged, and returns Δ and its derivatives by that.
    rows_per_unit : float
        About how many more rows must be got right for Δ to fall by 1.
    """

    def __init__(
        self, target: Target, loss: FlagLoss, rows_per_unit: float, limits: Sequence[Constraint]
    ) -> None:
        super().__init__(target)
        self.loss, self._rows_per_unit = loss, rows_per_unit
        group = np.zeros(target.y.size, np.intp) if target.groups is None else target.groups
        self.cell = 2 * group + ~target.y
        self.sizes = np.bincount(self.cell, target.weight, 2 * group.max() + 2).reshape(-1, 2)
        self.prices = [_Price(limit, self.sizes) for limit in limits]

    @property
    def rows_per_unit(self) -> float:
        return self._rows_per_unit

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        flagged = expit(scores)
        value, gradient = self.loss(flagged)
        if self.prices:
            counts, by_count = self._counts(flagged), np.zeros(self.sizes.shape)
            for price in self.prices:
                cost, slopes = price(counts)
                value, by_count = value + cost, by_count + slopes
            by_row = by_count.ravel()[self.cell]
            weight = self.target.weight
            gradient = gradient + (by_row if weight is None else by_row * weight)
        return value, gradient * flagged * (1 - flagged)

    def update(self, margins: Floats, reprice: bool = True) -> float:
        """Follow the hard counts at these margins; return how far the limits are from settled.

        That is 0 where every limit holds and only those that bind have a price.
        """
        soft, hard = self._counts(expit(margins)), self._counts(margins > 0)
        each = [price.update(soft, hard, self.rows_per_unit, reprice) for price in self.prices]
        return max(each, default=0.0)

    def _counts(self, flagged: Floats) -> Floats:
        """Return tp and fp of each group."""
        weight = flagged if self.target.weight is None else flagged * self.target.weight
        return np.bincount(self.cell, weight, self.sizes.size).reshape(-1, 2)


class _Price:
    """One limit's term: Σ (max(0, multiplier + stiffness·excess)²) / (2·stiffness)."""

    def __init__(self, limit: Constraint, sizes: Floats) -> None:
        self.limit = limit
        self.sizes = sizes if limit.needs_groups else sizes.sum(axis=0, keepdims=True)
        self.index, self.signs, self.bound = limit.pieces(len(self.sizes))
        self.multipliers, self.correction = np.zeros((2, len(self.index)))
        self.unit, self.stiffness, self.last = np.ones(len(self.index)), _STIFFNESS, np.inf

    def __call__(self, counts: Floats) -> tuple[float, Floats]:
        """Return the term, and its derivatives by each group's tp and fp."""
        excess, slopes = self._excess(counts)
        price = self.multipliers + self.stiffness * (excess + self.correction) / self.unit
        np.maximum(price, 0, out=price)
        by_piece = np.outer(price / self.unit, self.signs)
        by_rate = np.bincount(self.index.ravel(), by_piece.ravel(), len(slopes))
        return float(price @ price) / (2 * self.stiffness), by_rate[:, None] * slopes

    def update(self, soft: Floats, hard: Floats, rows: float, reprice: bool) -> float:
        (excess, slopes), counted = self._excess(soft), self._excess(hard)[0]
        self.correction = counted - excess
        if not reprice:
            # An excess is counted in the rows that it takes to remove, like Δ. A small group's
            # rate moves further than that, but never by more than 1.
            moved = rows * np.abs(slopes).mean(axis=1)[self.index].sum(axis=1)
            self.unit = np.where(moved > 0, np.minimum(moved, max(1, abs(self.bound))), 1.0)
        step = np.maximum(counted / self.unit, -self.multipliers / self.stiffness)
        unsettled = float(np.abs(step).max())
        if reprice:
            self.multipliers = self.multipliers + self.stiffness * step
            self.stiffness *= 2 if unsettled > self.last / 2 else 1
        self.last = unsettled
        return unsettled

    def _excess(self, counts: Floats) -> tuple[Floats, Floats]:
        """Return the pieces, and the derivatives of each rate by its own tp and fp."""
        counts = counts if self.limit.needs_groups else counts.sum(axis=0, keepdims=True)
        moves = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])[:, None]
        step = _STEP * (counts.sum(axis=1, keepdims=True) + _STEP * self.sizes)
        moved = np.clip(counts + moves * step, 0, self.sizes)
        rates = self.limit.rates(np.concatenate([moved, self.sizes - moved], axis=2))
        spans = np.transpose([(moved[1] - moved[2])[:, 0], (moved[3] - moved[4])[:, 1]])
        rises = np.nan_to_num(rates[1::2] - rates[2::2]).T
        slopes = rises / np.where(spans > 0, spans, np.inf)
        return np.nan_to_num(rates[0][self.index] @ self.signs) - self.bound, slopes


def counted_loss(objective: CountObjective) -> FlagLoss:
    """Return a confusion measure's Δ as a function of how far each row is flagged."""
    y, weight = objective.target.y, objective.target.weight
    by_class = np.array([y, ~y]) * (1.0 if weight is None else weight)

    def loss(flagged: Floats) -> tuple[float, Floats]:
        value, slopes = objective.from_sums(by_class @ flagged)
        return value, slopes @ by_class

    return loss


def missed_money(earned: Floats) -> FlagLoss:
    """Return the share of the most that could be earned that is missed."""
    slopes = -earned / earned[earned > 0].sum()
    return lambda flagged: (1 + float(slopes @ flagged), slopes)
