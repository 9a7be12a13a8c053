"""Measures of the money that the flagged rows bring. Each row has an amount."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from structperf._typing import Array, Floats
from structperf.losses.base import Measure
from structperf.losses.checks import check_cutoff, check_number, cutoff_rows
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.ranks import tie_blocks
from structperf.losses.registry import register_loss
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.money import SoftProfit, SoftValueAtK
from structperf.losses.table import ratio
from structperf.losses.target import Money, Target


def as_money(amount: ArrayLike | None, cost: ArrayLike | None, n: int) -> Money:
    """Return ``n`` amounts, and costs if any, all finite and not negative.

    One number as ``cost`` stands for every row.
    """
    if amount is None:
        raise ValueError("each row's amount is needed: pass amount=")
    if cost is not None and np.ndim(cost) == 0:
        cost = np.full(n, check_number("cost", np.asarray(cost).item(), 0))
    return Money(_column("amount", amount, n), None if cost is None else _column("cost", cost, n))


def _column(name: str, values: ArrayLike, n: int) -> Floats:
    import pandas as pd  # slow to import

    array = np.asarray(values)
    if array.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} must hold one value for each of {n} rows, got shape {array.shape}"
        )
    missing = (pd.isna(array) | np.ma.getmaskarray(np.ma.asanyarray(values))).ravel()
    if missing.any():
        raise ValueError(f"{name} contains NaN or a missing value, first at row {missing.argmax()}")
    if array.dtype.kind not in "biufO" or (
        array.dtype == object and any(isinstance(value, str) for value in array.flat)
    ):
        raise ValueError(f"{name} must hold numbers, got {array.ravel()[:3].tolist()}")
    array = np.ascontiguousarray(array.ravel(), dtype=np.float64)
    for fault, rows in (("negative", array < 0), ("infinite", np.isinf(array))):
        if rows.any():
            row = rows.argmax()
            raise ValueError(f"{name} must not be {fault}, but is {array[row]:g} at row {row}")
    return array


def _log(amount: Floats) -> Floats:
    return np.log(np.maximum(amount, np.finfo(np.float64).tiny))


class MoneyMeasure(Measure):
    """A measure that reads the rows' money. The model gives the log-odds of the positive class.

    Attributes
    ----------
    break_even : float or None
        The priority above which flagging a row pays, if the measure has one.
    """

    needs_amount = True
    break_even: float | None = None

    def earnings(self, y: Array, money: Money) -> Floats:
        """Return what flagging each row brings."""
        raise NotImplementedError(f"{self.name} does not define earnings")

    def priority_offset(self, money: Money) -> Floats:
        """Return what each row's money adds to ln p in its priority; it is finite."""
        raise NotImplementedError(f"{self.name} does not define priority_offset")

    def priority(self, log_odds: Floats, money: Money) -> Floats:
        """Return the value by which rows are ranked or flagged: ln p, plus the row's offset."""
        return scipy.special.log_expit(log_odds) + self.priority_offset(money)

    def _earned(self, y: Array, weight: Floats | None, money: Money | None) -> Floats:
        if money is None:
            raise ValueError(f"{self.name} needs each row's amount: pass amount=")
        return self.earnings(y, money) * (1.0 if weight is None else weight)


@register_loss("value_at_k")
@dataclass(frozen=True)
class ValueAtK(MoneyMeasure):
    """The share of the positives' money that lies in the top k rows.

    ``k`` is a count of rows (int), or a share of them (float) that is rounded up. Ties give the
    expected value over their orders. The priority is ln(p · amount).
    """

    k: int | float = 0.05

    kind = "scores"
    needs_both_classes = True

    def __post_init__(self) -> None:
        vars(self).update(k=check_cutoff(self.k))

    def n_selected(self, n: float, n_pos: float = 0) -> float:
        """Return how many top rows are selected from ``n``."""
        return min(cutoff_rows(self.k, n), n)

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(selected=self.n_selected, depth=self.n_selected)

    def earnings(self, y: Array, money: Money) -> Floats:
        return _without_cost(self, money).amount * (y > 0)

    def priority_offset(self, money: Money) -> Floats:
        return _log(_without_cost(self, money).amount)

    def score(
        self, y: Array, output: Array, weight: Floats | None = None, money: Money | None = None
    ) -> float:
        order, first, before, size = tie_blocks(output, weight)
        value = np.add.reduceat(_relative(self._earned(y, weight, money))[order], first)
        k = self.n_selected(y.size if weight is None else math.fsum(weight))
        return float(ratio((value * np.clip((k - before) / size, 0, 1)).sum(), value.sum()))

    def smooth(self, target: Target) -> Objective | None:
        if target.queries is not None:
            return None
        earned = _relative(self._earned(target.y, target.weight, target.money))
        if not earned.any():
            raise ValueError("the amounts of the positives are all 0: there is no money to find")
        assert target.money is not None
        k = self.n_selected(target.y.size if target.weight is None else math.fsum(target.weight))
        return SoftValueAtK(target, earned / earned.sum(), self.priority_offset(target.money), k)


