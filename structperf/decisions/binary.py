"""The best threshold for a measure within the user's limits: one for all rows, or one a group."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from structperf._typing import Bools, Floats
from structperf.constraints import AtMost
from structperf.decisions.calibrating import platt
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.groups import Evaluator, GroupCuts, best_group_rule, certified_rules
from structperf.decisions.guarantees import (
    guaranteed_cuts,
    independent_rows,
    too_few_rows,
    within_class_rates,
)
from structperf.decisions.limits import (
    Limits,
    UnmetLimitError,
    cuts_within,
    is_extreme,
    named_constraints,
    violation,
)
from structperf.decisions.margins import MARGIN, Margin, safest_cuts
from structperf.decisions.rules import are_probabilities, log_odds
from structperf.decisions.thresholds import CutDefaults, aim_of, operating_threshold
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.target import Target
from structperf.metrics.threshold import allowed_cuts, threshold_at

# Among many cuts, one differs by about two standard errors by chance. So a cut must earn this many
# more than the break-even one to replace it, or miss a limit by as many to rule it out.
_MIN_Z_SCORE = 3.0


class ThresholdSearch:
    """The thresholds of some rows, and the best of them for a measure within limits.

    Where no threshold meets the limits, ``UnmetLimitError`` says how near they get.

    Parameters
    ----------
    also : Scored, optional
        Other rows on which the limits must hold too, in hard counts.
    n_rows : float, optional
        What a count ``k`` is out of, if not the ``list_size`` of the rows' target.
    """

    def __init__(
        self,
        measure: Measure,
        rows: Scored,
        defaults: CutDefaults,
        limits: Limits,
        also: Scored | None = None,
        n_rows: float | None = None,
    ) -> None:
        self.measure, self.defaults, self.limits = measure, defaults, limits
        self.rows, self.n_rows = rows.counted(), n_rows or rows.target.list_size
        self.samples = [self.rows] if also is None else [self.rows, also.counted()]
        self.n_groups = max(s.n_groups for s in self.samples) if limits.needs_groups else 1

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts(self.samples, self.n_groups)

    @cached_property
    def allowed(self) -> Bools:
        """The cuts at which the limits hold in hard counts."""
        return cuts_within(self.limits.constraints, self.cuts, allowed_cuts(self.cuts.curve))

    def best(self, allowed: Bools | None = None, warn: bool = True) -> float:
        """Return the best of some cuts; by default, of those that just meet the limits.

        ``warn`` is that of :func:`operating_threshold`.
        """
        allowed = self.allowed if allowed is None else allowed
        if getattr(self.measure, "break_even", None) is not None:
            return _profit_threshold(self.measure, self.rows, self.cuts, allowed)
        options: dict[str, Any] = {"limits": self.limits.named, "n_rows": self.n_rows, "warn": warn}
        curve = self.cuts.curve
        return operating_threshold(self.measure, curve, self.defaults, allowed=allowed, **options)

    def threshold(self, by_group: bool = False, random_state: Any = None) -> float | Floats:
        """Return the threshold at which the limits hold on new rows, or one for each group."""
        rng = np.random.default_rng(random_state or 0)  # the same rows give the same rule
        if by_group:
            return self.by_group(rng)
        return self.with_margin() if self.limits.confidence is None else self.guaranteed(rng)

    def with_margin(self, warn: bool = True) -> float:
        """Return the best threshold that clears the limits by the margin, or comes nearest."""
        try:
            allowed = self.allowed
        except UnmetLimitError:
            if (likely := self._likely_cuts()) is None:
                raise
            return self.best(likely, warn)
        if not self.limits:
            return self.best(allowed, warn)
        plain = self.best(allowed, warn=False)
        if self.limits.needs_groups and not is_extreme(self.rows.counts(plain)):
            # To flag all rows or none has parity by any margin, and is no use.
            pooled = Cuts(self.samples).counts(np.arange(self.cuts.size))[:, 0]
            allowed = allowed & ~is_extreme(pooled)
        margins = [Margin.at(limit, self.rows, plain) for limit in self.limits.constraints]
        return self.best(safest_cuts(margins, self.cuts, allowed), warn)

    def guaranteed(self, rng: np.random.Generator, expected: float | None = None) -> float:
        """Return the best threshold at which the limits hold on new data with their confidence."""
        allowed = within_class_rates(self.limits, self.rows, self.cuts, rng)
        try:
            allowed &= self.allowed
        except UnmetLimitError as error:
            doubt = f"the {self.rows.y.size:,} that are held out may be too few rows to show more"
            raise UnmetLimitError(f"{error}; {doubt}") from None
        return self.best(guaranteed_cuts(self.limits, self.rows, self.cuts, allowed, rng, expected))

    def by_group(self, rng: np.random.Generator, margin: float = MARGIN) -> Floats:
        """Return a threshold for each group, with a margin or with the limits' confidence.

        Where the best single threshold has parity anyway, all groups get it.
        """
        rows, limits = self.rows, self.limits.constraints
        n_pos, n_neg = rows.target.class_sizes
        size, share = self.n_rows, n_pos / (n_pos + n_neg)
        aim = aim_of(self.measure, self.defaults, size, share * size, self.limits.named)
        own = named_constraints(aim.limits)
        own += () if aim.share is None else (AtMost("selection_rate", min(aim.share, 1.0)),)
        evaluate = _evaluator(aim.goal if rows.gain is None else None)
        cuts = GroupCuts(self.samples, self.n_groups)
        if self.limits.confidence is None and margin and (shared := self._shared()) is not None:
            return np.full(self.n_groups, shared)
        try:
            plain = cuts.thresholds(best_group_rule(cuts, evaluate, (*limits, *own)))
        except UnmetLimitError as error:
            if not own:
                raise
            # What the user asked for comes before a limit that is only the measure's own.
            if "min_precision" in aim.limits:
                evaluate = _evaluator(get_measure("precision"))
            own, plain = (), cuts.thresholds(best_group_rule(cuts, evaluate, limits))
            name = self.measure.name
            warnings.warn(f"{error}, so the limit of {name} itself is let go", stacklevel=2)

        if self.limits.confidence is not None:
            sample, weights = independent_rows(rows, rng)
            cuts = GroupCuts([rows, sample], self.n_groups)
            rules, passed = certified_rules(cuts, limits, weights, 1 - self.limits.confidence)
            counts = cuts.counts(rules)
            if not (passed := passed & (violation((*limits, *own), counts[:, :1]) == 0)).any():
                raise too_few_rows(self.limits, counts[:, 1], weights, rows.y.size)
            values = evaluate(counts[:, 0].sum(axis=1), cuts.gains(rules))
            return cuts.thresholds(rules[np.where(passed, values, -np.inf).argmax()])

        margins = [Margin.at(limit, rows, plain) for limit in limits]
        for share in (1, 0.5) if margin else ():
            tightened = [each.limit.tightened(share * each.width(margin)) for each in margins]
            with suppress(UnmetLimitError):
                found = cuts.thresholds(best_group_rule(cuts, evaluate, (*limits, *own), tightened))
                if is_extreme(rows.counts(plain)) or not is_extreme(rows.counts(found)):
                    return found
        return plain

    def _likely_cuts(self) -> Bools | None:
        """Return the safest cuts by calibrated counts, if the hard ones may miss by chance alone.

        The few rows at the top of a list often do. The other sample must meet the limits somewhere.
        """
        limits, rows = self.limits.constraints, self.rows
        if len(self.samples) == 1 or self.limits.needs_groups:
            return None
        expected = Cuts([_expected(rows), *self.samples])
        try:
            cuts_within(limits, Cuts(self.samples[1:]), allowed_cuts(self.samples[1].curve))
        except UnmetLimitError:
            return None
        counts = expected.counts(np.arange(expected.size))
        met = allowed_cuts(self.cuts.curve) & (violation(limits, counts[:, :1]) == 0)
        if not met.any():
            return None
        threshold = threshold_at(expected.scores, int(np.flatnonzero(met)[-1]))
        margins = [Margin.at(limit, rows, threshold) for limit in limits]
        met &= np.all([m.slack(counts[:, 1]) >= -_MIN_Z_SCORE for m in margins], axis=0)
        return safest_cuts(margins, expected, met) if met.any() else None

    def _shared(self) -> float | None:
        """Return the best single threshold, if it clears all the limits by the margin."""
        others: Any = (*self.samples[1:], None)[0], self.n_rows
        pooled = ThresholdSearch(
            self.measure, self.rows, self.defaults, self.limits.pooled, *others
        )
        try:
            threshold = pooled.with_margin(warn=False)
        except UnmetLimitError:  # thresholds that differ may yet meet them
            return None
        tables = [sample.counts(threshold) for sample in self.samples]
        own = named_constraints(self.measure.operating_point().limits)
        margins = [Margin.at(limit, self.rows, threshold) for limit in self.limits.constraints]
        strict = [*own, *(m.limit.tightened(m.width()) for m in margins)]
        holds = all(c.holds(t) for c in self.limits.constraints for t in tables)
        return threshold if holds and all(c.holds(tables[0]) for c in strict) else None


def _expected(rows: Scored) -> Scored:
    """Return each row as a positive and as a negative, weighted by Platt's probabilities."""
    odds = log_odds(rows.scores, are_probabilities(rows.scores)).clip(-1e100, 1e100)
    p = platt(rows.target, odds)(odds[:, None])[:, 0]
    weight = np.tile(rows.target.weight_or_ones, 2) * np.append(p, 1 - p)
    return Scored(Target(np.repeat([True, False], p.size), weight), np.tile(rows.scores, 2))


def _evaluator(goal: Any) -> Evaluator:
    if goal is None:
        return lambda counts, gains: gains
    sign = 1 if goal.greater_is_better else -1
    return lambda counts, gains: sign * goal.from_counts(*counts.T)


def _profit_threshold(measure: Any, rows: Scored, cuts: Cuts, allowed: Bools) -> float:
    """Return the allowed threshold nearest to break-even, unless another clearly earns more."""
    assert rows.gain is not None
    even, candidates = np.count_nonzero(cuts.scores > measure.break_even), np.flatnonzero(allowed)
    nearest = candidates[np.abs(candidates - even).argmin()]
    best = candidates[cuts.gains[candidates].argmax()]
    thresholds = [threshold_at(cuts.scores, cut) for cut in (nearest, best)]
    between = (rows.scores > thresholds[0]) != (rows.scores > thresholds[1])
    squares = rows.gain**2 * (1.0 if rows.weight is None else rows.weight)
    if cuts.gains[best] - cuts.gains[nearest] > _MIN_Z_SCORE * np.sqrt(squares[between].sum()):
        return thresholds[1]
    return measure.break_even if nearest == even else thresholds[0]
