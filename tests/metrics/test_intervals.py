"""Bootstrap intervals and the paired test, against known truths in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from structperf import available_measures, get_measure, metrics
from structperf.metrics import bootstrap_interval, paired_test, score

Y = np.arange(80) < 30
QUICK = {"n_resamples": 200, "random_state": 0}


def scores(rng, shift=1.0):
    return rng.normal(size=Y.size) + shift * Y


@pytest.mark.parametrize(
    "name", sorted(set(metrics.__all__) & set(available_measures(task="binary")))
)
@pytest.mark.parametrize("unit", [None, "qid", "groups"])
def test_every_measure_gets_an_interval_around_its_score(name, unit):
    p = stats.norm.cdf(scores(np.random.default_rng(0)))
    y = p > 0.5 if get_measure(name).kind == "labels" else p
    ids = np.arange(80) % 8
    options = {"n_resamples": 10, "random_state": 0} | ({unit: ids} if unit else {})

    value, low, high = bootstrap_interval(name, Y, y, **options)

    assert value == pytest.approx(score(name, Y, y, qid=ids if unit == "qid" else None))
    assert low <= value <= high
    assert paired_test(name, Y, y, y, **options) == (0, 0, 0, 1)


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_a_seed_fixes_the_result(seed):
    s = scores(np.random.default_rng(0))
    runs = [
        bootstrap_interval("auc", Y, s, n_resamples=50, random_state=seed(i)) for i in (0, 0, 1)
    ]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("name", ["auc", "am"])
def test_coverage_by_rows(name):
    rng = np.random.default_rng(0)
    truth = stats.norm.cdf(0.5 if name == "am" else 0.5**0.5)
    covered = []
    for _ in range(200):
        y = scores(rng) > 0.5 if name == "am" else scores(rng)
        found = bootstrap_interval(name, Y, y, confidence=0.8, n_resamples=100, random_state=rng)
        covered.append(found.low <= truth <= found.high)
    assert 0.72 <= np.mean(covered) <= 0.88


@pytest.mark.parametrize("fixed", [False, True])
def test_coverage_of_a_measure_that_moves_with_the_share_of_positives(fixed):
    rng = np.random.default_rng(0)
    truth = 0.375 * 0.8 / (0.375 * 0.8 + 0.625 * 0.4)
    covered = []
    for _ in range(400):
        y_true = np.tile(Y, 5) if fixed else rng.random(400) < 0.375
        y = rng.random(400) < np.where(y_true, 0.8, 0.4)
        options = {"confidence": 0.8, "fixed_class_sizes": fixed, "random_state": rng}
        found = bootstrap_interval("precision", y_true, y, **options)
        covered.append(found.low <= truth <= found.high)
    assert 0.75 <= np.mean(covered) <= 0.85


def test_a_lone_positive_is_in_every_resample():
    y_true = np.arange(50) == 0
    assert bootstrap_interval("auc", y_true, y_true, **QUICK) == (1, 1, 1)
    assert bootstrap_interval("recall", y_true, y_true, **QUICK) == (1, 1, 1)


def test_level_and_power_of_the_paired_test():
    rng = np.random.default_rng(0)

    def share_rejected(shift, n_runs):
        p_values = []
        for _ in range(n_runs):
            shared = scores(rng)
            a, b = shared + scores(rng, shift), 100 * (shared + scores(rng, 0))
            p_values.append(paired_test("auc", Y, a, b, n_resamples=80, random_state=rng).p_value)
        return np.mean(np.array(p_values) < 0.2)

    assert 0.11 <= share_rejected(0, 200) <= 0.27
    assert share_rejected(1.5, 20) >= 0.9


def test_drawing_tables_matches_drawing_rows():
    rng = np.random.default_rng(0)
    shared = scores(rng)
    a, b = shared > 0.3, shared + rng.normal(size=80) > 0.8
    options = {"n_resamples": 3000, "random_state": 0}
    tables = paired_test("f_beta", Y, a, b, beta=2, **options)
    rows = paired_test("f_beta", Y, a, b, beta=2, sample_weight=np.ones(80), **options)
    assert tables.difference == score("f_beta", Y, a, beta=2) - score("f_beta", Y, b, beta=2)
    assert tables == pytest.approx(rows, abs=0.025)


def test_queries_give_what_students_t_gives_on_their_scores():
    rng = np.random.default_rng(0)
    y, qid = np.tile([1, 0], 12), np.repeat(np.arange(12), 2)
    a, b = rng.uniform(size=(2, 24))
    each = ((y - a) ** 2 - (y - b) ** 2).reshape(12, 2).mean(axis=1)
    reference = stats.ttest_1samp(each, 0)

    found = paired_test("brier", y, a, b, qid=qid, n_resamples=4000, random_state=0)

    assert found.difference == pytest.approx(each.mean())
    assert found.p_value == pytest.approx(reference.pvalue, abs=0.04)
    assert found[1:3] == pytest.approx(reference.confidence_interval(), abs=0.15 * each.std())


def test_copies_within_a_group_add_no_certainty():
    s, ids = scores(np.random.default_rng(0)), np.arange(80)
    once = bootstrap_interval("auc", Y, s, groups=ids, **QUICK)
    copied = np.tile(Y, 9), np.tile(s, 9)
    assert bootstrap_interval("auc", *copied, groups=np.tile(ids, 9), **QUICK) == pytest.approx(
        once
    )
    _, low, high = bootstrap_interval("auc", *copied, **QUICK)
    assert high - low < (once.high - once.low) / 2


def test_copies_of_queries_within_a_group_add_no_certainty():
    s, qid = scores(np.random.default_rng(0)), np.arange(80) % 10
    once = bootstrap_interval("ndcg", Y, s, qid=qid, **QUICK)
    ids = {"qid": np.append(qid, qid + 10), "groups": np.tile(qid, 2)}
    twice = bootstrap_interval("ndcg", np.tile(Y, 2), np.tile(s, 2), **ids, **QUICK)
    assert twice == pytest.approx(once)


def test_resamples_of_groups_keep_both_classes():
    assert bootstrap_interval("auc", Y, Y, groups=Y, **QUICK) == (1, 1, 1)


def test_rows_of_weight_zero_change_nothing():
    s, kept = scores(np.random.default_rng(0)), np.arange(80) % 3 > 0
    expected = bootstrap_interval("auc", Y[kept], s[kept], **QUICK)
    assert bootstrap_interval("auc", Y, s, sample_weight=kept, **QUICK) == pytest.approx(expected)


def test_three_queries_prove_nothing():
    y, qid = np.tile([1, 0], 3), np.repeat(np.arange(3), 2)
    assert paired_test("auc", y, y, -y, qid=qid, random_state=0).p_value > 0.05


@pytest.mark.parametrize(
    "options, message",
    [
        ({"confidence": 95}, "confidence must be"),
        ({"n_resamples": 1}, "n_resamples must be"),
        ({"n_resamples": 10.0}, "n_resamples must be"),
        ({"groups": np.zeros(80)}, "at least two groups"),
        ({"groups": Y, "fixed_class_sizes": True}, "not to qid or groups"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"qid": Y}, "at least two queries"),
        ({"qid": np.arange(80) % 2, "groups": np.arange(80) % 3}, "within one group"),
        ({"sample_weight": Y}, "only one class"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap_interval("auc", Y, np.arange(80), **options)
