"""A model's terms as one table of lines, and from such a table back to terms."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from structperf._typing import Floats
from structperf.data.formats import open_table
from structperf.data.source import Source
from structperf.io.errors import Notify, in_file, listing, quote
from structperf.model import cells
from structperf.model.card import BASE
from structperf.model.cells import ColumnIndex
from structperf.model.columns import Columns
from structperf.model.expressions import Batch, Column
from structperf.model.model import Model
from structperf.model.own_units import Slope
from structperf.model.schema import Field, Schema
from structperf.model.slot_names import kind_of, slot_name
from structperf.model.terms import Axis, Term
from structperf.workflows.labelled import Labelled
from structperf.workflows.revise.bins import BinReader, bin_names, is_range, slots_of, step_of
from structperf.workflows.revise.parts import Part, Parts

TERM, BINS = "term", ("bin", "and bin")
_DIGITS = 4  # of the points, below the leading digit of the largest
_MAX_CELLS = 1 << 20


class TermLine(NamedTuple):
    """A bin of each side of a term, and what it adds to each output."""

    bins: tuple[str, ...]
    points: Floats


def point_names(model: Model) -> list[str]:
    if model.intercept.size == 1:
        return ["points"]
    return [f"points for {label}" for label in model.labels.tolist()]  # type: ignore[union-attr]


def table_of(model: Model, columns: Columns | None = None, rows: Labelled | None = None) -> Any:
    """Return a line for each bin of each term; with rows, their number and rate in it too."""
    parts, records = Parts.of(model), []
    decimals, batch = _decimals(parts), Batch(columns)
    for name, part in parts.named.items():
        counted: list[Any] = []
        if rows is not None and part.table is not None:
            counted = _counts(part.table, batch, rows)
        for cell, (bins, points) in _lines(part, model):
            seen = [np.nan] * 2 if cell is None or not counted else [x[cell] for x in counted]
            records.append([name, *(*bins, "")[:2], *points.round(decimals) + 0.0, *seen])
    table = pd.DataFrame(records, columns=[TERM, *BINS, *point_names(model), "rows", "rate"])
    table["rows"] = table["rows"].astype("Int64")
    is_empty = (table.isna() | (table == "")).all()
    return table.drop(columns=[name for name in (BINS[1], "rows", "rate") if is_empty[name]])


def read_table(source: Source, model: Model, note: Notify) -> pd.DataFrame:
    """Read the table from a file, which a spreadsheet may have saved in its own way."""
    with in_file(source.path), open_table(source, note) as file:
        texts = [*_term_column(file.columns), *filter(file.index.matches, BINS)]
        points = point_names(model)
        if not file.header or BINS[0] not in texts or not all(map(file.index.matches, points)):
            raise ValueError(
                f"a table of terms needs a header with {listing([TERM, 'bin', *points])}"
            )
        chunks = [numbers | words for numbers, words in file.chunks(points, texts, {})]
        return pd.concat(map(pd.DataFrame, chunks), ignore_index=True)


def lines_by_term(table: pd.DataFrame, parts: Parts) -> dict[str, list[TermLine]]:
    """Split a whole table. A line without a term's name belongs to the term above it."""
    if not (column := _term_column(table.columns)):
        raise ValueError(f"a table of several terms needs the column {quote(TERM)}")
    names = pd.Series(_texts(table.iloc[:, ColumnIndex(table.columns).find(column[0])]))
    names = names.mask(names == "").ffill().fillna("")
    known = {text: name_in(parts, text) for text in names.unique() if text != BASE}
    found: dict[str, list[TermLine]] = {}
    for text, line in zip(names, lines_of(table, parts.model), strict=True):
        if text != BASE:
            found.setdefault(known[text], []).append(line)
    return found


def lines_of(table: Any, model: Model) -> list[TermLine]:
    """Return the lines of a frame, or of a dict or a series of points by bin."""
    if isinstance(table, Mapping | pd.Series):
        bins = [key if isinstance(key, tuple) else (key,) for key in dict(table)]
        points = [np.ravel(value).astype(np.float64) for value in dict(table).values()]
        return [
            TermLine(tuple(_texts(pd.Series(b, dtype=object))), p)
            for b, p in zip(bins, points, strict=True)
        ]
    index = ColumnIndex(table.columns)
    sides = [_texts(table.iloc[:, index.find(n)]) for n in BINS if n == "bin" or index.matches(n)]
    numbers = [cells.to_numbers(table.iloc[:, index.find(n)], n) for n in point_names(model)]
    return [
        TermLine((first, *filter(None, others)), np.array(points))
        for (first, *others), points in zip(
            zip(*sides, strict=True), zip(*numbers, strict=True), strict=True
        )
    ]


