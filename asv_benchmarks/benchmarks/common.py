"""Generated problems and a stopwatch, for the asv suite and the studies."""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from structperf import Loss, get_loss
from structperf._typing import Bools, Floats, Indices


def standard_problem(
    n: int, shift: float = 0.6, seed: int = 0, n_features: int = 50, share: float = 0.05
) -> tuple[Floats, Bools]:
    """Return normal features and a share of positives, which are shifted in ten of them."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    X = rng.standard_normal((n, n_features))
    X[y, :10] += shift
    return X, y


def curved_problem(n: int, seed: int = 0) -> tuple[Floats, Bools]:
    """Return 50 normal features, and labels whose log-odds have lines, curves and two pairs."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 50))
    log_odds = X[:, :5].sum(axis=1) / 2 + np.cos(2 * X[:, 5:10]).sum(axis=1) - 5
    log_odds += X[:, 0] * X[:, 10] + X[:, 1] * (X[:, 5] > 0)
    return X, rng.logistic(size=n) < log_odds


def short_queries(n_queries: int) -> tuple[Floats, Indices, Indices]:
    """Return ten normal features, three grades and the queries, of three rows each."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3 * n_queries, 10))
    grades = np.digitize(X[:, :3].sum(axis=1) + 2 * rng.standard_normal(len(X)), [1, 3])
    return X, grades, np.arange(len(X)) // 3


def scored_list(n: int, share: float) -> tuple[Bools, Floats]:
    """Return labels and scores that overlap, as they do in the middle of a fit."""
    rng = np.random.default_rng(0)
    y = rng.random(n) < share
    return y, rng.standard_normal(n) + np.where(y, 1.0, -1.0)


def loss_for(name: str, y: Bools) -> Loss:
    """Return the loss with its defaults, but half the positives as the k of a top-k measure."""
    if name in ("precision_at_k", "recall_at_k"):
        return get_loss(name, k=int(y.sum()) // 2)
    return get_loss(name)


def best_times(*calls: Callable[[], object], repeat: int = 7) -> list[float]:
    """Return each call's shortest time. They take turns, so that drift hits all alike."""
    best = [np.inf] * len(calls)
    for _ in range(repeat):
        for i, call in enumerate(calls):
            started = time.perf_counter()
            call()
            best[i] = min(best[i], time.perf_counter() - started)
    return best


def peak_bytes(call: Callable[[], object]) -> int:
    """Return the most memory that the call had allocated at once through Python and NumPy."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
