"""The structural SVM classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length

from structperf import training
from structperf._lazy import is_collection
from structperf._typing import Array, Indices, Matrix
from structperf.estimators.base import (
    coefficients,
    intercepts,
)
from structperf.estimators.classifier import BESIDE, SAMPLING, Classifier
from structperf.estimators.linear import block, read_chunk, read_collections, read_matrix
from structperf.estimators.outcome import (
    Outcome,
    class_column,
    positive_last,
    positives,
    read_outcome,
    without_columns,
)
from structperf.estimators.trainer import Fitted, Trainer, can_stream
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task
from structperf.metrics.inputs import is_table
from structperf.model.columns import Columns
from structperf.model.schema import Schema
from structperf.solvers.block import Block
from structperf.solvers.problem import MemoryProblem
from structperf.solvers.search import Solver
from structperf.streaming.feeds import ClassFeed
from structperf.surrogates import Surrogate
from structperf.training import Task


class StructSVC(Classifier):
    """A linear classifier trained for the measure that it will be judged by.

    Parameters
    ----------
    loss : str or Loss, default="f1"
        The measure: a name from :func:`available_losses`, or a loss from :func:`get_loss`.
    C : float or "scale", default="scale"
        The weight of the risk in J(w) = ½‖w‖² + C·n·R(w). "scale" is 1, which suits standardised
        features. For many classes or labels it is up to 10 on wide rows that are short vectors, as
        those of tf-idf are, unless the surrogate is convex. ``C_`` is the value that was used.
    solver : {"one_slack", "cutting_plane", "pegasos"}, a plugin's name or a function
        Minimises the convex problems of the hinge and ramp surrogates.
    surrogate : {"auto", "hinge", "ramp", "smooth"}, a plugin's name or a Surrogate
        ``"hinge"`` is the convex structural SVM. ``"ramp"`` and ``"smooth"`` follow the measure
        more closely, from a logistic fit. ``"auto"`` takes the best for the measure's family.
    fit_intercept : bool, default=True
        For a measure that only orders rows, the intercept is a threshold fitted afterwards.
    tol : float, default=1e-3
        The relative gap at which to stop.
    max_iter : int, default=10000
        The most oracle calls.
    max_time : float, optional
        The most seconds. At either limit the best model so far is kept, with a warning.
    pos_label : optional
        The positive class; ``classes_[1]`` by default.
    warm_start : bool, default=False
        Whether to start from the previous fit's coefficients.
    n_jobs : int, optional
        Threads for sparse products. The result does not depend on it.
    random_state : int or RandomState, optional
        Seeds the batches of ``"pegasos"``. The other solvers are deterministic.
    verbose : bool, default=False
        Whether to show a progress bar on stderr.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty, from 0 to 1. It sets some coefficients to exactly 0, the
        more the smaller C is.
    max_features : int, optional
        The most features to use; the other coefficients are exactly 0.
    monotonic_cst : array-like or dict, optional
        1 for a feature that may only raise the score of ``pos_label``, −1 for one that may only
        lower it, else 0. A dict gives them by column name.
    constraints : list, optional
        Limits from :mod:`structperf.constraints`. They are met on held-out scores with a margin, as
        ``held_out_`` reports, or ``fit`` raises ``ValueError`` and says how near it gets.
    confidence : float, optional
        The probability with which the constraints hold on new data. Half of the rows then test
        them, and are not trained on.
    prior : float, or dict for K classes, optional
        The true share of the positives, or of each class, if the rows were sampled at other rates.

    Attributes
    ----------
    coef_ : ndarray of shape (1, d), or (K, d) for K classes or labels
    intercept_ : ndarray of shape (1,) or (K,)
    classes_ : ndarray
    pos_label_, loss_, surrogate_
        The positive class, the Loss and the surrogate that were used.
    n_iter_ : int
        Calls of the oracle, or of the smooth objective.
    objective_ : float
        The surrogate's objective; J for ``"hinge"``.
    gap_ : float
        For ``"hinge"``, (objective − proven lower bound) / objective. For ``"ramp"``, that of
        the last convex round; for ``"smooth"``, the estimated gap to the local minimum. NaN for a
        solver that proves no bound.
    history_ : list of dict
        For each call: ``stage``, ``n_iter``, ``time``, the best ``objective``, ``bound``, ``gap``.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = BESIDE | SAMPLING
    coef_, intercept_ = property(coefficients), property(intercepts)

    def __init__(
        self,
        loss: str | Measure = "f1",
        C: float | str = "scale",
        solver: str | Solver = "one_slack",
        surrogate: str | Surrogate = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        pos_label: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        *,
        l1_ratio: float = 0.0,
        max_features: int | None = None,
        monotonic_cst: Any = None,
        constraints: Any = None,
        confidence: float | None = None,
        prior: Any = None,
    ) -> None:
        self.loss = loss
        self.C = C
        self.solver = solver
        self.surrogate = surrogate
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.pos_label = pos_label
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.l1_ratio = l1_ratio
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.constraints = constraints
        self.confidence = confidence
        self.prior = prior

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Train on dense, sparse or Dask ``X``.

        ``y`` is two classes, or K classes or an n × L indicator if the measure takes them.
        ``groups`` is each row's subject and ``time`` its date; either may name a column of X.
        ``amount`` and ``cost`` are each row's money, for a measure that reads it.
        ``sensitive_features`` is each row's group, for a ``Parity`` constraint.
        ``qid`` is each row's period, such as its day, if a top-k measure has k rows in each.
        """
        trainer = Trainer(self)
        columns = sample_weight, amount, cost, groups, time, sensitive_features, qid
        fitted = fit_linear(trainer, *linear_problem(trainer, X, y, *columns))
        return self._keep(fitted.model, **fitted.facts, C_=trainer.C)

    @available_if(can_stream)
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more chunk of a stream, in constant memory; needs ``solver="pegasos"``.

        A chunk may be one row, or of one class. ``classes`` names both labels, and is needed on the
        first call unless that chunk holds both. After ``fit`` or ``load``, the stream goes on from
        that model.
        """
        trainer, before = Trainer(self), getattr(self, "model_", None)
        loss, task = for_task(trainer.loss, "binary")
        if (
            {task, getattr(before, "task", task)} != {"binary"}
            or loss.needs_amount
            or trainer.limits
            or self.prior is not None
        ):
            raise ValueError(
                "partial_fit learns two classes, with no amounts, constraints or prior; use fit, "
                "which takes Dask collections too"
            )
        schema, X = read_chunk(X, before and before.schema)
        if is_table(y):
            raise ValueError("partial_fit learns two classes; for a table of labels, use fit")
        check_consistent_length(X, column := class_column(self, y))
        labels = self._stream_labels(column, None if classes is None else np.unique(classes))
        positive, weight = positives(labels, column), None
        if sample_weight is not None:
            weight = checks.as_vector("sample_weight", sample_weight, column.size).astype(float)
            if weight.any():  # one chunk of a stream may well count for nothing
                weight = checks.as_weights(weight, column.size)
        stream = trainer.stream(ClassFeed, loss, schema, X, weight is not None)
        assert isinstance(stream.feed, ClassFeed)
        batches = stream.feed.add(X, positive, weight, stream.takes_steps)
        facts = trainer.learn(stream, batches, schema)
        outcome, w = Outcome(stream.loss, None, labels, "binary"), stream.model
        return self._keep(outcome.model(self, schema, block(schema, w[:-1]), w[-1]), **facts)

    def _stream_labels(self, column: Array, named: Array | None) -> Any:
        if hasattr(self, "model_"):
            if named is not None and not np.array_equal(named, self.classes_):
                raise ValueError(
                    f"classes={named.tolist()} is not the same as before, {self.classes_.tolist()}"
                )
            return self.model_.labels
        known = np.unique(column) if named is None else named
        if named is None and known.size == 1:
            raise ValueError("y has only one class; pass classes on the first partial_fit call")
        if known.size > 2 and "classes" in get_measure(self.loss).tasks:
            raise ValueError(f"partial_fit learns two classes, not {known.size}; use fit")
        return positive_last(known, self.pos_label)


