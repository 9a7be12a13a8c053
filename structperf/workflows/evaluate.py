"""A model's measure on labelled rows, its usual companions and its limits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tqdm import tqdm

from structperf import metrics
from structperf._typing import Array, Matrix
from structperf.constraints import Constraint, ConstraintCheck
from structperf.data.labels import Classes
from structperf.data.model_rows import labels_of, read_rows, written_labels
from structperf.data.roles import GROUP, SUBJECT, RawTargets, query_codes, role_values
from structperf.data.source import Source
from structperf.data.table import joined
from structperf.io.errors import Notify, from_row, in_file, listing, quote, silent
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.model.cells import ColumnIndex
from structperf.model.columns import Columns
from structperf.model.layout import SparseLayout
from structperf.model.model import Model
from structperf.workflows import pairs
from structperf.workflows.labelled import Labelled
from structperf.workflows.models import trained_roles
from structperf.workflows.options import Bootstrap, Roles, refuse_unused, require

_OF_FLAGS = ("f1", "precision", "recall", "accuracy", "am", "auc", "average_precision")
_OF_ORDERS = ("ndcg", "mrr", "auc", "average_precision")
_OF_CLASSES = ("f1_macro", "f1_micro", "f1_weighted", "balanced_accuracy", "matthews_corrcoef")
_OF_LABELS = ("f1_macro", "f1_micro", "f1_samples", "hamming")
# Each group costs a bootstrap of every measure; more than this is a column of ids.
MAX_GROUPS = 100


@dataclass(frozen=True)
class Evaluation:
    """For each measure, the first one first, its interval and, with groups, a table of them."""

    measures: list[Measure]
    intervals: list[metrics.Interval]
    by_group: list[pd.DataFrame]
    checks: list[ConstraintCheck]


def evaluate(
    model: Model,
    rows: Labelled,
    measure: Measure | None = None,
    limits: Sequence[Constraint] = (),
    bootstrap: Bootstrap | None = None,
    note: Notify = silent,
    verbose: bool = False,
) -> Evaluation:
    """Judge rows by a measure, by default the model's, and by its limits and any further ones."""
    measure, bootstrap = measure or measure_of(model), bootstrap or Bootstrap()
    if model.provenance.real_targets and measure == pairs.AUC:
        measures: list[Measure] = [pairs.ORDERED_PAIRS]
    else:
        measures = [measure, *(m for m in companions(model, rows.y) if m != measure)]
    wanted = checkable(list(dict.fromkeys([*model.provenance.limits, *limits])), rows, note)
    check_groups(groups := rows.keywords.get(GROUP))
    found = Evaluation(measures, [], [], rows.checks(wanted))
    for each in tqdm(measures, disable=not verbose, leave=False):
        found.intervals.append(rows.interval(each, bootstrap))
        if groups is not None:
            found.by_group.append(rows.by_group(each, groups, bootstrap))
    return found


def checkable(limits: Sequence[Constraint], rows: Labelled, note: Notify) -> list[Constraint]:
    """Return the limits that these rows can be judged by, and name those that lack their groups."""
    if rows.keywords.get(GROUP) is not None:
        return list(limits)
    for limit in (limit for limit in limits if limit.needs_groups):
        note(f"warning: {limit} is not checked, for want of groups; --group names them")
    return [limit for limit in limits if not limit.needs_groups]


def check_groups(groups: Array | None) -> None:
    if groups is not None and (n_groups := pd.unique(groups).size) > MAX_GROUPS:
        raise ValueError(f"there are {n_groups} groups, over the limit of {MAX_GROUPS} groups")


def companions(model: Model, y: Matrix) -> list[Measure]:
    """Return the usual measures of such a model, of those that these rows allow."""
    if model.task in ("classes", "labels"):
        return list(map(get_measure, _OF_LABELS if model.task == "labels" else _OF_CLASSES))
    usual = map(get_measure, _OF_ORDERS if model.task == "ranking" else _OF_FLAGS)
    return [m for m in usual if (y.any() and not y.all()) or not m.needs_both_classes]