def name_in(parts: Parts, text: Any) -> str:
    """Return the name of a term, or of a column that has none yet, as the model spells it."""
    for names in (list(parts.named), parts.model.schema.names):
        index = ColumnIndex(names)
        # The apostrophe keeps a spreadsheet from computing a name, and some show and save it.
        if found := index.matches(str(text)) or index.matches(str(text).removeprefix("'")):
            return names[found[0]]
    raise ValueError(
        f"the model has no term or column {quote(str(text))}; its terms are "
        f"{listing(list(parts.named), 12)}"
    )


def part_from(
    name: str, lines: list[TermLine], parts: Parts, schema: Schema
) -> tuple[Part, Schema]:
    """Return a term as some lines state it, and the schema, which may have to know more for it."""
    old, model = parts.named.get(name, Part()), parts.model
    if old.text is not None:
        raise ValueError("free text has no bins, so it can only be dropped")
    if not lines:
        raise ValueError("it has no lines; to drop it, give None")
    exact = {line.bins: line.points for _, line in _lines(old, model)}
    rounding = 0.51 * 10.0 ** -_decimals(parts)
    sloped, binned = [], []
    for bins, points in lines:
        if points.size != model.intercept.size or not np.isfinite(points).all():
            raise ValueError(f"the bin {quote(' & '.join(bins))} needs its points; 0 adds nothing")
        # What was not edited keeps the digits that the table left out.
        points = np.where(
            np.abs(exact.get(bins, np.inf) - points) < rounding, exact.get(bins, 0), points
        )
        is_coded = old.table is not None and kind_of(old.table.axes[0], schema) == "category"
        step = None if is_coded else step_of(bins[0])
        if step is None:
            binned.append(TermLine(bins, _sign(model) * points))
        else:
            sloped.append(_sign(model) * points / step)
    if len(sloped) > 1:
        raise ValueError("it has two slopes")
    axes = old.table.axes if old.table else (_new_axis(name, old, binned, schema),)
    schema = knowing(schema, axes[0])
    slope = table = None
    if sloped:
        if len(axes) > 1 or _field(axes[0], schema).is_coded:
            raise ValueError("a slope is for one column of numbers")
        slope = replace(
            old.slope or Slope(name, axes[0].value, sloped[0], 1.0, 0.0), slopes=sloped[0]
        )
        is_same = old.slope and np.allclose(old.slope.slopes, slope.slopes, rtol=1e-12, atol=0)
        slope = old.slope if is_same else slope
    if binned:
        table = _table(name, axes, binned, schema, old, keeps_slope=bool(sloped))
        for axis in table.axes:
            schema = knowing(schema, axis)
    return Part(slope, table), schema


def _table(
    name: str,
    axes: tuple[Axis, ...],
    lines: list[TermLine],
    schema: Schema,
    old: Part,
    keeps_slope: bool,
) -> Term:
    for line in lines:
        if len(line.bins) != len(axes) or not all(line.bins):
            raise ValueError(f"each line needs {' and '.join(map(quote, BINS[: len(axes)]))}")
    sides = []
    for at, axis in enumerate(axes):
        printed = [slot_name(axis, schema, slot) for slot in range(axis.size)]
        reader = BinReader(axis, _field(axis, schema), printed)
        read = {text: reader.read(text) for text in dict.fromkeys(line.bins[at] for line in lines)}
        new = reader.axis_of([one for bins in read.values() for one in bins])
        if new.categories is not None and axis.categories is not None:
            new = axis if set(new.categories) == set(axis.categories) else new
        elif new.edges is not None and set(new.special_values) == set(axis.special_values):
            new = replace(new, special_values=axis.special_values)
        slots = {
            text: [k for one in bins for k in slots_of(one, new)] for text, bins in read.items()
        }
        sides.append((new, slots))
    new_axes = tuple(axis for axis, _ in sides)
    if math.prod(shape := [axis.size for axis in new_axes]) > _MAX_CELLS:
        raise ValueError(f"a table may have {_MAX_CELLS:,} cells")
    values = np.full((*shape, lines[0].points.size), np.inf)
    for bins, points in lines:
        at = np.ix_(*(slots[text] for (_, slots), text in zip(sides, bins, strict=True)))  # type: ignore[assignment]
        if (np.isfinite(values[at]) & (values[at] != points)).any():
            raise ValueError(f"the bin {quote(' & '.join(bins))} overlaps one with other points")
        values[at] = points
    if len(axes) == 1:
        _fill_unlisted(values, new_axes[0], old, keeps_slope)
    if np.isinf(values).any():
        cell = np.argwhere(np.isinf(values))[0]
        gap = (bin_names(a, _field(a, schema))[k] for a, k in zip(new_axes, cell, strict=False))
        raise ValueError(f"no line gives the points of {quote(' & '.join(gap))}")
    is_same = old.table and [a.key for a in new_axes] == [a.key for a in axes]
    if is_same and np.array_equal(values, old.table.values, equal_nan=True):  # type: ignore[union-attr]
        return old.table  # type: ignore[return-value]
    return Term(name, new_axes, values)


