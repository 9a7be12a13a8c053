"""The reasons of :func:`~structperf.model.explanations.reason_table`, as operations of SQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from structperf.export.cases import Cases, case
from structperf.export.interface import Interface
from structperf.model import expressions as e
from structperf.model.explanations import (
    MISSING_VALUE,
    check_n_reasons,
    reason_baseline,
    reason_terms,
    reason_values,
    worded,
)
from structperf.model.expressions import Column, Op, Value
from structperf.model.terms import Axis, Linear, source_name


def reason_columns(
    interface: Interface, cases: Cases, n: int, wording: Mapping[str, str] | None
) -> Iterator[tuple[str, Any]]:
    """Yield ``reason_1``, ``value_1``, ``points_1``, ``reason_2`` and so on."""
    check_n_reasons(n)
    model = interface.model
    by_name, sources = _points(interface, cases), reason_values(model)
    texts = dict(zip(worded(model), worded(model, wording), strict=True))
    names = [name for name in texts if name in by_name]
    values = [_as_text(interface, cases, sources[n]) if n in sources else "" for n in names]
    left = [by_name[name] for name in names]

    def of_place(place: Op, results: Sequence[Any]) -> Op:
        return Op("switch", place, *chain.from_iterable(enumerate(results)), None)

    for rank in range(1, n + 1):
        found: list[Any] = [None, None, None]
        if rank <= len(names):
            best = Op("max", *left) if len(left) > 1 else left[0]
            firsts = [(Op("eq", points, best), at) for at, points in enumerate(left)]
            place = case([(Op("ge", 0.0, best), None), *firsts])
            found[:2] = of_place(place, [texts[name] for name in names]), of_place(place, values)
            found[2] = case([(Op("gt", best, 0.0), best)])
            left = [case([(Op("eq", place, at), 0.0)], points) for at, points in enumerate(left)]
        yield from zip((f"reason_{rank}", f"value_{rank}", f"points_{rank}"), found, strict=True)


def _points(interface: Interface, cases: Cases) -> dict[str, Any]:
    """Return what each column adds to the score that a row's reasons are about."""
    model = interface.model
    by_output = [_points_in(interface, cases, k) for k in range(model.intercept.size)]
    if model.task == "classes":
        conditions = list(map(cases, interface.chosen))
        if len(by_output) == 1:  # one score orders the classes: the lower half's is low
            negated = {name: Op("neg", points) for name, points in by_output[0].items()}
            last = len(conditions) - 1
            by_output = [by_output[0] if 2 * k >= last else negated for k in range(last + 1)]
    elif len(by_output) > 1:
        highest = e.largest(interface.scores)
        conditions = [cases(score >= highest) for score in interface.scores]
    else:
        return by_output[0]
    return {
        name: case(
            [(holds, points[name]) for holds, points in zip(conditions, by_output, strict=True)]
        )
        for name in by_output[0]
    }


def _points_in(interface: Interface, cases: Cases, output: int) -> dict[str, Any]:
    names, parts = interface.model.schema.names, dict[str, list[Any]]()
    for term in reason_terms(interface.model):
        found = cases.parts(term, output)
        if isinstance(term, Linear):
            every = term.part_names(names)
            named = [every[j] for j in np.flatnonzero(term.coef.any(axis=0))]
        else:
            named = [source_name(axis.value, names) for axis in term.axes]
            if baseline := reason_baseline(interface.model, term):
                found = [Op("sub", cases.typed(found[0]), baseline)]
            if len(named) > 1:
                found = [Op("div", cases.typed(found[0]), float(len(named)))] * len(named)
        for name, part in zip(named, found, strict=True):
            parts.setdefault(name, []).append(cases.typed(part))
    return {name: Op("sum", *each) if len(each) > 1 else each[0] for name, each in parts.items()}


def _as_text(interface: Interface, cases: Cases, source: int | Value) -> Op:
    """Return a row's value of a column or a formula."""
    field = interface.fields[source] if isinstance(source, int) else None
    value = Column(source) if isinstance(source, int) else source
    if field is not None and field.is_coded:
        # Missing is the last slot, also of an axis that has no category.
        is_missing = Op("eq", cases.slot(Axis(source, categories=np.empty(0, object))), 1)
        text = Op("trim", Op("text", cases.cell(field.name)))
        return case([(is_missing, MISSING_VALUE)], text)
    number = cases(value)
    if field is None:
        text = _number_text(Op("rounded", number))
    elif field.kind == "flag":
        text = case([(Op("eq", number, 0.0), "false")], "true")
    elif field.kind == "date":
        text = Op("replace", Op("trim", Op("text", cases.cell(field.name))), " 00:00:00", "")
        text = Op("replace", text, ".000000", "")
    else:
        text = _number_text(number)
    return case([(Op("missing", number), MISSING_VALUE)], text)


def _number_text(number: Op) -> Op:
    """Write 3.0 as 3."""
    return Op("trim", Op("replace", Op("concat", Op("text", number), " "), ".0 ", ""))
