"""What one cell means: a number, nothing, or a word whose letter case does not matter."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices
from structperf.io.errors import CellError, listing, quote

Column: TypeAlias = Any  # a NumPy array, or a pandas array or series

# These stand for an empty cell among numbers. Among words, "none" and "NA" are words.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"})

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,9})?|inf|infinity)", re.ASCII | re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '’\u00a0\u202f]\d{3})+(\.\d*)?", re.ASCII)
_DECORATED = re.compile(r"[-+(]?[$€£¥]?\s?-?\d[\d.,'\s]*[%$€£¥]?[-)]?")
_SIMPLE = re.compile(r"[-+.\deEna ]*", re.ASCII)
COMMON_MISSING = MISSING | {"NA", "N/A", "#N/A", "NaN", "NULL", "None", "\\N"}
# So many cells, spread over a column, tell whether most of it is numbers.
_MAX_VOTES = 20_000
_BOOLEANS = {"true": 1.0, "false": 0.0}
_SWAP_MARKS = str.maketrans(",.", ".,")


def plain_number(text: str, decimal: str = ".") -> str | None:
    """Return a number as ``float`` reads it, without thousands separators; None for a word."""
    text = text.replace("−", "-")
    if decimal == ",":
        text = text.translate(_SWAP_MARKS)
    if _PLAIN.fullmatch(text):
        return text
    return re.sub(r"[^-+.\d]", "", text) if _GROUPED.fullmatch(text) else None


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def resembles_number(text: str) -> bool:
    """Whether the cell was meant as a number, even if it is one like "$5" that is not read."""
    return bool(plain_number(text) or plain_number(text, ",") or _DECORATED.fullmatch(text))


def key(text: str) -> str:
    """Return what all spellings of a label or category share: Yes = yes, and +1 = 1 = 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("−", "-").casefold().split())
    if _PLAIN.fullmatch(text) and "e" not in text and "inf" not in text:
        # Not through a float, in which long identifiers would collide.
        digits = format(Decimal(text), "f")
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return text


def distinct(column: Column) -> tuple[Indices, list[str]]:
    """Return each row's index into the column's distinct texts; a null is the empty text."""
    codes, values = pd.factorize(column)
    values = np.asarray(values, object) if values.dtype.kind == "O" else values
    texts = [str(value).strip() for value in values]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(texts), codes)
        texts.append("")
    return codes, texts


def keyed(column: Column, key: Callable[[str], str] = key) -> tuple[Indices, list[str]]:
    """Return each row's index into the column's distinct keys."""
    codes, texts = distinct(column)
    index: dict[str, int] = {}
    merged = np.array([index.setdefault(key(text), len(index)) for text in texts], dtype=np.intp)
    return merged[codes], list(index)


def is_typed_as_numbers(column: Column) -> bool:
    return column.dtype.kind in "iuf"


def holds_numbers(column: Column) -> bool:
    """Whether at least half of the filled cells are numbers, so that a word there is a fault."""
    if is_typed_as_numbers(column):
        return True
    step = 1 + len(column) // _MAX_VOTES
    sample = column if step == 1 else column.take(np.arange(0, len(column), step))
    if _simple_numbers(sample, None) is not None:
        return True
    codes, texts = distinct(sample)
    votes = [0 if is_missing(text) else 1 if resembles_number(text) else -1 for text in texts]
    return bool(np.array(votes)[codes].sum() >= 0)


def to_numbers(column: Column, name: str, decimal: str | None = ".", advice: str = "") -> Floats:
    """Return doubles, with NaN for empty cells. With no ``decimal`` mark, "1,234" is an error."""
    if column.dtype.kind in "biuf":
        if isinstance(column, np.ndarray):
            return column.astype(np.float64, copy=False)
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (values := _simple_numbers(column, decimal)) is not None:
        return values
    codes, texts = distinct(column)
    if all(text.lower() in _BOOLEANS or is_missing(text) for text in texts):
        return np.array([_BOOLEANS.get(text.lower(), np.nan) for text in texts])[codes]
    values = np.full(len(texts), np.nan)
    for code, text in enumerate(texts):
        if is_missing(text):
            continue
        number = plain_number(text, decimal or ".")
        other = plain_number(text, "." if decimal == "," else ",")
        if number and (decimal or "," not in text or not other):
            values[code] = float(number)
            continue
        cause = f"{quote(text)} is not a number{advice}"
        if number:
            cause = (
                f"the comma in {quote(text)} may mark decimals or thousands; "
                "say which with --decimal , or --decimal ."
            )
        elif other:
            cause = (
                f"{quote(text)} is not a number with the column's decimal mark, "
                f"{quote(decimal or '.')}; correct it, or pass --decimal"
            )
        raise CellError(int(np.argmax(codes == code)), name, cause)
    return values[codes]


def _simple_numbers(column: Column, decimal: str | None) -> Floats | None:
    """Convert in bulk a column of text that has only ungrouped numbers and usual gaps."""
    try:
        texts = column.tolist()
        if not COMMON_MISSING.isdisjoint(texts):
            texts = ["nan" if cell in COMMON_MISSING else cell for cell in texts]
        if decimal == ",":
            texts = [cell.translate(_SWAP_MARKS) for cell in texts]
        if _SIMPLE.fullmatch("".join(texts)):
            return np.array(texts, dtype=np.float64)
    except (AttributeError, TypeError, ValueError):
        pass
    return None


class ColumnIndex:
    """Finds columns by name: as written if possible, else whatever the case and spacing."""

    def __init__(self, columns: Iterable[object]) -> None:
        self._names = [str(column) for column in columns]
        self._exact: dict[str, list[int]] = {}
        for at, name in enumerate(self._names):
            self._exact.setdefault(name, []).append(at)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, name in enumerate(self._names):
            places.setdefault(_loose(name), []).append(at)
        return places

    def matches(self, name: str) -> list[int]:
        return self._exact.get(name) or self._loose.get(_loose(name), [])

    def find(self, name: str) -> int:
        """Return the position of the one column of that name."""
        found = self.matches(name)
        if len(found) > 1:
            places = " and ".join(str(at + 1) for at in found)
            raise ValueError(f"the name {quote(name)} is a duplicate: columns {places} have it")
        if not found:
            near = difflib.get_close_matches(name, self._names, n=1)
            hint = f"the nearest is {quote(near[0])}" if near else f"it has {listing(self._names)}"
            raise ValueError(f"there is no column {quote(name)}; {hint}")
        return found[0]


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
