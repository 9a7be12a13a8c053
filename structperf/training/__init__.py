"""What is trained for each kind of target, on any rows: dense, sparse, binned or on Dask."""

from __future__ import annotations

from structperf.decisions.limits import Limits
from structperf.losses.base import Measure
from structperf.training.base import Model, Task
from structperf.training.classes import Classes
from structperf.training.labels import Labels
from structperf.training.limits import LimitedTask
from structperf.training.money import MoneyTask

__all__ = ["Model", "Task", "task_for"]


def task_for(kind: str, loss: Measure, fit_intercept: bool, limits: Limits | None = None) -> Task:
    """Return the task for a ``y`` of that kind: ``"binary"``, ``"classes"`` or ``"labels"``."""
    if loss.needs_amount or limits:
        limited = MoneyTask if loss.needs_amount else LimitedTask
        return limited(fit_intercept, limits or Limits())
    return {"binary": Task, "classes": Classes, "labels": Labels}[kind](fit_intercept)
