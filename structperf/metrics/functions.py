"""A plain function for each built-in measure: ``f1(y_true, y)`` is ``score("f1", y_true, y)``.

Parameters, defaults and docstrings come from the measures, so that each is defined once.
"""

from __future__ import annotations

import inspect
from typing import Any, Protocol

from numpy.typing import ArrayLike

from structperf._typing import Matrix
from structperf.losses.registry import LOSSES
from structperf.metrics.scoring import Empty, score

_OUTPUTS = {"labels": "predicted labels", "scores": "scores", "probabilities": "probabilities"}


class MetricFunction(Protocol):
    """:func:`~structperf.metrics.score` with the measure's name filled in."""

    __name__: str

    def __call__(
        self,
        y_true: Matrix,
        y: Matrix,
        *,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        empty: Empty = "skip",
        **params: Any,
    ) -> float: ...


def _function(name: str) -> MetricFunction:
    # Not get_measure: a plugin that claims this name must fail when used, not at import.
    measure = LOSSES.registered[name]

    def function(y_true: Matrix, y: Matrix, **options: Any) -> float:
        return score(name, y_true, y, **options)

    _, y_true, y, *shared, _ = inspect.signature(score).parameters.values()
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(measure).parameters.values()]
    shared = [p for p in shared if p.name not in {mine.name for mine in own}]
    signature = inspect.Signature([y_true, y, *own, *shared], return_annotation="float")
    vars(function)["__signature__"] = signature
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"{inspect.getdoc(measure)}\n\nNotes\n-----\n``y`` holds {_OUTPUTS[measure.kind]}. "
        "See :func:`structperf.metrics.score` for the arguments that all measures share."
    )
    return function


# Those of plugins and of the running program are reached through `score`.
FUNCTIONS = {
    name: _function(name)
    for name, entry in sorted(LOSSES.registered.items())
    if isinstance(entry, type) and entry.__module__.startswith("structperf.losses.")
}
globals().update(FUNCTIONS)  # where pickle looks for them
