"""The gains and lift curves: what the top rows hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Floats
from structperf.constraints import Constraint
from structperf.losses.base import Measure
from structperf.losses.curve import count_curve
from structperf.losses.registry import get_measure
from structperf.metrics import inputs
from structperf.metrics.samples import check_sample
from structperf.metrics.scoring import check_list
from structperf.plot import base, operating


class GainsDisplay(operating.CurveDisplay):
    """The share of the positives, or of their money, that lies in each top share of the rows.

    The lift is the first share over the second: how many times better than a random choice.
    Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    share, gain : ndarray
        The share of the rows above each threshold, from none to all, and what they hold.
    point : (float, float) or None
        The share and the gain of the predictions.
    of_money : bool
    limits : tuple of Constraint
    line_, point_, ax_, figure_
        What :meth:`plot` drew; ``point_`` is None without predictions.
    """

    def __init__(
        self,
        *,
        share: Floats,
        gain: Floats,
        point: tuple[float, float] | None = None,
        of_money: bool = False,
        limits: Sequence[Constraint] = (),
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.share, self.gain, self.point, self.of_money = share, gain, point, of_money
        self.limits, self.name, self.pos_label = limits, name, pos_label

    @classmethod
    def from_predictions(  # type: ignore[override]
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        lift: bool = False,
        amount: ArrayLike | None = None,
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

        With ``amount`` the gain is in money. ``y_pred`` marks the point of those predicted labels.
        The limits of ``measure`` and ``constraints`` on the share flagged are drawn as lines.
        """
        checked = get_measure("auc" if amount is None else "value_at_k")
        columns = {"sample_weight": sample_weight, "amount": amount}
        sample = check_sample(checked, y_true, y_score, pos_label=pos_label, **columns)
        check_list(checked, sample)
        curve = count_curve(sample.truth, sample.output, sample.weight)
        rows, found = np.append(0, curve.tp + curve.fp), np.append(0, curve.tp)
        flagged = hits = operating.Flagged.of(y_true, y_pred, sample_weight, pos_label)
        if sample.money is not None:
            value = sample.money.amount * (1.0 if sample.weight is None else sample.weight)
            found = np.append(0, count_curve(sample.truth, sample.output, value).tp)
            if not found[-1]:
                raise ValueError("the amounts of the positives are all 0: there is no gain to draw")
            hits = operating.Flagged.of(y_true, y_pred, _weighted(amount, sample_weight), pos_label)
        display = cls(
            share=rows / rows[-1],
            gain=found / found[-1],
            point=flagged and hits and (flagged.share, hits.recall),
            of_money=amount is not None,
            limits=operating.limits_of(measure, constraints, curve),
            name=name,
            pos_label=pos_label,
        )
        return display.plot(ax, lift=lift, curve_kwargs=curve_kwargs)

    @classmethod
    def _options_for(
        cls,
        estimator: Any,
        scores: Any,
        pos_label: Any,
        options: dict[str, Any],
        metadata: dict[str, Any],
    ) -> dict[str, Any]:
        return options | {"amount": metadata["amount"]}

    def plot(
        self,
        ax: Axes | None = None,
        *,
        lift: bool = False,
        name: str | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw the gain, or the ``lift``, on ``ax`` or on a new figure."""
        ax = self._start(ax)
        what = "the positives' money" if self.of_money else "the positives"
        base.draw_guide(ax, [0, 1], [int(lift), 1], "chance")
        x, y = self.share, self.gain
        if lift:
            x, y = x[1:], y[1:] / x[1:]
        top_tenth = np.interp(0.1, self.share, self.gain)
        facts = f"lift {10 * top_tenth:.2f}" if lift else f"{top_tenth:.1%}"
        label = base.named(self.name if name is None else name, f"{facts} in the top 10%")
        self.line_ = base.draw_curve(ax, x, y, curve_kwargs, label=label)
        shows_recall = not (lift or self.of_money)
        operating.draw_limits(ax, self.limits, ["selection_rate"], operating.RECALL * shows_recall)
        self.point_ = None
        if self.point is not None and (self.point[0] or not lift):
            share, gain = self.point
            height = gain / share if lift else gain
            facts = f"lift {height:.2f}" if lift else f"{gain:.1%}"
            color, facts = self.line_.get_color(), f"{facts} in {100 * share:.3g}% of the rows"
            self.point_ = operating.draw_point(ax, share, height, color, facts)
        ax.set(
            xlabel="Share of the rows, highest scores first",
            ylabel=base.of_class(f"{'Lift in' if lift else 'Share of'} {what}", self.pos_label),
            xlim=base.UNIT_RANGE,
            ylim=(0, 1.05 * ax.dataLim.y1) if lift else base.UNIT_RANGE,
        )
        ax.legend(loc="upper right" if lift else "lower right")
        return self


def _weighted(amount: Any, weight: ArrayLike | None) -> Floats:
    amount, weight = gathered(amount, weight)
    values = inputs.as_numbers("amount", amount).astype(np.float64)
    return values if weight is None else values * inputs.as_numbers("sample_weight", weight)
