"""Data and a loss, seen by a solver as a source of cuts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from structperf._typing import Array, Floats, Indices
from structperf.losses.base import Loss, Measure
from structperf.losses.by_query import QueryScorer
from structperf.losses.smooth.base import Objective, RowTerms
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.whitening import Preconditioner

T = TypeVar("T")


class Cut(NamedTuple):
    """A plane below the risk: R(w) ≥ offset + slope·w for every w."""

    offset: float
    slope: Floats

    def at(self, w: Floats) -> float:
        """Return the plane's height at ``w``, or 0 where it is lower, as R is not."""
        return max(self.offset + float(self.slope @ w), 0.0)


class Problem:
    """A convex risk R(w) ≥ 0, which is all that a solver sees of the data and the loss.

    Attributes
    ----------
    n_features : int
        The length of w, the intercept included.
    n_rows : float
        The n of J(w) = ½‖w‖² + C·n·R(w): the rows trained on, or their total weight.
    """

    n_features: int
    n_rows: float

    def cut(self, w: Floats, margin: float = 1.0) -> Cut:
        """Return the plane that touches R at ``w``: (margin·Δ, Xᵀg) of the most violated output."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        """Return the problem on a random share of each class's rows, or of the queries."""
        raise NotImplementedError

    @property
    def smallest_share(self) -> float:
        """The share of the data below which a sample says too little about R."""
        raise NotImplementedError


