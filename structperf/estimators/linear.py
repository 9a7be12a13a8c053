"""What the linear models share: their scores, in memory or on Dask."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from structperf._lazy import is_collection
from structperf._typing import Floats, Matrix
from structperf.estimators.base import X_FORMATS, BinaryClassifier
from structperf.estimators.explanations import ExplainMixin
from structperf.solvers.block import Block

if TYPE_CHECKING:
    from structperf.distributed.training import Coded, Rows

_BLOCK_VALUES = 1 << 18


def linear_scores(X: Matrix, coef: Floats, intercept: Floats | float) -> Floats:
    """Return Xw + b in double precision, without converting all of a float32 X at once.

    ``coef`` is a vector, or has a column for each output.
    """
    if X.dtype != np.float64 and sparse.issparse(X):
        block = Block(X, np.empty(0))
        return (block.scores(coef) if coef.ndim == 1 else block.score_table(coef.T)) + intercept
    if X.dtype != np.float64:
        step = max(1, _BLOCK_VALUES // X.shape[1])
        parts = [X[start : start + step] @ coef for start in range(0, X.shape[0], step)]
        return np.concatenate(parts) + intercept
    return np.asarray(X @ coef) + intercept


def checked_scores(estimator: Any, X: Matrix) -> Floats:
    """Check X against a fitted linear model and return its scores, lazily for a Dask X."""
    coef, intercept = estimator.coef_.T, estimator.intercept_
    if intercept.size == 1:
        coef, intercept = coef[:, 0], intercept[0]
    if not is_collection(X):
        return linear_scores(validate_data(estimator, X, reset=False, **X_FORMATS), coef, intercept)
    from structperf._lazy.parts import header
    from structperf.distributed.scoring import lazy_scores

    scores = lazy_scores(
        X, partial(_partition_scores, coef.copy(), intercept.copy()), coef.shape[1:]
    )
    width = len(coef) if np.isnan(X.shape[1]) else X.shape[1]
    validate_data(estimator, header(X, width), reset=False, skip_check_array=True)
    return scores


def read_collections(
    estimator: Any, X: Any, y: Any, **other: Any
) -> tuple[Rows, Coded, list[Coded | None]]:
    """Do for a Dask X what ``validate_data`` does in ``fit``; ``other`` are more columns."""
    from structperf._lazy.parts import header
    from structperf.distributed.training import read_rows

    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    rows, (labels, *extra) = read_rows(X, _checked_partition, y=y, **other)
    validate_data(estimator, header(X, rows.n_columns), skip_check_array=True)
    assert labels is not None
    return rows, labels, extra


def _checked_partition(X: Matrix) -> Matrix:
    return check_array(X, input_name="X", **X_FORMATS)


def _partition_scores(coef: Floats, intercept: Floats, X: Matrix) -> Floats:
    return linear_scores(_checked_partition(X), coef, intercept)


class LinearClassifier(ExplainMixin, BinaryClassifier):
    """A classifier whose fitted state is ``coef_`` (outputs, d) and ``intercept_`` (outputs,)."""

    coef_: Floats
    intercept_: Floats

    def decision_function(self, X: Matrix) -> Floats:
        """Return ``X @ coef_.T + intercept_``; one output is above 0 for ``classes_[1]``."""
        check_is_fitted(self, "coef_")
        return checked_scores(self, X)

    def _set_model(self, coef: Floats, intercept: float) -> None:
        """Store a model whose scores are high for ``pos_label_``."""
        sign = 1.0 if self._positive_index == 1 else -1.0
        self.coef_ = sign * np.asarray(coef, dtype=np.float64).reshape(1, -1)
        self.intercept_ = np.array([sign * intercept])
