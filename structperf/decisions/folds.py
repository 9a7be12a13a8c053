"""The folds of every cross-validation in the library."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from structperf._typing import Array, Floats, Indices, Matrix

Split = tuple[Indices, Indices]


def make_folds(
    cv: Any,
    y: Matrix,
    *,
    X: Matrix = None,
    weight: Floats | None = None,
    groups: Array | None = None,
    random_state: Any = None,
    shuffle: bool | None = None,
) -> list[Split]:
    """Return the (training, test) rows of each split. Rows of weight 0 are in none.

    ``y`` is booleans, class codes, or a dense or sparse indicator of labels. A number of folds is
    stratified, keeps groups whole and is lowered to :func:`most_folds`; below two there is no
    split. Its rows are shuffled if ``shuffle``, by default if there is a ``random_state``. A
    splitter is given ``X``, ``y`` and ``groups``.
    """
    rows = np.arange(y.shape[0])
    counted = np.ones(rows.size, dtype=bool) if weight is None else weight > 0
    if not (cv is None or isinstance(cv, Integral)):
        labels = y.astype(np.intp) if y.ndim == 1 else y
        made = check_cv(cv, labels, classifier=True).split(rows if X is None else X, labels, groups)
        return [(rows[a][counted[a]], rows[b][counted[b]]) for a, b in made]

    n_folds = 5 if cv is None else int(cv)
    if n_folds < 2:
        raise ValueError(f"cv must be a splitter or at least 2 folds, got {n_folds}")
    n_folds = min(n_folds, most_folds(y, weight, groups))
    if n_folds < 2:
        return []
    rows = rows[counted]
    strata, units = _strata(y, n_folds)[rows], None if groups is None else groups[rows]
    shuffle = random_state is not None if shuffle is None else shuffle
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    splitter = kind(n_folds, shuffle=shuffle, random_state=random_state if shuffle else None)
    with warnings.catch_warnings():  # a class may well have fewer rows than there are folds
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        tests = [test for _, test in splitter.split(rows, strata, units)]
    if y.ndim == 1:
        # A fold that holds all of a class gives those rows back, so every model knows every class.
        tests = [test[~_leaves_none(strata, units, test)] for test in tests]
    return [(np.delete(rows, test), rows[test]) for test in tests]


def most_folds(y: Matrix, weight: Floats | None = None, groups: Array | None = None) -> int:
    """Return how many folds can each test two classes: the rows or groups of the second largest."""
    rows = np.arange(y.shape[0]) if weight is None else np.flatnonzero(weight)
    units = rows if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    if y.ndim == 2:
        return np.unique(units).size
    codes = y[rows].astype(np.intp)
    if groups is not None:
        codes = np.unique(np.column_stack([codes, units]), axis=0)[:, 0]
    return int(np.sort(np.bincount(codes, minlength=2))[-2])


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


def _strata(y: Matrix, n_folds: int) -> Indices:
    """Return the class of each row or, for labels, its rarest label."""
    if y.ndim == 1:
        return y.astype(np.intp)
    rows, labels = sparse.coo_array(y).nonzero()
    by_size = np.argsort(np.bincount(labels, minlength=y.shape[1]), kind="stable")
    strata = np.full(y.shape[0], y.shape[1])
    np.minimum.at(strata, rows, np.argsort(by_size)[labels])
    return strata if np.bincount(strata).max() >= n_folds else np.zeros_like(strata)


def _leaves_none(codes: Indices, groups: Array | None, test: Indices) -> Array:
    """Return which test rows are of a class that no other row has, or in a group with one."""
    alone = ~np.isin(codes[test], np.delete(codes, test))
    return alone if groups is None else np.isin(groups[test], groups[test][alone])
