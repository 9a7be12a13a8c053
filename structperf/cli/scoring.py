"""A model's output for some rows, and any measure of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from structperf import metrics
from structperf._lazy import gathered
from structperf._typing import Array, Floats, Matrix
from structperf.constraints import Constraint, ConstraintCheck, as_constraints, check_constraints
from structperf.data.roles import GROUP
from structperf.decisions.limits import named_constraints
from structperf.losses.base import Measure
from structperf.losses.tasks import for_task
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel

if TYPE_CHECKING:
    import pandas as pd


class Predictions(NamedTuple):
    """``decided`` is None for a model that ranks; see :meth:`FileModel.decisions_of`."""

    scores: Floats
    decided: Array | None
    probabilities: Floats | None = None

    @classmethod
    def of(
        cls, model: FileModel, X: Matrix, keywords: dict[str, Array], probabilities: bool = False
    ) -> Predictions:
        """Apply a model to features that its preprocessing has made."""
        (scores,) = gathered(model.scores_of(X, **keywords))
        decided = None if model.ranks else model.decisions_of(X, **keywords)
        return cls(scores, decided, model.probabilities_of(X) if probabilities else None)

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        fields = zip(*parts, strict=True)
        whole: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
        return cls(*whole)


class Judged(NamedTuple):
    """Predictions beside the truth, with the rows' queries and further columns."""

    predictions: Predictions
    y: Matrix
    qid: Array | None
    keywords: dict[str, Array]

    def score(self, measure: Measure) -> float:
        form, truth, output, options = self._arguments(measure)
        return metrics.score(form, truth, output, **options)

    def interval(self, measure: Measure, **settings: Any) -> metrics.Interval:
        """Return the measure and its interval, which is NaN if there is one query to resample."""
        form, truth, output, options = self._arguments(measure)
        if self.qid is not None:
            if np.unique(self.qid[self.y > 0] if "qid" in options else self.qid).size < 2:
                return metrics.Interval(self.score(measure), np.nan, np.nan)
            options["groups"] = None if "qid" in options else self.qid
        return metrics.bootstrap_interval(form, truth, output, **options, **settings)

    def by_group(self, measure: Measure, **settings: Any) -> pd.DataFrame:
        form, truth, output, options = self._arguments(measure)
        by = self.keywords[GROUP]
        return metrics.score_by_group(form, truth, output, by=by, **options, **settings)

    def checks(self, limits: Sequence[Constraint]) -> list[ConstraintCheck]:
        if not limits:
            return []
        if self.predictions.decided is None or self.predictions.scores.ndim > 1:
            raise ValueError("limits are for a model that decides between two classes")
        columns = {role: self.keywords.get(role) for role in (GROUP, "sample_weight")}
        return check_constraints(limits, self.y > 0, self.predictions.decided, **columns)

    def _arguments(self, measure: Measure) -> tuple[Measure, Matrix, Array, dict[str, Any]]:
        scores, decided, probabilities = self.predictions
        roles = ["sample_weight", *("amount", "cost") * measure.needs_amount]
        options: dict[str, Any] = {role: self.keywords.get(role) for role in roles}
        truth = self.y
        if sparse.issparse(truth):
            measure = for_task(measure, "labels")[0]
        elif scores.ndim > 1:
            options["classes"] = np.arange(max(scores.shape[1], truth.max() + 1))
        elif not measure.graded:
            truth = truth > 0
        if decided is None and measure.kind == "scores" and self.qid is not None:
            options["qid"] = self.qid
        output = {"scores": scores, "labels": decided, "probabilities": probabilities}[measure.kind]
        if output is None:
            raise ValueError(f"{measure.name} needs predicted labels, but this model only ranks")
        return measure, truth, output, options


def limits_of(model: FileModel) -> tuple[Constraint, ...]:
    """Return the limits that the model was fitted under."""
    names = ("max_fpr", "min_recall", "min_precision")
    levels = {name: fitted_attribute(model.estimator, name) for name in names}
    named = named_constraints({name: level for name, level in levels.items() if level is not None})
    return as_constraints(fitted_attribute(model.estimator, "constraints")) + named
