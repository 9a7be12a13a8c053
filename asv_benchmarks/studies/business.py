"""The business tables, and the scores that the additive model's rivals give their test rows."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from lightgbm import LGBMClassifier
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import cross_val_predict, train_test_split

from asv_benchmarks.studies.common import datasets

SETS = (
    "credit_default",
    "give_me_credit",
    "bank_marketing",
    "adult",
    "magic",
    "mammography",
    "credit_fraud",
)
MOST_ROWS, EBM_BAGS = 30_000, 4


class Rival(NamedTuple):
    """A rival's probabilities for the test rows, and its threshold for F1."""

    scores: np.ndarray
    threshold: float


def table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a set as a raw frame, with its codes as categories, and its labels."""
    data = datasets().load(name)
    X = pd.DataFrame(data.X, columns=data.features).rename(columns=str)
    for column in X.columns[data.categorical] if data.categorical is not None else ():
        X[column] = X[column].astype("Int64").astype("category")
    return X, data.y


def split(name: str, seed: int) -> list[Any]:
    """Return X, X_test, y, y_test: 60/40 of at most 30,000 rows. A sample keeps every fraud."""
    X, y = table(name)
    y = y == (name != "magic")
    order = np.random.default_rng(seed).permutation(y.size)
    if name == "credit_fraud":
        order = order[np.argsort(~y[order], kind="stable")]
    X, y = X.iloc[order[:MOST_ROWS]], y[order[:MOST_ROWS]]
    return train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed)


def cached_rival(method: str, name: str, seed: int, cache: Path | None) -> Rival:
    """Return a rival's result from the folder ``cache``, fitting it if it is not there."""
    if cache is None:
        return rival(method, name, seed)
    path = cache / f"{method}-{name}-{seed}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, *rival(method, name, seed))
    with np.load(path) as file:
        return Rival(file["arr_0"], float(file["arr_1"]))


def rival_model(method: str) -> Any:
    """Return "LightGBM" or "EBM" with its defaults, on one thread."""
    if method == "EBM":
        return ExplainableBoostingClassifier(outer_bags=EBM_BAGS, n_jobs=1)
    return LGBMClassifier(n_jobs=1, verbose=-1)


def rival(method: str, name: str, seed: int) -> Rival:
    """Fit a rival, and tune its threshold.

    LightGBM's is tuned out of fold. EBM fits its training rows far less closely and takes far
    longer, so its threshold is tuned on them.
    """
    X, X_test, y, _ = split(name, seed)
    model = rival_model(method).fit(X, y)
    if method == "EBM":
        tuning = model.predict_proba(X)
    else:
        tuning = cross_val_predict(model, X, y, method="predict_proba")
    return Rival(model.predict_proba(X_test)[:, 1], best_f1_cut(y, tuning[:, 1]))


def best_f1_cut(y: np.ndarray, scores: np.ndarray) -> float:
    """Return the lowest score that the best F1 flags."""
    precision, recall, cuts = precision_recall_curve(y, scores)
    return float(cuts[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])])
