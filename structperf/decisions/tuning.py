"""The one way to choose a rule, for any kind of target."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from structperf._lazy import gathered
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.calibrating import platt
from structperf.decisions.classes import class_rule, cut_points
from structperf.decisions.cuts import Scored
from structperf.decisions.labels import label_rule
from structperf.decisions.limits import NO_LIMITS, Limits
from structperf.decisions.rules import ClassRule, CutPoints, Rule, Threshold, checked_table
from structperf.decisions.thresholds import PLUG_IN, CutDefaults, closed_form_threshold
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task, serves
from structperf.metrics import inputs

# A model whose AUC on its training rows is this far above the held-out one has memorised them, so
# their counts say nothing about a limit.
_MEMORISED = 0.05


def fit_rule(
    measure: Measure,
    target: Target,
    scores: Matrix,
    *,
    probabilities: bool = False,
    limits: Limits = NO_LIMITS,
    defaults: CutDefaults = PLUG_IN,
    groups: Array | None = None,
    closed_form: bool = False,
    training: tuple[Target, Floats] | None = None,
    n_rows: float | None = None,
    middles: Floats | None = None,
    random_state: Any = None,
) -> Rule:
    """Return the rule that serves a measure best on checked scores of rows that were held out.

    Parameters
    ----------
    limits : Limits
        For two classes. They are met with a margin, or with their confidence.
    groups : ndarray, optional
        The names of the target's sensitive groups, if each is to get its own threshold.
    closed_form : bool
        Whether to trust the probabilities, and take the rule of least expected cost.
    training : (Target, ndarray), optional
        The rows that the model was fitted on and their scores, where the limits are to hold too.
    n_rows : float, optional
        What a count ``k`` is out of, if not the target's ``list_size``.
    middles : ndarray, optional
        Where to round one score a row to ordered classes, if not between their codes.
    """
    if target.y.ndim == 1 and target.y.dtype == bool and np.ndim(scores) == 1:
        rule = Threshold.for_measure(measure, target, probabilities=probabilities)
        if closed_form:
            share = float(np.average(target.y, weights=target.weight))
            # Reweighting for a prior leaves rounding in its last digits.
            return replace(rule, cut=np.float64(closed_form_threshold(measure, round(share, 14))))
        if rule.measure is not None and not probabilities:
            line: Any = platt(target, scores)
            rule = replace(rule, slope=float(line.slope[0]), offset=float(line.offset[0]))
        rows, also = scored_by(rule, target, scores), None
        if training is not None and limits and limits.confidence is None:
            also = scored_by(rule, *training)
            also = also if _auc(also) - _auc(rows) < _MEMORISED else None
        search = ThresholdSearch(measure, rows, defaults, limits, also, n_rows)
        cut = search.threshold(groups is not None, random_state)
        if probabilities and rule.measure is None and search.cuts.scores[-1] > 0:
            cut = np.clip(cut, 0, 1)  # past the last score, stay a probability
        # A Python float would be rounded when a user compares it with float32 probabilities.
        return replace(rule, cut=np.asarray(cut, dtype=np.float64)[()], groups=groups)
    if closed_form:
        return _least_cost_rule(measure, target)
    if target.weight is not None and not target.weight.all():
        kept = np.flatnonzero(target.weight)
        target, scores = target.take(kept), scores[kept]
    if target.y.ndim == 2:
        return label_rule(measure, target, scores, probabilities)
    if scores.ndim == 2:
        return class_rule(measure, target, scores, probabilities)
    if not np.isfinite(scores).all():
        raise ValueError("scores contain infinity, which has no place among ordered classes")
    start = None if middles is None else np.sort(middles)
    return CutPoints(cut_points(measure, target, scores, start))


def scored_by(rule: Threshold, target: Target, scores: Floats) -> Scored:
    """Return the rows with the values that the rule compares with its cut."""
    if rule.measure is None or target.money is None:
        return Scored(target, scores)
    compared = rule.compared(scores, target.money.amount, target.money.cost)
    return Scored(target, compared, rule.measure.earnings(target.y, target.money))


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
        The class of each column. By default a frame's column names, if they are the classes; else
        those in ``y_true``, sorted, or 0 to K − 1. The rule then reads frames by name too.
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
    places = None  # of the frame's columns, if they are named for the classes or labels
    if is_labels:
        y = inputs.as_indicator("y_true", y_true)
        if y.shape != table.shape:
            raise ValueError(f"scores must have the shape of y_true, {y.shape}, got {table.shape}")
        names, labels = np.arange(y.shape[1]), inputs.names_of(y_true)
        if labels and (found := inputs.column_places(scores, labels, "scores")) is not None:
            y, places = y[:, np.argsort(found)], names
    else:
        column = inputs.as_column("y_true", y_true, table.shape[0])
        classes = inputs.class_order(measure, y_true) if classes is None else classes
        if width is not None:
            classes, places = _named_classes(measure, scores, column, classes)
        table = table if places is None else table[:, places]
        y, names = _class_codes(column, classes, width)
    target = Target(y, inputs.as_weights(sample_weight, y.shape[0]), n_classes=names.size)
    middles = names[:-1] / 2 + names[1:] / 2 if is_vector and names.dtype.kind in "iuf" else None
    rule: Any = fit_rule(measure, target, table, probabilities=probabilities, middles=middles)
    if places is None:
        return rule
    return replace(rule, columns=np.array(inputs.names_of(scores), dtype=object)[places])


def _auc(rows: Scored) -> float:
    rows = rows.counted()
    return get_measure("auc").score(rows.y, rows.scores, rows.weight)


def _least_cost_rule(measure: Any, target: Target) -> ClassRule:
    """Return the rule of least expected cost, which is the best on true probabilities."""
    costs = None
    if target.y.ndim == 1:
        costs = measure.costs(
            target.n_classes, np.bincount(target.y, target.weight, target.n_classes)
        )
    if costs is None:
        raise ValueError(f"{measure.name} has no closed-form rule here; use rule='search'")
    return ClassRule(np.zeros(len(costs)), costs, probabilities=True)


def _named_classes(
    measure: Any, scores: Matrix, labels: Array, classes: Any
) -> tuple[Any, Indices | None]:
    """Return the classes, and the column that a frame has for each if it is named for them.

    They come in the frame's order, unless the measure reads their own.
    """
    known = np.array(inputs.class_codes(labels, [], classes)[0], dtype=object)
    if (places := inputs.column_places(scores, known.tolist(), "scores")) is None:
        return classes, None
    is_ordered = getattr(measure, "ordered", False) or getattr(measure, "n_classes", None)
    if is_ordered:
        return known, places
    # A column may be for a class that these rows lack.
    named = np.array(inputs.names_of(scores), dtype=object)
    if not isinstance(known[0], str):
        named[:] = np.nanmax(known.astype(float)) + 1 + np.arange(named.size)
    named[places] = known
    return named, np.arange(named.size)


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
