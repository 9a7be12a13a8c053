"""A data file read for a trained model: by the rules of training, a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from structperf._typing import Array
from structperf.data.formats import open_table
from structperf.data.roles import NUMBER_ROLES, role_values
from structperf.data.source import Source
from structperf.data.table import Table
from structperf.io.errors import Notify, from_row, listing
from structperf.model.cells import Cells, finite
from structperf.model.columns import Columns
from structperf.model.layout import Layout, SparseLayout
from structperf.model.mismatch import Mismatches
from structperf.model.schema import Schema

_MARK_NAMES = {".": "points", ",": "commas"}


class Chunk(NamedTuple):
    """Some rows: what the model reads of them, and the other columns that were asked for.

    An SVM-light file has the columns "label" and "qid". ``lines`` are its line numbers.
    ``types`` are the other columns' SQL types. Their cells are text, with None for a null, or
    doubles where those are what the file stores.
    """

    X: Columns
    columns: dict[str, Cells]
    keywords: dict[str, Array]
    lines: Array | None = None
    types: dict[str, str] | None = None


def read_chunks(
    source: Source,
    schema: Schema,
    layout: Layout | SparseLayout | None,
    report: Notify,
    *,
    used: Iterable[int] | None = None,
    columns: Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    optional: Collection[str] = (),
    check: bool = True,
) -> Iterator[Chunk]:
    """Yield the rows in order, with some ``columns`` as written and a keyword for each role.

    Of these, the file may lack the ``optional`` columns. Of the schema's it needs those ``used``.
    With ``check``, each column that does not fit the schema gets one remark, after the last chunk.
    A model from Python has no ``layout``.
    """
    is_svmlight = source.find_format() == "svmlight"
    if isinstance(layout, SparseLayout):
        if not is_svmlight:
            raise ValueError("this is a table, but the model was trained on an SVM-light file")
        required = [name for name in [*columns, *(roles or {}).values()] if name not in optional]
        yield from _sparse_chunks(source, schema, layout, report, required)
        return
    if is_svmlight:
        raise ValueError("this is an SVM-light file, but the model was trained on a table")
    layout = layout or Layout(schema.names)
    fields = {j: schema.fields[j] for j in schema.needed(used)}
    numbers = [field.name for field in fields.values() if field.kind in ("number", "flag")]
    texts = [field.name for field in fields.values() if field.kind not in ("number", "flag")]
    flags = {field.name for field in fields.values() if field.kind == "flag"}
    with open_table(source, report, layout, numbers, texts) as table:
        _name_columns(table, layout, numbers + texts)
        schema.locate(table.columns, fields)
        absent = {name for name in optional if not table.index.matches(name)}
        others = [name for name in columns if name not in absent]
        named = {role: name for role, name in (roles or {}).items() if name not in absent}
        stored = dict(enumerate(table.types))
        types = {name: stored.get(table.index.find(name), "VARCHAR") for name in others}
        as_numbers = [*numbers, *(name for role, name in named.items() if role in NUMBER_ROLES)]
        as_text = [*texts, *others, *(n for role, n in named.items() if role not in NUMBER_ROLES)]
        if not (as_numbers or as_text):  # a model that is a constant still needs the rows counted
            as_text = [name for name in table.columns if name][:1]
        mismatches, start = Mismatches(schema, fields, strict=True), 0
        known = _expected_marks(table, layout)
        for doubles, written in table.chunks(_unique(as_numbers), _unique(as_text), known):
            if not start:
                _report_marks(table, layout, flags, report)
            with from_row(start):
                values = {
                    j: finite(doubles[field.name], field.name)
                    if field.kind in ("number", "flag")
                    else field.read(written[field.name])
                    for j, field in fields.items()
                }
                keywords = {
                    role: role_values(role, (doubles if role in NUMBER_ROLES else written)[n], n)
                    for role, n in named.items()
                }
            X = Columns(schema, len(next(iter((doubles | written).values()))), values)
            if check:
                mismatches.add(X)
            yield Chunk(X, {name: written[name] for name in others}, keywords, types=types)
            start += X.n_rows
    for remark in mismatches.remarks():
        report(remark)


def _unique(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _sparse_chunks(
    source: Source, schema: Schema, layout: SparseLayout, report: Notify, required: Sequence[str]
) -> Iterator[Chunk]:
    # These need SciPy, which is slow to import.
    from structperf.data.sparse import SparseMismatches
    from structperf.data.svmlight import svmlight_chunks

    mismatches = SparseMismatches(layout, len(schema))
    for X, labels, qid, lines, _ in svmlight_chunks(source):
        if layout.index_base == 1 and (X.indices == 0).any():
            row = np.searchsorted(X.indptr, np.argmax(X.indices == 0), side="right") - 1
            raise ValueError(
                f"line {lines[row]}: there is a feature 0, but the training file's indices "
                "started at 1; number both files in the same way"
            )
        columns = {"label": labels} if qid is None else {"label": labels, "qid": qid}
        if missing := [name for name in required if name not in columns]:
            raise ValueError(f"there is no column {listing(missing)}; it has {listing(columns)}")
        mismatches.add(X)
        X.resize(X.shape[0], len(schema))
        yield Chunk(Columns(schema, X.shape[0], {}, X), columns, {}, lines)
    mismatches.report(report)


def _name_columns(table: Table, layout: Layout, needed: Sequence[str]) -> None:
    if not layout.header:
        if table.separator is None:  # Parquet or JSON, whose names training did not have
            table.rename(layout.names_by_position(len(table.columns) - len(table.bookkeeping)))
    elif needed and not table.header:
        raise ValueError(f"there is no header, but columns are matched by name: {listing(needed)}")


def _expected_marks(table: Table, layout: Layout) -> dict[str, str]:
    """Return the marks of training, less those that another separator puts in doubt."""
    marks = layout.decimals or {}
    if table.separator == layout.separator:
        return marks
    return {name: mark for name, mark in marks.items() if mark == "," != table.separator}


def _report_marks(table: Table, layout: Layout, flags: Collection[str], report: Notify) -> None:
    if layout.decimals is None or table.source.decimal:
        return
    marks = {name: mark or "." for name, mark in table.marks.items() if name not in flags}
    if changed := [name for name in marks if marks[name] != layout.decimals.get(name, ".")]:
        report(
            f"read with decimal {_MARK_NAMES[marks[changed[0]]]}, unlike the training file: "
            f"{listing(changed)}; --decimal names the mark"
        )
