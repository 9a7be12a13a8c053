"""The additive classifier."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length

from structperf._lazy import gathered
from structperf._typing import Floats, Indices, Matrix
from structperf.additive.calibration import calibrate, probabilities
from structperf.additive.design import Design
from structperf.estimators.base import BinaryClassifier
from structperf.estimators.classifier import StructuralClassifier
from structperf.estimators.gam_base import AdditiveMixin
from structperf.estimators.transaction import all_or_nothing
from structperf.losses.base import Measure
from structperf.solvers.problem import MemoryProblem
from structperf.solvers.search import Solver
from structperf.surrogates import Fit, Surrogate
from structperf.training import Model, Task


class _TermScores(BinaryClassifier):
    """The scores that the measure's decision is made from."""

    def decision_function(self: Any, X: Matrix) -> Floats:
        scores: Floats = self._sum_of_terms(X)
        return scores[:, 0] if self.task_ == "binary" else scores


class StructGAM(AdditiveMixin, StructuralClassifier, _TermScores):
    """A sum of one-column shapes and a few two-column tables, trained for a measure.

    It takes raw arrays and frames: any scale, NaN, text and categories. How smooth each shape is,
    and which pairs there are, is chosen from the data by log-loss. The weights are then trained
    for the measure as :class:`StructSVC`'s are, and the other parameters are the same as there.

    Parameters
    ----------
    loss : str or Measure, default="f1"
        The measure: a name from :func:`available_losses`, or a loss from :func:`get_loss`.
    C : float, default=1.0
        At 1 the terms are as smooth as the data suggests. Less makes them smoother and smaller.
    interactions : "auto", int or list of pairs, default="auto"
        The most pairs to look for ("auto" is 50), of which those are kept that held-out rows
        support. A list of pairs, by name or place, is used as it is.
    max_features : int, optional
        The most columns to use, in shapes and pairs together.
    monotonic_cst : array-like or dict, optional
        1 for a column that may only raise the score of ``pos_label``, −1 for one that may only
        lower it, else 0. A dict gives them by name. It holds in every term, pairs included.
    categorical_features : "from_dtype", or list of names, places or booleans
        Columns of numbers that are to be read as categories. Columns of text or of a categorical
        type always are.
    constraints : list of Constraint, optional
        Limits that the flags must meet on the training rows, such as ``AtLeast("precision", 0.5)``.
    confidence : float, optional
        Makes the limits hold on new data with this probability. Half of the rows then test the
        limits, and have no say in the bins, the pairs or the weights.
    max_time : float, optional
        The most seconds for training the weights, once the terms are chosen.
    n_jobs : int, optional
        Threads for the passes over the rows. The result does not depend on it.

    Attributes
    ----------
    terms_ : list of Term
        Each has a ``name``, ``axes`` with the edges of its bins or its categories, the ``values``
        that it adds to the score, and its ``importance`` on the training rows.
    intercept_ : ndarray of shape (outputs,)
        There is one output for two classes, else one a class or label.
    is_categorical_ : ndarray of bool
    calibration_ : ndarray of shape (2, outputs)
        The slope and the offset that turn the scores into log-odds.
    """

    def __init__(
        self,
        loss: str | Measure = "f1",
        C: float = 1.0,
        *,
        interactions: Any = "auto",
        max_features: int | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        constraints: Any = None,
        confidence: float | None = None,
        surrogate: str | Surrogate = "auto",
        solver: str | Solver = "one_slack",
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.C = C
        self.interactions = interactions
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.constraints = constraints
        self.confidence = confidence
        self.surrogate = surrogate
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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
        """Choose the terms and train them. Weights act as repeated rows.

        ``amount`` and ``cost`` are for a measure of money, ``sensitive_features`` for ``Parity``.
        """
        loss = self._check_parameters([self.C], [self.surrogate])
        columns = self._columns(X, reset=True)
        loss, target = self._check_target(loss, *gathered(y, sample_weight, amount, cost))
        task, target = self._task(loss, target, sensitive_features)

        def fit(gam: Self, task: Task, some: Indices | None) -> Callable[[], Floats]:
            part, seen, measure = columns, target, loss
            if some is not None:
                part, seen = columns.take(some), target.take(some)
                measure = loss.for_subsample(sum(seen.class_sizes) / sum(target.class_sizes))
            with gam._designed(part, seen, seen) as design:
                rows = MemoryProblem(design.block, measure, task.trains_intercept(loss), seen)
                start = design.start[0] if self.task_ == "binary" else design.start
                w = start[: rows.n_features] if start.ndim == 1 else np.empty(0)
                previous = Fit("", w, logistic=start)
                model, _ = gam._fit_task(task, rows, self.C, self.surrogate, previous)
                gam._keep(design, model)
            gam.loss_ = loss
            return lambda: gam._oriented(gam._sum_of_terms(X)[:, 0])

        check_consistent_length(X, target.y)
        return self._fit_within(task, loss, target, fit)

    def _move_cut(self, by: float) -> None:
        super()._move_cut(by)
        self.calibration_[1] += self.calibration_[0] * by

    def predict_proba(self, X: Matrix) -> Floats:
        """Return calibrated probabilities: one for each of ``classes_``, or for each label.

        ``predict`` cuts where the measure is best, which is seldom at one half.
        """
        p = probabilities(self._sum_of_terms(X), self.calibration_, self.task_ == "classes")
        return np.hstack([1 - p, p]) if self.task_ == "binary" else p

    def _keep(self, design: Design, model: Model) -> None:
        sign = -1 if self.task_ == "binary" and self._positive_index == 0 else 1
        self.terms_, means = design.terms(model.coef, self._column_names(), sign)
        self.intercept_ = model.intercept + means
        scores = np.transpose([design.block.scores(w) for w in model.coef]) + model.intercept
        self.calibration_ = calibrate(
            scores, sign * design.log_odds.T, design.block.weight, self.task_ == "classes"
        )
