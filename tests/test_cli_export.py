"""Models of the command line, exported and explained."""

import json
import sys

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
from engines import assert_agrees, run_onnx, run_sql
from messy import AMOUNT, CLASSES, GRADES, LABELS, NEW, QID, X, Y
from sklearn.datasets import dump_svmlight_file
from test_export import NEW_PLAIN, PLAIN

from structperf import StructGAM, load, save
from structperf.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPELT = NEW.assign(plan=NEW["plan"].str.upper() + " ")
SPELT.loc[1:3, "from"] = [" ZÜRICH", "N/A", ""]
TWO, MONEY = {"y": Y}, {"y": Y, "owed": AMOUNT}
MANY = {"y": CLASSES}
TAGS = dict(zip("abc", LABELS.T, strict=True))
EACH_TAG = "--target a --target b --target c"
ADDITIVE = "--method additive --interactions 1"
FITS = {
    "linear": (TWO, "--loss f1"),
    "numbers as labels": (
        {"y": np.where(GRADES == 2, "+1", "-1")},
        "--loss auc --categorical kids",
    ),
    "weighted": (TWO, "--loss f1 --method weighted"),
    "plug-in": (TWO, "--loss f1 --method plug-in"),
    "groups": (TWO, "--loss f1 --method plug-in --group plan --parity tpr=0.1 --per-group"),
    "budget": (MONEY, "--loss value_at_k --param k=0.1 --amount owed --target y"),
    "classes": (MANY, "--loss f1_macro"),
    "two classes alike": (TWO, "--loss f1_macro"),
    "plug-in classes": (MANY, "--loss f1_macro --method plug-in"),
    "labels": (TAGS, f"--loss f1_macro {EACH_TAG}"),
    "ranker": ({"q": QID, "y": GRADES}, "--loss ndcg --qid q"),
    "additive": (TWO, f"--loss f1 {ADDITIVE} --categorical kids"),
    "additive classes": (MANY, f"--loss f1_macro {ADDITIVE}"),
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")

    def fit(name):
        path, (columns, options) = folder / f"{name}.json", FITS[name]
        if not path.exists():
            X.assign(**columns).to_csv(folder / "train.csv", index=False)
            assert main(["fit", str(folder / "train.csv"), str(path), *options.split()]) == 0
        return str(path)

    return fit


@pytest.mark.parametrize("name", FITS)
def test_an_export_agrees_with_the_model(name, fitted):
    rows = SPELT.assign(owed=AMOUNT[: len(NEW)])
    assert_agrees(load(fitted(name)), rows.dropna(subset="plan") if name == "groups" else rows)


def test_a_model_of_svm_light_reads_its_features_by_number(tmp_path):
    data, path = str(tmp_path / "train.svm"), str(tmp_path / "m.json")
    dump_svmlight_file(PLAIN * [1, 0, 1, 1, 1, 1], GRADES // 2, data, zero_based=False)
    assert main(["fit", data, path, "--loss", "f1"]) == 0
    rows = pd.DataFrame(NEW_PLAIN, columns=list("123456")).replace(0, np.nan)
    assert_agrees(load(path), NEW_PLAIN, rows)


@pytest.mark.parametrize("name", ["linear", "additive"])
def test_the_query_gives_for_a_file_what_predict_does(name, fitted, tmp_path, capsys):
    data, model = str(tmp_path / "new.csv"), fitted(name)
    rows = SPELT.assign(id=[f"C{at}" for at in range(len(NEW))])
    rows.assign(age=rows["age"].astype(object).fillna("NA")).to_csv(data, index=False)
    options, result = ["--keep", "id", "--probability"], str(tmp_path / "out.csv")
    assert main(["predict", data, model, *options, "-o", result]) == 0
    capsys.readouterr()
    assert main(["export", model, "--table", "new rows", "--schema", "main", *options]) == 0
    with duckdb.connect() as database:
        database.read_csv(data).create_view("new rows")
        found = database.sql(capsys.readouterr().out).df()
    pd.testing.assert_frame_equal(found, pd.read_csv(result), rtol=0, atol=1e-9)


def test_a_model_saved_from_python_is_exported_to_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(model := StructGAM(interactions=0).fit(X, Y), "m.json")
    assert main(["export", "m.json", "-o", "m.sql", "--dialect", "sqlite"]) == 0
    assert main(["export", "m.json", "-o", "m.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == ["score", "label"]
    query = (tmp_path / "m.sql").read_text(encoding="utf-8")
    for found in (run_sql(query, NEW, "sqlite"), run_onnx(onnx.load("m.onnx"), NEW)):
        np.testing.assert_allclose(found["score"], model.decision_function(NEW), atol=1e-9)


@pytest.mark.parametrize(
    "options, message",
    [
        ("--format onnx", "name a file with -o"),
        ("--format sql -o m.onnx", "does not suit"),
        ("-o m.onnx --keep id", "--keep is for SQL"),
        ("-o m.sql --dialect sqlight", "Did you mean sqlite"),
        ("-o m.sql --amount owed", "does not decide by amount"),
        ("-o absent/m.sql", "No such file"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(
    options, message, fitted, tmp_path, monkeypatch, capsys
):
    model = fitted("linear")
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    assert main(["export", model, *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(fitted, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    assert main(["export", fitted("linear")]) == 1
    assert "pip install 'structperf[sql]'" in capsys.readouterr().err
