"""The distribution of a column in training: shares by bin, and no single row's value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structperf._typing import Array, Floats, Indices

# Fewer values than this say nothing about a column as a whole.
FEW = 10
_MAX_BINS, _MIN_ROWS_PER_BIN = 10, 20
# An edge may move by this part of a bin's rows to reach a round number.
_EDGE_SLACK = 0.3
_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 10_000, 1000, 500_000
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Profile:
    """The training rows' shares by slot.

    Attributes
    ----------
    shares : tuple of float
        For numbers: each bin, each of the field's special values, then missing. For categories:
        each of the field's categories, any other, then missing. They sum to 1.
    n_rows : float
        The effective number of rows behind the shares.
    edges : tuple of float
        A number's bin is how many of these are below it.
    low, high : float or None
        Round numbers that enclose the values; None for a constant.
    size : float or None
        The geometric mean of the absolute values that are not 0.
    singletons : float
        The share of the rows whose category occurred once: the Good–Turing estimate of the share
        of new rows that bring a new one.
    unweighted : tuple of float or None
        Where rows had weights, the shares without them.
    moments : tuple of float or None
        Of numbers without weights, a rounded mean and standard deviation.
    """

    shares: tuple[float, ...]
    n_rows: float
    edges: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None
    size: float | None = None
    singletons: float = 0.0
    unweighted: tuple[float, ...] | None = None
    moments: tuple[float, float] | None = None

    @classmethod
    def of_slots(cls, slots: Indices, n_slots: int, weight: Floats | None = None) -> Profile:
        """Describe rows by their slots."""
        by_row = _shares(np.bincount(slots, minlength=n_slots))
        if weight is None:
            return cls(by_row, float(slots.size))
        weight = weight / weight.max()
        effective = round(float(weight.sum() ** 2 / (weight @ weight)), 1)
        weighted = _shares(np.bincount(slots, weight, n_slots))
        return cls(weighted, effective, unweighted=None if weighted == by_row else by_row)

    def slots(self, values: Floats, special_values: Sequence[float] = ()) -> Indices:
        """Return each number's place in ``shares``."""
        return _slots(values, self.edges, special_values)

    def merged(self, slots: Indices) -> Profile:
        """Return the profile in which slot i has become part of slot ``slots[i]``."""
        by_row = self.unweighted and _shares(np.bincount(slots, self.unweighted))
        return replace(self, shares=_shares(np.bincount(slots, self.shares)), unweighted=by_row)


def sample_rows(n_rows: int, size: int, weight: Floats | None = None) -> Indices:
    """Return at most ``size`` of the rows whose weight is not 0, in step with no period."""
    kept = None if weight is None or weight.all() else np.flatnonzero(weight)
    n_rows = n_rows if kept is None else kept.size
    if n_rows <= size:
        rows = np.arange(n_rows)
    else:  # one row from each of so many runs, placed by the golden ratio
        ends = np.arange(size + 1) * n_rows // size
        rows = ends[:-1] + (np.arange(size) * _GOLDEN % 1 * np.diff(ends)).astype(np.intp)
    return rows if kept is None else kept[rows]


