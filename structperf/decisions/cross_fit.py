"""A model that is fitted on all rows, with a cut that meets its limits on rows it did not see.

The whole fit, with every choice that it makes from the data, is repeated on folds. Their held-out
scores are brought to the final model's scale, and the cut is set on those.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from structperf._typing import Floats, Indices
from structperf.constraints import Constraint, Parity
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Scored
from structperf.decisions.evidence import with_evidence
from structperf.decisions.folds import make_folds, varies
from structperf.decisions.guarantees import guarantee_split
from structperf.decisions.limits import NO_LIMITS, Limits, UnmetLimitError
from structperf.decisions.margins import Margin, held_out_limits, is_table_of_counts, safest_cuts
from structperf.decisions.rules import HeldOutLimit, Threshold
from structperf.decisions.thresholds import STRUCTURAL, CutDefaults
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.metrics.threshold import threshold_at

M = TypeVar("M")

# A fold's model is a little worse than the final one, which errs on the safe side.
N_FOLDS = 2
_REACH = 0.25  # the share of its flags by which a margin may move a cut that has parity
_SHARES = (1, 0.7, 0.35, 0)  # of the margin, at which training aims in turn
# A measured optimism has about twice the variance of the gap. Training overshoots only from 2.5
# standard errors on, or linear models would follow that noise.
_NOISE, _OVERSHOOT_NOISE = 2.0, 6.0
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Trained(NamedTuple, Generic[M]):
    """A model of some rows, with its scores of all rows; for money they are log-odds.

    ``cut`` is where it meets the limits on its own rows, if it was trained for them.
    """

    model: M
    scores: Floats
    cut: float | None = None


class _Fold(NamedTuple):
    train: Indices
    test: Indices
    rows: Scored  # all of them
    cut: float | None


@dataclass(frozen=True)
class _ShiftedParity(Parity):
    """Parity of the rates that new rows will have, which are the training rows' plus ``shift``."""

    shift: Floats = field(default_factory=lambda: np.zeros(1))

    def rates(self, counts: Floats) -> Floats:
        return super().rates(counts) + self.shift


def fit_within(
    train: Callable[[Indices | None, Limits], Trained[M]],
    measure: Measure,
    target: Target,
    limits: Limits,
    defaults: CutDefaults = STRUCTURAL,
    random_state: Any = None,
) -> tuple[M, Threshold, tuple[HeldOutLimit, ...]]:
    """Return a model, the threshold at which its limits hold on new rows, and their values there.

    ``train(rows, limits)`` fits from scratch on those rows, or on all for None. It may heed the
    limits, which are then to hold on its own rows, and raise ``UnmetLimitError`` if they cannot.
    With a confidence the model is fitted once, without the rows that test the limits.
    """
    fit = _CrossFit(train, measure, with_evidence(target), limits, defaults)
    run = fit.with_margin if limits.confidence is None else fit.guaranteed
    model, cut, held_out = run(random_state)
    return model, Threshold.for_measure(measure, target, cut), held_out


def on_scale_of(scores: Floats, own: Floats, other: Floats) -> Floats:
    """Map one model's scores to another's by quantile, given what each makes of the same rows.

    Rows that share a score are spread evenly over its range of quantiles, in the order given.
    """
    own, other = np.sort(own), np.sort(other)
    left, right = (np.searchsorted(own, scores, side) for side in ("left", "right"))
    spread = np.empty(scores.size)
    spread[np.argsort(scores, kind="stable")] = (0.5 + np.arange(scores.size) * _GOLDEN_RATIO) % 1
    tied = other[np.minimum(left + (spread * (right - left)).astype(np.intp), own.size - 1)]
    below, above = np.maximum(left - 1, 0), np.minimum(left, own.size - 1)
    gap = own[above] - own[below]
    part = np.divide(scores - own[below], gap, out=np.zeros(scores.size), where=gap > 0)
    return np.where(right > left, tied, other[below] + part * (other[above] - other[below]))


