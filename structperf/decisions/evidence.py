"""How much evidence rows hold, whatever their weights, copies and subjects.

Rows that are equal in features and label form a *cell*, and only its total weight is looked at, so
weights equal repeats, at any scale. A cell is one observation, copied or weighted, unless it counts
several that coincide by chance. Those are told apart by the cells that differ only in the label,
which chance makes and copying does not.
"""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.fingerprints import feature_ranks, fingerprints
from structperf.losses.base import Measure
from structperf.losses.target import Target

# With so few cells in all, or in one class, a common divisor of their counts may be an accident.
_FEW_CELLS, _FEW_IN_CLASS = 32, 8
# If a share s of the cells meet another class, a share (1 − s) to this power must be single rows.
# It would be 1 if the features said nothing about the class.
_SEPARATION = 5
_NEGLIGIBLE_EFFECT = 1.25  # a design effect below which repeated rows are taken as they come
# The heaviest cells are winsorised, as they bear on few parameters, and the effect is capped.
_WINSORISED, _MAX_WEIGHT_EFFECT = 0.01, 4.0
_MAX_COUNT = 10**6  # in the lightest cell of a table of counts
_ROWS_FOR_DESIGN_EFFECT, _MIN_CLUSTERS, _MAX_OUTPUTS = 1 << 16, 64, 8


def with_evidence(target: Target, X: Matrix = None) -> Target:
    """Return the target with its fingerprints, observations and units; the weights are unchanged.

    ``X`` holds the columns that a model may use. Without it, the target's own fingerprints say
    which rows are copies, and without those none are. A target that has its units is returned.
    """
    if target.units is not None:
        return target
    if X is not None and target.fingerprints is None:
        target = replace(target, fingerprints=fingerprints(X))
    units = np.ones(target.n_classes if _has_classes(target) else 1)
    keys = _feature_keys(target)
    n_repeats = 0 if keys is None else np.count_nonzero(np.diff(np.sort(keys)) == 0)
    is_plain = target.weight is None and (
        not n_repeats or n_repeats <= _WINSORISED * np.bincount(target.class_codes).min()
    )
    if not is_plain and target.queries is None:
        observed, units = _observations(target, keys, X, units.size)
        is_own = np.array_equal(observed, target.weight_or_ones)
        target = replace(target, observation_weight=None if is_own else observed)
    target = replace(target, units=units)
    if target.subjects is None:
        return target
    return replace(target, units=units * design_effect(target, target.subjects, X))


def with_prior(target: Target, prior: Any) -> Target:
    """Return the target with its classes reweighted to their true shares, and the same total.

    ``prior`` is the share of positives, or of each class. The evidence stays what it was.
    """
    if prior is None:
        return target
    if not _has_classes(target):
        raise ValueError("prior is the true share of each class, so labels and grades take none")
    shares = _checked_prior(prior, target.n_classes)
    target, codes = with_evidence(target), target.class_codes
    sizes = np.bincount(codes, target.weight, shares.size)
    if not sizes.all():
        raise ValueError("prior gives a share to a class that has no row with any weight")
    return reweighted(target, shares * sizes.sum() / sizes)


def in_evidence_units(target: Target, measure: Measure) -> tuple[Target, Measure]:
    """Rescale the weights so that the lightest class weighs the least evidence of any class.

    Their ratios stay, and with them the measure, whose cut-off follows if it is a count of rows.
    Rows without weights get none if the measure could not be trained with them.
    """
    target = with_evidence(target)
    if target.weight is None:
        if target.unit == 1 or target.queries is not None:
            return target, measure
        needs_oracle = target.y.dtype == bool and target.y.ndim == 1 and not measure.smooth(target)
        if needs_oracle and not getattr(measure, "supports_weights", True):
            return target, measure
    scale = 1 / target.unit
    return reweighted(target, scale), measure.for_subsample(scale)


def effective_sizes(target: Target) -> Floats:
    """Return how many independent rows each class is worth, or all rows for labels and grades."""
    target = with_evidence(target)
    assert target.units is not None
    return np.bincount(target.class_codes, target.weight, target.units.size) / target.units


