"""Check that the parts of a model from a file fit together, so that it fails now or not at all."""

from __future__ import annotations

import builtins
import numbers
import sys
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from structperf.model.columns import Codes, Columns
from structperf.model.expressions import OPERATIONS, Batch, Column, Op, Value
from structperf.model.fields import NumberFields
from structperf.model.model import Model
from structperf.model.terms import Axis, Linear, Term

T = TypeVar("T")

# A small file must not be able to make a check allocate huge rows.
MAX_FEATURES = 1 << 25
_ALSO: dict[type, Any] = {float: numbers.Real, int: numbers.Integral, bool: np.bool_}


def check_fields(cls: type, values: dict[str, Any]) -> None:
    """Raise unless each value has the type with which the class annotates it."""
    tests = _field_tests(cls)
    for name, value in values.items():
        if name in tests and not tests[name](value):
            raise ValueError(f"{name!r} of a {cls.__name__} has the wrong type")


def check_part(part: T) -> T:
    """Return a record, or raise if its constructor let through what no fit makes."""
    if isinstance(part, NumberFields):
        is_named = part.names is None or len(part.names) == part.width
        _require(0 <= part.width <= MAX_FEATURES and is_named, "the number of features is wrong")
    elif isinstance(part, Op):
        are_values = all(isinstance(arg, Value | numbers.Real) for arg in part.args)
        _require(part.name in OPERATIONS and are_values, "an operation is unknown")
    elif isinstance(part, Column):
        _require(part.place >= 0, "a term reads a column that is not there")
    elif isinstance(part, Axis) and part.edges is not None:
        ascends = part.edges.ndim == 1 and np.all(part.edges[1:] >= part.edges[:-1])
        _require(ascends, "the edges of a term must ascend")
    elif isinstance(part, Term):
        fits = part.axes and part.values.shape[:-1] == tuple(axis.size for axis in part.axes)
        _require(fits, "a term must have a value for each of its slots")
        _require(part.values.dtype.kind == "f", "a term must hold numbers")
    elif isinstance(part, Linear):
        check_finite(coef_=part.coef)
        fits = part.coef.ndim == 2 and part.coef.shape[1] == len(part.inputs)
        _require(
            fits, f"there are {part.coef.shape[-1]} coefficients for another number of features"
        )
    elif isinstance(part, Model):
        _check_model(part)
    return part


def check_finite(**arrays: Any) -> None:
    for name, values in arrays.items():
        is_finite = np.asarray(values).dtype.kind == "f" and np.isfinite(values).all()
        _require(is_finite, f"{name} must hold finite numbers")


def _check_model(model: Model) -> None:
    check_finite(intercept_=model.intercept)
    _require(model.intercept.ndim == 1 and model.intercept.size, "intercept_ must be a vector")
    labels, schema = model.labels, model.schema
    ranks = model.task == "ranking"
    _require(ranks == (model.rule is None) == (labels is None), "only a classifier has a rule")
    if labels is not None:
        is_distinct = labels.ndim == 1 and len(set(labels.tolist())) == labels.size
        _require(is_distinct and (model.task != "binary" or labels.size == 2), "labels repeat")
    inputs = [
        term.inputs for term in model.terms if isinstance(getattr(term, "inputs", ()), np.ndarray)
    ]
    places = np.concatenate([model.used, *inputs])
    is_within = places.dtype.kind == "i" and np.all((places >= 0) & (places < len(schema)))
    _require(is_within, "a term reads a column that is not there")
    scores = np.zeros((2, model.intercept.size))
    if model.opaque is None:
        coded = () if isinstance(schema.fields, NumberFields) else schema.fields
        missing = Codes(np.full(2, -1), np.empty(0, object))
        values = {j: missing for j, field in enumerate(coded) if field.is_coded}
        batch = Batch(Columns(schema, 2, values, np.ones((2, len(schema)))))
        for term in model.terms:
            _require(term.scores(batch).shape == scores.shape, "a term has other outputs")
    keywords: dict[str, Any] = dict.fromkeys(model.needs, np.ones(2))
    if (groups := getattr(model.rule, "groups", None)) is not None:
        keywords["sensitive_features"] = groups[[0, -1]]
    shape = (2,) if labels is None or model.task == "binary" else (2, labels.size)
    margins = model.margins(scores, **keywords)
    _require(margins.shape == shape and not np.isnan(margins).any(), "a row gets no score")
    if model.calibration is not None or model.reported == "probability":
        found = model.probabilities(scores + 0.5)
        _require(found.shape == scores.shape and np.isfinite(found).all(), "no probability")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class _Names(dict[str, Any]):
    """A module's names. One that it imports only for the type checker stands for any type."""

    def __missing__(self, name: str) -> Any:
        return getattr(builtins, name, Any)


@cache
def _field_tests(cls: type) -> dict[str, Callable[[Any], bool]]:
    own = types.SimpleNamespace(__annotations__={})
    for base in reversed(cls.__mro__):
        own.__annotations__ |= vars(base).get("__annotations__", {})
    own.__annotations__ = {n: a for n, a in own.__annotations__.items() if "ClassVar" not in str(a)}
    hints = typing.get_type_hints(own, {}, _Names(vars(sys.modules[cls.__module__])))
    return {name: _test_for(hint) for name, hint in hints.items()}


def _test_for(hint: Any) -> Callable[[Any], bool]:
    """Return a function that says whether a value has the annotated type."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        options = list(map(_test_for, parts))
        return lambda value: any(test(value) for test in options)
    if origin is typing.Literal:
        return lambda value: value in parts
    if origin is list or parts[1:] == (...,):
        test = _test_for(parts[0])
        return lambda value: isinstance(value, origin) and all(map(test, value))
    if origin is dict:
        test = _test_for(parts[1])
        return lambda value: isinstance(value, dict) and all(map(test, value.values()))
    kind = origin or hint
    if hint is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return lambda value: True
    kinds = (kind, _ALSO.get(kind, kind))
    return lambda value: isinstance(value, kinds)
