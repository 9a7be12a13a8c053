"""Smooth surrogates of the margin, and their risks over rows and over pairs of rows.

A pairwise risk is the mean of ℓ(sᵢ − sⱼ) over positives i and negatives j. Each class's weights
sum to 1, and the result is the risk and its gradients in the two classes' scores.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logsumexp

from structperf._typing import Floats, Indices

PairRisk: TypeAlias = tuple[float, Floats, Floats]

# The exponential goes on as its tangent from here, so a line search's wild steps stay finite.
_LARGEST_EXPONENT = 30.0
_BLOCK_PAIRS = 1 << 18
_GRID_STEP = 1 / 64
_MAX_GRID_CELLS = 1 << 20


def _logistic(margin: Floats) -> tuple[Floats, Floats]:
    return np.logaddexp(0, -margin), -expit(-margin)


def _exponential(margin: Floats) -> tuple[Floats, Floats]:
    exponent = np.minimum(-margin, _LARGEST_EXPONENT)
    slope = np.exp(exponent)
    return slope * (1 + (-margin - exponent)), -slope


def _square(margin: Floats) -> tuple[Floats, Floats]:
    return (1 - margin) ** 2, 2 * (margin - 1)


def _squared_hinge(margin: Floats) -> tuple[Floats, Floats]:
    return _square(np.minimum(margin, 1))


def _square_pairs(pos: Floats, neg: Floats, w_pos: Floats, w_neg: Floats) -> PairRisk:
    """The squared mean of 1 − sᵢ + sⱼ plus the two classes' variances. O(n)."""
    mean_pos, mean_neg = w_pos @ pos, w_neg @ neg
    risk = (1 - mean_pos + mean_neg) ** 2
    risk += w_pos @ (pos - mean_pos) ** 2 + w_neg @ (neg - mean_neg) ** 2
    return float(risk), -2 * w_pos * (1 - pos + mean_neg), 2 * w_neg * (1 - mean_pos + neg)


def _exponential_pairs(pos: Floats, neg: Floats, w_pos: Floats, w_neg: Floats) -> PairRisk:
    """A product of one sum over each class. O(n)."""
    log_pos, log_neg = np.log(w_pos) - pos, np.log(w_neg) + neg
    sum_pos, sum_neg = logsumexp(log_pos), logsumexp(log_neg)
    risk, slope = _exponential(np.array(-sum_pos - sum_neg))
    return float(risk), slope * np.exp(log_pos - sum_pos), -slope * np.exp(log_neg - sum_neg)


def _squared_hinge_pairs(pos: Floats, neg: Floats, w_pos: Floats, w_neg: Floats) -> PairRisk:
    """Each row's active pairs are a run of the other class in sorted order. O(n log n)."""
    centre = w_pos @ pos - 1
    low, high = pos - 1 - centre, neg - centre  # a pair is active where high > low
    g_pos = -2 * w_pos * _excess(high, w_neg, low)
    g_neg = 2 * w_neg * _excess(-low, w_pos, -high)
    # The risk is homogeneous of degree 2 in (low, high), so Euler's identity gives it.
    return float(g_pos @ low + g_neg @ high) / 2, g_pos, g_neg


def _excess(values: Floats, weight: Floats, levels: Floats) -> Floats:
    """Return the weighted sum of (value − level)₊ for each level."""
    order = np.argsort(-values)
    count = np.searchsorted(-values[order], -levels)
    mass = np.append(0.0, np.cumsum(weight[order]))
    moment = np.append(0.0, np.cumsum((weight * values)[order]))
    return moment[count] - levels * mass[count]


def _logistic_pairs(pos: Floats, neg: Floats, w_pos: Floats, w_neg: Floats) -> PairRisk:
    """By a convolution on a grid, to about 1e-9, or exactly where that is no dearer."""
    low = min(pos.min(), neg.min())
    cells = (max(pos.max(), neg.max()) - low) / _GRID_STEP + 5
    if not cells < min(_MAX_GRID_CELLS, pos.size * neg.size / 16):
        return _logistic_blocks(pos, neg, w_pos, w_neg)
    from scipy.signal import fftconvolve  # a quarter of a second, which few fits need

    size = int(cells)
    (at_pos, share_pos), (at_neg, share_neg) = _stencil(pos - low), _stencil(neg - low)
    mass_pos = np.bincount(at_pos.ravel(), (share_pos * w_pos).ravel(), size)
    mass_neg = np.bincount(at_neg.ravel(), (share_neg * w_neg).ravel(), size)
    loss, slope = _logistic(np.arange(1 - size, size, dtype=np.float64) * _GRID_STEP)
    risk = mass_pos @ fftconvolve(loss, mass_neg, "valid")
    by_pos = fftconvolve(slope, mass_neg, "valid")[at_pos]
    by_neg = fftconvolve(slope[::-1], mass_pos, "valid")[at_neg]
    return (
        float(risk),
        w_pos * (share_pos * by_pos).sum(0),
        -w_neg * (share_neg * by_neg).sum(0),
    )


def _stencil(offsets: Floats) -> tuple[Indices, Floats]:
    """Return the four grid points around each offset, and their cubic interpolation weights."""
    t, cell = np.modf(offsets / _GRID_STEP)
    a, b, c, d = t + 1, t, t - 1, t - 2
    shares = np.stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return cell.astype(np.intp) + np.arange(4)[:, None], shares


def _logistic_blocks(pos: Floats, neg: Floats, w_pos: Floats, w_neg: Floats) -> PairRisk:
    risk, g_pos, g_neg = 0.0, np.empty(pos.size), np.zeros(neg.size)
    step = max(1, _BLOCK_PAIRS // neg.size)
    for start in range(0, pos.size, step):
        rows = slice(start, start + step)
        loss, slope = _logistic(pos[rows, None] - neg)
        risk += float(w_pos[rows] @ loss @ w_neg)
        g_pos[rows] = slope @ w_neg
        g_neg -= w_pos[rows] @ slope
    return risk, w_pos * g_pos, w_neg * g_neg


def _linear_link(scores: Floats) -> Floats:
    return np.clip((1 + scores) / 2, 0, 1)


class Surrogate(NamedTuple):
    """A differentiable convex function of the margin."""

    loss: Callable[[Floats], tuple[Floats, Floats]]  # values and slopes
    pairs: Callable[[Floats, Floats, Floats, Floats], PairRisk]
    inverse_link: Callable[[Floats], Floats]  # the probability whose risk a score minimises


SMOOTH_SURROGATES = {
    "logistic": Surrogate(_logistic, _logistic_pairs, expit),
    "exponential": Surrogate(_exponential, _exponential_pairs, lambda s: expit(2 * s)),
    "square": Surrogate(_square, _square_pairs, _linear_link),
    "squared_hinge": Surrogate(_squared_hinge, _squared_hinge_pairs, _linear_link),
}
