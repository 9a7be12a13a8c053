"""Parquet files that Dask's workers read and preprocess, to the same result as one file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse

from structperf._typing import Matrix
from structperf.data.encoding import Encoding
from structperf.data.parquet import ParquetTable, open_parquet
from structperf.data.source import Source
from structperf.data.table import Table
from structperf.data.training import Typing, as_frame, check_any
from structperf.io.errors import Notify, in_file
from structperf.model.columns import Columns
from structperf.model.schema import Schema


@dataclass(frozen=True)
class RemoteTable:
    """The feature columns of Parquet files that every worker finds at the same path."""

    source: Source
    names: list[str]
    typing: Typing
    sizes: dict[str, int]  # the rows of each file
    marks: dict[str, str]  # the decimal marks, once the encoding is fitted

    @classmethod
    def of(
        cls, table: Table, names: list[str], typing: Typing, marks: dict[str, str]
    ) -> RemoteTable:
        assert isinstance(table, ParquetTable)
        source = replace(table.source, path=os.path.abspath(table.source.path))
        return cls(source, names, typing, table.sizes, marks)

    @property
    def n_rows(self) -> int:
        return sum(self.sizes.values())

    def fit_encoding(self, scale: bool, report: Notify, fills: bool = True) -> Encoding:
        """Describe the table with one task a column, which reads that column of all the files.

        Without ``fills``, nothing is said of empty cells, for a method that takes them as they are.
        """
        fit = dask.delayed(_fit_column)
        typing = dask.delayed(self.typing, traverse=False)
        parts = []
        for part, marks, remarks in dask.compute(
            *(fit(self.source, name, typing, scale, fills) for name in self.names)
        ):
            self.marks.update({name: mark for name, mark in marks.items() if mark})
            parts += [] if part is None else [part]
            for remark in remarks:
                report(remark)
        check_any(parts)
        return Encoding.joined(parts)

    def frame(self, schema: Schema) -> Any:
        """Return the columns of an encoding's schema as a Dask frame with one partition a file."""
        import dask.dataframe as dd

        read, shared = dask.delayed(_frame), dask.delayed(schema, traverse=False)
        parts = [read(self.source, path, shared, self.marks) for path in self.sizes]
        return dd.from_delayed(parts, _with_categories(Columns(schema, 0, {})))

    def transform(self, encoding: Encoding) -> Any:
        """Return the features as a Dask array with one chunk a file."""
        dense, shared = encoding.is_dense(self.n_rows), dask.delayed(encoding, traverse=False)
        chunks = [
            da.from_delayed(
                dask.delayed(_features)(self.source, path, shared, self.marks, dense),
                (size, encoding.places.size),
                meta=np.empty((0, 0)),
            )
            for path, size in self.sizes.items()
        ]
        return da.concatenate(chunks)


def _fit_column(
    source: Source, name: str, typing: Typing, scale: bool, fills: bool
) -> tuple[Encoding | None, dict[str, str | None], list[str]]:
    """Return a column's encoding, its decimal mark if it is text, and the remarks on it."""
    remarks: list[str] = []
    with open_parquet(source) as table:
        raw = table.whole([name], {*typing.categorical, *typing.text})
    if not len(columns := typing.read(raw, None, remarks.append)):
        return None, {}, remarks
    encoding = Encoding.fit(columns, scale)
    return encoding, table.marks, [*remarks, *(encoding.remarks(columns) if fills else ())]


def _features(
    source: Source, path: str, encoding: Encoding, marks: dict[str, str], dense: bool
) -> Matrix:
    parts = [encoding.features(c, dense) for c in _read(source, path, encoding.schema, marks)]
    return np.vstack(parts) if dense else sparse.vstack(parts, format="csr")


def _frame(source: Source, path: str, schema: Schema, marks: dict[str, str]) -> pd.DataFrame:
    return pd.concat(map(_with_categories, _read(source, path, schema, marks)), ignore_index=True)


def _with_categories(columns: Columns) -> pd.DataFrame:
    """Return a frame in which a column has all its categories, as in every other partition."""
    frame = as_frame(columns)
    for field in (field for field in columns.schema.fields if field.kind == "category"):
        frame[field.name] = frame[field.name].cat.set_categories(pd.Index(field.categories, object))
    return frame


def _read(source: Source, path: str, schema: Schema, marks: dict[str, str]) -> Iterator[Columns]:
    numbers = [field.name for field in schema.fields if field.kind == "number"]
    texts = [field.name for field in schema.fields if field.kind != "number"]
    with in_file(path), open_parquet(source, only=path) as table:
        for doubles, written in table.chunks(numbers, texts, marks):
            yield schema.read(doubles | written, check=False)
