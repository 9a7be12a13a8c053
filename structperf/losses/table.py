"""The bases of measures that depend on the confusion table alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Array, Bools, Floats, Matrix
from structperf.losses import checks
from structperf.losses.base import Loss, Measure, weighted_row_sum
from structperf.losses.flips import Flips
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.smooth.base import Objective
from structperf.losses.smooth.counts import CountObjective
from structperf.losses.target import Target
from structperf.oracles.confusion import ConfusionOracle, Curvature, most_violated_flips


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Divide, with 0 where the denominator is 0."""
    top, bottom = np.broadcast_arrays(np.asarray(numerator, float), np.asarray(denominator, float))
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)


def _smallest_flip(weight: Floats | None, sizes: tuple[float, float]) -> float:
    """A whole weight is that many rows, flipped one by one; any other is flipped in any part."""
    if weight is None:
        return 1.0
    whole = np.array_equal(weight, np.rint(weight)) and sum(sizes) < 2**52
    return max(1.0 if whole else min(sizes) / (64.1 * weight.size), max(sizes) * 2.0**-50)


class ConfusionMeasure(Measure):
    """A measure of predicted labels. A subclass defines :meth:`from_counts`."""

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        """Return the measure of each table, given float arrays of one shape; 0/0 is 0."""
        raise NotImplementedError(f"{self.name} does not define from_counts")

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        cells = np.bincount(2 * y.astype(np.uint8) + output, weight, minlength=4)
        tn, fp, fn, tp = cells.astype(np.float64).reshape(4, 1)
        return float(self.from_counts(tp, fp, fn, tn)[0])

    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(goal=self)

    def smooth(self, target: Target) -> Objective | None:
        if target.queries is not None:
            return None
        return CountObjective(target, self._table_deltas, self._rows_per_unit(*target.class_sizes))

    def _rows_per_unit(self, n_pos: float, n_neg: float) -> float:
        return min(n_pos, n_neg)

    def _table_deltas(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        value = self.from_counts(tp, fp, fn, tn)
        if not np.isfinite(value).all():
            raise ValueError(f"the loss {self.name} returned NaN or infinity")
        return 1 - value if self.greater_is_better else value


class TableLoss(ConfusionMeasure, Loss):
    """A trainable confusion measure. A subclass defines :meth:`oracle`, which holds its formula.

    Outputs are labels. With a positives missed and b negatives flagged,
    R = max of Δ(a, b) − u₊·Σ s over the a + u₋·Σ s over the b. Expected O(n).
    """

    supports_weights = True

    def oracle(self) -> ConfusionOracle:
        """Return the compiled Δ."""
        raise NotImplementedError(f"{self.name} does not define oracle")

    def score_units(self, n_pos: float, n_neg: float) -> tuple[float, float]:
        """Return (u₊, u₋), the weight in φ of a positive's and of a negative's score."""
        return 1 / n_pos, 1 / n_pos

    def steepest_false_alarm(self, n_pos: float, n_neg: float) -> float:
        """Return an upper bound on what one more false alarm adds to Δ.

        A negative whose score costs more than that is never in the answer.
        """
        return np.inf

    def lowest_false_alarm(self, n_pos: float, n_neg: float, margin: float) -> float:
        steepest = self.steepest_false_alarm(n_pos, n_neg)
        if steepest == np.inf:
            return -np.inf
        return -margin * steepest / self.score_units(n_pos, n_neg)[1] * (1 + 1e-9)

    def flips(self, target: Target) -> Flips | None:
        if target.queries is not None or target.y.ndim > 1 or target.y.dtype != bool:
            return None
        if type(self).most_violated is not TableLoss.most_violated:
            return None  # a subclass's own search may define another R
        n_pos, n_neg = sizes = self._class_sizes(target.y, target.weight)
        curvature, units = self._curvature(sizes), self.score_units(*sizes)
        if curvature in (None, Curvature.UNKNOWN) or min(units) == 0:
            return None

        def deltas(fn: Floats, fp: Floats) -> Floats:
            return self._table_deltas(np.maximum(n_pos - fn, 0), fp, fn, np.maximum(n_neg - fp, 0))

        concave, step = curvature == Curvature.CONCAVE_IN_FP, _smallest_flip(target.weight, sizes)
        return Flips(deltas, concave, target.y, target.weight, units, step)

    def _curvature(self, sizes: tuple[float, float]) -> Curvature | None:
        """Return how Δ curves for classes of these sizes, or None if it is not monotone."""
        return self.oracle().curvature

    def _rows_per_unit(self, n_pos: float, n_neg: float) -> float:
        return 1 / max(self.score_units(n_pos, n_neg))

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        tables = np.array(np.broadcast_arrays(tp, fp, fn, tn), dtype=np.float64, order="C")
        return self.oracle().values(tables.reshape(4, -1)).reshape(tables.shape[1:])

    def delta(self, y: ArrayLike, output: ArrayLike) -> float:
        labels = checks.as_binary(y)
        value = self.score(labels, checks.as_binary(output, "output", labels.size))
        return 1.0 - value if self.greater_is_better else value

    def joint_feature(self, X: Matrix, y: ArrayLike, output: ArrayLike) -> Floats:
        """Return the sum of the rows labelled positive, each times its class's u."""
        labels = checks.as_binary(y)
        unit_pos, unit_neg = self.score_units(*self._class_sizes(labels, None))
        flagged = checks.as_binary(output, "output", labels.size)
        return weighted_row_sum(X, np.where(labels, unit_pos, unit_neg) * flagged)

    def argmax(self, y: ArrayLike, scores: ArrayLike) -> Array:
        labels = checks.as_binary(y)
        _, g = self.most_violated(labels, scores)
        return (labels ^ (g != 0)).astype(np.intp)

    def most_violated(
        self,
        y: ArrayLike,
        scores: ArrayLike,
        margin: float = 1.0,
        sample_weight: ArrayLike | None = None,
    ) -> tuple[float, Floats]:
        labels = checks.as_binary(y)
        return self._flip(
            labels,
            checks.as_scores(scores, labels.size),
            checks.as_weights(sample_weight, labels.size),
            checks.check_number("margin", margin, 0),
        )

    def _flip(
        self,
        y: Bools,
        scores: Floats,
        weight: Floats | None,
        margin: float,
        oracle: ConfusionOracle | None = None,
    ) -> tuple[float, Floats]:
        sizes = self._class_sizes(y, weight)
        g = np.empty(y.size)
        delta = most_violated_flips(
            oracle or self.oracle(),
            y.view(np.uint8),
            scores,
            weight,
            *sizes,
            *self.score_units(*sizes),
            margin,
            _smallest_flip(weight, sizes),
            g,
        )
        return delta, g

    def _class_sizes(self, y: Bools, weight: Floats | None) -> tuple[float, float]:
        if weight is None:
            n_pos = float(np.count_nonzero(y))
            n_neg = y.size - n_pos
        else:
            n_pos, n_neg = float(weight @ y), float(weight @ ~y)
        if n_pos == 0 or n_neg == 0:
            raise ValueError(f"y has only one class; {self.name} needs both to be trained")
        return n_pos, n_neg
