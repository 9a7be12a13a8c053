"""What is trained for each kind of target, on any rows: dense, sparse, binned or on Dask."""

from __future__ import annotations

from structperf.losses.base import Measure
from structperf.training.base import Model, Task

__all__ = ["Model", "Task", "task_for"]


def task_for(kind: str, loss: Measure, fit_intercept: bool) -> Task:
    """Return the task for a ``y`` of that kind: ``"binary"``, ``"classes"`` or ``"labels"``."""
    if kind != "binary" or loss.needs_amount:
        raise ValueError(f"{loss.name} cannot be trained for on this target")
    return Task(fit_intercept)
