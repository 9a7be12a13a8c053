"""What the structural estimators share: their parameters, one fit, and its report."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from structperf._lazy import is_collection
from structperf._threads import blas_threads_for
from structperf._typing import Floats, Matrix
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.registry import get_loss
from structperf.penalties import Penalty, make_penalty
from structperf.solvers.block import Block
from structperf.solvers.monitor import Monitor
from structperf.solvers.problem import DataProblem
from structperf.solvers.registry import get_solver
from structperf.solvers.search import Settings, Solver
from structperf.streaming.feeds import ClassFeed, QueryFeed
from structperf.streaming.stream import Stream
from structperf.surrogates import Fit, Surrogate, train
from structperf.surrogates.registry import get_surrogate


def can_stream(estimator: Any) -> bool:
    """Say whether ``partial_fit`` is available."""
    if estimator.solver != "pegasos":
        raise AttributeError(f"partial_fit needs solver='pegasos', not {estimator.solver!r}")
    return True


def refuse_lazy_chunk(X: Matrix) -> None:
    """Refuse to load a Dask collection as one chunk."""
    if is_collection(X):
        raise ValueError("partial_fit takes chunks in memory; pass a Dask collection to fit")


def by_rows(X: Matrix) -> Matrix:
    """Return a checked chunk in a format whose rows can be sliced."""
    return sparse.csr_array(X) if sparse.issparse(X) else X


class StructuralMixin:
    """Turns the shared parameters into a fit. :class:`StructSVC` documents them."""

    loss: str | Measure
    solver: str | Solver
    tol: float
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    random_state: Any
    verbose: bool
    # Models pickled before these parameters existed lack them.
    l1_ratio: float = 0.0
    max_features: int | None = None
    monotonic_cst: Any = None

    def _check_parameters(self, Cs: list[Any], surrogates: list[Any]) -> Measure:
        """Check the parameters before any data is read, and return the loss."""
        for C in Cs:
            check_number("C", C, 0, closed="(]")
        for surrogate in surrogates:
            get_surrogate(surrogate)
        check_number("tol", self.tol, 0, closed="(]")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise ValueError(f"max_iter must be an int >= 1, got {self.max_iter!r}")
        if self.max_time is not None:
            check_number("max_time", self.max_time, 0, closed="(]")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an int other than 0, got {self.n_jobs!r}")
        for flag in ("fit_intercept", "warm_start"):
            if not isinstance(value := getattr(self, flag, False), bool | np.bool_):
                raise ValueError(f"{flag} must be True or False, got {value!r}")
        get_solver(self.solver)
        return get_loss(self.loss)

    @property
    def _n_threads(self) -> int:
        return int(effective_n_jobs(self.n_jobs))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _penalty(self, n_columns: int) -> Penalty:
        """Return the penalty on the coefficients of a problem of that width."""
        names = getattr(self, "feature_names_in_", None)
        return make_penalty(self.l1_ratio, self.max_features, self.monotonic_cst, n_columns, names)

    def _settings(self, C: float, monitor: Monitor, seed: int, n_columns: int) -> Settings:
        rng, penalty = np.random.default_rng(seed), self._penalty(n_columns)
        return Settings(get_solver(self.solver), float(C), self.tol, monitor, rng, penalty)

    def _train(
        self,
        problem: DataProblem,
        C: float,
        surrogate: str | Surrogate,
        previous: Fit | None = None,
        train: Callable[[DataProblem, Any, Settings, Fit | None], Fit] = train,
    ) -> Fit:
        """Fit, and set the attributes that report on it."""
        with (
            Monitor(self.max_iter, self.max_time, bool(self.verbose)) as monitor,
            blas_threads_for(problem.n_dense_values),
        ):
            settings = self._settings(C, monitor, self._seed(), problem.n_columns)
            fit = train(problem, surrogate, settings, previous)
        vars(self).pop("_stream", None)
        self.loss_, self.surrogate_ = problem.loss, fit.surrogate
        self.objective_, self.gap_ = float(fit.objective), float(fit.gap)
        self.n_iter_, self.history_ = monitor.n_iter, monitor.history
        if fit.warning:
            warnings.warn(f"{type(self).__name__}: {fit.warning}", ConvergenceWarning, stacklevel=6)
        return fit

    def _open_stream(
        self,
        feed: type[ClassFeed] | type[QueryFeed],
        loss: Measure,
        surrogate: str | Surrogate,
        X: Matrix,
        weighted: bool,
        fit_intercept: bool,
        model: Floats | None,
    ) -> Stream:
        """Return the stream in progress or, if there is none for these parameters, a new one."""
        purpose = self.loss, surrogate, fit_intercept
        known, stream = vars(self).get("_stream", (None, None))
        if known != purpose:
            rows = feed(np.random.default_rng(self._seed()))
            start = model if model is not None and model.any() else None
            stream = Stream(rows, loss, surrogate, X.shape[1], fit_intercept, start)
        stream.check(X, self._penalty(X.shape[1]), weighted)
        self._stream: tuple[Any, Stream] = purpose, stream
        return stream

    def _learn(self, stream: Stream, batches: Iterable[Block], C: float) -> None:
        """Learn from one chunk's batches, and set the attributes that report on the stream."""
        monitor = Monitor(self.max_iter, self.max_time)
        with blas_threads_for(0):  # a stream's sample is small
            stream.learn(batches, self._settings(C, monitor, 0, stream.n_columns))
        self.loss_, self.surrogate_ = stream.loss, stream.surrogate
        self.objective_, self.gap_ = stream.objective, np.nan
        self.n_iter_, self.history_ = stream.n_iter, list(stream.history)

    def _previous_coef(self, n_columns: int) -> Floats | None:
        """Return the coefficients that a warm start begins from, if it is asked for."""
        coef = getattr(self, "coef_", None) if getattr(self, "warm_start", False) else None
        if coef is not None and coef.shape[1] != n_columns:
            raise ValueError(
                f"warm_start needs the same features as before: {coef.shape[1]}, but X has "
                f"{n_columns}"
            )
        return coef
