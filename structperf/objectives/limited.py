"""A decision under limits as a smooth objective: an augmented Lagrangian on soft counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from structperf._typing import Array, Bools, Floats
from structperf.constraints import Constraint
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.counts import CountObjective
from structperf.losses.target import Target

# how far each row is flagged -> Δ, and its derivatives by that
FlagLoss: TypeAlias = Callable[[Floats], tuple[float, Floats]]

# The first weight of a squared excess, when both it and Δ are counted in the measure's rows. At an
# excess of 0.05 the limit then counts as much as the measure.
_FIRST_WEIGHT = 20.0
_STEP = 1e-5  # of the central differences, as a share of a group's rows


class LimitedObjective(Objective):
    """Δ of the rows whose margin is above 0, plus what it costs to break the limits.

    A row is flagged by the sigmoid of its margin. Soft counts differ from hard ones, so
    :meth:`update` carries the difference over, and the multipliers follow the hard counts.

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
        group = np.zeros(target.y.size, np.intp) if target.sensitive is None else target.sensitive
        self.cell = 2 * group + ~target.y
        sizes = np.bincount(self.cell, target.weight, 2 * group.max() + 2)
        self.sizes = sizes.reshape(-1, 2).astype(np.float64)
        self.limit_terms = [_LimitTerm(limit, self.sizes) for limit in limits]

    @property
    def rows_per_unit(self) -> float:
        return self._rows_per_unit

    @property
    def multipliers(self) -> Floats:
        """The Lagrange multiplier of each piece of each limit."""
        return np.concatenate([term.multipliers for term in self.limit_terms])

    @multipliers.setter
    def multipliers(self, values: Floats) -> None:
        for term in self.limit_terms:
            term.multipliers, values = np.split(values, [term.multipliers.size])

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        flagged = expit(scores)
        value, gradient = self.loss(flagged)
        if self.limit_terms:
            counts, by_count = self._counts(flagged), np.zeros(self.sizes.shape)
            for term in self.limit_terms:
                cost, slopes = term(counts)
                value, by_count = value + cost, by_count + slopes
            gradient = gradient + self._weighted(by_count.ravel()[self.cell])
        return value, gradient * flagged * (1 - flagged)

    def excess(self, flagged: Bools) -> Floats:
        """Return by how much these flags break each piece of each limit, in the units of Δ."""
        counts = self._counts(flagged)
        return np.concatenate([t.excess(counts)[0] / t.unit for t in self.limit_terms])

    def gains(self, flagged: Bools, label: Floats) -> Floats:
        """Return what flagging each row takes off the Lagrangian, counted in rows.

        The slopes are taken at these flags. ``label`` is how far each row counts as a positive.
        """
        y, counts = self.target.y, self._counts(flagged)
        by_row = self.loss(flagged.astype(np.float64))[1]
        by_class = np.array([by_row[y].sum(), by_row[~y].sum()]) / self.sizes.sum(axis=0)
        by_count = np.broadcast_to(by_class, self.sizes.shape)
        for term in self.limit_terms:
            by_count = by_count + term.slopes(term.multipliers, term.excess(counts)[1])
        as_positive, as_negative = by_count[self.cell // 2].T
        slope = label * as_positive + (1 - label) * as_negative
        return -self.rows_per_unit * self._weighted(slope)

    def follow(self, margins: Floats) -> None:
        """Take the limits' units and the difference between soft and hard counts from a start."""
        soft, hard = self._counts(expit(margins)), self._counts(margins > 0)
        for term in self.limit_terms:
            term.follow(soft, hard, self.rows_per_unit)

    def update(self, margins: Floats) -> float:
        """Move the multipliers by the hard counts; return how far they were from settled.

        That is 0 where every limit holds and only those that bind have a multiplier.
        """
        soft, hard = self._counts(expit(margins)), self._counts(margins > 0)
        return max((term.update(soft, hard) for term in self.limit_terms), default=0.0)

    def _weighted(self, values: Array) -> Floats:
        return values if self.target.weight is None else values * self.target.weight

    def _counts(self, flagged: Array) -> Floats:
        """Return tp and fp of each group."""
        counts: Array = np.bincount(self.cell, self._weighted(flagged), self.sizes.size)
        return counts.reshape(-1, 2)


class _LimitTerm:
    """One limit's term: Σ max(0, multiplier + weight·excess)² / (2·weight) over its pieces."""

    def __init__(self, limit: Constraint, sizes: Floats) -> None:
        self.limit = limit
        self.sizes = sizes if limit.needs_groups else sizes.sum(axis=0, keepdims=True)
        self.index, self.signs, self.bound = limit.pieces(len(self.sizes))
        self.multipliers, self.correction = np.zeros((2, len(self.index)))
        self.unit, self.weight, self.last = np.ones(len(self.index)), _FIRST_WEIGHT, np.inf

    def __call__(self, counts: Floats) -> tuple[float, Floats]:
        """Return the term, and its derivatives by each group's tp and fp."""
        excess, slopes = self.excess(counts)
        active = self.multipliers + self.weight * (excess + self.correction) / self.unit
        np.maximum(active, 0, out=active)
        return float(active @ active) / (2 * self.weight), self.slopes(active, slopes)

    def slopes(self, multipliers: Floats, of_rates: Floats) -> Floats:
        """Return the derivatives of Σ multiplier·excess by each group's tp and fp."""
        by_piece = np.outer(multipliers / self.unit, self.signs)
        by_rate = np.bincount(self.index.ravel(), by_piece.ravel(), len(of_rates))
        return by_rate[:, None] * of_rates

    def follow(self, soft: Floats, hard: Floats, rows_per_unit: float) -> None:
        slopes = self.excess(soft)[1]
        # An excess is counted in the rows that it takes to remove, like Δ. A small group's rate
        # moves further than that, but never by more than 1.
        moved = rows_per_unit * np.abs(slopes).mean(axis=1)[self.index].sum(axis=1)
        before = self.unit
        self.unit = np.where(moved > 0, np.minimum(moved, max(1, abs(self.bound))), 1.0)
        self.multipliers = self.multipliers * (self.unit / before)
        self.last = float(np.abs(self._step(soft, hard)).max())

    def update(self, soft: Floats, hard: Floats) -> float:
        step = self._step(soft, hard)
        unsettled = float(np.abs(step).max())
        self.multipliers = self.multipliers + self.weight * step
        self.weight *= 2 if unsettled > self.last / 2 else 1
        self.last = unsettled
        return unsettled

    def _step(self, soft: Floats, hard: Floats) -> Floats:
        """Correct for the soft counts, and return the multipliers' next step over the weight."""
        counted = self.excess(hard)[0]
        self.correction = counted - self.excess(soft)[0]
        return np.maximum(counted / self.unit, -self.multipliers / self.weight)

    def excess(self, counts: Floats) -> tuple[Floats, Floats]:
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
