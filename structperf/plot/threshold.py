"""A measure against the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Bools, Floats
from structperf.constraints import Constraint, as_constraints, groups_for
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.limits import UnmetLimitError, cuts_within, named_constraints
from structperf.decisions.thresholds import PLUG_IN, STRUCTURAL, aim_of, operating_threshold
from structperf.losses.base import Measure
from structperf.losses.by_cut import values_by_cut
from structperf.losses.money import as_money
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.target import Target
from structperf.metrics import inputs
from structperf.metrics.response import fitted_attribute
from structperf.metrics.threshold import Threshold, allowed_cuts, threshold_at
from structperf.plot import base, operating


class ThresholdDisplay(operating.CurveDisplay):
    """The measure of the rule ``score > threshold`` at every threshold, with the best marked.

    Build one with :meth:`from_predictions` or :meth:`from_estimator`.

    Attributes
    ----------
    thresholds, values : ndarray
        Rising thresholds, and the measure from each up to the next.
    measure : Measure
    best : Threshold
        The best threshold on these rows, within the limits if any meets them, and the measure
        there. For a measure of the top k rows it is the one that flags k.
    limits : tuple of Constraint
    within : ndarray of bool or None
        Where the limits hold; the rest is shaded.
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
        limits: Sequence[Constraint] = (),
        within: Bools | None = None,
        name: str | None = None,
        pos_label: Any = None,
    ) -> None:
        self.thresholds, self.values, self.measure = thresholds, values, measure
        self.best, self.threshold, self.limits, self.within = best, threshold, limits, within
        self.name, self.pos_label = name, pos_label

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        measure: str | Measure = "f1",
        threshold: float | None = None,
        constraints: Sequence[Constraint] | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        name: str | None = None,
        ax: Axes | None = None,
        curve_kwargs: dict[str, Any] | None = None,
        **params: Any,
    ) -> Self:
        """Plot scores that are high for the positive class; ``params`` are the measure's.

        A measure of an order must say where to cut. One of the top k rows is drawn with the
        flagged rows as its k, and one with a limit, such as ``recall_at_fpr``, as its rate within
        that limit. A measure of money needs ``amount``, and ``Parity`` ``sensitive_features``.
        """
        measure = operating.binary_form(measure, **params)
        if measure.kind != "labels" and measure.operating_point() == OperatingPoint():
            raise ValueError(f"{measure.name} is not a confusion measure, so it has no threshold")
        columns = gathered(y_true, y_score, sample_weight, sensitive_features, amount, cost)
        truth = inputs.positive_mask(columns[0], pos_label)
        n, limits = truth.size, as_constraints(constraints)
        scores = inputs.as_numbers("y_score", columns[1], n).astype(np.float64)
        weight, group = inputs.as_weights(columns[2], n), groups_for(limits, columns[3], n)[1]
        money: Any = measure
        gain = None
        if measure.needs_amount:
            gain = money.earnings(truth, as_money(columns[4], columns[5], n))
        rows = Scored(Target(truth, weight, sensitive=group), scores, gain).counted()
        cuts = Cuts([rows], 1 if group is None else int(group.max()) + 1)

        curve, limits = cuts.curve, operating.limits_of(measure, limits, cuts.curve)
        allowed, within = allowed_cuts(curve), np.zeros(cuts.size, dtype=bool)
        shown, values = measure, values_by_cut(measure, curve, cuts.gains)
        if values is None:
            aim = aim_of(measure, PLUG_IN, curve.tp[-1] + curve.fp[-1], curve.tp[-1])
            limits = tuple(dict.fromkeys(limits + named_constraints(aim.limits)))
            shown, values = aim.goal, values_by_cut(aim.goal, curve, cuts.gains)
        assert values is not None
        with suppress(UnmetLimitError):
            allowed = within = cuts_within(limits, cuts, allowed)
        if measure.needs_amount and measure.kind == "labels":
            best = threshold_at(curve.score, int(np.where(allowed, values, -np.inf).argmax()))
        else:
            best = operating_threshold(measure, curve, PLUG_IN, allowed=allowed)

        finite = curve.score[np.isfinite(curve.score)][::-1]
        if finite.size == 0:
            raise ValueError("y_score has no finite value, so there is no axis of thresholds")
        # One step more at each end shows the rules that flag every row and none.
        reach = (finite[-1] / 50 - finite[0] / 50) or max(abs(finite[0]), 1) / 2
        thresholds = np.concatenate([[finite[0] - reach], finite, [finite[-1] + reach]])
        cut = np.searchsorted(-curve.score, -thresholds)
        display = cls(
            thresholds=thresholds,
            values=values[cut],
            measure=shown,
            best=Threshold(best, float(values[np.count_nonzero(curve.score > best)])),
            threshold=threshold,
            limits=limits,
            within=within[cut] if limits else None,
            name=name,
            pos_label=pos_label,
        )
        return display.plot(ax, curve_kwargs=curve_kwargs)

    @classmethod
    def _options_for(
        cls,
        estimator: Any,
        scores: Any,
        pos_label: Any,
        options: dict[str, Any],
        metadata: dict[str, Any],
    ) -> dict[str, Any]:
        """Draw what the model's cut makes best, and the cut if it is the usual one, 0 or ½."""
        usual = 0.0 if hasattr(estimator, "decision_function") else 0.5
        if (predicted := options.pop("y_pred")) is not None:
            agrees = (np.asarray(predicted) == pos_label) == (scores > usual)
            if np.all(agrees | (scores == usual)):
                options.setdefault("threshold", usual)
        if options["measure"] is None:
            options["measure"] = "f1"
        elif options["measure"] == fitted_attribute(estimator, "loss_"):
            defaults = fitted_attribute(estimator, "cut_defaults", STRUCTURAL)
            limits = as_constraints(options["constraints"])
            named = operating.named_limits(estimator)
            aim = aim_of(operating.binary_form(options["measure"]), defaults, len(scores), 1, named)
            if aim.share is None and not options["measure"].needs_amount:
                options |= {"measure": aim.goal}
                options["constraints"] = limits + named_constraints(aim.limits)
        return options | metadata

    def plot(
        self,
        ax: Axes | None = None,
        *,
        name: str | None = None,
        curve_kwargs: dict[str, Any] | None = None,
    ) -> Self:
        """Draw on ``ax``, or on a new figure; ``curve_kwargs`` go to the curve's line."""
        ax = self._start(ax)
        word = "best" if self.measure.operating_point().selected is None else "top k"
        facts = f"{word} {_number(self.best.value)} at {self.best.threshold:.3g}"
        label = base.named(self.name if name is None else name, facts)
        self.line_ = base.draw_curve(
            ax, self.thresholds, self.values, curve_kwargs, label=label, drawstyle="steps-post"
        )
        color = self.line_.get_color()
        at = np.clip(self.best.threshold, self.thresholds[0], self.thresholds[-1])
        ax.plot(at, self.best.value, "o", color=color, markeredgecolor="white", markersize=8)
        if self.within is not None:
            self._shade(ax, self.within)
        if self.threshold is not None:
            step = max(0, int(np.searchsorted(self.thresholds, self.threshold, "right")) - 1)
            label = f"in use: {_number(self.values[step])} at {self.threshold:.3g}"
            ax.axvline(self.threshold, color=color, linestyle="--", linewidth=1, label=label)
        ax.set(
            xlabel="Threshold on the score",
            ylabel=base.of_class(self.measure.full_name, self.pos_label),
        )
        # The curve and the vertical line cross every corner, so the legend gets room above them.
        n_entries = len(ax.legend(loc="upper left").get_texts())
        low, high = ax.dataLim.intervaly
        span = (high - low) or 1.0
        ax.set_ylim(low - 0.05 * span, high + (0.09 + 0.09 * n_entries) * span)
        return self

    def _shade(self, ax: Axes, within: Bools) -> None:
        edges = np.flatnonzero(np.diff(~within, prepend=False, append=False))
        start, stop = np.append(self.thresholds, self.thresholds[-1])[edges].reshape(-1, 2).T
        ax.broken_barh(
            np.column_stack([start, stop - start]).tolist(),
            (0, 1),
            transform=ax.get_xaxis_transform(),
            color="firebrick",
            alpha=0.08,
            linewidth=0,
            label=base.plain(f"not met: {' and '.join(map(str, self.limits))}"),
        )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"
