"""The ROC curve, with the band of a partial AUC."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike

from structperf._typing import Floats
from structperf.constraints import Constraint
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.losses.roc import PartialAUC
from structperf.metrics.samples import check_sample
from structperf.metrics.scoring import score_list
from structperf.plot import base, operating


class RocDisplay(operating.CurveDisplay):
    """A ROC curve. Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    fpr, tpr : ndarray
        Every vertex of the curve; the drawn line of a long one has fewer.
    auc : float
    band : (float, float) or None
        The false-positive rates alpha and beta.
    partial_auc : float or None
        The curve's mean height over the band.
    flagged : (tp, fp, fn, tn) or None
        The table of the predictions that are marked.
    limits : tuple of Constraint
    line_, point_, area_, ax_, figure_
        What :meth:`plot` drew; ``area_`` is None without a band, ``point_`` without predictions.
    """

    def __init__(
        self,
        *,
        fpr: Floats,
        tpr: Floats,
        auc: float,
        band: tuple[float, float] | None = None,
        partial_auc: float | None = None,
        flagged: operating.Flagged | None = None,
        limits: Sequence[Constraint] = (),
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.flagged, self.limits = flagged, limits
        self.fpr, self.tpr, self.auc = fpr, tpr, auc
        self.band, self.partial_auc = band, partial_auc
        self.name, self.pos_label = name, pos_label

    @classmethod
    def from_predictions(  # type: ignore[override]
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        alpha: float | None = None,
        beta: float | None = None,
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

        ``alpha`` or ``beta`` shades that band of false-positive rates; the other is then 0 or 1.
        By default the band is that of ``measure``. Its limits and those of ``constraints`` are
        drawn as lines, and ``y_pred`` marks the point of those predicted labels.
        """
        auc = get_measure("auc")
        sample = check_sample(
            auc, y_true, y_score, sample_weight=sample_weight, pos_label=pos_label
        )
        area, band, height = score_list(auc, sample), None, None
        if measure is not None and alpha is None and beta is None:
            alpha, beta = operating.binary_form(measure).operating_point().band or (None, None)
        if alpha is not None or beta is not None:
            partial = PartialAUC(0.0 if alpha is None else alpha, 1.0 if beta is None else beta)
            band, height = (partial.alpha, partial.beta), score_list(partial, sample)
        _, tp, fp = curve = count_curve(sample.truth, sample.output, sample.weight)
        display = cls(
            fpr=np.append(0, fp / fp[-1]),
            tpr=np.append(0, tp / tp[-1]),
            auc=area,
            band=band,
            partial_auc=height,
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
        base.draw_guide(ax, [0, 1], [0, 1], "chance")
        self.area_: PolyCollection | None = None
        facts = f"AUC {self.auc:.3f}"
        if self.partial_auc is not None:
            facts += f", partial AUC {self.partial_auc:.3f}"
        if self.band is not None:
            self._mark_band(ax, *self.band)
        label = base.named(self.name if name is None else name, facts)
        self.line_ = base.draw_curve(ax, self.fpr, self.tpr, curve_kwargs, label=label)
        if self.band is not None:
            self._fill_band(ax, *self.band)
        operating.draw_limits(ax, self.limits, ["fpr"], operating.RECALL)
        self.point_ = None
        if (at := self.flagged) is not None:
            facts = f"TPR {at.recall:.3f} at FPR {at.fpr:.3g}"
            self.point_ = operating.draw_point(ax, at.fpr, at.recall, self.line_.get_color(), facts)
        ax.set(
            xlabel="False positive rate",
            ylabel=base.of_class("True positive rate", self.pos_label),
            xlim=base.UNIT_RANGE,
            ylim=base.UNIT_RANGE,
        )
        ax.legend(loc="lower right")
        return self

    def _mark_band(self, ax: Axes, alpha: float, beta: float) -> None:
        label = f"band [{alpha:g}, {beta:g}]"
        if all(patch.get_label() != label for patch in ax.patches):
            ax.axvspan(alpha, beta, color="0.5", alpha=0.15, linewidth=0, label=label)

    def _fill_band(self, ax: Axes, alpha: float, beta: float) -> None:
        # Each end is read from the segment inside the band, as the curve may jump right there.
        first, last = np.searchsorted(self.fpr, alpha, "right"), np.searchsorted(self.fpr, beta)
        x, y = self.fpr[first - 1 : last + 1].copy(), self.tpr[first - 1 : last + 1].copy()
        y[0], y[-1] = np.interp(alpha, x[:2], y[:2]), np.interp(beta, x[-2:], y[-2:])
        x[0], x[-1] = alpha, beta
        kept = base.thin(x, y)
        self.area_ = ax.fill_between(
            x[kept], y[kept], color=self.line_.get_color(), alpha=0.25, linewidth=0
        )
