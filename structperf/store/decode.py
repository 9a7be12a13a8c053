"""From JSON values back to a model. Only listed classes and registered measures are built."""

from __future__ import annotations

import numbers
import re
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from structperf._registry import PluginError
from structperf._typing import Array
from structperf.losses.registry import available_measures, get_measure
from structperf.losses.tasks import for_task
from structperf.store.classes import class_named, constant_named, is_record
from structperf.store.encode import UNSTORED, is_fitted_name, parameter_names
from structperf.store.rebuilding import rebuild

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


def decode(node: Any) -> Any:
    """Return the value of a JSON node that :func:`~structperf.store.encode.encode` made."""
    if isinstance(node, list):
        return [decode(item) for item in node]
    if not isinstance(node, dict):
        return node
    match entry(node, "type", str):
        case "float":
            return float(entry(node, "value", str))
        case "tuple":
            return tuple(decode(entry(node, "items", list)))
        case "slice":
            return slice(*decode(entry(node, "items", list)))
        case "constant":
            return constant_named(entry(node, "name", str))
        case "dict":
            return _fields(node, "items")
        case "pairs":
            return dict(decode(entry(node, "items", list)))
        case "scalar":
            return _array(node, [decode(entry(node, "value", object))])[0]
        case "array":
            items = decode(entry(node, "items", list))
            array = _array(node, items).reshape(entry(node, "shape", list))
            return np.asarray(array, order=node.get("order", "C"))
        case "measure":
            measure = _measure(entry(node, "name", str), _fields(node, "params"))
            return for_task(measure, entry(node, "task", str))[0] if "task" in node else measure
        case "Schema" if "columns" in entry(node, "params", dict):
            return _instance(class_named("FileSchema"), node)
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
    if is_record(cls):
        for name, is_right in _field_tests(cls).items():
            if name in params and not is_right(params[name]):
                raise ValueError(f"{name!r} of a {node['type']} has the wrong type")
    instance = cls(**params | {name: None for name in UNSTORED if name in params})
    if not is_record(cls):
        fitted = _fields(node, "fitted")
        if wrong := [name for name in fitted if not is_fitted_name(name)]:
            raise ValueError(f"{wrong[0][:60]!r} is not the name of a fitted attribute")
        rebuild(instance, fitted)
        vars(instance).update(fitted)
    return instance


@cache
def _field_tests(cls: type) -> dict[str, Callable[[Any], bool]]:
    return {name: _test_for(hint) for name, hint in typing.get_type_hints(cls).items()}


def _test_for(hint: Any) -> Callable[[Any], bool]:
    """Return a function that says whether a value has the annotated type."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        options = list(map(_test_for, parts))
        return lambda value: any(test(value) for test in options)
    if origin is typing.Literal:
        return lambda value: value in parts
    if origin is list:
        test = _test_for(parts[0])
        return lambda value: isinstance(value, list) and all(map(test, value))
    if origin is dict:
        test = _test_for(parts[1])
        return lambda value: isinstance(value, dict) and all(map(test, value.values()))
    kind = origin or hint
    if hint is Any or not isinstance(kind, type):
        return lambda value: True
    kinds = (kind, _NUMBERS.get(kind, kind))
    return lambda value: isinstance(value, kinds)
