"""The regrets against their definitions, and the bounds on distributions with known η."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression

from structperf import ERMClassifier, PlugInClassifier, StructRanker
from structperf.estimators.conversions import CalibratedRanker, ThresholdedRanker
from structperf.metrics import regret, score

TENTHS = st.integers(0, 10).map(lambda k: k / 10)
# A point is η, an estimate of it and its mass; the fixed one makes sure of both classes.
POINTS = st.lists(st.tuples(TENTHS, TENTHS, st.integers(1, 20)), min_size=1, max_size=6).map(
    lambda points: np.array([*points, (0.5, 0.5, 1)]).T
)


class Identity(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return X[:, 0]


def whole_distribution(eta, output, mass):
    """Each point as a positive and a negative row, weighted by their probabilities."""
    return np.repeat([1, 0], eta.size), np.tile(output, 2), np.append(mass * eta, mass * (1 - eta))


@given(POINTS)
def test_regrets_are_differences_of_scores(points):
    eta, estimate, mass = points

    def measure(name, output):
        y, output, weight = whole_distribution(eta, output, mass)
        return score(name, y, output, sample_weight=weight)

    labels, p = estimate > 0.5, np.average(eta, weights=mass)
    for function, name, ours, best in [
        (regret.probability_regret, "brier", estimate, eta),
        (regret.ranking_regret, "auc", estimate, eta),
        (regret.classification_regret, "error", labels, eta > 0.5),
        (regret.am_regret, "am", labels, eta > p),
    ]:
        expected = abs(measure(name, ours) - measure(name, best))
        assert function(eta, ours, sample_weight=mass) == pytest.approx(expected, abs=1e-12)


@given(POINTS)
def test_all_four_bounds_hold(points):
    eta, estimate, mass = points
    eta = eta.clip(0.01, 0.99)  # which a calibration can reach, as it gives neither 0 nor 1
    on = {"sample_weight": mass}
    p = np.average(eta, weights=mass)
    squared, rank = (
        regret.probability_regret(eta, estimate, **on),
        regret.ranking_regret(eta, estimate, **on),
    )
    y, scores, weight = whole_distribution(eta, estimate, mass)
    ranker, X = Identity().fit(None, None), estimate[:, None]
    labels = ThresholdedRanker(ranker, cv="prefit").fit(scores[:, None], y, weight).predict(X)
    calibrated = (
        CalibratedRanker(ranker, cv="prefit").fit(scores[:, None], y, weight).predict_proba(X)
    )

    for found, bound in [
        (
            regret.classification_regret(eta, estimate > 0.5, **on),
            regret.probability_to_classification(squared),
        ),
        (rank, regret.probability_to_ranking(squared, p)),
        (
            regret.classification_regret(eta, labels, **on),
            regret.ranking_to_classification(rank, p),
        ),
        (
            regret.probability_regret(eta, calibrated[:, 1], **on),
            regret.ranking_to_probability(rank, p),
        ),
    ]:
        assert found <= bound + 1e-12


def test_the_bounds_have_their_constants():
    # A sure positive estimated at one half attains the first, factor 2 included.
    assert regret.classification_regret([1.0], [0]) == 1
    assert regret.probability_to_classification(regret.probability_regret([1.0], [0.5])) == 1
    # One score for two sure classes attains the third.
    assert regret.ranking_to_classification(regret.ranking_regret([0, 1], [7, 7]), 0.5) == 0.5
    assert regret.probability_to_ranking(0.0064, 0.2) == pytest.approx(0.5)
    assert regret.ranking_to_probability(0.125, 0.2) == pytest.approx(0.4)


def draw(n, seed, link):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    eta = link(X @ [1.5, -1] - 3)
    return X, (rng.random(n) < eta).astype(int), eta


def test_balanced_minimisation_and_the_plug_in_rule_are_am_consistent():
    X, y, _ = draw(20_000, 0, expit)
    test, _, eta = draw(20_000, 1, expit)

    def am_regret(model):
        return regret.am_regret(eta, model.fit(X, y).predict(test))

    assert am_regret(ERMClassifier()) < 0.001
    assert am_regret(PlugInClassifier(loss="am", rule="closed_form")) < 0.001
    assert am_regret(ERMClassifier(cost=0.5)) > 0.1


@pytest.mark.parametrize("ranker", [None, LinearRegression(), StructRanker("auc")])
def test_conversions_of_a_good_ranker_are_good_under_an_unknown_link(ranker):
    def link(s):
        return 0.1 + 0.7 * expit(3 * (s + 3))

    X, y, _ = draw(4000, 0, link)
    test, _, eta = draw(4000, 1, link)
    labels = ThresholdedRanker(ranker).fit(X, y).predict(test)
    calibrated = CalibratedRanker(ranker, pos_label=0).fit(X, y).predict_proba(test)

    assert regret.classification_regret(eta, labels) < 0.005
    assert regret.probability_regret(eta, calibrated[:, 1]) < 0.002


@pytest.mark.parametrize("unit", [1, 1e-20])
def test_calibration_is_isotonic_regression_at_any_scale(unit):
    X, y, _ = draw(500, 0, expit)
    scores, grid = X[:, :1].round(1), np.linspace(-4, 4, 99)[:, None]
    model = CalibratedRanker(Identity().fit(X, y), cv="prefit").fit(unit * scores, y)
    expected = IsotonicRegression(out_of_bounds="clip").fit(scores, y).predict(grid)
    found = model.predict_proba(unit * grid)[:, 1]
    # Only a step at 0 is moved, to less than one of its rows.
    assert found[expected > 0.1] == pytest.approx(expected[expected > 0.1])
    assert found.min() > 0 and found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "function, arguments, message",
    [
        (regret.ranking_regret, ([0, 0], [1, 2]), "one class"),
        (regret.probability_regret, ([2.0], [0.5]), "eta must hold probabilities"),
        (regret.am_regret, ([0.5], [0, 1]), "unequal lengths"),
        (regret.probability_to_ranking, (0.1, 1), "p must be"),
        (regret.probability_to_classification, (-1,), "regret must be"),
    ],
)
def test_bad_input_names_its_cause(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
