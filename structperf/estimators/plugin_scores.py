"""From a wrapped estimator's output to the scores that the plug-in rule decides by."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.utils.metaestimators import available_if

from structperf._typing import Floats, Indices, Matrix
from structperf.decisions.folds import Split
from structperf.decisions.held_out import take_rows
from structperf.decisions.rules import are_probabilities, log_odds
from structperf.estimators.measured import MeasureClassifier
from structperf.estimators.plugin_models import ScaledLogisticRegression
from structperf.estimators.wrapper import Sample, WrappingClassifier
from structperf.losses.target import Money, Target


class PlugInScores(MeasureClassifier, WrappingClassifier):
    """Reads probabilities or margins, corrects them for a prior, and adds the rows' money."""

    rule: str
    prior: float | None

    # Models pickled before these existed lack them.
    raw_margins_: bool = False  # whether that is what the estimator's predict_proba gives
    class_weight_: Floats | None = None
    log_odds_line_: tuple[float, float] = (1.0, 0.0)  # from margins to log-odds, for money

    @available_if(lambda self: self._offers_probabilities())
    def predict_proba(self, X: Matrix) -> Floats:
        """Return the estimator's probabilities of ``classes_``, corrected for ``prior``."""
        scores = self._new_scores(X)
        if self.raw_margins_:
            scores = softmax(scores, axis=1) if self.task_ == "classes" else expit(scores)
        if self.class_weight_ is not None:
            scores = scores / self.class_weight_
            scores /= scores.sum(axis=1, keepdims=True)
        if self.task_ != "binary":
            return scores
        if self.odds_factor_ == 1 and not self.raw_margins_:
            return np.asarray(self.estimator_.predict_proba(X))
        columns = [1 - (positive := self._corrected(scores)), positive]
        return np.column_stack(columns if self._positive_index == 1 else columns[::-1])

    def _wrapped(self) -> Any:
        return ScaledLogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _prefers_probabilities(self) -> bool:
        return True

    def _offers_probabilities(self) -> bool:
        model = getattr(self, "estimator_", self._wrapped())
        return self._prefers_probabilities() and hasattr(model, "predict_proba")

    def _has_probabilities(self) -> bool:
        return self._offers_probabilities() and not self.raw_margins_

    def _check_probabilities(self, scores: Floats | None = None) -> None:
        """Note whether ``predict_proba`` gave margins, and refuse them where they will not do."""
        if scores is not None and self._offers_probabilities() and not are_probabilities(scores):
            self.raw_margins_ = True
        needy = "rule='closed_form'" if self.rule == "closed_form" else self.loss_.name
        if self.rule == "closed_form" or self.loss_.kind == "probabilities":
            gives = ", but that gives raw margins" if self.raw_margins_ else ""
            if not self._has_probabilities():
                raise ValueError(f"{needy} needs probabilities, from predict_proba{gives}")

    def _fit_and_score(self, sample: Sample, split: Split | None = None) -> tuple[Indices, Floats]:
        """Fit ``estimator_``, and return the rows that the rule is found on, with their scores."""
        train, rows = split or (None, np.arange(sample.target.y.shape[0]))
        self.estimator_, self.odds_factor_ = self._fit_estimator(sample, train), 1.0
        if split or self.rule == "closed_form":
            scores = self._model_scores(self.estimator_, take_rows(sample.X, rows))
        else:
            rows, scores = self._held_out_scores(sample)
        self._check_probabilities(scores)
        if self.prior is not None and self._has_probabilities():
            seen = positive_share(sample.target if train is None else sample.target.take(train))
            self.odds_factor_ = self.prior * (1 - seen) / (seen * (1 - self.prior))
        return rows, scores

    def _compared(self, scores: Floats, money: Money | None) -> Floats:
        """Return what is compared with ``threshold_``, given the estimator's scores."""
        scores = self._corrected(scores)
        if money is None:
            return scores
        slope, intercept = self.log_odds_line_
        odds = slope * log_odds(scores, self._has_probabilities()) + intercept
        return self.loss_.priority(odds, money)

    def _corrected(self, scores: Floats) -> Floats:
        if self.odds_factor_ == 1:
            return scores
        scaled = self.odds_factor_ * scores
        return scaled / (scaled + (1 - scores))


def positive_share(target: Target) -> float:
    """Return the positives' share of the weight."""
    return float(np.average(target.y, weights=target.weight))
