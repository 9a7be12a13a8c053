"""A data file split into features, target and queries, to learn from."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Floats, Matrix
from structperf.io.errors import CellError, Report, quote
from structperf.io.tables import cells
from structperf.io.tables.delimited import CsvTable
from structperf.io.tables.labels import Target
from structperf.io.tables.preprocessing import choose_features
from structperf.io.tables.schema import Schema
from structperf.io.tables.source import Source
from structperf.io.tables.svmlight import read_svmlight
from structperf.io.tables.table import Table

# What pandas and Dask call an index without a name, also after a trip through another format.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")


@dataclass(frozen=True)
class Dataset:
    """``X`` is a dict of columns, or a sparse matrix whose column j is the feature written as j.

    ``categorical`` names the columns whose codes stay as they are written.
    """

    X: Matrix
    target: Target
    qid: Array | None
    schema: Schema | None
    weight: Floats | None = None
    categorical: Collection[str] = ()


def open_table(source: Source, report: Report, *known: Any) -> AbstractContextManager[Table]:
    """Open a CSV or Parquet file. ``known`` are the further arguments of :class:`CsvTable`."""
    if source.find_format() == "csv":
        return nullcontext(CsvTable(source, report, *known))
    from structperf.io.tables.parquet import open_parquet  # DuckDB is slow to import

    return open_parquet(source)


def read_training_data(
    source: Source,
    report: Report,
    *,
    target: str | None = None,
    qid: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    remote: bool = False,
) -> Dataset:
    """Read a file to learn from. The target is the last column unless it is named.

    With ``remote``, the features are left for Dask's workers to read: X is a ``RemoteTable``.
    """
    file_format = source.find_format()
    if remote and (file_format != "parquet" or source.compression):
        raise ValueError("--scheduler needs Parquet files that are not gzipped")
    if file_format == "svmlight":
        if target or qid or ignore or categorical:
            raise ValueError(
                "an SVM-light file has no named columns, so --target, --qid, --ignore and "
                "--categorical do not apply; its qid: fields are used as they are"
            )
        rows = read_svmlight(source)
        weight = None if np.all(rows.costs == 1) else rows.costs
        return Dataset(rows.X, single_labels(rows.labels, rows.lines), rows.qid, None, weight)

    with open_table(source, report) as table:
        if len(table.columns) < 2:
            raise ValueError(
                "found one column, but a target and a feature are needed; if there are more, "
                "pass --separator, and look for a quotation mark that is never closed"
            )
        as_text = {table.columns[table.index.find(name)] for name in categorical}
        features, target, qid = _assign_roles(table, report, target, qid, ignore, as_text)
        roles = [target] if qid is None else [target, qid]
        columns = table.whole(roles if remote else features + roles, {*as_text, *roles})
        marks = {name: mark for name, mark in table.marks.items() if mark}
        X: Matrix
        if remote:
            from structperf.io.tables.remote import RemoteTable

            X = RemoteTable.of(table, features, as_text, marks)
        else:
            X = choose_features(((name, columns[name]) for name in features), as_text, report)
    written = (table.separator, table.quoting, marks, table.trailing, list(table.titles))
    return Dataset(
        X,
        Target(columns[target], target),
        None if qid is None else query_codes(columns[qid], qid),
        Schema(table.columns, table.header, target, qid, *written),
        categorical=as_text,
    )


def single_labels(labels: Array, lines: Array) -> Target:
    """Return the labels of an SVM-light file, which must have one on each line."""
    for label in dict.fromkeys(labels.tolist()):
        if not label or "," in label:
            raise ValueError(
                f"line {lines[np.argmax(labels == label)]}: this is a multi-label SVM-light file, "
                f"with {f'the labels {quote(label)}' if label else 'no label'} on this line; "
                "one label a line is needed"
            )
    return Target(labels, None, lines)


def query_codes(column: cells.Column, name: str) -> Array:
    codes, texts = cells.keyed(column, str)
    if "" in texts:
        raise CellError(int(np.argmax(codes == texts.index(""))), name, "the qid is empty")
    return codes


def _assign_roles(
    table: Table,
    report: Report,
    target: str | None,
    qid: str | None,
    ignore: Sequence[str],
    as_text: Collection[str],
) -> tuple[list[str], str, str | None]:
    """Return the names of the features, the target and the qid, and report how they were chosen."""
    columns, index = table.columns, table.index
    if not table.header:
        report(f"no header: the columns are called 1 to {len(columns)}")
    qid = None if qid is None else columns[index.find(qid)]
    ignored = {columns[at] for name in ignore for at in index.matches(name) or [index.find(name)]}
    bookkeeping = dict.fromkeys(filter(_INDEX_NAME.fullmatch, columns), "the index of a frame")
    bookkeeping |= table.bookkeeping
    named = [name for name in columns if name and name != qid and name not in ignored]
    reason = ""
    if target is None:
        target = next((name for name in named[::-1] if name not in bookkeeping), None)
        reason = ", the last one; --target changes that"
    if target is None:
        raise ValueError("no column is left to be the target")
    target = columns[index.find(target)]
    if target == qid:
        raise ValueError(f"column {quote(target)} cannot be both the target and the qid")
    report(f"target: column {quote(target)}{reason}")
    if unnamed := [str(at + 1) for at, name in enumerate(columns) if not name]:
        report(f"left out for having no name, like a row index: column {', '.join(unnamed)}")
    features = []
    for name in named:
        if name in bookkeeping and name != target and name not in as_text:
            report(
                f"column {quote(name)} is left out: it is {bookkeeping[name]}; "
                "--target, --qid or --categorical can name it"
            )
        elif name != target:
            features.append(name)
    return features, target, qid
