"""A data file split into features, target and queries, to learn from."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from structperf._typing import Array, Matrix
from structperf.data.formats import open_table
from structperf.data.labels import Target
from structperf.data.preprocessing import choose_features
from structperf.data.roles import GROUP, NUMBER_ROLES, Truth, query_codes, role_values
from structperf.data.schema import Schema
from structperf.data.source import Source
from structperf.data.svmlight import read_svmlight
from structperf.data.table import Table
from structperf.data.training import Typing
from structperf.io.errors import Report, listing, quote

# What pandas and Dask call an index without a name, also after a trip through another format.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")


@dataclass(frozen=True)
class Dataset:
    """``X`` is a dict of columns, or a sparse matrix whose column j is the feature written as j.

    ``keywords`` are further columns for the estimator's ``fit``, such as ``sample_weight``.
    ``categorical`` names the columns whose codes stay as they are written.
    """

    X: Matrix
    truth: Truth
    qid: Array | None
    schema: Schema | None
    keywords: dict[str, Array]
    categorical: Collection[str] = ()

    @property
    def target(self) -> Target:
        return self.truth.single()


def read_training_data(
    source: Source,
    report: Report,
    *,
    targets: Sequence[str] = (),
    qid: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    remote: bool = False,
) -> Dataset:
    """Read a file to learn from. The target is the last column unless it is named.

    ``roles`` names the column for each further keyword. Of these only the amount is a feature too.
    With ``remote``, the features are left for Dask's workers to read: X is a ``RemoteTable``.
    """
    file_format = source.find_format()
    if remote and (file_format != "parquet" or source.compression):
        raise ValueError("--scheduler needs Parquet files that are not gzipped")
    if file_format == "svmlight":
        if targets or qid or ignore or categorical or roles:
            raise ValueError(
                "an SVM-light file has no named columns, so --target, --qid and the other options "
                "that name one do not apply; its qid: and cost: fields are used as they are"
            )
        rows = read_svmlight(source)
        weights = {} if np.all(rows.costs == 1) else {"sample_weight": rows.costs}
        return Dataset(rows.X, Truth({"label": rows.labels}, rows.lines), rows.qid, None, weights)

    with open_table(source, report) as table:
        if len(table.columns) < 2:
            raise ValueError(
                "found one column, but a target and a feature are needed; if there are more, "
                "pass --separator, and look for a quotation mark that is never closed"
            )
        as_text = set(map(table.name_of, categorical))
        named = {role: table.name_of(name) for role, name in (roles or {}).items()}
        taken = named if qid is None else {**named, "qid": (qid := table.name_of(qid))}
        features, targets = _assign_roles(table, report, targets, taken, ignore, as_text)
        words = {*as_text, *targets, *(n for role, n in taken.items() if role not in NUMBER_ROLES)}
        wanted = [*features * (not remote), *targets, *taken.values()]
        columns = table.whole(list(dict.fromkeys(wanted)), words)
        marks = {name: mark for name, mark in table.marks.items() if mark}
        X: Matrix
        if remote:
            from structperf.data.remote import RemoteTable

            X = RemoteTable.of(table, features, Typing(list(as_text)), marks)
        else:
            X = choose_features(((name, columns[name]) for name in features), as_text, report)
    written = (table.separator, table.quoting, marks, table.trailing, list(table.titles))
    return Dataset(
        X,
        Truth({name: columns[name] for name in targets}),
        None if qid is None else query_codes(columns[qid], qid),
        Schema(table.columns, table.header, targets[0], qid, *written, targets[1:], named),
        {role: role_values(role, columns[n], n, marks.get(n)) for role, n in named.items()},
        as_text,
    )


def _assign_roles(
    table: Table,
    report: Report,
    given: Sequence[str],
    taken: Mapping[str, str],
    ignore: Sequence[str],
    as_text: Collection[str],
) -> tuple[list[str], list[str]]:
    """Return the names of the features and the targets, and report how they were chosen."""
    columns, index = table.columns, table.index
    if not table.header:
        report(f"no header: the columns are called 1 to {len(columns)}")
    ignored = {columns[at] for name in ignore for at in index.matches(name) or [index.find(name)]}
    bookkeeping = dict.fromkeys(filter(_INDEX_NAME.fullmatch, columns), "the index of a frame")
    bookkeeping |= table.bookkeeping
    named = [name for name in columns if name and name not in ignored]
    free = [name for name in named if name not in bookkeeping and name not in taken.values()]
    targets = list(dict.fromkeys(map(table.name_of, given or free[-1:])))
    if not targets:
        raise ValueError("no column is left to be the target")
    for role, name in taken.items():
        if name in targets:
            noun = "group" if role == GROUP else NUMBER_ROLES.get(role, role)
            raise ValueError(f"column {quote(name)} cannot be both the target and the {noun}")
    reason = "" if given else ", the last one; --target changes that"
    report(f"target: column{'s' * (len(targets) > 1)} {listing(targets)}{reason}")
    if unnamed := [str(at + 1) for at, name in enumerate(columns) if not name]:
        report(f"left out for having no name, like a row index: column {', '.join(unnamed)}")
    if taken.get("amount") in named:
        report(f"the amount {quote(taken['amount'])} is a feature too; --ignore changes that")
    apart, features = {*targets, *taken.values()} - {taken.get("amount")}, []
    for name in (name for name in named if name not in apart):
        if name in bookkeeping and name not in as_text:
            report(
                f"column {quote(name)} is left out: it is {bookkeeping[name]}; "
                "--target, --qid or --categorical can name it"
            )
        else:
            features.append(name)
    return features, targets
