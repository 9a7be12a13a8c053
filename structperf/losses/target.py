"""What the scores of some rows are judged against."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses.queries import Queries


@dataclass(frozen=True, eq=False)
class Money:
    """Each row's amount, and what flagging it costs if that differs by row. Both are checked."""

    amount: Floats
    cost: Floats | None = None

    def __getitem__(self, rows: Array | slice) -> Money:
        return Money(self.amount[rows], None if self.cost is None else self.cost[rows])


@dataclass(frozen=True, eq=False)
class Target:
    """Checked labels, with the rows' weights, queries, money and design of sampling.

    ``y`` is boolean for two classes, float grades for a graded measure, codes from 0 for
    ``n_classes`` classes, or an n × L indicator, dense or CSR, for labels.

    ``sensitive`` codes the groups that a limit compares. Rows with one code in ``subjects``, such
    as one patient's, are not independent. ``time`` orders the rows, for folds that run forward.
    """

    y: Array
    weight: Floats | None = None
    queries: Queries | None = None
    money: Money | None = None
    n_classes: int = 2
    sensitive: Indices | None = None
    subjects: Indices | None = None
    time: Floats | None = None

    def take(self, rows: Indices) -> Target:
        """Return the target of some rows."""
        y = self.y[rows]
        return Target(
            y,
            None if self.weight is None else self.weight[rows],
            None if self.queries is None else Queries(y, self.queries.codes[rows]),
            None if self.money is None else self.money[rows],
            self.n_classes,
            *(None if c is None else c[rows] for c in (self.sensitive, self.subjects, self.time)),
        )

    @cached_property
    def class_sizes(self) -> tuple[float, float]:
        """The total weights of the positives and of the negatives, for two classes."""
        n_neg, n_pos = np.bincount(self.y > 0, self.weight, minlength=2)
        return float(n_pos), float(n_neg)
