"""The table of :func:`structperf.compare` as a picture."""

from __future__ import annotations

from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from structperf._typing import Floats
from structperf.plot import base

_COLUMNS = ("method", "score", "low", "high", "fit_time")


class ComparisonDisplay(base.Display):
    """Each method's score and interval, with its fitting time, in the table's order.

    A table with ``conditions`` is drawn as the cards' scores against their sizes, with a line for
    each other method. Build one with :meth:`from_results`.

    Attributes
    ----------
    table : DataFrame
    points_, intervals_, ax_, figure_
        What :meth:`plot` drew.
    """

    def __init__(self, *, table: pd.DataFrame) -> None:
        missing = [column for column in _COLUMNS if column not in table]
        if missing:
            raise ValueError(f"the table lacks the columns {', '.join(missing)}")
        if len(table) == 0:
            raise ValueError("the table has no rows")
        self.table = table

    @classmethod
    def from_results(cls, table: pd.DataFrame, ax: Axes | None = None) -> Self:
        """Plot what :func:`structperf.compare` returned."""
        return cls(table=table).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new figure as tall as the table needs."""
        is_new, ax = ax is None, self._start(ax)
        score, low, high, seconds = self.table[list(_COLUMNS[1:])].to_numpy(np.float64).T
        if "conditions" in self.table:
            return self._plot_sizes(ax, score, low, high)
        rows = np.arange(score.size)
        if is_new:
            self.figure_.set_figheight(1.2 + 0.45 * rows.size)

        (self.points_,) = ax.plot(score, rows, "o", zorder=3)
        self.intervals_ = ax.hlines(rows, low, high, color=self.points_.get_color(), linewidth=2)
        for row in rows[np.isfinite(score)]:
            ax.annotate(
                f"{score[row]:.3f}",
                (score[row], row),
                xytext=(0, 6),
                textcoords="offset points",
                horizontalalignment="center",
                fontsize="small",
            )
        ax.set_yticks(rows, [base.plain(method) for method in self.table["method"]])
        ax.set(xlabel=self._axis_label(), ylim=(rows.size - 0.5, -0.7))
        ax.grid(visible=False, axis="y")

        times = ax.secondary_yaxis("right")
        times.set_yticks(rows, [_duration(s) for s in seconds])
        times.set_ylabel("Fitting time")
        times.tick_params(length=0)
        return self

    def _plot_sizes(self, ax: Axes, score: Floats, low: Floats, high: Floats) -> Self:
        sizes = self.table["conditions"].to_numpy(np.float64)
        cards = np.isfinite(sizes)
        (self.points_,) = ax.plot(sizes[cards], score[cards], "o-", zorder=3, label="scorecard")
        self.intervals_ = ax.vlines(sizes[cards], low[cards], high[cards], self.points_.get_color())
        for color, at in enumerate(np.flatnonzero(~cards), 1):
            name = base.plain(self.table["method"].iloc[at])
            ax.axhline(score[at], color=f"C{color}", linestyle="--", label=name)
        ax.set(xlabel="Conditions", ylabel=self._axis_label(), xlim=(0, None))
        ax.legend()
        return self

    def _axis_label(self) -> str:
        text = str(self.table.attrs.get("measure", "score"))
        greater_is_better = self.table.attrs.get("greater_is_better")
        if greater_is_better is not None:
            text += f", {'higher' if greater_is_better else 'lower'} is better"
        return base.plain(text)


def _duration(seconds: float) -> str:
    if not np.isfinite(seconds):
        return ""
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
