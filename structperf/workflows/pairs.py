"""Ranking targets that are any real numbers, as in SVMrank's files: only their order counts."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from structperf._typing import Array, Bools, Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure

# Each cut is a copy of its query's rows. Eight leave few pairs out, and those are the closest.
_MAX_CUTS = 8


class _OrderedPairs(Measure):
    """The share of the pairs with different targets that are in order; a tie counts half."""

    name, kind, graded = "auc", "scores", True

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        by_target, by_score = (_untied_pairs(values) for values in (y, output))
        if not by_score:
            return 0.5
        return float(1 + kendalltau(y, output).statistic * np.sqrt(by_score / by_target)) / 2


AUC, ORDERED_PAIRS = get_measure("auc"), _OrderedPairs()


def levels(targets: Floats, qid: Array | None) -> Floats:
    """Return each target's place among the distinct ones of its query, from 0."""
    return pd.Series(targets).groupby(qid).rank(method="dense").to_numpy() - 1


def as_binary_lists(
    level: Floats, qid: Array | None, max_cuts: int = _MAX_CUTS
) -> tuple[Indices, Bools, Indices]:
    """Return rows, labels and queries of two classes: each query once for each cut of its levels.

    A model orders all of these lists well only if it orders the levels well.
    """
    query = pd.factorize(qid)[0]
    highest = pd.Series(level).groupby(query).transform("max").to_numpy()
    n_cuts = np.minimum(highest, max_cuts)
    if not n_cuts.any():
        raise ValueError("there is nothing to order: in every query, all rows have one target")
    rows, cut = np.nonzero(np.arange(max_cuts) < n_cuts[:, None])
    # Evenly spread, and between all the levels if there are few enough.
    upper = level[rows] * (n_cuts[rows] + 1) >= (cut + 1) * (highest[rows] + 1)
    return rows, upper, query[rows] * max_cuts + cut


def _untied_pairs(values: Array) -> float:
    sizes = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float(values.size**2 - sizes @ sizes) / 2
