"""Partial AUC of the structural SVMs and their published rivals, for docs/quality.md.

Run ``python -m asv_benchmarks.studies.published_pauc``; ``--quick`` is a tiny trial.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, parallel_config
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from asv_benchmarks.studies.common import DOCS, available, datasets, publish
from structperf import StructSVC, get_loss
from structperf.baselines import ASVM, GreedyPartialAUC, PAUCBoost
from structperf.metrics import make_scorer, score

METHODS = ["SVMpAUC", "SVMpAUC, tight", "SVM-AUC", "ASVM", "pAUCBoost", "greedy", "our default"]
# Narasimhan and Agarwal (2013), in per cent.
PUBLISHED = {
    "drug discovery [0, 0.1]": [65.25, None, 62.64, 63.80, 43.89, 8.33, None],
    "protein interaction [0, 0.1]": [51.79, None, 39.72, 44.51, 48.65, 47.33, None],
    "KDD Cup 2008, α > 0": [51.44, None, 50.50, None, 48.06, 46.99, None],
}
CS = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]
MU_TAU = [(0.1, 0.8), (0.3, 0.6), (0.5, 0.4), (0.3, 0.1)]
MAX_ITER = 1000
ROUNDS = np.array([10, 25, 50, 100])


class Task(NamedTuple):
    data: str
    alpha: float
    beta: float

    def __str__(self) -> str:
        return f"{self.data} [{self.alpha:g}, {self.beta:g}]"


TASKS = [
    Task("dud_cdk2", 0, 0.1),
    Task("mammography", 0, 0.1),
    Task("coil2000", 0, 0.1),
    Task("mammography", 0.02, 0.05),
]


class Outcome(NamedTuple):
    """One method's final model on one split."""

    area: float
    capped: bool
    collapsed: bool


def split(name: str, seed: int, quick: bool) -> tuple[Any, Any, Any, Any]:
    """Return a stratified 60/40 split: fingerprints as they are but sparse, others standardised."""
    data = datasets().load(name)
    X, y = data.X, data.y
    if quick:
        rows = np.concatenate([np.flatnonzero(y)[:40], np.flatnonzero(y == 0)[:200]])
        X, y = X[rows, :40], y[rows]
    train, test, y_train, y_test = train_test_split(
        X, y, test_size=0.4, stratify=y, random_state=seed
    )
    binary = np.isin(X, (0, 1)).all()
    prepare = sparse.csr_array if binary else StandardScaler().fit(train).transform
    return prepare(train), prepare(test), y_train, y_test


def boosted(task: Task, X: Any, y: Any, folds: StratifiedKFold) -> PAUCBoost:
    """Return pAUCBoost with the cross-validated number of rounds."""
    model = PAUCBoost(task.alpha, task.beta, n_estimators=int(ROUNDS[-1]))
    area = partial(score, "partial_auc", alpha=task.alpha, beta=task.beta)
    totals = np.zeros(ROUNDS.size)
    for train, test in folds.split(X, y):
        stages = list(clone(model).fit(X[train], y[train]).staged_decision_function(X[test]))
        if stages:
            totals += [area(y[test], stages[min(count, len(stages)) - 1]) for count in ROUNDS]
    return model.set_params(n_estimators=int(ROUNDS[totals.argmax()])).fit(X, y)


def run_split(task: Task, seed: int, quick: bool) -> dict[str, Outcome]:
    """Tune every method on the training part of one split, and score it on the rest."""
    X, X_test, y, y_test = split(task.data, seed, quick)
    span = {"alpha": task.alpha, "beta": task.beta}
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)

    def tuned(model: Any, grid: Any) -> Any:
        scorer = make_scorer("partial_auc", **span)
        search = GridSearchCV(model, grid, scoring=scorer, cv=folds, error_score="raise")
        return search.fit(X, y).best_estimator_

    def structural(loss: Any, surrogate: str) -> Any:
        model = StructSVC(loss, surrogate=surrogate, max_iter=MAX_ITER)
        return tuned(model, {"C": CS[2:3] if quick else CS})

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # they are counted in a table instead
        models = {
            "SVMpAUC": structural(get_loss("partial_auc", **span, tight=False), "hinge"),
            "SVMpAUC, tight": structural(get_loss("partial_auc", **span), "hinge"),
            "SVM-AUC": structural("auc", "hinge"),
            "pAUCBoost": boosted(task, X, y, folds),
            "greedy": GreedyPartialAUC(**span).fit(X, y),
            "our default": structural(get_loss("partial_auc", **span), "auto"),
        }
        if task.alpha == 0:  # ASVM cannot aim at a range that starts later
            grid = [{"mu": [mu], "tau": [tau]} for mu, tau in MU_TAU]
            models["ASVM"] = tuned(ASVM(max_iter=MAX_ITER), grid)
    return {
        name: Outcome(
            score("partial_auc", y_test, model.decision_function(X_test), **span),
            getattr(model, "n_iter_", 0) >= MAX_ITER,
            np.ptp(model.decision_function(X)) < 1e-6,
        )
        for name, model in models.items()
    }


