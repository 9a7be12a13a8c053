"""The confusion oracle against enumeration and against the full table."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structperf import ConfusionLoss, get_loss


def div(top, bottom):
    return np.where(bottom == 0, 0.0, top / np.where(bottom == 0, 1, bottom))


def per_row(P, N):
    return 1 / (P + N), 1 / (P + N)


def per_class(P, N):
    return 1 / (2 * P), 1 / (2 * N)


def per_positive(P, N):
    return 1 / P, 1 / P


def f_beta(beta):
    def delta(a, b, P, N):
        return 1 - (1 + beta**2) * (P - a) / ((1 + beta**2) * (P - a) + beta**2 * a + b)

    return delta


# A loss, Δ of a misses and b false alarms, and the scores' weights (u₊, u₋).
CASES = {
    "error": (get_loss("error"), lambda a, b, P, N: (a + b) / (P + N), per_row),
    "accuracy": (get_loss("accuracy"), lambda a, b, P, N: (a + b) / (P + N), per_row),
    "cost": (
        get_loss("cost_sensitive", c=0.8),
        lambda a, b, P, N: (0.8 * a + 0.2 * b) / (P + N),
        lambda P, N: (0.8 / (P + N), 0.2 / (P + N)),
    ),
    "am": (get_loss("am"), lambda a, b, P, N: (a / P + b / N) / 2, per_class),
    "g_mean": (
        get_loss("g_mean"),
        lambda a, b, P, N: 1 - np.sqrt((1 - a / P) * (1 - b / N)),
        per_class,
    ),
    "h_mean": (
        get_loss("h_mean"),
        lambda a, b, P, N: 1 - div(2 * (1 - a / P) * (1 - b / N), 2 - a / P - b / N),
        per_class,
    ),
    "q_mean": (get_loss("q_mean"), lambda a, b, P, N: ((a / P) ** 2 + (b / N) ** 2) / 2, per_class),
    "f1": (get_loss("f1"), f_beta(1), per_positive),
    "f2": (get_loss("f_beta", beta=2), f_beta(2), per_positive),
    "f_third": (get_loss("f_beta", beta=1 / 3), f_beta(1 / 3), per_positive),
    "jaccard": (get_loss("jaccard"), lambda a, b, P, N: 1 - (P - a) / (P + b), per_positive),
    "g_tp_pr": (
        get_loss("g_tp_pr"),
        lambda a, b, P, N: 1 - div(P - a, np.sqrt(P * (P - a + b))),
        per_positive,
    ),
}
PYTHON = {
    "dice": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "worst_rate": lambda tp, fp, fn, tn: np.minimum(tp / (tp + fn), tn / (tn + fp)),
    "recall_times_precision": lambda tp, fp, fn, tn: tp / (tp + fn) * tp / (tp + fp),
    "stepped": lambda tp, fp, fn, tn: np.floor(5 * tp / (tp + fn + fp)) / 5,
    "whole_counts": lambda tp, fp, fn, tn: tp / (tp + fn + np.ceil(fp)),
    "wavy": lambda tp, fp, fn, tn: np.cos(fp + 2 * fn) ** 2,
    "one_spike": lambda tp, fp, fn, tn: np.where((fn == 1) & (fp == 2), 0, tp / (tp + fn + fp)),
}
for _name, _f in PYTHON.items():

    def _delta(a, b, P, N, f=_f):
        with np.errstate(invalid="ignore"):
            return 1 - np.nan_to_num(f(np.float64(1) * (P - a), b, a, N - b))

    CASES[_name] = (ConfusionLoss(_f), _delta, per_positive)
MONOTONE = [name for name in CASES if name not in ("wavy", "one_spike")]


def risk(loss, y, scores, margin=1.0, **weights):
    delta, g = loss.most_violated(y, scores, margin, **weights)
    return margin * delta + g @ scores


def table_maximum(name, y, scores, margin=1.0):
    _, delta, units = CASES[name]
    pos, neg = np.sort(scores[y]), -np.sort(-scores[~y])
    u_pos, u_neg = units(pos.size, neg.size)
    a, b = np.arange(pos.size + 1.0)[:, None], np.arange(neg.size + 1.0)
    gain = -u_pos * np.r_[0, pos.cumsum()][:, None] + u_neg * np.r_[0, neg.cumsum()]
    return (margin * delta(a, b, pos.size, neg.size) + gain).max()


@pytest.mark.parametrize("name", CASES)
def test_oracle_equals_enumeration(name):
    loss, delta, units = CASES[name]
    rng = np.random.default_rng(0)
    for _ in range(60):
        n = rng.integers(2, 9)
        y = rng.permutation(n) < rng.integers(1, n)
        scores = rng.integers(-4, 5, n) / 4
        outputs = np.array(list(itertools.product([False, True], repeat=n)))
        missed, alarms = y & ~outputs, ~y & outputs
        u_pos, u_neg = units(y.sum(), (~y).sum())
        deltas = delta(missed.sum(1), alarms.sum(1), y.sum(), (~y).sum())
        gains = (u_neg * alarms - u_pos * missed) @ scores
        for margin in (0, 0.3, 1):
            assert risk(loss, y, scores, margin) == pytest.approx((margin * deltas + gains).max())


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("n_pos", [1, 20, 150])
def test_oracle_equals_the_full_table(name, n_pos):
    rng = np.random.default_rng(n_pos)
    y = rng.permutation(300) < n_pos
    for scale, shift in itertools.product([0, 0.01, 0.3, 2, 1e12], [0, 0.6, 3]):
        scores = scale * (rng.standard_normal(y.size) + shift * (2 * y - 1))
        for s in (scores, scores.round(1), scores - 0.05):
            expected = table_maximum(name, y, s)
            assert risk(CASES[name][0], y, s) == pytest.approx(expected, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_most_violated_agrees_with_argmax_delta_and_joint_feature(name):
    loss, rng = CASES[name][0], np.random.default_rng(1)
    X, y = rng.standard_normal((80, 3)), (rng.random(80) < 0.3).astype(int)
    scores = (0.6 * X[:, 0] + 2 * y - 1).round(1)
    output = loss.argmax(y, scores)
    delta, g = loss.most_violated(y, scores)
    assert delta == pytest.approx(loss.delta(y, output))
    assert X.T @ g == pytest.approx(loss.joint_feature(X, y, output) - loss.joint_feature(X, y, y))


@pytest.mark.parametrize("name", MONOTONE)
def test_weights_equal_repeated_rows(name):
    loss, rng = CASES[name][0], np.random.default_rng(2)
    for scale in (0, 0.1, 0.3, 1):
        y = np.arange(30) < 9
        scores = (scale * (rng.standard_normal(30) + 3 * (2 * y - 1))).round(1)
        weight = rng.integers(0, 9, 30)
        expected = table_maximum(name, y.repeat(weight), scores.repeat(weight))
        assert risk(loss, y, scores, sample_weight=weight) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["f1", "g_mean", "error", "dice"])
def test_fractional_weights_are_the_limit_of_many_repeats(name):
    loss, rng = CASES[name][0], np.random.default_rng(3)
    y = np.arange(12) < 5
    scores, weight = np.where(y, 2, -0.3) + 0.1 * rng.standard_normal(12), rng.integers(1, 300, 12)
    expected = table_maximum(name, y.repeat(weight), scores.repeat(weight))
    assert risk(loss, y, scores, sample_weight=weight / 1234) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", CASES)
@given(st.lists(st.floats(-3, 3), min_size=2, max_size=12), st.integers(1, 11))
def test_risk_bounds_the_loss_of_the_prediction(name, scores, n_pos):
    loss, scores = CASES[name][0], np.array(scores)
    y = np.arange(scores.size) < min(n_pos, scores.size - 1)
    predicted = loss.delta(y, scores > 0)
    assert loss.most_violated(y, scores, margin=0)[0] == pytest.approx(predicted)
    assert risk(loss, y, scores) >= predicted - 1e-12


@pytest.mark.parametrize("name", [name for name in CASES if name not in PYTHON])
def test_no_false_alarm_is_steeper_than_stated(name):
    loss, delta, _ = CASES[name]
    table = delta(np.arange(41.0)[:, None], np.arange(91.0), 40, 90)
    assert np.diff(table, axis=1).max() <= loss.steepest_false_alarm(40, 90) * (1 + 1e-9)


def test_largest_doubles_and_a_table_past_32_bits():
    y = np.arange(120_000) % 2 == 0
    assert risk(get_loss("error"), y, np.where(y, 1.0, -1.0)) == pytest.approx(0, abs=1e-12)
    scores = np.random.default_rng(0).standard_normal(y.size)
    hinge = np.maximum(0, 1 - np.where(y, scores, -scores)).mean()
    assert risk(get_loss("error"), y, scores) == pytest.approx(hinge)
    delta, g = get_loss("f1").most_violated(y, np.where(y, 1.7e308, -1.7e308))
    assert delta == 0 and not g.any()


@pytest.mark.parametrize("name", ["dice", "worst_rate", "recall_times_precision"])
def test_python_measure_on_a_table_too_large_to_examine_whole(name):
    rng = np.random.default_rng(4)
    y = rng.random(5000) < 0.3
    scores = 0.5 * (rng.standard_normal(y.size) + 2.5 * (2 * y - 1))
    assert risk(CASES[name][0], y, scores) == pytest.approx(table_maximum(name, y, scores))


@pytest.mark.parametrize(
    "f, n, message",
    [
        (lambda tp, fp, fn, tn: tp - fp, 10, r"\[0, 1\]"),
        (lambda tp, fp, fn, tn: np.where(fp == 2, np.nan, 0.5), 10, "NaN"),
        (lambda tp, fp, fn, tn: 0.5, 10, "vectorised"),
        (PYTHON["wavy"], 5000, "not monotone"),
    ],
)
def test_unusable_functions_are_refused(f, n, message):
    with pytest.raises(ValueError, match=message):
        ConfusionLoss(f).most_violated(np.arange(n) % 2, np.zeros(n))
