"""A measure of scores that any system made, and whether two systems differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from structperf import metrics
from structperf._typing import Array
from structperf.data.roles import GROUP
from structperf.data.source import Source
from structperf.io import trec
from structperf.io.errors import Notify, in_file, listing, quote
from structperf.losses.base import Measure
from structperf.losses.tasks import for_task
from structperf.metrics.intervals import difference_test, intervals_of, resample_outputs
from structperf.metrics.resampling import Resamples, resample_means
from structperf.model import cells
from structperf.workflows import answers
from structperf.workflows.labelled import weights_at_prior
from structperf.workflows.options import Bootstrap, Roles, check_money, refuse_unused
from structperf.workflows.scored_file import ScoredFile

# Each group costs a bootstrap; more than this is a column of ids.
MAX_GROUPS = 1000


class Outputs(NamedTuple):
    """The truth and each system's output, with the further keywords of ``metrics.score``."""

    y: Array
    outputs: list[Array]
    keywords: dict[str, Any]
    classes: list[str] | None = None  # the name of each code, if the outputs are labels


@dataclass(frozen=True)
class Scores:
    """Each system's interval, and the paired test of the first against each other one."""

    names: Sequence[str]
    intervals: list[metrics.Interval]
    tests: list[metrics.PairedTest]
    by_query: pd.DataFrame | None = None
    by_group: list[pd.DataFrame] = field(default_factory=list)
    rows: Outputs | None = None
    run: pd.DataFrame | None = None  # with the columns of a TREC run and of its judgments


def score_runs(
    paths: Sequence[str],
    qrels_path: str,
    measure: Measure,
    bootstrap: Bootstrap,
    note: Notify,
    *,
    empty: Any = None,
    encoding: str = "utf-8",
) -> Scores:
    """Score TREC runs by trec_eval's rules."""
    qrels, columns = trec.read_qrels(qrels_path, encoding), []
    for path in paths:
        ranking = trec.read_run(path, encoding)
        with in_file(path):
            columns.append(metrics.score_run(measure, qrels, ranking, empty=empty or "zero"))
        listed = pd.Index(ranking["query_id"].unique())
        if n := columns[-1].index.difference(listed).size:
            note(f"{path}: judged queries that the run lacks, which score 0: {n}")
        if n := listed.difference(qrels["query_id"].unique()).size:
            note(f"{path}: queries with no judgments, which are left out: {n}")
    table, rng = pd.concat(columns, axis=1), np.random.default_rng(bootstrap.random_state)
    drawn = resample_means(table.to_numpy(), bootstrap.n_resamples, rng)
    return replace(_summary(paths, drawn, bootstrap.confidence), by_query=table)


def score_table(
    source: Source,
    measure: Measure,
    bootstrap: Bootstrap,
    note: Notify,
    *,
    target: str,
    names: Sequence[str],
    roles: Roles,
    pos_label: str | None = None,
    prior: float | None = None,
    threshold: float | None = None,
    empty: Any = None,
    doc: str | None = None,
) -> Scores:
    """Score the columns ``names`` against the target, within each group too if there are any."""
    check_money(roles, measure)
    if measure.kind != "labels":
        refuse_unused({"threshold": threshold}, f"is for labels; {measure.name} reads the scores")
    as_labels = measure.kind == "labels" and threshold is None
    with in_file(source.path):
        texts = [*names] * as_labels + ([] if doc is None else [doc])
        file = ScoredFile(source, target, roles, note, names, texts)
        keywords: dict[str, Any] = file.keywords()
        if (by := keywords.pop(GROUP, None)) is not None:
            by = _groups(by, roles[GROUP])
        if as_labels and _has_classes(file, measure):
            refuse_unused({"pos_label": pos_label}, f"is not for {measure.name}, which has none")
            measure, rows = _classes(file, measure, names, keywords, note)
        else:
            rows = _two_or_graded(file, measure, names, keywords, pos_label, threshold, note)
        y, outputs, keywords, _ = rows
        if prior is not None:
            keywords["sample_weight"] = weights_at_prior(y, keywords, prior)
        run, by_query, empty = None, None, empty or "skip"
        if doc is not None:
            ids = {"query_id": keywords["qid"], "doc_id": file.ids(doc)}
            run = pd.DataFrame(ids | {"relevance": y, "score": outputs[0]})
        rng = np.random.default_rng(bootstrap.random_state)
        if "qid" in keywords:
            scored = {key: column for key, column in keywords.items() if key != "groups"}
            each = [metrics.score_by_query(measure, y, s, empty=empty, **scored) for s in outputs]
            by_query = pd.concat(each, axis=1)
            if n := pd.unique(keywords["qid"]).size - len(by_query):
                note(f"queries with no relevant row, left out: {n}; --empty changes that")
        if by_query is None or "groups" in keywords:
            size = bootstrap.n_resamples
            drawn = resample_outputs(measure, y, [*outputs], keywords, empty, size, False, rng)
        else:
            drawn = resample_means(by_query.to_numpy(), bootstrap.n_resamples, rng)
        settings = keywords | bootstrap._asdict() | {"by": by, "empty": empty}
        by_group = [
            metrics.score_by_group(measure, y, s, **settings) for s in outputs if by is not None
        ]
    found = _summary(names, drawn, bootstrap.confidence)
    return replace(found, by_query=by_query, by_group=by_group, rows=rows, run=run)


