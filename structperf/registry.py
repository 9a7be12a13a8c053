"""The names of measures, solvers and surrogates. Each package keeps its own registry."""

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
from structperf.surrogates.registry import (
    SURROGATES,
    available_surrogates,
    get_surrogate,
    register_surrogate,
)

__all__ = [
    "LOSSES",
    "SOLVERS",
    "SURROGATES",
    "PluginError",
    "Registry",
    "available_losses",
    "available_measures",
    "available_solvers",
    "available_surrogates",
    "get_loss",
    "get_measure",
    "get_solver",
    "get_surrogate",
    "register_loss",
    "register_solver",
    "register_surrogate",
]
