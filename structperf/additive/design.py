"""From raw columns to a linear problem, and from its solution to the fitted terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from structperf._typing import Array, Floats
from structperf.additive.backfit import Backfit
from structperf.additive.bins import find_bins
from structperf.additive.block import TermBlock
from structperf.additive.likelihood import Likelihood
from structperf.additive.lookups import PAIR_SIDE
from structperf.additive.options import Options
from structperf.additive.rows import BinnedRows
from structperf.additive.structure import find_terms, impose_signs
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.model.terms import Axis, Term

# Bins, pairs and smoothness are chosen on at most this many rows; all rows then set the weights.
_ROWS_FOR_STRUCTURE = 1 << 16


@dataclass(frozen=True, eq=False)
class Design:
    """The chosen terms as a block of rows, and their fit for log-loss.

    Attributes
    ----------
    start : ndarray of shape (outputs, functions + 1)
        The weights in the block's units, then the intercept.
    log_odds : ndarray of shape (outputs, rows)
        That fit's scores.
    signs : ndarray
        For each column of X, its monotone direction, or 0.
    """

    block: TermBlock
    start: Floats
    log_odds: Array
    signs: Array

    @classmethod
    def of(
        cls, columns: Columns, target: Target, seen: Target, options: Options, n_threads: int = 1
    ) -> Design:
        """Bin the columns, and choose the terms and their smoothness.

        ``seen`` is the target, with no weight on any rows that must have no say in those choices.
        """
        whole = Likelihood.of(seen)
        sample = whole.sample(_ROWS_FOR_STRUCTURE)
        part, is_all = whole.take(sample), sample.size == columns.n_rows
        balanced, sampled = part.balanced(), columns if is_all else columns.take(sample)
        bins = [find_bins(j, sampled[j], part.weight, balanced) for j in range(len(columns))]
        rows = BinnedRows.of(columns, bins, n_threads)
        model = find_terms(Backfit(rows if is_all else rows.take(sample), part), bins, options)
        if not is_all:
            model = model.on(rows, whole)
        drafts = impose_signs(model.drafts, bins, options.signs)
        block = TermBlock(rows, drafts, target, model.mean_curvature())
        weights = np.broadcast_to(block.start, (model.intercept.size, block.n_columns))
        start = np.column_stack([weights, model.intercept])
        return cls(block, start, model.scores.astype(np.float32), options.signs)

    @property
    def bounds(self) -> Array | None:
        """1 for each weight that may not be below 0, else 0; None if all may."""
        return self.block.bounded.astype(np.int8) if self.block.bounded.any() else None

    def terms(self, coef: Floats, names: Sequence[str], sign: int = 1) -> tuple[list[Term], Floats]:
        """Return the terms of ``coef`` (outputs × functions) less their means, and those means.

        ``sign`` is −1 if the weights are those of the negated score.
        """
        block, terms, means = self.block, [], np.zeros(len(coef))
        weight = np.ones(len(block.rows)) if block.weight is None else block.weight
        shares = block.rows.sums(block.layout, weight) / weight.sum()
        tables = np.transpose([block.tables(w) for w in coef])
        for basis, cells in zip(block.bases, block.cells, strict=True):
            share, values = shares[cells], tables[cells].copy()
            means += (mean := share @ values)
            values -= mean
            importance = float(np.mean(share @ np.abs(values)))
            if basis.sides:
                used = tuple(slice(axis.size) for axis in basis.axes)
                values = values.reshape(PAIR_SIDE, PAIR_SIDE, -1)[used].copy()
                share = share.reshape(PAIR_SIDE, PAIR_SIDE)[used]
            for along, axis in enumerate(basis.axes):
                by_slot = np.moveaxis(values, along, 0)
                _clear_unseen(by_slot, np.moveaxis(share, along, 0), axis)
                _make_monotone(by_slot[:-1], sign * self.signs[axis.column])
            name = " & ".join(names[column] for column in basis.columns)
            terms.append(Term(name, basis.axes, values, importance))
        return sorted(terms, key=lambda term: (len(term.axes), term.columns)), means


def _clear_unseen(values: Floats, share: Floats, axis: Axis) -> None:
    """Let a missing value or a new category add nothing, where no training row had one."""
    for slot in (-2, -1) if axis.edges is None else (-1,):
        if not share[slot].any():
            values[slot] = 0


def _make_monotone(values: Floats, sign: int) -> None:
    """Remove what rounding left of a fall in a rising term, or of a rise in a falling one."""
    if sign:
        (np.maximum if sign > 0 else np.minimum).accumulate(values, out=values)
