"""From the parameters that the structural estimators share to a fit, and the facts about it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from structperf._threads import blas_threads_for
from structperf._typing import Floats, Indices, Matrix
from structperf.constraints import group_counts
from structperf.decisions.cross_fit import Trained, fit_within
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import Limits, may_be_extreme, warn_about
from structperf.estimators.outcome import Outcome
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_loss
from structperf.model.model import Model
from structperf.model.schema import Schema
from structperf.penalties import Penalty, make_penalty
from structperf.solvers.block import Block
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import DataProblem
from structperf.solvers.registry import get_solver
from structperf.solvers.search import Settings
from structperf.streaming.feeds import ClassFeed, QueryFeed
from structperf.streaming.stream import Stream
from structperf.surrogates import Fit, train
from structperf.surrogates.registry import get_surrogate
from structperf.training import Task, task_for

# C = 1 suits rows of this squared length or more. Among fewer columns it hardly matters.
_SQUARED_LENGTH, _WIDE = 10.0, 100


class Fitted(NamedTuple):
    """A model, the attributes that report on its fit, and what gives all training rows' scores."""

    model: Model
    facts: dict[str, Any]
    scores: Callable[[], Floats]


def can_stream(estimator: Any) -> bool:
    """Say whether ``partial_fit`` is available."""
    if estimator.solver != "pegasos":
        raise AttributeError(f"partial_fit needs solver='pegasos', not {estimator.solver!r}")
    return True


class Trainer:
    """An estimator's parameters, checked before any data is read. ``StructSVC`` documents them.

    ``C`` and ``surrogate`` are the first of ``Cs`` and ``surrogates``, until a search sets them.
    """

    def __init__(
        self, estimator: Any, Cs: Sequence[Any] = (), surrogates: Sequence[Any] = ()
    ) -> None:
        self._scales_C = not Cs and isinstance(estimator.C, str) and estimator.C == "scale"
        Cs = Cs or [1.0 if self._scales_C else estimator.C]
        surrogates = surrogates or [estimator.surrogate]
        for C in Cs:
            check_number("C", C, 0, closed="(]")
        for surrogate in surrogates:
            get_surrogate(surrogate)
        _check_budget(estimator)
        for flag in ("fit_intercept", "warm_start"):
            if not isinstance(value := getattr(estimator, flag, False), bool | np.bool_):
                raise ValueError(f"{flag} must be True or False, got {value!r}")
        self.estimator, self.C, self.surrogate = estimator, Cs[0], surrogates[0]
        self.surrogates = surrogates
        self.solver, self.loss = get_solver(estimator.solver), get_loss(estimator.loss)
        self.n_threads = int(effective_n_jobs(estimator.n_jobs))
        self.fit_intercept = getattr(estimator, "fit_intercept", True)
        given: list[Any] = [getattr(estimator, key, None) for key in ("constraints", "confidence")]
        self.limits = Limits(*given)

    def scale_C(self, problem: DataProblem) -> None:
        """Settle C="scale": on short rows, C = 1 shrinks a rare class's weights too far.

        Two classes need no such change, as their threshold makes up for it.
        """
        is_binary = problem.target.y.ndim == 1 and problem.target.y.dtype == bool
        refines = get_surrogate(self.surrogate).has_start
        if self._scales_C and refines and not is_binary and problem.n_columns >= _WIDE:
            squares, weight = problem.total(_squared_lengths)
            ratio = _SQUARED_LENGTH * weight / max(squares, weight)
            self.C = max(float(f"{ratio:.2g}"), 1.0)

    def seed(self) -> int:
        return int(check_random_state(self.estimator.random_state).randint(2**31 - 1))

    def penalty(self, schema: Schema) -> Penalty:
        """Return the penalty on a coefficient for each of the schema's columns."""
        own, names = self.estimator, np.array(schema.names, object) if schema.named else None
        l1_ratio = getattr(own, "l1_ratio", 0.0)
        return make_penalty(l1_ratio, own.max_features, own.monotonic_cst, len(schema), names)

    def settings(self, C: float, monitor: Monitor, seed: int, penalty: Penalty) -> Settings:
        rng = np.random.default_rng(seed)
        return Settings(self.solver, float(C), self.estimator.tol, monitor, rng, penalty)

    def task(self, outcome: Outcome) -> Task:
        """Return what trains for a classifier's kind of target."""
        if self.limits and not self.fit_intercept:
            raise ValueError("constraints set the threshold, so they need fit_intercept=True")
        by_period = outcome.target.periods is not None
        return task_for(outcome.task, outcome.measure, self.fit_intercept, self.limits, by_period)

    def train(
        self,
        problem: DataProblem,
        penalty: Penalty,
        previous: Fit | None = None,
        task: Task | None = None,
    ) -> tuple[Fit, dict[str, Any]]:
        """Return the fit, and the attributes that report on it."""
        own = self.estimator
        with (
            Monitor(own.max_iter, own.max_time, bool(own.verbose)) as monitor,
            blas_threads_for(problem.n_dense_values),
        ):
            settings = self.settings(self.C, monitor, self.seed(), penalty)
            fit = (task.train if task else train)(problem, self.surrogate, settings, previous)
        if fit.warning:
            warnings.warn(f"{type(own).__name__}: {fit.warning}", ConvergenceWarning, stacklevel=5)
        return fit, _facts(fit.surrogate, fit.objective, fit.gap, monitor.n_iter, monitor.history)

    def within_limits(
        self, task: Task, outcome: Outcome, fit: Callable[[Task, Indices | None], Fitted]
    ) -> Fitted:
        """Fit, and move the cut to where any limits hold on new rows.

        ``fit(task, rows)`` fits on those rows, or on all.
        """
        measure, target, limits = outcome.measure, outcome.target, self.limits
        if not limits:
            fitted = fit(task, None)
            rule: Any = fitted.model.rule
        else:

            def on_rows(rows: Indices | None, aim: Limits) -> Trained[Fitted]:
                found = fit(replace(task, limits=aim), rows)  # type: ignore[call-arg]
                return Trained(found, found.scores(), getattr(found.model.rule, "cut", 0.0))

            fitted, rule, held_out = fit_within(on_rows, measure, target, limits)
            model = _cut_at(fitted.model, rule.cut)
            provenance = replace(model.provenance, held_out=held_out)
            fitted = fitted._replace(model=replace(model, provenance=provenance))
        if outcome.task == "binary" and may_be_extreme(measure, limits):
            flags = Scored.of(measure, target, fitted.scores()).flagged(rule.cut)
            counted = None if target.weight is None else np.sign(target.weight)
            counts = group_counts(target.y, flags, target.sensitive, counted)
            names = () if outcome.group_names is None else outcome.group_names
            warn_about(measure, counts, limits, names, stacklevel=4)
        return fitted._replace(facts=fitted.facts | outcome.facts)

    def warm_model(self, n_columns: int) -> Model | None:
        """Return the model that a warm start begins from, if one is asked for."""
        model: Model | None = getattr(self.estimator, "model_", None)
        if model is None or not getattr(self.estimator, "warm_start", False):
            return None
        if len(model.schema) != n_columns:
            raise ValueError(
                f"warm_start needs the same features as before: {len(model.schema)}, but X has "
                f"{n_columns}"
            )
        return model

    def stream(
        self,
        feed: type[ClassFeed] | type[QueryFeed],
        loss: Measure,
        schema: Schema,
        X: Matrix,
        weighted: bool = False,
    ) -> Stream:
        """Return the stream in progress or, if there is none for these parameters, a new one."""
        known, stream = vars(self.estimator).get("_stream", (None, None))
        if known != self._purpose(feed):
            model = getattr(self.estimator, "model_", None)
            start = None if model is None else np.append(model.terms[0].coef, model.intercept)
            start = start if start is not None and start.any() else None
            rows = feed(np.random.default_rng(self.seed()))
            stream = Stream(rows, loss, self.surrogate, len(schema), self._purpose(feed)[2], start)
        stream.check(X, self.penalty(schema), weighted)
        return stream

    def learn(self, stream: Stream, batches: Iterable[Block], schema: Schema) -> dict[str, Any]:
        """Learn from one chunk's batches, and return the attributes that keep and report on it."""
        monitor = Monitor(self.estimator.max_iter, self.estimator.max_time)
        with blas_threads_for(0):  # a stream's sample is small
            stream.learn(batches, self.settings(self.C, monitor, 0, self.penalty(schema)))
        history = list(stream.history)
        facts = _facts(stream.surrogate, stream.objective, np.nan, stream.n_iter, history)
        return facts | {"_stream": (self._purpose(type(stream.feed)), stream)}

    def _purpose(self, feed: type) -> tuple[Any, Any, bool]:
        return self.estimator.loss, self.surrogate, feed is ClassFeed and self.fit_intercept


