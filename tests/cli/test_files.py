"""Files as people save them give the clean file's numbers, or an error that names the cause."""

import gzip
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from structperf import TablePreprocessor
from structperf.data.source import Source
from structperf.data.sparse import fit_sparse
from structperf.data.svmlight import MAX_FEATURE_INDEX, read_svmlight
from structperf.data.training import read_training_data
from structperf.io.errors import in_file
from structperf.model import cells

ROWS = ["1250.5,3,north,yes", "0.25,,south,no", "-7.125,12,north,no", "3.0,5,Île,no"]
CLEAN = "\n".join(["amount,visits,region,paid", *ROWS]) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="data.csv", roles=None, **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    remarks = []
    with in_file(path):
        data = read_training_data(Source(str(path), **options), remarks.append, **(roles or {}))
        data.truth.single()
    return data, remarks


def assert_clean(data):
    amount, visits, region = (column for _, column in data.X.items())
    assert amount.tolist() == [1250.5, 0.25, -7.125, 3.0]
    np.testing.assert_array_equal(visits, [3, np.nan, 12, 5])
    assert region.str.lower().tolist() == ["north", "south", "north", "île"]
    labels = data.target.choose_labels(None, print)
    assert data.target.positives(labels).tolist() == [True, False, False, False]


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250,5", "1.250,5"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "typeset minus": CLEAN.replace("-", "−"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n,,,\n  \n") + "\n\n",
    "title": "Payments\n\n" + CLEAN,
    "padded title": "Payments,,,\n,,,\n" + CLEAN,
    "title of two cells": "Exported,today\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", "),
    "letter case": CLEAN.replace("north,no", "NORTH,No"),
    "not available": CLEAN.replace(",,", ",N/A,"),
    "no header": "\n".join(ROWS),
    "row index": "".join(f"{i - 1 if i else ''},{r}\n" for i, r in enumerate(CLEAN.split())),
    "numbered header": "0,1,2,3\n" + "\n".join(ROWS),
}


@pytest.mark.parametrize("variant", SAME)
def test_variant_gives_the_clean_result(tmp_path, variant):
    assert_clean(read(tmp_path, SAME[variant])[0])


def test_what_is_skipped_is_reported(tmp_path):
    remarks = read(tmp_path, "Payments\n" + CLEAN.replace("yes\n", "yes\n,,,\n"))[1]
    assert "skipped 1 title row, starting with 'Payments'" in remarks
    assert "skipped 1 row of empty cells" in remarks


def test_gzip_encoding_and_separator_options(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "DATA.CSV.GZ")[0])
    assert_clean(read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16")[0])
    assert_clean(read(tmp_path, CLEAN.replace(",", "~"), "data.txt", separator="~")[0])


def test_parquet_is_read_by_its_exact_name(tmp_path):
    folder = tmp_path / "paid=maybe"
    folder.mkdir()
    (folder / "clean.csv").write_text(CLEAN, encoding="utf-8")
    table = duckdb.read_csv(str(folder / "clean.csv"), hive_partitioning=False)
    table.write_parquet(str(folder / "a1.parquet"))
    content = (folder / "a1.parquet").read_bytes()
    (folder / "a1.parquet").write_text("what the pattern would match")
    for name in ("a[1].parquet", "a*.parquet", "no suffix"):
        assert_clean(read(folder, content, name)[0])
    assert_clean(read(folder, gzip.compress(content), "b.parquet.gz")[0])
    with pytest.raises(ValueError, match=r"cut\.parquet: cannot be read as parquet"):
        read(folder, content[:-20], "cut.parquet")


MANY = "a,b,y\n" + "1,2,no\n3,4,yes\n" * 11_000  # more rows than DuckDB samples
REFUSED = [
    (CLEAN.replace(",12,", ",twelve,"), "data row 3, column 'visits': 'twelve' is not a number"),
    (EUROPEAN.replace("0,25", "oops"), "data row 2, column 'amount': 'oops' is not a number"),
    (CLEAN.replace("0.25", "1e999"), "data row 2, column 'amount': the value is infinite"),
    ("a,y\n$5,no\n$6,yes\n$5,no\n", r"data row 1, column 'a': '\$5' is not a number"),
    ('a,y\n7,no\n"1,234",yes\n', "data row 2, column 'a': the comma in '1,234' may mark"),
    (CLEAN.replace("south,no", "south,"), "data row 2, column 'paid': the target is empty"),
    (CLEAN.replace("south,no", "south"), "data row 2 has 3 fields, but the header has 4"),
    (CLEAN + "1,2,north,no,5\n", "data row 5 has 5 fields, but the header has 4"),
    (MANY + "1,2,no,5\n", "data row 22001 has 4 fields"),
    (MANY + '"1,2,no\n3,4,yes\n', "a quotation mark is never closed"),
    (CLEAN.replace("visits", "amount"), "'amount' is a duplicate: columns 1 and 2"),
    (CLEAN.encode("cp1252"), "not in the expected encoding"),
    ("oops,2,3,0\n4,5,6,1\n7,8,9,0\n", "--header or --no-header"),
    ("size, cm;mass, kg;y\n1,5;2,5;no\n3,5;4,5;yes\n", "separator is unclear"),
    ("a\tb, c, d\ty\n" + "1\tx, y, z\tno\n" * 9, "--separator tab"),
    ("a,b,y\n", "no data rows"),
    ("\n \n", "no rows"),
    ("", "empty"),
]


@pytest.mark.parametrize("content, message", REFUSED, ids=[message for _, message in REFUSED])
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["data.csv.gz", "data.svm.gz"])
def test_truncated_gzip_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="ended before"):
        read(tmp_path, gzip.compress(b"1 1:1\n0 1:2\n" * 50)[:-10], name)


