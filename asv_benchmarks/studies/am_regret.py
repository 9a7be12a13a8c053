"""How the AM regret falls with the number of rows, for docs/quality.md.

Run ``python -m asv_benchmarks.studies.am_regret``; ``--quick`` is a tiny trial.

Both classes are normal with the identity covariance, so the best rule is linear and the AM of
any linear rule is known exactly: no test sample is needed.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from joblib import Parallel, delayed, parallel_config
from matplotlib.figure import Figure
from scipy import special
from tabulate import tabulate

from asv_benchmarks.studies.common import DOCS, publish
from structperf import ERMClassifier, PlugInClassifier

POSITIVE_SHARE = 0.05
DISTANCE = 2.0
MEAN = np.full(10, DISTANCE / np.sqrt(10))  # of the positives; that of the negatives is 0
SIZES = [300, 1_000, 3_000, 10_000, 30_000, 100_000]
REPEATS = 20


def regret(coef: Any, intercept: float) -> float:
    """Return the best AM minus that of the rule coef·x + intercept > 0."""
    size = np.linalg.norm(coef)
    am = (
        (special.ndtr((coef @ MEAN + intercept) / size) + special.ndtr(-intercept / size)) / 2
        if size
        else 0.5
    )
    return float(special.ndtr(DISTANCE / 2) - am)


def run_sample(n: int, seed: int) -> dict[str, float]:
    """Return each method's regret after training on one sample of ``n`` rows."""
    rng = np.random.default_rng([n, seed])
    y = (rng.permutation(n) < round(POSITIVE_SHARE * n)).astype(int)
    X = rng.normal(size=(n, MEAN.size)) + np.outer(y, MEAN)
    found = {}
    for name, rule in [("plug-in, at p̂", "closed_form"), ("plug-in, searched", "search")]:
        model = PlugInClassifier(loss="am", rule=rule).fit(X, y)
        inner = model.estimator_
        found[name] = regret(inner.coef_[0], inner.intercept_[0] - special.logit(model.threshold_))
    plain = ERMClassifier(cost=0.5)
    for name, model, sampler in [
        ("balanced ERM, logistic", ERMClassifier(), None),
        ("balanced ERM, squared hinge", ERMClassifier("squared_hinge"), None),
        ("plain ERM, logistic", plain, None),
        ("plain ERM, oversampled", plain, RandomOverSampler(random_state=seed)),
        ("plain ERM, SMOTE", plain, SMOTE(random_state=seed)),
        ("plain ERM, undersampled", plain, RandomUnderSampler(random_state=seed)),
    ]:
        model.fit(*(sampler.fit_resample(X, y) if sampler else (X, y)))
        found[name] = regret(model.coef_[0], model.intercept_[0])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny trial that writes nothing")
    quick = parser.parse_args().quick
    sizes, repeats = (SIZES[:2], 2) if quick else (SIZES, REPEATS)
    with parallel_config("loky", n_jobs=1 if quick else 2, inner_max_num_threads=1):
        runs = Parallel()(delayed(run_sample)(n, seed) for n in sizes for seed in range(repeats))

    figure, rows = Figure(figsize=(8, 4), layout="constrained"), []
    ax = figure.subplots()
    for name in runs[0]:
        values = 100 * np.reshape([run[name] for run in runs], (len(sizes), repeats))
        mean, error = values.mean(axis=1), values.std(axis=1, ddof=1) / np.sqrt(repeats)
        rows.append([name, *(f"{m:.2f} ± {e:.2f}" for m, e in zip(mean, error, strict=True))])
        ax.errorbar(sizes, mean, error, marker="o", markersize=4, label=name)
    ax.set(xscale="log", yscale="log", xlabel="training rows", ylabel="AM regret (points)")
    figure.legend(loc="outside right upper")
    header = ["method", *(f"n = {n:,}" for n in sizes)]
    if quick:
        print(tabulate(rows, header))
    else:
        publish("am_regret", "am_regret", header, rows)
        (DOCS / "img").mkdir(exist_ok=True)
        figure.savefig(DOCS / "img" / "am_regret.png", dpi=110)


if __name__ == "__main__":
    main()
