"""The list of commands. Each has its options here, and a ``run(args)`` in the module of its name.

Nothing heavy is imported here, so that ``--help`` is quick.
"""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any, NoReturn

from structperf import __version__
from structperf.cli import arguments, files, values
from structperf.cli.arguments import COLUMNS, METHODS, add_data, add_model, add_roles
from structperf.cli.output import note
from structperf.cli.values import at_least

_RENAMED = "columns, if not named as in training"


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in a script would break as soon as an option is added.
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, arguments.Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words: list[str] = []
        for word in args or ():  # argparse would take -7,-8 or -1e3 for an option
            if words and re.fullmatch(r"--[\w-]+", words[-1]) and re.match(r"-\.?\d+[,e]", word):
                word = f"{words.pop()}={word}"
            words.append(word)
        return super().parse_known_args(args and words, namespace)

    def error(self, message: str) -> NoReturn:
        note(f"structperf: error: {message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser(only: str | None = None) -> ArgumentParser:
    """Return the parser. It is built sooner with the options of ``only`` one command."""
    parser = _Parser(
        prog="structperf",
        description="Train readable models for F1, partial AUC, precision@k, NDCG and more.",
        epilog="To start: structperf fit data.csv model.json --loss f1",
    )
    parser.add_argument("--version", action="version", version=f"structperf {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *options: Callable[[ArgumentParser], None]) -> None:
        sub = commands.add_parser(name, help=summary, description=summary)
        for add in options if only in (None, name) else ():
            add(sub)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")

    command("fit", "train a model for a measure and save it", add_data, _fit)
    command("predict", "print the score and label of each row", add_data, add_model, _predict)
    command("evaluate", "score a model on labelled rows", add_data, add_model, _evaluate)
    command("report", "write a page of HTML for a reviewer", add_data, add_model, _report)
    command("monitor", "check new rows for drift; status 3 on alarm", add_data, add_model, _monitor)
    command("compare", "cross-validate the methods on a measure", add_data, _compare)
    command("explain", "print a card, or what each column adds to the score", add_model, _explain)
    command("revise", "replace or drop terms, or state a new prior", add_data, add_model, _revise)
    command("export", "write a model as a SQL query or an ONNX file", add_model, _export)

    command("score", "judge a column of scores from any system, or a TREC run", add_data, _score)
    command("threshold", "choose where to cut a column of scores", add_data, _threshold)
    command("losses", "say what each measure is, plugins included")

    command("demo", "train a card on real data, score it and write its report", _demo)
    return parser


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=files.output(files.MODEL), metavar="MODEL", help="the JSON file to write")
    add("--method", choices=METHODS, help="default: structural, if it can train for the measure")
    arguments.add_training(parser)
    add("--jobs", dest="n_jobs", type=at_least(1, 1024), metavar="N", help="default: all cores")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers read DATA and train")
    arguments.add_limits(parser)
    add_roles(parser, "sensitive_features", title="groups")
    arguments.add_guarantee(parser)


def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--keep", **COLUMNS, help="copy a column, such as an id, as it is; repeatable")
    add("--top", type=values.top, metavar="N|P%", help="flag the best N rows, or P percent")
    add("--probability", action="store_true", help="add the positive label's probability")
    arguments.add_reasons(parser)
    add("--all-scores", action="store_true", help="with many classes or labels: a score for each")
    written = files.output(files.PREDICTIONS)
    add("-o", "--output", type=written, metavar="FILE", help="write .csv, .json or .parquet")
    add_roles(parser, "qid", "amount", "cost", "sensitive_features", title=_RENAMED)


def _judging(parser: ArgumentParser, *more_roles: str) -> None:
    arguments.add_measure(parser, "the measure to show first (default: the model's)")
    parser.add_argument("--target", **COLUMNS, help="the true labels, if not named as in training")
    roles = "qid", "sample_weight", "amount", "cost", "sensitive_features", "groups"
    add_roles(parser, *roles, *more_roles, title=_RENAMED)
    arguments.add_prior(parser)
    arguments.add_limits(parser)
    arguments.add_intervals(parser)
    arguments.add_seed(parser)


def _evaluate(parser: ArgumentParser) -> None:
    _judging(parser)
    arguments.add_plot(parser)


def _report(parser: ArgumentParser) -> None:
    written: dict[str, Any] = {"type": files.output(files.HTML), "default": "report.html"}
    parser.add_argument("-o", "--output", **written, metavar="FILE", help="default: report.html")
    parser.add_argument("--title", metavar="TEXT", help="the heading of the page")
    _judging(parser, "time")


def _monitor(parser: ArgumentParser) -> None:
    parser.add_argument("--target", **COLUMNS, help="the true labels, if not named as in training")
    roles = "qid", "sample_weight", "amount", "cost", "sensitive_features"
    add_roles(parser, *roles, title=_RENAMED)


def _compare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    methods = (*METHODS, "boosting")
    add("--method", choices=methods, action="append", help="repeat for several (default: all)")
    add("--folds", type=at_least(2), default=5, metavar="N", help="default: 5")
    add("--conditions", type=values.counts, metavar="N,N", help="scorecards of these sizes")
    arguments.add_training(parser)
    arguments.add_intervals(parser)
    arguments.add_plot(parser)


def _explain(parser: ArgumentParser) -> None:
    add = parser.add_argument
    several: dict[str, Any] = COLUMNS | {"metavar": "NAME"}
    add("--term", **several, help="only this, in full; repeatable")
    add("--all", action="store_true", help="every term in full")
    add("--format", choices=("text", "markdown", "csv"), help="of a scorecard; default: text")
    add("--class", dest="of", metavar="NAME", help="with many classes or labels: only this one")
    arguments.add_plot(parser)


def _revise(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    table: dict[str, Any] = {"type": files.output(files.TERMS), "metavar": "FILE"}
    add("--write-terms", **table, help="first: write the terms as CSV, to edit in a spreadsheet")
    written = files.output(files.MODEL)
    add("-o", "--output", type=written, metavar="FILE", help="then: write the revised model")
    add = parser.add_argument_group("what to change").add_argument
    summary = "the edited CSV; a term that it lacks is dropped"
    add("--terms", type=files.InputPath, metavar="FILE", help=summary)
    add("--terms-encoding", type=values.encoding, metavar="NAME", help="default: utf-8")
    add("--drop", action="append", default=[], metavar="TERM", help="leave a term out; repeatable")
    add("--reason", metavar="TEXT", help="why, for the model's record")
    arguments.add_prior(parser)
    parser.add_argument("--target", **COLUMNS, help="the true labels, if not named as in training")
    roles = "qid", "sample_weight", "amount", "cost", "sensitive_features", "groups"
    add_roles(parser, *roles, title=_RENAMED)


def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    written = files.output(files.EXPORT)
    add("-o", "--output", type=written, metavar="FILE", help="default: print the query")
    add("--format", choices=("sql", "onnx"), help="default: onnx if FILE ends in .onnx, else sql")
    add("--probability", action="store_true", help="add the positive label's probability")
    arguments.add_reasons(parser)
    add = parser.add_argument_group("SQL").add_argument
    add("--dialect", metavar="NAME", help="duckdb (default), sqlite, postgres, mariadb or another")
    add("--table", metavar="NAME", help="the table to read (default: rows)")
    add("--schema", metavar="NAME", help="the schema that holds the table")
    add("--keep", **COLUMNS, help="copy a column; repeatable")
    add_roles(parser, "amount", "cost", "sensitive_features", title=_RENAMED)


def _score(parser: ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure; see `structperf losses`", required=True)
    add = parser.add_argument
    add("--target", metavar="COLUMN", help="the true labels or grades")
    add("--score", **COLUMNS, help="scores or predicted labels; repeat to compare")
    arguments.add_pos_label(parser)
    arguments.add_prior(parser)
    add("--threshold", type=values.finite, metavar="T", help="call the scores above T positive")
    add("--by", metavar="COLUMN", help="also give the measure within each group of this column")
    add_roles(parser, "qid", "sample_weight", "amount", "cost", "groups")

    add = parser.add_argument_group("queries").add_argument
    add("--per-query", action="store_true", help="also give each query's value")
    add(
        "--empty",
        choices=("skip", "zero", "one"),
        help="what a query with nothing relevant counts as (default: skip; zero with --qrels)",
    )
    add(
        "--qrels",
        type=files.InputPath,
        metavar="FILE",
        help="TREC judgments; DATA is then a TREC run",
    )
    runs: dict[str, Any] = COLUMNS | {"type": files.InputPath, "metavar": "FILE"}
    add("--run", **runs, help="another TREC run to compare it with; repeatable")
    add("--doc", metavar="COLUMN", help="each row's document, for the next two")
    add("--write-run", type=files.output(files.RUN), metavar="FILE", help="the scores, as a run")
    add(
        "--write-qrels", type=files.output(files.QRELS), metavar="FILE", help="the target, as qrels"
    )
    arguments.add_intervals(parser)
    arguments.add_plot(parser)
    arguments.add_seed(parser)


def _threshold(parser: ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure to make best (default: f1; recall within limits)")
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the true labels")
    add("--score", required=True, metavar="COLUMN", help="scores that are high for the positives")
    arguments.add_pos_label(parser)
    arguments.add_prior(parser)
    add_roles(parser, "sample_weight", "amount", "cost", "sensitive_features", "groups", "time")
    arguments.add_limits(parser)
    arguments.add_guarantee(parser)
    arguments.add_plot(parser)
    arguments.add_seed(parser)


def _demo(parser: ArgumentParser) -> None:
    summary = "the report; default: in a new temporary folder"
    parser.add_argument(
        "-o", "--output", type=files.output(files.HTML), metavar="FILE", help=summary
    )
    parser.add_argument("--splits", type=at_least(1), default=3, metavar="N", help="default: 3")
    arguments.add_seed(parser)
