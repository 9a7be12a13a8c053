"""The commands, as a user runs them."""

import csv
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import f1_score, roc_auc_score

from structperf import StructSVC, available_measures, load, metrics
from structperf.cli import main
from structperf.cli.commands import build_parser
from structperf.registry import LOSSES
from tests.cli.running import LOANS, QUERIES


def test_fit_equals_the_estimator_on_features_made_by_hand(run):
    result = run("fit", LOANS, "m.json", "--loss", "auc", "--surrogate", "hinge", "--tol", 1e-9)
    assert "target: column 'default'" in result.err and "positive label: 'yes'" in result.err
    frame = pd.read_csv(LOANS)
    numbers = frame[["income", "age", "debt ratio"]]
    X = np.hstack([(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(frame.region)])
    expected = StructSVC("auc", surrogate="hinge", tol=1e-9).fit(X, frame.default)
    table = run("predict", LOANS, "m.json").table
    assert list(table) == ["score", "label"]
    np.testing.assert_allclose(table.score, expected.decision_function(X), atol=1e-2)


@pytest.mark.parametrize(
    "flags",
    ["", "--C auto", "--solver pegasos --seed 3", "--method plug-in", "--method weighted"],
)
def test_every_method_predicts_alike_from_python(run, flags):
    run("fit", LOANS, "m.json", "--loss", "f1", "--pos-label", "NO", *flags.split())
    table, frame, model = run("predict", LOANS, "m.json").table, pd.read_csv(LOANS), load("m.json")
    assert roc_auc_score(frame.default == "no", table.score) > 0.9
    assert np.mean(table.label == frame.default) > 0.85
    assert model.decision_function(frame).tolist() == table.score.tolist()
    assert model.predict(LOANS).tolist() == table.label.tolist()


def test_columns_are_matched_by_name(run, loans):
    expected = run("predict", LOANS, "m.json").out
    other = loans.drop(columns=["default", "id"]).iloc[:, ::-1].assign(extra="x")
    other.rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",", index=False)
    assert run("predict", "new.csv", "m.json").out == expected
    other.head(1).to_csv("one.csv", index=False)
    assert run("predict", "one.csv", "m.json").table.score[0] == pytest.approx(
        float(expected.split()[1].split(",")[0])
    )
    run("evaluate", "new.csv", "m.json", error="new.csv: there is no column 'default'")
    other.drop(columns="age").to_csv("less.csv", index=False)
    run("predict", "less.csv", "m.json", error="less.csv: missing 1 column that the model needs")


def test_new_categories_and_empty_cells_are_reported(run, loans):
    loans.head(2).assign(region="west", age=[None, 30]).to_csv("new.csv", index=False)
    result = run("predict", "new.csv", "m.json")
    assert "not seen in training ('west')" in result.err and "'age': 1 empty cell" in result.err
    filled = loans.head(2).assign(region="east", age=[loans.age.median(), 30])
    with pytest.warns(UserWarning, match="not seen in training"):
        assert load("m.json").decision_function(filled).tolist() == result.table.score.tolist()


def test_headerless_columns_go_by_position(run):
    frame = pd.read_csv(LOANS)[["default", "income", "debt ratio"]]
    frame["default"] = (frame.default == "yes") * 1
    frame.to_csv("train.csv", header=False, index=False)
    frame.iloc[:, 1:].to_csv("new.csv", header=False, index=False)
    run("fit", "train.csv", "m.json", "--loss", "am", "--target", 1)
    table = run("predict", "train.csv", "m.json").table
    assert run("predict", "new.csv", "m.json").table.equals(table)
    predicted = load("m.json").predict(pd.read_csv("train.csv", header=None))
    assert predicted.tolist() == table.label.astype(int).tolist()
    run("predict", LOANS, "m.json", error="found 6 columns")


