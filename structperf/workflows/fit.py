"""Train a model on a file."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from structperf._lazy import gathered, is_collection
from structperf._typing import Array, Floats, Matrix
from structperf.adapters import as_model
from structperf.constraints import ConstraintCheck
from structperf.data.roles import GROUP
from structperf.data.transformer import fit_features
from structperf.decisions.calibrating import platt
from structperf.decisions.evidence import effective_sizes, with_evidence, with_prior
from structperf.decisions.held_out import take_rows
from structperf.io.errors import Notify, in_file
from structperf.losses.base import Measure
from structperf.model.layout import SparseLayout
from structperf.model.model import Model
from structperf.model.schema import Schema
from structperf.model.score_profile import with_score_profile
from structperf.store.file_model import FileModel
from structperf.workflows import methods, pairs
from structperf.workflows.labelled import Labelled
from structperf.workflows.options import refuse_unused
from structperf.workflows.training import (
    TrainingFile,
    TrainingSet,
    by_column,
    checked_columns,
    read_task,
    without_remarks_on_columns,
)

# The usual rule: with fewer rows of the rarer class for each feature, a model overfits.
_ROWS_PER_FEATURE = 10


@dataclass(frozen=True)
class FitResult:
    """A trained model, with its measure and its limits on the training rows."""

    saved: FileModel
    method: str
    rows: Labelled
    n_features: int
    value: float
    checks: list[ConstraintCheck]
    seconds: float


def fit(
    file: TrainingFile,
    measure: Measure,
    note: Notify,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FitResult:
    """Train for a measure. ``options`` are those of :data:`methods.OPTIONS`."""
    method = method or methods.methods_for(measure)[0]
    options = methods.checked_options(method, options or {}, file.text)
    scheduler, scale = options.pop("scheduler", None), not options.pop("no_scale", False)
    limits, prior = tuple(options.get("constraints", ())), options.get("prior")
    with _connected(scheduler, note), threadpool_limits(n_jobs):
        task = read_task(file, measure, note, remote=scheduler is not None)
        data, y, labels, ranks, real_targets = task
        if ranks:
            given = {"constraints": limits, "prior": prior}
            refuse_unused(given, "is for a classifier, but with queries this model only ranks")
        with in_file(file.source.path):
            columns = checked_columns(task)
            schema, step, X = _features(task, method, scale, note)
            options = by_column(options, schema, step)
        if step is None and data.typing.special_values:
            options["special_values"] = data.typing.special_values
        estimator = methods.make_estimator(method, measure, ranks=ranks, **options)
        running = {"verbose": verbose, "n_jobs": n_jobs or -1}
        estimator.set_params(**{k: v for k, v in running.items() if hasattr(estimator, k)})
        start = time.perf_counter()
        _train(estimator, X, task, by_group=any(limit.needs_groups for limit in limits))
        seconds = time.perf_counter() - start
        inner = as_model(estimator)
        sums = _sums(inner, X)

    if step is not None:
        step.restrict(np.isin(np.arange(X.shape[1]), inner.used))
    by_query = data.qid is not None and measure.kind == "scores"
    record = {"limits": limits, "by_query": by_query, "real_targets": real_targets}
    saved = FileModel.of(estimator, step, data.layout, labels, ranks, measure=measure, **record)
    keywords: dict[str, Any] = task.keywords
    if not ranks:
        target = replace(task.target, y=y > 0) if y.dtype.kind == "f" else task.target
        target = with_prior(with_evidence(target, None if is_collection(X) else X), prior)
        keywords = keywords | ({} if prior is None else {"sample_weight": target.weight})
        if saved.model.calibration is None:
            few = effective_sizes(target).min() < _ROWS_PER_FEATURE * inner.used.size
            provenance = replace(saved.model.provenance, optimistic=bool(few))
            model = replace(saved.model, calibration=platt(target, sums), provenance=provenance)
            saved = replace(saved, model=model)
    needed = {key: keywords[key] for key in saved.model.needs}
    profiled = with_score_profile(
        saved.model, columns, keywords.get("sample_weight"), sums, **needed
    )
    saved = replace(saved, model=profiled)
    rows = Labelled.of(saved.model, sums, y, keywords)
    value = rows.score(pairs.ORDERED_PAIRS if real_targets else measure)
    if saved.model.task == "binary" and not limits:
        _warn_if_trivial(rows, measure, value, note)
    return FitResult(saved, method, rows, len(inner.schema), value, rows.checks(limits), seconds)


@contextmanager
def _connected(address: str | None, note: Notify) -> Iterator[None]:
    """Run Dask's work on the scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install structperf's dask extra") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786")
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach the Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            note(f"the scheduler at {address} has no workers yet; waiting for one")
        yield


def _features(
    task: TrainingSet, method: str, scale: bool, note: Notify
) -> tuple[Schema | None, Any, Matrix]:
    """Return a table's schema, the preprocessor if one is needed, and what the estimator takes."""
    data, is_raw = task.data, method in methods.RAW
    if data.schema is None and task.real_targets:
        raise ValueError("--scheduler needs two labels, or grades 0, 1, 2 and so on")
    if isinstance(data.layout, SparseLayout):
        return None, *fit_features(data, scale and not is_raw, note)
    if not is_raw:
        step, X = fit_features(data, scale, note)
        return getattr(step.encoding_, "schema", None), step, X
    if data.schema is not None:
        return data.schema, None, data.X
    schema = data.X.fit_encoding(False, note, fills=False).schema
    return schema, None, data.X.frame(schema)


def _train(estimator: Any, X: Matrix, task: TrainingSet, by_group: bool) -> None:
    y, keywords = task.y, {k: v for k, v in task.keywords.items() if by_group or k != GROUP}
    if task.real_targets:
        rows, y, lists = pairs.as_binary_lists(y, task.data.qid)
        X = take_rows(X, rows)
        keywords = {key: column[rows] for key, column in keywords.items()} | {"qid": lists}
    with without_remarks_on_columns():
        methods.fit_estimator(estimator, X, y, **keywords)


def _sums(model: Model, X: Matrix) -> Floats:
    def scores(part: Matrix) -> Array:
        return model.scores(model.batch(part, check=False))

    if not is_collection(X):
        return scores(X)
    from structperf.distributed.scoring import lazy_scores

    return np.asarray(*gathered(lazy_scores(X, scores, model.intercept.shape)))


def _warn_if_trivial(rows: Labelled, measure: Measure, value: float, note: Notify) -> None:
    """Say if the model, or the measure itself, does no better than one label for all rows."""
    sign = 1 if measure.greater_is_better else -1
    advice = "choose another --loss, or set a limit, as in --at-least precision=0.5"
    for flag, which in [(True, "every row"), (False, "no row")]:
        if np.all(rows.decided == flag):
            return note(f"warning: the model flags {which} of the training file; {advice}")
        constant = rows._replace(decided=np.full(rows.y.size, flag))
        if measure.kind == "labels" and sign * constant.score(measure) >= sign * value:
            return note(f"warning: flagging {which} is as good by {measure.name}; {advice}")
