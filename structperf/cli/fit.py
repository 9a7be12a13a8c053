"""``structperf fit``: train a model and save it with its preprocessing."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from structperf import _methods
from structperf._typing import Array
from structperf.cli import cluster, common, output, pairs
from structperf.cli.scoring import Predictions
from structperf.io.errors import FileError, count, in_file
from structperf.io.models.calibration import Calibration
from structperf.io.models.file_model import FileModel
from structperf.io.models.store import save
from structperf.io.tables.preprocessing import fit_preprocessing
from structperf.io.tables.source import has_data_suffix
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
    data, y, labels, ranks, real_targets = common.read_task(args, measure)
    if real_targets and args.scheduler is not None:
        raise ValueError("--scheduler needs two labels, or grades 0, 1, 2 and so on")
    if ranks and data.weight is not None:
        output.note("warning: the cost: fields are not used, as a ranker weighs all queries alike")
    if method == "structural":
        options["verbose"] = output.shows_progress()
    estimator = _methods.make_estimator(
        method, measure, ranks=ranks, random_state=args.seed, **options
    )
    with in_file(args.data):
        if args.scheduler is None:
            preprocessing = fit_preprocessing(data.X, args.scale, data.categorical)
            X = preprocessing.transform(data.X, output.note)
        else:
            preprocessing = data.X.fit_preprocessing(args.scale, output.note)
            X = data.X.transform(preprocessing)
    start = time.perf_counter()
    if real_targets:
        rows, upper, lists = pairs.as_binary_lists(y, data.qid)
        _methods.fit_estimator(estimator, X[rows], upper, lists)
    else:
        _methods.fit_estimator(estimator, X, y, data.qid, None if ranks else data.weight)
    seconds = time.perf_counter() - start

    model = FileModel(
        estimator, preprocessing, measure, labels, ranks, data.schema, None, real_targets
    )
    predictions = Predictions.of(model, X)
    value = predictions.score(pairs.ORDERED_PAIRS if real_targets else measure, y, data.qid)
    if not ranks:
        limited = any(options.get(name) is not None for name in _LIMITS)
        _warn_if_trivial(predictions, measure, y, value, limited)
    if not ranks and not model.scores_are_probabilities:
        model = replace(model, calibration=Calibration.fit(predictions.scores, y > 0, X.shape[1]))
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
_LIMITS = ("max_fpr", "min_recall", "min_precision")


def _warn_if_trivial(
    predictions: Predictions, measure: Measure, y: Array, value: float, limited: bool
) -> None:
    """Say if the model, or the measure itself, does no better than one label for all rows."""
    assert predictions.positive is not None
    sign = 1 if measure.greater_is_better else -1
    advice = "choose another --loss, or set a limit, as in --method plug-in --min-precision 0.5"
    for flag, rows in [(True, "every row"), (False, "no row")]:
        constant = predictions._replace(positive=np.full(y.size, flag))
        if np.all(predictions.positive == flag):
            output.note(f"warning: the model flags {rows} of the training file; {advice}")
            return
        if (
            measure.kind == "labels"
            and not limited
            and sign * constant.score(measure, y, None) >= sign * value
        ):
            output.note(f"warning: flagging {rows} is as good by {measure.name}; {advice}")
            return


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