def test_evaluate_agrees_with_scikit_learn(run, loans):
    noisy = loans.assign(default=np.roll(loans.default, 4).tolist()[:40] + ["yes"] * 8)
    noisy.to_csv("test.csv", index=False)
    table = run("predict", "test.csv", "m.json").table
    report = run("evaluate", "test.csv", "m.json", "--json", "--resamples", 50, "--plot", "p.png")
    values = {row["name"]: row for row in report.json["measures"]}
    assert next(iter(values)) == "f1"
    f1 = f1_score(noisy.default, table.label, pos_label="yes")
    assert values["f1"]["value"] == pytest.approx(f1)
    assert values["auc"]["value"] == pytest.approx(roc_auc_score(noisy.default, table.score))
    assert values["f1"]["low"] < f1 < values["f1"]["high"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    noisy.assign(default="maybe").to_csv("test.csv", index=False)
    run("evaluate", "test.csv", "m.json", error="data row 1, column 'default': the label 'maybe'")
    chances = run("predict", LOANS, "m.json", "--probability").table.probability
    brier = run("evaluate", LOANS, "m.json", "--loss", "brier", "--json", "--resamples", 2).json
    assert brier["measures"][0]["value"] == pytest.approx(
        np.mean((chances - (loans.default == "yes")) ** 2)
    )


@pytest.mark.parametrize("method", ["structural", "plug-in", "weighted"])
def test_ranker_labels_are_places_in_the_query(run, method):
    run("fit", QUERIES, "m.json", "--loss", "ndcg", "--param", "k=3", "--method", method)
    X, y, qid = load_svmlight_file(str(QUERIES), query_id=True)
    table = run("predict", QUERIES, "m.json").table
    for _, rows in table.groupby(qid):
        assert rows.sort_values("score", ascending=False).label.tolist() == list("12345")
    assert load("m.json").predict(X).tolist() == table.score.tolist()
    first = run("evaluate", QUERIES, "m.json", "--json", "--resamples", 20).json["measures"][0]
    assert first["value"] == pytest.approx(metrics.score("ndcg", y, table.score, qid=qid, k=3))
    assert first["value"] > 0.8


def test_ranker_from_a_table_with_text_queries(run):
    X, y, qid = load_svmlight_file(str(QUERIES), query_id=True)
    frame = pd.DataFrame(X.toarray()).add_prefix("x").assign(grade=y, query=[f"q{q}" for q in qid])
    frame.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    summary = run("fit", "t.csv", "m.json", "--loss", "ndcg", "--qid", "query", "--json").json
    assert (summary["target"], summary["n_queries"], summary["n_features"]) == ("grade", 8, 5)
    run("evaluate", "t.csv", "m.json", "--resamples", 20, "--plot", "p.svg")
    assert "<svg" in Path("p.svg").read_text(encoding="utf-8")
    run("evaluate", "t.csv", "m.json", "--loss", "f1", error="this model only ranks")
    frame.drop(columns="query").to_csv("new.csv", index=False)
    run("predict", "new.csv", "m.json", error="there is no column 'query'")


def test_a_test_file_is_never_shifted(run):
    Path("train.svm").write_text("+1 0:1 2:1\n-1 1:1\n" * 5)
    Path("test.svm").write_text("0 1:1\n0 1:1 9:5\n0 2:1\n")
    run("fit", "train.svm", "m.json", "--loss", "error")
    result = run("predict", "test.svm", "m.json")
    assert result.table.label.tolist() == ["-1", "-1", "+1"]
    assert result.table.score[0] == result.table.score[1]
    assert "ignored 1 value of features above 2" in result.err

    Path("from1.svm").write_text("+1 1:1\n-1 2:1\n" * 5)
    run("fit", "from1.svm", "m.json", "--loss", "error")
    run("predict", "train.svm", "m.json", error="train.svm: line 1: there is a feature 0")
    run("predict", LOANS, "m.json", error="trained on an SVM-light file")


def test_labels_stay_text_in_a_spreadsheet(run):
    rows = [("x", "y"), *[(1, '=SUM(1,"2")'), (-1, "@home")] * 5]
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    run("fit", "t.csv", "m.json", "--loss", "error")
    assert run("predict", "t.csv", "m.json").table.label[:2].tolist() == ['\'=SUM(1,"2")', "'@home"]
    assert run("predict", "t.csv", "m.json", "--json").json["label"][1] == "@home"
    Path("new.csv").write_text('x,=id\n1,-1\n1,+1\n1,-1+1\n1,-\n1,"a;=b"\n')
    lines = run("predict", "new.csv", "m.json", "--keep", "=id").out.splitlines()
    assert [x.split(",")[0] for x in lines] == ["'=id", "-1", "+1", "'-1+1", "'-", '"a;=b"']


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--loss f1x", "did you mean f1"),
        ("--loss f_beta --param bta=2", "its parameters are: beta"),
        ("--loss f_beta --param beta", "expected KEY=VALUE"),
        ("--loss f1 --C -1", "a number above 0"),
        ("--loss f1 --target defualt", "the nearest is 'default'"),
        ("--loss f1 --target region", "is a third label"),
        ("--loss f1 --pos-label 1", "is not one of the labels"),
        ("--loss f1 --ignore height", "there is no column 'height'"),
        ("--loss f1 --solver newton", "unknown solver"),
        ("--loss f1 --method weighted --time-limit 1", "--time-limit is for --method structural"),
        ("--loss brier --method structural", "choose from plug-in"),
        ("--loss precision_at_k --param k=99", "k=99 is more than"),
        ("", "required: --loss"),
        ("--loss f1 --loss auc", "--loss is given twice"),
    ],
)
def test_a_failed_fit_says_why_and_keeps_the_old_model(run, flags, message):
    Path("m.json").write_text(old := '{"format": "structperf-model"}')
    run("fit", LOANS, "m.json", *flags.split(), error=message)
    assert Path("m.json").read_text() == old and os.listdir() == ["m.json"]


