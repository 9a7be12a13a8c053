"""A threshold for each group, under limits that compare the groups."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.constraints import ROUNDING, Constraint, Parity
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.guarantees import CERTIFIED_STEPS, certified, p_values
from structperf.decisions.limits import out_of_reach, violation
from structperf.metrics.threshold import threshold_at

# (tables of all rows, gains) -> how good each rule is; higher is better
Evaluator = Callable[[Floats, Floats], Floats]

# The first pass tries each group's cuts this finely, and this many windows of rates. The second
# pass makes up for the steps, so more of either only costs time.
_STEPS, _WINDOWS = 96, 1200
# What the share of negatives flagged costs beside the share of the gain, from nothing to all.
_FPR_COSTS = np.append(0, np.geomspace(0.03, 300, 9))
# The second pass tries every cut this near to the current one, which spans a step of the first.
_NEAR = 2000
# With confidence: how far the thresholds may move from equal rates towards one shared threshold.
_BLENDS = np.linspace(0, 1, 6)
# A blend must pass at this share of the risk, which is about the least that reaches any rule.
_BLEND_RISK = 0.1


class GroupCuts:
    """Every group's own cuts. A rule is one cut for each group."""

    def __init__(self, samples: Sequence[Scored], n_groups: int) -> None:
        self.parts = [Cuts([s.of_group(g) for s in samples]) for g in range(n_groups)]

    def counts(self, rules: Indices) -> Floats:
        """Return the rules' tables, of shape (rules, samples, groups, 4)."""
        return np.concatenate([p.counts(c) for p, c in zip(self.parts, rules.T, strict=True)], 2)

    def gains(self, rules: Indices) -> Floats:
        """Return the money that each rule makes, or its hits."""
        return np.sum([p.gains[c] for p, c in zip(self.parts, rules.T, strict=True)], axis=0)

    def shared(self, thresholds: Floats) -> Indices:
        """Return the rules that cut every group at the same score."""
        return np.column_stack([np.searchsorted(-p.scores, -thresholds) for p in self.parts])

    def thresholds(self, rule: Indices) -> Floats:
        """Return a rule's threshold in each group."""
        return np.array([threshold_at(p.scores, c) for p, c in zip(self.parts, rule, strict=True)])


def best_group_rule(
    cuts: GroupCuts,
    evaluate: Evaluator,
    constraints: Sequence[Constraint],
    tightened: Sequence[Constraint] = (),
) -> Indices:
    """Return the best rule found that meets the limits in hard counts.

    ``tightened`` are stricter forms of the first constraints, which the first sample must meet.

    Parity holds exactly where all groups' rates lie in one window as wide as the gap. Within a
    window the groups are independent, and each takes its best cut at some cost of a false alarm.
    The best of those rules is then refined, one group at a time.
    """

    def best_of(rules: Indices) -> tuple[Indices, tuple[float, float]]:
        counts = cuts.counts(rules)
        missed = np.maximum(violation(constraints, counts), violation(tightened, counts[:, :1]))
        values = evaluate(counts[:, 0].sum(axis=1), cuts.gains(rules))
        best = np.lexsort((counts[:, 0, :, 1].sum(axis=1), -values.round(12), missed))[0]
        return rules[best], (-missed[best], values[best])

    parities = [limit for limit in constraints if isinstance(limit, Parity)]
    grids = [_reachable(part, part.grid(_STEPS)) for part in cuts.parts]
    gaps = np.tile([limit.gap for limit in parities], (len(cuts.parts[0].samples), 1))
    gaps[0] = [limit.gap for limit in tightened if isinstance(limit, Parity)] or gaps[0]
    rule, quality = best_of(_best_in_windows(cuts, grids, parities, gaps))
    improved = True
    while improved:
        improved = False
        for g, part in enumerate(cuts.parts):
            reach = _NEAR // len(cuts.parts) + 1
            near = np.arange(max(rule[g] - reach, 0), min(rule[g] + reach, part.size))
            tried = _reachable(part, np.union1d(near, grids[g]))
            rules = np.tile(rule, (tried.size, 1))
            rules[:, g] = tried
            found, reached = best_of(rules)
            if reached > quality:
                rule, quality, improved = found, reached, True
    if quality[0] < 0:
        raise out_of_reach(constraints, cuts.counts(rule[None])[0])
    return rule


