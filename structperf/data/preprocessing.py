"""From a file's columns to the matrix that a model sees.

What is fitted is a plain description: fills, means, scales and categories. It treats each row
alone, so a large table can be passed one chunk at a time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from structperf._typing import Floats, Matrix
from structperf.data.cells import Column, ColumnIndex, to_numbers
from structperf.data.columns import TextCoder, TextColumn, choose_column
from structperf.data.encoding import Encoding, OneHot
from structperf.data.numbers import NumberCoder, NumberColumn, fit_numbers
from structperf.data.sparse import SparsePreprocessing, fit_sparse
from structperf.io.errors import Report, from_row, listing, quote, silent
from structperf.model.profile import Profile
from structperf.model.schema import Field, Schema

# What a model file may name.
__all__ = ["FramePreprocessing", "NumberColumn", "SparsePreprocessing", "TablePreprocessing"]

# So many cells fit in the processor's cache.
_CELLS_AT_ONCE = 1 << 17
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

    def coder(self) -> TableCoder:
        return TableCoder(self)

    def transform(
        self, frame: Matrix, report: Report = silent, dense: bool | None = None
    ) -> Matrix:
        """Return the features of a frame or a dict of columns, which are matched by name."""
        columns, coder = self.select(frame), self.coder()
        features = coder.features(
            columns, self.is_dense(_n_rows(columns)) if dense is None else dense
        )
        coder.report(report)
        return features

    def select(self, frame: Matrix) -> dict[str, Column]:
        """Return the columns in use, under their names in training."""
        if not isinstance(frame, pd.DataFrame | dict):
            raise ValueError(
                f"this model needs a pandas DataFrame with the columns {listing(self.columns)}, "
                f"got {type(frame).__name__}"
            )
        index, columns = ColumnIndex(frame), [column for _, column in frame.items()]
        return {name: columns[index.find(name)] for name in self.columns}


@dataclass(frozen=True)
class FramePreprocessing(TablePreprocessing):
    """For a model that takes raw columns: a frame of those in ``order``, with NaN for gaps.

    Numbers are neither filled nor scaled. A cell of text becomes the name of its category.
    """

    order: list[str]

    @property
    def feature_names(self) -> list[str]:
        return self.order

    def coder(self) -> FrameCoder:
        return FrameCoder(self)


class TableCoder:
    """Transforms one chunk after another, and counts what is worth a remark."""

    _fills = True

    def __init__(self, description: TablePreprocessing) -> None:
        self._names = [column.name for column in description.numbers]
        self._numbers = NumberCoder(description.numbers)
        self._texts = list(map(TextCoder, description.texts))

    def features(self, columns: Mapping[str, Column], dense: bool = False) -> Matrix:
        n_rows, n_numbers = _n_rows(columns), len(self._names)
        places = [text.places(columns[text.column.name]) for text in self._texts]
        *firsts, width = accumulate([n_numbers, *(len(t.column.categories) for t in self._texts)])
        # Each column of the table gives each row one entry, which is 0 for an unseen category.
        values = np.empty((n_rows, n_numbers + len(places)))
        indices = np.empty(values.shape, np.int32)
        for rows, block in self._blocks(columns):
            with from_row(rows.start):
                values[rows, :n_numbers] = self._numbers.scale(block).T
            if places or not dense:
                indices[rows] = np.arange(values.shape[1])
            for at, (found, first) in enumerate(zip(places, firsts, strict=True), n_numbers):
                values[rows, at] = found[rows] >= 0
                indices[rows, at] = first + np.maximum(found[rows], 0)
        if dense and not places:
            return values
        starts = np.arange(n_rows + 1) * values.shape[1]
        X = sparse.csr_matrix((values.ravel(), indices.ravel(), starts), shape=(n_rows, width))
        return X.toarray() if dense else X

    def report(self, report: Report) -> None:
        texts = (text.remarks(self._fills) for text in self._texts)
        for name, remark in chain(self._numbers.remarks(self._fills), *texts):
            report(f"column {quote(name)}: {remark}")

    def _blocks(self, columns: Mapping[str, Column]) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of rows with a counted copy of their numbers."""
        numbers = [to_numbers(columns[name], name) for name in self._names]
        step = max(1024, _CELLS_AT_ONCE // len(columns))
        n_rows = _n_rows(columns)
        for start in range(0, n_rows, step):
            block = np.array([column[start : start + step] for column in numbers])
            block = block.reshape(len(numbers), min(step, n_rows - start))
            with from_row(start):
                self._numbers.count(block)
            yield slice(start, start + step), block


class FrameCoder(TableCoder):
    _fills = False

    def __init__(self, description: FramePreprocessing) -> None:
        super().__init__(description)
        self._order = description.order

    def features(self, columns: Mapping[str, Column], dense: bool = False) -> Matrix:
        raw: dict[str, Column] = {name: to_numbers(columns[name], name) for name in self._names}
        if raw:
            deque(self._blocks(raw), maxlen=0)
        for text in self._texts:
            raw[text.column.name] = text.values(columns[text.column.name])
        return pd.DataFrame({name: raw.get(name, np.nan) for name in self._order}, copy=False)


def as_raw(description: TablePreprocessing) -> FramePreprocessing:
    """Return the description for a model that takes the same columns as they are."""
    return FramePreprocessing(description.numbers, description.texts, description.columns)


def fit_table(
    frame: Matrix, scale: bool = True, categorical: Collection[str] = ()
) -> TablePreprocessing:
    """Describe the columns that :func:`choose_features` returned, or some of their rows."""
    numbers, texts = {}, []
    for name, column in frame.items():
        if column.dtype.kind == "f":
            numbers[name] = column
        else:
            texts.append(TextColumn.fit(name, column, name in categorical))
    names, described = list(numbers), []
    step = 1 + _CELLS_AT_ONCE // _n_rows(numbers) if numbers else 1
    for start in range(0, len(names), step):
        some = names[start : start + step]
        described += fit_numbers(some, np.array([numbers[name] for name in some]), scale)
    return TablePreprocessing(described, texts)


def _n_rows(columns: Mapping[str, Column]) -> int:
    return len(next(iter(columns.values())))


def choose_features(
    columns: Iterable[tuple[str, Column]], categorical: Collection[str], report: Report
) -> dict[str, Column]:
    """Return the columns that can be learnt from: numbers as doubles, and text as categories."""
    chosen: dict[str, Column] = {}
    for name, column in columns:
        if (values := choose_column(name, column, name in categorical, report)) is not None:
            chosen[name] = values
    texts = [name for name, values in chosen.items() if isinstance(values, pd.Categorical)]
    report_choice(len(chosen), texts, report)
    return chosen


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


def encoding_of(table: Any, names: list[str], named: bool = True) -> Any:
    """Return the encoding that a stored description stands for, over columns of these names."""
    if not hasattr(table, "numbers"):
        return table
    places, fields = {name: j for j, name in enumerate(names)}, {}
    for number in table.numbers:
        profile = None
        if number.low is not None:
            profile = Profile((1.0, 0.0), 0.0, (), number.low, number.high, number.size)
        fields[number.name] = Field(number.name, profile=profile)
    one_hots = []
    for text in table.texts:
        keys = tuple(filter(None, text.categories))
        matching: Any = "trimmed" if text.as_written else "folded"
        fields[text.name] = Field(text.name, "category", keys, matching=matching)
        one_hots.append(OneHot(places[text.name], keys, "" in text.categories))
    return Encoding(
        Schema([fields.get(name) or Field(name, "ignored") for name in names], named),
        np.array([places[number.name] for number in table.numbers], dtype=np.intp),
        *np.array([(x.fill, x.mean, x.scale) for x in table.numbers]).reshape(-1, 3).T,
        tuple(one_hots),
    )


def described(encoding: Any) -> Any:
    if not isinstance(encoding, Encoding):
        return encoding
    fields = encoding.schema.fields
    scaling = zip(encoding.numbers, encoding.fill, encoding.mean, encoding.scale, strict=True)
    return TablePreprocessing(
        [NumberColumn(fields[j].name, *map(float, rest)) for j, *rest in scaling],
        [
            TextColumn(field.name, one.labels(field), field.matching == "trimmed")
            for one in encoding.one_hots
            if (field := fields[one.place])
        ],
    )
