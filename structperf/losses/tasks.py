"""Which form of a measure serves two classes, K classes or L labels."""

from __future__ import annotations

from structperf.losses.base import Measure
from structperf.losses.labels import LabelPrecisionAtK, LabelRecallAtK
from structperf.losses.matrix import MatrixMeasure
from structperf.losses.table import ConfusionMeasure
from structperf.losses.top import PrecisionAtK, RecallAtK

_OF_LABELS: dict[type, type] = {PrecisionAtK: LabelPrecisionAtK, RecallAtK: LabelRecallAtK}

# What to suggest in place of a binary measure, where its average is not the usual choice.
_INSTEAD = {
    ("f1", "classes"): "f1_macro, f1_micro or f1_weighted",
    ("f1", "labels"): "f1_macro, f1_micro, f1_weighted or f1_samples",
    ("accuracy", "classes"): "f1_micro, which is accuracy for K classes, or balanced_accuracy",
    ("accuracy", "labels"): "hamming",
    ("error", "classes"): "hamming, which is the error rate for K classes, or cost_matrix",
    ("error", "labels"): "hamming",
    ("am", "classes"): "balanced_accuracy",
    ("g_mean", "classes"): "g_mean_macro",
    ("mcc", "classes"): "matthews_corrcoef",
    ("cost_sensitive", "classes"): "cost_matrix",
    ("jaccard", "classes"): "jaccard_macro",
    ("jaccard", "labels"): "jaccard_macro",
}
_TARGETS = {
    "binary": "two classes",
    "classes": "more than two classes",
    "labels": "a column for each of several labels",
}


def serves(measure: Measure, task: str) -> bool:
    """Say whether :func:`for_task` accepts the measure and the task."""
    return (
        task in measure.tasks
        or (task == "binary" and "classes" in measure.tasks)
        or (task == "labels" and type(measure) in _OF_LABELS)
    )


def for_task(measure: Measure, task: str) -> tuple[Measure, str]:
    """Return the form of a measure for a ``y`` of that kind, and the task to treat ``y`` as.

    On two classes ``balanced_accuracy`` gives ``am``, for instance. A measure that tells the
    classes apart, such as ``cost_matrix``, treats two as the task ``"classes"``. If the measure
    does not serve the task, the ``ValueError`` names one that does.
    """
    if not serves(measure, task):
        raise ValueError(_refusal(measure, task))
    if task == "binary" and task not in measure.tasks:
        return measure, "classes"
    if task == "labels" and type(measure) in _OF_LABELS:
        return _OF_LABELS[type(measure)](measure.params["k"]), task
    return measure.for_task(task) if isinstance(measure, MatrixMeasure) else measure, task


def _refusal(measure: Measure, task: str) -> str:
    name = measure.name
    if measure.tasks == ("labels",):
        return f"{name} needs an n × L indicator of labels, but y holds {_TARGETS[task]}"
    if "classes" in measure.tasks:
        return (
            f"{name} needs one class a row, but y holds {_TARGETS[task]}; use f1_macro or hamming"
        )
    if isinstance(measure, ConfusionMeasure):
        averaged = f"{name} with average='macro', 'micro' or 'weighted'"
        instead = _INSTEAD.get((name, task), f"{averaged}, or f1_macro")
    else:
        others = "balanced_accuracy" if task == "classes" else "precision_at_k"
        instead = f"f1_macro or {others}, or take one against the rest (y == label)"
    return f"{name} is for two classes, but y holds {_TARGETS[task]}; use {instead}"
