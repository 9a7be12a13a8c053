"""The one reader of the ``y`` that something is fitted to: classes, labels or grades."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from structperf._typing import Array, Matrix
from structperf.losses.base import Measure
from structperf.losses.tasks import for_task, serves
from structperf.metrics import inputs


class Truth(NamedTuple):
    """``y`` as a ``Target`` holds it, and what it stands for.

    Attributes
    ----------
    measure : Measure
        The measure's form for this task.
    task : {"binary", "classes", "labels"}
        Grades are "binary", with floats for ``y`` and no classes.
    classes : ndarray
        The classes, or the places of the labels.
    positive
        The positive class of a binary task.
    names : tuple of str, optional
        The names of the labels' columns, if they have any.
    """

    measure: Measure
    task: str
    y: Matrix
    classes: Array
    positive: Any = None
    names: tuple[str, ...] | None = None

    @property
    def n_classes(self) -> int:
        return self.classes.size if self.task == "classes" else 2


def read_truth(
    measure: Measure,
    y: Matrix,
    *,
    pos_label: Any = None,
    known: ArrayLike | None = None,
    graded: bool = False,
) -> Truth:
    """Check ``y``, and find the task that it and the measure make.

    Classes are sorted, and of two the last is positive unless ``pos_label`` says otherwise. Ordered
    categories keep their order if the measure reads it. ``known`` are the classes of a fitted
    model, of which ``y`` may lack some. With ``graded``, numbers from 0 are grades of relevance.
    """
    if inputs.is_table(y):
        _refuse_pos_label(pos_label)
        table = inputs.as_indicator("y", y)
        form = for_task(measure, "labels")[0]
        return Truth(form, "labels", table, np.arange(table.shape[1]), None, inputs.names_of(y))

    labels = inputs.as_column("y", y)
    if len({isinstance(value, str) for value in (labels if labels.dtype == object else ())}) > 1:
        raise ValueError("Unknown label type: y mixes text and numbers")
    classes, codes = np.unique(labels, return_inverse=True)
    may_be_grades = graded and pos_label is None and "classes" not in measure.tasks
    if may_be_grades and classes.size > 1 and classes.tolist() != [0, 1]:
        order = inputs.category_order(y)
        if order is not None or inputs.holds_grades(labels):
            form = for_task(measure, "binary")[0]
            return Truth(form, "binary", inputs.relevance(y), classes[:0])

    found, order = classes.tolist(), inputs.class_order(measure, y)
    if known is not None and len(order := np.asarray(known).tolist()) > 2 and {*found} <= {*order}:
        classes = np.asarray(known)
    elif known is None and order is not None and len(found) > 2:
        classes = classes[[found.index(value) for value in order if value in found]]
    if (listed := classes.tolist()) != found:
        codes = np.array([listed.index(value) for value in found])[codes]
    if len(listed) < 2:
        raise ValueError(f"y has only one class, {listed}; two classes are needed")
    if len(listed) > 2 and any(isinstance(value, float) and value % 1 for value in listed):
        raise ValueError(
            "Unknown label type: continuous. y must hold classes, but holds fractions such as "
            f"{next(value for value in listed if value % 1):g}"
        )

    form, task = _form(measure, len(listed))
    if len(listed) > 2:
        _refuse_pos_label(pos_label)
        return Truth(form, task, codes, classes)
    if pos_label is not None and pos_label not in listed:
        advice = f"; {RECODED}" if listed == [0, 1] else ""
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes {listed}{advice}")
    place = 1 if pos_label is None else listed.index(pos_label)
    return Truth(form, task, codes == place if task == "binary" else codes, classes, classes[place])


RECODED = (
    "cross_val_predict, calibration, bagging, stacking and voting recode y to 0 and 1 before fit, "
    "so inside them leave pos_label out and pass y == label as y"
)


def _form(measure: Measure, n_classes: int) -> tuple[Measure, str]:
    try:
        form, task = for_task(measure, "classes" if n_classes > 2 else "binary")
    except ValueError as error:
        if n_classes <= 2 or not serves(measure, "binary"):
            raise
        raise ValueError(
            f"Only binary classification is supported here, not {n_classes} classes: {error}"
        ) from None
    wanted = getattr(form, "n_classes", None)
    if wanted not in (None, n_classes):
        raise ValueError(f"{measure.name} is for {wanted} classes, but y has {n_classes}")
    return form, task


def _refuse_pos_label(pos_label: Any) -> None:
    if pos_label is not None:
        raise ValueError(
            f"pos_label={pos_label!r} is for two classes; with more, or with labels, leave it out, "
            "or pass y == label for one against the rest"
        )
