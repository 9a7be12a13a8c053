"""From a model to strict JSON values. Every JSON object has a "type" that says what it holds."""

from __future__ import annotations

import dataclasses
import inspect
import math
from functools import cache
from typing import Any

import numpy as np

from structperf._typing import Array
from structperf.io.models.classes import is_listed
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure


def encode(value: Any, where: str) -> Any:
    """Return the JSON form of a value; ``where`` names it in an error."""
    if isinstance(value, np.ndarray | np.generic):
        return _array(value, where)
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
    if isinstance(value, list | tuple):
        items = [encode(item, where) for item in value]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if isinstance(value, dict):
        if all(type(key) is str for key in value):
            return {"type": "dict", "items": _fields(value, where)}
        return {"type": "pairs", "items": [encode(list(pair), where) for pair in value.items()]}
    if isinstance(value, Measure):
        return _measure(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # used up by the fit, and of no effect on the scores
    if is_listed(type(value)):
        return _instance(value)
    raise ValueError(
        f"cannot save {where}: a model file holds no code, and so no {type(value).__name__}; "
        "use a linear model and registered names, or pickle the model"
    )


def is_fitted_name(name: str) -> bool:
    """Whether scikit-learn's convention makes this a public fitted attribute."""
    return name.isidentifier() and name.endswith("_") and not name.startswith("_")


@cache
def parameter_names(cls: type) -> tuple[str, ...]:
    return tuple(inspect.signature(cls).parameters)


def _fields(values: dict[str, Any], where: str) -> dict[str, Any]:
    return {name: encode(value, f"{where}.{name}") for name, value in values.items()}


def _instance(value: Any) -> dict[str, Any]:
    name = type(value).__name__
    params = {key: getattr(value, key) for key in parameter_names(type(value))}
    node = {"type": name, "params": _fields(params, name)}
    if not dataclasses.is_dataclass(value):
        fitted = {key: item for key, item in vars(value).items() if is_fitted_name(key)}
        node["fitted"] = _fields(fitted, name)
    return node


def _array(value: Array | np.generic, where: str) -> dict[str, Any]:
    array = np.asarray(value)
    kind = array.dtype.kind
    if kind not in "biufUO" or (kind == "f" and array.dtype.itemsize > 8):
        raise ValueError(f"cannot save {where}: values of dtype {array.dtype} are not supported")
    items = array.ravel().tolist()
    if kind == "O" or (kind == "f" and not np.isfinite(array).all()):
        items = encode(items, where)
    dtype = f"str{array.dtype.itemsize // 4}" if kind == "U" else array.dtype.name
    if isinstance(value, np.generic):
        return {"type": "scalar", "dtype": dtype, "value": items[0]}
    return {"type": "array", "dtype": dtype, "shape": list(array.shape), "items": items}


def _measure(measure: Measure) -> dict[str, Any]:
    try:
        rebuilt = get_measure(measure.name, **measure.params)
    except ValueError:
        rebuilt = None
    if type(rebuilt) is not type(measure):
        raise ValueError(
            f"cannot save the loss {measure!r}: a model file holds a loss's name and never its "
            "code. Register it with register_loss or as a plugin, and train with loss=NAME"
        )
    return {"type": "measure", "name": measure.name, "params": _fields(measure.params, "loss")}
