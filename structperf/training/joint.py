"""What training for K classes and for L labels shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf._typing import Floats, Indices
from structperf.decisions.folds import Split, make_folds
from structperf.losses.base import Measure
from structperf.losses.joint import of_table
from structperf.solvers.joint import JointProblem
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit, Surrogate
from structperf.surrogates.shrinkage import n_fitted
from structperf.training.base import Coefficients, Task, check_outputs

_FOLDS = 3  # more place the thresholds and offsets no better


@dataclass
class JointTask(Task):
    """Training with one row of coefficients for each output. A fit's ``w`` holds them all.

    A fit's ``logistic`` has one row for each output, and may be all that a previous fit gives.
    """

    def trains_intercept(self, loss: Measure) -> bool:
        return self.fit_intercept  # the outputs are compared, so an order depends on it too

    def model(self, rows: DataProblem, fit: Fit) -> Coefficients:
        table, d = joined(rows).as_table(fit.w), rows.n_columns
        return Coefficients(table[:, :d].copy(), table[:, d:].sum(axis=1))

    def warm_start(self, rows: DataProblem, model: Coefficients) -> Fit:
        problem, table = joined(rows), np.column_stack([model.coef, model.intercept])
        check_outputs(model, problem.n_outputs)
        return Fit("", problem.as_vector(table), logistic=table)

    def evaluate(self, rows: DataProblem, fit: Fit, held_out: DataProblem) -> float:
        return joined(held_out).evaluate(fit.w)


def joined(rows: DataProblem) -> JointProblem:
    """Return the problem of all the outputs of the rows' target."""
    return JointProblem(rows, of_table(rows.loss, rows.target))


def whole_fit(problem: JointProblem, previous: Fit | None) -> Fit | None:
    """Return a previous fit if it has a vector for the problem."""
    return previous if previous and previous.w.size == problem.n_features else None


def is_ample(rows: DataProblem, size: Any, recipe: Surrogate, settings: Settings) -> Any:
    """Say whether the recipe trusts so many rows of a class or label to train for the measure."""
    return size >= recipe.ample_rows * n_fitted(rows, settings.penalty)


def inner_folds(rows: DataProblem) -> list[Split]:
    """Return the splits that place thresholds and offsets; none if the rows are too few."""
    projection = rows.scores(np.random.default_rng(0).standard_normal(rows.n_columns))
    folds = make_folds(_FOLDS, rows.target, scores=projection)
    return folds if all(train.size > 1 and test.size for train, test in folds) else []


def part_of(rows: DataProblem, kept: Indices, settings: Settings) -> tuple[DataProblem, Settings]:
    """Return some rows, and settings under which their scores spread as all the rows' do."""
    part = rows.subset(kept)
    return part, replace(settings, C=settings.C * rows.n_rows / part.n_rows)


def moved(problem: JointProblem, w: Floats, offsets: Floats) -> Floats:
    """Return a joint vector with ``offsets`` added to its intercepts."""
    return np.append(w[: problem.n_columns], w[problem.n_columns :] + offsets)
