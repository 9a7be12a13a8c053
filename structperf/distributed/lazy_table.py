"""A raw table that stays on Dask's workers, but for a sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.evidence import reweighted, with_evidence
from structperf.decisions.fingerprints import fingerprints
from structperf.decisions.folds import strata_of
from structperf.distributed.problem import DaskProblem, split_rows
from structperf.distributed.table import Binner, TrainingTable, as_features
from structperf.distributed.training import Matrices
from structperf.losses.base import Measure
from structperf.losses.queries import Queries
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.model.schema import Schema
from structperf.solvers.block import Block

# The sample has this many values, within these numbers of rows. A fit in memory also chooses its
# terms on the fewer.
_SAMPLE_VALUES, _MIN_SAMPLE, _MAX_SAMPLE = 1 << 21, 1 << 16, 1 << 17


def sampled_table(
    rows: Matrices, target: Target, read: Callable[[Matrix, Floats | None], Columns]
) -> TrainingTable:
    """Return the table, given what reads raw rows with their weights and infers their schema."""
    size = int(np.clip(_SAMPLE_VALUES // max(rows.n_columns, 1), _MIN_SAMPLE, _MAX_SAMPLE))
    if target.y.shape[0] <= size:
        return TrainingTable(read(rows.take(np.arange(target.y.shape[0])), target.weight))
    held, inclusion = stratified_sample(target, size)
    return LazyTable(read(rows.take(held), None), rows, held, inclusion)


def stratified_sample(target: Target, size: int) -> tuple[Indices, Floats]:
    """Return about ``size`` rows that have weight, and their inclusion probabilities.

    It takes whole queries, unless they are long, or else equally many rows of each class, as far
    as a class has them.
    """
    counted = np.flatnonzero(target.weight_or_ones)
    rng = np.random.default_rng(0)  # the same rows give the same model
    if target.queries is not None and target.queries.rows.size <= size * len(target.queries) // 8:
        codes, share = target.queries.codes, min(size / target.queries.rows.size, 1.0)
        queries = rng.permutation(np.unique(codes[target.queries.rows]))
        rows = np.flatnonzero(np.isin(codes, queries[: int(np.ceil(share * queries.size))]))
        return rows, np.ones(rows.size)
    strata = strata_of(target)[counted]
    counts, chosen, left = np.bincount(strata), [], size
    inclusion = np.ones(counts.size)
    # A label's rate would be off in a sample by labels, as their weights are not taken out again.
    is_by_class = target.y.ndim == 1
    for place, stratum in enumerate(np.argsort(counts, kind="stable")):
        members = counted[strata == stratum]
        quota = left // (counts.size - place) if is_by_class else size * members.size / counted.size
        quota = min(int(np.ceil(quota)), members.size)
        chosen.append(rng.choice(members, quota, replace=False, shuffle=False))
        inclusion[stratum], left = quota / max(members.size, 1), left - quota
    rows = np.sort(np.concatenate(chosen))
    by_row = inclusion[strata[np.searchsorted(counted, rows)]]
    return rows, by_row if is_by_class else np.full(rows.size, rows.size / counted.size)


class LazyTable(TrainingTable):
    """Raw partitions, which are read by the schema of the sample wherever they are used."""

    held: Indices

    def __init__(self, columns: Columns, raw: Matrices, held: Indices, inclusion: Floats) -> None:
        super().__init__(columns)
        self.raw, self.held, self.inclusion = raw, held, inclusion

    def with_evidence(self, target: Target) -> Target:
        def features(rows: Indices) -> Matrix:
            return as_features(self.columns.schema.read(self.raw.take(rows), check=False))

        return with_evidence(replace(target, fingerprints=self.map(_fingerprints)), features)

    def in_memory(self, target: Target, rows: Indices | None = None) -> tuple[Columns, Target]:
        """The classes weigh as they do in all rows, in units of the evidence of the sample."""
        columns, kept = self.columns, np.arange(self.held.size)
        if rows is not None:
            columns = columns.take(kept := np.flatnonzero(np.isin(self.held, rows)))
        part = target.take(self.held[kept])
        weight = None if part.queries is not None else part.weight_or_ones / self.inclusion[kept]
        part = replace(part, weight=weight, units=None, observation_weight=None)
        part = with_evidence(part, as_features(columns))
        return columns, part if weight is None else reweighted(part, 1 / part.unit)

    def map(self, function: Callable[[Columns], Array]) -> Array:
        return np.concatenate(self.raw.matrices.run(_applied, self.columns.schema, function))

    def problem(
        self,
        block: Block,
        binner: Callable[[], Binner],
        target: Target,
        rows: Indices | None,
        loss: Measure,
        fit_intercept: bool,
    ) -> DaskProblem:
        each = split_rows(target, self.raw.sizes)
        blocks = self.raw.matrices.derive(_binned, self.columns.schema, binner(), each=each)
        whole = DaskProblem(
            blocks, self.raw.sizes, target, block.n_columns, loss, fit_intercept, block
        )
        return whole if rows is None else whole.subset(rows, loss)


def _applied(X: Matrix, schema: Schema, function: Callable[[Columns], Array]) -> Array:
    return function(schema.read(X, check=False))


def _fingerprints(columns: Columns) -> Array:
    return fingerprints(as_features(columns))


def _binned(
    X: Matrix,
    y: Array,
    weight: Floats | None,
    codes: Indices | None,
    schema: Schema,
    binner: Binner,
) -> Block:
    target = Target(y, weight, None if codes is None else Queries(y, codes))
    return binner(schema.read(X, check=False), target)
