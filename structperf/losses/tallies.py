"""A measure as a function of a few sums over the rows, so that resampling need not see the rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.losses.averaged import AveragedMeasure
from structperf.losses.base import Measure
from structperf.losses.indicators import both, label_counts, table
from structperf.losses.labels import TopLabels
from structperf.losses.matrix import MatrixMeasure
from structperf.losses.money import Payoff, ValueAtK
from structperf.losses.probability import RowMean
from structperf.losses.table import ConfusionMeasure
from structperf.losses.target import Money

# Each grade has its own cell in every bin of scores, so there may not be many.
_MAX_GRADES = 32


class Tally(NamedTuple):
    """What each row adds to S sums, and the measure of each row of a table of such sums.

    Where scores are binned the measure is near the true one, and varies between samples as it does.
    """

    rows: scipy.sparse.coo_array
    evaluate: Callable[[Floats], Floats]


def reads_counts(measure: Measure) -> bool:
    """Say whether the measure of one class a row depends on the confusion matrix alone."""
    return isinstance(measure, ConfusionMeasure | MatrixMeasure)


def tally(
    measure: Measure, y: Matrix, output: Matrix, weight: Floats | None, money: Money | None
) -> Tally | None:
    """Return the tally of checked rows, or None if the measure needs the rows themselves."""
    weight = np.ones(y.shape[0]) if weight is None else weight
    if isinstance(measure, RowMean | TopLabels):
        return mean_tally(measure.row_values(y, output), weight)
    if isinstance(measure, Payoff) and money is not None:
        earned = measure.earnings(y, money) * output * weight
        return Tally(scipy.sparse.coo_array(earned[:, None]), lambda sums: sums[:, 0])
    if y.ndim == 2:
        return (
            _of_labels(measure, y, output, weight) if isinstance(measure, AveragedMeasure) else None
        )
    if reads_counts(measure):
        return _of_cells(measure, y, output, output.astype(np.intp), weight)
    if measure.kind == "labels" or (measure.needs_amount and not isinstance(measure, ValueAtK)):
        return None
    if y.dtype != bool and np.unique(y).size > _MAX_GRADES:
        return None
    point = measure.operating_point()
    bins = _bins(y, output, steps=bool(point.limits) and point.band is None)
    shown = bins.astype(np.float64) if measure.kind == "scores" else output
    return _of_cells(measure, y, shown, bins, weight, money)


def mean_tally(values: Floats, weight: Floats) -> Tally:
    """Return the tally of a weighted mean."""
    rows = scipy.sparse.coo_array(np.column_stack([weight * values, weight]))
    return Tally(rows, lambda sums: sums[:, 0] / sums[:, 1])


def _of_labels(measure: AveragedMeasure, y: Matrix, output: Matrix, weight: Floats) -> Tally:
    if measure.average == "samples":
        return mean_tally(measure.binary.from_counts(*label_counts(y, output, by_row=True)), weight)
    parts = [
        scipy.sparse.csr_array(part)
        for part in (both(y, output), y, output, np.ones((len(weight), 1)))
    ]
    rows = scipy.sparse.hstack(parts, format="coo", dtype=np.float64)
    rows.data *= weight[rows.row]

    def evaluate(sums: Floats) -> Floats:
        right, true, predicted = np.split(sums[:, :-1], 3, axis=1)
        return measure.from_label_counts(*table(right, true, predicted, sums[:, -1:]))

    return Tally(rows, evaluate)


def _bins(y: Array, scores: Floats, steps: bool) -> Indices:
    """Number the bins of the scores upwards. Each class's first and last rows get a bin each.

    A measure that ``steps`` from one threshold to the next cannot divide a bin. Its bins are one
    standard deviation of a rank wide, so that the steps are small beside its sampling error.
    """
    edges = []
    for ordered in (np.sort(scores[y > 0]), np.sort(scores[y == 0])):
        if n := ordered.size:
            near = np.geomspace(1, n, 100).astype(np.intp)
            even = np.linspace(0, 1, 100)
            if steps:
                even = np.sin(np.linspace(0, np.pi / 2, round(np.pi * np.sqrt(n)))) ** 2
            places = np.concatenate([near - 1, n - near, (even * (n - 1)).astype(np.intp)])
            edges.append(ordered[places])
    return np.searchsorted(np.unique(np.concatenate(edges)), scores, side="right")


def _of_cells(
    measure: Measure,
    y: Array,
    output: Array,
    bins: Indices,
    weight: Floats,
    money: Money | None = None,
) -> Tally:
    """Let one weighted row stand for all those of a grade and a bin, with their mean amount."""
    import pandas as pd  # slow to import

    cell, keys = pd.factorize(pd.factorize(y)[0] * (int(bins.max()) + 1) + bins)
    n, member = y.size, np.empty(keys.size, dtype=np.intp)
    member[cell] = np.arange(n)
    rows = scipy.sparse.coo_array((weight, (np.arange(n), cell)), shape=(n, keys.size))
    if money is not None:
        amounts = scipy.sparse.coo_array((weight * money.amount, rows.coords), shape=rows.shape)
        rows = scipy.sparse.hstack([rows, amounts], format="coo")
    y, output = y[member], output[member]

    def one(sums: Floats) -> float:
        kept = np.flatnonzero(sums[: keys.size])
        options: dict[str, Any] = {}
        if money is not None:
            options["money"] = Money(sums[keys.size + kept] / sums[kept])
        return measure.score(y[kept], output[kept], sums[kept], **options)

    return Tally(rows, lambda sums: np.array([one(row) for row in sums]))
