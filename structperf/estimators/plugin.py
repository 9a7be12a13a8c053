"""The plug-in rule: estimate the probabilities, then decide by the rule that serves the measure."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from structperf._lazy import gathered
from structperf._typing import Floats, Indices, Matrix
from structperf.adapters.opaque import Opaque
from structperf.constraints import group_counts
from structperf.decisions.calibration import Calibration
from structperf.decisions.classes import has_lost_class, value_of
from structperf.decisions.evidence import with_prior
from structperf.decisions.folds import Split
from structperf.decisions.guarantees import guarantee_split
from structperf.decisions.held_out import weight_keywords
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.margins import held_out_limits, is_table_of_counts
from structperf.decisions.rules import Rule, are_probabilities
from structperf.decisions.tuning import fit_rule, scored_by
from structperf.estimators.classifier import BESIDE, SAMPLING, Classifier
from structperf.estimators.outcome import (
    read_outcome,
    without_columns,
)
from structperf.estimators.plugin_models import ScaledLogisticRegression
from structperf.estimators.wrapping import Wrapped, with_input_tags
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.model.model import Model

# A fit with class weights must better the held-out measure by this share, as less may be chance.
_CLEARLY_BETTER = 0.03


class PlugInClassifier(Classifier):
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
        Short for those ``constraints``: ``max_fpr=0.1`` is ``AtMost("fpr", 0.1)``.
    confidence : float, optional
        The probability with which the limits and ``constraints`` all hold on new data. The
        estimator is then fitted once, without the held-out rows (the first split of a splitter).
    rule : {"search", "closed_form"}
        The closed forms need no cross-validation but trust the probabilities: 1/2 for ``error``
        and ``accuracy``, 1 − c for ``cost_sensitive``, the positives' share for ``am``,
        the break-even for ``profit``, and the least expected cost for K classes.
    prior : float, or dict for K classes, optional
        The true share of the positives, or of each class, if it differs from that in ``y``. Both
        the probabilities and the rule are corrected for it.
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
        Limits within which ``loss`` is made best. They are met on held-out scores with a margin.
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
        What ``prior`` and weights by class multiply the estimator's odds by; 1 without them.
    classes_, pos_label_, n_features_in_
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = BESIDE | SAMPLING
    _prefers_probabilities: ClassVar[bool] = True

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
        prior: Any = None,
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

    @property
    def rule_(self) -> Rule | None:
        return self._model.rule

    @property
    def odds_factor_(self) -> float:
        factor = getattr(self._model.calibration, "odds_factor", None)
        return 1.0 if factor is None or self.task_ != "binary" else float(factor)

    @property
    def class_weight_(self) -> Floats | None:
        factor = getattr(self._model.calibration, "odds_factor", None)
        return None if factor is None or self.task_ == "binary" else 1 / factor

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator and find the rule.

        Rows of one of ``groups``, such as one patient's, are held out together, and with ``time``
        the folds run forward; either may name a column of X. ``amount`` and ``cost`` are for a
        measure of money, and ``sensitive_features`` for ``Parity``.
        ``qid`` is each row's period, such as its day, if a top-k measure has k rows in each.
        """
        limits, measure = self._check_parameters(), get_measure(self.loss)
        wrapped = Wrapped(self, self._wrapped(), self._prefers_probabilities)
        if not (self._prefers_probabilities and hasattr(wrapped.estimator, "predict_proba")):
            self._refuse_margins(measure)
        X, y, sample_weight, groups, time, amount, cost, sensitive_features, qid = gathered(
            X, y, sample_weight, groups, time, amount, cost, sensitive_features, qid
        )
        X, groups, time, qid = without_columns(X, groups, time, qid)
        known: Any = {"pos_label": wrapped.pos_label, "known": wrapped.known_classes}
        outcome = read_outcome(self, measure, y, sample_weight, amount, cost, **known)
        outcome = outcome.with_sampling(groups, time).with_limits(limits, sensitive_features)
        wrapped.take(X, outcome.with_periods(qid), self.prior)
        binary = outcome.task == "binary"
        model = self._fit_threshold(wrapped, limits) if binary else self._fit_rule(wrapped)
        model = replace(model, provenance=replace(model.provenance, measure=measure))
        return self._keep(model, **wrapped.outcome.facts, estimator_=model.opaque.estimator)

    @available_if(lambda self: self._offers_probabilities())
    def predict_proba(self, X: Matrix) -> Floats:
        """Return the estimator's probabilities of ``classes_``, corrected for ``prior``."""
        return self._probabilities(X)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self._wrapped())

    def _wrapped(self) -> Any:
        """Return ``estimator``, or the default that stands for None."""
        return ScaledLogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _offers_probabilities(self) -> bool:
        model = getattr(self, "estimator_", self._wrapped())
        return self._prefers_probabilities and hasattr(model, "predict_proba")

    def _check_parameters(self) -> Limits:
        named = {name: getattr(self, name) for name in ("max_fpr", "min_recall", "min_precision")}
        limits = Limits(self.constraints, self.confidence, **named)
        checks.check_number("holdout", self.holdout, 0, 1, closed="()")
        if self.rule not in ("search", "closed_form"):
            raise ValueError(f"rule must be 'search' or 'closed_form', got {self.rule!r}")
        if self.rule == "closed_form" and limits:
            raise ValueError("limits and confidence need rule='search'")
        return limits

    def _refuse_margins(self, measure: Measure, why: str = "") -> None:
        if self.rule == "closed_form" or measure.kind == "probabilities":
            needy = "rule='closed_form'" if self.rule == "closed_form" else measure.name
            raise ValueError(f"{needy} needs probabilities, from predict_proba{why}")

    def _fit_and_score(
        self, wrapped: Wrapped, split: Split | None = None
    ) -> tuple[Opaque, Calibration | None, Indices, Floats]:
        """Return the scorer, its calibration, and the rows for the rule with their scores."""
        outcome = wrapped.outcome
        train, rows = split or (None, np.arange(outcome.target.y.shape[0]))
        scorer = wrapped.fit(train)
        if split:
            scores = wrapped.tested(scorer, rows)
        elif self.rule == "closed_form":
            scores = wrapped.scores(scorer, rows)
        else:
            rows, scores = wrapped.held_out(scorer)
        if not (self._prefers_probabilities and scorer.reads_probabilities):
            return scorer, None, rows, scores
        if not are_probabilities(scores):  # a booster with an objective of its own gives margins
            self._refuse_margins(outcome.measure, ", but that gives raw margins")
            link = "softmax" if outcome.task == "classes" else "logistic"
            return scorer, Calibration(link), rows, scores
        factor = wrapped.odds_factor(train) if outcome.task == "binary" else None
        return scorer, Calibration("identity", odds_factor=factor), rows, scores

    def _fit_rule(self, wrapped: Wrapped) -> Model:
        outcome = wrapped.outcome
        measure, target, classes = outcome.measure, outcome.target, outcome.labels
        if self.prior is not None and wrapped.is_prefit:
            raise ValueError(
                "a prior of K classes weighs the training rows, which 'prefit' has not"
            )
        if outcome.task == "classes" and not (is_classifier(wrapped.estimator) or measure.ordered):
            raise ValueError(
                f"{measure.name} needs a score for each class, so the estimator must be a "
                "classifier; a regressor serves ordered classes, as in quadratic_kappa"
            )
        scorer, calibration, rows, scores = self._fit_and_score(wrapped)
        if self.rule == "closed_form":
            rule = fit_rule(measure, target, scores, closed_form=True)
            return wrapped.model(scorer, calibration, rule)
        # A regressor that was fitted beforehand predicts the classes' own values, not their codes.
        is_numeric = wrapped.is_prefit and classes.dtype.kind in "iuf"
        middles = classes[:-1] / 2 + classes[1:] / 2 if is_numeric else None
        held_out, probabilities = target.take(rows), _is_plain(calibration)
        rule = fit_rule(measure, held_out, scores, probabilities=probabilities, middles=middles)
        refits = outcome.task == "classes" and probabilities and not wrapped.is_prefit
        if refits and weight_keywords(wrapped.estimator) and has_lost_class(held_out, scores):
            to_beat = value_of(measure, held_out, rule.predict(scores))
            if (balanced := _balanced(wrapped, scorer, to_beat)) is not None:
                return balanced
        return wrapped.model(scorer, calibration, rule)

    def _fit_threshold(self, wrapped: Wrapped, limits: Limits) -> Model:
        outcome = wrapped.outcome
        measure, target, names = outcome.measure, outcome.target, outcome.group_names
        n_rows, split, held = sum(target.class_sizes), None, None
        if limits.confidence is not None and not wrapped.is_prefit:
            # The guarantee is about one model, which is not fitted again.
            options = self.cv, wrapped.X, self.holdout, self.random_state
            train, test, held = guarantee_split(limits, target, *options)
            split, held = (train, test), with_prior(held, target.class_sizes[0] / n_rows)
        scorer, calibration, rows, scores = self._fit_and_score(wrapped, split)
        corrected: Any = calibration if _is_plain(calibration) else np.asarray
        held, scores = held or target.take(rows), corrected(scores)
        training = None
        if limits and split is None and not wrapped.is_prefit:
            training = target, corrected(wrapped.scores(scorer))
            held, scores = training if is_table_of_counts(target) else (held, scores)
        rule: Any = fit_rule(
            measure,
            held,
            scores,
            probabilities=_is_plain(calibration),
            limits=limits,
            groups=names if self.threshold_by_group else None,
            closed_form=self.rule == "closed_form",
            training=training,
            n_rows=target.list_size,
            random_state=self.random_state,
        )
        scored, model = scored_by(rule, held, scores), wrapped.model(scorer, calibration, rule)
        counts = group_counts(held.y, scored.flagged(rule.cut), held.sensitive)
        warn_about(measure, counts, limits, () if names is None else names, stacklevel=3)
        held_out = held_out_limits(limits, scored, rule.cut)
        return replace(model, provenance=replace(model.provenance, held_out=held_out))


def _balanced(wrapped: Wrapped, scorer: Opaque, to_beat: float) -> Model | None:
    """Return the model of a fit with all classes weighing alike, if that is clearly better."""
    measure, target = wrapped.outcome.measure, wrapped.outcome.target
    sizes = np.bincount(target.y, target.weight, target.n_classes)
    class_weight = sizes.mean() / np.where(sizes > 0, sizes, sizes.mean())
    balanced = replace(target, weight=class_weight[target.y] * target.weight_or_ones)
    rows, scores = wrapped.held_out(scorer, balanced)
    held_out = target.take(rows)
    rule = fit_rule(measure, held_out, scores, probabilities=are_probabilities(scores))
    if value_of(measure, held_out, rule.predict(scores)) - to_beat <= _CLEARLY_BETTER * abs(
        to_beat
    ):
        return None
    calibration = Calibration("identity", odds_factor=1 / class_weight)
    return wrapped.model(wrapped.fit(target=balanced), calibration, rule)


def _is_plain(calibration: Calibration | None) -> bool:
    """Say whether the scorer's own output is probabilities."""
    return calibration is not None and calibration.link == "identity"
