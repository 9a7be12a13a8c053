"""Local search on the exact measure, where points are whole and ties are the rule."""

from __future__ import annotations

import numpy as np

from structperf._typing import Floats
from structperf.scorecard.conditions import Card, Space
from structperf.scorecard.exact import best_entry
from structperf.scorecard.goal import Goal
from structperf.scorecard.rounding import FINEST

SMALL_CARD = 10  # conditions, up to which each may be exchanged for one on any column
_MIN_GAIN = 0.1  # in rows of the rarer class, for which a move is made
_MIN_SHARE = 1e-3  # the same as a share of the measure, where it is taken row by row
_MAX_SWEEPS, _MAX_ROW_SWEEPS = 6, 2
_NEAR = np.arange(-2, 3)


def polished(space: Space, goal: Goal, card: Card, residual: Floats, h: Floats) -> Card:
    """Return a card that no exchange of one condition and its points improves by much.

    The log-loss's derivatives order the categories. The kernel proposes, the measure decides.
    """
    if goal.credit is None:
        return _polished_by_rows(space, goal, card)
    cells, bound = space.cells, min(space.options.max_points or FINEST, 2 * FINEST)
    candidates, conditions, start = space.pool(card, residual, h)
    chosen, points = start.tolist(), card.values.tolist()
    pos, neg = (mass / mass.sum() for mass in goal.masses)
    totals, n_idle = card.scores(cells), 0
    value = goal.value(totals)
    for k in list(range(len(card))) * _MAX_SWEEPS:
        if (n_idle := n_idle + 1) > len(card):
            break
        rest, j = chosen[:k] + chosen[k + 1 :], conditions.column[chosen[k]]
        is_free = len(card) <= SMALL_CARD and (
            not space.required[j] or j in conditions.column[rest]
        )
        tried = np.flatnonzero(is_free | (conditions.column == j))
        values = _values(points[k], bound, int(np.abs(points).max()) if is_free else 0)
        without = totals - conditions[chosen[k : k + 1]].with_values([points[k]]).scores(cells)
        levels = (without - without.min()).astype(np.int32)
        _, c, new = best_entry(
            *(candidates, rest, points[:k] + points[k + 1 :], tried, values),
            *(cells.codes, levels, pos, neg, goal.credit),
        )
        if c < 0 or (c, new) == (chosen[k], points[k]):
            continue
        moved = without + conditions[[c]].with_values([new]).scores(cells)
        if (found := goal.value(moved)) > value + _MIN_GAIN * goal.scale:
            totals, value, n_idle, chosen[k], points[k] = moved, found, 1, c, new
    return conditions[chosen].with_values(points)


def _values(own: float, bound: int, largest: int) -> list[int]:
    """Return the points to try: those near a condition's own, and a grid up to ``largest``."""
    grid = np.rint(np.linspace(-1, 1, 11 if largest else 0) * min(max(largest, 5), bound))
    values = np.union1d(own + _NEAR, grid).astype(int)
    return values[(values != 0) & (np.abs(values) <= 2 * bound)].tolist()


def _polished_by_rows(space: Space, goal: Goal, card: Card) -> Card:
    """Move single points, for a measure that needs more than the counts at each total."""
    X, weight = card.indicators(space.cells), goal.target.evidence
    slope, offset = goal.row_line(X @ card.values)
    # A move leaves the mean score as it is, among the rows that are in doubt.
    doubt = weight * (goal.chances * (1 - goal.chances) + 1e-6)
    means, first = doubt @ X / doubt.sum(), card.values

    def value_of(points: Floats) -> float:
        return goal.row_value(slope * (X @ points - means @ (points - first)) + offset)

    value = value_of(first)
    for _ in range(_MAX_ROW_SWEEPS):
        before = value
        for step in np.kron(np.eye(len(card)), [[1], [-1]]):
            moved = card.with_values(card.values + step)
            is_allowed = moved.values.all() and space.allows(moved)
            if is_allowed and (found := value_of(moved.values)) > value + _MIN_SHARE * abs(value):
                card, value = moved, found
        if value == before:
            break
    return card
