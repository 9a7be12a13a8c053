"""Rows as one byte a column, and the threaded passes over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structperf._threads import map_ranges
from structperf._typing import Array, Floats, Indices
from structperf.additive.bins import MOST_SLOTS, Bins
from structperf.additive.lookups import PAIR_SIDE, add_scores, add_sums
from structperf.model.columns import Columns

# The values of this many rows stay in cache while all the terms go over them.
_ROWS_A_RANGE = 1 << 14


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """``codes[j, i]`` is row i's bin in column j; ``coarse[j, bin]`` is its place in a pair."""

    codes: Array
    coarse: Array
    sizes: Indices
    n_threads: int = 1

    @classmethod
    def of(cls, columns: Columns, bins: Sequence[Bins], n_threads: int = 1) -> BinnedRows:
        """Bin the columns."""
        codes = np.empty((len(bins), columns.n_rows), dtype=np.uint8)
        coarse = np.zeros((len(bins), MOST_SLOTS), dtype=np.uint8)

        def work(start: int, stop: int) -> None:
            part = columns.take(slice(start, stop))
            for j, column in enumerate(bins):
                codes[j, start:stop] = column.axis.locate(part[j])

        map_ranges(work, columns.n_rows, columns.n_rows // _ROWS_A_RANGE, n_threads)
        for j, column in enumerate(bins):
            coarse[j, : column.axis.size] = column.coarse[1]
        return cls(codes, coarse, np.array([column.axis.size for column in bins]), n_threads)

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Indices) -> BinnedRows:
        """Return a copy of some rows."""
        return replace(self, codes=self.codes.take(rows, axis=1))

    def layout(self, terms: Sequence[tuple[int, ...]]) -> Indices:
        """Return how the kernels find the terms with these columns, their tables end to end."""
        layout = np.array([(a, *(b or [-1]), 0, 0) for a, *b in terms], np.intp).reshape(-1, 4)
        sizes = np.where(layout[:, 1] < 0, self.sizes[layout[:, 0]], PAIR_SIDE**2)
        layout[:, 3] = np.cumsum(sizes)
        layout[:, 2] = layout[:, 3] - sizes
        return layout

    def read(self, layout: Indices, tables: Floats) -> Floats:
        """Return, for each row, the sum of its cells in the terms' tables."""
        scores = np.zeros(len(self))

        def work(start: int, stop: int) -> None:
            add_scores(self.codes, self.coarse, layout, tables, start, scores[start:stop])

        map_ranges(work, scores.size, scores.size // _ROWS_A_RANGE, self.n_threads)
        return scores

    def sums(self, layout: Indices, values: Floats) -> Floats:
        """Return, for each cell of the terms' tables, the sum of its rows' values."""
        values = np.ascontiguousarray(values, dtype=np.float64)
        tables = np.zeros(layout[-1, 3] if layout.size else 0)

        # Threads share out the terms, not the rows, so sums are the same for any number of them.
        def work(first: int, last: int) -> None:
            for start in range(0, values.size, 2 * _ROWS_A_RANGE):
                run = values[start : start + 2 * _ROWS_A_RANGE]
                add_sums(self.codes, self.coarse, layout[first:last], run, start, tables)

        n_ranges = min(self.n_threads, values.size * len(layout) // (16 * _ROWS_A_RANGE))
        map_ranges(work, len(layout), n_ranges, self.n_threads)
        return tables
