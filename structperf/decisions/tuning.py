"""The best rule for a bare matrix of probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from structperf._lazy import gathered
from structperf._typing import Matrix
from structperf.decisions.classes import class_rule, cut_points
from structperf.decisions.labels import label_rule
from structperf.decisions.rules import ClassRule, CutPoints, Rule, checked_table
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task, serves
from structperf.metrics import inputs


def best_rule(
    name_or_measure: str | Measure,
    y_true: Matrix,
    scores: Matrix,
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    probabilities: bool = True,
    **params: Any,
) -> Rule:
    """Return the rule that turns a model's probabilities into the best predictions for a measure.

    Its ``predict`` takes such a matrix, and gives each row's column for K classes, or an
    indicator for L labels. On these rows it is never worse than the argmax, or than a cut at ½.
    Time and memory are in proportion to the stored entries, plus K² for classes.

    Parameters
    ----------
    name_or_measure : str or Measure
        A measure of K classes or of L labels; ``params`` are its parameters.
    y_true : array-like of shape (n,), or a dense or sparse indicator of shape (n, L)
    scores : array-like or sparse matrix of shape (n, K) or (n, L)
        Of rows that the model was not fitted on. An entry that is not stored is never predicted.
        For ordered classes it may instead be a regressor's predictions, of shape (n,).
    sample_weight : array-like of shape (n,), optional
        Weights act as repeated rows.
    classes : array-like of shape (K,), optional
        The class of each column. By default those in ``y_true``, sorted, or else 0 to K − 1.
    probabilities : bool
        False if the scores are margins, such as a ``decision_function``'s.

    Examples
    --------
    >>> p = [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.5, 0.1, 0.4]]
    >>> best_rule("f1_macro", [0, 1, 2], p).predict(p).tolist()
    [0, 1, 2]
    """
    y_true, scores, sample_weight = gathered(y_true, scores, sample_weight)
    measure, is_labels = get_measure(name_or_measure, **params), inputs.is_table(y_true)
    is_vector = not sparse.issparse(scores) and np.ndim(scores) == 1
    if not is_labels and is_vector and not getattr(measure, "ordered", False):
        raise ValueError(
            "scores must have a column for each class, unless the measure's classes are ordered; "
            "for two classes and one score a row, use structperf.metrics.best_threshold"
        )
    if not is_labels and not serves(measure, "classes") and np.shape(scores)[1:] == (2,):
        raise ValueError(
            f"for {measure.name}, pass the positive class's column to "
            "structperf.metrics.best_threshold"
        )
    measure = for_task(measure, "labels" if is_labels else "classes")[0]
    if is_vector and not is_labels:
        table, width = inputs.as_numbers("scores", scores).astype(np.float64), None
    else:
        table = checked_table(scores, probabilities)
        width = table.shape[1]
    if is_labels:
        y = inputs.as_indicator("y_true", y_true)
        if y.shape != table.shape:
            raise ValueError(f"scores must have the shape of y_true, {y.shape}, got {table.shape}")
        names = np.arange(y.shape[1])
    else:
        y, names = _class_codes(inputs.as_column("y_true", y_true, table.shape[0]), classes, width)
    target = Target(y, inputs.as_weights(sample_weight, y.shape[0]), n_classes=names.size)
    middles = names[:-1] / 2 + names[1:] / 2 if is_vector and names.dtype.kind in "iuf" else None
    return tuned_rule(measure, target, table, probabilities, middles)


def tuned_rule(
    measure: Any, target: Target, scores: Matrix, probabilities: bool, middles: Any = None
) -> Rule:
    """Do what :func:`best_rule` does, on checked rows.

    ``middles`` are where to round one score a row to classes, if not between their codes.
    """
    if target.weight is not None and not target.weight.all():
        rows = np.flatnonzero(target.weight)
        target = Target(target.y[rows], target.weight[rows], n_classes=target.n_classes)
        scores = scores[rows]
    if target.y.ndim == 2:
        return label_rule(measure, target, scores, probabilities)
    if scores.ndim == 2:
        return class_rule(measure, target, scores, probabilities)
    if not np.isfinite(scores).all():
        raise ValueError("scores contain infinity, which has no place among ordered classes")
    return CutPoints(
        cut_points(measure, target, scores, None if middles is None else np.sort(middles))
    )


def closed_form_rule(measure: Any, target: Target) -> ClassRule:
    """Return the rule of least expected cost, which is the best on true probabilities."""
    costs = None
    if target.y.ndim == 1:
        costs = measure.costs(
            target.n_classes, np.bincount(target.y, target.weight, target.n_classes)
        )
    if costs is None:
        raise ValueError(f"{measure.name} has no closed-form rule here; use rule='search'")
    return ClassRule(np.zeros(len(costs)), costs, probabilities=True)


def _class_codes(labels: Any, classes: ArrayLike | None, width: int | None) -> tuple[Any, Any]:
    """Return each row's column, and the class of each column."""
    if classes is None and width is not None and np.unique(labels).size != width:
        if labels.dtype.kind not in "iuf" or not np.isin(labels, np.arange(width)).all():
            raise ValueError(
                f"y_true has {np.unique(labels).size} classes, but scores has {width} columns; "
                "pass classes= to say which is which"
            )
        classes = np.arange(width)
    names, (codes,) = inputs.class_codes(labels, [], classes)
    if width not in (None, len(names)):
        raise ValueError(f"there are {len(names)} classes, but scores has {width} columns")
    if len(names) < 2:
        raise ValueError("y_true has only one class; two are needed")
    return codes, np.asarray(names)