def _squared_lengths(block: Block) -> Floats:
    """Return the weighted sum of the rows' squared lengths, and that of the weights."""
    X = block.X
    if getattr(X, "format", None) == "csc":  # which row_norms would copy whole
        step = X.shape[1] // 32 + 1
        parts = (row_norms(X[:, j : j + step], True) for j in range(0, X.shape[1], step))
        squares = sum(parts, np.zeros(X.shape[0]))
    else:
        squares = row_norms(X, squared=True)
    weight = np.ones(squares.size) if block.weight is None else block.weight
    return np.array([weight @ squares, weight.sum()])


def _facts(surrogate: str, objective: float, gap: float, n_iter: int, history: Any) -> Any:
    found = {"surrogate_": surrogate, "objective_": float(objective), "gap_": float(gap)}
    return found | {"n_iter_": n_iter, "history_": history}


def _cut_at(model: Model, cut: float) -> Model:
    """Return the model that flags scores above ``cut``, with the same probabilities."""
    if model.needs:
        return replace(model, rule=replace(model.rule, cut=cut))  # type: ignore[type-var]
    if (calibration := model.calibration) is not None:
        calibration = replace(calibration, offset=calibration.offset + calibration.slope * cut)
    return replace(model, intercept=model.intercept - cut, calibration=calibration)


def _check_budget(estimator: Any) -> None:
    check_number("tol", estimator.tol, 0, closed="(]")
    max_iter, n_jobs = estimator.max_iter, estimator.n_jobs
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be an int >= 1, got {max_iter!r}")
    if estimator.max_time is not None:
        check_number("max_time", estimator.max_time, 0, closed="(]")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an int other than 0, got {n_jobs!r}")
