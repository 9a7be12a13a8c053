"""Linear models that minimise a cost-weighted surrogate risk."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_consistent_length

from structperf._lazy import gathered
from structperf._typing import Bools, Floats, Matrix
from structperf.decisions.calibration import Calibration
from structperf.estimators.base import (
    coefficients,
    intercepts,
)
from structperf.estimators.classifier import Classifier
from structperf.estimators.linear import block, read_matrix
from structperf.estimators.outcome import read_two_classes
from structperf.estimators.svc import StructSVC
from structperf.losses import checks
from structperf.losses.base import Loss, Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_loss, get_measure
from structperf.metrics.threshold import best_threshold_on_curve
from structperf.model.columns import Columns
from structperf.model.leakage import warn_of_leakage
from structperf.objectives.risks import SMOOTH_SURROGATES
from structperf.penalties import Penalty
from structperf.solvers.block import Block
from structperf.solvers.lbfgs import minimise
from structperf.solvers.monitor import Monitor

SURROGATES = (*SMOOTH_SURROGATES, "hinge")
_INVERSE_LINKS = {"logistic": ("logistic", 1.0), "exponential": ("logistic", 2.0)}


class _Minimiser(NamedTuple):
    coef: Floats
    intercept: float
    n_iter: int


class ERMClassifier(Classifier):
    """A linear model that minimises ½‖w‖² + C·Σ costᵢ·ℓ(yᵢsᵢ), or the same over pairs.

    Parameters
    ----------
    surrogate : {"logistic", "exponential", "square", "squared_hinge", "hinge"}
        The function ℓ of the margin.
    cost : "balanced" or float in (0, 1)
        A number c weighs positives by 2c and negatives by 2(1 − c), so 0.5 is unweighted and the
        rule aims at ``cost_sensitive(c)``. "balanced" weighs them by n/2P and n/2N, for ``am``.
    C : float
        The inverse strength of the penalty.
    pairwise : bool
        Aim at AUC: the risk is n times the mean of ℓ(sᵢ − sⱼ) over all pairs of a positive and
        a negative. The intercept is then the threshold with the least cost on the training rows.
    fit_intercept : bool
        The intercept is free, except that the hinge penalises it as ``LinearSVC`` does.
    tol : float
        L-BFGS stops when a step gains less than tol² of the objective, which leaves a gradient of
        about tol. The hinge is solved by :class:`StructSVC`, to a relative gap of its square root.
    max_iter : int
        Evaluations of the risk, or oracle calls for the hinge.
    pos_label : optional
        The positive class; ``classes_[1]`` by default.

    Attributes
    ----------
    coef_ : ndarray of shape (1, d)
    intercept_ : ndarray of shape (1,)
    cost_ : float
        The number c; N/n for "balanced".
    n_iter_ : int
    classes_, pos_label_, n_features_in_
    """

    coef_, intercept_ = property(coefficients), property(intercepts)

    def __init__(
        self,
        surrogate: str = "logistic",
        cost: str | float = "balanced",
        C: float = 1.0,
        *,
        pairwise: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 10_000,
        pos_label: Any = None,
    ) -> None:
        self.surrogate = surrogate
        self.cost = cost
        self.C = C
        self.pairwise = pairwise
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.pos_label = pos_label

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimise the risk. Weights act as repeated rows, and sparse X stays sparse."""
        self._check_parameters()
        X, y, sample_weight = gathered(X, y, sample_weight)
        (schema, X), outcome = read_matrix(X), read_two_classes(self, y, sample_weight)
        positive, weight = outcome.target.y, outcome.target.weight_or_ones
        check_consistent_length(X, positive)
        warn_of_leakage(columns := Columns(schema, positive.size, {}, X), outcome.target)
        X = X.astype(np.float64, copy=False)
        if not weight.all():
            kept = np.flatnonzero(weight)
            X, positive, weight = X[kept], positive[kept], weight[kept]
        if self.cost == "balanced":
            shares = np.bincount(positive, weight) / weight.sum()
            cost, class_cost = min(float(shares[0]), 1.0), 0.5 / shares
        else:
            cost = float(self.cost)
            class_cost = 2 * np.array([1 - cost, cost])
        if self.pairwise:
            found = self._fit_pairs(X, positive, weight, cost)
        elif self.surrogate == "hinge":
            loss = get_loss("cost_sensitive", c=cost)
            found = self._fit_hinge(loss, self.C * class_cost.sum(), X, positive, weight)
        else:
            found = self._fit_rows(X, positive, weight * class_cost[positive.astype(int)])
        outcome = replace(outcome, measure=self._measure())
        terms, calibration = block(schema, found.coef), self._calibration(cost)
        model = outcome.model(self, schema, terms, found.intercept, calibration)
        return self._keep(outcome.profiled(model, columns), cost_=cost, n_iter_=found.n_iter)

    @property
    def predict_proba(self) -> Callable[[Matrix], Floats]:
        """``predict_proba(X)`` returns the probabilities of ``classes_``, without the costs.

        So ``predict`` is positive where that class's probability is above 1 − ``cost_``.
        """
        # A property, because available_if would hide the reason from the error message.
        if self.surrogate == "hinge" or self.pairwise:
            reason = (
                "a pairwise risk fixes only the differences of scores"
                if self.pairwise
                else "the minimiser of the hinge risk is ±1 whatever the probability"
            )
            raise AttributeError(
                f"predict_proba is not available: {reason}; wrap the model in CalibratedRanker"
            )

        def predict_proba(X: Matrix) -> Floats:  # scikit-learn goes by the method's name
            return self._probabilities(X)

        return predict_proba

    def _measure(self) -> Measure:
        """Return what is trained for: AUC, AM, or the cost-sensitive error."""
        if self.pairwise or self.cost == "balanced":
            return get_measure("auc" if self.pairwise else "am")
        return get_measure("cost_sensitive", c=self.cost)

    def _calibration(self, cost: float) -> Calibration | None:
        if self.pairwise or self.surrogate == "hinge":
            return None
        link, slope = _INVERSE_LINKS.get(self.surrogate, ("clipped", 1.0))
        return Calibration(link, slope, odds_factor=(1 - cost) / cost)

    def _check_parameters(self) -> None:
        if self.surrogate not in SURROGATES:
            raise ValueError(
                f"surrogate must be one of {', '.join(SURROGATES)}, got {self.surrogate!r}"
            )
        if not isinstance(self.cost, str):
            checks.check_number("cost", self.cost, 0, 1, closed="()")
        elif self.cost != "balanced":
            raise ValueError(f"cost must be 'balanced' or a number in (0, 1), got {self.cost!r}")
        checks.check_number("C", self.C, 0, closed="()")
        checks.check_number("tol", self.tol, 0, closed="()")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)

    def _fit_rows(self, X: Matrix, positive: Bools, weight: Floats) -> _Minimiser:
        loss, sign = SMOOTH_SURROGATES[self.surrogate].loss, np.where(positive, 1.0, -1.0)
        share = weight / weight.sum()

        def risk(scores: Floats) -> tuple[float, Floats]:
            values, slopes = loss(sign * scores)
            return float(share @ values), share * sign * slopes

        return self._minimise(risk, X, share, weight.sum(), self.fit_intercept)

    def _fit_pairs(self, X: Matrix, positive: Bools, weight: Floats, cost: float) -> _Minimiser:
        if self.surrogate == "hinge":
            found = self._fit_hinge(get_loss("auc"), self.C, X, positive, weight)
        else:
            pairs, negative = SMOOTH_SURROGATES[self.surrogate].pairs, ~positive
            share = weight / np.where(positive, weight[positive].sum(), weight[negative].sum())

            def risk(scores: Floats) -> tuple[float, Floats]:
                g = np.empty(scores.size)
                value, g[positive], g[negative] = pairs(
                    scores[positive], scores[negative], share[positive], share[negative]
                )
                return value, g

            found = self._minimise(risk, X, share / 2, weight.sum(), centred=True)
        if not self.fit_intercept:
            return found._replace(intercept=0.0)
        measure = get_measure("cost_sensitive", c=cost)
        curve = count_curve(positive, X @ found.coef, weight)
        return found._replace(intercept=-best_threshold_on_curve(measure, curve).threshold)

    def _minimise(
        self,
        risk: Callable[[Floats], tuple[float, Floats]],
        X: Matrix,
        share: Floats,
        total: float,
        centred: bool,
    ) -> _Minimiser:
        """Minimise ½‖w‖² + C·total·risk(Xw + b), with b free if ``centred`` and else 0."""
        block, d, scale = Block(X, share, share), X.shape[1], self.C * total

        def weighted_risk(w: Floats) -> tuple[float, Floats]:
            value, g = risk(block.scores(w))
            return scale * value, scale * block.gradient(g, w.size)

        monitor, whitening = Monitor(self.max_iter), block.preconditioner(scale)
        start = np.zeros(d + centred)
        found = minimise(
            weighted_risk, Penalty(n_columns=d), start, whitening, self.tol**2, monitor
        )
        # A line search may stall on rounding just short of tol, which is no cause for alarm.
        if monitor.spent or found.gap > max(self.tol, 1e-5):
            _warn_unconverged(monitor.n_iter)
        return _Minimiser(found.w[:d], float(found.w[d:].sum()), monitor.n_iter)

    def _fit_hinge(
        self, loss: Loss, C: float, X: Matrix, positive: Bools, weight: Floats
    ) -> _Minimiser:
        # These hinges are structural SVMs, whose solver proves its gap. liblinear often runs
        # out of passes on weighted, overlapping classes.
        svm = StructSVC(
            loss,
            C=C,
            surrogate="hinge",
            fit_intercept=self.fit_intercept,
            tol=math.sqrt(self.tol),
            max_iter=self.max_iter,
        )
        # StructSVC's warnings advise surrogates that this class does not have.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", ConvergenceWarning)
            svm.fit(X, positive, sample_weight=None if (weight == 1).all() else weight)
        if caught and svm.gap_ <= svm.tol:
            _warn(
                "found the hinge's minimum at w = 0, so the model ignores the features; use "
                "surrogate='logistic' or cost='balanced', or scale features that are very small"
            )
        elif caught:
            _warn_unconverged(svm.n_iter_)
        return _Minimiser(svm.coef_[0], float(svm.intercept_[0]), svm.n_iter_)


def _warn_unconverged(n_iter: int) -> None:
    _warn(
        f"stopped after {n_iter} iterations without reaching tol; "
        "scale the features, lower C or raise max_iter"
    )


def _warn(message: str) -> None:
    warnings.warn(f"ERMClassifier {message}", ConvergenceWarning, stacklevel=2)
