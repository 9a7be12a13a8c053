"""Hinge F1 on nearly separable text, against release 0.1.0 solved to the same proven gap.

STRUCTPERF_RELEASED names a checkout of that release (commit 7cba29d) with its kernels built in
place. Its fit is stopped once it has run 12 times as long as ours, unless ``--full`` is given.
"""

from __future__ import annotations

import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from asv_benchmarks.benchmarks.convex import separable_text
from asv_benchmarks.studies.common import ROOT, available, datasets, publish
from structperf._typing import Bools, Matrix

TOL, PATIENCE = 1e-3, 12
# Each side runs this in a process of its own, which finds structperf in its working folder.
FIT = """
import pickle, sys, time, warnings
from structperf import StructSVC
X, y, params = pickle.load(sys.stdin.buffer)
warnings.simplefilter("ignore")
model, started = StructSVC("f1", surrogate="hinge", max_iter=10**5, **params), time.perf_counter()
model.fit(X, y)
print(time.perf_counter() - started, model.n_iter_, model.objective_, model.gap_)
"""


class Outcome(NamedTuple):
    seconds: float
    calls: float
    objective: float
    gap: float

    def __str__(self) -> str:
        stopped = f", stopped at a gap of {self.gap:.2g}" if self.gap > TOL else ""
        return f"{self.seconds:.1f} s, {self.calls:,.0f} calls{stopped}"


def fit(tree: Path, X: Matrix, y: Bools, C: float, max_time: float | None = None) -> Outcome:
    job = pickle.dumps((X, y, {"C": C, "tol": TOL, "max_time": max_time}))
    done = subprocess.run(
        [sys.executable, "-c", FIT], input=job, cwd=tree, stdout=subprocess.PIPE, check=True
    )
    return Outcome(*map(float, done.stdout.split()))


def cells(released: Path, X: Matrix, y: Bools, C: float, full: bool) -> list[object]:
    ours = fit(ROOT, X, y, C)
    theirs = fit(released, X, y, C, None if full else PATIENCE * ours.seconds)
    bound = max(side.objective * (1 - side.gap) for side in (ours, theirs))
    if ours.gap > TOL or bound > min(ours.objective, theirs.objective) * (1 + 1e-9):
        raise SystemExit(f"our gap is open, or a bound is above an objective: {ours!r}, {theirs!r}")
    ratio = theirs.seconds / ours.seconds
    return [ours, theirs, f"more than {int(ratio)} ×" if theirs.gap > TOL else f"{ratio:.1f} ×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="run the release's fits to their end")
    full = parser.parse_args().full
    released = Path(os.environ.get("STRUCTPERF_RELEASED", ""))
    if released.resolve() == ROOT or not (released / "structperf" / "__init__.py").exists():
        raise SystemExit("set STRUCTPERF_RELEASED to a built checkout of commit 7cba29d")

    cases = [("generated text", *separable_text(), 10)]
    if available(["reuters"]):
        news = datasets().load("reuters")
        X, topics = news.X[~news.test], news.y[~news.test] == 1
        for topic, C in [("corn", 10), ("earn", 1), ("earn", 10), ("earn", 100)]:
            cases.append((f"`reuters` {topic}", X, topics[:, news.topics.index(topic)], C))
    rows = [[label, C, *cells(released, X, y, C, full)] for label, X, y, C in cases]
    publish("speed.md", "convex", ["data", "C", "now", "release 0.1.0", "faster by"], rows)


if __name__ == "__main__":
    main()
