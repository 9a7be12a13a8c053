"""A measure of lists that leave out some relevant rows, as a search engine's results do."""

from __future__ import annotations

from typing import Any

import numpy as np

from structperf._typing import Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.by_query import QueryScorer
from structperf.losses.position import DCG, NDCG, AveragePrecision, ReciprocalRank
from structperf.losses.table import ratio
from structperf.losses.top import PRBEP, PrecisionAtK, RecallAtK, WinnerTakesAll

# These look only at what was found; the next are sums over it, divided by all the relevant rows.
_OF_FOUND = (DCG, ReciprocalRank, PrecisionAtK, WinnerTakesAll)
_OVER_RELEVANT = (AveragePrecision, RecallAtK)


def score_retrieved(
    measure: Any, found: Floats, codes: Indices, relevant: Floats, owners: Indices, n_queries: int
) -> Floats:
    """Return the measure of each query; 0 where nothing relevant was found.

    ``found`` holds the grades of the listed rows, a query at a time and best first, and ``codes``
    their queries. ``relevant`` and ``owners`` are the same for all relevant rows, in any order.
    """

    def of(measure: Measure, grades: Floats, codes: Indices, scores: Floats) -> Floats:
        values = np.zeros(n_queries)
        if codes.size:
            each = QueryScorer(measure, grades if measure.graded else grades > 0, codes)(scores)
            values[: each.size] = np.where(np.isnan(each), 0, each)
        return values

    place, kind = np.arange(found.size), type(measure)
    listed = found, codes, -place.astype(np.float64)
    n_found, n_relevant = (
        np.bincount(codes, found > 0, n_queries),
        np.bincount(owners, None, n_queries),
    )
    if kind in _OF_FOUND or np.array_equal(n_found, n_relevant):
        return of(measure, *listed)
    by_count = not isinstance(getattr(measure, "k", None), float)
    if kind in _OVER_RELEVANT and by_count:
        return of(measure, *listed) * ratio(n_found, n_relevant)
    if kind is NDCG and by_count:
        dcg = DCG(measure.k, measure.gain)
        return ratio(of(dcg, *listed), of(dcg, relevant, owners, relevant))
    if kind is PRBEP:
        rank = place - np.maximum.accumulate(np.where(np.diff(codes, prepend=-1), place, 0))
        hits = np.bincount(codes, (found > 0) & (rank < n_relevant[codes]), n_queries)
        return ratio(hits, n_relevant)
    name = measure.name if by_count else f"{measure.name} with a share as k"
    raise ValueError(
        f"{name} needs the rank of every relevant document, but the run leaves out "
        f"{(n_relevant - n_found).sum():.0f}; ndcg, map, mrr, r_precision, precision@10 and "
        "recall@100 do not"
    )
