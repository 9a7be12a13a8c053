"""The other spellings of a category that an export recognises, as the command line does."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

SPACES = " \t\n\r\u00a0"
_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"
NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)

# Latin, Greek and Cyrillic, and the signs that a word processor puts in. The rest of Unicode has
# hundreds of forms of each plain letter, which would bury a query.
_USUAL = [*range(0xA1, 0x2B0), *range(0x370, 0x530), *map(ord, "ẞ…№™−ﬁﬂ")]
# Wide Latin and narrow Japanese, which are met beside East Asian text.
_EAST_ASIAN, _WIDTHS = "\u2e80", range(0xFF01, 0xFFA0)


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
    return {a: b for a, b in folds.items() if a != b and (b in text or b in parts)}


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
