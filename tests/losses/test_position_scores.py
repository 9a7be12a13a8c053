"""The scores of AP, DCG, NDCG and MRR: ties, weights and agreement with scikit-learn."""

import itertools

import numpy as np
import pytest
from scipy.special import digamma
from sklearn.metrics import average_precision_score, dcg_score, ndcg_score

from structperf import get_loss
from structperf.testing import check_loss

MEASURES = pytest.mark.parametrize(
    "name, params",
    [
        ("average_precision", {"ties": "expected"}),
        *[(name, {"k": k}) for name in ("mrr", "dcg", "ndcg") for k in (None, 2, 0.5, 10**6)],
    ],
    ids=str,
)


def definition(name, ranked, k=None, ties=None):
    rank = np.arange(1, len(ranked) + 1)
    inside = rank <= (rank.size if k is None else k if k > 1 else np.ceil(k * rank.size))
    if name == "average_precision":
        return (ranked * ranked.cumsum() / rank).sum() / ranked.sum()
    if name == "mrr":
        return (ranked * inside / rank).max()
    gains, discount = 2.0**ranked - 1, inside / np.log2(1 + rank)
    return gains @ discount / (np.sort(gains)[::-1] @ discount if name == "ndcg" else 1)


def labels(rng, loss, n):
    grades = rng.integers(4, size=n) * (rng.random(n) < 0.6)
    grades[rng.integers(n)] = 1
    return grades.astype(float) if loss.graded else grades > 0


@MEASURES
def test_score_is_the_mean_over_tie_orders(name, params):
    loss, rng = get_loss(name, **params), np.random.default_rng(0)
    for n in (1, 2, 3, 4, 5, 5, 6, 6):
        y, scores = labels(rng, loss, n), rng.choice([-np.inf, 0, np.inf], n, p=[0.2, 0.6, 0.2])
        orders = np.array(list(itertools.permutations(range(n))))
        orders = orders[(scores[orders[:, :-1]] >= scores[orders[:, 1:]]).all(axis=1)]
        expected = np.mean([definition(name, y[order], **params) for order in orders])
        assert loss.score(y, scores) == pytest.approx(expected, abs=1e-12)


@MEASURES
@pytest.mark.parametrize("weights", [(1, 2, 3), (1, 2, 70_000)])
def test_weights_act_as_repeated_rows(name, params, weights):
    loss, rng = get_loss(name, **params), np.random.default_rng(1)
    for _ in range(3):
        y, scores = labels(rng, loss, 8), rng.integers(4, size=8) * 1.0
        weight = rng.choice(weights, 8)
        expected = loss.score(np.repeat(y, weight), np.repeat(scores, weight))
        assert loss.score(y, scores, 1.0 * weight) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", ["average_precision", "mrr", "dcg"])
def test_long_lists_follow_the_definition(name):
    loss = get_loss(name, **({"ties": "expected"} if name == "average_precision" else {}))
    y = np.zeros(300_000, dtype=bool)
    y[[70_000, 70_001, 299_999]] = y[100_000:200_000] = True
    expected = definition(name, y)
    assert loss.score(y, -np.arange(300_000.0)) == pytest.approx(expected, rel=1e-11)
    runs = np.array([70_000, 2, 29_998, 100_000, 99_999, 1.0])
    weighted = loss.score(np.arange(6) % 2 == 1, -np.arange(6.0), runs)
    assert weighted == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("n_pos, k", [(1, None), (2, None), (7, None), (3, 200_000)])
def test_reciprocal_rank_of_a_long_tie(n_pos, k):
    passed = np.arange(500_001.0)
    hazard = n_pos / (n_pos + 500_000 - passed)
    chance = hazard * np.append(1, np.cumprod(1 - hazard)[:-1])
    expected = (chance / (passed + 11))[: k and k - 10].sum()
    y, scores = np.array([False, True, False]), np.array([1.0, 0, 0])
    got = get_loss("mrr", k=k).score(y, scores, np.array([10.0, n_pos, 500_000]))
    assert got == pytest.approx(expected, rel=1e-8)


def test_weights_too_large_to_spell_out():
    y, weight = np.array([False, True]), np.array([1e15 - 1, 1])
    tied, last = np.zeros(2), np.array([1.0, 0])
    mean_reciprocal = (digamma(1e15 + 1) - digamma(1)) / 1e15
    for loss in (get_loss("mrr"), get_loss("average_precision", ties="expected")):
        assert loss.score(y, tied, weight) == pytest.approx(mean_reciprocal, rel=1e-8, abs=0)
        assert loss.score(y, last, weight) == pytest.approx(1e-15, rel=1e-8, abs=0)
    assert get_loss("ndcg").score(y, last, weight) == pytest.approx(1 / np.log2(1e15 + 1))


def test_part_of_a_position_earns_part_of_its_discount():
    y, scores, weight = np.array([0.0, 1]), np.array([1.0, 0]), np.array([0.5, 1.25])
    assert get_loss("dcg").score(y, scores, weight) == pytest.approx(0.5 + 0.75 / np.log2(3))
    assert get_loss("dcg", k=1).score(y, scores, weight) == pytest.approx(0.5)


@MEASURES
@pytest.mark.parametrize("unit", [1e-9, 0.3, 1, 1e9])
def test_fractional_weights_keep_the_range_and_may_be_split(name, params, unit):
    loss, rng = get_loss(name, **params), np.random.default_rng(2)
    for _ in range(5):
        y, scores = labels(rng, loss, 9), rng.integers(4, size=9) * 1.0
        weight = unit * rng.exponential(size=9)
        value = loss.score(y, scores, weight)
        halves = loss.score(np.tile(y, 2), np.tile(scores, 2), np.tile(weight / 2, 2))
        assert halves == pytest.approx(value)
        if name != "dcg":
            assert 0 <= value <= 1
            assert loss.score(y, y.astype(float), weight) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    grades, scores = rng.integers(4, size=60) * 1.0, np.round(rng.normal(size=60), seed % 3)
    for weight in (None, rng.exponential(size=60)):
        expected = average_precision_score(grades > 1, scores, sample_weight=weight)
        assert get_loss("average_precision").score(grades > 1, scores, weight) == pytest.approx(
            expected
        )
    for (name, theirs), k in itertools.product(
        [("dcg", dcg_score), ("ndcg", ndcg_score)], (None, 7)
    ):
        for gain, gains in (("linear", grades), ("exponential", 2**grades - 1)):
            ours = get_loss(name, k=k, gain=gain).score(grades, scores)
            assert ours == pytest.approx(theirs([gains], [scores], k=k))


def test_large_grades():
    y, scores = np.array([1999.0, 2000, 0]), np.array([3.0, 2, 1])
    d = 1 / np.log2(3)
    assert get_loss("ndcg").score(y, scores) == pytest.approx((0.5 + d) / (1 + 0.5 * d))
    assert get_loss("dcg").score(np.array([40.0, 0]), np.array([1.0, 0])) == 2**40 - 1
    assert get_loss("dcg", k=1).score(y, -scores) == 0
    with pytest.raises(ValueError, match="too large"):
        get_loss("dcg").score(y, scores)


@pytest.mark.parametrize(
    "name, params",
    [("average_precision", {"ties": "best"}), ("ndcg", {"gain": 2}), ("mrr", {"k": 0})],
)
def test_bad_parameters_are_named(name, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        get_loss(name, **params)


@pytest.mark.parametrize(
    "name, params", [("average_precision", {}), ("ndcg", {}), ("mrr", {"k": 2})]
)
def test_passes_the_plugin_checks(name, params):
    check_loss(get_loss(name, **params))
