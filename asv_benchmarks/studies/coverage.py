"""How often StructGAM's bands hold the true terms of generated data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from structperf import StructGAM
from structperf._typing import Floats

# Each sample's rows, and how they are drawn.
SAMPLES: dict[str, tuple[int, str]] = {
    "1,000 rows": (1000, "plain"),
    "10,000 rows": (10_000, "plain"),
    "1,000 subjects of five rows, with `groups`": (5000, "subjects"),
    "5,000 rows with log-normal weights": (5000, "weights"),
    "20,000 rows, of whose negatives a tenth are kept with weight 10": (20_000, "down-sampled"),
}


def generated(n: int, design: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """Return the features, their true terms, and the other arguments of ``fit``.

    Two columns are correlated. A subject's rows share four columns and the noise in the outcome.
    """
    rng = np.random.default_rng(seed)
    subject = np.arange(n) // (5 if design == "subjects" else 1)
    (a, b, noise), kind = rng.normal(size=(3, n))[:, subject], rng.integers(5, size=n)[subject]
    X = pd.DataFrame({"line": a, "wave": 0.7 * (a + b), "noise": noise})
    X = X.assign(step=rng.normal(size=n), log=rng.lognormal(size=n), kind=np.r_[[*"abcde"]][kind])
    truth = pd.DataFrame({"line": 0.6 * a, "wave": np.sin(1.5 * X.wave), "noise": 0.0})
    truth = truth.assign(step=1.0 * (X.step > 0.5), log=np.log(X.log) / 2, kind=0.3 * kind - 0.6)
    y = rng.logistic(size=n)[subject] < truth.sum(axis=1).to_numpy() - 2
    if design == "down-sampled":
        kept = y | (rng.random(n) < 0.1)
        return X[kept], truth[kept], {"y": y[kept], "sample_weight": np.where(y[kept], 1, 10.0)}
    weight = rng.lognormal(size=n) if design == "weights" else None
    groups = subject if design == "subjects" else None
    return X, truth, {"y": y, "sample_weight": weight, "groups": groups}


def coverage(n: int, design: str, seeds: int) -> tuple[float, float]:
    """Return the share of rows and shapes that the 95% bands cover, and the bands' mean width."""
    found: list[Floats] = []
    for seed in range(seeds):
        X, truth, given = generated(n, design, seed)
        model, weight = StructGAM().fit(X, **given), given["sample_weight"]
        bands, columns = model.bands(), model.model_.schema.read(X)
        for term in (term for term in model.terms_ if term.name in truth):
            slots = term.axes[0].locate(columns[term.columns[0]])
            low, high = (end[slots, 0] for end in bands[term.name])
            true = truth[term.name] - np.average(truth[term.name], weights=weight)
            covered = (low <= true) & (true <= high)
            found.append(np.average([covered, high - low], axis=1, weights=weight))
    share, width = np.mean(found, axis=0)
    return float(share), float(width)
