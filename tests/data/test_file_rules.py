"""No silent wrong answer: training's rules hold later, and what is dropped or odd is reported."""

import bz2
import gzip
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

import structperf as sp
from structperf.data import database, delimited, source, svmlight
from structperf.data.training import read_training_data
from structperf.io.errors import silent
from tests.cli.running import run  # noqa: F401

# ruff: noqa: F811

RNG, N = np.random.default_rng(0), 120
INCOME, RATE = RNG.integers(1, 90, N) * 1000, RNG.integers(0, 8, N) / 4
LATE = (INCOME / 3e4 + RATE + RNG.normal(0, 0.3, N) > 3).astype(int)
CLEAN = pd.DataFrame({"income": INCOME, "rate": RATE, "late": LATE})
# Each column has rows that, taken alone, suggest another type, mark or layout.
MESSY = pd.DataFrame(
    {
        "income": np.where(RNG.random(N) < 0.3, np.nan, INCOME),
        "code": RNG.choice(["A1", "B", "x", "NA", "rate", "7", "07", "1.5", ""], N),
        "late": LATE,
        "ok": RNG.choice(["True", "False", ""], N),
        "rate": np.where(RNG.random(N) < 0.3, np.nan, RATE),
    }
)


def spelt(mark, thousands):
    swap = str.maketrans({".": mark, ",": thousands})
    return {"decimal": mark, "float_format": lambda x: f"{x:,g}".translate(swap)}


DIALECTS = {
    "plain": ({}, "--target late"),
    "european": ({"sep": ";", **spelt(",", ".")}, "--target late"),
    "thousands": ({"sep": "\t", **spelt(".", ",")}, "--target late"),
    "no header": ({"header": False, "na_rep": "?"}, "--target 3"),
    "european, no header": ({"sep": ";", "header": False, **spelt(",", ".")}, "--target 3"),
    "trailing": ({"header": False, "lineterminator": ",\n"}, "--target 3"),
}


def fit(run, name="t.csv", flags=""):
    return run("fit", name, "m.json", "--loss", "auc", *flags.split())


def features():
    return sp.load("m.json").preprocessing.feature_names


def predict(run, text, *flags, **options):
    Path("new.csv").write_text(text, encoding="utf-8")
    return run("predict", "new.csv", "m.json", *flags, **options)


@pytest.mark.filterwarnings("error::structperf.model.schema.SchemaWarning")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_rows_get_the_scores_that_they_had_in_the_whole_file(run, dialect):
    options, flags = DIALECTS[dialect]
    MESSY.to_csv("t.csv", index=False, **options)
    fit(run, flags=flags)
    model, lines = sp.load("m.json"), Path("t.csv").read_text().splitlines(keepends=True)
    whole, header = model.decision_function("t.csv"), lines[: len(lines) - N]
    assert model.preprocessing.encoding_.fill[0] == pytest.approx(MESSY.income.median())

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.lists(st.integers(0, N - 1), min_size=1, max_size=3))
    def check(rows):
        Path("some.csv").write_text("".join(header + [lines[row - N] for row in rows]))
        assert model.decision_function("some.csv").tolist() == whole[rows].tolist()

    check()


def test_a_file_in_another_locale_is_read_with_a_remark(run):
    CLEAN.to_csv("t.csv", index=False)
    fit(run)
    other = predict(run, "income;rate\n85.000;0,5\n")
    assert other.out == predict(run, "income,rate\n85000,0.5\n").out
    assert "decimal commas, unlike the training file" in other.err


@pytest.mark.parametrize(
    "rows, n_rows, remark",
    [
        ('1,1,new\n2,1,"\n3,1,"\n4,1,ok\n', 3, "lines 3 to 4; if these marks do not quote"),
        ('1,1,5" pipe\n2,1,"3\n3,1,4"\n', 2, "--no-quoting"),
        ("1,1,a\n,,\n", 1, "skipped 1 row of empty cells"),
        ("1,1,a\n , , \n2,1,b\n,,", 2, "skipped 2 rows of empty cells"),
    ],
)
@pytest.mark.parametrize("bulk_bytes", [0, 10**9])
def test_no_row_goes_in_silence(run, monkeypatch, bulk_bytes, rows, n_rows, remark):
    CLEAN.to_csv("t.csv", index=False)
    fit(run)
    monkeypatch.setattr(delimited, "BULK_BYTES", bulk_bytes)
    result = predict(run, "income,rate,note\n" + rows)
    assert len(result.table) == n_rows and remark in result.err
    if '"' in rows:
        unquoted = predict(run, "income,rate,note\n" + rows, "--no-quoting")
        assert len(unquoted.table) == rows.count("\n") and "quot" not in unquoted.err


