"""The interface of a ranker, and the structural SVM for ranking within queries."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length

from structperf._lazy import gathered, is_collection
from structperf._typing import Floats, Matrix
from structperf.estimators.base import (
    Estimator,
    coefficients,
    intercepts,
)
from structperf.estimators.classifier import SAMPLING
from structperf.estimators.linear import block, read_chunk, read_collections, read_matrix
from structperf.estimators.outcome import (
    Outcome,
    class_column,
    ranking,
    ranking_labels,
    read_grades,
    without_columns,
)
from structperf.estimators.trainer import Trainer, can_stream
from structperf.losses.base import Measure
from structperf.metrics.inputs import as_column
from structperf.metrics.scoring import score
from structperf.model.columns import Columns
from structperf.model.schema import Schema
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, MemoryProblem
from structperf.solvers.search import Solver
from structperf.streaming.feeds import QueryFeed
from structperf.surrogates import Fit, Surrogate


class Ranker(Estimator):
    """A scorer of rows within queries."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"qid": True} | SAMPLING
    __metadata_request__score: ClassVar[dict[str, bool]] = {"qid": True}
    by_query_: bool

    def predict(self, X: Matrix) -> Floats:
        """Return one score a row; within a query, higher is better."""
        return self._applied(X, np.ravel, ())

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
        return score(self.loss_, labels, scores, qid=qid, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _trainer(self) -> Trainer:
        trainer = Trainer(self)
        if trainer.loss.kind != "scores":
            name = trainer.loss.name
            raise ValueError(f"{name} scores labels, not an order; use StructSVC for it")
        return trainer


class StructRanker(Ranker):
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

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {"qid": True}
    coef_, intercept_ = property(coefficients), property(intercepts)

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
        columns = None
        if is_collection(X):
            schema, outcome, problem = self._dask_problem(trainer.loss, X, y, qid, groups, time)
        else:
            schema, X = read_matrix(X)
            outcome = read_grades(self, trainer.loss, y, qid).with_sampling(groups, time)
            check_consistent_length(X, outcome.target.y)
            outcome = outcome.with_evidence(columns := Columns(schema, X.shape[0], {}, X))
            target = outcome.target
            rows = Block(X, target.y, queries=target.queries, n_threads=trainer.n_threads)
            problem = MemoryProblem(rows, trainer.loss, False, target)
        warm = trainer.warm_model(len(schema))
        previous = None if warm is None else Fit("", warm.terms[0].coef[0])
        fit, facts = trainer.train(problem, trainer.penalty(schema), previous)
        model = outcome.profiled(outcome.model(self, schema, block(schema, fit.w), 0.0), columns)
        return self._keep(model, **facts, n_queries_=problem.n_queries, by_query_=qid is not None)

    @available_if(can_stream)
    def partial_fit(self, X: Matrix, y: ArrayLike, qid: ArrayLike | None = None) -> Self:
        """Learn from one more chunk of a stream, in constant memory; needs ``solver="pegasos"``.

        The query of a chunk's last row may go on in the next chunk, so it waits for that one; any
        other query must be whole. Without ``qid`` each chunk is a list, or if it has only one
        grade, the beginning of one.
        """
        trainer, before = self._trainer(), getattr(self, "model_", None)
        schema, X = read_chunk(X, before and before.schema)
        if before and self.by_query_ and qid is None:
            raise ValueError("partial_fit needs qid, as this ranker was trained on queries")
        check_consistent_length(X, grades := ranking_labels(class_column(self, y), trainer.loss))
        ids = None if qid is None else as_column("qid", qid, grades.size)
        stream = trainer.stream(QueryFeed, trainer.loss, schema, X)
        assert isinstance(stream.feed, QueryFeed)
        facts = trainer.learn(stream, stream.feed.add(X, grades, ids), schema)
        outcome = Outcome(stream.loss, None, None, "ranking")
        model = outcome.model(self, schema, block(schema, stream.model[:-1]), 0.0)
        queries = {"n_queries_": stream.feed.n_queries, "by_query_": qid is not None}
        return self._keep(model, **facts, **queries)

    def _dask_problem(
        self, loss: Measure, X: Any, y: Any, qid: Any, groups: Any, time: Any
    ) -> tuple[Schema, Outcome, DataProblem]:
        from structperf.distributed.problem import DaskProblem
        from structperf.distributed.training import with_whole_queries

        given = {"qid": qid, "groups": groups, "time": time}
        schema, rows, coded, (queries, *sampling) = read_collections(self, X, y, **given)
        grades = ranking_labels(coded.values, loss)[coded.codes]
        if queries is None:
            loss.check_size(grades.size)
        codes = np.zeros(grades.size, np.intp) if queries is None else queries.codes.astype(np.intp)
        rows, order = with_whole_queries(rows, codes)
        outcome = ranking(loss, grades[order], codes[order])
        outcome = outcome.with_sampling(*(c and c.expanded()[order] for c in sampling))
        outcome = outcome.with_evidence(None)
        return schema, outcome, DaskProblem.build(*rows, loss, outcome.target)
