"""How much evidence weighted, copied and clustered rows hold."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from structperf import get_loss
from structperf.decisions.evidence import (
    clusters,
    effective_sizes,
    in_evidence_units,
    variance,
    with_evidence,
    with_prior,
)
from structperf.decisions.fingerprints import fingerprints
from structperf.losses.target import Target


def rows(n=2000, levels=None, seed=0, width=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width)) if levels is None else rng.integers(0, levels, (n, width)) * 1.0
    return X, rng.logistic(size=n) < (X[:, 0] - X[:, 0].mean()) / X[:, 0].std() - 1.5


def sizes(X, y, weight=None, **design):
    return effective_sizes(with_evidence(Target(y, weight, **design), X))


def test_fingerprints_do_not_depend_on_how_rows_are_stored():
    X = np.random.default_rng(0).integers(-1, 2, (500, 5)) * 1.0
    forms = [sparse.csr_array(X), sparse.csc_array(X.astype(int)), np.asfortranarray(X, "f4")]
    for form in [*forms, pd.DataFrame(X), X.tolist(), tuple(X.T), -(-X + 0.0)]:
        assert np.array_equal(fingerprints(form), fingerprints(X))
    assert np.unique(fingerprints(X)).size == len(np.unique(X, axis=0))


def test_fingerprints_of_text_and_missing_values():
    frame = pd.DataFrame({"a": ["x", "y", "x", None, None], "b": [1, 1, 1, np.nan, -np.nan]})
    assert pd.factorize(fingerprints(frame))[0].tolist() == [0, 1, 0, 2, 2]


@pytest.mark.parametrize("levels", [None, 2, 3, 6, 12, 30])
@pytest.mark.parametrize("scale", [None, 1 / 2000, 7.0])
def test_plain_rows_count_one_each_despite_chance_duplicates(levels, scale):
    X, y = rows(levels=levels)
    weight = None if scale is None else np.full(y.size, scale)
    assert sizes(X, y, weight) == pytest.approx(np.bincount(y))


@pytest.mark.parametrize("levels", [2, 10])
def test_duplicates_of_a_rule_without_noise_count_too(levels):
    X = rows(levels=levels, width=2)[0]
    y = X[:, 0] > X[:, 1]
    assert sizes(X, y) == pytest.approx(np.bincount(y))


@pytest.mark.parametrize("levels", [None, 3, 6, 12])
@pytest.mark.parametrize("scale", [1, 1 / 3000])
def test_a_table_of_counts_is_worth_its_expanded_table(levels, scale):
    X, y = rows(levels=levels)
    table, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    assert sizes(table[:, :-1], table[:, -1] > 0, scale * counts) == pytest.approx(np.bincount(y))


@pytest.mark.parametrize("levels", [None, 3, 12])
def test_class_weights_and_whole_copies_add_nothing(levels):
    X, y = rows(levels=levels)
    assert sizes(X, y, np.where(y, np.pi, 0.3)) == pytest.approx(np.bincount(y))
    copied = np.arange(y.size).repeat(np.where(y, 6, 2))
    assert sizes(X[copied], y[copied]) == pytest.approx(np.bincount(y))


def test_uneven_weights_are_worth_their_kish_size_and_equal_repeats():
    X, y = rows()
    weight = np.random.default_rng(1).integers(0, 6, y.size)
    kish = np.bincount(y, weight) ** 2 / np.bincount(y, weight**2)
    assert sizes(X, y, weight * 1.0) == pytest.approx(kish)
    assert sizes(X.repeat(weight, axis=0), y.repeat(weight)) == pytest.approx(kish)


@pytest.mark.parametrize("levels", [None, 5])
def test_survey_weights_are_no_counts(levels):
    X, y = rows(levels=levels)
    weight = np.random.default_rng(1).integers(2000, 9000, y.size) * 1.0
    assert sizes(X, y, weight) == pytest.approx(0.88 * np.bincount(y), rel=0.05)


def test_visits_count_as_their_patient():
    X, y = rows()
    who = np.arange(y.size).repeat(5)
    visits = X[who] + np.random.default_rng(1).normal(0, 0.05, (who.size, 4))
    assert sizes(visits, y[who], subjects=who) == pytest.approx(np.bincount(y), rel=0.03)


def test_a_few_large_sites_leave_the_evidence_about_rows_within_them():
    X, _ = rows(20_000)
    rng, site = np.random.default_rng(1), np.arange(20_000) % 40
    y = rng.logistic(size=site.size) < X[:, 0] + rng.normal(size=40)[site]
    assert sizes(X, y, subjects=site) == pytest.approx(np.bincount(y), rel=0.2)


def test_a_prior_sets_the_shares_and_keeps_the_evidence():
    X, y = rows()
    target = with_prior(with_evidence(Target(y), X), 0.01)
    assert target.class_sizes == pytest.approx((20, 1980))
    assert target.evidence == pytest.approx(1)


@pytest.mark.parametrize("prior", [0, 1, 1.5, "0.1", np.nan, [0.5, 0.6], True])
def test_a_prior_that_is_no_share_is_refused(prior):
    with pytest.raises(ValueError, match="prior must be the true share"):
        with_prior(Target(rows(50)[1]), prior)


def test_rescaling_keeps_the_measure():
    X, y = rows()
    target = with_evidence(Target(y, np.where(y, 10.0, 40.0)), X)
    scaled, measure = in_evidence_units(target, get_loss("precision@500"))
    assert scaled.weight == pytest.approx(np.where(y, 1, 4))
    assert measure.k == 50


def test_variance_sums_over_copies_and_subjects():
    X, y = rows(300)
    influence, who = X[:, 0], np.arange(300).repeat(3)
    copied = with_evidence(Target(y[who]), X[who])
    assert np.array_equal(pd.factorize(clusters(copied))[0], who)
    for target in (copied, Target(y[who], subjects=who)):
        assert variance(target, influence[who]) == pytest.approx(np.sum((3 * influence) ** 2))
