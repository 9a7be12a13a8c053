"""Which of a sequence of rules meet a limit on new data, with a stated probability.

Each rule is tested on rows that its scores were not fitted to. The test is Clopper and Pearson's
for a share (precision, accuracy, the share flagged), and so exact; any other measure, and a gap
between groups, is first made linear in the counts. Choosing among the rules that pass is safe
because they are tested in a fixed order, each at the risk that those before it have left over.
"""

from __future__ import annotations

import numpy as np
from scipy.special import betaincc

from structperf._typing import Bools, Floats
from structperf.constraints import Constraint
from structperf.losses.table import ratio

# Most limits hold at the top of the list and fail further down, so that way gets most of the risk.
_DOWNWARDS = 0.8
# The relative step of the central differences, at which rounding and curvature err equally little.
_STEP = 1e-5
# A slope this small beside the largest is the rounding in those differences.
_NOISE = 1e-8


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
    rates, slopes, near = _linearised(constraint, counts, weights)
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


def _linearised(
    constraint: Constraint, counts: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the rates, their slopes in the counts of their own group, and where both are taken."""
    near = counts + 0.5  # an empty cell would hide how much the others matter
    slopes = []
    for cell in np.eye(4):
        step = _STEP * near * cell
        high, low = (constraint.rates((near + sign * step) * weights) for sign in (1, -1))
        slopes.append((high - low) / (2 * step.sum(axis=-1)))
    return constraint.rates(near * weights), np.stack(slopes, axis=-1), near


def _is_monotone(constraint: Constraint, counts: Floats, weights: Floats) -> bool:
    """Say whether flagging one more row moves the rate the same way, whatever its class."""
    if constraint.needs_groups:
        return False
    slopes = _linearised(constraint, counts.sum(axis=1, keepdims=True), weights)[1]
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
