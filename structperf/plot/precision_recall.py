"""The precision-recall curve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._typing import Floats
from structperf.constraints import Constraint
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics.samples import check_sample
from structperf.metrics.scoring import score_list
from structperf.plot import base, operating


class PrecisionRecallDisplay(operating.CurveDisplay):
    """Precision against recall, in steps whose area is the average precision.

    Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    precision, recall : ndarray
        One point for each threshold, highest first, after a starting point at recall 0.
    average_precision : float
    flagged : (tp, fp, fn, tn) or None
        The table of the predictions that are marked.
    limits : tuple of Constraint
    line_, point_, ax_, figure_
        What :meth:`plot` drew.
    """

    def __init__(
        self,
        *,
        precision: Floats,
        recall: Floats,
        average_precision: float,
        flagged: operating.Flagged | None = None,
        limits: Sequence[Constraint] = (),
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.flagged, self.limits = flagged, limits
        self.precision, self.recall, self.average_precision = precision, recall, average_precision
        self.name, self.pos_label = name, pos_label

    @classmethod
    def from_predictions(  # type: ignore[override]
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        y_pred: ArrayLike | None = None,
        measure: str | Measure | None = None,
        constraints: Sequence[Constraint] | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        name: str | None = None,
        ax: Axes | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Plot scores that are high for the positive class.

        The limits of ``measure`` and ``constraints`` on precision or recall are drawn as lines, and
        ``y_pred`` marks the point of those predicted labels.
        """
        ap = get_measure("average_precision")
        sample = check_sample(ap, y_true, y_score, sample_weight=sample_weight, pos_label=pos_label)
        area = score_list(ap, sample)
        _, tp, fp = curve = count_curve(sample.truth, sample.output, sample.weight)
        precision = tp / (tp + fp)
        display = cls(
            precision=np.append(precision[0], precision),
            recall=np.append(0, tp / tp[-1]),
            average_precision=area,
            flagged=operating.Flagged.of(y_true, y_pred, sample_weight, pos_label),
            limits=operating.limits_of(measure, constraints, curve),
            name=name,
            pos_label=pos_label,
        )
        return display.plot(ax, curve_kwargs=curve_kwargs)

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
        operating.draw_limits(ax, self.limits, operating.RECALL, ["precision"])
        self.point_ = None
        if (at := self.flagged) is not None and at.share:
            color, facts = self.line_.get_color(), f"{at.precision:.3f} at recall {at.recall:.3f}"
            self.point_ = operating.draw_point(ax, at.recall, at.precision, color, facts)
        ax.set(
            xlabel="Recall",
            ylabel=base.of_class("Precision", self.pos_label),
            xlim=base.UNIT_RANGE,
            ylim=base.UNIT_RANGE,
        )
        ax.legend(loc="best")
        return self