def evidence_ratio(target: Target, other: Target) -> float:
    """Return how many times as much one target says of log-odds as another of the same classes."""
    own, others = (np.sum(1 / sizes[sizes > 0]) for sizes in map(effective_sizes, (target, other)))
    return float(others / own)


def clusters(target: Target) -> Indices:
    """Return a code for each row, equal where rows share a subject or a query, or else are copies.

    Queries and subjects that overlap are joined, unless that leaves too few to compare.
    """
    subjects, queries = target.subjects, None if target.queries is None else target.queries.codes
    if subjects is not None and queries is not None:
        subjects, queries = _codes(subjects), _codes(queries)
        size = subjects.max() + queries.max() + 2
        links = sparse.coo_array(
            (np.ones(queries.size), (subjects, size - 1 - queries)), [size] * 2
        )
        count, joined = connected_components(links, directed=False)
        is_enough = 4 * count >= min(subjects.max() + 1, queries.max() + 1, _MIN_CLUSTERS) + 4
        return _codes(joined[subjects]) if is_enough else subjects
    if subjects is not None or queries is not None:
        return _codes(queries if subjects is None else subjects)
    target, own = with_evidence(target), np.arange(target.y.shape[0])
    if target.observation_weight is None or (keys := _feature_keys(target)) is None:
        return own
    is_copy = target.observation_weight > target.weight_or_ones * (1 + 1e-9)
    return _codes(np.where(is_copy, own.size + _codes(keys + label_keys(target)), own))


def variance(target: Target, influence: Floats) -> Floats:
    """Return the sandwich variance of Σ weight·influence, for each column of ``influence``."""
    values = influence.reshape(len(influence), -1)
    if target.subjects is None:
        total = _independent_variance(with_evidence(target), values)
    else:
        total = _cluster_variance(target, target.subjects, values)
    return total.reshape(influence.shape[1:])


