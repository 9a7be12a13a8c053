"""Measures of the ROC curve: its area, the area over a band, and its height at the left edge."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.checks import check_number
from structperf.losses.curve import count_curve
from structperf.losses.listwise import ListLoss
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.registry import register_loss
from structperf.losses.smooth.credit import Ranks
from structperf.oracles.base import ListOracle
from structperf.oracles.roc import BandOracle, TopNegativeOracle, mean_height

NORMALIZATIONS = ("mean", "raw", "mcclish")


@register_loss("auc")
@dataclass(frozen=True)
class AUC(ListLoss):
    """The area under the ROC curve: the share of (positive, negative) pairs in the right order.

    A tied pair counts ½. A query with no negative row has no pairs and scores 0. R is the mean
    over the pairs of max(0, 1 − sᵢ + sⱼ), found by one merge in O(n log n).
    """

    supports_weights = True

    def oracle(self) -> ListOracle:
        return BandOracle(0.0, 1.0, True)

    def order_delta(self, ranked: Array) -> float:
        return _band_delta(ranked, 0.0, 1.0)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        return 1 - ranks.alarms / ranks.n_neg

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        curve = count_curve(y, output, weight)
        return mean_height(curve.fp, curve.tp, 0.0, 1.0)


@register_loss("partial_auc")
@dataclass(frozen=True)
class PartialAUC(ListLoss):
    """The area under the interpolated ROC curve between two false-positive rates.

    Tied scores give a sloping segment. A query with no negative row scores 0. Δ is 1 minus the
    curve's mean height over the band. In R each positive picks its own number r of top negatives
    to fall below, for (r − Nα)₊ − Σ (sᵢ − s₍ⱼ₎) over j ≤ r ≤ Nβ, all over PN(β − α). Fractional
    Nα and Nβ weigh the negatives at the band's ends. O(n log n).

    Parameters
    ----------
    alpha, beta : float
        The band, with 0 ≤ alpha < beta ≤ 1.
    tight : bool
        Whether φ holds the top Nβ negatives only. ``False`` keeps all of them, as SVMpAUC did
        when first published, which is a looser bound on the same Δ.
    normalize : {"mean", "raw", "mcclish"}
        What is scored: the area over β − α, the area itself, or the area rescaled so that chance
        is ½ and a perfect order is 1. Training is the same for all three.
    """

    alpha: float = 0.0
    beta: float = 0.1
    tight: bool = True
    normalize: str = "mean"

    supports_weights = True

    def __post_init__(self) -> None:
        alpha = check_number("alpha", self.alpha, 0, 1, closed="[)")
        beta = check_number("beta", self.beta, 0, 1, closed="(]")
        if alpha >= beta:
            raise ValueError(f"alpha must be less than beta, got alpha={alpha} and beta={beta}")
        if not isinstance(self.tight, bool | np.bool_):
            raise ValueError(f"tight must be True or False, got {self.tight!r}")
        if self.normalize not in NORMALIZATIONS:
            raise ValueError(
                f"normalize must be one of {', '.join(NORMALIZATIONS)}, got {self.normalize!r}"
            )
        vars(self).update(alpha=alpha, beta=beta, tight=bool(self.tight))

    def oracle(self) -> ListOracle:
        return BandOracle(self.alpha, self.beta, self.tight)

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(limits={"max_fpr": self.beta}, band=(self.alpha, self.beta))

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        return math.ceil(self.beta * n_neg) if self.tight else n_neg

    def order_delta(self, ranked: Array) -> float:
        return _band_delta(ranked, self.alpha, self.beta)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        band = self.beta - self.alpha

        def past(edge: float) -> Floats:
            """The false positive rate beyond an edge, with a tenth of the corner rounded."""
            soft = 0.1 * min(edge, band) * ranks.softness
            excess = ranks.alarms / ranks.n_neg - edge
            return soft * np.logaddexp(0, excess / soft) if soft else excess

        return 1 - (past(self.alpha) - past(self.beta)) / band

    def order_coefficients(self, ranked: Array) -> Floats:
        n_neg = np.count_nonzero(~ranked)
        counted = np.ones(n_neg)
        if self.tight:
            counted = np.clip(self.beta * n_neg - np.arange(n_neg), 0, 1)
        return _swap_coefficients(ranked, counted / ((self.beta - self.alpha) * n_neg))

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if y.all():
            return 0.0
        curve = count_curve(y, output, weight)
        height = mean_height(curve.fp, curve.tp, self.alpha, self.beta)
        if self.normalize == "raw":
            return height * (self.beta - self.alpha)
        if self.normalize == "mcclish":
            return 1 - (1 - height) / ((1 - self.alpha) + (1 - self.beta))
        return height


@register_loss("pos_at_top")
@dataclass(frozen=True)
class PosAtTop(ListLoss):
    """The share of the positives that score strictly above every negative.

    A query with no negative row scores 1. R is the mean over the positives of the hinge against
    the top negative, so no other negative is sorted: O(n + P log P).
    """

    supports_weights = True

    def oracle(self) -> ListOracle:
        return TopNegativeOracle()

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        return 1

    def order_delta(self, ranked: Array) -> float:
        return 1 - int(np.argmin(ranked)) / int(np.count_nonzero(ranked))

    def smooth_credit(self, ranks: Ranks) -> Floats:
        # The slow fall of 1 / place lets positives far from the top still count.
        place, softness = 1 + ranks.alarms, ranks.softness
        return softness / place + (1 - softness) * ranks.within(place, 1)

    def order_coefficients(self, ranked: Array) -> Floats:
        counted = np.zeros(np.count_nonzero(~ranked))
        counted[0] = 1
        return _swap_coefficients(ranked, counted)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        if y.all():
            return 1.0
        clear = output[y] > output[~y].max()
        return float(np.average(clear, weights=None if weight is None else weight[y]))


def _band_delta(ranked: Array, alpha: float, beta: float) -> float:
    fp, tp = np.cumsum(~ranked, dtype=np.float64), np.cumsum(ranked, dtype=np.float64)
    return 1 - mean_height(fp, tp, alpha, beta)


def _swap_coefficients(ranked: Array, counted: Floats) -> Floats:
    """Return g when each swapped pair with the j-th negative counts ``counted[j]`` over P."""
    n_pos = np.count_nonzero(ranked)
    g = np.zeros(ranked.size)
    g[~ranked] = counted
    above = np.cumsum(g)
    g *= n_pos - np.cumsum(ranked)
    g[ranked] = -above[ranked]
    return g / n_pos
