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
from structperf.io.errors import CellError, quote
from structperf.io.tables import cells
from structperf.io.tables.dataset import open_table
from structperf.io.tables.labels import Labels, Target
from structperf.losses.base import Measure

# The options that name a column of numbers, with the keyword that each is passed as.
_ROW_OPTIONS = {"weight": "sample_weight", "amount": "amount", "cost": "cost"}


class JudgedRows:
    """The columns that the options name. Make and use it within ``in_file``."""

    def __init__(
        self, args: Namespace, numbers: Sequence[str], texts: Sequence[str | None]
    ) -> None:
        source, self._args = common.source_of(args), args
        if source.find_format() == "svmlight":
            raise ValueError("an SVM-light file has no column of scores; use CSV or Parquet")
        numbers = [*numbers, *filter(None, (getattr(args, option) for option in _ROW_OPTIONS))]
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
        found = {}
        for option, keyword in _ROW_OPTIONS.items():
            if name := getattr(self._args, option):
                values = found[keyword] = self.numbers(name)
                wrong = (values < 0) | np.isinf(values)
                self.refuse(name, wrong, f"the {option} must be a finite number from 0 up")
        return found

    def refuse(self, name: str, wrong: Bools, cause: str) -> None:
        """Name the first wrong row of a column, if there is one."""
        if wrong.any():
            raise CellError(int(wrong.argmax()), self._names[name], cause)

    def _column(self, name: str) -> cells.Column:
        return self._columns[self._names[name]]


def check_money(args: Namespace, measure: Measure) -> None:
    """Refuse, before the file is read, amounts that are missing or that nothing would read."""
    if measure.needs_amount and not args.amount:
        raise ValueError(f"{measure.name} needs each row's amount: name its column with --amount")
    if not measure.needs_amount and (args.amount or args.cost):
        raise ValueError(f"{measure.name} reads no --amount or --cost; value_at_k and profit do")


def shown(text: object) -> str:
    """Return a user's text for a table, with nothing in it that a terminal would act on."""
    return str(text) if str(text).isprintable() else quote(text)
