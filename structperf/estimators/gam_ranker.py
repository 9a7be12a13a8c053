"""The additive model for ranking within queries."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from structperf._threads import blas_threads_for
from structperf._typing import Matrix
from structperf.decisions.evidence import evidence_ratio
from structperf.estimators.base import (
    intercepts,
    tables,
)
from structperf.estimators.gam import bands, categorical_mask, designed, schema_for
from structperf.estimators.outcome import (
    read_grades,
    without_columns,
)
from structperf.estimators.ranker import Ranker
from structperf.estimators.raw_table import in_whole_queries, persisted, read_table
from structperf.losses.base import Measure
from structperf.penalties import Penalty
from structperf.solvers.search import Solver
from structperf.surrogates import Fit, Surrogate


class StructGAMRanker(Ranker):
    """A sum of shapes and pair tables, trained for the mean of a ranking measure over queries.

    The parameters and attributes are :class:`StructGAM`'s, less those about classes. Grades and
    ``qid`` are as for :class:`StructRanker`.
    """

    terms_, intercept_ = property(tables), property(intercepts)
    is_categorical_ = property(categorical_mask)
    bands = bands

    def __init__(
        self,
        loss: str | Measure = "ndcg",
        C: float = 1.0,
        *,
        interactions: Any = "auto",
        max_features: int | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        special_values: Any = None,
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
        self.special_values = special_values
        self.surrogate = surrogate
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        qid: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Self:
        """Train. ``qid`` is one value a row, in any order; without it the rows are one list."""
        trainer = self._trainer()
        X, groups, time = without_columns(X, groups, time)
        X, y, qid, groups, time = persisted(X, y, qid=qid, groups=groups, time=time)
        outcome = read_grades(self, trainer.loss, y, qid).with_sampling(groups, time)
        X, target = in_whole_queries(X, outcome.target)
        table = read_table(self, X, target)
        outcome = replace(outcome, target=target).with_evidence(table)
        with blas_threads_for(0):  # the products are one term wide
            columns, sample = table.in_memory(target := outcome.target)
            design = designed(trainer, columns, sample)
            problem = table.problem(design.block, design.binner, target, None, trainer.loss, False)
            previous = Fit("", design.start[0, :-1], logistic=design.start[0, :-1])
            fit, facts = trainer.train(problem, Penalty(signs=design.bounds), previous)
            ratio = evidence_ratio(target, sample)
            terms = design.terms(fit.w[None], columns.names, fit.logistic, ratio)[0]
        model = outcome.model(self, schema_for(terms, columns.schema), terms, 0.0)
        model = outcome.profiled(model, table)
        return self._keep(model, **facts, n_queries_=problem.n_queries, by_query_=qid is not None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
