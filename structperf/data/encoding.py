"""From the columns of a table to the features of a linear model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.io.errors import CellError, count, quote
from structperf.model.categories import merge_key, plain
from structperf.model.columns import Columns
from structperf.model.schema import Field, Schema
from structperf.model.text import Vocabulary

# So many cells fit in the processor's cache.
_CELLS_AT_ONCE = 1 << 17
# Dense features are quicker to train on. They are used for up to this many one-hot columns, if they
# are small or take at most a few times the memory of the table.
_MAX_DENSE_CATEGORIES, _SMALL_CELLS, _MAX_GROWTH = 200, 1 << 22, 2


@dataclass(frozen=True)
class OneHot:
    """A 0/1 feature for a ``missing`` value, if asked for, then one for each of ``values``.

    These are categories, the 0 and 1 of a flag, or a number's special values. None stands for one
    that the model does not use, and whose feature is always 0.
    """

    place: int
    values: tuple[Any, ...]
    missing: bool = False

    def __len__(self) -> int:
        return self.missing + len(self.values)

    def locate(self, columns: Columns) -> Indices:
        """Return each row's feature, or −1 if it has none."""
        kept = {
            value: at for at, value in enumerate(self.values, self.missing) if value is not None
        }
        column, features = columns[self.place], [*kept.values(), -1, self.missing - 1]
        if columns.schema.fields[self.place].kind == "ignored":
            return np.full(columns.n_rows, -1)
        if isinstance(column, np.ndarray):
            return np.select(
                [*(column == x for x in kept), np.isnan(column)], np.delete(features, -2), -1
            )
        return np.array(features)[column.slots(kept)]

    def labels(self, field: Field) -> list[str]:
        """Return what each feature stands for: "" for missing, and "?" for what is forgotten."""

        def label(value: Any) -> str:
            value = bool(value) if field.kind == "flag" else plain(value)
            return str(merge_key(value, field.matching))

        return [""] * self.missing + ["?" if x is None else label(x) for x in self.values]


