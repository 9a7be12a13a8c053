"""Merge neighbouring bins whose difference is not worth a cell of the model's tables.

Merging loses log-likelihood: half the curvature times the squared change, summed over the rows.
That loss plus a price for each cell is minimised, exactly for a shape, and one axis at a time for
a pair. The functions are then averaged within the merged bins, which keeps them monotone, so the
model that is trained is the one that is stored.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from structperf._typing import Floats, Indices
from structperf.additive.backfit import Backfit, Component
from structperf.additive.bases import ManyLevels
from structperf.additive.bins import Bins
from structperf.additive.lookups import PAIR_SIDE
from structperf.additive.segments import find_segments
from structperf.model.terms import Axis

_CELL_PRICE = 0.004  # in log-likelihood, where 0.5 is what one useless parameter gains
_PAIR_DISCOUNT = 0.25  # a pair is read as a picture, and a shape line by line
# The price is raised until the tables fit a database's limit on the size of a view.
_MAX_CELLS, _MAX_RAISES = 4200, 16
# Each row has this share of the mean curvature besides its own, as a fit is too sure of its rows.
_MIN_CURVATURE = 0.3


@dataclass(frozen=True, eq=False)
class Merged:
    """A term on its merged bins.

    Attributes
    ----------
    component : Component
    axes : tuple of Axis
        The axes that are stored.
    slots : tuple of ndarray
        For each axis, the stored slot of each of the column's own.
    table : ndarray
        The stored table, filled with the rows of the component's functions.
    rounding : ndarray of shape (rows of the functions, outputs)
        The variance of the smooth term within each merged cell.
    """

    component: Component
    axes: tuple[Axis, ...]
    slots: tuple[Indices, ...]
    table: Indices
    rounding: Floats


def merge_bins(model: Backfit, final: list[Component]) -> list[Merged]:
    """Return the ``final`` form of each of the model's terms, on the bins that its values need."""
    layout, share = model.layout, model.likelihood.weight / model.likelihood.weight.sum()
    floored = (h + _MIN_CURVATURE * h.sum() * share for h in model.curvatures())
    h = np.transpose([model.rows.sums(layout, own) for own in floored])
    tables = [
        _Table(term, h[start:stop])
        for term, (*_, start, stop) in zip(model.components, layout, strict=True)
    ]
    groups: list[list[Indices]] = []
    for price in _CELL_PRICE * 1.5 ** np.arange(_MAX_RAISES + 1):
        groups = [table.groups(price) for table in tables]
        if sum(map(_Table.n_cells, tables, groups)) <= _MAX_CELLS:
            break
    return list(map(_Table.merged, tables, final, groups))


class _Table:
    """A term's values and curvatures, with a dimension for each axis and one for the outputs."""

    def __init__(self, term: Component, h: Floats) -> None:
        self.basis, self.is_pair = term.basis, term.basis.is_pair
        shape = (PAIR_SIDE, PAIR_SIDE, -1) if self.is_pair else h.shape
        self.values, self.h = term.tables().reshape(shape), h.reshape(shape)

    def groups(self, price: float) -> list[Indices]:
        """Return, for each axis, the merged bin of each of the kernel's slots."""
        if not self.is_pair:
            bins = self.basis.bins[0]
            n_numbers = 0 if bins.axis.edges is None else bins.rank.size
            return [_segments(self.h, self.h * self.values, n_numbers, price)]
        groups = [np.minimum(np.arange(PAIR_SIDE), b.coarse[0].max()) for b in self.basis.bins]
        price *= _PAIR_DISCOUNT
        # The first pass is lenient, as the other axis is still to lose most of its bins.
        for along, share in ((0, 0.25), (1, 1.0), (0, 1.0)):
            other = np.equal.outer(np.unique(groups[1 - along]), groups[1 - along]).astype(float)
            h, sums = (
                (other @ np.moveaxis(v, along, 0)).reshape(PAIR_SIDE, -1)
                for v in (self.h, self.h * self.values)
            )
            groups[along] = _pair_groups(
                self.basis.bins[along], h, sums, price * share * len(other)
            )
        return groups

    def n_cells(self, groups: list[Indices]) -> int:
        """Return the size of the merged table. Many levels cannot be merged, and count as 0."""
        sizes = (np.unique(own).size for own in groups)
        return 0 if isinstance(self.basis, ManyLevels) else math.prod(sizes)

    def merged(self, term: Component, groups: list[Indices]) -> Merged:
        """Return a term of the same columns, with its functions averaged within the groups."""
        basis, groups = term.basis, [np.unique(own, return_inverse=True)[1] for own in groups]
        sizes = [own.max() + 1 for own in groups]
        cells, rounding = (
            np.ravel_multi_index(np.ix_(*groups), sizes).ravel(),
            np.zeros(self.h.shape),
        )
        if not isinstance(basis, ManyLevels):
            # Weights that are a product of one for each axis keep a monotone pair monotone.
            h = self.h.sum(axis=-1) + 1e-9
            weight = np.outer(h.sum(axis=1), h.sum(axis=0)).ravel() if self.is_pair else h
            shares = weight / np.bincount(cells, weight)[cells]
            mean = sparse.csr_array((shares, (cells, np.arange(cells.size))))
            values = self.values.reshape(cells.size, -1)
            rounding = mean @ (values - (mean @ values)[cells]) ** 2
            functions = mean @ basis.functions[basis.cells]
            term = replace(term, basis=replace(basis, functions=functions, cells=cells))
        if self.is_pair:
            groups = [own[bins.coarse[0]] for own, bins in zip(groups, basis.bins, strict=True)]
        axes, slots = zip(*map(Bins.merged, basis.bins, groups), strict=True)
        stored = [
            own[np.unique(at, return_index=True)[1]] for own, at in zip(groups, slots, strict=True)
        ]
        return Merged(term, axes, slots, np.ravel_multi_index(np.ix_(*stored), sizes), rounding)


def _pair_groups(bins: Bins, h: Floats, sums: Floats, price: float) -> Indices:
    """Merge a number's neighbouring bins, or pool the categories that are like any other."""
    slots, rank = bins.coarse
    groups = _segments(h, sums, 0 if bins.axis.edges is None else rank.size, price)
    if not rank.size:
        other = slots[-2]
        values = np.divide(sums, h, out=np.zeros(h.shape), where=h > 0)
        loss = np.sum(h * (values - values[other]) ** 2, axis=1) / 2
        groups[:other][loss[:other] < price] = other
    groups[slots.max() :] = slots.max()
    return groups


def _segments(h: Floats, sums: Floats, n_ordered: int, price: float) -> Indices:
    """Return, for each slot, the first of its segment. Only the first ``n_ordered`` are merged."""
    totals = np.zeros((2, n_ordered + 1, h.shape[1]))
    np.cumsum([h[:n_ordered], sums[:n_ordered]], axis=1, out=totals[:, 1:])
    starts, groups = np.empty(n_ordered, dtype=np.intp), np.arange(len(h))
    find_segments(totals[0], totals[1], price, starts)
    stop = n_ordered
    while stop:
        groups[starts[stop - 1] : stop] = starts[stop - 1]
        stop = starts[stop - 1]
    return groups
