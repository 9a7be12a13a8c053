"""The location and spread of each feature, for dense and sparse data alike."""

from __future__ import annotations

import numpy as np
from sklearn.preprocessing import StandardScaler

from structperf._typing import Floats, Matrix


def column_moments(X: Matrix, weight: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each column's mean and variance; that of a constant column is exactly 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        scaler = StandardScaler(with_mean=False).fit(X, sample_weight=weight)
        mean, variance = scaler.mean_.astype(np.float64), scaler.var_.astype(np.float64)
        if not np.isfinite(variance + mean**2).all():
            raise ValueError("X holds values whose squares overflow; scale the features")
    # Rounding in the mean leaves a constant column with a tiny variance.
    return mean, np.where(variance > (1e-13 * mean) ** 2, variance, 0.0)
