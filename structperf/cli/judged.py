"""A file of true labels beside scores that any system made, for ``score`` and ``threshold``."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Bools, Floats
from structperf.cli import common, output
from structperf.data import cells
from structperf.data.dataset import open_table
from structperf.data.labels import Labels, Target
from structperf.data.roles import NUMBER_ROLES, role_values
from structperf.io.errors import CellError, quote


class JudgedRows:
    """The columns that the options name. Make and use it within ``in_file``."""

    def __init__(
        self, args: Namespace, numbers: Sequence[str], texts: Sequence[str | None]
    ) -> None:
        source, self._args = common.source_of(args), args
        if source.find_format() == "svmlight":
            raise ValueError("an SVM-light file has no column of scores; use CSV or Parquet")
        self._roles = {r: name for r, name in common.roles_of(args).items() if r in NUMBER_ROLES}
        numbers = [*numbers, *self._roles.values()]
        words = [args.target, *filter(None, texts)]
        with open_table(source, output.note) as table:
            self._names = {name: table.columns[table.index.find(name)] for name in numbers + words}
            as_text = {self._names[name] for name in words}
            try:
                self._columns = table.whole(list(dict.fromkeys(self._names.values())), as_text)
            except CellError as error:  # without the advice on features, of which there are none
                row, name, cause = error.args
                raise CellError(row, name, cause.partition(", or pass the column")[0]) from None
        self.target = self.labels_in(args.target)

    def labels_in(self, name: str) -> Target:
        return Target(self._column(name), self._names[name])

    def two_classes(self) -> tuple[Labels, Bools]:
        """Return the target's two labels, and which rows have the positive one."""
        labels = self.target.choose_labels(self._args.pos_label, output.note)
        return labels, self.target.positives(labels)

    def numbers(self, name: str) -> Floats:
        """Return a column with a number in every row."""
        values = cells.to_numbers(self._column(name), self._names[name])
        self.refuse(name, np.isnan(values), "the cell is empty; fill or remove the row")
        return values

    def texts(self, name: str) -> Array:
        """Return a column of ids, as they are written."""
        codes, texts = cells.distinct(self._column(name))
        values = np.array(texts, dtype=object)[codes]
        self.refuse(name, values == "", "the cell is empty; fill or remove the row")
        return values

    def categories(self, *names: str) -> list[Array]:
        """Return columns in which Yes = yes and 1 = 1.0: numbers if all are, else as is usual."""
        written = [self.texts(name) for name in names]
        spelling: dict[str, Any] = {}
        for text, _ in Counter(np.concatenate(written).tolist()).most_common():
            spelling.setdefault(cells.key(text), text)
        if all(key.lstrip("-").isdecimal() and len(key) < 19 for key in spelling):
            spelling = {key: int(key) for key in spelling}
        return [
            np.array([spelling[cells.key(text)] for text in texts], dtype=object)[codes]
            for codes, texts in map(pd.factorize, written)
        ]

    def keywords(self) -> dict[str, Floats]:
        """Return the weights and the money, as the keywords of ``metrics.score``."""
        return {
            role: role_values(role, self._column(name), self._names[name])
            for role, name in self._roles.items()
        }

    def refuse(self, name: str, wrong: Bools, cause: str) -> None:
        """Name the first wrong row of a column, if there is one."""
        if wrong.any():
            raise CellError(int(wrong.argmax()), self._names[name], cause)

    def _column(self, name: str) -> cells.Column:
        return self._columns[self._names[name]]


def shown(text: object) -> str:
    """Return a user's text for a table, with nothing in it that a terminal would act on."""
    return str(text) if str(text).isprintable() else quote(text)