class DataProblem(Problem):
    """A measure on blocks of rows: their scores, Xᵀg, and the risks that are made of those.

    Attributes
    ----------
    n_columns : int
        The width of X. ``n_features`` is one more where J has an intercept.
    n_queries : int
        The queries that have something to order; 0 for a measure over all rows.
    target : Target
        The labels, weights and queries of all rows.
    """

    loss: Measure
    target: Target
    n_columns: int
    n_queries: int = 0
    n_dense_values: int = 0  # that BLAS multiplies in this process
    n_threads: int = 1  # that may work on the rows at once
    holds_rows: bool = False  # rather than being a view of another problem
    is_in_parts: bool = False  # whether :meth:`sum_rows` finishes one part of the rows at a time

    def _describe(self, target: Target, loss: Measure, n_columns: int, fit_intercept: bool) -> None:
        self.target, self.loss = target, loss
        self.n_columns, self.n_features = n_columns, n_columns + fit_intercept
        if target.queries is not None:
            self.n_queries, self.n_rows = len(target.queries), target.queries.rows.size
        else:
            self.n_rows = target.y.shape[0] if target.weight is None else float(target.weight.sum())

    @property
    def y(self) -> Array:
        return self.target.y

    @property
    def weight(self) -> Floats | None:
        return self.target.weight

    @property
    def class_sizes(self) -> tuple[float, float]:
        """The total weights of the positives and of the negatives."""
        return self.target.class_sizes

    @property
    def has_intercept(self) -> bool:
        return self.n_features > self.n_columns

    @property
    def n_parameters(self) -> float:
        """How many coefficients the rows have to settle."""
        return self.n_columns

    @cached_property
    def objective(self) -> Objective | None:
        """The measure's smooth form on these rows, if it has one."""
        return self.loss.smooth(self.target)

    def preconditioner(self, curvature: float) -> Preconditioner:
        """Return a rough Hessian of ½‖w‖² + curvature·Var(scores)/2."""
        raise NotImplementedError

    def map(self, function: Callable[..., T], *args: Any) -> list[T]:
        """Return ``function(block, *args)`` of each block, run where the block is."""
        raise NotImplementedError

    def total(self, function: Callable[..., Floats], *args: Any) -> Floats:
        """Return the sum of ``function(block, *args)`` over the blocks."""
        return np.sum(self.map(function, *args), axis=0)

    def scores(self, w: Floats) -> Floats:
        """Return the scores of all rows, in the order of ``y``."""
        raise NotImplementedError

    def gradient(self, g: Floats, size: int) -> Floats:
        """Return Xᵀg over all rows, followed by the intercept's Σg if ``size`` is d + 1."""
        raise NotImplementedError

    def gradient_table(self, G: Floats, size: int) -> Floats:
        """Return :meth:`gradient` of each column of ``G``, one in each row."""
        return np.array([self.gradient(g, size) for g in np.ascontiguousarray(G.T)])

    def subset(self, rows: Indices) -> DataProblem:
        """Return the problem on a copy of some rows, which are in ascending order."""
        raise NotImplementedError

    def rows_in_memory(self, rows: Indices) -> Block:
        """Return a copy of some such rows in this process, if the problem ``holds_rows``."""
        raise NotImplementedError

    def sum_rows(self, terms: RowTerms, w: Floats) -> Floats:
        """Return sums over the rows with their gradients, one ``[sum, *gradient]`` a line.

        ``terms(y, scores, weight)`` returns each sum with its derivatives by the scores.
        """
        return sum_terms(self, terms, w)

    def risk(self, objective: Objective, w: Floats) -> tuple[float, Floats]:
        """Return an objective of these rows' scores at ``w``, and its gradient by ``w``."""
        # Each sum costs a gradient, which pays only if it saves going to the rows a second time.
        if objective.terms is None or not self.is_in_parts:
            value, g = objective(self.scores(w))
            return value, self.gradient(g, w.size)
        sums = self.sum_rows(objective.terms, w)
        value, by_sums = objective.from_sums(sums[:, 0])
        return value, by_sums @ sums[:, 1:]

    def evaluate(self, w: Floats) -> float:
        """Return the measure itself on these rows, negated where lower is better."""
        if self.n_queries:
            return float(self.total(_query_total, self.loss, w)[0] / self.n_queries)
        y, scores, weight = self.y, self.scores(w), self.weight
        if weight is not None and not weight.all():
            y, scores, weight = y[weight > 0], scores[weight > 0], weight[weight > 0]
        return self.loss.evaluate(y, scores, weight)

    def cut(self, w: Floats, margin: float = 1.0) -> Cut:
        w = np.ascontiguousarray(w, dtype=np.float64)
        if w.shape != (self.n_features,):
            raise ValueError(f"w must have shape ({self.n_features},), got {w.shape}")
        if self.n_queries:
            mean = self.total(_query_cut, self.loss, w, margin) / self.n_queries
            return Cut(margin * mean[0], mean[1:])
        delta, slope = self._list_cut(w, margin)
        return Cut(margin * delta, slope)

    def _list_cut(self, w: Floats, margin: float) -> tuple[float, Floats]:
        """Return Δ and Xᵀg of a measure over all rows."""
        delta, g = ask_oracle(self.loss, self.y, self.scores(w), margin, self.weight)
        return delta, self.gradient(g, w.size)

    @cached_property
    def smallest_share(self) -> float:
        if self.n_queries:
            return min(1.0, 32 / self.n_queries)
        n_neg, n_pos = np.bincount(self.y if self.weight is None else self.y[self.weight > 0])
        return min(1.0, float(max(512 / (n_pos + n_neg), 64 / min(n_pos, n_neg))))


class MemoryProblem(DataProblem):
    """A loss on one block in memory."""

    holds_rows = True

    def __init__(
        self, block: Block, loss: Measure, fit_intercept: bool, target: Target | None = None
    ) -> None:
        self.block = block
        self.n_dense_values, self.n_threads = block.n_dense_values, block.n_threads
        self._describe(
            target or Target(block.y, block.weight, block.queries),
            loss,
            block.n_columns,
            fit_intercept,
        )

    @property
    def n_parameters(self) -> float:
        return self.block.n_parameters

    def preconditioner(self, curvature: float) -> Preconditioner:
        return self.block.preconditioner(curvature)

    def map(self, function: Callable[..., T], *args: Any) -> list[T]:
        return [function(self.block, *args)]

    def scores(self, w: Floats) -> Floats:
        return self.block.scores(w)

    def gradient(self, g: Floats, size: int) -> Floats:
        return self.block.gradient(g, size)

    def gradient_table(self, G: Floats, size: int) -> Floats:
        return self.block.gradient_table(G, size)

    @cached_property
    def is_in_parts(self) -> bool:  # type: ignore[override]
        return len(self.block.runs()) > 1

    def sum_rows(self, terms: RowTerms, w: Floats) -> Floats:
        return sum_terms(self.block, terms, w)

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        if share >= 1:
            return self
        return self.subset(sample_rows(self._strata, rng, share, bool(self.n_queries)))

    def subset(self, rows: Indices) -> MemoryProblem:
        """Return the problem on a copy of some rows; a cut-off in rows shrinks with them."""
        share = rows.size / self.y.shape[0]
        loss = self.loss if self.n_queries else self.loss.for_subsample(share)
        return type(self)(self.block.take(rows), loss, self.has_intercept, self.target.take(rows))

    def rows_in_memory(self, rows: Indices) -> Block:
        return self.block.take(rows)

    @cached_property
    def _strata(self) -> list[Indices]:
        return strata(self.target)


