"""Modules that the pickles of earlier releases name, and where their classes live now.

A pickle imports a class by its path before any code of ours runs, so this is an import hook. What
an old object's state needs beyond that is in :mod:`structperf.store.legacy`.
"""

from __future__ import annotations

import inspect
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_TABLES = "columns labels numbers preprocessing schema sparse transformer"
_HOMES = {
    # Release 0.1.0
    "estimators.feeds": "streaming.feeds",
    "estimators.reservoir": "streaming.reservoir",
    "estimators.streaming": "streaming.stream",
    **dict.fromkeys(["io.file_model", "io.labels", "io.preprocessing"], "store.legacy.tables"),
    # Release 0.2.0
    "additive.terms": "model.terms",
    **dict.fromkeys(
        ["io.models", "io.models.calibration", "io.models.file_model", "io.tables"]
        + [f"io.tables.{name}" for name in _TABLES.split()],
        "store.legacy.tables",
    ),
}


def upgrade(estimator: Any) -> None:
    """Bring an unpickled estimator up to date, if an earlier release pickled it."""
    own = vars(estimator)
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty:
            own.setdefault(name, parameter.default)
    if "n_features_in_" in own and not {"model_", "encoding_"} & own.keys():
        import_module("structperf.store.legacy").upgrade(estimator)


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        moved = package == "structperf" and module in _HOMES
        return ModuleSpec(name, self, is_package=True) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        home = vars(import_module("structperf." + _HOMES[module.__name__.partition(".")[2]]))
        vars(module).update({name: item for name, item in home.items() if isinstance(item, type)})


# First in line, so that a stale file of an earlier build is never imported instead.
sys.meta_path.insert(0, _Finder())
