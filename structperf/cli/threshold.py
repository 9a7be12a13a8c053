"""``structperf threshold``: where to cut a column of scores that any system made."""

from __future__ import annotations

import copy
import math
from argparse import Namespace
from typing import Any

import numpy as np

from structperf import metrics
from structperf._typing import Floats
from structperf.cli import common, output, pictures
from structperf.cli import limits as flags
from structperf.cli.judged import JudgedRows, shown
from structperf.constraints import check_constraints, group_counts, groups_for
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.thresholds import PLUG_IN, aim_of
from structperf.io.errors import count, in_file, quote
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task
from structperf.metrics.inputs import as_weights
from structperf.metrics.threshold import threshold_at

_COMPANIONS = ("precision", "recall", "fpr")


def run(args: Namespace) -> None:
    limits = Limits(flags.constraints_of(args), args.confidence, **flags.named_of(args))
    measure = _chosen_measure(args, limits)
    with in_file(args.data):
        file = JudgedRows(args, [args.score], [args.group])
        labels, y = file.two_classes()
        scores, keywords = file.numbers(args.score), file.keywords()
        groups = file.categories(args.group)[0] if args.group else None
        names, group = groups_for(limits.constraints, groups, y.size)
        weight, gain = keywords.get("sample_weight"), _earnings(measure, y, keywords)
        rows = Scored(Target(y, as_weights(weight, y.size), sensitive=group), scores, gain)
        thresholds = _search(args, measure, rows, limits)
        flagged = scores > thresholds[group if args.per_group else 0]
        warn_about(measure, group_counts(y, flagged, group), limits, names)
        shared = {"sample_weight": weight}
        checks = check_constraints(
            limits.constraints, y, flagged, sensitive_features=groups, **shared
        )
        values = [
            (each, metrics.score(each, y, flagged if each.kind == "labels" else scores, **keys))
            for each, keys in _reported(measure, keywords)
        ]
        if metrics.auc(y, scores) < 0.5:
            output.note(f"warning: the rows labelled {quote(labels.positive)} mostly score lower")
        if args.plot:
            options = {"sensitive_features": groups, "constraints": limits.constraints, **keywords}
            _draw(args.plot, measure, rows, float(thresholds[0]), options)

    by_group = dict(zip(names.tolist(), thresholds.tolist(), strict=False))
    if args.json:
        output.print_json(
            {
                **({"thresholds": by_group} if args.per_group else {"threshold": thresholds[0]}),
                "n_rows": y.size,
                "n_flagged": flagged.sum(),
                "confidence": args.confidence,
                "measures": [{"name": m.name, "params": m.params, "value": v} for m, v in values],
                "limits": flags.checks_json(checks),
            }
        )
        return
    for name, threshold in by_group.items() if args.per_group else [(None, thresholds[0])]:
        where = "" if name is None else f"in the group {shown(name)}, "
        print(f"{where}flag the rows where {shown(args.score)} > {float(threshold)!r}")
    print(f"that is {flagged.sum()} of {count(y.size, 'row')} ({flagged.mean():.1%})\n")
    output.print_table(["measure", "value"], [[output.describe(m), f"{v:.4f}"] for m, v in values])
    if checks:
        print()
        output.print_table(["limit", "value", "met"], flags.check_rows(checks))


def _chosen_measure(args: Namespace, limits: Limits) -> Measure:
    """Return what the cut is to make best, after refusing options that do not go together."""
    if args.loss is None and args.param:
        raise ValueError("--param is for the measure that --loss names")
    if args.loss is not None:
        measure = for_task(get_measure(args.loss, **dict(args.param)), "binary")[0]
    else:  # a floor on recall leaves precision to make best, and any other bound, recall
        bounds = [str(limit).split()[0] for limit in limits.constraints if not limit.needs_groups]
        on_recall = set(bounds) <= {"recall", "tpr"}
        measure = get_measure("f1" if not bounds else "precision" if on_recall else "recall")
    if "binary" not in measure.tasks:
        raise ValueError(f"a threshold needs a measure of two classes, which {measure.name} is not")
    common.check_money(args, measure)
    if (args.group or args.per_group) and not args.parity:
        raise ValueError("--group and --per-group go with --parity")
    if args.plot:
        if args.per_group:
            raise ValueError("--plot draws one threshold, so it cannot be used with --per-group")
        pictures.check_path(args.plot, args.data)
    point = measure.operating_point()
    if measure.kind != "labels" and not (point.depth or point.limits or limits.named):
        goal = aim_of(measure, PLUG_IN, 1, 1).goal
        output.note(f"{measure.name} is the same at every cut, so the cut serves {goal.name}")
        return goal
    return measure


def _earnings(measure: Any, y: Any, keywords: dict[str, Floats]) -> Floats | None:
    if not measure.needs_amount:
        return None
    return measure.earnings(y, as_money(keywords["amount"], keywords.get("cost"), y.size))


def _search(args: Namespace, measure: Measure, rows: Scored, limits: Limits) -> Floats:
    """Return the threshold, or one for each group, with no more digits than it needs."""
    measure.check_size(rows.y.size if rows.weight is None else rows.weight.sum())
    if getattr(measure, "break_even", None) is not None:
        # These scores have no known break-even point, so it is where the most is earned.
        cuts = Cuts([rows.counted()])
        measure = copy.copy(measure)
        vars(measure)["break_even"] = threshold_at(cuts.scores, int(cuts.gains.argmax()))
    search = ThresholdSearch(measure, rows, PLUG_IN, limits)
    found = np.atleast_1d(search.threshold(args.per_group, args.seed))
    return np.array([_shortest(threshold, rows.scores) for threshold in found.tolist()])


def _shortest(threshold: float, scores: Floats) -> float:
    """Round a threshold, but keep it in the middle half of its gap between two scores."""
    below = scores.max(where=scores <= threshold, initial=-math.inf)
    above = scores.min(where=scores > threshold, initial=math.inf)
    if not math.isfinite(threshold):
        return threshold
    room = min(threshold - below, above - threshold) / 2
    rounded = (float(f"{threshold:.{digits}e}") for digits in range(17))
    return next(t for t in rounded if abs(t - threshold) <= room and below <= t < above)


def _reported(measure: Measure, keywords: dict[str, Floats]) -> list[tuple[Measure, Any]]:
    shared = {"sample_weight": keywords.get("sample_weight")}
    others = [get_measure(name) for name in _COMPANIONS if name != measure.name]
    return [(measure, keywords), *((other, shared) for other in others)]


def _draw(path: str, measure: Measure, rows: Scored, at: float, options: dict[str, Any]) -> None:
    from matplotlib.figure import Figure

    from structperf.plot import ThresholdDisplay

    figure = Figure(figsize=(7, 4.8), layout="constrained")
    ThresholdDisplay.from_predictions(
        rows.y, rows.scores, measure=measure, threshold=at, ax=figure.subplots(), **options
    )
    pictures.save(figure, path)