@pytest.mark.parametrize("decimal, value", [(",", 1.234), (".", 1234)])
def test_decimal_option_settles_an_ambiguous_comma(tmp_path, decimal, value):
    data, _ = read(tmp_path, "a;y\n7;no\n1,234;yes\n", decimal=decimal)
    assert data.X["a"].tolist() == [7, value]


def test_useless_columns_are_left_out_and_reported(tmp_path):
    rows = [f"user{i},,{i},{i % 3}_{i % 2},{i % 4},{i % 2}" for i in range(30)]
    content = "\n".join(["name,blank,n,code,zip,y", *rows])
    data, remarks = read(tmp_path, content, roles={"categorical": ["ZIP"]})
    assert {name: str(kind) for name, kind in pd.DataFrame(data.X).dtypes.items()} == {
        "n": "float64",
        "code": "category",
        "zip": "category",
    }
    for part in ("'name' is left out", "'blank' is left out", "'n' counts the rows"):
        assert any(part in remark for remark in remarks)


@pytest.mark.parametrize(
    "column, positive",
    [
        ("yes yes no", "yes"),
        ("TRUE FALSE TRUE", "TRUE"),
        ("fraud ok ok", "fraud"),
        ("spam not_spam spam", "spam"),
        ("+1 -1 1 +1", "+1"),
        ("10 9 10", "10"),
        ("none mild none", "mild"),
    ],
)
def test_positive_label_is_the_expected_one(tmp_path, column, positive):
    data, _ = read(tmp_path, "x,label\n" + "".join(f"1,{cell}\n" for cell in column.split()))
    assert data.target.choose_labels(None, print).positive == positive


def test_long_identifiers_stay_distinct():
    assert cells.key("12345678901234567890") != cells.key("12345678901234567891")
    assert cells.key("100") == cells.key("+100.0") != cells.key("1")


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=8))
def test_any_finite_column_gets_a_usable_description(values):
    assert np.isfinite(TablePreprocessor().fit_transform(np.array([values]).T)).all()


def test_transform_is_the_same_one_frame_at_a_time(tmp_path):
    frame = pd.DataFrame(read(tmp_path, CLEAN)[0].X)
    description = TablePreprocessor().fit(frame)
    whole = description.transform(frame)
    parts = [description.transform(frame.iloc[[row]]) for row in range(4)]
    np.testing.assert_array_equal(np.vstack(parts), whole)
    visits = np.array([3, 5, 12, 5])  # the median fills the gap
    np.testing.assert_allclose(whole[:, 1], (visits - visits.mean()) / visits.std())
    assert whole[:, 2:].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1]]


def test_many_categories_are_coded_sparsely(tmp_path):
    content = "c,y\n" + "".join(f"k{i % 300},{i % 2}\n" for i in range(900))
    frame = read(tmp_path, content)[0].X
    X = TablePreprocessor().fit(frame).transform(frame)
    assert sparse.issparse(X) and X.shape == (900, 300) and X.nnz == 900


def test_svmlight_keeps_indices_spellings_and_lines(tmp_path):
    path = tmp_path / "rows.dat.gz"
    content = b"\xef\xbb\xbf# caf\xe9\r\n+1 qid:7 2:4 # a\r\n\r\n-1 qid:9 1:-3 5:2\r\n"
    path.write_bytes(gzip.compress(content))
    assert Source(str(path)).find_format() == "svmlight"
    X, labels, qid, lines, _ = read_svmlight(Source(str(path)))
    assert (labels.tolist(), qid.tolist(), lines.tolist()) == (["+1", "-1"], [7, 9], [2, 4])
    description = fit_sparse(X)
    assert (description.index_base, description.width) == (1, 5)
    scaled = description.transform(X)
    assert sparse.issparse(scaled) and scaled.toarray().tolist() == [[0, 1, 0], [-1, 0, 1]]


@pytest.mark.parametrize(
    "line, message",
    [
        (f"1 {MAX_FEATURE_INDEX + 1}:1", "above the limit"),
        (f"1 {2**31 - 1}:1", "above the limit"),
        (f"1 {10**30}:1", "above the limit"),
        ("1 3:1 2:1", "rising indices"),
        ("1 1:x", "'x'"),
        ("1 1", "expected 'LABEL"),
        ("1 2:nan", "feature 2 is 'nan'"),
    ],
)
def test_svmlight_faults_name_the_line(tmp_path, line, message):
    with pytest.raises(ValueError, match=f"data.svm: line 3: .*{message}"):
        read(tmp_path, f"# comment\n0 1:1\n{line}\n0 1:2\n", "data.svm")


def test_svmlight_needs_a_qid_on_all_lines_or_none(tmp_path):
    with pytest.raises(ValueError, match="line 2: no qid"):
        read(tmp_path, "1 qid:1 1:1\n0 1:2\n", "data.svm")


def test_sample_files_have_their_format():
    folder = Path(__file__).parents[1] / "fixtures"
    assert Source(str(folder / "queries.txt")).find_format() == "svmlight"
    assert Source(str(folder / "loans.csv")).find_format() == "csv"
