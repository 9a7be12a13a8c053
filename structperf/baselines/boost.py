"""Boosting for partial AUC, after Komori and Eguchi (2010)."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_scalar

from structperf._typing import Floats, Matrix
from structperf.baselines.base import range_measure, range_threshold, read_rows
from structperf.baselines.columns import column_moments
from structperf.baselines.dictionary import Splines, Stumps, learners_for, terms_of
from structperf.baselines.smoothed import SmoothedArea
from structperf.estimators.classifier import Classifier
from structperf.estimators.linear import read_chunk
from structperf.losses import checks

_CANDIDATES = 3
_STEPS = 2.0 ** -np.arange(0, 8, 2)


class PAUCBoost(Classifier):
    """An additive model, boosted on a partial AUC that is smoothed by the normal distribution.

    Each round adds the weak learner that raises the smoothed area most, less a penalty on the
    splines' curvature. The model is not linear: a continuous feature gets a natural cubic spline,
    and a discrete one gets stumps.

    Unlike in the paper, only the three learners of steepest slope are tried in a round, their
    step comes from a grid and not from Newton's method, the area is computed from binned scores,
    and features are not filtered beforehand.

    Parameters
    ----------
    alpha, beta : float
        The range of false-positive rates.
    n_estimators : int
        The most rounds; boosting ends earlier if no step helps.
    smoothing : float
        The weight of ∫f″², summed over the features, each rescaled to span [0, 1].
    n_knots : int
        The knots of a spline. A feature with no more values than this is discrete.
    pos_label : optional
        The positive class; ``classes_[1]`` by default.

    Attributes
    ----------
    threshold_ : float
        The score with the best AM at a training FPR of at most ``beta``.
    train_score_ : ndarray
        The penalised, smoothed area after each round.
    """

    learners_: list[Stumps | Splines]
    steps_: list[tuple[int, float]]

    def __init__(
        self,
        alpha: float = 0.0,
        beta: float = 0.1,
        *,
        n_estimators: int = 100,
        smoothing: float = 1e-6,
        n_knots: int = 6,
        pos_label: Any = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.n_estimators = n_estimators
        self.smoothing = smoothing
        self.n_knots = n_knots
        self.pos_label = pos_label

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Boost from the score 0. Sparse X stays sparse."""
        measure = range_measure(self)
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(self.n_knots, "n_knots", Integral, min_val=2)
        checks.check_number("smoothing", self.smoothing, 0)
        schema, X, outcome = read_rows(self, X, y, measure)
        positive = outcome.target.y
        X = _by_columns(X[np.argsort(~positive, kind="stable")])
        n, n_pos = positive.size, int(positive.sum())
        learners = [
            learners_for(x if x.size == n else np.append(x, 0.0), self.n_knots)
            for x in np.split(X.data, X.indptr[1:-1])
        ]
        basis = _basis(learners, X)
        steps, history = self._boost(learners, basis, n_pos) if basis.shape[1] else ([], [])
        coef = _summed(steps, basis.shape[1])
        cut = range_threshold(self, np.arange(n) < n_pos, basis @ coef)
        model = outcome.model(self, schema, terms_of(learners, coef), 0.0, rule=outcome.rule(cut))
        return self._keep(model, learners_=learners, steps_=steps, train_score_=np.array(history))

    def staged_decision_function(self, X: Matrix) -> Iterator[Floats]:
        """Yield the scores after each round, all less the final threshold."""
        basis = _basis(self.learners_, _by_columns(read_chunk(X, self._model.schema)[1]))
        for count in range(1, len(self.steps_) + 1):
            scores = basis @ _summed(self.steps_[:count], basis.shape[1])
            yield self._sign * (scores - self.threshold_)

    def _boost(
        self, learners: list[Stumps | Splines], basis: sparse.csc_array, n_pos: int
    ) -> tuple[list[tuple[int, float]], list[float]]:
        spread = np.sqrt(column_moments(basis)[1])
        inverse = np.divide(1, spread, out=np.zeros(spread.size), where=spread > 0)
        blocks = [learner.roughness() for learner in learners]
        roughness = self.smoothing * sparse.csr_array(sparse.block_diag(blocks))
        curvature = roughness.diagonal()
        # A step of 1 moves a spline by one standard deviation and a stump by 1.
        is_stump = [isinstance(learner, Stumps) for learner in learners]
        unit = np.where(np.repeat(is_stump, [len(block) for block in blocks]), 1.0, inverse)

        def area_of(scores: Floats) -> SmoothedArea:
            return SmoothedArea(scores[:n_pos], scores[n_pos:], self.alpha, self.beta)

        coef, scores, history = np.zeros(spread.size), np.zeros(basis.shape[0]), []
        area, steps = area_of(scores), []
        for _ in range(self.n_estimators):
            bend = roughness @ coef
            slope = basis.T @ area.gradient() - 2 * bend
            # The penalty's curvature counts too, or splines too stiff to move would fill the list.
            promise = np.abs(slope) * inverse / np.sqrt(1 + 20 * curvature * inverse**2)
            gain, best = 1e-9, None
            for j in np.argsort(-promise, kind="stable")[:_CANDIDATES]:
                rows = slice(basis.indptr[j], basis.indptr[j + 1])
                for step in np.sign(slope[j]) * unit[j] * _STEPS:
                    moved = scores.copy()
                    moved[basis.indices[rows]] += step * basis.data[rows]
                    trial = area_of(moved)
                    found = trial.value - area.value - step * (2 * bend[j] + step * curvature[j])
                    if found > gain:
                        gain, best = found, (int(j), float(step), moved, trial)
            if best is None:
                break
            j, step, scores, area = best
            coef[j] += step
            steps.append((j, step))
            history.append(area.value - coef @ roughness @ coef)
        return steps, history


def _basis(learners: list[Stumps | Splines], X: sparse.csc_array) -> sparse.csc_array:
    """Return every weak learner's value on every row."""
    data, indices, counts = [], [], [0]
    for learner, start, end in zip(learners, X.indptr[:-1], X.indptr[1:], strict=True):
        values = learner(X.data[start:end])
        data.append(values.T.ravel())
        indices.append(np.tile(X.indices[start:end], values.shape[1]))
        counts += [end - start] * values.shape[1]
    parts = np.concatenate(data), np.concatenate(indices), np.cumsum(counts)
    basis = sparse.csc_array(parts, shape=(X.shape[0], len(counts) - 1))
    basis.eliminate_zeros()
    return basis


def _summed(steps: list[tuple[int, float]], size: int) -> Floats:
    coef = np.zeros(size)
    for j, step in steps:
        coef[j] += step
    return coef


def _by_columns(X: Matrix) -> sparse.csc_array:
    columns = sparse.csc_array(X, dtype=np.float64, copy=True)
    columns.sum_duplicates()
    return columns
