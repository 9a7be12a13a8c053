"""A model for each of L labels: trained for the measure, or shared where its rows are too few."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from structperf._typing import Floats, Indices
from structperf.losses.indicators import totals
from structperf.losses.joint import label_shares
from structperf.losses.smooth.log_loss import NEVER
from structperf.solvers.joint import JointProblem, OneLabel
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit, Surrogate, train
from structperf.surrogates.joint import refine, unrefined
from structperf.surrogates.refinement import Start
from structperf.surrogates.registry import checked_surrogate
from structperf.training.joint import JointTask, is_ample, joined, whole_fit
from structperf.training.shared_labels import SharedLabels, in_threads

_SHARPNESS = 3.0  # as for classes


@dataclass
class LabelsTask(JointTask):
    """Training for L labels, each of which is predicted where its score is above 0.

    A mean over the labels is a binary problem for each. Any other measure is one joint problem.
    A label that no row has, or every row, gets a constant score.
    """

    def train(
        self, rows: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
    ) -> Fit:
        problem, labels = joined(rows), _LabelSizes(rows)
        shares = label_shares(rows.loss, labels.sizes)
        if shares is None:
            recipe = checked_surrogate(problem, surrogate, settings.penalty)
            return _train_jointly(problem, labels, recipe, settings, previous)
        recipe = checked_surrogate(labels.alone(labels.varied[0]), surrogate, settings.penalty)
        return _train_apart(problem, labels, shares, recipe, settings, previous)


class _LabelSizes:
    """The sizes of the rows' labels, and the parts that their models are made of."""

    def __init__(self, rows: DataProblem) -> None:
        self.rows, self.y = rows, sparse.csc_array(rows.y)
        self.sizes = totals(self.y, rows.weight)
        counted = np.ones(self.y.shape[0]) if rows.weight is None else np.sign(rows.weight)
        counts = totals(self.y, counted)
        self.varied = np.flatnonzero((counts > 0) & (counts < counted.sum()))
        if not self.varied.size:
            raise ValueError(
                "every label of y is the same in all rows, so there is nothing to learn"
            )
        self.rarer = np.minimum(self.sizes, rows.n_rows - self.sizes)
        self.constants = np.zeros((counts.size, rows.n_features))
        self.constants[:, rows.n_columns :] = np.where(counts > 0, -NEVER, NEVER)[:, None]

    def alone(self, label: int) -> OneLabel:
        """Return the binary problem of one label."""
        measure: Any = self.rows.loss
        return OneLabel(self.rows, measure.binary, self.y[:, [label]].toarray().ravel())

    def shared(
        self, problem: JointProblem, settings: Settings, previous: Fit | None
    ) -> tuple[Start, Settings]:
        """Return the shared logistic models, and the settings with the columns that they use."""
        known = None if previous is None else previous.logistic
        guess = None if known is None else known[self.varied]
        shared = SharedLabels(self.rows, self.varied, settings)
        model, logistic = self.constants.copy(), self.constants.copy()
        model[self.varied], logistic[self.varied], objective = shared.fit(guess)
        curvatures = settings.C * 0.5 * np.maximum(self.rarer, self.rarer[self.varied].min())
        each = shared.fits.each_output(problem, curvatures)
        penalty = problem.penalty(shared.settings.penalty)
        return Start(logistic, objective, problem.as_vector(model), penalty, each), shared.settings


def _train_jointly(
    problem: JointProblem,
    labels: _LabelSizes,
    recipe: Surrogate,
    settings: Settings,
    previous: Fit | None,
) -> Fit:
    if not recipe.needs_logistic:
        return train(problem, recipe, settings, whole_fit(problem, previous))
    start, settings = labels.shared(problem, settings, previous)
    if problem.has_intercept and not is_ample(problem.rows, labels.rarer.mean(), recipe, settings):
        return unrefined(start, settings)
    return refine(problem, recipe, settings, start, _SHARPNESS, whole_fit(problem, previous))


def _train_apart(
    problem: JointProblem,
    labels: _LabelSizes,
    shares: Floats,
    recipe: Surrogate,
    settings: Settings,
    previous: Fit | None,
) -> Fit:
    rows, table, start = problem.rows, labels.constants.copy(), None

    def on_their_own() -> Indices:
        # Without an intercept there is no threshold to share.
        ample = is_ample(rows, labels.rarer[labels.varied], recipe, settings)
        return labels.varied[ample | (not rows.has_intercept)]

    if on_their_own().size < labels.varied.size or settings.penalty.max_features is not None:
        start, settings = labels.shared(problem, settings, previous)
        table = problem.as_table(start.w).copy()
    own = on_their_own()
    if start is not None and not own.size:
        return unrefined(start, settings)

    previous = whole_fit(problem, previous)
    guesses = None if previous is None else problem.as_table(previous.w)
    seeds = settings.rng.integers(2**63, size=shares.size)

    def of_label(label: int) -> tuple[Fit, Monitor]:
        C, rng = settings.C * shares.size * shares[label], np.random.default_rng(seeds[label])
        alone = replace(settings, C=C, monitor=settings.monitor.aside(), rng=rng)
        guess = None if guesses is None else Fit("", guesses[label])
        return train(labels.alone(label), recipe, alone, guess), alone.monitor

    fits, monitors = zip(*in_threads(rows, of_label, own), strict=True)
    table[own] = [fit.w for fit in fits]
    settings.monitor.record_together(monitors)
    objective = sum(fit.objective for fit in fits)
    gap = sum(fit.gap * fit.objective for fit in fits) / (objective or 1.0)
    warned = [(label, fit.warning) for label, fit in zip(own, fits, strict=True) if fit.warning]
    warning = (
        f"for {len(warned)} of the labels, such as label {warned[0][0]}, {warned[0][1]}"
        if warned
        else ""
    )
    logistic = None if start is None else start.logistic
    return Fit(
        fits[0].surrogate, problem.as_vector(table), objective, gap, warning, logistic=logistic
    )
