"""The target column: two labels or K classes as the user wrote them, or relevance grades."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.io.errors import Notify, listing, quote
from structperf.model import cells

MAX_CLASSES = 1000

_YES = frozenset({"yes", "y", "true", "t", "positive", "pos", "+"})
_NO = frozenset({"no", "n", "false", "f", "negative", "neg", "-"})
_NEGATION = r"(not?|non)[-_ ]?"


@dataclass(frozen=True)
class Labels:
    """The two labels of a classifier, in the training file's most common spelling."""

    negative: str
    positive: str

    def __post_init__(self) -> None:
        if cells.key(self.negative) == cells.key(self.positive):
            raise ValueError(f"the two labels are the same, {quote(self.positive)}")


@dataclass(frozen=True)
class Classes:
    """The names of K classes or, where a row may carry ``several``, of L labels."""

    names: list[str]
    several: bool = False


class TargetColumn:
    """A file's target column. ``lines`` gives the rows' line numbers where they are known."""

    def __init__(self, column: cells.Cells, name: str | None, lines: Array | None = None) -> None:
        self.name, self._column, self._lines = name, column, lines
        self._codes, self._keys = cells.keyed(column, _key)
        self._counts = np.bincount(self._codes)
        numeric = all(cells.plain_number(key) or cells.is_missing(key) for key in self._keys)
        for code, key in enumerate(self._keys):
            # "none" is a label when it is one of two.
            if not key or (cells.is_missing(key) and (numeric or len(self._keys) > 2)):
                written = f" ({quote(self._spelling(code))})" if key else ""
                raise self._error(code, f"the target is empty{written}; fill or remove the row")

    @property
    def n_labels(self) -> int:
        return len(self._keys)

    def choose_labels(self, pos_label: str | None, report: Notify, advice: str = "") -> Labels:
        """Return the two labels, and report which is positive. ``advice`` is for a third."""
        self._check_two(advice)
        if pos_label is None:
            code, reason = self._usual_positive()
            reason = f", {reason}; --pos-label changes that"
        elif _key(pos_label) in self._keys:
            code, reason = self._keys.index(_key(pos_label)), ""
        else:
            raise ValueError(
                f"--pos-label {quote(pos_label)} is not one of the labels, "
                f"{listing(map(self._spelling, range(2)))}"
            )
        labels = Labels(self._spelling(1 - code), self._spelling(code))
        share = f"{self._counts[code]} of {self._codes.size} rows"
        report(f"positive label: {quote(labels.positive)} ({share}){reason}")
        return labels

    def positives(self, labels: Labels) -> Bools:
        """Return which rows have the positive label; a third label is an error."""
        known = [_key(labels.negative), _key(labels.positive)]
        for code, key in enumerate(self._keys):
            if key not in known:
                raise self._error(
                    code,
                    f"the label {quote(self._spelling(code))} is neither "
                    f"{quote(labels.negative)} nor {quote(labels.positive)}",
                )
        return np.array([key == known[1] for key in self._keys])[self._codes]

    def choose_classes(self, report: Notify) -> Classes:
        """Return the classes in order: as numbers if all are, and else by the alphabet."""
        if self.n_labels > MAX_CLASSES:
            raise ValueError(
                f"the target has {self.n_labels} classes, over the limit of {MAX_CLASSES}; "
                "--target names another column"
            )
        if self.n_labels < 2:
            self._check_two()
        numbers = list(map(_number, self._keys))
        order = np.argsort(self._keys if None in numbers else np.array(numbers), kind="stable")
        classes = Classes(list(map(self._spelling, order)))
        report(f"{self.n_labels} classes, in this order: {listing(classes.names, 20)}")
        return classes

    def codes(self, classes: Classes, report: Notify) -> Indices:
        """Return each row's place among the classes. New classes come after them."""
        places = {_key(name): at for at, name in enumerate(classes.names)}
        if new := [self._spelling(at) for at, key in enumerate(self._keys) if key not in places]:
            report(f"not among the classes of training, and so never predicted: {listing(new)}")
        return np.array([places.setdefault(key, len(places)) for key in self._keys])[self._codes]

    def flags(self) -> Bools:
        """Return where the column, one of several targets, says yes."""
        for code, key in enumerate(self._keys):
            if key not in {"1", "0", "-1"} | _YES | _NO:
                cause = "each of several targets needs 0 and 1, or no and yes"
                raise self._error(code, f"found {quote(self._spelling(code))}, but {cause}")
        return np.array([key == "1" or key in _YES for key in self._keys])[self._codes]

    def are_whole_grades(self) -> bool:
        """Whether the labels are grades such as 0, 1 and 2, of which 0 is "not relevant"."""
        grades = [self._grade(key) for key in self._keys]
        return 0 in grades and all(grade is not None and grade.is_integer() for grade in grades)

    def numbers(self) -> Floats:
        values = np.array([_number(key) for key in self._keys], dtype=np.float64)
        if not np.isfinite(values).all():
            code = int(np.argmin(np.isfinite(values)))
            raise self._error(code, f"{quote(self._spelling(code))} is not a finite number")
        return values[self._codes]

    def are_two_grades(self) -> bool:
        """Whether the labels are 0 and a number above it."""
        grades = [self._grade(key) for key in self._keys]
        return len(grades) == 2 and 0 in grades and None not in grades

    def grades(self) -> Floats:
        """Return relevance grades, which are numbers from 0 up."""
        grades = [self._grade(key) for key in self._keys]
        if None in grades:
            code = grades.index(None)
            cause = f"{quote(self._spelling(code))} is not a relevance grade, a number from 0 up"
            raise self._error(code, cause)
        return np.array(grades, dtype=np.float64)[self._codes]

    @staticmethod
    def _grade(key: str) -> float | None:
        number = _number(key)
        return number if number is not None and 0 <= number < np.inf else None

    def _check_two(self, advice: str = "") -> None:
        where = "the target" if self.name is None else f"the target {quote(self.name)}"
        if self.n_labels == 1:
            raise ValueError(f"{where} has one label, {quote(self._spelling(0))}; two are needed")
        if self.n_labels > 2:
            order = np.argsort(-self._counts, kind="stable")
            names = listing(map(self._spelling, order[:4]))
            advice += "" if self.name is None else "; --target names another column"
            raise self._error(
                order[2],
                f"{quote(self._spelling(order[2]))} is a third label: {where} must have two, "
                f"but has {self.n_labels} ({names}{', ...' * (self.n_labels > 4)}){advice}",
            )

    def _usual_positive(self) -> tuple[int, str]:
        first, second = map(_number, self._keys)
        if first is not None and second is not None:
            return int(second > first), "the higher number"
        for code, (key, other) in enumerate([self._keys, self._keys[::-1]]):
            negated = re.fullmatch(_NEGATION + re.escape(key), other)
            if (key in _YES and other in _NO) or negated:
                return code, "the affirmative one"
        if self._counts[0] != self._counts[1]:
            return int(np.argmin(self._counts)), "the rarer one"
        return int(self._keys[1] > self._keys[0]), "the later in the alphabet"

    def _spelling(self, code: int) -> str:
        codes, texts = cells.distinct(self._column[self._codes == code])
        return texts[int(np.argmax(np.bincount(codes)))]

    def _error(self, code: int, cause: str) -> ValueError:
        row = int(np.argmax(self._codes == code))
        place = f"data row {row + 1}" if self._lines is None else f"line {self._lines[row]}"
        column = "" if self.name is None else f", column {quote(self.name)}"
        return ValueError(f"{place}{column}: {cause}")


def _key(text: str) -> str:
    """As for a category, but NumPy's 1.000000e+00 is the label 1 too."""
    exponent = re.fullmatch(r"[+-]?\d\.\d+[eE][+-]\d{1,3}", text.strip(), re.ASCII)
    return cells.key(format(Decimal(text), "f") if exponent else text)


def _number(key: str) -> float | None:
    number = cells.plain_number(key) or cells.plain_number(key, ",")
    return None if number is None else float(number)