def time_ranges(quick: bool) -> list[tuple[str, float, float, dict[bool, tuple[float, int]]]]:
    """Return the seconds (best of three) and oracle calls of both forms, as β and as α grows."""
    X, _, y, _ = split("dud_cdk2", 0, quick)
    spans = [("β", 0.0, beta) for beta in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)]
    spans += [("α", alpha, 0.5) for alpha in (0.0, 0.1, 0.2, 0.3, 0.4, 0.45)]

    def cost(alpha: float, beta: float, tight: bool) -> tuple[float, int]:
        loss = get_loss("partial_auc", alpha=alpha, beta=beta, tight=tight)
        model, seconds = StructSVC(loss, C=0.01, surrogate="hinge"), []
        for _ in range(1 if quick else 3):
            start = time.perf_counter()
            model.fit(X, y)
            seconds.append(time.perf_counter() - start)
        return min(seconds), model.n_iter_

    return [(v, a, b, {t: cost(a, b, t) for t in (False, True)}) for v, a, b in spans]


def order(values: Sequence[float | None]) -> str:
    """Rank the five methods that have published figures."""
    rivals = zip(METHODS, values, PUBLISHED["drug discovery [0, 0.1]"], strict=True)
    found = {name: value for name, value, published in rivals if published and value is not None}
    return " > ".join(sorted(found, key=lambda name: -found[name]))


def standard_error(values: Any) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def plot_areas(areas: dict[Task, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    axes = figure.subplots(1, len(areas), sharey=True)
    for ax, (task, found) in zip(axes, areas.items(), strict=True):
        for name, values in found.items():
            row = METHODS.index(name)
            ax.plot(values, np.full(values.size, row), ".", color="0.75")
            ax.errorbar(values.mean(), row, xerr=standard_error(values), fmt="o", color="C0")
        ax.set_title(str(task), fontsize="medium")
        ax.set_xlabel("partial AUC (%)")
    axes[0].set_yticks(range(len(METHODS)), METHODS)
    axes[0].invert_yaxis()
    return figure


def plot_times(times: list[Any]) -> Figure:
    figure = Figure(figsize=(8, 3), layout="constrained")
    by_beta, by_alpha = figure.subplots(1, 2, sharey=True)
    for tight, label in enumerate(METHODS[:2]):
        for ax, varied in ((by_beta, "β"), (by_alpha, "α")):
            points = [(b if v == "β" else a, c[tight][0]) for v, a, b, c in times if v == varied]
            ax.plot(*zip(*points, strict=True), "o-", label=label)
    by_beta.set(xlabel="β, with α = 0", xscale="log", ylabel="training time (s)", ylim=(0, None))
    by_alpha.set(xlabel="α, with β = 0.5")
    by_alpha.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny trial that writes nothing")
    args = parser.parse_args()
    n_splits = 2 if args.quick else 10
    names = available(task.data for task in TASKS)
    tasks = [task for task in TASKS if task.data in names]
    with parallel_config("loky", n_jobs=1 if args.quick else 2, inner_max_num_threads=1):
        runs = Parallel(verbose=0 if args.quick else 5)(
            delayed(run_split)(task, seed, args.quick) for task in tasks for seed in range(n_splits)
        )
    with threadpool_limits(1):
        times = time_ranges(args.quick)
    results = {task: runs[i * n_splits : (i + 1) * n_splits] for i, task in enumerate(tasks)}
    areas = {
        task: {name: np.array([100 * run[name].area for run in found]) for name in found[0]}
        for task, found in results.items()
    }

    def table(name: str, header: Sequence[str], rows: list[list[Any]]) -> None:
        if args.quick:
            print(f"\n{name}\n{tabulate(rows, header, disable_numparse=True)}")
        else:
            publish("published_pauc", name, header, rows)

    def by_method(name: str, cell: Any) -> None:
        rows = [[m, *(cell(t, m) if m in areas[t] else "" for t in tasks)] for m in METHODS]
        table(name, ["method", *map(str, tasks)], rows)

    def difference(task: Task, method: str) -> str:
        paired = areas[task][method] - areas[task]["SVMpAUC"]
        return f"{paired.mean():+.1f} ± {standard_error(paired):.1f}"

    def troubles(task: Task, method: str) -> str:
        outcomes = [run[method] for run in results[task]]
        return f"{sum(o.capped for o in outcomes)} / {sum(o.collapsed for o in outcomes)}"

    by_method("pauc", lambda t, m: f"{areas[t][m].mean():.1f} ± {standard_error(areas[t][m]):.1f}")
    by_method("pauc_paired", difference)
    by_method("pauc_stops", troubles)
    orders = [[f"published: {name}", order(values)] for name, values in PUBLISHED.items()]
    for task, found in areas.items():
        orders.append(
            [str(task), order([found[m].mean() if m in found else None for m in METHODS])]
        )
    table("pauc_order", ["task", "best to worst"], orders)
    table(
        "pauc_time",
        ["α", "β", "SVMpAUC (ms)", "oracle calls", "tight (ms)", "oracle calls"],
        [
            [f"{a:g}", f"{b:g}", *(x for s, n in costs.values() for x in (f"{1e3 * s:.0f}", n))]
            for varied, a, b, costs in times
            if a or varied == "β"
        ],
    )
    figures = {"published_pauc": plot_areas(areas), "published_pauc_time": plot_times(times)}
    if not args.quick:
        (DOCS / "img").mkdir(exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(DOCS / "img" / f"{name}.png", dpi=110)


if __name__ == "__main__":
    main()
