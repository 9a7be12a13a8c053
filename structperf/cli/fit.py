"""``structperf fit``: train a model and save it with its preprocessing."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from typing import Any

import numpy as np

from structperf import _methods
from structperf.cli import cluster, common, output
from structperf.cli.scoring import Predictions
from structperf.io.errors import FileError, count, in_file
from structperf.io.file_model import FileModel
from structperf.io.model import save
from structperf.io.preprocessing import fit_preprocessing
from structperf.io.source import has_data_suffix
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure


def run(args: Namespace) -> None:
    measure = get_measure(args.loss, **dict(args.param))
    method = args.method or _methods.methods_for(measure)[0]
    options = common.given_options(args, method)
    common.check_output(args.model, args.data)
    if os.path.exists(args.model) and has_data_suffix(args.model) and not _is_model(args.model):
        raise FileError(f"{args.model}: this looks like a data file, and MODEL would replace it")
    if args.scheduler is not None and method != "structural":
        raise ValueError(f"--scheduler is for --method structural, not {method}")
    with cluster.connected(args.scheduler):
        _train(args, measure, method, options)


def _train(args: Namespace, measure: Measure, method: str, options: dict[str, Any]) -> None:
    data, y, labels, ranks = common.read_task(args, measure)
    if method == "structural":
        options["verbose"] = output.shows_progress()
    estimator = _methods.make_estimator(
        method, measure, ranks=ranks, random_state=args.seed, **options
    )
    with in_file(args.data):
        if args.scheduler is None:
            preprocessing = fit_preprocessing(data.X, args.scale)
            X = preprocessing.transform(data.X, output.note)
        else:
            preprocessing = data.X.fit_preprocessing(args.scale, output.note)
            X = data.X.transform(preprocessing)
    start = time.perf_counter()
    _methods.fit_estimator(estimator, X, y, data.qid)
    seconds = time.perf_counter() - start

    model = FileModel(estimator, preprocessing, measure, labels, ranks, data.schema)
    value = Predictions.of(model, X).score(measure, y, data.qid)
    save(model, args.model)

    summary = {
        "model": args.model,
        "method": method,
        "loss": measure.name,
        "params": measure.params,
        "target": None if data.schema is None else data.schema.target,
        "pos_label": None if labels is None else labels.positive,
        "n_rows": X.shape[0],
        "n_features": X.shape[1],
        "n_queries": None if data.qid is None else np.unique(data.qid).size,
        "training_score": value,
        "fit_time": seconds,
        "C": getattr(estimator, "C_", options.get("C", 1.0)),
        **{name: getattr(estimator, f"{name}_", None) for name in _DETAILS},
    }
    if args.json:
        output.print_json(summary)
    else:
        _print_summary(summary, output.describe(measure))


_DETAILS = ("surrogate", "n_iter", "objective", "gap", "threshold")


def _print_summary(summary: dict[str, Any], measure: str) -> None:
    sizes = [count(summary["n_rows"], "row"), count(summary["n_features"], "feature")]
    if summary["n_queries"]:
        sizes.append(
            f"{summary['n_queries']} {'query' if summary['n_queries'] == 1 else 'queries'}"
        )
    details = [f"C = {summary['C']:g}"]
    if summary["surrogate"]:
        details.append(f"surrogate {summary['surrogate']}")
    if summary["threshold"] is not None:
        details.append(f"threshold {summary['threshold']:.4g}")
    print(f"{summary['method']} model ({', '.join(details)}) in {summary['fit_time']:.2f} s")
    print(f"trained on {', '.join(sizes)}")
    print(f"{measure} on the training rows: {summary['training_score']:.4f}")
    print(f"saved to {summary['model']}")


def _is_model(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(200)
    return not start or start.lstrip().startswith(b"{")
