"""A data file split into features, target and queries, to learn from."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Matrix
from structperf.data.formats import open_table
from structperf.data.labels import TargetColumn
from structperf.data.roles import NOUNS, NUMBER_ROLES, TIME, RawTargets, query_codes, role_values
from structperf.data.source import Source
from structperf.data.sparse import fit_sparse
from structperf.data.svmlight import read_svmlight
from structperf.data.table import Table
from structperf.io.errors import Notify, listing, quote
from structperf.model.advice import column_advice, row_numbers
from structperf.model.cells import Cells, finite
from structperf.model.columns import Codes, Columns, ColumnValues
from structperf.model.layout import Layout, SparseLayout, title_digest
from structperf.model.schema import Field, Schema

# What pandas and Dask call an index without a name, also after a trip through another format.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")


@dataclass(frozen=True)
class Typing:
    """What the user said of the features, by their names in the file."""

    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None
    has_time: bool = False

    def read(self, raw: Mapping[str, Cells], weight: Floats | None, report: Notify) -> Columns:
        """Type some features and remark on them. Those that cannot be learnt from are dropped."""
        special = self.special_values
        if isinstance(special, Mapping):
            special = {name: codes for name, codes in special.items() if name in raw}
        # That the reader holds text as codes does not mean that the user chose to.
        raw = {name: _as_objects(column) for name, column in raw.items()}
        found = Schema.infer(
            raw,
            categorical=[name for name in self.categorical if name in raw],
            text=[name for name in self.text if name in raw],
            special_values=special,
            weight=weight,
            report=report,
        )
        kept = [field for field in found.fields if field.kind != "ignored"]
        values = {j: field.read(raw[field.name]) for j, field in enumerate(kept)}
        for j, column in values.items():
            if not isinstance(column, Codes):
                finite(column, kept[j].name)
        columns = Columns(Schema(kept, named=True), len(next(iter(raw.values()))), values)
        if kept:
            for remark in [*row_numbers(columns), *column_advice(columns, self.has_time)]:
                report(remark)
        return columns


@dataclass(frozen=True)
class Dataset:
    """The rows of a training file.

    Attributes
    ----------
    X : DataFrame, sparse matrix or RemoteTable
        A frame of the features, typed so that an estimator finds the same ``schema`` if it is told
        of the ``typing``. Column j of a sparse matrix is the feature written as j.
    schema : Schema or None
        None where the features are left for Dask's workers to read.
    keywords : dict
        Further columns for the estimator's ``fit``, such as ``sample_weight``.
    """

    X: Matrix
    truth: RawTargets
    qid: Array | None
    schema: Schema | None
    layout: Layout | SparseLayout
    keywords: dict[str, Array]
    typing: Typing = field(default_factory=Typing)

    @property
    def target(self) -> TargetColumn:
        return self.truth.single()


def read_training_data(
    source: Source,
    report: Notify,
    *,
    targets: Sequence[str] = (),
    qid: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    roles: Mapping[str, str] | None = None,
    remote: bool = False,
) -> Dataset:
    """Read a file to learn from. The target is the last column unless it is named.

    ``roles`` names the column for each further keyword. Of these only the amount is a feature too.
    With ``remote``, the features are left for Dask's workers to read.
    """
    file_format = source.find_format()
    if remote and (file_format != "parquet" or source.compression):
        raise ValueError("--scheduler needs Parquet files that are not gzipped")
    if file_format == "svmlight":
        if targets or qid or ignore or categorical or text or special_values or roles:
            raise ValueError(
                "an SVM-light file has no named columns, so --target, --qid and the other options "
                "that name one do not apply; its qid: and cost: fields are used as they are"
            )
        rows = read_svmlight(source)
        weights = {} if np.all(rows.costs == 1) else {"sample_weight": rows.costs}
        truth, schema = (
            RawTargets({"label": rows.labels}, rows.lines),
            Schema.numeric(rows.X.shape[1]),
        )
        return Dataset(rows.X, truth, rows.qid, schema, fit_sparse(rows.X).layout, weights)

    with open_table(source, report) as table:
        if len(table.columns) < 2:
            raise ValueError(
                "found one column, but a target and a feature are needed; if there are more, "
                "pass --separator, and look for a quotation mark that is never closed"
            )
        categorical, text = (list(map(table.name_of, given)) for given in (categorical, text))
        if isinstance(special_values, Mapping):
            special_values = {table.name_of(n): codes for n, codes in special_values.items()}
        named = {role: table.name_of(name) for role, name in (roles or {}).items()}
        typing = Typing(categorical, text, special_values, TIME in named)
        taken = named if qid is None else {**named, "qid": (qid := table.name_of(qid))}
        features, targets = _assign_roles(table, report, targets, taken, ignore, typing)
        words = [name for role, name in taken.items() if role not in NUMBER_ROLES]
        wanted = [*features * (not remote), *targets, *taken.values()]
        raw = table.whole(list(dict.fromkeys(wanted)), {*categorical, *text, *targets, *words})
    marks = {name: mark for name, mark in table.marks.items() if mark}
    keywords = {role: role_values(role, raw[n], n, marks.get(n)) for role, n in named.items()}
    X: Matrix
    if remote:
        from structperf.data.remote import RemoteTable

        X, found = RemoteTable.of(table, features, typing, marks), None
    else:
        check_any(features)
        columns = typing.read({n: raw[n] for n in features}, keywords.get("sample_weight"), report)
        check_any(columns)
        X, found = as_frame(columns), columns.schema
    titles = [] if table.header else list(map(title_digest, table.titles))
    written = table.separator, table.quoting, marks, table.trailing, titles
    return Dataset(
        X,
        RawTargets({name: raw[name] for name in targets}),
        None if qid is None else query_codes(raw[qid], qid),
        found,
        Layout(table.columns, table.header, targets, qid, *written, named),
        keywords,
        typing,
    )


def check_any(features: Collection[Any]) -> None:
    if not len(features):
        raise ValueError("no column is left to learn from")


def _as_objects(column: Cells) -> Cells:
    return np.asarray(column, dtype=object) if isinstance(column, pd.Categorical) else column


def as_frame(columns: Columns) -> pd.DataFrame:
    """Return the columns that are not ignored, each in the pandas type of its kind."""
    fields = columns.schema.fields
    typed = {fields[j].name: _typed(fields[j], columns[j]) for j in columns.schema.needed(None)}
    return pd.DataFrame(typed, copy=False)


def _typed(field: Field, column: ColumnValues) -> Cells:
    if isinstance(column, Codes):
        return pd.Categorical.from_codes(column.codes, pd.Index(column.distinct, dtype=object))
    if field.kind == "flag":
        return pd.array(column, dtype="boolean")
    if field.kind == "date":
        micros = np.round(np.nan_to_num(column) * 1e6).astype(np.int64).view("M8[us]")
        return np.where(np.isnan(column), np.datetime64("NaT", "us"), micros)
    return column


def _assign_roles(
    table: Table,
    report: Notify,
    given: Sequence[str],
    taken: Mapping[str, str],
    ignore: Sequence[str],
    typing: Typing,
) -> tuple[list[str], list[str]]:
    """Return the names of the features and the targets, and report how they were chosen."""
    columns, index, as_text = table.columns, table.index, {*typing.categorical, *typing.text}
    if not table.header:
        report(f"no header: the columns are called 1 to {len(columns)}")
    ignored = {columns[at] for name in ignore for at in index.matches(name) or [index.find(name)]}
    bookkeeping = dict.fromkeys(filter(_INDEX_NAME.fullmatch, columns), "the index of a frame")
    bookkeeping |= table.bookkeeping
    named = [name for name in columns if name and name not in ignored]
    spoken_for = {*bookkeeping, *taken.values(), *typing.text}
    free = [name for name in named if name not in spoken_for]
    targets = list(dict.fromkeys(map(table.name_of, given or free[-1:])))
    if not targets:
        raise ValueError("no column is left to be the target")
    for role, name in taken.items():
        if name in targets:
            noun = NOUNS.get(role, role)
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
    special = list(typing.special_values) if isinstance(typing.special_values, Mapping) else []
    for flag, names in [("--text", typing.text), ("--special", special)]:
        if unused := [name for name in names if name not in features]:
            raise ValueError(f"{flag} names {listing(unused)}, which is not a feature")
    if both := [name for name in typing.text if name in typing.categorical]:
        raise ValueError(f"column {listing(both)} is both --text and --categorical")
    return features, targets
