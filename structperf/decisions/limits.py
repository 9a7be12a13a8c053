"""The user's limits together: the cuts at which they hold, and what to say if there is none."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.constraints import ROUNDING, AtLeast, AtMost, Constraint, Parity, as_constraints
from structperf.decisions.cuts import Cuts
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_measure
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.metrics.threshold import check_limits, threshold_at

# Tables are made for this many cuts and groups at a time, to bound the memory.
_CHUNK = 1 << 16
# The customary size below which a share says little: its standard error is near 0.1.
_MIN_GROUP_SIZE = 30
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


def keyword_of(limit: Any) -> tuple[str, float]:
    """Return a limit as ``max_fpr``, ``min_recall`` or ``min_precision``; "" if it is none."""
    if not isinstance(limit, AtLeast | AtMost) or limit.measure == "selection_rate":
        return "", 0.0
    name, is_floor = get_measure(limit.measure).name, isinstance(limit, AtLeast)
    if name == "tnr" and is_floor:
        return "max_fpr", 1 - limit.level
    keyword = f"{'min' if is_floor else 'max'}_{'recall' if name == 'tpr' else name}"
    return (keyword if keyword in ("max_fpr", "min_recall", "min_precision") else ""), limit.level


@dataclass(frozen=True)
class Limits:
    """Constraints, and the confidence in them all. Each keyword adds its constraint.

    For training, ``aims`` are stricter forms of the constraints, the strictest first, and
    ``is_rough`` says that the fit is a fold's, whose multipliers need not settle.
    """

    constraints: Sequence[Constraint] = ()
    confidence: float | None = None
    _: KW_ONLY
    aims: Sequence[Sequence[Constraint]] = ()
    is_rough: bool = False
    max_fpr: InitVar[float | None] = None
    min_recall: InitVar[float | None] = None
    min_precision: InitVar[float | None] = None

    def __post_init__(self, *levels: Any) -> None:
        named = named_constraints(check_limits(*levels))
        vars(self).update(constraints=as_constraints(self.constraints) + named)
        if self.confidence is not None:
            check_number("confidence", self.confidence, 0, 1, closed="()")
            if not self:
                raise ValueError(
                    "confidence applies to constraints or a limit such as max_fpr, and neither is "
                    "set"
                )

    def __bool__(self) -> bool:
        return bool(self.constraints)

    def __str__(self) -> str:
        return " and ".join(map(str, self.constraints))

    @property
    def named(self) -> dict[str, float]:
        """The levels of the constraints that have a keyword, by that keyword."""
        return {name: level for name, level in map(keyword_of, self.constraints) if name}

    @property
    def needs_groups(self) -> bool:
        """Whether a limit compares groups."""
        return any(limit.needs_groups for limit in self.constraints)

    @property
    def pooled(self) -> Limits:
        """The limits that compare no groups, with no confidence."""
        return Limits([limit for limit in self.constraints if not limit.needs_groups])


NO_LIMITS = Limits()


def violation(constraints: Sequence[Constraint], counts: Floats) -> Floats:
    """Return by how much each rule breaks its worst limit on any sample; 0 if it breaks none."""
    worst = np.zeros(len(counts))
    for limit in constraints:
        worst = np.maximum(worst, limit.violation(counts).max(axis=1))
    return np.where(worst > ROUNDING, worst, 0.0)


def tables_of(cuts: Cuts, candidates: Indices) -> Iterator[Floats]:
    """Yield the tables of the candidates, some at a time."""
    return map(
        cuts.counts, np.array_split(candidates, 1 + candidates.size * cuts.n_groups // _CHUNK)
    )


def cuts_within(constraints: Sequence[Constraint], cuts: Cuts, allowed: Bools) -> Bools:
    """Return the allowed cuts at which the limits hold in hard counts; there must be one."""
    if not constraints:
        return allowed
    candidates = np.flatnonzero(allowed)
    missed = np.concatenate([violation(constraints, c) for c in tables_of(cuts, candidates)])
    if missed.min() > 0:
        nearest = candidates[[missed.argmin()]]
        error = out_of_reach(constraints, cuts.counts(nearest)[0])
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


def is_extreme(counts: Floats) -> Bools:
    """Say whether rules, given their G × 4 tables, flag nearly everyone or nearly no one."""
    tp, fp, fn, tn = np.moveaxis(counts.sum(axis=-2), -1, 0)
    return (ratio(fp, fp + tn) >= _NEARLY_ALL) | (ratio(tp, tp + fn) < _NEARLY_NONE)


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
    is_most, named = 2 * flagged > n_rows, limits.named
    # A rule-out test is meant to flag most rows, and an alarm or a measure of money few.
    is_meant = "min_recall" in named if is_most else "max_fpr" in named or measure.needs_amount
    if flagged in (0, n_rows) or (is_extreme(counts) and (limits.needs_groups or not is_meant)):
        who = "everyone" if is_most else "no one"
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
        small = np.flatnonzero(sizes < max(_MIN_GROUP_SIZE, 1 / (limit.gap or 1)))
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
