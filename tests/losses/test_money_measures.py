"""The measures that read each row's amount."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

from structperf import get_measure, metrics
from structperf.losses import PayoffLoss
from structperf.losses.base import Measure
from structperf.losses.money import as_money

Y, AMOUNT = np.array([1, 0, 1, 1, 0]), np.array([100.0, 900, 30, 70, 5])
FLAGGED = np.array([1, 1, 0, 1, 0])


@pytest.mark.parametrize("k, n_top", [(1, 1), (3, 3), (0.3, 2), (1.0, 5)])
def test_value_at_k_counts_rows_and_averages_over_ties(k, n_top):
    scores = np.array([2, 2, 1, 1, 1])
    orders = [
        o for o in map(list, itertools.permutations(range(5))) if all(np.diff(scores[o]) <= 0)
    ]
    expected = np.mean([(Y * AMOUNT)[order[:n_top]].sum() for order in orders]) / 200
    for unit in 1, 1e305:
        assert metrics.value_at_k(Y, scores, k=k, amount=AMOUNT * unit) == pytest.approx(expected)


def test_profit_is_in_currency():
    assert metrics.profit(Y, FLAGGED, amount=AMOUNT) == 170
    assert metrics.profit(Y, FLAGGED, amount=AMOUNT, gain=0.5, cost=10) == 55
    assert metrics.profit(Y, FLAGGED, amount=pd.Series(AMOUNT), cost=[1, 2, 4, 8, 16]) == 159
    assert metrics.score(get_measure("profit", cost=7), Y, FLAGGED, amount=AMOUNT, cost=1) == 167


@pytest.mark.parametrize("name, params", [("value_at_k", {"k": 3}), ("profit", {"cost": 9})])
def test_weights_repeat_rows(name, params):
    weight = np.array([2, 1, 0, 3, 1])
    y, flagged, amount = (np.repeat(column, weight) for column in (Y, FLAGGED, AMOUNT))
    found = metrics.score(name, Y, FLAGGED, amount=AMOUNT, sample_weight=weight, **params)
    assert found == pytest.approx(metrics.score(name, y, flagged, amount=amount, **params))


def test_priority_follows_the_expected_money():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 3, 500)
    amount, cost = rng.exponential(1, (2, 500)) * (rng.random((2, 500)) < 0.8)
    priority = get_measure("profit", gain=3).priority(log_odds, as_money(amount, cost, 500))
    assert np.isfinite(priority).all()
    assert np.array_equal(priority > 0, 3 * expit(log_odds) * amount > cost)
    priority = get_measure("value_at_k").priority(log_odds, as_money(amount, None, 500))
    assert np.isfinite(priority).all()
    assert (np.diff((expit(log_odds) * amount)[np.argsort(priority)]) >= 0).all()


def test_a_users_own_measure_reads_the_amounts():
    capped = PayoffLoss(lambda y, amount: y * np.minimum(amount, 80) - 0.1 * amount)
    assert metrics.score(capped, Y, FLAGGED, amount=AMOUNT) == pytest.approx(150 - 107)
    log_odds = np.linspace(-3, 3, 5)
    pays = expit(log_odds) * np.minimum(AMOUNT, 80) > 0.1 * AMOUNT
    assert np.array_equal(capped.priority(log_odds, as_money(AMOUNT, None, 5)) > 0, pays)
    with pytest.raises(ValueError, match="for a negative"):
        metrics.score(PayoffLoss(lambda y, amount: amount), Y, FLAGGED, amount=AMOUNT)

    class LargestMiss(Measure):
        needs_amount = True

        def score(self, y, output, weight=None, money=None):
            return money.amount[y & ~output].max()

    assert metrics.score(LargestMiss(), Y, FLAGGED, amount=AMOUNT) == 30


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("profit", {}, "pass amount="),
        ("profit", {"amount": [1, 2, -3, 4, 5]}, "not be negative, but is -3 at row 2"),
        ("profit", {"amount": [1, None, 3, 4, 5]}, "missing value, first at row 1"),
        ("profit", {"amount": pd.array([1, None, 3, 4, 5])}, "missing value, first at row 1"),
        ("profit", {"amount": [1, 2, 3, 4, np.inf]}, "infinite"),
        ("profit", {"amount": list("12345")}, "must hold numbers"),
        ("profit", {"amount": [1, 2]}, "each of 5 rows"),
        ("profit", {"amount": AMOUNT, "cost": -AMOUNT}, "cost must not be negative"),
        ("value_at_k", {"amount": AMOUNT, "cost": AMOUNT}, "takes no cost"),
        ("value_at_k", {"amount": AMOUNT, "k": 6}, "more than the 5 rows"),
        ("recall", {"amount": AMOUNT}, "reads no amount"),
    ],
)
def test_bad_money_names_its_cause(name, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.score(name, Y, FLAGGED, **options)


@pytest.mark.parametrize(
    "name, method", [("value@20%", "decision_function"), ("profit", "predict")]
)
def test_amounts_are_routed_to_a_scorer(name, method):
    X, y = make_classification(80, random_state=0)
    amount, scorer, expected = np.arange(80.0), metrics.make_scorer(name), []
    for train, test in KFold(2).split(X):
        output = getattr(LogisticRegression().fit(X[train], y[train]), method)(X[test])
        expected.append(metrics.score(name, y[test], output, amount=amount[test]))
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(
            LogisticRegression(), X, y, cv=KFold(2), scoring=scorer, params={"amount": amount}
        )
    assert found == pytest.approx(expected)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        scorer(LogisticRegression().fit(X, y), X, y)
