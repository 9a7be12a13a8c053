"""Find the pairs, ratios and differences that the data support, by forward selection.

Each round ranks all candidates by a score test on a few functions, and fits the best of them to
the residuals. One is kept if its Bayes factor outweighs the prior odds against it. Those odds
allow for the number of candidates, favour strong columns, and shorten with each one that is found.
"""

from __future__ import annotations

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.backfit import Backfit
from structperf.additive.bases import MarginalBasis
from structperf.additive.bins import Bins, RowWeights
from structperf.additive.formulas import SCREEN_BINS, formulas, is_operand, screening_codes
from structperf.additive.lookups import PAIR_SIDE
from structperf.additive.rows import BinnedRows
from structperf.additive.trials import (
    Derivatives,
    Trial,
    evidence_by_variance,
    try_formula,
    try_pair,
)
from structperf.model.columns import Columns

_ROUNDS = 5
# The screens cost a pass over the rows for each candidate, so they keep to the strongest columns.
_MAX_COLUMNS, _MAX_FORMULA_BYTES = 64, 1 << 24
_SCREEN_MODES, _PAIRS_AT_ONCE, _PROBES = 4, 256, 256
# The terms of a kind that are expected before any is found. It bounds the chance of a false first
# one, loosely.
_EXPECTED_AT_FIRST = 0.1
_MIN_EVIDENCE = 0.1  # however short the odds, so that no term is kept that adds nothing
_HEREDITY = 0.5  # the share of the prior that goes by the size of the columns' own shapes
# The screen sees a few functions of a term, but seldom less than this share of its evidence.
_SCREEN_SEES = 0.25
_MAX_SHORTFALL = 3.0  # in evidence; a term that is further off is not tried twice in a round


class _Candidates(ABC):
    """The candidates of one kind, given the places of their two columns."""

    tried_a_round: ClassVar[int]
    expected_for_each: ClassVar[float]  # how many more are expected for each that is found

    def __init__(self, places: Sequence[tuple[int, int]], propensity: Floats) -> None:
        self.places, self.n_kept = list(places), 0
        odds = propensity[np.array(places, dtype=np.intp).reshape(-1, 2)].prod(axis=1)
        self.share, self.is_left = odds / odds.sum(), np.ones(odds.size, dtype=bool)
        # The screen's last estimate for each, and its error where a trial has shown that.
        self.estimate, self.error = np.zeros(odds.size), np.full(odds.size, np.nan)

    def needed(self, which: Any) -> Any:
        """Return the log Bayes factor that some candidates must reach."""
        expected = _EXPECTED_AT_FIRST + self.expected_for_each * self.n_kept
        return np.maximum(-np.log(expected * self.share[which]), _MIN_EVIDENCE)

    def shortlist(self, model: Backfit, derivatives: Derivatives) -> list[int]:
        """Return the candidates that are worth a trial."""
        left = np.flatnonzero(self.is_left)
        self.estimate[left], needed = self.screen(model, left, derivatives), self.needed(left)
        estimate = self.estimate[left] - np.nan_to_num(self.error[left])
        hopeful = estimate + 0.5 >= needed * np.where(np.isnan(self.error[left]), _SCREEN_SEES, 1)
        best = np.argsort((needed - estimate)[hopeful], kind="stable")[: self.tried_a_round]
        return list(left[hopeful][best])

    @abstractmethod
    def screen(self, model: Backfit, which: Indices, derivatives: Derivatives) -> Floats:
        """Estimate log Bayes factors from a few functions, taken as uncorrelated."""

    @abstractmethod
    def trial(self, model: Backfit, i: int, derivatives: Derivatives) -> Trial | None:
        """Fit one candidate, if it varies."""


class _Pairs(_Candidates):
    tried_a_round, expected_for_each = 20, 3.0

    def __init__(self, bins: Sequence[Bins], propensity: Floats) -> None:
        self.margins = {one.place: MarginalBasis(one) for one in bins}
        super().__init__(list(combinations(sorted(self.margins), 2)), propensity)
        self.modes = np.zeros((propensity.size, PAIR_SIDE, _SCREEN_MODES))
        for j, margin in self.margins.items():
            found = margin.modes[0][:, :_SCREEN_MODES]
            self.modes[j, : len(found), : found.shape[1]] = found

    def screen(self, model: Backfit, which: Indices, derivatives: Derivatives) -> Floats:
        found = [np.empty(0)]
        for start in range(0, which.size, _PAIRS_AT_ONCE):
            layout = model.rows.layout([self.places[i] for i in which[start:][:_PAIRS_AT_ONCE]])
            f, g, evidence = self.modes[layout[:, 0]].mT, self.modes[layout[:, 1]], np.zeros(1)
            for by_row in zip(*derivatives, strict=True):
                residual, h = (
                    model.rows.sums(layout, v).reshape(-1, PAIR_SIDE, PAIR_SIDE) for v in by_row
                )
                sums = f @ residual @ g, f**2 @ h @ g**2
                evidence = evidence + evidence_by_variance(*(v.reshape(len(f), -1) for v in sums))
            found.append(evidence.max(axis=0))
        return np.concatenate(found)

    def trial(self, model: Backfit, i: int, derivatives: Derivatives) -> Trial:
        a, b = self.places[i]
        return try_pair(model, self.margins[a], self.margins[b], derivatives)


