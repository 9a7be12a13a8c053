"""The one reader of an estimator's y, and of the columns that come beside it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from structperf._lazy import gathered
from structperf._typing import Array, Bools, Floats, Matrix
from structperf.constraints import groups_for
from structperf.decisions.calibration import Calibration
from structperf.decisions.evidence import with_evidence, with_prior
from structperf.decisions.limits import Limits
from structperf.decisions.rules import ClassRule, LabelRule, Rule, Threshold
from structperf.distributed.table import TrainingTable
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.indicators import totals
from structperf.losses.money import as_money
from structperf.losses.queries import Queries
from structperf.losses.registry import get_measure
from structperf.losses.target import Money, Target
from structperf.metrics import inputs
from structperf.metrics.truth import RECODED, read_truth
from structperf.model import cells
from structperf.model.columns import Columns
from structperf.model.leakage import warn_of_leakage
from structperf.model.model import Model
from structperf.model.provenance import Provenance
from structperf.model.schema import Schema
from structperf.model.score_profile import with_score_profile
from structperf.training import as_trained
from structperf.training.periods import has_budget

_MAX_GROUPS = 1000  # parity compares every pair of them


@dataclass(frozen=True, eq=False)
class Outcome:
    """A checked y: the ``target`` to train on, and what its codes stand for.

    Attributes
    ----------
    measure : Measure
        In its form for the task.
    target : Target
        None in a stream, whose rows are gone.
    labels, task
        As in :class:`~structperf.model.model.Model`.
    group_names : ndarray, optional
        What the codes in ``target.sensitive`` stand for.
    is_sparse : bool
        Whether y was a sparse indicator.
    stated : Measure, optional
        The measure as it was given, if ``measure`` follows weights that were rescaled.
    limits : tuple of Constraint
    """

    measure: Any
    target: Any
    labels: Any
    task: Any
    group_names: Array | None = None
    is_sparse: bool = False
    stated: Any = None
    limits: tuple[Any, ...] = ()

    @property
    def facts(self) -> dict[str, Any]:
        """The fitted attributes that go with it."""
        facts = {"sparse_output_": self.is_sparse} if self.task == "labels" else {}
        if getattr(self.target, "periods", None) is not None:
            facts["by_query_"] = True
        return facts if self.group_names is None else facts | {"groups_": self.group_names}

    def with_sampling(self, groups: ArrayLike | None = None, time: ArrayLike | None = None) -> Any:
        """Return the outcome with each row's subject and time."""
        (groups, time), n, target = gathered(groups, time), self.target.y.shape[0], self.target
        if groups is not None:
            codes = pd.factorize(inputs.as_column("groups", groups, n), sort=True)[0]
            target = replace(target, subjects=codes.astype(np.intp))
        if time is not None:
            target = replace(target, time=_as_times(time, n))
        return replace(self, target=target)

    def with_periods(self, qid: ArrayLike | None) -> Outcome:
        """Return the outcome with each row's period, within which a top-k measure is taken."""
        if qid is None:
            return self
        if self.task != "binary" or not has_budget(self.measure):
            raise ValueError(
                "qid gives each period its own top k, so it needs two classes and a measure such "
                f"as precision_at_k, recall_at_k or value_at_k, not {self.measure.name}; to rank "
                "within queries, use StructRanker or StructGAMRanker"
            )
        periods = inputs.query_codes(gathered(qid)[0], self.target.y.size)
        return replace(self, target=replace(self.target, periods=periods))

    def with_limits(self, limits: Limits, sensitive_features: ArrayLike | None) -> Outcome:
        """Return the outcome with the groups that the limits compare."""
        if limits and self.task != "binary":
            raise ValueError(
                f"a limit such as {limits.constraints[0]} needs two classes and a measure of two, "
                "such as f1; for one class against the rest, pass y == label"
            )
        limited = replace(self, limits=tuple(limits.constraints))
        if not limits.needs_groups:
            return limited
        column, n = gathered(sensitive_features)[0], self.target.y.size
        names, codes = groups_for(limits.constraints, column, n)
        if names.size > _MAX_GROUPS:
            raise ValueError(
                f"sensitive_features has {names.size:,} distinct values, and the limit is "
                f"{_MAX_GROUPS:,} groups; cut a column of numbers into a few ranges"
            )
        return replace(limited, target=replace(self.target, sensitive=codes), group_names=names)

    def with_evidence(self, X: Any, prior: Any = None) -> Outcome:
        """Return the outcome with the evidence that its rows hold, and its classes' true shares.

        Where ``X`` is a table or its columns, one that gives the answer away draws a warning.
        """
        X, target = TrainingTable(X) if isinstance(X, Columns) else X, self.target
        if isinstance(X, TrainingTable):
            warn_of_leakage(X.columns, target if X.held is None else target.take(X.held))
            target = X.with_evidence(target)
        if isinstance(prior, Mapping) and self.task in ("binary", "classes"):
            prior = stated_shares(prior, self.labels)
        return replace(self, target=with_prior(with_evidence(target, X), prior))

    def rescaled(self, surrogates: Sequence[Any] = ()) -> Outcome:
        """Return the outcome with weights in units of evidence, unless a surrogate is convex."""
        if self.measure is None:
            return self
        if self.target.queries is None:
            self.measure.check_size(self.target.weight_or_ones.sum() * (1 + 1e-12))
        target, measure = as_trained(self.target, self.measure, surrogates)
        return replace(self, target=target, measure=measure, stated=self.measure)

    def model(
        self,
        estimator: Any,
        schema: Schema,
        terms: Any,
        intercept: Any,
        calibration: Calibration | None = None,
        rule: Rule | None = None,
    ) -> Model:
        """Return the estimator's model. By default it decides by the sign, or the highest score."""
        target, shares = self.target, None
        if target is not None and self.task != "ranking":
            weight = target.weight_or_ones
            if self.task == "labels":
                shares = totals(target.y, weight) / weight.sum()
            else:
                shares = np.bincount(target.y, target.weight, self.labels.size) / weight.sum()
        n_rows = None if target is None else target.y.shape[0]
        provenance = Provenance(
            self.stated or self.measure,
            type(estimator).__name__,
            n_rows,
            shares,
            limits=self.limits,
            prior=stated_shares(getattr(estimator, "prior", None), self.labels),
            confidence=getattr(estimator, "confidence", None),
        )
        intercept = np.array(intercept, dtype=np.float64, ndmin=1)
        decides = calibration, rule or self.rule(), self.labels, self.task
        return Model(schema, tuple(terms), intercept, *decides, provenance)

    def profiled(
        self, model: Model, X: Matrix, rows: Any = slice(None), scores: Floats | None = None
    ) -> Model:
        """Return a finished model with the record that a check for drift needs.

        X holds the training rows, if they are in memory. ``scores`` are those of some ``rows``.
        """
        if X is None and scores is None:
            return model
        target, beside = self.target, dict[str, Any]()
        if isinstance(X, TrainingTable):
            X, target = X.in_memory(target)
        if target.money is not None:
            beside = {"amount": target.money.amount, "cost": target.money.cost}
        if self.group_names is not None:
            beside["sensitive_features"] = self.group_names[target.sensitive]
        beside["weight"] = target.weight
        beside = {name: x[rows] for name, x in beside.items() if x is not None}
        return with_score_profile(model, X, scores=scores, **beside)

    def rule(self, cut: float | None = None) -> Rule | None:
        """Return the rule of a model whose intercepts hold its offsets; money has a ``cut``."""
        if self.task == "ranking":
            return None
        if (money := getattr(self.target, "money", None)) is not None:
            return Threshold(
                cut or 0.0, measure=self.stated or self.measure, needs_cost=money.cost is not None
            )
        if self.task == "binary":
            return Threshold(cut or 0.0)
        zeros = np.zeros(self.labels.size)
        if self.task == "classes":
            return ClassRule(zeros)
        return LabelRule(zeros, k=None if self.measure.kind == "labels" else self.measure.k)


