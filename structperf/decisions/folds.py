"""The folds of every cross-validation and holdout in the library.

The rows of a subject or a query stay together, and so do copies of a row. With time, folds run
forward. Rows of weight 0 are in none. The order of the rows has no say, but in one case: a
number of folds of independent rows of classes is ``StratifiedKFold``, as in scikit-learn.
"""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.evidence import clusters, label_keys, with_evidence
from structperf.decisions.fingerprints import fingerprints
from structperf.losses.target import Target
from structperf.metrics.intervals import generator

Split = tuple[Indices, Indices]

# The earliest rows are only trained on, as a model of fewer would stand in badly for the whole.
_NEVER_TESTED = 1 / 3


def make_folds(
    cv: Any,
    target: Target,
    *,
    X: Matrix = None,
    scores: Floats | None = None,
    random_state: Any = None,
) -> list[Split]:
    """Return the (training, test) rows of each split.

    A number of folds is stratified, and lowered to :func:`most_folds`; below two there is no split.
    With ``scores`` (see :func:`fold_codes`) it is not lowered, and a fold may be empty. With time,
    each fold tests a later period and trains on the rows before it. A splitter is given ``X``, the
    labels and the subjects.
    """
    y, counted = target.y, target.weight_or_ones > 0
    if not (cv is None or isinstance(cv, Integral)):
        return [(a[counted[a]], b[counted[b]]) for a, b in _from_splitter(cv, target, X)]
    n_folds = 5 if cv is None else int(cv)
    if n_folds < 2:
        raise ValueError(f"cv must be a splitter or at least 2 folds, got {n_folds}")
    if scores is None:
        target = with_evidence(target, X)
        if (n_folds := min(n_folds, most_folds(target))) < 2:
            return []
    if target.time is not None:
        starts = _NEVER_TESTED + (1 - _NEVER_TESTED) * np.arange(n_folds) / n_folds
        return _forward(target, starts)
    if y.ndim == 2 or scores is not None:
        folds = fold_codes(target, n_folds, scores=scores, random_state=random_state)
        tests = [folds == fold for fold in range(n_folds)]
    else:
        strata, codes, folds = strata_of(target), clusters(target), np.full(y.size, -1)
        if codes.max() + 1 == codes.size:
            folds[counted] = _consecutive(strata[counted], n_folds, random_state)
        else:
            folds = fold_codes(target, n_folds, random_state=random_state)
        tests = [folds == fold for fold in range(n_folds)]
        # A fold that holds all of a class gives those rows back, so every model knows every class.
        for test in tests:
            is_absent = np.bincount(strata[counted & ~test], minlength=strata.max() + 1) == 0
            test &= ~np.isin(codes, codes[test & is_absent[strata]])
    return [(np.flatnonzero(counted & ~test), np.flatnonzero(test)) for test in tests]


def fold_codes(
    target: Target, n_folds: int, *, scores: Floats | None = None, random_state: Any = None
) -> Indices:
    """Return each row's fold, or −1 if it weighs 0. Time is not looked at.

    Each class's clusters are dealt out in turn: in the order of their ``scores``, where rows of
    equal score stay together, or else in an order that ``random_state`` and the features fix.
    """
    codes, places, strata = _ordered_clusters(target, scores, random_state)
    if scores is not None and target.y.dtype == bool and target.y.ndim == 1:
        places = places - np.searchsorted(np.sort(strata), strata)  # both start at the first fold
    return np.where(codes < 0, -1, places[codes] % n_folds)


