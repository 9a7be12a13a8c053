"""The raw training rows of an additive model or a card, wherever they are. It needs no Dask.

Terms are chosen on the rows that a table holds in memory, and trained on all of its rows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from structperf._typing import Array, Indices, Matrix
from structperf.decisions.evidence import with_evidence
from structperf.decisions.fingerprints import fingerprints
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.model.columns import Codes, Columns
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, MemoryProblem

Binner = Callable[[Columns, Target], Block]


class TrainingTable:
    """A table that is all in memory. A subclass holds a sample, at the places ``held``."""

    held: Indices | None = None

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def with_evidence(self, target: Target) -> Target:
        """Return the target of all rows, with the evidence that they hold."""
        return with_evidence(target, as_features(self.columns))

    def in_memory(self, target: Target, rows: Indices | None = None) -> tuple[Columns, Target]:
        """Return what stands for some rows, or for all, in choosing terms; given all's target."""
        if rows is None:
            return self.columns, target
        return self.columns.take(rows), target.take(rows)

    def map(self, function: Callable[[Columns], Array]) -> Array:
        """Return a function's result for each of all the rows."""
        return function(self.columns)

    def problem(
        self,
        block: Block,
        binner: Callable[[], Binner],
        target: Target,
        rows: Indices | None,
        loss: Measure,
        fit_intercept: bool,
    ) -> DataProblem:
        """Return the problem on some rows, or on all, of the terms that make ``block``.

        That is the block of :meth:`in_memory`, and ``binner()`` makes it of other rows.
        ``target`` is that of all rows, and ``loss`` is for those of the problem.
        """
        own = target if rows is None else target.take(rows)
        return MemoryProblem(block, loss, fit_intercept, own)


def as_features(columns: Columns) -> Matrix:
    """Return the columns as numbers, with a hash in place of each category."""
    if columns.is_matrix and not columns.is_categorical.any():
        return columns.matrix()
    return tuple(
        np.append(fingerprints((one.distinct,)), np.nan)[one.codes]
        if isinstance(one, Codes)
        else one
        for one in map(columns.__getitem__, range(len(columns)))
    )