def _summary(names: Sequence[str], drawn: Resamples, confidence: float) -> Scores:
    others = range(1, len(names))
    if drawn.n_units < 2:  # one query has no spread
        first, unknown = drawn.values[0], (np.nan, np.nan)
        return Scores(
            names,
            [metrics.Interval(value, *unknown) for value in drawn.values],
            [metrics.PairedTest(first - drawn.values[b], *unknown, np.nan) for b in others],
        )
    tests = [difference_test(drawn, 0, other, confidence) for other in others]
    return Scores(names, intervals_of(drawn, confidence), tests)


def _groups(values: Array, name: str) -> Array:
    """Return the groups, as whole numbers if all are, so that they sort as such."""
    codes, texts = pd.factorize(values)
    if texts.size > MAX_GROUPS:
        raise ValueError(
            f"the column {quote(name)} has {texts.size} groups, over the limit of {MAX_GROUPS}"
        )
    keys = list(map(cells.key, texts))
    if all(key.removeprefix("-").isdecimal() and len(key) < 19 for key in keys):
        return np.array(list(map(int, keys)))[codes]
    return values


def _has_classes(file: ScoredFile, measure: Measure) -> bool:
    if file.target.n_labels > 2:
        return for_task(measure, "classes")[1] == "classes"
    return "classes" in measure.tasks


def _classes(
    file: ScoredFile, measure: Measure, names: Sequence[str], keywords: dict[str, Any], note: Notify
) -> tuple[Measure, Outputs]:
    order_matters = getattr(measure, "ordered", False) or getattr(measure, "n_classes", None)
    classes = file.target.choose_classes(lambda remark: None)
    if getattr(measure, "ordered", False):
        classes = replace(
            classes, names=answers.scale_of(classes.names, [*map(file.column, names)])
        )
    if order_matters and not all(map(cells.plain_number, classes.names)):
        order = listing(classes.names)
        note(f"warning: the classes are taken in the order {order}; numbers would set it")
    y = file.target.codes(classes, note)
    found = [answers.answer_codes(file.column(name), name, classes.names, note) for name in names]
    measure, outputs, n_classes = answers.counted_as_wrong(measure, y, found, len(classes.names))
    keywords = keywords | {"classes": np.arange(n_classes)}
    return measure, Outputs(y, outputs, keywords, [*classes.names, "(no class)"][:n_classes])


def _two_or_graded(
    file: ScoredFile,
    measure: Measure,
    names: Sequence[str],
    keywords: dict[str, Any],
    pos_label: str | None,
    threshold: float | None,
    note: Notify,
) -> Outputs:
    target = file.target
    may_be_grades = pos_label is None and ("qid" in keywords or measure.graded)
    are_grades = target.n_labels != 2 or target.are_two_grades()
    if measure.kind == "scores" and may_be_grades and are_grades:
        return Outputs(target.grades(), list(map(file.numbers, names)), keywords)
    if target.n_labels > 2 and for_task(measure, "classes")[1] == "classes":
        refuse_unused({"threshold": threshold}, "is for a target of two classes")
    labels, y = file.two_classes(pos_label)
    both = [labels.negative, labels.positive]
    if measure.kind == "labels" and threshold is None:
        found = [answers.answer_codes(file.column(name), name, both, note) for name in names]
        return Outputs(y, [np.where(codes < 2, codes == 1, ~y) for codes in found], keywords, both)
    outputs = list(map(file.numbers, names))
    if measure.kind == "probabilities":
        for name, p in zip(names, outputs, strict=True):
            file.refuse(name, (p < 0) | (p > 1), f"{measure.name} needs a probability, from 0 to 1")
    if threshold is None:
        return Outputs(y, outputs, keywords)
    return Outputs(y, [scores > threshold for scores in outputs], keywords, both)
