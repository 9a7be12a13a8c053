"""A data file read for a trained model: by the rules of training, a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from structperf._typing import Array, Matrix
from structperf.data.cells import Column
from structperf.data.dataset import open_table
from structperf.data.preprocessing import TablePreprocessing
from structperf.data.roles import NUMBER_ROLES, role_values
from structperf.data.schema import Schema
from structperf.data.source import Source
from structperf.data.sparse import SparsePreprocessing
from structperf.data.svmlight import svmlight_chunks
from structperf.data.table import Table
from structperf.io.errors import Report, count, from_row, listing

_MARK_NAMES = {".": "points", ",": "commas"}


class Chunk(NamedTuple):
    """Some rows: what the estimator takes of them, and the other columns that were asked for.

    An SVM-light file has the columns "label" and "qid". ``lines`` are its line numbers.
    ``types`` are the SQL types of the columns of a Parquet file.
    """

    X: Matrix
    columns: dict[str, Column]
    keywords: dict[str, Array]
    lines: Array | None = None
    types: dict[str, str] | None = None


def read_chunks(
    source: Source,
    preprocessing: TablePreprocessing | SparsePreprocessing,
    schema: Schema | None,
    report: Report,
    columns: Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    optional: Collection[str] = (),
) -> Iterator[Chunk]:
    """Yield the rows in order, with some ``columns`` as written and a keyword for each role.

    Of these, the file may lack the ``optional`` columns. The remarks on the features come after
    the last chunk, once for the whole file.
    """
    is_svmlight = source.find_format() == "svmlight"
    if isinstance(preprocessing, SparsePreprocessing):
        if not is_svmlight:
            raise ValueError("this is a table, but the model was trained on an SVM-light file")
        required = [name for name in [*columns, *(roles or {}).values()] if name not in optional]
        yield from _sparse_chunks(source, preprocessing, report, required)
        return
    if is_svmlight:
        raise ValueError("this is an SVM-light file, but the model was trained on a table")
    assert schema is not None
    numbers = [column.name for column in preprocessing.numbers]
    texts = [column.name for column in preprocessing.texts]
    with open_table(source, report, schema, numbers, texts) as table:
        _check_columns(table, schema, preprocessing.columns)
        absent = {name for name in optional if not table.index.matches(name)}
        others = [name for name in columns if name not in absent]
        named = {role: name for role, name in (roles or {}).items() if name not in absent}
        stored = dict(enumerate(table.types))
        types = {name: stored.get(table.index.find(name), "VARCHAR") for name in others}
        as_numbers = [*numbers, *(name for role, name in named.items() if role in NUMBER_ROLES)]
        as_text = [*texts, *others, *(n for role, n in named.items() if role not in NUMBER_ROLES)]
        known, coder, start = _expected_marks(table, schema), preprocessing.coder(), 0
        for doubles, written in table.chunks(_unique(as_numbers), _unique(as_text), known):
            if not start:
                _report_marks(table, schema, report)
            with from_row(start):
                X = coder.features(written | {name: doubles[name] for name in numbers})
                keywords = {
                    role: role_values(role, (doubles if role in NUMBER_ROLES else written)[n], n)
                    for role, n in named.items()
                }
            yield Chunk(X, {name: written[name] for name in others}, keywords, types=types)
            start += X.shape[0]
    coder.report(report)


def _unique(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _sparse_chunks(
    source: Source, preprocessing: SparsePreprocessing, report: Report, required: Sequence[str]
) -> Iterator[Chunk]:
    coder = preprocessing.coder()
    for X, labels, qid, lines, _ in svmlight_chunks(source):
        if preprocessing.index_base == 1 and (X.indices == 0).any():
            row = np.searchsorted(X.indptr, np.argmax(X.indices == 0), side="right") - 1
            raise ValueError(
                f"line {lines[row]}: there is a feature 0, but the training file's indices "
                "started at 1; number both files in the same way"
            )
        columns = {"label": labels} if qid is None else {"label": labels, "qid": qid}
        if missing := [name for name in required if name not in columns]:
            raise ValueError(f"there is no column {listing(missing)}; it has {listing(columns)}")
        yield Chunk(coder.features(X), columns, {}, lines)
    coder.report(report)


def _check_columns(table: Table, schema: Schema, needed: Sequence[str]) -> None:
    if not schema.header:
        if table.separator is None:  # Parquet, whose names training did not have
            table.rename(schema.names_by_position(len(table.columns) - len(table.bookkeeping)))
    elif not table.header:
        raise ValueError(f"there is no header, but columns are matched by name: {listing(needed)}")
    if missing := [name for name in needed if not table.index.matches(name)]:
        raise ValueError(
            f"missing {count(len(missing), 'column')} that the model needs: {listing(missing)}"
        )


def _expected_marks(table: Table, schema: Schema) -> dict[str, str]:
    """Return the marks of training, less those that another separator puts in doubt."""
    marks = schema.decimals or {}
    if table.separator == schema.separator:
        return marks
    return {name: mark for name, mark in marks.items() if mark == "," != table.separator}


def _report_marks(table: Table, schema: Schema, report: Report) -> None:
    if schema.decimals is None or table.source.decimal:
        return
    marks = {name: mark or "." for name, mark in table.marks.items()}
    if changed := [name for name in marks if marks[name] != schema.decimals.get(name, ".")]:
        report(
            f"read with decimal {_MARK_NAMES[marks[changed[0]]]}, unlike the training file: "
            f"{listing(changed)}; --decimal names the mark"
        )
