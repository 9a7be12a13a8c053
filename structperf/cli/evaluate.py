"""``structperf evaluate``: a model's measure, its usual companions and its limits."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from typing import Any

import numpy as np
from tqdm import tqdm

from structperf._typing import Array, Matrix
from structperf.cli import common, limits, output, pairs, pictures
from structperf.cli.judged import shown
from structperf.cli.saved import load_file_model
from structperf.cli.scoring import Judged, Predictions, limits_of
from structperf.constraints import Constraint
from structperf.data.labels import Classes
from structperf.data.new_rows import read_chunks
from structperf.data.roles import GROUP, Truth, query_codes, role_values
from structperf.data.table import joined
from structperf.decisions.limits import named_constraints
from structperf.io.errors import count, in_file, quote
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel, stacked

_OF_FLAGS = ("f1", "precision", "recall", "accuracy", "am", "auc", "average_precision")
_OF_ORDERS = ("ndcg", "mrr", "auc", "average_precision")
_OF_CLASSES = ("f1_macro", "f1_micro", "f1_weighted", "balanced_accuracy", "matthews_corrcoef")
_OF_LABELS = ("f1_macro", "f1_micro", "f1_samples", "hamming")
# Each group costs a bootstrap of every measure; more than this is a column of ids.
_MAX_GROUPS = 100


def run(args: Namespace) -> None:
    model = load_file_model(args.model)
    measure = _chosen_measure(args, model)
    args.group = args.group or (model.roles.get(GROUP) if args.parity else None)
    wanted = [*limits.constraints_of(args), *named_constraints(limits.named_of(args))]
    if measure.kind == "probabilities":
        with in_file(args.model):
            model.check_probabilities()
    if args.plot:
        pictures.check_path(args.plot, args.data, args.model)
    with in_file(args.data):
        judged, X = _read(args, model, measure)
        if model.real_targets and measure == pairs.AUC:
            measures: list[Measure] = [pairs.ORDERED_PAIRS]
        else:
            measures = _with_companions(measure, model, judged.y)
        checks = judged.checks(_checkable([*limits_of(model), *wanted], judged))
        settings = {"confidence": args.confidence, "n_resamples": args.resamples}
        results, by_group = [], []
        for each in tqdm(measures, disable=not output.shows_progress(), leave=False):
            named = {"name": each.name, "params": each.params}
            interval = judged.interval(each, random_state=args.seed, **settings)
            results.append(named | interval._asdict())
            if GROUP in judged.keywords:
                table = judged.by_group(each, random_state=args.seed, **settings).reset_index()
                by_group.append([named | row for row in table.to_dict("records")])
        if args.plot:
            pictures.save(pictures.evaluation(model, measure, X, judged, wanted), args.plot)

    y, qid = judged.y, judged.qid
    summary = {
        "n_rows": y.shape[0],
        "n_positive": None if model.has_many else int(np.count_nonzero(y)),
        "n_queries": None if qid is None else np.unique(qid).size,
        "confidence": args.confidence,
        "measures": results,
        "limits": limits.checks_json(checks),
        "by_group": [row for rows in by_group for row in rows],
    }
    if args.json:
        output.print_json(summary)
        return
    print(_sizes(summary, model, judged))
    names, header = (
        list(map(output.describe, measures)),
        ["value", f"{100 * args.confidence:g}% interval"],
    )
    output.print_table(
        ["measure", *header],
        [[name, *_cells(row)] for name, row in zip(names, results, strict=True)],
    )
    if checks:
        print()
        output.print_table(["limit", "value", "met"], limits.check_rows(checks))
    if by_group:
        print()
        output.print_table(
            ["measure", "group", "rows", *header, ""],
            [
                [name, shown(row["group"]), str(row["n_rows"]), *_cells(row), row["remark"]]
                for name, rows in zip(names, by_group, strict=True)
                for row in rows
            ],
        )


def _read(args: Namespace, model: FileModel, measure: Measure) -> tuple[Judged, Matrix | None]:
    """Score the rows a chunk at a time. Their features are kept only for a plot."""
    schema, given = model.schema, common.roles_of(args)
    targets = args.target or (["label"] if schema is None else schema.targets)
    if not all(targets):
        raise ValueError("the model was saved from Python; name the true labels with --target")
    qid = args.qid or ("qid" if schema is None else schema.qid)
    roles, needed = model.roles | given, [*model.needs, *["amount"] * measure.needs_amount]
    common.check_roles(roles, needed)
    if model.ranks and "sample_weight" not in given:
        roles.pop("sample_weight", None)
    optional = {name for role, name in roles.items() if role not in [*given, *needed]}
    optional |= {qid} if qid and not (args.qid or (schema and model.ranks)) else set()

    parts, features, lines = [], [], []
    columns, keywords = defaultdict(list), defaultdict(list)
    known = common.source_of(args), model.preprocessing, schema, output.note
    for chunk in read_chunks(*known, [*targets, *filter(None, [qid])], roles, optional):
        parts.append(
            Predictions.of(model, chunk.X, chunk.keywords, measure.kind == "probabilities")
        )
        features += [chunk.X] if args.plot and not model.ranks else []
        lines += [] if chunk.lines is None else [chunk.lines]
        for name, column in chunk.columns.items():
            columns[name].append(column)
        for role, values in chunk.keywords.items():
            keywords[role].append(values)

    queries = query_codes(joined(columns[qid]), qid) if qid and qid in columns else None
    if queries is None and (model.real_targets or fitted_attribute(model.estimator, "by_query_")):
        raise ValueError("there is no qid, but the model was trained to rank within queries")
    whole = {role: np.concatenate(values) for role, values in keywords.items()}
    if "sample_weight" in whole:
        output.note(f"the rows are weighted by column {quote(roles['sample_weight'])}")
    if GROUP in whole:  # each chunk has chosen its own spellings
        whole[GROUP] = role_values(GROUP, whole[GROUP], roles[GROUP])
        if len(set(whole[GROUP])) > _MAX_GROUPS:
            raise ValueError(f"{quote(roles[GROUP])} is over the limit of {_MAX_GROUPS} groups")
    truth = Truth(
        {n: joined(columns[n]) for n in targets}, np.concatenate(lines) if lines else None
    )
    judged = Judged(Predictions.joined(parts), _y(truth, model, measure, queries), queries, whole)
    return judged, stacked(features) if features else None


def _y(truth: Truth, model: FileModel, measure: Measure, qid: Array | None) -> Matrix:
    labels = model.labels
    if isinstance(labels, Classes):
        if labels.several:
            return truth.indicator(labels, output.note)
        return truth.single().codes(labels, output.note)
    if model.real_targets and measure == pairs.AUC:
        return pairs.levels(truth.single().numbers(), qid)
    return truth.single().grades() if labels is None else truth.single().positives(labels)


def _chosen_measure(args: Namespace, model: FileModel) -> Measure:
    if args.loss is not None:
        return get_measure(args.loss, **dict(args.param))
    return get_measure(model.measure.name, **{**model.measure.params, **dict(args.param)})


def _with_companions(measure: Measure, model: FileModel, y: Matrix) -> list[Measure]:
    if model.has_many:
        others = list(map(get_measure, _OF_LABELS if model.has_several else _OF_CLASSES))
    else:
        others = list(map(get_measure, _OF_ORDERS if model.ranks else _OF_FLAGS))
        others = [m for m in others if (y.any() and not y.all()) or not m.needs_both_classes]
    return [measure, *(m for m in others if output.describe(m) != output.describe(measure))]


def _checkable(wanted: list[Constraint], judged: Judged) -> list[Constraint]:
    """Return the limits that the file has the columns for, and name the others."""
    blind = [limit for limit in wanted if limit.needs_groups and GROUP not in judged.keywords]
    for limit in blind:
        output.note(f"warning: {limit} is not checked, for want of groups; --group names them")
    return [limit for limit in dict.fromkeys(wanted) if limit not in blind]


def _sizes(summary: dict[str, Any], model: FileModel, judged: Judged) -> str:
    rows = count(summary["n_rows"], "row")
    if model.has_many:
        return f"{rows}, {len(model.written_labels)} {'labels' if model.has_several else 'classes'}"
    sizes = f"{rows}, {summary['n_positive']} {'relevant' if model.ranks else 'positive'}"
    if model.ranks and judged.qid is not None:
        counted = f"{np.unique(judged.qid[judged.y > 0]).size} of {summary['n_queries']}"
        sizes += f"; means over the {counted} queries with a relevant row"
    return sizes


def _cells(row: dict[str, Any]) -> list[str]:
    return output.interval_cells(row["value"], row["low"], row["high"])
