"""The structural SVM classifier."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from structperf._lazy import is_collection
from structperf._typing import Floats, Indices, Matrix
from structperf.estimators.base import X_FORMATS
from structperf.estimators.classifier import StructuralClassifier
from structperf.estimators.linear import LinearClassifier, read_collections
from structperf.estimators.structural import by_rows, can_stream, refuse_lazy_chunk
from structperf.estimators.transaction import all_or_nothing
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task
from structperf.metrics.inputs import is_table
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, MemoryProblem
from structperf.solvers.search import Solver
from structperf.streaming.feeds import ClassFeed
from structperf.surrogates import Surrogate
from structperf.training import Model, Task

if TYPE_CHECKING:
    from structperf.distributed.problem import DaskProblem


class LinearStructuralClassifier(StructuralClassifier, LinearClassifier):
    """What :class:`StructSVC` and :class:`StructSVCCV` share."""

    def _problem(
        self,
        loss: Measure,
        X: Matrix,
        y: ArrayLike,
        sensitive_features: ArrayLike | None,
        **columns: ArrayLike | None,
    ) -> tuple[Task, MemoryProblem | DaskProblem]:
        """Check the rows. ``columns`` are their weights, amounts and costs."""
        if is_collection(X):
            return self._dask_problem(loss, X, y, sensitive_features, columns)
        X, loss, target = self._check_data(loss, X, y, **columns)
        task, target = self._task(loss, target, sensitive_features)
        block = Block(X, target.y, target.weight, n_threads=self._n_threads)
        return task, MemoryProblem(block, loss, task.trains_intercept(loss), target)

    def _dask_problem(
        self, loss: Measure, X: Matrix, y: ArrayLike, groups: Any, columns: dict[str, Any]
    ) -> tuple[Task, DaskProblem]:
        from structperf.distributed.problem import DaskProblem

        rows, labels, coded = read_collections(self, X, y, **columns, sensitive_features=groups)
        weight, amount, cost, groups = (None if c is None else c.expanded() for c in coded)
        self.sparse_output_, self.prediction_metadata_ = False, ()
        loss = self._set_task(loss, np.unique(labels.values))
        if self.task_ == "binary":  # one byte a row, whatever the labels' type
            money = self._check_money(loss, amount, cost, labels.codes.size)
            target = Target(*self._check_labels(labels.values, weight, labels.codes), money=money)
        else:
            loss, target = self._check_target(loss, labels.expanded(), weight, amount, cost)
        task, target = self._task(loss, target, groups)
        return task, DaskProblem.build(*rows, loss, target, task.trains_intercept(loss))

    def _fit_problem(
        self, task: Task, rows: DataProblem, C: float, surrogate: str | Surrogate
    ) -> Self:
        def fit(svc: Self, task: Task, some: Indices | None) -> Callable[[], Floats]:
            part = rows if some is None else rows.subset(some)
            coef, previous = svc._previous_coef(rows.n_columns), None
            if coef is not None:
                previous = task.warm_start(part, svc._oriented_model(Model(coef, svc.intercept_)))
            model, _ = svc._fit_task(task, part, C, surrogate, previous)
            svc.coef_, svc.intercept_ = model.coef, model.intercept
            return lambda: svc._oriented(rows.scores(np.append(model.coef, model.intercept)))

        return self._fit_within(task, rows.loss, rows.target, fit)


class StructSVC(LinearStructuralClassifier):
    """A linear classifier trained for the measure that it will be judged by.

    Parameters
    ----------
    loss : str or Loss, default="f1"
        The measure: a name from :func:`available_losses`, or a loss from :func:`get_loss`.
    C : float, default=1.0
        The weight of the risk in J(w) = ½‖w‖² + C·n·R(w). 1 suits standardised features.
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
        Limits from :mod:`structperf.constraints`. They hold on the training rows, or ``fit``
        raises ``ValueError`` and says how near it gets.
    confidence : float, optional
        The probability with which the constraints hold on new data. Half of the rows then test
        them, and are not trained on.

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

    def __init__(
        self,
        loss: str | Measure = "f1",
        C: float = 1.0,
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

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Self:
        """Train on dense, sparse or Dask ``X``. Weights act as repeated rows.

        ``y`` is two classes, or K classes or an n × L indicator if the measure takes them.
        ``amount`` and ``cost`` are each row's money, for a measure that reads it.
        ``sensitive_features`` is each row's group, for a ``Parity`` constraint.
        """
        loss = self._check_parameters([self.C], [self.surrogate])
        task, rows = self._problem(
            loss, X, y, sensitive_features, sample_weight=sample_weight, amount=amount, cost=cost
        )
        return self._fit_problem(task, rows, self.C, self.surrogate)

    @available_if(can_stream)
    @all_or_nothing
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
        loss = self._stream_loss()
        refuse_lazy_chunk(X)
        first = not hasattr(self, "coef_")
        named = None if classes is None else np.unique(classes)
        if is_table(y):
            raise ValueError("partial_fit learns two classes; for a table of labels, use fit")
        X, labels = validate_data(self, X, y, reset=first, **X_FORMATS)
        if first:
            found = np.unique(labels)
            if named is None and found.size == 1:
                raise ValueError("y has only one class; pass classes on the first partial_fit call")
            known = found if named is None else named
            if known.size > 2 and "classes" in get_measure(self.loss).tasks:
                raise ValueError(f"partial_fit learns two classes, not {known.size}; use fit")
            self._set_classes(known)
        elif named is not None and not np.array_equal(named, self.classes_):
            raise ValueError(
                f"classes={named.tolist()} is not the same as before, {self.classes_.tolist()}"
            )
        positive, weight = self._positives(labels), None
        if sample_weight is not None:
            weight = checks.as_vector("sample_weight", sample_weight, labels.size).astype(float)
            if weight.any():  # one chunk of a stream may well count for nothing
                weight = checks.as_weights(weight, labels.size)

        sign = 1.0 if self._positive_index == 1 else -1.0
        model = None if first else sign * np.append(self.coef_, self.intercept_)
        stream = self._open_stream(
            ClassFeed, loss, self.surrogate, X, weight is not None, self.fit_intercept, model
        )
        assert isinstance(stream.feed, ClassFeed)
        batches = stream.feed.add(by_rows(X), positive, weight, stream.takes_steps)
        self._learn(stream, batches, self.C)
        self._set_model(stream.model[:-1], stream.model[-1])
        return self

    def _stream_loss(self) -> Measure:
        loss = self._check_parameters([self.C], [self.surrogate])
        loss, kind = for_task(loss, "binary")
        if kind != "binary" or self.task_ != "binary" or loss.needs_amount or self.constraints:
            raise ValueError(
                "partial_fit learns two classes, with no amounts and no constraints; use fit, "
                "which takes Dask collections too"
            )
        return loss
