"""One figure of how a fitted classifier does on some rows."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure

from structperf._typing import Matrix
from structperf.metrics.inputs import is_table
from structperf.metrics.response import fitted_attribute
from structperf.plot.confusion import ConfusionMatrixDisplay
from structperf.plot.gains import GainsDisplay
from structperf.plot.precision_recall import PrecisionRecallDisplay
from structperf.plot.roc import RocDisplay
from structperf.plot.threshold import ThresholdDisplay


def overview(estimator: Any, X: Matrix, y: Matrix, **options: Any) -> Figure:
    """Return a figure of a classifier, with its own measure, limits and cut.

    Two classes get the ROC, precision-recall, threshold and gains curves. More classes, or labels,
    get the confusion matrix. ``options`` go to each display's ``from_estimator``. The figure is
    made without pyplot, so it needs no screen; write it with ``savefig``.
    """
    figure = Figure(figsize=(11.5, 8.6), layout="constrained")
    many = is_table(y) or len(getattr(estimator, "classes_", ())) > 2
    if many or fitted_attribute(estimator, "task_") == "classes":
        options = {key: value for key, value in options.items() if key not in ("measure", "name")}
        shown = ConfusionMatrixDisplay.from_estimator(
            estimator, X, y, ax=figure.subplots(), **options
        )
        figure.set_size_inches(shown.size())
        return figure
    displays: Any = RocDisplay, PrecisionRecallDisplay, ThresholdDisplay, GainsDisplay
    for display, ax in zip(displays, figure.subplots(2, 2).flat, strict=True):
        display.from_estimator(estimator, X, y, ax=ax, **{"name": None} | options)
    return figure