def number_rows(n_rows: int, n_columns: int, weight: Floats | None = None) -> Indices:
    """Return the rows on which numbers are profiled: a sample, which is smaller in a wide table."""
    return sample_rows(n_rows, int(np.clip(_MAX_CELLS // n_columns, _MIN_ROWS, _MAX_ROWS)), weight)


def _shares(counts: Array) -> tuple[float, ...]:
    return tuple(np.round(counts / counts.sum(), 9).tolist())


def _slots(values: Floats, edges: Sequence[float], special_values: Sequence[float]) -> Indices:
    slots = np.zeros(values.size, dtype=np.min_scalar_type(len(edges) + len(special_values) + 1))
    for edge in edges:  # with so few edges, quicker than bisection
        slots += values > edge
    for at, value in enumerate(special_values, len(edges) + 1):
        slots[values == value] = at
    slots[np.isnan(values)] = len(edges) + len(special_values) + 1
    return slots.astype(np.intp)


@np.errstate(all="ignore")
def number_profiles(
    block: Floats, special_values: Sequence[Sequence[float]], weight: Floats | None
) -> list[Profile]:
    """Describe the columns of numbers that are the rows of ``block``."""
    ordinary = np.where(np.isfinite(block), block, np.nan)
    for at, codes in enumerate(special_values):
        if codes:
            ordinary[at, np.isin(ordinary[at], codes)] = np.nan
    ordinary.sort(axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordinary), axis=1) - 1, 0)[:, None]
    edges = _round_quantiles(ordinary, last)
    low, high = ordinary[:, 0], np.take_along_axis(ordinary, last, axis=1)[:, 0]
    margin = high / 8 - low / 8
    outer = [roundest(low - margin, low), roundest(high, high + margin)]
    n_sized, log_sum, _ = log_sizes(ordinary)
    sizes = np.exp(np.minimum(log_sum / n_sized, 709.0))
    ranges = np.array([*outer, roundest(sizes * 0.98, sizes * 1.02)])
    known = np.isfinite(ranges) & (low < high)
    known[2] &= n_sized >= FEW
    ranges = np.where(known & known[:2].all(axis=0), ranges, np.array(None)).T.tolist()
    profiles, moments = [], _moments(ordinary, last[:, 0] + 1)
    for at, (values, codes, span) in enumerate(zip(block, special_values, ranges, strict=True)):
        found, has_moments = edges[at], weight is None and 0 < moments[at][1] < np.inf
        kept = tuple(sorted(set(found[np.isfinite(found)].tolist())))
        counted = Profile.of_slots(_slots(values, kept, codes), len(kept) + len(codes) + 2, weight)
        described = {"low": span[0], "high": span[1], "size": span[2]}
        described["moments"] = tuple(moments[at]) if has_moments else None
        profiles.append(replace(counted, edges=kept, **described))
    return profiles


def _moments(block: Floats, counts: Indices) -> list[list[float]]:
    mean = np.nansum(block, axis=1) / counts
    spread = np.sqrt(np.nansum((block - mean[:, None]) ** 2, axis=1) / counts)
    found = np.column_stack([mean, spread])
    return roundest(found - spread[:, None] / 100, found + spread[:, None] / 100).tolist()


def _round_quantiles(ascending: Floats, last: Indices) -> Floats:
    """Return round numbers near each row's quantiles; ``last`` is the place of its maximum."""
    n_bins = np.clip((last + 1) // _MIN_ROWS_PER_BIN, 2, _MAX_BINS)
    steps = np.minimum(np.arange(1, _MAX_BINS), n_bins - 1)
    below = np.floor((steps - _EDGE_SLACK) / n_bins * last).astype(np.intp)
    above = np.ceil((steps + _EDGE_SLACK) / n_bins * last).astype(np.intp)
    low, high, top = (np.take_along_axis(ascending, at, axis=1) for at in (below, above, last))
    # An edge at the maximum would split nothing off, so it goes just below.
    second = np.where(ascending < top, ascending, -np.inf).max(axis=1, keepdims=True)
    return roundest(np.minimum(low, second), np.minimum(high, second / 2 + top / 2))


@np.errstate(all="ignore")
def roundest(low: Floats, high: Floats) -> Floats:
    """Return a number with as few significant digits as any in each closed interval."""
    middle = low / 2 + high / 2
    found = np.where((low <= 0) & (high >= 0), 0.0, np.nan)
    first = np.floor(np.log10(np.maximum(np.abs(low), np.abs(high))))
    for digits in range(16):
        # Dividing by a power of ten rounds correctly, and multiplying by its inverse does not.
        up, down = 10.0 ** np.maximum(first - digits, 0), 10.0 ** np.maximum(digits - first, 0)
        rounded = np.round(middle * down / up) * up / down
        found = np.where(np.isnan(found) & (low <= rounded) & (rounded <= high), rounded, found)
        if not (np.isnan(found) & np.isfinite(middle)).any():
            break
    return np.where(np.isnan(found), middle, found)


def log_sizes(block: Floats) -> Floats:
    """Return each row's count, sum and sum of squares of log |x|, over the finite x but 0."""
    sizes = np.abs(block[:, :: 1 + block.shape[1] // 2000])
    counted = (sizes > 0) & (sizes < np.inf)
    logs = np.log(np.where(counted, sizes, 1.0))
    return np.array([counted.sum(axis=1), logs.sum(axis=1), (logs * logs).sum(axis=1)])
