"""The additive classifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import Tags

from structperf._threads import blas_threads_for
from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.additive.design import Design
from structperf.additive.options import Options
from structperf.decisions.calibrating import distilled
from structperf.decisions.evidence import evidence_ratio
from structperf.estimators.base import (
    Estimator,
    intercepts,
    tables,
)
from structperf.estimators.classifier import BESIDE, SAMPLING, Classifier
from structperf.estimators.outcome import (
    read_outcome,
    without_columns,
)
from structperf.estimators.raw_table import persisted, read_table
from structperf.estimators.trainer import Fitted, Trainer
from structperf.losses.base import Measure
from structperf.losses.checks import check_number
from structperf.losses.target import Target
from structperf.model.columns import Columns
from structperf.model.schema import Schema
from structperf.model.terms import Term
from structperf.penalties import Penalty
from structperf.solvers.search import Solver
from structperf.surrogates import Fit, Surrogate
from structperf.surrogates.auto import Auto
from structperf.training import Task

# Shapes leave the log-loss little bias for the measure to remove, so held-out rows must show
# clearly that more than a little of a refinement pays.
_AUTO = Auto(share_scale=0.17, row_evidence=2.0)


def categorical_mask(estimator: Estimator) -> Bools:
    """Which columns are read as categories."""
    return estimator.model_.schema.is_categorical


def bands(estimator: Any, level: float = 0.95) -> dict[str, tuple[Floats, Floats]]:
    """Return, by name, the low and the high end of an interval for each of a term's values.

    Averaged over the rows, it holds the true term with probability ``level``.
    """
    z, terms = ndtri((1 + check_number("level", level, 0, 1, closed="()")) / 2), estimator.terms_
    if any(term.standard_errors is None for term in terms):
        raise ValueError("this model was saved without standard errors; fit it again for bands")
    return {
        t.name: (t.values - z * t.standard_errors, t.values + z * t.standard_errors) for t in terms
    }


def designed(trainer: Trainer, columns: Columns, target: Target) -> Design:
    """Choose the terms and their smoothness."""
    asked = trainer.penalty(columns.schema)
    options = Options.of(columns, trainer.estimator.interactions, asked.signs, asked.max_features)
    return Design.of(columns, target, options, trainer.n_threads)


def schema_for(terms: Sequence[Term], schema: Schema) -> Schema:
    """Return the schema without the columns and the rare categories that no term needs."""
    kept: dict[Any, list[Any]] = {}
    for axis in (axis for term in terms for axis in term.axes if axis.categories is not None):
        kept.setdefault(axis.column, []).extend(axis.categories)  # type: ignore[arg-type]
    return schema.restricted({j for term in terms for j in term.columns}, kept)


class StructGAM(Classifier):
    """A sum of shapes, of columns or of their ratios and differences, and of tables for pairs.

    It takes raw arrays and frames: any scale, NaN, text and categories. Which terms there are, and
    how smooth each is, is chosen from the data by log-loss. The weights are then trained for the
    measure as :class:`StructSVC`'s are, and the other parameters are the same as there.

    Parameters
    ----------
    loss : str or Measure, default="f1"
        The measure: a name from :func:`available_losses`, or a loss from :func:`get_loss`.
    C : float, default=1.0
        At 1 the terms are as smooth as the data suggests. Less makes them smoother and smaller.
    interactions : "auto", int or list of pairs, default="auto"
        The most pairs, ratios and differences to keep ("auto" is 50), of those that the data
        support. A list of pairs, by name or place, is used as it is.
    max_features : int, optional
        The most columns to use, in shapes and pairs together.
    monotonic_cst : array-like or dict, optional
        1 for a column that may only raise the score of ``pos_label``, −1 for one that may only
        lower it, else 0. A dict gives them by name. It holds in every term that reads the
        column, which must hold numbers or ordered categories.
    categorical_features : "from_dtype", or list of names, places or booleans
        Columns of numbers that are to be read as categories. Columns of text or of a categorical
        type always are.
    special_values : list, or dict of lists by column, optional
        Numbers that are codes, such as −7 for "no record". Each has an effect of its own, outside
        smoothness and monotonicity.
    constraints : list of Constraint, optional
        Limits such as ``AtLeast("precision", 0.5)``, met on held-out scores with a margin.
    confidence : float, optional
        Makes the limits hold on new data with this probability. Half of the rows then test the
        limits, and have no say in the bins, the pairs or the weights.
    prior : float, or dict for K classes, optional
        The true share of the positives, or of each class, if the rows were sampled at other rates.
    max_time : float, optional
        The most seconds for training the weights, once the terms are chosen.
    n_jobs : int, optional
        Threads for the passes over the rows. The result does not depend on it.

    Attributes
    ----------
    terms_ : list of Term
        Each has a ``name``, ``axes`` with the edges of its bins or its categories, the ``values``
        that it adds to the score, their ``standard_errors``, and its ``importance`` on the
        training rows.
    intercept_ : ndarray of shape (outputs,)
        There is one output for two classes, else one a class or label.
    is_categorical_ : ndarray of bool
    calibration_ : ndarray of shape (2, outputs)
        The slope and the offset that turn the scores into log-odds.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = BESIDE | SAMPLING
    terms_, intercept_ = property(tables), property(intercepts)
    is_categorical_ = property(categorical_mask)
    bands = bands

    def __init__(
        self,
        loss: str | Measure = "f1",
        C: float = 1.0,
        *,
        interactions: Any = "auto",
        max_features: int | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        special_values: Any = None,
        constraints: Any = None,
        confidence: float | None = None,
        surrogate: str | Surrogate = "auto",
        solver: str | Solver = "one_slack",
        tol: float = 1e-3,
        max_iter: int = 10_000,
        max_time: float | None = None,
        pos_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        prior: Any = None,
    ) -> None:
        self.loss = loss
        self.C = C
        self.interactions = interactions
        self.max_features = max_features
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.special_values = special_values
        self.constraints = constraints
        self.confidence = confidence
        self.surrogate = surrogate
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.pos_label = pos_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.prior = prior

    @property
    def calibration_(self) -> Floats:
        line: Any = self._model.calibration
        return np.array(
            np.broadcast_arrays(line.slope, self._sign * line.offset, self.intercept_)[:2]
        )

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Choose the terms and train them.

        ``groups`` is each row's subject and ``time`` its date; either may name a column of X.
        ``amount`` and ``cost`` are for a measure of money, ``sensitive_features`` for ``Parity``.
        ``qid`` is each row's period, such as its day, if a top-k measure has k rows in each.
        """
        trainer = Trainer(self, surrogates=[_AUTO] if self.surrogate == "auto" else ())
        X, groups, time, qid = without_columns(X, groups, time, qid)
        X, y, *weighed, groups, time, qid, sensitive_features = persisted(
            X, y, sample_weight, amount, cost, groups, time, qid, sensitive_features
        )
        outcome = read_outcome(self, trainer.loss, y, *weighed)
        outcome = outcome.with_sampling(groups, time).with_periods(qid)
        outcome = outcome.with_limits(trainer.limits, sensitive_features)
        table = read_table(self, X, outcome.target)
        outcome = outcome.with_evidence(table, self.prior).rescaled()

        def fit(task: Task, some: Indices | None) -> Fitted:
            whole, loss = outcome.target, outcome.measure
            if some is not None:
                loss = loss.for_subsample(whole.weight_or_ones[some].sum() / sum(whole.class_sizes))
            columns, target = table.in_memory(whole, some)
            design = designed(trainer, columns, target)
            rows = table.problem(
                design.block, design.binner, whole, some, loss, task.trains_intercept(loss)
            )
            start = design.start[0] if outcome.task == "binary" else design.start
            w = start[: rows.n_features] if start.ndim == 1 else np.empty(0)
            penalty, previous = Penalty(signs=design.bounds), Fit("", w, logistic=start)
            found, facts = trainer.train(rows, penalty, previous, task)
            coef, intercept, cut = task.model(rows, found)
            ratio = evidence_ratio(rows.target, target)
            terms, means = design.terms(coef, columns.names, found.logistic, ratio)
            scores = np.transpose([design.block.scores(w) for w in coef]) + intercept
            log_odds = design.log_odds.T
            logistic = np.asarray(found.logistic)
            if ratio > 1 and logistic.shape == start.shape == (len(start),):
                log_odds = design.block.scores(logistic)[:, None]  # which saw all the rows
            calibration = distilled(target, scores, log_odds)
            schema, rule = schema_for(terms, columns.schema), outcome.rule(cut)
            model = outcome.model(self, schema, terms, intercept + means, calibration, rule)
            return Fitted(model, facts, lambda: table.map(model.scores)[:, 0])

        with blas_threads_for(0):  # the products are one term wide
            fitted = trainer.within_limits(trainer.task(outcome), outcome, fit)
        return self._keep(outcome.profiled(fitted.model, table), **fitted.facts)

    def predict_proba(self, X: Matrix) -> Floats:
        """Return calibrated probabilities: one for each of ``classes_``, or for each label.

        ``predict`` cuts where the measure is best, which is seldom at one half.
        """
        return self._probabilities(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
