"""Random outputs of a confusion measure, in which each row is flipped with its own chance.

The mean of Δ and of g over any random output is a cut of R, and the best such cut is the dual
optimum. An oracle's answer holds one output, whereas the chances can all move at once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy

from structperf._typing import Bools, Floats

Deltas: TypeAlias = Callable[[Floats, Floats], Floats]

_HALVINGS = 40  # of the Lagrange price of a false alarm, which leaves it right to 1e-12


class Flips:
    """The chances, with a smooth approximation of R around them.

    ``deltas(fn, fp)`` must be convex in the misses, and in the false alarms either convex or, if
    ``concave``, concave. ``units`` are u₊ and u₋, and rows are flipped in amounts of ``step``.

    The approximation takes Δ for a sum of one convex function of each count, fitted at the chances.
    Its error costs only time: whatever the chances are, :meth:`settle` returns a true mean of Δ.
    """

    def __init__(
        self,
        deltas: Deltas,
        concave: bool,
        y: Bools,
        weight: Floats | None,
        units: tuple[float, float],
        step: float,
    ) -> None:
        self.deltas, self.concave, self.step, self.size = deltas, concave, step, y.size
        weight = np.ones(y.size) if weight is None else weight
        self.pos, self.neg = _Class(y, weight, -units[0]), _Class(~y, weight, units[1])
        self.settle()

    def smooth(self, scores: Floats, rate: float) -> tuple[float, Floats]:
        """Return the maximum over chances of mean Δ + g·scores − ‖g − settled g‖²/(2·rate), and g.

        In the norm a row counts as many times as its weight, and shares its g among them. The
        last term is kept as ``distance``.
        """
        g = np.zeros(self.size)
        gain, self.distance = np.add(self.pos.move(scores, rate, g), self.neg.move(scores, rate, g))
        return float(self._level + gain - self.distance), g

    def settle(self) -> float:
        """Adopt the chances of the last :meth:`smooth`; return the mean Δ that goes with its g."""
        misses, alarms = self.pos.settle(), self.neg.settle()
        mean = (self._price_alarms if self.concave else self._pair_counts)(*misses, *alarms)
        self._level = mean - self.pos.settled_gain() - self.neg.settled_gain()
        return mean

    def _pair_counts(self, a: Floats, miss: Floats, b: Floats, alarm: Floats) -> float:
        """Draw one uniform U: flip the positives of chance above U, and the negatives above 1 − U.

        A convex Δ gains most when a class's rows are flipped together.
        """
        beside_a = b[np.searchsorted(1 - alarm, miss, side="left")]
        beside_b = a[np.searchsorted(-miss, alarm - 1, side="left")]
        by_miss = self.deltas(a[1:], beside_a) - self.deltas(a[:-1], beside_a)
        by_alarm = self.deltas(beside_b, b[1:]) - self.deltas(beside_b, b[:-1])
        self.pos.set_gains(a, np.append(0, np.cumsum(by_miss)))
        self.neg.set_gains(b, np.append(0, np.cumsum(by_alarm)))
        return float(self.deltas(a[-1:], b[:1])[0] - by_miss @ (1 - miss) + by_alarm @ alarm)

    def _price_alarms(self, a: Floats, miss: Floats, b: Floats, alarm: Floats) -> float:
        """Flip the positives together, and give each count of misses its best count of alarms.

        One price for a false alarm makes those counts average what the negatives' chances add to.
        """
        share = -np.diff(miss, prepend=1, append=0)
        drawn, share = a[share > 0], share[share > 0]
        alarms_so_far = np.cumsum(np.diff(b) * alarm)
        wanted, n_neg = min(alarms_so_far[-1], b[-1]), b[-1]

        few, many = np.zeros(drawn.size), np.full(drawn.size, n_neg)
        first = self.deltas(drawn, few + self.step) - self.deltas(drawn, few)
        low, high = 0.0, first.max() / self.step
        for _ in range(_HALVINGS):
            price = (low + high) / 2
            counts = self._best_alarms(price, drawn, few, many)
            if share @ counts > wanted:
                low, many = price, counts
            else:
                high, few = price, counts
        best = self._best_alarms(price, a, np.zeros(a.size), np.full(a.size, n_neg))
        self.pos.set_gains(a, self.deltas(a, best) - price * best)
        self.neg.set_gains(np.array([0, n_neg]), np.array([0, price * n_neg]))

        part = np.clip((wanted - share @ few) / (share @ (many - few) or 1), 0, 1)
        counts, shares = np.append(few, many), np.append((1 - part) * share, part * share)
        tuned = shares @ self.deltas(np.tile(drawn, 2), counts)
        # The k likeliest negatives cannot give more alarms than min(count, k) has on average.
        # A steady count always allows them, so as much of it is mixed in as they need.
        order = np.argsort(counts)
        room = np.interp(b[1:], *_mean_minimum(counts[order], shares[order]))
        short, spare = alarms_so_far - room, np.minimum(b[1:], wanted) - room
        over = short > 1e-12 * wanted
        steady = np.max(short[over] / np.maximum(spare, short)[over], initial=0)
        return float(tuned + steady * (share @ self._between_steps(drawn, wanted, n_neg) - tuned))

    def _best_alarms(self, price: float, a: Floats, few: Floats, many: Floats) -> Floats:
        """Return, for each count of misses, the b in [few, many] that maximises Δ − price·b."""
        few, many = few.copy(), many.copy()
        while (open_ := np.flatnonzero(few < many)).size:
            lowest, highest, misses = few[open_], many[open_], a[open_]
            b = lowest + (highest - lowest) // (2 * self.step) * self.step
            above = np.minimum(b + self.step, highest)
            pays = self.deltas(misses, above) - self.deltas(misses, b) > price * (above - b)
            few[open_], many[open_] = np.where(pays, above, lowest), np.where(pays, highest, b)
        return few

    def _between_steps(self, a: Floats, b: float, n_neg: float) -> Floats:
        """Return the mean Δ of a count of alarms that is ``b`` rounded up or down at random."""
        below = b // self.step * self.step
        above = min(below + self.step, n_neg)
        part = (b - below) / (above - below or 1)
        low, high = (self.deltas(a, np.full(a.size, count)) for count in (below, above))
        return low + part * (high - low)


def _mean_minimum(counts: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the corners of k ↦ mean of min(count, k), given ascending counts."""
    at_least = np.cumsum(shares[::-1])[::-1]
    return np.append(0, counts), np.append(0, np.cumsum(np.diff(counts, prepend=0) * at_least))


