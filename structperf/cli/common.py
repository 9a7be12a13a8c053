"""From the parsed options to the data, the model and the output files of a command."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Any, NamedTuple

from structperf._typing import Array
from structperf.cli import pairs
from structperf.cli.output import note
from structperf.io.atomic import check_writable
from structperf.io.errors import FileError, in_file
from structperf.io.models.file_model import FileModel
from structperf.io.models.store import load
from structperf.io.tables.dataset import Dataset, read_training_data
from structperf.io.tables.labels import Labels
from structperf.io.tables.source import Source
from structperf.losses.base import Measure
from structperf.solvers.registry import get_solver

_FLAGS = {
    "C": ("--C", ("structural", "plug-in", "weighted")),
    "surrogate": ("--surrogate", ("structural", "weighted")),
    "solver": ("--solver", ("structural",)),
    "tol": ("--tol", ("structural",)),
    "max_time": ("--time-limit", ("structural",)),
    "max_fpr": ("--max-fpr", ("plug-in",)),
    "min_recall": ("--min-recall", ("plug-in",)),
    "min_precision": ("--min-precision", ("plug-in",)),
}


class Task(NamedTuple):
    """A training file, with its target as booleans or, where ``labels`` is None, as grades."""

    data: Dataset
    y: Array
    labels: Labels | None
    ranks: bool
    real_targets: bool = False  # the grades are then each target's place in its query


def source_of(args: Namespace) -> Source:
    written = (args.separator, args.decimal, args.header, args.encoding, args.quoting)
    return Source(args.data, args.format, *written)


def read_task(args: Namespace, measure: Measure) -> Task:
    """Read DATA, and say what is taken as the target and as the positive label."""
    with in_file(args.data):
        data = read_training_data(
            source_of(args),
            note,
            target=args.target,
            qid=args.qid,
            ignore=args.ignore,
            categorical=args.categorical,
            remote=getattr(args, "scheduler", None) is not None,
        )
        target, has_queries = data.target, data.qid is not None
        graded = has_queries or measure.graded
        labels = None
        y: Array
        # A test file may have grades that a training file with only 0 and 1 lacks.
        as_grades = target.n_labels > 2 or (has_queries and target.are_two_grades())
        many = has_queries and target.n_labels > 2 and args.pos_label is None
        if many and measure == pairs.AUC and not target.are_whole_grades():
            note("the targets are real numbers: a higher one is to come first in its query")
            return Task(data, pairs.levels(target.numbers(), data.qid), None, True, True)
        if graded and as_grades and args.pos_label is None:
            y = target.grades()
            if not measure.graded:
                note("positive label: any grade above 0")
        else:
            labels = target.choose_labels(args.pos_label, note)
            y = target.positives(labels)
    if has_queries and measure.kind != "scores":
        note(f"{measure.name} is no measure of an order, so it is taken over all queries together")
    return Task(data, y, labels, measure.kind == "scores" and (has_queries or labels is None))


def given_options(args: Namespace, method: str) -> dict[str, Any]:
    """Return the estimator's parameters that were given as flags; all must suit the method."""
    options = {name: getattr(args, name, None) for name in _FLAGS}
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        flag, methods = _FLAGS[name]
        if method not in methods:
            raise ValueError(f"{flag} is for --method {' or '.join(methods)}, not {method}")
    if "solver" in options:
        get_solver(args.solver)
    return options


def load_file_model(args: Namespace) -> FileModel:
    model = load(args.model)
    if not isinstance(model, FileModel):
        raise FileError(
            f"{args.model}: this {type(model).__name__} was saved from Python and does not say how "
            "to read a file; use it through structperf.load, or train with structperf fit"
        )
    return model


def check_output(path: str, *inputs: str) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is an input."""
    for name in inputs:
        if os.path.exists(path) and os.path.exists(name) and os.path.samefile(path, name):
            raise FileError(f"{path}: this is also the input {name}; choose another name")
    check_writable(path)
