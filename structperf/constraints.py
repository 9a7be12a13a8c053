"""Limits on what a classifier flags: a floor, a ceiling, or a small gap between groups.

A limit is a function of ``counts[..., group, cell]``, where the cells are tp, fp, fn and tn.
The counts may be fractional, and any leading axes are kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Array, Bools, Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_measure
from structperf.losses.table import ConfusionMeasure, ratio
from structperf.metrics import inputs

__all__ = ["AtLeast", "AtMost", "Constraint", "ConstraintCheck", "Parity", "check_constraints"]

# Sums of weights round differently from counts, so a limit missed by no more than this is met.
ROUNDING = 1e-12
# Each rate's numerator and denominator, as cells (tp, fp, fn, tn), and what the latter counts.
_RATES = {
    "selection_rate": ([0, 1], [0, 1, 2, 3], "rows"),
    "tpr": ([0], [0, 2], "positives"),
    "fpr": ([1], [1, 3], "negatives"),
    "precision": ([0], [0, 1], "flagged rows"),
}


class Constraint:
    """A limit, made of pieces that are each linear in the :meth:`rates` and at most 0."""

    needs_groups: ClassVar[bool] = False

    def rates(self, counts: Floats) -> Floats:
        """Return the limited rate of each group or, on an axis of length 1, of all rows."""
        raise NotImplementedError

    def pieces(self, n_rates: int) -> tuple[Indices, Floats, float]:
        """Return (index, signs, bound): piece i is ``rates[index[i]] @ signs - bound``."""
        raise NotImplementedError

    def tightened(self, by: float) -> Self:
        """Return the limit, made stricter by so much."""
        raise NotImplementedError

    def value(self, counts: Floats) -> Floats:
        """Return the number that is limited."""
        return self.rates(counts)[..., 0]

    def excess(self, counts: Floats) -> Floats:
        """Return the pieces, on the last axis. Each is smooth, and the limit is that all be ≤ 0."""
        rates = self.rates(counts)
        index, signs, bound = self.pieces(rates.shape[-1])
        return np.nan_to_num(rates[..., index] @ signs) - bound

    def violation(self, counts: Floats) -> Floats:
        """Return the largest piece."""
        return self.excess(counts).max(axis=-1)

    def holds(self, counts: Floats) -> Bools:
        """Return where the limit, which is inclusive, is met."""
        return self.violation(counts) <= ROUNDING


@dataclass(frozen=True)
class _Bound(Constraint):
    measure: str | Measure
    level: float

    _sign: ClassVar[float]

    def __post_init__(self) -> None:
        if self.measure == "selection_rate":
            check_number("the share flagged", self.level, 0, 1)
            return
        check_number("level", self.level, -np.inf, closed="()")
        if not isinstance(measure := get_measure(self.measure), ConfusionMeasure):
            raise ValueError(
                f"a limit needs a measure of the confusion table, such as precision or fpr, or "
                f"'selection_rate' for the share flagged; {measure.name} is neither"
            )

    def rates(self, counts: Floats) -> Floats:
        total = np.asarray(np.sum(counts, axis=-2, keepdims=True), dtype=np.float64)
        if self.measure == "selection_rate":
            return ratio(total[..., 0] + total[..., 1], total.sum(axis=-1))
        measure: Any = get_measure(self.measure)
        return measure.from_counts(*np.moveaxis(total, -1, 0))

    def pieces(self, n_rates: int) -> tuple[Indices, Floats, float]:
        return np.zeros((1, 1), dtype=np.intp), np.array([self._sign]), self._sign * self.level

    def tightened(self, by: float) -> Self:
        level = self.level - self._sign * by
        is_share = self.measure == "selection_rate"
        return replace(self, level=float(np.clip(level, 0, 1) if is_share else level))

    def __str__(self) -> str:
        name = self.measure if isinstance(self.measure, str) else self.measure.name
        return f"{name} {'<=' if self._sign > 0 else '>='} {self.level:g}"


@dataclass(frozen=True)
class AtLeast(_Bound):
    """A floor: ``AtLeast("precision", 0.5)``.

    Parameters
    ----------
    measure : str or Measure
        Any measure of the confusion table, or ``"selection_rate"``, the share of rows flagged.
    level : float
    """

    _sign = -1.0


@dataclass(frozen=True)
class AtMost(_Bound):
    """A ceiling: ``AtMost("selection_rate", 0.05)``. The parameters are :class:`AtLeast`'s."""

    _sign = 1.0


