"""One joint model for K classes: a softmax fit that is refined for the measure, or the hinge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from structperf.decisions.classes import class_offsets
from structperf.losses.joint import class_sizes
from structperf.losses.smooth.classes import SoftMatrix
from structperf.losses.smooth.log_loss import SoftmaxLoss
from structperf.solvers.joint import JointProblem
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates import Fit, train
from structperf.surrogates.joint import LogisticFits, refine, unrefined, with_shared_columns
from structperf.surrogates.registry import checked_surrogate
from structperf.training.joint import JointTask, is_ample, joined, moved, whole_fit

_TOL = 1e-4  # of the start, which the refinement leaves anyway
# The start weighs a class by this power of what its errors cost. Less lets the refinement give up
# a rare class; more spends the model on it.
_POWER = 0.75
# The softmax of log-odds is too soft a stand-in for their argmax: it pays for shares that change no
# decision. Test scores are flat from 2 to 5 times sharper.
_SHARPNESS = 3.0
# The share of the refinement that is kept while a class has few rows for each feature, as part of
# it then fits noise. Test scores are flat from 0.3 to 0.6.
_KEPT = 0.5


@dataclass
class Classes(JointTask):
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

        fits, loss = LogisticFits(rows, _TOL), _softmax_loss(problem)
        settings = with_shared_columns(
            settings, rows.n_columns, lambda chosen: fits.gains(problem, loss, chosen)
        )
        start = fits.fit(problem, loss, settings, previous.logistic if previous else None)
        if rows.has_intercept:
            offsets = class_offsets(rows.loss, rows.target, problem.scores(start.w))
            start = replace(start, w=moved(problem, start.w, offsets))
        if not recipe.has_start:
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


def _softmax_loss(problem: JointProblem) -> SoftmaxLoss:
    assert isinstance(problem.objective, SoftMatrix)
    return SoftmaxLoss(problem.target, problem.objective.error_costs**_POWER)
