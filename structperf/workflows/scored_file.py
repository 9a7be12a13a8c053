"""A file of true labels beside scores that any system made, for ``score`` and ``threshold``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from structperf._typing import Array, Bools, Floats
from structperf.data.formats import open_table
from structperf.data.labels import Labels, TargetColumn
from structperf.data.roles import NUMBER_ROLES, role_values
from structperf.data.source import Source
from structperf.io.errors import CellError, Notify
from structperf.model import cells
from structperf.workflows.options import Roles

_EMPTY = "the cell is empty; fill or remove the row"


class ScoredFile:
    """The named columns of a file. Make and use it within ``in_file``."""

    def __init__(
        self,
        source: Source,
        target: str,
        roles: Roles,
        note: Notify,
        numbers: Sequence[str] = (),
        texts: Sequence[str] = (),
    ) -> None:
        if source.find_format() == "svmlight":
            raise ValueError("an SVM-light file has no column of scores; use CSV or Parquet")
        self._roles, self._note = roles, note
        texts = [target, *texts, *(n for role, n in roles.items() if role not in NUMBER_ROLES)]
        with open_table(source, note) as table:
            self._names = {n: table.name_of(n) for n in [*numbers, *texts, *roles.values()]}
            as_text = {self._names[name] for name in texts}
            try:
                self._columns = table.whole(list(dict.fromkeys(self._names.values())), as_text)
            except CellError as error:  # without the advice on features, of which there are none
                row, name, cause = error.args
                raise CellError(row, name, cause.partition(", or pass the column")[0]) from None
        self.target = TargetColumn(self.column(target), self._names[target])

    def column(self, name: str) -> cells.Cells:
        return self._columns[self._names[name]]

    def two_classes(self, pos_label: str | None) -> tuple[Labels, Bools]:
        """Return the target's two labels, and which rows have the positive one."""
        labels = self.target.choose_labels(pos_label, self._note)
        return labels, self.target.positives(labels)

    def numbers(self, name: str) -> Floats:
        """Return a column with a number in every row."""
        values = cells.to_numbers(self.column(name), self._names[name])
        self.refuse(name, np.isnan(values), _EMPTY)
        return values

    def ids(self, name: str) -> Array:
        """Return a column as it is written."""
        codes, texts = cells.distinct(self.column(name))
        values = np.array(texts, dtype=object)[codes]
        self.refuse(name, values == "", _EMPTY)
        return values

    def keywords(self) -> dict[str, Array]:
        """Return the values of each role, as the estimators and the metrics take them."""
        return {
            role: self.ids(name)
            if role == "qid"
            else role_values(role, self.column(name), self._names[name])
            for role, name in self._roles.items()
        }

    def refuse(self, name: str, wrong: Bools, cause: str) -> None:
        """Name the first wrong row of a column, if there is one."""
        if wrong.any():
            raise CellError(int(wrong.argmax()), self._names[name], cause)
