"""The columns that are not features: targets, queries, weights, money, groups and time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from structperf._typing import Array, Floats, Matrix
from structperf.data.labels import Classes, TargetColumn
from structperf.io.errors import CellError, Notify, listing, quote
from structperf.model import cells
from structperf.model.cells import Cells

# The estimators' keywords that take a number for each row, and what a message calls that.
NUMBER_ROLES = {"sample_weight": "weight", "amount": "amount", "cost": "cost"}
GROUP, SUBJECT, TIME = "sensitive_features", "groups", "time"
NOUNS = NUMBER_ROLES | {GROUP: "group", SUBJECT: "subject", TIME: "time"}


@dataclass(frozen=True)
class RawTargets:
    """The target columns of a table or, with their ``lines``, the labels of an SVM-light file."""

    columns: Mapping[str, Cells]
    lines: Array | None = None

    @property
    def has_several(self) -> bool:
        """Whether a row may have no label, or more than one."""
        if self.lines is None:
            return len(self.columns) > 1
        return any(not text or "," in text for text in cells.distinct(self._first)[1])

    def single(self) -> TargetColumn:
        """Return the one label of each row."""
        if self.lines is None:
            if self.has_several:
                raise ValueError("several targets need a --loss of labels, such as f1_macro")
            return TargetColumn(self._first, next(iter(self.columns)))
        codes, texts = cells.distinct(self._first)
        for code, text in enumerate(texts):
            if not text or "," in text:
                raise ValueError(
                    f"line {self.lines[np.argmax(codes == code)]}: this is a multi-label SVM-light "
                    f"file, with {f'the labels {quote(text)}' if text else 'no label'} on this "
                    "line; it needs a --loss of labels, such as f1_macro"
                )
        return TargetColumn(self._first, None, self.lines)

    def choose_labels(self) -> Classes:
        if self.lines is None:
            return Classes(list(self.columns), several=True)
        names = {name for names in self._sets()[1] for name in names}
        if len(names) < 2:
            raise ValueError(f"a multi-label file needs two labels or more, but has {len(names)}")
        return Classes(sorted(names, key=float), several=True)

    def indicator(self, labels: Classes, report: Notify) -> Matrix:
        """Return which of the labels each row carries, as a CSR array."""
        from scipy import sparse  # slow to import, and not needed to score a table

        if self.lines is None:
            if len(self.columns) != len(labels.names):
                raise ValueError(f"give --target once for each of the {len(labels.names)} labels")
            flags = [TargetColumn(column, name).flags() for name, column in self.columns.items()]
            return sparse.csr_array(np.column_stack(flags), dtype=np.int8)
        codes, sets = self._sets()
        places = {name: at for at, name in enumerate(labels.names)}
        if new := {name for names in sets for name in names} - places.keys():
            report(f"left out the labels that training did not have: {listing(sorted(new))}")
        known = [sorted(places[name] for name in names - new) for names in sets]
        indices = np.array([at for some in known for at in some], np.int32)
        table = np.ones(indices.size, np.int8), indices, np.cumsum([0, *map(len, known)])
        return sparse.csr_array(table, shape=(len(sets), len(places)))[codes]

    @property
    def _first(self) -> Cells:
        return next(iter(self.columns.values()))

    def _sets(self) -> tuple[Array, list[set[str]]]:
        codes, texts = cells.distinct(self._first)
        return codes, [{cells.key(name) for name in text.split(",") if name} for text in texts]


def query_codes(column: Cells, name: str) -> Array:
    codes, texts = cells.keyed(column, str)
    if "" in texts:
        raise CellError(int(np.argmax(codes == texts.index(""))), name, "the qid is empty")
    return codes


def role_values(role: str, column: Cells, name: str, decimal: str | None = ".") -> Array:
    """Return a column as the estimators take it under the keyword ``role``."""
    if role in NUMBER_ROLES:
        return _from_zero_up(cells.to_numbers(column, name, decimal), name, NUMBER_ROLES[role])
    if role == TIME:
        seconds = cells.finite(cells.to_seconds(column, name), name)
        if np.isnan(seconds).any():
            raise CellError(int(np.isnan(seconds).argmax()), name, "the time is empty")
        return seconds
    codes, texts = cells.distinct(column)
    if "" in texts:
        row = int(np.argmax(codes == texts.index("")))
        raise CellError(row, name, f"the {NOUNS[role]} is empty")
    spelling: dict[str, str] = {}
    return np.array([spelling.setdefault(cells.key(text), text) for text in texts], object)[codes]


def _from_zero_up(values: Floats, name: str, noun: str) -> Floats:
    wrong = ~(np.isfinite(values) & (values >= 0))
    if wrong.any():
        row = int(wrong.argmax())
        found = "empty" if np.isnan(values[row]) else f"{values[row]:g}"
        raise CellError(row, name, f"the {noun} is {found}, but must be a finite number from 0 up")
    return values
