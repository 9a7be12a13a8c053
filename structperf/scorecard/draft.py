"""The cards that some rows give: for log-loss, and for a measure.

Cuts that are fitted to the labels follow their noise. So they are fitted to the probabilities of an
additive model with smooth shapes, the *teacher*, which is shrunk as far as the evidence asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from structperf._typing import Floats
from structperf.additive.design import shape_log_odds
from structperf.decisions.evidence import effective_sizes
from structperf.decisions.limits import NO_LIMITS, Limits
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.penalties import Penalty
from structperf.scorecard.cells import CellTable
from structperf.scorecard.conditions import Card, Space
from structperf.scorecard.goal import Goal
from structperf.scorecard.likelihood import CardLikelihood, LogisticCard
from structperf.scorecard.options import CardOptions
from structperf.scorecard.polishing import SMALL_CARD, polished
from structperf.scorecard.rounding import FINEST, rounded, with_required
from structperf.solvers.block import Block
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import MemoryProblem
from structperf.solvers.registry import get_solver
from structperf.solvers.search import Settings
from structperf.surrogates import Fit
from structperf.surrogates.registry import get_surrogate
from structperf.training import task_for

_MAX_COLUMNS = 100  # among which conditions are sought: the strongest, each on its own
# What a condition must gain, in nats. Fitted to the labels, that is more than the best of all
# candidates gains by chance, for which the logarithm of the number of columns is added.
_PRICE_TAUGHT, _PRICE_DIRECT = 0.2, 4.0
_CHOICE_PRICE_TAUGHT, _CHOICE_PRICE_DIRECT = 0.02, 0.5
# For the measure the labels have a say beside the teacher, who knows of no interactions. It is up
# to this share, of which half is reached at so many rows of the rarer class.
_MAX_SHARE_OF_LABELS, _ROWS_FOR_HALF = 0.4, 400
_SHARPNESS = 1.5  # of the log-odds at which a row's bearing on the measure is taken
_LEAST_BEARING = 0.05
_TOL, _MAX_ITER = 1e-2, 300  # of the surrogate, whose weights are then rounded


@dataclass(frozen=True)
class Brief:
    """What a card is to be made for. ``surrogate`` is a name or a ``Surrogate``."""

    measure: Measure
    options: CardOptions
    limits: Limits
    surrogate: Any = "auto"

    def for_part(self, part: Target, whole: Target) -> Brief:
        """Return the brief for some of the rows; a cut-off in rows shrinks with them."""
        if part is whole:
            return self
        sizes = [sum(target.class_sizes) / n_periods(target) for target in (part, whole)]
        return replace(self, measure=self.measure.for_subsample(sizes[0] / sizes[1]))


def n_periods(target: Target) -> int:
    return 1 if target.periods is None else np.unique(target.periods).size


class Sample:
    """Rows that all have weight, in cells, with the teacher's log-odds."""

    def __init__(
        self,
        columns: Columns,
        places: Sequence[int],
        target: Target,
        options: CardOptions,
        log_odds: Floats | None = None,
    ) -> None:
        self.target, self.weight = target, target.evidence
        self.labels = target.y.astype(np.float64)
        if log_odds is None:
            log_odds = shape_log_odds(columns, target, places, options.required)
        self.log_odds = log_odds
        self.chances = expit(self.log_odds)
        cells = CellTable.of(columns, places, self.chances, self.weight, options.bins)
        if len(places) > _MAX_COLUMNS:
            cells = cells.select(self._strongest(cells, options))
        self.space = Space(cells, self.labels, self.weight, options)

    @cached_property
    def taught(self) -> Draft:
        """The card for log-loss on the teacher's probabilities."""
        loss = CardLikelihood(
            self.space, self.chances, self.weight, _PRICE_TAUGHT, _CHOICE_PRICE_TAUGHT
        )
        return Draft(self, loss, loss.search(), self.log_odds)

    @cached_property
    def direct(self) -> Draft:
        """The card for log-loss on the labels, with only those conditions that are beyond doubt."""
        price = _PRICE_DIRECT + np.log(max(self.space.n_cells.size, 1))
        loss = CardLikelihood(self.space, self.labels, self.weight, price, _CHOICE_PRICE_DIRECT)
        return Draft(self, loss, fit := loss.search(), fit.log_odds)

    def _strongest(self, cells: CellTable, options: CardOptions) -> Any:
        excess = self.chances - self.weight @ self.chances / self.weight.sum()
        explained = (cells.sums(self.weight * excess) ** 2 / (cells.sums(self.weight) + 1)).sum(1)
        required = [column.place in options.required for column in cells.columns]
        order = np.lexsort((-explained.astype(np.float32), np.logical_not(required)))
        return np.sort(order[: max(_MAX_COLUMNS, sum(required))])


