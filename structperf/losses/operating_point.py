"""Where a measure wants ``predict`` to cut."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

# (rows, positives) -> a number of top rows
RowCount: TypeAlias = Callable[[float, float], float]


@dataclass(frozen=True)
class OperatingPoint:
    """What a measure says about the cut. Where it says nothing, the estimator's default holds.

    Attributes
    ----------
    goal : ConfusionMeasure, optional
        The measure of labels that the cut should make best.
    selected : callable, optional
        How many top rows the measure itself flags, given the numbers of rows and of positives.
    depth : callable, optional
        How many top rows the measure looks at, given the same.
    limits : dict
        ``max_fpr``, ``min_recall`` or ``min_precision``, within which the cut must lie.
    band : tuple of two floats, optional
        The false-positive rates between which the measure is taken.
    positive_cost : float or "balanced", optional
        For a weighted count of errors, the price c of a miss when a false alarm costs 1 − c. The
        best cut on true probabilities is then 1 − c; for ``"balanced"``, the positives' share.
    """

    goal: Any = None
    selected: RowCount | None = None
    depth: RowCount | None = None
    limits: dict[str, float] = field(default_factory=dict)
    band: tuple[float, float] | None = None
    positive_cost: float | Literal["balanced"] | None = None
