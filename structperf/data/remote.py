"""Parquet files that Dask's workers read and preprocess, to the same result as one file."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from structperf._typing import Matrix
from structperf.data.columns import TextColumn, choose_column
from structperf.data.numbers import NumberColumn
from structperf.data.parquet import ParquetTable, open_parquet
from structperf.data.preprocessing import TablePreprocessing, fit_table, report_choice
from structperf.data.source import Source
from structperf.data.table import Table
from structperf.io.errors import Report, in_file


@dataclass(frozen=True)
class RemoteTable:
    """The feature columns of Parquet files that every worker finds at the same path."""

    source: Source
    names: list[str]
    as_text: set[str]
    sizes: dict[str, int]  # the rows of each file
    marks: dict[str, str]  # the decimal marks, once the preprocessing is fitted

    @classmethod
    def of(
        cls, table: Table, names: list[str], as_text: set[str], marks: dict[str, str]
    ) -> RemoteTable:
        assert isinstance(table, ParquetTable)
        source = replace(table.source, path=os.path.abspath(table.source.path))
        return cls(source, names, as_text, table.sizes, marks)

    def fit_preprocessing(self, scale: bool, report: Report) -> TablePreprocessing:
        """Describe the table with one task a column, which reads that column of all the files."""
        tasks = [
            dask.delayed(_fit_column)(self.source, name, name in self.as_text, scale)
            for name in self.names
        ]
        columns = []
        for column, marks, remarks in dask.compute(*tasks):
            self.marks.update({name: mark for name, mark in marks.items() if mark})
            columns += [] if column is None else [column]
            for remark in remarks:
                report(remark)
        texts = [column for column in columns if isinstance(column, TextColumn)]
        report_choice(len(columns), [text.name for text in texts], report)
        return TablePreprocessing([c for c in columns if isinstance(c, NumberColumn)], texts)

    def transform(self, preprocessing: TablePreprocessing) -> Any:
        """Return the features as a Dask array with one chunk a file."""
        dense = preprocessing.is_dense(sum(self.sizes.values()))
        width = len(preprocessing.feature_names)
        described = dask.delayed(preprocessing, traverse=False)
        chunks = [
            da.from_delayed(
                dask.delayed(_features)(self.source, path, described, self.marks, dense),
                (size, width),
                meta=np.empty((0, 0)),
            )
            for path, size in self.sizes.items()
        ]
        return da.concatenate(chunks)


def _fit_column(
    source: Source, name: str, as_text: bool, scale: bool
) -> tuple[NumberColumn | TextColumn | None, dict[str, str | None], list[str]]:
    """Return a column's description, its decimal mark if it is text, and the remarks on it."""
    remarks: list[str] = []
    categorical = [name] * as_text
    with open_parquet(source) as table:
        values = choose_column(
            name, table.whole([name], categorical)[name], as_text, remarks.append
        )
    if values is None:
        return None, {}, remarks
    frame = {name: values}
    described = fit_table(frame, scale, categorical)
    described.transform(frame, remarks.append)  # for its remarks on the whole column
    return (described.numbers or described.texts)[0], table.marks, remarks


def _features(
    source: Source, path: str, preprocessing: TablePreprocessing, marks: dict[str, str], dense: bool
) -> Matrix:
    numbers = [column.name for column in preprocessing.numbers]
    texts = [column.name for column in preprocessing.texts]
    with in_file(path), open_parquet(source, only=path) as table:
        parts = [
            preprocessing.coder().features(doubles | written, dense)
            for doubles, written in table.chunks(numbers, texts, marks)
        ]
    return np.vstack(parts) if dense else sparse.vstack(parts, format="csr")
