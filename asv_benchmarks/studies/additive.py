"""StructGAM beside LightGBM, the explainable boosting machine (EBM) and StructSVC."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from asv_benchmarks.benchmarks.common import curved_problem, peak_bytes
from asv_benchmarks.studies import business, quality
from asv_benchmarks.studies.common import publish
from structperf import StructGAM, StructSVC, metrics
from structperf._typing import Bools, Floats

NAMES = ("partial_auc", "average_precision", "f1")
TITLES = [quality.MEASURES[name] for name in NAMES]
MODELS = ("StructGAM", "StructGAM for log-loss", "EBM", "LightGBM")
SPLITS = 3


def judged(y: Bools, scores: Floats, flagged: Bools) -> list[float]:
    return [metrics.score(name, y, flagged if name == "f1" else scores) for name in NAMES]


def business_scores(name: str, seed: int, cache: Path | None) -> Floats:
    """Return the test scores, of shape (models, measures)."""
    X, X_test, y, y_test = business.split(name, seed)
    trained = [StructGAM(loss).fit(X, y).score(X_test, y_test) for loss in NAMES]
    scores = StructGAM(surrogate="logistic").fit(X, y).decision_function(X_test)
    rivals = [business.cached_rival(method, name, seed, cache) for method in MODELS[2:]]
    theirs = [judged(y_test, r.scores, r.scores >= r.threshold) for r in rivals]
    return np.array([trained, judged(y_test, scores, scores > 0), *theirs])


def on_business_sets(cache: Path | None) -> None:
    found = [[business_scores(n, seed, cache) for seed in range(SPLITS)] for n in business.SETS]
    table = np.mean(found, axis=1)
    means = zip(MODELS, table.mean(axis=0), strict=True)
    rows = [[model, *(f"{v:.3f}" for v in row)] for model, row in means]
    publish("additive.md", "business", ["model", *TITLES], rows)
    rows = [
        [name, *(f"{v:.3f} ({v - ebm:+.3f}, {v - lgbm:+.3f})" for v, _, ebm, lgbm in scores.T)]
        for name, scores in zip(business.SETS, table, strict=True)
    ]
    publish("additive.md", "sets", ["set", *TITLES], rows)


def small_scores(task: quality.Task, seed: int) -> list[list[float]]:
    """Return the test scores of StructGAM and of StructSVC, for each measure."""
    X, y, *test = quality.split(task, seed)
    return [
        [kind(name).fit(X, y).score(*test) for kind in (StructGAM, StructSVC)] for name in NAMES
    ]


def on_small_data() -> None:
    rows = []
    for group in ("the 13 tasks, 50 positives", "coil2000"):
        found = [small_scores(t, seed) for t in quality.GROUPS[group] for seed in range(SPLITS)]
        means = np.mean(found, axis=0)
        rows.append([group, *(f"{ours:.3f} ({ours - linear:+.3f})" for ours, linear in means)])
    publish("additive.md", "small", ["data", *TITLES], rows)


def seconds(model: Any, X: Any, y: Bools, repeat: int = 1) -> float:
    """Return the least CPU time of a fit."""
    times = []
    for _ in range(repeat):
        start = time.process_time()
        clone(model).fit(X, y)
        times.append(time.process_time() - start)
    return min(times)


def fit_times() -> None:
    found = []
    for name in business.SETS:
        X, _, y, _ = business.split(name, 0)
        ours = sum(seconds(StructGAM(loss), X, y, 2) for loss in NAMES) / len(NAMES)
        lgbm, ebm = (business.rival_model(method) for method in ("LightGBM", "EBM"))
        found.append([ours, seconds(lgbm, X, y, 3), seconds(ebm, X, y)])
    rows = [
        [name, f"{ours:.2f}", f"{ours / lgbm:.1f}", f"{ours / ebm:.3f}"]
        for name, (ours, lgbm, ebm) in zip(
            [*business.SETS, "**mean**"], [*found, np.mean(found, axis=0)], strict=True
        )
    ]
    publish("additive.md", "times", ["set", "seconds", "× LightGBM", "× EBM"], rows)


def scaling() -> None:
    rows = []
    for n in (10**5, 10**6):
        X, y = curved_problem(n)
        ours, lgbm = (seconds(m, X, y) for m in (StructGAM(), business.rival_model("LightGBM")))
        memory = peak_bytes(partial(StructGAM().fit, X, y)) / X.nbytes
        rows.append([f"{n:,}", f"{ours:.1f}", f"{ours / lgbm:.1f}", f"{memory:.2f}"])
    publish("additive.md", "scaling", ["rows", "seconds", "× LightGBM", "memory, × X"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="business, small, times or scaling; default: all")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the rivals' test scores")
    args = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "business": partial(on_business_sets, args.cache),
        "small": on_small_data,
        "times": fit_times,
        "scaling": scaling,
    }
    if not set(args.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    warnings.simplefilter("ignore")
    for part in args.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
