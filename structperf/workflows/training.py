"""A training file as a task, for ``fit`` and ``compare``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structperf._typing import Array, Matrix
from structperf.data.dataset import Dataset, read_training_data
from structperf.data.labels import Classes, Labels
from structperf.data.preprocessing import SparsePreprocessing, TablePreprocessing
from structperf.data.source import Source
from structperf.io.errors import Report, in_file, quote
from structperf.losses.base import Measure
from structperf.losses.tasks import for_task, serves
from structperf.model.cells import ColumnIndex
from structperf.workflows import pairs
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
    special_values: Sequence[tuple[str, list[float]]] = ()  # with no name, for every column


class Task(NamedTuple):
    """Training rows with their target: booleans, class codes, an indicator of labels, or grades."""

    data: Dataset
    y: Matrix
    labels: Labels | Classes | None
    ranks: bool = False
    real_targets: bool = False  # the grades are then each target's place in its query

    @property
    def keywords(self) -> dict[str, Array]:
        return self.data.keywords | ({} if self.data.qid is None else {"qid": self.data.qid})


def read_task(file: TrainingFile, measure: Measure, note: Report, remote: bool = False) -> Task:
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
            roles={role: name for role, name in file.roles.items() if role != "qid"},
            remote=remote,
        )
        task = _many(data, measure, note) or _two_or_graded(data, measure, file.pos_label, note)
    if isinstance(task.labels, Classes):
        reason = f"is for two classes, but {measure.name} takes all alike"
        refuse_unused({"pos_label": file.pos_label}, reason)
    if data.qid is not None and not task.ranks:
        note(f"{measure.name} is no measure of an order, so it is taken over all queries together")
    if task.ranks:
        weight = {"sample_weight": file.roles.get("sample_weight")}
        refuse_unused(weight, "is not for a ranker, which weighs all queries alike")
        if data.keywords.pop("sample_weight", None) is not None:
            note("warning: the rows' costs are not used, as a ranker weighs all queries alike")
    return task


def _many(data: Dataset, measure: Measure, note: Report) -> Task | None:
    """Return the task of K classes or L labels, if the file and the measure make it one."""
    if measure.tasks == ("labels",) or (data.truth.has_several and serves(measure, "labels")):
        if data.schema and not data.truth.has_several:
            raise ValueError(f"{measure.name} needs several labels: give --target for each column")
        labels = data.truth.choose_labels()
        note(f"{len(labels.names)} labels, of which a row may carry several")
        return Task(data, data.truth.indicator(labels, note), labels)
    if "classes" in measure.tasks:
        target = data.target
        if target.n_labels > 2 or for_task(measure, "binary")[1] == "classes":
            classes = target.choose_classes(note)
            return Task(data, target.codes(classes, note), classes)
    return None


def _two_or_graded(data: Dataset, measure: Measure, pos_label: str | None, note: Report) -> Task:
    target, has_queries = data.target, data.qid is not None
    orders = measure.kind == "scores"
    if pos_label is None and (has_queries or measure.graded):
        many = target.n_labels > 2
        if many and measure == pairs.AUC and not target.are_whole_grades():
            note("the targets are real numbers: a higher one is to come first in its query")
            return Task(data, pairs.levels(target.numbers(), data.qid), None, True, True)
        # A test file may have grades that a training file with only 0 and 1 lacks.
        if many or (has_queries and target.are_two_grades()):
            grades = target.grades()
            if not measure.graded:
                note("positive label: any grade above 0")
            return Task(data, grades, None, orders)
    advice = ""
    try:
        for_task(measure, "classes")
    except ValueError as refusal:  # which names a measure of more classes
        advice = f"; {refusal}"
    labels = target.choose_labels(pos_label, note, advice)
    return Task(data, target.positives(labels), labels, orders and has_queries)


def with_columns(
    options: Mapping[str, Any], preprocessing: TablePreprocessing | SparsePreprocessing
) -> dict[str, Any]:
    """Return the options with the directions as ``monotonic_cst``, one for each feature."""
    parameters = {key: value for key, value in options.items() if key not in DIRECTIONS}
    names = columns = preprocessing.feature_names
    n_numbers = len(names)
    if isinstance(preprocessing, TablePreprocessing):  # whose numbers come first
        columns, n_numbers = preprocessing.columns, len(preprocessing.numbers)
    index, chosen = ColumnIndex(columns), dict[int, str]()
    for direction in DIRECTIONS:
        for name in options.get(direction, ()):
            if (at := index.find(name)) >= n_numbers:
                raise ValueError(f"column {quote(name)} holds text, which has no direction")
            if chosen.setdefault(at, direction) != direction:
                both = f"{flag(chosen[at])} and {flag(direction)}"
                raise ValueError(f"column {quote(name)} is both {both}")
    if chosen:
        parameters["monotonic_cst"] = [
            DIRECTIONS.get(chosen.get(at, ""), 0) for at in range(len(names))
        ]
    return parameters