def holdout(target: Target, share: float | Floats, random_state: Any = None) -> Split:
    """Return the rows to train on, and those that are held out: with time, the latest.

    ``share`` is of each class's clusters, rounded up, and may be given for each class. A cluster
    of several classes is held out at the largest of their shares.
    """
    shares = np.broadcast_to(share, target.n_classes)
    if target.time is not None:
        nothing = np.flatnonzero(target.weight_or_ones), np.empty(0, dtype=np.intp)
        return next(iter(_forward(target, 1 - shares.max(keepdims=True))), nothing)
    codes, places, _ = _ordered_clusters(target, None, random_state)
    rows = np.flatnonzero(codes >= 0)
    classes = target.class_codes[rows]
    lowest, highest = np.full(places.size, shares.size), np.zeros(places.size, dtype=np.intp)
    np.minimum.at(lowest, codes[rows], classes)
    np.maximum.at(highest, codes[rows], classes)
    kinds = np.where(lowest == highest, highest, shares.size)
    held = np.zeros(places.size, dtype=bool)
    for kind, part in enumerate([*shares, shares.max()]):
        members = np.flatnonzero(kinds == kind)
        # Systematic sampling, as the clusters are in order of size.
        taken = np.ceil(np.round(part * np.arange(members.size + 1), 6))
        held[members[np.argsort(places[members])]] = np.diff(taken) > 0
    return rows[~held[codes[rows]]], rows[held[codes[rows]]]


def most_folds(target: Target) -> int:
    """Return how many folds can each test two classes: the clusters of the second largest."""
    rows = np.flatnonzero(target.weight_or_ones)
    codes = clusters(target)[rows]
    if target.y.ndim == 2:
        return np.unique(codes).size
    size = codes.max(initial=0) + 1
    strata = np.unique(strata_of(target)[rows] * size + codes) // size
    return int(np.sort(np.bincount(strata, minlength=2))[-2])


def varies(y: Matrix, rows: Indices) -> bool:
    """Say whether ``rows`` hold at least two classes or, for labels, any row at all."""
    return rows.size > 0 and (y.ndim == 2 or bool((y[rows] != y[rows[0]]).any()))


def trainable(splits: list[Split], y: Matrix) -> list[Split]:
    """Return the splits that can be trained on; none if together they test only one class."""
    usable = [(train, test) for train, test in splits if test.size and varies(y, train)]
    if not usable or not varies(y, np.concatenate([test for _, test in usable])):
        return []
    if len(usable) < len(splits):
        warnings.warn(
            f"{len(splits) - len(usable)} of {len(splits)} splits were left out: they train on "
            "one class or test no row",
            stacklevel=2,
        )
    return usable


def _from_splitter(cv: Any, target: Target, X: Matrix) -> list[Split]:
    from sklearn.model_selection import check_cv

    y, rows = target.y, np.arange(target.y.shape[0])
    labels = strata_of(target) if y.ndim == 1 else y
    groups = None if target.subjects is None and target.queries is None else clusters(target)
    made = check_cv(cv, labels, classifier=True).split(rows if X is None else X, labels, groups)
    return [(rows[train], rows[test]) for train, test in made]


def _consecutive(strata: Indices, n_folds: int, random_state: Any) -> Indices:
    """Return the folds of scikit-learn's ``StratifiedKFold``, shuffled if there is a seed."""
    is_seed = isinstance(random_state, Integral)
    rng = np.random.RandomState(random_state) if is_seed else random_state
    folds, start = np.empty(strata.size, dtype=np.intp), 0
    for stratum in strata[np.sort(np.unique(strata, return_index=True)[1])]:
        rows = np.flatnonzero(strata == stratum)
        own = np.sort(np.arange(start, start := start + rows.size) % n_folds)
        folds[rows] = own if rng is None else rng.permutation(own)
    return folds


def strata_of(target: Target) -> Indices:
    """Return each row's class, whether it is relevant, or the rank of its rarest label."""
    y = target.y
    if y.ndim == 1:
        return (y > y.min() if y.dtype.kind == "f" else y).astype(np.intp)
    rows, labels = sparse.coo_array(y).nonzero()
    sizes = np.bincount(labels, target.weight_or_ones[rows], y.shape[1])
    ranks = np.argsort(np.argsort(np.round(sizes / (sizes.max() or 1), 9), kind="stable"))
    strata = np.full(y.shape[0], y.shape[1])
    np.minimum.at(strata, rows, ranks[labels])
    return strata


