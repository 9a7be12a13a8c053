"""From the card that a search found to a model's terms and calibration, on the scale asked for."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from structperf._typing import Array, Floats, Indices
from structperf.decisions.calibrating import FLOOR
from structperf.decisions.calibration import Calibration
from structperf.distributed.table import TrainingTable
from structperf.losses.target import Target
from structperf.model.card import CardTerm
from structperf.model.columns import Columns
from structperf.model.provenance import PointScale
from structperf.model.terms import Axis
from structperf.scorecard.cells import ColumnCells
from structperf.scorecard.conditions import Card
from structperf.scorecard.draft import Draft
from structperf.scorecard.goal import Goal
from structperf.scorecard.rounding import nearest, with_required

_FEW_CATEGORIES = 8  # up to which a card names even those that score as any other does


class ColumnPoints(NamedTuple):
    """One column of a card: for each slot of its axis, its bin and what it adds to the score."""

    axis: Axis
    bins: Indices
    values: Floats


class Sheet(NamedTuple):
    """A finished card. Its scores are high for the positives, so a lender's points are negated."""

    tables: list[ColumnPoints]
    intercept: float
    calibration: Calibration

    def scores(self, columns: Columns) -> Floats:
        scores = np.full(columns.n_rows, self.intercept)
        for axis, _, values in self.tables:
            scores += values[axis.locate(columns[axis.column])]
        return scores

    def terms(self, table: TrainingTable, target: Target, counts: Floats) -> list[CardTerm]:
        """Return the terms, with the statistics of rows that each count as ``counts``."""
        share, terms = target.weight_or_ones / target.weight_or_ones.sum(), []
        for axis, bins, values in self.tables:
            slots = table.map(partial(_slots, axis))
            rows, shares, positives = (
                np.bincount(slots, weight, axis.size)
                for weight in (counts, share, share * target.y)
            )
            n_regular = axis.size - len(axis.special_values) - 1
            # A missing value or a code that occurs has its own line, whoever's points it takes.
            is_apart = (np.arange(axis.size) >= n_regular) & (shares > 0)
            lines = np.where(is_apart, bins.max() + is_apart.cumsum(), bins)
            importance = float(shares @ np.abs(values - shares @ values))
            counted = {"lines": lines, "rows": rows, "shares": shares, "positives": positives}
            name = table.columns.names[axis.column]  # type: ignore[index]
            terms.append(CardTerm(name, (axis,), values[:, None], importance, **counted))
        return terms


def _slots(axis: Axis, columns: Columns) -> Array:
    return axis.locate(columns[axis.column]).astype(np.min_scalar_type(axis.size))


def finished(draft: Draft, card: Card, goal: Goal, scale: PointScale) -> Sheet:
    """Return the sheet of a card with whole points, which is the draft's or refines it."""
    space, bound = draft.loss.space, draft.loss.space.options.max_points
    slope, offset = goal.line(card.scores(space.cells))
    if scale.pdo is not None:
        is_plain, per_point = card is draft.card, math.log(2) / scale.pdo
        real = draft.fit.card if is_plain else card.with_values(card.values * slope)
        hessian = draft.fit.hessian if is_plain else draft.loss.refit(real).hessian
        card = nearest(space, real.with_values(real.values / per_point), hessian)
        card, slope = with_required(card[card.values != 0], draft.loss, draft.fit), per_point
    tables = [
        _table(space.cells.columns[j], card[card.column == j]) for j in np.unique(card.column)
    ]
    zeros = [_zero(table.values, bound) for table in tables]
    totals, intercept = card.scores(space.cells) - sum(zeros), 0.0
    if scale.pdo is None:
        offset += slope * sum(zeros)
    else:
        offset = slope * scale.base_points - math.log(scale.base_odds)
        intercept = float(round((_best_offset(goal, totals, slope) - offset) / slope))
    tables = [t._replace(values=t.values - zero) for t, zero in zip(tables, zeros, strict=True)]
    if scale.pdo is not None and tables and bound is None:
        tables, intercept = _with_base(tables, intercept), 0.0
    line = Calibration("logistic", np.array([slope]), np.array([offset]), floor=FLOOR)
    return Sheet(tables, intercept, line)


def recalibrated(sheet: Sheet, goal: Goal, totals: Floats) -> Sheet:
    """Return the sheet with the risks that other rows with these totals show."""
    slope, offset = np.array(goal.line(totals))[:, None]
    return sheet._replace(calibration=replace(sheet.calibration, slope=slope, offset=offset))


def _table(cells: ColumnCells, own: Card) -> ColumnPoints:
    """Return a column's table, with only those cuts and names that its bins need."""
    axis, values = cells.axis, own.table(own.column[0])[cells.cell]
    # A bin is the cells that meet the same conditions. The user's bins stay, whatever they score.
    bins = np.unique(own.members[:, cells.cell].T, axis=0, return_inverse=True)[1].ravel()
    if cells.is_given:
        bins = cells.cell
    elif not cells.is_ordered:
        bins = np.unique(values, return_inverse=True)[1]
    kept = np.ones(axis.size, dtype=bool)
    if axis.edges is not None:
        n = axis.edges.size
        kept[:n] = bins[:n] != bins[1 : n + 1]
        axis = replace(axis, edges=axis.edges[kept[:n]])
    elif axis.size - 2 > _FEW_CATEGORIES and not (cells.is_given or cells.is_ordered):
        kept[:-2] = bins[:-2] != bins[-2]
        axis = replace(axis, categories=axis.categories[kept[:-2]])  # type: ignore[index]
    return ColumnPoints(axis, bins[kept], values[kept])


def _zero(values: Floats, bound: int | None) -> float:
    """Return the value that is to be 0 points: the lowest from which all are within the bound."""
    return float(values[values >= values.max() - (bound or np.inf)].min())


def _best_offset(goal: Goal, totals: Floats, slope: float) -> float:
    """Return the offset at which the mean probability is the share of positives."""
    scores, target = goal.by_total(totals)
    weight, reach = target.weight_or_ones, slope * np.abs(scores).max() + 700

    def excess(offset: Any) -> float:
        return float(weight @ (expit(slope * scores + offset) - target.y))

    return float(brentq(excess, -reach, reach))


def _with_base(tables: list[ColumnPoints], intercept: float) -> list[ColumnPoints]:
    """Share the intercept among the columns, so that the worst line of each has equal points."""
    worst = [table.values.max() for table in tables]
    each, left = divmod(intercept + sum(worst), len(tables))
    return [
        table._replace(values=table.values - worst[t] + each + (t < left))
        for t, table in enumerate(tables)
    ]
