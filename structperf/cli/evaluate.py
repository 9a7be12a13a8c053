"""``structperf evaluate``: a model's measure and its usual companions, with intervals."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from tqdm import tqdm

from structperf.cli import common, output, pictures
from structperf.cli.scoring import Predictions
from structperf.io.dataset import read_for_model
from structperf.io.errors import count, in_file
from structperf.io.file_model import FileModel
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
        data = read_for_model(common.source_of(args), model, output.note, with_target=True)
        assert data.target is not None
        y = data.target.grades() if model.labels is None else data.target.positives(model.labels)
        if data.qid is None and getattr(model.estimator, "by_query_", False):
            raise ValueError("there is no qid, but the model was trained to rank within queries")
        predictions = Predictions.of(model, model.preprocessing.transform(data.X, output.note))
        n_positive = int(np.count_nonzero(y))
        measures = _with_companions(measure, model.ranks, both_classes=0 < n_positive < y.size)
        settings = {"confidence": args.confidence, "n_resamples": args.resamples}
        intervals = [
            predictions.interval(each, y, data.qid, random_state=args.seed, **settings)
            for each in tqdm(measures, disable=not output.shows_progress(), leave=False)
        ]
        if args.plot:
            figure = pictures.evaluation(model, measure, y, data.qid, predictions)
            pictures.save(figure, args.plot)

    n_queries = None if data.qid is None else np.unique(data.qid).size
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
    if model.ranks and data.qid is not None:
        n_counted = np.unique(data.qid[y > 0]).size
        sizes += f"; means over the {n_counted} of {n_queries} queries with a relevant row"
    print(sizes)
    output.print_table(
        ["measure", "value", f"{100 * args.confidence:g}% interval"],
        [[output.describe(each), *output.interval_cells(*interval)] for each, interval in results],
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
