"""Which method is best for a measure on your data: a cross-validated table."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_consistent_length
from tqdm import tqdm

from structperf import _methods
from structperf._typing import Array, Indices, Matrix
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_measure
from structperf.metrics import Interval, bootstrap_interval, inputs


def compare(
    X: Matrix,
    y: ArrayLike,
    loss: str | Measure = "f1",
    *,
    qid: ArrayLike | None = None,
    pos_label: Any = None,
    methods: Sequence[str] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    preprocessor: Any = None,
    cv: Any = 5,
    confidence: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    verbose: bool = False,
    **params: Any,
) -> pd.DataFrame:
    """Cross-validate logistic regression and the structural, plug-in and weighted methods.

    All methods see the same folds. The score is the mean over the folds, because the scores of
    different models share no scale; so a count ``k`` refers to one fold. For a measure of an order
    with ``qid``, it is the mean over the queries. The interval comes from resampling the held-out
    rows or queries, and does not cover the variation between training sets.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, d)
        Used as it is: standardise it, or pass ``preprocessor=StandardScaler()``.
    y : array-like of shape (n,)
        Two classes, or relevance grades if there is a ``qid`` or the measure is graded.
    loss : str or Measure
    qid : array-like of shape (n,), optional
        Each row's query. No fold splits a query.
    pos_label : optional
        The positive class; the greater of the two by default.
    methods : sequence of str, optional
        Of "logistic regression", "structural", "plug-in" and "weighted". By default, all that can
        serve the measure.
    options : dict, optional
        Estimators' parameters by method, such as ``{"structural": {"C": "auto"}}``.
    preprocessor : transformer, optional
        Fitted anew to the training rows of each fold.
    cv : int or splitter
        A number means shuffled, stratified folds.
    confidence, n_resamples
        As for :func:`structperf.metrics.bootstrap_interval`.
    random_state : int, optional
    verbose : bool
        Show a progress bar on stderr.
    **params
        The measure's parameters, such as ``k``.

    Returns
    -------
    pandas.DataFrame
        One row a method, with the columns ``method``, ``score``, ``low``, ``high`` and
        ``fit_time`` (mean seconds a fold). ``attrs["measure"]`` is the measure's name.
    """
    measure = get_measure(loss, **params)
    check_number("confidence", confidence, 0, 1, closed="()")
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "iloc") else np.asarray(X)
    truth = _truth(y, pos_label, graded=qid is not None or measure.graded)
    check_consistent_length(X, truth)
    queries = None if qid is None else inputs.query_codes(qid, truth.size)
    ranks = measure.kind == "scores" and (queries is not None or truth.dtype != bool)
    if not ranks:
        truth = truth > 0
    estimators = _estimators(measure, ranks, methods, options or {}, random_state)
    folds = _folds(cv, truth > 0, queries, random_state)
    if queries is None:
        try:
            measure.check_size(min(test.size for _, test in folds))
        except ValueError as error:
            raise ValueError(f"{error} in a fold; use fewer folds, or a share for k") from error

    outputs: dict[str, list[Array]] = {method: [] for method in estimators}
    seconds = dict.fromkeys(estimators, 0.0)
    total = len(folds) * len(estimators)
    with tqdm(total=total, unit="fit", disable=not verbose, leave=False) as progress:
        for train, test in folds:
            X_train, X_test = _prepare(preprocessor, X, truth, train, test)
            groups = None if queries is None else queries[train]
            for method, estimator in estimators.items():
                start = time.perf_counter()
                fitted = _methods.fit_estimator(clone(estimator), X_train, truth[train], groups)
                seconds[method] += (time.perf_counter() - start) / len(folds)
                outputs[method].append(_output(measure, fitted, X_test))
                progress.update()

    tests = [test for _, test in folds]
    settings = {"confidence": confidence, "n_resamples": n_resamples, "random_state": random_state}
    rows = [
        (method, *_interval(measure, truth, queries, tests, parts, settings), seconds[method])
        for method, parts in outputs.items()
    ]
    table = pd.DataFrame(rows, columns=["method", "score", "low", "high", "fit_time"])
    table.attrs.update(measure=measure.name, greater_is_better=measure.greater_is_better)
    return table


def _truth(y: ArrayLike, pos_label: Any, graded: bool) -> Array:
    """Return which rows are positive or, if there are more than two and may be, the grades."""
    labels = inputs.as_column("y", y)
    classes = np.unique(labels)
    if classes.size < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}; two are needed")
    if graded and pos_label is None and inputs.holds_grades(labels) and classes.tolist() != [0, 1]:
        return inputs.relevance(labels, pos_label)
    return inputs.positive_mask(labels, classes[-1] if pos_label is None else pos_label)


def _estimators(
    measure: Measure,
    ranks: bool,
    methods: Sequence[str] | None,
    options: Mapping[str, Mapping[str, Any]],
    random_state: int | None,
) -> dict[str, Any]:
    if methods is None:
        methods = [_methods.REFERENCE, *_methods.methods_for(measure)]
    if isinstance(methods, str) or not methods:
        raise ValueError(f"methods must be a list of at least one name, got {methods!r}")
    if unused := [method for method in options if method not in methods]:
        raise ValueError(f"there are options for {unused[0]!r}, but the methods are {methods}")
    return {
        method: _methods.make_estimator(
            method, measure, ranks=ranks, random_state=random_state, **options.get(method, {})
        )
        for method in methods
    }


def _folds(
    cv: Any, positive: Array, queries: Indices | None, random_state: int | None
) -> list[tuple[Indices, Indices]]:
    if isinstance(cv, Integral):
        if queries is None:
            n_units, noun = min(positive.sum(), (~positive).sum()), "rows of the rarer class"
        else:
            n_units, noun = np.unique(queries[positive]).size, "queries with a relevant row"
        if n_units < int(cv):
            raise ValueError(f"{cv} folds need at least {cv} {noun}, but there are {n_units}")
        kind = StratifiedKFold if queries is None else StratifiedGroupKFold
        cv = kind(int(cv), shuffle=True, random_state=random_state)
    splitter = check_cv(cv, positive, classifier=True)
    rows = np.arange(positive.size)
    folds = [(rows[a], rows[b]) for a, b in splitter.split(rows, positive, queries)]
    if queries is not None and any(np.isin(queries[b], queries[a]).any() for a, b in folds):
        raise ValueError("cv splits a query between training and test rows; use a group splitter")
    return folds


def _prepare(
    preprocessor: Any, X: Matrix, truth: Array, train: Indices, test: Indices
) -> tuple[Matrix, Matrix]:
    rows: Any = getattr(X, "iloc", X)
    if preprocessor is None:
        return rows[train], rows[test]
    fitted = clone(preprocessor)
    return fitted.fit_transform(rows[train], truth[train]), fitted.transform(rows[test])


def _output(measure: Measure, estimator: Any, X: Matrix) -> Array:
    if measure.kind == "labels":
        return estimator.predict(X) == 1
    return _methods.positive_scores(estimator, X, measure.kind == "probabilities")


def _interval(
    measure: Measure,
    truth: Array,
    queries: Indices | None,
    tests: list[Indices],
    outputs: list[Array],
    settings: dict[str, Any],
) -> Interval:
    rows = np.concatenate(tests)
    n_rounds = rows.size / np.unique(rows).size  # above 1 where folds are repeated
    if queries is not None:
        groups, output = queries[rows], np.concatenate(outputs)
        if measure.kind != "scores":
            return bootstrap_interval(measure, truth[rows], output, groups=groups, **settings)
        fold = np.repeat(np.arange(len(tests)), [test.size for test in tests])
        lists = groups * len(tests) + fold
        return bootstrap_interval(
            measure, truth[rows], output, qid=lists, groups=groups, **settings
        )
    value, low, high = np.transpose(
        [
            bootstrap_interval(measure, truth[test], output, **settings)
            for test, output in zip(tests, outputs, strict=True)
        ]
    )
    # The folds' rows are independent, so their margins add in squares; a repeat adds no rows.
    mean, shrink = float(value.mean()), np.sqrt(n_rounds) / len(tests)
    below, above = shrink * np.linalg.norm(value - low), shrink * np.linalg.norm(high - value)
    return Interval(mean, float(max(mean - below, low.min())), float(min(mean + above, high.max())))
