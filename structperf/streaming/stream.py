"""One pass over a stream in constant memory: what ``partial_fit`` keeps between calls."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from structperf._typing import Floats
from structperf.losses.base import Loss
from structperf.losses.table import ConfusionMeasure
from structperf.solvers.block import Block
from structperf.solvers.one_slack import one_slack
from structperf.solvers.pegasos import Descent
from structperf.solvers.problem import MemoryProblem, Problem
from structperf.solvers.search import Settings
from structperf.solvers.views import Tilted
from structperf.streaming.feeds import ClassFeed, QueryFeed
from structperf.surrogates import train
from structperf.surrogates.evaluation import merit, operating_threshold
from structperf.surrogates.logistic import fit_logistic, logistic_coordinates
from structperf.surrogates.smooth import has_smooth_form

_GROWTH = 1.2  # of a class, at which the sample is fitted again
_LONGEST_WAIT = 1 << 20  # rows between two such fits
_HISTORY = 1000
# Up to this many rows of the rarer class, a pass has too few steps to get far from its start.
_SHORT_STREAM = 4096
_CALLS_FOR_A_START = 200
_ROWS_FOR_A_THRESHOLD = 32  # of each class, before a fitted model's threshold is replaced


class Stream:
    """A model that follows a stream.

    The hinge takes one Pegasos step a batch, from a rough solution on the feed's sample. The ramp
    does too, around a logistic fit to that sample. The smooth surrogate is minimised on the sample
    alone. A stream that goes on from a fitted model, ``start``, has none of that model's rows to
    fit again: it takes hinge steps from it, or else ramp steps around it.

    Attributes
    ----------
    model : ndarray
        The coefficients and the intercept, which are 0 until there is something to learn from.
    """

    def __init__(
        self,
        feed: ClassFeed | QueryFeed,
        loss: Loss,
        surrogate: str,
        n_columns: int,
        fit_intercept: bool,
        start: Floats | None = None,
    ) -> None:
        self.feed, self.loss, self.asked = feed, loss, surrogate
        self.n_columns, self.fit_intercept = n_columns, fit_intercept
        self.model = np.zeros(n_columns + 1) if start is None else start.copy()
        self.continued = start is not None
        self.surrogate = self._choose_surrogate()
        self.n_iter, self.objective = 0, math.nan
        self.history: deque[dict[str, Any]] = deque(maxlen=_HISTORY)

        self._centre = self.model[: n_columns + (fit_intercept and loss.kind == "labels")].copy()
        self._descent = Descent(self._centre * (self.surrogate == "hinge"))
        self._fitted_at = (0,) * len(feed.counts)
        self._published_at, self._seconds = 0, 0.0

    @property
    def takes_steps(self) -> bool:
        return self.surrogate != "smooth"

    def learn(self, batches: Iterable[Block], settings: Settings) -> None:
        """Step on the batches of one chunk, and bring the model up to date if that is due."""
        started = time.perf_counter()
        waiting = []
        for batch in batches:
            if self.surrogate == "ramp" and not (self.continued or any(self._fitted_at)):
                waiting.append(batch)  # the ramp needs its centre first
            else:
                self._step(batch, settings.C)
        if refit := self._refit_is_due():
            self._refit(settings)
        for batch in waiting:
            self._step(batch, settings.C)
        # Placing a threshold costs as much as many steps, so a long stream does it less often.
        stepped = self._descent.n_steps > self._published_at * (1 + 1 / 64)
        if stepped or (refit and self.takes_steps):
            self._publish()
        self._seconds += time.perf_counter() - started
        if stepped or refit:
            entry = {"stage": self.surrogate, "n_iter": self.n_iter, "time": self._seconds}
            self.history.append(
                {**entry, "objective": self.objective, "bound": math.nan, "gap": math.nan}
            )

    def _choose_surrogate(self) -> str:
        if self.asked in ("hinge", "ramp"):
            return self.asked
        by_query = isinstance(self.feed, QueryFeed)
        probe = self._problem(Block(np.zeros((2, 1)), np.array([False, True])))
        smooth = not by_query and has_smooth_form(probe) and self._scores_weighted_rows
        if self.asked == "smooth" and not smooth:
            raise ValueError(
                f"{self.loss.name}{' by query' * by_query} has no smooth form; "
                "use surrogate='ramp' or 'auto'"
            )
        return "smooth" if smooth and not self.continued else "ramp"

    @property
    def _scores_weighted_rows(self) -> bool:
        return self.loss.supports_weights or type(self.loss).score is not Loss.score

    def _problem(self, block: Block, loss: Loss | None = None) -> MemoryProblem:
        return MemoryProblem(
            block, loss or self.loss, self.fit_intercept and self.loss.kind == "labels"
        )

    def _for_the_oracle(self, rows: Block) -> MemoryProblem:
        """Return the problem on some of the stream's rows, which stands in for that on all."""
        if rows.queries is not None:
            return self._problem(rows)
        if not self.loss.supports_weights:  # thinned rows must then do without theirs
            rows = Block(rows.X, rows.y)
        return self._problem(rows, self.loss.for_subsample(rows.y.size / sum(self.feed.counts)))

    def _step(self, batch: Block, C: float) -> None:
        scale, descent = C * self.feed.total_weight, self._descent
        problem: Problem = self._for_the_oracle(batch)
        if self.surrogate == "ramp":
            favoured = problem.cut(self._centre + descent.w, margin=0.0)
            problem = Tilted(problem, self._centre, favoured.slope)
        w = descent.w
        cut = problem.cut(w)
        descent.step(cut, scale)
        if not np.isfinite(descent.average).all():
            raise ValueError("the solver reached NaN or infinite weights; scale the features")
        self.objective = float(w @ w / 2 + scale * max(float(cut.offset + cut.slope @ w), 0))
        self.n_iter += 1

    def _refit_is_due(self) -> bool:
        counts = self.feed.counts
        grown = any(now > _GROWTH * then for now, then in zip(counts, self._fitted_at, strict=True))
        return min(counts) > 0 and (grown or sum(counts) >= sum(self._fitted_at) + _LONGEST_WAIT)

    def _refit(self, settings: Settings) -> None:
        sample = self.feed.sample()
        problem = self._problem(sample)
        if self.surrogate == "smooth":
            fit = train(problem, self.asked, settings)
            self.objective = float(fit.objective)
            self.n_iter += settings.monitor.n_iter
            self._set_model(problem, fit.w)
            assert isinstance(self.feed, ClassFeed)
            self.feed.focus(sample, self.model[:-1])
        elif self.surrogate == "ramp" and not self.continued:
            coordinates = logistic_coordinates(problem, settings.C)
            logistic = fit_logistic(problem, settings.C, coordinates, settings.monitor)
            self._centre = np.array(logistic[: problem.n_features])
            if isinstance(self.loss, ConfusionMeasure) and problem.n_features > self.n_columns:
                self._centre[-1] -= operating_threshold(problem, self._centre)
        elif not self.continued and min(self._fitted_at) < _SHORT_STREAM:
            self._restart(sample, settings)
        self._fitted_at = self.feed.counts

    def _restart(self, sample: Block, settings: Settings) -> None:
        """Begin the descent anew, from near the hinge's minimum on the sample."""
        problem = self._for_the_oracle(sample)
        monitor = settings.monitor.aside(most=_CALLS_FOR_A_START)
        C = settings.C * self.feed.total_weight / problem.n_rows
        rough = replace(settings, solver=one_slack, C=C, tol=0.01, monitor=monitor)
        search = rough.solve(problem, self._descent.average)
        self._descent, self.objective = Descent(search.best_w), search.best_objective
        self.n_iter += monitor.n_iter

    def _publish(self) -> None:
        problem, w = self._problem(self.feed.sample()), self._descent.average
        if self.surrogate == "ramp":
            w = self._centre + w
            comparable = problem.weight is None or self._scores_weighted_rows
            if comparable and merit(problem, w) < merit(problem, self._centre):
                w = self._centre
        self._set_model(problem, w)
        self._published_at = self._descent.n_steps

    def _set_model(self, sample: MemoryProblem, w: Floats) -> None:
        if w.size > self.n_columns:
            self.model = w.copy()
        elif not self.fit_intercept:
            self.model = np.append(w, 0.0)
        elif self.continued and min(self.feed.counts) < _ROWS_FOR_A_THRESHOLD:
            self.model = np.append(w, self.model[-1])
        else:
            self.model = np.append(w, -operating_threshold(sample, w))
