"""A model's terms, each over its columns' own values."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from structperf._typing import Floats, Matrix
from structperf.adapters import as_model
from structperf.model.expressions import Batch, name_of
from structperf.model.model import Model
from structperf.model.own_units import Slope, in_own_units
from structperf.model.terms import Term
from structperf.plot import base
from structperf.plot.sides import Side

_SHOWN_TERMS, _SHOWN_SLOPES, _SHOWN_CATEGORIES = 12, 25, 14
_PANELS_A_ROW, _PANEL_INCHES, _BAR_INCHES = 4, (3.7, 2.9), 0.26
_TITLE_WIDTH = 32
_ROWS_COLOR, _ROWS_HEIGHT = "0.8", 0.16


class ShapeDisplay(base.Display):
    """What each term of a linear or additive model adds to the score.

    Numbers are drawn as steps, categories as bars and pairs as coloured tables, each on its own
    scale. A linear model's slopes share one panel. Bands and whiskers are the terms' intervals, and
    grey bars, percentages and dots show where the rows lie. Build one with :meth:`from_estimator`.

    Attributes
    ----------
    model : Model
    terms : list
        Those that are shown.
    output : int
        The place of the class or label that is shown.
    axes_ : list of Axes
        One for each table, then one for the slopes if there are any.
    figure_
    """

    def __init__(
        self,
        model: Any,
        terms: str | Sequence[Any] | None = None,
        *,
        target: Any = None,
        X: Matrix = None,
        level: float | None = 0.95,
    ) -> None:
        if level is not None and not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, or None, got {level!r}")
        self.model, self.level = as_model(model), level
        self.terms = _chosen(self.model, terms)
        self.output, self.label, self._sign = _output(self.model, target)
        self._rows = X if X is None or isinstance(X, Batch) else self.model.batch(X)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        terms: str | Sequence[str] | None = None,
        *,
        target: Any = None,
        X: Matrix = None,
        level: float | None = 0.95,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Plot the named ``terms``, or the 12 most important. ``ax`` is one Axes for each.

        ``target`` is the class or label whose score to show; of two classes, by default the
        positive one. The rows shown are those of ``X``, or else what the model has kept of its
        training rows. ``level`` is that of the bands, or None for none.
        """
        return cls(estimator, terms, target=target, X=X, level=level).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None, figure: Figure | None = None) -> Self:
        """Draw the terms on ``ax``, or fill an empty ``figure``, or else a new one."""
        tables = [term for term in self.terms if isinstance(term, Term)]
        slopes = [term for term in self.terms if isinstance(term, Slope)]
        if ax is None:
            self.axes_ = _panels(figure, len(tables), len(slopes))
        else:
            self.axes_ = list(np.ravel(np.array(ax)))
        if len(self.axes_) != (n_panels := len(tables) + bool(slopes)):
            raise ValueError(f"{n_panels} terms need as many axes, got {len(self.axes_)}")
        adds = "adds to the score" + ("" if self.label in (None, True) else f" of {self.label}")
        adds = base.plain(_wrapped(adds))
        for panel, term in zip(self.axes_, tables, strict=False):
            self._start(panel).set_title(base.plain(_wrapped(term.name)), fontsize="medium")
            panel.tick_params(labelsize="small")
            sides = [Side(axis, self.model.schema, self._rows) for axis in term.axes]
            values, reach = self._sign * term.values[..., self.output], self._half_widths(term)
            if len(sides) == 2:
                self._draw_pair(panel, term, sides, values)
            elif sides[0].is_continuous:
                _draw_steps(panel, sides[0], values, reach)
                panel.set_ylabel(adds, fontsize="small")
            else:
                _draw_bars(panel, sides[0], values, reach)
                panel.set_xlabel(adds, fontsize="small")
        if slopes:
            self._draw_slopes(self._start(self.axes_[-1]), slopes)
            self.axes_[-1].set_xlabel(adds, fontsize="small")
        return self

    def _half_widths(self, term: Term) -> Floats | None:
        if term.standard_errors is None or self.level is None:
            return None
        return NormalDist().inv_cdf(0.5 + self.level / 2) * term.standard_errors[..., self.output]

    def _draw_slopes(self, ax: Axes, slopes: list[Slope]) -> None:
        shown = slopes[:_SHOWN_SLOPES][::-1]
        steps = [float(f"{term.step:.2g}") for term in shown]
        names = [
            base.plain(f"{base.shortened(term.name, 40)} + {base.number(step)}")
            for term, step in zip(shown, steps, strict=True)
        ]
        adds = self._sign * np.array([term.slopes[self.output] for term in shown]) * steps
        ax.barh(range(len(shown)), adds, tick_label=names)
        ax.axvline(0, **base.GUIDE)
        ax.tick_params(labelsize="small")
        if len(slopes) > _SHOWN_SLOPES:
            ax.set_title(f"largest {_SHOWN_SLOPES} of {len(slopes):,}", fontsize="medium")

    def _draw_pair(self, ax: Axes, term: Term, sides: list[Side], values: Floats) -> None:
        slots = [
            side.largest(np.abs(np.nan_to_num(values)).max(axis=1 - at), _SHOWN_CATEGORIES)
            for at, side in enumerate(sides)
        ]
        shown = values[np.ix_(*slots)]
        reach = np.abs(np.nan_to_num(shown)).max() or 1.0
        mesh = ax.pcolormesh(shown.T, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax).ax.tick_params(labelsize="small")
        ax.grid(visible=False)
        if self._rows is not None:
            counts = np.bincount(term.cells(self._rows), minlength=values.size)
            counts = counts.reshape(values.shape)[np.ix_(*slots)]
            across, up = np.nonzero(counts)
            sizes = min(40, (90 / max(counts.shape)) ** 2) * counts[across, up] / counts.max()
            ax.scatter(across + 0.5, up + 0.5, sizes, "0.15", alpha=0.6, lw=0, rasterized=True)
        for line, side, kept in zip((ax.xaxis, ax.yaxis), sides, slots, strict=True):
            line.set_ticks(*side.cell_ticks(kept))
            name = name_of(side.axis.value, self.model.schema.names)
            line.set_label_text(base.plain(base.shortened(name, _TITLE_WIDTH)), fontsize="small")
        ax.tick_params(labelsize="x-small")
        ax.tick_params("x", rotation=90)


