"""Thresholds whose error rate in one class is bounded on new data, with a stated probability.

Among n independent scores of a class, the number that fall in the worst share ``rate`` of its
distribution is binomial. So a threshold that errs on at most k of them errs on more than ``rate``
of new rows with probability at most P(Binomial(n, rate) <= k). Ties only make that smaller.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom
from sklearn.model_selection import check_cv

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.decisions.folds import Split, varies
from structperf.losses.target import Target

# The held-out part grows to what the guarantee needs, but this share stays to be trained on.
_TRAINING_SHARE = 0.2


class Guarantee(NamedTuple):
    """The promise to err on at most ``rate`` of a class, broken with probability ``risk``."""

    request: str  # as the user wrote it
    positive: bool  # the class
    rate: float
    risk: float

    @property
    def rows_needed(self) -> int:
        """The least n for which even the most extreme of n scores keeps the promise."""
        return max(1, math.ceil(math.log(self.risk) / math.log1p(-self.rate)))

    def bound(self, scores: Floats, unit: str) -> float:
        """Return the most central of a class's held-out scores that must be classified right."""
        if scores.size < self.rows_needed:
            raise ValueError(f"{self.needs(unit)}, but there are {scores.size}")
        tail = binom.cdf(np.arange(1, scores.size), scores.size, self.rate)
        errors = np.count_nonzero(tail <= self.risk)
        return float(np.sort(scores)[errors if self.positive else -1 - errors])

    def needs(self, unit: str) -> str:
        name = "positives" if self.positive else "negatives"
        what = name if unit == "row" else f"groups with {name}"
        return f"{self.request} needs at least {self.rows_needed} held-out {what}"


def guarantees(limits: dict[str, float], confidence: float, n_others: int = 0) -> list[Guarantee]:
    """Return the promises behind ``max_fpr`` and ``min_recall``.

    They share the risk equally with ``n_others`` limits, so all hold together with ``confidence``.
    """
    names = [name for name in ("max_fpr", "min_recall") if name in limits]
    rates = {name: limits[name] if name == "max_fpr" else 1 - limits[name] for name in names}
    rates = {name: rate for name, rate in rates.items() if rate < 1}
    n_limits = len(rates) + n_others
    found = []
    for name, rate in rates.items():
        request = f"{name}={limits[name]:g} with confidence={confidence:g}"
        if n_limits > 1:
            request += f" for {'both' if n_limits == 2 else 'all'} limits together"
        if rate == 0:
            raise ValueError(f"no number of rows is enough for {request}")
        found.append(Guarantee(request, name == "min_recall", rate, (1 - confidence) / n_limits))
    return found


def check_equal_weights(promises: list[Guarantee], positive: Bools, weight: Floats | None) -> None:
    """Refuse weights that differ within a class that a promise is about."""
    if weight is None:
        return
    for promise in promises:
        if np.ptp(weight[(positive == promise.positive) & (weight > 0)]) > 0:
            raise ValueError(
                f"{promise.request} counts independent rows, so sample_weight must be the same "
                "for all rows of that class"
            )


def guarantee_split(
    promises: list[Guarantee],
    cv: Any,
    X: Matrix,
    target: Target,
    groups: Array | None,
    share: float,
    rng: np.random.RandomState,
) -> Split:
    """Return the rows to train on and those to hold out: a splitter's first split, or at random."""
    positive, everything = target.y, np.arange(target.y.size)
    counted = everything if target.weight is None else np.flatnonzero(target.weight)
    if cv is None or isinstance(cv, Integral):
        train, test = holdout_split(promises, counted, positive, groups, share, rng)
    else:
        splitter = check_cv(cv, positive, classifier=True)
        first = next(iter(splitter.split(X, positive.astype(np.intp), groups)))
        train, test = everything[first[0]], np.intersect1d(everything[first[1]], counted)
        units = everything if groups is None else groups
        if np.isin(units[test], units[train]).any():
            raise ValueError("confidence needs a split that shares no row or group")
    if not all(varies(positive, np.intersect1d(rows, counted)) for rows in (train, test)):
        raise ValueError(
            "confidence needs both classes among the training rows and among the held-out "
            "rows, but one class has too few rows"
        )
    return train, test


def holdout_split(
    promises: list[Guarantee],
    rows: Indices,
    positive: Bools,
    groups: Array | None,
    share: float,
    rng: np.random.RandomState,
) -> Split:
    """Split ``rows`` at random, holding out ``share`` of each class or what the promises need."""
    unit = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    holds = {c: np.bincount(unit, positive[rows] == c) > 0 for c in (False, True)}
    shares = dict.fromkeys(holds, share)
    for promise in promises:
        count, needed = np.count_nonzero(holds[promise.positive]), promise.rows_needed
        total = math.ceil(needed / (1 - _TRAINING_SHARE))
        if count < total:
            raise ValueError(
                f"{promise.needs('row' if groups is None else 'group')}, so {total} with those to "
                f"train on, but there are {count}"
            )
        shares[promise.positive] = max(share, needed / count)
    held = np.zeros(unit.max() + 1, dtype=bool)
    for stratum, part in [
        (holds[False] & ~holds[True], shares[False]),
        (holds[True] & ~holds[False], shares[True]),
        (holds[True] & holds[False], max(shares.values())),
    ]:
        units = rng.permutation(np.flatnonzero(stratum))
        held[units[: math.ceil(round(part * units.size, 6))]] = True
    return rows[~held[unit]], rows[held[unit]]


def guaranteed_cuts(
    promises: list[Guarantee],
    blocks: Floats,
    scores: Floats,
    positive: Bools,
    groups: Array | None,
    rng: np.random.RandomState,
) -> Bools:
    """Return which cuts of ``blocks``, the distinct held-out ``scores``, keep every promise."""
    allowed = np.ones(blocks.size + 1, dtype=bool)
    for promise in promises:
        rows = np.flatnonzero(positive == promise.positive)
        if groups is not None:  # rows of one group are not independent, so one speaks for it
            rows = rng.permutation(rows)
            rows = rows[np.unique(groups[rows], return_index=True)[1]]
        bound = promise.bound(scores[rows], "row" if groups is None else "group")
        if promise.positive:
            allowed[: np.count_nonzero(blocks >= bound)] = False
        else:
            allowed[np.count_nonzero(blocks > bound) + 1 :] = False
    return allowed
