"""A trainable loss from a NumPy function of the confusion table."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Bools, Floats
from structperf.losses.table import TableLoss
from structperf.oracles.confusion import CallbackOracle, ConfusionOracle, Curvature

# Tables of up to this many cells are examined whole, and can be scanned if they are not monotone.
MAX_CELLS = 1 << 22
_ROUNDING = 1e-14


class ConfusionLoss(TableLoss):
    """The loss 1 − f, for a vectorised measure ``f(tp, fp, fn, tn)`` in [0, 1].

    The counts arrive as float arrays, and are fractional in the smooth surrogate. A 0/0 where
    tp or tn is 0, or where nothing is wrong, counts as 0; any other NaN, or a value outside
    [0, 1], raises ``ValueError``.

    ``f`` is examined once for each pair of class sizes. If it never improves with more errors,
    the built-ins' branch and bound is used. If it does, the whole table is scanned at each call,
    up to (P + 1)(N + 1) = 2²² cells; a larger one is refused. Such a larger table is examined on
    a 700 × 700 lattice, along whole rows and columns and at each box of the search, so a function
    that misbehaves only in isolated cells of it can go unnoticed.

    Examples
    --------
    >>> dice = ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn))
    """

    def __init__(self, f: Callable[[Floats, Floats, Floats, Floats], ArrayLike]) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of (tp, fp, fn, tn), got {f!r}")
        self.f = f
        self._curvatures: dict[tuple[float, float], Curvature | None] = {}

    def __repr__(self) -> str:
        return f"ConfusionLoss({getattr(self.f, '__name__', self.f)})"

    def from_counts(self, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            value = np.asarray(self.f(tp, fp, fn, tn), dtype=np.float64)
        if value.shape != np.shape(tp):
            raise ValueError(
                f"{self!r} must be vectorised: it gave shape {value.shape} for {np.shape(tp)}"
            )
        if value.min(initial=0) >= 0 and value.max(initial=1) <= 1:
            return value
        value = np.where(np.isnan(value) & ((tp == 0) | (tn == 0) | (fp + fn == 0)), 0.0, value)
        outside = np.flatnonzero(~(np.abs(value - 0.5) <= 0.5 + 1e-12))
        if outside.size:
            bad, *cell = (np.ravel(x)[outside[0]] for x in (value, tp, fp, fn, tn))
            where = "tp={:g}, fp={:g}, fn={:g}, tn={:g}".format(*cell)
            raise ValueError(
                f"{self!r} must stay in [0, 1], but is {'NaN' if np.isnan(bad) else bad} at {where}"
            )
        return np.clip(value, 0, 1)

    def _deltas(self, n_pos: float, n_neg: float, fn: Floats, fp: Floats) -> Floats:
        return 1 - self.from_counts(np.maximum(n_pos - fn, 0), fp, fn, np.maximum(n_neg - fp, 0))

    def _table(self, n_pos: float, n_neg: float, fn: Floats, fp: Floats) -> Floats:
        misses, alarms = np.meshgrid(fn, fp, indexing="ij")
        return self._deltas(n_pos, n_neg, misses.ravel(), alarms.ravel()).reshape(misses.shape)

    def _flip(
        self,
        y: Bools,
        scores: Floats,
        weight: Floats | None,
        margin: float,
        oracle: ConfusionOracle | None = None,
    ) -> tuple[float, Floats]:
        sizes = self._class_sizes(y, weight)
        curvature = self._curvature(sizes)
        if curvature is not None:
            return super()._flip(y, scores, weight, margin, CallbackOracle(self._deltas, curvature))
        if weight is not None or (sizes[0] + 1) * (sizes[1] + 1) > MAX_CELLS:
            raise ValueError(
                f"{self!r} is not monotone: it sometimes improves with more errors. Such a measure "
                f"is trained only without sample_weight and up to (P + 1)(N + 1) = {MAX_CELLS:,}; "
                "PlugInClassifier can tune a threshold for it at any size"
            )
        return self._scan(y, scores, margin)

    def _curvature(self, sizes: tuple[float, float]) -> Curvature | None:
        if sizes not in self._curvatures:
            self._curvatures[sizes] = self._examine(*sizes)
        return self._curvatures[sizes]

    def _examine(self, n_pos: float, n_neg: float) -> Curvature | None:
        """Return the curvature of Δ, or None if it is not monotone."""
        fn, fp = _counts(n_pos), _counts(n_neg)
        grids = [(fn, fp)]
        if fn.size * fp.size > MAX_CELLS:
            lines = MAX_CELLS // 2
            grids = [
                (_thin(fn, 700), _thin(fp, 700)),
                (fn, _thin(fp, lines // fn.size)),
                (_thin(fn, lines // fp.size), fp),
            ]
        convex_in_fn = convex_in_fp = concave_in_fp = True
        for fn, fp in grids:
            table = self._table(n_pos, n_neg, fn, fp)
            if min(np.diff(table, axis=0).min(), np.diff(table, axis=1).min()) < -_ROUNDING:
                return None
            bend = _below_chords(table, fp)
            convex_in_fn &= bool(_below_chords(table.T, fn).min(initial=0) >= -_ROUNDING)
            convex_in_fp &= bool(bend.min(initial=0) >= -_ROUNDING)
            concave_in_fp &= bool(bend.max(initial=0) <= _ROUNDING)
        if convex_in_fn and convex_in_fp:
            return Curvature.CONVEX
        if convex_in_fn and concave_in_fp and self._concave_between_counts(n_pos, n_neg):
            return Curvature.CONCAVE_IN_FP
        return Curvature.UNKNOWN

    def _concave_between_counts(self, n_pos: float, n_neg: float) -> bool:
        """The search's bound for a concave Δ also reads it halfway between whole counts."""
        fn, fp = _counts(n_pos), _counts(2 * n_neg) / 2
        table = self._table(n_pos, n_neg, _thin(fn, MAX_CELLS // 2 // fp.size), fp)
        return bool(_below_chords(table, fp).max(initial=0) <= _ROUNDING)

    def _scan(self, y: Bools, scores: Floats, margin: float) -> tuple[float, Floats]:
        """Find the most violated labels of a measure of any shape. O(P·N)."""
        pos, neg = np.flatnonzero(y), np.flatnonzero(~y)
        pos = pos[np.argsort(scores[pos], kind="stable")]
        neg = neg[np.argsort(-scores[neg], kind="stable")]
        unit_pos, unit_neg = self.score_units(pos.size, neg.size)
        table = self._table(pos.size, neg.size, _counts(pos.size), _counts(neg.size))
        a, b = int(np.sum(scores[pos] <= 0)), int(np.sum(scores[neg] > 0))
        if margin > 0:
            cost = np.add.outer(
                unit_pos * _cost_from_peak(scores[pos], a),
                unit_neg * _cost_from_peak(-scores[neg], b),
            )
            a, b = divmod(int(np.argmax(margin * table - cost)), neg.size + 1)
        g = np.zeros(y.size)
        g[pos[:a]], g[neg[:b]] = -unit_pos, unit_neg
        return float(table[a, b]), g


def _counts(total: float) -> Floats:
    """Return every count from 0 to a whole ``total``; else a fine, even grid."""
    steps = math.ceil(total) if float(total).is_integer() else max(math.ceil(total), 256)
    return np.linspace(0, total, min(steps, 1 << 20) + 1)


def _thin(counts: Floats, size: int) -> Floats:
    """Keep about ``size`` counts: both ends, and more of those near them, where ratios bend."""
    if counts.size <= size:
        return counts
    last = counts.size - 1
    near = np.geomspace(1, last, size // 4).astype(np.intp)
    even = np.linspace(0, last, max(size // 2, 2)).astype(np.intp)
    return counts[np.unique(np.concatenate([near, last - near, even]))]


def _below_chords(table: Floats, x: Floats) -> Floats:
    """Return how far each inner entry of a row lies below the chord of its neighbours."""
    share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    return table[:, :-2] + share * (table[:, 2:] - table[:, :-2]) - table[:, 1:-1]


def _cost_from_peak(ascending: Floats, peak: int) -> Floats:
    """Return prefix sums less their minimum, summed outwards so huge scores swamp nothing."""
    with np.errstate(over="ignore"):
        before, after = -np.cumsum(ascending[:peak][::-1])[::-1], np.cumsum(ascending[peak:])
    return np.concatenate([before, [0.0], after])
