"""The section that shows the card, or each term, beside what the rows did in each bin."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.model.card import BASE, Scorecard, is_card
from structperf.model.expressions import name_of
from structperf.model.own_units import Slope, in_own_units
from structperf.model.profile import number_profiles
from structperf.model.slot_names import slot_name, written
from structperf.model.terms import Axis, Term
from structperf.workflows.report import pictures
from structperf.workflows.report.page import (
    MIN_ROWS,
    Finding,
    PageTable,
    Panel,
    Section,
    decimal,
    listed,
    percent,
    quoted,
    row_count,
)
from structperf.workflows.report.review import Review
from structperf.workflows.report.slices import Slices, critical_value

_SHOWN_TERMS, _SHOWN_SLOPES = 60, 25
# A term of more bins than this is shown by ranges of them.
_MAX_BINS, _RANGES, _MAX_CATEGORIES = 24, 10, 15
_MAX_PICTURE_BYTES = 2_000_000
_FEW_ROWS_NOTE = f"A rate is shown only for {MIN_ROWS} rows or more."


class SlotGroup(NamedTuple):
    """Some slots of an axis that share a line of a table."""

    name: str
    slots: list[int]


def terms(review: Review) -> Section:
    model = review.model
    if model.opaque is not None:
        return Section("Terms", ["The scores come from a model whose terms cannot be read."])
    if is_card(model):
        return _card(review)
    intercept, found = in_own_units(model)
    tables = [term for term in found if isinstance(term, Term)]
    slopes = [term for term in found if isinstance(term, Slope)]
    section = Section("Terms", [_introduction(review, intercept, tables)])
    if texts := [
        quoted(f.name)
        for f in map(model.schema.fields.__getitem__, model.used[:99])
        if f.kind == "text"
    ]:
        section.blocks.append(f"The words of {listed(texts)} add to it too. They are not shown.")
    if found:
        names = listed([quoted(term.name) for term in found[:3]])
        section.findings.append(Finding(f"The score moves most with {names}."))
    if slopes:
        section.blocks.extend(_slopes(review, slopes))
    n_drawn = n_bytes = 0
    while n_drawn < min(len(tables), _SHOWN_TERMS) and n_bytes < _MAX_PICTURE_BYTES:
        term = tables[n_drawn]
        output = int(np.nanstd(term.values.reshape(-1, intercept.size), axis=0).argmax())
        table = (_shape if len(term.axes) == 1 else _pair)(review, term, output)
        picture = pictures.term(review, [term], output)
        section.blocks.append(Panel([picture, table], term.name))
        n_drawn, n_bytes = n_drawn + 1, n_bytes + len(picture.url)
    if rest := [term.name for term in tables[n_drawn:]]:
        section.blocks.append(f"Smaller terms, which are not drawn: {listed(rest, 200)}.")
    return section


def _introduction(review: Review, intercept: Floats, tables: list[Term]) -> str:
    if intercept.size == 1:
        text = (
            f"A row's sum of terms is {decimal(intercept[0])} plus what each term below adds. "
            f"The higher it is, the likelier the row is {review.positive}."
        )
    else:
        text = (
            "Each class or label has a sum of terms of its own. A term is shown for the one in "
            "which it varies most."
        )
    if any(term.standard_errors is not None for term in tables):
        text += f" Bands and whiskers are {review.level} intervals, from the training rows."
    return f"{text} The rows and the rates are those of this report. {_FEW_ROWS_NOTE}"


def _card(review: Review) -> Section:
    model, card, rows, spans = review.model, Scorecard(review.model), [], {}
    for term in model.terms:
        name, points = term.part_names(model.schema.names)[0], card.sign * term.values[:, 0]
        lines = [SlotGroup(*line) for line in card.lines_of(term)]
        for at, (line, *counts) in enumerate(_counted(review, term.axes[0], lines, 0)):
            rows.append([name * (not at), line.name, _points(points[line.slots[0]]), *counts])
        spans[name] = np.ptp(points)
    if base := card.sign * model.intercept[0]:
        rows.insert(0, [BASE, "every row", _points(base), "", ""])
    header = ["Column", "Bin", "Points", "Rows", _rate_title(review, 0)]
    risks = card.bands()
    section = Section(
        "The card",
        [
            f"{card.heading(quoted(review.labels[-1]))} Rows and rates are those of this report.",
            PageTable(header, rows, _FEW_ROWS_NOTE, n_labels=2),
            Panel(
                [PageTable([title.capitalize() for title in risks.header], risks.rows)],
                "Risk by total",
            ),
        ],
    )
    if widest := sorted(spans, key=spans.__getitem__, reverse=True)[:3]:
        names = listed(list(map(quoted, widest)))
        section.findings.append(Finding(f"The most points depend on {names}."))
    return section


def _points(points: float) -> str:
    return f"{points:z,g}".replace("-", "−")


def lines_of(review: Review, axis: Axis, n_ranges: int | None = None) -> list[SlotGroup]:
    """Return a line for each slot, or if they are too many for ranges and the commonest."""
    assert review.batch is not None
    schema, sizes = review.model.schema, np.bincount(axis.slots(review.batch), minlength=axis.size)
    if axis.edges is None:
        n_own, most = axis.size - 2, n_ranges or _MAX_CATEGORIES
        order = np.argsort(-sizes[:n_own], kind="stable").tolist()
        shown, rest = (order[: most - 1], order[most - 1 :]) if n_own > most else (order, [])
        lines = [SlotGroup(slot_name(axis, schema, slot), [slot]) for slot in sorted(shown)]
        lines += [SlotGroup(f"({len(rest):,} others)", rest)] * bool(rest)
    else:
        n_own = axis.edges.size + 1
        starts = np.arange(n_own)
        if n_own > (n_ranges or _MAX_BINS):
            most = n_ranges or _RANGES
            before = np.cumsum(sizes[:n_own]) - sizes[:n_own]
            starts = np.unique(most * before // (sizes[:n_own].sum() + 1), return_index=True)[1]
        runs = pairwise([*starts.tolist(), n_own])
        lines = [SlotGroup(slot_name(axis, schema, a, b - 1), list(range(a, b))) for a, b in runs]
    used = [slot for slot in range(n_own, axis.size) if sizes[slot]]
    return lines + [SlotGroup(slot_name(axis, schema, slot), [slot]) for slot in used]


def places_in(review: Review, axis: Axis, lines: list[SlotGroup]) -> Indices:
    """Return each row's line."""
    assert review.batch is not None
    places = np.zeros(axis.size, dtype=np.intp)
    for at, line in enumerate(lines):
        places[line.slots] = at
    return places[axis.slots(review.batch)]


