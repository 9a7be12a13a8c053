"""The list of commands. Each has its options here, and a ``run(args)`` in the module of its name.

Nothing heavy is imported here, so that ``--help`` is quick.
"""

from __future__ import annotations

import argparse
from typing import NoReturn

from structperf import __version__
from structperf.cli import arguments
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

    command("losses", "list the measures and their parameters, plugins included")

    command("demo", "train and score on the data that scikit-learn ships", _demo)
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--splits", type=at_least(1), default=3, metavar="N", help="default: 3")
    arguments.add_seed(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    arguments.add_training(parser)
    add = parser.add_argument
    add("--method", choices=METHODS, help="default: structural, if it can train for the measure")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers read DATA and train")
    limits = parser.add_argument_group("limits on the threshold of --method plug-in")
    for name in ("--max-fpr", "--min-recall", "--min-precision"):
        limits.add_argument(name, type=float, metavar="SHARE")


def _predict(parser: argparse.ArgumentParser) -> None:
    arguments.add_scoring(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    arguments.add_measure(parser, "the measure to show first (default: the model's)")
    arguments.add_intervals(parser)
    arguments.add_seed(parser)


def _compare(parser: argparse.ArgumentParser) -> None:
    arguments.add_training(parser)
    add = parser.add_argument
    add("--method", choices=METHODS, action="append", help="repeat for several (default: all)")
    add("--folds", type=at_least(2), default=5, metavar="N", help="default: 5")
    arguments.add_intervals(parser)
