"""Each column's kind, categories and profile, from the training rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats, Indices
from structperf.decisions.rules import is_sparse
from structperf.io.errors import CellError, Notify, quote
from structperf.model import cells
from structperf.model.categories import Category, Matching, factorize, merge_key, plain
from structperf.model.fields import Field, Kind, NumberFields
from structperf.model.profile import FEW, Profile, number_profiles, number_rows
from structperf.model.raw import RawTable

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|idx|uid|ref)$|^id[\W_])|[a-z](Id|ID)$"
)
# An array that is wider than this is not a table that anyone checks column by column.
_MAX_PROFILED_WIDTH = 1000
# Text with more distinct numbers than this is unlikely to be codes.
_FEW_CODES = 20


def infer_fields(
    table: RawTable,
    categorical: Any,
    text: Any,
    ignore: Any,
    special_values: Any,
    weight: Floats | None,
    report: Notify,
) -> Sequence[Field]:
    """See :meth:`Schema.infer`."""
    is_wide = table.numbers is not None and table.width > _MAX_PROFILED_WIDTH
    asked = [given for given in (categorical, text, ignore, special_values) if _is_given(given)]
    if (is_wide or is_sparse(table.numbers)) and not asked:
        return NumberFields(table.width)
    names = table.names or [f"x{j}" for j in range(table.width)]
    declared: dict[int, Kind] = dict.fromkeys(
        named_places("categorical_features", categorical, names), "category"
    )
    declared |= dict.fromkeys(named_places("text", text, names), "text")
    declared |= dict.fromkeys(named_places("ignore", ignore, names), "ignored")
    rows: Any = slice(None)
    if weight is not None:
        weight = np.asarray(weight, dtype=np.float64)
        if weight.shape != (table.n_rows,):
            raise ValueError(f"X has {table.n_rows} rows, but the weights' shape is {weight.shape}")
        if not (weight > 0).all() and (weight > 0).any():
            weight = weight[rows := np.flatnonzero(weight > 0)]
        weight = None if weight.min() == weight.max() else weight
    sample = number_rows(table.n_rows if isinstance(rows, slice) else rows.size, table.width)
    fields, numbers = [], {}
    for j, name in enumerate(names):
        if declared.get(j) == "ignored":
            fields.append(Field(name, "ignored"))
            continue
        field, values = _infer_field(name, table.column(j)[rows], declared.get(j), weight, report)
        fields.append(field)
        if values is not None:
            numbers[j] = values[sample]
    for j, codes in _special_values(special_values, fields).items():
        fields[j] = replace(fields[j], special_values=codes)
    if numbers:
        block = np.array(list(numbers.values()), dtype=np.float64)
        special = [fields[j].special_values for j in numbers]
        profiles = number_profiles(block, special, None if weight is None else weight[sample])
        for j, profile in zip(numbers, profiles, strict=True):
            fields[j] = replace(fields[j], profile=profile)
    return fields


def _infer_field(
    name: str, column: cells.Cells, declared: Kind | None, weight: Floats | None, report: Notify
) -> tuple[Field, Floats | None]:
    """Return the field and, unless it is coded or ignored, the column's numbers."""
    stored = cells.stored_as(column)
    if declared == "text":
        texts: Any = Field(name, "text").read(column)
        return Field(name, "text", profile=Profile.of_slots(texts.slots(()), 2, weight)), None
    if declared or stored in ("text", "category"):
        codes, values = factorize(column)
        is_ordered = bool(getattr(column.dtype, "ordered", False))
        found = None if declared or is_ordered else _spelt_numbers(name, column, values)
        if found is None:
            order = list(map(plain, column.dtype.categories)) if is_ordered else None
            field = _categorical(name, codes, values, bool(declared), stored, order, weight)
            return _checked(field, bool(declared), stored, report), None
        kind, numbers = found
    else:
        kind = "flag" if stored == "flag" else "date" if stored == "date" else "number"
        is_plain = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
        numbers = column if is_plain else cells.to_numbers(column, name)
    if np.isnan(numbers[0]) and np.isnan(numbers).all():
        report(f"column {quote(name)} is left out: it is empty")
    elif kind == "number" and _ID_NAME.search(name) and are_distinct_integers(numbers):
        report(
            f"column {quote(name)} is left out: by its name, and with another whole number in "
            "each row, it is an identifier"
        )
    else:
        return Field(name, kind), numbers
    return Field(name, "ignored"), None


