"""Test scores of the default model against logistic regression's, both with default settings."""

from __future__ import annotations

import argparse
import warnings
from itertools import product
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV, cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler

from asv_benchmarks.benchmarks.common import loss_for
from asv_benchmarks.studies.common import DOCS, available, datasets, publish
from structperf import StructSVC, metrics
from structperf._typing import Bools, Floats, Matrix

MEASURES = {
    "f1": "F1",
    "precision_at_k": "precision@k",
    "partial_auc": "partial AUC",
    "average_precision": "AP",
    "g_mean": "G-mean",
    "auc": "AUC",
}
SPLITS = 5
CS = (0.01, 0.1, 1, 10, 100)


class Task(NamedTuple):
    data: str
    positive: int = 1  # a class; for reuters, a topic's place by size
    n_positives: int = 0  # what the training part is cut down to, if anything

    def __str__(self) -> str:
        many = self.data in ("letter", "pendigits", "optdigits", "reuters")
        return f"{self.data} {self.positive}" if many else self.data


MAIN = [
    *(Task("letter", c) for c in (0, 1, 4, 6, 7, 14, 18)),
    *(Task("pendigits", c) for c in (1, 5, 9)),
    *(Task(name) for name in ("mammography", "credit_default", "spambase")),
]
GROUPS = {
    "the 13 tasks": MAIN,
    "reuters, 10 largest topics": [Task("reuters", place) for place in range(10)],
    "coil2000": [Task("coil2000")],
    "dud_cdk2": [Task("dud_cdk2")],
    "dud_fxa": [Task("dud_fxa")],
    "muv_548": [Task("muv_548")],
    **{
        f"the 13 tasks, {count} positives": [task._replace(n_positives=count) for task in MAIN]
        for count in (10, 25, 50)
    },
}


def split(task: Task, seed: int) -> tuple[Matrix, Bools, Matrix, Bools]:
    """Return a stratified 60/40 split; dense features are standardised on the training part."""
    data = datasets().load(task.data)
    if data.y.ndim == 2:
        y = data.y[:, np.argsort(-data.y.sum(0), kind="stable")[task.positive]] == 1
    else:
        y = data.y == task.positive
    X, X_test, y, y_test = train_test_split(data.X, y, test_size=0.4, stratify=y, random_state=seed)
    if task.n_positives:
        size = round(task.n_positives / y.mean())
        X, _, y, _ = train_test_split(X, y, train_size=size, stratify=y, random_state=seed)
    if not sparse.issparse(X):
        scaler = StandardScaler().fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    return X, y, X_test, y_test


def held_out_score(name: str, model: object, X: Matrix, y: Bools) -> float:
    return metrics.make_scorer(loss_for(name, y))(model, X, y)


def searched_scores(task: Task, seed: int) -> list[float]:
    """Return the test scores of logistic regression with C and class weights cross-validated.

    The search is for each measure, and the same held-out scores set the threshold.
    """
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = split(task, seed)
    models = [LogisticRegression(C=C, class_weight=w) for C, w in product(CS, (None, "balanced"))]
    held_out = [cross_val_predict(m, X, y, method="decision_function") for m in models]
    found = []
    for name in MEASURES:
        loss = loss_for(name, y)
        if loss.kind == "labels":
            cuts = [metrics.best_threshold(loss, y, s) for s in held_out]
            best = int(np.argmax([cut.value for cut in cuts]))
        else:
            best = int(np.argmax([metrics.score(loss, y, s) for s in held_out]))
        output = models[best].fit(X, y).decision_function(X_test)
        if loss.kind == "labels":
            output = output > cuts[best].threshold
        found.append(metrics.score(loss_for(name, y_test), y_test, output))
    return found


def scores(task: Task, seed: int, surrogates: tuple[str, ...]) -> Floats:
    """Return the test scores, of shape (measures, 1 + surrogates), the rival's first."""
    warnings.simplefilter("ignore")
    X, y, *test = split(task, seed)
    plain, found = LogisticRegression().fit(X, y), []
    for name in MEASURES:
        loss, rival = loss_for(name, y), plain
        if loss.kind == "labels":
            scorer = metrics.make_scorer(name)
            rival = TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer).fit(X, y)
        models = [rival, *(StructSVC(loss, surrogate=s).fit(X, y) for s in surrogates)]
        found.append([held_out_score(name, model, *test) for model in models])
    return np.array(found)


def run(tasks: list[Task], surrogates: tuple[str, ...], n_splits: int) -> Floats:
    """Return the means over the splits, of shape (tasks, measures, 1 + surrogates)."""
    jobs = (delayed(scores)(task, seed, surrogates) for task in tasks for seed in range(n_splits))
    found = np.array(Parallel(n_jobs=-1)(jobs))
    return found.reshape(len(tasks), n_splits, *found.shape[1:]).mean(axis=1)


def draw(gains: Floats) -> None:
    figure, ax = plt.subplots(figsize=(7, 3), layout="constrained")
    for row, values in enumerate(gains.T):
        ax.plot(values, np.full(values.size, row), "o", color="C0", alpha=0.45, mec="none")
        ax.plot(values.mean(), row, "|", color="C3", ms=20, mew=2.5)
    ax.axvline(0, color="0.3", lw=1)
    ax.set_yticks(range(len(MEASURES)), MEASURES.values())
    ax.set(xlabel="test score less that of logistic regression", ylim=(len(MEASURES) - 0.5, -0.5))
    ax.set_title("One dot for each of 13 tasks; the bar is their mean", fontsize=10)
    ax.spines[["top", "right"]].set_visible(False)
    (DOCS / "img").mkdir(exist_ok=True)
    figure.savefig(DOCS / "img" / "quality.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one split of two tasks; print only")
    if parser.parse_args().quick:
        print(np.diff(run(MAIN[:2], ("auto",), 1))[..., 0].round(3))
        return
    titles, surrogates = list(MEASURES.values()), ("auto", "smooth", "ramp", "hinge")
    table = run(MAIN, surrogates, SPLITS)
    gains = table[..., 1] - table[..., 0]
    publish(
        "quality",
        "tasks",
        ["task", *titles],
        [
            [str(task), *(f"{ours:.3f} ({ours - rival:+.3f})" for rival, ours, *_ in row)]
            for task, row in [*zip(MAIN, table, strict=True), ("**mean**", table.mean(axis=0))]
        ],
    )
    means = table.mean(axis=0).T
    names = ("logistic regression", *surrogates)
    rows = [[name, *(f"{v:.3f}" for v in row)] for name, row in zip(names, means, strict=True)]
    jobs = (delayed(searched_scores)(task, seed) for task in MAIN for seed in range(SPLITS))
    searched = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    rivals = {"with its defaults": means[0], "with C and class weights searched": searched}
    publish(
        "quality",
        "rivals",
        ["gain over logistic regression", *titles],
        [[name, *(f"{v:+.3f}" for v in means[1] - row)] for name, row in rivals.items()],
    )
    publish("quality", "surrogates", ["model", *titles], rows)
    draw(gains)

    rows = []
    for group, tasks in GROUPS.items():
        if not available([tasks[0].data]):
            continue
        found = gains if tasks is MAIN else np.diff(run(tasks, ("auto",), SPLITS))[..., 0]
        worst = [f" ({v:+.3f})" if len(tasks) > 1 else "" for v in found.min(axis=0)]
        rows.append([group, *(f"{m:+.3f}{w}" for m, w in zip(found.mean(0), worst, strict=True))])
    publish("quality", "groups", ["data", *titles], rows)


if __name__ == "__main__":
    main()
