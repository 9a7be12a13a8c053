"""Run an exported model where it would be deployed, and compare it with the model itself."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
from scipy import sparse

from structperf.export import to_onnx, to_sql

DUCKDB = duckdb.connect(config={"threads": 1})


def run_sql(query, rows, dialect, table="rows"):
    if dialect == "duckdb":
        with DUCKDB.cursor() as database:
            database.register(table, rows)
            return database.sql(query).df()
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def run_onnx(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    feed = {}
    for given in session.get_inputs():
        name = given.name.removesuffix(" (column)")
        if name not in rows:
            feed[given.name] = rows.iloc[:, : given.shape[1]].to_numpy(np.float64)
        elif given.type == "tensor(string)":
            feed[given.name] = rows[[name]].astype(object).fillna("").map(str).to_numpy(object)
        else:
            feed[given.name] = rows[[name]].to_numpy(np.float64)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def exported(model, rows, **options):
    """Yield each engine's name with its scores, labels and probabilities, shaped as in Python."""
    for dialect in ("duckdb", "sqlite"):
        table, found = run_sql(to_sql(model, dialect=dialect, **options), rows, dialect), {}
        for name in ("score", "label", "probability"):
            if (each := table.filter(regex=f"^{name}_")).size:
                found[name] = each.to_numpy()
            elif name in table:
                found[name] = table[name].to_numpy()
        yield dialect, found
    yield "onnx", run_onnx(to_onnx(model, **options), rows)


def assert_agrees(model, X, rows=None, probability=None, **metadata):
    """``rows`` is the table of X, if that is no frame. ``metadata`` become further columns."""
    rows = (
        pd.DataFrame(X).rename(columns="x{}".format)
        if rows is None and not hasattr(X, "iloc")
        else rows
    )
    rows = (X if rows is None else rows).assign(**metadata)
    labels = model.predict(X, **metadata)
    labels = labels.toarray() if sparse.issparse(labels) else labels
    ranks = getattr(model, "ranks", not hasattr(model, "classes_"))
    scores = labels if ranks else model.decision_function(X, **metadata)
    if probability is None:
        probability = hasattr(model, "predict_proba") and not ranks
    for engine, found in exported(model, rows, probability=probability):
        close = {"rtol": 1e-10, "atol": 1e-9, "equal_nan": False, "err_msg": engine}
        np.testing.assert_allclose(found["score"].astype(float), scores, **close)
        assert ranks or found["label"].tolist() == labels.tolist(), engine
        if probability:
            expected = model.predict_proba(X)
            expected = expected[:, 1] if scores.ndim == 1 else expected
            np.testing.assert_allclose(found["probability"], expected, **close)
