"""The map from a model's scores to probabilities. It needs only NumPy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from structperf._typing import Floats

LINKS = (
    "identity",
    "logistic",
    "softmax",
    "one_vs_rest",
    "softmax_vs_rest",
    "clipped",
    "interpolated",
)
_EXCLUSIVE = ("identity", "softmax", "one_vs_rest", "softmax_vs_rest")


@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns (rows, outputs) scores into probabilities of that shape. Two classes have one output.

    Attributes
    ----------
    link : str
        With z = slope · score + offset:

        - "identity": z, for scores that are probabilities already;
        - "logistic": the sigmoid of each z;
        - "softmax": the softmax of a row's z;
        - "one_vs_rest": the sigmoids, divided by their sum;
        - "softmax_vs_rest": the same, where a score is first replaced by the log-odds of its
          class in the softmax of the scores;
        - "clipped": (1 + z) / 2, within 0 and 1;
        - "interpolated": linear between ``levels`` at ascending ``knots``, and constant beyond.
    slope, offset : float, or ndarray with one for each output
    knots, levels : ndarray, optional
    odds_factor : float, or ndarray with one for each output, optional
        Then multiplies the odds: it corrects for a prior, or undoes class weights.
    floor : float
        Last, probabilities are kept this far from 0 and from 1.
    """

    link: str
    slope: float | Floats = 1.0
    offset: float | Floats = 0.0
    knots: Floats | None = None
    levels: Floats | None = None
    odds_factor: float | Floats | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        if self.link not in LINKS:
            raise ValueError(f"link must be one of {', '.join(LINKS)}, got {self.link!r}")
        numbers = (self.slope, self.offset, self.knots, self.levels, self.odds_factor, self.floor)
        if not all(part is None or np.isfinite(part).all() for part in numbers):
            raise ValueError("a calibration needs finite numbers")
        knots, levels = np.asarray(self.knots), np.asarray(self.levels)
        if self.link == "interpolated" and not (knots.ndim == 1 and knots.shape == levels.shape):
            raise ValueError("an interpolated calibration needs one level for each knot")

    def __call__(self, scores: Floats) -> Floats:
        p = self._linked(np.asarray(scores, dtype=np.float64))
        if self.odds_factor is not None:
            scaled = self.odds_factor * p
            exclusive = self.link in _EXCLUSIVE and p.ndim == 2 and p.shape[1] > 1
            p = _normalised(scaled) if exclusive else scaled / (scaled + (1 - p))
        return np.clip(p, self.floor, 1 - self.floor) if self.floor else p

    def _linked(self, scores: Floats) -> Floats:
        if self.link == "softmax_vs_rest":
            scores = against_rest(scores)
        z = self.slope * scores + self.offset
        if self.link == "identity":
            return z
        if self.link == "softmax":
            return softmax(z)
        if self.link == "clipped":
            return np.clip((1 + z) / 2, 0, 1)
        if self.link == "interpolated":
            assert self.knots is not None and self.levels is not None
            return _interpolated(z, self.knots, self.levels)
        if self.link == "logistic":
            return sigmoid(z)
        return _normalised(np.maximum(sigmoid(z), np.finfo(np.float64).tiny))


IDENTITY = Calibration("identity")


def sigmoid(z: Floats) -> Floats:
    """Return 1 / (1 + exp(−z))."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def softmax(z: Floats) -> Floats:
    """Return the softmax of each row."""
    return _normalised(np.exp(z - z.max(axis=1, keepdims=True)))


def _normalised(mass: Floats) -> Floats:
    return mass / mass.sum(axis=1, keepdims=True)


def against_rest(scores: Floats) -> Floats:
    if scores.shape[1] == 2:
        return scores - scores[:, ::-1]
    shifted = scores - scores.max(axis=1, keepdims=True)
    logs = np.minimum(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)), -1e-12)
    return logs - np.log(-np.expm1(logs))


def _interpolated(scores: Floats, knots: Floats, levels: Floats) -> Floats:
    """Do what ``np.interp`` does without a slope, which overflows between subnormal knots."""
    scores = np.clip(scores, knots[0], knots[-1])
    left = np.searchsorted(knots, scores, side="right") - 1
    right = np.minimum(left + 1, knots.size - 1)
    unit = 2.0 if np.abs(knots).max() > 1e300 else 1.0  # or their difference overflows
    low, high = knots[left] / unit, knots[right] / unit
    part = np.divide(scores / unit - low, high - low, out=np.zeros(low.shape), where=high > low)
    return levels[left] + (levels[right] - levels[left]) * part
