"""Things with names. Plugins are found by entry point and loaded on first use."""

from __future__ import annotations

import difflib
import threading
from importlib.metadata import EntryPoint, entry_points
from types import FunctionType
from typing import Any, TypeVar

T = TypeVar("T")


class PluginError(ValueError):
    """A plugin that was asked for cannot be loaded, or its name is taken."""


class Registry:
    """The objects registered in code under a name, and those of one entry-point group."""

    def __init__(self, noun: str, group: str) -> None:
        self.noun, self.group = noun, group
        self.registered: dict[str, Any] = {}
        self._plugins: dict[str, list[EntryPoint]] | None = None
        self._lock = threading.Lock()

    @property
    def plugins(self) -> dict[str, list[EntryPoint]]:
        """The installed entry points by name; none of them is imported here."""
        if self._plugins is None:
            found: dict[str, list[EntryPoint]] = {}
            for point in entry_points(group=self.group):
                found.setdefault(point.name, []).append(point)
            self._plugins = found
        return self._plugins

    def names(self) -> list[str]:
        return sorted({*self.registered, *self.plugins})

    def origin(self, name: Any) -> str:
        """Return " of the package P" for a plugin's name, and nothing for any other."""
        points = self.plugins.get(str(name))
        return f" of the package {points[0].dist.name}" if points and points[0].dist else ""

    def add(self, name: str, item: T) -> T:
        """Register an item. It replaces a user's earlier one, as when a notebook is run again."""
        if not isinstance(name, str) or not name:
            raise ValueError(f"the name of a {self.noun} must be a non-empty string, got {name!r}")
        with self._lock:
            if _is_built_in(before := self.registered.get(name)) and before is not item:
                raise PluginError(
                    f"a built-in {self.noun} named {name!r} is already registered; choose "
                    "another name"
                )
            self.registered[name] = item
        return item

    def get(self, name: str) -> Any:
        names = self.names()
        if name not in names:
            near = difflib.get_close_matches(str(name).lower(), names, n=4, cutoff=0.5)
            hint = f"did you mean {', '.join(near)}?" if near else f"choose from {', '.join(names)}"
            raise ValueError(f"unknown {self.noun} {name!r}; {hint}")
        points = self.plugins.get(name, [])
        if not points:
            return self.registered[name]
        owners = [
            f"the package {point.dist.name if point.dist else point.module}" for point in points
        ]
        if name in self.registered:
            owners.append("structperf or the running program")
        if len(owners) > 1:
            raise PluginError(
                f"name clash: the {self.noun} {name!r} is defined by {' and by '.join(owners)}"
            )
        try:
            return points[0].load()
        except Exception as error:
            raise PluginError(
                f"the {self.noun} {name!r} of {owners[0]} failed to load: {error!r}"
            ) from error


def _is_built_in(item: object) -> bool:
    """Whether structperf defines this class or function. An instance is always a user's."""
    return isinstance(item, type | FunctionType) and item.__module__.startswith("structperf.")
