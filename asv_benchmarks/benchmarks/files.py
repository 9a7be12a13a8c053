"""Whole commands on generated files, start-up included, beside a plain reader of the same file."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from .common import best_times, standard_problem

# Each command with the reader that it is measured against.
WORK = {
    "fit svmlight": "fit rows.svm rows.json --loss auc",
    "fit csv": "fit long.csv long.json --loss f1",
    "predict csv": "predict long.csv long.json",
    "predict small csv": "predict small.csv long.json",
    "evaluate csv": "evaluate long.csv long.json",
    "fit wide csv": "fit wide.csv wide.json --loss f1",
}


def write_files(folder: Path) -> None:
    """Write 10⁵ × 50 as SVM-light, 10⁶ rows of 16 numbers and 4 categories, and 30 × 8,000."""
    X, y = standard_problem(10**5)
    dump_svmlight_file(X, 2 * y - 1, str(folder / "rows.svm"), zero_based=False)

    rng, n = np.random.default_rng(0), 10**6
    y = rng.random(n) < 0.05
    columns = {f"x{j}": (rng.standard_normal(n) + 0.6 * y * (j < 8)).round(4) for j in range(16)}
    for size in (4, 12, 51, 120):
        codes = (rng.integers(size, size=n) * np.where(y, rng.random(n) ** 0.3, 1)).astype(int)
        columns[f"c{size}"] = pd.Categorical.from_codes(codes, [f"k{at}" for at in range(size)])
    duckdb.from_df(pd.DataFrame(columns).assign(y=y * 1)).write_csv(str(folder / "long.csv"))
    pd.DataFrame(columns)[:100].to_csv(folder / "small.csv", index=False)

    wide = pd.DataFrame(rng.standard_normal((30, 8000)).round(4)).add_prefix("x")
    pd.concat([wide, pd.Series([0, 1] * 15, name="y")], axis=1).to_csv(
        folder / "wide.csv", index=False
    )


def command(folder: Path, work: str) -> Callable[[], object]:
    """Return a call that runs a command in a new process."""
    line = [sys.executable, "-m", "structperf", *WORK[work].split()]
    quiet = subprocess.DEVNULL
    return lambda: subprocess.run(line, cwd=folder, stdout=quiet, stderr=quiet, check=True)


def reader(folder: Path, work: str) -> Callable[[], object]:
    """Return a call that only reads the command's file; for a small one, that only starts up."""
    if work == "predict small csv":
        line = [sys.executable, "-c", "import numpy, pandas, duckdb"]
        return lambda: subprocess.run(line, check=True)
    path = str(folder / WORK[work].split()[1])
    if path.endswith(".svm"):
        return lambda: load_svmlight_file(path)
    return lambda: duckdb.read_csv(path).fetchnumpy()


class Commands:
    params, param_names = (list(WORK),), ("work",)
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 600

    def setup_cache(self) -> Path:
        write_files(Path.cwd())
        command(Path.cwd(), "fit csv")()
        return Path.cwd()

    def time_command(self, folder: Path, work: str) -> None:
        command(folder, work)()

    def track_times_the_reader(self, folder: Path, work: str) -> float:
        ours, theirs = best_times(command(folder, work), reader(folder, work), repeat=3)
        return ours / theirs

    track_times_the_reader.unit = "ratio"