def measure_of(model: Model) -> Measure:
    """Return what a model was trained for; for another library's, the usual measure."""
    usual = {"binary": "f1", "ranking": "auc"}.get(model.task, "f1_macro")
    return model.provenance.measure or get_measure(usual)


def read_labelled(
    model: Model,
    source: Source,
    measure: Measure,
    note: Notify,
    targets: Sequence[str] = (),
    roles: Roles | None = None,
    features: list[Columns] | None = None,
) -> Labelled:
    """Score a file a chunk at a time, and add each chunk's columns to any list of ``features``.

    ``targets`` and ``roles`` name the columns that training did not name, or named otherwise.
    """
    targets, given = target_columns(model, targets), dict(roles or {})
    needed = [*model.needs, *["amount"] * measure.needs_amount]
    needed += ["qid"] * model.provenance.by_query
    roles = trained_roles(model)
    if model.task == "ranking":
        roles.pop("sample_weight", None)
    require(roles := roles | given, needed)
    money = {role: given.get(role) for role in ("amount", "cost")}
    reason = "is read by neither the model nor the measure"
    refuse_unused(money, reason, money if measure.needs_amount else needed)
    optional = set(roles.values()) - {roles[role] for role in [*given, *needed]}
    qid = roles.pop("qid", None)
    wanted = {"columns": [*targets, *filter(None, [qid])], "roles": roles, "optional": optional}

    with in_file(source.path):
        sums, chunks, start = [], [], 0
        for chunk in read_rows(model, source, note, **wanted):
            with from_row(start):
                sums.append(model.scores(chunk.X))
            start += chunk.X.n_rows
            if features is not None:
                features.append(chunk.X)
            compact = {name: joined([column]) for name, column in chunk.columns.items()}
            chunks.append(chunk._replace(X=None, columns=compact))  # type: ignore[arg-type]
        first = chunks[0]
        columns = {name: joined([c.columns[name] for c in chunks]) for name in first.columns}
        keywords = {
            key: np.concatenate([c.keywords[key] for c in chunks]) for key in first.keywords
        }
        if qid in columns:
            keywords["qid"] = query_codes(columns[qid], qid)
        if "sample_weight" in keywords:
            note(f"the rows are weighted by column {quote(roles['sample_weight'])}")
        for role in {GROUP, SUBJECT}.intersection(keywords).difference(model.needs):
            keywords[role] = role_values(role, keywords[role], roles[role])  # one spelling in all
        lines = None if first.lines is None else np.concatenate([c.lines for c in chunks])
        truth = RawTargets({name: columns[name] for name in targets}, lines)
        y = coded_truth(truth, model, measure, keywords.get("qid"), note)
        return Labelled.of(model, np.concatenate(sums), y, keywords)


def target_columns(model: Model, given: Sequence[str]) -> list[str]:
    """Return the target's columns. Those of several labels are matched to them by name."""
    if isinstance(model.layout, SparseLayout):
        return list(given or ["label"])
    labels, given = written_labels(model), list(dict.fromkeys(given))
    if not given and model.layout is not None:
        return model.layout.targets
    is_named = model.task == "labels" and not all(map(str.isdecimal, labels))
    if not (given or is_named):
        raise ValueError("the model was saved from Python; name the true labels with --target")
    index = ColumnIndex(given := given or labels)
    if model.task != "labels" or not any(map(index.matches, labels)):
        return given
    if len(given) != len(labels) or not all(map(index.matches, labels)):
        raise ValueError(
            f"the targets {listing(given)} are not the model's labels, {listing(labels)}"
        )
    return [given[index.find(label)] for label in labels]


def coded_truth(
    truth: RawTargets, model: Model, measure: Measure, qid: Array | None, note: Notify
) -> Matrix:
    if isinstance(labels := labels_of(model), Classes):
        return (
            truth.indicator(labels, note) if labels.several else truth.single().codes(labels, note)
        )
    if model.provenance.real_targets and measure == pairs.AUC:
        return pairs.levels(truth.single().numbers(), qid)
    return truth.single().grades() if labels is None else truth.single().positives(labels)
