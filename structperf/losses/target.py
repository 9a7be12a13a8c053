"""What the scores of some rows are judged against."""

from __future__ import annotations

from dataclasses import dataclass, fields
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

    :func:`structperf.decisions.evidence.with_evidence` sets the next three. ``fingerprints`` are
    equal for rows with equal features. ``observation_weight`` is the weight of the one observation
    that a row belongs to, or of each that it counts; None if that is the row's own. ``units`` is
    the weight that makes one independent row, for each class, or once for labels and grades.

    ``periods`` codes the lists, such as days, in each of which a top-k measure takes its k rows.
    """

    y: Array
    weight: Floats | None = None
    queries: Queries | None = None
    money: Money | None = None
    n_classes: int = 2
    sensitive: Indices | None = None
    subjects: Indices | None = None
    time: Floats | None = None
    fingerprints: Array | None = None
    observation_weight: Floats | None = None
    units: Floats | None = None
    periods: Indices | None = None

    def take(self, rows: Indices) -> Target:
        """Return the target of some rows."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        shared = {name: parts.pop(name) for name in ("queries", "n_classes", "units")}
        parts.update({name: x[rows] for name, x in parts.items() if x is not None})
        if self.queries is not None:
            shared["queries"] = Queries(self.y[rows], self.queries.codes[rows])
        return Target(**parts, **shared)

    @property
    def weight_or_ones(self) -> Floats:
        return np.ones(self.y.shape[0]) if self.weight is None else self.weight

    @property
    def list_size(self) -> float:
        """The weight that a count k is out of: that of all rows, or of the mean period."""
        weight = self.weight_or_ones
        n_lists = 1 if self.periods is None else np.unique(self.periods[weight > 0]).size
        return float(weight.sum()) / n_lists

    @property
    def class_codes(self) -> Indices:
        """Each row's place in ``units``: its class, or 0 for labels and grades."""
        has_classes = self.y.ndim == 1 and self.y.dtype.kind != "f"
        return self.y.astype(np.intp) if has_classes else np.zeros(self.y.shape[0], dtype=np.intp)

    @property
    def evidence(self) -> Floats:
        """How many independent rows each row is worth: the weights to give a likelihood.

        Each class's own scale is taken out, so a fit's log-odds lack ``np.log(units)``.
        """
        weight = self.weight_or_ones
        return weight if self.units is None else weight / self.units[self.class_codes]

    @cached_property
    def unit(self) -> float:
        """The weight of the lightest class, over the least evidence of any class."""
        if self.units is None or np.ptp(self.units) == 0:
            return 1.0 if self.units is None else float(self.units[0])
        sizes = np.bincount(self.class_codes, self.weight, self.units.size)
        return float(sizes[sizes > 0].min() / (sizes / self.units)[sizes > 0].min())

    @cached_property
    def class_sizes(self) -> tuple[float, float]:
        """The total weights of the positives and of the negatives, for two classes."""
        n_neg, n_pos = np.bincount(self.y > 0, self.weight, minlength=2)
        return float(n_pos), float(n_neg)
