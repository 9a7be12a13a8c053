"""A measure of each query, and of each group of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Matrix
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.metrics import inputs
from structperf.metrics.intervals import Seed, check_resamples, generator, percentile_interval
from structperf.metrics.resampling import resample
from structperf.metrics.samples import check_samples, measure_and_columns
from structperf.metrics.scoring import Empty, check_empty, score_queries

_COLUMNS = ("amount", "cost", "classes")


def score_by_query(
    name: str | Measure,
    y_true: Matrix,
    y: Matrix,
    *,
    qid: ArrayLike,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    **params: Any,
) -> pd.Series:
    """Return the measure of each query that counts, indexed by ``qid`` in order of appearance.

    The arguments are those of :func:`score`, which is the mean of these values.
    """
    columns = {key: params.pop(key, None) for key in _COLUMNS}
    measure, columns = measure_and_columns(name, params, **columns)
    check_empty(empty)
    y_true, y, qid, sample_weight = gathered(y_true, y, qid, sample_weight)
    ids = pd.unique(inputs.as_column("qid", qid))
    form, (sample,) = check_samples(
        measure, y_true, [y], qid=qid, sample_weight=sample_weight, pos_label=pos_label, **columns
    )
    values, rows = score_queries(form, sample, empty)
    assert sample.query is not None
    return pd.Series(values, pd.Index(ids[sample.query[rows]], name="qid"), name=measure.name)


def score_by_group(
    name: str | Measure,
    y_true: Matrix,
    y: Matrix,
    *,
    by: ArrayLike,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    confidence: float = 0.95,
    n_resamples: int = 1000,
    random_state: Seed = None,
    **params: Any,
) -> pd.DataFrame:
    """Return the measure within each group of rows, with its bootstrap interval.

    ``by`` holds each row's group, such as a region. The other arguments are those of
    :func:`bootstrap_interval`. Each group is a list of its own, so ``k`` counts its rows.

    Returns
    -------
    DataFrame
        One row a group, in sorted order, with the columns ``n_rows``, ``value``, ``low``, ``high``
        and ``remark``. Where a group has no value, as when it lacks a class that the measure
        needs, the numbers are NaN and the remark says why.
    """
    confidence = check_number("confidence", confidence, 0, 1, closed="()")
    columns = {key: params.pop(key, None) for key in _COLUMNS}
    measure, columns = measure_and_columns(name, params, **columns)
    check_empty(empty)
    check_resamples(n_resamples)
    y_true, y, by, qid, groups, sample_weight = gathered(y_true, y, by, qid, groups, sample_weight)
    codes, ids = pd.factorize(inputs.as_column("by", by, np.shape(y_true)[0]))
    columns |= {"qid": qid, "groups": groups, "sample_weight": sample_weight}
    measure, (sample,) = check_samples(measure, y_true, [y], pos_label=pos_label, **columns)
    rng, found = generator(random_state), {}
    if sample_weight is not None:  # the sample holds only the rows that count
        codes = codes[inputs.as_numbers("sample_weight", sample_weight) > 0]
    members = pd.Series(codes).groupby(codes).indices
    for code in filter(members.__contains__, pd.factorize(ids, sort=True)[0].argsort()):
        rows = members[code]
        part = sample.take(rows)
        try:
            values, draws, n_units = resample(measure, [part], empty, n_resamples, False, rng)
        except ValueError as error:
            found[code] = rows.size, np.nan, np.nan, np.nan, str(error)
        else:
            interval = percentile_interval(values[0], draws[:, 0], n_units, confidence)
            found[code] = rows.size, *interval, ""
    index = pd.Index(ids[list(found)], name="group")
    return pd.DataFrame(found.values(), index, ["n_rows", "value", "low", "high", "remark"])