def _chosen(model: Model, wanted: str | Sequence[Any] | None) -> list[Any]:
    """Return the terms of some names, or the most important. Terms themselves pass."""
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if wanted and not any(isinstance(one, str) for one in wanted):
        return list(wanted)
    found = in_own_units(model)[1]
    if not found:
        raise ValueError("there is nothing to plot, as the model has no terms")
    if wanted is None:
        tables = [term for term in found if isinstance(term, Term)]
        return [*tables[:_SHOWN_TERMS], *(term for term in found if isinstance(term, Slope))]
    by_name = {term.name: term for term in found}
    if not wanted or not set(wanted) <= set(by_name):
        raise ValueError(f"terms must be some of {list(by_name)}, got {list(wanted)}")
    return [by_name[name] for name in wanted]


def _output(model: Model, target: Any) -> tuple[int, Any, int]:
    """Return the output that scores a label, that label, and −1 if the output is against it."""
    labels = [None] if model.labels is None else model.labels.tolist()
    is_single = model.intercept.size == 1
    target = labels[-1] if target is None and is_single else target
    scored = [labels[0], labels[-1]] if is_single and len(labels) > 2 else labels
    if target not in scored:
        raise ValueError(f"target must be one of {scored}, got {target!r}")
    if is_single:
        return 0, target, 1 if target == labels[-1] else -1
    return labels.index(target), target, 1


