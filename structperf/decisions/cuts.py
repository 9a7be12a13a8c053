"""Scored rows, and their confusion tables by group at every cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.constraints import group_counts
from structperf.losses.curve import Curve
from structperf.losses.target import Target
from structperf.metrics.threshold import weighted_curve


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows of two classes, with the values that a threshold cuts, high for the positives.

    ``gain`` is the money that flagging each row makes.
    """

    target: Target
    scores: Floats
    gain: Floats | None = None

    @classmethod
    def of(cls, measure: Any, target: Target, log_odds: Floats) -> Scored:
        """Return the rows with their scores or, for a measure of money, their priority."""
        if not measure.needs_amount:
            return cls(target, log_odds)
        money = target.money
        return cls(target, measure.priority(log_odds, money), measure.earnings(target.y, money))

    @property
    def y(self) -> Bools:
        return self.target.y

    @property
    def weight(self) -> Floats | None:
        return self.target.weight

    @property
    def group(self) -> Indices | None:
        """The codes of the groups that a limit compares."""
        return self.target.sensitive

    @property
    def n_groups(self) -> int:
        return 1 if self.group is None else int(self.group.max()) + 1

    def __getitem__(self, rows: Array) -> Scored:
        gain = None if self.gain is None else self.gain[rows]
        return Scored(self.target.take(rows), self.scores[rows], gain)

    def of_group(self, code: int) -> Scored:
        """Return the rows of one sensitive group."""
        return self[np.asarray(self.group) == code]

    def flagged(self, threshold: float | Floats) -> Bools:
        """Return the rows above a threshold, or above that of their group."""
        return self.scores > (
            np.asarray(threshold)[self.group] if np.ndim(threshold) else threshold
        )

    def counts(self, threshold: float | Floats) -> Floats:
        """Return the G × 4 table at a threshold."""
        return group_counts(self.y, self.flagged(threshold), self.group, self.weight)

    def counted(self) -> Scored:
        """Return the rows whose weight is not 0."""
        return self if self.weight is None or self.weight.all() else self[self.weight > 0]

    @cached_property
    def curve(self) -> Curve:
        """The counts at each distinct score."""
        return weighted_curve(self.y, self.scores, self.weight)


class Cuts:
    """Every threshold on one or more samples. Cut j flags the top j distinct scores of them all.

    The measure is made best on the first sample, and limits must hold on each.
    """

    def __init__(self, samples: Sequence[Scored], n_groups: int = 1) -> None:
        self.samples, self.n_groups = samples, n_groups
        self._curves = [
            [
                part.curve if part.y.size else Curve(*np.empty((3, 0)))
                for part in ([s] if n_groups == 1 else (s.of_group(g) for g in range(n_groups)))
            ]
            for s in samples
        ]
        self.scores = np.unique(np.concatenate([c.score for row in self._curves for c in row]))[
            ::-1
        ]
        self.size = self.scores.size + 1

    def counts(self, cuts: Indices) -> Floats:
        """Return the tables at some cuts, of shape (cuts, samples, groups, 4)."""
        tables = np.zeros((cuts.size, len(self._curves), self.n_groups, 4))
        for s, curves in enumerate(self._curves):
            for g, curve in enumerate(curves):
                if curve.score.size:
                    top = self._depth(curve.score, cuts)
                    tp, fp = (np.where(top, totals[top - 1], 0) for totals in (curve.tp, curve.fp))
                    tables[:, s, g] = np.transpose([tp, fp, curve.tp[-1] - tp, curve.fp[-1] - fp])
        return tables

    @cached_property
    def curve(self) -> Curve:
        """The first sample's curve, with a block for each distinct score of any sample."""
        own = self.samples[0].curve
        if len(self.samples) == 1:
            return own
        top = self._depth(own.score, np.arange(1, self.size))
        return Curve(self.scores, np.append(0, own.tp)[top], np.append(0, own.fp)[top])

    @cached_property
    def gains(self) -> Floats:
        """The money that each cut makes on the first sample or, without money, its hits."""
        rows = self.samples[0]
        gain = rows.y if rows.gain is None else rows.gain
        block = np.searchsorted(-self.scores, -rows.scores)
        weighted = gain if rows.weight is None else gain * rows.weight
        return np.bincount(block + 1, weighted, minlength=self.size).cumsum()

    def grid(self, n_steps: int) -> Indices:
        """Return cuts that are evenly spread over each class and all rows, closer near the ends."""
        tail = np.geomspace(1 / max(self.size, n_steps), 0.25, n_steps // 3)
        levels = np.concatenate([np.linspace(0, 1, n_steps + 1), tail, 1 - tail])
        if self.size <= levels.size:
            return np.arange(self.size)
        _, tp, fp = self.curve if self.samples[0].y.size else (0, np.zeros(1), np.zeros(1))
        totals = [np.append(0, counts) for counts in (tp, fp, tp + fp)]
        found = [np.searchsorted(counts, levels * counts[-1]) for counts in totals]
        return np.union1d(np.concatenate(found), [self.size - 1])

    def _depth(self, descending: Floats, cuts: Indices) -> Indices:
        """Return how many of some descending scores each cut flags."""
        if not self.scores.size:
            return np.zeros(cuts.size, dtype=np.intp)
        lowest = self.scores[np.maximum(cuts - 1, 0)]
        below = np.searchsorted(descending[::-1], lowest)
        return np.where(cuts > 0, descending.size - below, 0)
