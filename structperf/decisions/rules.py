"""Rules that turn scores into decisions. Each is plain arrays, so it can be saved."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from structperf._typing import Matrix


def top_labels(scores: Matrix, k: int) -> Matrix:
    """Return the indicator of each row's ``k`` highest scores; ties go to the earlier label.

    Of sparse scores only stored ones are taken, so a row may get fewer.
    """
    if not sparse.issparse(scores):
        last = np.partition(scores, -k, axis=1)[:, [-k]]
        above, level = scores > last, scores == last
        return above | (level & (level.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)))
    rows = np.repeat(np.arange(scores.shape[0]), np.diff(scores.indptr))
    on = np.empty(rows.size, dtype=bool)
    on[np.lexsort((scores.indices, -scores.data, rows))] = (
        np.arange(rows.size) - scores.indptr[rows] < k
    )
    return _with_entries(scores, on)


def _with_entries(pattern: Matrix, on: Matrix) -> Matrix:
    indicator = sparse.csr_array((on, pattern.indices, pattern.indptr), pattern.shape, copy=True)
    indicator.eliminate_zeros()
    return indicator
