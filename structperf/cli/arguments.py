"""The options that commands share. Nothing heavy is imported here, so that ``--help`` is quick.

An option's ``dest`` is the keyword that it sets in Python.
"""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from structperf.cli import files, values
from structperf.cli.values import at_least, positive, share
from structperf.workflows.options import Bootstrap, flag, is_given, refuse_unused

if TYPE_CHECKING:
    from structperf.constraints import Constraint
    from structperf.data.source import Source
    from structperf.losses.base import Measure

METHODS = ("structural", "plug-in", "weighted", "additive", "scorecard")
COLUMNS: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}

_ROLES = {
    "qid": "each row's query, or the period that has a budget of its own",
    "sample_weight": "how much each row matters",
    "amount": "each row's money, for value_at_k and profit",
    "cost": "what flagging each row costs, for profit",
    "sensitive_features": "each row's group, for --parity and for results by group",
    "groups": "whose row it is, such as a patient; a subject's rows stay together",
    "time": "each row's date; what is learnt must carry to later rows",
}
_SHORT_LIMITS = ("max_fpr", "min_recall", "min_precision")
_READING = ("format", "separator", "decimal", "header", "encoding", "quoting")


class Once(argparse.Action):
    """Stores a value, and refuses a second one, which would silently replace the first."""

    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        seen = vars(args).setdefault("given", {})
        if seen.setdefault(self.dest, value) != value:
            parser.error(f"{option} is given twice, but takes one value")
        setattr(args, self.dest, value)


