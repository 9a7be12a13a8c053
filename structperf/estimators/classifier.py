"""What the structural classifiers share, whether their scores are linear or additive."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from structperf._typing import Floats, Indices
from structperf.constraints import group_counts
from structperf.decisions.cross_fit import Trained, fit_within
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import Limits, may_be_extreme, warn_about
from structperf.estimators.measured import MeasureClassifier
from structperf.estimators.structural import StructuralMixin
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.solvers.problem import DataProblem
from structperf.surrogates import Fit, Surrogate
from structperf.training import Model, Task, task_for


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

    def _fit_within(
        self,
        task: Task,
        loss: Measure,
        target: Target,
        fit: Callable[[Any, Task, Indices | None], Callable[[], Floats]],
    ) -> Self:
        """Fit, and move the cut to where any limits hold on new rows.

        ``fit(estimator, task, rows)`` fits on those rows, or all, and returns a function that gives
        all rows' scores for the positive class.
        """
        limits, flags = Limits(self.constraints, self.confidence), None
        if not limits:
            scores = fit(self, task, None)
        else:

            def train(rows: Indices | None, aim: Limits) -> Trained[Any]:
                twin = copy.copy(self)
                if rows is not None and limits.confidence is None:  # a fold starts from nothing
                    vars(twin).update(warm_start=False, verbose=False)
                found = fit(twin, replace(task, limits=aim), rows)
                return Trained((twin, found), found(), getattr(twin, "threshold_", 0.0))

            (twin, scores), rule, held_out = fit_within(train, loss, target, limits)
            vars(self).update(vars(twin), held_out_=held_out)
            flags = Scored.of(loss, target, scores()).flagged(rule.cut)
            if loss.needs_amount:
                self.threshold_ = rule.cut
            else:
                self._move_cut(self._oriented(rule.cut))
        if self.task_ == "binary" and may_be_extreme(loss, limits):
            if flags is None:
                flags = Scored.of(loss, target, scores()).flagged(getattr(self, "threshold_", 0.0))
            counted = None if target.weight is None else np.sign(target.weight)
            counts = group_counts(target.y, flags, target.sensitive, counted)
            warn_about(loss, counts, limits, getattr(self, "groups_", ()), stacklevel=5)
        return self

    def _move_cut(self, by: float) -> None:
        self.intercept_ = self.intercept_ - by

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
        return self._oriented_model(model), fit

    def _oriented_model(self, model: Model) -> Model:
        """Turn a model for ``pos_label_`` into one for ``classes_[1]``, or back."""
        if self.task_ != "binary":
            return model
        coef, intercept = self._oriented(model.coef), self._oriented(model.intercept)
        return Model(coef + 0.0, intercept + 0.0, model.threshold)  # with no −0
