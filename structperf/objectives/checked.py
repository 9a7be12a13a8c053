"""A measure's smooth form on what a user passes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Floats, Indices, Matrix
from structperf.losses.base import Measure
from structperf.losses.queries import Queries
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target
from structperf.metrics import inputs
from structperf.metrics.samples import check_samples, measure_and_columns


def smooth_objective(
    loss: str | Measure,
    y: Matrix,
    sample_weight: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    *,
    pos_label: Any = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    **params: Any,
) -> CheckedObjective:
    """Return a function from scores to the measure's smooth Δ and its gradient.

    Δ is 0 for perfect scores and lower is better. Each step of the measure is replaced by a
    sigmoid of the scores, so the smooth Δ tends to the true one as they are scaled up. A measure
    of labels flags the scores above 0. In an order, tied rows and a row of large weight stand at
    the middle of the ranks that they fill.

    Parameters
    ----------
    loss : str or Measure
        Any measure that has a smooth form; ``params`` are its parameters.
    y : array-like
        Two classes, relevance grades, K classes or an n × L indicator. The scores have the shape
        (n,) for the first two, else (n, K) with the classes in sorted order, or (n, L).
    sample_weight : array-like of shape (n,), optional
        Weights act as repeated rows.
    qid : array-like of shape (n,), optional
        Each row's query. Δ is then the mean over the queries that have something to order.
    pos_label : optional
        The positive class; {0, 1}, {−1, 1} and booleans need none.
    amount, cost : array-like of shape (n,), optional
        For a measure of money, whose scores are log-odds.
    classes : array-like of shape (K,), optional
        The classes of the scores' columns, if ``y`` may lack some.

    Examples
    --------
    >>> value, gradient = smooth_objective("auc", [1, 0, 0])([50.0, 0.0, 100.0])
    >>> round(value, 3)
    0.5
    """
    measure, columns = measure_and_columns(loss, params, amount=amount, cost=cost, classes=classes)
    stand_in = y if measure.kind == "labels" else np.zeros(np.shape(y))
    measure, (sample,) = check_samples(
        measure, y, [stand_in], qid=qid, pos_label=pos_label, **columns
    )
    n = sample.n_rows
    weight = inputs.as_weights(sample_weight, n)
    rows = None if weight is None or weight.all() else np.flatnonzero(weight)
    sample = sample._replace(weight=weight).without_zero_weights()

    truth, queries = sample.truth, None
    if sample.query is not None:
        if truth.ndim == 2 or sample.classes is not None:
            raise ValueError(f"{measure.name} has no smooth form by query")
        if not len(queries := Queries(truth, sample.query)):
            raise ValueError("there is nothing to order: in every query, all rows have one grade")
    elif truth.ndim == 1:
        if truth.min() == truth.max():
            raise ValueError(f"y has only one class; {measure.name} needs two to be trained")
        measure.check_size(n if weight is None else weight.sum() * (1 + 1e-12))
        if measure.graded and truth.dtype != bool and truth.min() > 0:
            queries = Queries(truth, np.zeros(truth.size, np.intp))  # a list with no negative
    n_classes = 2 if sample.classes is None else len(sample.classes)
    objective = measure.smooth(Target(truth, sample.weight, queries, sample.money, n_classes))
    if objective is None:
        raise ValueError(f"{measure.name}{' by query' * (qid is not None)} has no smooth form")
    width = truth.shape[1:] if sample.classes is None else (n_classes,)
    return CheckedObjective(objective, measure, (n, *width), rows)


class CheckedObjective(Objective):
    """An objective that checks its scores, and gives rows of weight 0 a gradient of 0.

    Attributes
    ----------
    measure : Measure
    """

    def __init__(
        self, objective: Objective, measure: Measure, shape: tuple[int, ...], rows: Indices | None
    ) -> None:
        super().__init__(objective.target)
        self.objective, self.measure, self.shape, self.rows = objective, measure, shape, rows

    def __call__(self, scores: ArrayLike) -> tuple[float, Floats]:
        value, g = self.objective(self.counted(scores))
        if self.rows is None:
            return float(value), g
        whole = np.zeros(self.shape)
        whole[self.rows] = g
        return float(value), whole

    def at_best_threshold(self, scores: ArrayLike) -> tuple[float, float]:
        return self.objective.at_best_threshold(self.counted(scores))

    def counted(self, scores: ArrayLike) -> Floats:
        """Return the checked scores of the rows that have weight."""
        values = np.asarray(scores)
        if values.dtype.kind not in "biuf":
            raise ValueError(f"scores must hold real numbers, got dtype {values.dtype}")
        if values.shape != self.shape and values.shape != (*self.shape, 1):
            raise ValueError(f"scores must have the shape {self.shape}, got {values.shape}")
        if not np.isfinite(values).all():
            raise ValueError("scores contain NaN or infinity")
        values = np.ascontiguousarray(values, dtype=np.float64).reshape(self.shape)
        return values if self.rows is None else values[self.rows]