@dataclass(frozen=True)
class Parity(Constraint):
    """The largest group's rate minus the smallest's is at most ``gap``.

    A group with no positives has no ``tpr``, and one with no negatives no ``fpr``; it is left out.
    A group with no flagged row has a precision of 0.

    Parameters
    ----------
    rate : {"selection_rate", "tpr", "fpr", "precision"}
    gap : float
    """

    rate: str
    gap: float

    needs_groups = True

    def __post_init__(self) -> None:
        if not isinstance(self.rate, str) or self.rate not in _RATES:
            raise ValueError(f"rate must be one of {', '.join(_RATES)}, got {self.rate!r}")
        check_number("gap", self.gap, 0, 1)

    def sizes(self, counts: Floats) -> tuple[Floats, str]:
        """Return what each group's rate is a share of: how many, and their name."""
        _, cells, noun = _RATES[self.rate]
        return np.asarray(counts)[..., cells].sum(axis=-1), noun

    def rates(self, counts: Floats) -> Floats:
        sizes = self.sizes(counts)[0]
        rates = ratio(np.asarray(counts)[..., _RATES[self.rate][0]].sum(axis=-1), sizes)
        present = np.sum(counts, axis=-1) if self.rate == "precision" else sizes
        return np.where(present > 0, rates, np.nan)

    def pieces(self, n_rates: int) -> tuple[Indices, Floats, float]:
        pairs = np.argwhere(~np.eye(n_rates, dtype=bool)) if n_rates > 1 else np.zeros((1, 2), int)
        return pairs, np.array([1.0, -1.0]), self.gap

    def tightened(self, by: float) -> Self:
        return replace(self, gap=float(np.clip(self.gap - by, 0, 1)))

    def value(self, counts: Floats) -> Floats:
        rates = self.rates(counts)
        return np.nan_to_num(np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1))

    def violation(self, counts: Floats) -> Floats:
        return self.value(counts) - self.gap  # in O(G), where the pieces take O(G²)

    def __str__(self) -> str:
        return f"{self.rate} gap <= {self.gap:g}"


class ConstraintCheck(NamedTuple):
    """Whether predictions meet a limit, its value there and, for parity, each group's rate."""

    constraint: Constraint
    met: bool
    value: float
    by_group: dict[Any, float]


def check_constraints(
    constraints: Sequence[Constraint],
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sensitive_features: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> list[ConstraintCheck]:
    """Report each limit as met or not by predicted labels.

    ``sensitive_features`` is each row's group; several columns make a group of each combination.
    """
    limits = as_constraints(constraints)
    columns = gathered(y_true, y_pred, sensitive_features, sample_weight)
    y, flagged = inputs.label_masks(columns[0], columns[1], pos_label)
    names, group = groups_for(limits, columns[2], y.size)
    counts = group_counts(y, flagged, group, inputs.as_weights(columns[3], y.size))
    return [
        ConstraintCheck(
            limit,
            bool(limit.holds(counts)),
            float(limit.value(counts)),
            dict(zip(names.tolist(), limit.rates(counts).tolist(), strict=True))
            if limit.needs_groups
            else {},
        )
        for limit in limits
    ]


def as_constraints(constraints: Any) -> tuple[Constraint, ...]:
    """Return an estimator's ``constraints`` parameter, checked."""
    if constraints is None:
        return ()
    limits = constraints if isinstance(constraints, list | tuple) else [constraints]
    if wrong := [limit for limit in limits if not isinstance(limit, Constraint)]:
        raise ValueError(
            "constraints must be a list of AtLeast, AtMost and Parity from "
            f"structperf.constraints, but holds {wrong[0]!r}"
        )
    return tuple(limits)


def groups_for(
    constraints: Sequence[Constraint], sensitive_features: ArrayLike | None, n: int
) -> tuple[Array, Indices | None]:
    """Return the groups' sorted names and each row's code; no code if no limit needs groups."""
    needy = [limit for limit in constraints if limit.needs_groups]
    if not needy:
        return np.empty(0), None
    if sensitive_features is None:
        raise ValueError(f"{needy[0]!r} needs each row's group: pass sensitive_features")
    codes, names = pd.factorize(group_column(sensitive_features, n), sort=True)
    return np.asarray(names), codes.astype(np.intp)


def group_codes(sensitive_features: ArrayLike, names: Array, n: int) -> Indices:
    """Return the place of each row's group among those that a model was fitted with."""
    column = group_column(sensitive_features, n)
    codes = pd.Index(names).get_indexer(column)
    if (codes < 0).any():
        raise ValueError(
            f"sensitive_features holds {column[codes < 0].tolist()[0]!r}, which is not among the "
            f"groups that have a threshold, {names.tolist()}"
        )
    return codes


def group_column(sensitive_features: ArrayLike, n: int) -> Array:
    """Return each row's group. Several columns are joined, as in ``"female, young"``."""
    name = "sensitive_features"
    if np.ndim(sensitive_features) != 2 or np.shape(sensitive_features)[1] < 2:
        return inputs.as_column(name, sensitive_features, n)
    columns = [inputs.as_column(name, c, n) for c in np.asarray(sensitive_features, object).T]
    return np.array([", ".join(map(str, row)) for row in zip(*columns, strict=True)], dtype=object)


def group_counts(
    y: Bools, flagged: Bools, group: Indices | None = None, weight: Floats | None = None
) -> Floats:
    """Return the G × 4 table of checked rows; G is 1 without groups."""
    cell = 2 * ~flagged + ~y + (0 if group is None else 4 * group)
    n_groups = 1 if group is None else int(group.max()) + 1
    return np.bincount(cell, weight, minlength=4 * n_groups).reshape(-1, 4).astype(np.float64)
