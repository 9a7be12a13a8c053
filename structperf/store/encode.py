"""From a model to strict JSON values. Every JSON object has a "type" that says what it holds."""

from __future__ import annotations

import inspect
import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task, serves
from structperf.store.classes import constant_name, is_listed, is_record, per_class, refusal
from structperf.store.rebuilding import describe

# Parameters that are neither written nor read: a Pipeline would unpickle whatever its ``memory``
# folder holds.
UNSTORED = ("memory",)
# A fitted model may hold a measure's form for one of these, which has no name of its own.
_TASKS = ("binary", "classes", "labels")


def encode(value: Any, where: str) -> Any:
    """Return the JSON form of a value; ``where`` names it in an error."""
    if isinstance(value, np.ndarray | np.generic):
        return _array(value, where)
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
    if is_listed(type(value)):
        return _instance(value)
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
    if isinstance(value, slice):
        return {"type": "slice", "items": encode([value.start, value.stop, value.step], where)}
    if isinstance(value, range | pd.Index | pd.Series):
        return _array(np.asarray(value), where)
    if (name := constant_name(value)) is not None:
        return {"type": "constant", "name": name}
    raise ValueError(f"cannot save {where}: {refusal(value)}")


def is_fitted_name(name: str) -> bool:
    """Whether scikit-learn's convention makes this a public fitted attribute."""
    return name.isidentifier() and name.endswith("_") and not name.startswith("_")


@per_class
def parameter_names(cls: type) -> tuple[str, ...]:
    return tuple(inspect.signature(cls).parameters)


def _fields(values: dict[str, Any], where: str) -> dict[str, Any]:
    return {name: encode(value, f"{where}.{name}") for name, value in values.items()}


def _instance(value: Any) -> dict[str, Any]:
    name = type(value).__name__
    params = {key: getattr(value, key) for key in parameter_names(type(value))}
    params |= {key: None for key in UNSTORED if key in params}
    if is_record(type(value)):
        return {"type": name, "params": _fields(params, name)}
    fitted = {key: item for key, item in vars(value).items() if is_fitted_name(key)}
    describe(value, params, fitted)
    return {"type": name, "params": _fields(params, name), "fitted": _fields(fitted, name)}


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
    node = {"type": "array", "dtype": dtype, "shape": list(array.shape), "items": items}
    # The last digit of a product depends on how the matrix lies in memory.
    by_columns = array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])
    return node | {"order": "F"} if by_columns else node


def _measure(measure: Measure) -> dict[str, Any]:
    with suppress(ValueError):
        named = get_measure(measure.name, **measure.params)
        for task in (None, *(task for task in _TASKS if serves(named, task))):
            if type(for_task(named, task)[0] if task else named) is type(measure):
                params = _fields(measure.params, "loss")
                node = {"type": "measure", "name": measure.name, "params": params}
                return node | {"task": task} if task else node
    raise ValueError(
        f"cannot save the loss {measure!r}: a model file holds a loss's name and never its "
        "code. Register it with register_loss or as a plugin, and train with loss=NAME"
    )
