"""Find the pairs of columns whose joint effect held-out rows confirm.

Each round holds a different quarter of the rows out. The others rank all pairs by a quick screen,
and fit the best of them one by one. A pair is kept if it lowers the loss of the held-out rows,
and if the evidence for it is more than the best of so many pairs would have by chance.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from structperf._typing import Floats, Indices
from structperf.additive.backfit import Backfit, Draft
from structperf.additive.bases import PAIR, Side, pair_basis
from structperf.additive.lookups import PAIR_SIDE

_FOLDS = 4
# The screen looks at the products of this many of each column's smoothest functions.
_MODES = 4
# The variances at which a pair is tried: from a faint effect to one of several log-odds.
_VARIANCES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
_PAIRS_AT_ONCE = 256
_TRIED_A_ROUND = 15  # so that the rounds together can fill the 50 places of "auto"
# The first pair needs these log-odds beyond chance, and each next one this share of the last bar.
_FIRST_ODDS, _NEXT_BAR = 4.0, 0.6
# The screen sees a few functions of a pair, but seldom less than this share of its evidence.
_SCREEN_SEES = 0.25
_FARTHEST = 6.0  # in log-odds: a cell that moves so far has gone from unlikely to nearly sure


class Trial(NamedTuple):
    """A pair fitted to the residuals, its log Bayes factor, and its change to the model."""

    draft: Draft
    evidence: float
    intercept: Floats
    scores: Floats


def add_pairs(
    model: Backfit,
    sides: Mapping[int, Side],
    candidates: list[tuple[int, int]],
    most: int,
) -> None:
    """Add at most ``most`` of the candidate pairs to the model."""
    folds = _folds(model)
    left, n_kept = list(candidates), 0
    for fold in range(_FOLDS):
        if not left or n_kept == most:
            break
        learning, held = folds != fold, np.flatnonzero(folds == fold)
        held_out = model.likelihood.take(held)
        slopes = model.slopes(learning)
        promise = screen(model, sides, left, slopes)
        best = np.argsort(-promise, kind="stable")[:_TRIED_A_ROUND]
        before = n_kept
        for pair, rough in [(left[i], promise[i]) for i in best]:
            needed = _evidence_needed(len(candidates), n_kept)
            if n_kept == most or rough + 0.5 < _SCREEN_SEES * needed:
                break
            trial = try_pair(model, sides[pair[0]], sides[pair[1]], slopes)
            scores = model.scores[:, held]
            gain = held_out.loss(scores) - held_out.loss(scores + trial.scores[:, held])
            if gain > 0 and trial.evidence + gain > needed:
                keep(model, trial)
                left.remove(pair)
                n_kept += 1
                slopes = model.slopes(learning)
        if n_kept > before:
            model.sweep()


def keep(model: Backfit, trial: Trial) -> None:
    """Add a pair that was tried to the model."""
    model.drafts.append(trial.draft)
    model.intercept += trial.intercept
    model.scores += trial.scores


def _evidence_needed(n_pairs: int, n_kept: int) -> float:
    """Return the log Bayes factor that the next pair must reach.

    Where there is no pair to find, the chance that any of n reaches log n + 4 is about e⁻⁴. Each
    pair that is found makes it likelier that the columns interact, and lowers the bar.
    """
    return float((math.log(n_pairs) + _FIRST_ODDS) * _NEXT_BAR**n_kept)


def _folds(model: Backfit) -> Indices:
    """Deal the rows of each class out in order of score.

    That needs no seed, ignores the order of the rows, and keeps copies of a row together.
    """
    targets, scores = model.likelihood.targets, model.scores[0].round(9)
    order = np.lexsort((scores, np.arange(1, len(targets) + 1) @ targets))
    folds = np.empty(order.size, dtype=np.intp)
    folds[order] = np.cumsum(np.diff(scores[order], prepend=0) != 0) % _FOLDS
    return folds


def screen(
    model: Backfit,
    sides: Mapping[int, Side],
    pairs: list[tuple[int, int]],
    slopes: list[tuple[Floats, Floats]],
) -> Floats:
    """Estimate each pair's log Bayes factor from a few functions, taken as uncorrelated."""
    modes = np.zeros((model.rows.sizes.size, PAIR_SIDE, _MODES))
    for j, side in sides.items():
        found = side.spread @ side.modes[0][:, :_MODES]
        modes[j, :, : found.shape[1]] = found
    evidence = np.zeros((_VARIANCES.size, len(pairs)))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        layout = model.rows.layout(pairs[part])
        f, g = modes[layout[:, 0]].mT, modes[layout[:, 1]]
        for by_row in slopes:
            residual, h = (
                model.rows.sums(layout, v).reshape(-1, PAIR_SIDE, PAIR_SIDE) for v in by_row
            )
            slope, curvature = f @ residual @ g, f**2 @ h @ g**2
            evidence[:, part] += _evidence(*(v.reshape(len(f), -1) for v in (slope, curvature)))
    return np.asarray(evidence.max(axis=0))


def try_pair(model: Backfit, a: Side, b: Side, slopes: list[tuple[Floats, Floats]]) -> Trial:
    """Take a Newton step in a new pair, at the variance that has the most evidence."""
    rows, layout = model.rows, model.rows.layout([(a.axis.column, b.axis.column)])
    sums = [(rows.sums(layout, residual), rows.sums(layout, h)) for residual, h in slopes]
    draft = model.draft(pair_basis(a, b, np.sum([h for _, h in sums], axis=0)))
    basis, fits = draft.basis, []
    for residual, h in sums:
        curvature, means = basis.curvature(h)
        values, turn = np.linalg.eigh(curvature)
        slope = (basis.totals(residual) - residual.sum() * means) @ turn
        fits.append((slope, np.maximum(values, 0), turn, means))
    evidence = np.sum([_evidence(slope, values) for slope, values, *_ in fits], axis=0)
    variance = draft.variances[PAIR] = _VARIANCES[evidence.argmax()]
    intercept, scores = np.empty(len(fits)), np.empty_like(model.scores)
    for k, (slope, values, turn, means) in enumerate(fits):
        weights = turn @ (slope / (values + 1 / variance))
        table = basis.table(weights) - means @ weights
        # Where the model is surest the curvature is faintest, and a whole step would go far astray.
        length = min(1.0, _FARTHEST / (np.abs(table[sums[k][1] > 0]).max(initial=0) or 1.0))
        draft.weights[k], intercept[k] = length * weights, -length * means @ weights
        scores[k] = rows.read(layout, length * table)
    return Trial(draft, float(evidence.max()), intercept, scores)


def _evidence(slope: Floats, curvature: Floats) -> Floats:
    """Return the log Bayes factor of uncorrelated functions (last axis) at each variance."""
    v = _VARIANCES.reshape(-1, *[1] * slope.ndim)
    return np.sum(v * slope**2 / (1 + v * curvature) - np.log1p(v * curvature), axis=-1) / 2
