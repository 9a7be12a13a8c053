"""Write a model's formulas as an ONNX graph of the standard operators, in double precision.

Every value is a tensor of shape (rows, 1). Formulas of the same form, such as those of a thousand
scaled columns, are computed side by side as one tensor.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, reduce
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from structperf import __version__
from structperf.export import spelling
from structperf.export.estimators import Response
from structperf.export.values import Axis, Bins, Categories, Column, Op, Output, Sum, Value

# The first versions with RegexFullMatch, and a LabelEncoder of doubles; onnxruntime 1.17 has both.
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
_OPERATORS = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "sum", "max", "where")},
    **{name: name.title() for name in ("abs", "exp", "log", "sqrt")},
    **{"gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal"},
}
_OUTPUTS = ("score", "label", "probability")
# A pattern for more characters than this may pass the memory that RE2 allows itself.
_PATTERN_CHARACTERS = 2000


def write_graph(response: Response, columns: Sequence[Column], width: int | None) -> ModelProto:
    """Return the graph. With a ``width``, the columns of the model's X are one input, "X"."""
    writer = _Writer(columns, width)
    graph = helper.make_graph([], "structperf", writer.inputs, writer.outputs(response))
    graph.node.extend(writer.nodes)
    graph.initializer.extend(writer.constants)
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="structperf",
        producer_version=__version__,
    )


