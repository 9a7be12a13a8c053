"""Held-out rows choose between cards: fewer conditions or more, for log-loss or for the measure."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.design import shape_log_odds
from structperf.decisions.evidence import effective_sizes
from structperf.decisions.folds import make_folds, varies
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.scorecard.cells import CellTable
from structperf.scorecard.conditions import Card
from structperf.scorecard.draft import Brief, Draft, Sample
from structperf.scorecard.likelihood import log_loss

_N_FOLDS = 3
_ROWS_HELD_OUT = 500  # of the rarer class; no more folds are fitted once so many have been tested
# In nats. Within this, the teacher has the benefit of the doubt, unless no condition is certain.
_DOUBT = 2.0
# A held-out row's label is averaged with its probability under the whole fit, to halve its noise.
_SHARE_OF_LABELS = 0.5


class Recipe(NamedTuple):
    """Whether a card is fitted to the teacher or to the labels, and refined for the measure."""

    is_taught: bool
    is_refined: bool

    def draft(self, sample: Sample) -> Draft:
        return sample.taught if self.is_taught else sample.direct

    def card(self, sample: Sample, brief: Brief) -> Card:
        draft = self.draft(sample)
        return draft.for_measure(brief) if self.is_refined else draft.card


class _Fold(NamedTuple):
    sample: Sample
    test: Indices
    cells: CellTable  # of the test rows
    log_odds: Floats  # that the fold's teacher gives them


@dataclass(frozen=True, eq=False)
class Selection:
    """The choice of a recipe for some rows, which all have weight. Folds are fitted as needed."""

    columns: Columns
    places: Sequence[int]
    target: Target
    brief: Brief
    random_state: int | None = None

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.columns, self.places, self.target, self.brief.options)

    def best(self, may_refine: bool) -> tuple[Recipe, Card]:
        """Return the recipe that held-out rows favour, and its card of all rows."""
        recipe = Recipe(self._favours_taught(), False)
        plain = recipe.draft(self.sample).card
        if not may_refine or not len(plain):
            return recipe, plain
        if self.brief.limits.needs_groups or self._favours_refined(recipe):
            recipe = recipe._replace(is_refined=True)
        return recipe, recipe.card(self.sample, self.brief)

    @cached_property
    def _folds(self) -> list[_Fold]:
        target, folds, n_tested = self.target, [], 0.0
        # With time, the last fold is the most like the rows to come.
        for train, test in reversed(make_folds(_N_FOLDS, target, random_state=self.random_state)):
            if n_tested < _ROWS_HELD_OUT and varies(target.y, train) and varies(target.y, test):
                folds.append(self._fold(train, test))
                n_tested += effective_sizes(target.take(test)).min() + 1e-6
        return folds

    def _fold(self, train: Indices, test: Indices) -> _Fold:
        columns, target, weight = self.columns, self.target, np.zeros(self.columns.n_rows)
        weight[train] = target.weight_or_ones[train]
        required = self.brief.options.required
        log_odds = shape_log_odds(columns, replace(target, weight=weight), self.places, required)
        part = columns.take(train), self.places, target.take(train)
        sample = Sample(*part, self.brief.options, log_odds[train])
        return _Fold(sample, test, sample.space.cells.read(columns.take(test)), log_odds[test])

    def _favours_taught(self) -> bool:
        """Say whether the effects are smooth or many, and not the few steps of the direct card.

        The teacher stands in for its own card, as it differs more clearly from the other.
        """
        sample = self.sample
        if len(sample.taught.card) <= len(sample.direct.card) or not self._folds:
            return True
        gain = 0.0
        for own, test, cells, taught in self._folds:
            labels, weight, fit = sample.labels[test], sample.weight[test], own.direct.fit
            gain += log_loss(labels, fit.card.scores(cells) + fit.intercept, weight)
            gain -= log_loss(labels, taught, weight)
        return gain > (-_DOUBT if len(sample.direct.card) else _DOUBT / 2)

    def _favours_refined(self, recipe: Recipe) -> bool:
        whole, gain = recipe.draft(self.sample).goal(self.brief, _SHARE_OF_LABELS), 0.0
        for own, test, cells, _ in self._folds:
            brief, draft = self.brief.for_part(own.target, self.target), recipe.draft(own)
            target = self.target.take(test)
            measure, chances = self.brief.for_part(target, self.target).measure, whole.chances[test]
            held_out = replace(whole, measure=measure, target=target, chances=chances)
            with warnings.catch_warnings(action="ignore"):  # the final fit repeats any warning
                cards = {1: draft.for_measure(brief), -1: draft.card}
            for sign, card in cards.items():
                if held_out.credit is not None:
                    gain += sign * held_out.value(card.scores(cells))
                else:
                    slope, offset = draft.goal(brief).row_line(card.scores(own.space.cells))
                    gain += sign * held_out.row_value(slope * card.scores(cells) + offset)
        return gain > 1e-9
