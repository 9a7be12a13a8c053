"""A confusion measure against the threshold."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._typing import Floats, Matrix
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.losses.table import ConfusionMeasure
from structperf.metrics import inputs
from structperf.metrics.response import fitted_attribute, response
from structperf.metrics.samples import Sample
from structperf.metrics.threshold import Threshold, best_threshold
from structperf.plot import base


class ThresholdDisplay(base.Display):
    """The measure of the rule ``score > threshold`` at every threshold, with the best marked.

    Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    thresholds, values : ndarray
        Rising thresholds, and the measure from each up to the next.
    measure : Measure
    best : Threshold
        The best threshold on these rows, and the measure there.
    threshold : float or None
        The threshold in use, drawn as a vertical line.
    line_, ax_, figure_
        What :meth:`plot` drew.
    """

    def __init__(
        self,
        *,
        thresholds: Floats,
        values: Floats,
        measure: Measure,
        best: Threshold,
        threshold: float | None = None,
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.thresholds, self.values, self.measure = thresholds, values, measure
        self.best, self.threshold = best, threshold
        self.name, self.pos_label = name, pos_label

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        measure: str | Measure = "f1",
        threshold: float | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        name: str | None = None,
        ax: Axes | None = None,
        curve_kwargs: dict[str, Any] | None = None,
        **params: Any,
    ) -> Self:
        """Plot scores that are high for the positive class; ``params`` are the measure's."""
        measure = get_measure(measure, **params)
        if not isinstance(measure, ConfusionMeasure):
            raise ValueError(f"{measure.name} is not a confusion measure, so it has no threshold")
        truth = inputs.positive_mask(y_true, pos_label)
        scores = inputs.as_numbers("y_score", y_score, truth.size).astype(np.float64)
        sample = Sample(truth, scores, inputs.as_weights(sample_weight, truth.size))
        truth, scores, weight, *_ = sample.without_zero_weights()
        best = best_threshold(measure, truth, scores, sample_weight=weight)

        levels, tp, fp = count_curve(truth, scores, weight)
        finite = levels[np.isfinite(levels)][::-1]
        if finite.size == 0:
            raise ValueError("y_score has no finite value, so there is no axis of thresholds")
        # One step more at each end shows the rules that flag every row and none.
        reach = (finite[-1] / 50 - finite[0] / 50) or max(abs(finite[0]), 1) / 2
        thresholds = np.concatenate([[finite[0] - reach], finite, [finite[-1] + reach]])
        n_above = np.searchsorted(-levels, -thresholds)
        hits, alarms = np.append(0, tp)[n_above], np.append(0, fp)[n_above]
        display = cls(
            thresholds=thresholds,
            values=measure.from_counts(hits, alarms, tp[-1] - hits, fp[-1] - alarms),
            measure=measure,
            best=best,
            threshold=threshold,
            name=name,
            pos_label=pos_label,
        )
        return display.plot(ax, curve_kwargs=curve_kwargs)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Matrix, y: ArrayLike, *, pos_label: Any = None, **options: Any
    ) -> Self:
        """Plot a fitted classifier; ``options`` are those of :meth:`from_predictions`.

        The measure is by default the confusion measure that it was trained for, or else F1. Its
        own threshold is drawn if its predictions are those of the usual one, 0 or ½.
        """
        scores, pos_label = response(estimator, X, y, "scores", pos_label)
        if isinstance(trained := fitted_attribute(estimator, "loss_"), ConfusionMeasure):
            options.setdefault("measure", trained)
        usual = 0.0 if hasattr(estimator, "decision_function") else 0.5
        agrees = (np.asarray(estimator.predict(X)) == pos_label) == (scores > usual)
        if np.all(agrees | (scores == usual)):
            options.setdefault("threshold", usual)
        options.setdefault("name", type(estimator).__name__)
        return cls.from_predictions(y, scores, pos_label=pos_label, **options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        name: str | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw on ``ax``, or on a new figure; ``curve_kwargs`` go to the curve's line."""
        ax = self._start(ax)
        facts = f"best {self.best.value:.3f} at {self.best.threshold:.3g}"
        label = base.named(self.name if name is None else name, facts)
        self.line_ = base.draw_curve(
            ax, self.thresholds, self.values, curve_kwargs, label=label, drawstyle="steps-post"
        )
        color = self.line_.get_color()
        at = np.clip(self.best.threshold, self.thresholds[0], self.thresholds[-1])
        ax.plot(at, self.best.value, "o", color=color, markeredgecolor="white", markersize=8)
        if self.threshold is not None:
            step = max(0, int(np.searchsorted(self.thresholds, self.threshold, "right")) - 1)
            label = f"in use: {self.values[step]:.3f} at {self.threshold:.3g}"
            ax.axvline(self.threshold, color=color, linestyle="--", linewidth=1, label=label)
        ax.set(
            xlabel="Threshold on the score",
            ylabel=base.of_class(base.describe(self.measure), self.pos_label),
        )
        # The curve and the vertical line cross every corner, so the legend gets room above them.
        n_entries = len(ax.legend(loc="upper left").get_texts())
        low, high = ax.dataLim.intervaly
        span = (high - low) or 1.0
        ax.set_ylim(low - 0.05 * span, high + (0.09 + 0.09 * n_entries) * span)
        return self
