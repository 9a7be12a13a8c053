"""The names of the measures."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from structperf._registry import PluginError, Registry
from structperf.losses.base import Loss, Measure

LOSSES = Registry("loss", "structperf.losses")


def register_loss(name: str, loss: Any = None) -> Any:
    """Register a measure, or a class or function that returns one, under ``name``.

    With the name alone it is a decorator. A name that is taken raises ``ValueError``.
    """
    if loss is None:
        return partial(register_loss, name)
    if not (isinstance(loss, Measure) or callable(loss)):
        raise TypeError(f"a loss must be a Loss or a callable that returns one, got {loss!r}")
    LOSSES.add(name, loss)
    if isinstance(loss, type) and issubclass(loss, Measure) and loss.name == loss.__name__:
        loss.name = name
    return loss


def get_measure(name: str | Measure, /, **params: Any) -> Measure:
    """Return the measure of that name, trainable or not. A measure is returned as it is."""
    entry = name if isinstance(name, Measure) else LOSSES.get(name)
    if isinstance(entry, Measure):
        if params:
            raise ValueError(f"{name} takes no parameters, got {', '.join(params)}")
        measure = entry
    else:
        measure = _build(str(name), entry, params)
    if not isinstance(measure, Measure):
        raise PluginError(f"the loss {name!r}{LOSSES.origin(name)} is {measure!r}, not a Loss")
    if isinstance(name, str) and measure.name != name:
        measure = _renamed(measure, name, params)
    return measure


def get_loss(name: str | Loss, /, **params: Any) -> Loss:
    """Return the trainable loss of that name: ``get_loss("partial_auc", beta=0.1)``."""
    measure = get_measure(name, **params)
    if not isinstance(measure, Loss):
        advice = (
            "; PlugInClassifier can tune a threshold for it" if measure.kind == "labels" else ""
        )
        raise ValueError(f"{measure.name} is scored only and cannot be trained for{advice}")
    return measure


def available_measures() -> list[str]:
    """Return every name that can be scored. No plugin is imported."""
    return LOSSES.names()


def available_losses() -> list[str]:
    """Return the names that can be trained for, and all plugins' names. None is imported."""

    def scored_only(entry: object) -> bool:
        cls = entry if isinstance(entry, type) else type(entry)
        return issubclass(cls, Measure) and not issubclass(cls, Loss)

    return [name for name in LOSSES.names() if not scored_only(LOSSES.registered.get(name))]


def _build(name: str, factory: Callable[..., Any], params: dict[str, Any]) -> Any:
    if not callable(factory):
        return factory
    signature = inspect.signature(factory)
    try:
        signature.bind(**params)
    except TypeError as error:
        known = ", ".join(signature.parameters) or "none"
        raise ValueError(f"{name}: {error}; its parameters are: {known}") from None
    try:
        return factory(**params)
    except Exception as error:
        if not LOSSES.origin(name):
            raise
        raise PluginError(f"the loss {name!r}{LOSSES.origin(name)} failed: {error!r}") from error


def _renamed(measure: Measure, name: str, params: dict[str, Any]) -> Measure:
    """Return a copy that knows the name and arguments it was asked for by, so it can be saved."""
    named = copy.copy(measure)
    vars(named).update(name=name, _arguments=params)
    return named
