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
    """Checked labels, with the rows' weights, queries, money and the codes of their groups.

    ``y`` is boolean for two classes, float grades for a graded measure, codes from 0 for
    ``n_classes`` classes, or an n × L indicator, dense or CSR, for labels.
    """

    y: Array
    weight: Floats | None = None
    queries: Queries | None = None
    money: Money | None = None
    n_classes: int = 2
    groups: Indices | None = None

    def take(self, rows: Indices) -> Target:
        """Return the target of some rows."""
        y = self.y[rows]
        return Target(
            y,
            None if self.weight is None else self.weight[rows],
            None if self.queries is None else Queries(y, self.queries.codes[rows]),
            None if self.money is None else self.money[rows],
            self.n_classes,
            None if self.groups is None else self.groups[rows],
        )

    @cached_property
    def class_sizes(self) -> tuple[float, float]:
        """The total weights of the positives and of the negatives, for two classes."""
        n_neg, n_pos = np.bincount(self.y > 0, self.weight, minlength=2)
        return float(n_pos), float(n_neg)