def test_quoting_stays_off_for_later_files(run):
    rows = (f'{a},{b},",{y}\n' for a, b, y in CLEAN.itertuples(index=False))
    Path("t.csv").write_text("income,rate,note,late\n" + "".join(rows))
    fit(run, flags="--no-quoting")
    assert len(run("predict", "t.csv", "m.json").table) == N


CELLS = ["1", "-2.5", "1e3", " 4 ", "", "NA", "?", "1_0", "+-1", "nan(1)", "0x10", "1,5", "a", '"']


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_large_and_small_files_are_read_alike(tmp_path, monkeypatch, cell, early):
    path, found = tmp_path / "t.csv", []
    rows = ["1;u;0\n2;v;1\n" * 110, f"3;{cell};{cell}\n{cell};w;1\n"]
    path.write_text("a;b;y\n" + "".join(rows[:: -1 if early else 1]))
    monkeypatch.setattr(delimited, "HEAD_CELLS", 1)
    for bulk_bytes in (0, 10**9):
        monkeypatch.setattr(delimited, "BULK_BYTES", bulk_bytes)
        remarks = []
        try:
            data = read_training_data(source.Source(str(path)), remarks.append)
            found.append((data.X.assign(**data.truth.columns).to_csv(), remarks))
        except ValueError as error:
            found.append(str(error))
    assert found[0] == found[1]


def test_a_late_gap_word_repeats_and_loses_no_row(tmp_path, monkeypatch):
    n = 700_000  # so that some rows are handed over before DuckDB meets the word
    monkeypatch.setattr(database, "_CHUNK_CELLS", 100_000)
    (tmp_path / "t.csv").write_text("a,y\n" + "".join(f"{at},None\n" for at in range(n)) + "NA,b")
    data = read_training_data(source.Source(str(tmp_path / "t.csv")), silent)
    np.testing.assert_array_equal(data.X["a"], [*range(n), np.nan])
    assert data.target.choose_labels(None, silent).negative == "None"


@pytest.mark.parametrize("index", [None, "__null_dask_index__", "customer"])
def test_a_frames_index_is_neither_feature_nor_target(run, index):
    CLEAN.sample(frac=1, random_state=0).rename_axis(index).to_parquet("t.parquet")
    remarks = fit(run, "t.parquet").err
    assert features() == ["income", "rate"]
    assert "target: column 'late'" in remarks and "the index of a frame" in remarks


def test_an_index_that_went_through_csv_is_left_out(run):
    CLEAN.to_csv("t.csv")
    pd.read_csv("t.csv").to_csv("t.csv")
    fit(run)
    assert features() == ["income", "rate"]


@pytest.mark.parametrize(
    "name, values, reported",
    [
        ("n", np.arange(N) + 5, True),
        ("account", RNG.permutation(10**5)[:N] * 7 + 10**7, True),
        ("userId", RNG.permutation(10**5)[:N], True),
        ("salary", RNG.permutation(10**5)[:N], False),
    ],
)
def test_whole_numbers_that_name_the_rows_are_reported(run, name, values, reported):
    CLEAN.assign(**{name: values}).to_csv("t.csv", index=False)
    assert (f"column '{name}'" in fit(run, flags="--target late").err) == reported


def test_partition_keys_are_reported_and_can_be_named(run):
    CLEAN.assign(site=np.arange(N) % 3).to_parquet("t", partition_cols=["site", "late"])
    remarks = fit(run, "t", "--target late").err
    assert "'site' is left out: it is a partition key" in remarks
    assert features() == ["income", "rate"]
    summary = fit(run, "t", "--target late --qid site --json").json
    assert summary["n_queries"] == 3 and summary["training_score"] > 0.9


def test_categorical_codes_stay_as_written(run):
    codes = np.where(LATE, "250.1", RNG.choice(["250.10", "0250.1", "v1", "V1"], N))
    CLEAN.assign(income=codes).to_csv("t.csv", index=False)
    fit(run, flags="--categorical income")
    assert features()[1:] == [f"income={code}" for code in sorted(set(codes))]
    high, *low = predict(run, "income,rate\n250.1,1\n250.10,1\n0250.1,1\n").table.score
    assert high > max(low)


@pytest.mark.parametrize("flags", ["", "--method additive --interactions 0"])
def test_another_unit_is_reported(run, flags):
    CLEAN.to_csv("t.csv", index=False)
    fit(run, flags=flags)
    for factor in (1000, 100, 12, 1 / 12, 1 / 1000, -1):
        remarks = predict(run, CLEAN.assign(income=INCOME * factor).to_csv(index=False)).err
        assert "column 'income'" in remarks and "'rate'" not in remarks
    assert predict(run, CLEAN.assign(income=INCOME * 1.2).to_csv(index=False)).err == ""
    assert "'income'" in predict(run, "income,rate\n8500000,1\n").err