def _ordered_clusters(
    target: Target, scores: Floats | None, random_state: Any
) -> tuple[Indices, Indices, Indices]:
    """Return each row's cluster or −1, each cluster's place in the order, and its stratum."""
    rows = np.flatnonzero(target.weight_or_ones)
    strata, weight = strata_of(target)[rows], target.weight_or_ones[rows]
    is_grouped = target.subjects is not None or target.queries is not None
    if scores is not None and not is_grouped:
        order = np.lexsort((scores[rows], strata))
        gaps = np.diff(scores[rows][order]) > 1e-9 * np.ptp(scores[rows])
        is_new = np.append(True, gaps | (np.diff(strata[order]) != 0))
        codes = np.full(scores.size, -1)
        codes[rows[order]] = np.cumsum(is_new) - 1
        return codes, np.arange(is_new.sum()), strata[order][is_new]

    members = np.unique(clusters(target)[rows], return_inverse=True)[1]
    n_clusters = members.max() + 1
    keys = np.full(n_clusters, np.iinfo(np.uint64).max, dtype=np.uint64)
    np.minimum.at(keys, members, _row_keys(target, random_state)[rows])
    sizes, totals = np.zeros(n_clusters), np.bincount(members, weight)
    if is_grouped and target.y.ndim == 1:  # a cluster counts for the rarest class that it has
        strata = np.argsort(np.argsort(np.bincount(strata, weight), kind="stable"))[strata]
    rarest = np.full(n_clusters, strata.max())
    np.minimum.at(rarest, members, strata)
    if is_grouped:  # clusters of like size are dealt in turn, which keeps the folds level
        sizes = np.round(np.log2(totals / totals.min()) + 1e-6)
    places = np.argsort(np.lexsort((totals, keys, -sizes, rarest)))
    codes = np.full(target.y.shape[0], -1)
    codes[rows] = members
    return codes, places, rarest


def _row_keys(target: Target, random_state: Any) -> Array:
    """Return pseudo-random numbers that are fixed by each row's content, or else by its place."""
    keys = target.fingerprints
    if keys is None:
        keys = fingerprints((np.arange(1, target.y.shape[0] + 1),))
    keys = keys + label_keys(target)
    if random_state is None:
        return keys
    rng = generator(random_state)
    # An odd multiplier permutes the keys.
    return keys * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1))


def _forward(target: Target, starts: Floats) -> list[Split]:
    """Return splits whose tests begin at these quantiles of time, each ending at the next.

    A subject that spans a cut is tested in one split, which does not train on it. A query is
    dated by its first row.
    """
    assert target.time is not None
    time, counted = target.time, target.weight_or_ones > 0
    if target.queries is not None:
        time = _earliest(target.queries.codes, time)
    distinct, which = np.unique(time[counted], return_inverse=True)
    mass = np.bincount(which, target.evidence[counted])
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    places = np.clip(np.searchsorted(middles, starts - 1e-9), 1, distinct.size - 1)
    cuts = distinct[np.unique(places)] if distinct.size > 1 else distinct[:0]
    periods = np.searchsorted(cuts, time, side="right")
    splits, subjects = [], target.subjects
    if subjects is not None:
        first, turns = _earliest(subjects, periods), fold_codes(target, max(cuts.size, 2))
    for period in range(1, cuts.size + 1):
        train, test = counted & (periods < period), counted & (periods == period)
        if subjects is not None:
            test &= (first == period) | (turns == period - 1)
            train &= ~np.isin(subjects, subjects[test])
        splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def _earliest(codes: Indices, values: Array) -> Array:
    """Return, for each row, the least of the values of the rows with its code."""
    least = np.full(codes.max() + 1, values.max())
    np.minimum.at(least, codes, values)
    return least[codes]
