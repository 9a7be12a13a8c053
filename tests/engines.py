"""Run an exported model where it would be deployed, and compare it with the model itself."""

import os
import sqlite3
from contextlib import closing, contextmanager
from functools import cache

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sqlglot import exp

from structperf.adapters import as_model
from structperf.export import to_onnx, to_sql

DUCKDB = duckdb.connect(config={"threads": 1})
SOCKETS = os.environ.get("STRUCTPERF_DATABASES")
EMBEDDED, SERVERS = ("duckdb", "sqlite"), ("postgres", "mariadb")
needs_servers = pytest.mark.skipif(
    not SOCKETS, reason="PostgreSQL and MariaDB are not running; run the tests under .ci/databases"
)
AT_HAND = [*EMBEDDED, *(SERVERS if SOCKETS else ())]
# For parametrize: each dialect that is run.
DIALECTS = [*EMBEDDED, *(pytest.param(name, marks=needs_servers) for name in SERVERS)]

# By the kind of a column's dtype. Text gets the collation that each server prefers.
_TYPES = {
    "postgres": {"b": "BOOLEAN", "i": "BIGINT", "f": "FLOAT8", "M": "TIMESTAMP", "O": "TEXT"},
    "mariadb": {
        **{"b": "BOOLEAN", "i": "BIGINT", "f": "DOUBLE", "M": "DATETIME(6)"},
        "O": "VARCHAR(200) CHARACTER SET utf8mb4",
    },
}


@cache
def connect(dialect):
    if dialect == "postgres":
        import psycopg

        options = {"user": "postgres", "client_encoding": "utf8", "prepare_threshold": None}
        return psycopg.connect(host=SOCKETS, autocommit=True, **options)
    import pymysql

    socket = f"{SOCKETS}/mariadb.sock"
    return pymysql.connect(unix_socket=socket, user="root", database="test", autocommit=True)


@contextmanager
def server_table(dialect, rows, table="rows"):
    """Yield a cursor that sees the rows as a temporary table."""

    def quoted(name):
        return exp.to_identifier(name, True).sql("mysql" if dialect == "mariadb" else dialect)

    columns = [f"{quoted(name)} {_TYPES[dialect][rows[name].dtype.kind]}" for name in rows]
    cells = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    with connect(dialect).cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})")
        try:
            marks = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", cells)
            yield cursor
        finally:
            cursor.execute(f"DROP TABLE {quoted(table)}")


def run_sql(query, rows, dialect, table="rows"):
    if dialect == "duckdb":
        with DUCKDB.cursor() as database:
            database.register(table, rows)
            return database.sql(query).df()
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql(table, database, index=False)
            return pd.read_sql(query, database)
    with server_table(dialect, rows, table) as cursor:
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[one[0] for one in cursor.description])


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
        elif rows[name].dtype.kind == "M":
            seconds = (rows[name] - pd.Timestamp(0, tz=rows[name].dt.tz)).dt.total_seconds()
            feed[given.name] = seconds.to_numpy()[:, None]
        else:
            feed[given.name] = rows[[name]].to_numpy(np.float64, na_value=np.nan)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def run_export(engine, model, rows, **options):
    """Return an engine's scores, labels and probabilities, shaped as in Python."""
    if engine == "onnx":
        return run_onnx(to_onnx(model, **options), rows)
    table, found = run_sql(to_sql(model, dialect=engine, **options), rows, engine), {}
    for name in ("score", "label", "probability"):
        if (each := table.filter(regex=f"^{name}_")).size:
            found[name] = each.to_numpy()
        elif name in table:
            found[name] = table[name].to_numpy()
    return found


def exported(model, rows, **options):
    """Yield the name of each engine that is at hand, with its results."""
    for engine in (*AT_HAND, "onnx"):
        yield engine, run_export(engine, model, rows, **options)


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
    ranks = as_model(model).labels is None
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
