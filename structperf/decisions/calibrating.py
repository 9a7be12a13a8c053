"""Fitting a :class:`Calibration`. No probability is 0 or 1, and the weights' scale changes none."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression, minimize
from scipy.special import log_softmax

from structperf._typing import Bools, Floats, Matrix
from structperf.decisions.calibration import Calibration, against_rest, softmax
from structperf.decisions.evidence import effective_sizes, with_evidence
from structperf.losses.target import Target
from structperf.metrics.threshold import weighted_curve

FLOOR = 1e-15  # about the least that 1 − p can be without rounding to 0
_MAX_VALUES = 1 << 18  # more targets without noise do not move a slope and an offset
_MAX_POINTS = 20_000  # to which each class's scores are averaged down
# Offsets that gain less log-likelihood than this, each, are within their own standard error.
_MIN_GAIN = 0.5


def platt(target: Target, scores: Floats) -> Calibration:
    """Return Platt's scaling of (rows, outputs) scores: a logistic fit of the labels to each.

    Of K classes, each is fitted against the rest.
    """
    target, scores = with_evidence(target), scores.reshape(len(scores), -1)
    exclusive = target.y.ndim == 1 and scores.shape[1] > 1
    y: Matrix = sparse.csc_array(target.y) if target.y.ndim == 2 else target.y
    lines = []
    for j, column in enumerate((against_rest(scores) if exclusive else scores).T):
        on = y[:, [j]].toarray().ravel() > 0 if y.ndim == 2 else y == (j if exclusive else 1)
        lines.append(_platt_line(target, on, column))
    slope, offset = np.transpose(lines)
    return Calibration("softmax_vs_rest" if exclusive else "logistic", slope, offset, floor=FLOOR)


def isotonic(target: Target, scores: Floats) -> Calibration:
    """Return the isotonic regression of two classes on one score a row.

    An end that holds only one class is given half a row of the other, as by Jeffreys' prior.
    """
    if not np.isfinite(scores).all():
        raise ValueError("the ranker returned infinite scores, which cannot be interpolated")
    # IsotonicRegression merges scores closer than 1e-15, so it depends on their scale.
    curve = weighted_curve(target.y, np.ravel(scores), target.weight)
    pos, neg = np.diff(curve.tp, prepend=0)[::-1], np.diff(curve.fp, prepend=0)[::-1]
    kept = pos + neg > 0  # a weight may vanish beside the running sum
    mass = (pos + neg)[kept]
    fitted = isotonic_regression(pos[kept] / mass, weights=mass)
    ends = np.union1d(fitted.blocks[:-1], fitted.blocks[1:] - 1)
    levels, units = np.clip(fitted.x, 0, 1), with_evidence(target).units
    assert units is not None
    for end, unit in ((0, units[1]), (1, units[0])):
        distance = np.abs(levels - end)
        if (pure := distance == 0).any():
            added = unit / (2 * mass[pure].sum() + units.sum())
            levels[pure] = abs(end - min(added, distance.min(where=~pure, initial=1) / 2))
    knots = curve.score[::-1][kept][ends]
    return Calibration("interpolated", knots=knots, levels=levels[ends], floor=FLOOR)


def distilled(target: Target, scores: Floats, log_odds: Floats) -> Calibration:
    """Return the line that brings (rows, outputs) scores nearest to a log-loss fit's log-odds.

    Those are already shrunk as far as the evidence asks, so no rows need be held out. Where the
    rows cannot tell the offsets from 0 they are 0, so that the likeliest class is predicted.
    """
    weight, size = target.weight_or_ones, float(effective_sizes(target).sum())
    exclusive = target.y.ndim == 1 and scores.shape[1] > 1
    width = scores.shape[1] if exclusive else 1
    rows = np.flatnonzero(weight)[:: 1 + len(scores) * width // _MAX_VALUES]
    share, lines = weight[rows] / weight[rows].sum(), []
    for start in range(0, scores.shape[1], width):
        own, wanted = (v[rows, start : start + width].astype(float) for v in (scores, log_odds))
        if not exclusive:
            own, wanted = _against_zero(own), _against_zero(wanted)
        free, loss = _fit_line(own, softmax(wanted), share, with_offsets=True)
        tied, tied_loss = _fit_line(own, softmax(wanted), share, with_offsets=False)
        line = tied if size * (tied_loss - loss) < _MIN_GAIN * (own.shape[1] - 1) else free
        lines.append(line if exclusive else _of_first(line))
    slope, offset = np.column_stack(lines)
    return Calibration("softmax" if exclusive else "logistic", slope, offset, floor=FLOOR)


def _platt_line(target: Target, on: Bools, scores: Floats) -> Floats:
    weight, evidence = target.weight_or_ones, target.evidence
    n_on, n_off = evidence[on].sum(), evidence[~on].sum()
    if not (n_on and n_off):  # Laplace's rule of succession
        return np.array([0.0, np.log((n_on + 1) / (n_off + 1))])
    points, masses = [], []
    for rows in (on & (weight > 0), ~on & (weight > 0)):
        order = np.flatnonzero(rows)[np.argsort(scores[rows], kind="stable")]
        starts = np.arange(0, order.size, 1 + order.size // _MAX_POINTS)
        masses.append(np.add.reduceat(weight[order], starts))
        points.append(np.add.reduceat(weight[order] * scores[order], starts) / masses[-1])
    # Platt's targets stop short of 0 and 1, so the slope is finite on separable rows. Each class
    # gives the other about one of its independent rows.
    units = np.array([masses[0].sum() / n_on, masses[1].sum() / n_off])
    strays = units[::-1] / (np.array([n_on, n_off]) * units + units.sum())
    p = np.repeat([1 - strays[0], strays[1]], [part.size for part in points])
    share = np.concatenate(masses) / weight.sum()
    table = _against_zero(np.concatenate(points)[:, None])
    return _of_first(_fit_line(table, np.column_stack([p, 1 - p]), share, with_offsets=True)[0])


def _against_zero(column: Floats) -> Floats:
    return np.hstack([column, np.zeros_like(column)])


def _of_first(line: Floats) -> Floats:
    """Return the slope and the offset of the first of two classes against the second."""
    return np.array([line[0, 0], line[1, 0] - line[1, 1]])


def _fit_line(
    scores: Floats, wanted: Floats, share: Floats, with_offsets: bool
) -> tuple[Floats, float]:
    """Return the slopes (all equal) and the offsets of least cross-entropy, and that entropy."""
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
