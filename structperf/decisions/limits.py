"""The user's limits together: the cuts at which they hold, and what to say if there is none."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.constraints import ROUNDING, AtLeast, AtMost, Constraint, Parity, as_constraints
from structperf.decisions.cuts import Cuts, Scored
from structperf.decisions.guarantees import certified
from structperf.decisions.order_statistics import Guarantee, guaranteed_cuts, guarantees
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.metrics.threshold import threshold_at

# Tables are made for this many cuts and groups at a time, to bound the memory.
_RUN = 1 << 16
# With confidence, cuts are tried this finely; a finer step is well within the margin of error.
CERTIFIED_STEPS = 300
# The customary size below which a share says little: its standard error is near 0.1.
_FEW_ROWS = 30
# A rule that flags four negatives in five is hardly a classifier, nor one that finds 1 in 50.
_NEARLY_ALL, _NEARLY_NONE = 0.8, 0.02


class UnmetLimitError(ValueError):
    """No rule meets the limits, or the rows are too few to show that one does.

    Attributes
    ----------
    violation, threshold : float
        By how much the nearest rule breaks its worst limit, and its threshold; NaN if unknown.
    """

    violation = threshold = float("nan")

    def of_model(self) -> UnmetLimitError:
        """Return the error of a search that moved the weights as well as the threshold."""
        return UnmetLimitError(str(self).replace("no threshold meets", "no model found meets"))


def named_constraints(named: dict[str, float]) -> tuple[Constraint, ...]:
    """Return ``max_fpr``, ``min_recall`` and ``min_precision`` as constraints."""
    kinds = {"max": AtMost, "min": AtLeast}
    return tuple(kinds[name[:3]](name[4:], level) for name, level in named.items())


@dataclass(frozen=True)
class Limits:
    """Constraints, the limits that have keywords of their own, and the confidence in them all."""

    constraints: Sequence[Constraint] = ()
    confidence: float | None = None
    named: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(constraints=as_constraints(self.constraints))
        if self.confidence is not None:
            check_number("confidence", self.confidence, 0, 1, closed="()")
            if not self:
                raise ValueError(
                    "confidence applies to constraints or a limit such as max_fpr, and neither is "
                    "set"
                )

    def __bool__(self) -> bool:
        return bool(self.constraints or self.named)

    def __str__(self) -> str:
        return " and ".join(map(str, self.all))

    @property
    def all(self) -> tuple[Constraint, ...]:
        """Every limit as a constraint."""
        return (*self.constraints, *named_constraints(self.named))

    @property
    def needs_groups(self) -> bool:
        """Whether a limit compares groups."""
        return any(limit.needs_groups for limit in self.constraints)

    @property
    def promises(self) -> list[Guarantee]:
        """The guarantees of the limits on one class's rate, which order statistics give."""
        assert self.confidence is not None
        return guarantees(self.named, self.confidence, len(self.all) - len(self._rates))

    @property
    def _rates(self) -> set[str]:
        return self.named.keys() & {"max_fpr", "min_recall"}

    def guaranteed(
        self, rows: Scored, cuts: Cuts, rng: np.random.RandomState, expected: float | None = None
    ) -> Bools:
        """Return the cuts of ``rows`` at which the limits all hold on new data."""
        assert self.confidence is not None
        promises = self.promises
        allowed = guaranteed_cuts(promises, cuts.scores, rows.scores, rows.y, rows.unit, rng)
        rest = {name: level for name, level in self.named.items() if name not in self._rates}
        if tested := (*self.constraints, *named_constraints(rest)):
            sample, weights = independent_rows(rows, rng)
            both = Cuts([sample, *cuts.samples], cuts.n_groups)
            tried = both.grid(CERTIFIED_STEPS)
            first = None
            if expected is not None:
                tried = np.union1d(tried, cut := np.count_nonzero(both.scores > expected))
                first = int(np.searchsorted(tried, cut))
            counts = both.counts(tried)[:, 0]
            risk = (1 - self.confidence) / (len(promises) + len(tested))
            passed = np.all(
                [certified(limit, counts, weights, risk, first) for limit in tested], axis=0
            )
            allowed &= np.isin(np.arange(cuts.size), tried[passed])
        return allowed


def independent_rows(rows: Scored, rng: np.random.RandomState) -> tuple[Scored, Floats]:
    """Return rows to count, one from each unit, and what one weighs as a tp, fp, fn and tn."""
    weights = np.ones(2)
    if rows.weight is not None:
        by_class = [np.unique(rows.weight[rows.y == c]) for c in (True, False)]
        if any(distinct.size > 1 for distinct in by_class):
            raise ValueError(
                "confidence counts independent rows, so sample_weight must be the same for all "
                "rows of a class"
            )
        weights = np.array([distinct.max(initial=0) or 1.0 for distinct in by_class])
    sample = Scored(rows.y, rows.scores, group=rows.group)
    if rows.unit is not None:
        order = rng.permutation(rows.y.size)
        sample = sample[order[np.unique(rows.unit[order], return_index=True)[1]]]
    return sample, np.tile(weights / weights.max(), 2)


