"""Coefficients of release 0.1.0, which a change of structure must not move.

`python tests/estimators/test_golden_fits.py` rewrites them; do that only for a new method.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from structperf import ERMClassifier, StructRanker, StructSVC, available_losses

GOLDEN = Path(__file__).parents[1] / "fixtures" / "golden_fits.json"
FAMILIES = ["f1", "g_mean", "auc", "partial_auc"]
EXPECTED = json.loads(GOLDEN.read_text())


def rows(n, d):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.15
    X = rng.standard_normal((n, d))
    stray = y & (rng.random(n) < 0.3)
    X[y & ~stray, 0] += 2.5
    X[stray, :2] += [-2, 2]
    return X, y


def fitted(case):
    form, loss, surrogate = case.split()
    X, y = rows(*{"few": (300, 8), "wide": (200, 300)}.get(form, (1500, 4)))
    model = StructSVC(loss, surrogate=surrogate, random_state=0)
    if form == "weighted":
        return model.fit(X, y, 1.0 + np.arange(y.size) % 3)
    if form == "queries":
        return StructRanker(loss, surrogate=surrogate).fit(X, y, np.arange(y.size) % 50)
    if form == "erm":
        return ERMClassifier(surrogate, pairwise=loss == "auc").fit(X, y)
    if form == "stream":
        model.set_params(solver="pegasos")
        for start in range(0, y.size, 250):
            model.partial_fit(X[start : start + 250], y[start : start + 250])
        return model
    return model.fit(sparse.csr_array(X) if form == "wide" else X, y)


def vector(case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = fitted(case)
    return np.append(model.coef_[0, :8], model.intercept_)


@pytest.mark.parametrize("case", EXPECTED)
def test_the_coefficients_stay(case):
    expected = np.array(EXPECTED[case])
    # A convex solver stops anywhere within its gap, so its path may change more than L-BFGS's.
    # The reciprocal rank rests on one row, so rounding sends it to a neighbouring local minimum.
    tolerance = 0.05 if case.endswith(("hinge", "ramp", "mrr auto")) else 0.002
    found = vector(case)
    if case.startswith(("few", "wide", "weighted")):
        # Held-out folds and the rows' effective number set the length, and how far the measure
        # may turn the direction. The manual states no objective for those.
        found, expected = (w[:-1] / np.linalg.norm(w[:-1]) for w in (found, expected))
        tolerance = 0.3
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


if __name__ == "__main__":
    cases = [f"{form} {loss} auto" for form in ("many", "few") for loss in available_losses()]
    cases += [f"{f} {loss} auto" for f in ("weighted", "wide", "stream") for loss in FAMILIES]
    cases += [f"many {loss} {s}" for loss in FAMILIES for s in ("smooth", "ramp")]
    cases += [f"{f} {loss} hinge" for f in ("many", "stream") for loss in ("g_mean", "auc")]
    cases += [f"queries {loss} {s}" for loss in ("auc", "ndcg") for s in ("hinge", "ramp")]
    cases += [f"erm {loss} {s}" for loss in ("am", "auc") for s in ("logistic", "square")]
    lines = [f"{json.dumps(case)}: {vector(case).round(6).tolist()}" for case in cases]
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
