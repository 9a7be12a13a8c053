"""One joint model for K classes: a softmax fit that is refined for the measure, or the hinge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.decisions.classes import best_temperature, class_offsets
from structperf.decisions.folds import Split
from structperf.losses.joint import class_sizes
from structperf.losses.smooth.classes import SoftMatrix
from structperf.losses.smooth.log_loss import SoftmaxLoss
from structperf.solvers.joint import score_table
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit, train
from structperf.surrogates.joint import LogisticFits, refine, unrefined, with_shared_columns
from structperf.surrogates.registry import checked_surrogate
from structperf.surrogates.shrinkage import n_fitted
from structperf.training.joint import (
    JointTask,
    inner_folds,
    is_ample,
    joined,
    moved,
    part_of,
    whole_fit,
)

_START_TOL = 0.1  # times tol; with more, the start stops before it has fitted the rare classes
# The start weighs a class by this power of what its errors cost. Less lets the refinement give up
# a rare class; more spends the model on it.
_POWER = 0.75
# The softmax of log-odds is too soft a stand-in for their argmax: it pays for shares that change no
# decision. Test scores are flat from 2 to 5 times sharper.
_SHARPNESS = 3.0
# The share of the refinement that is kept while a class has few rows for each feature, as part of
# it then fits noise. Test scores are flat from 0.3 to 0.6.
_KEPT = 0.5
# The most by which the start's log-odds are taken to be too large. A few held-out rows may say that
# they mean nothing, and the offsets would then predict one class for all.
_MAX_TEMPERATURE = 2.0


@dataclass
class ClassesTask(JointTask):
    """Training for K classes, of which the one with the highest score is predicted."""

    def train(
        self, rows: DataProblem, surrogate: Any, settings: Settings, previous: Fit | None = None
    ) -> Fit:
        if settings.penalty.signs is not None:
            raise ValueError(
                "monotonic_cst is for two classes, or for labels: among K classes no feature can "
                "raise every class. Leave it out, or pass y == label for one against the rest"
            )
        problem = joined(rows)
        recipe = checked_surrogate(problem, surrogate, settings.penalty)
        if not recipe.needs_logistic:
            return train(problem, recipe, settings, whole_fit(problem, previous))

        assert isinstance(problem.objective, SoftMatrix)
        fits = LogisticFits(rows, _START_TOL * settings.tol)
        units = 1.0 if rows.target.units is None else rows.target.units
        class_weight = (problem.objective.error_costs * units) ** _POWER
        loss = SoftmaxLoss(rows.target, class_weight)
        settings = with_shared_columns(
            settings, rows.n_columns, lambda chosen: fits.gains(problem, loss, chosen)
        )
        start = fits.fit(problem, loss, settings, previous.logistic if previous else None)
        # With so few rows the start fits them all, so they cannot say where it errs.
        n_coefficients = problem.n_outputs * n_fitted(rows, settings.penalty)
        is_wide = recipe.ample_rows > 0 and rows.target.evidence.sum() < n_coefficients
        if rows.has_intercept:
            target, scores = rows.target, problem.scores(start.w)
            if is_wide and (folds := inner_folds(rows)):
                for fold in folds:
                    scores[fold[1]] = _held_out_scores(rows, fold, fits, class_weight, settings)
                tested = np.sort(np.concatenate([test for _, test in folds]))
                target, scores = target.take(tested), scores[tested]
            temperature = min(best_temperature(target, scores), _MAX_TEMPERATURE)
            offsets = class_offsets(rows.loss, target, scores, temperature)
            start = replace(start, w=moved(problem, start.w, offsets))
        if is_wide or not recipe.has_start:
            return unrefined(start, settings)
        rough = replace(settings, tol=10 * settings.tol)
        fit = refine(problem, recipe, rough, start, _SHARPNESS, whole_fit(problem, previous))
        sizes = class_sizes(rows.target)
        if is_ample(rows, sizes[sizes > 0].min(), recipe, settings):
            return fit
        between = start.penalty.project(start.w + _KEPT * (fit.w - start.w))
        return replace(
            fit, w=between if problem.evaluate(between) >= problem.evaluate(start.w) else fit.w
        )


def _held_out_scores(
    rows: DataProblem, fold: Split, fits: LogisticFits, class_weight: Floats, settings: Settings
) -> Floats:
    """Score some rows by a start that has not seen them."""
    kept, settings = part_of(rows, fold[0], settings)
    start = fits.fit(joined(kept), SoftmaxLoss(kept.target, class_weight), settings)
    return score_table(rows.subset(fold[1]), start.logistic)
