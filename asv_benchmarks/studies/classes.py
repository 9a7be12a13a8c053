"""The structural models on many classes and many labels, against the usual ways.

python -m asv_benchmarks.studies.classes [linear] [additive] [labels] [others] [times]
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, f1_score, precision_recall_curve
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from asv_benchmarks.studies.common import available, datasets, publish
from structperf import StructGAM, StructSVC

TABLES = [
    *("shuttle", "thyroid_ann", "wine_white", "cardiotocography"),
    *("dry_bean", "steel_plates", "connect4"),
]
LABELS = ["reuters", "ml_bibtex", "ml_yeast", "ml_scene", "ml_emotions"]
SEEDS, MOST_ROWS = range(3), 30_000
UNIT_C = 10.0  # for rows of length 1, in every method
Table = Iterator[Sequence[str]]


class Split(NamedTuple):
    X: Any
    X_test: Any
    y: Any
    y_test: Any


def of_classes(name: str, seed: int, raw: bool = False) -> Split:
    """Split 60/40. Unless ``raw``, a table of categories is one-hot, and any other standardised."""
    data = datasets().load(name)
    X, y = data.X, data.y
    if y.size > MOST_ROWS:
        X, _, y, _ = train_test_split(X, y, train_size=MOST_ROWS, stratify=y, random_state=seed)
    split = Split(*train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed))
    if raw:
        return split
    is_coded = data.categorical is not None and data.categorical.all()
    coder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    scaler = (coder if is_coded else StandardScaler()).fit(split.X)
    return split._replace(X=scaler.transform(split.X), X_test=scaler.transform(split.X_test))


def of_labels(name: str) -> Split:
    """Return the customary split, with rows of length 1. Features of unlike scales are levelled."""
    data = datasets().load(name)
    X, train = data.X, ~data.test
    if not sparse.issparse(X) and X[train].std(axis=0).max() > 10:
        X = StandardScaler().fit(X[train]).transform(X)
    X = normalize(X)
    return Split(X[train], X[~train], data.y[train], data.y[~train])


def softmax(**options: Any) -> LogisticRegression:
    return LogisticRegression(max_iter=1000, **options)


class OwnThresholds:
    """One logistic regression a label, cut where its F1 is best out of fold."""

    def fit(self, X: Any, Y: Any) -> OwnThresholds:
        folds = [(a, b, X[a], X[b]) for a, b in KFold(3, shuffle=True, random_state=0).split(X)]
        table = []
        for y in Y.T:
            held_out = np.empty(y.size)
            for train, test, X_train, X_test in folds:
                w = self._logistic(X_train, y[train])
                held_out[test] = X_test @ w[:-1] + w[-1]
            precision, recall, thresholds = precision_recall_curve(y, held_out)
            values = 2 * precision * recall / (precision + recall + 1e-12)
            w = self._logistic(X, y)
            # A label that no fold can rank would otherwise be given to nearly every row.
            w[-1] -= thresholds[values.argmax() if values.max() >= 0.1 else -1]
            table.append(w)
        self.table = np.transpose(table)
        return self

    def predict(self, X: Any) -> Any:
        return X @ self.table[:-1] + self.table[-1] >= 0

    @staticmethod
    def _logistic(X: Any, y: Any) -> Any:
        if not y.any():
            return np.append(np.zeros(X.shape[1]), -30.0)
        model = softmax(C=UNIT_C).fit(X, y)
        return np.append(model.coef_, model.intercept_)


def predicted(model: Any, split: Split) -> Any:
    return model.fit(split.X, split.y).predict(split.X_test)


def f1(split: Split, prediction: Any, average: str = "macro") -> float:
    return float(f1_score(split.y_test, prediction, average=average, zero_division=0))


def with_mean(names: Sequence[str], rows: Sequence[Sequence[float]]) -> Table:
    labelled = zip(
        [*(f"`{name}`" for name in names), "mean"], [*rows, np.mean(rows, 0)], strict=True
    )
    return ([name, *(f"{value:.3f}" for value in row)] for name, row in labelled)


def macro_f1_table(models: dict[str, Any], raw: bool) -> Table:
    def scores(split: Split) -> list[float]:
        return [f1(split, predicted(model, split)) for model in models.values()]

    yield ["macro-F1", *models]
    names = available(TABLES)
    rows = [np.mean([scores(of_classes(n, seed, raw)) for seed in SEEDS], axis=0) for n in names]
    yield from with_mean(names, rows)


def linear() -> Table:
    models = {"softmax regression": softmax(), "balanced": softmax(class_weight="balanced")}
    return macro_f1_table(models | {"`StructSVC`": StructSVC("f1_macro")}, raw=False)


def additive() -> Table:
    models = {
        "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1),
        "with `reg_lambda=1`": LGBMClassifier(verbose=-1, n_jobs=1, reg_lambda=1.0),
    }
    return macro_f1_table(models | {"`StructGAM`": StructGAM("f1_macro")}, raw=True)


def labels() -> Table:
    def scores(split: Split) -> list[float]:
        both = [predicted(m, split) for m in (OwnThresholds(), StructSVC("f1_macro", C=UNIT_C))]
        return [f1(split, p, average) for average in ("macro", "micro") for p in both]

    yield ["", "macro-F1: one-vs-rest", "`StructSVC`", "micro-F1: one-vs-rest", "`StructSVC`"]
    names = available(LABELS)
    yield from with_mean(names, [scores(of_labels(name)) for name in names])


def others() -> Table:
    def kappas(split: Split) -> list[float]:
        rounded = predicted(Ridge(), split).round().clip(0, split.y.max()).astype(int)
        both = rounded, predicted(StructSVC("quadratic_kappa"), split)
        return [cohen_kappa_score(split.y_test, p, weights="quadratic") for p in both]

    yield ["data", "measure", "rival", "its score", "`StructSVC`"]
    means = np.mean([kappas(of_classes("wine_white", seed)) for seed in SEEDS], axis=0)
    yield ["`wine_white`", "quadratic kappa", "rounded ridge", *(f"{v:.3f}" for v in means)]

    if not available(["trec_questions"]):
        return
    data = datasets().load("trec_questions")
    words, train = TfidfVectorizer(sublinear_tf=True), ~data.test
    X = words.fit_transform(data.X[train])
    split = Split(X, words.transform(data.X[~train]), data.y[train], data.y[~train])
    ours = f1(split, predicted(StructSVC("f1_macro"), split))
    for name, model in {
        "softmax regression, `C=10`": softmax(C=UNIT_C),
        "the same, balanced": softmax(C=UNIT_C, class_weight="balanced"),
        "`LinearSVC`, balanced": LinearSVC(class_weight="balanced"),
    }.items():
        rival = f1(split, predicted(model, split))
        yield ["`trec_questions`", "macro-F1", name, f"{rival:.3f}", f"{ours:.3f}"]


def seconds(model: Any, split: Split) -> float:
    start = time.process_time()
    model.fit(split.X, split.y)
    return time.process_time() - start


def times() -> Table:
    def row(name: str, rival: float, ours: float) -> list[str]:
        return [name, f"{rival:.2f}", f"{ours:.2f}", f"{ours / rival:.2f}"]

    def group(kind: str, names: list[str], split: Callable[[str], Split], *models: Any) -> Table:
        spent = np.array([[seconds(m, part) for m in models] for part in map(split, names)])
        yield from (row(f"`{name}`", *pair) for name, pair in zip(names, spent, strict=True))
        yield row(f"all {kind}", *spent.sum(axis=0))

    yield ["CPU seconds", "rival", "`StructSVC`", "ratio"]
    first = softmax(), StructSVC("f1_macro")
    yield from group("of classes", available(TABLES), lambda name: of_classes(name, 0), *first)
    second = OwnThresholds(), StructSVC("f1_macro", C=UNIT_C)
    yield from group("of labels", available(LABELS), of_labels, *second)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (linear, additive, labels, others, times)}
    with threadpool_limits(1):
        for table in sys.argv[1:] or tables:
            header, *rows = tables[table]()
            publish("classes", table, header, rows)
