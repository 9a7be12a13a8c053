"""The types of the options' values."""

from __future__ import annotations

import codecs
import json
import math
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any


def checked(parse: Callable[[str], Any], valid: Callable[[Any], bool], wanted: str) -> Any:
    def convert(text: str) -> Any:
        try:
            if valid(value := parse(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return convert


def at_least(low: int, high: int = 2**32 - 1) -> Any:
    wanted = f"a whole number from {low} to the limit of {high}"
    return checked(int, lambda n: low <= n <= high, wanted)


def separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"unknown text encoding {name!r}") from None
    return codecs.lookup(name).name


def key_value(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    for parse in (int, float, lambda word: json.loads(word.lower().replace("none", "null"))):
        try:
            return name, parse(value)
        except ValueError:
            continue
    return name, value


def _share(text: str) -> float:
    return float(text[:-1] + "e-2" if text.endswith("%") else text)


def _name_and_level(text: str) -> tuple[str, float]:
    name, _, level = (part.strip() for part in text.partition("="))
    return name, _share(level)


def _column_and_numbers(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition("=")
    return name.strip(), [float(number) for number in numbers.replace("−", "-").split(",")]


finite = checked(float, math.isfinite, "a number")
positive = checked(float, lambda x: 0 < x < math.inf, "a number above 0")
share = checked(float, lambda x: 0 < x < 1, "a number between 0 and 1")
fraction = checked(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
rate = checked(_share, lambda x: 0 < x < 1, "a share such as 0.02 or 2%")
top = checked(
    lambda text: float(text[:-1]) / 100 if text.endswith("%") else int(text),
    lambda k: k > 0 and (isinstance(k, int) or k <= 1),
    "a number of rows such as 50, or a percentage such as 5%",
)
strength = checked(
    lambda text: text if text == "auto" else float(text),
    lambda C: C == "auto" or 0 < C < math.inf,
    "a number above 0, or 'auto'",
)
column_text = checked(
    lambda text: tuple(part.strip() for part in text.partition("=")[::2]),
    all,
    "a column and a text, such as 'debt=Too much debt'",
)
level = checked(
    _name_and_level,
    lambda pair: bool(pair[0]) and math.isfinite(pair[1]),
    "a name and a number, such as precision=0.5",
)
numbers_by_column = checked(
    _column_and_numbers,
    lambda pair: all(map(math.isfinite, pair[1])),
    "a column and numbers with commas between them, such as age=25,40",
)
counts = checked(
    lambda text: sorted({int(word) for word in text.split(",")}),
    lambda sizes: sizes[0] > 0 and len(sizes) <= 20,
    "up to 20 whole numbers with commas between them, such as 3,6,12",
)
