"""What the additive classifier and ranker share: raw columns in, and terms out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from structperf._lazy import gathered
from structperf._threads import blas_threads_for, map_ranges
from structperf._typing import Array, Bools, Floats, Matrix
from structperf.additive.columns import Columns, as_table, holds_labels
from structperf.additive.design import Design
from structperf.additive.options import Options, named_categorical
from structperf.additive.terms import Term, term_scores
from structperf.estimators.explanations import ExplainMixin
from structperf.estimators.structural import StructuralMixin
from structperf.losses.target import Target
from structperf.penalties import Penalty

_ROWS_A_RUN = 1 << 15  # scored at once, so that the slots and sums stay in cache


class AdditiveMixin(ExplainMixin, StructuralMixin):
    """A model whose fitted state is ``terms_``, ``intercept_`` and ``is_categorical_``."""

    interactions: Any
    categorical_features: Any
    terms_: list[Term]
    is_categorical_: Bools
    _bounds: Array | None

    @property
    def term_names_(self) -> list[str]:
        """The terms' names, in the order of ``terms_``: the columns, then "a & b" for a pair."""
        return [term.name for term in self.terms_]

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _columns(self, X: Matrix, reset: bool = False) -> Columns:
        """Check X, against the fitted model unless ``reset``, and return its columns."""
        if not reset:
            check_is_fitted(self, "terms_")
        table = as_table(*gathered(X))
        validate_data(self, table, reset=reset, skip_check_array=True)
        names = self._column_names()
        if reset:
            named = named_categorical(self.categorical_features, names)
            self.is_categorical_ = named | holds_labels(table, names, named)
        return Columns(table, self.is_categorical_, names)

    @contextmanager
    def _designed(self, columns: Columns, target: Target, seen: Target) -> Iterator[Design]:
        """Choose the terms by ``seen``. Within the context, a fit is one of their weights."""
        check_consistent_length(columns.table, target.y)
        asked = super()._penalty(len(columns))
        options = Options.of(columns, self.interactions, asked.signs, asked.max_features)
        with blas_threads_for(0):  # the products are one term wide
            design = Design.of(columns, target, seen, options, self._n_threads)
            self._bounds = design.bounds
            yield design
        del self._bounds

    def _penalty(self, n_columns: int) -> Penalty:
        return Penalty(signs=self._bounds)

    def _sum_of_terms(self, X: Matrix) -> Floats:
        """Return the scores, of shape (rows, outputs)."""
        columns = self._columns(X)
        scores = np.tile(self.intercept_, (columns.n_rows, 1))

        def work(start: int, stop: int) -> None:
            for part in term_scores(self.terms_, columns.take(slice(start, stop))):
                scores[start:stop] += part

        map_ranges(work, len(scores), len(scores) // _ROWS_A_RUN, self._n_threads)
        return scores

    def _term_parts(self, X: Matrix) -> Iterator[Floats]:
        columns = self._columns(X)
        for rows in self._runs(columns.n_rows):
            run = columns.take(rows)
            parts = np.empty((run.n_rows, len(self.terms_), self.intercept_.size))
            for t, part in enumerate(term_scores(self.terms_, run)):
                parts[:, t] = part
            yield parts