class _Writer:
    def __init__(self, columns: Sequence[Column], width: int | None) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs = [_tensor("X", TensorProto.DOUBLE, width)] if width else []
        self._forms: dict[Hashable, int] = {}
        self._width, self._names = width, dict[str, str]()
        taken = {*_OUTPUTS, *(["X"] if width else []), ""}
        for column in columns:
            if column.name not in self._names and not (width and column.place is not None):
                name = column.name
                while name in taken:
                    name += " (column)"
                taken.add(name)
                self._names[column.name] = name
                kind = TensorProto.STRING if column.holds_text else TensorProto.DOUBLE
                self.inputs.append(_tensor(name, kind, 1))
        self._fresh = (name for name in map("_{}".format, count()) if name not in taken)
        for method in ("_formulas", "_form", "_sum", "_slots"):  # what is shared is computed once
            setattr(self, method, cache(getattr(self, method)))
        rows = self._node("Shape", self.inputs[0].name, end=1)
        self._shape = self._node("Concat", rows, self._constant([1]), axis=0)

    def outputs(self, response: Response) -> list[Any]:
        found = [self._output("score", response.scores, response.many)]
        if response.classes is not None:
            chosen = self._node("Cast", self._joined(response.chosen), to=TensorProto.INT64)
            classes = np.array(response.classes.tolist())
            classes = classes if classes.dtype.kind in "biuf" else classes.astype(str)
            if response.many:
                self._node("Identity", chosen, name="label")
                found.append(_tensor("label", TensorProto.INT64, classes.size))
            else:
                first = self._node("ArgMax", chosen, axis=1, keepdims=0)
                self._node("Gather", self._constant(classes), first, name="label")
                found.append(_tensor("label", self.constants[-1].data_type, None))
        if response.probabilities:
            found.append(self._output("probability", response.probabilities, response.many))
        return found

    def _output(self, name: str, values: Sequence[Any], many: bool) -> Any:
        width = len(values) if many or len(values) > 1 else None
        shape = self._constant([0, width] if width else [0])
        self._node("Reshape", self._joined(values), shape, name=name)
        return _tensor(name, TensorProto.DOUBLE, width)

    def _node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or next(self._fresh)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self.constants.append(numpy_helper.from_array(array, next(self._fresh)))
        return str(self.constants[-1].name)

    def _joined(self, values: Sequence[Any]) -> str:
        parts = [self._side_by_side(value) for value in values]
        return self._node("Concat", *(self._node("Expand", p, self._shape) for p in parts), axis=1)

    def _form(self, value: Any) -> Hashable:
        """Return what formulas share if they differ only in their constants and columns."""
        if isinstance(value, Op):
            form = (value.name, *map(self._form, value.args))
            return self._forms.setdefault(form, len(self._forms))
        if isinstance(value, Column):
            return "X" if self._width and value.place is not None else "column"
        return value.sum if isinstance(value, Output) else None

    def _side_by_side(self, *values: Any) -> str:
        """Return a tensor with a column for each of some formulas of one form."""
        if isinstance(values[0], Value):
            return self._formulas(*values)
        is_truth = isinstance(values[0], bool | np.bool_)
        return self._constant(np.array([values], dtype=bool if is_truth else np.float64))

    def _formulas(self, *values: Any) -> str:
        first = values[0]
        if len(values) > 1 and all(value is first for value in values):
            repeats = self._constant([1, len(values)])
            return self._node("Expand", self._side_by_side(first), repeats)
        if isinstance(first, Output) or self._form(first) == "X":
            whole = self._sum(first.sum) if isinstance(first, Output) else "X"
            return self._node("Gather", whole, self._constant([v.place for v in values]), axis=1)
        if isinstance(first, Column):
            names = [self._names[value.name] for value in values]
            return names[0] if len(names) == 1 else self._node("Concat", *names, axis=1)
        assert isinstance(first, Op)
        args = [self._side_by_side(*row) for row in zip(*(v.args for v in values), strict=True)]
        if first.name == "fill":
            return self._node("Where", self._node("IsNaN", args[0]), args[1], args[0])
        if first.name == "indicator":
            return self._node("Cast", args[0], to=TensorProto.DOUBLE)
        return self._node(_OPERATORS[first.name], *args)

    def _sum(self, model: Sum) -> str:
        parts = [self._node("Expand", self._constant(model.intercept[None]), self._shape)]
        groups: dict[Hashable, list[Any]] = {}
        for line in model.lines:
            groups.setdefault(self._form(line.value), []).append(line)
        for lines in groups.values():
            values = self._side_by_side(*(line.value for line in lines))
            slopes = self._constant([line.slopes for line in lines])
            parts.append(self._node("MatMul", values, slopes))
        for table in model.tables:
            slots = self._node("Concat", *map(self._slots, table.axes), axis=1)
            parts.append(self._node("GatherND", self._constant(table.values), slots))
        return self._node("Sum", *parts)

    def _slots(self, axis: Axis) -> str:
        x = self._side_by_side(axis.value)
        if isinstance(axis, Bins):
            above = self._node("Greater", x, self._constant(axis.edges.astype(np.float64)[None]))
            above = self._node("Cast", above, to=TensorProto.INT64)
            slots = self._node("ReduceSum", above, self._constant([1]))
        elif axis.holds_text:
            return self._of_text(axis, x)
        else:
            slots = self._encoded(x, {float(key): at for at, key in enumerate(axis.keys)}, axis)
        return self._node("Where", self._node("IsNaN", x), self._constant([axis.size - 1]), slots)

    def _encoded(self, x: str, slots: dict[Any, int], axis: Categories) -> str:
        keys = np.array(list(slots or [np.nan]), dtype=object if axis.holds_text else np.float64)
        tensors = {"keys": keys, "values": list(slots.values()) or [0], "default": [axis.size - 2]}
        attributes = {
            f"{name}_tensor": numpy_helper.from_array(np.asarray(values))
            for name, values in tensors.items()
        }
        return self._node("LabelEncoder", x, domain="ai.onnx.ml", **attributes)

    def _of_text(self, axis: Categories, x: str) -> str:
        """The empty text stands for a missing one, unless it is a category itself."""
        slots = {"": axis.size - 1} | {str(key): at for at, key in enumerate(axis.keys)}
        if axis.matching == "exact":
            return self._encoded(x, slots, axis)
        # No operator folds text. So the keys of a run are numbered from 1, and for each bit there
        # is a pattern of the spellings of all keys whose number has it set.
        patterns = spelling.patterns(list(slots), folded=axis.matching == "folded")
        runs = np.cumsum([len(key) + 1 for key in slots]) // _PATTERN_CHARACTERS
        parts = [self._constant([axis.size - 2])]
        for run in np.unique(runs):
            rows = np.flatnonzero(runs == run)
            bits = [self._node("Expand", self._constant([0]), self._shape)]
            for bit in range(len(rows).bit_length()):
                chosen = [patterns[row] for at, row in enumerate(rows, 1) if at >> bit & 1]
                hit = self._node("RegexFullMatch", x, pattern=spelling.any_of(chosen))
                bits.append(self._node("Where", hit, self._constant([1 << bit]), bits[0]))
            place = reduce(lambda a, b: self._node("Add", a, b), bits)
            moves = np.append(0, np.array(list(slots.values()))[rows] - (axis.size - 2))
            parts.append(self._node("Gather", self._constant(moves), place))
        return reduce(lambda a, b: self._node("Add", a, b), parts)


def _tensor(name: str, kind: int, width: int | None) -> Any:
    return helper.make_tensor_value_info(name, kind, ["rows", width] if width else ["rows"])
