"""``structperf fit``: train a model and save it with its preprocessing."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from typing import Any

import numpy as np
from scipy import sparse

from structperf import _methods
from structperf._typing import Matrix
from structperf.cli import cluster, common, limits, output, pairs
from structperf.cli.scoring import Judged, Predictions, limits_of
from structperf.cli.task import Task, given_options, limit_options, monotone_options, read_task
from structperf.data.labels import Labels
from structperf.data.preprocessing import TablePreprocessing, as_raw, fit_preprocessing
from structperf.data.roles import GROUP
from structperf.data.source import has_data_suffix
from structperf.io.errors import FileError, count, in_file
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.store.file_model import FileModel
from structperf.store.store import save

_DETAILS = ("surrogate", "n_iter", "objective", "gap", "threshold")


def run(args: Namespace) -> None:
    measure = get_measure(args.loss, **dict(args.param))
    method = args.method or _methods.methods_for(measure)[0]
    options = given_options(args, method) | limit_options(args, method)
    common.check_output(args.model, args.data)
    if os.path.exists(args.model) and has_data_suffix(args.model) and not _is_model(args.model):
        raise FileError(f"{args.model}: this looks like a data file, and MODEL would replace it")
    if args.scheduler is not None and method != "structural":
        raise ValueError(f"--scheduler is for --method structural, not {method}")
    with cluster.connected(args.scheduler):
        task = read_task(args, measure)
        if task.ranks and (limits.named_of(args) or "constraints" in options):
            raise ValueError("limits are for a classifier, but with queries this model only ranks")
        with in_file(args.data):
            preprocessing, X = _prepare(args, task, method)
            options |= monotone_options(args, preprocessing)
        if method in ("structural", "additive"):
            options |= {"verbose": output.shows_progress(), "n_jobs": args.jobs}
        estimator = _methods.make_estimator(
            method, measure, ranks=task.ranks, random_state=args.seed, **options
        )
        start = time.perf_counter()
        _fit(estimator, X, task, by_group=bool(args.parity))
        seconds = time.perf_counter() - start

        data, y, labels, ranks, real_targets = task
        model = FileModel(
            estimator, preprocessing, measure, labels, ranks, data.schema, None, real_targets
        )
        predictions = Predictions.of(model, X, data.keywords, measure.kind == "probabilities")
        judged = Judged(predictions, y, data.qid, data.keywords)
        value = judged.score(pairs.ORDERED_PAIRS if real_targets else measure)
        checks = judged.checks(limits_of(model))
        if not (ranks or model.has_many or checks):
            _warn_if_trivial(judged, measure, value)
        save(model.calibrated(X, y, data.keywords.get("sample_weight")), args.model)

    summary = {
        "model": args.model,
        "method": method,
        "loss": measure.name,
        "params": measure.params,
        "target": None if data.schema is None else data.schema.target,
        "pos_label": labels.positive if isinstance(labels, Labels) else None,
        "classes": model.written_labels if model.has_many else None,
        "n_rows": X.shape[0],
        "n_features": X.shape[1],
        "n_queries": None if data.qid is None else np.unique(data.qid).size,
        "training_score": value,
        "limits": limits.checks_json(checks),
        "fit_time": seconds,
        "C": getattr(estimator, "C_", getattr(estimator, "C", options.get("C", 1.0))),
        **{name: getattr(estimator, f"{name}_", None) for name in _DETAILS},
    }
    if args.json:
        output.print_json(summary)
    else:
        _print_summary(summary, output.describe(measure))


def _prepare(args: Namespace, task: Task, method: str) -> tuple[Any, Matrix]:
    """Return the fitted preprocessing, and the features that it makes of the training rows."""
    data, raw = task.data, method == "additive"
    if args.scheduler is not None:
        if task.real_targets:
            raise ValueError("--scheduler needs two labels, or grades 0, 1, 2 and so on")
        remote = data.X.fit_preprocessing(args.scale, output.note)
        return remote, data.X.transform(remote)
    preprocessing = fit_preprocessing(data.X, args.scale and not raw, data.categorical)
    if raw and isinstance(preprocessing, TablePreprocessing):
        preprocessing = as_raw(preprocessing)
    X = preprocessing.transform(data.X, output.note)
    # From two cells in three, a dense array is the smaller as well as the quicker.
    full = sparse.issparse(X) and 3 * X.nnz >= 2 * X.shape[0] * X.shape[1]
    return preprocessing, X.toarray() if full else X


def _fit(estimator: Any, X: Matrix, task: Task, by_group: bool) -> None:
    data = task.data
    if task.real_targets:
        rows, upper, lists = pairs.as_binary_lists(task.y, data.qid)
        by_position: Any = getattr(X, "iloc", X)
        _methods.fit_estimator(estimator, by_position[rows], upper, lists)
    else:
        keywords = {role: c for role, c in data.keywords.items() if by_group or role != GROUP}
        _methods.fit_estimator(estimator, X, task.y, data.qid, **keywords)


def _warn_if_trivial(judged: Judged, measure: Measure, value: float) -> None:
    """Say if the model, or the measure itself, does no better than one label for all rows."""
    sign = 1 if measure.greater_is_better else -1
    advice = "choose another --loss, or set a limit, as in --at-least precision=0.5"
    for flag, rows in [(True, "every row"), (False, "no row")]:
        if np.all(judged.predictions.decided == flag):
            output.note(f"warning: the model flags {rows} of the training file; {advice}")
            return
        constant = judged.predictions._replace(decided=np.full(judged.y.size, flag))
        if measure.kind == "labels" and (
            sign * judged._replace(predictions=constant).score(measure) >= sign * value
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
    if isinstance(summary["threshold"], float):
        details.append(f"threshold {summary['threshold']:.4g}")
    print(f"{summary['method']} model ({', '.join(details)}) in {summary['fit_time']:.2f} s")
    print(f"trained on {', '.join(sizes)}")
    print(f"{measure} on the training rows: {summary['training_score']:.4f}")
    for check in summary["limits"]:
        met = "met" if check["met"] else "NOT met"
        print(f"{check['limit']} on the training rows: {check['value']:.4f}, {met}")
    print(f"saved to {summary['model']}")


def _is_model(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(200)
    return not start or start.lstrip().startswith(b"{")
