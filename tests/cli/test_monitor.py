"""``structperf monitor`` and ``structperf.monitor``."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import structperf as sp
from structperf.cli import main
from structperf.data import delimited
from structperf.workflows import monitor
from tests.cli.running import QUERIES


def loans(n, seed, base=-1.5):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=n), "age": rng.integers(20, 80, n)})
    X["region"] = rng.choice(["north", "south"], n)
    bad = rng.logistic(size=n) < base + 1.5 * X.debt + (X.region == "south")
    return X.assign(y=np.where(bad, "bad", "good"))


@pytest.fixture
def watch(run, capsys):
    """Train on loans, and return what monitors a frame."""
    loans(3000, 0).to_csv("t.csv", index=False)
    run("fit", "t.csv", "m.json", "--loss", "recall", "--at-least", "precision=0.7")

    def command(frame, *options):
        frame.to_csv("new.csv", index=False)
        status = main(["monitor", "new.csv", "m.json", *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options else out, err

    return command


def test_an_alarm_names_the_column_and_sets_the_status(watch):
    new = loans(2000, 1).drop(columns="y")
    status, out, err = watch(new)
    assert (status, err) == (0, "") and out.startswith("2000 rows: no alarm")
    status, found, _ = watch(changed := new.assign(age=np.nan), "--json")
    assert status == 3 and list(found["alarms"]) == ["age"] and "measure" not in found
    table = sp.monitor(sp.load("m.json"), changed)
    assert [row["psi"] for row in found["columns"]] == pytest.approx(table.psi.tolist())
    pd.testing.assert_frame_equal(sp.monitor(sp.load("m.json"), "new.csv"), table)
    assert found["flagged"] == pytest.approx(
        np.mean(sp.load("m.json").predict(new.assign(age=49)) == "bad"), abs=0.01
    )


def test_labels_add_the_measure_the_calibration_and_the_limits(watch, run):
    status, found, _ = watch(new := loans(4000, 1), "--json")
    judged = run("evaluate", "new.csv", "m.json", "--json", "--resamples", 2).json
    assert status == 0 and found["value"] == judged["measures"][0]["value"]
    assert found["limits"][0]["value"] == judged["limits"][0]["value"]
    assert found["calibration"]["observed"] == pytest.approx(np.mean(new.y == "bad"))
    assert found["calibration"]["predicted"] == pytest.approx(np.mean(new.y == "bad"), abs=0.03)

    status, out, _ = watch(safer := loans(4000, 1, base=-3))
    assert status == 3 and "(calibration): " in out and "precision >= 0.7: " in out
    table = sp.monitor(sp.load("m.json"), safer, safer.y)
    assert set(table.index[table.alarm]) == {"(calibration)", "precision >= 0.7"}


def test_labels_that_are_not_known_yet_do_not_stop_it(watch):
    status, out, err = watch(new := loans(500, 1).assign(y=np.nan))
    assert status == 0 and "recall" not in out and "labels are not judged" in err
    assert watch(new, "--target", "y")[0] == 1
    assert watch(new, "--amount", "age")[0] == 1


def test_a_sample_of_many_labelled_rows_is_judged(watch, monkeypatch):
    whole = watch(new := loans(6000, 1), "--json")[1]
    monkeypatch.setattr(monitor, "MAX_LABELLED", 1500)
    monkeypatch.setattr(delimited, "_CHUNK_CELLS", 1)
    _, found, err = watch(new, "--json")
    assert "sample of 1500 rows" in err and found["n_rows"] == 6000
    assert 0 < abs(found["value"] - whole["value"]) < 0.06


def test_classes_and_a_model_from_python(run):
    rows = loans(900, 0).assign(y=lambda X: X.y + X.region)
    rows.to_csv("t.csv", index=False)
    X, y = rows.drop(columns="y"), rows.y
    sp.save(model := sp.StructGAM("f1_macro", interactions=0).fit(X, y), "m.json")
    found = run("monitor", "t.csv", "m.json", "--target", "y", "--json").json
    assert found["value"] == pytest.approx(f1_score(y, model.predict(X), average="macro"))
    assert found["calibration"]["observed"] == pytest.approx(y.value_counts().sort_index() / 900)
    assert "goodsouth" in run("monitor", "t.csv", "m.json").out


def test_a_ranker_of_svmlight_rows(run):
    run("fit", QUERIES, "m.json", "--loss", "ndcg")
    found = run("monitor", QUERIES, "m.json", "--target", "label", "--json").json
    judged = run("evaluate", QUERIES, "m.json", "--json", "--resamples", 2).json
    assert found["value"] == judged["measures"][0]["value"] and found["flagged"] is None
