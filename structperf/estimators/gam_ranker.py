"""The additive model for ranking within queries."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length

from structperf._lazy import gathered
from structperf._typing import Floats, Matrix
from structperf.estimators.gam_base import AdditiveMixin
from structperf.estimators.measured import class_column
from structperf.estimators.ranker import StructuralRanker
from structperf.estimators.transaction import all_or_nothing
from structperf.losses.base import Measure
from structperf.solvers.problem import MemoryProblem
from structperf.solvers.search import Solver
from structperf.surrogates import Fit, Surrogate


class StructGAMRanker(AdditiveMixin, StructuralRanker):
    """A sum of shapes and pair tables, trained for the mean of a ranking measure over queries.

    The parameters and attributes are :class:`StructGAM`'s, less those about classes. Grades and
    ``qid`` are as for :class:`StructRanker`.
    """

    def __init__(
        self,
        loss: str | Measure = "ndcg",
        C: float = 1.0,
        *,
        interactions: Any = "auto",
        max_features: int | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        surrogate: str | Surrogate = "auto",
        solver: str | Solver = "one_slack",
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.C = C
        self.interactions = interactions
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.surrogate = surrogate
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, qid: ArrayLike | None = None) -> Self:
        """Train. ``qid`` is one value a row, in any order; without it the rows are one list."""
        loss, columns = self._ranking_loss(), self._columns(X, reset=True)
        y, qid = gathered(y, qid)
        check_consistent_length(columns.table, y := class_column(self, y))
        target = self._ranking_target(loss, y, qid)
        if not target.queries:
            raise ValueError(
                "there is nothing to order: in every query, all rows have one class or grade"
            )
        with self._designed(columns, target, target) as design:
            problem, start = MemoryProblem(design.block, loss, False, target), design.start[0, :-1]
            previous = Fit("", start, logistic=start)
            fit = self._fit_queries(problem, qid is not None, self.C, self.surrogate, previous)
            self.terms_ = design.terms(fit.w[None], self._column_names())[0]
        self.intercept_ = np.zeros(1)
        return self

    def predict(self, X: Matrix) -> Floats:
        """Return one score a row; within a query, higher is better."""
        return self._sum_of_terms(X)[:, 0]
