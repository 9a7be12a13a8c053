"""Choose an additive model's terms and their smoothness."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from structperf._typing import Array, Floats
from structperf.additive.backfit import Backfit, Draft, posterior
from structperf.additive.bases import PAIR, Side, monotone_pair_basis, shape_basis
from structperf.additive.bins import Bins
from structperf.additive.options import Options
from structperf.additive.pairs import add_pairs, keep, try_pair

# The screen costs a pass over the rows for each pair, so it keeps to the strongest columns.
_MOST_PAIRED_COLUMNS = 64
# With fewer rows than this outside the largest class, held-out rows cannot judge a pair.
_FEWEST_FOR_PAIRS = 20
# Sweeps before and after the pairs are added. Test scores are flat from three on.
_SWEEPS, _LAST = 4, 3


def find_terms(model: Backfit, bins: Sequence[Bins], options: Options) -> Backfit:
    """Return a model with its terms chosen and roughly fitted, given an empty one."""
    columns = [j for j, column in enumerate(bins) if column.varies]
    _fill(model, bins, columns, options)
    if options.max_features is not None and options.max_features < len(columns):
        columns = _choose_columns(model, options, options.max_features)
        model = Backfit(model.rows, model.likelihood)
        _fill(model, bins, columns, options)
    return model


def _fill(
    model: Backfit,
    bins: Sequence[Bins],
    columns: list[int],
    options: Options,
) -> None:
    """Fit a shape for each column, then the pairs. Signs are left for the final fit."""
    model.drafts = [model.draft(shape_basis(bins[j], options.signs[j])) for j in columns]
    model.converge(_SWEEPS)
    if isinstance(options.pairs, list):
        for a, b in options.pairs:
            if a in columns and b in columns:
                keep(model, try_pair(model, Side(bins[a]), Side(bins[b]), model.slopes()))
    elif options.pairs and _minority(model) >= _FEWEST_FOR_PAIRS:
        strongest = np.argsort(-_strengths(model), kind="stable")[:_MOST_PAIRED_COLUMNS]
        sides = {columns[i]: Side(bins[columns[i]]) for i in sorted(strongest)}
        add_pairs(model, sides, list(combinations(sides, 2)), options.pairs)
    model.converge(_LAST)


def _minority(model: Backfit) -> float:
    counts = np.count_nonzero(model.likelihood.targets, axis=1)
    return float(np.minimum(counts, len(model.rows) - counts).sum())


def _strengths(model: Backfit) -> Floats:
    """Return each shape's variance over the rows, summed over the outputs."""
    layout = model.rows.layout([draft.basis.columns for draft in model.drafts])
    counts, strengths = model.rows.sums(layout, model.likelihood.weight), []
    for draft, (*_, start, stop) in zip(model.drafts, layout, strict=True):
        share = counts[start:stop] / counts[start:stop].sum()
        table = draft.basis.functions @ draft.weights.T
        strengths.append(np.sum(share @ (table - share @ table) ** 2))
    return np.array(strengths)


def _choose_columns(whole: Backfit, options: Options, count: int) -> list[int]:
    """Add the whole model's terms back to an empty one, the most gain for each new column first."""
    model = Backfit(whole.rows, whole.likelihood)
    used = {j for pair in options.pairs for j in pair} if isinstance(options.pairs, list) else set()
    left = [replace(d, weights=np.zeros_like(d.weights)) for d in whole.drafts]
    while True:
        model.drafts += [draft for draft in left if used.issuperset(draft.basis.columns)]
        left = [d for d in left if len(used) < len(used.union(d.basis.columns)) <= count]
        if not left:
            return sorted(used & {j for draft in whole.drafts for j in draft.basis.columns})
        model.converge(2)
        each = _gains(model, left) / [len(set(d.basis.columns) - used) for d in left]
        # Past the first few, a choice changes the next ones less, so several are made at once.
        for i in np.argsort(-each, kind="stable")[: math.ceil((len(used) + 1) / 10)]:
            if len(more := used.union(left[i].basis.columns)) <= count:
                used = more


def _gains(model: Backfit, drafts: list[Draft]) -> Floats:
    """Return what a Newton step in each term, alone, would take off the loss."""
    layout = model.rows.layout([draft.basis.columns for draft in drafts])
    gains = np.zeros(len(drafts))
    for by_row in model.slopes():
        residual, h = (model.rows.sums(layout, v) for v in by_row)
        for t, (draft, (*_, start, stop)) in enumerate(zip(drafts, layout, strict=True)):
            curvature, means = draft.basis.curvature(h[start:stop])
            slope = draft.basis.totals(residual[start:stop]) - residual[start:stop].sum() * means
            gains[t] += slope @ posterior(curvature, draft.prior) @ slope / 2
    return gains


def impose_signs(drafts: list[Draft], bins: Sequence[Bins], signs: Array) -> list[Draft]:
    """Return the terms with each pair that has a monotone column rebuilt of monotone functions."""
    imposed = []
    for draft in drafts:
        a, *other = draft.basis.columns
        if other and (signs[a] or signs[other[0]]):
            b = other[0]
            basis = monotone_pair_basis(bins[a], bins[b], signs[a], signs[b])
            variances = draft.variances.copy()
            variances[PAIR] *= 2  # as the bounds hold about half of the weights at 0
            imposed.append(
                Draft(basis, np.zeros((len(draft.weights), basis.family.size)), variances)
            )
        else:
            imposed.append(draft)
    return imposed
