"""What the structural classifiers share, whether their scores are linear or additive."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from structperf.constraints import group_counts
from structperf.decisions.limits import Limits, may_be_extreme, warn_about
from structperf.estimators.measured import MeasureClassifier
from structperf.estimators.structural import StructuralMixin
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.solvers.problem import DataProblem
from structperf.surrogates import Fit, Surrogate
from structperf.training import Model, Task, task_for
from structperf.training.limits import LimitedTask


class StructuralClassifier(StructuralMixin, MeasureClassifier):
    """Fits any rows for any task. A subclass makes the rows' problem and keeps the model."""

    fit_intercept: bool = True
    constraints: Any = None
    confidence: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A model for the top of a list need not be accurate further down.
        tags.classifier_tags.poor_score = self.loss not in ("f1", "error", "accuracy", "auc")
        return tags

    def _task(
        self, loss: Measure, target: Target, sensitive_features: ArrayLike | None = None
    ) -> tuple[Task, Target]:
        """Return the task for what ``_check_target`` gave, and the target with its groups."""
        loss.check_size(target.y.shape[0] if target.weight is None else target.weight.sum())
        limits = Limits(self.constraints, self.confidence)
        if limits and not self.fit_intercept:
            raise ValueError("constraints set the threshold, so they need fit_intercept=True")
        target = self._with_groups(target, limits, sensitive_features)
        return task_for(self.task_, loss, self.fit_intercept, limits), target

    def _without_held_out(self, task: Task, target: Target) -> Target:
        """Return the target for choosing a model's form: the rows that test limits weigh 0."""
        if not isinstance(task, LimitedTask) or not (held := task.held_out(target)).any():
            return target
        return replace(
            target, weight=np.where(held, 0.0, 1.0 if target.weight is None else target.weight)
        )

    def _fit_task(
        self,
        task: Task,
        rows: DataProblem,
        C: float,
        surrogate: str | Surrogate,
        previous: Fit | None = None,
    ) -> tuple[Model, Fit]:
        """Train and report. The model's scores are high for ``classes_[1]``, if there are two."""
        fit = self._train(rows, C, surrogate, previous, task.train)
        model = task.model(rows, fit)
        if model.threshold is None:
            self.__dict__.pop("threshold_", None)
        else:
            self.threshold_ = model.threshold
        self._warn_about_flags(rows, model)
        return self._oriented_model(model), fit

    def _warn_about_flags(self, rows: DataProblem, model: Model) -> None:
        """Warn of a model that flags everyone or no one, and of groups too small to judge."""
        loss: Any = rows.loss
        limits, target = Limits(self.constraints), rows.target
        if self.task_ != "binary" or not may_be_extreme(loss, limits):
            return
        scores = rows.scores(np.append(model.coef, model.intercept))
        if model.threshold is not None:
            scores = loss.priority(scores, target.money) - model.threshold
        counted = None if target.weight is None else np.sign(target.weight)
        counts = group_counts(target.y, scores > 0, target.sensitive, counted)
        warn_about(loss, counts, limits, getattr(self, "groups_", ()), stacklevel=6)

    def _oriented_model(self, model: Model) -> Model:
        """Turn a model for ``pos_label_`` into one for ``classes_[1]``, or back."""
        if self.task_ != "binary":
            return model
        coef, intercept = self._oriented(model.coef), self._oriented(model.intercept)
        return Model(coef + 0.0, intercept + 0.0, model.threshold)  # with no −0
