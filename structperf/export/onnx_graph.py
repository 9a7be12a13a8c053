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
from structperf.export.interface import Interface
from structperf.model.expressions import Column, Op, Value
from structperf.model.fields import Field
from structperf.model.terms import Axis, Linear, Output, Sum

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


def write_graph(interface: Interface) -> ModelProto:
    """Return the graph, with an input for each column that the model reads."""
    writer = _Writer(interface)
    graph = helper.make_graph([], "structperf", writer.inputs, writer.outputs(interface))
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
    def __init__(self, interface: Interface) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._fields, self._matrix = interface.fields, interface.matrix
        self.inputs = [_tensor("X", TensorProto.DOUBLE, len(self._matrix))] if self._matrix else []
        self._forms: dict[Hashable, int] = {}
        self._names: dict[int, str] = {}
        inputs: dict[tuple[str, bool], str] = {}  # a group's column may be one of X's too
        taken = {*_OUTPUTS, *(["X"] if self._matrix else []), ""}
        for place, field in self._fields.items():
            if place in self._matrix:
                continue
            if (key := (name := field.name, _is_text(field))) not in inputs:
                while name in taken:
                    name += " (column)"
                taken.add(inputs.setdefault(key, name))
                kind = TensorProto.STRING if _is_text(field) else TensorProto.DOUBLE
                self.inputs.append(_tensor(name, kind, 1))
            self._names[place] = inputs[key]
        self._fresh = (name for name in map("_{}".format, count()) if name not in taken)
        for method in ("_formulas", "_form", "_sum"):  # what is shared is computed once
            setattr(self, method, cache(getattr(self, method)))
        self._slots: dict[Hashable, str] = {}
        rows = self._node("Shape", self.inputs[0].name, end=1)
        self._shape = self._node("Concat", rows, self._constant([1]), axis=0)

    def outputs(self, interface: Interface) -> list[Any]:
        found = [self._output("score", interface.scores, interface.is_multilabel)]
        if interface.labels is not None:
            chosen = self._node("Cast", self._joined(interface.chosen), to=TensorProto.INT64)
            classes = np.array(interface.labels.tolist())
            classes = classes if classes.dtype.kind in "biuf" else classes.astype(str)
            if interface.is_multilabel:
                self._node("Identity", chosen, name="label")
                found.append(_tensor("label", TensorProto.INT64, classes.size))
            else:
                first = self._node("ArgMax", chosen, axis=1, keepdims=0)
                self._node("Gather", self._constant(classes), first, name="label")
                found.append(_tensor("label", self.constants[-1].data_type, None))
        if interface.probabilities:
            found.append(
                self._output("probability", interface.probabilities, interface.is_multilabel)
            )
        return found

    def _output(self, name: str, values: Sequence[Any], is_multilabel: bool) -> Any:
        width = len(values) if is_multilabel or len(values) > 1 else None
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
            return "X" if value.place in self._matrix else "column"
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
        if isinstance(first, Output):
            places = self._constant([value.place for value in values])
            return self._node("Gather", self._sum(first.sum), places, axis=1)
        if isinstance(first, Column):
            return self._cells([value.place for value in values])
        assert isinstance(first, Op)
        args = [self._side_by_side(*row) for row in zip(*(v.args for v in values), strict=True)]
        if first.name == "fill":
            return self._node("Where", self._node("IsNaN", args[0]), args[1], args[0])
        if first.name == "indicator":
            return self._node("Cast", args[0], to=TensorProto.DOUBLE)
        return self._node(_OPERATORS[first.name], *args)

    def _cells(self, places: list[int]) -> str:
        if places[0] in self._matrix:
            columns = self._constant(list(map(self._matrix.index, places)))
            return self._node("Gather", "X", columns, axis=1)
        names = [self._names[place] for place in places]
        return names[0] if len(names) == 1 else self._node("Concat", *names, axis=1)

    def _sum(self, model: Sum) -> str:
        parts = [self._node("Expand", self._constant(model.intercept[None]), self._shape)]
        for term in model.terms:
            if isinstance(term, Linear):
                parts += self._products(term)
            else:
                slots = self._node("Concat", *map(self._slot, term.axes), axis=1)
                parts.append(self._node("GatherND", self._constant(term.values), slots))
        return self._node("Sum", *parts)

    def _products(self, block: Linear) -> list[str]:
        groups: dict[Hashable, list[int]] = {}
        inputs = block.operands
        for j in np.flatnonzero(block.coef.any(axis=0)).tolist():
            groups.setdefault(self._form(inputs[j]), []).append(j)
        return [
            self._node(
                "MatMul",
                self._side_by_side(*(inputs[j] for j in group)),
                self._constant(block.coef[:, group].T.astype(np.float64)),
            )
            for group in groups.values()
        ]

    def _slot(self, axis: Axis) -> str:
        """Return the integer that :meth:`Axis.locate` does."""
        if axis.key not in self._slots:
            x = self._side_by_side(axis.value)
            field = self._fields[axis.column] if isinstance(axis.column, int) else None
            if field is not None and _is_text(field):
                self._slots[axis.key] = self._slot_of_text(field, axis, x)
            else:
                self._slots[axis.key] = self._slot_of_number(axis, x)
        return self._slots[axis.key]

    def _slot_of_number(self, axis: Axis, x: str) -> str:
        if axis.edges is None:
            assert axis.categories is not None
            slots = {float(key): at for at, key in enumerate(axis.categories)}
            found = self._encoded(x, slots or {np.nan: 0}, axis.size - 2)
        else:
            above = self._node("Greater", x, self._constant(axis.edges.astype(np.float64)[None]))
            above = self._node("Cast", above, to=TensorProto.INT64)
            found = self._node("ReduceSum", above, self._constant([1]))
            for slot, code in enumerate(axis.special_values, axis.edges.size + 1):
                is_code = self._node("Equal", x, self._constant([float(code)]))
                found = self._node("Where", is_code, self._constant([slot]), found)
        return self._node("Where", self._node("IsNaN", x), self._constant([axis.size - 1]), found)

    def _slot_of_text(self, field: Field, axis: Axis, x: str) -> str:
        other, found = axis.size - 2, ""
        for matching, slots in spelling.keys_of(field, axis):
            if not slots or matching == "typed":
                continue
            if matching == "exact":
                slot = self._encoded(x, slots, other)
            else:
                slot = self._matched(x, slots, other, matching == "folded")
            is_other = found and self._node("Equal", found, self._constant([other]))
            found = self._node("Where", is_other, slot, found) if found else slot
        return found

    def _encoded(self, x: str, slots: dict[Any, int], other: int) -> str:
        is_text = isinstance(next(iter(slots)), str)
        keys = np.array(list(slots), dtype=object if is_text else np.float64)
        tensors = {"keys": keys, "values": list(slots.values()), "default": [other]}
        attributes = {
            f"{name}_tensor": numpy_helper.from_array(np.asarray(values))
            for name, values in tensors.items()
        }
        return self._node("LabelEncoder", x, domain="ai.onnx.ml", **attributes)

    def _matched(self, x: str, slots: dict[str, int], other: int, folded: bool) -> str:
        # No operator folds text. So the keys of a run are numbered from 1, and for each bit there
        # is a pattern of the spellings of all keys whose number has it set.
        patterns = spelling.patterns(list(slots), folded)
        runs = np.cumsum([len(key) + 1 for key in slots]) // _PATTERN_CHARACTERS
        parts = [self._constant([other])]
        for run in np.unique(runs):
            rows = np.flatnonzero(runs == run)
            bits = [self._node("Expand", self._constant([0]), self._shape)]
            for bit in range(len(rows).bit_length()):
                chosen = [patterns[row] for at, row in enumerate(rows, 1) if at >> bit & 1]
                hit = self._node("RegexFullMatch", x, pattern=spelling.any_of(chosen))
                bits.append(self._node("Where", hit, self._constant([1 << bit]), bits[0]))
            place = reduce(lambda a, b: self._node("Add", a, b), bits)
            moves = np.append(0, np.array(list(slots.values()))[rows] - other)
            parts.append(self._node("Gather", self._constant(moves), place))
        return reduce(lambda a, b: self._node("Add", a, b), parts)


def _is_text(field: Field) -> bool:
    """Whether a column comes as strings: it has words, or codes too long for a double."""
    return field.is_coded and (
        not field.categories
        or any(isinstance(one, str) or abs(one) > 2**53 for one in field.categories)
    )


def _tensor(name: str, kind: int, width: int | None) -> Any:
    return helper.make_tensor_value_info(name, kind, ["rows", width] if width else ["rows"])