@dataclass(frozen=True, eq=False)
class Encoding:
    """The features of a table: its scaled numbers, then one-hot features, then tf-idf.

    The column at ``numbers[i]`` gives (x − mean[i]) / scale[i], where x is ``fill[i]`` in place of
    a missing or special value. Each row is treated alone. ``texts`` pairs places with vocabularies.
    """

    schema: Schema
    numbers: Indices
    fill: Floats
    mean: Floats
    scale: Floats
    one_hots: tuple[OneHot, ...] = ()
    texts: tuple[tuple[int, Vocabulary], ...] = ()

    def __post_init__(self) -> None:
        scaling = np.array([self.fill, self.mean, self.scale])
        if scaling.shape[1:] != self.numbers.shape:
            raise ValueError("each column of numbers needs a fill, a mean and a scale")
        if not (np.isfinite(scaling).all() and (self.scale > 0).all()):
            raise ValueError("each column of numbers needs finite numbers and a scale above 0")

    @classmethod
    def fit(cls, columns: Columns, scale: bool = True) -> Encoding:
        fields, numbers, one_hots, texts = columns.schema.fields, [], [], []
        for j, field in enumerate(fields):
            if field.kind in ("number", "date"):
                numbers.append(j)
                one_hots += [OneHot(j, field.special_values)] if field.special_values else []
            elif field.kind == "flag":
                flags = np.unique(columns[j])
                one_hots.append(
                    OneHot(j, tuple(flags[flags >= 0].tolist()), bool(np.isnan(flags[-1])))
                )
            elif field.kind == "category":
                one_hots.append(OneHot(j, field.categories, bool((columns[j].codes < 0).any())))
            elif field.kind == "text":
                texts.append((j, Vocabulary.fit(columns[j])))
        places, step = np.array(numbers, dtype=np.intp), 1 + _CELLS_AT_ONCE // columns.n_rows
        scaling = [
            _fit_scaling(_ordinary(columns, places[start : start + step]), scale)
            for start in range(0, places.size, step)
        ]
        fill, mean, deviation = np.hstack([np.empty((3, 0)), *scaling])
        return cls(columns.schema, places, fill, mean, deviation, tuple(one_hots), tuple(texts))

    @classmethod
    def joined(cls, parts: Sequence[Encoding]) -> Encoding:
        """Return the encoding of a table from those of its columns, fitted one by one."""
        fill, mean, scale = np.hstack([[part.fill, part.mean, part.scale] for part in parts])
        return cls(
            Schema([part.schema.fields[0] for part in parts], named=True),
            np.flatnonzero([part.numbers.size for part in parts]),
            fill,
            mean,
            scale,
            tuple(replace(x, place=j) for j, part in enumerate(parts) for x in part.one_hots),
            tuple((j, words) for j, part in enumerate(parts) for _, words in part.texts),
        )

    @property
    def places(self) -> Indices:
        """The place in the schema of each feature's column."""
        others = [np.full(len(one), one.place) for one in self.one_hots]
        others += [np.full(len(words.terms), place) for place, words in self.texts]
        return np.concatenate([self.numbers, *others])

    def feature_names(self, names: Sequence[str] | None = None) -> list[str]:
        """Return for each feature "column", "column=category" or "column:term"."""
        names = self.schema.names if names is None else names
        found = [names[j] for j in self.numbers]
        for one in self.one_hots:
            found += [f"{names[one.place]}={x}" for x in one.labels(self.schema.fields[one.place])]
        return found + [f"{names[j]}:{term}" for j, words in self.texts for term in words.terms]

    def is_dense(self, n_rows: int) -> bool:
        """Whether the features of so many rows are best held in a dense array."""
        width = self.places.size
        small = n_rows * width <= _SMALL_CELLS or width <= _MAX_GROWTH * len(self.schema)
        return not self.texts and width - self.numbers.size <= _MAX_DENSE_CATEGORIES and small

    def features(self, columns: Columns, dense: bool) -> Matrix:
        n_rows, n_numbers = columns.n_rows, self.numbers.size
        # Each of these columns gives each row one entry, which is 0 for an unseen category.
        one_hots = [one for one in self.one_hots if len(one)]
        values = np.empty((n_rows, n_numbers + len(one_hots)))
        step = max(1024, _CELLS_AT_ONCE // max(n_numbers, 1))
        for start in range(0, n_rows * bool(n_numbers), step):
            rows = slice(start, start + step)
            values[rows, :n_numbers] = self._scaled(columns.take(rows), start).T
        if dense and not one_hots and not self.texts:
            return values
        indices = np.tile(np.arange(values.shape[1], dtype=np.int32), (n_rows, 1))
        width = n_numbers
        for at, one in enumerate(one_hots, n_numbers):
            found = one.locate(columns)
            values[:, at], indices[:, at] = found >= 0, width + np.maximum(found, 0)
            width += len(one)
        starts = np.arange(n_rows + 1) * values.shape[1]
        X = sparse.csr_matrix((values.ravel(), indices.ravel(), starts), shape=(n_rows, width))
        if self.texts:
            words = [_tfidf(columns, j, vocabulary) for j, vocabulary in self.texts]
            X = sparse.hstack([X, *words], format="csr")
        return X.toarray() if dense else X

    @np.errstate(over="ignore")
    def _scaled(self, columns: Columns, start: int) -> Floats:
        block = _ordinary(columns, self.numbers, start)
        np.copyto(block, self.fill[:, None], where=np.isnan(block))
        block -= self.mean[:, None]
        block /= self.scale[:, None]
        _refuse_infinite(block, columns, self.numbers, start, "too large to be scaled")
        return block

    def remarks(self, columns: Columns) -> Iterator[str]:
        """Say what became of the empty cells of some rows."""
        for j, fill in zip(self.numbers.tolist(), self.fill, strict=True):
            if n_empty := int(np.count_nonzero(np.isnan(columns[j]))):
                done = f"filled {count(n_empty, 'empty cell')} with the training median, {fill:g}"
                yield f"column {quote(columns.names[j])}: {done}"
        for one in self.one_hots:
            if one.missing and (n_empty := int(np.count_nonzero(one.locate(columns) == 0))):
                done = f"took {count(n_empty, 'empty cell')} as a category of their own"
                yield f"column {quote(columns.names[one.place])}: {done}"

    def restricted(self, used: Bools) -> Encoding:
        """Forget the columns and categories of the features that are not ``used``.

        The features keep their places, and those that are used keep their values.
        """
        in_use = set(self.places[used].tolist())
        kept = np.isin(self.numbers, list(in_use))
        one_hots, start = [], self.numbers.size
        for one in self.one_hots:
            flags = used[start + one.missing : (start := start + len(one))]
            values = (x if keep else None for x, keep in zip(one.values, flags, strict=True))
            one_hots.append(replace(one, values=tuple(values)))
        needed = {one.place: [x for x in one.values if x is not None] for one in one_hots}
        return Encoding(
            self.schema.restricted(in_use, needed),
            self.numbers,
            np.where(kept, self.fill, 0.0),
            np.where(kept, self.mean, 0.0),
            np.where(kept, self.scale, 1.0),
            tuple(one_hots),
            tuple((j, words if j in in_use else _blank(words)) for j, words in self.texts),
        )


def _blank(words: Vocabulary) -> Vocabulary:
    return Vocabulary(("?",) * len(words.terms), np.ones(len(words.terms)))


def _tfidf(columns: Columns, j: int, words: Vocabulary) -> Matrix:
    if columns.schema.fields[j].kind == "ignored":
        return sparse.csr_matrix((columns.n_rows, len(words.terms)))
    return words.matrix(columns[j])


def _ordinary(columns: Columns, places: Indices, start: int = 0) -> Floats:
    """Return a copy of some columns as rows, with NaN for their special values."""
    block = np.array(columns.matrix(places).T, dtype=np.float64, order="C")
    _refuse_infinite(block, columns, places, start, "infinite, or too large for a double")
    for j, codes in columns.schema.special_values.items():
        for at in np.flatnonzero(places == j):
            block[at, np.isin(block[at], codes)] = np.nan
    return block


def _refuse_infinite(
    block: Floats, columns: Columns, places: Indices, start: int, how: str
) -> None:
    if np.isinf(block).any():
        row, at = np.argwhere(np.isinf(block).T)[0].tolist()
        raise CellError(start + row, columns.names[places[at]], f"the value is {how}")


def _fit_scaling(block: Floats, scale: bool) -> Floats:
    """Return the median, mean and standard deviation of each row, its gaps filled."""
    empty, ordered = np.isnan(block), np.sort(block, axis=1)
    last = np.maximum(block.shape[1] - 1 - np.count_nonzero(empty, axis=1), 0)
    places = np.column_stack([0 * last, last // 2, (last + 1) // 2, last])
    low, below, above, high = np.nan_to_num(np.take_along_axis(ordered, places, axis=1)).T
    # A power of two, which rounds nothing, keeps the squares of huge or tiny values in range.
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    median = (below / unit + above / unit) / 2
    mean, deviation = np.zeros(len(block)), np.ones(len(block))
    if scale:
        filled = np.divide(block, unit[:, None], out=ordered)
        np.copyto(filled, median[:, None], where=empty)
        mean = np.where(low == high, low, filled.mean(axis=1) * unit)
        deviation = filled.std(axis=1) * unit
        deviation = np.where(low == high, 1.0, np.where(deviation > 0, deviation, unit))
    return np.array([median * unit, mean, deviation])
