"""The report's pictures. They are drawn without pyplot, so no display is needed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from structperf import plot
from structperf._typing import Floats
from structperf.decisions.rules import Threshold
from structperf.losses.curve import count_curve
from structperf.plot import base, operating
from structperf.workflows.report.page import Picture, percent
from structperf.workflows.report.review import Review
from structperf.workflows.report.slices import Slices, critical_value

_INCHES = (4.9, 3.7)
_SHOWN_PERIODS = 12


def _axes(height: float = _INCHES[1]) -> Axes:
    ax = Figure(figsize=(_INCHES[0], height), layout="constrained").add_subplot()
    ax.grid(visible=True, color="0.92")
    ax.set_axisbelow(True)
    return ax


def _picture(ax: Any, description: str, caption: str, **legend: Any) -> Picture:
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small", **legend)
    return Picture.of(ax.figure, description, caption)


def _curve(review: Review, display: Any, **options: Any) -> Axes:
    rows, ax = review.rows, _axes()
    if rows.decided is not None:
        limits = [limit for limit in review.limits if not limit.needs_groups]
        options |= {"y_pred": rows.decided > 0, "constraints": limits}
    if not review.measure.graded and review.measure.kind != "probabilities":
        options["measure"] = review.measure
    display.from_predictions(
        review.is_of(), rows.scores, sample_weight=review.weight, ax=ax, **options
    )
    return ax


def gains(review: Review) -> Picture:
    amount = review.rows.keywords.get("amount") if review.measure.needs_amount else None
    ax = _curve(review, plot.GainsDisplay, amount=amount)
    caption = "Gains: what is found by going through the rows from the highest score down."
    return _picture(ax, "The gains curve", caption, loc="lower right")


def roc(review: Review) -> Picture:
    caption = (
        f"ROC: the share of the {review.positive} rows found, against that of the others flagged."
    )
    return _picture(_curve(review, plot.RocDisplay), "The ROC curve", caption, loc="lower right")


def confusion(review: Review) -> Picture:
    y, decided, names = review.rows.y, review.rows.decided, review.labels
    options: dict[str, Any] = {"sample_weight": review.weight, "ax": _axes()}
    if review.model.task == "classes":  # all classes that training did not have count as one
        y = np.minimum(y, len(names))
        names = [*names, "(new)"][: max(y.max() + 1, len(names))]
        options["classes"] = np.arange(len(names))
    shown = plot.ConfusionMatrixDisplay.from_predictions(y, decided, names=names, **options)
    shown.figure_.set_size_inches(shown.size())
    return Picture.of(
        shown.figure_, "The confusion matrix", "How each class or label was predicted."
    )


def _cut_probability(review: Review) -> float:
    """Return the probability at the cut or, if it has many, that above which as many rows lie."""
    rule, p = review.model.rule, review.probabilities
    if p is None or not isinstance(rule, Threshold):
        return math.nan
    if not rule.needs:
        cut = np.full((1, 1), rule.cut)
        found = float((cut if rule.probabilities else review.model.probabilities(cut))[0, 0])
    else:
        share = review.whole.mean(np.asarray(review.rows.decided) * 1.0).value[0]
        weight = review.whole.weight
        found = float(np.quantile(p, max(1 - share, 0), weights=weight, method="inverted_cdf"))
    return found if 0 < found < 1 else math.nan


def calibration(review: Review, slices: Slices, p: Floats, y: Floats, what: str) -> Picture:
    ax, z = _axes(), critical_value(review.bootstrap.confidence)
    predicted, observed = slices.mean(p).value, slices.mean(y).value
    reach = z * slices.calibration_gap(y, p).error
    reach = np.minimum(reach, [observed, 1 - observed])
    top = min(1.0, 1.1 * max(predicted.max(), (observed + reach[1]).max())) or 1.0
    base.draw_guide(ax, [0, top], [0, top], "exactly right")
    ax.errorbar(predicted, observed, reach, fmt="o-", ms=4, lw=1.2, label="ranges of like size")
    if review.model.task == "binary" and math.isfinite(cut := _cut_probability(review)):
        ax.axvline(cut, color="black", linestyle=":", label=f"in use: a cut at {percent(cut)}")
    ax.set(xlabel="Predicted probability", ylabel="Observed rate")
    for line in (ax.xaxis, ax.yaxis):
        line.set_major_formatter(PercentFormatter(1))
    caption = f"Calibration: the share of the rows that are {what}, with {review.level} intervals."
    return _picture(ax, "The calibration curve", caption, loc="upper left")


def net_benefit(review: Review) -> Picture:
    """Draw the decision curve: TP/n − FP/n × t / (1 − t), over the threshold probability t."""
    ax, y, whole = _axes(), review.is_of(), review.whole
    flagged, cut = np.asarray(review.rows.decided) > 0, _cut_probability(review)
    rate, tp, fp = (whole.mean(x * 1.0).value[0] for x in (y, y & flagged, ~y & flagged))
    precision = tp / (tp + fp) if tp + fp else 0.0
    t = np.linspace(0, np.clip(np.nanmax([1.5 * cut, 2 * rate, precision]), 0.01, 0.95), 200)
    odds = t / (1 - t)
    ax.axhline(0, label="flag none", **base.GUIDE)
    ax.plot(t, rate - (1 - rate) * odds, color="0.45", linewidth=1, label="flag all")
    ax.plot(t, tp - fp * odds, color="C1", linewidth=1.2, label="the model's decisions")
    if review.probabilities is not None:
        scores, *counts = count_curve(y, review.probabilities, whole.weight)
        n_above = np.searchsorted(-scores, -t)
        hits, alarms = (np.append(0, count)[n_above] / whole.weight.sum() for count in counts)
        ax.plot(t, hits - alarms * odds, color="C0", label="flag above the threshold")
        if cut < t[-1]:
            benefit = tp - fp * cut / (1 - cut)
            operating.draw_point(ax, cut, benefit, "C1", f"a cut at {percent(cut)}")
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, t[-1]))
    ax.set_ylim(-0.2 * rate or -0.01, 1.3 * rate or 0.01)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    caption = (
        "Net benefit: true alarms less false ones, for each row, for someone who would act from "
        "that probability on. The model helps where it lies above “flag all” and “flag none”."
    )
    return _picture(ax, "The decision curve", caption, loc="upper right")


def term(review: Review, shown: Sequence[Any], output: int) -> Picture:
    """Draw one table, or some slopes."""
    labels, figure = review.model.labels, Figure()
    target = (
        labels.tolist()[output] if labels is not None and review.model.intercept.size > 1 else None
    )
    options: dict[str, Any] = {"X": review.batch, "level": review.bootstrap.confidence}
    display = plot.ShapeDisplay(review.model, shown, target=target, **options).plot(figure=figure)
    if len(shown) == 1 and hasattr(shown[0], "axes"):
        display.axes_[0].set_title("")  # the page has it
        figure.set_size_inches(_INCHES[0], 3.0)
        return Picture.of(figure, f"What {shown[0].name} adds to the score")
    figure.set_figwidth(_INCHES[0])
    return Picture.of(figure, "What each column adds to the score")


def by_slice(
    names: Sequence[str], series: dict[str, tuple[Floats, Any]], what: str, in_order: bool
) -> Picture:
    """Draw some values of each period or group. Each may have the two ends of its interval."""
    ax, places = _axes(3.0), np.arange(len(names))
    for at, (label, (values, ends)) in enumerate(series.items()):
        reach = None if ends is None else np.abs(np.asarray(ends) - values)
        style = "o" + "-" * in_order
        shift = 0.1 * at * (not in_order)
        ax.errorbar(places + shift, values, reach, fmt=style, ms=4, lw=1.2, label=base.plain(label))
    step = math.ceil(len(names) / _SHOWN_PERIODS)
    ticks = [base.plain(base.shortened(name, 16)) for name in names[::step]]
    slant: Any = {"rotation": 40, "ha": "right"} if sum(map(len, ticks)) > 40 else {}
    ax.set_xticks(places[::step], ticks, fontsize="small", **slant)
    ax.set_xlim(-0.5, len(names) - 0.5)
    if len(series) > 1:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylim(bottom=0)
        return _picture(ax, what, what)
    ax.set_ylabel(base.plain(base.shortened(next(iter(series)), 32)))
    figure: Any = ax.figure
    return Picture.of(figure, what, what)
