"""Fits of 10⁷ × 50 rows on two Dask workers, against the same fits in memory on two threads.

python -m asv_benchmarks.studies.dask_scale [--quick] [--rows N] [--only linear|tables]

Each side runs in a process of its own, one after the other; both need X's 4 GB. The client's
process also holds the scheduler. Bytes are the pickled arguments and results of the calls to the
partitions.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import pickle
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from asv_benchmarks.studies.common import publish
from structperf import StructGAM, StructScorecard, StructSVC

CORES, COLUMNS, PARTITIONS = 2, 50, 10
TABLE_MODELS = StructGAM, StructScorecard
FITS = {
    "f1, default": {"loss": "f1"},
    "partial_auc, hinge": {"loss": "partial_auc", "surrogate": "hinge", "max_iter": 20},
    "auc, hinge": {"loss": "auc", "surrogate": "hinge", "max_iter": 20},
}


def labels(part: int, size: int) -> Any:
    return np.random.default_rng([0, part]).random(size) < 0.05


def features(part: int, size: int) -> Any:
    X = np.random.default_rng([1, part]).standard_normal((size, COLUMNS))
    X[labels(part, size), :10] += 0.6
    return X


def peak_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def timed_fit(options: dict[str, Any], X: Any, y: Any) -> dict[str, float]:
    warnings.filterwarnings("ignore", ".*max_iter")
    started = time.perf_counter()
    model = StructSVC(**options).fit(X, y)
    seconds = time.perf_counter() - started
    peak = peak_bytes()
    return {"seconds": seconds, "objective": model.objective_, "calls": model.n_iter_, "peak": peak}


def in_memory(size: int) -> list[dict[str, float]]:
    X = np.empty((PARTITIONS * size, COLUMNS))
    for part in range(PARTITIONS):
        X[part * size : (part + 1) * size] = features(part, size)
    y = np.concatenate([labels(part, size) for part in range(PARTITIONS)])
    with threadpool_limits(CORES):
        return [timed_fit(options, X, y) for options in FITS.values()]


def load_package() -> None:
    """Keep a worker's imports out of the first fit's time."""
    importlib.import_module("structperf.estimators.svc")


@contextmanager
def on_cluster(make: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """Start the workers, and yield X and y, which they hold."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    def array(make: Any, shape: tuple[int, ...], dtype: type) -> Any:
        parts = (dask.delayed(make)(part, size) for part in range(PARTITIONS))
        return da.concatenate([da.from_delayed(part, shape, dtype) for part in parts])

    # Dask spills from 60% of the limit, and a worker holds half of X.
    limit = 10**9 + 8 * COLUMNS * PARTITIONS * size
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": limit}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, protocol="tcp", **local) as cluster,
        Client(cluster) as client,
    ):
        X, y = dask.persist(array(make, (size, COLUMNS), float), array(labels, (size,), bool))
        wait([X, y])
        client.run(load_package)
        yield X, y


def on_workers(size: int) -> list[dict[str, float]]:
    with on_cluster(features, size) as (X, y):
        return [counted_fit(options, X, y) for options in FITS.values()]


def curved(part: int, size: int) -> Any:
    """Return rows whose positives are shifted in some columns, and spread out in others."""
    X, positive = (
        np.random.default_rng([1, part]).standard_normal((size, COLUMNS)),
        labels(part, size),
    )
    X[positive, :5] += 0.4
    X[positive, 5:10] *= 1.4
    return X


def table_fits(size: int, is_lazy: bool) -> list[tuple[float, float]]:
    """Return each model's score on new rows, and the process's peak by the end of the fits."""
    with ExitStack() as stack:
        if is_lazy:
            X, y = stack.enter_context(on_cluster(curved, size))
        else:
            X, y = (
                np.concatenate([f(p, size) for p in range(PARTITIONS)]) for f in (curved, labels)
            )
        models = [kind("partial_auc").fit(X, y) for kind in TABLE_MODELS]
    peak, test = peak_bytes(), (curved(PARTITIONS, 200_000), labels(PARTITIONS, 200_000))
    return [(model.score(*test), peak) for model in models]


