"""Calibrations and thresholds against their formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from structperf import best_rule, get_measure
from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import ClassRule, Threshold

SCORES = np.random.default_rng(0).normal(size=(20, 3)) * 3
SLOPE, OFFSET = np.array([0.5, 1, 2]), np.array([-1, 0, 0.3])
LINE = SLOPE * SCORES + OFFSET


def normalised(mass):
    return mass / mass.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "link, expected",
    [
        ("identity", LINE),
        ("logistic", expit(LINE)),
        ("softmax", softmax(LINE, axis=1)),
        ("one_vs_rest", normalised(expit(LINE))),
        ("softmax_vs_rest", normalised(expit(SLOPE * logit(softmax(SCORES, axis=1)) + OFFSET))),
        ("clipped", np.clip((1 + LINE) / 2, 0, 1)),
        ("interpolated", np.interp(LINE, [-1, 0, 2], [0.1, 0.2, 0.9])),
    ],
)
def test_each_link_is_its_formula(link, expected):
    knots, levels = np.array([-1.0, 0, 2]), np.array([0.1, 0.2, 0.9])
    assert Calibration(link, SLOPE, OFFSET, knots, levels)(SCORES) == pytest.approx(expected)


def test_an_odds_factor_moves_the_log_odds():
    factor = np.array([0.1, 1, 7])
    found = Calibration("logistic", odds_factor=factor)(SCORES)
    assert found == pytest.approx(expit(SCORES + np.log(factor)))
    found = Calibration("softmax", odds_factor=factor)(SCORES)
    assert found == pytest.approx(softmax(SCORES + np.log(factor), axis=1))


def test_only_a_threshold_reads_the_odds_factor():
    calibration, scores = Calibration("logistic", odds_factor=3.0), np.zeros((1, 1))
    assert Threshold(0.5, True).reads(calibration)(scores) == 0.75
    assert ClassRule(np.zeros(2), probabilities=True).reads(calibration)(scores) == 0.5
    assert Threshold().reads(calibration)(scores) == 0


def test_a_threshold_on_probabilities_gives_distances_in_log_odds():
    rule, p = Threshold(0.2, probabilities=True), np.array([[1e-30], [0.2], [0.9]])
    assert rule.decision_function(p) == pytest.approx(logit(p[:, 0]) - logit(0.2))
    assert rule.predict(p).tolist() == [False, False, True]


def test_a_threshold_cuts_each_groups_priority():
    cuts, groups = np.array([0.0, 1.0]), np.array(["a", "b"])
    rule = Threshold(cuts, groups=groups, measure=get_measure("profit", cost=5), slope=2.0)
    scores, amount = np.array([-1.0, 0.5]), np.array([100.0, 10.0])
    assert rule.needs == ("amount", "sensitive_features")
    found = rule.decision_function(scores, amount=amount, sensitive_features=["b", "a"])
    assert found == pytest.approx(np.log(expit(2 * scores) * amount / 5) - [1, 0])
    with pytest.raises(ValueError, match="pass amount="):
        rule.predict(scores, sensitive_features=["b", "a"])


@pytest.mark.parametrize("measure", ["f1_macro", "quadratic_kappa"])
@pytest.mark.parametrize("prefix", ["", "probability_"])
def test_a_frame_is_read_by_name_and_answered_in_its_own_columns(measure, prefix):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    p = softmax(rng.normal(size=(300, 3)) + 2 * np.eye(3)[y], axis=1)
    expected = best_rule(measure, y, p).predict(p) + 10
    frame = pd.DataFrame(p, columns=[10, 11, 12]).add_prefix(prefix)
    rule = best_rule(measure, y + 10, frame.iloc[:, [2, 0, 1]])
    for order in ([2, 0, 1], [1, 2, 0]):
        found = np.add(order, 10)[rule.predict(frame.iloc[:, order])]
        assert np.mean(found == expected) > 0.99


def test_label_columns_are_matched_by_name():
    rng = np.random.default_rng(0)
    y = pd.DataFrame(rng.random((300, 3)) < [0.1, 0.3, 0.5], columns=list("abc"))
    p = expit(rng.normal(size=y.shape) + 4 * y.astype(float) - 2)
    rule = best_rule("f1_macro", y, p[list("cab")])
    assert np.mean(rule.predict(p[list("bca")]) == y[list("bca")].to_numpy()) > 0.95