def violation(constraints: Sequence[Constraint], counts: Floats) -> Floats:
    """Return by how much each rule breaks its worst limit on any sample; 0 if it breaks none."""
    worst = np.zeros(len(counts))
    for limit in constraints:
        worst = np.maximum(worst, limit.violation(counts).max(axis=1))
    return np.where(worst > ROUNDING, worst, 0.0)


def cuts_within(
    constraints: Sequence[Constraint], cuts: Cuts, allowed: Bools, behind: Sequence[Constraint] = ()
) -> Bools:
    """Return the allowed cuts at which the limits hold in hard counts; there must be one.

    ``behind`` are the limits that ``allowed`` stands for, which an error names too.
    """
    if not constraints:
        return allowed
    candidates = np.flatnonzero(allowed)
    runs: list[Indices] = np.array_split(candidates, 1 + candidates.size * cuts.n_groups // _RUN)
    missed = np.concatenate([violation(constraints, cuts.counts(run)) for run in runs])
    if missed.min() > 0:
        nearest = candidates[[missed.argmin()]]
        error = out_of_reach([*constraints, *behind], cuts.counts(nearest)[0])
        error.violation, error.threshold = missed.min(), threshold_at(cuts.scores, nearest[0])
        raise error
    within = np.zeros(cuts.size, dtype=bool)
    within[candidates[missed == 0]] = True
    return within


def out_of_reach(constraints: Sequence[Constraint], nearest: Floats) -> UnmetLimitError:
    """Return the error that says how near a rule gets, from its tables (samples, groups, 4)."""
    wanted = " and ".join(map(str, constraints))
    samples = [int(limit.violation(nearest).argmax()) for limit in constraints]
    reached = " and ".join(
        f"{str(limit).rsplit(' ', 2)[0]} {limit.value(nearest[sample]):.4g}"
        for limit, sample in zip(constraints, samples, strict=True)
    )
    both = " on both the held-out and the training scores" if len(nearest) > 1 else ""
    return UnmetLimitError(f"no threshold meets {wanted}{both}: the nearest has {reached}")


def too_few_rows(limits: Limits, n_rows: int) -> UnmetLimitError:
    """Return the error for limits that hold on the held-out rows, but not by a safe margin."""
    return UnmetLimitError(
        f"no threshold meets {limits} with confidence={limits.confidence:g}: {n_rows} held-out "
        "rows are too few rows to show it. Use more rows or a better model, or relax a limit"
    )


def is_extreme(counts: Floats) -> bool:
    """Say whether a rule, given its G × 4 table, flags nearly everyone or nearly no one."""
    tp, fp, fn, tn = counts.sum(axis=0)
    return bool(ratio(fp, fp + tn) >= _NEARLY_ALL or ratio(tp, tp + fn) < _NEARLY_NONE)


def may_be_extreme(measure: Measure, limits: Limits) -> bool:
    """Say whether to flag everyone, or no one, may be best though the scores are good."""
    if limits or measure.needs_amount:
        return True
    if not isinstance(measure, ConfusionMeasure):
        return False
    tables = np.array([[1.0, 0, 0, 2], [1, 2, 0, 0], [0, 0, 1, 2]])
    perfect, *extremes = measure.from_counts(*tables.T)
    return perfect in extremes


def warn_about(
    measure: Measure,
    counts: Floats,
    limits: Limits,
    groups: Array | Sequence[Any] = (),
    *,
    stacklevel: int = 2,
) -> None:
    """Warn of a rule that flags everyone or no one, and of groups too small to judge.

    ``counts`` is the rule's G × 4 table in rows, and ``groups`` holds the groups' names.
    """
    if not may_be_extreme(measure, limits):
        return
    flagged, n_rows = counts[:, :2].sum(), counts.sum()
    # A few rows are what max_fpr or a measure of money is meant to flag.
    meant = not limits.constraints and (limits.named or measure.needs_amount)
    if flagged in (0, n_rows) or (is_extreme(counts) and not meant):
        who = "everyone" if 2 * flagged > n_rows else "no one"
        if flagged not in (0, n_rows):
            who = f"nearly {who} ({flagged / n_rows:.1%} of the rows)"
        advice = (
            f"Under {limits} nothing better was found; consider another measure or limit"
            if limits
            else f"Nothing scores a better {measure.name}; consider another measure, or a limit "
            "such as constraints=[AtLeast('precision', 0.5)]"
        )
        warnings.warn(f"the model flags {who}. {advice}", stacklevel=stacklevel + 1)
    for limit in limits.constraints:
        if not isinstance(limit, Parity):
            continue
        sizes, noun = limit.sizes(counts)
        # In a group of fewer than 1 / gap, one row moves the rate by more than the gap.
        small = np.flatnonzero(sizes < max(_FEW_ROWS, 1 / (limit.gap or 1)))
        if small.size:
            names = np.asarray(groups)[small[:5]].tolist()
            listed = ", ".join(
                f"{name!r} has {size:g}" for name, size in zip(names, sizes[small], strict=False)
            )
            more = f", and {small.size - 5} more are as small" if small.size > 5 else ""
            warnings.warn(
                f"a group is too small to judge {limit}, with too few {noun}: {listed}{more}",
                stacklevel=stacklevel + 1,
            )