def are_distinct_integers(values: Floats) -> bool:
    for some in (values[:1000], values):  # most columns fail at once
        if some.size <= FEW or (some % 1 != 0).any() or len(pd.unique(some)) < some.size:
            return False
    return True


def _spelt_numbers(
    name: str, column: cells.Cells, values: list[Category]
) -> tuple[Kind, Floats] | None:
    """Return the kind and the numbers of a column of text that spells flags, durations or dates."""

    def all_are(test: Any) -> bool:
        texts = (str(value).strip() for value in values)
        filled = (text for text in texts if not cells.is_missing(text))
        return (first := next(filled, None)) is not None and test(first) and all(map(test, filled))

    if all_are(lambda text: text.lower() in cells.BOOLEANS):
        return "flag", cells.to_numbers(column, name)
    if all_are(cells.is_duration):
        return "number", cells.to_numbers(column, name)
    try:
        return ("date", cells.to_seconds(column, name)) if all_are(cells.is_date) else None
    except CellError:  # codes such as 1234-56-78
        return None


def _categorical(
    name: str,
    codes: Indices,
    values: list[Category],
    declared: bool,
    stored: str,
    order: list[Category] | None,
    weight: Floats | None,
) -> Field:
    """Describe a column by its categories, each in its commonest spelling."""
    values = [value.strip() if isinstance(value, str) else value for value in values]
    words = [value for value in values if not cells.is_missing(str(value))]
    # Among numbers "NA" is a gap, and among words it is a word.
    gaps = cells.MISSING if words and all(cells.plain_number(str(w)) for w in words) else {""}
    keys = [merge_key(value, "folded") for value in values]
    matching: Matching = "folded"
    collide = len(set(keys)) < len(set(map(str, values)))
    if (collide and (declared or stored == "category")) or (declared and _has_fractions(values)):
        matching, keys = "trimmed", [str(value) for value in values]
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:].tolist()
    spellings: dict[Category, Category] = {}
    for at in sorted(range(len(values)), key=lambda at: (-counts[at], str(values[at]))):
        if str(values[at]).lower() not in gaps:
            spellings.setdefault(keys[at], values[at])
    if order is None:
        ranked = sorted(spellings, key=_sort_key)
    else:
        known = (merge_key(category, matching) for category in order)
        ranked = [key for key in dict.fromkeys(known) if key in spellings]
    places, n = {key: at for at, key in enumerate(ranked)}, len(ranked)
    slots = np.array([*(places.get(key, n + 1) for key in keys), n + 1], dtype=np.intp)[codes]
    singletons = np.count_nonzero(np.bincount(slots, minlength=n)[:n] == 1) / slots.size
    profile = replace(Profile.of_slots(slots, n + 2, weight), singletons=float(singletons))
    categories = tuple(spellings[key] for key in ranked)
    return Field(name, "category", categories, order is not None, matching, profile=profile)


def _sort_key(key: Category) -> tuple[bool, float, str]:
    """Numbers come first, by their value, so that no type or spelling changes the order."""
    number = cells.plain_number(str(key))
    return number is None, float(number or 0), str(key)


def _has_fractions(values: list[Category]) -> bool:
    """Whether there are codes such as 250.1, which is not 250.10."""
    keys = (cells.key(value) for value in values if isinstance(value, str) and "." in value)
    return any("." in key and cells.plain_number(key) for key in keys)