@dataclass
class _CrossFit:
    train: Callable[[Indices | None, Limits], Trained[Any]]
    measure: Measure
    target: Target
    limits: Limits
    defaults: CutDefaults

    def guaranteed(self, random_state: Any) -> tuple[Any, float, tuple[HeldOutLimit, ...]]:
        rows, test, held = guarantee_split(self.limits, self.target, random_state=random_state)
        model, scores, expected = self.train(rows, self.limits)
        held_out = Scored.of(self.measure, held, scores[test])
        rng = np.random.default_rng(random_state or 0)  # the same rows give the same model
        cut = self._search(held_out, self.limits).guaranteed(rng, expected)
        return model, cut, held_out_limits(self.limits, held_out, cut)

    def with_margin(self, random_state: Any) -> tuple[Any, float, tuple[HeldOutLimit, ...]]:
        y = self.target.y
        splits = make_folds(N_FOLDS, self.target, random_state=random_state)
        splits = [(train, test) for train, test in splits if test.size and varies(y, train)]
        is_counts = is_table_of_counts(self.target)
        if is_counts or not splits or not varies(y, np.concatenate([test for _, test in splits])):
            model, scores, _ = self.train(None, self.limits)
            final = self._scored(scores)
            cut = self._search(final, self.limits).with_margin()
            if is_counts:
                return model, cut, held_out_limits(self.limits, final, cut)
            warnings.warn(
                "one class has too few rows or groups to be both trained on and held out, so the "
                f"cut meets {self.limits} on the training rows only, which is optimistic",
                stacklevel=2,
            )
            return model, cut, ()
        folds = [self._fold(*split) for split in splits]
        if self.limits.needs_groups and all(fold.cut is not None for fold in folds):
            return self._with_parity(folds)
        model, scores, _ = self.train(None, self.limits)
        final = self._scored(scores)
        held_out = self._pooled(folds, final)
        cut = self._search(held_out, self.limits, final).with_margin()
        return model, cut, held_out_limits(self.limits, held_out, cut)

    def _with_parity(self, folds: list[_Fold]) -> tuple[Any, float, tuple[HeldOutLimit, ...]]:
        """Train for the limits less their optimism and their margin, as a cut cannot close a gap.

        The optimism is how far the folds' rates move from their training rows to their held-out
        rows. The gap on new rows is taken to be that on the training rows, moved as far.
        """
        flagged, seen = self._flags(folds)
        margins = [Margin.at(limit, flagged, 0.5) for limit in self.limits.constraints]
        shifts = [np.nan_to_num(m.limit.rates(m.counts) - m.limit.rates(seen)) for m in margins]
        pairs = list(zip(margins, shifts, strict=True))
        for overshoots in (True, False):
            rungs = [[_corrected(*pair, share, overshoots) for pair in pairs] for share in _SHARES]
            aimed = Limits(rungs[-1], aims=rungs[:-1])
            try:
                model, scores, cut = self.train(None, aimed)
                break
            except UnmetLimitError:
                if tuple(rungs[-1]) == self.limits.constraints:
                    raise
        assert cut is not None
        final = self._scored(scores)
        held_out = self._pooled(folds, final)
        if self.limits.pooled:
            cut = self._nearest_safe(cut, held_out, final, aimed)
        found = []
        for limit, shift in zip(self.limits.constraints, shifts, strict=True):
            margin = Margin.at(limit, final if limit.needs_groups else held_out, cut)
            found.append(margin.estimate(limit.needs_groups * _shrunk(shift, margin, _NOISE)))
            margin.warn_if_narrow(found[-1])
        return model, cut, tuple(found)

    def _nearest_safe(self, cut: float, held_out: Scored, final: Scored, aimed: Limits) -> float:
        """Move a cut as little as gives the pooled limits their margin and keeps parity."""
        search = self._search(held_out, self.limits.pooled, final)
        with_parity = self._search(final, aimed)
        scores = search.cuts.scores
        own = np.append(0, np.searchsorted(-with_parity.cuts.scores, -scores, side="right"))
        allowed = search.allowed & with_parity.allowed[own]
        if not allowed.any():
            raise UnmetLimitError(f"no model found meets {self.limits} on held-out scores")
        place, places = np.count_nonzero(scores > cut), np.arange(allowed.size)
        # Parity returns where hardly any row is flagged, which no margin is worth.
        reach = np.abs(places[allowed] - place).min() + _REACH * min(place, allowed.size - place)
        margins = [Margin.at(limit, held_out, cut) for limit in search.limits.constraints]
        safe = places[safest_cuts(margins, search.cuts, allowed & (abs(places - place) <= reach))]
        return threshold_at(scores, safe[np.abs(safe - place).argmin()])

    def _fold(self, train: Indices, test: Indices) -> _Fold:
        with warnings.catch_warnings():  # the final fit says what there is to say
            warnings.simplefilter("ignore")
            try:
                _, scores, cut = self.train(train, replace(self.limits, is_rough=True))
            except UnmetLimitError:
                _, scores, cut = self.train(train, NO_LIMITS)
        return _Fold(train, test, self._scored(scores), cut)

    def _flags(self, folds: list[_Fold]) -> tuple[Scored, Floats]:
        """Return the held-out rows, scored 1 where flagged, and the training rows' summed table."""
        flags, seen = [], np.zeros((folds[0].rows.n_groups, 4))
        for train, test, rows, cut in folds:
            assert cut is not None
            flags.append(rows.scores[test] > cut)
            table = rows[train].counts(cut)
            seen[: len(table)] += table
        tested = np.concatenate([fold.test for fold in folds])
        # Rows that no fold tests weigh nothing, so that every group keeps its place.
        weight, scores = np.zeros((2, self.target.y.size))
        weight[tested], scores[tested] = self.target.weight_or_ones[tested], np.concatenate(flags)
        return Scored(replace(self.target, weight=weight), scores), seen

    def _pooled(self, folds: list[_Fold], final: Scored) -> Scored:
        """Return the folds' held-out rows, with scores on the final model's scale."""
        # By class, so that tied rows of each class are spread evenly.
        tests = [fold.test[np.argsort(final.y[fold.test], kind="stable")] for fold in folds]
        scores = [
            on_scale_of(
                fold.rows.scores[test], fold.rows.scores[fold.train], final.scores[fold.train]
            )
            for fold, test in zip(folds, tests, strict=True)
        ]
        return replace(final[np.concatenate(tests)], scores=np.concatenate(scores))

    def _scored(self, scores: Floats) -> Scored:
        return Scored.of(self.measure, self.target, np.asarray(scores, dtype=np.float64))

    def _search(self, rows: Scored, limits: Limits, also: Scored | None = None) -> ThresholdSearch:
        n_rows = self.target.list_size
        return ThresholdSearch(self.measure, rows, self.defaults, limits, also, n_rows)


