"""Models of the command line, exported and explained."""

import json
import sys
from pathlib import Path

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import decomposition, impute
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from structperf import PlugInClassifier, StructGAM, load, save
from structperf.cli import main
from tests.engines import assert_agrees, run_onnx, run_sql
from tests.export.test_export import COARSE, NEW_PLAIN, PLAIN
from tests.messy import AMOUNT, CLASSES, GRADES, LABELS, NEW, QID, X, Y
from tests.store.test_saved_pipelines import STEPS, encoded, numeric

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
            COARSE.assign(**columns).to_csv(folder / "train.csv", index=False)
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
    save(model := StructGAM(interactions=0).fit(COARSE, Y), "m.json")
    assert main(["export", "m.json", "-o", "m.sql", "--dialect", "sqlite"]) == 0
    assert main(["export", "m.json", "-o", "m.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == ["score", "label"]
    query = (tmp_path / "m.sql").read_text(encoding="utf-8")
    for found in (run_sql(query, NEW, "sqlite"), run_onnx(onnx.load("m.onnx"), NEW)):
        np.testing.assert_allclose(found["score"], model.decision_function(NEW), atol=1e-9)


@pytest.mark.parametrize(
    "model", [StructGAM(interactions=0), PlugInClassifier(StructGAM(interactions=0), cv=2)]
)
def test_the_commands_agree_where_the_first_class_is_positive(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = clone(model).set_params(pos_label="pays").fit(X[["plan", "kids"]], Y)
    save(model, "m.json")
    NEW.to_csv("new.csv", index=False)
    assert main(["predict", "new.csv", "m.json", "--probability", "-o", "scores.csv"]) == 0
    assert main(["export", "m.json", "--probability", "--dialect", "sqlite"]) == 0
    found = run_sql(capsys.readouterr().out, NEW, "sqlite")
    pd.testing.assert_frame_equal(found, pd.read_csv("scores.csv"), rtol=0, atol=1e-9)
    document = json.loads(explained(capsys, "m.json", "--json"))
    assert document["outputs"] == ["pays"]
    assert np.corrcoef(sum_of_terms(document, NEW), found["score"])[0, 1] > 0.999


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


@pytest.mark.parametrize("name", ["table", "svmlight", "plug-in", "ranker"])
def test_a_file_of_format_1_is_exported_and_explained(name, capsys):
    path = str(Path(__file__).parents[1] / "fixtures" / "format-1" / f"{name}.json")
    assert main(["export", path]) == 0 and capsys.readouterr().out.startswith("SELECT")
    assert json.loads(explained(capsys, path, "--json"))["terms"]


def test_a_missing_extra_is_named(fitted, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    assert main(["export", fitted("linear")]) == 1
    assert "pip install '.[sql]'" in capsys.readouterr().err


def explained(capsys, *arguments):
    capsys.readouterr()
    assert main(["explain", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def sum_of_terms(document, rows):
    """Add up the terms of ``explain --json`` as the manual says to."""
    found = np.tile(document["intercept"], (len(rows), 1))
    for term in document["terms"]:
        if "slope" in term:
            column = rows[term["name"]].astype(float)
            found += np.outer(column.fillna(term["missing_as"] or 0), term["slope"])
            continue
        slots = []
        for axis in term["axes"]:
            column, known = rows[axis["column"]], axis.get("categories")
            if known is None:
                places = np.searchsorted(axis["edges"], column)
            else:
                spelt = [x if x in known else str(x).lower() for x in column]
                places = [known.index(x) if x in known else -2 for x in spelt]
            slots.append(np.where(column.isna(), -1, places))
        found += np.array(term["adds"])[tuple(slots)]
    return found.squeeze()


@pytest.mark.parametrize("name", ["linear", "ranker", "labels", "additive", "additive classes"])
def test_the_terms_add_up_to_the_score(name, fitted, capsys):
    document = json.loads(explained(capsys, fitted(name), "--json"))
    rows = NEW.assign(kids=NEW["kids"].astype(str)) if name == "additive" else NEW
    assert "n/a" not in str(document)  # a spelling of a missing value is no category
    expected = load(fitted(name)).decision_function(rows)
    np.testing.assert_allclose(sum_of_terms(document, rows), expected, atol=1e-9)


SCALED_FIRST = make_pipeline(pre.StandardScaler(), impute.SimpleImputer(), decomposition.PCA(2))


@pytest.mark.parametrize(
    "steps, last",
    [
        (STEPS["rare"], LogisticRegression()),
        (STEPS["union"], LogisticRegression()),
        (STEPS["filled text"], LogisticRegression()),
        (encoded("drop", SCALED_FIRST), LogisticRegression()),
        (numeric(pre.MinMaxScaler(), pre.KBinsDiscretizer(3, strategy="uniform")), StructGAM()),
        (STEPS["ordinal"], StructGAM(interactions=1)),
    ],
)
def test_a_pipeline_is_explained_in_the_units_of_its_input(steps, last, tmp_path, capsys):
    save(model := clone(make_pipeline(steps, last)).fit(COARSE, Y), tmp_path / "m.json")
    document = json.loads(explained(capsys, tmp_path / "m.json", "--json"))
    rows = NEW.assign(age=NEW["age"] + 0.25, score=NEW["score"] + 0.01)  # off the edges
    np.testing.assert_allclose(sum_of_terms(document, rows), model.decision_function(rows))


def test_a_known_model_is_printed_in_its_own_units(tmp_path, capsys):
    rows = X[['in"come', "age"]].assign(**{"\x1b[2J": X["score"]})
    y = 3 + rows['in"come'] / 5000 - 0.5 * rows["age"].fillna(40)
    filler = impute.SimpleImputer(strategy="constant", fill_value=40)
    save(make_pipeline(filler, pre.StandardScaler(), Ridge(0)).fit(rows, y), tmp_path / "m.json")
    lines = [" ".join(line.split()) for line in explained(capsys, tmp_path / "m.json").splitlines()]
    assert lines[3:6] == [
        "(every row) +3.000",
        "age each 10; missing counts as 40 -5.000",
        'in"come each 10000; missing counts as 40 +2.000',
    ]
    assert lines[6].startswith("\\x1b[2J each 1")


@pytest.mark.parametrize("positive", [0, 1])
def test_a_wrapped_regressor_s_terms_speak_for_the_positive_label(positive, tmp_path, capsys):
    model = PlugInClassifier(Ridge(), cv=2, pos_label=positive).fit(X[["score"]], X["score"] > 0)
    save(model, tmp_path / "m.json")
    document = json.loads(explained(capsys, tmp_path / "m.json", "--json"))
    assert document["outputs"] == [positive] == [document["terms"][0]["slope"][0] > 0]


def test_a_function_of_a_column_is_named(tmp_path, capsys):
    model = make_pipeline(pre.FunctionTransformer(np.log1p), Ridge()).fit(X[["kids"]], GRADES)
    save(model, tmp_path / "m.json")
    assert "log(kids + 1)" in explained(capsys, tmp_path / "m.json")


def test_the_summary_is_short_and_a_term_can_be_seen_in_full(tmp_path, capsys):
    save(StructGAM().fit(X[['in"come']], Y), model := str(tmp_path / "m.json"))
    (term,) = json.loads(explained(capsys, model, "--term", 'IN"COME', "--json"))["terms"]
    full, short = explained(capsys, model, "--term", 'in"come'), explained(capsys, model)
    assert full.count("above") == len(term["axes"][0]["edges"]) > short.count("above")
    assert 'Above 0, the label is "won\'t pay"' in short
    assert main(["explain", model, "--term", "wage"]) == 1
    assert main(["explain", model, "--class", "pays"]) == 1


def test_the_terms_are_plotted(fitted, tmp_path, capsys):
    explained(capsys, fitted("plug-in classes"), "--plot", tmp_path / "terms.svg", "--class", "low")
    picture = (tmp_path / "terms.svg").read_text(encoding="utf-8")
    assert "<!-- adds to the score of low -->" in picture and "<!-- Zürich -->" in picture


def test_each_label_of_a_plug_in_rule_has_its_own_column(tmp_path, capsys):
    model = PlugInClassifier(loss="f1_macro", cv=2).fit(PLAIN, LABELS)
    save(model, tmp_path / "m.json")
    document = json.loads(explained(capsys, tmp_path / "m.json", "--json"))
    odds = sum_of_terms(document, pd.DataFrame(NEW_PLAIN).rename(columns="x{}".format))
    np.testing.assert_allclose(1 / (1 + np.exp(-odds)), model.predict_proba(NEW_PLAIN))
