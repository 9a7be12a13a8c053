"""From the fitted attributes of an earlier release's estimator to its ``Model``."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from structperf.adapters.opaque import Opaque
from structperf.baselines import PAUCBoost
from structperf.baselines.base import range_measure
from structperf.baselines.dictionary import terms_of
from structperf.decisions.calibration import Calibration
from structperf.decisions.limits import Limits
from structperf.decisions.rules import ClassRule, LabelRule, Rule, Threshold
from structperf.estimators.erm import ERMClassifier
from structperf.estimators.outcome import stated_shares
from structperf.losses.tasks import for_task
from structperf.model.model import Model
from structperf.model.provenance import Provenance
from structperf.model.schema import Field, Schema
from structperf.model.terms import Linear, Sum
from structperf.store.decode import built
from structperf.store.validate import check_part

State = dict[str, Any]

_NEGATE = np.array([[-1.0]])


def upgrade_estimator(estimator: Any) -> None:
    """Replace an estimator's fitted attributes of an earlier release by ``model_``."""
    old = vars(estimator)
    schema, classes = _schema(old), old.pop("classes_", None)
    task: Any = "ranking" if classes is None else old.pop("task_", "binary")
    positive = old.pop("pos_label_", None)
    if task == "binary" and positive not in classes.tolist():
        raise ValueError("pos_label_ must be one of classes_")
    # Scores were high for classes_[1], and are now high for the positive class.
    sign = -1 if task == "binary" and positive == classes[0] else 1
    measure = _measure(estimator)
    if task != "labels":
        old.pop("sparse_output_", None)
    rule = _rule(old, task, classes, measure)
    if "estimator_" in old:
        total, calibration, rule = _wrapped(estimator, len(schema), classes, task, sign, rule)
    elif isinstance(estimator, PAUCBoost):
        coef = np.zeros(sum(len(learner.roughness()) for learner in old["learners_"]))
        for j, step in old["steps_"]:
            coef[j] += step
        total, calibration = Sum(np.zeros(1), tuple(terms_of(old["learners_"], coef))), None
    else:
        total, calibration = _own(estimator, len(schema), task, sign)
    labels = None if classes is None else classes[::sign].copy()
    named = {name: old.get(name) for name in ("max_fpr", "min_recall", "min_precision")}
    limits = tuple(Limits(old.get("constraints"), **named).constraints)
    by_query = bool(old.get("by_query_"))
    record = Provenance(measure, type(estimator).__name__, limits=limits, by_query=by_query)
    record = replace(
        record, prior=stated_shares(old.get("prior"), labels), confidence=old.get("confidence")
    )
    model = Model(schema, total.terms, total.intercept, calibration, rule, labels, task, record)
    old["model_"] = check_part(model)


def _schema(old: State) -> Schema:
    width, names = old.pop("n_features_in_"), old.pop("feature_names_in_", None)
    plain = Schema.numeric(width, names)
    check_part(plain.fields)
    if (coded := old.pop("is_categorical_", None)) is None:
        return plain
    categories: dict[int, State] = {j: {} for j in np.flatnonzero(coded).tolist()}
    for axis in (axis for term in old["terms_"] for axis in term.axes):
        if (axis.column in categories) != (axis.edges is None):
            raise ValueError("a term takes a column for what it is not")
        if axis.edges is None:
            categories[axis.column] |= dict.fromkeys(axis.categories)
    fields = [
        Field(name, "category", tuple(categories[j]), matching="exact") if is_coded else Field(name)
        for j, (name, is_coded) in enumerate(zip(plain.names, coded, strict=True))
    ]
    return Schema(fields, plain.named)


def _measure(estimator: Any) -> Any:
    if isinstance(estimator, ERMClassifier):
        return estimator._measure()
    if hasattr(estimator, "alpha"):
        return range_measure(estimator)
    return vars(estimator).pop("loss_") if hasattr(estimator, "loss") else None


def _rule(old: State, task: str, classes: Any, measure: Any) -> Rule | None:
    needs, cut = old.pop("prediction_metadata_", ()), old.pop("threshold_", 0.0)
    if task == "binary":
        groups = old["groups_"] if "sensitive_features" in needs else None
        money = measure if "amount" in needs else None
        slope, offset = old.pop("log_odds_line_", (1.0, 0.0))
        return Threshold(cut, False, groups, money, "cost" in needs, slope, offset)
    if task == "ranking" or "rule_" in old:
        return old.pop("rule_", None)
    if task == "classes":
        return ClassRule(np.zeros(classes.size))
    form: Any = for_task(measure, "labels")[0]
    return LabelRule(np.zeros(classes.size), k=None if form.kind == "labels" else form.k)


def _own(estimator: Any, width: int, task: str, sign: int) -> tuple[Sum, Calibration | None]:
    """Return the sum and the calibration of a linear or additive model."""
    old, calibration = vars(estimator), None
    if "coef_" in old:
        terms: Any = [built(Linear, {"inputs": np.arange(width), "coef": old.pop("coef_")})]
    else:
        terms = old.pop("terms_")
    total = Sum(old.pop("intercept_"), tuple(terms))
    if "calibration_" in old:
        slope, offset = old.pop("calibration_")
        calibration = Calibration(
            "softmax" if task == "classes" else "logistic", slope, sign * offset
        )
    elif isinstance(estimator, ERMClassifier):
        calibration = estimator._calibration(old["cost_"])
    return total if sign > 0 else total.mixed(_NEGATE), calibration


def _wrapped(
    wrapper: Any, width: int, classes: Any, task: str, sign: int, rule: Any
) -> tuple[Sum, Calibration | None, Rule]:
    """Return the sum, the calibration and the rule of a model around another estimator."""
    old, calibration = vars(wrapper), None
    inner = old["estimator_"]
    outputs: Any = np.arange(classes.size)
    if task == "binary" or (task == "classes" and not hasattr(inner, "classes_")):
        outputs = int(sign > 0)
    elif task == "classes":
        known = np.asarray(inner.classes_, object).tolist()
        outputs = np.array([known.index(c) if c in known else -1 for c in classes.tolist()])
    prefers = getattr(wrapper, "_prefers_probabilities", False)
    scorer = Opaque(inner, width, prefers, outputs)
    factor, weight = old.pop("odds_factor_", 1.0), old.pop("class_weight_", None)
    if "knots_" in old:
        knots, levels = old.pop("knots_"), old.pop("probabilities_")
        calibration = Calibration("interpolated", knots=knots, levels=levels)
        rule = Threshold(0.5, probabilities=True, in_log_odds=False)
    elif old.pop("raw_margins_", False):
        calibration = Calibration("softmax" if task == "classes" else "logistic")
    elif prefers and scorer.reads_probabilities:
        factor = (None if factor == 1 else factor) if weight is None else 1 / weight
        calibration = Calibration("identity", odds_factor=factor)
        rule = replace(rule, probabilities=True) if task == "binary" else rule
    return Sum(np.zeros(np.size(outputs)), (scorer,)), calibration, rule
