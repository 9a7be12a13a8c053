"""From a model to strict JSON values. Every JSON object has a "type" that says what it holds."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task, serves
from structperf.store.records import Record, holds_tuples, record_of

Node = dict[str, Any]

# A fitted model may hold a measure's form for one of these, which has no name of its own.
_TASKS = ("binary", "classes", "labels")
# A smaller array is easier to read where it is used than by reference, or as a range.
_MIN_SHARED = 16
_ARRAYS = (np.ndarray, range, pd.Index, pd.Series)


class Encoder:
    """Writes values. An object that occurs again is written as a reference to its first place."""

    def __init__(self) -> None:
        # The objects are kept, or their addresses could be reused.
        self._seen: dict[int, tuple[Any, Node]] = {}
        self._n_shared = 0

    def __call__(self, value: Any, where: str, tuples: bool = False) -> Any:
        """Return a value's JSON form. ``where`` names it in an error; ``tuples`` become lists."""
        if isinstance(value, np.generic):
            return self._array(value, where)
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
        if isinstance(value, list | tuple) and record_of(type(value)) is None:
            items = [self(item, where, tuples) for item in value]
            return items if tuples or isinstance(value, list) else {"type": "tuple", "items": items}
        if isinstance(value, dict):
            if all(type(key) is str for key in value):
                return {"type": "dict", "items": self.entries(value, where)}
            return {"type": "pairs", "items": [self(list(pair), where) for pair in value.items()]}
        if isinstance(value, set | frozenset):
            return self(sorted(value), where)
        if isinstance(value, Measure):
            return self._measure(value)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # used up by the fit, and of no effect on the scores
        if isinstance(value, slice):
            return {"type": "slice", "items": self([value.start, value.stop, value.step], where)}
        if isinstance(value, _ARRAYS) and np.size(value) < _MIN_SHARED:
            return self._array(np.asarray(value), where)
        return self._shared(value, where)

    def entries(self, values: dict[str, Any], where: str) -> Node:
        return {name: self(value, f"{where}.{name}") for name, value in values.items()}

    def _shared(self, value: Any, where: str) -> Node:
        if id(value) in self._seen:
            first = self._seen[id(value)][1]
            if "id" not in first:
                first["id"] = self._n_shared = self._n_shared + 1
            return {"type": "same", "as": first["id"]}
        if isinstance(value, _ARRAYS):
            node = self._array(np.asarray(value), where)
        elif (record := record_of(type(value))) is not None:
            node = self._record(value, record)
        else:
            from structperf.store.estimators import encode_object

            node = encode_object(value, where, self)
        if len(node) > 2:  # else a reference is no shorter
            self._seen[id(value)] = value, node
        return node

    def _record(self, value: Any, record: Record) -> Node:
        node = {"type": record.kind}
        for name, field in record.fields.items():
            item = getattr(value, field.name)
            if item is not None or field.default is not None:
                item = item.item() if isinstance(item, np.generic) else item
                node[name] = self(item, f"{record.kind}.{name}", holds_tuples(field))
        return node

    def _array(self, value: Array | np.generic, where: str) -> Node:
        array = np.asarray(value)
        kind = array.dtype.kind
        if kind not in "biufUO" or (kind == "f" and array.dtype.itemsize > 8):
            raise ValueError(
                f"cannot save {where}: values of dtype {array.dtype} are not supported"
            )
        is_long = array.dtype == np.int64 and array.size >= _MIN_SHARED
        if is_long and np.array_equal(array, np.arange(array.size)):
            return {"type": "range", "stop": array.size}
        items = array.ravel().tolist()
        if kind == "O" or (kind == "f" and not np.isfinite(array).all()):
            items = self(items, where)
        dtype = f"str{array.dtype.itemsize // 4}" if kind == "U" else array.dtype.name
        if isinstance(value, np.generic):
            return {"type": "scalar", "dtype": dtype, "value": items[0]}
        node = {"type": "array", "dtype": dtype, "shape": list(array.shape), "items": items}
        # The last digit of a product depends on how the matrix lies in memory.
        by_columns = array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])
        return node | {"order": "F"} if by_columns else node

    def _measure(self, measure: Measure) -> Node:
        with suppress(ValueError):
            named = get_measure(measure.name, **measure.params)
            for task in (None, *(task for task in _TASKS if serves(named, task))):
                if type(for_task(named, task)[0] if task else named) is type(measure):
                    params = self.entries(measure.params, "loss")
                    node = {"type": "measure", "name": measure.name, "params": params}
                    return node | {"task": task} if task else node
        raise ValueError(
            f"cannot save the loss {measure!r}: a model file holds a loss's name and never its "
            "code. Register it with register_loss or as a plugin, and train with loss=NAME"
        )
