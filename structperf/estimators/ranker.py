"""The structural SVM for ranking within queries."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf import metrics
from structperf._lazy import gathered, is_collection
from structperf._typing import Array, Floats, Matrix
from structperf.estimators.base import X_FORMATS
from structperf.estimators.explanations import ExplainMixin
from structperf.estimators.linear import checked_scores, read_collections
from structperf.estimators.structural import StructuralMixin, by_rows, can_stream, refuse_lazy_chunk
from structperf.estimators.transaction import all_or_nothing
from structperf.losses.base import Measure
from structperf.losses.queries import Queries
from structperf.losses.target import Target
from structperf.metrics.inputs import as_column, query_codes, relevance
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, MemoryProblem
from structperf.solvers.search import Solver
from structperf.streaming.feeds import QueryFeed
from structperf.surrogates import Fit, Surrogate


class StructuralRanker(StructuralMixin, BaseEstimator):
    """What the rankers share, whether their scores are linear or additive."""

    C: float
    surrogate: str | Surrogate
    by_query_: bool

    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    def predict(self, X: Matrix) -> Floats:
        """Return one score a row; within a query, higher is better."""
        raise NotImplementedError

    def score(
        self,
        X: Matrix,
        y: ArrayLike,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the mean of the measure that was trained for over the queries."""
        scores = self.predict(X)
        if qid is None and self.by_query_:
            raise ValueError(
                "score needs qid, as this ranker was trained on queries. In a search or a "
                "pipeline, call sklearn.set_config(enable_metadata_routing=True) so that it arrives"
            )
        scores, y, qid, sample_weight = gathered(scores, y, qid, sample_weight)
        labels = ranking_labels(y, self.loss_)
        return metrics.score(self.loss_, labels, scores, qid=qid, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.target_tags.positive_only = True
        return tags

    def _ranking_loss(self) -> Measure:
        loss = self._check_parameters([self.C], [self.surrogate])
        if loss.kind != "scores":
            raise ValueError(f"{loss.name} scores labels, not an order; use StructSVC for it")
        return loss

    def _ranking_target(self, loss: Measure, y: ArrayLike, qid: ArrayLike | None) -> Target:
        """Return the checked grades with their queries."""
        labels = ranking_labels(y, loss)
        if qid is None:
            loss.check_size(labels.size)
        codes = np.zeros(labels.size, np.intp) if qid is None else query_codes(qid, labels.size)
        return Target(labels, None, Queries(labels, codes))

    def _fit_queries(
        self,
        problem: DataProblem,
        by_query: bool,
        C: float,
        surrogate: str | Surrogate,
        previous: Fit | None = None,
    ) -> Fit:
        """Train, and set the attributes about the queries."""
        if not problem.n_queries:
            raise ValueError(
                "there is nothing to order: in every query, all rows have one class or grade"
            )
        self.n_queries_, self.by_query_ = problem.n_queries, by_query
        return self._train(problem, C, surrogate, previous)


class StructRanker(ExplainMixin, StructuralRanker):
    """A linear scorer trained for the mean of a ranking measure over queries.

    The parameters and attributes are :class:`StructSVC`'s, less those about classes; ``n_jobs``
    also spreads the queries over threads. ``y`` holds relevance grades. A measure of two classes
    counts every grade above 0 as relevant. Queries with nothing to order are left out.

    With scikit-learn's metadata routing on, ``fit`` and ``score`` request ``qid`` by default.

    Attributes
    ----------
    n_queries_ : int
        The queries that were trained on.
    by_query_ : bool
        Whether ``fit`` was given ``qid``; ``score`` then needs it too.
    """

    coef_: Floats

    __metadata_request__partial_fit: ClassVar = {"qid": True}

    def __init__(
        self,
        loss: str | Measure = "ndcg",
        C: float = 1.0,
        solver: str | Solver = "one_slack",
        surrogate: str | Surrogate = "auto",
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        *,
        l1_ratio: float = 0.0,
        max_features: int | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self.loss = loss
        self.C = C
        self.solver = solver
        self.surrogate = surrogate
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.l1_ratio = l1_ratio
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, qid: ArrayLike | None = None) -> Self:
        """Train. ``qid`` is one value a row, in any order; without it the rows are one list."""
        return self._fit_problem(self._problem(self._ranking_loss(), X, y, qid), qid is not None)

    @available_if(can_stream)
    @all_or_nothing
    def partial_fit(self, X: Matrix, y: ArrayLike, qid: ArrayLike | None = None) -> Self:
        """Learn from one more chunk of a stream, in constant memory; needs ``solver="pegasos"``.

        The query of a chunk's last row may go on in the next chunk, so it waits for that one; any
        other query must be whole. Without ``qid`` each chunk is a list, or if it has only one
        grade, the beginning of one.
        """
        loss = self._ranking_loss()
        refuse_lazy_chunk(X)
        first = not hasattr(self, "coef_")
        if not first and self.by_query_ and qid is None:
            raise ValueError("partial_fit needs qid, as this ranker was trained on queries")
        X, grades = validate_data(self, X, y, reset=first, y_numeric=True, **X_FORMATS)
        labels = ranking_labels(grades, loss)
        ids = None if qid is None else as_column("qid", qid, labels.size)
        model = None if first else np.append(self.coef_, 0.0)
        stream = self._open_stream(QueryFeed, loss, self.surrogate, X, False, False, model)
        assert isinstance(stream.feed, QueryFeed)
        self._learn(stream, stream.feed.add(by_rows(X), labels, ids), self.C)
        self.coef_, self.intercept_ = stream.model[None, :-1].copy(), np.zeros(1)
        self.n_queries_, self.by_query_ = stream.feed.n_queries, qid is not None
        return self

    def predict(self, X: Matrix) -> Floats:
        """Return one score a row; within a query, higher is better."""
        check_is_fitted(self, "coef_")
        return checked_scores(self, X)

    def _dask_problem(
        self, loss: Measure, X: Any, y: ArrayLike, qid: ArrayLike | None
    ) -> DataProblem:
        from structperf.distributed.problem import DaskProblem
        from structperf.distributed.training import with_whole_queries

        rows, grades, (queries,) = read_collections(self, X, y, qid=qid)
        labels = ranking_labels(grades.values, loss)[grades.codes]
        if queries is None:
            loss.check_size(labels.size)
        codes = np.zeros(labels.size, np.intp) if queries is None else queries.codes.astype(np.intp)
        rows, order = with_whole_queries(rows, codes)
        labels = labels[order]
        return DaskProblem.build(*rows, loss, Target(labels, None, Queries(labels, codes[order])))

    def _problem(
        self, loss: Measure, X: Matrix, y: ArrayLike, qid: ArrayLike | None
    ) -> DataProblem:
        if is_collection(X):
            return self._dask_problem(loss, X, y, qid)
        y, qid = gathered(y, qid)
        X, grades = validate_data(self, X, y, y_numeric=True, **X_FORMATS)
        target = self._ranking_target(loss, grades, qid)
        block = Block(X, target.y, queries=target.queries, n_threads=self._n_threads)
        return MemoryProblem(block, loss, fit_intercept=False)

    def _fit_problem(self, problem: DataProblem, by_query: bool) -> Self:
        start = self._previous_coef(problem.n_columns)
        previous = None if start is None else Fit("", start[0])
        fit = self._fit_queries(problem, by_query, self.C, self.surrogate, previous)
        self.coef_, self.intercept_ = fit.w.reshape(1, -1), np.zeros(1)
        return self


def ranking_labels(y: ArrayLike, loss: Measure) -> Array:
    """Return checked grades, or for a measure of two classes, which rows are relevant."""
    grades = relevance(y)
    return grades if loss.graded else grades > 0
