"""What the structural classifiers share, whether their scores are linear or additive."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import Tags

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
        return task_for(self.task_, loss, self.fit_intercept), target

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
            vars(self).pop("threshold_", None)
        else:
            self.threshold_ = model.threshold
        return self._oriented_model(model), fit

    def _oriented_model(self, model: Model) -> Model:
        """Turn a model for ``pos_label_`` into one for ``classes_[1]``, or back."""
        if self.task_ != "binary":
            return model
        coef, intercept = self._oriented(model.coef), self._oriented(model.intercept)
        return Model(coef + 0.0, intercept + 0.0, model.threshold)  # with no −0
