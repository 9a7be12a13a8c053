"""A ranker made into a classifier, or into an estimator of probabilities.

A ranker is any estimator with scores: ``decision_function``, or else ``predict_proba``, or else
(for a regressor) ``predict``. :mod:`structperf.metrics.regret` bounds what each conversion loses.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Floats, Matrix
from structperf.decisions.calibrating import isotonic
from structperf.decisions.evidence import with_evidence
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.measured import class_column
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.transaction import all_or_nothing
from structperf.estimators.wrapper import WrappingClassifier
from structperf.losses.base import Measure
from structperf.losses.table import ratio
from structperf.losses.target import Target


def _or_default(ranker: Any) -> Any:
    return ERMClassifier(pairwise=True) if ranker is None else ranker


def _interpolated(scores: Floats, knots: Floats, values: Floats) -> Floats:
    """Do what ``np.interp`` does without a slope, which overflows between subnormal knots."""
    scores = np.clip(scores, knots[0], knots[-1])
    left = np.searchsorted(knots, scores, side="right") - 1
    right = np.minimum(left + 1, knots.size - 1)
    unit = 2.0 if np.abs(knots).max() > 1e300 else 1.0  # or their difference overflows
    low, high = knots[left] / unit, knots[right] / unit
    return values[left] + (values[right] - values[left]) * ratio(scores / unit - low, high - low)


class ThresholdedRanker(PlugInClassifier):
    """A ranker with the threshold that is best for a measure on further data.

    It is :class:`PlugInClassifier` on the ranker's own scores, never on probabilities made from
    them, and takes the same parameters but for ``rule``. The default ``estimator`` is
    ``ERMClassifier(pairwise=True)``, and the default ``loss`` the error rate.
    """

    def __init__(
        self,
        estimator: Any = None,
        loss: str | Measure = "error",
        cv: Any = 5,
        max_fpr: float | None = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
        confidence: float | None = None,
        *,
        prior: float | None = None,
        holdout: float = 0.5,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        constraints: Any = None,
        threshold_by_group: bool = True,
    ) -> None:
        super().__init__(
            estimator,
            loss,
            cv,
            max_fpr,
            min_recall,
            min_precision,
            confidence,
            prior=prior,
            holdout=holdout,
            pos_label=pos_label,
            n_jobs=n_jobs,
            random_state=random_state,
            constraints=constraints,
            threshold_by_group=threshold_by_group,
        )

    def _wrapped(self) -> Any:
        return _or_default(self.estimator)

    def _prefers_probabilities(self) -> bool:
        return False


class CalibratedRanker(WrappingClassifier):
    """A ranker whose scores become probabilities by isotonic regression on further data.

    Parameters
    ----------
    estimator : estimator, optional
        The ranker; ``ERMClassifier(pairwise=True)`` by default.
    cv, pos_label, n_jobs, random_state
        As for :class:`PlugInClassifier`: the fit is to out-of-fold scores, or with "prefit" to
        a fitted ranker's scores of rows that are new to it.

    Attributes
    ----------
    estimator_ : estimator
    knots_, probabilities_ : ndarray
        Ascending scores and the positive class's probability at each. It is linear between
        them and constant beyond.
    classes_, pos_label_, n_features_in_
    """

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = 5,
        *,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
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
        """Fit the ranker and the map. Rows of one group are held out together."""
        self._check_estimator()
        target = Target(*self._check_labels(class_column(self, y), sample_weight))
        sample = self._check_sample(X, target, groups)
        self.estimator_ = self._fit_estimator(sample)
        rows, scores = self._held_out_scores(sample)
        fitted: Any = isotonic(with_evidence(target, X).take(rows), scores)
        self.knots_, self.probabilities_ = fitted.knots, fitted.levels
        return self

    def predict_proba(self, X: Matrix) -> Floats:
        """Return the probabilities of ``classes_``."""
        positive = _interpolated(self._new_scores(X), self.knots_, self.probabilities_)
        columns = [1 - positive, positive]
        return np.column_stack(columns if self._positive_index == 1 else columns[::-1])

    def decision_function(self, X: Matrix) -> Floats:
        """Return the probability of ``classes_[1]`` minus one half."""
        return self.predict_proba(X)[:, 1] - 0.5

    def _wrapped(self) -> Any:
        return _or_default(self.estimator)
