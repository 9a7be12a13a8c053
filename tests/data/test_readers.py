"""One table gives one schema and the same columns, in whichever format and at whichever size."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from structperf.data import delimited
from structperf.data.chunks import read_chunks
from structperf.data.source import Source
from structperf.data.training import read_training_data
from structperf.data.transformer import fit_features
from structperf.model.columns import Codes
from structperf.model.schema import Schema

N = 300


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loans():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "debt": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N).round(3)),
            "region": rng.choice(["North", "South", None], N),
            "code": pd.array(rng.choice(np.array([2**60, 2**60 + 1, None]), N), dtype="Int64"),
            "owner": pd.array(rng.choice([True, False, None], N), dtype="boolean"),
            "since": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, N), "s"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, N), "s"),
        }
    )


def write(frame, name):
    if name.endswith(".jsonl"):
        rows = json.loads(
            frame.assign(code=None, wait=None).to_json(orient="records", date_format="iso")
        )
        for row, code, wait in zip(rows, frame.code, frame.wait, strict=True):
            row |= {"code": None if code is pd.NA else int(code), "wait": wait.total_seconds()}
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    else:
        (frame.to_csv if name.endswith(".csv") else frame.to_parquet)(name, index=False)
    return Source(name)


def plain(columns):
    return [
        columns[j].slots(field.categories) if isinstance(columns[j], Codes) else columns[j]
        for j, field in enumerate(columns.schema.fields)
    ]


def read(source, schema, layout=None, **options):
    remarks = []
    return list(read_chunks(source, schema, layout, remarks.append, **options)), remarks


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_a_file_is_read_as_its_frame_is(name):
    X = loans()
    schema = Schema.infer(X, categorical=["code"])
    (chunk,), remarks = read(write(X, name), schema)
    np.testing.assert_array_equal(plain(chunk.X), plain(schema.read(X)))
    assert not remarks

    data = read_training_data(
        write(X.assign(y=np.arange(N) % 2), name), print, categorical=["code"]
    )
    assert [field.kind for field in data.schema.fields] == [field.kind for field in schema.fields]
    np.testing.assert_array_equal(plain(data.schema.read(X)), plain(schema.read(X)))
    assert Schema.infer(data.X) == data.schema
    step, features = fit_features(data, True, print)
    np.testing.assert_array_equal(step.transform(X), features)


@pytest.mark.parametrize(
    "cell", [' "south"', '   "south"', '"south" ', ' "a,b"', '\t"south"', ' "so""uth"', ' 5" pipe']
)
@pytest.mark.parametrize("first", [False, True])
def test_a_row_means_the_same_alone_and_in_a_large_file(cell, first, monkeypatch):
    order = slice(None, None, -1 if first else 1)
    head, usual, odd = (",".join(row[order]) + "\n" for row in [("x", "c"), "1n", ("2", cell)])
    schema = Schema.infer({"x": [1.0, 2.0], "c": ["n", "south"]})

    def last(n_above, bulk_bytes):
        monkeypatch.setattr(delimited, "BULK_BYTES", bulk_bytes)
        Path("t.csv").write_text(head + usual * n_above + odd)
        column = read(Source("t.csv"), schema)[0][-1].X[1]
        return column.distinct[column.codes[-1]].strip()

    monkeypatch.setattr(delimited, "HEAD_CELLS", 1)
    assert last(3, 10**9) == last(300, 10**9) == last(300, 0)


def test_a_long_field_leaves_the_limit_of_the_csv_module_alone():
    limit = csv.field_size_limit()
    Path("t.csv").write_text('x,note\n1,"' + "a\n" * limit + '"\n2,b\n')
    (chunk,), _ = read(Source("t.csv"), Schema.numeric(1, ["x"]), columns=["note"])
    assert len(chunk.columns["note"][0]) == 2 * limit == 2 * csv.field_size_limit()


def test_parquet_columns_that_differ_in_case_or_are_nested():
    frame = pd.DataFrame({"n": [{"debt": [1]}] * 2, "Debt": 0.0, "debt": [1.0, 2], "k": ["", None]})
    (chunk,), _ = read(write(frame, "t.parquet"), Schema.numeric(1, ["debt"]), columns=["k"])
    assert chunk.X[0].tolist() == [1, 2]
    assert pd.isna(chunk.columns["k"]).tolist() == [False, True]


def test_one_remark_for_a_column_however_many_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CELLS", 1)
    X = loans()
    chunks, remarks = read(write(X.assign(debt=np.nan), "t.csv"), Schema.infer(X))
    assert len(chunks) == 2 and remarks == [remarks[0]] and "'debt': 300 empty" in remarks[0]


@pytest.mark.parametrize(
    "text, cause",
    [
        ('{"x": 1}\n{"x": 2,}\n', "line 2 is not JSON"),
        ('[{"x": 1}]', "line 1 is not an object"),
        ('{"x": 1}\n\n{"x": [2]}\n', "row 2, column 'x'"),
        ('{"x": 1}\n{"x": "two"}\n', "row 2, column 'x': 'two' is not a number"),
    ],
)
def test_faults_of_json_lines(text, cause):
    Path("t.json").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read(Source("t.json"), Schema.numeric(1, ["x"]))


@pytest.mark.parametrize("header", ["a,b,y\n", ""])
def test_a_title_is_not_kept(header):
    Path("t.csv").write_text(f"Loans of Ann Smith\n{header}" + "1,2,0\n3,4,1\n" * 5)
    assert "Smith" not in repr(read_training_data(Source("t.csv"), print).layout)


def test_time_and_subject_are_no_features_and_a_date_that_is_one_is_pointed_out():
    X, remarks = loans().assign(who=np.arange(N) // 3, y=np.arange(N) % 2), []
    read_training_data(write(X, "t.csv"), remarks.append)
    assert any("'since'" in remark and "--time" in remark for remark in remarks)
    data = read_training_data(Source("t.csv"), print, roles={"time": "since", "groups": "who"})
    assert not {"since", "who"} & set(data.schema.names)
    assert data.keywords["time"][0] == X.since[0].timestamp()
