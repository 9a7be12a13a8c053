"""Which method is best for a measure on your data: a cross-validated table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from time import perf_counter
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
from structperf.decisions.evidence import clusters, with_evidence, with_prior
from structperf.decisions.folds import Split, make_folds, most_folds
from structperf.estimators.outcome import Outcome, without_columns
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.money import as_money
from structperf.losses.queries import Queries
from structperf.losses.target import Target
from structperf.metrics import inputs, intervals
from structperf.metrics.resampling import Resamples
from structperf.metrics.samples import measure_and_columns
from structperf.metrics.scorer import estimator_output
from structperf.metrics.truth import read_truth
from structperf.workflows.methods import (
    BOOSTING,
    RAW,
    REFERENCE,
    fit_estimator,
    make_estimator,
    methods_for,
)

# Their time grows with the columns times the classes or labels; past this, as on text, each of
# their fits takes minutes, and they run only if they are asked for.
_SLOW, _MAX_SHAPES = (*RAW, BOOSTING), 2000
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
    groups: ArrayLike | str | None = None,
    time: ArrayLike | str | None = None,
    prior: float | None = None,
    methods: Sequence[str] | None = None,
    conditions: Sequence[int] | None = None,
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
        With text or empty cells, the linear methods and boosting get a ``TablePreprocessor``.
    y : array-like of shape (n,), or (n, L) for labels
        Classes, an indicator of labels, or grades if there is a ``qid`` or the measure is graded.
    loss : str or Measure
    qid : array-like of shape (n,), optional
        Each row's query. No fold splits a query.
    pos_label : optional
        The positive class; the greater of the two by default.
    sample_weight, amount, cost : array-like of shape (n,), optional
        As for :func:`structperf.metrics.score`; they are used in training too.
    groups : array-like of shape (n,), or the name of a column of X, optional
        Each row's subject. A subject's rows stay together in the folds and in the intervals.
    time : array-like of shape (n,), or the name of a column of X, optional
        Each row's date. Every fold is then tested on rows that are later than those it trained on.
    prior : float, optional
        The true share of positives, for which the methods are trained and scored.
    methods : sequence of str, optional
        Of "logistic regression", "structural", "plug-in", "weighted", "additive", "scorecard" and
        "boosting", which is scikit-learn's ``HistGradientBoostingClassifier`` with the plug-in's
        rule. By default, all that can serve the measure; but the last three are left out where the
        columns times the classes or labels are over 2,000.
    conditions : sequence of int, optional
        Show what size costs: a scorecard with at most each of these numbers of conditions, by
        default beside the additive model alone.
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
        With ``conditions``, a column of that name has the mean number that each card used.
        ``attrs["measure"]`` is the measure's name, and ``attrs["left_out"]`` lists the methods
        that were left out for being slow.
    """
    measure, money = measure_and_columns(loss, params, amount=amount, cost=cost)
    check_number("confidence", confidence, 0, 1, closed="()")
    intervals.check_resamples(n_resamples)
    X, groups, time = without_columns(X, groups, time)
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "columns") else np.asarray(X)
    read = read_truth(measure, y, pos_label=pos_label, graded=qid is not None or measure.graded)
    form, truth, n = read.measure, read.y, read.y.shape[0]
    check_consistent_length(X, truth)
    queries = None if qid is None else inputs.query_codes(qid, n)
    orders = read.task == "binary" and form.kind == "scores" and not form.needs_amount
    ranks = orders and (queries is not None or truth.dtype != bool)
    if ranks and not (sample_weight is None and prior is None):
        raise ValueError("a ranker is trained without sample_weight or prior")
    if read.task == "binary" and not ranks:
        truth = truth > 0
    columns = _row_columns(form, n, sample_weight, money)
    strata = truth > 0 if read.task == "binary" else truth
    lists = None if queries is None else Queries(strata, queries)
    target = Target(strata, columns.get("sample_weight"), lists, n_classes=read.n_classes)
    target = Outcome(form, target, None, read.task).with_sampling(groups, time).target
    target = with_evidence(target, X)
    folds = _folds(cv, form, target, random_state)
    sampling = {"qid": queries, "groups": target.subjects, "time": target.time}
    given = columns | {key: column for key, column in sampling.items() if column is not None}
    if prior is not None:
        columns["sample_weight"] = with_prior(target, prior).weight_or_ones

    chosen = _chosen(form, methods, options or {}, conditions)
    if methods is None and (ranks or read.task != "binary") and conditions is None:
        chosen = [method for method in chosen if method != "scorecard"]
    preprocessors, left_out = _preprocessors(preprocessor, X, chosen), []
    if methods is None and conditions is None:
        n_outputs = 1 if read.task == "binary" else read.classes.size
        for method in set(_SLOW).intersection(chosen).difference(options or ()):
            width = _prepare(preprocessors[method], X, truth, *folds[0])[0].shape[1]
            left_out += [method] * (width * n_outputs > _MAX_SHAPES)
    settings = {"ranks": ranks, "of_labels": truth.ndim == 2, "random_state": random_state}
    entries = {}
    for method in (method for method in chosen if method not in left_out):
        own = settings | dict((options or {}).get(method, {}))
        if method == BOOSTING:  # its usual 20 rows a leaf allow no split in a few dozen rows
            own.setdefault("min_samples_leaf", int(np.clip(n // 10, 1, 20)))
        sizes: dict[str, Any] = {
            f"{method} of {n}": {"max_conditions": n} for n in conditions or ()
        }
        for name, size in (sizes if method == "scorecard" and sizes else {method: {}}).items():
            estimator = make_estimator(method, form, **own | size)
            entries[name] = _Entry(preprocessors[method], estimator, given)
            if prior is not None and hasattr(estimator, "prior"):
                estimator.set_params(prior=prior)
            elif prior is not None:
                entries[name].keywords = given | columns

    outputs = _held_out(form, entries, X, truth, columns, folds, verbose)
    tests, rng = [test for _, test in folds], intervals.generator(random_state)
    drawn = _resampled(form, replace(target, y=truth), columns, tests, outputs, n_resamples, rng)
    best = int((drawn.values if form.greater_is_better else -drawn.values).argmax())
    pairs = zip(entries.items(), intervals.intervals_of(drawn, confidence), strict=True)
    table = pd.DataFrame(
        [
            (
                name,
                *interval,
                entry.seconds,
                *intervals.difference_test(drawn, at, best, confidence),
            )
            for at, ((name, entry), interval) in enumerate(pairs)
        ],
        columns=_COLUMNS,
    )
    if conditions is not None:
        table["conditions"] = [entry.n_conditions for entry in entries.values()]
    table.attrs.update(measure=measure.name, greater_is_better=measure.greater_is_better)
    table.attrs["left_out"] = sorted(left_out)
    return table


@dataclass
class _Entry:
    """One row of the table: what is fitted and with which keywords, and means over the folds."""

    preprocessor: Any
    estimator: Any
    keywords: dict[str, Array]
    seconds: float = 0.0
    n_conditions: float = 0.0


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
    measure: Measure, methods: Sequence[str] | None, options: Mapping[str, Any], conditions: Any
) -> list[str]:
    if conditions is not None:
        methods = methods or ["scorecard", "additive"]
        if "scorecard" not in methods or "max_conditions" in options.get("scorecard", ()):
            raise ValueError("conditions are for the method scorecard, in place of max_conditions")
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
            return dict.fromkeys(methods, TablePreprocessor()) | dict.fromkeys(RAW)
    return dict.fromkeys(methods, preprocessor)


def _folds(cv: Any, measure: Measure, target: Target, random_state: int | None) -> list[Split]:
    y, weight, noun = target.y, target.weight_or_ones, "subjects"
    if isinstance(cv, Integral) and target.time is None:
        if target.queries is not None:
            noun = "queries with a relevant row"
            codes = target.queries.codes
            n_units = np.unique(codes[y] if y.dtype == bool and y.ndim == 1 else codes).size
        else:
            noun = "rows" if target.subjects is None else noun
            n_units, noun = most_folds(target), noun + " of the rarer class" * (y.ndim == 1)
        if n_units < int(cv):
            raise ValueError(f"{cv} folds need at least {cv} {noun}, but there are {n_units}")
    folds = make_folds(cv, target, random_state=random_state)
    if not (folds := [(train, test) for train, test in folds if test.size]):
        raise ValueError("the rows cannot be split into folds that each train on two classes")
    if target.queries is not None:
        queries = target.queries.codes
        if any(np.isin(queries[test], queries[train]).any() for train, test in folds):
            raise ValueError(
                "cv splits a query between training and test rows; use a group splitter"
            )
        return folds
    try:
        measure.check_size(min(weight[test].sum() for _, test in folds))
    except ValueError as error:
        raise ValueError(f"{error} in a fold; use fewer folds, or a share for k") from error
    return folds


def _held_out(
    measure: Measure,
    entries: dict[str, _Entry],
    X: Matrix,
    truth: Matrix,
    columns: dict[str, Array],
    folds: list[Split],
    verbose: bool,
) -> list[list[Matrix]]:
    """Return each fold's outputs of each entry, and fill in the entries' means."""
    outputs: list[list[Matrix]] = [[] for _ in folds]
    total = len(folds) * len(entries)
    with tqdm(total=total, unit="fit", disable=not verbose, leave=False) as progress:
        for (train, test), found in zip(folds, outputs, strict=True):
            shared = {id(entry.preprocessor): entry.preprocessor for entry in entries.values()}
            parts = {key: _prepare(step, X, truth, train, test) for key, step in shared.items()}
            for name, entry in entries.items():
                (X_train, X_test), model = parts[id(entry.preprocessor)], clone(entry.estimator)
                if name == BOOSTING and sparse.issparse(X_train):
                    X_train, X_test = X_train.toarray(), X_test.toarray()
                taken = (k for k in entry.keywords if k == "qid" or has_fit_parameter(model, k))
                known, start = {key: entry.keywords[key][train] for key in taken}, perf_counter()
                fit_estimator(model, X_train, truth[train], **known)
                entry.seconds += (perf_counter() - start) / len(folds)
                entry.n_conditions += getattr(model, "n_conditions_", np.nan) / len(folds)
                given = {key: column[test] for key, column in columns.items()}
                found.append(estimator_output(measure, model, X_test, truth[test], None, given)[0])
                progress.update()
    return outputs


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
    tests: list[Indices],
    outputs: list[list[Matrix]],
    size: int,
    rng: np.random.Generator,
) -> Resamples:
    """Score all methods on the same resamples of the held-out rows; outputs are by fold."""

    def resample(rows: Indices, found: list[Matrix], **units: Any) -> Resamples:
        given = {key: column[rows] for key, column in columns.items()} | units
        if target.subjects is not None:
            given.setdefault("groups", target.subjects[rows])
        if target.y.dtype.kind == "i":  # a fold may lack a class
            given["classes"] = np.arange(target.n_classes)
        return intervals.resample_outputs(
            measure, target.y[rows], found, given, "skip", size, False, rng
        )

    rows = np.concatenate(tests)
    if target.queries is not None:
        queries = target.queries.codes
        pooled = [
            (sparse.vstack if sparse.issparse(parts[0]) else np.concatenate)(parts)
            for parts in zip(*outputs, strict=True)
        ]
        fold = np.repeat(np.arange(len(tests)), [test.size for test in tests])
        lists = queries[rows] * len(tests) + fold if measure.kind == "scores" else None
        return resample(rows, pooled, qid=lists, groups=clusters(target)[rows])
    values, draws, n_units = map(np.array, zip(*map(resample, tests, outputs), strict=True))
    # The folds' rows are independent, so their errors average out; a repeat adds no rows.
    n_rounds, mean = rows.size / np.unique(rows).size, values.mean(axis=0)
    spread = mean + np.sqrt(n_rounds) * (draws.mean(axis=0) - mean)
    return Resamples(mean, spread.clip(draws.min(), draws.max()), int(n_units.mean()))