def tables(sizes: list[int], quick: bool) -> None:
    rows = []
    for size in sizes:
        local, spread = (apart(partial(table_fits, is_lazy=lazy), size) for lazy in (False, True))
        n = size * PARTITIONS
        for kind, (here, _), (there, peak) in zip(TABLE_MODELS, local, spread, strict=True):
            sizes_in_mb = (f"{value / 1e6:.0f}" for value in (8 * COLUMNS * n, peak))
            rows.append([kind.__name__, f"{n:,}", f"{here:.4f}", f"{there:.4f}", *sizes_in_mb])
    header = ["Model", "Rows", "In memory", "On Dask", "X, MB", "Client's peak, MB"]
    report("tables", header, rows, quick)


def report(name: str, header: list[str], rows: list[list[str]], quick: bool) -> None:
    if quick:
        print("\n".join("\t".join(row) for row in [header, *rows]))
    else:
        publish("dask_scale", name, header, rows)


def n_bytes(value: Any) -> int:
    """Return the pickled size, without copying any array."""
    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers)


def counted_fit(options: dict[str, Any], X: Any, y: Any) -> dict[str, float]:
    """Fit, and add the mean bytes and round trips from one iteration to the next."""
    from structperf.distributed.partitions import Partitions
    from structperf.solvers.monitor import Monitor

    totals, marks = np.zeros(3), []
    run, record = Partitions.run, Monitor.record

    def counting_run(self: Any, function: Any, *shared: Any, each: Any = ()) -> Any:
        results = run(self, function, *shared, each=each)
        sent = len(self) * n_bytes(shared) + n_bytes(each)
        totals[:] += sent, n_bytes(results), len(self) > 0
        return results

    def marking_record(self: Any, objective: float) -> None:
        record(self, objective)
        if self.stage:  # not the logistic start
            marks.append(totals.copy())

    with (
        mock.patch.object(Partitions, "run", counting_run),
        mock.patch.object(Monitor, "record", marking_record),
    ):
        result = timed_fit(options, X, y)
    sent, received, trips = np.diff(marks, axis=0).mean(axis=0)
    return {**result, "sent": sent, "received": received, "trips": trips}


def apart(function: Any, size: int) -> list[Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, size).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run that writes nothing")
    parser.add_argument("--rows", type=int, help="default: 10,000,000, or 50,000 with --quick")
    parser.add_argument("--only", choices=["linear", "tables"])
    args = parser.parse_args()
    if args.only != "linear":
        tables([15_000] if args.quick else [25_000, 100_000], args.quick)
    if args.only == "tables":
        return
    size = (args.rows or (50_000 if args.quick else 10_000_000)) // PARTITIONS
    local, spread = apart(in_memory, size), apart(on_workers, size)
    x_bytes = 8 * COLUMNS * PARTITIONS * size

    times, wire = [], []
    for name, here, there in zip(FITS, local, spread, strict=True):
        times.append(
            [
                name,
                f"{here['calls']} / {there['calls']}",
                f"{here['seconds']:.1f}",
                f"{there['seconds']:.1f}",
                f"{there['seconds'] / here['seconds']:.2f}",
                f"{abs(there['objective'] / here['objective'] - 1):.0e}",
                f"{there['peak'] / 1e6:.0f} MB, {there['peak'] / x_bytes:.2f} of X",
            ]
        )
        per_row = (there["sent"] + there["received"]) / (PARTITIONS * size)
        counts = (f"{there[key]:,.0f}" for key in ("sent", "received"))
        wire.append([name, f"{there['trips']:.1f}", *counts, f"{per_row:.2g}"])
    found = {
        "dask": (
            ["Fit", "Iterations, memory / Dask", "Memory, s", "Dask, s", "Ratio"],
            ["Objectives differ by", "Client's peak so far"],
            times,
        ),
        "traffic": (["Fit", "Round trips"], ["Bytes out", "Bytes in", "Bytes a row"], wire),
    }
    for name, (first, rest, rows) in found.items():
        report(name, first + rest, rows, args.quick)


if __name__ == "__main__":
    main()
