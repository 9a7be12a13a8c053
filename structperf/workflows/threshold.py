"""Where to cut a column of scores that any system made."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf import metrics
from structperf._typing import Floats
from structperf.constraints import Constraint, ConstraintCheck, group_counts, groups_for
from structperf.data.roles import GROUP
from structperf.data.source import Source
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.evidence import with_evidence, with_prior
from structperf.decisions.limits import Limits, warn_about
from structperf.decisions.margins import held_out_limits
from structperf.decisions.rules import HeldOutLimit
from structperf.decisions.thresholds import PLUG_IN, aim_of
from structperf.io.errors import Notify, in_file, quote
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task
from structperf.metrics.threshold import threshold_at
from structperf.workflows.labelled import Labelled, target_of
from structperf.workflows.options import Roles, check_money
from structperf.workflows.scored_file import ScoredFile

_COMPANIONS = ("precision", "recall", "fpr")


@dataclass(frozen=True)
class ThresholdResult:
    """The threshold of each group, or one under the key None, and what it achieves on the rows."""

    thresholds: dict[Any, float]
    rows: Labelled
    values: list[tuple[Measure, float]]  # the measure that it serves comes first
    checks: list[ConstraintCheck]
    held_out: Sequence[HeldOutLimit]


def threshold(
    source: Source,
    measure: Measure | None,
    note: Notify,
    *,
    target: str,
    score: str,
    roles: Roles,
    pos_label: str | None = None,
    constraints: Sequence[Constraint] = (),
    confidence: float | None = None,
    prior: float | None = None,
    per_group: bool = False,
    random_state: int = 0,
) -> ThresholdResult:
    """Find the best cut within the limits. By default it serves F1, or what the limits leave."""
    limits = Limits(constraints, confidence)
    measure = _goal(measure, constraints, note)
    check_money(roles, measure)
    with in_file(source.path):
        file = ScoredFile(source, target, roles, note, [score])
        labels, y = file.two_classes(pos_label)
        scores, keywords = file.numbers(score), file.keywords()
        names, group = groups_for(limits.constraints, keywords.get(GROUP), y.size)
        judged = with_prior(with_evidence(replace(target_of(y, keywords), sensitive=group)), prior)
        keywords |= {} if judged.weight is None else {"sample_weight": judged.weight}
        scored = Scored(judged, scores, _earnings(measure, y, keywords))
        cuts = _search(measure, scored, limits, per_group, random_state)
        decided = scores > cuts[group if per_group else 0]
        rows = Labelled(y, scores, decided, None, keywords)
        warn_about(measure, group_counts(y, decided, group), limits, names)
        others = [get_measure(name) for name in _COMPANIONS if name != measure.name]
        values = [(each, rows.score(each)) for each in [measure, *others]]
        if metrics.auc(y, scores) < 0.5:
            note(f"warning: the rows labelled {quote(labels.positive)} mostly score lower")
    thresholds = dict(zip(names.tolist() if per_group else [None], cuts.tolist(), strict=True))
    held_out = held_out_limits(limits, scored, cuts if per_group else cuts[0])
    return ThresholdResult(thresholds, rows, values, rows.checks(constraints), held_out)


def _goal(measure: Measure | None, limits: Sequence[Constraint], note: Notify) -> Measure:
    """Return what the cut is to make best."""
    bounds = {str(limit).split()[0] for limit in limits if not limit.needs_groups}
    # A floor on recall leaves precision to make best, and any other bound, recall.
    left = "precision" if bounds <= {"recall", "tpr"} else "recall"
    measure = for_task(measure or get_measure(left if bounds else "f1"), "binary")[0]
    if "binary" not in measure.tasks:
        raise ValueError(f"a threshold needs a measure of two classes, which {measure.name} is not")
    point = measure.operating_point()
    if measure.kind == "labels" or point.depth or point.limits:
        return measure
    goal = get_measure(left) if bounds else aim_of(measure, PLUG_IN, 1, 1).goal
    note(f"{measure.name} is the same at every cut, so the cut serves {goal.name}")
    return goal


def _earnings(measure: Any, y: Any, keywords: dict[str, Floats]) -> Floats | None:
    if not measure.needs_amount:
        return None
    return measure.earnings(y, as_money(keywords["amount"], keywords.get("cost"), y.size))


def _search(measure: Measure, rows: Scored, limits: Limits, per_group: bool, seed: int) -> Floats:
    """Return the threshold, or one for each group, with no more digits than it needs."""
    measure.check_size(rows.y.size if rows.weight is None else rows.weight.sum())
    if getattr(measure, "break_even", None) is not None:
        # These scores have no known break-even point, so it is where the most is earned.
        cuts = Cuts([rows.counted()])
        measure = copy.copy(measure)
        vars(measure)["break_even"] = threshold_at(cuts.scores, int(cuts.gains.argmax()))
    found = np.atleast_1d(
        ThresholdSearch(measure, rows, PLUG_IN, limits).threshold(per_group, seed)
    )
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
