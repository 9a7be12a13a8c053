"""What weights, copies, repeated subjects, down-sampling and time do to a model's test scores."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.class_weight import compute_sample_weight

from asv_benchmarks.studies import tables
from asv_benchmarks.studies.common import publish
from structperf import PlugInClassifier, StructGAM, StructSVC, metrics
from structperf._typing import Array, Floats
from structperf.data.transformer import TablePreprocessor

MODELS: dict[str, Callable[..., Any]] = {
    "StructGAM": lambda **given: StructGAM("auc", **given),
    "StructSVC": lambda **given: StructSVC("auc", **given),
    "PlugInClassifier": lambda **given: PlugInClassifier(loss="auc", cv=2, **given),
}
VISITS, ONE_IN = 4, 5
DATED = {"kick": "PurchDate", "hotel_cancel": "arrival_date", "electricity": None}


class Rows(NamedTuple):
    """Training rows, what else ``fit`` is given, and the estimator's ``prior``."""

    X: pd.DataFrame
    y: Array
    beside: dict[str, Any] | None = None
    prior: float | None = None


def variants(X: pd.DataFrame, y: Array, rng: np.random.Generator) -> dict[str, tuple[Rows, Rows]]:
    """Return each kind of sample, and the plain rows that it is compared with."""
    plain, n = Rows(X, y), y.size
    who = np.arange(n).repeat(VISITS)
    visits = X.iloc[who].reset_index(drop=True)
    # Noise goes only into measurements: columns of numbers with many values.
    for name in (name for name in X.select_dtypes("number") if X[name].nunique() > 20):
        spread = np.subtract(*np.nanquantile(X[name].astype(float), [0.75, 0.25]))
        visits[name] = visits[name] + rng.normal(0, 0.02 * spread, who.size)
    keys = pd.util.hash_pandas_object(X.assign(y=y), index=False)
    first, counts = np.unique(keys, return_index=True, return_counts=True)[1:]
    copied = np.append(np.arange(n), rng.choice(np.flatnonzero(y), n - 2 * y.sum()))
    kept = (y == 1) | (rng.random(n) < 1 / ONE_IN)
    few = Rows(X[kept], y[kept])
    return {
        "weights that sum to 1": (Rows(X, y, {"sample_weight": np.full(n, 1 / n)}), plain),
        "noisy repeats, with groups": (Rows(visits, y[who], {"groups": who}), plain),
        "a table of counts": (Rows(X.iloc[first], y[first], {"sample_weight": counts}), plain),
        "balanced weights": (
            Rows(X, y, {"sample_weight": compute_sample_weight("balanced", y)}),
            plain,
        ),
        "copied positives": (Rows(X.iloc[copied], y[copied]), plain),
        "down-sampled, with weights": (
            few._replace(beside={"sample_weight": np.where(few.y, 1.0, ONE_IN)}),
            few,
        ),
        "down-sampled, with a prior": (few._replace(prior=float(y.mean())), few),
    }


def changes(model: str, name: str, seed: int) -> dict[str, tuple[float, float]]:
    """Return, for each kind, the change in test AUC and the mean probability over the true rate."""
    X, X_test, y, y_test = tables.split(name, seed)
    step = TablePreprocessor(categorical=tables.as_numbers_and_text(X)[1])
    prepare = None if model == "StructGAM" else step.fit(X, y).transform
    X_test, seen = prepare(X_test) if prepare else X_test, dict[int, tuple[float, float]]()

    def judged(rows: Rows) -> tuple[float, float]:
        if id(rows) not in seen:
            fitted = MODELS[model](prior=rows.prior)
            fitted.fit(prepare(rows.X) if prepare else rows.X, rows.y, **rows.beside or {})
            rate = fitted.predict_proba(X_test)[:, 1].mean() if model != "StructSVC" else np.nan
            seen[id(rows)] = fitted.score(X_test, y_test), rate / y_test.mean()
        return seen[id(rows)]

    found = variants(X, y, np.random.default_rng(seed))
    return {kind: (judged(a)[0] - judged(b)[0], judged(a)[1]) for kind, (a, b) in found.items()}


def sampling(models: list[str], names: list[str], n_splits: int, write: bool) -> None:
    auc, rates = {}, []
    for model in models:
        runs = [[changes(model, name, seed) for seed in range(n_splits)] for name in names]
        kinds = list(runs[0][0])
        found = np.mean([[list(run.values()) for run in splits] for splits in runs], axis=1)
        print(model, pd.DataFrame(found[..., 0], names).round(4), sep="\n", flush=True)
        auc[model] = [f"{_signed(c.mean())} ({_signed(c.min())})" for c in found[..., 0].T]
        if model != "StructSVC":
            ratios = found[:, -2:, 1].T
            rates.append(
                [model, *(f"{r.mean():.2f} ({r.min():.2f} to {r.max():.2f})" for r in ratios)]
            )
    rows = list(zip(kinds, *auc.values(), strict=True))
    if write:
        publish("samples", "sampling", ["training rows", *auc], rows)
        publish("samples", "rates", ["model", "with weights", "with a prior"], rates)
    else:
        print(*rows, *rates, sep="\n")


def later_scores(name: str) -> Floats:
    """Return partial AUC and AP on the last 40% of a table: with time, without, and LightGBM's."""
    X, y = tables.load(name)
    time = X.pop(DATED[name]) if DATED[name] else pd.Series(np.arange(y.size))
    cut = y.size * 3 // 5
    scores = [
        StructGAM("partial_auc").fit(X[:cut], y[:cut], time=given).decision_function(X[cut:])
        for given in (time[:cut], None)
    ]
    scores.append(tables.cached(f"lightgbm-later-{name}", lambda: lightgbm_scores(X, y, cut)))
    names = "partial_auc", "average_precision"
    return np.array([[metrics.score(name, y[cut:], s) for name in names] for s in scores])


def lightgbm_scores(X: pd.DataFrame, y: Array, cut: int) -> Floats:
    """Return the later rows' scores by a booster that stops early on the last fifth before them."""
    from lightgbm import LGBMClassifier, early_stopping

    X, text = tables.as_numbers_and_text(X)
    X, stop = X.astype(dict.fromkeys(text, "category")), cut * 4 // 5
    model = LGBMClassifier(n_estimators=1000, learning_rate=0.05, n_jobs=1, verbose=-1)
    check = {
        "eval_set": [(X[stop:cut], y[stop:cut])],
        "callbacks": [early_stopping(50, verbose=False)],
    }
    return np.asarray(model.fit(X[:stop], y[:stop], **check).predict_proba(X[cut:])[:, 1])


def forward() -> None:
    found = [later_scores(name) for name in DATED]
    rows = [
        [name, *(f"{a:.3f} / {b:.3f}" for a, b in scores)]
        for name, scores in zip([*DATED, "**mean**"], [*found, np.mean(found, axis=0)], strict=True)
    ]
    header = ["table", "StructGAM with `time`", "without", "LightGBM, stopped early"]
    publish("samples", "time", header, rows)


def _signed(change: float) -> str:
    return f"{change:+.3f}".replace("-", "−") if round(change, 3) else "0.000"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["sampling", "time"])
    parser.add_argument(
        "--models", nargs="+", choices=list(MODELS), help="print, and write no page"
    )
    parser.add_argument("--tables", nargs="+", help="print, and write no page")
    parser.add_argument("--splits", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.only != "time":
        is_whole = not (args.models or args.tables)
        sampling(args.models or list(MODELS), args.tables or tables.names(), args.splits, is_whole)
    if args.only != "sampling":
        forward()


if __name__ == "__main__":
    main()
