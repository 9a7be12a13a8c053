"""Measures of an order that have a smooth form but no oracle. Scoring costs one sort."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from structperf._typing import Array, Floats
from structperf.losses.checks import check_cutoff, check_number, cutoff_rows
from structperf.losses.curve import count_curve
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.orders import OrderMeasure, rows_at
from structperf.losses.registry import register_loss
from structperf.losses.smooth.credit import Ranks
from structperf.losses.table import ratio
from structperf.losses.top import PrecisionAtK

# A rate that meets its constraint exactly must not miss it through rounding in a sum of weights.
_SLACK = 1e-12
# The best cut keeps clear of a soft limit, so a limit is made four times as sharp as a cut-off.
_LIMIT_WIDTH = 0.25
# While no cut meets a limit on precision, a sharp one gives no gradient. A small part of the credit
# therefore falls only with the square of the excess.
_APPROACH_SHARE, _APPROACH_WIDTH = 0.1, 2.0


class _Blocks(NamedTuple):
    """The blocks of tied scores that hold a positive, best first, and the class totals."""

    pos: Floats
    neg: Floats
    size: Floats
    rows_above: Floats
    neg_above: Floats
    n_pos: float
    n_neg: float

    def within(self, n_top: float) -> Floats:
        """Return how much of each block lies in the first ``n_top`` rows."""
        return np.clip(n_top - self.rows_above, 0, self.size)


def _positive_blocks(y: Array, scores: Floats, weight: Floats | None) -> _Blocks:
    curve = count_curve(y, scores, weight)
    tp, fp = np.append(0.0, curve.tp), np.append(0.0, curve.fp)
    at = np.flatnonzero(tp[1:] > tp[:-1])
    pos, neg = tp[at + 1] - tp[at], fp[at + 1] - fp[at]
    return _Blocks(pos, neg, pos + neg, tp[at] + fp[at], fp[at], tp[-1], fp[-1])


def _top_rows(k: int | float, y: Array, weight: Floats | None) -> float:
    """Return how many rows ``k`` stands for; only a count can pass the end of the list."""
    # A share is rounded up, so the total must not depend on the order of the rows.
    n = y.size if weight is None else math.fsum(weight)
    return min(cutoff_rows(k, n), n) if isinstance(k, float) else k


@register_loss("auc_pr")
@dataclass(frozen=True)
class AucPr(OrderMeasure):
    """The area under the precision-recall curve, with TP rising continuously between its points.

    A positive at rank r below f negatives adds (1 − f·ln(r / (r − 1))) / P. Straight lines
    between the points would overstate the area. Ties give the expected value over their orders.
    """

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return (ranks.hits - 0.5) / (ranks.rank - 0.5 + 1e-12)  # the precision halfway up the step

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        blocks = _positive_blocks(y, output, weight)
        above, size = blocks.rows_above, blocks.size
        # Over a block, ln(r / (r − 1)) sums to this; the top block has no negative above it.
        log_span = np.log1p(ratio(size, above))
        lost = blocks.neg_above * log_span
        # A block lighter than two rows has no orders to average: its classes mix evenly.
        rising = 1 - above / size * log_span
        tied = (blocks.neg > 0) & (size >= 2)
        rising[tied] = _mean_log_gap(above[tied] + 1, size[tied] - 1)
        precision = np.clip(1 - (lost + blocks.neg * rising) / size, 0, 1)
        return min(1.0, float(blocks.pos @ precision / blocks.n_pos))


def _mean_log_gap(start: Floats, count: Floats) -> Floats:
    """Return the mean of ln((start + count) / r) over r = start, ..., start + count − 1.

    It is a difference of log-gammas, whose large terms are cancelled here by hand.
    """

    def stirling_rest(x: Floats) -> Floats:
        exact = scipy.special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * math.log(2 * math.pi)
        return np.where(x < 100, exact, (1 - (1 / x) ** 2 / 30) / (12 * x))

    rest = stirling_rest(start + count) - stirling_rest(start)
    return 1 - ((start - 0.5) * np.log1p(count / start) + rest) / count


@register_loss("local_auc")
@dataclass(frozen=True)
class LocalAuc(OrderMeasure):
    """The share of (positive, negative) pairs whose positive is ahead and in the top ``k`` rows.

    With ``k=1.0`` it is the AUC. Ties give the expected value over their orders.
    """

    k: int | float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_cutoff(self.k))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        inside = ranks.within(ranks.rank, rows_at(self.k, ranks.n_pos + ranks.n_neg))
        best = self.smooth_scale(ranks.n_pos, ranks.n_neg)
        return inside * (1 - ranks.alarms / ranks.n_neg) / best

    def smooth_scale(self, n_pos: Any, n_neg: Any) -> Any:
        return np.minimum(rows_at(self.k, n_pos + n_neg) / n_pos, 1)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        blocks = _positive_blocks(y, output, weight)
        taken = blocks.within(_top_rows(self.k, y, weight))
        # A positive in the first t of m tied places beats, on average, a share
        # (1 + (m − t) / (m − 1)) / 2 of the block's negatives.
        lead = np.minimum((blocks.size - taken) / np.maximum(blocks.size - 1, 1), 1)
        beaten = blocks.n_neg - blocks.neg_above - blocks.neg * (1 - lead) / 2
        found = blocks.pos * (taken / blocks.size) / blocks.n_pos
        return float(found @ ratio(beaten, blocks.n_neg))


@register_loss("recall_at_fpr")
@dataclass(frozen=True)
class RecallAtFpr(OrderMeasure):
    """The highest recall of a threshold whose false-positive rate is at most ``max_fpr``."""

    max_fpr: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_fpr", check_number("max_fpr", self.max_fpr, 0, 1))

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        return min(int(self.max_fpr * n_neg) + 1, n_neg)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        allowed = np.floor(self.max_fpr * ranks.n_neg * (1 + _SLACK))
        return ranks.within(1 + ranks.alarms, 1 + allowed)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        n_allowed = np.searchsorted(fp, self.max_fpr * fp[-1] * (1 + _SLACK), side="right")
        return float(tp[n_allowed - 1] / tp[-1]) if n_allowed else 0.0


@register_loss("precision_at_recall")
@dataclass(frozen=True)
class PrecisionAtRecall(OrderMeasure):
    """The highest precision of a threshold whose recall is at least ``min_recall``."""

    min_recall: float = 0.8

    at_best_cut = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "min_recall", check_number("min_recall", self.min_recall, 0, 1))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        allowed = np.floor((1 - self.min_recall + _SLACK) * ranks.n_pos)
        met = ranks.within(1 + ranks.n_pos - ranks.hits, 1 + allowed, width=_LIMIT_WIDTH)
        return met * ranks.hits / ranks.rank

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        first = np.searchsorted(tp, self.min_recall * tp[-1] * (1 - _SLACK))
        return float(np.max(tp[first:] / (tp[first:] + fp[first:])))


@register_loss("recall_at_precision")
@dataclass(frozen=True)
class RecallAtPrecision(OrderMeasure):
    """The highest recall of a threshold whose precision is at least ``min_precision``, or 0."""

    min_precision: float = 0.5

    at_best_cut = True

    def __post_init__(self) -> None:
        limit = check_number("min_precision", self.min_precision, 0, 1)
        object.__setattr__(self, "min_precision", limit)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        allowed = ranks.hits * (1 - self.min_precision) / max(self.min_precision, _SLACK)
        # The allowance is no whole number, so a row over it may be over by much less than one.
        slack = 0.1 + 0.4 * ranks.softness
        met = ranks.within(1 + ranks.alarms, 1 + allowed, slack, _LIMIT_WIDTH)
        near = ranks.within(1 + ranks.alarms, 1 + allowed, slack, _APPROACH_WIDTH)
        return (met + _APPROACH_SHARE * ranks.softness * (near - met)) * ranks.hits / ranks.n_pos

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        met = tp >= self.min_precision * (tp + fp) * (1 - _SLACK)
        return float(tp.max(where=met, initial=0.0) / tp[-1])


@register_loss("enrichment_factor")
@dataclass(frozen=True)
class EnrichmentFactor(OrderMeasure):
    """Precision in the top ``k`` rows over the share of positives; a random order gives 1.

    Ties give the expected value over their orders. Δ is the share of the best order's value that
    is lost.
    """

    k: int | float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_cutoff(self.k))

    def operating_point(self) -> OperatingPoint:
        return PrecisionAtK(self.k).operating_point()

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        return PrecisionAtK(self.k).negatives_needed(n_pos, n_neg)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return PrecisionAtK(self.k).smooth_credit(ranks)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        blocks = _positive_blocks(y, output, weight)
        n = blocks.n_pos + blocks.n_neg
        n_top = _top_rows(self.k, y, weight)
        found = blocks.pos @ (blocks.within(n_top) / blocks.size)
        return float(found / n_top * (n / blocks.n_pos))


@register_loss("bedroc")
@dataclass(frozen=True)
class Bedroc(OrderMeasure):
    """How early the positives come, from 0 (worst order) to 1 (best).

    It is Σ exp(−alpha·rank / n) over the positives, rescaled.
    Ties give the expected value over their orders.
    """

    alpha: float = 20.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", check_number("alpha", self.alpha, 0, closed="()"))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        rate = self.alpha / (ranks.n_pos + ranks.n_neg)
        # A row fills the unit of rank before its own, which begins at −½ for the lightest.
        mass = np.exp(-rate * np.maximum(ranks.rank - 1, -1 / rate)) * -np.expm1(-rate)
        of_best = ranks.n_pos * mass / -np.expm1(-rate * ranks.n_pos)
        return (of_best - np.exp(-rate * ranks.n_neg)) / -np.expm1(-rate * ranks.n_neg)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        blocks = _positive_blocks(y, output, weight)
        if blocks.neg_above[-1] + blocks.neg[-1] == 0:  # the best order, without rounding
            return 1.0
        rate = self.alpha / (blocks.n_pos + blocks.n_neg)
        # No exponent is positive, so a large alpha cannot overflow.
        mass = np.exp(-rate * blocks.rows_above) * -np.expm1(-rate * blocks.size)
        of_best = (blocks.pos / blocks.size) @ mass / -math.expm1(-rate * blocks.n_pos)
        spread = -math.expm1(-rate * blocks.n_neg)
        return float(np.clip((of_best - math.exp(-rate * blocks.n_neg)) / spread, 0, 1))
