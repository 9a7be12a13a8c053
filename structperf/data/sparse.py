"""From the features of an SVM-light file to the matrix that a model sees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from structperf._typing import Floats, Indices, Matrix
from structperf.data.svmlight import MAX_FEATURE_INDEX
from structperf.io.errors import Notify, count
from structperf.model.layout import SparseLayout
from structperf.model.mismatch import FAR
from structperf.model.profile import FEW


@dataclass(frozen=True)
class SparsePreprocessing:
    """The features that occur in an SVM-light training file, each divided by its scale.

    ``indices`` are as written in the file; they lie in ``range(index_base, index_base + width)``.
    ``limits`` are the largest absolute values in training, which serve only to warn.
    """

    index_base: int
    width: int
    indices: np.ndarray
    scales: np.ndarray
    limits: np.ndarray | None = None

    def __post_init__(self) -> None:
        end = self.index_base + self.width
        if self.index_base not in (0, 1) or not 0 < end <= MAX_FEATURE_INDEX + 1:
            raise ValueError("the index base must be 0 or 1, and the width within the limit")
        if self.indices.dtype.kind != "i" or self.indices.ndim != 1 or self.indices.size == 0:
            raise ValueError("the feature indices must be a list of integers")
        if self.indices.min() < self.index_base or self.indices.max() >= end:
            raise ValueError("the feature indices must lie within the width")
        if self.scales.dtype.kind != "f" or self.scales.shape != self.indices.shape:
            raise ValueError("there must be one scale for each feature")
        if not np.all(np.isfinite(self.scales) & (self.scales > 0)):
            raise ValueError("the scales must be finite and above 0")
        if self.limits is not None and (self.limits + self.scales).shape != self.limits.shape:
            raise ValueError("there must be one limit for each feature")

    @property
    def feature_names(self) -> list[str]:
        return [str(index) for index in self.indices]

    @property
    def layout(self) -> SparseLayout:
        return SparseLayout(self.index_base, self.indices, self.limits)

    def transform(self, X: Matrix) -> sparse.csr_matrix:
        """Return the features of a matrix whose column j is the feature written as j."""
        X = sparse.csr_matrix(X, dtype=np.float64)
        shape = (X.shape[0], max(self.index_base + self.width, X.shape[1]))
        kept = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=shape)[:, self.indices]
        for values, at in _entries(kept):
            values /= self.scales.take(at)
        return kept


class SparseMismatches:
    """Counts the values of unknown features, and those far outside the training range."""

    def __init__(self, layout: SparseLayout, width: int) -> None:
        self._limits = np.full(width + 1, np.inf)  # the last is for any higher index
        if layout.limits is not None:
            self._limits[layout.indices] = layout.limits
        self._n_unknown = self._n_far = self._first_far = 0

    def add(self, X: sparse.csr_matrix) -> None:
        for values, at in _entries(X):
            self._n_unknown += int(np.count_nonzero(at >= self._limits.size - 1))
            far = at[np.abs(values) / FAR > self._limits.take(at, mode="clip")]
            self._first_far = far[0] if far.size and not self._n_far else self._first_far
            self._n_far += far.size

    def report(self, report: Notify) -> None:
        if self._n_unknown:
            report(
                f"ignored {count(self._n_unknown, 'value')} of features above "
                f"{self._limits.size - 2}, the highest index in training"
            )
        if self._n_far:
            report(
                f"{count(self._n_far, 'value')} far outside the training range, first of "
                f"feature {self._first_far}; has the unit changed?"
            )


def _entries(X: sparse.csr_matrix) -> Iterator[tuple[Floats, Indices]]:
    """Yield views of the stored values with their columns, as many as stay in the cache."""
    for start in range(0, X.nnz, 1 << 15):
        run = slice(start, start + (1 << 15))
        yield X.data[run], X.indices[run].astype(np.intp)


def fit_sparse(X: sparse.csr_matrix, scale: bool = True) -> SparsePreprocessing:
    """Describe a matrix whose column j is the feature written as j."""
    n_values, largest = np.zeros(X.shape[1], np.intp), np.zeros(X.shape[1])
    for values, at in _entries(X):
        np.add.at(n_values, at, 1)
        np.maximum.at(largest, at, np.abs(values))
    indices = np.flatnonzero(n_values).astype(np.int64)
    if indices.size == 0:
        raise ValueError("no row has a feature")
    largest = largest[indices]
    # Values within [-1, 1] were normalised on purpose, as tf-idf weights are.
    as_is = not scale or 0.1 <= largest.max() <= 1
    scales = np.where(as_is | (largest == 0), 1.0, largest)
    # The few values of a rare feature do not show its range.
    limits = np.where((n_values[indices] > FEW) & (largest > 0), largest, largest.max())
    base = int(indices[0] > 0)
    return SparsePreprocessing(base, int(indices[-1]) + 1 - base, indices, scales, limits)
