"""What the displays share: axes, plain text and curves with few enough points to draw."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from structperf._typing import Floats, Indices

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 1, "linestyle": "--", "zorder": 1}
UNIT_RANGE = (-0.01, 1.01)

_N_SPANS = 1000


class Display:
    """A plot that can be drawn again; ``plot`` sets ``ax_`` and ``figure_``."""

    ax_: Axes
    figure_: Any

    def _start(self, ax: Axes | None) -> Axes:
        if ax is None:
            # pyplot picks a backend when imported; those who bring their own axes need none.
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        ax.grid(visible=True, color="0.92")
        ax.set_axisbelow(True)
        return ax


def plain(text: object) -> str:
    """Return text that matplotlib shows as it is, also in a legend that the user redraws."""
    shown = str(text)
    if mpl.rcParams["text.parse_math"]:
        shown = shown.replace("$", r"\$")
    # A legend leaves out labels that start with an underscore; a zero-width space comes first.
    return f"\u200b{shown}" if shown.startswith("_") else shown


def shortened(text: str, width: int) -> str:
    """Return text on one line, cut off at a width."""
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def number(value: float) -> str:
    """Write a number in full, with its thousands marked."""
    marks = "," * (abs(value) >= 1e4)  # a year has none
    return f"{value + 0.0:{marks}.15g}".replace("-", "−")


def named(name: str | None, facts: str) -> str:
    """Return a curve's label in the legend."""
    return plain(facts if name is None else f"{name}: {facts}")


def of_class(axis_label: str, pos_label: Any) -> str:
    """Return an axis label that names the positive class, unless it is the usual 1."""
    return plain(axis_label if pos_label in (None, 1) else f"{axis_label} (positive: {pos_label})")


def draw_guide(ax: Axes, x: Any, y: Any, label: str) -> None:
    """Draw a reference line, unless an earlier display drew it on these axes."""
    if all(line.get_label() != label for line in ax.lines):
        ax.plot(x, y, label=label, **GUIDE)


def draw_curve(
    ax: Axes, x: Floats, y: Floats, curve_kwargs: dict[str, Any] | None, **defaults: Any
) -> Line2D:
    """Draw a curve whose ``x`` does not fall, with the user's options over the defaults."""
    kept = thin(x, y)
    return ax.plot(x[kept], y[kept], **defaults | normalize_kwargs(curve_kwargs or {}, Line2D))[0]


def thin(x: Floats, y: Floats) -> Indices:
    """Return the points that keep a long curve's look: each short span's ends and extremes.

    Spans are short in ``x`` and in rank, and shortest at the start, where people zoom in.
    """
    n = x.size
    if n <= 10 * _N_SPANS:
        return np.arange(n)
    by_x = np.searchsorted(x, np.linspace(x[0], x[-1], _N_SPANS))
    by_rank = np.append(np.linspace(0, n, _N_SPANS), np.geomspace(1, n, _N_SPANS)).astype(np.intp)
    kept = []
    for start, stop in pairwise(np.union1d(by_x, by_rank)):
        span = y[start:stop]
        kept += [start, start + span.argmin(), start + span.argmax(), stop - 1]
    return np.unique(kept)
