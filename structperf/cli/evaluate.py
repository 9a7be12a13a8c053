"""``structperf evaluate``: a model's measure, its usual companions and its limits."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from structperf.cli import arguments, output, pictures
from structperf.io.errors import count, in_file
from structperf.losses.registry import get_measure
from structperf.store.file_model import FileModel, stacked
from structperf.workflows.evaluate import evaluate, read_labelled
from structperf.workflows.labelled import Labelled, weights_at_prior
from structperf.workflows.saved import load_file_model


def run(args: Namespace) -> None:
    model, roles = load_file_model(args.model), arguments.roles_of(args)
    if args.loss is None:
        measure = get_measure(model.measure.name, **model.measure.params | args.param)
    else:
        measure = arguments.measure_of(args)
    if args.parity and "sensitive_features" in model.roles:
        roles.setdefault("sensitive_features", model.roles["sensitive_features"])
    else:
        arguments.check_parity(args)
    limits, bootstrap = arguments.limits_of(args), arguments.bootstrap_of(args)
    features: Any = [] if args.plot else None
    source = arguments.source_of(args)
    rows = read_labelled(model, source, measure, output.note, args.target, roles, features)
    with in_file(args.data):
        if args.prior is not None:
            rows.keywords["sample_weight"] = weights_at_prior(rows.y, rows.keywords, args.prior)
        progress = output.shows_progress()
        found = evaluate(model, rows, measure, limits, bootstrap, output.note, progress)
        if args.plot:
            figure = pictures.evaluation(model, measure, stacked(features), rows, limits)
            pictures.save(figure, args.plot)

    named = [{"name": each.name, "params": each.params} for each in found.measures]
    results = [n | interval._asdict() for n, interval in zip(named, found.intervals, strict=True)]
    by_group = [table.reset_index().to_dict("records") for table in found.by_group]
    if args.json:
        qid = rows.keywords.get("qid")
        return output.print_json(
            {
                "n_rows": len(rows.scores),
                "n_positive": None if model.has_many else np.count_nonzero(rows.y),
                "n_queries": None if qid is None else np.unique(qid).size,
                "confidence": bootstrap.confidence,
                "measures": results,
                "limits": output.checks_json(found.checks),
                "by_group": [n | r for n, each in zip(named, by_group, strict=False) for r in each],
            }
        )
    names = list(map(output.describe, found.measures))
    level = output.interval_title(bootstrap.confidence)
    print(_sizes(model, rows))
    output.print_table(
        ["measure", "value", level],
        [[name, *output.interval_cells(row)] for name, row in zip(names, results, strict=True)],
    )
    output.print_checks(found.checks)
    output.print_groups("measure", list(zip(names, by_group, strict=False)), level)


def _sizes(model: FileModel, rows: Labelled) -> str:
    sizes, qid = count(len(rows.scores), "row"), rows.keywords.get("qid")
    if model.has_many:
        return (
            f"{sizes}, {len(model.written_labels)} {'labels' if model.has_several else 'classes'}"
        )
    sizes += f", {np.count_nonzero(rows.y)} {'relevant' if model.ranks else 'positive'}"
    if model.ranks and qid is not None:
        counted = f"{np.unique(qid[rows.y > 0]).size} of {np.unique(qid).size}"
        sizes += f"; means over the {counted} queries with a relevant row"
    return sizes
