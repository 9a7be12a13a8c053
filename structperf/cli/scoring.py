"""A model's output for some rows, and any measure of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structperf import metrics
from structperf._lazy import gathered
from structperf._typing import Array, Bools, Floats, Matrix
from structperf.io.models.file_model import FileModel
from structperf.losses.base import Measure


class Predictions(NamedTuple):
    scores: Floats
    positive: Bools | None  # None for a model that ranks
    are_probabilities: bool

    @classmethod
    def of(cls, model: FileModel, X: Matrix) -> Predictions:
        """Apply a model to features that its preprocessing has made."""
        estimator = model.estimator
        positive = None if model.ranks else estimator.predict(X) == 1
        scores, positive = gathered(model.scores_of(X), positive)
        return cls(scores, positive, model.scores_are_probabilities)

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        scores, positive, are_probabilities = zip(*parts, strict=True)
        flags = None if positive[0] is None else np.concatenate(positive)
        return cls(np.concatenate(scores), flags, are_probabilities[0])

    def score(self, measure: Measure, y: Array, qid: Array | None) -> float:
        truth, output, lists = self._arguments(measure, y, qid)
        return metrics.score(measure, truth, output, qid=lists)

    def interval(
        self, measure: Measure, y: Array, qid: Array | None, **settings: Any
    ) -> metrics.Interval:
        """Return the measure and its interval, which is NaN if there is one query to resample."""
        truth, output, lists = self._arguments(measure, y, qid)
        if qid is not None and np.unique(qid if lists is None else qid[y > 0]).size < 2:
            return metrics.Interval(self.score(measure, y, qid), np.nan, np.nan)
        groups = qid if lists is None else None
        return metrics.bootstrap_interval(
            measure, truth, output, qid=lists, groups=groups, **settings
        )

    def _arguments(
        self, measure: Measure, y: Array, qid: Array | None
    ) -> tuple[Array, Array, Array | None]:
        truth = y if measure.graded else y > 0
        if measure.kind == "scores":
            return truth, self.scores, qid if self.positive is None else None
        if measure.kind == "probabilities":
            if not self.are_probabilities:
                raise ValueError(f"{measure.name} needs probabilities: fit with --method plug-in")
            return truth, self.scores, None
        if self.positive is None:
            raise ValueError(f"{measure.name} needs predicted labels, but this model only ranks")
        return truth, self.positive, None
