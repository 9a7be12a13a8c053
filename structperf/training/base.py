"""From rows and a measure to a model that decides: the steps that differ by kind of target."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from structperf._typing import Floats
from structperf.losses.base import Measure
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit, train
from structperf.surrogates.cuts import operating_threshold


class Coefficients(NamedTuple):
    """Coefficients of shape (outputs, columns), with an intercept for each output.

    For two classes there is one output, which is high for the positives.
    """

    coef: Floats
    intercept: Floats
    threshold: float | None = None  # for money: the priority above which a row is flagged


@dataclass
class Task:
    """Training for two classes. A subclass serves another kind of target.

    A task holds no rows, so the same one serves every fold of a cross-validation.
    """

    fit_intercept: bool = True

    def trains_intercept(self, loss: Measure) -> bool:
        """Say whether the intercept is part of the descent; an order is the same at any."""
        return self.fit_intercept and loss.kind == "labels"

    def train(
        self, rows: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
    ) -> Fit:
        """Train on the rows. The penalty in ``settings`` is that of one output's coefficients."""
        return train(rows, surrogate, settings, previous)

    def model(self, rows: DataProblem, fit: Fit) -> Coefficients:
        """Return the model of a fit on these rows, with its cut in place."""
        w, d = fit.w, rows.n_columns
        if w.size > d:
            return Coefficients(w[None, :d], w[d:])
        cut = operating_threshold(rows, w) if self.fit_intercept else 0.0
        return Coefficients(w[None], np.array([-cut]))

    def warm_start(self, rows: DataProblem, model: Coefficients) -> Fit:
        """Return the fit to start from, given an earlier model of the same shape."""
        check_outputs(model, 1)
        return Fit("", np.append(model.coef, model.intercept)[: rows.n_features])

    def evaluate(self, rows: DataProblem, fit: Fit, held_out: DataProblem) -> float:
        """Return the measure of a fit on ``rows`` on other rows, negated where lower is better."""
        return held_out.evaluate(fit.w)


def check_outputs(model: Coefficients, n_outputs: int) -> None:
    """Refuse to start from a model of other classes or labels."""
    if len(model.coef) != n_outputs:
        raise ValueError(
            "warm_start needs the same classes or labels as before: the model has "
            f"{len(model.coef)} rows of coefficients, but y needs {n_outputs}"
        )
