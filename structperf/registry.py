"""The names of measures and solvers, in one place. Each package keeps its own registry."""

from structperf._registry import PluginError, Registry
from structperf.losses.registry import (
    LOSSES,
    available_losses,
    available_measures,
    get_loss,
    get_measure,
    register_loss,
)
from structperf.solvers.registry import SOLVERS, available_solvers, get_solver, register_solver

__all__ = [
    "LOSSES",
    "SOLVERS",
    "PluginError",
    "Registry",
    "available_losses",
    "available_measures",
    "available_solvers",
    "get_loss",
    "get_measure",
    "get_solver",
    "register_loss",
    "register_solver",
]
