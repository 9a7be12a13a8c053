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
from structperf.cli import output, pictures
from structperf.decisions.rules import ClassRule, LabelRule, Threshold
from structperf.io.errors import count, in_file, quote
from structperf.model.card import Scorecard, is_card
from structperf.model.cells import ColumnIndex
from structperf.model.expressions import name_of
from structperf.model.model import Model
from structperf.model.own_units import Slope, in_own_units
from structperf.model.schema import Schema
from structperf.model.slot_names import slot_name, written
from structperf.model.terms import Term
from structperf.workflows.models import open_model
from structperf.workflows.options import refuse_unused

# What fits on a screen or two, unless --all or --term asks for more.
_TERMS, _ROWS = 20, 6


def run(args: Namespace) -> None:
    model = open_model(args.model, for_rows=False)
    form = {"format": args.format}
    if not is_card(model):
        refuse_unused(form, "is for a scorecard")
    elif args.json or args.term:
        refuse_unused(form, "prints the whole card, so it takes neither --json nor --term")
    with in_file(args.model):
        intercept, terms = in_own_units(model)
        labels = [] if model.labels is None else model.labels.tolist()
        # One sum is for the second of two classes; among more it is a position, and for none.
        outputs = labels[-intercept.size :] if len(labels) <= max(intercept.size, 2) else []
        shown = _chosen_outputs(outputs, args.of)
        terms = _chosen_terms(terms, args.term)
    if args.plot is not None:
        if len(shown) > 1:
            output.note(f"the plot is for {quote(str(outputs[0]))}; --class chooses another")
        label = outputs[shown[0]] if outputs else None
        pictures.save(pictures.terms(model, terms if args.term else None, label), args.plot)
    outputs = [outputs[at] for at in shown] if outputs else []
    if args.json:
        records = [_document(term, model.schema, shown) for term in terms]
        document = {"outputs": outputs or ["score"], "intercept": intercept[shown]}
        card = {"card": Scorecard(model).table().to_dict("records")} if is_card(model) else {}
        return output.print_json(document | {"terms": records} | card)
    if is_card(model) and not args.term:
        return print(getattr(Scorecard(model), f"to_{args.format or 'text'}")().rstrip("\n"))

    print(_reading(model, outputs))
    if any(isinstance(term, Term) for term in terms):
        print("In a term with several rows, a value that is not listed adds 0.")
    print()
    is_whole, rows = args.all or bool(args.term), [("(every row)", "", intercept[None])]
    for term in terms if is_whole else terms[:_TERMS]:
        for at, (value, adds) in enumerate(_rows(term, model.schema, is_whole)):
            rows.append(("" if at else term.name, value, adds))
    header = ["adds"] if intercept.size == 1 else [f"adds to {name}" for name in outputs]
    cells = [[name, value, *map(_span, adds.T[shown])] for name, value, adds in rows]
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


def _chosen_terms(terms: list[Slope | Term], names: list[str]) -> list[Slope | Term]:
    index = ColumnIndex(term.name for term in terms)
    for name in names:
        if not index.matches(name):
            raise ValueError(f"there is no term {quote(name)}; --all prints those there are")
    return [terms[at] for name in names for at in index.matches(name)] or terms


def _reading(model: Model, outputs: list[Any]) -> str:
    """Say how the sum of the terms becomes the prediction."""
    rule = model.rule
    if rule is None:
        return "The terms add up to the score."
    if not outputs:
        return "A higher sum of the terms gives a later class."
    is_plain = not (rule.probabilities or rule.needs)
    if isinstance(rule, Threshold):
        label = quote(str(outputs[0]))
        if is_plain and rule.cut == 0:
            return f"The terms add up to the score. Above 0, the label is {label}."
        trend = f"The higher the sum of the terms, the likelier {label}."
        return f"{trend} The score is made from that sum."
    if is_plain and isinstance(rule, LabelRule) and not (rule.thresholds.any() or rule.competition):
        return "The terms add up to a score for each label."
    if is_plain and isinstance(rule, ClassRule) and rule.costs is None and not rule.offsets.any():
        return "The terms add up to a score for each class, and the highest wins."
    return "The terms add up to a sum for each. A rule tuned for the measure then decides."


def _rows(term: Slope | Term, schema: Schema, is_whole: bool) -> Iterator[tuple[str, Floats]]:
    """Yield the name of each row to print, and the additions that it stands for."""
    if isinstance(term, Slope):
        unit = 10.0 ** round(math.log10(term.step))
        fill = (
            "" if term.fill is None else f"; missing counts as {written([term.fill], digits=6)[0]}"
        )
        yield f"each {written([unit])[0]}{fill}", unit * term.slopes[None]
        return
    axis, values = term.axes[0], term.values
    if is_whole:
        names = [[slot_name(one, schema, at) for at in range(one.size)] for one in term.axes]
        yield from zip(
            map(" & ".join, product(*names)), values.reshape(-1, 1, values.shape[-1]), strict=True
        )
        return
    if len(term.axes) > 1:
        yield "any pair of values", values.reshape(-1, values.shape[-1])
        return
    n_own = axis.size - 2 if axis.edges is None else axis.edges.size + 1
    if axis.edges is not None:
        yield from (
            (slot_name(axis, schema, a, b - 1), values[a:b]) for a, b in _runs(values[:n_own])
        )
    else:
        order = np.argsort(-np.abs(values[:n_own]).max(axis=1), kind="stable")
        first, rest = np.split(order, [_ROWS + (order.size == _ROWS + 1)])
        yield from ((slot_name(axis, schema, at), values[[at]]) for at in sorted(first))
        if rest.size:
            yield f"({rest.size} more)", values[rest]
    for at in range(n_own, axis.size):
        if values[at].any():
            yield slot_name(axis, schema, at), values[[at]]


def _runs(values: Floats) -> list[tuple[int, int]]:
    """Cut the bins into a few runs, each time where that brings them nearest to the runs' means."""
    ends, totals = [0, len(values)], np.vstack([0 * values[0], values.cumsum(axis=0)])

    def kept(a: int, b: int) -> float:
        return float(np.sum((totals[b] - totals[a]) ** 2)) / (b - a)

    for _ in range(min(_ROWS, len(values)) - 1):
        cuts = ((a, at, b) for a, b in pairwise(ends) for at in range(a + 1, b))
        insort(ends, max((kept(a, at) + kept(at, b) - kept(a, b), at) for a, at, b in cuts)[1])
    return list(pairwise(ends))


def _span(adds: Floats) -> str:
    if np.isnan(adds).all():
        return "(no score)"
    ends = np.nanmin(adds) + 0.0, np.nanmax(adds) + 0.0
    low, high = (f"{x:+.3f}" if abs(x) >= 0.01 else f"{x:+.2g}" if x else "0" for x in ends)
    return low if low == high else f"{low} to {high}"


def _document(term: Slope | Term, schema: Schema, shown: list[int]) -> dict[str, Any]:
    if isinstance(term, Slope):
        return {"name": term.name, "slope": term.slopes[shown], "missing_as": term.fill}
    axes = [
        {"column": name_of(axis.value, schema.names)}
        | ({"categories": axis.categories} if axis.edges is None else {"edges": axis.edges})
        | ({"special_values": axis.special_values} if axis.special_values else {})
        for axis in term.axes
    ]
    return {"name": term.name, "axes": axes, "adds": term.values[..., shown]}
