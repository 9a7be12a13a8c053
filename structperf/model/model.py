"""A fitted model: the one form that is scored, saved, exported and explained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import Rule
from structperf.io.errors import CellError
from structperf.model.columns import Columns
from structperf.model.expressions import Batch
from structperf.model.layout import Layout, SparseLayout
from structperf.model.provenance import Provenance
from structperf.model.schema import Schema
from structperf.model.terms import Linear, Sum, Term

TaskName: TypeAlias = Literal["binary", "classes", "labels", "ranking"]

_BATCH_ROWS = 1 << 15  # scored at once, so that the slots and sums stay in cache


@dataclass(frozen=True, eq=False)
class Model:
    """Scores are ``intercept`` plus the ``terms``. A calibration and a rule each read those.

    The methods take an array, a sparse matrix or a frame, whose columns are matched by name.

    Attributes
    ----------
    schema : Schema
    terms : tuple
        Tables and a linear block or, for a model that cannot be read, one opaque scorer.
    intercept : ndarray of shape (outputs,)
        Two classes have one output, which is high for the positive one, and so has a ranking.
    calibration : Calibration, optional
    rule : Rule, optional
        None for a ranking.
    labels : ndarray, optional
        The classes or labels. Of two classes, the positive one is last.
    task : {"binary", "classes", "labels", "ranking"}
    provenance : Provenance
        What it was trained for, and on which rows.
    reported : {"margin", "probability", "sum"}
        What :meth:`decision_function`, the commands and the exports give as the score: the rule's
        margin, the probability, or the plain sum of the terms.
    layout : Layout or SparseLayout, optional
        How the training file was written, if there was one.
    """

    schema: Schema
    terms: tuple[Any, ...]
    intercept: Floats
    calibration: Calibration | None = None
    rule: Rule | None = None
    labels: Array | None = None
    task: TaskName = "ranking"
    provenance: Provenance = field(default_factory=Provenance)
    reported: Literal["margin", "probability", "sum"] = "margin"
    layout: Layout | SparseLayout | None = None

    @cached_property
    def sum(self) -> Sum:
        """The intercept with the terms."""
        return Sum(self.intercept, self.terms)

    @cached_property
    def used(self) -> Indices:
        """The places in the schema of the columns that are read, ascending."""
        places = [np.asarray(term.columns, dtype=np.intp) for term in self.terms]
        return np.unique(np.concatenate([np.empty(0, np.intp), *places]))

    @property
    def needs(self) -> tuple[str, ...]:
        """The keywords, such as ``amount``, without which the model cannot decide."""
        return () if self.rule is None else self.rule.needs

    @property
    def opaque(self) -> Any:
        """The term that another library computes, if there is one."""
        return next((term for term in self.terms if hasattr(term, "refusal")), None)

    def batch(self, X: Matrix, check: bool = True) -> Batch:
        """Read some rows. If ``check``, those that do not fit the schema draw a warning."""
        if isinstance(X, Columns):
            return Batch(X)
        if self.opaque is not None:
            return Batch(None, self.opaque.read(X, self.schema, check))
        return Batch(self.schema.read(X, self.used, check))

    def scores(self, X: Matrix, n_threads: int = 1) -> Floats:
        """Return the sum of the terms, of shape (rows, outputs)."""
        batch = X if isinstance(X, Batch) else self.batch(X)
        if batch.columns is None or batch.n_rows < 2 * _BATCH_ROWS or self._is_one_product:
            scores = self.sum.scores(batch)
        else:
            scores = self._scores_in_parts(batch.columns, n_threads)
        if np.isnan(scores).any():
            raise self._no_score(batch, int(np.isnan(scores).any(axis=1).argmax()))
        return scores

    def margins(self, scores: Floats, **keywords: Any) -> Floats:
        """Return what the rule decides by: for two classes or a ranking, one number a row."""
        if self.rule is None:
            return scores[:, 0]
        read = self.rule.reads(self.calibration)(scores)
        return np.asarray(self.rule.decision_function(read, **self._needed(keywords)))

    def decisions(self, scores: Floats, **keywords: Any) -> Array:
        """Return which rows are flagged, each row's place in ``labels``, or their indicator."""
        if self.rule is None:
            raise ValueError("this model only ranks rows, so it predicts no class")
        read = self.rule.reads(self.calibration)(scores)
        return np.asarray(self.rule.predict(read, **self._needed(keywords)))

    def probabilities(self, scores: Floats) -> Floats:
        """Return the probability of each output, of the shape of the scores."""
        return self.checked_calibration()(scores)

    def reported_scores(self, scores: Floats, **keywords: Any) -> Floats:
        """Return the form of the scores that ``reported`` names."""
        if self.reported == "margin":
            return self.margins(scores, **keywords)
        found = self.probabilities(scores) if self.reported == "probability" else scores
        return found if self.task in ("classes", "labels") else found[:, 0]

    def decision_function(self, X: Matrix, **keywords: Any) -> Floats:
        """Return the scores of ``structperf predict``, which are high for the positive class."""
        return self.reported_scores(self.scores(X), **keywords)

    def predict(self, X: Matrix, **keywords: Any) -> Array:
        """Return each row's class, an indicator of its labels, or for a ranking its score."""
        if self.labels is None:
            return self.decision_function(X)
        decided = self.decisions(self.scores(X), **keywords).astype(np.intp)
        return decided if self.task == "labels" else self.labels[decided]

    def predict_proba(self, X: Matrix) -> Floats:
        """Return a probability for each of ``labels``."""
        found = self.checked_calibration()(self.scores(X))
        return np.hstack([1 - found, found]) if self.task == "binary" else found

    def checked_calibration(self) -> Calibration:
        """Return the calibration, or say why there is none."""
        if self.calibration is not None:
            return self.calibration
        if self.task == "ranking":
            raise ValueError("probabilities need a classifier, but this model only ranks")
        raise ValueError(
            "this model gives no probabilities; wrap it in CalibratedRanker, or fit it again with "
            "structperf fit"
        )

    def batches(self, batch: Batch, n_rows: int) -> Iterator[tuple[slice, Batch]]:
        """Yield the rows of a batch about ``n_rows`` at a time."""
        if batch.columns is None or batch.n_rows <= n_rows:
            yield slice(None), batch
            return
        for start in range(0, batch.n_rows, n_rows):
            yield (rows := slice(start, start + n_rows)), Batch(batch.columns.take(rows))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("sum", "used")}

    @property
    def _is_one_product(self) -> bool:
        blocks = (isinstance(t, Linear) and not isinstance(t.inputs, tuple) for t in self.terms)
        return self.opaque is not None or all(blocks)

    def _needed(self, keywords: dict[str, Any]) -> dict[str, Any]:
        return {name: keywords.get(name) for name in self.needs}

    def _scores_in_parts(self, columns: Columns, n_threads: int) -> Floats:
        from structperf._threads import map_ranges

        scores = np.empty((columns.n_rows, self.intercept.size))

        def work(start: int, stop: int) -> None:
            scores[start:stop] = self.sum.scores(Batch(columns.take(slice(start, stop))))

        map_ranges(work, len(scores), len(scores) // _BATCH_ROWS, n_threads)
        return scores

    def _no_score(self, batch: Batch, row: int) -> ValueError:
        """Return the error that names the column which leaves a row without a score."""
        if batch.columns is not None and self.opaque is None:
            one = Batch(batch.columns.take(slice(row, row + 1)))
            for term in self.terms:
                parts = term.parts(one, np.zeros(1, np.intp))
                values = parts.toarray() if hasattr(parts, "toarray") else parts
                if (faulty := ~np.isfinite(values[0])).any():
                    cause = "is a category that the model refuses" * isinstance(term, Term)
                    cause = f"the value is missing (NaN), or {cause or 'is out of range'}"
                    name = term.part_names(self.schema.names)[faulty.argmax()]
                    return CellError(row, name, cause)
        return ValueError(f"the model gives the score NaN to row {row + 1}")
