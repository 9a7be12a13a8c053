"""The names of the surrogates, and the one way to run one."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from structperf._registry import PluginError, Registry
from structperf.penalties import Penalty
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.base import Fit, Surrogate

SURROGATES = Registry("surrogate", "structperf.surrogates")


def register_surrogate(name: str, surrogate: Any = None) -> Any:
    """Register a :class:`~structperf.surrogates.Surrogate`, its class, or its ``fit`` function.

    With the name alone it is a decorator. A name that is taken raises ``ValueError``.
    """
    if surrogate is None:
        return partial(register_surrogate, name)
    if not (isinstance(surrogate, Surrogate) or callable(surrogate)):
        raise TypeError(f"a surrogate must be a Surrogate or a function, got {surrogate!r}")
    SURROGATES.add(name, surrogate)
    if isinstance(surrogate, type) and "name" not in vars(surrogate):
        surrogate.name = name  # type: ignore[attr-defined]
    return surrogate


def get_surrogate(name: Any) -> Surrogate:
    """Return the surrogate of that name. A surrogate is returned as it is."""
    entry = name
    if not (isinstance(name, Surrogate) or callable(name)):
        if name not in (names := available_surrogates()):
            raise ValueError(f"surrogate must be one of {tuple(names)}, got {name!r}")
        entry = SURROGATES.get(name)
    if isinstance(entry, type) and issubclass(entry, Surrogate):
        entry = entry()
    elif callable(entry) and not isinstance(entry, type | Surrogate):
        entry = _Function(entry)
    if not isinstance(entry, Surrogate):
        raise PluginError(f"the surrogate {name!r}{SURROGATES.origin(name)} is not a Surrogate")
    wanted = name if isinstance(name, str) else entry.name or type(entry).__name__
    if entry.name != wanted:
        entry = copy.copy(entry)
        entry.name = wanted
    return entry


def available_surrogates() -> list[str]:
    """Return the surrogates' names. No plugin is imported."""
    return SURROGATES.names()


def checked_surrogate(problem: DataProblem, surrogate: Any, penalty: Penalty) -> Surrogate:
    """Return a surrogate, or that of a name, unless it cannot take the problem or the penalty."""
    recipe = get_surrogate(surrogate)
    if reason := recipe.unsupported(problem, penalty):
        raise ValueError(reason)
    return recipe


def train(
    problem: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
) -> Fit:
    """Train with a surrogate or its name, warm-started from a previous fit if there is one."""
    recipe = checked_surrogate(problem, surrogate, settings.penalty)
    if recipe.has_start and problem.weight is None:  # no weights carry the design effect
        settings = replace(settings, C=settings.C / problem.target.unit)
    fit = recipe.fit(problem, settings, previous)
    w = fit.w if isinstance(fit, Fit) else None
    if np.shape(w) != (problem.n_features,) or not np.isfinite(fit.w).all():
        raise ValueError(
            f"the surrogate {recipe.name} must return a Fit of {problem.n_features} finite weights"
        )
    return fit


class _Function(Surrogate):
    def __init__(self, function: Callable[[DataProblem, Settings, Fit | None], Fit]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "")

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        return self.function(problem, settings, previous)
