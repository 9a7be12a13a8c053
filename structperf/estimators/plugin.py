"""The plug-in rule: estimate P(positive | x), then put a threshold on it."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.decisions import order_statistics as bounds
from structperf.decisions.folds import Split, varies
from structperf.decisions.held_out import take_rows
from structperf.decisions.limits import Limits
from structperf.decisions.thresholds import PLUG_IN, closed_form, operating_threshold
from structperf.estimators.transaction import all_or_nothing
from structperf.estimators.wrapper import Sample, WrappingClassifier
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.curve import Curve
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import allowed_cuts, check_limits, weighted_curve


class PlugInClassifier(WrappingClassifier):
    """Any classifier, with the threshold that is best for a measure.

    ``predict`` gives the positive class exactly where its probability is above ``threshold_``.
    An estimator without ``predict_proba`` is thresholded on its decision value instead.

    Parameters
    ----------
    estimator : classifier, optional
        Logistic regression by default. X reaches it unchanged.
    loss : str or Measure
        Any measure. One of an order is served by the probabilities themselves, and ``predict``
        then cuts at its ``k`` or its limit on the false-positive rate, or else at the best F1.
    cv : int, splitter, iterable of splits or "prefit"
        The threshold is searched on the pooled out-of-fold scores, and the estimator is then
        fitted on all rows. With "prefit", or a ``FrozenEstimator``, the estimator is used as it
        is, and the rows given to ``fit`` must be new to it.
    max_fpr, min_recall, min_precision : float, optional
        Inclusive limits on the held-out rows, within which ``loss`` is made best.
    confidence : float, optional
        The probability with which ``max_fpr`` and ``min_recall`` both hold on new data. The
        estimator is then fitted once, without the held-out rows (the first split of a splitter).
    rule : {"search", "closed_form"}
        The closed forms need no cross-validation but trust the probabilities: 1/2 for ``error``
        and ``accuracy``, 1 − c for ``cost_sensitive``, the positives' share for ``am``.
    prior : float, optional
        The positives' share at deployment, if it differs from that in ``y``. Both the
        probabilities and the threshold are corrected for it.
    holdout : float
        The share of each class held out under ``confidence`` when ``cv`` is a number. It grows,
        to at most 0.8, where the guarantee needs more rows.
    pos_label : optional
        The positive class; ``classes_[1]`` by default.
    n_jobs : int, optional
        How many folds are fitted at once.
    random_state : int or RandomState, optional
        Draws the held-out rows under ``confidence``. Folds are shuffled only if it is given.

    Attributes
    ----------
    threshold_ : float
    estimator_ : classifier
    loss_ : Measure
    odds_factor_ : float
        What ``prior`` multiplies the estimator's odds by; 1 without it.
    classes_, pos_label_, n_features_in_
    """

    def __init__(
        self,
        estimator: Any = None,
        loss: str | Measure = "f1",
        cv: Any = 5,
        max_fpr: float | None = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
        confidence: float | None = None,
        *,
        rule: str = "search",
        prior: float | None = None,
        holdout: float = 0.5,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.cv = cv
        self.max_fpr = max_fpr
        self.min_recall = min_recall
        self.min_precision = min_precision
        self.confidence = confidence
        self.rule = rule
        self.prior = prior
        self.holdout = holdout
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator and find the threshold. Rows of one group are held out together."""
        limits = self._check_parameters()
        sample = self._check_sample(X, y, sample_weight, groups)
        if self.loss_.kind == "scores":
            self.loss_.check_size(sample.n_rows)
        everything = np.arange(sample.positive.size)
        share = sample.positive_share(everything) if self.prior is None else self.prior
        if self.confidence is not None:
            threshold = self._fit_guaranteed(sample, limits, share)
        elif self.rule == "closed_form":
            threshold = closed_form(self.loss_, share)
            self._fit_final(sample)
        else:
            self._fit_final(sample)
            rows, scores = self._held_out_scores(sample)
            curve = self._curve(sample, rows, self._corrected(scores), self.prior)
            threshold = self._search(sample, curve, limits, allowed_cuts(curve, **limits))
        # A Python float would be rounded when a user compares it with float32 probabilities.
        self.threshold_ = np.float64(threshold)
        return self

    def predict(self, X: Matrix) -> Array:
        """Return ``pos_label_`` where its probability is above ``threshold_``."""
        positive = self._scores(X) > self.threshold_
        return self.classes_[(positive == self._positive_index).astype(np.intp)]

    def decision_function(self, X: Matrix) -> Floats:
        """Return the distance from ``threshold_``, above 0 where ``classes_[1]`` is predicted.

        Between probabilities it is in log-odds, as a difference would tie the smallest ones.
        """
        scores = self._scores(X)
        distance = np.zeros(scores.size)
        np.subtract(scores, self.threshold_, out=distance, where=scores != self.threshold_)
        if self._has_probabilities():
            odds = np.clip(logit(np.clip(np.append(scores, self.threshold_), 0, 1)), -750, 750)
            distance = np.sign(distance) * np.maximum(np.abs(odds[:-1] - odds[-1]), 1e-300)
        return distance if self._positive_index == 1 else -distance

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Matrix) -> Floats:
        """Return the estimator's probabilities of ``classes_``, corrected for ``prior``."""
        check_is_fitted(self)
        if self.odds_factor_ == 1:
            return np.asarray(self.estimator_.predict_proba(X))
        positive = self._scores(X)
        columns = [1 - positive, positive]
        return np.column_stack(columns if self._positive_index == 1 else columns[::-1])

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the measure ``loss`` on (X, y), or 1 minus it where lower is better."""
        from structperf.metrics import score

        check_is_fitted(self)
        if self.loss_.kind == "labels":
            return self._score_with(self.loss_, X, y, sample_weight)
        # A measure of probabilities needs them as they are.
        labels = np.ravel(y)
        if not np.isin(labels, self.classes_).all():
            raise ValueError(f"y holds labels that are not in {self.classes_.tolist()}")
        positive = labels == self.pos_label_
        value = score(self.loss_, positive, self._scores(X), sample_weight=sample_weight)
        return value if self.loss_.greater_is_better else 1.0 - value

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def _wrapped(self) -> Any:
        return LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _prefers_probabilities(self) -> bool:
        return True

    def _has_probabilities(self) -> bool:
        model = getattr(self, "estimator_", self._wrapped())
        return self._prefers_probabilities() and hasattr(model, "predict_proba")

    def _check_parameters(self) -> dict[str, float]:
        limits = check_limits(self.max_fpr, self.min_recall, self.min_precision)
        for name in ("confidence", "prior"):
            if getattr(self, name) is not None:
                checks.check_number(name, getattr(self, name), 0, 1, closed="()")
        checks.check_number("holdout", self.holdout, 0, 1, closed="()")
        if self.rule not in ("search", "closed_form"):
            raise ValueError(f"rule must be 'search' or 'closed_form', got {self.rule!r}")
        if self.rule == "closed_form" and (limits or self.confidence is not None):
            raise ValueError("limits and confidence need rule='search'")
        self.loss_ = get_measure(self.loss)
        if not (self._prefers_probabilities() and hasattr(self._wrapped(), "predict_proba")):
            if self.rule == "closed_form":
                raise ValueError("rule='closed_form' needs probabilities, from predict_proba")
            if self.loss_.kind == "probabilities":
                raise ValueError(f"{self.loss_.name} needs probabilities, from predict_proba")
        return limits

    def _fit_final(self, sample: Sample, rows: Indices | None = None) -> None:
        self.estimator_ = self._fit_estimator(sample, rows)
        self.odds_factor_ = 1.0
        if self.prior is not None and self._has_probabilities():
            seen = sample.positive_share(np.arange(sample.positive.size) if rows is None else rows)
            self.odds_factor_ = self.prior * (1 - seen) / (seen * (1 - self.prior))

    def _fit_guaranteed(self, sample: Sample, limits: dict[str, float], share: float) -> float:
        """Fit on one part, and bound the threshold by that very model's scores of the other."""
        assert self.confidence is not None
        promises = Limits((), self.confidence, limits).promises
        bounds.check_equal_weights(promises, sample.positive, sample.weight)
        rng = check_random_state(self.random_state)
        train, test = self._guarantee_split(sample, promises, rng)
        self._fit_final(sample, None if self._is_prefit else train)
        scores = self._corrected(self._model_scores(self.estimator_, take_rows(sample.X, test)))
        curve = self._curve(sample, test, scores, share)
        groups = None if sample.groups is None else sample.groups[test]
        allowed = allowed_cuts(curve, min_precision=self.min_precision)
        allowed &= bounds.guaranteed_cuts(
            promises, curve.score, scores, sample.positive[test], groups, rng
        )
        if not allowed.any():
            wanted = " and ".join(f"{name}={limit:g}" for name, limit in limits.items())
            raise ValueError(
                f"no threshold meets {wanted} with confidence={self.confidence:g}; "
                "relax a limit, or use more rows or a better estimator"
            )
        return self._search(sample, curve, limits, allowed)

    def _guarantee_split(
        self, sample: Sample, promises: list[bounds.Guarantee], rng: np.random.RandomState
    ) -> Split:
        X, _, positive, weight, groups = sample
        everything = np.arange(positive.size)
        counted = everything if weight is None else np.flatnonzero(weight)
        if self._is_prefit:
            return counted[:0], counted
        if self.cv is None or isinstance(self.cv, Integral):
            train, test = bounds.holdout_split(
                promises, counted, positive, groups, self.holdout, rng
            )
        else:
            splitter = check_cv(self.cv, positive, classifier=True)
            first = next(iter(splitter.split(X, positive.astype(np.intp), groups)))
            train, test = everything[first[0]], np.intersect1d(everything[first[1]], counted)
            units = everything if groups is None else groups
            if np.isin(units[test], units[train]).any():
                raise ValueError("confidence needs a split that shares no row or group")
        if not all(varies(positive, np.intersect1d(rows, counted)) for rows in (train, test)):
            raise ValueError(
                "confidence needs both classes among the training rows and among the held-out "
                "rows, but one class has too few"
            )
        return train, test

    def _curve(self, sample: Sample, rows: Indices, scores: Floats, share: float | None) -> Curve:
        """Return the curve of held-out rows, with the positives rescaled to make up ``share``."""
        score, tp, fp = weighted_curve(sample.positive[rows], scores, sample.weight_of(rows))
        if share is None:
            return Curve(score, tp, fp)
        total = tp[-1] + fp[-1]
        return Curve(score, tp * (share * total / tp[-1]), fp * ((1 - share) * total / fp[-1]))

    def _search(
        self, sample: Sample, curve: Curve, limits: dict[str, float], allowed: Bools
    ) -> float:
        threshold = operating_threshold(
            self.loss_, curve, PLUG_IN, limits=limits, allowed=allowed, n_rows=sample.n_rows
        )
        if self._has_probabilities() and curve.score[-1] > 0:
            return min(max(threshold, 0.0), 1.0)  # past the last score, stay a probability
        return threshold

    def _corrected(self, scores: Floats) -> Floats:
        if self.odds_factor_ == 1:
            return scores
        scaled = self.odds_factor_ * scores
        return scaled / (scaled + (1 - scores))

    def _scores(self, X: Matrix) -> Floats:
        check_is_fitted(self)
        return self._corrected(self._model_scores(self.estimator_, X))
