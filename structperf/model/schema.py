"""The columns that a model takes, and the one way in which any table is read by them."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from structperf._typing import Bools, Floats, Matrix
from structperf.decisions.rules import is_sparse
from structperf.io.errors import Notify, count, listing
from structperf.model.categories import Category
from structperf.model.cells import ColumnIndex
from structperf.model.columns import Columns
from structperf.model.fields import Field, NumberFields
from structperf.model.inference import infer_fields
from structperf.model.mismatch import Mismatches, Reference
from structperf.model.profile import Profile
from structperf.model.raw import RawTable

__all__ = ["Field", "Schema", "SchemaWarning"]

_PLAIN_NUMBERS = {
    float,
    int,
    bool,
    type(None),
    np.float64,
    np.float32,
    np.int64,
    np.int32,
    np.bool_,
}
# So many rows tell whether the numbers of a large table fit.
_ROWS_CHECKED = 2048


class SchemaWarning(UserWarning):
    """Columns are not what a model was trained on, or cannot be learnt from as they are."""


def warn(message: str) -> None:
    """Pass a remark on columns to a Python caller."""
    warnings.warn(message, SchemaWarning, stacklevel=4)


@dataclass(frozen=True)
class Schema:
    """A field for each column of the training rows, in order.

    If the columns were ``named``, those of a frame are matched by name. Otherwise they are called
    x0, x1 and so on, and matched by position, as those of an array always are.
    """

    fields: Sequence[Field]
    named: bool

    def __post_init__(self) -> None:
        if not isinstance(self.fields, NumberFields):
            object.__setattr__(self, "fields", tuple(self.fields))

    def __getstate__(self) -> dict[str, Any]:
        return {"fields": self.fields, "named": self.named}

    def __len__(self) -> int:
        return len(self.fields)

    @cached_property
    def names(self) -> list[str]:
        if isinstance(self.fields, NumberFields):
            return list(
                self.fields.names or map(f"{self.fields.prefix}{{}}".format, range(len(self)))
            )
        return [field.name for field in self.fields]

    @property
    def is_categorical(self) -> Bools:
        mask = np.zeros(len(self), dtype=bool)
        mask[[j for j in self._coded if self.fields[j].kind == "category"]] = True
        return mask

    @cached_property
    def special_values(self) -> dict[int, tuple[float, ...]]:
        """The special values by place, for the columns that have any."""
        fields = () if isinstance(self.fields, NumberFields) else self.fields
        return {j: field.special_values for j, field in enumerate(fields) if field.special_values}

    @classmethod
    def numeric(cls, width: int, names: Iterable[str] | None = None) -> Schema:
        """Return the schema of a matrix of numbers about which nothing else is known."""
        return cls(NumberFields(width, None if names is None else tuple(names)), names is not None)

    @classmethod
    def infer(
        cls,
        X: Matrix,
        *,
        categorical: Any = None,
        text: Any = (),
        special_values: Any = None,
        weight: Floats | None = None,
        ignore: Any = (),
        report: Notify = warn,
    ) -> Schema:
        """Describe training rows. Identifiers and empty columns are ignored, and reported.

        Parameters
        ----------
        categorical, text, ignore : list of names, of places or of booleans
            The columns to take as categories whatever they hold, as free text, or not at all.
        special_values : list or dict
            Numbers that are codes: for all columns of numbers, or a list for each column.
        weight : ndarray, optional
            Rows of weight 0 are not looked at.
        """
        table = RawTable(X)
        fields = infer_fields(table, categorical, text, ignore, special_values, weight, report)
        return cls(fields, table.names is not None)

    def read(self, X: Matrix, used: Iterable[int] | None = None, check: bool = True) -> Columns:
        """Read an array, a sparse matrix, a frame or a dict of columns.

        Only the columns at the places ``used`` are needed; by default, all that are not ignored.
        With ``check``, one warning names the columns that do not look like those of training.
        """
        if len(self) == 1 and self.fields[0].kind == "text" and _is_flat(X):
            X = {0: X}
        table = RawTable(X)
        by_name = self.named and table.names is not None and table.names != self.names
        if not by_name and table.width != len(self):
            raise ValueError(
                f"X has {table.width} features, but Model is expecting {len(self)} features as "
                "input" + f": {listing(self.names)}" * self.named
            )
        if table.numbers is not None:
            coded = self._coded if used is None or not self._coded else self._coded & set(used)
            values = {j: self.fields[j].read(table.column(j)) for j in coded}
            columns = Columns(self, table.n_rows, values, table.numbers)
        else:
            places = self.needed(used)
            found = self.locate(table.names or (), places) if by_name else places
            columns = Columns(self, table.n_rows, self._values(table, places, found))
        if check and self.reference.places and not is_sparse(table.numbers):
            mismatches = Mismatches(self, used)
            mismatches.add(columns, _ROWS_CHECKED)
            if message := mismatches.message():
                warn(message)
        return columns

    def needed(self, used: Iterable[int] | None = None) -> list[int]:
        """Return those of some places, by default of all, whose columns are not ignored."""
        places = range(len(self)) if used is None else map(int, used)
        return [j for j in places if self.fields[j].kind != "ignored"]

    def locate(self, names: Sequence[str], places: Iterable[int]) -> list[int]:
        """Return where among a table's ``names`` the columns at these places are.

        A name that is not there as written may differ in letter case and spacing.
        """
        index, wanted = ColumnIndex(names), [self.names[j] for j in places]

        def is_there(name: str) -> bool:
            found = [names[at] for at in index.matches(name)]
            return name in found or any(other not in self.names for other in found)

        if missing := [name for name in wanted if not is_there(name)]:
            raise ValueError(
                f"missing {count(len(missing), 'column')} that the model needs: {listing(missing)}"
            )
        return list(map(index.find, wanted))

    def restricted(
        self, used: Collection[int], categories: Mapping[int, Iterable[Category]] | None = None
    ) -> Schema:
        """Forget all but the names of the columns that are not ``used``.

        A column in ``categories`` keeps only those of its categories, and the common ones.
        """
        if isinstance(self.fields, NumberFields):
            return self
        kept, fields = set(used), list(self.fields)
        for j, field in enumerate(fields):
            if j not in kept:
                fields[j] = Field(field.name, "ignored")
            elif categories and j in categories and field.kind == "category":
                fields[j] = field.with_categories(categories[j])
        return Schema(fields, self.named)

    def with_profiles(self, profiles: Mapping[int, Profile]) -> Schema:
        """Return the schema in which the columns at these places have these profiles."""
        if not profiles:
            return self
        if isinstance(self.fields, NumberFields):
            found = tuple(profiles.get(j, field.profile) for j, field in enumerate(self.fields))
            return Schema(replace(self.fields, profiles=found), self.named)
        fields = [replace(f, profile=profiles.get(j, f.profile)) for j, f in enumerate(self.fields)]
        return Schema(fields, self.named)

    @property
    def profiled(self) -> list[int]:
        """The places of the columns that have a profile."""
        if isinstance(self.fields, NumberFields):
            return [j for j, profile in enumerate(self.fields.profiles or ()) if profile]
        return self.reference.places

    @cached_property
    def reference(self) -> Reference:
        """What new rows are checked against."""
        return Reference(() if isinstance(self.fields, NumberFields) else self.fields)

    @cached_property
    def _coded(self) -> frozenset[int]:
        if isinstance(self.fields, NumberFields):
            return frozenset()
        return frozenset(j for j, field in enumerate(self.fields) if field.is_coded)

    def _values(self, table: RawTable, places: list[int], found: list[int]) -> dict[int, Any]:
        values, boxed = {}, table.boxed(found)
        if boxed is not None:
            rows = boxed.T.tolist()
            plain = [
                at
                for at, j in enumerate(places)
                if j not in self._coded and _PLAIN_NUMBERS.issuperset(map(type, rows[at]))
            ]
            block = np.array([rows[at] for at in plain], dtype=np.float64)
            values = {places[at]: column for at, column in zip(plain, block, strict=True)}
        for at, j in enumerate(places):
            if j not in values:
                raw = table.column(found[at]) if boxed is None else boxed[:, at]
                # Converted when asked for, so that a large table is never held twice.
                is_plain = isinstance(raw, np.ndarray) and raw.dtype.kind in "biuf"
                values[j] = raw if is_plain and j not in self._coded else self.fields[j].read(raw)
        return values


def _is_flat(X: Matrix) -> bool:
    """Whether X is a list of documents, and not a table."""
    if isinstance(X, list | tuple):
        return not any(isinstance(row, list | tuple | np.ndarray) for row in X[:1])
    return len(getattr(X, "shape", ())) == 1
