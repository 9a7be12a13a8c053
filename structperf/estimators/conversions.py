"""A ranker made into a classifier, or into an estimator of probabilities.

A ranker is any estimator with scores: ``decision_function``, or else ``predict_proba``, or else
(for a regressor) ``predict``. :mod:`structperf.metrics.regret` bounds what each conversion loses.
"""

from __future__ import annotations

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from structperf._lazy import gathered
from structperf._typing import Floats, Matrix
from structperf.decisions.calibrating import isotonic
from structperf.decisions.rules import Threshold
from structperf.estimators.classifier import SAMPLING, Classifier
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.outcome import (
    read_two_classes,
    without_columns,
)
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.wrapping import Wrapped, with_input_tags
from structperf.losses.base import Measure


def _or_default(ranker: Any) -> Any:
    return ERMClassifier(pairwise=True) if ranker is None else ranker


class ThresholdedRanker(PlugInClassifier):
    """A ranker with the threshold that is best for a measure on further data.

    It is :class:`PlugInClassifier` on the ranker's own scores, never on probabilities made from
    them, and takes the same parameters but for ``rule``. The default ``estimator`` is
    ``ERMClassifier(pairwise=True)``, and the default ``loss`` the error rate.
    """

    _prefers_probabilities = False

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


class CalibratedRanker(Classifier):
    """A ranker whose scores become probabilities by isotonic regression on further data.

    Parameters
    ----------
    estimator : estimator, optional
        The ranker; ``ERMClassifier(pairwise=True)`` by default.
    cv, prior, pos_label, n_jobs, random_state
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

    __metadata_request__fit: ClassVar[dict[str, bool]] = SAMPLING

    def __init__(
        self,
        estimator: Any = None,
        cv: Any = 5,
        *,
        prior: float | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.prior = prior
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def knots_(self) -> Floats:
        return self._model.calibration.knots  # type: ignore[union-attr,return-value]

    @property
    def probabilities_(self) -> Floats:
        return self._model.calibration.levels  # type: ignore[union-attr,return-value]

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
    ) -> Self:
        """Fit the ranker and the map. ``groups`` and ``time`` shape the folds."""
        wrapped = Wrapped(self, _or_default(self.estimator))
        X, y, sample_weight, groups, time = gathered(X, y, sample_weight, groups, time)
        X, groups, time = without_columns(X, groups, time)
        outcome = read_two_classes(self, y, sample_weight, wrapped.pos_label)
        wrapped.take(X, outcome.with_sampling(groups, time), self.prior)
        rows, scores = wrapped.held_out(scorer := wrapped.fit())
        calibration = isotonic(wrapped.outcome.target.take(rows), scores)
        rule = Threshold(0.5, probabilities=True, in_log_odds=False)
        return self._keep(wrapped.model(scorer, calibration, rule), estimator_=scorer.estimator)

    def predict_proba(self, X: Matrix) -> Floats:
        """Return the probabilities of ``classes_``."""
        return self._probabilities(X)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), _or_default(self.estimator))
