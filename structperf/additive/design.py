"""From raw columns to a linear problem, and from its solution to the fitted terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.additive.backfit import Backfit
from structperf.additive.bands import term_variances
from structperf.additive.bins import Bins, RowWeights, bin_column
from structperf.additive.block import TermBlock
from structperf.additive.formulas import bins_name
from structperf.additive.likelihood import Likelihood
from structperf.additive.merging import Merged, merge_bins
from structperf.additive.options import Options
from structperf.additive.rows import BinnedRows
from structperf.additive.structure import (
    drop_transient,
    drop_unsupported,
    final_form,
    find_terms,
    fit_shapes,
)
from structperf.decisions.folds import holdout, varies
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.model.terms import Term

# Bins, pairs and smoothness are chosen on at most this many rows; all rows then set the weights.
_ROWS_FOR_STRUCTURE = 1 << 16
_LATER_SHARE = 0.25  # of dated rows, on which the terms are tested


@dataclass(frozen=True, eq=False)
class Binner:
    """Makes the block of any rows in the terms of a design. It holds no rows, and pickles."""

    bins: Sequence[Bins]
    empty: TermBlock

    def __call__(self, columns: Columns, target: Target) -> TermBlock:
        return self.empty.on(BinnedRows.of(columns, self.bins), target)


@dataclass(frozen=True, eq=False)
class Design:
    """The chosen terms as a block of rows, and their fit for log-loss.

    Attributes
    ----------
    model : Backfit
        That fit, with the classes weighted by their evidence alone.
    merged : list of Merged
        The terms in the block's order.
    """

    block: TermBlock
    model: Backfit
    merged: Sequence[Merged]
    target: Target

    @classmethod
    def of(cls, columns: Columns, target: Target, options: Options, n_threads: int = 1) -> Design:
        """Bin the columns, and choose the terms, their smoothness and the bins that they need."""
        whole, places = Likelihood.of(target), range(len(columns))
        sample = whole.sample(_ROWS_FOR_STRUCTURE)
        model, rows, weights = _shapes(columns, target, sample, options.signs, places, n_threads)
        model = find_terms(model, rows, weights, options)
        if sample.size < columns.n_rows:
            model = model.on(BinnedRows.of(columns, model.bins, n_threads), whole)
            if sample.size < np.count_nonzero(whole.weight):
                model.converge(1)
        if target.time is not None:
            earlier, later = holdout(target, _LATER_SHARE)
            if varies(target.y, earlier) and varies(target.y, later):
                drop_transient(model, earlier, later, options)
        drop_unsupported(model, options.named_pairs)
        merged = merge_bins(model, list(map(final_form, model.components)))
        model.components = [term.component for term in merged]
        h = sum(model.curvatures(), np.zeros(columns.n_rows)) / model.intercept.size
        return cls(TermBlock(model.rows, model.components, target, h), model, merged, target)

    @property
    def start(self) -> Floats:
        """For each output, the weights in the block's units, then the intercept."""
        intercept = self.model.intercept + self.model.likelihood.offset
        weights = np.broadcast_to(self.block.start, (intercept.size, self.block.n_columns))
        return np.column_stack([weights, intercept])

    @property
    def log_odds(self) -> Floats:
        """The log-loss fit's scores under the rows' own weights, of shape (outputs, rows)."""
        return self.model.scores + self.model.likelihood.offset[:, None]

    @property
    def bounds(self) -> Array | None:
        """1 for each weight that may not be below 0, else 0; None if all may."""
        return self.block.bounded.astype(np.int8) if self.block.bounded.any() else None

    def binner(self) -> Binner:
        """Return what bins other rows, such as a partition of a collection, into these terms."""
        return Binner(self.model.bins, self.block.take(np.empty(0, dtype=np.intp)))

    def terms(
        self,
        coef: Floats,
        names: Sequence[str],
        logistic: Floats | None = None,
        evidence_ratio: float = 1.0,
    ) -> tuple[list[Term], Floats]:
        """Return the terms of ``coef`` (outputs × functions) less their means, and those means.

        Their standard errors include the distance from ``logistic``, the weights for log-loss.
        ``evidence_ratio`` is the evidence of the rows that trained them, over that of the design's.
        """
        block, weight = self.block, self.target.weight_or_ones
        sums = block.rows.sums(block.layout, weight / weight.sum())
        shares = [b.gathered(sums[at]) for b, at in zip(block.bases, block.cells, strict=True)]
        tables, means = _centred(block, coef, shares)
        smooth = _centred(block, self.start if logistic is None else logistic, shares)[0]
        # A hinge or a ranking has a scale of its own, which is found by least squares.
        products = np.zeros(2)
        for share, own, other in zip(shares, tables, smooth, strict=True):
            products += np.sum(share @ (own * other)), np.sum(share @ other**2)
        scale = products[0] / products[1] if products.min() > 0 else 1.0
        variances = term_variances(self.model, self.target, shares, evidence_ratio)
        terms = []
        for t, merged in enumerate(self.merged):
            squares = scale**2 * (variances[t] + merged.rounding)
            errors = np.sqrt(squares + (tables[t] - scale * smooth[t]) ** 2)[merged.table]
            name = " & ".join(bins_name(bins, names) for bins in merged.component.basis.bins)
            importance = float(np.mean(shares[t] @ np.abs(tables[t])))
            values = self._tidied(merged, tables[t][merged.table])
            terms.append(Term(name, merged.axes, values, importance, errors))
        return terms, means

    def _tidied(self, merged: Merged, values: Floats) -> Floats:
        """Let levels that no row had add nothing, and undo any rounding against a sign."""
        rows, each = self.block.rows, zip(merged.component.basis.bins, merged.slots, strict=True)
        for along, (bins, slots) in enumerate(each):
            by_slot = np.moveaxis(values, along, 0)
            n_ordered = np.unique(slots[: bins.rank.size]).size
            seen = rows.sums(rows.layout([(bins.place,)]), self.target.weight_or_ones)
            by_slot[n_ordered:][np.bincount(slots, seen)[n_ordered:] == 0] = 0
            if bins.sign:
                running = np.maximum if bins.sign > 0 else np.minimum
                by_slot[:n_ordered] = running.accumulate(by_slot[:n_ordered])
        return values


