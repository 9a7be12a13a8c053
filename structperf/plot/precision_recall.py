"""The precision-recall curve."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._typing import Floats, Matrix
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics.response import response
from structperf.metrics.samples import check_sample
from structperf.metrics.scoring import score_list
from structperf.plot import base


class PrecisionRecallDisplay(base.Display):
    """Precision against recall, in steps whose area is the average precision.

    Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    precision, recall : ndarray
        One point for each threshold, highest first, after a starting point at recall 0.
    average_precision : float
    line_, ax_, figure_
        What :meth:`plot` drew.
    """

    def __init__(
        self,
        *,
        precision: Floats,
        recall: Floats,
        average_precision: float,
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.precision, self.recall, self.average_precision = precision, recall, average_precision
        self.name, self.pos_label = name, pos_label

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        name: str | None = None,
        ax: Axes | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Plot scores that are high for the positive class."""
        measure = get_measure("average_precision")
        sample = check_sample(
            measure, y_true, y_score, sample_weight=sample_weight, pos_label=pos_label
        )
        area = score_list(measure, sample)
        _, tp, fp = count_curve(sample.truth, sample.output, sample.weight)
        precision = tp / (tp + fp)
        display = cls(
            precision=np.append(precision[0], precision),
            recall=np.append(0, tp / tp[-1]),
            average_precision=area,
            name=name,
            pos_label=pos_label,
        )
        return display.plot(ax, curve_kwargs=curve_kwargs)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Matrix, y: ArrayLike, *, pos_label: Any = None, **options: Any
    ) -> Self:
        """Plot a fitted classifier; ``options`` are those of :meth:`from_predictions`."""
        scores, pos_label = response(estimator, X, y, "scores", pos_label)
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
        share = self.precision[-1]
        base.draw_guide(ax, [0, 1], [share, share], f"chance: {share:.3g}")
        label = base.named(self.name if name is None else name, f"AP {self.average_precision:.3f}")
        self.line_ = base.draw_curve(
            ax, self.recall, self.precision, curve_kwargs, label=label, drawstyle="steps-pre"
        )
        ax.set(
            xlabel="Recall",
            ylabel=base.of_class("Precision", self.pos_label),
            xlim=base.UNIT_RANGE,
            ylim=base.UNIT_RANGE,
        )
        ax.legend(loc="best")
        return self
