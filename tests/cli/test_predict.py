"""What `predict` writes, and that a row's score depends on that row alone."""

import io
import json
import tracemalloc
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import structperf as sp
from structperf.data import delimited
from tests import messy
from tests.cli.running import LOANS, QUERIES

IDS = ["007", "1.50", "1e3", "NA", "a,b", 'say "hi"', "", " padded "]


@pytest.fixture
def chunked(monkeypatch):
    """Read 200 rows at a time."""
    monkeypatch.setattr(delimited, "_CHUNK_CELLS", 1)


def test_kept_columns_are_as_written(run, loans):
    loans.head(len(IDS)).assign(id=IDS, score=IDS).to_csv("new.csv", index=False)
    flags = ["predict", "new.csv", "m.json", "--keep", "ID", "--keep", "score", "--keep", "age"]
    table = pd.read_csv(io.StringIO(run(*flags).out), dtype=str, keep_default_na=False)
    assert list(table) == ["ID", "input_score", "age", "score", "label"]
    assert table.ID.tolist() == table.input_score.tolist() == IDS
    run(*flags, "-o", "out.parquet")
    stored = duckdb.read_parquet("out.parquet").df()
    assert stored.ID.tolist() == IDS and stored.score.tolist() == list(map(float, table.score))
    run(*flags, "-o", "out.json")
    assert json.loads(Path("out.json").read_text())["ID"] == IDS
    run(*flags, "-o", "new.csv", error="also the input")
    run(*flags, "-o", "out.xlsx", error="must end in")


def test_parquet_columns_keep_their_types(run, loans):
    kept = "9007199254740993 AS big, DATE '2025-01-02' AS day, NULL::INTEGER AS gap, 1.50 AS price"
    kept += (
        ", if(age > 40, '', NULL) AS note, [1, NULL] AS list, {'a': 'b'} AS record, 0.1::REAL AS r"
    )
    kept += ", if(age > 40, 'nan'::DOUBLE, NULL) AS x, "
    kept += "TIMESTAMP_NS '2025-01-02 03:04:05.123456789' AS t"
    duckdb.from_df(loans).select(f"*, {kept}").write_parquet("new.parquet")
    names = ["big", "day", "gap", "price", "note", "list", "record", "r", "x", "t"]
    run("predict", "new.parquet", "m.json", *(f"--keep={n}" for n in names), "-o", "out.parquet")
    before, after = (duckdb.read_parquet(f"{n}.parquet").select(*names) for n in ("new", "out"))
    assert after.types == before.types and after.select("columns(*)::VARCHAR").fetchall() == (
        before.select("columns(*)::VARCHAR").fetchall()
    )
    found = run("predict", "new.parquet", "m.json", *(f"--keep={n}" for n in names), "--json").json
    assert [found[n][0] for n in names[:4]] == [9007199254740993, "2025-01-02", None, 1.5]
    assert set(found["note"]) == {"", None} and found["list"][0] == [1, None]


def test_json_lines_keep_their_types(run, loans):
    kept = {"big": [2**53 + 1, None], "on": [None, True], "x": [0.1, None], "note": ["", None]}
    rows = loans.head(2).to_dict("records")
    lines = (json.dumps(row | {k: v[at] for k, v in kept.items()}) for at, row in enumerate(rows))
    Path("new.jsonl").write_text("\n".join(lines))
    found = run("predict", "new.jsonl", "m.json", *(f"--keep={n}" for n in kept), "--json").json
    assert {name: found[name] for name in kept} == kept and found["on"][1] is True


@pytest.mark.parametrize("top, n", [("1", 1), ("50", 50), ("5%", 24), ("100%", 480), ("999", 480)])
def test_top_flags_exactly_so_many_and_the_earlier_of_ties(run, loans, chunked, top, n):
    pd.concat([loans] * 10).to_csv("new.csv", index=False)
    table = run("predict", "new.csv", "m.json", "--top", top).table
    best = np.argsort(-table.score.to_numpy(), kind="stable")[:n]
    assert np.flatnonzero(table.label == "yes").tolist() == sorted(best)


@pytest.mark.parametrize("top, expected", [("2", [2, 2, 1]), ("10%", [4, 1, 1])])
def test_each_period_has_a_budget_of_its_own(run, loans, top, expected):
    loans.assign(day=np.repeat(["mon", "tue", "wed"], [40, 7, 1])).to_csv("new.csv", index=False)
    table = run("predict", "new.csv", "m.json", "--top", top, "--qid", "day", "--keep", "day").table
    for (_, rows), n in zip(table.groupby("day"), expected, strict=True):
        assert set(rows.index[rows.label == "yes"]) == set(rows.score.nlargest(n).index)


def test_top_of_a_ranker_is_within_each_query(run):
    run("fit", QUERIES, "m.json", "--loss", "ndcg")
    table = run("predict", QUERIES, "m.json", "--top", 2, "--keep", "qid").table
    assert table.top.equals(table.label.isin(["1", "2"]).astype(int))
    assert table.groupby("qid").top.sum().tolist() == [2] * 8
    run("predict", QUERIES, "m.json", "--probability", error="only ranks")


