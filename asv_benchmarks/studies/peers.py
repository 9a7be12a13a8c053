"""The convex fits against the published method for F1, and against dlib for AUC.

The first needs a C compiler. The second needs STRUCTPERF_DLIB_PYTHON to name a Python with dlib.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.preprocessing import scale

from asv_benchmarks.benchmarks.common import best_times, standard_problem
from asv_benchmarks.studies.common import datasets, publish
from structperf import Loss, StructSVC, get_loss
from structperf._typing import Bools, Floats
from structperf.solvers import Search
from structperf.solvers.bundle import Bundle
from structperf.solvers.simplex_qp import SimplexQP

HERE = Path(__file__).parent
TIMED_CALLS = 30


class ScannedF1(Loss):
    """F1 with the published oracle: sort each class, then scan the whole table in C."""

    def __init__(self, folder: Path) -> None:
        library = folder / "table_scan.so"
        flags = ["-O3", "-shared", "-fPIC", "-o", library]
        subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "table_scan.c"], check=True)
        self.scan = ctypes.CDLL(str(library)).scan_f1
        array = np.ctypeslib.ndpointer
        self.scan.argtypes = [array(np.float64), ctypes.c_long] * 2 + [array(ctypes.c_long)]

    def most_violated(self, y: Bools, scores: Floats, margin: float = 1.0) -> tuple[float, Floats]:
        pos, neg = np.flatnonzero(y), np.flatnonzero(~y)
        pos, neg = pos[np.argsort(scores[pos])], neg[np.argsort(-scores[neg])]
        gains = [np.append(0, np.cumsum(s)) / pos.size for s in (-scores[pos], scores[neg])]
        best = np.zeros(2, dtype=ctypes.c_long)
        self.scan(gains[0], pos.size, gains[1], neg.size, best)
        a, b = best
        g = np.zeros(y.size)
        g[pos[:a]], g[neg[:b]] = -1 / pos.size, 1 / pos.size
        return 1 - 2 * (pos.size - a) / (2 * pos.size - a + b), g


def plain_cutting_planes(search: Search) -> None:
    """The unstabilised loop, given our fast dual so that only the method differs."""
    bundle, dual, w = Bundle(search.start.size, search.scale, []), SimplexQP(), search.start
    while not (search.gap <= search.tol or search.monitor.spent):
        bundle.add(search.cut(w))
        dual.solve(bundle.gram, bundle.offset, bundle.alpha, 1e-8, 10**4)
        w, bound = bundle.minimiser()
        search.certify(bound)
        bundle.age()


def against_the_table_scan(folder: Path, full: bool) -> list[str]:
    X, y = standard_problem(10**5, shift=1.5)
    ours, scanned = StructSVC(surrogate="hinge"), ScannedF1(folder)
    (seconds,) = best_times(lambda: ours.fit(X, y), repeat=3)
    scores = ours.decision_function(X)
    risks = [d + g @ scores for d, g in (f.most_violated(y, scores) for f in (ours.loss_, scanned))]
    np.testing.assert_allclose(*risks)

    # Both oracles are exact, so the fast one shows how many calls the plain loop needs.
    plain = StructSVC(surrogate="hinge", solver=plain_cutting_planes, max_iter=10**5)
    calls = plain.fit(X, y).n_iter_
    plain.set_params(loss=scanned, max_iter=10**5 if full else TIMED_CALLS).fit(X, y)
    calls = plain.n_iter_ if full else calls
    theirs = plain.history_[-1]["time"] / plain.n_iter_ * calls
    how = "" if full else f", extrapolated from {TIMED_CALLS}"
    return [
        "F1, standard problem with a shift of 1.5, n = 10⁵",
        f"{seconds:.3f} s, {ours.n_iter_} calls",
        f"table scan: {theirs:.0f} s, {calls} calls{how}",
        f"{theirs / seconds:.0f} ×",
    ]


def against_dlib(folder: Path, python: str) -> Iterator[list[str]]:
    credit = datasets().load("credit_default")
    for label, (X, y) in {
        "standard problem, n = 10⁵": standard_problem(10**5),
        "`credit_default`": (scale(credit.X), credit.y == 1),
    }.items():
        ours = StructSVC("auc", surrogate="hinge")
        (seconds,) = best_times(lambda: ours.fit(X, y), repeat=3)  # noqa: B023
        goal = StructSVC("auc", surrogate="hinge", tol=1e-6).fit(X, y).objective_ * (1 + ours.tol)
        np.savez(folder / "data.npz", X=X, y=y)
        # dlib gets the loosest tolerance at which it ends within ours of the optimum.
        for epsilon in 0.01 / 2.0 ** np.arange(12):
            command = [python, HERE / "dlib_peer.py", folder / "data.npz", str(epsilon)]
            theirs, weights = json.loads(subprocess.check_output(command))
            w = np.array(weights)
            delta, g = get_loss("auc").most_violated(y, X @ w)
            if w @ w / 2 + y.size * (delta + g @ X @ w) <= goal:
                break
        else:
            raise SystemExit(f"dlib did not reach the objective on {label}")
        mine = f"{seconds:.3f} s, {ours.n_iter_} calls"
        yield [f"AUC, {label}", mine, f"dlib: {theirs:.2f} s", f"{theirs / seconds:.0f} ×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="run the table scan to its end")
    full, python = parser.parse_args().full, os.environ.get("STRUCTPERF_DLIB_PYTHON")
    if not python:
        parser.error("set STRUCTPERF_DLIB_PYTHON to a Python that has dlib and NumPy")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        rows = [against_the_table_scan(Path(folder), full), *against_dlib(Path(folder), python)]
    publish("peers", "peers", ["hinge fit", "structperf", "peer", "faster by"], rows)


if __name__ == "__main__":
    main()
