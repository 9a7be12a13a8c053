"""The rule that turns scores of K classes into the predictions that are best for a measure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar

from structperf._typing import Floats, Indices, Matrix
from structperf.decisions.rules import (
    ClassRule,
    CutPoints,
    best_columns,
    entry_rows,
    log_scores,
    row_maximum,
    shares,
    with_values,
)
from structperf.losses.matrix import confusion_matrix
from structperf.losses.target import Target

# Offsets start at −γ·ln(class share). 0 is argmax, and 1 suits the balanced accuracy.
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25)
# The softmax that smooths the measure, in calibrated log-odds. A sharper one follows single rows.
_WIDTH = 0.25
# What ½·offset² costs, in rows that are got right. It holds the offsets of small classes back.
_RIDGE = 1.0
_MAX_STEPS = 40  # by when the measure has settled to three places
# A probability of 0 is taken as this far below the row's best in the log-loss; else one such row
# would set the temperature.
_MAX_LOG_LOSS = 15.0
# A class is lost if its rows' mean ln p is this far below that of its share. A model that has
# merely learnt nothing is near 0.
_COLLAPSE_LOG_RATIO = 1.0
# A cut point is tried at this many quantiles of the positions, if so many matrices are this small.
_CUT_STEPS, _CUT_CELLS = 400, 2_000_000
_MAX_SWEEPS = 30  # over the cut points, which settle in about five


def class_rule(
    measure: Any, target: Target, scores: Matrix, probabilities: bool = False
) -> ClassRule | CutPoints:
    """Return the best rule found for held-out scores, never worse on them than their argmax.

    The candidates are offsets, the least expected cost if the measure is a mean cost, and cut
    points if its classes are ordered. Sparse scores are CSR.
    """
    logs = log_scores(scores, probabilities)
    temperature = best_temperature(target, logs)

    def candidates() -> Iterator[ClassRule | CutPoints]:
        zeros = np.zeros(target.n_classes)
        yield ClassRule(zeros)
        # A row's expected costs are dense, so sparse scores make do with offsets.
        costs = None if sparse.issparse(logs) else measure.costs(zeros.size, _sizes(target))
        if costs is not None:
            yield ClassRule(zeros, costs, temperature)
        yield ClassRule(class_offsets(measure, target, logs, temperature))
        if measure.ordered:
            rounding = CutPoints(_middles(zeros.size), temperature)
            yield replace(rounding, cuts=cut_points(measure, target, rounding.position(logs)))

    best = max(candidates(), key=lambda rule: value_of(measure, target, rule.predict(logs)))
    return replace(best, probabilities=probabilities)


def value_of(measure: Any, target: Target, predicted: Indices) -> float:
    """Return the measure of predicted class codes, negated where lower is better."""
    matrix = confusion_matrix(target.y, predicted, target.weight, target.n_classes)
    return float(_signed(measure, matrix))


def has_lost_class(target: Target, probabilities: Floats) -> bool:
    """Say whether some class's own rows get far less probability than its share of all rows.

    No offset mends that. It befalls rare classes, on which boosting may even diverge.
    """
    sizes = _sizes(target)
    own = np.log(probabilities[np.arange(target.y.size), target.y].clip(0) + np.exp(-_MAX_LOG_LOSS))
    weighted = own if target.weight is None else own * target.weight
    totals, seen = np.bincount(target.y, weighted, sizes.size), sizes > 0
    return bool(
        (totals[seen] / sizes[seen] < np.log(sizes[seen] / sizes.sum()) - _COLLAPSE_LOG_RATIO).any()
    )


def best_temperature(target: Target, scores: Matrix) -> float:
    """Return the number by which to divide ln p, or margins, for the least log-loss."""
    weight = np.ones(scores.shape[0]) if target.weight is None else target.weight
    if sparse.issparse(scores):
        rows = entry_rows(scores)
        behind, is_true = row_maximum(scores)[rows] - scores.data, scores.indices == target.y[rows]
        spread = behind @ weight[rows] / (weight[rows].sum() or 1.0)
    else:
        rows, ranges = np.arange(len(scores)), np.ptp(scores, axis=1)
        spread = np.quantile(ranges, 0.5, weights=weight, method="inverted_cdf")

    def log_loss(log_temperature: float) -> float:
        p = shares(scores, np.exp(log_temperature))
        if sparse.issparse(p):
            true = np.bincount(rows, p.data * is_true, weight.size)
        else:
            true = p[rows, target.y]
        # The labels are smoothed by one row's share, so that no error does not mean no doubt.
        return float(
            -weight @ np.log(true + np.exp(-_MAX_LOG_LOSS)) + spread / np.exp(log_temperature)
        )

    if not 0 < spread < np.inf:
        return 1.0
    bounds = np.log(spread) - 7, np.log(spread) + 3
    return float(np.exp(minimize_scalar(log_loss, bounds=bounds, options={"xatol": 0.02}).x))


def class_offsets(
    measure: Any, target: Target, scores: Matrix, temperature: float | None = None
) -> Floats:
    """Return what to add to each column of ln p, or of margins, before the argmax.

    The start is the best power of the class shares. From there the smoothed measure is maximised,
    with a ridge towards that start. The result is never worse on these rows than no offsets.
    """
    temperature = temperature or best_temperature(target, scores)
    sizes = _sizes(target)
    rarity = np.where(sizes > 0, -np.log(np.maximum(sizes / sizes.max(), 1e-300)), 0.0)
    smooth = measure.smooth(target)
    delta = _smooth_delta(measure, target, scores / (temperature * _WIDTH), smooth)
    start = min((power * rarity for power in _POWERS), key=lambda offsets: delta(offsets)[0])
    rows = smooth.rows_per_unit

    def objective(offsets: Floats) -> tuple[float, Floats]:
        (value, gradient), away = delta(offsets), offsets - start
        return rows * value + _RIDGE * (away @ away) / 2, rows * gradient + _RIDGE * away

    options = {"maxiter": _MAX_STEPS, "ftol": 1e-5}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x

    def value(offsets: Floats) -> float:
        return value_of(measure, target, best_columns(ClassRule(offsets).decision_function(scores)))

    none = np.zeros(sizes.size)
    floor = value(none)
    tried = (share * temperature * offsets for share in (1, 0.5) for offsets in (found, start))
    return next((offsets for offsets in tried if value(offsets) >= floor), none)


def cut_points(
    measure: Any, target: Target, position: Floats, start: Floats | None = None
) -> Floats:
    """Return the K − 1 ascending cuts of positions that are best for a measure of ordered classes.

    Each cut in turn moves to its best place, from where every class gets its true share of the
    rows. The result is never worse than ``start``, by default the middles between class codes.
    """
    k = target.n_classes
    start = _middles(k) if start is None else start
    distinct = np.unique(position)
    middles = distinct[:-1] / 2 + distinct[1:] / 2
    steps = int(np.clip(_CUT_CELLS // k**2, 2 * k, _CUT_STEPS))
    chosen = np.unique(np.linspace(0, middles.size - 1, min(steps, middles.size)).astype(np.intp))
    edges = np.concatenate([[np.nextafter(distinct[0], -np.inf)], middles[chosen], distinct[-1:]])
    cell = np.searchsorted(edges, position) * k + target.y
    # below[j, c] is the weight of class c at or below edge j.
    below = np.bincount(cell, target.weight, edges.size * k).reshape(-1, k).cumsum(axis=0)
    places = np.searchsorted(below.sum(axis=1), below[-1].cumsum()[:-1]).clip(max=edges.size - 1)
    places = np.concatenate([[0], places, [edges.size - 1]])
    for _ in range(_MAX_SWEEPS):
        before = places.copy()
        for cut in range(1, k):
            tried = np.arange(places[cut - 1], places[cut + 1] + 1)
            matrices = np.tile(np.diff(below[places], axis=0).T, (tried.size, 1, 1)).astype(float)
            matrices[:, :, cut - 1] = below[tried] - below[tried[0]]
            matrices[:, :, cut] = below[tried[-1]] - below[tried]
            values = _signed(measure, matrices)
            if values.max() > values[places[cut] - tried[0]] + 1e-12:
                best = np.flatnonzero(values == values.max())
                places[cut] = tried[best[best.size // 2]]
        if np.array_equal(places, before):
            break
    return max(
        (start, edges[places[1:-1]]),
        key=lambda cuts: value_of(measure, target, np.searchsorted(cuts, position)),
    )


def _middles(n_classes: int) -> Floats:
    return np.arange(0.5, n_classes - 1, dtype=np.float64)


def _sizes(target: Target) -> Floats:
    return np.bincount(target.y, target.weight, target.n_classes).astype(np.float64)


def _signed(measure: Any, matrix: Floats) -> Floats:
    return measure.from_matrix(matrix) * (1 if measure.greater_is_better else -1)


def _smooth_delta(
    measure: Any, target: Target, scores: Matrix, smooth: Any
) -> Callable[[Floats], tuple[float, Floats]]:
    """Return offsets ↦ the smooth Δ of the moved scores, and its gradient."""

    def dense(offsets: Floats) -> tuple[float, Floats]:
        value, gradient = smooth(scores + offsets / _WIDTH)
        return value, gradient.sum(axis=0) / _WIDTH

    if not sparse.issparse(scores):
        return dense
    k, rows, columns = target.n_classes, entry_rows(scores), scores.indices
    cells = target.y[rows] * k + columns
    weight = 1.0 if target.weight is None else target.weight[rows]
    sign = -1 if measure.greater_is_better else 1

    def of_entries(offsets: Floats) -> tuple[float, Floats]:
        share = shares(with_values(scores, scores.data + offsets[columns] / _WIDTH)).data
        matrix: Any = np.bincount(cells, share * weight, k * k).reshape(k, k)
        slope = sign * measure.matrix_gradient(matrix).ravel()[cells]
        slope -= np.bincount(rows, slope * share)[rows]
        gradient = np.bincount(columns, slope * share * weight, k) / _WIDTH
        return float(-_signed(measure, matrix)), gradient

    return of_entries