def certified_rules(
    cuts: GroupCuts, constraints: Sequence[Constraint], weights: Floats, risk: float
) -> tuple[Indices, Bools]:
    """Return rules, and which all meet the limits on new data but for a probability of ``risk``.

    The second sample of ``cuts`` holds the independent rows. Only a sequence of rules can be
    tested, so for each shared threshold one is taken: that with equal rates in all groups, moved
    back towards the shared threshold as far as is safe.
    """
    risk /= len(constraints)
    parities = [limit for limit in constraints if isinstance(limit, Parity)]
    scores = np.sort(np.concatenate([part.scores for part in cuts.parts]))[::-1]
    depths = np.union1d(
        np.linspace(0, scores.size, CERTIFIED_STEPS).astype(np.intp),
        np.geomspace(1, scores.size, CERTIFIED_STEPS // 3).astype(np.intp),
    )
    shared = cuts.shared(np.append(scores, -np.inf)[depths])
    equal = _with_equal_rates(cuts, shared, parities)
    rules, moving = equal.copy(), np.arange(depths.size)
    for blend in _BLENDS[1:]:
        blended = np.rint(equal[moving] + blend * (shared - equal)[moving]).astype(np.intp)
        counts = cuts.counts(blended)[:, 1]
        safe = np.all(
            [p_values(c, counts, weights) <= _BLEND_RISK * risk for c in parities], axis=0
        )
        moving = moving[safe]
        rules[moving] = blended[safe]
        if not moving.size:
            break
    counts = cuts.counts(rules)[:, 1]
    return rules, np.all([certified(c, counts, weights, risk) for c in constraints], axis=0)


def _reachable(part: Cuts, cuts: Indices) -> Indices:
    return cuts if part.scores[-1] > -np.inf else cuts[cuts < part.size - 1]


def _best_in_windows(
    cuts: GroupCuts, grids: list[Indices], parities: list[Parity], gaps: Floats
) -> Indices:
    """Return every group's best cut in each window of rates, at each cost of a false alarm."""
    tables = [part.counts(grid) for part, grid in zip(cuts.parts, grids, strict=True)]
    rates = [np.concatenate([c.rates(t) for c in parities], axis=2) for t in tables]
    # In the best rule some group's rate is at an end of the window, or the gap does not bind.
    places = np.array(list(itertools.product((0, 0.5, 1), repeat=len(parities))))
    count = max(_WINDOWS // (len(places) * len(rates)), 2)
    anchors = np.concatenate([r[np.linspace(0, len(r) - 1, count).astype(np.intp)] for r in rates])
    lows = (anchors[:, None] - places[:, None] * gaps).reshape(-1, 1, *anchors.shape[1:])

    gain = sum(np.ptp(part.gains) for part in cuts.parts) or 1.0
    negatives = sum(table[0, 0, 0, 1::2].sum() for table in tables) or 1.0
    rules = np.empty((_FPR_COSTS.size, len(lows), len(grids)), dtype=np.intp)
    for g, (part, grid) in enumerate(zip(cuts.parts, grids, strict=True)):
        outside = np.nan_to_num(np.maximum(lows - rates[g], rates[g] - lows - gaps))
        outside = np.maximum(outside.max(axis=(2, 3)), ROUNDING)
        inside = outside == outside.min(axis=1, keepdims=True)  # or else the nearest to it
        for i, cost in enumerate(_FPR_COSTS):
            net_gain = part.gains[grid] / gain - cost * tables[g][:, 0, 0, 1] / negatives
            rules[i, :, g] = grid[np.where(inside, net_gain, -np.inf).argmax(axis=1)]
    return np.unique(rules.reshape(-1, len(grids)), axis=0)


def _with_equal_rates(cuts: GroupCuts, shared: Indices, parities: list[Parity]) -> Indices:
    """Return for each rule the one in which every group's rates are nearest to the pooled ones."""
    pooled = cuts.counts(shared)[:, 1].sum(axis=1, keepdims=True)
    rules = np.empty_like(shared)
    for g, part in enumerate(cuts.parts):
        grid = _reachable(part, np.union1d(part.grid(CERTIFIED_STEPS), shared[:, g]))
        tables = part.counts(grid)[:, 1]
        # A trace of the distance from the shared cut settles ties.
        distance = np.abs(grid - shared[:, [g]]) * (ROUNDING / part.size)
        for limit in parities:
            distance += np.nan_to_num(limit.rates(tables).T - limit.rates(pooled)) ** 2
        rules[:, g] = grid[distance.argmin(axis=1)]
    return rules
