"""What one cell means: a number, a date, a missing value, or a word however it is spelt."""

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

Cells: TypeAlias = Any  # a raw column: a NumPy array, or a pandas array or series

# These stand for an empty cell among numbers. Among words, "none" and "NA" are words.
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "\\n"})

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,9})?|inf|infinity)", re.ASCII | re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, '’\u00a0\u202f]\d{3})+(\.\d*)?", re.ASCII)
_DECORATED = re.compile(r"[-+(]?[$€£¥]?\s?-?\d[\d.,'\s]*[%$€£¥]?[-)]?")
_SIMPLE = re.compile(r"[-+.\deEna ]*", re.ASCII)
COMMON_MISSING = MISSING | {"NA", "N/A", "#N/A", "NaN", "NULL", "None", "\\N"}
# So many cells, spread over a column, tell whether most of it is numbers.
_MAX_VOTES = 20_000
BOOLEANS = {"true": 1.0, "false": 0.0}
_FLAGS = BOOLEANS | {"1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
# Only with a sign, as programs write it: 12E3 may be a code.
_EXPONENT = re.compile(r"[+-]?\d(\.\d+)?e[+-]\d{1,3}", re.ASCII)
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?", re.ASCII
)
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[t ]00:00(:00(\.0+)?)?", re.ASCII)
_DURATION = re.compile(r"-?\d+ days?(,? \+?\d\d?:\d\d:\d\d(\.\d+)?)?", re.ASCII)
# What ``pandas.api.types.infer_dtype`` calls each kind of column.
_STORED_AS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "empty"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    "boolean": "flag",
    "categorical": "category",
}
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
    is_decimal = _PLAIN.fullmatch(text) and "e" not in text and "inf" not in text
    if is_decimal or _EXPONENT.fullmatch(text):
        # Not through a float, in which long identifiers would collide.
        digits = format(Decimal(text), "f")
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return midnight[1] if (midnight := _MIDNIGHT.fullmatch(text)) else text


def stored_as(column: Cells) -> str:
    """Return "number", "flag", "date", "duration", "category" or "text", by the cells' types."""
    if column.dtype.kind in "iuf":
        return "number"
    return _STORED_AS.get(pd.api.types.infer_dtype(column, skipna=True), "text")


def is_date(text: str) -> bool:
    """Whether the text has the form of an ISO 8601 date, with or without a time."""
    return bool(_DATE.fullmatch(text))


def is_duration(text: str) -> bool:
    """Whether the text is a duration as pandas writes it, such as "3 days 04:00:00"."""
    return bool(_DURATION.fullmatch(text))


def to_seconds(column: Cells, name: str) -> Floats:
    """Return dates as seconds since 1970, in UTC unless they name a zone. Numbers are seconds."""
    if len(column) == 1 and type(column[0]) is pd.Timestamp:
        return column[0].to_datetime64().astype("M8[us]").view(np.int64)[None] / 1e6
    if stored_as(column) not in ("text", "category"):
        return to_numbers(column, name)
    codes, texts = distinct(column)
    filled = [None if is_missing(text) or text == "NaT" else text for text in texts]
    if all(text is None or plain_number(text) for text in filled):
        return to_numbers(np.array(filled, dtype=object), name)[codes]
    dates = [
        text.removesuffix("UTC").strip() if text and is_date(text) else None for text in filled
    ]
    values = _seconds(pd.to_datetime(dates, utc=True, format="ISO8601", errors="coerce"))
    if (wrong := (np.isnan(values) & pd.notna(np.array(filled, dtype=object)))[codes]).any():
        row = int(np.argmax(wrong))
        cause = f"{quote(texts[codes[row]])} is not a date in the form 2024-12-31"
        raise CellError(row, name, cause)
    return values[codes]


def _seconds(times: Any) -> Floats:
    """Convert by way of microseconds, so that the unit of storage changes no digit."""
    micros = times.as_unit("us").asi8
    return np.where(times.isna(), np.nan, micros / 1e6)


def factorize(column: Cells) -> tuple[Indices, Any]:
    """Return each row's index into the distinct values, or −1 for a null."""
    try:
        return pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"each argument must be a string or a number: {error}") from error


def distinct(column: Cells) -> tuple[Indices, list[str]]:
    """Return each row's index into the column's distinct texts; a null is the empty text."""
    codes, values = factorize(column)
    values = np.asarray(values, object) if values.dtype.kind == "O" else values
    texts = [str(value).strip() for value in values]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(texts), codes)
        texts.append("")
    return codes, texts


def keyed(column: Cells, key: Callable[[str], str] = key) -> tuple[Indices, list[str]]:
    """Return each row's index into the column's distinct keys."""
    codes, texts = distinct(column)
    index: dict[str, int] = {}
    merged = np.array([index.setdefault(key(text), len(index)) for text in texts], dtype=np.intp)
    return merged[codes], list(index)


def is_typed_as_numbers(column: Cells) -> bool:
    return column.dtype.kind in "iuf"


def holds_numbers(column: Cells) -> bool:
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


def to_numbers(column: Cells, name: str, decimal: str | None = ".", advice: str = "") -> Floats:
    """Return doubles, with NaN for empty cells, and seconds for dates and durations.

    With no ``decimal`` mark, "1,234" is an error.
    """
    if column.dtype.kind in "biuf":
        if isinstance(column, np.ndarray):
            return column.astype(np.float64, copy=False)
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (stored := stored_as(column)) == "date":
        return _seconds(pd.DatetimeIndex(pd.to_datetime(column, utc=True)))
    if stored == "duration":
        return _seconds(pd.TimedeltaIndex(column))
    if stored in ("number", "flag"):
        return np.where(pd.isna(column), np.nan, np.asarray(column, object)).astype(np.float64)
    if (values := _simple_numbers(column, decimal)) is not None:
        return values
    codes, texts = distinct(column)
    if all(is_missing(text) or text.lower() in _FLAGS for text in texts):
        return np.array([_FLAGS.get(text.lower(), np.nan) for text in texts])[codes]
    if all(is_date(text) or is_missing(text) for text in texts):
        return to_seconds(column, name)
    values = np.full(len(texts), np.nan)
    for code, text in enumerate(texts):
        if is_missing(text):
            continue
        if is_duration(text):
            values[code] = pd.Timedelta(text).total_seconds()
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


def finite(values: Floats, name: str) -> Floats:
    """Return a column's numbers, unless one is infinite."""
    if np.isinf(values).any():
        row = int(np.argmax(np.isinf(values)))
        raise CellError(row, name, "the value is infinite, or too large for a double")
    return values


def _simple_numbers(column: Cells, decimal: str | None) -> Floats | None:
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
