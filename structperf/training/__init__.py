"""What is trained for each kind of target, on any rows: dense, sparse, binned or on Dask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from structperf.decisions.evidence import in_evidence_units
from structperf.decisions.limits import Limits
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.surrogates.registry import get_surrogate
from structperf.training.base import Coefficients, Task
from structperf.training.classes import ClassesTask
from structperf.training.labels import LabelsTask
from structperf.training.limits import LimitedTask
from structperf.training.money import MoneyTask
from structperf.training.periods import PeriodTask

__all__ = ["Coefficients", "Task", "as_trained", "task_for"]


def task_for(
    kind: str,
    loss: Measure,
    fit_intercept: bool,
    limits: Limits | None = None,
    by_period: bool = False,
) -> Task:
    """Return the task for a ``y`` of that kind: ``"binary"``, ``"classes"`` or ``"labels"``."""
    if by_period and not limits:
        return PeriodTask(fit_intercept)
    if loss.needs_amount or limits:
        limited = MoneyTask if loss.needs_amount else LimitedTask
        return limited(fit_intercept, limits or Limits())
    return {"binary": Task, "classes": ClassesTask, "labels": LabelsTask}[kind](fit_intercept)


def as_trained(target: Target, loss: Measure, surrogates: Sequence[Any]) -> tuple[Target, Measure]:
    """Return the target and the measure on which these surrogates train a linear model.

    Refinements count evidence. The convex fits take the weights as their objective states.
    """
    if all(get_surrogate(surrogate).has_start for surrogate in surrogates):
        return in_evidence_units(target, loss)
    return replace(target, units=None), loss
