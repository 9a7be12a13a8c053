"""The structural SVM classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf._lazy import is_collection
from structperf._typing import Floats, Matrix
from structperf.estimators.base import X_FORMATS
from structperf.estimators.linear import LinearClassifier, read_collections
from structperf.estimators.structural import StructuralMixin, by_rows, can_stream, refuse_lazy_chunk
from structperf.estimators.transaction import all_or_nothing
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, MemoryProblem
from structperf.solvers.search import Solver
from structperf.streaming.feeds import ClassFeed
from structperf.surrogates import Fit, Surrogate
from structperf.surrogates.cuts import operating_threshold

if TYPE_CHECKING:
    from structperf.distributed.problem import DaskProblem


class StructuralClassifier(StructuralMixin, LinearClassifier):
    """What :class:`StructSVC` and :class:`StructSVCCV` share."""

    fit_intercept: bool

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the measure that was trained for, or 1 − it where lower is better."""
        check_is_fitted(self, "coef_")
        return self._score_with(self.loss_, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A model for the top of a list need not be accurate further down.
        tags.classifier_tags.poor_score = self.loss not in ("f1", "error", "accuracy", "auc")
        return tags

    def _problem(
        self, loss: Measure, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> MemoryProblem | DaskProblem:
        fit_intercept = self.fit_intercept and loss.kind == "labels"
        problem: MemoryProblem | DaskProblem
        if is_collection(X):
            from structperf.distributed import problem as remote

            rows, labels, weights = read_collections(self, X, y, sample_weight=sample_weight)
            sample_weight = None if weights is None else weights.expanded()
            positive, weight = self._check_labels(labels.values, sample_weight, labels.codes)
            problem = remote.DaskProblem.build(*rows, loss, Target(positive, weight), fit_intercept)
        else:
            X, positive, weight = self._check_training_data(X, y, sample_weight)
            block = Block(X, positive, weight, n_threads=self._n_threads)
            problem = MemoryProblem(block, loss, fit_intercept)
        loss.check_size(problem.n_rows)
        return problem

    def _fit_problem(self, problem: DataProblem, C: float, surrogate: str | Surrogate) -> Self:
        d = problem.n_columns
        start, previous = self._previous_coef(d), None
        if start is not None:
            sign = 1.0 if self._positive_index == 1 else -1.0
            previous = Fit("", sign * np.append(start, self.intercept_)[: problem.n_features])
        w = self._train(problem, C, surrogate, previous)
        self._set_model(w[:d], self._intercept(problem, w))
        return self

    def _intercept(self, problem: DataProblem, w: Floats) -> float:
        if w.size > problem.n_columns:
            return float(w[-1])
        return -operating_threshold(problem, w) if self.fit_intercept else 0.0


class StructSVC(StructuralClassifier):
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

    Attributes
    ----------
    coef_ : ndarray of shape (1, d)
    intercept_ : ndarray of shape (1,)
    classes_ : ndarray of shape (2,)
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

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on dense, sparse or Dask ``X`` and two labels. Weights act as repeated rows."""
        loss = self._check_parameters([self.C], [self.surrogate])
        return self._fit_problem(self._problem(loss, X, y, sample_weight), self.C, self.surrogate)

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
        loss = self._check_parameters([self.C], [self.surrogate])
        refuse_lazy_chunk(X)
        first = not hasattr(self, "coef_")
        X, labels = validate_data(self, X, y, reset=first, **X_FORMATS)
        named = None if classes is None else np.unique(classes)
        if first:
            found = np.unique(labels)
            if named is None and found.size == 1:
                raise ValueError("y has only one class; pass classes on the first partial_fit call")
            self._set_classes(found if named is None else named)
        elif named is not None and not np.array_equal(named, self.classes_):
            raise ValueError(
                f"classes={named.tolist()} is not the same as before, {self.classes_.tolist()}"
            )
        positive, weight = self._positives(labels), None
        if sample_weight is not None:
            weight = checks.as_vector("sample_weight", sample_weight, labels.size).astype(float)
            if weight.any():  # one chunk of a stream may well count for nothing
                checks.as_weights(weight, labels.size)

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
