"""Rows as one or two bytes a column, and the threaded passes over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structperf._threads import map_ranges
from structperf._typing import Array, Floats, Indices
from structperf.additive.bins import Bins
from structperf.additive.lookups import PAIR_SIDE, add_scores, add_sums
from structperf.model.columns import Columns
from structperf.model.expressions import Batch

# The values of this many rows stay in cache while all the terms go over them.
_ROWS_A_RANGE = 1 << 14


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """``codes[j, i]`` is row i's slot on line j; ``coarse[j, slot]`` is its place in a pair."""

    codes: Array
    coarse: Array
    sizes: Indices
    n_threads: int = 1

    @classmethod
    def of(cls, columns: Columns, bins: Sequence[Bins], n_threads: int = 1) -> BinnedRows:
        """Bin the columns. The lines at places that none of the ``bins`` has are 0."""
        sizes = np.ones(max((one.place + 1 for one in bins), default=1), dtype=np.intp)
        sizes[[one.place for one in bins]] = [one.axis.size for one in bins]
        codes = np.zeros((sizes.size, columns.n_rows), np.min_scalar_type(sizes.max() - 1))
        coarse = np.zeros((sizes.size, sizes.max()), dtype=np.uint8)

        def work(start: int, stop: int) -> None:
            part = columns.take(slice(start, stop))
            for one in bins:
                codes[one.place, start:stop] = one.axis.slots(Batch(part))

        map_ranges(work, columns.n_rows, columns.n_rows // _ROWS_A_RANGE, n_threads)
        for one in bins:
            coarse[one.place, : one.axis.size] = one.coarse[0]
        return cls(codes, coarse, sizes, n_threads)

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Indices) -> BinnedRows:
        """Return a copy of some rows."""
        return replace(self, codes=self.codes.take(rows, axis=1))

    def extended(self, bins: Bins, slots: Indices) -> BinnedRows:
        """Return the rows with one more line, of a number's slots."""
        width = max(self.coarse.shape[1], bins.axis.size)
        coarse = np.pad(self.coarse, ((0, 1), (0, width - self.coarse.shape[1])))
        coarse[-1, : bins.axis.size] = bins.coarse[0]
        codes = np.vstack([self.codes, slots.astype(self.codes.dtype)])
        return BinnedRows(codes, coarse, np.append(self.sizes, bins.axis.size), self.n_threads)

    def layout(self, terms: Sequence[tuple[int, ...]]) -> Indices:
        """Return how the kernels find the terms on these lines, their tables end to end."""
        layout = np.array([(a, *(b or [-1]), 0, 0) for a, *b in terms], np.intp).reshape(-1, 4)
        sizes = np.where(layout[:, 1] < 0, self.sizes[layout[:, 0]], PAIR_SIDE**2)
        layout[:, 3] = np.cumsum(sizes)
        layout[:, 2] = layout[:, 3] - sizes
        return layout

    def cells(self, places: tuple[int, ...]) -> Indices:
        """Return each row's cell in the table of one term."""
        if len(places) == 1:
            return self.codes[places[0]].astype(np.intp)
        a, b = (self.coarse[j].astype(np.intp)[self.codes[j]] for j in places)
        return np.asarray(a * PAIR_SIDE + b)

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
