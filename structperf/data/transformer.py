"""The preprocessing of the command line, as a scikit-learn transformer."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf._typing import Array, Matrix
from structperf.data.cells import ColumnIndex
from structperf.data.preprocessing import TablePreprocessing, choose_features, fit_table
from structperf.data.sparse import SparsePreprocessing, fit_sparse


class TablePreprocessor(TransformerMixin, BaseEstimator):
    """Turn a raw table into features, as ``structperf fit`` does.

    Numbers are scaled to mean 0 and variance 1, and an empty cell gets the training median. Text
    and booleans get one 0/1 feature for each category, whatever its letter case; a category that
    training did not see gets none. Empty columns, and text that differs in most rows, are left
    out. A sparse matrix stays sparse: each column is divided by its largest absolute value.

    ``transform`` finds the columns of a frame by name, and ignores any others.

    Parameters
    ----------
    scale : bool
        Whether to scale the numbers.
    categorical : list of str or int, optional
        Columns to take as categories exactly as they are written, whatever they hold. A pandas
        column of the dtype ``category`` always holds categories.
    sparse_output : bool or "auto"
        "auto" is sparse where the training features would be mostly zeros and large.
    warn : bool
        Whether to warn of columns left out, filled cells, unseen categories and values far from
        the training range.

    Attributes
    ----------
    description_ : TablePreprocessing or SparsePreprocessing
        The fills, means, scales and categories.
    sparse_output_ : bool
    n_features_in_, feature_names_in_
    """

    description_: TablePreprocessing | SparsePreprocessing

    def __init__(
        self,
        scale: bool = True,
        categorical: Sequence[str | int] | None = None,
        sparse_output: bool | str = "auto",
        warn: bool = False,
    ) -> None:
        self.scale = scale
        self.categorical = categorical
        self.sparse_output = sparse_output
        self.warn = warn

    def fit(self, X: Matrix, y: object = None) -> Self:
        if self.sparse_output not in (True, False, "auto"):
            raise ValueError(f"sparse_output must be a bool or 'auto', got {self.sparse_output!r}")
        if sparse.issparse(X):
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
            self.description_, self.sparse_output_ = fit_sparse(X, self.scale), True
            return self
        frame = _as_frame(X)
        if not len(frame):
            raise ValueError("X has no rows")
        validate_data(
            self,
            X if nw.dependencies.is_into_dataframe(X) else frame.to_numpy(),
            skip_check_array=True,
        )
        names, index = list(frame.columns), ColumnIndex(frame.columns)
        given = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        as_written = {
            names[index.find(name) if isinstance(name, str) else name]
            for name in ([] if given is None else given)
        }
        as_written |= {name for name in names if frame.dtypes.iloc[index.find(name)] == "category"}
        chosen = choose_features(frame.items(), as_written, self._remark)
        table = self.description_ = fit_table(chosen, self.scale, as_written)
        auto = self.sparse_output == "auto"
        self.sparse_output_ = not table.is_dense(len(frame)) if auto else bool(self.sparse_output)
        return self

    def transform(self, X: Matrix) -> Matrix:
        check_is_fitted(self, "description_")
        if isinstance(self.description_, SparsePreprocessing):
            X = validate_data(self, X, accept_sparse="csr", reset=False)
            return self.description_.transform(X, self._remark)
        frame = _as_frame(X)
        if not (hasattr(self, "feature_names_in_") and nw.dependencies.is_into_dataframe(X)):
            validate_data(self, frame.to_numpy()[:1], skip_check_array=True, reset=False)
            frame = frame.set_axis(self._names(), axis="columns")
        return self.description_.transform(frame, self._remark, dense=not self.sparse_output_)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Return the name of each feature: a column's, or ``column=category``."""
        check_is_fitted(self, "description_")
        names = self._names()
        given = names if input_features is None else list(input_features)
        if len(given) != len(names):
            raise ValueError(f"input_features should have length equal to {len(names)}")
        if hasattr(self, "feature_names_in_") and given != names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if isinstance(self.description_, SparsePreprocessing):
            return np.array(given, dtype=object)[self.description_.indices]
        new = dict(zip(names, given, strict=True))
        numbers = [new[number.name] for number in self.description_.numbers]
        coded = [f"{new[t.name]}={c}" for t in self.description_.texts for c in t.categories]
        return np.array(numbers + coded, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _names(self) -> list[str]:
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _remark(self, message: str) -> None:
        if self.warn:
            warnings.warn(message, stacklevel=2)


def _as_frame(X: Any) -> pd.DataFrame:
    """Return a pandas frame with text for names; columns without are x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        frame = X
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True).to_pandas()
    else:
        values = check_array(X, dtype=None, ensure_all_finite=False)
        frame = pd.DataFrame(values).infer_objects()
    if all(isinstance(name, str) for name in frame.columns):
        return frame
    return frame.set_axis([f"x{at}" for at in range(frame.shape[1])], axis="columns")