def stated_shares(prior: Any, labels: Any) -> tuple[float, ...] | None:
    """Return a prior, given for the positive class or by class, as the share of each label."""
    if isinstance(prior, Mapping):
        if set(prior) != set(names := labels.tolist()):
            raise ValueError(f"prior must give the share of each of {names}, got {prior!r}")
        prior = [prior[name] for name in names]
    if prior is None:
        return None
    return tuple(map(float, [1 - prior, prior] if np.ndim(prior) == 0 else prior))


def read_outcome(
    estimator: Any,
    measure: Measure,
    y: Any,
    sample_weight: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    *,
    pos_label: Any = None,
    known: Array | None = None,
    codes: Array | None = None,
) -> Outcome:
    """Read two classes, K classes or a table of labels, whichever the measure serves.

    ``pos_label`` stands in for the estimator's own where y has two classes. ``known`` are the
    classes of a fitted model, of which y may lack some. With ``codes``, the rows' classes are
    ``y[codes]``.
    """
    y, sample_weight, amount, cost = gathered(y, sample_weight, amount, cost)
    if not inputs.is_table(y):
        column = class_column(estimator, y)
        y = y if inputs.category_order(y) is not None else column
    truth = read_truth(measure, y, pos_label=estimator.pos_label, known=known)
    if pos_label is not None and truth.classes.size == 2 and truth.task == "binary":
        truth = read_truth(measure, y, pos_label=pos_label)
    values, labels = truth.y if codes is None else truth.y[codes], truth.classes
    weight = checks.as_weights(sample_weight, values.shape[0])
    money = _money(truth.measure, amount, cost, values.shape[0])
    if truth.task == "binary":
        labels = positive_last(labels, truth.positive)
        _warn_if_recoded(labels, estimator.pos_label if pos_label is None else pos_label, values)
    elif truth.names is not None and len(set(truth.names)) == labels.size:
        labels = np.array(truth.names, dtype=object)
    if weight is not None and values.ndim == 1 and np.ptp(values[weight > 0].astype(int)) == 0:
        rows = "all rows of one class" if labels.size == 2 else "all rows but one class's"
        raise ValueError(f"sample_weight is zero for {rows}; two are needed")
    target = Target(values, weight, money=money, n_classes=truth.n_classes)
    return Outcome(truth.measure, target, labels, truth.task, is_sparse=sparse.issparse(y))


