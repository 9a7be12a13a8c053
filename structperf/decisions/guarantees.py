"""Which of a sequence of rules meet a limit on new data, with a stated probability.

Each rule is tested on rows that its scores were not fitted to. The test is Clopper and Pearson's
for a share (precision, accuracy, the share flagged), and so exact; any other measure, and a gap
between groups, is first made linear in the counts. Choosing among the rules that pass is safe
because they are tested in a fixed order, each at the risk that those before it have left over.
"""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, betaincc

from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.constraints import Constraint
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.evidence import clusters, with_evidence
from structperf.decisions.folds import holdout, make_folds, varies
from structperf.decisions.limits import Limits, UnmetLimitError, keyword_of
from structperf.decisions.margins import linearised
from structperf.losses.table import ratio
from structperf.losses.target import Target

# Cuts are tried this finely; a finer step is well within the margin of error.
CERTIFIED_STEPS = 300
# The share of each class that tests the limits. The model suffers less from losing half of its
# rows than the margin of error does. It grows to what a limit needs, up to the second share.
HELD_OUT, _MAX_HELD_OUT = 0.5, 0.8
# Most limits hold at the top of the list and fail further down, so that way gets most of the risk.
_DOWNWARDS = 0.8
# A slope this small beside the largest is the rounding in its finite differences.
_NOISE = 1e-8
_TYPICAL_RISK = 0.1  # about the share of a limit's risk that reaches a rule in the sequence


class _ClassRate(NamedTuple):
    """A ceiling on the error rate in one class, which may be broken with probability ``risk``.

    Among n independent scores of the class, the number in the worst share ``rate`` of their
    distribution is binomial. So a threshold that errs on at most k of them errs on more than
    ``rate`` of new rows with probability at most P(Binomial(n, rate) <= k). Ties only lower that.
    """

    request: str
    positive: bool
    rate: float
    risk: float

    @classmethod
    def of(cls, limit: Constraint, limits: Limits) -> _ClassRate | None:
        """Return one of the limits in this form, if it is on recall or the false-positive rate."""
        name, level = keyword_of(limit)
        rate = level if name == "max_fpr" else 1 - level
        if name not in ("max_fpr", "min_recall") or rate >= 1:
            return None
        request, n_limits = (
            f"{limit} with confidence={limits.confidence:g}",
            len(limits.constraints),
        )
        if n_limits > 1:
            request += f" for {'both' if n_limits == 2 else 'all'} limits together"
        if rate <= 0:
            raise UnmetLimitError(f"no number of rows is enough for {request}")
        return cls(request, name == "min_recall", rate, _risk_of_each(limits))

    @classmethod
    def among(cls, limits: Limits) -> list[_ClassRate]:
        return [bound for limit in limits.constraints if (bound := cls.of(limit, limits))]

    @property
    def rows_needed(self) -> int:
        """The least n for which even the most extreme of n scores keeps the promise."""
        return max(1, math.ceil(math.log(self.risk) / math.log1p(-self.rate)))

    def refusal(self, target: Target, found: int, in_all: str = "") -> UnmetLimitError:
        """Return the error for a class with only ``found`` independent rows."""
        what = "positives" if self.positive else "negatives"
        what = what if target.subjects is None else f"groups with {what}"
        own = target.weight_or_ones[target.y == self.positive]
        is_thinned = target.subjects is None and found < np.count_nonzero(own)
        why = " once copies and unequal weights are allowed for" if is_thinned else ""
        return UnmetLimitError(
            f"{self.request} needs at least {self.rows_needed} held-out {what}{in_all}, but there "
            f"are {found}{why}"
        )

    def cuts(self, rows: Scored, cuts: Cuts, rng: np.random.Generator) -> Bools:
        """Return the cuts that keep the promise."""
        sample = independent_rows(rows[rows.y == self.positive], rng)[0]
        size = int(sample.target.weight_or_ones.sum())
        if size < self.rows_needed:
            raise self.refusal(rows.target, size)
        most = np.count_nonzero(bdtr(np.arange(1, size), size, self.rate) <= self.risk)
        first_cut = np.searchsorted(-cuts.scores, -sample.scores) + 1
        flagged = np.bincount(first_cut, sample.weight, cuts.size).cumsum()
        return (size - flagged if self.positive else flagged) <= most


