"""The rows that a measure is taken of, checked: of two classes, of K classes or of L labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure, parameters
from structperf.losses.target import Money
from structperf.losses.tasks import for_task
from structperf.metrics import inputs


class Predictions(NamedTuple):
    """Checked rows, as :meth:`Measure.score` takes them, and their query and group codes.

    ``classes`` is set where ``truth`` and ``output`` are places in that list.
    """

    truth: Matrix
    output: Matrix
    weight: Floats | None = None
    query: Indices | None = None
    group: Indices | None = None
    money: Money | None = None
    classes: list[Any] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.truth.shape[0])

    def take(self, rows: Array | slice) -> Predictions:
        """Return the sample of those rows."""
        columns: list[Any] = [None if column is None else column[rows] for column in self[:-1]]
        return Predictions._make([*columns, self.classes])

    def without_zero_weights(self) -> Predictions:
        """Return the sample of the rows that count."""
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))

    def score(self, measure: Measure) -> float:
        """Return the measure of all the rows as one list."""
        money: dict[str, Any] = {"money": self.money} if measure.needs_amount else {}
        return float(measure.score(self.truth, self.output, self.weight, **money))


def measure_and_columns(
    name: str | Measure, params: dict[str, Any], **columns: Any
) -> tuple[Measure, dict[str, Any]]:
    """Return the measure, and those of the keywords ``columns`` that are not its parameters.

    So ``cost=5`` is the parameter of ``profit``, and a cost for each row is a column.
    """
    columns = {key: value for key, value in columns.items() if value is not None}
    for key in parameters(name) if columns else ():
        if key in columns and not (key == "cost" and "amount" in columns and np.ndim(columns[key])):
            params = params | {key: columns.pop(key)}
    return get_measure(name, **params), columns


def check_sample(measure: Measure, y_true: Matrix, y: Matrix, **columns: Any) -> Predictions:
    """Return the one sample of :func:`check_samples`."""
    return check_samples(measure, y_true, [y], **columns)[1][0]


def check_samples(
    measure: Measure,
    y_true: Matrix,
    outputs: Sequence[Matrix],
    *,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> tuple[Measure, list[Predictions]]:
    """Return the form of the measure that suits ``y_true``, and a sample for each output.

    Rows of weight zero are dropped.
    """
    if measure.needs_amount and amount is None:
        raise ValueError(f"{measure.name} needs each row's amount: pass amount=")
    if not measure.needs_amount and not (amount is None and cost is None):
        raise ValueError(f"{measure.name} reads no amount or cost; value_at_k and profit do")
    if classes is not None and "classes" not in measure.tasks:
        raise ValueError(f"classes is for a measure of K classes, which {measure.name} is not")
    y_true, qid, groups, sample_weight, amount, cost, *outputs = gathered(
        y_true, qid, groups, sample_weight, amount, cost, *outputs
    )

    order = None
    if inputs.is_table(y_true):
        measure, truth, converted = _of_labels(measure, y_true, outputs, pos_label)
    else:
        labels = inputs.as_column("y_true", y_true)
        if classes is None and pos_label is None:
            classes = inputs.class_order(measure, y_true, *outputs)
            if measure.graded and inputs.category_order(y_true):
                labels = inputs.relevance(y_true)
        if "classes" in measure.tasks and not _is_binary(measure, labels, outputs, classes):
            order, (truth, *converted) = _of_classes(measure, labels, outputs, classes, pos_label)
        else:
            measure, truth, converted = _of_two(
                measure, labels, outputs, pos_label, qid is not None
            )

    n = truth.shape[0]
    shared = (
        _for_cutoff(measure, inputs.as_weights(sample_weight, n)),
        None if qid is None else inputs.query_codes(qid, n),
        None if groups is None else inputs.query_codes(groups, n, "groups"),
        None if amount is None else as_money(amount, cost, n),
    )
    return measure, [
        Predictions(truth, y, *shared, order).without_zero_weights() for y in converted
    ]


def _for_cutoff(measure: Measure, weight: Floats | None) -> Floats | None:
    """Raise small weights to a mean of 1, if the cut-off is a share that is rounded up."""
    is_share = isinstance(getattr(measure, "k", None), float) and not measure.needs_amount
    if weight is None or not is_share or (mean := weight[weight > 0].mean()) >= 1:
        return weight
    return np.ones(weight.size) if np.ptp(weight) == 0 else weight / mean


def _of_two(
    measure: Measure, labels: Array, outputs: list[Matrix], pos_label: Any, by_query: bool
) -> tuple[Measure, Array, list[Array]]:
    if "classes" in measure.tasks and pos_label is None:  # either may be the positive one
        pos_label = max(pd.unique(labels))
    measure = for_task(measure, "binary")[0]
    if by_query and pos_label is None and not measure.graded and inputs.holds_grades(labels):
        labels = inputs.relevance(labels) > 0
    if not measure.graded and inputs.is_multiclass(labels):
        for_task(measure, "classes")
    if measure.kind == "labels":
        masks = [inputs.label_masks(labels, y, pos_label) for y in outputs]
        return measure, masks[0][0], [predicted for _, predicted in masks]
    truth = (inputs.relevance if measure.graded else inputs.positive_mask)(labels, pos_label)
    convert = inputs.as_order_scores if measure.kind == "scores" else inputs.as_probabilities
    return measure, truth, [convert(y, labels.size) for y in outputs]


def _is_binary(measure: Measure, labels: Array, outputs: list[Matrix], classes: Any) -> bool:
    """Say whether a measure of K classes has a binary form, and there are just two here."""
    if "binary" not in measure.tasks or classes is not None or inputs.is_multiclass(labels):
        return False
    pair = set(pd.unique(labels).tolist())
    return len(pair) == 2 and all(
        not inputs.is_table(y)
        and ((found := pd.unique(inputs.as_column("y", y))).dtype == bool or pair >= set(found))
        for y in outputs
    )


def _of_classes(
    measure: Any, labels: Array, outputs: list[Matrix], classes: Any, pos_label: Any
) -> tuple[list[Any], list[Indices]]:
    order, codes = inputs.class_codes(labels, outputs, classes)
    if pos_label is not None and len(order) > 2:
        raise ValueError(f"pos_label is for two classes, but there are {len(order)}")
    wanted = getattr(measure, "n_classes", None) or len(order)
    if wanted == len(order):
        return order, codes
    if classes is None and order[0] == 0 and set(order) <= set(range(wanted)):
        return inputs.class_codes(labels, outputs, np.arange(wanted))
    advice = "; list them all in classes=" if classes is None and len(order) < wanted else ""
    raise ValueError(f"{measure.name} is for {wanted} classes, but there are {len(order)}{advice}")


def _of_labels(
    measure: Measure, y_true: Matrix, outputs: list[Matrix], pos_label: Any
) -> tuple[Measure, Matrix, list[Matrix]]:
    measure = for_task(measure, "labels")[0]
    if pos_label not in (None, 1):
        raise ValueError(f"an indicator of labels marks them with 1, got pos_label={pos_label!r}")
    truth = inputs.as_indicator("y_true", y_true)
    convert = inputs.as_indicator if measure.kind == "labels" else inputs.as_table
    names = inputs.names_of(y_true)
    outputs = [inputs.in_column_order(y, names) for y in outputs]
    return measure, truth, [convert("y", y, truth.shape) for y in outputs]
