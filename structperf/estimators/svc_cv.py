"""The structural SVM with C, and optionally the surrogate, chosen by cross-validation."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.parallel import Parallel, delayed

from structperf._threads import blas_threads_for
from structperf._typing import Floats, Indices, Matrix
from structperf.decisions.folds import Split, make_folds, most_folds, varies
from structperf.estimators.base import (
    coefficients,
    intercepts,
)
from structperf.estimators.classifier import BESIDE, SAMPLING, Classifier
from structperf.estimators.svc import fit_linear, linear_problem
from structperf.estimators.trainer import Trainer
from structperf.losses.base import Measure
from structperf.losses.indicators import totals
from structperf.losses.target import Target
from structperf.solvers.monitor import Monitor
from structperf.solvers.search import Solver


class StructSVCCV(Classifier):
    """:class:`StructSVC` with C chosen by cross-validation on the measure itself.

    Each fold is trained along the Cs in rising order, every fit warm-started from the last, and
    the folds run in parallel. The best setting, the smallest C among equals, is then trained on
    all rows. A cut-off k given as a count shrinks with each fold's share of the rows.

    Parameters not listed here are :class:`StructSVC`'s; ``max_iter`` and ``max_time`` hold for each
    fit.

    Parameters
    ----------
    Cs : int or sequence of float, default=5
        The values of C, or how many to space evenly in log scale from 0.01 to 100.
    cv : int, splitter or iterable, default=5
        An int means stratified folds, at most as many as the rarer class has rows.
    surrogate : str or sequence of str, default="auto"
        With several, the surrogate is chosen too.
    n_jobs : int, optional
        Folds trained at once.

    Attributes
    ----------
    C_ : float
    Cs_ : ndarray
    scores_ : dict
        For each surrogate, the held-out ``score`` in an array of shape (folds, Cs).
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = BESIDE | SAMPLING
    coef_, intercept_ = property(coefficients), property(intercepts)

    def __init__(
        self,
        loss: str | Measure = "f1",
        Cs: int | Sequence[float] = 5,
        cv: Any = 5,
        solver: str | Solver = "one_slack",
        surrogate: str | Sequence[str] = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        *,
        l1_ratio: float = 0.0,
        max_features: int | None = None,
        monotonic_cst: Any = None,
        constraints: Any = None,
        prior: Any = None,
    ) -> None:
        self.loss = loss
        self.Cs = Cs
        self.cv = cv
        self.solver = solver
        self.surrogate = surrogate
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.l1_ratio = l1_ratio
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.constraints = constraints
        self.prior = prior

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Choose the setting and train with it. ``groups`` and ``time`` shape the folds."""
        grid, surrogates = self._grid(), np.atleast_1d(self.surrogate).tolist()
        if not (grid and surrogates):
            raise ValueError("Cs and surrogate must each hold at least one value")
        trainer = Trainer(self, grid, surrogates)
        columns = sample_weight, amount, cost, groups, time, sensitive_features, qid
        schema, outcome, task, problem = linear_problem(trainer, X, y, *columns)
        Cs, seed = np.unique(np.array(grid, dtype=np.float64)), trainer.seed()
        penalty = trainer.penalty(schema)

        def path(fold: Split) -> tuple[Floats, int]:
            """Return a fold's scores, surrogates × Cs, and how many fits were cut short."""
            rows, held_out = map(problem.subset, fold)
            scores, n_short = np.empty((len(surrogates), Cs.size)), 0
            for i, surrogate in enumerate(surrogates):
                fit = None
                for j, C in enumerate(Cs):
                    monitor = Monitor(self.max_iter, self.max_time)
                    settings = trainer.settings(C, monitor, seed, penalty)
                    fit = task.train(rows, surrogate, settings, fit)
                    n_short += bool(monitor.spent)
                    value = task.evaluate(rows, fit, held_out)
                    scores[i, j] = value + (not problem.loss.greater_is_better)
            return scores, n_short

        with blas_threads_for(problem.n_dense_values):
            folds = self._folds(problem.target)
            paths = Parallel(self.n_jobs, prefer="threads")(map(delayed(path), folds))
        scores = np.stack([scores for scores, _ in paths], axis=1)
        if n_short := sum(count for _, count in paths):
            warnings.warn(
                f"{n_short} of the {scores.size} fits in cross-validation stopped at max_iter or "
                "max_time, and were scored as they stood",
                ConvergenceWarning,
                stacklevel=2,
            )
        mean = scores.mean(axis=1).T
        best_C, best_surrogate = np.argwhere(mean >= mean.max() - 1e-12)[0]
        trainer.C, trainer.surrogate = float(Cs[best_C]), surrogates[best_surrogate]
        model, facts, _ = fit_linear(trainer, schema, outcome, task, problem)
        by_surrogate = dict(zip(surrogates, scores, strict=True))
        return self._keep(model, **facts, C_=trainer.C, Cs_=Cs, scores_=by_surrogate)

    def _grid(self) -> list[Any]:
        if not isinstance(self.Cs, Integral):
            return list(np.atleast_1d(np.asarray(self.Cs, dtype=object)))
        count = max(int(self.Cs), 0)
        return [1.0] if count == 1 else list(np.logspace(-2, 2, count))

    def _folds(self, target: Target) -> list[Split]:
        if isinstance(self.cv, Integral) and most_folds(target) < 2:
            raise ValueError("cross-validation needs 2 rows of each class; one class has 1")
        # A fold with one class on either side can be neither trained nor compared.
        y, folds = target.y, make_folds(self.cv, target)
        folds = [fold for fold in folds if _can_train(y, fold[0]) and varies(y, fold[1])]
        if not folds:
            raise ValueError("every fold has only one class in its training or its held-out rows")
        return folds


def _can_train(y: Matrix, rows: Indices) -> bool:
    """Say whether the rows hold two classes, or a label that only some of them have."""
    if y.ndim == 1:
        return varies(y, rows)
    counts = totals(y[rows], None)
    return bool(((counts > 0) & (counts < rows.size)).any())
