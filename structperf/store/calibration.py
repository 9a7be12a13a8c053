"""Probabilities for a classifier whose scores are not probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from structperf._typing import Bools, Floats

# More rows of a class than this do not move two parameters.
_MAX_ROWS = 50_000
# The usual rule: with fewer rows of the rarer class for each feature, a model overfits.
_ROWS_PER_FEATURE = 10


@dataclass(frozen=True)
class Calibration:
    """Platt's scaling: the probability is the logistic function of slope · score + intercept.

    It is fitted to the training rows. ``optimistic`` says that they were too few for their
    scores to stand for those of new rows.
    """

    slope: float
    intercept: float
    optimistic: bool

    def __post_init__(self) -> None:
        if not (math.isfinite(self.slope) and math.isfinite(self.intercept)):
            raise ValueError("a calibration needs finite numbers")

    @classmethod
    def fit(cls, scores: Floats, y: Bools, n_features: int) -> Calibration:
        sizes = np.array([np.count_nonzero(~y), np.count_nonzero(y)])
        rng = np.random.default_rng(0)
        parts = [rng.permutation(scores[rows])[:_MAX_ROWS] for rows in (~y, y)]
        kept = [part.size for part in parts]
        weight = np.repeat(sizes / y.size / kept, kept)
        # Platt's targets stop short of 0 and 1, so the slope is finite on separable rows.
        target = np.repeat([1 / (sizes[0] + 2), 1 - 1 / (sizes[1] + 2)], kept)
        centre, unit = float(scores.mean()), float(scores.std()) or 1.0
        z = (np.concatenate(parts) - centre) / unit

        def log_loss(line: Floats) -> tuple[float, Floats]:
            margin = line[0] * z + line[1]
            residual = weight * (expit(margin) - target)
            value = weight @ (np.logaddexp(0, margin) - target * margin)
            return value, np.array([residual @ z, residual.sum()])

        start, bounds = [0.0, math.log(sizes[1] / sizes[0])], [(0, None), (None, None)]
        slope, intercept = minimize(log_loss, start, jac=True, bounds=bounds, tol=1e-10).x.tolist()
        optimistic = bool(sizes.min() < _ROWS_PER_FEATURE * n_features)
        return cls(slope / unit, intercept - slope * centre / unit, optimistic)

    def __call__(self, scores: Floats) -> Floats:
        return expit(self.slope * scores + self.intercept)
