"""Measures that weigh each relevant row by its position: AP, DCG, NDCG and MRR.

All train on R = max over π of Δ(π) − Σ (sᵢ − sⱼ) / pairs, summed over the pairs that π swaps.
A pair is any two rows of different grades.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses import ranks
from structperf.losses.checks import check_cutoff, cutoff_rows
from structperf.losses.curve import count_curve
from structperf.losses.listwise import ListLoss
from structperf.losses.orders import rows_at
from structperf.losses.registry import register_loss
from structperf.losses.smooth.credit import Ranks
from structperf.oracles.base import ListOracle
from structperf.oracles.graded import GainOracle
from structperf.oracles.interleave import PrecisionOracle, ReciprocalRankOracle


@register_loss("average_precision")
@dataclass(frozen=True)
class AveragePrecision(ListLoss):
    """The mean, over the positives, of the precision at each one. The oracle is O(n log n).

    Parameters
    ----------
    ties : {"threshold", "expected"}
        ``"threshold"`` gives tied positives the precision at the end of their run, as
        scikit-learn does. ``"expected"`` is the mean over the orders of tied rows. Training is
        the same for both.
    """

    ties: str = "threshold"

    def __post_init__(self) -> None:
        _check_choice("ties", self.ties, ("threshold", "expected"))

    def oracle(self) -> ListOracle:
        return PrecisionOracle(ranks.reciprocals, ranks.ranks)

    def order_delta(self, ranked: Array) -> float:
        rank = np.flatnonzero(ranked) + 1
        return 1 - float(np.mean(np.arange(1, rank.size + 1) / rank))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return ranks.hits / ranks.rank

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        rises = np.empty(tp.size, dtype=bool)
        rises[0] = tp[0] > 0
        np.greater(tp[1:], tp[:-1], out=rises[1:])
        runs = np.flatnonzero(rises)
        if runs.size == 0:
            return 0.0
        hits, misses = tp[runs], fp[runs]
        found = np.diff(hits, prepend=0.0)
        if self.ties == "threshold":
            precision = hits / (hits + misses)
        else:
            earlier = np.where(runs > 0, fp[runs - 1], 0.0)
            precision = _shuffled_precision(hits - found, earlier, found, misses - earlier)
        return min(float(found @ precision / hits[-1]), 1.0)


def _shuffled_precision(tp: Floats, fp: Floats, n_pos: Floats, n_neg: Floats) -> Floats:
    """Return the mean precision at the positives of shuffled runs, with tp and fp above each."""
    # Where the positives weigh less than one row, they are the unit that positions count in.
    unit = np.maximum(np.minimum(n_pos, 1.0), 1e-300 * (tp + fp + n_neg))
    tp, fp, n_pos, n_neg = tp / unit, fp / unit, np.maximum(n_pos / unit, 1.0), n_neg / unit
    size, before = n_pos + n_neg, tp + fp
    # The chance that another row of the run is positive too.
    share = np.divide(n_pos - 1, size - 1, out=np.zeros(size.size), where=size > 1)
    return share + (tp + 1 - share * (before + 1)) * (ranks.harmonic_sums(before, size) / size)


@dataclass(frozen=True)
class _TopWeighted(ListLoss):
    """A loss that looks at the top ``k`` positions, or at all of them."""

    k: int | float | None = None

    def __post_init__(self) -> None:
        if self.k is not None:
            object.__setattr__(self, "k", check_cutoff(self.k))

    def _depth(self, n: int, weight: Floats | None = None) -> float:
        if self.k is None:
            return math.inf
        return cutoff_rows(self.k, n if weight is None else math.fsum(weight))

    def _within_depth(self, ranks: Ranks) -> Any:
        if self.k is None:
            return 1.0
        return ranks.within(ranks.rank, rows_at(self.k, ranks.n_pos + ranks.n_neg))


@register_loss("mrr")
@dataclass(frozen=True)
class ReciprocalRank(_TopWeighted):
    """The reciprocal rank of the first positive, as a mean over the orders of tied rows.

    The oracle is O(n) after sorting.

    Parameters
    ----------
    k : int, float or None
        A first positive past this count or share of the rows scores 0.
    """

    def oracle(self) -> ListOracle:
        return ReciprocalRankOracle(self.k)

    def order_delta(self, ranked: Array) -> float:
        rank = int(np.argmax(ranked)) + 1
        return 1 - 1 / rank if rank <= self._depth(ranked.size) else 1.0

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return ranks.n_pos * ranks.within(ranks.hits, 1) * self._within_depth(ranks) / ranks.rank

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if not y.any():
            return 0.0
        top = output[y].max()
        tied = output == top
        before, n_pos, n_neg = (
            float(np.count_nonzero(rows) if weight is None else weight[rows].sum())
            for rows in (output > top, tied & y, tied & ~y)
        )
        return ranks.expected_reciprocal_rank(before, n_pos, n_neg, self._depth(y.size, weight))


@register_loss("dcg")
@dataclass(frozen=True)
class DCG(_TopWeighted):
    """Discounted cumulative gain: Σ gain / log2(1 + rank). Tied rows share their mean gain.

    Δ is the share of the ideal order's DCG that is lost, so it trains as ``ndcg`` does.

    The oracle is exact. For up to 11 grades it makes a few passes over the top k positions, with
    3, 7, 19, 51, 141, ... states each for 2, 3, 4, 5, 6, ... grades, and refuses more than 2²⁸
    states in all (5 million positions at 5 grades). A list with more grades is solved in O(n³),
    and refused past 2,000 rows. Scoring has no such limits.

    Parameters
    ----------
    k : int, float or None
        The count or share of the rows that is summed over; None for all.
    gain : {"exponential", "linear"}
        2^grade − 1, or the grade itself as in scikit-learn.
    """

    gain: str = "exponential"

    graded = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("gain", self.gain, ("exponential", "linear"))

    def oracle(self) -> ListOracle:
        return GainOracle(ranks.discounts, self.k, self.gain == "exponential", True)

    def order_delta(self, ranked: Array) -> float:
        gains = self._relative_gains(ranked)
        depth = int(min(ranked.size, self._depth(ranked.size)))
        discount = 1 / np.log2(np.arange(2, depth + 2))
        ideal = np.sort(gains)[::-1][:depth]
        return float(np.clip((ideal - gains[:depth]) @ discount / (ideal @ discount), 0, 1))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return self._within_depth(ranks) / np.log2(1 + ranks.rank)

    def smooth_shares(self, grades: Floats, weight: Floats, starts: Indices, n: Any) -> Floats:
        sizes = np.diff(starts, append=weight.size)
        gains = self._relative_gains(grades, np.repeat(grades[starts], sizes))
        before = np.cumsum(weight) - weight
        before -= np.repeat(before[starts], sizes)
        depth = np.inf if self.k is None else rows_at(self.k, np.repeat(n, sizes))
        discounts = ranks.discount_sums(before, np.clip(depth - before, 0, weight))
        return gains * weight / np.repeat(np.add.reduceat(gains * discounts, starts), sizes)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        grades = y.astype(np.float64)
        with np.errstate(over="ignore"):
            gains = grades if self.gain == "linear" else np.exp2(grades) - 1
            total = _discounted_gain(gains, output, weight, self._depth(y.size, weight))
        if math.isinf(total):
            raise ValueError(
                f"dcg is too large for a float with grades up to {grades.max():g}; "
                "use ndcg, or gain='linear'"
            )
        return total

    def _relative_gains(self, y: Array, top: Any = None) -> Floats:
        """Return the gains over that of the ``top`` grade, by default the highest."""
        grades = y.astype(np.float64)
        top = grades.max() if top is None else top
        if self.gain == "linear":
            return grades / top
        return np.exp2(grades - top) * (np.expm1(-np.log(2) * grades) / np.expm1(-np.log(2) * top))


@register_loss("ndcg")
@dataclass(frozen=True)
class NDCG(DCG):
    """Discounted gain as a share of the ideal order's; parameters and limits are :class:`DCG`'s."""

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if not y.any():
            return 0.0
        gains, depth = self._relative_gains(y), self._depth(y.size, weight)
        ideal = _discounted_gain(gains, gains, weight, depth)
        return min(_discounted_gain(gains, output, weight, depth) / ideal, 1.0)


def _discounted_gain(gains: Floats, scores: Floats, weight: Floats | None, depth: float) -> float:
    if weight is None and 2 * depth < scores.size:
        kept = scores >= np.partition(scores, -int(depth))[-int(depth)]
        gains, scores = gains[kept], scores[kept]
    order, first, before, size = ranks.tie_blocks(scores, weight)
    mean = np.add.reduceat((gains if weight is None else gains * weight)[order], first) / size
    counts = (before < depth) & (mean > 0)
    before = before[counts]
    return float(
        mean[counts] @ ranks.discount_sums(before, np.minimum(size[counts], depth - before))
    )


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")
