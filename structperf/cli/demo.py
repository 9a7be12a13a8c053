"""``structperf demo``: default models beside logistic regression, on scikit-learn's data."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from structperf._typing import Array
from structperf.cli import output
from structperf.estimators.plugin import PlugInClassifier
from structperf.estimators.svc import StructSVC
from structperf.losses.registry import get_loss

# Every third digit, so that the choice owes nothing to the results.
_DIGITS = (2, 5, 8)
_MEASURES: dict[str, dict[str, Any]] = {
    "f1": {},
    "partial_auc": {"beta": 0.1},
    "average_precision": {},
}


def run(args: Namespace) -> None:
    cases = [(*task, name) for task in _tasks() for name in _MEASURES]
    results = [
        {"task": task, "measure": name, **_scores(X, y, name, args.splits, args.seed)}
        for task, X, y, name in tqdm(cases, disable=not output.shows_progress(), leave=False)
    ]
    if args.json:
        output.print_json({"splits": args.splits, "results": results})
        return
    print(f"Mean test score over {args.splits} random 60/40 splits, with default settings.")
    print("Logistic regression gets a cross-validated threshold; partial AUC is up to 10% FPR.\n")
    rows: list[tuple[Any, ...]] = [
        (r["task"], r["measure"], r["logistic"], r["structural"]) for r in results
    ]
    rows.append(("mean", "", *np.mean([row[2:] for row in rows], axis=0)))
    output.print_table(
        ["task", "measure", "logistic", "StructSVC", "difference"],
        [[task, name, f"{a:.3f}", f"{b:.3f}", f"{b - a:+.3f}"] for task, name, a, b in rows],
    )
    print("\nThese sets are small and nearly separable, which leaves little to gain.")
    print("To see what holds for your data: structperf compare data.csv --loss f1")


def _tasks() -> Iterator[tuple[str, Array, Array]]:
    X, diagnosis = load_breast_cancer(return_X_y=True)
    yield "breast cancer", X, (diagnosis == 0).astype(np.intp)  # malignant
    X, digit = load_digits(return_X_y=True)
    for positive in _DIGITS:
        yield f"digit {positive} against rest", X, (digit == positive).astype(np.intp)


def _scores(X: Array, y: Array, name: str, n_splits: int, seed: int) -> dict[str, float]:
    loss = get_loss(name, **_MEASURES[name])
    models = {
        "logistic": PlugInClassifier(LogisticRegression(max_iter=1000), loss, random_state=seed),
        "structural": StructSVC(loss=loss, random_state=seed),
    }
    means = dict.fromkeys(models, 0.0)
    splits = StratifiedShuffleSplit(n_splits, test_size=0.4, random_state=seed)
    for train, test in splits.split(X, y):
        scaled = StandardScaler().fit(X[train]).transform(X)
        for method, model in models.items():
            model.fit(scaled[train], y[train])
            means[method] += model.score(scaled[test], y[test]) / n_splits
    return means
