"""The margin of error that a limit is given by default, and its value on held-out rows.

A cut that just meets a limit on a sample misses it on new rows half of the time. So the limit must
be cleared by some standard errors, which are the delta method's on the confusion table.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr

from structperf._typing import Bools, Floats
from structperf.constraints import ROUNDING, Constraint, Parity
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.evidence import variance
from structperf.decisions.limits import Limits, tables_of
from structperf.decisions.rules import HeldOutLimit
from structperf.losses.target import Target

# In standard errors. The limit then holds in the population in nine fits of ten, and in about four
# of five on a test sample, which has its own error.
MARGIN = 1.3
_WARNING_MARGIN = 0.75  # fewer standard errors than this draw a warning
# A gap gives up at most this share of itself, as a gap of 0 leaves only the rules that are no use.
_MAX_NARROWING = 0.8
# The relative step of the central differences, at which rounding and curvature err equally little.
_STEP = 1e-5
_TIME_BLOCKS = 16  # whose differences show how far a rate drifts
_MIN_MEAN_COUNT = 10
_DRAWS = 2000  # from the posterior of the table, for an interval


def linearised(
    constraint: Constraint, counts: Floats, weights: Floats | float = 1.0
) -> tuple[Floats, Floats, Floats]:
    """Return the rates, their slopes in the counts of their own group, and where both are taken."""
    near = counts + 0.5  # an empty cell would hide how much the others matter
    slopes = []
    for cell in np.eye(4):
        step = _STEP * near * cell
        high, low = (constraint.rates((near + sign * step) * weights) for sign in (1, -1))
        slopes.append((high - low) / (2 * step.sum(axis=-1)))
    return constraint.rates(near * weights), np.stack(slopes, axis=-1), near


@dataclass(frozen=True)
class Margin:
    """A limit with its sampling error on some rows, near one rule.

    Attributes
    ----------
    counts : ndarray of shape (G, 4)
        That rule's table.
    unit : float
        The weight that counts as one independent row for this limit: the sandwich variance, which
        knows weights, copies, subjects and time, over the multinomial one.
    """

    limit: Constraint
    counts: Floats
    unit: float

    @classmethod
    def at(cls, limit: Constraint, rows: Scored, threshold: float | Floats) -> Margin:
        """Return the margin of a limit near a threshold, or near one for each group."""
        target, counts = rows.target, rows.counts(threshold)
        counts = counts if limit.needs_groups else counts.sum(axis=0, keepdims=True)
        group = rows.group if limit.needs_groups else 0
        cell, weight = 2 * ~rows.flagged(threshold) + ~rows.y, target.weight_or_ones
        unit = float(variance(target, np.ones(weight.size)) / weight.sum())
        unit = unit if target.subjects is None else float(weight.mean())
        influence = linearised(limit, counts / unit)[1][group, cell]
        if not (multinomial := weight @ influence**2):
            return cls(limit, counts, unit)
        sandwich = float(variance(target, influence))
        if target.time is not None:
            edges = np.quantile(target.time, np.linspace(0, 1, _TIME_BLOCKS + 1)[1:-1])
            blocks = replace(target, subjects=np.searchsorted(edges, target.time))
            sandwich = max(sandwich, float(variance(blocks, influence)))
        return cls(limit, counts, float(sandwich / multinomial) or unit)

    def error(self, counts: Floats) -> Floats:
        """Return the standard error of the limited value at (..., G, 4) tables.

        That of a gap is taken between the two groups whose rates are least certain.
        """
        counts = counts if self.limit.needs_groups else counts.sum(axis=-2, keepdims=True)
        _, slopes, near = linearised(self.limit, counts / self.unit)
        variances = (slopes**2 * near).sum(axis=-1) * ~np.isnan(self.limit.rates(counts))
        return np.sqrt(np.sort(variances, axis=-1)[..., -2:].sum(axis=-1))

    def width(self, margin: float = MARGIN) -> float:
        """Return by how much to tighten the limit, for so many standard errors."""
        width = margin * float(self.error(self.counts))
        if not isinstance(limit := self.limit, Parity):
            return width
        sizes = limit.sizes(self.counts)[0] / self.unit
        one_row = 1 / max(sizes.min(where=sizes > 0, initial=np.inf), 1)
        return max(min(width, _MAX_NARROWING * limit.gap, limit.gap - one_row), 0.0)

    def slack(self, counts: Floats) -> Floats:
        """Return by how many standard errors tables clear the limit, up to the margin."""
        room = -self.limit.violation(counts)
        if self.limit.needs_groups:
            return np.minimum(room, self.width()) / (float(self.error(self.counts)) or 1.0)
        return np.minimum(room / np.maximum(self.error(counts), ROUNDING), MARGIN)

    def estimate(self, shift: Floats | float = 0.0) -> HeldOutLimit:
        """Return the value with Jeffreys' interval, once the rates are moved by ``shift``."""
        limit, rng = self.limit, np.random.default_rng(0)
        n_draws = max(_DRAWS // len(self.counts), 200)
        present = ~np.isnan(limit.rates(self.counts))
        drawn = rng.gamma(self.counts / self.unit + 0.5, size=(n_draws, *self.counts.shape))
        rates = (limit.rates(np.concatenate([[self.counts], drawn])) + shift)[:, present]
        values = rates[:, 0] if not limit.needs_groups else np.ptp(rates, axis=1)
        value, (low, high) = float(values[0]), np.quantile(values[1:], [0.025, 0.975]).tolist()
        met = (
            value <= limit.gap + ROUNDING if isinstance(limit, Parity) else limit.holds(self.counts)
        )
        return HeldOutLimit(str(limit), value, min(low, value), max(high, value), bool(met))

    def warn_if_narrow(self, estimate: HeldOutLimit) -> None:
        """Warn if there were too few rows for the limit to be given its margin."""
        limit, error = self.limit, float(self.error(self.counts))
        if isinstance(limit, Parity):
            room = limit.gap - estimate.value
        else:
            room = -float(limit.violation(self.counts))
        if room < _WARNING_MARGIN * error:
            warnings.warn(
                f"there are too few rows to leave {limit} a margin, so it may well fail on new "
                f"rows: on held-out scores it is {estimate.value:.3f}, with a 95% interval of "
                f"{estimate.low:.3f} to {estimate.high:.3f}",
                stacklevel=2,
            )


def safest_cuts(margins: Sequence[Margin], cuts: Cuts, allowed: Bools) -> Bools:
    """Return the allowed cuts that clear every limit by its margin on the first sample.

    If there is none, they are those at which the limits are the most likely to hold together.
    """
    candidates = np.flatnonzero(allowed)
    safety = np.concatenate(
        [
            np.sum([log_ndtr(margin.slack(counts[:, 0])) for margin in margins], axis=0)
            for counts in tables_of(cuts, candidates)
        ]
    )
    safest = np.zeros(cuts.size, dtype=bool)
    safest[candidates[safety >= safety.max() - 1e-9]] = True
    return safest


def is_table_of_counts(target: Target) -> bool:
    """Say whether rows count so many observations each that a limit is best judged on them all.

    A fold takes a row with all that it counts, and so distorts the rates, while a model can hardly
    overfit so many observations a row.
    """
    if (each := target.observation_weight) is None or target.subjects is not None:
        return False
    counted = target.weight_or_ones > 0
    return bool(np.mean(target.weight_or_ones[counted] / each[counted]) >= _MIN_MEAN_COUNT)


def held_out_limits(
    limits: Limits, rows: Scored, threshold: float | Floats
) -> tuple[HeldOutLimit, ...]:
    """Return each limit's value on held-out rows, and warn of one that has too small a margin."""
    found = []
    for limit in limits.constraints:
        margin = Margin.at(limit, rows.counted(), threshold)
        found.append(margin.estimate())
        if limits.confidence is None:
            margin.warn_if_narrow(found[-1])
    return tuple(found)
