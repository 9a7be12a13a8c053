"""Score predictions with any measure: labels, weights and queries are dealt with here."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from structperf._lazy import tallied
from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.losses.base import Measure
from structperf.losses.by_query import QueryScorer, query_rows
from structperf.losses.tallies import reads_counts
from structperf.metrics.samples import Predictions, check_samples, measure_and_columns

Empty: TypeAlias = Literal["skip", "zero", "one"]

_EMPTY_VALUE = {"skip": None, "zero": 0.0, "one": 1.0}


def score(
    name: str | Measure,
    y_true: Matrix,
    y: Matrix,
    *,
    qid: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    empty: Empty = "skip",
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    **params: Any,
) -> float:
    """Return a measure of predictions. The order of the rows never matters.

    Any column may be a Dask collection.

    Parameters
    ----------
    name : str or Measure
        A name from :func:`structperf.available_measures`, or a measure.
    y_true : array-like of shape (n,), or (n, L) for labels
        Classes, relevance grades for a graded measure, or a dense or sparse indicator of labels.
        With ``qid`` any binary measure takes grades, and counts those above 0 as relevant.
    y : array-like of the same shape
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
    amount, cost : array-like of shape (n,), optional
        For a measure of money, each row's amount, and what flagging it costs.
    classes : array-like of shape (K,), optional
        For a measure of K classes, all of them in order. By default, those that occur, sorted.
    **params
        The measure's parameters, such as ``k``.

    Examples
    --------
    >>> score("precision_at_k", [1, 0, 1, 0], [0.9, 0.5, 0.5, 0.1], k=2)
    0.75
    """
    measure, columns = measure_and_columns(name, params, amount=amount, cost=cost, classes=classes)
    check_empty(empty)
    if qid is None and reads_counts(measure):
        y_true, y, sample_weight = tallied(y_true, y, sample_weight)
    measure, (sample,) = check_samples(
        measure, y_true, [y], qid=qid, sample_weight=sample_weight, pos_label=pos_label, **columns
    )
    if sample.query is None:
        return score_list(measure, sample)
    values = score_queries(measure, sample, empty)[0]
    return math.fsum(values.tolist()) / values.size


def check_empty(empty: object) -> None:
    """Refuse an unknown rule for queries with no relevant row."""
    if not isinstance(empty, str) or empty not in _EMPTY_VALUE:
        raise ValueError(f"empty must be 'skip', 'zero' or 'one', got {empty!r}")


def needs_two_classes(measure: Measure) -> bool:
    """Say whether the measure is undefined on a single list with one true class."""
    return measure.needs_both_classes or measure.kind == "scores"


def lacks_a_class(measure: Measure, truth: Array) -> bool:
    """Say whether the measure needs two true classes on a single list, and has one."""
    return needs_two_classes(measure) and truth.ndim == 1 and bool(truth.min() == truth.max())


def check_list(measure: Measure, sample: Predictions) -> None:
    """Refuse a single list on which the measure is not defined."""
    if lacks_a_class(measure, sample.truth):
        among = "" if sample.weight is None else " among the rows of non-zero weight"
        raise ValueError(f"y_true has only one class{among}; {measure.name} needs both")
    # Ten weights of 0.1 are one row, though their sum may round to just below it.
    total = sample.n_rows if sample.weight is None else sample.weight.sum() * (1 + 1e-12)
    measure.check_size(float(total))


def score_list(measure: Measure, sample: Predictions) -> float:
    """Return the measure of a sample that is one list."""
    check_list(measure, sample)
    return sample.score(measure)


def score_queries(measure: Measure, sample: Predictions, empty: Empty) -> tuple[Floats, Indices]:
    """Return the measure of each query that counts, and the index of one row of each."""
    truth, output, weight, query, _, money, classes = sample
    assert query is not None
    member = np.full(int(query.max()) + 1, -1)
    member[query] = np.arange(query.size)
    if truth.ndim == 1 and classes is None:
        values = QueryScorer(measure, truth, query, weight, money)(output)
        empty_query = np.bincount(query, truth > 0) == 0
    else:  # with no positive class, no query is empty
        values, empty_query = np.empty(member.size), np.zeros(member.size, dtype=bool)
        for codes, lists in query_rows(query):
            values[codes] = [sample.take(rows).score(measure) for rows in lists]
    counted = (member >= 0) & fill_empty(values, empty_query, empty)
    return values[counted], member[counted]


def fill_empty(values: Floats, is_empty: Bools, empty: Empty) -> Bools:
    """Give the queries with no relevant row their value, and return which queries count."""
    fill = _EMPTY_VALUE[empty]
    if fill is None and is_empty.all():
        raise ValueError("no query has a relevant row, so empty='skip' leaves nothing to score")
    values[is_empty] = fill or 0.0
    return ~is_empty | (fill is not None)
