"""The bootstrap of a large sample, at a cost that hardly grows with its size.

The rows are assigned at random to buckets, and each bucket is summed once. Resampling the buckets
then has the spread of resampling the rows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from structperf._typing import Bools, Floats, Indices
from structperf.losses.tallies import Tally

# The random assignment moves an interval's width by 1/√(2·1000), about 2%.
N_BUCKETS = 1000
# Tables are kept to this many entries, 64 MB.
_MAX_ENTRIES = 1 << 23


def assign(strata: Indices, rng: np.random.Generator) -> tuple[Indices, list[int]]:
    """Return each unit's bucket, and how many buckets each stratum fills, as evenly as it can."""
    bucket, counts = np.empty(strata.size, dtype=np.intp), [0]
    for stratum in range(int(strata.max()) + 1):
        units = np.flatnonzero(strata == stratum)
        n_buckets = min(units.size, N_BUCKETS)
        bucket[units] = sum(counts) + rng.permutation(units.size) % max(n_buckets, 1)
        counts.append(n_buckets)
    return bucket, [count for count in counts if count]


def draw(
    tallies: list[Tally],
    bucket: Indices,
    strata_sizes: list[int],
    values: Floats,
    size: int,
    rng: np.random.Generator,
    usable: Callable[[Floats], Bools] | None = None,
) -> Floats:
    """Return each tally's measure on ``size`` resamples of the buckets, within their strata.

    ``values`` are the exact measures. A resample whose counts are not ``usable`` is drawn again.
    """
    n_buckets, tables = sum(strata_sizes), []
    for rows, _ in tallies:
        shape = n_buckets, rows.shape[1]
        table = scipy.sparse.coo_array((rows.data, (bucket[rows.row], rows.col)), shape=shape)
        tables.append(table.toarray() if shape[0] * shape[1] <= _MAX_ENTRIES else table.tocsr())

    def measures(counts: Floats) -> Floats:
        pairs = zip(tallies, tables, strict=True)
        return np.column_stack([tally.evaluate(counts @ table) for tally, table in pairs])

    # Binning shifts a measure a little, and by the same in every resample.
    shift = values - measures(np.ones((1, n_buckets)))[0]
    widest = max(n_buckets, *(table.shape[1] for table in tables))
    draws, missing = [], size
    while missing:
        n = min(missing, max(1, _MAX_ENTRIES // widest))
        counts = np.hstack([_counts(n, n_units, rng) for n_units in strata_sizes])
        if len(counts := counts if usable is None else counts[usable(counts)]):
            draws.append(measures(counts) + shift)
            missing -= len(counts)
    return np.vstack(draws)


def _counts(n_resamples: int, n: int, rng: np.random.Generator) -> Floats:
    picks = rng.integers(n, size=(n_resamples, n)) + n * np.arange(n_resamples)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.float64)
