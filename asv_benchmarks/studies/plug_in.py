"""The plug-in rule for many classes and labels, beside class weights and xCOLUMNs.

python -m asv_benchmarks.studies.plug_in [classes] [labels] [sparse_tuning]

Only ``sparse_tuning`` is timed.
"""

from __future__ import annotations

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.preprocessing import StandardScaler, normalize
from xcolumns.frank_wolfe import find_classifier_using_fw
from xcolumns.metrics import macro_f1_score_on_conf_matrix

from asv_benchmarks.studies.common import available, datasets, publish
from structperf import PlugInClassifier, best_rule
from structperf.estimators.plugin_models import PerLabelClassifier
from structperf.metrics import best_threshold

TABLES = [
    "shuttle",
    "thyroid_ann",
    "wine_white",
    "cardiotocography",
    "dry_bean",
    "steel_plates",
    "connect4",
]
LABELLED = ["reuters", "ml_bibtex", "ml_yeast", "ml_scene", "ml_emotions"]

boosting = partial(LGBMClassifier, verbose=-1, n_jobs=1)
macro_f1 = partial(f1_score, average="macro", zero_division=0)


def frank_wolfe(y: Any, p: Any, k: int = 0) -> Any:
    """Return xCOLUMNs' randomised rule for ``k`` columns a row or, for 0, any number."""
    measure = macro_f1_score_on_conf_matrix
    return find_classifier_using_fw(y, p, measure, k, init_classifier="top", seed=0)


def with_mean(names: list[str], run: Callable[[str], Any]) -> Iterator[list[str]]:
    found = []
    for name in available(names):
        found.append(run(name))
        yield [f"`{name}`", *(f"{value:.3f}" for value in found[-1])]
    yield ["mean", *(f"{value:.3f}" for value in np.mean(found, axis=0))]


def classes_of(name: str, seed: int) -> list[float]:
    data = datasets().load(name)
    X, X_test, y, y_test = train_test_split(
        data.X, data.y, test_size=0.4, stratify=data.y, random_state=seed
    )
    p = boosting().fit(X, y).predict_proba(X_test)
    held_out = cross_val_predict(boosting(), X, y, method="predict_proba")
    predictions = [
        p.argmax(axis=1),
        boosting(class_weight="balanced").fit(X, y).predict(X_test),
        frank_wolfe(np.eye(p.shape[1])[y], held_out, 1).predict(p, seed=0).argmax(axis=1),
        best_rule("f1_macro", y, held_out).predict(p),
        PlugInClassifier(boosting(), "f1_macro").fit(X, y).predict(X_test),
    ]
    return [macro_f1(y_test, predicted) for predicted in predictions]


def classes() -> Iterator[list[str]]:
    yield ["data", "LightGBM", "balanced", "xCOLUMNs", "`best_rule`", "`PlugInClassifier`"]
    yield from with_mean(TABLES, lambda name: np.mean([classes_of(name, s) for s in range(3)], 0))


def labels_of(name: str) -> list[float]:
    data = datasets().load(name)
    X, X_test, y, y_test = (a[rows] for a in (data.X, data.y) for rows in (~data.test, data.test))
    if not sparse.issparse(X):
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
    X, X_test = normalize(X), normalize(X_test)
    model = PerLabelClassifier(LogisticRegression(C=10, solver="liblinear", random_state=0))
    held_out = np.empty(y.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(y):
        held_out[test] = model.fit(X[train], y[train]).predict_proba(X[test])
    p = model.fit(X, y).predict_proba(X_test)
    own = [best_threshold("f1", *pair).threshold for pair in zip(y.T, held_out.T, strict=True)]
    predictions = [
        p > 0.5,
        p > own,
        frank_wolfe(y.astype(float), held_out).predict(p, seed=0) > 0,
        best_rule("f1_macro", y, held_out).predict(p),
    ]
    return [macro_f1(y_test, predicted) for predicted in predictions]


def labels() -> Iterator[list[str]]:
    yield ["data", "cut at ½", "each label's best cut", "xCOLUMNs", "`best_rule`"]
    yield from with_mean(LABELLED, labels_of)


def sparse_probabilities(n_rows: int, n_labels: int, per_row: int) -> tuple[Any, Any]:
    """Return labels, and the probabilities that they were drawn from. Early labels are likelier."""
    rng = np.random.default_rng(0)
    width = n_labels // per_row
    columns = np.arange(per_row) * width + rng.integers(width, size=(n_rows, per_row))
    p = expit(rng.normal(size=columns.shape) * 2 - np.log(columns + 1.0) / 2).ravel()
    pattern = columns.ravel(), np.arange(n_rows + 1) * per_row
    y, p = (
        sparse.csr_matrix((values, *pattern), (n_rows, n_labels), copy=True)
        for values in ((rng.random(p.size) < p) * 1.0, p)
    )
    y.eliminate_zeros()
    return y, p


def seconds(run: Callable[[], Any]) -> float:
    began = time.process_time()
    run()
    return time.process_time() - began


def sparse_tuning() -> Iterator[list[str]]:
    yield [
        "labels",
        "stored entries",
        "CPU seconds",
        "× a sort of them",
        "peak bytes an entry",
    ]
    for n_labels, per_row in [(1000, 5), (1000, 20), (1000, 50), (10_000, 20)]:
        y, p = sparse_probabilities(100_000, n_labels, per_row)
        tune = partial(best_rule, "f1_macro", y, p)
        ours = seconds(tune)
        theirs = seconds(partial(np.argsort, p.data))
        tracemalloc.start()
        tune()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures = f"{ours:.2f}", f"{ours / theirs:.2f}", f"{peak / p.nnz:.0f}"
        yield [f"{n_labels:,}", f"{p.nnz:,}", *figures]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # LightGBM's, of feature names
    tables = {table.__name__: table for table in (classes, labels, sparse_tuning)}
    for table in sys.argv[1:] or tables:
        header, *rows = tables[table]()
        publish("plug_in", table, header, rows)
