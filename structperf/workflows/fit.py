"""Train a model on a file."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from structperf._typing import Matrix
from structperf.constraints import ConstraintCheck
from structperf.data.preprocessing import TablePreprocessing, as_raw, fit_preprocessing
from structperf.data.roles import GROUP
from structperf.io.errors import Report, in_file
from structperf.losses.base import Measure
from structperf.store.file_model import FileModel
from structperf.workflows import methods, pairs
from structperf.workflows.evaluate import labelled
from structperf.workflows.labelled import Labelled, limits_of
from structperf.workflows.training import Task, TrainingFile, read_task, with_columns


@dataclass(frozen=True)
class Fitted:
    """A trained model, with its measure and its limits on the training rows."""

    model: FileModel
    method: str
    rows: Labelled
    n_features: int
    value: float
    checks: list[ConstraintCheck]
    seconds: float


def fit(
    file: TrainingFile,
    measure: Measure,
    note: Report,
    method: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Fitted:
    """Train for a measure. ``options`` are those of :data:`methods.OPTIONS`."""
    method = method or methods.methods_for(measure)[0]
    options = methods.checked_options(method, options or {})
    scheduler, scale = options.pop("scheduler", None), not options.pop("no_scale", False)
    limits = options.get("constraints", ())
    with _connected(scheduler, note), threadpool_limits(n_jobs):
        task = read_task(file, measure, note, remote=scheduler is not None)
        if task.ranks and limits:
            raise ValueError("limits are for a classifier, but with queries this model only ranks")
        with in_file(file.source.path):
            preprocessing, X = _prepare(task, method, scale, scheduler is not None, note)
            options = with_columns(options, preprocessing)
        estimator = methods.make_estimator(method, measure, ranks=task.ranks, **options)
        running = {"verbose": verbose, "n_jobs": n_jobs or -1}
        estimator.set_params(**{k: v for k, v in running.items() if hasattr(estimator, k)})
        keywords = task.keywords
        if not any(limit.needs_groups for limit in limits):
            keywords = {role: column for role, column in keywords.items() if role != GROUP}
        start = time.perf_counter()
        if task.real_targets:
            chosen, upper, lists = pairs.as_binary_lists(task.y, task.data.qid)
            methods.fit_estimator(estimator, getattr(X, "iloc", X)[chosen], upper, qid=lists)
        else:
            methods.fit_estimator(estimator, X, task.y, **keywords)
        seconds = time.perf_counter() - start

        data, y, labels, ranks, real_targets = task
        model = FileModel(
            estimator, preprocessing, measure, labels, ranks, data.schema, None, real_targets
        )
        rows = labelled(model, X, y, task.keywords, measure.kind == "probabilities")
        value = rows.score(pairs.ORDERED_PAIRS if real_targets else measure)
        checks = rows.checks(limits_of(model))
        if not (ranks or model.has_many or checks):
            _warn_if_trivial(rows, measure, value, note)
        model = model.calibrated(X, y, data.keywords.get("sample_weight"))
    return Fitted(model, method, rows, X.shape[1], value, checks, seconds)


@contextmanager
def _connected(address: str | None, note: Report) -> Iterator[None]:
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


def _prepare(
    task: Task, method: str, scale: bool, remote: bool, note: Report
) -> tuple[Any, Matrix]:
    """Return the fitted preprocessing, and the features that it makes of the training rows."""
    data, raw = task.data, method == "additive"
    if remote:
        if task.real_targets:
            raise ValueError("--scheduler needs two labels, or grades 0, 1, 2 and so on")
        described = data.X.fit_preprocessing(scale, note)
        return described, data.X.transform(described)
    preprocessing = fit_preprocessing(data.X, scale and not raw, data.categorical)
    if raw and isinstance(preprocessing, TablePreprocessing):
        preprocessing = as_raw(preprocessing)
    X = preprocessing.transform(data.X, note)
    # From two cells in three, a dense array is the smaller as well as the quicker.
    full = sparse.issparse(X) and 3 * X.nnz >= 2 * X.shape[0] * X.shape[1]
    return preprocessing, X.toarray() if full else X


def _warn_if_trivial(rows: Labelled, measure: Measure, value: float, note: Report) -> None:
    """Say if the model, or the measure itself, does no better than one label for all rows."""
    sign = 1 if measure.greater_is_better else -1
    advice = "choose another --loss, or set a limit, as in --at-least precision=0.5"
    for flag, which in [(True, "every row"), (False, "no row")]:
        if np.all(rows.decided == flag):
            return note(f"warning: the model flags {which} of the training file; {advice}")
        constant = rows._replace(decided=np.full(rows.y.size, flag))
        if measure.kind == "labels" and sign * constant.score(measure) >= sign * value:
            return note(f"warning: flagging {which} is as good by {measure.name}; {advice}")