class _Class:
    """One class's rows, their chances, and what flipping any amount of them adds to Δ."""

    def __init__(self, member: Bools, weight: Floats, unit: float) -> None:
        self.rows = np.flatnonzero(member & (weight > 0))
        self.weight, self.unit = weight[self.rows], unit
        self.chance = self._tried = self._unclipped = np.zeros(self.rows.size)

    def settle(self) -> tuple[Floats, Floats]:
        """Return the weight of the likeliest rows, from none to all, and their chances in order."""
        self.chance = self._tried
        self._order = np.lexsort((-self._unclipped, -self.chance))
        return np.append(0, np.cumsum(self.weight[self._order])), self.chance[self._order]

    def set_gains(self, counts: Floats, gains: Floats) -> None:
        self._counts, self._gains = counts, gains
        widths = np.diff(counts)
        self._steepest = np.max(np.diff(gains)[widths > 0] / widths[widths > 0])

    def settled_gain(self) -> float:
        return float(self._rises(self.weight[self._order]) @ self.chance[self._order])

    def move(self, scores: Floats, rate: float, g_out: Floats) -> tuple[float, float]:
        """Find this class's best chances; write their g, and return their gain and distance.

        Likelier rows take the earlier rises of Δ, so rows whose order that would reverse are tied.
        """
        stride, cost = rate / self.unit**2, self.unit * scores[self.rows]
        self._unclipped = self.chance + stride * cost
        near = np.flatnonzero(self._unclipped > -stride * self._steepest)
        order = near[np.argsort(-self._unclipped[near])]
        weight = self.weight[order]
        rises, self._tried = self._rises(weight), np.zeros(self.rows.size)
        if order.size:
            alone = self._unclipped[order] + stride * rises / weight
            tied = scipy.optimize.isotonic_regression(alone, weights=weight, increasing=False).x
            self._tried[order] = np.clip(tied, 0, 1)
        flipped, moved = self.weight * self._tried, self._tried - self.chance
        g_out[self.rows] = self.unit * flipped
        gain = rises @ self._tried[order] + flipped @ cost
        return float(gain), float((self.weight * moved) @ moved / (2 * stride))

    def _rises(self, weight: Floats) -> Floats:
        return np.diff(np.interp(np.append(0, np.cumsum(weight)), self._counts, self._gains))