def _panels(figure: Figure | None, n_tables: int, n_slopes: int) -> list[Axes]:
    if figure is None:
        # pyplot picks a backend when imported; those who bring their own axes need none.
        from matplotlib import pyplot

        figure = pyplot.figure()
    n_rows = math.ceil(n_tables / _PANELS_A_ROW)
    across = max(math.ceil(n_tables / max(n_rows, 1)), 2 * bool(n_slopes))
    heights = [_PANEL_INCHES[1]] * n_rows
    heights += [0.9 + _BAR_INCHES * min(n_slopes, _SHOWN_SLOPES)] * bool(n_slopes)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(_PANEL_INCHES[0] * across, sum(heights))
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    places = [*(grid[at] for at in range(n_tables)), *[grid[-1, :]] * bool(n_slopes)]
    return list(map(figure.add_subplot, places))


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.wrap(text, _TITLE_WIDTH, max_lines=2, placeholder="…"))


def _draw_steps(ax: Axes, side: Side, values: Floats, reach: Floats | None) -> None:
    ends = side.scale(ax)
    bins = slice(ends.size - 1)
    ax.stairs(values[bins], ends, baseline=None, linewidth=1.6, zorder=3)
    ax.axhline(0, **base.GUIDE)
    if reach is not None:
        low, high = values[bins] - reach[bins], values[bins] + reach[bins]
        ax.stairs(high, ends, baseline=low, fill=True, color="C0", alpha=0.2, linewidth=0)
    if (rows := side.histogram(ax)) is not None:
        heights = _ROWS_HEIGHT * rows[0] / rows[0].max()
        ax.stairs(heights, rows[1], fill=True, color=_ROWS_COLOR, transform=ax.transAxes)
    ax.set_xlim(ends[0], ends[-1])

    codes = [slot for slot in side.in_use(values) if slot >= bins.stop]
    shown = [*range(bins.stop), *codes]
    ax.set_ylim(_limits(values[shown], None if reach is None else reach[shown], rows is not None))
    if codes:  # special values and a missing one have no place on the line
        beside = ax.inset_axes((1.05, 0, min(0.16 * len(codes), 0.6), 1), sharey=ax)
        errors = None if reach is None else reach[codes]
        beside.errorbar(range(len(codes)), values[codes], errors, fmt="o", color="C1", ms=4)
        beside.axhline(0, **base.GUIDE)
        names = [f"{side.name(slot).strip('()')}\n{side.share(slot)}" for slot in codes]
        beside.set_xticks(range(len(codes)), names, rotation=90 * (len(codes) > 4))
        beside.set_xlim(-0.5, len(codes) - 0.5)
        beside.tick_params(left=False, labelleft=False, labelsize="x-small")


def _limits(values: Floats, reach: Floats | None, has_rows: bool) -> tuple[float, float]:
    """Return a range that the shape fills. A band that is far wider than it is cut off."""
    low, high = np.nanmin([0, *values]), np.nanmax([0, *values])
    if reach is not None:
        most = (high - low) / 2 or np.inf
        low = max(low - most, np.nanmin([0, *(values - reach)]))
        high = min(high + most, np.nanmax([0, *(values + reach)]))
    span = (high - low) or 1.0
    return low - span * (0.06 + 1.3 * _ROWS_HEIGHT * has_rows), high + 0.06 * span


def _draw_bars(ax: Axes, side: Side, values: Floats, reach: Floats | None) -> None:
    n_slots, shown = len(side.in_use(values)), side.largest(np.abs(values), _SHOWN_CATEGORIES)
    if n_slots > len(shown):
        ax.set_ylabel(f"{len(shown)} of {n_slots:,}", fontsize="small")
    shown = shown[::-1] if side.is_ordered else sorted(shown, key=values.__getitem__)
    errors = None if reach is None else reach[shown]
    ax.barh(
        range(len(shown)),
        np.nan_to_num(values[shown]),
        xerr=errors,
        error_kw={"ecolor": "0.2", "linewidth": 1},
        tick_label=[side.name(slot) for slot in shown],
        color="C0",
        alpha=0.75,
    )
    ax.axvline(0, **base.GUIDE)
    for at, slot in enumerate(shown):
        style: dict[str, Any] = {"va": "center", "color": "0.4", "fontsize": "x-small"}
        ax.text(1.02, at, side.share(slot), transform=ax.get_yaxis_transform(), **style)
    ax.set_xlim(_limits(values[shown], errors, False))
    ax.locator_params("x", nbins=4)