def guarantee_split(
    limits: Limits,
    target: Target,
    cv: Any = None,
    X: Matrix = None,
    share: float = HELD_OUT,
    random_state: Any = None,
) -> tuple[Indices, Indices, Target]:
    """Return the rows to train on, those that test the limits, and the target of the latter.

    It is a splitter's first split, or else holds out ``share`` of each class, or what it needs.
    """
    target = with_evidence(target, X)
    codes, counted = clusters(target), target.weight_or_ones > 0
    if cv is None or isinstance(cv, Integral):
        shares = np.full(2, share)
        for bound in _ClassRate.among(limits):
            found = np.unique(codes[counted & (target.y == bound.positive)]).size
            if found < (total := math.ceil(round(bound.rows_needed / _MAX_HELD_OUT, 6))):
                raise bound.refusal(target, found, f", so {total} with those to train on")
            shares[int(bound.positive)] = max(share, bound.rows_needed / found)
        train, test = holdout(target, shares, random_state)
    else:
        train, test = make_folds(cv, target, X=X)[0]
        shared = np.arange(codes.size) if target.subjects is None else codes
        if np.isin(shared[test], shared[train]).any():
            raise ValueError("confidence needs a split that shares no row or group")
    if not (varies(target.y, train) and varies(target.y, test)):
        raise UnmetLimitError(
            "confidence needs both classes among the training rows and among the held-out "
            "rows, but one class has too few rows"
        )
    held = target.take(test)
    if held.observation_weight is not None:  # what a row counts was held out as one, so is one
        whole = np.maximum(held.observation_weight, held.weight_or_ones)
        held = replace(held, observation_weight=whole)
    return train, test, held


def within_class_rates(limits: Limits, rows: Scored, cuts: Cuts, rng: np.random.Generator) -> Bools:
    """Return the cuts at which the limits on recall and on false alarms hold on new data."""
    within = np.ones(cuts.size, dtype=bool)
    for bound in _ClassRate.among(limits):
        within &= bound.cuts(rows, cuts, rng)
    return within


def guaranteed_cuts(
    limits: Limits,
    rows: Scored,
    cuts: Cuts,
    allowed: Bools,
    rng: np.random.Generator,
    expected: float | None = None,
) -> Bools:
    """Return those of the cuts :func:`within_class_rates` at which the other limits hold too.

    ``expected`` is a threshold at which other rows had parity, and where its test then begins.
    """
    sample, weights = independent_rows(rows, rng)
    both, first = Cuts([sample, rows], cuts.n_groups), None
    tried = both.grid(CERTIFIED_STEPS)
    if expected is not None:
        tried = np.union1d(tried, cut := np.count_nonzero(both.scores > expected))
        first = int(np.searchsorted(tried, cut))
    counts, safe = both.counts(tried)[:, 0], allowed.copy()
    for limit in limits.constraints:
        if not _ClassRate.of(limit, limits):
            passed = certified(limit, counts, weights, _risk_of_each(limits), first)
            safe &= np.isin(np.arange(cuts.size), tried[passed])
    if not safe.any():
        raise too_few_rows(limits, counts, weights, rows.y.size)
    return safe


def independent_rows(rows: Scored, rng: np.random.Generator) -> tuple[Scored, Floats]:
    """Return independent rows, weighted by their counts, and what one weighs in each of 4 cells.

    One row is drawn from each cluster. Unequal weights within a class are then removed by
    rejection sampling, so that the counts are binomial.
    """
    target = with_evidence(rows.target)
    order = rng.permutation(rows.y.size)
    drawn = np.sort(order[np.unique(clusters(target)[order], return_index=True)[1]])
    y, weight = rows.y[drawn], target.weight_or_ones[drawn]
    each = weight
    if target.observation_weight is not None and target.subjects is None:
        each = target.observation_weight[drawn]
    heaviest = np.array([each[y == c].max(initial=0) or each.max(initial=1) for c in (True, False)])
    chance = np.minimum((each / heaviest[1 - y]).round(9), 1)
    counts = rng.binomial(np.maximum(np.rint(weight / each), 1).astype(np.int64), chance)
    group = None if rows.group is None else rows.group[drawn]
    sample = Scored(Target(y, counts.astype(np.float64), sensitive=group), rows.scores[drawn])
    return sample.counted(), np.tile(heaviest / heaviest.max(), 2)


def too_few_rows(limits: Limits, counts: Floats, weights: Floats, n_rows: int) -> UnmetLimitError:
    """Return the error for limits that no rule is shown to meet, given the rules' ``counts``."""
    risk = _TYPICAL_RISK * _risk_of_each(limits)
    needed = f"more than {1000 * n_rows:,}"
    for factor in 2 ** np.arange(0.5, 10.25, 0.5):
        p = np.max([p_values(c, factor * counts, weights) for c in limits.constraints], axis=0)
        if p.min() <= risk:
            needed = f"about {float(f'{factor * n_rows:.2g}'):,.0f}"
            break
    return UnmetLimitError(
        f"no threshold meets {limits} with confidence={limits.confidence:g}: {n_rows:,} held-out "
        f"rows are too few rows to show it, and at their rates it would take {needed}. Use more "
        "rows or a better model, or relax a limit"
    )


def _risk_of_each(limits: Limits) -> float:
    assert limits.confidence is not None
    return (1 - limits.confidence) / len(limits.constraints)


