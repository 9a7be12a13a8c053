"""``structperf evaluate``: a model's measure and its usual companions, with intervals."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict

import numpy as np
from tqdm import tqdm

from structperf._typing import Array
from structperf.cli import common, output, pairs, pictures
from structperf.cli.scoring import Predictions
from structperf.io.errors import count, in_file
from structperf.io.models.file_model import FileModel
from structperf.io.tables.dataset import query_codes, single_labels
from structperf.io.tables.labels import Target
from structperf.io.tables.new_rows import read_chunks
from structperf.io.tables.table import joined
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure

_OF_LABELS = ("f1", "precision", "recall", "accuracy", "am")
_OF_SCORES = ("auc", "average_precision")


def run(args: Namespace) -> None:
    model = common.load_file_model(args)
    measure = _chosen_measure(args, model)
    if args.plot:
        pictures.check_path(args.plot, args.data, args.model)
    with in_file(args.data):
        predictions, target, qid = _read(args, model)
        if qid is None and (model.real_targets or getattr(model.estimator, "by_query_", False)):
            raise ValueError("there is no qid, but the model was trained to rank within queries")
        if model.real_targets and measure == pairs.AUC:
            y, measures = pairs.levels(target.numbers(), qid), [pairs.ORDERED_PAIRS]
        else:
            y = target.grades() if model.labels is None else target.positives(model.labels)
            measures = _with_companions(measure, model.ranks, both_classes=y.any() and not y.all())
        n_positive = int(np.count_nonzero(y))
        settings = {"confidence": args.confidence, "n_resamples": args.resamples}
        intervals = [
            predictions.interval(each, y, qid, random_state=args.seed, **settings)
            for each in tqdm(measures, disable=not output.shows_progress(), leave=False)
        ]
        if args.plot:
            figure = pictures.evaluation(model, measure, y, qid, predictions)
            pictures.save(figure, args.plot)

    n_queries = None if qid is None else np.unique(qid).size
    results = list(zip(measures, intervals, strict=True))
    if args.json:
        output.print_json(
            {
                "n_rows": y.size,
                "n_positive": n_positive,
                "n_queries": n_queries,
                "confidence": args.confidence,
                "measures": [
                    {"name": each.name, "params": each.params, **interval._asdict()}
                    for each, interval in results
                ],
            }
        )
        return
    sizes = f"{count(y.size, 'row')}, {n_positive} {'relevant' if model.ranks else 'positive'}"
    if model.ranks and qid is not None:
        n_counted = np.unique(qid[y > 0]).size
        sizes += f"; means over the {n_counted} of {n_queries} queries with a relevant row"
    print(sizes)
    output.print_table(
        ["measure", "value", f"{100 * args.confidence:g}% interval"],
        [[output.describe(each), *output.interval_cells(*interval)] for each, interval in results],
    )


def _read(args: Namespace, model: FileModel) -> tuple[Predictions, Target, Array | None]:
    """Score the rows a chunk at a time, and keep of them only the target and the qid."""
    schema, parts, columns, lines = model.schema, [], defaultdict(list), []
    target, qid = ("label", "qid") if schema is None else (schema.target, schema.qid)
    source, optional = common.source_of(args), [] if qid is None else [qid]
    required = [target, *optional] if schema and model.ranks else [target]
    for chunk in read_chunks(source, model.preprocessing, schema, output.note, required, optional):
        parts.append(Predictions.of(model, chunk.X))
        lines.append(chunk.lines)
        for name, column in chunk.columns.items():
            columns[name].append(column)
    labels = joined(columns[target])
    return (
        Predictions.joined(parts),
        Target(labels, target) if schema else single_labels(labels, np.concatenate(lines)),
        query_codes(joined(columns[qid]), qid) if qid is not None and qid in columns else None,
    )


def _chosen_measure(args: Namespace, model: FileModel) -> Measure:
    if args.loss is not None:
        return get_measure(args.loss, **dict(args.param))
    return get_measure(model.measure.name, **{**model.measure.params, **dict(args.param)})


def _with_companions(measure: Measure, ranks: bool, both_classes: bool) -> list[Measure]:
    others = [get_measure(name) for name in ("ndcg", "mrr") * ranks + _OF_LABELS * (not ranks)]
    others += map(get_measure, _OF_SCORES)
    usable = [each for each in others if both_classes or not each.needs_both_classes]
    return [measure, *(m for m in usable if output.describe(m) != output.describe(measure))]