@dataclass(frozen=True, eq=False)
class Draft:
    """A card for log-loss, and the log-odds that are taken for the truth in refining it."""

    sample: Sample
    loss: CardLikelihood
    fit: LogisticCard
    log_odds: Floats

    @cached_property
    def card(self) -> Card:
        """The card with whole points."""
        return self.whole(self.fit.card, self.fit.hessian)

    def whole(self, card: Card, hessian: Floats, width: int | None = None) -> Card:
        """Return a card's values as whole points, with every required column."""
        return with_required(rounded(self.loss.space, card, hessian, width), self.loss, self.fit)

    def goal(self, brief: Brief, share_of_labels: float | None = None) -> Goal:
        """Return the measure on these rows, whose chances are mixed with their labels."""
        if share_of_labels is None:
            n = effective_sizes(self.sample.target).min()
            share_of_labels = _MAX_SHARE_OF_LABELS * n / (n + _ROWS_FOR_HALF)
        chances = expit(self.log_odds)
        chances += share_of_labels * (self.sample.labels - chances)
        return Goal(brief.measure, self.sample.target, chances, brief.limits)

    def for_measure(self, brief: Brief) -> Card:
        """Return the best card found for the measure."""
        space, goal, fits = self.loss.space, self.goal(brief), [self.fit]
        if not len(self.fit.card):
            return self.card

        def value(card: Card) -> float:
            totals = card.scores(space.cells)
            if goal.credit is not None:
                return round(goal.value(totals), 10)
            slope, offset = goal.row_line(totals)
            return float(np.float32(goal.row_value(slope * totals + offset)))

        # A gap between groups closes only where the points are fine enough.
        width = FINEST * (3 if brief.limits.needs_groups else 1)
        is_small = len(self.fit.card) <= SMALL_CARD
        if (is_small or goal.credit is None) and (bearing := self._bearing(goal)) is not None:
            fits.append(replace(self.loss, weight=self.loss.weight * bearing).search(self.fit.card))
        found, derivatives = [self.card], self.loss.derivatives(self.fit.log_odds)
        for fit in (fit for fit in fits if len(fit.card)):
            real = [fit.card]
            if fit is self.fit or goal.credit is None:
                real.append(self._trained(fit, goal, brief))
            start = max((self.whole(card, fit.hessian, width) for card in real), key=value)
            found.append(polished(space, goal, start, *derivatives))
        best = max(found, key=value)
        return best.with_values(best.values / (np.gcd.reduce(best.values.astype(int)) or 1))

    def _bearing(self, goal: Goal) -> Floats | None:
        """Return how much each row's score bears on the smooth measure; on average 1."""
        rows, target = goal.expanded
        if target.periods is not None or goal.limits.needs_groups:
            return None
        if (objective := goal.measure.smooth(target)) is None:
            return None
        units: Any = target.units
        scores = self.log_odds[rows] + np.log(units[1] / units[0])
        if not goal.measure.needs_amount:
            scores *= _SHARPNESS
            scores -= objective.at_best_threshold(scores)[1]
        bearing = np.bincount(rows, objective.curvature(scores) / target.weight_or_ones)
        h = self.loss.derivatives(self.log_odds)[1]
        return _LEAST_BEARING + (1 - _LEAST_BEARING) * bearing * h.sum() / (h @ bearing)

    def _trained(self, fit: LogisticCard, goal: Goal, brief: Brief) -> Card:
        """Return a card's conditions with the values that the surrogate gives them."""
        card, space, measure = fit.card, self.loss.space, brief.measure
        limits = replace(brief.limits, confidence=None) if brief.limits.needs_groups else NO_LIMITS
        task, X = (
            task_for("binary", measure, True, limits, goal.target.periods is not None),
            card.indicators(space.cells),
        )
        is_shaped = (space.shape[card.column] != 0) & (card.mask & space.regular[card.column] > 0)
        signs = (np.sign(card.values) * is_shaped).astype(np.int8)
        plain = np.arange(len(X)), goal.target
        for rows, target in [plain] if limits else [goal.expanded, plain]:
            block = Block(X[rows], target.y, target.weight)
            problem = MemoryProblem(block, measure, task.trains_intercept(measure), target)
            # Held-out rows judge the whole card, so the surrogate need hold out none.
            surrogate = get_surrogate(brief.surrogate).chosen_for(problem)
            if not surrogate.unsupported(problem, Penalty()):
                break
        penalty = Penalty(signs=signs if signs.any() else None)
        penalty = Penalty() if surrogate.unsupported(problem, penalty) else penalty
        monitor, rng = Monitor(np.inf if limits else _MAX_ITER), np.random.default_rng(0)
        settings = Settings(get_solver("one_slack"), 1.0, _TOL, monitor, rng, penalty)
        start = np.append(card.values, fit.intercept)
        previous = Fit("", start[: problem.n_features], logistic=start)
        found = task.train(problem, surrogate, settings, previous)
        return card.with_values(found.w[: len(card)])
