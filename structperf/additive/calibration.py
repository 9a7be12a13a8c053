"""Probabilities for scores that were trained for a measure.

A slope and offsets are fitted to the probabilities of the log-loss model, not to the labels. Those
are already shrunk as far as the evidence asks, so no rows need be held out.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from structperf._typing import Floats

_MOST_VALUES = 1 << 18  # more targets without noise do not move a slope and an offset
# Offsets that gain less log-likelihood than this, each, are within their own standard error.
_UNSEEN_GAIN = 0.5


def probabilities(scores: Floats, calibration: Floats, exclusive: bool) -> Floats:
    """Return the softmax of (rows, outputs) scores if ``exclusive``, else each one's sigmoid."""
    log_odds = calibration[0] * scores + calibration[1]
    return np.asarray(softmax(log_odds, axis=1) if exclusive else expit(log_odds))


def calibrate(scores: Floats, wanted: Floats, weight: Floats | None, exclusive: bool) -> Floats:
    """Return each output's slope, then its offset, given the log-odds that are ``wanted``.

    Where the rows cannot tell the offsets from 0 they are 0, so that the likeliest class is also
    the one that is predicted.
    """
    if not exclusive and scores.shape[1] > 1:
        by_label = zip(scores.T[..., None], wanted.T[..., None], strict=True)
        return np.hstack([calibrate(s, w, weight, exclusive) for s, w in by_label])
    weight = np.ones(len(scores)) if weight is None else weight
    rows = np.flatnonzero(weight)[:: 1 + scores.size // _MOST_VALUES]
    total, share = weight.sum(), weight[rows] / weight[rows].sum()
    scores, wanted = scores[rows], wanted[rows].astype(np.float64)
    if not exclusive:
        scores, wanted = (np.hstack([v, np.zeros_like(v)]) for v in (scores, wanted))
    free, loss = _fit(scores, softmax(wanted, axis=1), share, with_offsets=True)
    tied, tied_loss = _fit(scores, softmax(wanted, axis=1), share, with_offsets=False)
    best = tied if total * (tied_loss - loss) < _UNSEEN_GAIN * (scores.shape[1] - 1) else free
    return best if exclusive else np.array([[best[0, 0]], [best[1, 0] - best[1, 1]]])


def _fit(scores: Floats, wanted: Floats, share: Floats, with_offsets: bool) -> tuple[Floats, float]:
    centre = share @ scores * with_offsets
    unit = float(np.sqrt(share @ np.var(scores - centre, axis=1))) or 1.0
    z, shares = (scores - centre) / unit, share[:, None]
    rate = share @ wanted
    # The loss is divided by this, so that a rare class is fitted as finely as a common one.
    entropy = float(-rate @ np.log(rate + 1e-300)) or 1.0

    def cross_entropy(line: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(line[0] * z + line[1:], axis=1)
        residual = shares * (np.exp(log_p) - wanted)
        slope = np.append(np.vdot(residual, z), residual.sum(axis=0) * with_offsets)
        return -np.vdot(shares * wanted, log_p) / entropy, slope / entropy

    start = np.append(1.0, np.log(rate + 1e-300) * with_offsets)
    bounds = [(1e-6, None)] + [(None, None)] * rate.size  # the order of the rows is kept
    found = minimize(cross_entropy, start, jac=True, bounds=bounds, tol=1e-12)
    slope = found.x[0] / unit
    return np.array([np.full(rate.size, slope), found.x[1:] - slope * centre]), found.fun * entropy
