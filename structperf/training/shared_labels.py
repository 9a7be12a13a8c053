"""Logistic models of L labels that share what a rare label's own rows cannot settle.

A label borrows coefficients from the labels that it is correlated with, and its threshold is
shrunk towards a rule that all labels follow. Both are judged on held-out rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils.parallel import Parallel, delayed

from structperf._typing import Floats, Indices, Matrix
from structperf.decisions.labels import label_thresholds
from structperf.decisions.rules import LabelRule
from structperf.losses.indicators import totals
from structperf.losses.joint import OfTable
from structperf.losses.smooth.log_loss import SigmoidLoss
from structperf.losses.target import Target
from structperf.solvers.joint import JointProblem, score_table
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.joint import LogisticFits, with_shared_columns
from structperf.training.joint import inner_folds, part_of

T = TypeVar("T")

_TOL = 5.0  # times tol; test scores are flat from 1 to 10
# Labels of like size are fitted together, this many at a time, as one pass over X serves them all.
_BATCH = 8
# A label's true rows count (false / true) to this power. Unweighted, a rare label's few rows cannot
# pay for its coefficients, and its scores hardly vary.
_POWER = 0.3
# The shares of the other labels' coefficients that are tried. A little nearly always helps, and
# held-out scores of rare labels are noisy, so the first stays unless another gains this share.
_MIXING_SHARES, _MIN_GAIN = (0.1, 0.0, 0.4), 0.02
# Held-out scores are all kept up to this many (32 MB). Past it each label keeps its highest.
_MAX_CELLS = 1 << 22
_KEPT_PER_TRUE_ROW = 10  # below which a label's precision is under a tenth


def in_threads(rows: DataProblem, work: Callable[..., T], items: Iterable[Any]) -> list[T]:
    """Return ``work(item)`` of each item, on as many threads as the rows may use."""
    if rows.n_threads == 1:
        return list(map(work, items))
    return list(Parallel(rows.n_threads, require="sharedmem")(map(delayed(work), items)))


class SharedLabels:
    """Fits some labels of the rows' target, each of which has true and false rows."""

    def __init__(self, rows: DataProblem, labels: Indices, settings: Settings) -> None:
        self.rows, self.measure, self.labels = rows, rows.loss, labels
        self.y = sparse.csc_array(rows.y[:, labels])
        self.sizes = totals(self.y, rows.weight)
        self.batches = np.split(
            np.argsort(self.sizes, kind="stable"), range(_BATCH, labels.size, _BATCH)
        )
        # Without a threshold to undo them, weights would distort the decisions.
        self.has_thresholds = self.measure.kind == "labels" and rows.has_intercept
        odds = np.maximum(rows.n_rows / self.sizes - 1, 1)
        self.true_weight = odds ** (_POWER if self.has_thresholds else 0)
        self.fits = LogisticFits(rows, _TOL * settings.tol)
        self.settings = with_shared_columns(settings, rows.n_columns, self._gains)

    def fit(self, guess: Floats | None) -> tuple[Floats, Floats, float]:
        """Return the model and the plain logistic fits, a row for each label, and their loss."""
        splits = inner_folds(self.rows) if self.has_thresholds else []
        folds, tables = [test for _, test in splits], [self._fit_part(train) for train, _ in splits]
        if guess is None and tables:
            guess = sum(tables[1:], tables[0]) / len(tables)
        logistic, objective = self._fit(self.rows, self.y, self.settings, guess)
        if not self.has_thresholds:
            return logistic, logistic, objective
        if not folds:  # too few rows to hold any out
            folds, tables = [np.arange(self.y.shape[0])], [logistic]

        held = [self.rows.subset(rows) for rows in folds]
        target = replace(self.rows.target, y=sparse.csr_array(self.y)).take(np.concatenate(folds))
        # Borrowing would undo a label's own zeros and signs.
        penalty = self.settings.penalty
        shares = (0.0,) if penalty.l1_ratio or penalty.signs is not None else _MIXING_SHARES
        tried = [self._judged(held, target, [self._mixed(t, s) for t in tables]) for s in shares]
        values = np.array([value for value, _ in tried])
        values[0] += _MIN_GAIN * abs(values[0])
        best = int(values.argmax())
        model = self._mixed(logistic, shares[best]).copy()
        model[:, -1] -= tried[best][1]
        return model, logistic, objective

    def _judged(
        self, held: list[DataProblem], target: Target, tables: list[Floats]
    ) -> tuple[float, Floats]:
        """Return the measure on the held-out rows, negated if lower is better, and thresholds."""
        scores, floors = self._held_out(held, tables)
        thresholds = np.maximum(label_thresholds(self.measure, target, scores), floors)
        value = self.measure.score(target.y, LabelRule(thresholds).predict(scores), target.weight)
        return value if self.measure.greater_is_better else -value, thresholds

    def _problem(
        self, rows: DataProblem, y: Matrix, batch: Indices
    ) -> tuple[JointProblem, SigmoidLoss]:
        target = Target(y[:, batch], rows.weight)
        problem = JointProblem(rows, OfTable(self.measure), target)
        return problem, SigmoidLoss(target, self.true_weight[batch])

    def _gains(self, settings: Settings) -> Floats:
        def of_batch(batch: Indices) -> Floats:
            return self.fits.gains(*self._problem(self.rows, self.y, batch), settings)

        return np.sum(in_threads(self.rows, of_batch, self.batches), axis=0)

    def _fit(
        self, rows: DataProblem, y: Matrix, settings: Settings, guess: Floats | None = None
    ) -> tuple[Floats, float]:
        table = np.empty((self.sizes.size, rows.n_features))

        def of_batch(batch: Indices) -> float:
            own_guess = None if guess is None else guess[batch]
            start = self.fits.fit(*self._problem(rows, y, batch), settings, own_guess)
            table[batch] = start.logistic
            return start.objective

        return table, sum(in_threads(rows, of_batch, self.batches))

    def _fit_part(self, train: Indices) -> Floats:
        """Fit from nothing, as a start that has seen the held-out rows would flatter them."""
        rows, settings = part_of(self.rows, train, self.settings)
        return self._fit(rows, sparse.csc_array(rows.y[:, self.labels]), settings)[0]

    def _held_out(self, held: list[DataProblem], tables: list[Floats]) -> tuple[Matrix, Floats]:
        """Return each fold's scores by its model, and each label's highest that is left out."""
        n, n_labels = sum(rows.y.shape[0] for rows in held), self.sizes.size

        def scores(batch: Indices | slice) -> Floats:
            pairs = zip(held, tables, strict=True)
            return np.concatenate([score_table(rows, table[batch]) for rows, table in pairs])

        floors = np.full(n_labels, -np.inf)
        if n * n_labels <= _MAX_CELLS:
            return scores(slice(None)), floors
        counts = np.maximum(
            _KEPT_PER_TRUE_ROW * np.diff(self.y.indptr), _MAX_CELLS // 8 // n_labels
        )

        def highest(batch: Indices) -> Matrix:
            table, count = scores(batch), int(counts[batch].max())
            if count < n:
                floors[batch] = np.partition(table, -count - 1, axis=0)[-count - 1]
            kept = np.nonzero(table > floors[batch])
            return sparse.csc_array((table[kept], kept), table.shape)

        parts = sparse.hstack(in_threads(self.rows, highest, self.batches), format="csc")
        return sparse.csr_array(parts[:, np.argsort(np.concatenate(self.batches))]), floors

    def _mixed(self, table: Floats, share: float) -> Floats:
        """Add a share of the other labels' coefficients to each label's, by their correlation."""
        if not share:
            return table
        together, prior, spread = self._moments
        coef = table[:, :-1] / spread[:, None]
        borrowed = together @ coef - np.outer(prior, prior @ coef)
        coef = table[:, :-1] + share * (borrowed / spread[:, None] - table[:, :-1])
        # Each label's mean score stays where it was.
        return np.column_stack([coef, table[:, -1] + (table[:, :-1] - coef) @ self._means])

    @cached_property
    def _moments(self) -> tuple[Matrix, Floats, Floats]:
        """The share of the rows with each pair of labels, and each label's mean and deviation."""
        y, prior = self.y.astype(np.float64), self.sizes / self.rows.n_rows
        together = y.T @ (sparse.diags_array(self._row_shares) @ y)
        return together, prior, np.sqrt(prior * (1 - prior))

    @cached_property
    def _means(self) -> Floats:
        return self.rows.gradient(self._row_shares, self.rows.n_columns)

    @property
    def _row_shares(self) -> Floats:
        weight = self.rows.weight
        return (np.ones(self.y.shape[0]) if weight is None else weight) / self.rows.n_rows
