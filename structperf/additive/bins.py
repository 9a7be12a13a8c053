"""Where a column's bins go, and the scale on which its shape is taken to be smooth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.additive.edges import shortest_decimals
from structperf.additive.lookups import PAIR_SIDE
from structperf.model.columns import Codes, Column
from structperf.model.terms import Axis

MOST_SLOTS = 256  # so that a slot is one byte

# A value with this many rows can have an effect of its own, if it stands out from those near it.
_ROWS_OF_A_SPIKE, _MOST_SPIKES = 5, 64
# The parts of a value's rank. Quantiles of the rows alone would spend a column that is mostly 0 on
# that one value, so those of the distinct values count too. So does the value itself, as the
# outermost rows are few but far apart, and often the ones that matter.
_BY_ROWS, _BY_DISTINCT, _BY_VALUE = 0.6, 0.4, 0.15


@dataclass(frozen=True, eq=False)
class Bins:
    """A column's bins, which are the slots of ``axis``.

    Attributes
    ----------
    mass : ndarray
        The share of the rows in each slot, the classes counting equally.
    points : ndarray
        For numbers, a value from the middle of each bin.
    rank : ndarray
        For numbers, each bin's place from 0 to 1 on the scale on which shapes are smooth.
    spikes : ndarray of bool
        For numbers, the bins that are one value shared by many rows.
    """

    axis: Axis
    mass: Floats
    points: Floats
    rank: Floats
    spikes: Bools

    @property
    def varies(self) -> bool:
        """Whether there is more than one value, a missing one included."""
        return bool(np.count_nonzero(self.mass) > 1)

    @cached_property
    def coarse(self) -> tuple[Bins, Array]:
        """The fewer bins that a pair tells apart, and which of them each slot falls into."""
        axis = self.axis
        if axis.edges is None:
            assert axis.categories is not None
            kept = np.sort(np.argsort(-self.mass[:-2], kind="stable")[: PAIR_SIDE - 2])
            merged = np.full(axis.size, kept.size)
            merged[kept], merged[-1] = np.arange(kept.size), kept.size + 1
            axis, kept = Axis(axis.column, categories=axis.categories[kept]), kept[:0]
        else:
            kept = spaced(self.rank, PAIR_SIDE - 1)
            last = _last_before_halfway(self.rank, kept)
            merged = np.append(np.searchsorted(last, np.arange(self.rank.size)), kept.size)
            axis = Axis(axis.column, edges=axis.edges[last])
        mass: Array = np.bincount(merged, self.mass)
        return Bins(axis, mass, self.points[kept], self.rank[kept], self.spikes[kept]), merged


def find_bins(j: int, values: Column, weight: Floats, balanced: Floats) -> Bins:
    """Return the bins of column ``j``, from rows with these weights, which are above 0.

    Under the weights ``balanced`` the classes count equally, so that a rare class in a tail gets
    as many bins as the bulk of the rows.
    """
    if isinstance(values, Codes):
        counts = np.bincount(values.codes + 1, weight, values.distinct.size + 1)[1:]
        names = [(isinstance(name, str), name) for name in values.distinct]
        by_name = np.array(sorted(range(len(names)), key=names.__getitem__), dtype=np.intp)
        kept = np.argsort(-counts[by_name], kind="stable")[: MOST_SLOTS - 2]
        axis = Axis(j, categories=values.distinct[by_name[np.sort(kept)]])
        points, rank, spikes = np.empty(0), np.empty(0), np.empty(0, dtype=bool)
    else:
        edges, points, rank, spikes = _cut_numbers(values, weight, balanced)
        axis = Axis(j, edges=edges)
    mass = np.bincount(axis.locate(values), balanced, axis.size)
    return Bins(axis, mass / mass.sum(), points, rank, spikes)


def _cut_numbers(
    values: Floats, weight: Floats, balanced: Floats
) -> tuple[Floats, Floats, Floats, Bools]:
    finite = np.isfinite(values)
    distinct, which = np.unique(values[finite], return_inverse=True)
    if distinct.size < 2:
        return np.empty(0), np.zeros(1), np.zeros(1), np.zeros(1, dtype=bool)
    counts, mass = np.bincount(which, weight[finite]), np.bincount(which, balanced[finite])
    far = distinct.size // 1000  # values at each end that may be wild
    rank = unit(
        _BY_ROWS * unit(np.cumsum(mass) - mass / 2)
        + _BY_DISTINCT * np.linspace(0, 1, distinct.size)
        + _BY_VALUE * unit(np.clip(distinct, distinct[far], distinct[-1 - far]))
    )
    spikes, kept = _spikes(counts), np.arange(distinct.size)
    if distinct.size >= MOST_SLOTS:
        kept = with_neighbours(spikes)
        kept = np.union1d(kept, spaced(rank, MOST_SLOTS - 1 - kept.size))
    last = _last_before_halfway(rank, kept)
    edges = shortest_decimals(distinct[last], distinct[last + 1])
    return edges, distinct[kept], rank[kept], spikes[kept]


def _spikes(counts: Array) -> Bools:
    """Mark values with far more rows than their neighbours, or all common ones if they are few."""
    spikes = counts >= _ROWS_OF_A_SPIKE
    if counts.size > MOST_SLOTS // 2:
        around = np.pad(counts, 1, mode="reflect")
        spikes &= counts > _ROWS_OF_A_SPIKE * (np.maximum(around[:-2], around[2:]) + 1)
    spikes[np.argsort(-counts * spikes, kind="stable")[_MOST_SPIKES:]] = False
    return spikes


def with_neighbours(marked: Bools) -> Indices:
    """Return the places that are marked, or next to one that is."""
    return np.flatnonzero(np.convolve(marked, np.ones(3))[1:-1])


def spaced(rank: Floats, count: int) -> Indices:
    """Return at most ``count`` places, evenly spaced in rank, the ends included."""
    if rank.size <= count:
        return np.arange(rank.size)
    # No gap may swallow several of the marks, or a value with many rows would waste them.
    gaps = np.diff(rank)
    for _ in range(4):
        gaps = np.minimum(gaps, gaps.sum() / (count - 1))
    marks = np.linspace(0, gaps.sum(), count)
    places = np.interp(marks, np.append(0, gaps.cumsum()), np.arange(rank.size))
    return np.unique(np.rint(places + 1e-6).astype(np.intp))  # so rounding decides no tie


def _last_before_halfway(rank: Floats, kept: Indices) -> Indices:
    """Return the last place that is nearer to each kept one than to the next."""
    return np.searchsorted(rank, (rank[kept[:-1]] + rank[kept[1:]]) / 2 + 1e-12) - 1


def unit(ascending: Floats) -> Floats:
    """Stretch to run from 0 to 1, without overflow or underflow at any scale."""
    scaled = ascending / np.abs(ascending[[0, -1]]).max()
    return np.asarray((scaled - scaled[0]) / (scaled[-1] - scaled[0]))
