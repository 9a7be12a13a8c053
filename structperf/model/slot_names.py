"""What the slots of an axis are called in tables, plots and reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from structperf.model.schema import Schema
from structperf.model.terms import Axis

MISSING, OTHER = "(missing)", "(any other)"


def slot_name(
    axis: Axis, schema: Schema, slot: int, last: int | None = None, *, exact: bool = False
) -> str:
    """Name one slot, or the bins from ``slot`` to ``last``: "above 30, up to 45".

    Unless ``exact``, edges have only the digits that tell them apart.
    """
    if slot == axis.size - 1:
        return MISSING
    if axis.edges is None:
        assert axis.categories is not None
        return OTHER if slot == len(axis.categories) else str(axis.categories[slot])
    edges, kind, last = axis.edges, kind_of(axis, schema), slot if last is None else last
    if slot > edges.size:
        return written([axis.special_values[slot - edges.size - 1]], digits=17)[0]
    if kind == "flag" and edges.size == 1 and slot == last:
        return ("false", "true")[slot]

    def edge(at: int) -> str:
        if exact:
            return _in_full(float(edges[at]), kind)
        return written(edges[max(at - 1, 0) : at + 2].tolist(), kind, digits=6)[min(at, 1)]

    ends = [f"{'after' if kind == 'date' else 'above'} {edge(slot - 1)}"] if slot else []
    ends += [f"up to {edge(last)}"] if last < edges.size else []
    return ", ".join(ends) or "any value"


def _in_full(edge: float, kind: str) -> str:
    """Write an edge with all its digits, or a float32 with those that it was written in."""
    if kind == "date":
        return str(np.datetime64(int(edge // 1), "s")).removesuffix("T00:00:00").replace("T", " ")
    is_single = abs(edge) < 2**24 and float(np.float32(edge)) == edge
    short = float(str(np.float32(edge))) if is_single else edge
    return written([min(short, edge)], digits=17)[0]


def kind_of(axis: Axis, schema: Schema) -> str:
    """Return the kind of an axis's column; that of an expression is "number"."""
    return schema.fields[axis.column].kind if isinstance(axis.column, int) else "number"


def written(numbers: Sequence[float], kind: str = "number", digits: int = 3) -> list[str]:
    """Write numbers as people do, or dates: to so many digits, or to those that tell them apart."""
    if kind == "date":
        times = np.floor(numbers).astype("datetime64[s]")
        spelt = (np.datetime_as_string(times.astype(f"M8[{unit}]")).tolist() for unit in "Ds")
        forms = ([time.replace("T", " ") for time in form] for form in spelt)
    else:
        rounded = ([float(f"{x:.{n}g}") for x in numbers] for n in range(digits, 18))
        forms = ([repr(x + 0.0).removesuffix(".0") for x in form] for form in rounded)
    names: list[str] = []
    for names in forms:
        if len(set(names)) == len(set(numbers)):
            break
    return names
