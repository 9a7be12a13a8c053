"""Columns of numbers: what training learns of them, and what is worth a remark later.

The columns are handled side by side, as an array with one row for each, so that a table of
thousands of columns costs no more than its cells.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from structperf._typing import Bools, Floats
from structperf.io.errors import CellError, count, quote

# Fewer values than this say nothing about a column as a whole.
FEW = 10
# A heavy tail often passes the training range, but seldom by this many times its width.
FAR = 10
# Units differ by more than this factor, as months and years do; samples of one population do not.
_OTHER_UNIT = 5
# The typical size of the values is taken from about this many of them.
_SAMPLE = 2000


@dataclass(frozen=True)
class NumberColumn:
    """One feature, (x − mean) / scale, where an empty x is ``fill``.

    ``low`` and ``high`` are the training range, and ``size`` is the geometric mean of the training
    values that are not 0. They serve only to warn, and a model of format 1 has none.
    """

    name: str
    fill: float
    mean: float
    scale: float
    low: float | None = None
    high: float | None = None
    size: float | None = None

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.fill, self.mean, self.scale))) or self.scale <= 0:
            raise ValueError(f"column {quote(self.name)} needs finite numbers and a scale above 0")


def fit_numbers(names: Sequence[str], values: Floats, scale: bool) -> list[NumberColumn]:
    """Describe finite columns, given as the rows of ``values``."""
    empty, ordered = np.isnan(values), np.sort(values, axis=1)
    last = np.maximum(values.shape[1] - 1 - np.count_nonzero(empty, axis=1), 0)
    places = np.column_stack([0 * last, last // 2, (last + 1) // 2, last])
    low, below, above, high = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T
    # A power of two, which rounds nothing, keeps the squares of huge or tiny values in range.
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    median = (below / unit + above / unit) / 2
    mean, deviation = np.zeros(len(names)), np.ones(len(names))
    if scale:
        filled = np.divide(values, unit[:, None], out=ordered)
        np.copyto(filled, median[:, None], where=empty)
        mean = np.where(low == high, low, filled.mean(axis=1) * unit)
        deviation = filled.std(axis=1) * unit
        deviation = np.where(low == high, 1.0, np.where(deviation > 0, deviation, unit))
    n_sized, log_sizes, _ = _log_sizes(values)
    sizes = np.exp(np.minimum(log_sizes / np.maximum(n_sized, 1), 709.0))
    ranges = np.array([low, high, sizes], dtype=object)
    ranges[2, n_sized < FEW] = ranges[:, low == high] = None  # one value shows no range
    scaling = np.array([median * unit, mean, deviation])
    return list(map(NumberColumn, names, *scaling.tolist(), *ranges.tolist()))


class NumberCoder:
    """Scales chunks of the columns, and counts their empty cells and strange values."""

    def __init__(self, columns: Sequence[NumberColumn]) -> None:
        self._columns = columns
        fields = [(c.fill, c.mean, c.scale, c.low, c.high) for c in columns]
        described = np.array(fields, dtype=np.float64).reshape(-1, 5).T[..., None]
        self._fill, self._mean, self._scale, self._low, self._high = described
        self._n_rows = 0
        self._n_empty, self._n_outside, self._n_far = np.zeros((3, len(columns)), np.int64)
        self._examples: dict[int, float] = {}
        self._logs = np.zeros((3, len(columns)))

    @np.errstate(over="ignore")
    def count(self, values: Floats) -> None:
        self._refuse(np.isinf(values), "the value is infinite, or too large for a double")
        self._n_rows += values.shape[1]
        self._n_empty += _row_counts(np.isnan(values))
        self._logs += _log_sizes(values)
        n_outside = _row_counts((values < self._low) | (values > self._high))
        self._n_outside += n_outside
        for at in np.flatnonzero(n_outside).tolist():
            low, high, column = self._low[at], self._high[at], values[at]
            far = column[(column < low - FAR * (high - low)) | (column > high + FAR * (high - low))]
            self._n_far[at] += far.size
            if far.size:
                self._examples.setdefault(at, far[0])

    @np.errstate(over="ignore")
    def scale(self, values: Floats) -> Floats:
        """Fill and scale in place."""
        np.copyto(values, self._fill, where=np.isnan(values))
        values -= self._mean
        values /= self._scale
        self._refuse(np.isinf(values), "the value is too large to be scaled")
        return values

    def remarks(self, fills: bool = True) -> Iterator[tuple[str, str]]:
        """Yield a column's name with each remark on it."""
        n_sized, log_sizes, log_squares = self._logs
        logs = log_sizes / np.maximum(n_sized, 1)
        errors = np.sqrt(np.maximum(log_squares - logs * log_sizes, 0)) / np.maximum(n_sized, 1)
        for at, column in enumerate(self._columns):
            n_filled = self._n_rows - self._n_empty[at]
            if fills and n_filled < self._n_rows:
                empty = count(self._n_empty[at], "empty cell")
                yield column.name, f"filled {empty} with the training median, {column.fill:g}"
            shift = abs(logs[at] - math.log(column.size)) if column.size else 0.0
            if self._n_far[at]:
                some = count(self._n_far[at], "value")
                finding = f"{some}, such as {self._examples[at]:g}, far outside"
            elif n_filled >= FEW and 2 * self._n_outside[at] > n_filled:
                finding = f"{self._n_outside[at]} of {n_filled} values are outside"
            elif n_sized[at] >= FEW and shift > max(math.log(_OTHER_UNIT), 4 * errors[at]):
                typical = math.exp(min(logs[at], 709.0))
                finding = f"a typical value is {typical:.3g}, far from {column.size:.3g} in"
            else:
                continue
            span = f"{column.low:g} to {column.high:g}"
            yield column.name, f"{finding} the training range, {span}; has the unit changed?"

    def _refuse(self, faults: Bools, cause: str) -> None:
        if faults.any():
            row, at = np.argwhere(faults.T)[0].tolist()
            raise CellError(row, self._columns[at].name, cause)


def _row_counts(flags: Bools) -> np.ndarray | int:
    return np.count_nonzero(flags, axis=1) if flags.any() else 0


def _log_sizes(values: Floats) -> Floats:
    """Return the count, sum and sum of squares of log |x|, on a sample of the x that are not 0."""
    sizes = np.abs(values[:, :: 1 + values.shape[1] // _SAMPLE])
    logs = np.log(np.where(sizes > 0, sizes, 1.0))
    return np.array([(sizes > 0).sum(axis=1), logs.sum(axis=1), (logs * logs).sum(axis=1)])
