"""Fits of release 0.2.0 for each kind of model and target, which later recipes must not fall below.

A fit is held to its measure on new rows, and to scores that correlate with that release's. Running
this file rewrites the figures; do that only with a release on the path.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import structperf as sp
from structperf.constraints import AtLeast, Parity

GOLDEN = Path(__file__).parents[1] / "fixtures" / "release-0.2.0" / "golden_quality.json"
N_TRAIN, N_KEPT = 2000, 40

rng = np.random.default_rng(0)
X = rng.standard_normal((N_TRAIN + 8000, 5))
region = rng.integers(4, size=len(X))
signal = 1.5 * X[:, 0] - X[:, 1] + 0.7 * X[:, 2] ** 2 + X[:, 0] * X[:, 3] + 0.8 * (region == 1)
noisy = signal + rng.logistic(size=len(X))
TABLE = pd.DataFrame(X, columns=list("abcde")).assign(region=np.array(list("nesw"))[region])
TABLE.loc[rng.random(len(X)) < 0.1, "b"] = np.nan
TARGETS = {
    "binary": noisy > 3,
    "classes": np.argmax(1.5 * X[:, :3] + [1, 0, -1] + rng.gumbel(size=(len(X), 3)), axis=1),
    "labels": (2 * X[:, :3] + rng.logistic(size=(len(X), 3)) > 2).astype(int),
    "grades": np.searchsorted([1, 3, 5], noisy),
}
COLUMNS = {
    "qid": np.arange(len(X)) // 20,
    "amount": rng.lognormal(3, 1, len(X)),
    "sensitive_features": X[:, 1] + rng.standard_normal(len(X)) > 0,
}
PROFIT = sp.get_loss("profit", cost=8)
LIMITS = {"floor": [AtLeast("precision", 0.7)], "parity": [Parity("selection_rate", 0.05)]}

# The estimator, the target, and the other column that fit takes.
CASES = {"gam-order": (sp.StructGAM("partial_auc"), "binary", None)}
for kind, make in [("svc", sp.StructSVC), ("gam", sp.StructGAM), ("plug-in", sp.PlugInClassifier)]:
    CASES |= {
        f"{kind}-binary": (make(loss="f1"), "binary", None),
        f"{kind}-classes": (make(loss="f1_macro"), "classes", None),
        f"{kind}-ordered": (make(loss="quadratic_kappa"), "grades", None),
        f"{kind}-labels": (make(loss="f1_micro"), "labels", None),
        f"{kind}-money": (make(loss=PROFIT), "binary", "amount"),
        f"{kind}-floor": (make(loss="f1", constraints=LIMITS["floor"]), "binary", None),
        f"{kind}-parity": (make(constraints=LIMITS["parity"]), "binary", "sensitive_features"),
    }
CASES["svc-ranker"] = sp.StructRanker(), "grades", "qid"
CASES["gam-ranker"] = sp.StructGAMRanker(), "grades", "qid"


def outcome(case):
    """Return the measure on new rows, and the scores of the first few of them."""
    (model, target, column), rows = CASES[case], TABLE if case.startswith("gam") else X
    y, train, new = TARGETS[target], slice(N_TRAIN), slice(N_TRAIN, None)
    model.set_params(random_state=0)
    model.fit(rows[train], y[train], **({column: COLUMNS[column][train]} if column else {}))
    needs = {name: COLUMNS[name][new] for name in getattr(model, "prediction_metadata_", ())}
    queries = {"qid": COLUMNS["qid"][new]} if column == "qid" else {}
    scores = getattr(model, "decision_function", model.predict)(rows[new], **needs)[:N_KEPT]
    if target == "classes" or (target == "grades" and not queries):
        scores = scores - scores.mean(axis=1, keepdims=True)
    return model.score(rows[new], y[new], **needs, **queries), scores.ravel()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_fit_is_as_good_as_it_was(case):
    before, scores_before = json.loads(GOLDEN.read_text())[case]
    value, scores = outcome(case)
    # A limit that is to hold on new rows costs more than one that held only on the training rows.
    # A linear model's precision is nearly flat near the floor, so its margin takes many flags.
    assert value >= before * {"floor": 0.6, "parity": 0.88}.get(case.split("-")[-1], 0.97)
    if case.endswith("floor"):
        model, rows = CASES[case][0], (TABLE if case.startswith("gam") else X)[N_TRAIN:]
        assert TARGETS["binary"][N_TRAIN:][model.predict(rows)].mean() >= 0.7
    assert np.corrcoef(scores, scores_before)[0, 1] > 0.9


if __name__ == "__main__":
    if sp.__version__ != "0.2.0":
        sys.exit("put release 0.2.0 on the path")
    found = {case: outcome(case) for case in CASES}
    lines = [f'"{c}": {[round(float(v), 4), s.round(2).tolist()]}' for c, (v, s) in found.items()]
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
