"""A training file as a task, for ``fit`` and ``compare``."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structperf._typing import Array, Matrix
from structperf.data.labels import Classes, Labels
from structperf.data.source import Source
from structperf.data.training import Dataset, read_training_data
from structperf.io.errors import Notify, in_file, quote
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task, serves
from structperf.model.cells import ColumnIndex
from structperf.model.columns import Columns
from structperf.model.leakage import warn_of_leakage
from structperf.model.schema import Schema, SchemaWarning
from structperf.workflows import pairs
from structperf.workflows.labelled import target_of
from structperf.workflows.options import Roles, check_money, flag, refuse_unused

# The value in ``monotonic_cst`` of each option that gives a column a direction.
DIRECTIONS = {"increasing": 1, "decreasing": -1, "peak": "peak", "valley": "valley"}


@dataclass(frozen=True)
class TrainingFile:
    """A file to learn from, and what its columns are for. The target is the last by default."""

    source: Source
    roles: Roles = field(default_factory=dict)
    target: Sequence[str] = ()
    pos_label: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None


class TrainingSet(NamedTuple):
    """Training rows with their target: booleans, class codes, an indicator of labels, or grades."""

    data: Dataset
    y: Matrix
    labels: Labels | Classes | None
    ranks: bool = False
    real_targets: bool = False  # the grades are then each target's place in its query

    @property
    def keywords(self) -> dict[str, Array]:
        return self.data.keywords | ({} if self.data.qid is None else {"qid": self.data.qid})

    @property
    def target(self) -> Target:
        n_classes = len(self.labels.names) if isinstance(self.labels, Classes) else 2
        return target_of(self.y, self.keywords, n_classes)


def read_task(
    file: TrainingFile, measure: Measure, note: Notify, remote: bool = False
) -> TrainingSet:
    """Read the file, and say what is taken as the target and as the positive label."""
    check_money(file.roles, measure)
    with in_file(file.source.path):
        data = read_training_data(
            file.source,
            note,
            targets=file.target,
            qid=file.roles.get("qid"),
            ignore=file.ignore,
            categorical=file.categorical,
            text=file.text,
            special_values=file.special_values,
            roles={role: name for role, name in file.roles.items() if role != "qid"},
            remote=remote,
        )
        task = _many(data, measure, note) or _two_or_graded(data, measure, file.pos_label, note)
    if isinstance(task.labels, Classes):
        reason = f"is for two classes, but {measure.name} takes all alike"
        refuse_unused({"pos_label": file.pos_label}, reason)
    if data.qid is not None and measure.kind != "scores":
        note(f"{measure.name} is no measure of an order, so it is taken over all queries together")
    if task.ranks:
        weight = {"sample_weight": file.roles.get("sample_weight")}
        refuse_unused(weight, "is not for a ranker, which weighs all queries alike")
        if data.keywords.pop("sample_weight", None) is not None:
            note("warning: the rows' costs are not used, as a ranker weighs all queries alike")
    return task


def _many(data: Dataset, measure: Measure, note: Notify) -> TrainingSet | None:
    """Return the task of K classes or L labels, if the file and the measure make it one."""
    if measure.tasks == ("labels",) or (data.truth.has_several and serves(measure, "labels")):
        if data.truth.lines is None and not data.truth.has_several:
            raise ValueError(f"{measure.name} needs several labels: give --target for each column")
        labels = data.truth.choose_labels()
        note(f"{len(labels.names)} labels, of which a row may carry several")
        return TrainingSet(data, data.truth.indicator(labels, note), labels)
    if "classes" in measure.tasks:
        target = data.target
        if target.n_labels > 2 or for_task(measure, "binary")[1] == "classes":
            classes = target.choose_classes(note)
            return TrainingSet(data, target.codes(classes, note), classes)
    return None


def _two_or_graded(
    data: Dataset, measure: Measure, pos_label: str | None, note: Notify
) -> TrainingSet:
    target, has_queries = data.target, data.qid is not None
    orders = measure.kind == "scores" and not measure.needs_amount
    if pos_label is None and (has_queries or measure.graded):
        many = target.n_labels > 2
        if many and measure == pairs.AUC and not target.are_whole_grades():
            note("the targets are real numbers: a higher one is to come first in its query")
            return TrainingSet(data, pairs.levels(target.numbers(), data.qid), None, True, True)
        # A test file may have grades that a training file with only 0 and 1 lacks.
        if many or (has_queries and target.are_two_grades()):
            grades = target.grades()
            if not measure.graded:
                note("positive label: any grade above 0")
            return TrainingSet(data, grades, None, orders)
    advice = ""
    try:
        for_task(measure, "classes")
    except ValueError as refusal:  # which names a measure of more classes
        advice = f"; {refusal}"
    labels = target.choose_labels(pos_label, note, advice)
    return TrainingSet(data, target.positives(labels), labels, orders and has_queries)


def checked_columns(task: TrainingSet) -> Columns | None:
    """Return the features if they are in memory, and warn of any that gives the answer away."""
    if task.data.schema is None:
        return None
    columns = task.data.schema.read(task.data.X, check=False)
    warn_of_leakage(columns, task.target)
    return columns


def without_remarks_on_columns() -> AbstractContextManager[Any]:
    """Keep an estimator from repeating, under its features' names, what was said of the file."""
    return warnings.catch_warnings(action="ignore", category=SchemaWarning)


def by_column(
    options: Mapping[str, Any], schema: Schema | None, step: Any = None
) -> dict[str, Any]:
    """Return the options with the columns that they name as the estimator takes them.

    It takes the features of a fitted ``step``, whose numbers come first, or else the columns.
    An SVM-light file has no ``schema``.
    """
    parameters = {key: value for key, value in options.items() if key not in DIRECTIONS}
    if not options.keys() & {*DIRECTIONS, "required", "bins"}:
        return parameters
    if schema is None:
        names = numbers = step.feature_names
    else:
        names = schema.names
        numbers = [f.name for f in schema.fields if f.kind in ("number", "date")]
        numbers += [f.name for f in schema.fields if f.kind == "flag" and step is None]
    index, chosen = ColumnIndex(names), dict[str, str]()

    def key(name: str) -> str | int:
        name = names[index.find(name)]
        return name if step is None else numbers.index(name)

    for direction in DIRECTIONS:
        for given in options.get(direction, ()):
            if (name := names[index.find(given)]) not in numbers:
                raise ValueError(f"column {quote(name)} holds text, which has no direction")
            if chosen.setdefault(name, direction) != direction:
                both = f"{flag(chosen[name])} and {flag(direction)}"
                raise ValueError(f"column {quote(name)} is both {both}")
    if signs := {key(name): DIRECTIONS[direction] for name, direction in chosen.items()}:
        in_order = step and [signs.get(at, 0) for at in range(len(step.feature_names))]
        parameters["monotonic_cst"] = in_order or signs
    if "required" in options:
        parameters["required"] = list(map(key, options["required"]))
    if "bins" in options:
        parameters["bins"] = {key(name): cuts for name, cuts in options["bins"].items()}
    return parameters
