"""The plug-in rule: estimate the probabilities, then decide by the rule that serves the measure."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from structperf._typing import Array, Floats, Matrix
from structperf.constraints import group_codes, group_counts
from structperf.decisions.classes import has_lost_class, value_of
from structperf.decisions.evidence import with_evidence, with_prior
from structperf.decisions.guarantees import guarantee_split
from structperf.decisions.held_out import weight_keywords
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.margins import held_out_limits
from structperf.decisions.rules import Rule, are_probabilities, log_odds
from structperf.decisions.thresholds import PLUG_IN, CutDefaults
from structperf.decisions.tuning import fit_rule, scored_by
from structperf.estimators.plugin_scores import PlugInScores, positive_share
from structperf.estimators.transaction import all_or_nothing
from structperf.estimators.wrapper import Sample
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure

_GROUP = {"sensitive_features": True}
# A fit with class weights must better the held-out measure by this share, as less may be chance.
_CLEARLY_BETTER = 0.03


class PlugInClassifier(PlugInScores):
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
    class_weight_ : ndarray or None
        The weights with which ``estimator_`` was fitted, if without them it failed to learn one
        of K classes. ``predict_proba`` undoes them.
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
        if "sensitive_features" in self.prediction_metadata_ and sensitive_features is not None:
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

    def _check_parameters(self) -> Limits:
        named = {name: getattr(self, name) for name in ("max_fpr", "min_recall", "min_precision")}
        limits = Limits(self.constraints, self.confidence, **named)
        if self.prior is not None:
            checks.check_number("prior", self.prior, 0, 1, closed="()")
        checks.check_number("holdout", self.holdout, 0, 1, closed="()")
        if self.rule not in ("search", "closed_form"):
            raise ValueError(f"rule must be 'search' or 'closed_form', got {self.rule!r}")
        if self.rule == "closed_form" and limits:
            raise ValueError("limits and confidence need rule='search'")
        self.loss_ = get_measure(self.loss)
        self._check_estimator()
        self._check_probabilities()
        return limits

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
            self.rule_ = fit_rule(measure, target, scores, closed_form=True)
            return
        # A regressor that was fitted beforehand predicts the classes' own values, not their codes.
        values = self.classes_ if self._is_prefit and self.classes_.dtype.kind in "iuf" else None
        middles = None if values is None else values[:-1] / 2 + values[1:] / 2
        held_out = target.take(rows)
        self.rule_ = fit_rule(
            measure, held_out, scores, probabilities=self._has_probabilities(), middles=middles
        )
        if self._may_reweight(sample) and has_lost_class(held_out, scores):
            self._try_balanced(
                measure, sample, value_of(measure, held_out, self.rule_.predict(scores))
            )

    def _may_reweight(self, sample: Sample) -> bool:
        refits = self.task_ == "classes" and not self._is_prefit
        return refits and self._has_probabilities() and bool(weight_keywords(sample.estimator))

    def _try_balanced(self, measure: Any, sample: Sample, to_beat: float) -> None:
        """Fit again with all classes weighing alike, and keep that if it is clearly better."""
        target = sample.target
        sizes = np.bincount(target.y, target.weight, target.n_classes)
        class_weight = sizes.mean() / np.where(sizes > 0, sizes, sizes.mean())
        weight = class_weight[target.y] * (1.0 if target.weight is None else target.weight)
        balanced = sample._replace(target=replace(target, weight=weight))
        rows, scores = self._held_out_scores(balanced)
        held_out = target.take(rows)
        rule = fit_rule(measure, held_out, scores, probabilities=are_probabilities(scores))
        gain = value_of(measure, held_out, rule.predict(scores)) - to_beat
        if gain > _CLEARLY_BETTER * abs(to_beat):
            self.estimator_, self.rule_ = self._fit_estimator(balanced), rule
            self.class_weight_ = class_weight

    def _fit_threshold(self, measure: Any, sample: Sample, limits: Limits) -> None:
        target = with_evidence(replace(sample.target, subjects=sample.units), sample.X)
        n_rows, share, split, held = sum(target.class_sizes), self.prior, None, None
        if measure.kind == "scores":
            measure.check_size(n_rows)
        if limits.confidence is not None and not self._is_prefit:
            # The guarantee is about one model, which is not fitted again.
            options = self.cv, sample.X, self.holdout, self.random_state
            train, test, held = guarantee_split(limits, target, *options)
            split, share = (train, test), share or positive_share(target)
        rows, scores = self._fit_and_score(sample, split)
        held, scores = with_prior(held or target.take(rows), share), self._corrected(scores)
        training = None
        if limits and split is None and not self._is_prefit:
            fitted = self._corrected(self._model_scores(self.estimator_, sample.X))
            training = with_prior(target, share), fitted
        by_group = limits.needs_groups and self.threshold_by_group
        rule: Any = fit_rule(
            measure,
            held,
            scores,
            probabilities=self._has_probabilities(),
            limits=limits,
            groups=self.groups_ if by_group else None,
            closed_form=self.rule == "closed_form",
            training=training,
            n_rows=n_rows,
            random_state=self.random_state,
        )
        self.threshold_, self.log_odds_line_ = rule.cut, (rule.slope, rule.offset)
        self.prediction_metadata_ = rule.needs
        held_out = scored_by(rule, held, scores)
        self.held_out_ = held_out_limits(limits, held_out, rule.cut)
        counts = group_counts(held.y, held_out.flagged(rule.cut), held.sensitive)
        warn_about(measure, counts, limits, getattr(self, "groups_", ()), stacklevel=4)
