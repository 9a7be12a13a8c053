"""The figures of ``--plot``. They are drawn without pyplot, so no display is needed."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from structperf import metrics
from structperf._typing import Array, Floats, Matrix
from structperf.cli.common import check_output
from structperf.cli.scoring import Judged, limits_of
from structperf.constraints import Constraint
from structperf.io.atomic import write_atomically
from structperf.io.errors import FileError
from structperf.losses.base import Measure
from structperf.store.file_model import FileModel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MAX_CUTOFF = 20


def check_path(path: str, *inputs: str) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise FileError(f"{path}: the name of a plot must end in {', '.join(_SUFFIXES)}")
    check_output(path, *inputs)


def save(figure: Figure, path: str) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=130)
    write_atomically(path, picture.getvalue())


def comparison(table: pd.DataFrame) -> Figure:
    from structperf.plot import ComparisonDisplay

    figure = _figure(7, 1.2 + 0.45 * len(table))
    ComparisonDisplay.from_results(table, ax=figure.subplots())
    return figure


def evaluation(
    model: FileModel, measure: Measure, X: Matrix, judged: Judged, limits: Sequence[Constraint]
) -> Figure:
    """Draw a classifier with its own measure, limits and cut; for a ranker, the top's quality."""
    from structperf.plot import ConfusionMatrixDisplay, overview

    predictions, y, qid, keywords = judged
    if model.ranks:
        figure = _figure(6.4, 4.4)
        _draw_cutoffs(figure.subplots(), y, predictions.scores, qid)
    elif model.has_many:
        assert predictions.decided is not None
        figure, names = _figure(7, 6), model.written_labels
        if not model.has_several:  # all classes that training did not have count as one
            y = np.minimum(y, len(names))
            names = np.array([*names, "(new)"])[np.union1d(y, predictions.decided)].tolist()
        shown = ConfusionMatrixDisplay.from_predictions(
            y,
            predictions.decided,
            names=names,
            sample_weight=keywords.get("sample_weight"),
            ax=figure.subplots(),
        )
        figure.set_size_inches(shown.size())
    else:
        options: dict[str, Any] = dict(model.as_fitted(keywords))
        if not measure.graded and measure.kind != "probabilities":
            options["measure"] = measure
        if limits:
            options["constraints"] = [*limits_of(model), *limits]
        truth = np.where(y > 0, model.positive_column, 1 - model.positive_column)
        figure = overview(model.estimator, X, model.estimator.classes_[truth], **options)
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
