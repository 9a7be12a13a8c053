"""Problems with a score for each of K classes or L labels, on the rows of another problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices
from structperf.losses.base import Measure
from structperf.losses.indicators import totals
from structperf.losses.joint import OfTable
from structperf.losses.target import Target
from structperf.penalties import Penalty
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem, Problem, sample_rows, strata
from structperf.solvers.whitening import Preconditioner


class JointProblem(DataProblem):
    """All outputs in one vector: their coefficients column by column, then their intercepts.

    Scores and their gradients are (rows, outputs) tables. ``target`` may hold only some labels.
    """

    loss: OfTable

    def __init__(self, rows: DataProblem, loss: OfTable, target: Target | None = None) -> None:
        self.rows, self.loss, self.target = rows, loss, target or rows.target
        self.n_outputs = self.y.shape[1] if self.y.ndim == 2 else self.target.n_classes
        self.n_columns = self.n_outputs * rows.n_columns
        self.n_features = self.n_outputs * rows.n_features
        self.n_rows = rows.n_rows * loss.cells_per_row(self.y)

    @property
    def n_parameters(self) -> float:
        return self.n_outputs * self.rows.n_parameters

    def as_table(self, w: Array) -> Array:
        """Return a view of a vector with a row for each output, which ends in any intercept."""
        return w.reshape(-1, self.n_outputs).T

    def as_vector(self, table: Floats) -> Floats:
        """Undo :meth:`as_table`. Intercepts are dropped if the problem has none."""
        return table.T[: self.rows.n_features].ravel()

    def penalty(self, of_one: Penalty) -> Penalty:
        """Return the penalty of one output's coefficients as that of all the outputs'."""
        signs, used = (
            None if part is None else np.repeat(part, self.n_outputs)
            for part in (of_one.signs, of_one.used)
        )
        return of_one.replace(signs=signs, used=used, n_columns=self.n_columns)

    def scores(self, w: Floats) -> Floats:
        return score_table(self.rows, self.as_table(w))

    def gradient(self, g: Floats, size: int) -> Floats:
        return self.as_vector(self.rows.gradient_table(g, self.rows.n_features))

    def preconditioner(self, curvature: float) -> Preconditioner:
        return EachOutput([self.rows.preconditioner(curvature)] * self.n_outputs, self)

    def _list_cut(self, w: Floats, margin: float) -> tuple[float, Floats]:
        delta, g = self.loss.most_violated(self.y, self.scores(w), margin, self.weight)
        return delta, self.gradient(g, w.size)

    def subset(self, rows: Indices) -> JointProblem:
        return JointProblem(self.rows.subset(rows), self.loss, self.target.take(rows))

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        return self if share >= 1 else self.subset(sample_rows(self._strata, rng, share, False))

    @cached_property
    def smallest_share(self) -> float:
        sizes = [rows.size for rows in self._strata if rows.size]
        # As for two classes, but a rare class of many need only be present.
        return min(1.0, max(512 / sum(sizes), 128 / len(sizes) / min(sizes)))

    @cached_property
    def _strata(self) -> list[Indices]:
        """The rows of each class, or those with some label and those without."""
        if self.y.ndim == 2:
            return strata(replace(self.target, y=totals(self.y, None, by_row=True)))
        counted = True if self.weight is None else self.weight > 0
        return [np.flatnonzero((self.y == k) & counted) for k in range(self.n_outputs)]


class OneLabel(DataProblem):
    """A binary measure of one label, on rows whose own target holds them all."""

    def __init__(self, rows: DataProblem, loss: Measure, y: Bools) -> None:
        self.rows = rows
        target = replace(rows.target, y=y, units=None)
        self._describe(target, loss, rows.n_columns, rows.has_intercept)

    @property
    def n_parameters(self) -> float:
        return self.rows.n_parameters

    def preconditioner(self, curvature: float) -> Preconditioner:
        return self.rows.preconditioner(curvature)

    def scores(self, w: Floats) -> Floats:
        return self.rows.scores(w)

    def gradient(self, g: Floats, size: int) -> Floats:
        return self.rows.gradient(g, size)

    def subset(self, rows: Indices) -> OneLabel:
        return OneLabel(self.rows.subset(rows), self.loss, self.y[rows])

    def sample(self, rng: np.random.Generator, share: float) -> Problem:
        if share >= 1:
            return self
        return self.subset(sample_rows(strata(self.target), rng, share, False))


class EachOutput(Preconditioner):
    """A preconditioner for each output, and no curvature between them.

    Adding one vector to every class's coefficients changes no decision, so steps leave that out.
    """

    def __init__(self, each: Sequence[Preconditioner], problem: JointProblem) -> None:
        self.each, self.problem = each, problem
        self.is_flat = all(one.is_flat for one in each)
        self._sharing: dict[Preconditioner, list[int]] = {}
        for output, one in enumerate(each):
            self._sharing.setdefault(one, []).append(output)

    def solve(self, gradient: Floats, free: Bools | None) -> Floats:
        problem = self.problem
        slopes = problem.as_table(gradient)
        if free is not None:
            parts = zip(self.each, slopes, problem.as_table(free), strict=True)
            return problem.as_vector(np.array([one.solve(g, own) for one, g, own in parts]))
        if problem.y.ndim == 2:
            return problem.as_vector(self._steps(slopes))
        steps = self._steps(slopes - slopes.mean(axis=0))
        return problem.as_vector(steps - steps.mean(axis=0))

    def _steps(self, slopes: Floats) -> Floats:
        if len(self._sharing) == 1:
            return self.each[0].solve_table(slopes)
        steps = np.empty_like(slopes)
        for one, outputs in self._sharing.items():
            steps[outputs] = one.solve_table(slopes[outputs])
        return steps


def score_table(rows: DataProblem, W: Floats) -> Floats:
    """Return the (rows, outputs) scores, given one output's vector in each row of ``W``."""
    parts = rows.map(_score_table, W)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _score_table(block: Block, W: Floats) -> Floats:
    return block.score_table(W)