def _shrunk(shift: Floats, margin: Margin, noise: float) -> Floats:
    """Return James and Stein's estimate of an optimism, given its variance over that of the gap."""
    variance = noise * np.log2(max(shift.size, 2)) * margin.error(margin.counts) ** 2
    return shift * max(1 - variance / max(np.ptp(shift) ** 2, 1e-300), 0.0)


def _corrected(margin: Margin, shift: Floats, share: float, overshoots: bool) -> Constraint:
    """Return the limit for the training rows, with this share of its margin and its optimism.

    It implies the limit as it was given, unless it ``overshoots`` and the optimism is clearly
    larger than the gap. The training rows must then show a gap the other way.
    """
    limit = margin.limit
    if not isinstance(limit, Parity):
        optimism = max(float(shift @ limit.pieces(1)[1]), 0.0)
        return limit.tightened(share * (margin.width() + optimism))
    size, width = float(np.ptp(shift)) or 1.0, margin.width()
    beyond = max(float(np.ptp(_shrunk(shift, margin, _OVERSHOOT_NOISE))) - width, 0) * overshoots
    if not (share or beyond):
        return limit
    kept = min(1.0, (beyond + share * width) / size)
    return _ShiftedParity(limit.rate, limit.tightened(share * width).gap, kept * shift)
