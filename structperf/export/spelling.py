"""The spellings of a category that an export recognises, as the model's schema does."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from structperf.model import cells
from structperf.model.fields import Field
from structperf.model.terms import Axis

SPACES = " \t\n\r\u00a0"
_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"
NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)
_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_KEYS: dict[str, Callable[[str], str]] = {"exact": str, "trimmed": str.strip}

# Latin, Greek and Cyrillic, and the signs that a word processor puts in. The rest of Unicode has
# hundreds of forms of each plain letter, which would bury a query.
_USUAL = [*range(0xA1, 0x2B0), *range(0x370, 0x530), *map(ord, "ẞ…№™−ﬁﬂ")]
# Wide Latin and narrow Japanese, which are met beside East Asian text.
_EAST_ASIAN, _WIDTHS = "\u2e80", range(0xFF01, 0xFFA0)

# DuckDB reads a file's column of these words as booleans.
_BOOLEAN_WORDS = dict.fromkeys(("yes", "t", "y"), "true") | dict.fromkeys(("no", "f", "n"), "false")


def keys_of(field: Field, axis: Axis) -> list[tuple[str, dict[str, int]]]:
    """Return the ways of matching a cell, in order, each with the slots of its keys.

    A way is one of the schema's matchings, or "typed": folded, but only for a cell that is stored
    as a number or a boolean, and so has lost its spelling. A cell that none finds is "other".
    """
    assert axis.categories is not None
    known = list(dict.fromkeys([*axis.categories.tolist(), *field.categories]))

    def slots(values: list[Any], key: Callable[[str], str]) -> dict[str, int]:
        # The schema itself says where each belongs, so that the two cannot differ.
        found = axis.locate(field.read(np.array(values, dtype=object))).tolist() if values else []
        pairs = [(key(str(value)), slot) for value, slot in zip(values, found, strict=True)]
        return {text: slot for text, slot in pairs[::-1] if slot != axis.size - 2}

    words = [one for one in known if isinstance(one, str)]
    is_folded = field.matching == "folded" or not words
    loose = known if is_folded else [one for one in known if not isinstance(one, str)]
    folded = slots([*loose, *("true", "false", "1", "0") * bool(loose)], cells.key)
    for day in filter(_DAY.fullmatch, list(folded)):
        folded |= dict.fromkeys([f"{day} 00:00:00", f"{day}t00:00:00"], folded[day])
    folded = dict.fromkeys(sorted(field.missing_markers), axis.size - 1) | folded
    typed = {}
    if not is_folded:
        numbers = [Decimal(key) for word in words if NUMBER.fullmatch(key := cells.key(word))]
        typed = slots([*numbers, *[True, False] * (len(known) <= 2)], cells.key)
    if len(known) <= 3:
        spelt = slots(words, cells.key)
        typed |= {flag: spelt[word] for word, flag in _BOOLEAN_WORDS.items() if word in spelt}
    written = [] if is_folded else [(field.matching, slots(words, _KEYS[field.matching]))]
    return [*written, ("typed", typed), ("folded", folded)]


def folded_keys(field: Field) -> list[str]:
    """Return the keys of the categories that are matched whatever their spelling."""
    return [cells.key(str(one)) for one in field.categories] if field.matching == "folded" else []


def letters(keys: Iterable[str]) -> dict[str, str]:
    """Return the characters past ASCII that fold into a part of some key, and what into."""
    text = "\n".join(keys)
    own = {letter for letter in set(text) if not letter.isascii()}
    others = {other for letter in own for other in (letter.upper(), letter.title())}
    others.update(map(chr, _USUAL))
    if max(own, default="") >= _EAST_ASIAN:
        others.update(map(chr, _WIDTHS))
    parts = unicodedata.normalize("NFD", text)
    folds = {other: _folded(other) for other in sorted(others) if len(other) == 1}
    found = {a: b for a, b in folds.items() if a != b and (b in text or b in parts)}
    # A database may lower the dotted capital I to a plain i, which is another letter.
    return found | {"İ": folds["İ"]} if "i" in text else found


def accents(keys: Iterable[str]) -> dict[str, str]:
    """Return the letters of the keys that can be written as a letter and a separate accent."""
    apart = {unicodedata.normalize("NFD", letter): letter for letter in sorted(set("".join(keys)))}
    # Korean syllables come apart too, but there are thousands, and text seldom holds them so.
    return {a: b for a, b in apart.items() if len(a) > 1 and unicodedata.combining(a[-1])}


def patterns(keys: list[str], folded: bool) -> list[str]:
    """Return for each key a regular expression, in RE2's syntax, of its spellings."""
    if not folded:
        return list(map(_escaped, keys))
    forms: dict[str, list[str]] = {}
    for other, part in (letters(keys) | accents(keys)).items():
        forms.setdefault(part, []).append(other)
    longest_first = sorted((part for part in forms if len(part) > 1), key=len, reverse=True)
    pieces = re.compile("|".join([*map(re.escape, longest_first), "."]), re.S)

    @cache
    def piece(part: str) -> str:
        if part == " ":
            return f"{_SPACE}+"
        capital = [part.upper()] if len(part) == 1 and part.isascii() and part.islower() else []
        own = "".join(map(piece, part)) if len(part) > 1 else _escaped(part)
        others = ["".join(map(piece, o)) if len(o) > 1 else o for o in forms.get(part, [])]
        return f"(?:{'|'.join([own, *capital, *others])})" if capital or others else own

    def pattern(key: str) -> str:
        if not (number := NUMBER.fullmatch(key)):
            return "".join(map(piece, pieces.findall(key)))
        sign = "[-+−]?" if key == "0" else "[-−]" if number[1] else r"\+?"
        whole, decimals = "".join(map(piece, number[2])), "".join(map(piece, number[3] or ""))
        whole = whole if number[2] != "0" else "" if decimals else r"\.?0"
        return rf"{sign}0*{whole}\.{decimals}0*" if decimals else rf"{sign}0*{whole}(?:\.0*)?"

    return list(map(pattern, keys))


def any_of(patterns: Iterable[str]) -> str:
    return f"{_SPACE}*(?:{'|'.join(patterns)}){_SPACE}*"


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ]", lambda found: f"\\x{{{ord(found[0]):x}}}", text)


@cache
def _folded(letter: str) -> str:
    return unicodedata.normalize("NFKC", letter).replace("−", "-").casefold()
