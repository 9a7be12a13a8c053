"""A model's measure on labelled rows, its usual companions and its limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from structperf import metrics
from structperf._lazy import gathered
from structperf._typing import Array, Matrix
from structperf.constraints import Constraint, ConstraintCheck
from structperf.data.labels import Classes
from structperf.data.new_rows import read_chunks
from structperf.data.roles import GROUP, Truth, query_codes, role_values
from structperf.data.source import Source
from structperf.data.table import joined
from structperf.io.errors import Report, in_file, quote, silent
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel
from structperf.workflows import pairs
from structperf.workflows.labelled import Labelled, limits_of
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
    model: FileModel,
    rows: Labelled,
    measure: Measure | None = None,
    limits: Sequence[Constraint] = (),
    bootstrap: Bootstrap | None = None,
    note: Report = silent,
    verbose: bool = False,
) -> Evaluation:
    """Judge rows by a measure, by default the model's, and by its limits and any further ones."""
    measure, bootstrap = measure or model.measure, bootstrap or Bootstrap()
    if model.real_targets and measure == pairs.AUC:
        measures: list[Measure] = [pairs.ORDERED_PAIRS]
    else:
        measures = [measure, *(m for m in companions(model, rows.y) if m != measure)]
    groups, wanted = rows.keywords.get(GROUP), list(dict.fromkeys([*limits_of(model), *limits]))
    if groups is None:
        for limit in (limit for limit in wanted if limit.needs_groups):
            note(f"warning: {limit} is not checked, for want of groups; --group names them")
        wanted = [limit for limit in wanted if not limit.needs_groups]
    elif (n_groups := pd.unique(groups).size) > MAX_GROUPS:
        raise ValueError(f"there are {n_groups} groups, over the limit of {MAX_GROUPS} groups")
    found = Evaluation(measures, [], [], rows.checks(wanted))
    for each in tqdm(measures, disable=not verbose, leave=False):
        found.intervals.append(rows.interval(each, bootstrap))
        if groups is not None:
            found.by_group.append(rows.by_group(each, groups, bootstrap))
    return found


def companions(model: FileModel, y: Matrix) -> list[Measure]:
    """Return the usual measures of such a model, of those that these rows allow."""
    if model.has_many:
        return list(map(get_measure, _OF_LABELS if model.has_several else _OF_CLASSES))
    usual = map(get_measure, _OF_ORDERS if model.ranks else _OF_FLAGS)
    return [m for m in usual if (y.any() and not y.all()) or not m.needs_both_classes]


def labelled(
    model: FileModel, X: Matrix, y: Matrix, keywords: dict[str, Array], probabilities: bool = False
) -> Labelled:
    """Apply a model to features that its preprocessing has made."""
    needed = {key: keywords[key] for key in model.needs}
    (scores,) = gathered(model.scores_of(X, **needed))
    decided = None if model.ranks else model.decisions_of(X, **needed)
    chances = model.probabilities_of(X) if probabilities else None
    return Labelled(y, scores, decided, chances, keywords)


def read_labelled(
    model: FileModel,
    source: Source,
    measure: Measure,
    note: Report,
    targets: Sequence[str] = (),
    roles: Roles | None = None,
    features: list[Matrix] | None = None,
) -> Labelled:
    """Score a file a chunk at a time. ``roles`` name columns that training named otherwise."""
    schema, given = model.schema, dict(roles or {})
    targets = targets or (["label"] if schema is None else schema.targets)
    if not all(targets):
        raise ValueError("the model was saved from Python; name the true labels with --target")
    named_qid = given.pop("qid", None)
    qid = named_qid or ("qid" if schema is None else schema.qid)
    roles, needed = model.roles | given, [*model.needs, *["amount"] * measure.needs_amount]
    require(roles, needed)
    money = {role: given.get(role) for role in ("amount", "cost")}
    reason = "is read by neither the model nor the measure"
    refuse_unused(money, reason, money if measure.needs_amount else needed)
    if model.ranks and "sample_weight" not in given:
        roles.pop("sample_weight", None)
    optional = {name for role, name in roles.items() if role not in [*given, *needed]}
    optional |= {qid} if qid and not (named_qid or (schema and model.ranks)) else set()

    parts, lines, columns = [], [], defaultdict(list)
    known, others = (source, model.preprocessing, schema, note), [*targets, *filter(None, [qid])]
    with in_file(source.path):
        for chunk in read_chunks(*known, others, roles, optional):
            parts.append(
                labelled(model, chunk.X, None, chunk.keywords, measure.kind == "probabilities")
            )
            if features is not None:
                features.append(chunk.X)
            lines += [] if chunk.lines is None else [chunk.lines]
            for name, column in chunk.columns.items():
                columns[name].append(column)

        *outputs, chunks = list(zip(*parts, strict=True))[1:]
        whole: list[Any] = [None if each[0] is None else np.concatenate(each) for each in outputs]
        keywords = {role: np.concatenate([chunk[role] for chunk in chunks]) for role in chunks[0]}
        if qid and qid in columns:
            keywords["qid"] = query_codes(joined(columns[qid]), qid)
        elif model.real_targets or fitted_attribute(model.estimator, "by_query_"):
            raise ValueError("there is no qid, but the model was trained to rank within queries")
        if "sample_weight" in keywords:
            note(f"the rows are weighted by column {quote(roles['sample_weight'])}")
        if GROUP in keywords:  # each chunk has chosen its own spellings
            keywords[GROUP] = role_values(GROUP, keywords[GROUP], roles[GROUP])
        truth = Truth(
            {n: joined(columns[n]) for n in targets}, np.concatenate(lines) if lines else None
        )
        return Labelled(_y(truth, model, measure, keywords.get("qid"), note), *whole, keywords)


def _y(truth: Truth, model: FileModel, measure: Measure, qid: Array | None, note: Report) -> Matrix:
    labels = model.labels
    if isinstance(labels, Classes):
        return (
            truth.indicator(labels, note) if labels.several else truth.single().codes(labels, note)
        )
    if model.real_targets and measure == pairs.AUC:
        return pairs.levels(truth.single().numbers(), qid)
    return truth.single().grades() if labels is None else truth.single().positives(labels)
