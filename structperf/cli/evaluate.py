"""``structperf evaluate``: a model's measure, its usual companions and its limits."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from structperf.cli import arguments, output, pictures
from structperf.io.errors import count, in_file
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.model.columns import Columns
from structperf.model.model import Model
from structperf.workflows.evaluate import evaluate, measure_of, read_labelled
from structperf.workflows.labelled import Labelled, weights_at_prior
from structperf.workflows.models import open_model, trained_roles


def run(args: Namespace) -> None:
    model = open_model(args.model)
    measure, rows = judged_rows(model, args)
    limits, bootstrap = arguments.limits_of(args), arguments.bootstrap_of(args)
    with in_file(args.data):
        progress = output.shows_progress()
        found = evaluate(model, rows, measure, limits, bootstrap, output.note, progress)
        if args.plot:
            figure = pictures.evaluation(model, measure, rows, [c.constraint for c in found.checks])
            pictures.save(figure, args.plot)

    named = [{"name": each.name, "params": each.params} for each in found.measures]
    results = [n | interval._asdict() for n, interval in zip(named, found.intervals, strict=True)]
    by_group = [table.reset_index().to_dict("records") for table in found.by_group]
    if args.json:
        qid = rows.keywords.get("qid")
        return output.print_json(
            {
                "n_rows": len(rows.scores),
                "n_positive": None if rows.scores.ndim > 1 else np.count_nonzero(rows.y),
                "n_queries": None if qid is None else np.unique(qid).size,
                "confidence": bootstrap.confidence,
                "measures": results,
                "limits": output.checks_json(found.checks),
                "by_group": [n | r for n, each in zip(named, by_group, strict=False) for r in each],
            }
        )
    names = [each.full_name for each in found.measures]
    level = output.interval_title(bootstrap.confidence)
    print(_sizes(model, rows))
    output.print_table(
        ["measure", "value", level],
        [[name, *output.interval_cells(row)] for name, row in zip(names, results, strict=True)],
    )
    output.print_checks(found.checks)
    output.print_groups("measure", list(zip(names, by_group, strict=False)), level)


def judged_rows(
    model: Model, args: Namespace, features: list[Columns] | None = None
) -> tuple[Measure, Labelled]:
    """Return the measure that the options ask for, and the file's rows as they weigh them."""
    roles = arguments.roles_of(args)
    if args.loss is None:
        measure = measure_of(model)
        if args.param:
            measure = get_measure(measure.name, **measure.params | args.param)
    else:
        measure = arguments.measure_of(args)
    if args.parity and (group := trained_roles(model).get("sensitive_features")):
        roles.setdefault("sensitive_features", group)
    else:
        arguments.check_parity(args)
    source = arguments.source_of(args)
    rows = read_labelled(model, source, measure, output.note, args.target, roles, features)
    if args.prior is not None:
        with in_file(args.data):
            rows.keywords["sample_weight"] = weights_at_prior(rows.y, rows.keywords, args.prior)
    return measure, rows


def _sizes(model: Model, rows: Labelled) -> str:
    sizes, qid = count(len(rows.scores), "row"), rows.keywords.get("qid")
    if rows.scores.ndim > 1:
        return f"{sizes}, {rows.scores.shape[1]} {model.task}"
    ranks = model.task == "ranking"
    sizes += f", {np.count_nonzero(rows.y)} {'relevant' if ranks else 'positive'}"
    if ranks and qid is not None:
        counted = f"{np.unique(qid[rows.y > 0]).size} of {np.unique(qid).size}"
        sizes += f"; means over the {counted} queries with a relevant row"
    return sizes
