"""The models that the plug-in rule supplies itself: its default, and one model for each label."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf._typing import Floats, Matrix
from structperf.adapters.estimators import ADAPTERS, linear_model_of, per_label_model
from structperf.decisions.held_out import fit_clone
from structperf.losses import checks
from structperf.metrics.response import positive_scores

# A column whose spread is within this factor of 1, and whose mean is within as many spreads of 0,
# suits the penalty and the solver as it is.
_NEAR = 4.0
# Small values are what a sparse matrix is made of (tf-idf); below this size they are a unit.
_TINY = 1e-3


class ScaledLogisticRegression(LogisticRegression):
    """Logistic regression that standardises, while it fits, the columns that are out of scale.

    ``coef_`` and ``intercept_`` are for X as it was given. Columns of 0 and 1 are left alone.
    """

    coef_: Floats
    intercept_: Floats

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit, whatever the units and the origins of the columns."""
        for name, dtype in getattr(getattr(X, "dtypes", None), "items", tuple)():
            if getattr(dtype, "kind", "") in ("m", "M"):
                raise ValueError(
                    f"the column {name!r} holds dates or times; turn it into numbers, on any "
                    "scale, as with .astype('int64')"
                )
        rows = validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32))
        seen = {name: value for name, value in vars(self).items() if name.endswith("_in_")}
        shift, scale = _units(rows, checks.as_weights(sample_weight, rows.shape[0]))
        if not shift.any() and (scale == 1).all():
            return super().fit(X, y, sample_weight)
        if sparse.issparse(rows):  # a column that is far from 0 is stored in full anyway
            ones = sparse.csr_array(np.ones((rows.shape[0], 1)))
            rows = (rows - ones @ sparse.csr_array(shift[None])) @ sparse.diags_array(1 / scale)
        else:
            rows = (rows - shift) / scale
        super().fit(rows, y, sample_weight)
        self.coef_ = self.coef_ / scale
        self.intercept_ = self.intercept_ - self.coef_ @ shift
        self.__dict__.update(seen)
        return self

    def decision_function(self, X: Matrix) -> Floats:
        """Return the log-odds. A clean frame skips checks that take longer than a row's product."""
        names = getattr(self, "feature_names_in_", ())
        if isinstance(X, pd.DataFrame) and X.size and list(X.columns) == list(names):
            values = X.to_numpy()
            if values.dtype == np.float64 and np.isfinite(values).all():
                scores = values @ self.coef_.T + self.intercept_
                return scores[:, 0] if scores.shape[1] == 1 else scores
        return super().decision_function(X)


def _units(X: Matrix, weight: Floats | None) -> tuple[Floats, Floats]:
    """Return what to subtract from each column, and what to divide it by."""
    share = np.full(X.shape[0], 1 / X.shape[0]) if weight is None else weight / weight.sum()
    if not share.all():
        X, share = X[share > 0], share[share > 0]
    if is_sparse := sparse.issparse(X):
        X = sparse.coo_array(X, dtype=np.float64)
        size = abs(X).max(axis=0).toarray().ravel()
    else:
        size = np.maximum(X.max(axis=0), -X.min(axis=0)).astype(np.float64)
    unit = np.where(size > 0, size, 1.0)  # in which no square overflows
    if is_sparse:
        values, mass, d = X.data / unit[X.col], share[X.row], X.shape[1]
        mean = np.bincount(X.col, mass * values, d)
        unstored = np.where(
            np.bincount(X.col, minlength=d) < X.shape[0], 1 - np.bincount(X.col, mass, d), 0
        )
        variance = np.bincount(X.col, mass * (values - mean[X.col]) ** 2, d) + unstored * mean**2
        may_grow = size < _TINY
    else:
        values = X / unit
        mean = share @ values
        values -= mean
        variance = share @ np.square(values, out=values)
        may_grow = ~((X == 0) | (X == 1)).all(axis=0)
    varies = variance > 1e-28  # else it is the rounding in a constant
    mean, spread = mean * unit, np.sqrt(np.maximum(variance, 0)) * unit
    rescaled = varies & ((spread > _NEAR) | (may_grow & (spread < 1 / _NEAR)))
    shifted = (np.abs(mean) > _NEAR * spread) | (rescaled & (not is_sparse))
    return np.where(shifted, mean, 0.0), np.where(rescaled, spread, np.where(varies, 1.0, unit))


class PerLabelClassifier(ClassifierMixin, BaseEstimator):
    """One clone of a binary classifier for each column of an indicator.

    Unlike scikit-learn's one-vs-rest, it passes weights on without metadata routing.

    Attributes
    ----------
    estimators_ : list
        Each label's classifier or, where the label is constant, that constant.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def __init__(self, estimator: Any, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def fit(self, X: Matrix, y: Matrix, sample_weight: Floats | None = None) -> Self:
        """Fit each label. ``y`` may be sparse."""
        columns = sparse.csc_array(y, dtype=np.intp)
        self.estimators_ = Parallel(self.n_jobs)(
            delayed(_fit_label)(self.estimator, X, columns[:, [j]], sample_weight)
            for j in range(y.shape[1])
        )
        self.classes_ = np.arange(y.shape[1])
        return self

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Matrix) -> Floats:
        """Return each label's probability."""
        return self._scores(X, (0.0, 1.0), True)

    @available_if(lambda self: not hasattr(self.estimator, "predict_proba"))
    def decision_function(self, X: Matrix) -> Floats:
        """Return each label's margin."""
        return self._scores(X, (-np.inf, np.inf), False)

    def _scores(self, X: Matrix, constants: tuple[float, float], probabilities: bool) -> Floats:
        check_is_fitted(self)
        scores = np.empty((X.shape[0] if hasattr(X, "shape") else len(X), len(self.estimators_)))
        for j, model in enumerate(self.estimators_):
            if isinstance(model, int):
                scores[:, j] = constants[model]
            else:
                scores[:, j] = positive_scores(model, X, probabilities_first=probabilities)
        return scores


def _fit_label(estimator: Any, X: Matrix, column: Matrix, weight: Floats | None) -> Any:
    y = column.toarray().ravel()
    counted = y if weight is None else y[weight > 0]
    return int(counted[0]) if counted.min() == counted.max() else fit_clone(estimator, X, y, weight)


ADAPTERS.update({ScaledLogisticRegression: linear_model_of, PerLabelClassifier: per_label_model})
