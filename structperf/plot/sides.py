"""One side of a term's table on a plot: its scale, its slots' names, and where the rows lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from structperf._typing import Floats
from structperf.model.expressions import Batch
from structperf.model.schema import Schema
from structperf.model.slot_names import kind_of, slot_name, written
from structperf.model.terms import Axis
from structperf.plot import base

_MAX_TICKS, _MAX_NAME, _HISTOGRAM_BINS = 5, 20, 40
_DAY = 86_400


class Side:
    """An axis of a term, with some ``rows`` or else the training rows' profile."""

    def __init__(self, axis: Axis, schema: Schema, rows: Batch | None) -> None:
        self.axis, self._schema, self._rows = axis, schema, rows
        self._field = schema.fields[axis.column] if isinstance(axis.column, int) else None
        self._kind = kind_of(axis, schema)
        self._profile = self._field.profile if self._field else None
        self._edges = np.empty(0) if axis.edges is None else axis.edges

    @property
    def is_continuous(self) -> bool:
        return self._edges.size > 0 and self._kind != "flag"

    @property
    def is_ordered(self) -> bool:
        return self.axis.edges is not None or bool(self._field and self._field.ordered)

    @cached_property
    def shares(self) -> Floats:
        """The share of the rows in each slot; NaN where it is not known."""
        axis, field = self.axis, self._field
        if self._rows is not None:
            return np.bincount(axis.slots(self._rows), minlength=axis.size) / self._rows.n_rows
        if field is None or self._profile is None:
            return np.full(axis.size, np.nan)
        known = np.array(self._profile.shares)
        if field.is_coded:
            slots = axis.locate(field.read(np.array(field.categories, dtype=object)))
            slots = np.append(slots, [axis.size - 2, axis.size - 1])
            return np.bincount(slots, known, axis.size).astype(float)
        shares = np.append(np.full(axis.size - 1, np.nan), known[-1])
        codes = np.array(field.special_values, dtype=np.float64)
        if axis.special_values == field.special_values:
            shares[axis.locate(codes)] = known[-1 - codes.size : -1]
        if self._kind == "flag" and known.size == shares.size:
            return known
        return shares

    @cached_property
    def _values(self) -> Floats | None:
        """The rows' numbers, but for special and missing ones."""
        if self._rows is None:
            return None
        values = self._rows(self.axis.value)
        is_binned = self.axis.slots(self._rows) <= self._edges.size
        return np.asarray(values[is_binned & np.isfinite(values)])

    def in_use(self, values: Floats) -> list[int]:
        """Return the slots, less those for other and missing values if they have no part."""
        n_own = self.axis.size - (2 if self.axis.edges is None else 1)
        has_part = (self.shares > 0) | (np.isnan(self.shares) & (np.nan_to_num(values) != 0))
        return [slot for slot in range(self.axis.size) if slot < n_own or has_part[slot]]

    def largest(self, sizes: Floats, n: int) -> list[int]:
        """Return the slots in use; of categories, only the n that move the most score."""
        slots = np.array(self.in_use(sizes))
        if self.axis.edges is None:
            weights = np.nan_to_num(sizes * np.sqrt(np.nan_to_num(self.shares, nan=1.0)))
            slots = np.sort(slots[np.argsort(-weights[slots], kind="stable")[:n]])
        return list(slots.tolist())

    def name(self, slot: int) -> str:
        return base.plain(base.shortened(slot_name(self.axis, self._schema, slot), _MAX_NAME))

    def share(self, slot: int) -> str:
        """Write the share of the rows that a slot has, if it is known."""
        if np.isnan(share := self.shares[slot]):
            return ""
        return f"{share:.0%}" if share >= 0.01 or not share else "<1%"

    def cell_ticks(self, slots: Sequence[int]) -> tuple[list[float], list[str]]:
        """Name some edges between a table's cells, and the other slots at their middles."""
        n_bins = self._edges.size + 1 if self.is_continuous else 0
        shown = np.arange(0, n_bins - 1, math.ceil(n_bins / _MAX_TICKS) or 1)
        if len(slots) > n_bins:  # leave room for the first name
            shown = shown[shown < n_bins - 1 - n_bins / 12]
        places = [*(shown + 1.0), *np.arange(n_bins, len(slots)) + 0.5]
        return places, [*self._written(self._edges[shown]), *map(self.name, slots[n_bins:])]

    def scale(self, ax: Axes) -> Floats:
        """Set the scale and ticks of the x axis, and return the ends of the bins on it."""
        edges, profile = self._edges, self._profile
        # A long tail would squeeze most of the bins against one side.
        sizes = np.abs(edges[edges != 0])
        usual = np.median(sizes) if sizes.size > 2 else np.inf
        if is_log := 8 * usual < np.abs(edges).max():
            unit = 10.0 ** math.floor(math.log10(np.quantile(sizes, 0.2)))
            ax.set_xscale("symlog", linthresh=unit)
        to_line = ax.xaxis.get_transform()
        # The outer bins reach over the bulk of the rows, and a little further.
        bulk = profile.edges if profile is not None else ()
        if self._values is not None and self._values.size:
            bulk = tuple(np.quantile(self._values, [0.02, 0.98], method="nearest"))
        inner = to_line.transform([min(edges[0], *bulk, np.inf), max(edges[-1], *bulk, -np.inf)])
        room = 0.08 * (inner[1] - inner[0]) or abs(edges[0]) or 1.0
        low, high = to_line.inverted().transform(inner + np.array([-room, room]))
        if profile is not None and profile.low is not None and profile.high is not None:
            low = profile.low if low < profile.low < edges[0] else low
            high = profile.high if edges[-1] < profile.high < high else high
        if is_log:
            powers = unit * 10.0 ** np.arange(math.log10(max(high, -low) / unit) + 1)
            ticks = np.concatenate([-powers[::-1], [0], powers])
        elif self._kind == "date":
            ticks = _DAY * np.round(np.linspace(low, high, 7)[1::2] / _DAY)
            ticks = ticks if high - low > 3 * _DAY else np.linspace(low, high, 5)[1::2].round()
        else:
            n_ticks = _MAX_TICKS - (max(high, -low) >= 1e5) - (max(high, -low) >= 1e7)
            ticks = np.array(MaxNLocator(n_ticks, steps=[1, 2, 5, 10]).tick_values(low, high))
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        ticks = ticks[:: math.ceil(ticks.size / _MAX_TICKS) or 1] if is_log else ticks
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_xticks(ticks, self._written(ticks))
        ax.set_xlim(low, high)
        return np.concatenate([[low], edges, [high]])

    def histogram(self, ax: Axes) -> tuple[Floats, Floats] | None:
        """Return the rows' density between some places on the x axis, which runs from 0 to 1."""
        to_line = ax.xaxis.get_transform()
        start, stop = to_line.transform(ax.get_xlim())

        def placed(values: Floats) -> Floats:
            return np.clip((to_line.transform(values) - start) / (stop - start), 0, 1)

        if self._values is not None:
            counts, places = np.histogram(placed(self._values), _HISTOGRAM_BINS, (0, 1))
        elif self._profile is not None:
            # A bin that holds one frequent value has no width, so it is spread over a narrow one.
            known = np.r_[0, placed(np.array(self._profile.edges, dtype=np.float64)), 1]
            below = np.r_[0, np.cumsum(self._profile.shares[: known.size - 1])]
            places = np.linspace(0, 1, _HISTOGRAM_BINS + 1)
            counts = np.diff(np.r_[0, np.interp(places[1:-1], known, below), below[-1]])
        else:
            return None
        return (counts, places) if counts.any() else None

    def _written(self, numbers: Floats) -> list[str]:
        names = written(numbers.tolist(), self._kind)
        return names if self._kind == "date" else [base.number(float(name)) for name in names]
