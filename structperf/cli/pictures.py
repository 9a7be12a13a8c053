"""The figures of ``--plot``. They are drawn without pyplot, so no display is needed."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from structperf import metrics
from structperf._typing import Array, Floats
from structperf.constraints import Constraint
from structperf.data.model_rows import written_labels
from structperf.data.roles import GROUP
from structperf.io.atomic import write_atomically
from structperf.losses.base import Measure
from structperf.model.model import Model
from structperf.workflows.evaluate import measure_of
from structperf.workflows.labelled import Labelled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from structperf.workflows.score import Scores
    from structperf.workflows.threshold import ThresholdResult

_MAX_CUTOFF = 20


def save(figure: Figure, path: str) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=130)
    write_atomically(path, picture.getvalue())


def comparison(table: pd.DataFrame) -> Figure:
    from structperf.plot import ComparisonDisplay

    figure = _figure(7, 4.4 if "conditions" in table else 1.2 + 0.45 * len(table))
    ComparisonDisplay.from_results(table, ax=figure.subplots())
    return figure


def evaluation(
    model: Model, measure: Measure, rows: Labelled, limits: Sequence[Constraint]
) -> Figure:
    """Draw a classifier with its own measure, limits and cut; for a ranker, the top's quality."""
    from structperf import plot

    y, weight = rows.y, {"sample_weight": rows.keywords.get("sample_weight")}
    if rows.decided is None:
        figure = _figure(6.4, 4.4)
        _draw_cutoffs(figure.subplots(), y, rows.scores, rows.keywords.get("qid"))
        return figure
    if rows.scores.ndim > 1:
        figure, names = _figure(7, 6), written_labels(model)
        if model.task == "classes":  # all classes that training did not have count as one
            y = np.minimum(y, len(names))
            names = np.array([*names, "(new)"])[np.union1d(y, rows.decided)].tolist()
        draw = plot.ConfusionMatrixDisplay.from_predictions
        figure.set_size_inches(
            draw(y, rows.decided, names=names, ax=figure.subplots(), **weight).size()
        )
        return figure
    if measure.graded or measure.kind == "probabilities":
        measure = measure_of(model)
    needed = ("amount", "cost", GROUP) if measure.needs_amount else (GROUP,)
    beside: dict[str, Any] = {key: rows.keywords.get(key) for key in needed}
    limits = [c for c in limits if beside[GROUP] is not None or not c.needs_groups]
    shared: dict[str, Any] = weight | {"measure": measure, "constraints": limits}
    figure, scored = _figure(11.5, 8.6), (y > 0, rows.scores)
    roc, precision, cuts, gains = figure.subplots(2, 2).flat
    plot.RocDisplay.from_predictions(*scored, y_pred=rows.decided, ax=roc, **shared)
    plot.PrecisionRecallDisplay.from_predictions(
        *scored, y_pred=rows.decided, ax=precision, **shared
    )
    amount = rows.keywords.get("amount")
    plot.GainsDisplay.from_predictions(
        *scored, y_pred=rows.decided, amount=amount, ax=gains, **shared
    )
    cut = 0.0 if model.reported == "margin" else vars(model.rule)["cut"]
    if measure.kind == "probabilities":
        del shared["measure"]
    at = None if np.ndim(cut) else float(cut)
    plot.ThresholdDisplay.from_predictions(*scored, threshold=at, ax=cuts, **(shared | beside))
    return figure


def terms(model: Model, shown: Sequence[Any] | None, label: Any) -> Figure:
    from matplotlib.figure import Figure

    from structperf.plot import ShapeDisplay

    return (
        ShapeDisplay(model, shown, target=label).plot(figure=Figure(layout="constrained")).figure_
    )


def systems(measure: Measure, found: Scores) -> Figure:
    """Draw each system's confusion matrix, or the curves of all."""
    from structperf import plot
    from structperf.plot.base import plain

    assert found.rows is not None
    y, outputs, keywords, classes = found.rows
    n_panels = len(outputs) if classes else 3
    figure = _figure(5.2 * n_panels, 4.8)
    axes = figure.subplots(1, n_panels, squeeze=False)[0]
    for at, (name, values) in enumerate(zip(found.names, outputs, strict=True)):
        options = {"sample_weight": keywords.get("sample_weight")}
        if classes:
            options["names"] = [classes[int(code)] for code in np.union1d(y, values)]
            plot.ConfusionMatrixDisplay.from_predictions(y, values, ax=axes[at], **options)
            axes[at].set_title(plain(name))
            continue
        options |= {"name": name, "measure": measure}
        plot.RocDisplay.from_predictions(y > 0, values, ax=axes[0], **options)
        plot.PrecisionRecallDisplay.from_predictions(y > 0, values, ax=axes[1], **options)
        gains: dict[str, Any] = options | {"amount": keywords.get("amount")}
        plot.GainsDisplay.from_predictions(y > 0, values, ax=axes[2], **gains)
    return figure


def threshold(found: ThresholdResult) -> Figure:
    from structperf.plot import ThresholdDisplay

    figure, rows = _figure(7, 4.8), found.rows
    beside: dict[str, Any] = {k: v for k, v in rows.keywords.items() if k not in ("groups", "time")}
    ThresholdDisplay.from_predictions(
        rows.y,
        rows.scores,
        measure=found.values[0][0],
        threshold=found.thresholds[None],
        constraints=[check.constraint for check in found.checks],
        ax=figure.subplots(),
        **beside,
    )
    return figure


def _figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _draw_cutoffs(ax: Axes, y: Array, scores: Floats, qid: Array | None) -> None:
    """Scores of different queries share no scale, so a pooled ROC curve would mislead."""
    cutoffs = range(1, min(_MAX_CUTOFF, y.size) + 1)
    for name, label, truth in [("ndcg", "NDCG", y), ("precision_at_k", "Precision", y > 0)]:
        values = [metrics.score(name, truth, scores, qid=qid, k=k) for k in cutoffs]
        ax.plot(cutoffs, values, marker="o", markersize=4, label=f"{label}@k")
    ax.set(xlabel="k", ylim=(0, 1.02), xticks=np.unique([1, *cutoffs[4::5]]))
    ax.set_ylabel("Value" if qid is None else "Mean over queries")
    ax.grid(visible=True, color="0.92")
    ax.legend()
