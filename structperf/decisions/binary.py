"""The best threshold for a measure within the user's limits: one for all rows, or one a group."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from structperf._typing import Bools, Floats
from structperf.constraints import AtMost, group_counts
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.groups import Evaluator, GroupCuts, best_group_rule, certified_rules
from structperf.decisions.limits import (
    Limits,
    UnmetLimitError,
    cuts_within,
    independent_rows,
    is_extreme,
    named_constraints,
    too_few_rows,
    violation,
)
from structperf.decisions.order_statistics import check_equal_weights
from structperf.decisions.thresholds import CutDefaults, aim_of, operating_threshold
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import allowed_cuts, threshold_at

# A cut must earn this many standard errors more than the break-even one to replace it, as the best
# of many cuts earns about two more by chance.
_EVIDENCE = 3.0


def limited_threshold(
    measure: Measure,
    rows: Scored,
    defaults: CutDefaults,
    limits: Limits,
    *,
    also: Scored | None = None,
    n_rows: float | None = None,
    random_state: Any = 0,
    expected: float | None = None,
    warn: bool = True,
) -> float:
    """Return the one threshold that serves the measure best within the limits.

    The constraints hold in hard counts on ``rows``, and on ``also``. With a confidence they hold on
    new data, if the scores were not fitted to ``rows``. Otherwise ``UnmetLimitError`` says how near
    they get. ``n_rows`` is what a count ``k`` is out of, if not the weight of ``rows``.
    ``expected`` is a threshold at which other rows had parity, and where its test then begins.
    ``warn`` is that of :func:`operating_threshold`.
    """
    rows = rows.counted()
    if not limits and rows.gain is None:
        return operating_threshold(measure, rows.curve, defaults, n_rows=n_rows, warn=warn)
    cuts = Cuts([rows] if also is None else [rows, also.counted()], _n_groups(rows))

    def best(allowed: Bools, warn: bool = warn) -> float:
        if getattr(measure, "break_even", None) is not None:
            return _paying_threshold(measure, rows, cuts, allowed)
        options: dict[str, Any] = {"limits": limits.named, "allowed": allowed, "n_rows": n_rows}
        return operating_threshold(measure, cuts.curve, defaults, warn=warn, **options)

    safe = None
    if limits.confidence is not None:
        check_equal_weights(limits.promises, rows.y, rows.weight)
        safe = limits.guaranteed(rows, cuts, check_random_state(random_state), expected)
    allowed = allowed_cuts(cuts.curve, **limits.named)
    try:
        allowed = cuts_within(limits.constraints, cuts, allowed, named_constraints(limits.named))
    except UnmetLimitError as error:
        if safe is None:
            raise
        doubt = f"the {rows.y.size} that are held out may be too few rows to show more"
        raise UnmetLimitError(f"{error}; {doubt}") from None
    if safe is None:
        return best(allowed)
    safe &= allowed
    if not safe.any():
        raise too_few_rows(limits, rows.y.size)
    threshold = best(safe)
    if limits.constraints and _gives_up(rows, threshold, best(allowed, warn=False)):
        raise too_few_rows(limits, rows.y.size)
    return threshold


def group_thresholds(
    measure: Measure,
    rows: Scored,
    defaults: CutDefaults,
    limits: Limits,
    *,
    also: Scored | None = None,
    n_rows: float | None = None,
    random_state: Any = 0,
) -> Floats:
    """Do what :func:`limited_threshold` does, with a threshold for each group.

    Where the best single threshold has parity anyway, all groups get it.
    """
    rows = rows.counted()
    assert rows.group is not None
    n_groups = _n_groups(rows)
    total = float(rows.curve.tp[-1] + rows.curve.fp[-1])
    size = n_rows or total
    aim = aim_of(measure, defaults, size, rows.curve.tp[-1] * size / total, limits.named)
    own_limits = {name: level for name, level in aim.limits.items() if name not in limits.named}
    own = named_constraints(own_limits)
    constraints = (*limits.all, *own)
    if aim.share is not None:
        constraints += (AtMost("selection_rate", min(aim.share, 1.0)),)
    evaluate = _evaluator(aim.goal if rows.gain is None else None)

    cuts = GroupCuts([rows] if also is None else [rows, also.counted()], n_groups)
    if limits.confidence is None:
        pooled = replace(limits, constraints=[c for c in limits.constraints if not c.needs_groups])
        options: dict[str, Any] = {"also": also, "n_rows": n_rows, "warn": False}
        with suppress(UnmetLimitError):  # thresholds that differ may yet meet them
            shared = limited_threshold(measure, rows, defaults, pooled, **options)
            counts = cuts.counts(cuts.shared(np.array([shared])))
            if not (violation(limits.constraints, counts) or violation(own, counts[:, :1])):
                return np.full(n_groups, shared)
    try:
        rule = best_group_rule(cuts, evaluate, constraints)
    except UnmetLimitError as error:
        if not own:
            raise
        # What the user asked for comes before a limit that is only the measure's own.
        if "min_precision" in own_limits:
            evaluate = _evaluator(get_measure("precision"))
        constraints, rule = limits.all, best_group_rule(cuts, evaluate, limits.all)
        warnings.warn(f"{error}, so the limit of {measure.name} itself is let go", stacklevel=2)
    plain = cuts.thresholds(rule)
    if limits.confidence is None:
        return plain

    sample, weights = independent_rows(rows, check_random_state(random_state))
    cuts = GroupCuts([rows, sample, *([] if also is None else [also.counted()])], n_groups)
    rules = certified_rules(cuts, limits.all, weights, 1 - limits.confidence)
    rules = rules[violation(constraints, np.delete(cuts.counts(rules), 1, axis=1)) == 0]
    if not rules.size:
        raise too_few_rows(limits, rows.y.size)
    values = evaluate(cuts.counts(rules)[:, 0].sum(axis=1), cuts.gains(rules))
    thresholds = cuts.thresholds(rules[values.argmax()])
    if _gives_up(rows, thresholds[rows.group], plain[rows.group]):
        raise too_few_rows(limits, rows.y.size)
    return thresholds


def _n_groups(rows: Scored) -> int:
    return 1 if rows.group is None else int(rows.group.max()) + 1


def _evaluator(goal: Any) -> Evaluator:
    if goal is None:
        return lambda counts, gains: gains
    sign = 1 if goal.greater_is_better else -1
    return lambda counts, gains: sign * goal.from_counts(*counts.T)


def _gives_up(rows: Scored, safe: float | Floats, plain: float | Floats) -> bool:
    """Say whether only the margin of safety makes the rule flag everyone or no one."""
    extreme = [is_extreme(group_counts(rows.y, rows.scores > t)) for t in (safe, plain)]
    return extreme[0] and not extreme[1]


def _paying_threshold(measure: Any, rows: Scored, cuts: Cuts, allowed: Bools) -> float:
    """Return the allowed threshold nearest to break-even, unless another clearly earns more."""
    assert rows.gain is not None
    even, candidates = np.count_nonzero(cuts.scores > measure.break_even), np.flatnonzero(allowed)
    nearest = candidates[np.abs(candidates - even).argmin()]
    best = candidates[cuts.gains[candidates].argmax()]
    thresholds = [threshold_at(cuts.scores, cut) for cut in (nearest, best)]
    between = (rows.scores > thresholds[0]) != (rows.scores > thresholds[1])
    squares = rows.gain**2 * (1.0 if rows.weight is None else rows.weight)
    if cuts.gains[best] - cuts.gains[nearest] > _EVIDENCE * np.sqrt(squares[between].sum()):
        return thresholds[1]
    return measure.break_even if nearest == even else thresholds[0]
