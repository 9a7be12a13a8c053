"""Ratios and differences of two columns: which ones may be terms, and their bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from structperf._typing import Array, Indices
from structperf.additive.bins import Bins, RowWeights, bin_numbers
from structperf.model.columns import Columns
from structperf.model.expressions import Batch, Column, Op, Value, clipped, equal, where
from structperf.model.schema import Schema

SCREEN_BINS = 16
# Where one column varies this many times more than the other, their difference is that column.
_MAX_SCALE_RATIO = 10.0
_MIN_VALUES = 5  # a column with fewer is a code, whose pairs are tables
_BITS = 30  # of a formula's values; beyond them, 0.3 − 0.1 and 0.5 − 0.3 would differ


class Formula(NamedTuple):
    """An expression of the columns at two places, and the direction that their signs give it."""

    value: Value
    places: tuple[int, int]
    sign: int

    def bins(self, place: int, columns: Columns, weights: RowWeights) -> tuple[Bins, Indices]:
        """Return its bins, and each row's slot."""
        values = Batch(columns)(self.value)
        fraction, exponent = np.frexp(values)
        rounded = np.ldexp(np.rint(fraction * 2**_BITS), exponent - _BITS)
        bins = bin_numbers(place, self.value, rounded, weights)
        return replace(bins, sign=self.sign), bins.axis.locate(values)


class _Operand:
    """A numeric column, which is missing at its special values."""

    def __init__(self, bins: Bins) -> None:
        self.place, self.sign = bins.place, bins.sign
        self.value: Value = Column(bins.place)
        for code in bins.axis.special_values:
            self.value = where(equal(Column(bins.place), code), np.nan, self.value)
        self.divisor = where(equal(self.value, 0.0), np.nan, self.value)
        points, mass = bins.points, bins.mass[: bins.rank.size] / bins.mass[: bins.rank.size].sum()
        low, self.median, high = points[
            np.searchsorted(np.cumsum(mass).round(9), [0.05, 0.5, 0.95])
        ]
        self.spread, self.least = high / 2 - low / 2, points[0]
        self.mean = mass @ points
        self.positive_share = round(float(mass @ (points > 0)), 9)
        assert bins.axis.edges is not None
        # A ratio is monotone only where both parts are positive. These hold any row to that range.
        self.non_negative = clipped(self.value, 0.0, np.inf)
        self.positive = clipped(self.value, float(bins.axis.edges[0]), np.inf)


def bins_name(bins: Bins, names: Sequence[str]) -> str:
    """Return a column's name, or a formula's, such as "debt / income"."""
    is_ratio = isinstance(value := bins.axis.value, Op) and value.name == "div"
    return (" / " if is_ratio else " − ").join(names[j] for j in bins.columns)


def is_operand(bins: Bins) -> bool:
    """Say whether a column has numbers enough to be part of a formula."""
    return bins.axis.edges is not None and bins.rank.size >= _MIN_VALUES


def formulas(bins: Sequence[Bins], schema: Schema) -> Iterator[Formula]:
    """Yield the ratio and the difference of each two columns, where they make sense."""
    for a, b in combinations(map(_Operand, bins), 2):
        n_dates = sum(schema.fields[one.place].kind == "date" for one in (a, b))
        if a.sign * b.sign > 0 or n_dates == 1:  # a formula rises with one and falls with the other
            continue
        if max(a.spread, b.spread) / _MAX_SCALE_RATIO < min(a.spread, b.spread) or n_dates:
            u, v = (a, b) if a.mean >= b.mean else (b, a)
            yield Formula(u.value - v.value, (u.place, v.place), u.sign or -v.sign)
        if not n_dates:
            yield from _ratio(*sorted((a, b), key=lambda x: (x.positive_share, x.median)))


def _ratio(a: _Operand, b: _Operand) -> Iterator[Formula]:
    """The denominator is the column that is more often positive, or else the larger one."""
    if not (sign := a.sign or -b.sign):
        yield Formula(a.value / b.divisor, (a.place, b.place), 0)
    elif min(a.least, b.least) >= 0:
        yield Formula(a.non_negative / b.positive, (a.place, b.place), sign)


def screening_codes(candidates: Sequence[Formula], columns: Columns, probes: Indices) -> Array:
    """Return each formula's slot in each row: a quantile of the rows ``probes``, or missing."""
    codes = np.empty((len(candidates), columns.n_rows), dtype=np.uint8)
    batch, marks = Batch(columns), np.arange(1, SCREEN_BINS) / SCREEN_BINS
    for line, formula in zip(codes, candidates, strict=True):
        values = formula.value.evaluate(batch)  # which keeps the operands, but not the result
        probed = np.sort(values[probes])
        edges = probed[(marks * np.count_nonzero(~np.isnan(probed))).astype(np.intp)]
        np.add.reduce((values > edges[:, None]).view(np.uint8), axis=0, out=line)
        line[np.isnan(values)] = SCREEN_BINS
    return codes
