"""A card as conditions with values, and the conditions among which a search chooses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import binom

from structperf._typing import Array, Floats, Indices
from structperf.scorecard.candidates import Candidates
from structperf.scorecard.cells import (
    MAX_CELLS,
    MIN_SHARE,
    CellTable,
    ColumnCells,
    level_shares,
    min_rows,
)
from structperf.scorecard.options import CardOptions

_BITS = np.uint64(1) << np.arange(MAX_CELLS, dtype=np.uint64)
_PRIOR_ROWS = 4.0  # of curvature, by which a category's effect is drawn to 0 before it is ranked


@dataclass(frozen=True, eq=False)
class Card:
    """Conditions, each a column of a ``CellTable`` with a mask of its cells, and their values."""

    column: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    mask: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    values: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return self.column.size

    def __getitem__(self, kept: Any) -> Card:
        return Card(self.column[kept], self.mask[kept], self.values[kept])

    def __add__(self, other: Card) -> Card:
        return Card(*map(np.append, astuple(self), astuple(other)))

    def with_values(self, values: Array | Sequence[float]) -> Card:
        return replace(self, values=np.asarray(values, dtype=np.float64))

    @property
    def members(self) -> Array:
        """Whether each condition holds in each cell, of shape (conditions, 64)."""
        return (self.mask[:, None] & _BITS) > 0

    def table(self, j: int) -> Floats:
        """Return what each cell of a column adds to the score."""
        return np.asarray((self.values * (self.column == j)) @ self.members)

    def scores(self, cells: CellTable) -> Floats:
        scores = np.zeros(len(cells.codes))
        for j in np.unique(self.column):
            scores += self.table(j).take(cells.codes[:, j])
        return scores

    def indicators(self, cells: CellTable) -> Floats:
        """Return 1 where a row meets a condition, of shape (rows, conditions)."""
        X = np.empty((len(self), len(cells.codes)))
        for row, j, members in zip(X, self.column, self.members, strict=True):
            members.astype(np.float64).take(cells.codes[:, j], out=row, mode="clip")
        return X.T


class Pool(NamedTuple):
    """The candidates of one round of a search, and where its starting card is among them."""

    candidates: Candidates
    conditions: Card
    start: Indices


class Space:
    """The cards that some rows allow under the user's options."""

    def __init__(self, cells: CellTable, y: Array, weight: Floats, options: CardOptions) -> None:
        self.cells, self.options, columns = cells, options, cells.columns
        places: list[Any] = [column.axis.column for column in columns]
        self.shape = np.array([options.shapes.get(j, 0) for j in places], dtype=np.intp)
        self.required = np.array([j in options.required for j in places], dtype=np.uint8)
        self.n_cells = np.array([column.size for column in columns], dtype=np.intp)
        self.is_given = np.array([column.is_given for column in columns], dtype=bool)
        self.is_ordered = np.array([column.is_ordered for column in columns], dtype=bool)
        n_regular = np.array([column.n_regular for column in columns], dtype=np.intp)
        self.entry = np.where(self.is_given, n_regular - 1, 0)
        self.regular = _BITS.cumsum()[n_regular - 1]
        rows, shares = cells.sums(weight), cells.sums(level_shares(y, weight))
        self.support = np.array([rows / min_rows(weight), shares / MIN_SHARE * (1 + 1e-9)])
        self.support[:, self.is_given] = np.arange(MAX_CELLS) < self.n_cells[self.is_given, None]
        self._cuts = [_cuts(column) if column.is_ordered else None for column in columns]

    def pool(self, card: Card, residual: Floats, curvature: Floats) -> Pool:
        """Return the card's conditions and all others worth a try, given its rows' derivatives."""
        by_cell, h = self.cells.sums(residual), self.cells.sums(curvature)
        masks = [
            self._masks(j, card[card.column == j], by_cell[j], h[j])
            for j in range(self.n_cells.size)
        ]
        column = np.repeat(np.arange(len(masks)), [own.size for own in masks])
        return self.pool_of(Card(column, np.concatenate(masks), np.zeros(column.size)), card)

    def pool_of(self, conditions: Card, card: Card) -> Pool:
        """Return the pool of these conditions, which include the card's."""
        column, mask = conditions.column, conditions.mask
        regular = mask & self.regular[column]
        is_cut = self.is_ordered[column] & (regular > 0)
        cut = np.where(is_cut, np.bitwise_count(self.regular[column] & ~mask).astype(np.intp), -1)
        # The user's bins are paid for on entry, and each other cell when it gets its own points.
        cost = (~self.is_given[column] | (regular == 0)).astype(np.intp)
        options = self.options
        candidates = Candidates(
            *(column, mask, cut, cost, self.entry, self.shape, self.required, self.regular),
            *(self.support, options.max_features, options.max_conditions),
            options.max_points or np.inf,
        )
        same = (card.column[:, None] == column) & (card.mask[:, None] == mask)
        return Pool(candidates, conditions, same.nonzero()[1])

    def allows(self, card: Card) -> bool:
        """Say whether a card with whole points keeps to every limit, but for required columns."""
        pool = self.pool_of(card, card)
        return pool.candidates.allows(pool.start, card.values)

    def choices(self, conditions: Card) -> Floats:
        """Return the logarithm of how many groupings of categories are as small as each one's."""
        n, inside = self.n_cells[conditions.column], np.bitwise_count(conditions.mask)
        is_free = ~(self.is_ordered | self.is_given)[conditions.column]
        return np.where(is_free, np.log(binom(n, inside)), 0.0)

    def _masks(self, j: int, own: Card, residual: Floats, h: Floats) -> Array:
        column, n = self.cells.columns[j], self.n_cells[j]
        masks, n_regular = self._cuts[j], column.n_regular
        if masks is None or n > n_regular + 1:
            table = own.table(j)[:n] if len(own) else np.zeros(n)
            effect = table + residual[:n] / (h[:n] + _PRIOR_ROWS)
            if masks is None:
                grouped = n_regular if column.is_given else n
                masks = _groupings(table, effect, grouped)
                masks = np.where(masks & _BITS[0], masks ^ _BITS[:grouped].sum(), masks)
            elif not column.is_given:
                masks = np.append(masks, _cuts_by_effect(effect, h[:n], n_regular))
        elif not len(own):
            return masks
        masks = np.unique(np.concatenate([masks, own.mask, _BITS[n_regular:n]]))
        return masks[masks > 0]


