"""The list of commands. Each has its options here, and a ``run(args)`` in the module of its name.

Nothing heavy is imported here, so that ``--help`` is quick.
"""

from __future__ import annotations

import argparse
import math
from typing import Any, NoReturn

from structperf import __version__
from structperf.cli import arguments, limits
from structperf.cli.arguments import METHODS, add_data, add_model, at_least
from structperf.cli.output import note


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        note(f"structperf: error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="structperf",
        description="Train readable models for F1, partial AUC, precision@k, NDCG and more.",
        epilog="To start: structperf fit data.csv model.json --loss f1",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"structperf {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *options: arguments.Options) -> argparse.ArgumentParser:
        # An abbreviation in a script would break as soon as an option is added.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for add in options:
            add(sub)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")
        return sub

    command("fit", "train a model for a measure and save it", add_data, add_model, _fit)
    command("predict", "print the score and label of each row", add_data, add_model, _predict)
    command("evaluate", "score a model on labelled rows", add_data, add_model, _evaluate)
    command("compare", "cross-validate the methods on a measure", add_data, _compare)
    command("explain", "print and plot what each column adds to the score", add_model, _explain)
    command("export", "write a model as a SQL query or an ONNX file", add_model, _export)

    command("score", "judge a column of scores from any system, or a TREC run", add_data, _score)
    command("threshold", "choose where to cut a column of scores", add_data, _threshold)
    command("losses", "say what each measure is, plugins included")

    command("demo", "train and score on the data that scikit-learn ships", _demo)
    return parser


def _score(parser: argparse.ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure; see `structperf losses`", required=True)
    several: dict[str, Any] = {"action": "append", "default": []}
    add = parser.add_argument_group("columns").add_argument
    add("--target", metavar="COLUMN", help="the true labels or grades")
    add(
        "--score", **several, metavar="COLUMN", help="scores or predicted labels; repeat to compare"
    )
    add("--pos-label", metavar="VALUE", help="default: 1, yes or true, else the rarer label")
    finite = arguments.number(float, math.isfinite, "a number")
    add("--threshold", type=finite, metavar="T", help="call the scores above T positive")
    add("--by", metavar="COLUMN", help="also give the measure within each group of this column")
    limits.add_row_columns(parser)

    add = parser.add_argument_group("queries").add_argument
    add("--qid", metavar="COLUMN", help="each row's query; the result is the mean over them")
    add("--per-query", action="store_true", help="also give each query's value")
    add(
        "--empty",
        choices=("skip", "zero", "one"),
        help="what a query with nothing relevant counts as (default: skip; zero with --qrels)",
    )
    add("--qrels", metavar="FILE", help="TREC judgments; DATA is then a TREC run")
    add("--run", **several, metavar="FILE", help="another TREC run to compare it with; repeatable")
    add("--doc", metavar="COLUMN", help="each row's document, for the next two")
    add("--write-run", metavar="FILE", help="also write the scores as a TREC run")
    add("--write-qrels", metavar="FILE", help="also write the target as TREC judgments")
    arguments.add_intervals(parser)
    arguments.add_seed(parser)


def _threshold(parser: argparse.ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure to make best (default: f1; recall within limits)")
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the true labels")
    add("--score", required=True, metavar="COLUMN", help="scores that are high for the positives")
    add("--pos-label", metavar="VALUE", help="default: 1, yes or true, else the rarer label")
    limits.add_row_columns(parser)
    limits.add_limits(parser)
    add("--per-group", action="store_true", help="with --parity: a threshold for each group")
    add(
        "--confidence",
        type=arguments.share,
        metavar="LEVEL",
        help="make the limits hold on new rows with this probability, such as 0.95",
    )
    add("--plot", metavar="FILE", help="also draw the result, as .png, .svg or .pdf")
    arguments.add_seed(parser)


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--splits", type=at_least(1), default=3, metavar="N", help="default: 3")
    arguments.add_seed(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    arguments.add_training(parser)
    add = parser.add_argument
    add("--method", choices=METHODS, help="default: structural, if it can train for the measure")
    add("--jobs", type=at_least(1, 1024), default=-1, metavar="N", help="default: all cores")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers read DATA and train")
    limits.add_row_columns(parser)
    limits.add_limits(parser)
    add("--per-group", action="store_true", default=None, help="plug-in: a threshold a group")
    add(
        "--confidence",
        type=arguments.share,
        metavar="LEVEL",
        help="make the limits hold on new rows with this probability, such as 0.95",
    )


def _predict(parser: argparse.ArgumentParser) -> None:
    arguments.add_scoring(parser)
    add = parser.add_argument_group("columns, if not named as in training").add_argument
    for name in ("--qid", "--amount", "--cost", "--group"):
        add(name, metavar="COLUMN")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure to show first (default: the model's)")
    add = parser.add_argument_group("columns, if not named as in training").add_argument
    add("--target", action="append", default=[], metavar="COLUMN")
    add("--qid", metavar="COLUMN")
    limits.add_row_columns(parser)
    limits.add_limits(parser)
    arguments.add_intervals(parser)
    arguments.add_seed(parser)


def _explain(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--term", action="append", default=[], metavar="NAME", help="only this, in full; repeatable"
    )
    add("--all", action="store_true", help="every term in full")
    add("--class", dest="of", metavar="NAME", help="with many classes or labels: only this one")
    add("--plot", metavar="FILE", help="also draw the terms, as .png, .svg or .pdf")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="default: print the query")
    add("--format", choices=("sql", "onnx"), help="default: onnx if FILE ends in .onnx, else sql")
    add("--probability", action="store_true", help="add the positive label's probability")
    add = parser.add_argument_group("SQL").add_argument
    add("--dialect", metavar="NAME", help="duckdb (default), sqlite, postgres or another")
    add("--table", metavar="NAME", help="the table to read (default: rows)")
    add("--schema", metavar="NAME", help="the schema that holds the table")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy a column; repeatable")
    add = parser.add_argument_group("columns, if not named as in training").add_argument
    for name in ("--amount", "--cost", "--group"):
        add(name, metavar="COLUMN")


def _compare(parser: argparse.ArgumentParser) -> None:
    arguments.add_training(parser)
    add = parser.add_argument
    add(
        "--method",
        choices=(*METHODS, "boosting"),
        action="append",
        help="repeat for several (default: all)",
    )
    limits.add_row_columns(parser)
    add("--folds", type=at_least(2), default=5, metavar="N", help="default: 5")
    arguments.add_intervals(parser)
