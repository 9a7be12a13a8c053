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
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from structperf._typing import Array, Indices, Matrix
from structperf.data.transformer import TablePreprocessor
from structperf.decisions.folds import Split, make_folds, most_folds
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.money import as_money
from structperf.losses.target import Target
from structperf.losses.tasks import for_task
from structperf.metrics import inputs, intervals
from structperf.metrics.resampling import Resamples
from structperf.metrics.samples import measure_and_columns
from structperf.metrics.scorer import estimator_output
from structperf.workflows.methods import (
    BOOSTING,
    REFERENCE,
    fit_estimator,
    make_estimator,
    methods_for,
)

# Their time grows with the columns times the classes or labels; past this, as on text, each of
# their fits takes minutes, and they run only if they are asked for.
_SLOW, _MAX_SHAPES = ("additive", BOOSTING), 2000
_COLUMNS = [
    *("method", "score", "low", "high", "fit_time"),
    *("difference", "difference_low", "difference_high", "p_value"),
]


def compare(
    X: Matrix,
    y: Matrix,
    loss: str | Measure = "f1",
    *,
    qid: ArrayLike | None = None,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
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
    """Cross-validate the library's methods beside logistic regression and gradient boosting.

    All methods see the same folds. The score is the mean over the folds, because the scores of
    different models share no scale; so a count ``k`` or a profit refers to one fold. For a measure
    of an order with ``qid``, it is the mean over the queries. The intervals come from resampling
    the held-out rows or queries, and do not cover the variation between training sets.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, d)
        Numbers are used as they are: standardise them, or pass ``preprocessor=StandardScaler()``.
        With text or empty cells, all but the additive model get a ``TablePreprocessor``.
    y : array-like of shape (n,), or (n, L) for labels
        Classes, an indicator of labels, or grades if there is a ``qid`` or the measure is graded.
    loss : str or Measure
    qid : array-like of shape (n,), optional
        Each row's query. No fold splits a query.
    pos_label : optional
        The positive class; the greater of the two by default.
    sample_weight, amount, cost : array-like of shape (n,), optional
        As for :func:`structperf.metrics.score`; they are used in training too.
    methods : sequence of str, optional
        Of "logistic regression", "structural", "plug-in", "weighted", "additive" and "boosting",
        which is scikit-learn's ``HistGradientBoostingClassifier`` with the plug-in's rule. By
        default, all that can serve the measure; but the last two are left out where the columns
        times the classes or labels are over 2,000.
    options : dict, optional
        Estimators' parameters by method, such as ``{"structural": {"C": "auto"}}``.
    preprocessor : transformer, or a dict of them by method, optional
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
        ``fit_time`` (mean seconds a fold). ``difference`` is the score less the best one, with the
        interval ``difference_low`` to ``difference_high`` and the ``p_value`` of the paired test.
        ``attrs["measure"]`` is the measure's name, and ``attrs["left_out"]`` lists the methods
        that were left out for being slow.
    """
    measure, money = measure_and_columns(loss, params, amount=amount, cost=cost)
    check_number("confidence", confidence, 0, 1, closed="()")
    intervals.check_resamples(n_resamples)
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "columns") else np.asarray(X)
    form, truth, n_classes = _truth(measure, y, pos_label, graded=qid is not None or measure.graded)
    check_consistent_length(X, truth)
    n = truth.shape[0]
    queries = None if qid is None else inputs.query_codes(qid, n)
    of_two = truth.ndim == 1 and truth.dtype.kind in "bf"
    ranks = of_two and form.kind == "scores" and (queries is not None or truth.dtype != bool)
    if ranks and (sample_weight is not None or money):
        raise ValueError("a ranker is trained without sample_weight or amount")
    if of_two and not ranks:
        truth = truth > 0
    columns = _row_columns(form, n, sample_weight, money)
    target = Target(truth, columns.get("sample_weight"), n_classes=n_classes)
    folds = _folds(cv, form, target, queries, random_state)

    chosen = _chosen(form, methods, options or {})
    preprocessors = _preprocessors(preprocessor, X, chosen)
    left_out = []
    if methods is None:
        n_outputs = truth.shape[1] if truth.ndim == 2 else 1 if of_two else n_classes
        for method in set(_SLOW).intersection(chosen).difference(options or ()):
            width = _prepare(preprocessors[method], X, truth, *folds[0])[0].shape[1]
            left_out += [method] * (width * n_outputs > _MAX_SHAPES)
    settings: dict[str, Any] = {
        "ranks": ranks,
        "of_labels": truth.ndim == 2,
        "random_state": random_state,
    }
    # Boosting's usual 20 rows a leaf allow no split in a few dozen rows.
    leaf = int(np.clip(n // 10, 1, 20))
    own: dict[str, dict[str, Any]] = {BOOSTING: {"min_samples_leaf": leaf}}
    estimators = {
        method: make_estimator(
            method, form, **settings | own.get(method, {}) | dict((options or {}).get(method, {}))
        )
        for method in chosen
        if method not in left_out
    }

    steps = {method: (preprocessors[method], model) for method, model in estimators.items()}
    outputs, seconds = _held_out(form, steps, X, truth, columns, queries, folds, verbose)
    tests, rng = [test for _, test in folds], intervals.generator(random_state)
    drawn = _resampled(form, target, columns, queries, tests, outputs, n_resamples, rng)
    best = int((drawn.values if form.greater_is_better else -drawn.values).argmax())
    pairs = zip(seconds.items(), intervals.intervals_of(drawn, confidence), strict=True)
    table = pd.DataFrame(
        [
            (method, *interval, taken, *intervals.difference_test(drawn, at, best, confidence))
            for at, ((method, taken), interval) in enumerate(pairs)
        ],
        columns=_COLUMNS,
    )
    table.attrs.update(measure=measure.name, greater_is_better=measure.greater_is_better)
    table.attrs["left_out"] = sorted(left_out)
    return table


def _truth(
    measure: Measure, y: Matrix, pos_label: Any, graded: bool
) -> tuple[Measure, Matrix, int]:
    """Return the measure's form, ``y`` as a ``Target`` holds it, and the number of classes."""
    if inputs.is_table(y):
        return for_task(measure, "labels")[0], inputs.as_indicator("y", y), 2
    labels = inputs.as_column("y", y)
    classes, codes = np.unique(labels, return_inverse=True)
    if classes.size < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}; two are needed")
    graded = graded and pos_label is None and "classes" not in measure.tasks
    if graded and inputs.holds_grades(labels) and classes.tolist() != [0, 1]:
        return for_task(measure, "binary")[0], inputs.relevance(labels), 2
    form, task = for_task(measure, "classes" if classes.size > 2 else "binary")
    if task == "binary":
        return (
            form,
            inputs.positive_mask(labels, classes[-1] if pos_label is None else pos_label),
            2,
        )
    if pos_label is not None:
        raise ValueError(
            f"pos_label is for a measure of two classes, which {form.name} is not here"
        )
    return form, codes, classes.size


def _row_columns(
    measure: Measure, n: int, sample_weight: ArrayLike | None, money: dict[str, Any]
) -> dict[str, Array]:
    columns = {"sample_weight": inputs.as_weights(sample_weight, n)}
    if measure.needs_amount:
        columns |= vars(as_money(money.get("amount"), money.get("cost"), n))
    elif money:
        raise ValueError(f"{measure.name} reads no amount or cost; value_at_k and profit do")
    return {name: column for name, column in columns.items() if column is not None}


def _chosen(
    measure: Measure, methods: Sequence[str] | None, options: Mapping[str, Any]
) -> list[str]:
    if methods is None:
        methods = [REFERENCE, *methods_for(measure), BOOSTING]
    if isinstance(methods, str) or not methods:
        raise ValueError(f"methods must be a list of at least one name, got {methods!r}")
    if unused := [method for method in options if method not in methods]:
        raise ValueError(f"there are options for {unused[0]!r}, but the methods are {methods}")
    return list(methods)


def _preprocessors(preprocessor: Any, X: Matrix, methods: list[str]) -> dict[str, Any]:
    if isinstance(preprocessor, Mapping):
        return {method: preprocessor.get(method) for method in methods}
    if preprocessor is None and not sparse.issparse(X):
        try:
            check_array(X)
        except (TypeError, ValueError):
            return dict.fromkeys(methods, TablePreprocessor()) | {"additive": None}
    return dict.fromkeys(methods, preprocessor)


def _folds(
    cv: Any, measure: Measure, target: Target, queries: Indices | None, random_state: int | None
) -> list[Split]:
    y, weight = target.y, target.weight
    strata = y > 0 if y.dtype.kind == "f" else y
    if isinstance(cv, Integral):
        n_units, noun = (
            most_folds(Target(strata, weight)),
            "rows" + " of the rarer class" * (y.ndim == 1),
        )
        if queries is not None:
            n_units = np.unique(
                queries[strata] if strata.dtype == bool and y.ndim == 1 else queries
            ).size
            noun = "queries with a relevant row"
        if n_units < int(cv):
            raise ValueError(f"{cv} folds need at least {cv} {noun}, but there are {n_units}")
    folds = make_folds(cv, Target(strata, weight, subjects=queries), random_state=random_state)
    if not (folds := [(train, test) for train, test in folds if test.size]):
        raise ValueError("the rows cannot be split into folds that each train on two classes")
    if queries is not None and any(np.isin(queries[b], queries[a]).any() for a, b in folds):
        raise ValueError("cv splits a query between training and test rows; use a group splitter")
    if queries is None:
        try:
            measure.check_size(min(b.size if weight is None else weight[b].sum() for _, b in folds))
        except ValueError as error:
            raise ValueError(f"{error} in a fold; use fewer folds, or a share for k") from error
    return folds


def _held_out(
    measure: Measure,
    steps: dict[str, tuple[Any, Any]],
    X: Matrix,
    truth: Matrix,
    columns: dict[str, Array],
    queries: Indices | None,
    folds: list[Split],
    verbose: bool,
) -> tuple[list[list[Matrix]], dict[str, float]]:
    """Return each fold's outputs, and the seconds a fit, of each (preprocessor, estimator)."""
    outputs: list[list[Matrix]] = [[] for _ in folds]
    seconds = dict.fromkeys(steps, 0.0)
    total = len(folds) * len(steps)
    with tqdm(total=total, unit="fit", disable=not verbose, leave=False) as progress:
        for (train, test), found in zip(folds, outputs, strict=True):
            shared = {id(coder): coder for coder, _ in steps.values()}
            parts = {key: _prepare(coder, X, truth, train, test) for key, coder in shared.items()}
            for method, (coder, estimator) in steps.items():
                X_train, X_test = parts[id(coder)]
                if method == BOOSTING and sparse.issparse(X_train):
                    X_train, X_test = X_train.toarray(), X_test.toarray()
                known = {k: v[train] for k, v in columns.items() if has_fit_parameter(estimator, k)}
                groups, start = None if queries is None else queries[train], time.perf_counter()
                model = fit_estimator(clone(estimator), X_train, truth[train], qid=groups, **known)
                seconds[method] += (time.perf_counter() - start) / len(folds)
                given = {key: column[test] for key, column in columns.items()}
                output = estimator_output(measure, model, X_test, truth[test], None, given)[0]
                found.append(output)
                progress.update()
    return outputs, seconds


def _prepare(
    preprocessor: Any, X: Matrix, truth: Matrix, train: Indices, test: Indices
) -> tuple[Matrix, Matrix]:
    rows: Any = getattr(X, "iloc", X)
    if preprocessor is None:
        return rows[train], rows[test]
    fitted = clone(preprocessor)
    return fitted.fit_transform(rows[train], truth[train]), fitted.transform(rows[test])


def _resampled(
    measure: Measure,
    target: Target,
    columns: dict[str, Array],
    queries: Indices | None,
    tests: list[Indices],
    outputs: list[list[Matrix]],
    size: int,
    rng: np.random.Generator,
) -> Resamples:
    """Score all methods on the same resamples of the held-out rows; outputs are by fold."""

    def resample(rows: Indices, found: list[Matrix], **units: Any) -> Resamples:
        given = {key: column[rows] for key, column in columns.items()} | units
        if target.y.dtype.kind == "i":  # a fold may lack a class
            given["classes"] = np.arange(target.n_classes)
        return intervals.resample_outputs(
            measure, target.y[rows], found, given, "skip", size, False, rng
        )

    rows = np.concatenate(tests)
    if queries is not None:
        pooled = [
            (sparse.vstack if sparse.issparse(parts[0]) else np.concatenate)(parts)
            for parts in zip(*outputs, strict=True)
        ]
        fold = np.repeat(np.arange(len(tests)), [test.size for test in tests])
        lists = queries[rows] * len(tests) + fold if measure.kind == "scores" else None
        return resample(rows, pooled, qid=lists, groups=queries[rows])
    values, draws, n_units = map(np.array, zip(*map(resample, tests, outputs), strict=True))
    # The folds' rows are independent, so their errors average out; a repeat adds no rows.
    n_rounds, mean = rows.size / np.unique(rows).size, values.mean(axis=0)
    spread = mean + np.sqrt(n_rounds) * (draws.mean(axis=0) - mean)
    return Resamples(mean, spread.clip(draws.min(), draws.max()), int(n_units.mean()))
