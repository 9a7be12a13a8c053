"""Counts from n × L indicators, dense or CSR, at a cost in proportion to the stored entries."""

from __future__ import annotations

import numpy as np
import scipy

from structperf._typing import Floats, Indices, Matrix


def marked(indicator: Matrix) -> tuple[Indices, Indices]:
    """Return the row and the label of each mark, by row."""
    rows, labels = indicator.nonzero()
    return rows.astype(np.intp, copy=False), labels.astype(np.intp, copy=False)


def totals(indicator: Matrix, weight: Floats | None, by_row: bool = False) -> Floats:
    """Return the weight of the rows that carry each label, or each row's number of labels."""
    rows, labels = marked(indicator)
    if by_row:
        return np.bincount(rows, minlength=indicator.shape[0]).astype(np.float64)
    total = np.bincount(labels, None if weight is None else weight[rows], indicator.shape[1])
    return total.astype(np.float64, copy=False)


def both(y: Matrix, output: Matrix) -> Matrix:
    """Return the indicator of the marks that two indicators share."""
    if scipy.sparse.issparse(y) or scipy.sparse.issparse(output):
        return scipy.sparse.csr_array(y, dtype=bool).multiply(
            scipy.sparse.csr_array(output, dtype=bool)
        )
    return np.logical_and(y, output)


def table(right: Floats, true: Floats, predicted: Floats, size: float | Floats) -> list[Floats]:
    """Return tp, fp, fn and tn from the margins; rounding never takes one below 0."""
    cells = right, predicted - right, true - right, size - true - (predicted - right)
    return [np.maximum(cell, 0) for cell in np.broadcast_arrays(*cells)]


def label_counts(
    y: Matrix, output: Matrix, weight: Floats | None = None, by_row: bool = False
) -> list[Floats]:
    """Return tp, fp, fn and tn of each label, or of each row."""
    n, n_labels = y.shape
    size = n_labels if by_row else n if weight is None else weight.sum()
    right, true, predicted = (totals(part, weight, by_row) for part in (both(y, output), y, output))
    return table(right, true, predicted, size)
