"""From JSON values back to a model. Only listed classes and registered measures are built."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from structperf._registry import PluginError
from structperf._typing import Array
from structperf.store.records import Record, holds_tuples, record_named
from structperf.store.validate import check_fields, check_part

Node = dict[str, Any]

_ITEM_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {float, int},
    "U": {str},
}
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|str(?P<width>[0-9]{1,9})")
# A small file must not be able to claim huge ranges, or arrays of padded strings.
_MAX_UNWRITTEN = 1 << 26


class Decoder:
    """Reads what an ``Encoder`` wrote. ``shared`` are the file's objects that have an "id"."""

    def __init__(self, shared: Iterable[Node] = ()) -> None:
        self._shared = {node["id"]: node for node in shared}
        self._built: dict[int, Any] = {}
        self._n_unwritten = 0

    def __call__(self, node: Any, tuples: bool = False) -> Any:
        if isinstance(node, list):
            items = [self(item, tuples) if isinstance(item, list | dict) else item for item in node]
            return tuple(items) if tuples else items
        if not isinstance(node, dict):
            return node
        if id(node) not in self._built:
            self._built[id(node)] = self._object(entry(node, "type", str), node)
        return self._built[id(node)]

    def entries(self, node: Node, name: str) -> dict[str, Any]:
        return {key: self(value) for key, value in entry(node, name, dict).items()}

    def instance(self, kind: str, node: Node) -> Any:
        """Return a record or an estimator."""
        if (record := record_named(kind)) is not None:
            return self._record(record, node)
        from structperf.store.estimators import decode_object

        return decode_object(kind, node, self)

    def _object(self, kind: str, node: Node) -> Any:
        match kind:
            case "same":
                if entry(node, "as", int) not in self._shared:
                    raise ValueError(f"no object has the id {node['as']}")
                return self(self._shared[node["as"]])
            case "float":
                return float(entry(node, "value", str))
            case "tuple":
                return tuple(self(entry(node, "items", list)))
            case "slice":
                return slice(*self(entry(node, "items", list)))
            case "dict":
                return self.entries(node, "items")
            case "pairs":
                return dict(self(entry(node, "items", list)))
            case "range":
                return np.arange(self._counted(entry(node, "stop", int)), dtype=np.int64)
            case "scalar":
                return self._array(node, [self(entry(node, "value", object))])[0]
            case "array":
                array = self._array(node, self(entry(node, "items", list)))
                return np.asarray(
                    array.reshape(entry(node, "shape", list)), order=node.get("order")
                )
            case "measure":
                return _measure(entry(node, "name", str), self.entries(node, "params"), node)
        return self.instance(kind, node)

    def _record(self, record: Record, node: Node) -> Any:
        check_known(record.kind, node.keys() - {"type", "id"}, record.fields)
        fields = {name: field for name, field in record.fields.items() if name in node}
        values = {one.name: self(node[name], holds_tuples(one)) for name, one in fields.items()}
        if record.kind == "operation":
            return check_part(record.cls(values["name"], *values["args"]))
        return built(record.cls, values)

    def _array(self, node: Node, items: list[Any]) -> Array:
        name = entry(node, "dtype", str)
        known = _DTYPE.fullmatch(name)
        width = int(known["width"] or 0) if known else 0
        if not known or width > _MAX_UNWRITTEN:
            raise ValueError(f"the dtype {name[:40]!r} is not supported")
        dtype = np.dtype(f"U{width}" if known["width"] else name)
        if dtype.kind != "O" and not _ITEM_TYPES[dtype.kind].issuperset(map(type, items)):
            raise ValueError(f"an array of {name} holds a value of another type")
        if dtype.kind != "U":
            return np.fromiter(items, dtype=dtype, count=len(items))
        if any(len(item) > width for item in items):
            raise ValueError(f"an array of {name} holds a longer text")
        self._counted(width * len(items))
        return np.array(items, dtype=dtype)

    def _counted(self, size: int) -> int:
        self._n_unwritten += abs(size)
        if self._n_unwritten > _MAX_UNWRITTEN:
            raise ValueError("its arrays are too large")
        return size


def entry(node: Node, name: str, kind: type) -> Any:
    """Return an entry of a JSON object that must be there and of that kind."""
    if name not in node:
        raise ValueError(f"an entry {name!r} is missing")
    if not isinstance(node[name], kind):
        raise ValueError(f"{name!r} must be {kind.__name__}, not {type(node[name]).__name__}")
    return node[name]


def check_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise ValueError(
            f"{kind} has no parameter {unknown[0][:60]!r}; a newer structperf may have written "
            "the file"
        )


def built(cls: type, values: dict[str, Any]) -> Any:
    """Return a record, once its fields are seen to have their types and to fit together."""
    check_fields(cls, values)
    return check_part(cls(**values))


def _measure(name: str, params: dict[str, Any], node: Node) -> Any:
    from structperf.losses.registry import available_measures, get_measure
    from structperf.losses.tasks import for_task

    if name not in available_measures():
        raise PluginError(
            f"the model needs the loss {name[:60]!r}, which is not registered here; install the "
            "plugin that provides it, or call register_loss before loading"
        )
    measure = get_measure(name, **params)
    return for_task(measure, entry(node, "task", str))[0] if "task" in node else measure