class _YesOrNo(Once, argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        super().__call__(parser, args, not str(option).startswith("--no-"), option)


class _Parameters(argparse.Action):
    """Gathers KEY=VALUE pairs in a dict."""

    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        found = dict(getattr(args, self.dest))
        if found.setdefault(*value) != value[1]:
            parser.error(f"{option} gives {value[0]} twice")
        setattr(args, self.dest, found)


class _NumbersByColumn(argparse.Action):
    """Gathers a dict of numbers by column, or one list for every column."""

    def __call__(self, parser: Any, args: Any, value: Any, option: str | None = None) -> None:
        (name, numbers), found = value, getattr(args, self.dest)
        if not name and (self.dest == "bins" or isinstance(found, dict)):
            parser.error(f"{option} needs a column here, as in age=25,40")
        if name and isinstance(found, list):
            parser.error(f"{option} takes numbers for every column, or by column, but not both")
        before = (found or {}).get(name, []) if name else found or []
        numbers = sorted({*before, *numbers})
        setattr(args, self.dest, (found or {}) | {name: numbers} if name else numbers)


def add_data(parser: ArgumentParser) -> None:
    formats = "CSV, Parquet, JSON Lines or SVM-light, also compressed; or a folder of Parquet files"
    parser.add_argument("data", type=files.InputPath, metavar="DATA", help=formats)
    add = parser.add_argument_group("reading DATA (seldom needed)").add_argument
    add("--format", choices=("csv", "parquet", "jsonl", "svmlight"))
    add("--separator", type=values.separator, metavar="CHAR", help="a character, 'tab' or 'space'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=_YesOrNo, help="whether a row names the columns")
    add(
        "--quoting",
        action=_YesOrNo,
        help="--no-quoting: quotation marks are ordinary characters, such as ditto or inch marks",
    )
    add("--encoding", type=values.encoding, metavar="NAME", help="default: utf-8")


def source_of(args: Namespace) -> Source:
    from structperf.workflows.sources import checked_source

    return checked_source(args.data, **{k: v for k in _READING if (v := vars(args)[k]) is not None})


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=files.InputPath, metavar="MODEL", help="the model's JSON file"
    )


def add_measure(parser: ArgumentParser, summary: str, required: bool = False) -> None:
    parser.add_argument("--loss", required=required, metavar="NAME", help=summary)
    parser.add_argument(
        "--param",
        type=values.key_value,
        action=_Parameters,
        default={},
        metavar="KEY=VALUE",
        help="a parameter of the measure, such as k=10; repeat for several",
    )


def measure_of(args: Namespace) -> Measure:
    from structperf.losses.registry import get_measure

    return get_measure(args.loss, **args.param)


def add_roles(parser: ArgumentParser, *roles: str, title: str = "further columns") -> None:
    """Add an option that names the column of each of these keywords."""
    group = parser.add_argument_group(title)
    for role in roles:
        group.add_argument(flag(role), dest=role, metavar="COLUMN", help=_ROLES[role])


def roles_of(args: Namespace) -> dict[str, str]:
    """Return the column that an option names for each keyword."""
    return given(args, *(role for role in _ROLES if role in args))


def given(args: Namespace, *keywords: str) -> dict[str, Any]:
    """Return those of the options that were given."""
    return {key: vars(args)[key] for key in keywords if is_given(vars(args)[key])}


def add_pos_label(parser: ArgumentParser) -> None:
    summary = "default: 1, yes or true, else the rarer label"
    parser.add_argument("--pos-label", metavar="VALUE", help=summary)


def add_prior(parser: ArgumentParser) -> None:
    summary = "the true share of positives, if the file has another"
    parser.add_argument("--prior", type=values.rate, metavar="SHARE", help=summary)


def add_reasons(parser: ArgumentParser) -> None:
    add = parser.add_argument
    summary = "add the N columns that count most against a row, with their values and points"
    add("--reasons", type=at_least(1, 1000), metavar="N", help=summary)
    pairs: dict[str, Any] = {"type": values.column_text, "action": _Parameters, "default": {}}
    add("--wording", **pairs, metavar="COLUMN=TEXT", help="your words for a reason; repeatable")


def add_limits(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("limits on what is flagged").add_argument
    several: dict[str, Any] = {"type": values.level, "action": "append", "default": []}
    add("--at-least", **several, metavar="MEASURE=LEVEL", help="such as precision=0.5; repeatable")
    add("--at-most", **several, metavar="MEASURE=LEVEL", help="such as selection_rate=0.05")
    add(
        "--parity",
        **several,
        metavar="RATE=GAP",
        help="the widest gap between groups in selection_rate, tpr, fpr or precision",
    )
    for name in _SHORT_LIMITS:
        add(flag(name), type=float, metavar="SHARE")


def add_guarantee(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--per-group", action="store_true", help="with --parity: a threshold for each group")
    summary = "make the limits hold on new rows with this probability, such as 0.95"
    add("--confidence", type=share, metavar="LEVEL", help=summary)


def limits_of(args: Namespace) -> list[Constraint]:
    from structperf.constraints import AtLeast, AtMost, Parity
    from structperf.decisions.limits import named_constraints
    from structperf.metrics.threshold import check_limits

    kinds = (AtLeast, args.at_least), (AtMost, args.at_most), (Parity, args.parity)
    short = named_constraints(check_limits(*(vars(args)[name] for name in _SHORT_LIMITS)))
    return [*(kind(*level) for kind, levels in kinds for level in levels), *short]


def check_parity(args: Namespace) -> None:
    if args.parity and not args.sensitive_features:
        raise ValueError("--parity compares groups: name their column with --group")
    if not args.parity:
        refuse_unused({"per_group": getattr(args, "per_group", None)}, "is for --parity")


def add_training(parser: ArgumentParser) -> None:
    add_measure(parser, "the measure to train for; see `structperf losses`", required=True)
    add_pos_label(parser)
    add_prior(parser)
    add = parser.add_argument_group("columns; each option can be repeated").add_argument
    add("--target", **COLUMNS, help="default: the last column; repeat for a column a label")
    add("--ignore", **COLUMNS, help="leave a column out")
    add("--categorical", **COLUMNS, help="take a column as codes, exactly as written")
    add("--text", **COLUMNS, help="take a column as free text, and learn from its words")
    add(
        "--special",
        dest="special_values",
        type=values.numbers_by_column,
        action=_NumbersByColumn,
        metavar="[COLUMN=]CODES",
        help="numbers that are codes and no amounts, such as months=-7,-8",
    )
    add_roles(parser, *(role for role in _ROLES if role != "sensitive_features"))

    add = parser.add_argument_group("training").add_argument
    add("-C", "--C", type=values.strength, help="higher fits closer; 'auto' cross-validates")
    add("--no-scale", action="store_true", help="linear models: use the numbers as they are")
    add("--surrogate", metavar="NAME", help="structural: auto, hinge, ramp or smooth")
    add("--solver", metavar="NAME", help="one_slack (default), cutting_plane, pegasos or a plugin")
    add("--tol", type=positive, help="the relative gap at which the solver stops")
    summary = "stop and keep the best model so far"
    add(
        "--time-limit",
        "--max-time",
        dest="max_time",
        type=positive,
        metavar="SECONDS",
        help=summary,
    )
    add_seed(parser)

    add = parser.add_argument_group("a simpler model").add_argument
    add("--max-features", type=at_least(1), metavar="N", help="use no more features than this")
    add("--l1-ratio", type=values.fraction, metavar="SHARE", help="above 0, weak features drop out")
    add("--increasing", **COLUMNS, help="the score never falls as this column rises; repeatable")
    add("--decreasing", **COLUMNS, help="the score never rises with this column; repeatable")
    add("--interactions", type=at_least(0), metavar="N", help="additive: the pairs of columns")

    add = parser.add_argument_group("--method scorecard").add_argument
    add("--max-conditions", type=at_least(1), metavar="N", help="cuts and splits in all")
    add("--max-points", type=at_least(1), metavar="N", help="keep every line within ±N points")
    add("--peak", **COLUMNS, help="the risk rises and then falls with this column; repeatable")
    add("--valley", **COLUMNS, help="the risk falls and then rises with this column; repeatable")
    add("--required", **COLUMNS, help="a column that the card must have; repeatable")
    cuts: dict[str, Any] = {"type": values.numbers_by_column, "action": _NumbersByColumn}
    add("--bins", **cuts, metavar="COLUMN=CUTS", help="your own cuts, such as age=25,40,60")
    add(
        "--pdo", type=positive, metavar="POINTS", help="a lender's scale: points to double the odds"
    )
    add("--base-points", type=values.finite, metavar="POINTS", help="with --pdo; default: 600")
    add("--base-odds", type=positive, metavar="ODDS", help="good to bad at those; default: 50")


def add_intervals(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--confidence", type=share, metavar="LEVEL", help="of the intervals; default: 0.95")
    resamples = at_least(2, 1_000_000)
    add("--resamples", dest="n_resamples", type=resamples, metavar="N", help="default: 1000")


def bootstrap_of(args: Namespace) -> Bootstrap:
    return Bootstrap(**given(args, *Bootstrap._fields))


def add_plot(parser: ArgumentParser) -> None:
    summary = "also draw the result, as .png, .svg or .pdf"
    parser.add_argument("--plot", type=files.output(files.PICTURE), metavar="FILE", help=summary)


def add_seed(parser: ArgumentParser) -> None:
    seed: dict[str, Any] = {"dest": "random_state", "type": at_least(0), "default": 0}
    parser.add_argument("--seed", **seed, metavar="N", help="default: 0")
