"""Rows that a schema has read: each column as doubles or as codes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.decisions.rules import is_sparse
from structperf.model.categories import Codes

if TYPE_CHECKING:
    from structperf.model.schema import Schema

__all__ = ["Codes", "ColumnValues", "Columns"]

ColumnValues: TypeAlias = Floats | Codes


class Columns(Sequence[ColumnValues]):
    """What :meth:`Schema.read` returns, indexed by the columns' places in the schema.

    Numbers, flags and dates (in seconds) are doubles, with NaN where missing. Categories and text
    are :class:`Codes`. A column that is ignored or was not asked for is missing in every row.
    """

    def __init__(
        self, schema: Schema, n_rows: int, values: dict[int, Any], numbers: Matrix = None
    ) -> None:
        self.schema, self.n_rows = schema, n_rows
        # Columns that are not among the values come from the matrix of numbers, if there is one.
        self._values, self._numbers = values, numbers

    @property
    def names(self) -> Sequence[str]:
        return self.schema.names

    @property
    def is_categorical(self) -> Bools:
        return self.schema.is_categorical

    @property
    def is_matrix(self) -> bool:
        """Whether the rows came as one matrix of numbers, which :meth:`matrix` does not copy."""
        return self._numbers is not None

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self._numbers)

    def __len__(self) -> int:
        return len(self.schema)

    def __getitem__(self, j: Any) -> Any:
        if (values := self._values.get(j)) is None:
            field = self.schema.fields[j]
            if field.is_coded:
                return Codes(np.full(self.n_rows, -1), np.empty(0, object), field.matching)
            if self._numbers is None or field.kind == "ignored":
                return np.full(self.n_rows, np.nan)
            values = self._by_column[:, j : j + 1]
            values = (values.toarray() if is_sparse(values) else values)[:, 0]
        if isinstance(values, Codes):
            return values
        return np.ascontiguousarray(values, dtype=np.float64)

    @cached_property
    def _by_column(self) -> Matrix:
        return self._numbers.tocsc() if is_sparse(self._numbers) else self._numbers

    def take(self, rows: Indices | slice) -> Columns:
        """Return the columns of some rows."""
        values = {j: column[rows] for j, column in self._values.items()}
        numbers = None if self._numbers is None else self._numbers[rows]
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        if getattr(rows, "dtype", None) == np.bool_:
            n_rows = int(np.count_nonzero(np.asarray(rows)))
        return Columns(self.schema, n_rows, values, numbers)

    def matrix(self, places: Sequence[int] | Indices | None = None) -> Matrix:
        """Return columns of numbers, by default all, as rows × places.

        A matrix that was given keeps its type, and is not copied if all of it is asked for.
        """
        if self._numbers is None:
            places = range(len(self)) if places is None else places
            block = np.empty((len(places), self.n_rows))
            for at, j in enumerate(places):
                block[at] = self._values.get(j, np.nan)
            return block.T
        if places is None or (len(places) == len(self) and np.all(np.diff(places) == 1)):
            return self._numbers
        return self._numbers[:, np.asarray(places, dtype=np.intp)]


def concatenate(parts: Sequence[Columns]) -> Columns:
    """Return the rows of several readings of one schema, in order."""
    first, values = parts[0], {}
    for j in first._values:
        columns = [part[j] for part in parts]
        values[j] = _joined(columns) if isinstance(columns[0], Codes) else np.concatenate(columns)
    numbers = [part._numbers for part in parts]
    if is_sparse(first._numbers):
        from scipy import sparse

        matrix = sparse.vstack(numbers, format="csr")
    else:
        matrix = np.concatenate(numbers) if first.is_matrix else None
    return Columns(first.schema, sum(part.n_rows for part in parts), values, matrix)


def _joined(parts: Sequence[Codes]) -> Codes:
    places: dict[Any, int] = {}
    codes = []
    for part in parts:
        own = [places.setdefault(value, len(places)) for value in part.distinct.tolist()]
        codes.append(np.array([*own, -1], dtype=np.intp)[part.codes])
    return Codes(np.concatenate(codes), np.array(list(places), dtype=object), parts[0].matching)