def _relative(values: Floats) -> Floats:
    """Return values on a scale at which their sum cannot overflow."""
    return values / (values.max() or 1.0)


def _without_cost(measure: Measure, money: Money) -> Money:
    if money.cost is not None:
        raise ValueError(f"{measure.name} takes no cost; profit does")
    return money


class Payoff(MoneyMeasure):
    """The sum over the flagged rows of reward·y − cost.

    The priority is ln(p · reward / cost), which is above 0 where flagging is expected to pay.
    """

    break_even = 0.0

    def stakes(self, money: Money) -> tuple[Floats, Floats]:
        """Return each row's reward and cost; neither is negative."""
        raise NotImplementedError

    def earnings(self, y: Array, money: Money) -> Floats:
        reward, cost = self.stakes(money)
        return reward * (y > 0) - cost

    def priority_offset(self, money: Money) -> Floats:
        reward, cost = self.stakes(money)
        return _log(reward) - _log(cost)

    def score(
        self, y: Array, output: Array, weight: Floats | None = None, money: Money | None = None
    ) -> float:
        return math.fsum(self._earned(y, weight, money)[output])

    def smooth(self, target: Target) -> Objective | None:
        if target.queries is not None:
            return None
        earned = self._earned(target.y, target.weight, target.money)
        assert target.money is not None
        return SoftProfit(target, earned, self.priority_offset(target.money))


@register_loss("profit")
@dataclass(frozen=True)
class Profit(Payoff):
    """The money made on the flagged rows: the sum over them of gain·amount·y − cost.

    Parameters
    ----------
    gain : float
        The share of a flagged positive's amount that is won.
    cost : float
        What flagging any row costs, in the amounts' currency. A cost for each row, passed as
        ``cost=`` beside ``amount=``, takes its place.
    """

    gain: float = 1.0
    cost: float = 0.0

    def __post_init__(self) -> None:
        if np.ndim(self.cost):
            raise ValueError(
                "the cost of profit is one number; pass a cost that differs by row as cost= "
                "beside amount=, to fit, predict or score"
            )
        gain = check_number("gain", self.gain, 0, closed="()")
        vars(self).update(gain=gain, cost=check_number("cost", self.cost, 0))

    def stakes(self, money: Money) -> tuple[Floats, Floats]:
        cost = np.full(money.amount.size, self.cost) if money.cost is None else money.cost
        return self.gain * money.amount, cost


class PayoffLoss(Payoff):
    """The money made on the flagged rows, given what flagging a row brings: ``f(y, amount)``.

    ``f`` is vectorised, and ``y`` is 1 for a positive and 0 for a negative. Flagging a negative
    must not earn anything, nor more than flagging a positive does. A cost for each row, passed
    as ``cost=``, is taken off.

    Examples
    --------
    >>> capped = PayoffLoss(lambda y, amount: y * np.minimum(amount, 500) - 0.01 * amount - 5)
    """

    def __init__(self, f: Callable[[Floats, Floats], ArrayLike]) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of (y, amount), got {f!r}")
        self.f = f

    def __repr__(self) -> str:
        return f"PayoffLoss({getattr(self.f, '__name__', self.f)})"

    def stakes(self, money: Money) -> tuple[Floats, Floats]:
        amount = money.amount
        alarm, hit = (
            np.broadcast_to(
                np.asarray(self.f(np.full(amount.size, y), amount), float), amount.shape
            )
            for y in (0.0, 1.0)
        )
        if money.cost is not None:
            alarm, hit = alarm - money.cost, hit - money.cost
        sound = np.isfinite(alarm) & np.isfinite(hit) & (alarm <= 0) & (alarm <= hit)
        if not sound.all():
            row = sound.argmin()
            raise ValueError(
                f"{self!r} gives {alarm[row]:g} for a negative and {hit[row]:g} for a positive of "
                f"amount {amount[row]:g}; both must be finite, and the first above neither 0 nor "
                "the second"
            )
        return hit - alarm, -alarm
