"""The names of the solvers."""

from __future__ import annotations

from functools import partial
from typing import Any

from structperf._registry import PluginError, Registry
from structperf.solvers.search import Solver

SOLVERS = Registry("solver", "structperf.solvers")


def register_solver(name: str, solver: Any = None) -> Any:
    """Register a solver, a function of one :class:`~structperf.solvers.Search`, under ``name``.

    With the name alone it is a decorator. It replaces your earlier one, but no built-in one.
    """
    if solver is None:
        return partial(register_solver, name)
    if not callable(solver):
        raise TypeError(f"a solver must be callable, got {solver!r}")
    return SOLVERS.add(name, solver)


def get_solver(name: str | Solver) -> Solver:
    """Return the solver of that name. A function is returned as it is."""
    solver = name if callable(name) else SOLVERS.get(name)
    if not callable(solver):
        raise PluginError(f"the solver {name!r}{SOLVERS.origin(name)} is not a function")
    return solver


def available_solvers() -> list[str]:
    """Return the solvers' names. No plugin is imported."""
    return SOLVERS.names()
