"""The names of the measures."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any

from structperf._registry import PluginError, Registry
from structperf.losses.averaged import Averaged
from structperf.losses.base import Loss, Measure
from structperf.losses.names import expand

LOSSES = Registry("loss", "structperf.losses")


def register_loss(name: str, loss: Any = None) -> Any:
    """Register a measure, or a class or function that returns one, under ``name``.

    With the name alone it is a decorator. It replaces your earlier one, but no built-in one.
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
    """Return the measure of that name, trainable or not. A measure is returned as it is.

    Names such as ``map``, ``ndcg@10`` and ``precision@5%`` stand for a registered name and its
    parameters. ``average=`` takes a binary measure of predicted labels to K classes or L labels.
    """
    if callable(name) and not isinstance(name, Measure):
        raise ValueError(_not_a_measure(name))
    if isinstance(name, str):
        typed, known = name, LOSSES.names()
        name, implied = expand(typed, known)
        if name not in known and expand(typed.lower(), known)[0] in known:
            raise ValueError(f"unknown loss {typed!r}; did you mean {typed.lower()}?")
        if twice := [key for key in implied if params.get(key, implied[key]) != implied[key]]:
            raise ValueError(f"{typed} sets {twice[0]} already, so it cannot be given again")
        if "k" in implied and "k" not in parameters(name):
            raise ValueError(f"{typed} is unknown: {name} has no cut-off k, as ndcg@10 has")
        params = params | implied
    entry = name if isinstance(name, Measure) else LOSSES.get(name)
    if "average" in params and "average" not in parameters(name):
        average = params.pop("average")
        binary: Any = get_measure(name, **params)
        return binary if average == "binary" else Averaged(binary, average)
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


def get_loss(name: str | Measure, /, **params: Any) -> Any:
    """Return the trainable measure of that name: ``get_loss("partial_auc", beta=0.1)``."""
    measure = get_measure(name, **params)
    if not is_trainable(measure):
        advice = (
            "; PlugInClassifier can tune a threshold for it" if measure.kind == "labels" else ""
        )
        raise ValueError(f"{measure.name} is scored only and cannot be trained for{advice}")
    return measure


def with_params(loss: str | Measure, /, **params: Any) -> Measure:
    """Return a measure with some of its parameters changed, as ``loss__beta`` asks for."""
    if not isinstance(loss, Measure):
        return get_measure(loss, **params)
    if is_dataclass(loss) and "_arguments" not in vars(loss) and params.keys() <= set(loss.params):
        return replace(loss, **params)
    if loss.name not in LOSSES.names():
        known = ", ".join(loss.params) or "none"
        raise ValueError(f"cannot set {', '.join(params)} of {loss!r}; its parameters are: {known}")
    return get_measure(loss.name, **loss.params | params)


def is_trainable(measure: Measure | type[Measure]) -> bool:
    """Say whether a measure, or a class of them, has an oracle or a smooth form."""
    cls = _class_of(measure)
    return issubclass(cls, Loss) or cls.smooth is not Measure.smooth


def available_measures(*, trainable: bool = False, task: str | None = None) -> list[str]:
    """Return the names that can be scored. No plugin is imported.

    With ``trainable``, only those that :func:`get_loss` returns. With ``task`` (``"binary"``,
    ``"classes"`` or ``"labels"``), only those that serve it and need no amounts. A plugin or a
    function counts as trainable and binary.
    """
    if task not in (None, "binary", "classes", "labels"):
        raise ValueError(f"task must be 'binary', 'classes' or 'labels', got {task!r}")
    names = _names_where(is_trainable) if trainable else LOSSES.names()
    if task is None:
        return names
    serving = _names_where(lambda m: task in m.tasks and not m.needs_amount, task == "binary")
    return [name for name in names if name in serving]


def available_losses() -> list[str]:
    """Return the two-class measures that have an oracle, and all plugins' names. None is imported.

    ``available_measures(trainable=True)`` adds those that have a smooth form only.
    """
    return _names_where(lambda measure: issubclass(_class_of(measure), Loss))


def parameters(name: str | Measure) -> list[str]:
    """Return the keywords that :func:`get_measure` passes to the measure of that name."""
    entry = LOSSES.get(expand(name, LOSSES.names())[0]) if isinstance(name, str) else None
    return list(inspect.signature(entry).parameters) if callable(entry) else []


def summary(name: str) -> str:
    """Return what a measure is in a few words: the start of its docstring."""
    entry = LOSSES.get(expand(name, LOSSES.names())[0])
    owner = type(entry) if isinstance(entry, Measure) else entry
    # A class has no use for its base's docstring, nor for the signature that a dataclass gets.
    text = getattr(owner, "__doc__", None) or ""
    if text.startswith(f"{getattr(owner, '__name__', '')}("):
        return ""
    sentence = " ".join(re.split(r"[;:.](?:\s|$)|\n\n", text.strip())[0].replace("`", "").split())
    words = re.sub(r"^(The|An?) |, [^,]*[/·√²|\[].*", "", sentence)  # without a formula
    return words[:1].upper() + words[1:]


def _names_where(test: Callable[[Any], bool], unknown: bool = True) -> list[str]:
    """Test each registered measure or class of them; of the rest nothing is known unbuilt."""
    entries = {name: LOSSES.registered.get(name) for name in LOSSES.names()}
    return [
        name
        for name, entry in entries.items()
        if (test(entry) if issubclass(_class_of(entry), Measure) else unknown)
    ]


def _class_of(entry: Any) -> type[Any]:
    return entry if isinstance(entry, type) else type(entry)


def _not_a_measure(function: Any) -> str:
    name = getattr(function, "__name__", repr(function))
    if isinstance(function, type) and issubclass(function, Measure):
        return f"{name} is a class of measures; pass an instance, {name}()"
    stem = name.removesuffix("_score")
    known = (
        f"pass the name {stem!r}, or " if expand(stem, LOSSES.names())[0] in LOSSES.names() else ""
    )
    return (
        f"a measure is a name or a Loss, not a plain function such as {name}; {known}wrap a "
        "function of (tp, fp, fn, tn) in ConfusionLoss, or one of the K × K confusion matrix in "
        "MatrixLoss"
    )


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
