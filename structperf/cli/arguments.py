"""The options that commands share. Nothing heavy is imported here, so that ``--help`` is quick."""

from __future__ import annotations

import argparse
import codecs
import json
import math
from collections.abc import Callable
from typing import Any

Options = Callable[[argparse.ArgumentParser], None]

METHODS = ("structural", "plug-in", "weighted", "additive")
MAX_RESAMPLES = 1_000_000


def add_data(parser: argparse.ArgumentParser) -> None:
    formats = "CSV, TSV, Parquet or SVM-light; also .gz, .bz2, .xz; or a folder of Parquet files"
    parser.add_argument("data", metavar="DATA", help=formats)
    add = parser.add_argument_group("reading DATA (seldom needed)").add_argument
    add("--format", choices=("csv", "parquet", "svmlight"))
    add("--separator", type=_separator, metavar="CHAR", help="a character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add(
        "--quoting",
        action=argparse.BooleanOptionalAction,
        help="--no-quoting: quotation marks are ordinary characters, such as ditto or inch marks",
    )
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default: utf-8")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's JSON file")


def add_scoring(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    several: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--keep", **several, help="copy a column, such as an id, as it is written; repeatable")
    add("--top", type=_top, metavar="N|P%", help="flag exactly the best N rows, or P percent")
    add("--probability", action="store_true", help="add the positive label's probability")
    add("--reasons", type=at_least(1), metavar="N", help="add the N terms that raise a score most")
    add("--all-scores", action="store_true", help="with many classes or labels: a score for each")
    add("-o", "--output", metavar="FILE", help="write to a file: Parquet if it ends in .parquet")


def add_measure(parser: argparse.ArgumentParser, summary: str, required: bool = False) -> None:
    parser.add_argument("--loss", required=required, metavar="NAME", help=summary)
    parser.add_argument(
        "--param",
        type=_key_value,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a parameter of the measure, such as k=10; repeat for several",
    )


def add_training(parser: argparse.ArgumentParser) -> None:
    add_measure(parser, "the measure to train for; see `structperf losses`", required=True)
    add = parser.add_argument_group("columns").add_argument
    several: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--target", **several, help="default: the last column; repeat for a column a label")
    add("--pos-label", metavar="VALUE", help="default: 1, yes or true, else the rarer label")
    add("--qid", metavar="COLUMN", help="the query of each row, to train a ranker")
    add("--ignore", **several, help="leave a column out; repeat for several")
    add("--categorical", **several, help="one-hot code a column as it is written; repeatable")
    add("--no-scale", dest="scale", action="store_false", help="use the numbers as they are")

    add = parser.add_argument_group("training").add_argument
    add("-C", "--C", type=_strength, help="higher fits closer; 'auto' cross-validates (default: 1)")
    add("--surrogate", metavar="NAME", help="structural: auto, hinge, ramp or smooth")
    add("--solver", metavar="NAME", help="one_slack (default), cutting_plane, pegasos or a plugin")
    add("--tol", type=positive, help="the relative gap at which the solver stops")
    add(
        "--time-limit",
        "--max-time",
        dest="max_time",
        type=positive,
        metavar="SECONDS",
        help="stop a structural fit and keep the best model so far",
    )
    add_seed(parser)

    add = parser.add_argument_group("a simpler model").add_argument
    add("--max-features", type=at_least(1), metavar="N", help="use no more features than this")
    ratio = number(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")
    add("--l1-ratio", type=ratio, metavar="SHARE", help="above 0, weak features get a weight of 0")
    add("--increasing", **several, help="the score never falls as this column rises; repeatable")
    add("--decreasing", **several, help="the score never rises with this column; repeatable")
    add("--interactions", type=at_least(0), metavar="N", help="additive: the pairs of columns")


def add_intervals(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--confidence", type=share, default=0.95, metavar="LEVEL", help="default: 0.95")
    add(
        "--resamples",
        type=at_least(2, MAX_RESAMPLES),
        default=1000,
        metavar="N",
        help="default: 1000",
    )
    add("--plot", metavar="FILE", help="also draw the result, as .png, .svg or .pdf")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown text encoding {name!r}") from None
    return codecs.lookup(name).name


def _key_value(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    for parse in (int, float, lambda word: json.loads(word.lower().replace("none", "null"))):
        try:
            return name, parse(value)
        except ValueError:
            continue
    return name, value


def number(parse: Callable[[str], Any], valid: Callable[[Any], bool], wanted: str) -> Any:
    def convert(text: str) -> Any:
        try:
            if valid(value := parse(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return convert


def at_least(low: int, high: int = 2**32 - 1) -> Any:
    return number(
        int, lambda n: low <= n <= high, f"a whole number from {low} to the limit of {high}"
    )


_top = number(
    lambda text: float(text[:-1]) / 100 if text.endswith("%") else int(text),
    lambda k: k > 0 and (isinstance(k, int) or k <= 1),
    "a number of rows such as 50, or a percentage such as 5%",
)
positive = number(float, lambda x: 0 < x < math.inf, "a number above 0")
share = number(float, lambda x: 0 < x < 1, "a number between 0 and 1")
_strength = number(
    lambda text: text if text == "auto" else float(text),
    lambda C: C == "auto" or 0 < C < math.inf,
    "a number above 0, or 'auto'",
)
