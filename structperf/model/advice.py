"""Training columns that are likely to mislead a model: special codes, dates and row numbers."""

from __future__ import annotations

import re

import numpy as np

from structperf._typing import Floats
from structperf.io.errors import listing, quote
from structperf.model.columns import Columns
from structperf.model.fields import NumberFields
from structperf.model.inference import are_distinct_integers
from structperf.model.profile import FEW
from structperf.model.schema import warn

_MAX_ROWS, _MAX_CELLS = 20_000, 1_000_000
_MIN_ROWS_OF_A_CODE, _MAX_CODES, _MIN_ORDINARY, _MAX_GRADES = 5, 4, 5, 12
# 98, 99, 777, 8888, 9999 and so on, with or without a minus.
_CODE = re.compile(r"9+[6-9]|([78])\1+")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)($|[\W_]))|[a-z](Date|Timestamp)$")


def column_advice(columns: Columns, has_time: bool = False) -> list[str]:
    """Return the warnings that ``fit`` gives on its features. ``has_time`` if it was given one."""
    if isinstance(columns.schema.fields, NumberFields):
        return []
    remarks = []
    if dates := date_features(columns):
        remedy = (
            "if it is no date that recurs in new rows, leave it out"
            if has_time
            else "if it says when a row arose, pass it as time= (--time) instead"
        )
        remarks.append(
            f"{listing(dates)}: a date is used as a feature, but the model cannot know what later "
            f"dates bring; {remedy}"
        )
    if found := suspected_codes(columns):
        shown = [f"{quote(name)} has {_listed(codes)}" for name, codes in found.items()]
        more = f"; and so do {listing(list(found)[3:])}" * (len(found) > 3)
        remarks.append(
            f"some values look like codes and not amounts: {'; '.join(shown[:3])}{more}; "
            "special_values= (--special) gives such codes effects of their own"
        )
    return remarks


def warn_of_columns(columns: Columns, has_time: bool = False) -> None:
    """Give a Python caller the :func:`column_advice`."""
    for remark in column_advice(columns, has_time):
        warn(remark)


def _listed(codes: list[float]) -> str:
    return ", ".join(f"{code:.0f}" for code in codes)


def date_features(columns: Columns) -> list[str]:
    """Return the columns that are dates, or that are named as dates and hold many numbers."""
    return [
        field.name
        for j, field in enumerate(columns.schema.fields)
        if field.kind == "date"
        or (
            field.kind == "number"
            and _DATE_NAME.search(field.name)
            and np.unique(columns[j]).size > 53  # more than days of a month, or weeks of a year
        )
    ]


def suspected_codes(columns: Columns) -> dict[str, list[float]]:
    """Return, by column, the values that look like special codes and were not named as such."""
    n_rows = min(_MAX_ROWS, max(1000, _MAX_CELLS // len(columns)))
    sample = columns.take(slice(None, None, 1 + (columns.n_rows - 1) // n_rows))
    found = {}
    for j, field in enumerate(columns.schema.fields):
        if field.kind == "number":
            values = sample[j]
            values = values[np.isfinite(values)]
            if field.special_values:
                values = values[~np.isin(values, field.special_values)]
            if codes := _codes(values):
                found[field.name] = codes
    return found


def _codes(values: Floats) -> list[float]:
    """Return repeated whole numbers at either end that stand apart from all the other values."""
    if values.size < FEW:
        return []
    low, high = float(values.min()), float(values.max())
    if not (low < 0 and low.is_integer()) and not _is_code(high):
        return []
    distinct, counts = np.unique(values, return_counts=True)
    ends = np.r_[
        : min(_MAX_CODES, distinct.size), max(distinct.size - _MAX_CODES, 0) : distinct.size
    ]
    marked = np.zeros(distinct.size, dtype=bool)
    marked[ends] = list(map(_is_code, distinct[ends].tolist()))
    negative = distinct < 0
    if negative.sum() <= _MAX_CODES and (distinct[negative] % 1 == 0).all():
        marked |= negative
    rest, rest_counts = distinct[~marked], counts[~marked]
    if rest.size < _MIN_ORDINARY:
        return []
    below, above = marked & (distinct < rest[0]), marked & (distinct > rest[-1])
    least_gap = max(2.0, 0.25 * (rest[-1] - rest[0]))
    apart = np.zeros(distinct.size, dtype=bool)
    if below.any():
        gap = rest[0] - distinct[below][-1]
        # Amounts and counts stop at 0, so a negative value is no tail of theirs unless the
        # counts fall steadily towards it, or it is one more grade of a short scale.
        nearest, short = counts[below][-1], rest.size < _MAX_GRADES
        falls = nearest < rest_counts[0] <= rest_counts[1]
        is_tail = gap == 1 and (falls or (short and nearest < 1.5 * rest_counts[0]))
        apart |= below & (gap > least_gap or (distinct[below][-1] < 0 <= rest[0] and not is_tail))
    if above.any():
        apart |= above & (distinct[above][0] - rest[-1] > least_gap)
    repeated = apart & (counts >= _MIN_ROWS_OF_A_CODE)
    return distinct[apart].tolist() if repeated.any() else []


def _is_code(value: float) -> bool:
    return value.is_integer() and bool(_CODE.fullmatch(f"{abs(value):.0f}"))


def row_numbers(columns: Columns) -> list[str]:
    """Return a remark on each column of numbers that seems to name the rows, yet is in use."""
    remarks = []
    for j, field in enumerate(columns.schema.fields):
        if field.kind != "number" or not are_distinct_integers(values := columns[j]):
            continue
        low, high = float(values.min()), float(values.max())
        # Measured values in so narrow a range would repeat, but for once in a thousand times.
        crowded = values.size**2 > 14 * (high - low) or high - low < values.size
        if np.all(np.diff(values) == 1):
            reason = "counts the rows"
        elif crowded or (low >= 1e5 and len(f"{low:.0f}") == len(f"{high:.0f}")):
            reason = "has another whole number in each row, like an identifier"
        else:
            continue
        remarks.append(f"column {quote(field.name)} {reason}; --ignore would leave it out")
    return remarks
