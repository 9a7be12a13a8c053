"""What the baselines that take a range of false-positive rates share."""

from __future__ import annotations

from numpy.typing import ArrayLike

from structperf._typing import Bools, Floats, Matrix
from structperf.estimators.base import BinaryClassifier
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import best_threshold_on_curve


class RangeClassifier(BinaryClassifier):
    """A classifier that is trained and scored by the partial AUC in [``alpha``, ``beta``]."""

    alpha: float
    beta: float

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the partial AUC, divided by the width of the range."""
        return self._score_with(self._measure(), X, y, sample_weight)

    def _measure(self) -> Measure:
        return get_measure("partial_auc", alpha=self.alpha, beta=self.beta)

    def _threshold(self, positive: Bools, scores: Floats) -> float:
        """Return the threshold with the best AM among those with an FPR of at most ``beta``."""
        curve = count_curve(positive, scores)
        return best_threshold_on_curve(get_measure("am"), curve, max_fpr=self.beta).threshold