def test_reasons_are_the_columns_that_add_most(run, loans):
    model = sp.load("m.json")
    terms = pd.DataFrame(model.transform(loans) * model.estimator.coef_)
    terms = terms.T.groupby([name.split("=")[0] for name in model.preprocessing.feature_names])
    terms = terms.sum().T
    table = run("predict", LOANS, "m.json", "--reasons", 2).table
    expected = terms.columns.to_numpy()[np.argsort(-terms.to_numpy(), axis=1)[:, :2]]
    points = -np.sort(-terms.to_numpy(), axis=1)[:, :2]
    expected = np.where(points > 0, expected, "")
    assert table[["reason_1", "reason_2"]].fillna("").to_numpy().tolist() == expected.tolist()
    np.testing.assert_allclose(
        table[["points_1", "points_2"]], np.where(points > 0, points, np.nan)
    )


def test_a_reason_has_the_customers_value_and_the_users_wording(run, loans):
    rows = loans.head(3).assign(income=100000, age=70, region="north")
    rows.assign(**{"debt ratio": [0.95, 9.5, 0.123456789 + 1]}).to_csv("new.csv", index=False)
    flags = ["predict", "new.csv", "m.json", "--json", "--reasons", 1, "--wording"]
    found = run(*flags, "Debt_Ratio=Too much debt, for this income").json
    assert found["reason_1"] == ["Too much debt, for this income"] * 3
    assert found["value_1"] == ["0.95", "9.5", "1.123456789"]
    run(*flags, "dept=Too much debt", error="a wording for 'dept', but no such column")


def test_a_sparse_row_has_no_more_reasons_than_features(run):
    Path("t.svm").write_text("1 1:1 2:1\n1 1:1\n0 3:1\n0 2:1 3:1\n" * 5)
    run("fit", "t.svm", "m.json", "--loss", "error")
    Path("new.svm").write_text("0 1:1 3:1\n0 3:1\n0\n0 1:-1 3:-1\n")
    found = run("predict", "new.svm", "m.json", "--reasons", 2, "--json").json
    assert (found["reason_1"], found["reason_2"]) == (["1", "", "", "3"], [""] * 4)


def test_a_late_fault_writes_nothing(run, loans, chunked):
    pd.concat([loans] * 10 + [loans.assign(age="old")]).to_csv("new.csv", index=False)
    Path("out.csv").write_text("score,label\n")
    for flags in ([], ["-o", "out.csv"]):
        run("predict", "new.csv", "m.json", *flags, error="data row 481, column 'age'")
    assert Path("out.csv").read_text() == "score,label\n"


def test_memory_does_not_grow_with_the_file(run, loans, chunked, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_CELLS", 1)
    peaks = []
    for copies in (10, 10, 150):
        pd.concat([loans] * copies).to_csv("new.csv", index=False)
        tracemalloc.start()
        run("predict", "new.csv", "m.json", "--keep", "id", "--reasons", 2, "-o", "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 50 * 140 * len(loans)  # a row's id alone takes more bytes


def coded(estimator):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    texts = OneHotEncoder(handle_unknown="ignore")
    parts = (numbers, messy.NUMBERS), (texts, [*messy.TEXTS, "kids", "owner"])
    return make_pipeline(make_column_transformer(*parts), estimator)


SAVED = {
    "pipeline": (coded(sp.StructSVC("f1")), messy.Y),
    "first class positive": (coded(sp.StructSVC("f1", pos_label="pays")), messy.Y),
    "our preprocessing": (make_pipeline(sp.TablePreprocessor(), sp.StructSVC("auc")), messy.Y),
    "additive": (sp.StructGAM("f1", interactions=1), messy.Y),
    "calibrated": (sp.CalibratedRanker(coded(sp.StructSVC("auc")), cv=2), messy.Y),
    "classes": (coded(sp.PlugInClassifier(loss="f1_macro", cv=2)), messy.CLASSES),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_model_saved_from_python_scores_a_file(run, name):
    model, y = SAVED[name]
    sp.save(model.fit(messy.X, y), "m.json")
    messy.NEW.iloc[:, ::-1].assign(y=y[:60]).to_csv("new.csv", index=False)
    messy.NEW.to_parquet("new.parquet")
    table = run("predict", "new.csv", "m.json", "--reasons", 1).table
    assert table.label.tolist() == model.predict(messy.NEW).tolist()
    if hasattr(model, "decision_function") and name != "classes":
        expected = np.abs(model.decision_function(messy.NEW))
        np.testing.assert_allclose(table.score.abs(), expected, atol=1e-12)
        positive = table.label == ("pays" if "first" in name else "won't pay")
        assert table.score[positive].min() > table.score[~positive].max()
    assert run("predict", "new.parquet", "m.json").table.score.equals(table.score)
    run("evaluate", "new.csv", "m.json", error="name the true labels with --target")
    report = run("evaluate", "new.csv", "m.json", "--target", "y", "--resamples", 2, "--json").json
    assert report["n_rows"] == 60


def test_a_gap_is_no_new_category_to_a_model_from_python(run):
    sp.save(SAVED["pipeline"][0].fit(messy.X, messy.Y), "m.json")
    messy.X.to_csv("new.csv", index=False)
    assert run("predict", "new.csv", "m.json").err == ""


def test_a_model_without_column_names_is_refused(run):
    sp.save(sp.StructSVC().fit(np.eye(4), [0, 1, 0, 1]), "m.json")
    run("predict", LOANS, "m.json", error="without the names of its columns")
