"""``structperf explain``: what each column adds to the score, in the column's own units."""

from __future__ import annotations

import math
from argparse import Namespace
from bisect import insort
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.cli import output, pictures, term_pictures
from structperf.export.estimators import Response
from structperf.export.models import ForPositiveLabel, formulas_of
from structperf.export.own_units import Shape, Slope, in_own_units
from structperf.export.values import Axis, Bins, Op, Output
from structperf.io.errors import count, in_file, quote
from structperf.model.cells import ColumnIndex
from structperf.store.store import load

# What fits on a screen or two, unless --all or --term asks for more.
_TERMS, _ROWS = 20, 6


def run(args: Namespace) -> None:
    model = load(args.model)
    with in_file(args.model):
        response = formulas_of(ForPositiveLabel(model)).response
        classes = [] if response.classes is None else response.classes.tolist()
        intercept, terms = in_own_units(response.sums, len(classes))
        # One sum is for the second of two classes; among more it is a position, and for none.
        outputs = classes[-intercept.size :] if len(classes) <= max(intercept.size, 2) else []
        shown = _chosen_outputs(outputs, args.of)
        terms = _chosen_terms(terms, args.term)
    if args.plot is not None:
        if len(shown) > 1:
            output.note(f"the plot is for {quote(str(outputs[0]))}; --class chooses another")
        label = outputs[shown[0]] if outputs else None
        pictures.save(term_pictures.figure(terms, shown[0], label), args.plot)
    outputs = [outputs[at] for at in shown] if outputs else []
    if args.json:
        document = {"outputs": outputs or ["score"], "intercept": intercept[shown]}
        return output.print_json(document | {"terms": [_document(t, shown) for t in terms]})

    print(_reading(response, outputs))
    if any(isinstance(term, Shape) for term in terms):
        print("In a term with several rows, a value that is not listed adds 0.")
    print()
    is_whole, rows = args.all or bool(args.term), [("(every row)", "", intercept[None])]
    for term in terms if is_whole else terms[:_TERMS]:
        for at, (value, adds) in enumerate(_rows(term, is_whole)):
            rows.append(("" if at else term.name, value, adds))
    header = (
        ["adds"]
        if intercept.size == 1
        else [f"adds to {output.printable(name)}" for name in outputs]
    )
    cells = [
        [output.printable(a), output.printable(b), *map(_span, adds.T[shown])]
        for a, b, adds in rows
    ]
    output.print_table(["term", "value", *header], cells)
    if not is_whole and len(terms) > _TERMS:
        output.note(f"{count(len(terms) - _TERMS, 'smaller term')} left out; --all prints them")
    elif any(len(adds) > 1 for _, _, adds in rows):
        output.note("--term NAME prints each step of a term whose additions are shown as a range")


def _chosen_outputs(outputs: list[Any], name: str | None) -> list[int]:
    if name is None:
        return list(range(len(outputs) or 1))
    if not (found := ColumnIndex(outputs).matches(name)):
        known = ", ".join(quote(str(one)) for one in outputs) or "no class"
        raise ValueError(f"--class {name} has no score of its own; the terms are for {known}")
    return found[:1]


def _chosen_terms(terms: list[Slope | Shape], names: list[str]) -> list[Slope | Shape]:
    index = ColumnIndex(term.name for term in terms)
    for name in names:
        if not index.matches(name):
            raise ValueError(f"there is no term {quote(name)}; --all prints those there are")
    return [terms[at] for name in names for at in index.matches(name)] or terms


def _reading(response: Response, outputs: list[Any]) -> str:
    """Say how the sum of the terms becomes the prediction."""
    scores = [s.args[0] if isinstance(s, Op) and s.name == "neg" else s for s in response.scores]
    is_score = all(isinstance(score, Output) for score in scores)
    if not outputs:
        return (
            "The terms add up to the score."
            if is_score
            else "A higher sum of the terms gives a later class."
        )
    if len(response.scores) > 1:
        if not (is_score and scores[0].sum in response.sums.values()):
            return "The terms add up to a sum for each. A rule tuned for the measure then decides."
        if response.many:
            return "The terms add up to a score for each label."
        return "The terms add up to a score for each class, and the highest wins."
    label = quote(str(outputs[0]))
    cuts_at_0 = any(
        isinstance(c, Op) and c.name == "gt" and c.args[1] == 0 for c in response.chosen
    )
    if is_score and cuts_at_0:
        return f"The terms add up to the score. Above 0, the label is {label}."
    return (
        f"The higher the sum of the terms, the likelier {label}. The score is made from that sum."
    )


