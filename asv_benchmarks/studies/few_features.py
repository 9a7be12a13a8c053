"""Five features chosen by max_features, against five chosen by the lasso."""

from __future__ import annotations

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV

from asv_benchmarks.studies.common import publish
from asv_benchmarks.studies.quality import MAIN, MEASURES, SPLITS, Task, held_out_score, split
from structperf import StructSVC
from structperf._typing import Bools, Floats, Indices

N_FEATURES = 5
NAMES = ("f1", "partial_auc")
MODELS = ("lasso, refitted", "`max_features`, log-loss", "`max_features`, the measure")


def lasso_columns(X: Floats, y: Bools) -> Indices:
    """Return the largest coefficients at the smallest C that leaves enough, found by bisection."""
    low, high, columns = -5.0, 1.0, np.arange(N_FEATURES)
    for _ in range(10):
        middle = (low + high) / 2
        model = LogisticRegression(
            C=10**middle, l1_ratio=1, solver="liblinear", intercept_scaling=100, random_state=0
        )
        size = np.abs(model.fit(X, y).coef_[0])
        if (count := np.count_nonzero(size)) >= N_FEATURES:
            high, columns = middle, np.argsort(-size)[:N_FEATURES]
        else:
            low = middle
        if count == N_FEATURES:
            break
    return columns


def rival_scores(X: Floats, y: Bools, X_test: Floats, y_test: Bools) -> list[float]:
    columns = lasso_columns(X, y)
    models = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1"), LogisticRegression()
    return [
        held_out_score(name, model.fit(X[:, columns], y), X_test[:, columns], y_test)
        for name, model in zip(NAMES, models, strict=True)
    ]


def scores(task: Task, seed: int) -> list[list[float]]:
    """Return the test scores, of shape (models, measures)."""
    warnings.simplefilter("ignore")
    X, y, *test = split(task, seed)
    return [rival_scores(X, y, *test)] + [
        [StructSVC(n, surrogate=s, max_features=N_FEATURES).fit(X, y).score(*test) for n in NAMES]
        for s in ("logistic", "auto")
    ]


def main() -> None:
    jobs = (delayed(scores)(task, seed) for task in MAIN for seed in range(SPLITS))
    means = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    rows = [[model, *(f"{v:.3f}" for v in row)] for model, row in zip(MODELS, means, strict=True)]
    publish("few_features", "few_features", ["five features", *map(MEASURES.get, NAMES)], rows)


if __name__ == "__main__":
    main()
