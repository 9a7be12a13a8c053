"""From a file's columns to the matrix that a model sees.

What is fitted is a plain description: fills, means, scales and categories. It treats each row
alone, so a large table can be passed one chunk at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from structperf._typing import Matrix
from structperf.io.errors import Report, count, listing, quote, silent
from structperf.io.tables.cells import Column, ColumnIndex
from structperf.io.tables.columns import FAR, FEW, NumberColumn, Tally, TextColumn, choose_column
from structperf.io.tables.svmlight import MAX_FEATURE_INDEX

Tallies: TypeAlias = dict[str, Tally]

# Dense features are quicker to train on. They are used for up to this many one-hot columns, if they
# are small or take at most a few times the memory of the table.
_MAX_DENSE_CATEGORIES, _SMALL_CELLS, _MAX_GROWTH = 200, 1 << 22, 2


@dataclass(frozen=True)
class TablePreprocessing:
    """The features of a table: those of ``numbers`` in order, then those of ``texts``."""

    numbers: list[NumberColumn]
    texts: list[TextColumn]

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.numbers] + [column.name for column in self.texts]

    @property
    def feature_names(self) -> list[str]:
        coded = [f"{text.name}={category}" for text in self.texts for category in text.categories]
        return [column.name for column in self.numbers] + coded

    def is_dense(self, n_rows: int) -> bool:
        """Whether the features of so many rows are best held in a dense array."""
        n_coded = sum(len(text.categories) for text in self.texts)
        width = len(self.numbers) + n_coded
        small = n_rows * width <= _SMALL_CELLS or width <= _MAX_GROWTH * len(self.columns)
        return n_coded <= _MAX_DENSE_CATEGORIES and small

    def transform(
        self, frame: pd.DataFrame, report: Report = silent, dense: bool | None = None
    ) -> Matrix:
        """Return the features of a frame, whose columns are matched by name."""
        tallies: Tallies = {}
        columns = self.select(frame)
        features = self.features(
            columns, tallies, self.is_dense(len(frame)) if dense is None else dense
        )
        self.report(tallies, report)
        return features

    def select(self, frame: pd.DataFrame) -> dict[str, Column]:
        """Return the columns in use, under their names in training."""
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(
                f"this model needs a pandas DataFrame with the columns {listing(self.columns)}, "
                f"got {type(frame).__name__}"
            )
        index, columns = ColumnIndex(frame.columns), [column for _, column in frame.items()]
        return {name: columns[index.find(name)] for name in self.columns}

    def features(
        self, columns: Mapping[str, Column], tallies: Tallies, dense: bool = False
    ) -> Matrix:
        """Transform one chunk, and add to the ``tallies`` what :meth:`report` tells of."""
        n_rows, width = len(next(iter(columns.values()))), len(self.numbers)
        # Each column of the table gives each row one entry, which is 0 for an unseen category.
        values = np.empty((width + len(self.texts), n_rows))
        places = np.empty((len(self.texts), n_rows), np.int32)
        for at, number in enumerate(self.numbers):
            tally = tallies.setdefault(number.name, Tally())
            values[at] = number.transform(columns[number.name], tally)
        for at, text in enumerate(self.texts):
            found = text.transform(columns[text.name], tallies.setdefault(text.name, Tally()))
            values[len(self.numbers) + at], places[at] = found >= 0, width + np.maximum(found, 0)
            width += len(text.categories)
        values = np.ascontiguousarray(values.T)
        if dense and not self.texts:
            return values
        indices = np.empty(values.shape, np.int32)
        indices[:, : len(self.numbers)] = np.arange(len(self.numbers))
        indices[:, len(self.numbers) :] = places.T
        starts = np.arange(n_rows + 1) * values.shape[1]
        X = sparse.csr_matrix((values.ravel(), indices.ravel(), starts), shape=(n_rows, width))
        return X.toarray() if dense else X

    def report(self, tallies: Tallies, report: Report) -> None:
        columns: list[NumberColumn | TextColumn] = [*self.numbers, *self.texts]
        for column in columns:
            for remark in column.remarks(tallies[column.name]):
                report(f"column {quote(column.name)}: {remark}")


@dataclass(frozen=True)
class SparsePreprocessing:
    """The features that occur in an SVM-light training file, each divided by its scale.

    ``indices`` are as written in the file; they lie in ``range(index_base, index_base + width)``.
    ``limits`` are the largest absolute values in training, which serve only to warn.
    """

    index_base: int
    width: int
    indices: np.ndarray
    scales: np.ndarray
    limits: np.ndarray | None = None

    def __post_init__(self) -> None:
        end = self.index_base + self.width
        if self.index_base not in (0, 1) or not 0 < end <= MAX_FEATURE_INDEX + 1:
            raise ValueError("the index base must be 0 or 1, and the width within the limit")
        if self.indices.dtype.kind != "i" or self.indices.ndim != 1 or self.indices.size == 0:
            raise ValueError("the feature indices must be a list of integers")
        if self.indices.min() < self.index_base or self.indices.max() >= end:
            raise ValueError("the feature indices must lie within the width")
        if self.scales.dtype.kind != "f" or self.scales.shape != self.indices.shape:
            raise ValueError("there must be one scale for each feature")
        if not np.all(np.isfinite(self.scales) & (self.scales > 0)):
            raise ValueError("the scales must be finite and above 0")
        if self.limits is not None and (self.limits + self.scales).shape != self.limits.shape:
            raise ValueError("there must be one limit for each feature")

    @property
    def feature_names(self) -> list[str]:
        return [str(index) for index in self.indices]

    def transform(self, X: Matrix, report: Report = silent) -> sparse.csr_matrix:
        """Return the features of a matrix whose column j is the feature written as j."""
        tallies: Tallies = {}
        features = self.features(X, tallies)
        self.report(tallies, report)
        return features

    def features(self, X: Matrix, tallies: Tallies) -> sparse.csr_matrix:
        """Transform one chunk, and add to the ``tallies`` what :meth:`report` tells of."""
        X, end = sparse.csr_matrix(X, dtype=np.float64), self.index_base + self.width
        shape = (X.shape[0], max(end, X.shape[1]))
        kept = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=shape)[:, self.indices]
        tally = tallies.setdefault("", Tally())
        tally.n_unseen += np.count_nonzero(X.indices >= end)
        if self.limits is not None:
            far = kept.indices[np.abs(kept.data) / FAR > self.limits[kept.indices]]
            tally.n_far += far.size
            tally.examples = tally.examples or {str(at): None for at in self.indices[far[:1]]}
        kept.data /= self.scales[kept.indices]
        return kept

    def report(self, tallies: Tallies, report: Report) -> None:
        for tally in tallies.values():
            if tally.n_unseen:
                report(
                    f"ignored {count(tally.n_unseen, 'value')} of features above "
                    f"{self.index_base + self.width - 1}, the highest index in training"
                )
            if tally.n_far:
                report(
                    f"{count(tally.n_far, 'value')} far outside the training range, first of "
                    f"feature {next(iter(tally.examples))}; has the unit changed?"
                )


def fit_sparse(X: sparse.csr_matrix, scale: bool = True) -> SparsePreprocessing:
    """Describe a matrix whose column j is the feature written as j."""
    n_values = np.bincount(X.indices)
    indices = np.flatnonzero(n_values).astype(np.int64)
    if indices.size == 0:
        raise ValueError("no row has a feature")
    largest = np.zeros(n_values.size)
    np.maximum.at(largest, X.indices, np.abs(X.data))
    largest = largest[indices]
    # Values within [-1, 1] were normalised on purpose, as tf-idf weights are.
    as_is = not scale or 0.1 <= largest.max() <= 1
    scales = np.where(as_is | (largest == 0), 1.0, largest)
    # The few values of a rare feature do not show its range.
    limits = np.where((n_values[indices] > FEW) & (largest > 0), largest, largest.max())
    base = int(indices[0] > 0)
    return SparsePreprocessing(base, int(indices[-1]) + 1 - base, indices, scales, limits)


def fit_table(
    frame: pd.DataFrame, scale: bool = True, categorical: Collection[str] = ()
) -> TablePreprocessing:
    """Describe a frame that :func:`choose_features` returned, or some of its rows."""
    numbers, texts = [], []
    for name, column in frame.items():
        if column.dtype.kind == "f":
            numbers.append(NumberColumn.fit(name, column.to_numpy(), scale))
        else:
            texts.append(TextColumn.fit(name, column, name in categorical))
    return TablePreprocessing(numbers, texts)


def choose_features(
    columns: Iterable[tuple[str, Column]], categorical: Collection[str], report: Report
) -> pd.DataFrame:
    """Return the columns that can be learnt from: numbers as doubles, and text as categories."""
    chosen: dict[str, Column] = {}
    for name, column in columns:
        if (values := choose_column(name, column, name in categorical, report)) is not None:
            chosen[name] = values
    texts = [name for name, values in chosen.items() if isinstance(values, pd.Categorical)]
    report_choice(len(chosen), texts, report)
    return pd.DataFrame(chosen, copy=False)


def report_choice(n_chosen: int, texts: list[str], report: Report) -> None:
    """Refuse a table with no usable column, and name those that are taken as text."""
    if not n_chosen:
        raise ValueError("no column is left to learn from")
    if texts:
        report(f"one-hot coded as text: {listing(texts, 20)}")


def fit_preprocessing(
    X: Matrix, scale: bool = True, categorical: Collection[str] = ()
) -> TablePreprocessing | SparsePreprocessing:
    return fit_sparse(X, scale) if sparse.issparse(X) else fit_table(X, scale, categorical)