def _rows(term: Slope | Shape, is_whole: bool) -> Iterator[tuple[str, Floats]]:
    """Yield the name of each row to print, and the additions that it stands for."""
    if isinstance(term, Slope):
        unit = 10.0 ** round(math.log10(term.step))
        missing = "" if term.fill is None else f"; missing counts as {_number(term.fill)}"
        yield f"each {_number(unit)}{missing}", unit * term.slopes[None]
        return
    axis, values = term.axes[0], term.values
    if is_whole:
        for cell in product(*(range(one.size) for one in term.axes)):
            yield " & ".join(map(_slot, term.axes, cell)), values[cell][None]
    elif len(term.axes) > 1:
        yield "any pair of values", values.reshape(-1, values.shape[-1])
    else:
        if isinstance(axis, Bins):
            yield from ((_range(axis, a, b - 1), values[a:b]) for a, b in _runs(values[:-1]))
        else:
            order = np.argsort(-np.abs(values[:-2]).max(axis=1), kind="stable")
            first, rest = np.split(order, [_ROWS + (order.size == _ROWS + 1)])
            yield from ((_slot(axis, at), values[[at]]) for at in sorted(first))
            if rest.size:
                yield f"({rest.size} more)", values[rest]
        for at in range(axis.size - (1 if isinstance(axis, Bins) else 2), axis.size):
            if values[at].any():
                yield _slot(axis, at), values[[at]]


def _runs(values: Floats) -> list[tuple[int, int]]:
    """Cut the bins into a few runs, each time where that brings them nearest to the runs' means."""
    ends, totals = [0, len(values)], np.vstack([0 * values[0], values.cumsum(axis=0)])

    def kept(a: int, b: int) -> float:
        return float(np.sum((totals[b] - totals[a]) ** 2)) / (b - a)

    for _ in range(min(_ROWS, len(values)) - 1):
        cuts = ((a, at, b) for a, b in pairwise(ends) for at in range(a + 1, b))
        insort(ends, max((kept(a, at) + kept(at, b) - kept(a, b), at) for a, at, b in cuts)[1])
    return list(pairwise(ends))


def _slot(axis: Axis, at: int) -> str:
    if at == axis.size - 1:
        return "(missing)"
    if isinstance(axis, Bins):
        return _range(axis, at, at)
    return "(any other)" if at == len(axis.keys) else str(axis.keys[at])


def _range(axis: Bins, first: int, last: int) -> str:
    ends = [f"above {_edge(axis.edges, first - 1)}"] if first else []
    ends += [f"up to {_edge(axis.edges, last)}"] if last < axis.edges.size else []
    return ", ".join(ends) or "any number"


def _edge(edges: Floats, at: int) -> str:
    """Return an edge with the digits that tell it from its neighbours."""
    near = edges[max(at - 1, 0) : at + 2]
    digits = next((n for n in range(5, 17) if len({_number(x, n) for x in near}) == near.size), 17)
    return _number(edges[at], digits)


def _number(value: float, digits: int = 5) -> str:
    """Return a number as people write it: 250000, and not 2.5e+05."""
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def _span(adds: Floats) -> str:
    if np.isnan(adds).all():
        return "(no score)"
    ends = np.nanmin(adds) + 0.0, np.nanmax(adds) + 0.0
    low, high = (f"{x:+.3f}" if abs(x) >= 0.01 else f"{x:+.2g}" if x else "0" for x in ends)
    return low if low == high else f"{low} to {high}"


def _document(term: Slope | Shape, shown: list[int]) -> dict[str, Any]:
    if isinstance(term, Slope):
        return {"name": term.name, "slope": term.slopes[shown], "missing_as": term.fill}
    axes = [
        {"column": name} | ({"edges": a.edges} if isinstance(a, Bins) else {"categories": a.keys})
        for name, a in zip(term.columns, term.axes, strict=True)
    ]
    return {"name": term.name, "axes": axes, "adds": term.values[..., shown]}
