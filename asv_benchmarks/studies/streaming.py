"""One pass of ``partial_fit`` against the default batch fit, on held-out rows.

python -m asv_benchmarks.studies.streaming [--quick]
"""

from __future__ import annotations

import argparse
import pickle
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from asv_benchmarks.studies.common import datasets, publish
from structperf import StructSVC


def standard_problem(n: int, seed: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.05
    X = rng.standard_normal((n, 50))
    X[y, :10] += 0.6
    return X, y


def tasks(quick: bool) -> Iterator[tuple[Any, ...]]:
    """Yield each task's name, chunk size, training rows and test rows."""
    n = 20_000 if quick else 1_000_000
    yield "Gaussian", n // 100, *standard_problem(n, 0), *standard_problem(n // 2, 1)
    for name in ("letter", "mammography"):
        data = datasets().load(name)
        X, X_test, y, y_test = train_test_split(
            data.X, data.y == 1, test_size=0.3, stratify=data.y == 1, random_state=0
        )
        scaler = StandardScaler().fit(X)
        name = name.replace("letter", "letter, B against the rest")
        yield name, 4000 if quick else 500, scaler.transform(X), y, scaler.transform(X_test), y_test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run that writes nothing")
    quick = parser.parse_args().quick
    rows = []
    for name, chunk, X, y, X_test, y_test in tasks(quick):
        for loss in ("f1", "partial_auc"):
            batch = StructSVC(loss).fit(X, y).score(X_test, y_test)
            model, started = StructSVC(loss, solver="pegasos", random_state=0), time.perf_counter()
            for start in range(0, y.size, chunk):
                model.partial_fit(X[start : start + chunk], y[start : start + chunk], np.unique(y))
            seconds, streamed = time.perf_counter() - started, model.score(X_test, y_test)
            state = len(pickle.dumps(model)) / 1e6
            scores = f"{batch:.4f}", f"{streamed:.4f}", f"{streamed - batch:+.4f}"
            rows.append([name, f"{y.size:,}", loss, *scores, f"{seconds:.1f}", f"{state:.1f}"])
    header = ["Data", "Rows", "Measure", "fit", "One pass", "Difference", "Seconds", "State, MB"]
    if quick:
        print(*header, sep="\t")
        print("\n".join("\t".join(row) for row in rows))
    else:
        publish("streaming", "streaming", header, rows)


if __name__ == "__main__":
    main()
