"""The figure of ``structperf explain --plot``: one panel of all slopes, and one for each table."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from structperf.additive.terms import MOST_SLOTS, Axis, Term
from structperf.export.own_units import Shape, Slope
from structperf.export.values import Bins

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS, _PANELS_A_ROW, _SLOPES = 12, 4, 25
_WIDTH, _HEIGHT, _BAR = 3.6, 2.8, 0.26  # in inches


def figure(terms: list[Slope | Shape], output: int, label: Any) -> Figure:
    """Draw the first terms, for one of the model's outputs."""
    from matplotlib.figure import Figure

    from structperf.plot import ShapeDisplay

    slopes = [term for term in terms if isinstance(term, Slope)]
    shapes = [term for term in terms if isinstance(term, Shape)][:_PANELS]
    if not terms:
        raise ValueError("there is nothing to plot, as the model has no terms")
    across = min(max(len(shapes), 2 * bool(slopes)), _PANELS_A_ROW)
    heights = [0.9 + _BAR * min(len(slopes), _SLOPES)] * bool(slopes)
    heights += [_HEIGHT] * math.ceil(len(shapes) / across)
    drawn = Figure(figsize=(_WIDTH * across, sum(heights)), layout="constrained")
    grid = drawn.add_gridspec(len(heights), across, height_ratios=heights)
    if slopes:
        _draw_slopes(drawn.add_subplot(grid[0, :]), slopes, output, label)
    if shapes:
        names = list(dict.fromkeys(name for shape in shapes for name in shape.columns))
        panels = [drawn.add_subplot(grid[across * bool(slopes) + at]) for at in range(len(shapes))]
        shown = [_term(shape, names, output) for shape in shapes]
        ShapeDisplay(terms=shown, names=names, label=label).plot(panels)
    return drawn


def _draw_slopes(ax: Axes, slopes: list[Slope], output: int, label: Any) -> None:
    from structperf.plot import base

    shown = slopes[:_SLOPES][::-1]
    steps = [float(f"{term.step:.2g}") for term in shown]
    names = [
        base.plain(f"{t.name[:40]} + {step:.12g}") for t, step in zip(shown, steps, strict=True)
    ]
    adds = np.array([term.slopes[output] for term in shown]) * steps
    ax.barh(range(len(shown)), adds, tick_label=names)
    ax.axvline(0, **base.GUIDE)
    ax.set_xlabel(base.plain("adds to the score" + ("" if label is None else f" of {label}")))
    if len(slopes) > _SLOPES:
        ax.set_title(f"largest {_SLOPES} of {len(slopes)}", fontsize="medium")


def _term(shape: Shape, names: list[str], output: int) -> Term:
    """Return a table as an additive model's term, which has room for only so many slots."""
    values, axes = np.nan_to_num(shape.values[..., [output]]), []
    for at, (name, axis) in enumerate(zip(shape.columns, shape.axes, strict=True)):
        n_own, room = axis.size - 2, MOST_SLOTS - 2
        if isinstance(axis, Bins):
            kept = np.linspace(0, n_own - 1, min(n_own, room)).round().astype(np.intp)
            axes.append(Axis(names.index(name), edges=axis.edges[kept]))
        else:
            sizes = np.abs(np.moveaxis(values, at, 0)).reshape(axis.size, -1).max(axis=1)
            kept = np.sort(np.argsort(-sizes[:-2], kind="stable")[:room])
            axes.append(Axis(names.index(name), categories=np.array(axis.keys, dtype=object)[kept]))
        values = values.take(np.append(kept, [n_own, n_own + 1]), axis=at)
    return Term(shape.name, tuple(axes), values)
