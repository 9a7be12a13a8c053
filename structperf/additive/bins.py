"""Where a column's bins go, and the scale on which its shape is taken to be smooth."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.additive.edges import shortest_decimals
from structperf.additive.likelihood import Likelihood
from structperf.additive.lookups import PAIR_SIDE
from structperf.losses.target import Target
from structperf.model.columns import Codes, Columns, ColumnValues
from structperf.model.expressions import Value, places_of
from structperf.model.fields import Field
from structperf.model.terms import Axis

# So that a slot is one byte, or two in a table with a column of many levels.
_MAX_SLOTS, _MAX_LEVELS = 1 << 8, (1 << 16) - 2
# A value with this many rows can have an effect of its own, if it stands out from those near it.
_ROWS_OF_A_SPIKE, _MAX_SPIKES = 5, 64
# The parts of a value's rank. Quantiles of the rows alone would spend a column that is mostly 0 on
# that one value, so those of the distinct values count too. So does the value itself, as the
# outermost rows are few but far apart, and often the ones that matter.
_BY_ROWS, _BY_DISTINCT, _BY_VALUE = 0.6, 0.4, 0.15
_MIN_OBSERVATIONS = 2  # of a level that is named


class RowWeights(NamedTuple):
    """What each row counts for when bins are placed.

    Under ``balanced`` the classes count equally, so that a rare class in a tail gets as many bins
    as the bulk of the rows. ``evidence`` is in independent rows. ``observations`` is how many the
    row stands for: a fraction if it is a copy, and more than 1 in a table of counts.
    """

    balanced: Floats
    evidence: Floats
    observations: Floats
    subjects: Indices | None = None

    @classmethod
    def of(cls, likelihood: Likelihood, target: Target) -> RowWeights:
        observations = np.sign(likelihood.weight)
        if (each := target.observation_weight) is not None:
            observations *= target.weight_or_ones / np.where(each > 0, each, 1)
        return cls(likelihood.balanced(), likelihood.weight, observations, target.subjects)


@dataclass(frozen=True, eq=False)
class Bins:
    """The slots of ``axis``. The first ``rank.size`` are in order, and the others are levels.

    Attributes
    ----------
    place : int
        Which line of the binned rows holds them.
    mass : ndarray
        The share of the rows in each slot, the classes counting equally.
    counts : ndarray
        The independent rows in each slot.
    points : ndarray
        A value from the middle of each ordered slot.
    rank : ndarray
        Each ordered slot's place from 0 to 1 on the scale on which shapes are smooth.
    spikes : ndarray of bool
        The ordered slots that are one value shared by many rows.
    sign : int
        The direction in which terms must be monotone over the ordered slots, or 0.
    """

    place: int
    axis: Axis
    mass: Floats
    counts: Floats
    points: Floats
    rank: Floats
    spikes: Bools
    sign: int = 0

    @property
    def varies(self) -> bool:
        """Whether there is more than one value, a missing one included."""
        return bool(np.count_nonzero(self.mass) > 1)

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """The places in X of the columns that are read."""
        return places_of([self.axis.value])

    @cached_property
    def coarse(self) -> tuple[Indices, Floats]:
        """Each slot's place among the few that a pair tells apart, and the ordered ones' ranks."""
        n_ordered, slots = self.rank.size, np.arange(self.mass.size)
        shared = slots[-2 if self.axis.edges is None else -1]  # by the rare levels
        levels = slots[n_ordered:shared]
        most = PAIR_SIDE // 4 if n_ordered else PAIR_SIDE - 2
        levels = levels[np.argsort(-self.counts[levels].round(9), kind="stable")[:most]]
        levels = np.append(np.sort(levels), slots[shared:])
        kept = spaced(self.rank, PAIR_SIDE - levels.size)
        merged = np.full(slots.size, kept.size + np.searchsorted(levels, shared))
        merged[levels] = kept.size + np.arange(levels.size)
        last = _last_before_halfway(self.rank, kept)
        merged[:n_ordered] = np.searchsorted(last, slots[:n_ordered])
        return merged, self.rank[kept]

    def merged(self, groups: Indices) -> tuple[Axis, Indices]:
        """Return the least axis that tells these groups of slots apart, and each slot's on it."""
        axis, kept = self.axis, np.ones(groups.size, dtype=bool)
        if axis.edges is not None:
            kept[1 : self.rank.size] = cuts = np.diff(groups[: self.rank.size]) != 0
            return replace(axis, edges=axis.edges[cuts]), np.cumsum(kept) - 1
        assert axis.categories is not None
        kept[:-2] = (groups[:-2] != groups[-2]) | bool(self.rank.size)
        slots = np.cumsum(kept) - 1
        return replace(axis, categories=axis.categories[kept[:-2]]), np.where(
            kept, slots, slots[-2]
        )