def _checked(field: Field, declared: bool, stored: str, report: Notify) -> Field:
    """Return the field, or an ignored one if the column is empty or identifies the rows."""
    assert field.profile is not None
    name, profile, categories = quote(field.name), field.profile, field.categories
    if declared or field.ordered:
        return field
    if not categories:
        report(f"column {name} is left out: it is empty")
        return Field(field.name, "ignored")
    if stored == "text" and len(categories) > _FEW_CODES:
        words = [text for text in map(str, categories) if not cells.resembles_number(text)]
        if 10 * len(words) < len(categories):
            report(
                f"the column {name} looks like numbers but holds text"
                + "".join(f", such as {quote(word)}" for word in words[:1])
                + ", so each value is a category of its own; convert it to numbers, or name it "
                "in categorical_features"
            )
    shares = np.array(profile.unweighted or profile.shares)[:-2]
    if len(categories) <= FEW or 2 * profile.singletons <= shares.sum() + 1e-6:
        return field
    # Values that many rows share, such as a large employer's name, are still worth having.
    repeated = shares > (FEW - 0.5) * shares.min()
    if np.count_nonzero(repeated) > 1 and shares[repeated].sum() > 0.1 * shares.sum():
        return field.with_categories(
            c for c, keep in zip(categories, repeated, strict=True) if keep
        )
    report(
        f"column {name} is left out: most of its values occur once, like identifiers or free "
        "text; --categorical (in Python, categorical_features) keeps it"
    )
    return Field(field.name, "ignored")


def _special_values(given: Any, fields: Sequence[Field]) -> dict[int, tuple[float, ...]]:
    """Return each column's special values, in ascending order."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        codes = _numbers(given)
        return {j: codes for j, field in enumerate(fields) if field.kind == "number"}
    names = [field.name for field in fields]
    found = {place("special_values", key, names): _numbers(codes) for key, codes in given.items()}
    for j in found:
        if fields[j].kind not in ("number", "ignored"):
            raise ValueError(
                f"special_values names {names[j]!r}, which holds no numbers: it is a "
                f"{fields[j].kind} column"
            )
    return {j: codes for j, codes in found.items() if fields[j].kind == "number"}


def _numbers(given: Any) -> tuple[float, ...]:
    codes = list(given) if _is_list(given) or isinstance(given, set) else [given]
    if not all(isinstance(code, Real) and np.isfinite(float(code)) for code in codes):
        raise ValueError(
            "special_values must be a list of finite numbers, or a dict of such lists by column, "
            f"got {given!r}; a missing value always has an effect of its own"
        )
    return tuple(sorted(set(map(float, codes))))


def named_places(parameter: str, given: Any, names: Sequence[str]) -> list[int]:
    """Return the columns that a parameter names, by a mask or by their places or names."""
    if not _is_given(given):
        return []
    if not _is_list(given):
        default = "'from_dtype', or " * (parameter == "categorical_features")
        raise ValueError(
            f"{parameter} must be {default}a list of columns or of booleans, got {given!r}"
        )
    if np.asarray(given).dtype != bool:
        return [place(parameter, column, names) for column in given]
    if len(given) != len(names):
        raise ValueError(f"{parameter} has {len(given)} booleans, but X has {len(names)} columns")
    return np.flatnonzero(given).tolist()


def place(parameter: str, column: Any, names: Sequence[str]) -> int:
    """Return the place of the column that a parameter names, by its place or its name."""
    is_place = isinstance(column, Integral) and not isinstance(column, bool)
    if is_place and 0 <= column < len(names):
        return int(column)
    if isinstance(column, str) and column in names:
        return names.index(column)
    raise ValueError(f"{parameter} names {column!r}, which is not one of X's {len(names)} columns")


def _is_given(value: Any) -> bool:
    if isinstance(value, str):
        return value != "from_dtype"
    return value is not None and (not _is_list(value) or len(value) > 0)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0
