"""From the options of ``fit`` and ``compare`` to the rows to learn from and the parameters."""

from __future__ import annotations

from argparse import Namespace
from typing import Any, NamedTuple

from structperf._typing import Matrix
from structperf.cli import common, limits, pairs
from structperf.cli.output import note
from structperf.data.cells import ColumnIndex
from structperf.data.dataset import Dataset, read_training_data
from structperf.data.labels import Classes, Labels
from structperf.data.preprocessing import SparsePreprocessing, TablePreprocessing
from structperf.decisions.limits import named_constraints
from structperf.io.errors import in_file, quote
from structperf.losses.base import Measure
from structperf.losses.tasks import for_task, serves
from structperf.solvers.registry import get_solver

_TRAINED = ("structural", "additive")
_LIMITED = (*_TRAINED, "plug-in")
# Each option that only some methods take.
_METHODS_OF = {
    "surrogate": (*_TRAINED, "weighted"),
    "l1_ratio": ("structural",),
    "interactions": ("additive",),
    "per_group": ("plug-in",),
    **dict.fromkeys(("solver", "tol", "max_time", "max_features"), _TRAINED),
    **dict.fromkeys(("increasing", "decreasing"), _TRAINED),
    **dict.fromkeys(("at_least", "at_most", "parity"), _LIMITED),
    **dict.fromkeys(("max_fpr", "min_recall", "min_precision"), _LIMITED),
}
_PARAMETERS = ("C", "surrogate", "solver", "tol", "max_time", "l1_ratio", "max_features")


class Task(NamedTuple):
    """A training file with its target: booleans, class codes, an indicator of labels, or grades."""

    data: Dataset
    y: Matrix
    labels: Labels | Classes | None
    ranks: bool = False
    real_targets: bool = False  # the grades are then each target's place in its query


def read_task(args: Namespace, measure: Measure) -> Task:
    """Read DATA, and say what is taken as the target and as the positive label."""
    common.check_money(args, measure)
    with in_file(args.data):
        data = read_training_data(
            common.source_of(args),
            note,
            targets=args.target,
            qid=args.qid,
            ignore=args.ignore,
            categorical=args.categorical,
            roles=common.roles_of(args),
            remote=getattr(args, "scheduler", None) is not None,
        )
        task = _many(data, measure) or _two_or_graded(data, measure, args.pos_label)
    if isinstance(task.labels, Classes) and args.pos_label is not None:
        raise ValueError(f"--pos-label is for two classes, but {measure.name} takes all alike")
    if data.qid is not None and not task.ranks:
        note(f"{measure.name} is no measure of an order, so it is taken over all queries together")
    if task.ranks and data.keywords.pop("sample_weight", None) is not None:
        note("warning: the rows' weights are not used, as a ranker weighs all queries alike")
    return task


def _many(data: Dataset, measure: Measure) -> Task | None:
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


def _two_or_graded(data: Dataset, measure: Measure, pos_label: str | None) -> Task:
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


def given_options(args: Namespace, method: str) -> dict[str, Any]:
    """Return the estimator's parameters that were given as flags; all must suit the method."""
    for name, methods in _METHODS_OF.items():
        if getattr(args, name, None) not in (None, []) and method not in methods:
            flag = "time-limit" if name == "max_time" else name.replace("_", "-")
            raise ValueError(f"--{flag} is for --method {' or '.join(methods)}, not {method}")
    options = {name: getattr(args, name) for name in (*_PARAMETERS, "interactions")}
    if args.solver is not None:
        get_solver(args.solver)
    return {name: value for name, value in options.items() if value is not None}


def limit_options(args: Namespace, method: str) -> dict[str, Any]:
    """Return the parameters that hold the limits."""
    constraints, named = limits.constraints_of(args), limits.named_of(args)
    if args.per_group and not args.parity:
        raise ValueError("--per-group is for --parity")
    if not (constraints or named) and args.confidence is not None:
        raise ValueError("--confidence is for a limit, such as --at-least precision=0.5")
    options: dict[str, Any] = {} if args.confidence is None else {"confidence": args.confidence}
    if method == "plug-in":
        options |= named | ({"threshold_by_group": bool(args.per_group)} if args.parity else {})
    else:
        constraints += named_constraints(named)
    return options | ({"constraints": constraints} if constraints else {})


def monotone_options(
    args: Namespace, preprocessing: TablePreprocessing | SparsePreprocessing
) -> dict[str, Any]:
    """Return the direction of each feature, if ``--increasing`` or ``--decreasing`` gives any."""
    if not (args.increasing or args.decreasing):
        return {}
    names = columns = preprocessing.feature_names
    n_numbers = len(names)
    if isinstance(preprocessing, TablePreprocessing):  # whose numbers come first
        columns, n_numbers = preprocessing.columns, len(preprocessing.numbers)
    index = ColumnIndex(columns)
    signs = [0] * len(names)
    for sign, given in ((1, args.increasing), (-1, args.decreasing)):
        for name in given:
            if (at := index.find(name)) >= n_numbers:
                raise ValueError(f"column {quote(name)} holds text, which has no direction")
            if signs[at] == -sign:
                raise ValueError(f"column {quote(name)} is both --increasing and --decreasing")
            signs[at] = sign
    return {"monotonic_cst": signs}
