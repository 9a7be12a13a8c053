"""One pass over a stream in constant memory: what ``partial_fit`` keeps between calls."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from structperf._typing import Floats, Matrix
from structperf.losses.base import Measure
from structperf.losses.queries import Queries
from structperf.penalties import RIDGE, Penalty
from structperf.solvers.block import Block
from structperf.solvers.one_slack import one_slack
from structperf.solvers.pegasos import Descent
from structperf.solvers.problem import Cut, MemoryProblem
from structperf.solvers.search import Settings
from structperf.streaming.feeds import ClassFeed, QueryFeed
from structperf.surrogates import Surrogate, train
from structperf.surrogates.cuts import operating_threshold
from structperf.surrogates.ramp import Ramp
from structperf.surrogates.refinement import find_start
from structperf.surrogates.registry import get_surrogate

# The sample is fitted again when a class has grown by this factor, so that all the fits together
# cost about six of the last, and at least this often, so that the model follows a drift.
_GROWTH, _LONGEST_WAIT = 1.2, 1 << 20
_HISTORY = 1000  # entries, which keeps the memory constant
# Up to this many rows of the rarer class, a pass has too few steps to get far from its start.
_SHORT_STREAM = 4096
_CALLS_FOR_A_START = 200  # a start need only be rough
_ROWS_FOR_A_THRESHOLD = 32  # of each class; fewer place it worse than the fitted model did
# A cell this many times the size of a usual row would decide the model alone.
_WILDEST_CELL = 1e6
# Slopes of honest batches stay within this many times their root mean square. A steeper one is cut
# down to it, as it would shorten every later step.
_STEEPEST_BATCH = 30.0


class Stream:
    """A model that follows a stream.

    A surrogate that takes steps gets one Pegasos step a batch: the hinge from a rough solution on
    the feed's sample, the ramp around a logistic fit to it. Any other is minimised on that sample
    alone. A stream that goes on from a fitted model, ``start``, has none of that model's rows to
    fit again, so it must take steps: the ramp's, if the surrogate has none of its own.

    Attributes
    ----------
    model : ndarray
        The coefficients and the intercept, which are 0 until there is something to learn from.
    """

    _usual_size = 0.0  # of a row's largest value

    def __init__(
        self,
        feed: ClassFeed | QueryFeed,
        loss: Measure,
        surrogate: str | Surrogate,
        n_columns: int,
        fit_intercept: bool,
        start: Floats | None = None,
    ) -> None:
        self.feed, self.loss, self.asked = feed, loss, surrogate
        self.n_columns, self.fit_intercept = n_columns, fit_intercept
        self.model = np.zeros(n_columns + 1) if start is None else start.copy()
        self.continued = start is not None
        self.surrogate = self._recipe.name
        self.n_iter, self.objective = 0, math.nan
        self.history: deque[dict[str, Any]] = deque(maxlen=_HISTORY)

        self._centre = self.model[: n_columns + (fit_intercept and loss.kind == "labels")].copy()
        self._descent = Descent(self._centre * (not self._recipe.has_start))
        self._fitted_at = (0,) * len(feed.counts)
        self._published_at, self._seconds = 0, 0.0

    @property
    def takes_steps(self) -> bool:
        return self._recipe.takes_steps

    def check(self, X: Matrix, penalty: Penalty, weighted: bool) -> None:
        """Refuse a chunk, or settings, that the stream cannot learn from; nothing changes then."""
        if self.takes_steps and not penalty.is_smooth:
            raise ValueError(
                "l1_ratio, max_features and monotonic_cst need a stream that is fitted by the "
                "smooth surrogate from its first chunk; use fit"
            )
        if reason := self._recipe.unsupported(self._probe(weighted), penalty):
            raise ValueError(reason)
        sizes = abs(X).max(axis=1)
        sizes = sizes.toarray().ravel() if sparse.issparse(sizes) else sizes
        here = float(np.quantile(sizes, 0.5, method="lower"))
        # One or two rows say nothing of what is usual, unless they are all there is.
        usual = max(self._usual_size, 1.0, here if sizes.size > 2 or not self._usual_size else 0)
        if sizes.max() > min(_WILDEST_CELL * usual, 1e100):
            raise ValueError(
                f"row {sizes.argmax()} of the chunk holds a value of size {sizes.max():.3g}, which "
                "would swamp all the other rows; correct or drop it, or scale the features. The "
                "stream is unchanged"
            )
        self._usual_size = usual

    def learn(self, batches: Iterable[Block], settings: Settings) -> None:
        """Step on the batches of one chunk, and bring the model up to date if that is due."""
        started = time.perf_counter()
        waiting = []
        for batch in batches:
            if self._recipe.has_start and not (self.continued or any(self._fitted_at)):
                waiting.append(batch)  # it needs its centre first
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

    @cached_property
    def _recipe(self) -> Surrogate:
        """The surrogate that the stream follows."""
        asked, probe = get_surrogate(self.asked), self._probe(weighted=False)
        if reason := asked.unsupported(probe, RIDGE):
            raise ValueError(reason)
        chosen = asked.chosen_for(probe)
        # A sample stands for the stream by its weights.
        if chosen.takes_steps or (self.loss.evaluates_weights and not self.continued):
            return chosen
        if not self.loss.has_oracle:
            raise ValueError(
                f"a stream cannot go on from a fitted model for {self.loss.name}, which has no "
                "oracle; use partial_fit from the first chunk on, or fit again"
            )
        return Ramp()

    def _probe(self, weighted: bool) -> MemoryProblem:
        """Return the smallest problem of the stream's kind."""
        y = np.array([False, True])
        queries = Queries(y, np.zeros(2, np.intp)) if isinstance(self.feed, QueryFeed) else None
        return self._problem(Block(np.zeros((2, 1)), y, np.ones(2) if weighted else None, queries))

    def _problem(self, block: Block, loss: Measure | None = None) -> MemoryProblem:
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
        w = descent.w
        cut = self._recipe.convex_bound(self._for_the_oracle(batch), self._centre, w).cut(w)
        steepest = _STEEPEST_BATCH * math.sqrt(descent.energy / max(descent.n_steps, 1))
        slope = float(np.linalg.norm(cut.slope))
        share = steepest / slope if 0 < steepest < slope and descent.n_steps >= 8 else 1.0
        descent.step(Cut(share * cut.offset, share * cut.slope), scale)
        if not np.isfinite(descent.average).all():
            raise ValueError("the solver reached NaN or infinite weights; scale the features")
        self.objective = RIDGE.value(w) + scale * cut.at(w)
        self.n_iter += 1

    def _refit_is_due(self) -> bool:
        counts = self.feed.counts
        grown = any(now > _GROWTH * then for now, then in zip(counts, self._fitted_at, strict=True))
        return min(counts) > 0 and (grown or sum(counts) >= sum(self._fitted_at) + _LONGEST_WAIT)

    def _refit(self, settings: Settings) -> None:
        sample = self.feed.sample()
        problem = self._problem(sample)
        if not self.takes_steps:
            fit = train(problem, self.asked, settings)
            self.objective = float(fit.objective)
            self.n_iter += settings.monitor.n_iter
            self._set_model(problem, fit.w)
            self.feed.focus(sample, self.model[:-1])
        elif self._recipe.has_start and not self.continued:
            self._centre = find_start(problem, settings).w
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
        if self._recipe.has_start:
            w = self._centre + w
            comparable = problem.weight is None or self.loss.evaluates_weights
            if comparable and problem.evaluate(w) < problem.evaluate(self._centre):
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
