"""From JSON values back to a model. Only listed classes and registered measures are built."""

from __future__ import annotations

import dataclasses
import numbers
import re
import types
import typing
from functools import cache
from typing import Any

import numpy as np

from structperf._registry import PluginError
from structperf._typing import Array
from structperf.io.models.classes import class_named
from structperf.io.models.encode import is_fitted_name, parameter_names
from structperf.losses.registry import available_measures, get_measure

_ITEM_TYPES: dict[str, tuple[type, ...]] = {
    "b": (bool,),
    "i": (int,),
    "u": (int,),
    "f": (float, int),
    "U": (str,),
}
_NUMBERS = {float: numbers.Real, int: numbers.Integral}
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|str(?P<width>[0-9]{1,9})")
# A small file must not be able to claim a huge array of padded strings.
_MAX_CHARACTERS = 1 << 24
_type_hints = cache(typing.get_type_hints)


def decode(node: Any) -> Any:
    """Return the value of a JSON node that :func:`~structperf.io.models.encode.encode` made."""
    if isinstance(node, list):
        return [decode(item) for item in node]
    if not isinstance(node, dict):
        return node
    match entry(node, "type", str):
        case "float":
            return float(entry(node, "value", str))
        case "tuple":
            return tuple(decode(entry(node, "items", list)))
        case "dict":
            return _fields(node, "items")
        case "pairs":
            return dict(decode(entry(node, "items", list)))
        case "scalar":
            return _array(node, [decode(entry(node, "value", object))])[0]
        case "array":
            items = decode(entry(node, "items", list))
            return _array(node, items).reshape(entry(node, "shape", list))
        case "measure":
            return _measure(entry(node, "name", str), _fields(node, "params"))
        case name:
            return _instance(class_named(name), node)


def entry(node: dict[str, Any], name: str, kind: type) -> Any:
    """Return an entry of a JSON object that must be there and of that kind."""
    if name not in node:
        raise ValueError(f"an entry {name!r} is missing")
    if not isinstance(node[name], kind):
        raise ValueError(f"{name!r} must be {kind.__name__}, not {type(node[name]).__name__}")
    return node[name]


def _fields(node: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: decode(value) for key, value in entry(node, name, dict).items()}


def _array(node: dict[str, Any], items: list[Any]) -> Array:
    name = entry(node, "dtype", str)
    known = _DTYPE.fullmatch(name)
    if not known or int(known["width"] or 0) * max(len(items), 1) > _MAX_CHARACTERS:
        raise ValueError(f"the dtype {name[:40]!r} is not supported")
    dtype = np.dtype(f"U{known['width']}" if known["width"] else name)
    allowed = _ITEM_TYPES.get(dtype.kind)
    if allowed and not all(type(item) in allowed for item in items):
        raise ValueError(f"an array of {name} holds a value of another type")
    if dtype.kind == "U":
        if any(len(item) > int(known["width"]) for item in items):
            raise ValueError(f"an array of {name} holds a longer text")
        return np.array(items, dtype=dtype)
    return np.fromiter(items, dtype=dtype, count=len(items))


def _measure(name: str, params: dict[str, Any]) -> Any:
    if name not in available_measures():
        raise PluginError(
            f"the model needs the loss {name[:60]!r}, which is not registered here; install the "
            "plugin that provides it, or call register_loss before loading"
        )
    return get_measure(name, **params)


def _instance(cls: Any, node: dict[str, Any]) -> Any:
    params, known = _fields(node, "params"), parameter_names(cls)
    if unknown := [name for name in params if name not in known]:
        if cls.__module__.startswith("structperf."):
            raise ValueError(
                f"{cls.__name__} has no parameter {unknown[0][:60]!r}; "
                "a newer structperf may have written the file"
            )
        # scikit-learn retires parameters, and a fitted linear model scores the same without.
        params = {name: params[name] for name in params if name in known}
    if dataclasses.is_dataclass(cls):
        for name, hint in _type_hints(cls).items():
            if name in params and not _is_a(params[name], hint):
                raise ValueError(f"{name!r} of a {node['type']} has the wrong type")
    if "memory" in params:  # a Pipeline would unpickle whatever that folder holds
        params["memory"] = None
    instance = cls(**params)
    if not dataclasses.is_dataclass(cls):
        for name, value in _fields(node, "fitted").items():
            if not is_fitted_name(name):
                raise ValueError(f"{name[:60]!r} is not the name of a fitted attribute")
            vars(instance)[name] = value
    return instance


def _is_a(value: Any, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_is_a(value, option) for option in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(_is_a(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(item, parts[1]) for item in value.values())
    kind = _NUMBERS.get(hint, hint) if origin is None else origin
    return hint is Any or not isinstance(kind, type) or isinstance(value, kind)