class _Formulas(_Candidates):
    tried_a_round, expected_for_each = 6, 0.5

    def __init__(
        self,
        bins: Sequence[Bins],
        propensity: Floats,
        model: Backfit,
        columns: Columns,
        weights: RowWeights,
    ) -> None:
        most = max(math.isqrt(_MAX_FORMULA_BYTES // len(model.rows)), 2)
        operands = sorted(list(filter(is_operand, bins))[:most], key=lambda one: one.place)
        self.formulas = list(formulas(operands, columns.schema))
        self.columns, self.weights = columns, weights
        super().__init__([formula.places for formula in self.formulas], propensity)
        # Systematic resampling by curvature, in an order that does not depend on that of the rows.
        order = np.argsort(model.scores[0], kind="stable")
        total = np.cumsum(sum(model.curvatures(), np.zeros(order.size))[order])
        probes = order[np.searchsorted(total, (np.arange(_PROBES) + 0.5) / _PROBES * total[-1])]
        codes = screening_codes(self.formulas, columns, probes)
        sizes = np.full(len(codes), SCREEN_BINS + 1)
        self.rows = BinnedRows(codes, np.zeros((1, 1), np.uint8), sizes, model.rows.n_threads)

    def screen(self, model: Backfit, which: Indices, derivatives: Derivatives) -> Floats:
        layout, evidence = self.rows.layout([(i,) for i in which]), np.zeros(1)
        for by_row in zip(*derivatives, strict=True):
            sums = (self.rows.sums(layout, v).reshape(-1, SCREEN_BINS + 1) for v in by_row)
            evidence = evidence + evidence_by_variance(*(by_slot[:, :-1] for by_slot in sums))
        return np.asarray(evidence.max(axis=0))

    def trial(self, model: Backfit, i: int, derivatives: Derivatives) -> Trial | None:
        bins, slots = self.formulas[i].bins(model.rows.sizes.size, self.columns, self.weights)
        return try_formula(model, bins, slots, derivatives) if bins.rank.size > 1 else None


def add_interactions(model: Backfit, columns: Columns, weights: RowWeights, most: int) -> None:
    """Add at most ``most`` pairs, ratios and differences to a model of shapes on these rows."""
    shapes = sorted(model.components, key=lambda shape: -shape.gain)[:_MAX_COLUMNS]
    bins, sizes = [shape.basis.bins[0] for shape in shapes], np.sqrt([s.gain for s in shapes])
    propensity = np.full(model.rows.sizes.size, 1 - _HEREDITY)
    propensity[[one.place for one in bins]] += _HEREDITY * sizes / (sizes.mean() or 1.0)
    kinds = _Pairs(bins, propensity), _Formulas(bins, propensity, model, columns, weights)
    for _ in range(_ROUNDS):
        room = most - sum(kind.n_kept for kind in kinds)
        if not room or not _add_best(model, kinds, room):
            break
        model.sweep()


def _add_best(model: Backfit, kinds: Sequence[_Candidates], most: int) -> int:
    """Run one round, and return how many terms it added.

    This is lazy greedy selection: each term takes evidence from the others, so the next best is
    tried again before it is added. The queue is ordered by the shortfall in evidence.
    """
    derivatives, n_added = model.derivatives(), 0
    queue: list[tuple[float, int, int, int, Trial | None]] = [
        (-math.inf, k, i, -1, None)
        for k, kind in enumerate(kinds)
        for i in sorted(kind.shortlist(model, derivatives))
    ]
    while queue and n_added < most:
        shortfall, k, i, tried_at, trial = heapq.heappop(queue)
        kind = kinds[k]
        if trial is not None and tried_at == n_added:
            if trial.evidence > kind.needed(i):
                trial.apply(model)
                kind.is_left[i], kind.n_kept, n_added = False, kind.n_kept + 1, n_added + 1
                derivatives = model.derivatives()
        elif shortfall < _MAX_SHORTFALL:
            trial = kind.trial(model, i, derivatives)
            if not n_added:
                kind.error[i] = kind.estimate[i] - (trial.evidence if trial else 0.0)
            if trial and trial.evidence > _MIN_EVIDENCE:
                heapq.heappush(queue, (kind.needed(i) - trial.evidence, k, i, n_added, trial))
    return n_added
