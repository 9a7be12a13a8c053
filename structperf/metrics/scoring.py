"""Score predictions with any measure: labels, weights and queries are dealt with here."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Array, Floats, Indices
from structperf.distributed import gathered, is_collection
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.table import ConfusionMeasure
from structperf.metrics import inputs

Empty: TypeAlias = Literal["skip", "zero", "one"]

_EMPTY_VALUE = {"skip": None, "zero": 0.0, "one": 1.0}


class Sample(NamedTuple):
    """Checked rows, as :meth:`Measure.score` takes them, and their query and group codes."""

    truth: Array
    output: Array
    weight: Floats | None = None
    query: Indices | None = None
    group: Indices | None = None

    def take(self, rows: Array | slice) -> Sample:
        """Return the sample of those rows."""
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return Sample(*columns)

    def without_zero_weights(self) -> Sample:
        """Return the sample of the rows that count."""
        return self if self.weight is None or self.weight.all() else self.take(self.weight > 0)


def score(
    name: str | Measure,
    y_true: ArrayLike,
    y: ArrayLike,
    *,
    qid: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    **params: Any,
) -> float:
    """Return a measure of predictions. The order of the rows never matters.

    Any column may be a Dask collection.

    Parameters
    ----------
    name : str or Measure
        A name from :func:`structperf.available_measures`, or a measure.
    y_true : array-like of shape (n,)
        Two classes, or relevance grades for a graded measure. With ``qid`` any measure takes
        grades, and counts those above 0 as relevant.
    y : array-like of shape (n,)
        Predicted labels for a confusion measure, else scores or probabilities that are high for
        the positive class.
    qid : array-like of shape (n,), optional
        Each row's query, in any order. The result is then the plain mean over the queries.
    sample_weight : array-like of shape (n,), optional
        Weights act as repeated rows, within the query if there is one.
    pos_label : optional
        The positive class. {0, 1}, {−1, 1} and booleans need none.
    empty : {"skip", "zero", "one"}
        What a query with no relevant row counts as.
    **params
        The measure's parameters, such as ``k``.

    Examples
    --------
    >>> score("precision_at_k", [1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1], k=2)
    0.75
    """
    measure = get_measure(name, **params)
    check_empty(empty)
    if is_collection(y) and qid is None and isinstance(measure, ConfusionMeasure):
        from structperf.distributed.scoring import tally

        y_true, y, sample_weight = tally(y_true, y, sample_weight) or (y_true, y, sample_weight)
    sample = check_sample(
        measure, y_true, y, qid=qid, sample_weight=sample_weight, pos_label=pos_label
    )
    if sample.query is None:
        return score_list(measure, sample)
    values = score_queries(measure, sample, empty)[0]
    return math.fsum(values) / values.size


def check_empty(empty: object) -> None:
    """Refuse an unknown rule for queries with no relevant row."""
    if not isinstance(empty, str) or empty not in _EMPTY_VALUE:
        raise ValueError(f"empty must be 'skip', 'zero' or 'one', got {empty!r}")


def check_sample(
    measure: Measure,
    y_true: ArrayLike,
    y: ArrayLike,
    *,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> Sample:
    """Check and convert what a user passed; rows of weight zero are dropped."""
    y_true, y, qid, groups, sample_weight = gathered(y_true, y, qid, groups, sample_weight)
    labels = inputs.as_column("y_true", y_true)
    n = labels.size
    if qid is not None and pos_label is None and not measure.graded and inputs.holds_grades(labels):
        labels = inputs.relevance(labels) > 0

    truth: Array
    output: Array
    if measure.kind == "labels":
        truth, output = inputs.label_masks(labels, y, pos_label)
    else:
        truth = (inputs.relevance if measure.graded else inputs.positive_mask)(labels, pos_label)
        convert = inputs.as_order_scores if measure.kind == "scores" else inputs.as_probabilities
        output = convert(y, n)

    weight = inputs.as_weights(sample_weight, n)
    query = None if qid is None else inputs.query_codes(qid, n)
    group = None if groups is None else inputs.query_codes(groups, n, "groups")
    return Sample(truth, output, weight, query, group).without_zero_weights()


def lacks_a_class(measure: Measure, truth: Array) -> bool:
    """Say whether the measure needs two true classes on a single list, and has one."""
    needs_two = measure.needs_both_classes or measure.kind == "scores"
    return needs_two and bool(truth.min() == truth.max())


def check_list(measure: Measure, sample: Sample) -> None:
    """Refuse a single list on which the measure is not defined."""
    if lacks_a_class(measure, sample.truth):
        among = "" if sample.weight is None else " among the rows of non-zero weight"
        raise ValueError(f"y_true has only one class{among}; {measure.name} needs both")
    # Ten weights of 0.1 are one row, though their sum may round to just below it.
    total = sample.truth.size if sample.weight is None else sample.weight.sum() * (1 + 1e-12)
    measure.check_size(float(total))


def score_list(measure: Measure, sample: Sample) -> float:
    """Return the measure of a sample that is one list."""
    check_list(measure, sample)
    return float(measure.score(sample.truth, sample.output, sample.weight))


def score_queries(measure: Measure, sample: Sample, empty: Empty) -> tuple[Floats, Indices]:
    """Return the measure of each query that counts, and the index of one row of each."""
    assert sample.query is not None
    order = np.argsort(sample.query, kind="stable")
    truth, output, weight, *_ = sample.take(order)
    starts = np.flatnonzero(np.diff(sample.query[order], prepend=-1))
    has_relevant = np.maximum.reduceat(truth, starts) > 0
    fill = _EMPTY_VALUE[empty]
    if fill is None and not has_relevant.any():
        raise ValueError("no query has a relevant row, so empty='skip' leaves nothing to score")

    values = np.full(starts.size, fill or 0.0)
    for q, (start, stop) in enumerate(pairwise([*starts.tolist(), order.size])):
        if has_relevant[q]:
            part = None if weight is None else weight[start:stop]
            values[q] = measure.score(truth[start:stop], output[start:stop], part)
    counted = has_relevant | (fill is not None)
    return values[counted], order[starts[counted]]