def read_two_classes(
    estimator: Any, y: Any, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> Outcome:
    """Read y for an estimator that takes two classes only. The outcome has no measure."""
    column = class_column(estimator, y)
    positive_last(np.unique(column), None)
    outcome = read_outcome(estimator, get_measure("am"), column, sample_weight, pos_label=pos_label)
    return replace(outcome, measure=None)


def read_grades(estimator: Any, measure: Measure, y: Any, qid: ArrayLike | None) -> Outcome:
    """Read a ranker's grades with their queries; without ``qid`` the rows are one list."""
    y, qid = gathered(y, qid)
    grades = ranking_labels(class_column(estimator, y), measure)
    if qid is None:
        measure.check_size(grades.size)
    codes = np.zeros(grades.size, np.intp) if qid is None else inputs.query_codes(qid, grades.size)
    return ranking(measure, grades, codes)


def ranking(measure: Measure, grades: Array, queries: Array) -> Outcome:
    """Return the outcome of checked grades, given the codes of their queries."""
    target = Target(grades, None, Queries(grades, queries))
    if not target.queries:
        raise ValueError(
            "there is nothing to order: in every query, all rows have one class or grade"
        )
    return Outcome(measure, target, None, "ranking")


def ranking_labels(y: ArrayLike, measure: Measure) -> Array:
    """Return checked grades or, for a measure of two classes, which rows are relevant."""
    grades = inputs.relevance(y)
    return grades if measure.graded else grades > 0


def class_column(estimator: Any, y: ArrayLike) -> Array:
    """Return a checked, non-empty vector of classes."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    column = column_or_1d(y, warn=True)
    assert_all_finite(column, input_name="y")
    if column.size == 0:
        raise ValueError("y is empty: there are no rows")
    return column


def positive_last(classes: Array, pos_label: Any) -> Array:
    """Return two sorted classes with the positive one last; by default they stay as they are."""
    if classes.size > 2:
        # Repeated, as scikit-learn warns of a y that has nearly as many classes as rows.
        check_classification_targets(np.tile(classes, 3))
        raise ValueError(
            f"Only binary classification is supported, but y has {classes.size} classes "
            f"(its type is {type_of_target(classes)}); for more, use StructSVC or "
            "PlugInClassifier with a loss such as f1_macro"
        )
    if classes.size < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}; two classes are needed")
    names = classes.tolist()
    if pos_label is not None and pos_label not in names:
        advice = f"; {RECODED}" if names == [0, 1] else ""
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {names}{advice}")
    return classes[::-1].copy() if pos_label is not None and pos_label == names[0] else classes


def positives(labels: Any, column: Array) -> Bools:
    """Return which rows are of the second of two labels; any third is an error."""
    unknown = column[~np.isin(column, labels)]
    if unknown.size:
        raise ValueError(f"y holds {unknown[0]!r}, which is not in {sorted(labels.tolist())}")
    return np.asarray(column == labels[1])


def without_columns(X: Matrix, *given: Any) -> tuple[Any, ...]:
    """Return X, then ``given`` with each name replaced by that column, which X then lacks."""
    names = list(dict.fromkeys(one for one in given if isinstance(one, str)))
    if missing := [name for name in names if name not in list(getattr(X, "columns", ()))]:
        raise ValueError(f"X has no column {missing[0]!r}; name one, or pass a value for each row")
    columns = [X[one] if isinstance(one, str) else one for one in given]
    return X[[name for name in X.columns if name not in names]] if names else X, *columns


def _warn_if_recoded(labels: Array, pos_label: Any, positive: Bools) -> None:
    # Recoded, the labels 1 and 2 look just like 0 and 1. The sign is a common positive class.
    maybe_recoded = labels.dtype.kind == "i" and labels.tolist() == [0, 1]
    if maybe_recoded and pos_label == 1 and 2 * positive.sum() > positive.size:
        warnings.warn(
            "pos_label=1 is the larger of the classes 0 and 1. If your labels are 1 and 2, the "
            f"wrong one is now positive: {RECODED}. If they are 0 and 1, it is not needed",
            stacklevel=4,
        )


def _money(measure: Measure, amount: Any, cost: Any, n: int) -> Money | None:
    if measure.needs_amount:
        return as_money(amount, cost, n)
    if amount is not None or cost is not None:
        raise ValueError(
            f"{measure.name} reads no amount or cost; value_at_k and profit do. To make rows "
            "count more, pass sample_weight"
        )
    return None


def _as_times(time: Any, n: int) -> Floats:
    """Return numbers as they are, and dates as seconds."""
    column = pd.Series(time.to_numpy() if hasattr(time, "to_list") else time)
    if len(column) != n:
        raise ValueError(f"time has {len(column)} values, but there are {n} rows")
    if isinstance(column.dtype, pd.PeriodDtype) or isinstance(column.iloc[0], pd.Period):
        column = column.map(lambda period: period.start_time)
    read = cells.to_numbers if column.dtype.kind in "biufm" else cells.to_seconds
    times = read(column.to_numpy(), "time")
    if not np.isfinite(times).all():
        raise ValueError(f"time is missing in row {int(np.isfinite(times).argmin()) + 1}")
    return times
