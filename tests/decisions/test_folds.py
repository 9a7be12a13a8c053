"""Folds and holdouts, with copies, subjects and time."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from structperf.decisions.evidence import with_evidence
from structperf.decisions.folds import holdout, make_folds
from structperf.losses.target import Target

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
TARGETS = {
    "binary": RNG.random(600) < 0.1,
    "classes": RNG.integers(0, 3, 600),
    "labels": RNG.random((600, 4)) < 0.2,
}
Y = TARGETS["binary"]


def target_of(y, rows=slice(None), **design):
    return with_evidence(Target(y[rows], n_classes=max(int(y.max()) + 1, 2), **design), X[rows])


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("by_score", [False, True])
def test_folds_keep_copies_together_and_ignore_the_order_of_rows(kind, by_score):
    rows, found = np.arange(600).repeat(RNG.integers(1, 4, 600)), []
    for order in (rows, RNG.permutation(rows)):
        scores = X[order, 0] if by_score else None
        folds = make_folds(5, target_of(TARGETS[kind], order), scores=scores)
        assert not any(set(order[train]) & set(order[test]) for train, test in folds)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(rows.size))
        found.append([set(order[test]) for _, test in folds])
    assert found[0] == found[1]


@pytest.mark.parametrize("kind", ["binary", "classes"])
@pytest.mark.parametrize("seed", [None, 3])
def test_independent_rows_get_scikit_learns_folds(kind, seed):
    splitter = StratifiedKFold(7, shuffle=seed is not None, random_state=seed)
    folds = make_folds(7, target_of(TARGETS[kind]), random_state=seed)
    for (_, test), (_, wanted) in zip(folds, splitter.split(X, TARGETS[kind]), strict=True):
        assert np.array_equal(test, wanted)


def test_folds_of_subjects_are_stratified_and_follow_the_seed():
    target = target_of(Y, subjects=np.arange(600) // 2)
    folds = [make_folds(5, target, random_state=seed) for seed in (0, 0, 1)]
    assert np.ptp([Y[test].sum() for _, test in folds[0]]) <= 3
    assert np.array_equal(folds[0][0][1], folds[1][0][1])
    assert np.intersect1d(folds[0][0][1], folds[2][0][1]).size < 60


def test_rows_that_coincide_by_chance_are_spread_over_the_folds():
    flag = (X[:, :1] > 0) * 1.0
    for _, test in make_folds(5, Target(Y), X=flag):
        assert 0.3 < flag[test].mean() < 0.7


@pytest.mark.parametrize("time", [None, np.arange(600.0) // 7])
@pytest.mark.parametrize("subjects", [np.arange(600) // 6, np.arange(600) % 50])
def test_no_subject_is_on_both_sides(subjects, time):
    target = target_of(Y, subjects=subjects, time=time)
    for train, test in [*make_folds(4, target), holdout(target, 0.3)]:
        assert train.size > 100 and test.size > 10
        assert not set(subjects[train]) & set(subjects[test])
        assert time is None or time[train].max() < time[test].min()


def test_folds_run_forward():
    time = RNG.permutation(600) // 10 * 1.0
    folds = make_folds(4, target_of(Y, time=time))
    assert [train.size for train, _ in folds] == [200, 300, 400, 500]
    assert all(time[a].max() < time[b].min() and b.size == 100 for a, b in folds)
    assert make_folds(4, target_of(Y, time=np.zeros(600))) == []


def test_a_holdout_takes_a_share_of_each_class_and_no_row_of_weight_0():
    weight = (np.arange(600) >= 100) * 1.0
    train, test = holdout(target_of(Y, weight=weight), [0.25, 0.6], random_state=0)
    assert sorted([*train, *test]) == list(range(100, 600))
    assert np.bincount(Y[test]).tolist() == np.ceil(np.bincount(Y[100:]) * [0.25, 0.6]).tolist()