def linear_problem(
    trainer: Trainer, X: Matrix, y: ArrayLike, *columns: Any
) -> tuple[Schema, Outcome, Task, Any]:
    """Check the rows, and return their problem last. ``columns`` are those of ``fit``, in order."""
    estimator, (*weighed, groups, time, sensitive, qid) = trainer.estimator, columns
    X, groups, time, qid = without_columns(X, groups, time, qid)
    if is_lazy := is_collection(X):
        names = "sample_weight", "amount", "cost", "groups", "time", "sensitive_features", "qid"
        given = dict(zip(names, (*weighed, groups, time, sensitive, qid), strict=True))
        schema, rows, labels, coded = read_collections(estimator, X, y, **given)
        *weighed, groups, time, sensitive, qid = (c and c.expanded() for c in coded)
        outcome = read_outcome(estimator, trainer.loss, labels.values, *weighed, codes=labels.codes)
        outcome = replace(outcome, target=replace(outcome.target, fingerprints=rows.fingerprints()))
    else:
        schema, X = read_matrix(X)
        outcome = read_outcome(estimator, trainer.loss, y, *weighed)
        check_consistent_length(X, outcome.target.y)
    outcome = outcome.with_sampling(groups, time).with_limits(trainer.limits, sensitive)
    outcome = outcome.with_periods(qid)
    features = None if is_lazy else Columns(schema, X.shape[0], {}, X)
    outcome = outcome.with_evidence(features, estimator.prior).rescaled(trainer.surrogates)
    task, loss, target = trainer.task(outcome), outcome.measure, outcome.target
    if is_lazy:
        from structperf.distributed.problem import DaskProblem

        problem: Any = DaskProblem.build(*rows, loss, target, task.trains_intercept(loss))
    else:
        data = Block(X, target.y, target.weight, n_threads=trainer.n_threads)
        problem = MemoryProblem(data, loss, task.trains_intercept(loss), target)
    return schema, outcome, task, problem


def fit_linear(trainer: Trainer, schema: Schema, outcome: Outcome, task: Task, rows: Any) -> Fitted:
    """Train a linear classifier on what :func:`linear_problem` returned."""
    trainer.scale_C(rows)
    penalty, warm = trainer.penalty(schema), trainer.warm_model(len(schema))

    def fit(task: Task, some: Indices | None) -> Fitted:
        part, previous = rows if some is None else rows.subset(some), None
        if warm is not None and some is None:  # a fold's start must not have seen the other rows
            previous = task.warm_start(
                part, training.Coefficients(warm.terms[0].coef, warm.intercept)
            )
        found, facts = trainer.train(part, penalty, previous, task)
        coef, intercept, cut = task.model(part, found)
        terms, rule = block(schema, coef), outcome.rule(cut)
        model = outcome.model(trainer.estimator, schema, terms, intercept, rule=rule)
        return Fitted(model, facts, lambda: rows.scores(np.append(coef, intercept)))

    fitted, columns = trainer.within_limits(task, outcome, fit), None
    if isinstance(rows, MemoryProblem):
        columns = Columns(schema, rows.block.X.shape[0], {}, rows.block.X)
    return fitted._replace(model=outcome.profiled(fitted.model, columns))