def test_bad_paths_are_found_before_the_fit(run, monkeypatch):
    monkeypatch.setattr(StructSVC, "fit", lambda *args: pytest.fail("the fit was started"))
    for name in ("a.csv", "b.csv"):
        Path(name).write_bytes(LOANS.read_bytes())
    run("fit", "a.csv", "no/m.json", "--loss", "f1", error="no/m.json: No such file")
    run("fit", "a.csv", ".", "--loss", "f1", error="Not a regular file")
    run("fit", "a.csv", "./a.csv", "--loss", "f1", error="this is also the input")
    run("fit", "a.csv", "b.csv", "--loss", "f1", error="is not a model")
    run("fit", "c.csv", "m.json", "--loss", "f1", error="c.csv: No such file")
    run("compare", "a.csv", "--loss", "f1", "--plot", "p.doc", error="must end in .png")
    run("predict", "m.json", "a.csv", error="a.csv: not a structperf model file")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() == LOANS.read_bytes()


def test_ctrl_c_keeps_the_old_model(loans, monkeypatch, capsys):
    def interrupt(*args):
        raise KeyboardInterrupt

    before = Path("m.json").read_bytes()
    monkeypatch.setattr(StructSVC, "fit", interrupt)
    assert main(["fit", str(LOANS), "m.json", "--loss", "f1"]) == 130
    assert capsys.readouterr().err.endswith("structperf: interrupted\n")
    assert Path("m.json").read_bytes() == before


def test_a_warning_is_one_line(run):
    result = run(
        "fit", LOANS, "m.json", "--loss", "f1", "--surrogate", "hinge", "--time-limit", 1e-9
    )
    assert result.err.count("\nwarning: StructSVC") == 1
    assert ".py" not in result.err


def test_a_closed_pipe_ends_quietly(loans):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "structperf", "predict", str(LOANS), "m.json"]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, check=False)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from structperf.cli import main; assert main(['fit', '--help']) == 0; "
        "sys.exit(sorted({'duckdb', 'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "--pos-label" in done.stdout


def test_compare_prints_a_table_and_a_plot(run):
    flags = ["--loss", "auc", "--folds", 3, "--resamples", 20]
    rows = run("compare", LOANS, *flags, "--json", "--plot", "c.pdf").json["methods"]
    methods = ["logistic regression", "structural", "plug-in", "weighted", "additive"]
    methods += ["scorecard", "boosting"]
    assert [row["method"] for row in rows] == methods
    assert all(row["low"] <= row["score"] <= row["high"] for row in rows)
    assert all(row["score"] > 0.8 for row in rows)  # boosting too, from folds of 32 rows
    assert Path("c.pdf").read_bytes().startswith(b"%PDF")
    lines = run("compare", QUERIES, *flags, "--method", "structural").out.splitlines()
    assert [line.split("  ")[0] for line in lines[2:]] == methods[:2]


def test_losses_lists_all_and_survives_a_broken_plugin(run, monkeypatch):
    broken = EntryPoint("broken", "no_such_module:Loss", "structperf.losses")
    monkeypatch.setitem(LOSSES.plugins, "broken", [broken])
    entries = {entry["name"]: entry for entry in run("losses", "--json").json}
    assert list(entries) == available_measures()
    assert entries["f_beta"]["params"] == {"beta": 1.0}
    assert entries["f_beta"]["trainable"] and not entries["brier"]["trainable"]
    assert "failed to load" in entries["broken"]["error"]
    result = run("losses")
    assert "alpha=0.0 beta=0.1" in result.out and "no_such_module" in result.err


@pytest.mark.parametrize(
    "train, test, loss, n_rows, n_positive, least",
    [
        ("bank-additional.csv", "bank-additional.csv", "auc", 2841, 312, 0.9),
        ("oil-spill.csv", "oil-spill.csv", "auc", 937, 41, 0.9),
        ("mq2008_S1_head.txt", "mq2008_S5_head.txt", "ndcg", 651, 170, 0.6),
        ("svmlight_example1_train.dat", "svmlight_example1_test.dat", "accuracy", 492, 300, 0.9),
    ],
)
def test_publishers_files_work_as_they_are(
    run, data_dir, train, test, loss, n_rows, n_positive, least
):
    run("fit", data_dir / "files" / train, "m.json", "--loss", loss)
    report = run("evaluate", data_dir / "files" / test, "m.json", "--json", "--resamples", 10).json
    assert (report["n_rows"], report["n_positive"]) == (n_rows, n_positive)
    assert report["measures"][0]["value"] > least


@pytest.mark.parametrize("page", ["command-line.md", "solvers.md", "review.md"])
def test_the_manuals_commands_have_the_right_options(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    lines = re.findall(r"(?m)(?:^|\| `)structperf (\w+ +[\w-]+\.\w+ [^`#>\\\n]+)", text)
    assert len(lines) > 2
    for line in lines:
        build_parser().parse_args(shlex.split(line))