def certified(
    constraint: Constraint, counts: Floats, weights: Floats, risk: float, first: int | None = None
) -> Bools:
    """Return rules which, but for a probability of ``risk``, all meet the limit on new rows.

    ``counts`` (rules, groups, 4) are of independent rows, and run from the rule that flags the
    fewest to the one that flags the most. ``weights`` is that of one row in each of the 4 cells.
    ``first`` is a rule that was chosen on other rows to have parity.
    """
    p = p_values(constraint, counts, weights)
    if _is_monotone(constraint, counts, weights):  # the first rule that fails is then the only risk
        return p <= risk
    if first is not None and constraint.needs_groups:  # parity holds near it, and may not elsewhere
        passed = np.zeros(p.size, dtype=bool)
        if p[first] <= risk:
            passed[first] = True
            for side in (np.arange(first + 1, p.size), np.arange(first)[::-1]):
                passed[side] = np.logical_and.accumulate(p[side] <= risk / 2)
        return passed
    promising = np.ones(p.size, dtype=bool)
    if not constraint.needs_groups:  # no risk is spent where even a perfect order would fail
        promising = p_values(constraint, _in_perfect_order(counts), weights) <= risk
    flagged, spared = counts[..., :2].sum(axis=(1, 2)), counts[..., 2:].sum(axis=(1, 2))
    down = _in_sequence(p, flagged, promising, _DOWNWARDS * risk)
    up = _in_sequence(p[::-1], spared[::-1], promising[::-1], (1 - _DOWNWARDS) * risk)
    return down | up[::-1]


def p_values(constraint: Constraint, counts: Floats, weights: Floats) -> Floats:
    """Return each rule's p-value for the hypothesis that it breaks the limit on new rows.

    A piece of the limit has the sign of Σ aᵢ·Gᵢ over the cells, where Gᵢ is Gamma(countᵢ) and the
    worst cell gets one more row. Each side of that sum is replaced by one Gamma of the same mean
    and variance, which is exact where the side has one cell. The pieces' p-values add up.
    """
    if not constraint.needs_groups:
        counts = counts.sum(axis=1, keepdims=True)
    rates, slopes, near = linearised(constraint, counts, weights)
    index, signs, bound = constraint.pieces(rates.shape[1])
    total = np.zeros(len(counts))
    for groups in index:
        slope = (slopes[:, groups] * signs[:, None]).reshape(len(counts), -1)
        n, at = (table[:, groups].reshape(slope.shape) for table in (counts, near))
        matters = np.abs(slope) > _NOISE * np.abs(slope).max(axis=1, keepdims=True)
        mass = np.tile(weights, groups.size) * (matters | ~matters.any(axis=1, keepdims=True))
        constant = rates[:, groups] @ signs - bound - (slope * at).sum(axis=1)
        a = slope * matters + mass * (constant / (mass * at).sum(axis=1))[:, None]
        against, favour = np.maximum(a, 0), np.maximum(-a, 0)
        worst = against.max(axis=1)
        means = (against * n).sum(axis=1) + worst, (favour * n).sum(axis=1)
        scales = (
            ratio((against**2 * n).sum(axis=1) + worst**2, means[0]),
            ratio((favour**2 * n).sum(axis=1), means[1]),
        )
        p = betaincc(*map(ratio, means, scales), ratio(scales[1], scales[0] + scales[1]))
        total += np.where(worst == 0, 0, np.where(means[1] == 0, 1, p))
    return total


def _is_monotone(constraint: Constraint, counts: Floats, weights: Floats) -> bool:
    """Say whether flagging one more row moves the rate the same way, whatever its class."""
    if constraint.needs_groups:
        return False
    slopes = linearised(constraint, counts.sum(axis=1, keepdims=True), weights)[1]
    moves = slopes[..., :2] - slopes[..., 2:]
    noise = _NOISE * np.abs(slopes).max(axis=-1, keepdims=True)
    return bool((moves >= -noise).all() or (moves <= noise).all())


def _in_perfect_order(counts: Floats) -> Floats:
    tp, fp, fn, tn = np.moveaxis(counts, -1, 0)
    swapped = np.minimum(fp, fn)
    return np.stack([tp + swapped, fp - swapped, fn - swapped, tn + swapped], axis=-1)


def _in_sequence(p: Floats, n_rows: Floats, promising: Bools, risk: float) -> Bools:
    """Test in order. A rule that passes hands its risk on, and one that fails loses it.

    The risk is dealt out evenly to the promising rules at which ``n_rows`` has doubled, as it is
    not known beforehand how many rows a test will need.
    """
    candidates = np.flatnonzero(promising)
    doublings = np.log2(np.maximum.accumulate(n_rows)[candidates] + 1).astype(np.intp)
    starts = candidates[np.unique(doublings, return_index=True)[1]]
    fresh = np.bincount(starts, minlength=p.size) * risk / max(starts.size, 1)
    passed, level = np.zeros(p.size, dtype=bool), 0.0
    for rule, (value, more) in enumerate(zip(p.tolist(), fresh.tolist(), strict=True)):
        level += more
        passed[rule] = level > 0 and value <= level
        level *= passed[rule]
    return passed
