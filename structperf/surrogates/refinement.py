"""The surrogates that are not convex: each refines a logistic fit for the measure."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from structperf._typing import Floats
from structperf.metrics.threshold import allowed_cuts, cut_values, threshold_at
from structperf.penalties import Penalty
from structperf.solvers.lbfgs import Minimum
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.solvers.whitening import Preconditioner
from structperf.surrogates.base import Fit, Surrogate
from structperf.surrogates.cuts import has_threshold, operating_threshold, training_curve
from structperf.surrogates.logistic import (
    class_contrast,
    constant_model,
    fit_logistic,
    log_loss_gradient,
    logistic_preconditioner,
)
from structperf.surrogates.sampling import (
    Subsample,
    can_sample,
    draw_rows,
    importance,
    weighted_sample,
)
from structperf.surrogates.selection import with_chosen_features

# With this many rows for each parameter, in the sample and in the rarer class, a logistic fit to
# the sample is within about 0.15 of the log-odds of all rows, and the refinement is kept whole.
_ROWS_FOR_A_START = 200
FLAT_FEATURES = "the features hardly vary, nor do the scores; scale them or raise C"


@dataclass
class Start:
    """The logistic fit, the same at its best threshold, and what a refinement of it keeps to."""

    logistic: Floats
    objective: float
    w: Floats
    penalty: Penalty
    preconditioner: Preconditioner


def find_start(
    problem: DataProblem,
    settings: Settings,
    guess: Floats | None = None,
    preconditioner: Preconditioner | None = None,
) -> Start:
    """Fit the logistic model under the penalty, from a ``guess`` of it if there is one."""
    preconditioner = preconditioner or logistic_preconditioner(problem, settings.C)
    settings = with_chosen_features(problem, settings, preconditioner)
    rows = _rows_for_start(problem) if guess is None else problem
    fit = fit_logistic(rows, settings, preconditioner, guess)
    del rows  # which may be a copy
    return start_at(problem, settings, fit, preconditioner)


def _rows_for_start(problem: DataProblem) -> DataProblem:
    if not can_sample(problem) or (
        min(problem.class_sizes) < _ROWS_FOR_A_START * problem.n_parameters
    ):
        return problem
    constant = float(constant_model(problem)[problem.n_columns :].sum())
    drawn = draw_rows(problem, importance(log_loss_gradient(problem, constant)), _ROWS_FOR_A_START)
    sample = weighted_sample(problem, *drawn)
    return sample.problem if sample else problem


def start_at(
    problem: DataProblem, settings: Settings, fit: Minimum, preconditioner: Preconditioner
) -> Start:
    """Return the start that a logistic fit gives."""
    logistic, objective, _ = fit
    w = np.array(logistic[: problem.n_features])
    if has_threshold(problem):
        w[-1] -= operating_threshold(problem, w)
    return Start(
        logistic, objective, w, settings.penalty.around(w, problem.n_columns), preconditioner
    )


def sample_near(problem: DataProblem, start: Start, scores: Floats) -> Subsample | None:
    """Return a sample for both the log-loss and the smooth Δ, given the scores of the start."""
    if problem.objective is None or not can_sample(problem):
        return None
    inclusion, d = importance(problem.objective(scores)[1]), problem.n_columns
    cut = start.logistic[d:].sum() - start.w[d:].sum()
    np.maximum(inclusion, importance(log_loss_gradient(problem, scores + cut)), out=inclusion)
    rows, inclusion = draw_rows(problem, inclusion)
    sample = weighted_sample(problem, rows, inclusion)
    return sample if sample and sample.problem.objective is not None else None


@dataclass
class Refinement:
    """A start, and what became of it."""

    start: Start
    fit: Fit
    stretch: float  # how many times further apart than the start it scores the classes

    @property
    def rescaled(self) -> Floats:
        """The refinement on the scale of the start."""
        return self.fit.w / self.stretch

    @property
    def move(self) -> Floats:
        """The way from the start to the rescaled refinement."""
        return self.rescaled - self.start.w

    def finished(self, w: Floats) -> Fit:
        """Return the fit with the vector that is kept."""
        fit = replace(self.fit, w=w)
        if self.start.preconditioner.is_flat:
            fit.warning = FLAT_FEATURES
        return fit


class Refiner(Surrogate):
    """A surrogate that is minimised around the logistic fit. A subclass defines :meth:`descend`.

    The start is returned instead if its training score is the better.
    """

    has_start = True

    def descend(
        self, problem: DataProblem, settings: Settings, start: Start, previous: Fit | None
    ) -> Fit:
        """Minimise the surrogate under ``start.penalty``."""
        raise NotImplementedError

    def refine(
        self, problem: DataProblem, settings: Settings, start: Start, previous: Fit | None = None
    ) -> Refinement:
        """Descend, and measure how far that stretched the scores."""
        if previous and previous.minimiser is not None:
            previous = replace(previous, w=previous.minimiser)
        fit = self.descend(problem, settings, start, previous)
        fit.logistic, fit.minimiser = start.logistic, fit.w
        contrast = class_contrast(problem)
        before, after = float(contrast @ start.w), float(contrast @ fit.w)
        return Refinement(start, fit, after / before if before > 0 and after > 0 else 1.0)

    def fit(self, problem: DataProblem, settings: Settings, previous: Fit | None = None) -> Fit:
        start = find_start(problem, settings, previous.logistic if previous else None)
        found = self.refine(problem, settings, start, previous)
        # Whichever model is kept, its scale is the same, so that scores compare from fold to fold.
        return found.finished(first_as_good(problem, [found.fit.w], start.w * found.stretch))


def first_as_good(
    problem: DataProblem,
    candidates: list[Floats],
    start: Floats,
    offset: float = 0.0,
    trust_offset: bool = False,
) -> Floats:
    """Return the first candidate whose training score is not below the start's, or else that.

    Its intercept moves by as much of ``offset`` as keeps that so, or with ``trust_offset`` by all
    of it, provided that some threshold would have done.
    """
    floor = problem.evaluate(start) - 1e-12
    for w in candidates:
        if has_threshold(problem):
            w = np.append(w[:-1], w[-1] + offset)
        if problem.evaluate(w) >= floor:
            return w
        if has_threshold(problem) and (shift := _nearest_cut(problem, w, floor)) is not None:
            return w if offset and trust_offset else np.append(w[:-1], w[-1] - shift)
    return start


def _nearest_cut(problem: DataProblem, w: Floats, floor: float) -> float | None:
    """Return the threshold nearest to 0 at which the training score reaches ``floor``."""
    curve = training_curve(problem, w)
    score = curve.score
    cuts = np.flatnonzero(cut_values(problem.loss, curve, allowed_cuts(curve)) >= floor)
    if not cuts.size:
        return None
    cut = int(cuts[np.argmin(np.abs(cuts - np.count_nonzero(score > 0)))])
    above, below = np.r_[np.inf, score, -np.inf][cut : cut + 2]
    if not np.isfinite(above - below):
        return threshold_at(score, cut)
    # A twentieth of the gap clear of either row, so that rounding moves neither across.
    return float(np.clip(0, 0.95 * below + 0.05 * above, 0.05 * below + 0.95 * above))
