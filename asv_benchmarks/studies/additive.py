"""StructGAM beside CatBoost and LightGBM on the sixteen tables: scores, size, bands and time."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from asv_benchmarks.benchmarks.common import curved_problem, peak_bytes
from asv_benchmarks.studies import coverage, tables
from asv_benchmarks.studies.common import DOCS, publish
from structperf import StructGAM, StructScorecard, metrics
from structperf._typing import Array, Floats
from structperf.additive import merging, structure
from structperf.export import to_sql

LOSS = "partial_auc"
MEASURES = {"auc": "AUC", "partial_auc": "partial AUC", "average_precision": "AP"}
_TIMED_TREES, _CATBOOST_TREES = 100, 1000


def fit_lightgbm(X: pd.DataFrame, y: Array) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=1, verbose=-1).fit(for_lightgbm(X), y)


def for_lightgbm(X: pd.DataFrame) -> pd.DataFrame:
    X, text = tables.as_numbers_and_text(X)
    return X.astype(dict.fromkeys(text, "category")).set_axis(range(X.shape[1]), axis=1)


def lightgbm_scores(name: str, seed: int) -> Floats:
    def compute() -> Floats:
        X, X_test, y, _ = tables.split(name, seed)
        return fit_lightgbm(X, y).predict_proba(for_lightgbm(X_test))[:, 1]

    return tables.cached(f"lightgbm-{name}-{seed}", compute)


def fit_whole(X: pd.DataFrame, y: Array) -> StructGAM:
    """Fit with no term dropped and no bin merged."""
    with (
        mock.patch.multiple(merging, _CELL_PRICE=1e-7, _MAX_CELLS=np.inf),
        mock.patch.object(structure, "_is_supported", bool),
    ):
        return StructGAM(LOSS).fit(X, y)


OURS: dict[str, Callable[[pd.DataFrame, Array], Any]] = {
    "`StructGAM`": lambda X, y: StructGAM(LOSS).fit(X, y),
    "the same for log-loss": lambda X, y: StructGAM(LOSS, surrogate="logistic").fit(X, y),
    "the same with every term and bin": fit_whole,
    "`StructScorecard`": lambda X, y: StructScorecard(LOSS).fit(X, y),
}
RIVALS = {"LightGBM": lightgbm_scores, "CatBoost": tables.catboost_scores}


def on_split(name: str, seed: int) -> list[dict[str, Any]]:
    """Return each model's test scores, and the size of ours."""
    X, X_test, y, y_test = tables.split(name, seed)

    def row(model: str, scores: Floats, **sizes: float) -> dict[str, Any]:
        judged = {key: metrics.score(key, y_test, scores) for key in MEASURES}
        return {"table": name, "model": model, **judged, **sizes}

    rows = [row(title, scores(name, seed)) for title, scores in RIVALS.items()]
    for title, fit in OURS.items():
        model = fit(X, y)
        terms = model.model_.terms
        sizes = {"terms": len(terms), "cells": sum(term.values.size for term in terms)}
        if title == "`StructGAM`":
            sizes["sql"] = len(to_sql(model).encode()) / 1024
        rows.append(row(title, model.decision_function(X_test), **sizes))
    return rows


def scores() -> None:
    every = (on_split(name, seed) for name in tables.names() for seed in range(tables.SPLITS))
    found = pd.DataFrame([row for rows in every for row in rows]).set_index(["model", "table"])
    means, by_table = found.groupby("model").mean(), found.groupby(["model", "table"])
    rows = [
        [title, *(f"{means.at[title, key]:.3f}" for key in MEASURES)]
        + [f"{means.at[title, key]:,.0f}" if title in OURS else "" for key in ("terms", "cells")]
        for title in (*OURS, *RIVALS)
    ]
    publish("additive", "means", ["model", *MEASURES.values(), "terms", "cells"], rows)
    ours, theirs = (by_table.mean().loc[title] for title in ("`StructGAM`", "CatBoost"))
    rows = [
        [name, *(f"{own[key]:.3f} ({own[key] - theirs.at[name, key]:+.3f})" for key in MEASURES)]
        + [
            f"{value:,.0f}"
            for value in (own.terms, own.cells, by_table.max().sql["`StructGAM`", name])
        ]
        for name, own in ours.iterrows()
    ]
    publish("additive", "tables", ["table", *MEASURES.values(), "terms", "cells", "SQL, KB"], rows)


def bands() -> None:
    found = {title: coverage.coverage(*sample, 20) for title, sample in coverage.SAMPLES.items()}
    rows = [[title, f"{share:.1%}", f"{width:.2f}"] for title, (share, width) in found.items()]
    publish("additive", "bands", ["sample", "covered", "mean width"], rows)


def seconds(call: Callable[..., object], *args: Any) -> float:
    start = time.process_time()
    call(*args)
    return time.process_time() - start


def catboost_seconds(X: pd.DataFrame, y: Array) -> float:
    """Return the time of a default fit, from that of its first trees."""
    clock: list[float] = []

    def after_iteration(_: Any) -> bool:
        clock.append(time.process_time())
        return len(clock) <= _TIMED_TREES

    whole = seconds(
        partial(tables.fit_catboost, callbacks=[SimpleNamespace(after_iteration=after_iteration)]),
        X,
        y,
    )
    return whole + (clock[-1] - clock[0]) * (_CATBOOST_TREES - len(clock)) / _TIMED_TREES


def times() -> None:
    fits = {"`StructGAM`": OURS["`StructGAM`"], "LightGBM": fit_lightgbm}
    found = [
        [*(seconds(fit, X, y) for fit in fits.values()), catboost_seconds(X, y)]
        for X, _, y, _ in (tables.split(name, 0) for name in tables.names())
    ]
    means = np.mean(found, axis=0)
    each = zip([*fits, "CatBoost"], means, strict=True)
    rows = [[title, f"{mean:.2f}", f"{means[-1] / mean:.0f}"] for title, mean in each]
    publish("additive", "times", ["model", "seconds", "fits in CatBoost's time"], rows)


def many_classes(n_classes: int, n: int = 10_000) -> tuple[Floats, Array]:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    return rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(n, 10)), y


def scaling() -> None:
    rows = []
    for n in (10**5, 10**6):
        X, y = curved_problem(n)
        taken, memory = seconds(StructGAM().fit, X, y), peak_bytes(partial(StructGAM().fit, X, y))
        rows.append([f"{n:,}", X.shape[1], 2, f"{taken:.1f}", f"{memory / 1e6:.0f}"])
    for n_classes in (20, 200):
        X, y = many_classes(n_classes)
        taken = seconds(StructGAM("f1_macro").fit, X, y)
        rows.append([f"{y.size:,}", X.shape[1], n_classes, f"{taken:.1f}", ""])
    publish("additive", "scaling", ["rows", "columns", "classes", "seconds", "MB beyond X"], rows)


def figure() -> None:
    """Draw the model of the page's first example."""
    from structperf.plot import ShapeDisplay

    page = (DOCS / "additive.md").read_text(encoding="utf-8")
    example: dict[str, Any] = {}
    exec(page.split("```python")[1].split("```")[0], example)
    ShapeDisplay.from_estimator(example["model"]).figure_.savefig(DOCS / "img/shapes.png", dpi=90)


def main() -> None:
    parts = {part.__name__: part for part in (scores, bands, times, scaling, figure)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    args = parser.parse_args()
    if not set(args.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    warnings.simplefilter("ignore")
    for part in args.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
