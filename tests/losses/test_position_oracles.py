"""The oracles of AP, DCG, NDCG and MRR against their definitions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from structperf import get_loss
from structperf.losses.queries import Queries


def depth_of(k, n):
    return n if k is None else k if isinstance(k, int) else math.ceil(Fraction(str(k)) * n)


def discounts(k, n):
    rank = np.arange(1, n + 1)
    return (rank <= depth_of(k, n)) / np.log2(1 + rank)


def deltas(ranked, name, k=None, gain="exponential"):
    """Δ of each row of grades, best first."""
    n = ranked.shape[1]
    rank = np.arange(1, n + 1)
    if name == "average_precision":
        return 1 - (ranked * ranked.cumsum(axis=1) / rank).sum(axis=1) / ranked.sum(axis=1)
    if name == "mrr":
        return 1 - (ranked / rank * (rank <= depth_of(k, n))).max(axis=1)
    gains = ranked if gain == "linear" else 2.0**ranked - 1
    return 1 - gains @ discounts(k, n) / (np.sort(gains[0])[::-1] @ discounts(k, n))


def objectives(y, scores, orders, margin, name, params):
    ranked, s = y[orders], scores[orders]
    swapped = np.triu(ranked[:, :, None] < ranked[:, None, :])
    pairs = (swapped * (s[:, :, None] - s[:, None, :])).sum(axis=(1, 2))
    return margin * deltas(ranked, name, **params) + pairs / (y[:, None] < y).sum()


def attained(loss, y, scores, margin=1.0):
    delta, g = loss.most_violated(y, scores, margin=margin)
    assert 0 <= delta <= 1
    return margin * delta + g @ scores


def draw(rng, n, n_grades, scale):
    y = rng.choice(n_grades, n, p=rng.dirichlet(np.ones(n_grades)))
    y[rng.choice(n, 2, replace=False)] = 0, n_grades - 1
    scores = rng.normal(size=n) * rng.choice([0.1, 1]) + y * rng.choice([0, 0.5, 2]) / n_grades
    return y, scale * (np.round(2 * scores) / 2 if rng.random() < 0.4 else scores)


BINARY = [
    ("average_precision", {}, 2),
    *[(name, {"k": k}, 2) for name in ("mrr", "ndcg") for k in (None, 1, 3, 0.4, 1000)],
]
GRADED = [
    ("ndcg", {}, 3),
    ("ndcg", {"gain": "linear"}, 5),
    ("dcg", {"k": 2}, 4),
    ("ndcg", {"k": 0.6, "gain": "linear"}, 3),
    ("ndcg", {"k": 4}, 7),
    ("ndcg", {}, 20),
]
CASES = pytest.mark.parametrize("name, params, n_grades", BINARY + GRADED, ids=str)


@CASES
def test_oracle_attains_the_maximum_over_all_permutations(name, params, n_grades):
    rng, loss = np.random.default_rng(0), get_loss(name, **params)
    for n in (2, 3, 4, 5, 6):
        orders = np.array(list(itertools.permutations(range(n))))
        for scale, margin in itertools.product((0, 0.2, 1, 3, 1e9), (0, 0.3, 1)):
            y, scores = draw(rng, n, n_grades, scale)
            best = objectives(y, scores, orders, margin, name, params).max()
            assert attained(loss, y, scores, margin) == pytest.approx(best, abs=1e-12 * (1 + scale))


def plain_programme(y, scores, margin, lost):
    """The maximum over interleavings, where positive i loses lost(i, rank), both from 1."""
    pos, neg = -np.sort(-scores[y == 1]), -np.sort(-scores[y == 0])
    above = np.arange(neg.size + 1)
    best = np.zeros(above.size)
    for i, score in enumerate(pos, 1):
        pairs = np.append(0, np.cumsum(neg - score)) / (pos.size * neg.size)
        best = np.maximum.accumulate(best) + margin * lost(i, i + above) + pairs
    return best.max()


@pytest.mark.parametrize("name, params, n_grades", BINARY, ids=str)
def test_binary_oracle_matches_the_plain_programme(name, params, n_grades):
    rng, loss = np.random.default_rng(1), get_loss(name, **params)
    for n, scale, margin in itertools.product((30, 150, 400), (0.01, 0.1, 0.5, 3), (0.3, 1)):
        y, scores = draw(rng, n, 2, scale)
        k, n_pos = params.get("k"), y.sum()
        d = np.append(0, discounts(k, n))
        lost = {
            "average_precision": lambda i, r, n_pos=n_pos: (1 - i / r) / n_pos,
            "mrr": lambda i, r, d=d: (i == 1) * (1 - (d[r] > 0) / r),
            "ndcg": lambda i, r, d=d, n_pos=n_pos: (d[i] - d[r]) / d[: n_pos + 1].sum(),
        }[name]
        best = plain_programme(y, scores, margin, lost)
        assert attained(loss, y, scores, margin) == pytest.approx(best, abs=1e-11)


@pytest.mark.parametrize("scale", [0.05, 1])
def test_lists_past_the_short_tables_match_the_plain_programme(scale):
    rng = np.random.default_rng(2)
    y = rng.permutation(4500) < 4200
    scores = scale * (rng.normal(size=y.size) + y)
    d = np.append(0, discounts(None, y.size))
    ideal = d[:4201].sum()
    for name, lost in [
        ("average_precision", lambda i, r: (1 - i / r) / 4200),
        ("ndcg", lambda i, r: (d[i] - d[r]) / ideal),
    ]:
        best = plain_programme(y, scores, 1, lost)
        assert attained(get_loss(name), y, scores) == pytest.approx(best, abs=1e-11)


def full_state_programme(y, scores, k):
    """The maximum for NDCG over all counts of each grade placed so far."""
    grades = np.unique(y)
    groups = [sorted(scores[y == grade], reverse=True) for grade in grades]
    d, n_pairs = discounts(k, y.size), (y[:, None] < y).sum()
    ideal = np.sort(2.0**y - 1)[::-1] @ d
    layer = {(0,) * grades.size: 1.0}
    for discount in d:
        following = {}
        for counts, value in layer.items():
            passed = []
            for t in reversed(range(grades.size)):
                left = groups[t][counts[t] :]
                if left:
                    new = value - (2.0 ** grades[t] - 1) * discount / ideal
                    new += (len(passed) * left[0] - sum(passed)) / n_pairs
                    key = (*counts[:t], counts[t] + 1, *counts[t + 1 :])
                    following[key] = max(following.get(key, -np.inf), new)
                passed += left
        layer = following
    return max(layer.values())


@pytest.mark.parametrize("k", [None, 3, 10, 0.5])
@pytest.mark.parametrize("n, n_grades", [(60, 3), (30, 4), (22, 5), (12, 12)])
def test_graded_oracle_matches_the_full_state_programme(n, n_grades, k):
    rng = np.random.default_rng(3)
    for scale in (0.03, 0.3, 2):
        y, scores = draw(rng, n, n_grades, scale)
        best = full_state_programme(y, scores, k)
        assert attained(get_loss("ndcg", k=k), y, scores) == pytest.approx(best, abs=1e-11)


def best_assignment(y, scores, k, gain):
    """The maximum for NDCG over all assignments of rows to positions."""
    gains, d, rank = y if gain == "linear" else 2.0**y - 1, discounts(k, y.size), np.arange(y.size)
    ideal = np.lexsort((-scores, -y))
    value = -np.outer(gains, d) / (gains[ideal] @ d)
    value += scores[:, None] * (np.argsort(ideal)[:, None] - rank) / (y[:, None] < y).sum()
    return 1 + value[linear_sum_assignment(value, maximize=True)].sum()


@pytest.mark.parametrize("k", [None, 10, 0.3])
@pytest.mark.parametrize("n_grades", [2, 3, 4, 5, 6, 8, 12, 31])
def test_graded_oracle_matches_an_assignment_on_long_lists(n_grades, k):
    rng = np.random.default_rng(4)
    for n, scale in itertools.product((120, 301), (0, 0.02, 0.2, 1, 5)):
        y, scores = draw(rng, n, n_grades, scale)
        for gain in ("exponential", "linear"):
            found = attained(get_loss("ndcg", k=k, gain=gain), y, scores)
            assert found == pytest.approx(best_assignment(y, scores, k, gain), abs=1e-10)


def test_two_thousand_rows_of_many_grades_are_ordered():
    rng, loss = np.random.default_rng(10), get_loss("ndcg")
    y, scores = np.arange(2000) % 31, rng.normal(size=2000)
    best = attained(loss, y, scores)
    for other in (0.99 * scores, 1.01 * scores):
        delta, g = loss.most_violated(y, other)
        assert best > delta + g @ scores


@CASES
def test_most_violated_agrees_with_argmax_and_bounds_the_prediction(name, params, n_grades):
    rng, loss = np.random.default_rng(5), get_loss(name, **params)
    for n, scale in itertools.product((2, 9, 80), (0, 0.1, 1, 10)):
        y, scores = draw(rng, n, n_grades, scale)
        order = loss.argmax(y, scores)
        delta, g = loss.most_violated(y, scores)
        assert delta == pytest.approx(loss.delta(y, order), abs=1e-12)
        assert delta == pytest.approx(deltas(y[order][None], name, **params)[0], abs=1e-12)
        assert g == pytest.approx(loss.joint_feature(np.eye(n), y, order), abs=1e-12)
        assert delta + g @ scores >= loss.delta(y, np.lexsort((y, -scores))) - 1e-12


@CASES
def test_queries_equal_a_loop(name, params, n_grades):
    rng, loss = np.random.default_rng(6), get_loss(name, **params)
    y, scores = draw(rng, 300, n_grades, 0.5)
    queries = Queries(y.astype(float if loss.graded else bool), rng.integers(25, size=300))
    delta, g = loss.most_violated_by_query(queries, scores, 0.7, n_threads=2)
    for q, rows in enumerate(queries):
        expected = loss.most_violated(y[rows], scores[rows], margin=0.7)
        assert delta[q] == expected[0]
        assert np.array_equal(g[rows], expected[1])


@CASES
def test_scores_near_overflow_give_the_score_order(name, params, n_grades):
    rng, loss = np.random.default_rng(7), get_loss(name, **params)
    y, scores = draw(rng, 50, n_grades, 1)[0], rng.uniform(-1, 1, 50) * 1.7e308
    assert np.array_equal(loss.argmax(y, scores), np.argsort(-scores))


@pytest.mark.parametrize(
    "name, params, n_grades",
    [*BINARY[:2], ("ndcg", {}, 2), ("ndcg", {"k": 0.01}, 2), ("ndcg", {"k": 10}, 5), GRADED[0]],
    ids=str,
)
def test_more_than_two_billion_pairs(name, params, n_grades):
    rng, loss = np.random.default_rng(8), get_loss(name, **params)
    y = rng.integers(n_grades, size=100_000)
    scores = 0.1 * (rng.normal(size=y.size) + y)
    order = loss.argmax(y, scores)
    delta, g = loss.most_violated(y, scores)
    assert delta == pytest.approx(loss.delta(y, order))
    assert np.allclose(g[order], loss.order_coefficients(y[order]), rtol=1e-9, atol=0)
    for shrink in (0.5, 0.99, 1.01, 2):
        other_delta, other_g = loss.most_violated(y, shrink * scores)
        assert delta + g @ scores >= other_delta + other_g @ scores - 1e-12


@pytest.mark.parametrize("top", [40, 2000])
def test_large_grades_do_not_overflow(top):
    y = np.array([top, 0, top - 1, 1])
    delta, _ = get_loss("ndcg").most_violated(y, np.zeros(4))
    d = discounts(None, 4)
    assert delta == pytest.approx(1 - (d[3] + d[2] / 2) / (d[0] + d[1] / 2))


@pytest.mark.parametrize("n, n_grades, advice", [(2001, 12, "round the"), (2001, 11, "most 327")])
def test_lists_past_the_limits_are_refused(n, n_grades, advice):
    with pytest.raises(ValueError, match=advice):
        get_loss("ndcg").most_violated(np.arange(n) % n_grades, np.zeros(n))


@pytest.mark.parametrize("name", ["average_precision", "dcg", "ndcg", "mrr"])
def test_training_with_weights_is_refused(name):
    with pytest.raises(ValueError, match="sample_weight"):
        get_loss(name).most_violated([0, 1], [0.0, 1.0], sample_weight=[1, 2])


@CASES
def test_outliers_in_their_right_place_do_not_round_the_other_scores_away(name, params, n_grades):
    rng, loss = np.random.default_rng(9), get_loss(name, **params)
    for _ in range(5):
        y, scores = draw(rng, 60, n_grades, 0.3)
        y = np.append(y, [n_grades - 1, 0])
        near, far = (loss.argmax(y, np.append(scores, [big, -big])) for big in (1e4, 1e18))
        assert np.array_equal(y[near], y[far])
