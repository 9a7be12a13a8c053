"""A fitted additive model: plain tables over the columns' own values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats
from structperf.additive.columns import Column, Labels
from structperf.additive.lookups import find_slots

MOST_SLOTS = 256  # so that a slot is one byte


@dataclass(frozen=True, eq=False)
class Axis:
    """One column of a term, and the slots that its values fall into.

    A number's slot is how many of the ascending ``edges`` are below it, so the two outer slots have
    no end. Categories have a slot for each of ``categories``, then one for any other value. The
    last slot of either is for a missing value.
    """

    column: int
    edges: Floats | None = None
    categories: Array | None = None

    def __post_init__(self) -> None:
        if (self.edges is None) == (self.categories is None):
            raise ValueError("an axis needs either edges or categories")
        if self.size > MOST_SLOTS:
            raise ValueError(f"an axis has at most {MOST_SLOTS} slots, not {self.size}")

    @property
    def size(self) -> int:
        """The number of slots."""
        own = self.categories if self.edges is None else self.edges
        assert own is not None
        return len(own) + 2

    def locate(self, values: Column) -> Array:
        """Return each value's slot, as a byte."""
        if isinstance(values, Labels):
            known = pd.Index(self.categories, dtype=object).get_indexer(values.distinct)
            slots = np.append(np.where(known < 0, self.size - 2, known), self.size - 1)
            return np.asarray(slots.astype(np.uint8)[values.codes])
        slots = np.empty(values.size, dtype=np.uint8)
        find_slots(np.array(self.edges, dtype=np.float64), values, slots)
        return slots


@dataclass(frozen=True, eq=False)
class Term:
    """The shape of one column, or the table of a pair.

    ``values`` has a dimension for each of the ``axes``, then one for the model's outputs: one for
    two classes or a ranking, else one a class or label. ``importance`` is the mean size of the
    term on the training rows, where its mean is 0.
    """

    name: str
    axes: tuple[Axis, ...]
    values: Floats
    importance: float = 0.0

    @property
    def columns(self) -> tuple[int, ...]:
        """The places in X of the term's columns."""
        return tuple(axis.column for axis in self.axes)


def term_scores(terms: Sequence[Term], columns: Sequence[Column]) -> Iterator[Floats]:
    """Yield each term's part of the scores, of shape (rows, outputs)."""
    located: dict[tuple[int, bytes | tuple[object, ...]], Array] = {}

    def locate(axis: Axis) -> Array:
        labels = () if axis.categories is None else tuple(axis.categories)
        slots = labels if axis.edges is None else axis.edges.tobytes()
        if (key := (axis.column, slots)) not in located:
            located[key] = axis.locate(columns[axis.column])
        return located[key]

    for term in terms:
        cells = np.ravel_multi_index([locate(axis) for axis in term.axes], term.values.shape[:-1])
        yield term.values.reshape(-1, term.values.shape[-1]).take(cells, axis=0)
