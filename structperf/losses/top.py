"""Measures that count the positives among the top rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.checks import check_cutoff, cutoff_rows
from structperf.losses.curve import count_curve
from structperf.losses.listwise import ListLoss
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.orders import rows_at
from structperf.losses.registry import register_loss
from structperf.losses.smooth.credit import Ranks
from structperf.oracles.base import ListOracle
from structperf.oracles.top import TopOracle


class TopLoss(ListLoss):
    """A measure that rises by the same step with each positive among the top k rows.

    An order with b negatives inside the top k and a positives outside misses m = min(a, b) hits
    that the best order has. Δ is that shortfall, m steps, so it is 0 for the best order even when
    k ≠ P. R is the maximum over m of Δ·(1 + mean of the top b negatives − mean of the lowest a
    positives). Only k negatives are sorted: O(n + (P + k) log(P + k)).

    A tied block that the cut-off divides counts in proportion, which is the expected value over
    its orders. The oracle takes no weights.
    """

    # One step is 1 over this combination of k, P and n.
    _divisor: ClassVar[tuple[float, float, float]] = (1, 0, 0)

    def __post_init__(self) -> None:
        if "k" in vars(self):
            vars(self)["k"] = check_cutoff(vars(self)["k"])

    @property
    def _cutoff(self) -> int | float | None:
        """A count, a share of the rows, or None for the number of positives."""
        return getattr(self, "k", None)

    def n_selected(self, n_rows: int, n_positives: int) -> int:
        """Return how many top rows are selected from such a list: at most ``n_rows``."""
        return int(min(self._resolve(n_rows, n_positives), n_rows))

    def steps(self, n_rows: float, n_positives: float) -> float:
        """Return how many more hits in such a list would raise the measure by 1."""
        return self._steps(self._resolve(n_rows, n_positives), n_positives, n_rows)

    def oracle(self) -> ListOracle:
        return TopOracle(self._cutoff, self._divisor)

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(selected=self._resolve, depth=self._resolve)

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        return min(self.n_selected(n_pos + n_neg, n_pos), n_neg)

    def order_delta(self, ranked: Array) -> float:
        n, n_pos = ranked.size, int(np.count_nonzero(ranked))
        n_top = self.n_selected(n, n_pos)
        missed = min(n_top, n_pos) - int(np.count_nonzero(ranked[:n_top]))
        return missed / self._steps(self._resolve(n, n_pos), n_pos, n)

    def smooth_credit(self, ranks: Ranks) -> Floats:
        k = np.minimum(self._rows(ranks.n_pos, ranks.n_neg), ranks.n_pos + ranks.n_neg)
        return ranks.within(ranks.rank, k) * ranks.n_pos / np.minimum(k, ranks.n_pos)

    def smooth_scale(self, n_pos: Any, n_neg: Any) -> Any:
        k = self._rows(n_pos, n_neg)
        return np.minimum(k, n_pos) / self._steps(k, n_pos, n_pos + n_neg)

    def _rows(self, n_pos: Any, n_neg: Any) -> Any:
        return n_pos if self._cutoff is None else rows_at(self._cutoff, n_pos + n_neg)

    def order_coefficients(self, ranked: Array) -> Floats:
        g, delta = np.zeros(ranked.size), self.order_delta(ranked)
        if delta > 0:
            inside = np.arange(g.size) < self.n_selected(g.size, int(np.count_nonzero(ranked)))
            intruders, left_out = inside & ~ranked, ranked & ~inside
            g[intruders] = delta / np.count_nonzero(intruders)
            g[left_out] = -delta / np.count_nonzero(left_out)
        return g

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        _, tp, fp = count_curve(y, output, weight)
        # A share of the rows is rounded up, so their total must not depend on their order.
        n, n_pos = y.size if weight is None else math.fsum(weight), float(tp[-1])
        k = self._resolve(n, n_pos)
        hits = float(np.interp(k, np.append(0, tp + fp), np.append(0, tp)))
        return min(max(self._from_hits(hits, k, n_pos, n), 0.0), 1.0)

    def _resolve(self, n: float, n_pos: float) -> float:
        k = self._cutoff
        if k is None:
            return n_pos
        # Only a count can pass the end of the list, even if fractional weights add up to n.
        return min(cutoff_rows(k, n), n) if isinstance(k, float) else k

    def _steps(self, k: float, n_pos: float, n: float) -> float:
        of_cutoff, of_positives, of_rows = self._divisor
        return of_cutoff * k + of_positives * n_pos + of_rows * n

    def _from_hits(self, hits: float, k: float, n_pos: float, n: float) -> float:
        return hits / self._steps(k, n_pos, n)


@register_loss("precision_at_k")
@dataclass(frozen=True)
class PrecisionAtK(TopLoss):
    """The number of positives among the top k rows, over k, even in a query shorter than k.

    ``k`` is a count (int), or a share of the rows (float) that is rounded up.
    """

    k: int | float = 10


@register_loss("recall_at_k")
@dataclass(frozen=True)
class RecallAtK(TopLoss):
    """The share of the positives that are among the top k rows.

    ``k`` is a count (int), or a share of the rows (float) that is rounded up.
    """

    k: int | float = 10

    _divisor = (0, 1, 0)


@register_loss("prbep")
@dataclass(frozen=True)
class PRBEP(TopLoss):
    """The precision-recall break-even point: precision among the top P rows, which is recall."""


@register_loss("accuracy_at_top")
@dataclass(frozen=True)
class AccuracyAtTop(TopLoss):
    """Accuracy when exactly the top k rows are flagged, (TP + TN) / n.

    This is classification accuracy with the threshold at the top τ-quantile of the scores, after
    Boyd, Cortes, Mohri and Radovanovic, "Accuracy at the Top" (NIPS 2012). ``k`` is that share τ
    (float), rounded up to whole rows, or a count (int). A missed hit is two errors, so Δ = 2m/n.
    """

    k: int | float = 0.05

    _divisor = (0, 0, 0.5)

    def _from_hits(self, hits: float, k: float, n_pos: float, n: float) -> float:
        return 1 - ((min(k, n) - hits) + (n_pos - hits)) / n


@register_loss("wta")
@dataclass(frozen=True)
class WinnerTakesAll(TopLoss):
    """Winner takes all: 1 if the top row is positive, else 0.

    It is precision at 1, the "top 1" measure of the KDD Cup 2004 (kdd.org/kdd-cup). Rows tied for
    the top give their share of positives, by weight. R is the hinge between the top negative and
    the mean of the positives.
    """

    @property
    def _cutoff(self) -> int:
        return 1

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(selected=self._resolve)

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        # The winner is a row, not a unit of weight: a light row must not share the top place.
        top = output == output.max()
        return float(np.average(y[top], weights=None if weight is None else weight[top]))
