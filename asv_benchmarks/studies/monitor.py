"""How often ``monitor`` raises an alarm on unchanged rows and on changed ones, and its speed.

python -m asv_benchmarks.studies.monitor [--only simulated|real|time]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import structperf as sp
from asv_benchmarks.benchmarks.common import best_times
from structperf._typing import Array
from structperf.adapters import as_model

from . import tables
from .common import publish

Rng = np.random.Generator
TRAINING_ROWS, FITS = (600, 5000, 30_000), 4
RUNS = {200: 15, 2000: 10, 20_000: 2, 100_000: 1}  # for each fit, by the number of new rows
NUMBERS: dict[str, Callable[[Rng, int], Array]] = {
    "normal": lambda rng, n: rng.normal(50, 10, n),
    "skewed": lambda rng, n: rng.lognormal(8, 1.5, n),
    "count": lambda rng, n: rng.poisson(1.5, n),
    "flag": lambda rng, n: (rng.random(n) < 0.15) * 1,
    "gappy": lambda rng, n: np.where(rng.random(n) < 0.6, np.nan, rng.gamma(2, 1, n)),
    "mostly_zero": lambda rng, n: (rng.random(n) < 0.1) * rng.lognormal(5, 1, n),
}
CATEGORIES: dict[str, Callable[[Rng, int], Array]] = {
    "few": lambda rng, n: rng.choice(5, n, p=[0.5, 0.25, 0.15, 0.09, 0.01]),
    "many": lambda rng, n: rng.integers(0, 100, n),
    "long_tail": lambda rng, n: rng.zipf(1.5, n) % 10_000,
}


def draw(n: int, rng: Rng) -> tuple[pd.DataFrame, Array]:
    """Return 18 columns, two of each kind, and labels of which about a fifth are 1."""
    columns, risk = {}, np.full(n, -1.8)
    for name, make in (NUMBERS | CATEGORIES).items():
        for copy in "ab":
            values = make(rng, n)
            risk += 0.3 * (
                np.cos(values)
                if name in CATEGORIES
                else np.nan_to_num(np.sin(np.log1p(values))) - 0.4
            )
            columns[f"{name}_{copy}"] = (
                pd.Categorical(values).rename_categories("c{}".format)
                if name in CATEGORIES
                else values
            )
    return pd.DataFrame(columns), rng.logistic(size=n) < risk


def new_category(column: pd.Series, rng: Rng) -> pd.Series:
    return column.astype(object).mask(rng.random(column.size) < 0.1, "new")


CHANGES: dict[str, tuple[Any, Callable[[pd.Series, Rng], Any]]] = {
    "gone empty": (NUMBERS | CATEGORIES, lambda column, rng: np.nan),
    "unit × 12 or ÷ 100": (NUMBERS, lambda column, rng: column * rng.choice([12, 0.01])),
    "new category, 10%": (CATEGORIES, new_category),
    "shift of ½ s.d.": (NUMBERS, lambda c, rng: c + rng.choice([-0.5, 0.5]) * c.std()),
}


def simulated() -> None:
    rng, rows = np.random.default_rng(0), []
    for n_trained in TRAINING_ROWS:
        found: dict[Any, list[bool]] = {key: [] for key in [*RUNS, *CHANGES]}
        for fit in range(FITS):
            linear = make_pipeline(sp.TablePreprocessor(), sp.StructSVC())
            estimator = linear if fit % 2 else sp.StructGAM(interactions=0)
            model = as_model(estimator.fit(*draw(n_trained, rng)))
            for n, runs in RUNS.items():
                found[n] += [sp.monitor(model, draw(n, rng)[0]).alarm.any() for _ in range(runs)]
            used = [model.schema.names[j] for j in model.used]
            for change, (kinds, apply) in CHANGES.items():
                X = draw(2000, rng)[0]
                for name in (name for name in used if name[:-2] in kinds):
                    table = sp.monitor(model, X.assign(**{name: apply(X[name], rng)}))
                    found[change].append(table.alarm[name])
        rows.append([f"{n_trained:,}", *(f"{sum(x)} of {len(x)}" for x in found.values())])
    header = ["training rows", *(f"unchanged, {n:,} rows" for n in RUNS), *CHANGES]
    by_case = list(zip(header, *rows, strict=True))
    publish("monitor", "simulated", by_case[0], by_case[1:])


def real() -> None:
    rng, found = (
        np.random.default_rng(0),
        {key: list[bool]() for key in ["200 rows", "all", *CHANGES]},
    )
    for name in tables.names():
        X, new, y, _ = tables.split(name, 0)
        model = as_model(sp.StructGAM("auc", interactions=0).fit(X, y))
        for case, parts in [
            ("all", [new]),
            ("200 rows", (new.sample(200, random_state=rng) for _ in range(5))),
        ]:
            for table in (sp.monitor(model, part) for part in parts):
                found[case].append(table.alarm.any())
                if table.alarm.any():
                    print(name, case, table.cause[table.alarm].to_dict(), file=sys.stderr)
        fields, new = [model.schema.fields[j] for j in model.used], new[:2000]
        for change, (kinds, apply) in CHANGES.items() if len(new) == 2000 else ():
            wanted = {"number": "normal", "category": "few"}
            names = [field.name for field in fields if wanted.get(field.kind) in kinds]
            for column in rng.permutation(names)[:5].tolist():
                table = sp.monitor(model, new.assign(**{column: apply(new[column], rng)}))
                found[change].append(table.alarm[column])
                if not table.alarm[column]:
                    print(name, change, "missed", column, file=sys.stderr)
    titles = ["unchanged, 200 rows", "unchanged, all test rows", *CHANGES]
    counts = (f"{sum(x)} of {len(x)}" for x in found.values())
    publish("monitor", "real", ["new rows", "alarms"], zip(titles, counts, strict=True))


def time() -> None:
    def command(*words: Any) -> Callable[[], Any]:
        line = [sys.executable, "-m", "structperf", *map(str, words)]
        return partial(subprocess.run, line, capture_output=True, check=True)

    with tempfile.TemporaryDirectory() as folder:
        train, new, model, scores = (Path(folder, n) for n in ("t.csv", "n.csv", "m.json", "s.csv"))
        X, y = draw(120_000, np.random.default_rng(0))
        X[:20_000].assign(y=y[:20_000]).to_csv(train, index=False)
        head, body = X[20_000:].to_csv(index=False, float_format="%.6g").split("\n", 1)
        new.write_text(f"{head}\n{body * 10}")
        command("fit", train, model, "--loss", "f1", "--method", "additive")()
        both = command("monitor", new, model), command("predict", new, model, "-o", scores)
        ours, peer = best_times(*both, repeat=2)
    row = ["CSV, 10⁶ rows × 18", f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}"]
    publish("monitor", "time", ["seconds", "`monitor`", "`predict`", "ratio"], [row])


def main() -> None:
    studies = {"simulated": simulated, "real": real, "time": time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=studies)
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    for name in [only] if only else studies:
        studies[name]()


if __name__ == "__main__":
    main()
