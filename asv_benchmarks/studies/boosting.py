"""Boosters trained with BoostingObjective, against the same boosters trained for log-loss."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, early_stopping
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from asv_benchmarks.benchmarks.common import curved_problem, standard_problem
from asv_benchmarks.studies.common import publish
from asv_benchmarks.studies.quality import MAIN, MEASURES, Task, split
from structperf import metrics
from structperf._typing import Bools, Floats
from structperf.objectives import BoostingMetric, BoostingObjective

NAMES = ("f1", "partial_auc", "average_precision")
BOOSTERS = ("LightGBM, 30 trees of 8 leaves", "LightGBM, stopped early", "XGBoost, defaults")
SPLITS = 2


def margins(booster: int, name: str, ours: bool, train: tuple, valid: tuple, X: Floats) -> tuple:
    """Return the raw scores of the validation rows and of X."""
    objective = {"objective": BoostingObjective(name)} if ours else {}
    if booster == 2:
        model = XGBClassifier(n_jobs=1, **objective).fit(*train)
        return tuple(model.predict(rows, output_margin=True) for rows in (valid[0], X))
    model = LGBMClassifier(n_jobs=1, verbose=-1, metric="None", **objective)
    if booster == 0:
        model.set_params(n_estimators=30, num_leaves=8).fit(*train)
    else:
        stop = [early_stopping(30, verbose=False)]
        model.set_params(n_estimators=500)
        model.fit(*train, eval_set=[valid], eval_metric=BoostingMetric(name), callbacks=stop)
    return tuple(model.predict(rows, raw_score=True) for rows in (valid[0], X))


def scores(task: Task, seed: int) -> Floats:
    """Return the test scores, of shape (boosters, measures, 2), that of log-loss first."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = split(task, seed)
    X, X_valid, y, y_valid = train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)
    found = np.empty((len(BOOSTERS), len(NAMES), 2))
    for booster, place, ours in np.ndindex(found.shape):
        name = NAMES[place]
        valid, test = margins(booster, name, bool(ours), (X, y), (X_valid, y_valid), X_test)
        if name == "f1":
            test = test > metrics.best_threshold(name, y_valid, valid).threshold
        found[booster, place, ours] = metrics.score(name, y_test, test)
    return found


def at_defaults(problem: Callable[..., tuple[Floats, Bools]], seed: int) -> Floats:
    """Return default LightGBM's test partial AUC, for log-loss and for that measure."""
    (X, y), (X_test, y_test) = problem(15_000, seed=seed), problem(50_000, seed=seed + 100)
    objectives = "binary", BoostingObjective("partial_auc")
    models = (LGBMClassifier(objective=one, n_jobs=1, verbose=-1).fit(X, y) for one in objectives)
    found = (model.predict(X_test, raw_score=True) for model in models)
    return np.array([metrics.score("partial_auc", y_test, raw) for raw in found])


def main() -> None:
    rows = []
    for name, problem in {"standard": standard_problem, "curved": curved_problem}.items():
        plain, ours = np.mean([at_defaults(problem, seed) for seed in range(5)], axis=0)
        rows.append([name, f"{plain:.3f}", f"{ours:.3f} ({ours - plain:+.3f})"])
    publish("boosting", "defaults", ["generated problem", "log-loss", "partial AUC"], rows)

    jobs = (delayed(scores)(task, seed) for task in MAIN for seed in range(SPLITS))
    means = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    rows = [
        [booster, *(f"{ours:.3f} ({ours - plain:+.3f})" for plain, ours in row)]
        for booster, row in zip(BOOSTERS, means, strict=True)
    ]
    publish("boosting", "boosting", ["booster", *(MEASURES[name] for name in NAMES)], rows)


if __name__ == "__main__":
    main()