def svm_lines(head="{label}"):
    rows = enumerate(zip(2 * LATE - 1, INCOME, RATE, strict=True))
    return "".join(f"{head.format(label=y, row=at)} 1:{a} 2:{b}\n" for at, (y, a, b) in rows)


@pytest.mark.parametrize(
    "head, suffix",
    [
        ("{label} cost:1", ""),
        ("{label:+} sid:{row}", ""),
        ("{label:e}", ""),
        ("{label:.1f}\t", ".gz"),
        ("{label}", ".bz2"),
        ("{label}", ".xz"),
    ],
)
def test_svmlight_as_others_write_it(run, head, suffix):
    Path("plain.dat").write_text(svm_lines())
    pack = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}[suffix]
    Path(f"t.dat{suffix}").write_bytes(pack(svm_lines(head).encode()))
    scores = []
    for name in ("plain.dat", f"t.dat{suffix}"):
        fit(run, name)
        scores.append(run("predict", name, "m.json").table.score.tolist())
    assert scores[0] == scores[1]
    assert run("evaluate", "plain.dat", "m.json", "--resamples", 2, "--json").json["n_positive"]


def test_a_cost_is_a_weight(run):
    Path("t.dat").write_text(svm_lines("{label} cost:{row}"))
    run("fit", "t.dat", "m.json", "--loss", "error", "--no-scale")
    expected = sp.StructSVC("error").fit(np.c_[INCOME, RATE], LATE, sample_weight=np.arange(N))
    np.testing.assert_allclose(sp.load("m.json").estimator.coef_, expected.coef_, rtol=1e-6)


def test_real_ranking_targets_are_ordered(run):
    target, qid = RATE - INCOME / 3e4, np.arange(N) // 10
    dump_svmlight_file(np.c_[INCOME, RATE], target, "t.dat", query_id=qid, zero_based=False)
    assert fit(run, "t.dat", "-C 100 --json").json["training_score"] > 0.97
    scores, pairs = run("predict", "t.dat", "m.json").table.score.to_numpy(), []
    for t, s in zip(target.reshape(-1, 10), scores.reshape(-1, 10), strict=True):
        gaps = np.subtract.outer(s, s)[np.subtract.outer(t, t) > 1e-12]
        pairs.append(np.mean((1 + np.sign(gaps)) / 2))
    report = run("evaluate", "t.dat", "m.json", "--resamples", 2, "--json").json
    assert report["measures"][0]["value"] == pytest.approx(np.mean(pairs), abs=2e-3)


def test_times_of_day_do_not_make_a_table_svmlight(run):
    CLEAN.assign(rate=["8:30", "9:30"] * (N // 2)).to_csv("t.txt", sep="\t", index=False)
    fit(run, "t.txt")
    assert features() == ["income", "rate=8:30", "rate=9:30"]


def test_features_take_memory_by_the_cells_and_not_by_the_categories(tmp_path):
    n = 30_000
    columns = {f"c{at}": np.char.add("k", RNG.integers(60, size=n).astype(str)) for at in range(3)}
    pd.DataFrame(columns).assign(y=np.arange(n) % 2).to_csv(tmp_path / "t.csv", index=False)
    X = read_training_data(source.Source(str(tmp_path / "t.csv")), silent).X
    tracemalloc.start()
    assert sp.TablePreprocessor().fit_transform(X).shape == (n, 180)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * 180 * 8 / 5


def test_what_is_past_a_limit_is_refused_by_name(run, monkeypatch):
    Path("wide.csv").write_text(("1," * 99_999 + "0\n") * 2)
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN.to_csv())
    Path("long.csv").write_text("a,y\n" + "1" * (source.MAX_LINE + 9) + ",0\n")
    monkeypatch.setattr(svmlight, "MAX_LINE", 1000)
    Path("long.svm").write_text("1 1:1\n0 1:" + "1" * 2**21)
    for name, message in [
        ("wide.csv", "100000 columns, over the limit of 50000"),
        ("t.zip", ".zip archives are not read"),
        ("long.csv", "line 2 is over the limit of 16000000"),
        ("long.svm", "line 2 is over the limit of 1000"),
    ]:
        run("fit", name, "m.json", "--loss", "f1", error=message)
    run("evaluate", "t.csv", "m.json", "--resamples", 10**12, error="limit of 1000000")


@pytest.mark.parametrize("weight", [5e-324, 1e308])
def test_weights_at_the_ends_of_the_range_end(run, weight, capsys):
    CLEAN.assign(w=weight).to_csv("t.csv", index=False)
    status = sp.cli.main(["fit", "t.csv", "m.json", "--loss", "f1", "--weight", "w"])
    assert status == 0 or "weight" in capsys.readouterr().err.splitlines()[-1]