def sum_terms(rows: Block | DataProblem, terms: RowTerms, w: Floats) -> Floats:
    """Do what :meth:`DataProblem.sum_rows` does, on these rows."""
    lines = [
        [
            np.append(total, run.gradient(g, w.size))
            for total, g in terms(run.y, run.scores(w), run.weight)
        ]
        for run in (rows.runs() if isinstance(rows, Block) else [rows])
    ]
    return np.sum(lines, axis=0)


def strata(target: Target) -> list[Indices]:
    """Return the rows of each query, or else the weighted rows of each class."""
    if target.queries is not None:
        return list(target.queries)
    counted = True if target.weight is None else target.weight > 0
    return [np.flatnonzero(rows & counted) for rows in (target.y > 0, target.y <= 0)]


def sample_rows(
    groups: list[Indices], rng: np.random.Generator, share: float, whole_groups: bool
) -> Indices:
    """Draw a share of the groups, or of each group's rows; at least one where there is one."""

    def draw(n: int) -> Indices:
        return rng.choice(n, min(n, max(1, round(share * n))), replace=False, shuffle=False)

    if whole_groups:
        drawn = [groups[q] for q in draw(len(groups))]
    else:
        drawn = [rows[draw(rows.size)] for rows in groups]
    return np.sort(np.concatenate([np.empty(0, dtype=np.intp), *drawn]))


def ask_oracle(
    loss: Measure, y: Array, scores: Floats, margin: float, weight: Floats | None
) -> tuple[float, Floats]:
    """Call the loss's oracle, and check its answer, as it may be a plugin's."""
    assert isinstance(loss, Loss)
    extra = {} if weight is None else {"sample_weight": weight}
    delta, g = loss.most_violated(y, scores, margin=margin, **extra)
    return float(delta), _checked(loss, delta, g, scores.size)


def _checked(loss: Loss, delta: Any, g: Any, n: int) -> Floats:
    g = np.ascontiguousarray(g, dtype=np.float64)
    if g.shape != (n,):
        raise ValueError(f"the loss {loss.name} returned g of shape {g.shape} for {n} rows")
    if not (np.isfinite(delta).all() and np.isfinite(g).all()):
        raise ValueError(f"the loss {loss.name} returned NaN or infinity from its oracle")
    return g


def _query_total(block: Block, loss: Measure, w: Floats) -> Floats:
    if not (queries := block.queries):
        return np.zeros(1)
    rows, sizes = queries.rows, np.diff(queries.group_start[queries.query_start])
    scorer = QueryScorer(loss, block.y[rows], np.repeat(np.arange(sizes.size), sizes))
    return np.array([scorer(block.scores(w)[rows]).sum() * (1 if loss.greater_is_better else -1)])


def _query_cut(block: Block, loss: Loss, w: Floats, margin: float) -> Floats:
    """Return the sums of Δ and of Xᵀg over the block's queries, in one vector."""
    if not block.queries:
        return np.zeros(1 + w.size)
    delta, g = loss.most_violated_by_query(block.queries, block.scores(w), margin, block.n_threads)
    return np.append(delta.sum(), block.gradient(_checked(loss, delta, g, block.y.size), w.size))