def _cuts(column: ColumnCells) -> Array:
    """Return each cut with the other cells below it and above it, and each of those alone."""
    others = _BITS[column.n_regular : column.size]
    above = _BITS[1 : column.n_regular][::-1].cumsum()
    with_others = above | others.sum() if others.size and not column.is_given else others[:0]
    return np.concatenate([above, with_others, others])


def _cuts_by_effect(effect: Floats, h: Floats, n_regular: int) -> Array:
    """Return each cut with each other cell on the side whose mean effect is nearer its own."""
    mass, total = (h[:n_regular] + 1e-12).cumsum(), (h * effect)[:n_regular].cumsum()
    below = total[:-1] / mass[:-1]
    above = (total[-1] - total[:-1]) / np.maximum(mass[-1] - mass[:-1], 1e-12)
    goes_up = np.abs(effect[n_regular:] - above[:, None]) < np.abs(
        effect[n_regular:] - below[:, None]
    )
    return _BITS[1:n_regular][::-1].cumsum()[::-1] | goes_up @ _BITS[n_regular : effect.size]


def _groupings(table: Floats, effect: Floats, n: int) -> Array:
    """Return the splits of ``n`` categories in the order of effect: of all, and of each bin."""
    order = np.argsort(effect[:n].astype(np.float32), kind="stable")
    masks = [_BITS[:n], _BITS[order].cumsum()]
    if table.any():
        for value in np.unique(table[:n]):
            within = _BITS[order[table[order] == value]]
            masks += [within.cumsum(), within[::-1].cumsum()]
    return np.concatenate(masks)