def _fill_unlisted(values: Floats, axis: Axis, old: Part, keeps_slope: bool) -> None:
    """Let a missing value, and any other category, add what they did if no line says otherwise."""
    before = np.zeros((2, values.shape[1])) if old.table is None else old.table.values[-2:]
    if axis.edges is None and np.isinf(values[-2]).all():
        values[-2] = before[0] if old.table and old.table.axes[0].edges is None else 0
    if np.isinf(values[-1]).all():
        fill = None if old.slope is None or old.table or keeps_slope else old.slope.fill
        values[-1] = before[1] if fill is None else values[axis.locate(np.array([fill]))[0]]


def _new_axis(name: str, old: Part, lines: list[TermLine], schema: Schema) -> Axis:
    """Return an axis without bins for a slope's input, or for a column that had no term."""
    if old.slope is not None:
        return Axis(old.slope.value, np.empty(0))
    field = schema.fields[place := schema.names.index(name)]
    if field.kind == "text":
        raise ValueError("free text has no bins")
    is_coded = field.is_coded
    if field.kind == "ignored":
        is_coded = bool(lines) and not any(is_range(line.bins[0]) for line in lines)
    return Axis(place, categories=np.empty(0, object)) if is_coded else Axis(place, np.empty(0))


def knowing(schema: Schema, axis: Axis) -> Schema:
    """Return the schema in which an axis's column is read, with all that the axis names."""
    if not isinstance(axis.value, Column):
        return schema
    field = known = schema.fields[axis.value.place]
    if field.kind == "ignored":
        field = Field(field.name, "number" if axis.categories is None else "category")
    if field.kind == "category" and (new := [x for x in axis.categories if x not in field.known]):  # type: ignore[union-attr]
        field = replace(field, categories=(*field.categories, *new), profile=None)
    elif codes := [x for x in axis.special_values if x not in field.special_values]:
        field = replace(field, special_values=(*field.special_values, *codes), profile=None)
    if field is known:
        return schema
    fields = list(schema.fields)
    fields[axis.value.place] = field
    return Schema(fields, schema.named)


def _lines(part: Part, model: Model) -> Iterator[tuple[int | None, TermLine]]:
    """Yield a term's lines, each with its cell of the table. A slope has one, for a round step."""
    if part.slope is not None:
        step = 10.0 ** -math.ceil(math.log10(np.abs(part.slope.slopes).max() or 1))
        yield None, TermLine((f"per {step:g}",), _sign(model) * part.slope.slopes * step)
    if part.table is not None:
        names = (bin_names(axis, _field(axis, model.schema)) for axis in part.table.axes)
        values = _sign(model) * part.table.values.reshape(-1, model.intercept.size)
        for cell, (bins, points) in enumerate(zip(product(*names), values, strict=True)):
            if not np.isnan(points).any():  # the model refuses such a row
                yield cell, TermLine(tuple(map(str.strip, bins)), points)


def _counts(term: Term, batch: Batch, rows: Labelled) -> list[Floats]:
    """Return the rows in each cell and, of two classes, the share of positives among them."""
    at, size = term.cells(batch), math.prod(term.values.shape[:-1])
    weight, rate = rows.keywords.get("sample_weight", np.ones(at.size)), np.full(size, np.nan)
    if rows.y.ndim == 1 and rows.y.dtype == bool:
        mass = np.bincount(at, weight, size)
        np.divide(np.bincount(at, weight * rows.y, size), mass, out=rate, where=mass > 0)
    return [np.bincount(at, minlength=size), rate.round(_DIGITS)]


def _decimals(parts: Parts) -> int:
    """Return how many decimals are written: few enough for a spreadsheet to save them all."""
    tables = (part.table.values for part in parts.named.values() if part.table is not None)
    largest = max((np.abs(np.nan_to_num(values)).max() for values in tables), default=0) or 1
    return max(_DIGITS, _DIGITS - math.floor(math.log10(largest)))


def _sign(model: Model) -> int:
    """−1 for a card on a lender's scale, where more points are safer."""
    scale = model.provenance.scale
    return 1 if scale is None or scale.pdo is None else -1


def _field(axis: Axis, schema: Schema) -> Field:
    return schema.fields[axis.column] if isinstance(axis.column, int) else Field("")


def _term_column(columns: Any) -> list[str]:
    """Return the name of the column of terms, if there is one; a card's table has "column"."""
    return list(filter(ColumnIndex(columns).matches, (TERM, "column")))[:1]


def _texts(column: pd.Series) -> list[str]:
    return ["" if pd.isna(cell) else str(cell).strip() for cell in column]
