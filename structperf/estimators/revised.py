"""scikit-learn's interface for a revised model that its own estimator cannot hold."""

from __future__ import annotations

from typing import Any, Self

from sklearn.utils import Tags

from structperf._typing import Floats, Matrix
from structperf.estimators.classifier import Classifier


class RevisedClassifier(Classifier):
    """What ``revise`` returns for a pipeline or a wrapper: one model over the raw columns."""

    def fit(self, X: Matrix, y: Any, **keywords: Any) -> Self:
        """Refuse: there is no recipe that would arrive at this model."""
        raise ValueError("a revised model cannot be fitted again; pass it to revise with new rows")

    def predict_proba(self, X: Matrix) -> Floats:
        """Return a calibrated probability for each of ``classes_``, or for each label."""
        return self._probabilities(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
