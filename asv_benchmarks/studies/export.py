"""The size of a default additive model's query, and its time in four databases.

.ci/databases python -m asv_benchmarks.studies.export [--only size|time]

The times need the test extra, for the databases' clients.
"""

from __future__ import annotations

import argparse
import sqlite3
import warnings
from contextlib import ExitStack, closing

import duckdb
import pandas as pd

from asv_benchmarks.benchmarks.common import best_times
from structperf import StructGAM
from structperf.export import to_sql

from . import tables
from .common import publish

_NAMES = {"duckdb": "DuckDB", "postgres": "PostgreSQL", "sqlite": "SQLite", "mariadb": "MariaDB"}


def size() -> None:
    sizes = {}
    for name in tables.names():
        X, _, y, _ = tables.split(name, 0)
        model = StructGAM().fit(X, y)
        sizes[name] = [len(to_sql(model, dialect=one).encode()) / 1000 for one in _NAMES]
    found = pd.DataFrame.from_dict(sizes, "index")
    print(found.round())
    others = found.drop("amazon_access")
    rows = {
        "median": found.median(),
        "largest but for `amazon_access`": others.max(),
        "`amazon_access`, of thousands of categories": found.loc["amazon_access"],
    }
    lines = [(title, *(f"{x:,.0f}" for x in row)) for title, row in rows.items()]
    publish("export", "size", ["table", *_NAMES.values()], lines)


def time() -> None:
    from tests.engines import SERVERS, SOCKETS, server_table

    if not SOCKETS:
        raise SystemExit("run this under .ci/databases, which starts PostgreSQL and MariaDB")
    X, y = tables.load("hmeq")
    model, rows = StructGAM().fit(X, y), X.sample(100_000, replace=True, random_state=0)
    queries = {dialect: to_sql(model, dialect=dialect) for dialect in _NAMES}
    with ExitStack() as stack:
        cursors = {one: stack.enter_context(server_table(one, rows)) for one in SERVERS}
        cursors["postgres"].execute("ANALYZE rows")
        cursors["duckdb"] = stack.enter_context(duckdb.connect())
        cursors["duckdb"].from_df(rows).create("rows")
        rows.to_sql("rows", lite := stack.enter_context(closing(sqlite3.connect(":memory:"))))
        cursors["sqlite"] = lite.cursor()

        def run(dialect: str) -> None:
            cursors[dialect].execute(queries[dialect])
            cursors[dialect].fetchall()

        times = best_times(*(lambda one=one: run(one) for one in _NAMES), repeat=3)
    pairs = zip(_NAMES.values(), times, strict=True)
    lines = [(name, f"{seconds:.2f}", f"{seconds / times[0]:.1f}") for name, seconds in pairs]
    publish("export", "time", ["database", "seconds", "over DuckDB's"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=("size", "time"))
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    for study in (size, time):
        if only in (None, study.__name__):
            study()