def _centred(block: TermBlock, coef: Floats, shares: list[Floats]) -> tuple[list[Floats], Floats]:
    """Return each term's values (cells × outputs) less their mean, and the sum of those means."""
    coef, tables, start = np.atleast_2d(coef), [], 0
    means = np.zeros(len(coef))
    for basis, share in zip(block.bases, shares, strict=True):
        values = basis.functions @ coef[:, start : (start := start + basis.family.size)].T
        means += share @ values
        tables.append(values - share @ values)
    return tables, means


def shape_log_odds(
    columns: Columns, target: Target, places: Collection[int], required: Collection[int] = ()
) -> Floats:
    """Return the rows' log-odds, by evidence, in a quick fit of smooth shapes for two classes.

    A shape that the data do not support is left out, unless its column is ``required``.
    """
    whole, signs = Likelihood.of(target), np.zeros(len(columns))
    model = _shapes(columns, target, whole.sample(_ROWS_FOR_STRUCTURE), signs, places)[0]
    drop_unsupported(model, [(j,) for j in required])
    if len(model.rows) < columns.n_rows:
        model = model.on(BinnedRows.of(columns, model.bins), whole)
    return np.asarray(model.scores[0])


def _shapes(
    columns: Columns,
    target: Target,
    sample: Indices,
    signs: Array,
    places: Collection[int],
    n_threads: int = 1,
) -> tuple[Backfit, Columns, RowWeights]:
    """Return a fit of the columns' shapes on a sample of the rows, with its columns and weights."""
    whole = Likelihood.of(target)
    part = columns if sample.size == columns.n_rows else columns.take(sample)
    weights = all_weights = RowWeights.of(whole, target)
    if part is not columns:
        weights = RowWeights.of(whole.take(sample), target.take(sample))
    bins = []
    for j in places:
        # The levels of a column are those of all rows, as a sample would miss many of the rare.
        source = (columns, all_weights) if columns.schema.fields[j].is_coded else (part, weights)
        found = bin_column(j, *source)
        bins.append(replace(found, sign=int(signs[j])) if found.rank.size > 1 else found)
    model = Backfit(BinnedRows.of(part, bins, n_threads), whole.take(sample))
    return fit_shapes(model, bins), part, weights
