"""A Dask frame on Parquet files reads only the columns in use, and its rows stay together."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

from structperf import StructSVC, metrics

SHOPS = pd.DataFrame({"shop": range(9), "size": 1})
STEPS = {
    "none": lambda frame: frame,
    "filter": lambda frame: frame[frame["shop"] > 1],
    "sort": lambda frame: frame.sort_values("shop"),
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, npartitions=3), on="shop"),
    "unseeded": lambda frame: frame[["a", "b", "y"]].map_partitions(pd.DataFrame.sample, frac=1),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    table = pd.DataFrame(rng.standard_normal((600, 2)) + y[:, None], columns=["a", "b"])
    table = table.assign(y=y, shop=np.arange(600) % 9, notes="unused")
    path = tmp_path_factory.mktemp("parts")
    dd.from_pandas(table, npartitions=3).to_parquet(path)
    return str(path)


def fit(frame):
    return StructSVC("auc").fit(frame[["a", "b"]], frame["y"])


@pytest.mark.parametrize("step", STEPS)
def test_unused_columns_are_not_read(folder, step, monkeypatch):
    frame = STEPS[step](dd.read_parquet(folder))
    table, read, original = frame.compute(), set(), pq.ParquetFile.read

    def recorded(file, columns=None, **options):
        read.update(columns or file.schema_arrow.names)
        return original(file, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", recorded)
    model = fit(frame)
    np.testing.assert_allclose(model.coef_, fit(table).coef_, rtol=1e-2)
    for name, output in [("auc", lambda rows: rows["a"]), ("f1", lambda rows: rows["a"] > 0)]:
        wanted = metrics.score(name, table["y"], output(table))
        assert metrics.score(name, frame["y"], output(frame)) == pytest.approx(wanted)
    if step in ("none", "filter"):
        labels = model.predict(frame[["a", "b"]])
        assert labels.npartitions == frame.npartitions
        np.testing.assert_array_equal(labels.compute(), model.predict(table[["a", "b"]]))
    assert "a" in read and "notes" not in read

    wanted = model.score(table[["a", "b"]], table["y"])
    scores = model.decision_function(frame[["a", "b"]])
    assert metrics.score("auc", frame["y"], scores) == pytest.approx(wanted)


def test_a_cluster_shuffles_the_columns_in_use_together(folder):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=2, processes=False, **local) as cluster, Client(cluster):
        model = fit(STEPS["sort"](dd.read_parquet(folder)))
    np.testing.assert_allclose(model.coef_, fit(pd.read_parquet(folder)).coef_, rtol=1e-2)
