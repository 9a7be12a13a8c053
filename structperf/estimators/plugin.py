"""The plug-in rule: estimate the probabilities, then decide by the rule that serves the measure."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.constraints import group_codes, group_counts
from structperf.decisions.binary import group_thresholds, limited_threshold
from structperf.decisions.cuts import Scored
from structperf.decisions.folds import Split
from structperf.decisions.held_out import take_rows
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.order_statistics import check_equal_weights, guarantee_split
from structperf.decisions.rules import ClassRule, Rule, are_probabilities, log_odds
from structperf.decisions.thresholds import PLUG_IN, CutDefaults, closed_form
from structperf.decisions.tuning import tuned_rule
from structperf.estimators.measured import MeasureClassifier
from structperf.estimators.plugin_models import ScaledLogisticRegression
from structperf.estimators.transaction import all_or_nothing
from structperf.estimators.wrapper import Sample, WrappingClassifier
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure
from structperf.losses.target import Money, Target
from structperf.metrics.threshold import check_limits

_GROUP = {"sensitive_features": True}


class PlugInClassifier(MeasureClassifier, WrappingClassifier):
    """Any classifier, with the decision rule that is best for a measure.

    For two classes, ``predict`` gives the positive one exactly where its probability is above
    ``threshold_``. For K classes ``rule_`` holds offsets, costs or cut points, and for L labels a
    threshold each. An estimator without ``predict_proba`` is judged by its decision values.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression, which rescales any column that needs it. X reaches the
        estimator unchanged. A binary one is fitted to each of L labels, and a regressor will do
        for ordered classes.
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
        The probability with which the limits and ``constraints`` all hold on new data. The
        estimator is then fitted once, without the held-out rows (the first split of a splitter).
    rule : {"search", "closed_form"}
        The closed forms need no cross-validation but trust the probabilities: 1/2 for ``error``
        and ``accuracy``, 1 − c for ``cost_sensitive``, the positives' share for ``am``,
        the break-even for ``profit``, and the least expected cost for K classes.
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
    constraints : list of AtLeast, AtMost and Parity, optional
        Limits that must hold on the held-out scores, and on the training rows.
    threshold_by_group : bool
        Under ``Parity``, whether each group gets its own threshold, so that ``predict`` needs
        ``sensitive_features``. One threshold for all seldom has parity.

    Attributes
    ----------
    threshold_ : float, or ndarray with one for each of ``groups_``
        For two classes. With a measure of money it is on the rows' priority, such as ln(p·amount).
    rule_ : ClassRule, CutPoints or LabelRule
        For more classes, or labels.
    estimator_ : classifier
    loss_ : Measure
    odds_factor_ : float
        What ``prior`` multiplies the estimator's odds by; 1 without it.
    classes_, pos_label_, n_features_in_
    """

    __metadata_request__predict: ClassVar[dict[str, bool]] = _GROUP
    __metadata_request__decision_function: ClassVar[dict[str, bool]] = _GROUP
    __metadata_request__score: ClassVar[dict[str, bool]] = _GROUP

    cut_defaults: ClassVar[CutDefaults] = PLUG_IN

    # Models pickled before these existed lack them.
    constraints: Any = None
    threshold_by_group: bool = True
    raw_margins_: bool = False  # whether that is what the estimator's predict_proba gives
    log_odds_line_: tuple[float, float] = (1.0, 0.0)  # from margins to log-odds, for money

    rule_: Rule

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
        constraints: Any = None,
        threshold_by_group: bool = True,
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
        self.constraints = constraints
        self.threshold_by_group = threshold_by_group

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator and find the rule.

        Rows of one of ``groups``, such as one patient's, are held out together. ``amount`` and
        ``cost`` are for a measure of money, and ``sensitive_features`` for ``Parity``.
        """
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)  # those of another task would stay
        limits = self._check_parameters()
        known = (
            np.asarray(getattr(self.estimator, "classes_", ()), object) if self._is_prefit else None
        )
        known = None if known is None or known.ndim > 1 else np.array(known.tolist())
        measure, target = self._check_target(self.loss_, y, sample_weight, amount, cost, known)
        target = self._with_groups(target, limits, sensitive_features)
        sample = self._check_sample(X, target, groups)
        if self.task_ == "binary":
            self._fit_threshold(measure, sample, limits)
        else:
            self._fit_rule(measure, sample)
        return self

    def decision_function(
        self,
        X: Matrix,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Floats:
        """Return the distance from ``threshold_``, above 0 where ``classes_[1]`` is predicted.

        Between probabilities it is in log-odds, as a difference would tie the smallest ones. For
        K classes the largest of K scores is predicted, and for labels those above 0.
        """
        self._check_metadata(amount=amount, cost=cost, sensitive_features=sensitive_features)
        scores = self._new_scores(X)
        if self.task_ != "binary":
            return self._in_public_form(self.rule_.decision_function(scores))
        money = as_money(amount, cost, scores.size) if self.loss_.needs_amount else None
        scores, threshold = self._compared(scores, money), self.threshold_
        if "sensitive_features" in self.prediction_metadata_:
            threshold = threshold[group_codes(sensitive_features, self.groups_, scores.size)]
        distance = np.zeros(scores.size)
        np.subtract(scores, threshold, out=distance, where=scores != threshold)
        if money is None and self._has_probabilities():
            apart = np.abs(log_odds(scores, True) - log_odds(threshold, True))
            distance = np.sign(distance) * np.maximum(apart, 1e-300)
        return self._oriented(distance)

    def predict(
        self,
        X: Matrix,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Array:
        """Return each row's class, or an indicator of its labels, sparse if ``y`` was."""
        given = {"amount": amount, "cost": cost, "sensitive_features": sensitive_features}
        return self._decided(self.decision_function(X, **given))

    @available_if(lambda self: self._offers_probabilities())
    def predict_proba(self, X: Matrix) -> Floats:
        """Return the estimator's probabilities of ``classes_``, corrected for ``prior``."""
        scores = self._new_scores(X)
        if self.raw_margins_:
            scores = softmax(scores, axis=1) if self.task_ == "classes" else expit(scores)
        if self.task_ != "binary":
            return scores
        if self.odds_factor_ == 1 and not self.raw_margins_:
            return np.asarray(self.estimator_.predict_proba(X))
        columns = [1 - (positive := self._corrected(scores)), positive]
        return np.column_stack(columns if self._positive_index == 1 else columns[::-1])

    def score(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> float:
        """Return the measure ``loss`` on (X, y), or 1 minus it where lower is better."""
        check_is_fitted(self)
        if self.task_ == "binary" and self.loss_.kind != "labels" and not self.loss_.needs_amount:
            # A measure of probabilities needs them as they are.
            scores = self._oriented(self._corrected(self._new_scores(X)))
        else:
            given = {"amount": amount, "cost": cost, "sensitive_features": sensitive_features}
            scores = self.decision_function(X, **given)
        return self._score_of(scores, y, sample_weight, amount, cost)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_") or hasattr(self, "rule_")

    def _wrapped(self) -> Any:
        return ScaledLogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _prefers_probabilities(self) -> bool:
        return True

    def _offers_probabilities(self) -> bool:
        model = getattr(self, "estimator_", self._wrapped())
        return self._prefers_probabilities() and hasattr(model, "predict_proba")

    def _has_probabilities(self) -> bool:
        return self._offers_probabilities() and not self.raw_margins_

    def _check_parameters(self) -> Limits:
        named = check_limits(self.max_fpr, self.min_recall, self.min_precision)
        if self.prior is not None:
            checks.check_number("prior", self.prior, 0, 1, closed="()")
        checks.check_number("holdout", self.holdout, 0, 1, closed="()")
        if self.rule not in ("search", "closed_form"):
            raise ValueError(f"rule must be 'search' or 'closed_form', got {self.rule!r}")
        if self.rule == "closed_form" and (named or self.constraints or self.confidence):
            raise ValueError("limits and confidence need rule='search'")
        self.loss_ = get_measure(self.loss)
        self._check_estimator()
        self._check_probabilities()
        return Limits(self.constraints, self.confidence, named)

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
            seen = _share(sample.target if train is None else sample.target.take(train))
            self.odds_factor_ = self.prior * (1 - seen) / (seen * (1 - self.prior))
        return rows, scores

    def _fit_rule(self, measure: Any, sample: Sample) -> None:
        target = sample.target
        if self.prior is not None:
            raise ValueError("prior is the share of the positives, so it needs two classes")
        if self.task_ == "classes" and not (is_classifier(sample.estimator) or measure.ordered):
            raise ValueError(
                f"{measure.name} needs a score for each class, so the estimator must be a "
                "classifier; a regressor serves ordered classes, as in quadratic_kappa"
            )
        rows, scores = self._fit_and_score(sample)
        if self.rule == "closed_form":
            sizes = (
                np.bincount(target.y, target.weight, target.n_classes)
                if target.y.ndim == 1
                else None
            )
            costs = None if sizes is None else measure.costs(sizes.size, sizes)
            if costs is None:
                raise ValueError(f"{measure.name} has no closed-form rule here; use rule='search'")
            self.rule_ = ClassRule(np.zeros(len(costs)), costs, probabilities=True)
            return
        # A regressor that was fitted beforehand predicts the classes' own values, not their codes.
        values = self.classes_ if self._is_prefit and self.classes_.dtype.kind in "iuf" else None
        middles = None if values is None else values[:-1] / 2 + values[1:] / 2
        self.rule_ = tuned_rule(
            measure, target.take(rows), scores, self._has_probabilities(), middles
        )

    def _fit_threshold(self, measure: Any, sample: Sample, limits: Limits) -> None:
        target, rng = sample.target, check_random_state(self.random_state)
        n_rows, share = sum(target.class_sizes), self.prior
        if measure.kind == "scores":
            measure.check_size(n_rows)
        split = None
        if limits.confidence is not None:
            check_equal_weights(limits.promises, target.y, target.weight)
            if not self._is_prefit:  # the guarantee is about one model, which is not fitted again
                split = guarantee_split(
                    limits.promises, self.cv, sample.X, target, sample.units, self.holdout, rng
                )
                share = share or _share(target)
        rows, scores = self._fit_and_score(sample, split)
        if measure.needs_amount and not self._has_probabilities():
            self.log_odds_line_ = _log_odds_line(target.take(rows), scores)

        held_out, training = self._scored(sample, rows, scores, share), None
        # Under a prior, the counts of the training rows stand for nothing.
        if limits.constraints and not self._is_prefit and self.prior is None:
            fitted = self._model_scores(self.estimator_, sample.X)
            training = self._scored(sample, np.arange(fitted.size), fitted)
        by_group = limits.needs_groups and self.threshold_by_group
        if self.rule == "closed_form":
            threshold: Any = closed_form(measure, self.prior or _share(target))
        else:
            search = group_thresholds if by_group else limited_threshold
            threshold = search(
                measure, held_out, PLUG_IN, limits, also=training, n_rows=n_rows, random_state=rng
            )
        seen = training or held_out
        if self._has_probabilities() and not measure.needs_amount:
            # Past the last score, stay a probability.
            positive = min(held_out.scores.min(), seen.scores.min()) > 0
            threshold = np.clip(threshold, 0, 1) if positive else threshold
        # A Python float would be rounded when a user compares it with float32 probabilities.
        self.threshold_ = np.asarray(threshold, dtype=np.float64)[()]
        if by_group:
            self.prediction_metadata_ += ("sensitive_features",)
        flagged = seen.scores > (threshold[seen.group] if by_group else threshold)
        counts = group_counts(seen.y, flagged, seen.group)
        warn_about(measure, counts, limits, getattr(self, "groups_", ()), stacklevel=4)

    def _scored(
        self, sample: Sample, rows: Indices, scores: Floats, share: float | None = None
    ) -> Scored:
        """Return some rows with their scores, weighted so that the positives make up ``share``."""
        target = sample.target.take(rows)
        weight, money = target.weight, target.money
        if share is not None:
            seen = _share(target)
            factor = np.where(target.y, share / seen, (1 - share) / (1 - seen))
            weight = factor if weight is None else factor * weight
        unit = None if sample.units is None else sample.units[rows]
        gain = None if money is None else self.loss_.earnings(target.y, money)
        return Scored(target.y, self._compared(scores, money), weight, target.groups, unit, gain)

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


def _share(target: Target) -> float:
    return float(np.average(target.y, weights=target.weight))


def _log_odds_line(target: Target, margins: Floats) -> tuple[float, float]:
    """Return the slope and the intercept that make margins into log-odds (Platt's scaling)."""
    line = ScaledLogisticRegression().fit(margins[:, None], target.y, target.weight)
    return float(line.coef_[0, 0]), float(line.intercept_[0])