def design_effect(target: Target, codes: Indices, X: Matrix = None) -> float:
    """Return how many times the clusters ``codes`` raise the variance of a model's coefficients.

    It is the mean over the features of the sandwich's ratio, with residuals from a linear fit (Rao
    and Scott's first-order correction). Rows of a cluster thus lose evidence only as far as both
    their features and their errors are alike. Without ``X`` the features are taken to be equal.
    """
    codes = _codes(codes)
    step = max(min(codes.size // _ROWS_FOR_DESIGN_EFFECT, codes.max() // _MIN_CLUSTERS), 1)
    rows = np.flatnonzero((codes % step == 0) & (target.weight_or_ones > 0))
    part, codes = target.take(rows), codes[rows]
    observed = None if part.observation_weight is None else part.observation_weight * part.evidence
    if observed is not None:
        observed /= part.weight_or_ones
    part = replace(part, weight=part.evidence, observation_weight=observed)
    share, outputs = part.weight_or_ones / part.weight_or_ones.sum(), _outputs(part)
    features = np.empty((rows.size, 0)) if X is None else feature_ranks(X, rows)
    features = features[:, np.ptp(features, axis=0) > 0]
    features, residuals = features - share @ features, outputs - share @ outputs
    # Where clusters are few, a fit would explain their differences away.
    if np.unique(codes).size > 4 * features.shape[1] > 0:
        weighted = features.T * share
        residuals -= features @ np.linalg.lstsq(weighted @ features, weighted @ residuals)[0]
    queries = None if part.queries is None else part.queries.codes
    is_nested = queries is not None and _codes(queries).max() == _codes(queries, codes).max()
    ratios = []
    for feature in features.T if features.size else [np.ones(rows.size)]:
        scores = residuals * feature[:, None]
        scores -= share @ scores
        if queries is not None and is_nested:
            apart = _cluster_variance(part, queries, scores).sum()
        else:
            apart = _independent_variance(part, scores).sum()
        ratios.append(_cluster_variance(part, codes, scores).sum() / apart if apart else 1.0)
    return max(float(np.minimum(ratios, np.quantile(ratios, 0.9, method="lower")).mean()), 1.0)


def label_keys(target: Target) -> Array:
    """Return a hash of each row's class, grade or set of labels."""
    y = target.y
    keys = fingerprints(y if y.ndim == 2 else (y,))
    return keys * np.uint64(0xD6E8FEB86659FD93)  # so that they cancel no hash of the features


def _feature_keys(target: Target) -> Array | None:
    """Return the fingerprints with all else that tells two observations apart, but the label."""
    money = () if target.money is None else (target.money.amount, target.money.cost)
    columns = [c for c in (target.subjects, target.time, target.sensitive, *money) if c is not None]
    if target.fingerprints is None or not columns:
        return target.fingerprints
    return target.fingerprints + fingerprints(tuple(columns), first_column=1 << 40)


def _observations(
    target: Target, keys: Array | None, X: Matrix, n_classes: int
) -> tuple[Floats, Floats]:
    """Return the weight of each row's observation, and of an independent row of each class."""
    observed, units = np.zeros(target.y.shape[0]), np.ones(n_classes)
    rows = np.flatnonzero(target.weight_or_ones)
    weight, classes = target.weight_or_ones[rows], target.class_codes[rows]
    keys = rows.astype(np.uint64) if keys is None else keys[rows]
    _, first, cells = np.unique(
        keys + label_keys(target)[rows], return_index=True, return_inverse=True
    )
    places = _codes(keys[first])
    is_mixed, cell_class = np.bincount(places)[places] > 1, classes[first]
    is_rare = cell_class != np.bincount(cell_class).argmax()
    overlap = float(is_mixed[is_rare].mean() if is_rare.any() else is_mixed.mean())
    is_saturated = overlap >= 0.5 or _fills_grid(X, rows[first], places.max() + 1)
    is_few = first.size <= _FEW_CELLS
    stated = _stated_weight(weight, classes, is_saturated, has_repeats=rows.size > first.size)
    # Were survey weights counts of thousands, nearly every cell would meet another class.
    lightest = _MAX_COUNT if is_few or is_mixed.mean() > 0.9 else _FEW_CELLS
    members = [np.flatnonzero(classes == k) for k in range(n_classes)]
    found = {k: _Cells(weight[own], cells[own]) for k, own in enumerate(members) if own.size}
    are_counts = any(c.step and c.totals.min() <= lightest * c.step for c in found.values())
    for k, own in found.items():
        step = own.step if are_counts else 0.0
        singles = np.mean(own.totals < 1.5 * step if step else own.n_rows == 1)
        if is_few or own.totals.size < (_FEW_IN_CLASS if is_saturated else 2):
            each = stated[members[k]]
        elif is_saturated or singles >= (1 - overlap) ** _SEPARATION:
            each = np.full(own.weight.size, step) if step else own.weight
        elif step and _weight_effect(own.totals) < _NEGLIGIBLE_EFFECT * step:
            each = np.full(own.weight.size, step)
        else:
            each = own.totals[own.cells]
        observed[rows[members[k]]] = each
        units[k] = _weight_effect(each, own.weight / each)
    return observed, units


class _Cells:
    """The cells of one class. ``step`` is their totals' greatest common divisor, or 0."""

    def __init__(self, weight: Floats, cells: Indices) -> None:
        self.weight, self.cells, lightest = weight, _codes(cells), weight.min()
        self.n_rows = np.bincount(self.cells)
        self.totals = (
            np.bincount(self.cells, weight / lightest) * lightest
        )  # exact if all are equal
        self.step = _common_divisor(self.totals)


def _stated_weight(
    weight: Floats, classes: Indices, is_saturated: bool, has_repeats: bool
) -> Floats:
    """Return each row's weight of one observation, taking the rows as they are given."""
    by_class = _codes(classes).max() == _codes(classes, weight).max()
    if by_class and (has_repeats or not is_saturated or np.ptp(weight) == 0):
        return weight
    step = 1.0 if is_saturated and (weight == np.round(weight)).all() else _common_divisor(weight)
    return np.full(weight.size, step) if step else weight


def _fills_grid(X: Matrix, rows: Indices, n_distinct: int) -> bool:
    """Say whether rows take most combinations of their columns' values, and so must coincide."""
    if X is None or rows.size > _ROWS_FOR_DESIGN_EFFECT:
        return False
    levels = feature_ranks(X, rows).max(axis=0, initial=0) + 1
    return bool(levels.max(initial=1) <= max(n_distinct / 2, _FEW_CELLS / 4)) and (
        math.prod(levels.tolist()) <= 4 * n_distinct
    )


def _common_divisor(values: Floats) -> float:
    """Return the largest number of which all values are whole multiples, or 0 if there is none."""
    lightest, count = float(values.min()), 1
    ratios = values / lightest
    while ratios.max() * count < 1e9:
        multiples = ratios * count
        is_off = np.abs(multiples - np.round(multiples)) > 1e-11 * multiples
        if not is_off.any():
            return lightest / count
        fraction = Fraction(multiples[is_off].min()).limit_denominator(_MAX_COUNT // count)
        if fraction.denominator == 1:
            break
        count *= fraction.denominator
    return 0.0


def _weight_effect(weight: Floats, counts: Floats | None = None) -> float:
    """Return Kish's Σw² / Σw for observations of these weights, each there ``counts`` times."""
    if np.ptp(weight) == 0:
        return float(weight[0])
    order = np.argsort(weight)
    heaviest = weight[order[-1]]
    weight, counts = (
        weight[order] / heaviest,
        np.ones(order.size) if counts is None else counts[order],
    )
    below = np.cumsum(counts)
    kept = np.minimum(weight, weight[np.searchsorted(below, (1 - _WINSORISED) * below[-1] - 1e-6)])
    mean = counts @ weight / below[-1]
    effect = below[-1] * (counts @ kept**2) / (counts @ kept) ** 2
    return float(heaviest * mean * min(effect, _MAX_WEIGHT_EFFECT))


def _independent_variance(target: Target, values: Floats) -> Floats:
    weight = target.weight_or_ones
    observed = weight if target.observation_weight is None else target.observation_weight
    return np.asarray((weight * observed) @ values**2)


def _cluster_variance(target: Target, codes: Indices, values: Floats) -> Floats:
    weight = target.weight_or_ones
    return np.array([np.sum(np.bincount(codes, weight * column) ** 2) for column in values.T])


def _outputs(target: Target) -> Floats:
    """Return the grades, or indicators of the commonest classes or labels, as columns."""
    y = target.y
    if y.ndim == 1 and y.dtype.kind in "bf":
        return y.astype(np.float64)[:, None]
    if y.ndim == 1:
        y = sparse.csr_array((np.ones(y.size), (np.arange(y.size), y)))
    y = sparse.csc_array(y, dtype=np.float64)
    common = np.argsort(-(y.T @ target.weight_or_ones), kind="stable")[:_MAX_OUTPUTS]
    return np.asarray(y[:, common].toarray())


def reweighted(target: Target, factors: Floats | float) -> Target:
    """Return the target with each class's weights multiplied by its factor."""
    assert target.units is not None
    factors = np.broadcast_to(factors, target.units.shape)
    by_row, observed = factors[target.class_codes], target.observation_weight
    weight = target.weight_or_ones * by_row
    return replace(
        target,
        weight=None if np.allclose(weight, 1, rtol=1e-12, atol=0) else weight,
        observation_weight=None if observed is None else observed * by_row,
        units=target.units * factors,
    )


def _checked_prior(prior: Any, n_classes: int) -> Floats:
    shares = np.asarray(prior)
    if shares.dtype.kind in "fiu" and shares.ndim == 0 and n_classes == 2:
        shares = np.array([1 - shares, shares])
    is_shaped = shares.dtype.kind in "fiu" and shares.shape == (n_classes,)
    if not (is_shaped and (shares > 0).all() and abs(shares.sum() - 1) < 1e-6):
        wanted = (
            "the true share of positives, above 0 and below 1"
            if n_classes == 2
            else f"the true shares of the {n_classes} classes, which are above 0 and sum to 1"
        )
        raise ValueError(f"prior must be {wanted}, got {prior!r}")
    return shares.astype(np.float64)


def _has_classes(target: Target) -> bool:
    return target.y.ndim == 1 and target.y.dtype.kind != "f"


def _codes(*columns: Any) -> Indices:
    """Return codes from 0 that are equal where all the columns are."""
    codes = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        codes = _codes(codes * codes.size + _codes(column))
    return codes
