"""What every section of a report is written from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from structperf._typing import Bools, Floats, Indices
from structperf.constraints import Constraint
from structperf.data.model_rows import written_labels
from structperf.losses.base import Measure
from structperf.losses.indicators import label_counts
from structperf.model.columns import Columns
from structperf.model.expressions import Batch
from structperf.model.model import Model
from structperf.workflows.labelled import Labelled
from structperf.workflows.options import Bootstrap
from structperf.workflows.report.page import quoted
from structperf.workflows.report.slices import Estimates, Slices

# With fewer rows of either class than this, the normal interval of an AUC is too narrow.
_MIN_EVENTS = 10


@dataclass(frozen=True)
class Review:
    """A model with some labelled rows, and their ``columns`` unless X is no table."""

    model: Model
    rows: Labelled
    columns: Columns | None
    measure: Measure
    limits: Sequence[Constraint]
    bootstrap: Bootstrap

    @cached_property
    def batch(self) -> Batch | None:
        return None if self.columns is None else Batch(self.columns)

    @cached_property
    def whole(self) -> Slices:
        """All rows as one slice."""
        return Slices(self.rows)

    @property
    def weight(self) -> Floats | None:
        return self.rows.keywords.get("sample_weight")

    @property
    def is_multioutput(self) -> bool:
        return self.model.task in ("classes", "labels")

    @property
    def is_by_query(self) -> bool:
        return "qid" in self.rows.keywords and self.model.task == "ranking"

    @cached_property
    def labels(self) -> list[str]:
        return [] if self.model.labels is None else written_labels(self.model)

    @property
    def positive(self) -> str:
        """The word for the rows that a single score is high for."""
        if self.model.task == "ranking":
            return "relevant"
        return "positive" if self.labels[-1] in ("1", "1.0", "True") else quoted(self.labels[-1])

    @property
    def level(self) -> str:
        return f"{100 * self.bootstrap.confidence:g}%"

    def is_of(self, output: int = 0) -> Bools:
        """Say which rows have the class or label of one of the model's outputs."""
        y: Any = self.rows.y
        if self.model.task == "labels":
            return np.asarray(y[:, [output]].toarray()[:, 0] > 0)
        return np.asarray(y == output if self.is_multioutput else y > 0)

    @cached_property
    def probabilities(self) -> Floats | None:
        """Those of the positive class, if there are two classes and a calibration."""
        found = self.rows.probabilities
        return None if found is None or self.is_multioutput else np.ravel(found)

    @cached_property
    def ranks(self) -> Indices:
        """The place of each row's single score among the distinct ones."""
        return np.unique(self.rows.scores, return_inverse=True)[1]

    @property
    def quality_name(self) -> str:
        """The name of :meth:`quality`."""
        if self.is_multioutput:
            return "accuracy" if self.model.task == "classes" else "F1 by row"
        return "AUC within queries" if self.is_by_query else "AUC"

    def quality(self, slices: Slices) -> Estimates:
        """Return a measure from 0 to 1 by which slices of any size can be compared."""
        if self.is_multioutput or self.is_by_query:
            values, among = self._quality_by_row
            found, n_events = slices.mean(values, among), slices.count(among)
        else:
            y = self.is_of()
            found, n_events = slices.auc(y, self.ranks), np.minimum(*map(slices.count, (y, ~y)))
        return Estimates(np.where(n_events >= _MIN_EVENTS, found.value, np.nan), found.error)

    @cached_property
    def _quality_by_row(self) -> tuple[Floats, Bools]:
        """Return a value for each row, and the rows that have one."""
        rows = self.rows
        everyone = np.ones(len(rows.scores), dtype=bool)
        if self.model.task == "classes":
            return (rows.decided == rows.y) * 1.0, everyone
        if self.model.task == "labels":
            tp, fp, fn, _ = label_counts(rows.y, rows.decided, by_row=True)
            return 2 * tp / np.maximum(2 * tp + fp + fn, 1), tp + fp + fn > 0
        y, (ids, query) = self.is_of(), np.unique(rows.keywords["qid"], return_inverse=True)
        queries = Slices(rows, query, ids.size)
        return queries.placements(y, self.ranks), y & (queries.count(~y) > 0)[query]
