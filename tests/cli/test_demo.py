"""``structperf demo`` prints what it measured, and leaves a report where it replaces nothing."""

import os
import tempfile
from pathlib import Path

import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedShuffleSplit

from structperf import StructScorecard
from structperf.cli import demo


def test_the_card_that_is_shown_is_the_one_that_is_scored(run, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("report.html").write_text("mine")
    printed = run("demo", "--splits", 1).out

    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    y = y.map({0: "malignant", 1: "benign"})
    train, test = next(StratifiedShuffleSplit(1, test_size=0.4, random_state=0).split(X, y))
    card = StructScorecard(max_conditions=4, max_points=5, random_state=0)
    flagged = card.fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
    f1 = f1_score(y.iloc[test], flagged, pos_label="malignant")
    assert card.card_.to_text() in printed and f1 > 0.85
    assert f"{f1:.4f}" in next(x for x in printed.splitlines() if x.startswith("StructScorecard"))

    (page,) = tmp_path.glob("structperf-demo-*/report.html")
    assert page.as_uri() in printed and card.table().column.iloc[-1] in page.read_text("utf-8")
    assert Path("report.html").read_text() == "mine" and len(os.listdir()) == 2
    run("demo", "-o", "report.html", error="would be lost")


@pytest.mark.parametrize(
    "difference, high, expected",
    [
        (0, 0, "the best"),
        (-0.03, -0.01, "0.030 behind"),
        (-0.03, 0.01, "0.030 behind, which may be chance"),
    ],
)
def test_only_a_clear_difference_is_called_one(difference, high, expected):
    assert demo.verdict({"difference": difference, "difference_high": high}) == expected
