"""Import paths that released programs and pickles name, for code that now lives elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_NEW_HOMES: dict[str, Sequence[str]] = {}


def keep_importable(package: str, **moved: Sequence[str]) -> None:
    """Make each former module of ``package`` offer the names of the modules that replace it."""
    _NEW_HOMES.update({f"{package}.{old}": homes for old, homes in moved.items()})


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(_NEW_HOMES[module.__name__]):
            found = vars(import_module(home))
            vars(module).update({k: v for k, v in found.items() if not k.startswith("__")})


# First in line, so that a stale file of an earlier build is never imported instead.
sys.meta_path.insert(0, _Finder())