def _rates(review: Review, slices: Slices, output: int) -> list[str]:
    if _is_graded(review):
        rates = map(decimal, slices.mean(review.rows.y * 1.0).value)
    else:
        rates = map(percent, slices.mean(review.is_of(_label_of(review, output)) * 1.0).value)
    return [rate if n >= MIN_ROWS else "–" for rate, n in zip(rates, slices.sizes, strict=True)]


def _is_graded(review: Review) -> bool:
    return review.model.task == "ranking" and review.rows.y.max() > 1


def _label_of(review: Review, output: int) -> int:
    """One score for many classes orders them, and so is high for the last."""
    return output if review.model.intercept.size > 1 else len(review.labels) - 1


def _rate_title(review: Review, output: int) -> str:
    if review.is_multioutput:
        return f"Rate of {quoted(review.labels[_label_of(review, output)])}"
    return "Mean grade" if _is_graded(review) else f"Rate of {review.positive}"


def _counted(
    review: Review, axis: Axis, lines: list[SlotGroup], output: int
) -> Iterator[tuple[SlotGroup, str, str]]:
    slices = Slices(review.rows, places_in(review, axis, lines), len(lines))
    return zip(lines, map(row_count, slices.sizes), _rates(review, slices, output), strict=True)


def _shape(review: Review, term: Term, output: int) -> PageTable:
    (axis,), values, errors = term.axes, term.values[:, output], term.standard_errors
    z, rows = critical_value(review.bootstrap.confidence), []
    digits = 2 if np.nanmax(np.abs(values)) >= 0.2 else 4
    for line, *counts in _counted(review, axis, lines_of(review, axis), output):
        adds = values[line.slots]
        ends = dict.fromkeys(decimal(end, "+", digits) for end in (adds.min(), adds.max()))
        cells = [" to ".join(ends)]
        if errors is not None:
            cells.append(decimal(z * errors[line.slots, output].max(), digits=digits))
        rows.append([line.name, *cells, *counts])
    header = ["Bin", "Adds", *["±"] * (errors is not None), "Rows", _rate_title(review, output)]
    return PageTable(header, rows)


def _pair(review: Review, term: Term, output: int) -> PageTable:
    down, across = (lines_of(review, axis, n) for axis, n in zip(term.axes, (6, 3), strict=True))
    cells = places_in(review, term.axes[0], down) * len(across)
    cells += places_in(review, term.axes[1], across)
    slices = Slices(review.rows, cells, len(down) * len(across))
    pairs = zip(_rates(review, slices, output), slices.sizes, strict=True)
    texts = np.reshape([f"{rate} ({row_count(n)})" for rate, n in pairs], (len(down), -1)).tolist()
    first, second = (name_of(axis.value, review.model.schema.names) for axis in term.axes)
    note = f"{_rate_title(review, output)}, with the rows in brackets. Across: {second}."
    rows = [[line.name, *row] for line, row in zip(down, texts, strict=True)]
    return PageTable([first, *(line.name for line in across)], rows, note)


def _slopes(review: Review, slopes: list[Slope]) -> Iterator[Panel]:
    """Yield the slopes, then for the largest the rates along their columns."""
    assert review.batch is not None
    shown = slopes[:_SHOWN_SLOPES]
    output = int(np.sum([np.abs(slope.slopes) * slope.step for slope in shown], axis=0).argmax())
    rows = []
    for slope in shown:
        step = float(f"{slope.step:.2g}")
        fill = "–" if slope.fill is None else written([slope.fill], digits=4)[0]
        rows.append([slope.name, *written([step]), decimal(step * slope.slopes[output], "+"), fill])
    note = f"The largest {len(shown)} of {len(slopes):,}." * (len(shown) < len(slopes))
    table = PageTable(["Column", "Each step of", "Adds", "Missing counts as"], rows, note)
    yield Panel([pictures.term(review, slopes, output), table], "Slopes")
    tables = []
    for slope in shown:
        values = np.broadcast_to(review.batch(slope.value), review.batch.n_rows)
        axis = Axis(slope.value, np.array(number_profiles(values[None], [()], None)[0].edges))
        counted = _counted(review, axis, lines_of(review, axis, 5), output)
        rows = [[line.name, *counts] for line, *counts in counted]
        tables.append(PageTable([slope.name, "Rows", _rate_title(review, output)], rows))
    for at in range(0, len(tables), 2):
        yield Panel(tables[at : at + 2], "The rates along those columns" * (not at))
