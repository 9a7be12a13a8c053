"""Confusion matrices that are counted on the workers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd

from structperf._lazy.parts import matched_parts, stacked
from structperf._typing import Array, Floats


def tally(columns: Sequence[Any]) -> tuple[Array, Array, Floats] | None:
    """Return each partition's distinct pairs of true and predicted label, with their weights.

    None if the columns are not partitioned alike or are not plain labels and weights. They must
    then be gathered, and a fault is named with its row.
    """
    if any(column.shape[1:] not in ((), (1,)) for column in columns):
        return None
    parts = matched_parts(columns)
    if len(set(map(len, parts))) > 1:
        return None
    tables = dask.compute(*(dask.delayed(_tally)(*row) for row in zip(*parts, strict=True)))
    if any(table is None for table in tables):
        return None
    truth, predicted, weight = (stacked(*column) for column in zip(*tables, strict=True))
    return truth, predicted, weight


def _tally(*parts: Any) -> tuple[Array, Array, Floats] | None:
    truth, predicted, *weights = columns = [np.asarray(part).ravel() for part in parts]
    if any(map(np.ma.is_masked, parts)) or any(
        column.size != truth.size or pd.isna(column).any() for column in columns
    ):
        return None
    if any(weight.dtype.kind not in "biuf" or (weight < 0).any() for weight in weights):
        return None
    (rows, classes), (places, labels) = pd.factorize(truth), pd.factorize(predicted)
    codes, pairs = pd.factorize(rows * labels.size + places)
    totals = np.bincount(codes, *weights).astype(np.float64)
    return classes[pairs // labels.size], labels[pairs % labels.size], totals
