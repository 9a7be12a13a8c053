"""The sixteen raw tables, their splits, and a cache of what slow rivals make of them."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from structperf._typing import Array, Floats

MAX_ROWS, SPLITS = 20_000, 3


def folder() -> Path:
    """Return the folder of the tables, which is ``tables`` in STRUCTPERF_DATA."""
    found = Path(os.environ.get("STRUCTPERF_DATA", ""), "tables")
    if not any(found.glob("*.parquet")):
        raise SystemExit("set STRUCTPERF_DATA to a folder with the Parquet files in tables/")
    return found


def names() -> list[str]:
    return sorted(path.stem for path in folder().glob("*.parquet"))


def load(name: str) -> tuple[pd.DataFrame, Array]:
    """Return all rows in their own order, and 1 for each row of the rarer class."""
    X = pd.read_parquet(folder() / f"{name}.parquet")
    return X, X.pop("target").to_numpy(dtype=np.intp)


def split(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, Array, Array]:
    """Return X, X_test, y and y_test: a stratified 60/40 split of at most 20,000 rows."""
    X, y = load(name)
    n = min(y.size, MAX_ROWS)
    sizes = {"train_size": n * 3 // 5, "test_size": n * 2 // 5}
    X, X_test, y, y_test = train_test_split(X, y, **sizes, stratify=y, random_state=seed)
    return X, X_test, y, y_test


def as_numbers_and_text(X: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a table as the rivals need it, with dates as numbers, and its columns of text."""
    X = X.assign(**{name: X[name].astype("int64") for name in X.select_dtypes("datetime")})
    text = [name for name in X if X[name].dtype.kind not in "biuf"]
    return X.assign(**{name: X[name].astype(object).fillna("").map(str) for name in text}), text


def cached(key: str, compute: Callable[[], Any]) -> Floats:
    """Return ``compute()``, which is kept in the folder STRUCTPERF_CACHE if that is set."""
    if not (cache := os.environ.get("STRUCTPERF_CACHE")):
        return np.asarray(compute())
    if not (path := Path(cache, f"{key}.npy")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def catboost_scores(name: str, seed: int) -> Floats:
    """Return default CatBoost's probabilities for the test rows."""

    def compute() -> Floats:
        X, X_test, y, _ = split(name, seed)
        return fit_catboost(X, y).predict_proba(as_numbers_and_text(X_test)[0])[:, 1]

    return cached(f"catboost-{name}-{seed}", compute)


def fit_catboost(X: pd.DataFrame, y: Array, **keywords: Any) -> Any:
    from catboost import CatBoostClassifier

    X, text = as_numbers_and_text(X)
    model = CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False)
    return model.fit(X, y, cat_features=text, **keywords)
