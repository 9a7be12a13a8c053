"""The terms of an additive model, each over its columns' own values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from sklearn.utils.validation import check_is_fitted

from structperf._typing import Floats
from structperf.additive.terms import Axis, Term
from structperf.metrics.response import fitted_attribute
from structperf.plot import base

_SHOWN_TERMS, _PANELS_A_ROW, _PANEL_INCHES = 12, 4, (3.4, 2.7)
_SHOWN_CATEGORIES, _SHOWN_EDGES, _LONGEST_NAME = 14, 6, 18


class ShapeDisplay(base.Display):
    """What each term of a :class:`~structperf.StructGAM` adds to the score, one panel a term.

    Numbers are drawn as steps, categories as bars and pairs as coloured tables, all on one scale.
    Build one with :meth:`from_estimator`.

    Attributes
    ----------
    terms : list of Term
    names : list of str
        The names of X's columns.
    output : int
        The place of the class or label that is shown.
    axes_ : list of Axes
    figure_
    """

    def __init__(
        self, *, terms: Sequence[Term], names: Sequence[str], output: int = 0, label: Any = None
    ) -> None:
        self.terms, self.names, self.output, self.label = list(terms), list(names), output, label

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        terms: str | Sequence[str] | None = None,
        *,
        target: Any = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Plot the named ``terms``, or the 12 most important. ``ax`` is one Axes for each.

        With many classes or labels, ``target`` says whose score to show.
        """
        check_is_fitted(estimator)
        found = fitted_attribute(estimator, "terms_")
        if not found:
            raise ValueError(f"{type(estimator).__name__} has no terms_ to plot")
        if terms is None:
            found = sorted(found, key=lambda term: -term.importance)[:_SHOWN_TERMS]
        else:
            by_name = {term.name: term for term in found}
            terms = [terms] if isinstance(terms, str) else terms
            if not terms or not set(terms) <= set(by_name):
                raise ValueError(f"terms must be some of {list(by_name)}, got {list(terms)}")
            found = [by_name[name] for name in terms]

        classes = np.asarray(fitted_attribute(estimator, "classes_", [])).tolist()
        scored = classes[-found[0].values.shape[-1] :] or [None]
        target = scored[0] if target is None and len(scored) == 1 else target
        if target not in scored:
            raise ValueError(f"target must be one of {scored}, got {target!r}")
        names: Any = fitted_attribute(estimator, "feature_names_in_")
        if names is None:
            names = [f"x{j}" for j in range(1 + max(max(term.columns) for term in found))]
        return cls(terms=found, names=names, output=scored.index(target), label=target).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw the terms, on ``ax`` or on a new figure."""
        self.axes_ = _panels(len(self.terms)) if ax is None else list(np.ravel(np.array(ax)))
        if len(self.axes_) != len(self.terms):
            raise ValueError(f"{len(self.terms)} terms need as many axes, got {len(self.axes_)}")
        tables = [term.values[..., self.output] for term in self.terms]
        reach = 1.08 * max(np.abs(values).max() for values in tables) or 1.0
        adds = "adds to the score" + ("" if self.label in (None, True) else f" of {self.label}")
        for panel, term, values in zip(self.axes_, self.terms, tables, strict=True):
            self._start(panel).set_title(base.plain(term.name), fontsize="medium")
            panel.tick_params(labelsize="small")
            if len(term.axes) == 2:
                self._draw_pair(panel, term, values)
            elif term.axes[0].edges is None:
                _draw_categories(panel, term.axes[0], values)
                panel.set(xlim=(-reach, reach), xlabel=base.plain(adds))
            else:
                _draw_steps(panel, term.axes[0].edges, values)
                panel.set(ylim=(-reach, reach), ylabel=base.plain(adds))
        return self

    def _draw_pair(self, ax: Axes, term: Term, values: Floats) -> None:
        across, up = (_slots_in_use(a, np.moveaxis(values, i, 0)) for i, a in enumerate(term.axes))
        values = values[np.ix_(across, up)]
        reach = np.abs(values).max() or 1.0
        mesh = ax.pcolormesh(values.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.figure.colorbar(mesh, ax=ax).ax.tick_params(labelsize="small")
        for side, axis, slots in zip((ax.xaxis, ax.yaxis), term.axes, (across, up), strict=True):
            side.set_ticks(*_ticks(axis, slots))
            side.set_label_text(base.plain(self.names[axis.column]))
        ax.tick_params(labelsize="x-small")
        ax.tick_params("x", rotation=90)


def _panels(count: int) -> list[Axes]:
    # pyplot picks a backend when imported; those who bring their own axes need none.
    from matplotlib import pyplot

    n_rows = math.ceil(count / _PANELS_A_ROW)
    grid = n_rows, math.ceil(count / n_rows)
    figure = pyplot.figure(
        figsize=tuple(np.multiply(_PANEL_INCHES, grid[::-1])), layout="constrained"
    )
    return [figure.add_subplot(*grid, place + 1) for place in range(count)]


def _draw_steps(ax: Axes, edges: Floats, values: Floats) -> None:
    ax.axhline(0, **base.GUIDE)
    if values[-1]:
        ax.axhline(values[-1], color="C1", linestyle=":", label="missing")
        ax.legend(fontsize="small")
    if not edges.size:
        ax.axhline(values[0])
        ax.set_xticks([])
        return
    gaps = np.diff(edges) if edges.size > 1 else np.ones(1)
    ends = np.concatenate([edges[:1] - gaps[0], edges, edges[-1:] + gaps[-1]])
    ax.stairs(values[:-1], ends, baseline=None, linewidth=1.5)
    # A long tail would squeeze most of the bins against one side.
    usual = np.median(np.abs(edges))
    if 0 < 20 * usual < np.abs(edges).max():
        ax.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(usual)))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.set_xlim(ends[0], ends[-1])


def _draw_categories(ax: Axes, axis: Axis, values: Floats) -> None:
    slots = np.array(_slots_in_use(axis, values))
    slots = slots[np.argsort(-np.abs(values[slots]), kind="stable")]
    if slots.size > _SHOWN_CATEGORIES:
        ax.set_ylabel(f"largest {_SHOWN_CATEGORIES} of {slots.size}", fontsize="small")
    shown = sorted(slots[:_SHOWN_CATEGORIES], key=values.__getitem__)
    ax.barh(range(len(shown)), values[shown], tick_label=[_name(axis, slot) for slot in shown])
    ax.axvline(0, **base.GUIDE)


def _slots_in_use(axis: Axis, values: Floats) -> list[int]:
    """Return the slots, less those for other and missing values if they add nothing."""
    own = axis.size - (2 if axis.edges is None else 1)
    return [slot for slot in range(axis.size) if slot < own or values[slot].any()]


def _ticks(axis: Axis, slots: list[int]) -> tuple[list[float], list[str]]:
    """Name the categories at their cells' middles, or some edges between the cells."""
    ticks = [(place + 0.5, _name(axis, slot)) for place, slot in enumerate(slots)]
    if axis.edges is None:
        ticks = ticks[:: math.ceil(len(ticks) / (_SHOWN_CATEGORIES + 2))]
    else:
        shown = range(0, axis.edges.size, math.ceil(axis.edges.size / _SHOWN_EDGES) or 1)
        names = _short(axis.edges[shown])
        ticks = [*zip((i + 1.0 for i in shown), names, strict=True), *ticks[axis.size - 1 :]]
    return [place for place, _ in ticks], [name for _, name in ticks]


def _short(numbers: Floats) -> list[str]:
    """Write numbers to three digits, or to as many as tell them apart."""
    for digits in range(3, 18):
        names = [f"{float(f'{number:.{digits}g}'):.12g}" for number in numbers]
        if len(set(names)) == len(names):
            break
    return names


def _name(axis: Axis, slot: int) -> str:
    if slot == axis.size - 1:
        return "(missing)"
    if axis.categories is None or slot == axis.categories.size:
        return "(other)"
    name = " ".join(str(axis.categories[slot]).split())
    return base.plain(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…")