def bin_column(j: int, columns: Columns, weights: RowWeights) -> Bins:
    """Return the bins of the column at place ``j``."""
    field, values = columns.schema.fields[j], columns[j]
    if not field.is_coded:
        return bin_numbers(j, j, values, weights, field.special_values)
    if field.ordered:
        axis = Axis(j, categories=np.array(field.categories, dtype=object))
        slots = axis.locate(values)
        mass, counts = (np.bincount(slots, weight, axis.size)[:-2] for weight in weights[:2])
        if np.count_nonzero(mass) > 1:
            points = np.arange(float(mass.size))
            return _bins(j, axis, values, weights, points, _rank(points, mass), _spikes(counts))
    axis = Axis(j, categories=_levels(field, values, weights))
    return _bins(j, axis, values, weights, np.empty(0), np.empty(0), np.empty(0, dtype=bool))


def bin_numbers(
    place: int,
    column: int | Value,
    values: Floats,
    weights: RowWeights,
    special_values: tuple[float, ...] = (),
) -> Bins:
    """Return the bins of some numbers, from rows whose weights are above 0."""
    plain = np.isfinite(values) & ~np.isin(values, special_values)
    distinct, which = np.unique(values[plain], return_inverse=True)
    if distinct.size < 2:
        axis = Axis(column, np.empty(0), special_values=special_values)
        return _bins(place, axis, values, weights, np.zeros(1), np.zeros(1), np.zeros(1, bool))
    mass, counts = (np.bincount(which, weight[plain]) for weight in weights[:2])
    rank, spikes, kept = _rank(distinct, mass), _spikes(counts), np.arange(distinct.size)
    if distinct.size > (most := _MAX_SLOTS - 1 - len(special_values)):
        kept = with_neighbours(spikes)
        kept = np.union1d(kept, spaced(rank, max(most - kept.size, PAIR_SIDE)))
    last = _last_before_halfway(rank, kept)
    edges = shortest_decimals(distinct[last], distinct[last + 1])
    axis = Axis(column, edges, special_values=special_values)
    return _bins(place, axis, values, weights, distinct[kept], rank[kept], spikes[kept])


def _levels(field: Field, values: Codes, weights: RowWeights) -> Array:
    """Return the categories that get a slot.

    Those of one observation or one subject are pooled with the unseen. They then say what a new
    level is worth, and an identifier leaves no trace.
    """
    size = len(field.categories) + 2
    slots = values.slots(field.categories)
    counts = np.bincount(slots, weights.observations, size).round(9)
    if weights.subjects is not None:
        seen = np.unique((weights.subjects * size + slots)[weights.observations > 0])
        counts = np.minimum(counts, np.bincount(seen % size, minlength=size))
    kept = np.argsort(-counts[:-2], kind="stable")[:_MAX_LEVELS]
    return np.array(field.categories, dtype=object)[
        np.sort(kept[counts[kept] >= _MIN_OBSERVATIONS])
    ]


def _bins(place: int, axis: Axis, values: ColumnValues, weights: RowWeights, *ordered: Any) -> Bins:
    slots = axis.locate(values)
    mass, counts = (np.bincount(slots, weight, axis.size) for weight in weights[:2])
    return Bins(place, axis, mass / mass.sum(), counts.astype(float), *ordered)


def _rank(distinct: Floats, mass: Array) -> Floats:
    far = distinct.size // 1000  # values at each end that may be outliers
    return unit(
        _BY_ROWS * unit(np.cumsum(mass) - mass / 2)
        + _BY_DISTINCT * np.linspace(0, 1, distinct.size)
        + _BY_VALUE * unit(np.clip(distinct, distinct[far], distinct[-1 - far]))
    )


def _spikes(counts: Array) -> Bools:
    """Mark values with far more rows than their neighbours, or all common ones if they are few."""
    counts = counts.round(9)
    spikes = counts >= _ROWS_OF_A_SPIKE
    if counts.size > _MAX_SLOTS // 2:
        around = np.pad(counts, 1, mode="reflect")
        spikes &= counts > _ROWS_OF_A_SPIKE * (np.maximum(around[:-2], around[2:]) + 1)
    spikes[np.argsort(-counts * spikes, kind="stable")[_MAX_SPIKES:]] = False
    return spikes


def with_neighbours(marked: Bools) -> Indices:
    """Return the places that are marked, or next to one that is."""
    return np.flatnonzero(np.convolve(marked, np.ones(3))[1:-1])


def spaced(rank: Floats, count: int) -> Indices:
    """Return at most ``count`` places, evenly spaced in rank, the ends included."""
    if rank.size <= count:
        return np.arange(rank.size)
    # Cap the gaps, so that a frequent value takes one knot.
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
