"""Held-out rows choose between cards: fewer conditions or more, for log-loss or for the measure."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from structperf._typing import Indices
from structperf.decisions.evidence import effective_sizes
from structperf.decisions.folds import make_folds, varies
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.scorecard.cells import CellTable
from structperf.scorecard.conditions import Card
from structperf.scorecard.draft import Brief, Draft, Sample
from structperf.scorecard.likelihood import log_loss

_N_FOLDS = 3
_ROWS_HELD_OUT = 300  # of the rarer class; no more folds are fitted once so many have been tested
_PRICE_OF_A_LINE = 0.25  # in nats on all rows, that the longer card must gain for each condition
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
                part = self.columns.take(train)
                sample = Sample(part, self.places, target.take(train), self.brief.options)
                folds.append(_Fold(sample, test, sample.space.cells.read(self.columns.take(test))))
                n_tested += effective_sizes(target.take(test)).min() + 1e-6
        return folds

    def _favours_taught(self) -> bool:
        """Say whether the teacher's longer card earns its lines, as where effects are smooth."""
        sample = self.sample
        if len(sample.taught.card) <= len(sample.direct.card):
            return True
        gain = 0.0
        for own, test, cells in self._folds:
            labels, weight = sample.labels[test], sample.weight[test]
            price = _PRICE_OF_A_LINE * weight.sum() / sample.weight.sum()
            for sign, fit in ((1, own.direct.fit), (-1, own.taught.fit)):
                loss = log_loss(labels, fit.card.scores(cells) + fit.intercept, weight)
                gain += sign * (loss + price * len(fit.card))
        return gain > 1e-6 or not self._folds

    def _favours_refined(self, recipe: Recipe) -> bool:
        whole, gain = recipe.draft(self.sample).goal(self.brief, _SHARE_OF_LABELS), 0.0
        for own, test, cells in self._folds:
            brief, draft = self.brief.for_part(own.target, self.target), recipe.draft(own)
            target = self.target.take(test)
            measure, chances = self.brief.for_part(target, self.target).measure, whole.chances[test]
            held_out = replace(whole, measure=measure, target=target, chances=chances)
            with warnings.catch_warnings(
                action="ignore"
            ):  # the final fit says what there is to say
                cards = {1: draft.for_measure(brief), -1: draft.card}
            for sign, card in cards.items():
                if held_out.credit is not None:
                    gain += sign * held_out.value(card.scores(cells))
                else:
                    slope, offset = draft.goal(brief).row_line(card.scores(own.space.cells))
                    gain += sign * held_out.row_value(slope * card.scores(cells) + offset)
        return gain > 1e-9
