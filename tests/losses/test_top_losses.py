"""The measures of the top k rows, against their definitions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structperf import get_loss
from structperf.losses.queries import Queries

LOSSES = [get_loss("prbep"), get_loss("wta")] + [
    get_loss(name, k=k)
    for name in ["precision_at_k", "recall_at_k", "accuracy_at_top"]
    for k in [2, 4, 50, 0.28, 1.0]
]
MARGINS = [0, 0.3, 1, 4]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def cutoff(loss, y):
    k = {"prbep": int(y.sum()), "wta": 1}.get(loss.name) or loss.k
    return math.ceil(Fraction(str(k)) * y.size) if isinstance(k, float) else k


def measure(loss, y, selected):
    hits = np.sum(y & selected)
    if loss.name == "accuracy_at_top":
        return np.mean(y == selected)
    return hits / (y.sum() if loss.name == "recall_at_k" else cutoff(loss, y))


def top_rows(loss, y, order):
    selected = np.zeros(y.size, bool)
    selected[list(order)[: cutoff(loss, y)]] = True
    return selected


def definition(loss, y, order):
    """Δ and g of an order."""
    selected = top_rows(loss, y, order)
    delta = measure(loss, y, top_rows(loss, y, np.argsort(~y))) - measure(loss, y, selected)
    inside, outside = selected & ~y, y & ~selected
    return delta, delta * (inside / max(inside.sum(), 1) - outside / max(outside.sum(), 1))


def sample(rng, n, n_pos, tied):
    y = rng.permutation(n) < n_pos
    return y, rng.integers(-3, 4, n) / 2 if tied else rng.standard_normal(n) + y


@every_loss
@pytest.mark.parametrize("n_pos, n_neg", [(1, 1), (1, 4), (4, 1), (2, 3), (3, 3)])
def test_oracle_attains_the_maximum_over_all_orders(loss, n_pos, n_neg):
    rng = np.random.default_rng(n_pos)
    n = n_pos + n_neg
    y = rng.permutation(n) < n_pos
    orders = list(itertools.permutations(range(n)))
    deltas, gs = map(np.array, zip(*(definition(loss, y, order) for order in orders), strict=True))

    for t in rng.integers(len(orders), size=5):
        assert loss.delta(y, orders[t]) == pytest.approx(deltas[t])
        np.testing.assert_allclose(loss.joint_feature(np.eye(n), y, orders[t]), gs[t], atol=1e-12)
    for trial, margin in itertools.product(range(6), MARGINS):
        scores = rng.integers(-3, 4, n) / 2 if trial % 2 else rng.standard_normal(n)
        delta, g = loss.most_violated(y, scores, margin)
        assert margin * delta + g @ scores == pytest.approx(np.max(margin * deltas + gs @ scores))
        assert (np.abs(deltas - delta) + np.abs(gs - g).sum(axis=1)).min() < 1e-12


@every_loss
@pytest.mark.parametrize("n_pos", [1, 20, 150, 299])
@pytest.mark.parametrize("tied", [False, True])
def test_oracle_equals_a_scan_of_the_cuts_and_its_own_argmax(loss, n_pos, tied):
    y, scores = sample(np.random.default_rng(n_pos), 300, n_pos, tied)
    by_score = np.argsort(-scores)
    pos, neg = by_score[y[by_score]], by_score[~y[by_score]]
    cuts = [
        definition(loss, y, np.concatenate([pos[:hits], neg, pos[hits:]]))
        for hits in range(min(n_pos, cutoff(loss, y)) + 1)
    ]
    for margin in MARGINS:
        delta, g = loss.most_violated(y, scores, margin)
        best = max(margin * cut[0] + cut[1] @ scores for cut in cuts)
        assert margin * delta + g @ scores == pytest.approx(best)

    # argmax sorts every row, so this also holds the shortlist to the full path.
    order = loss.argmax(y, scores)
    delta, g = loss.most_violated(y, scores)
    assert loss.delta(y, order) == pytest.approx(delta)
    np.testing.assert_allclose(loss.joint_feature(np.eye(300), y, order), g, atol=1e-12)


@every_loss
def test_huge_scores(loss):
    y, scores = sample(np.random.default_rng(0), 120, 45, tied=True)
    delta, g = loss.most_violated(y, scores)
    for same in (
        loss.most_violated(y, scores + 2.0**50),
        loss.most_violated(y, scores * 2.0**1023, margin=2.0**1023),
    ):
        assert same[0] == delta
        np.testing.assert_array_equal(same[1], g)


def test_margin_zero_gives_the_prediction_at_the_break_even_point():
    y, scores = sample(np.random.default_rng(1), 80, 30, tied=False)
    loss = get_loss("prbep")
    assert loss.most_violated(y, scores, 0)[0] == pytest.approx(1 - loss.score(y, scores))


@every_loss
@pytest.mark.parametrize("n_threads", [1, 3])
def test_queries_equal_a_loop(loss, n_threads):
    rng = np.random.default_rng(2)
    y, scores = sample(rng, 200, 60, tied=True)
    queries = Queries(y, rng.integers(30, size=200))
    deltas, g = loss.most_violated_by_query(queries, scores, 0.7, n_threads)
    expected = np.zeros(200)
    for delta, rows in zip(deltas, queries, strict=True):
        alone, expected[rows] = loss.most_violated(y[rows], scores[rows], 0.7)
        assert delta == alone
    np.testing.assert_array_equal(g, expected)


@given(
    st.sampled_from(LOSSES),
    st.lists(st.tuples(st.booleans(), st.floats(-3, 3, width=16)), min_size=2, max_size=30),
)
def test_risk_bounds_the_loss_of_the_prediction(loss, rows):
    y, scores = map(np.array, zip(*rows, strict=True))
    y[:2] = True, False
    delta, g = loss.most_violated(y, scores)
    assert delta + g @ scores >= definition(loss, y, np.lexsort((y, -scores)))[0] - 1e-12


@every_loss
@pytest.mark.parametrize("y", [[1, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 1], [1, 1, 1, 1, 1, 1]])
@pytest.mark.parametrize(
    "scores", [[np.inf, np.inf, np.inf, 0.0, -0.0, -np.inf], [3, 2, 2, 2, 2, 4]]
)
def test_score_is_the_mean_over_tie_orders(loss, y, scores):
    y, scores = np.array(y, bool), np.array(scores, float)
    values = [
        measure(loss, y, top_rows(loss, y, order))
        for order in itertools.permutations(range(6))
        if all(scores[i] >= scores[j] for i, j in itertools.pairwise(order))
    ]
    assert loss.score(y, scores) == pytest.approx(np.mean(values))


@every_loss
def test_weights_score_as_repeated_rows(loss):
    rng = np.random.default_rng(3)
    y, scores = sample(rng, 30, 12, tied=True)
    weight = rng.integers(1, 5, 30)
    repeated = loss.score(y.repeat(weight), scores.repeat(weight))
    assert loss.score(y, scores, weight.astype(float)) == pytest.approx(repeated)


@pytest.mark.parametrize(
    "name, params, expected",
    [
        ("precision_at_k", {"k": 1}, 0.25),
        ("precision_at_k", {"k": 1.0}, 1.25 / 2.75),
        ("recall_at_k", {"k": 2}, 0.5 / 1.25),
        ("prbep", {}, 0.25 / 1.25),
        ("accuracy_at_top", {"k": 2}, 0.5 / 2.75),
        ("wta", {}, 1),
    ],
)
def test_fractional_weights_are_parts_of_rows(name, params, expected):
    y, scores, weight = np.array([True, False, True]), np.array([3.0, 2, 1]), [0.25, 1.5, 1]
    assert get_loss(name, **params).score(y, scores, np.array(weight)) == pytest.approx(expected)


def test_training_with_weights_is_refused():
    with pytest.raises(ValueError, match="sample_weight"):
        get_loss("prbep").most_violated([1, 0], [0.0, 1.0], sample_weight=[1, 2])


@pytest.mark.parametrize(
    "name, params, expected",
    [
        ("precision_at_k", {}, 10),
        ("precision_at_k", {"k": 0.28}, 7),
        ("precision_at_k", {"k": np.float32(0.28)}, 7),
        ("recall_at_k", {"k": 10**30}, 25),
        ("accuracy_at_top", {}, 2),
        ("prbep", {}, 4),
        ("wta", {}, 1),
    ],
)
def test_rows_selected(name, params, expected):
    loss = get_loss(name, **params)
    assert loss.n_selected(25, 4) == expected
    y = np.arange(25) < 4
    assert np.count_nonzero(loss.most_violated(y, -1.0 * y)[1] > 0) == (
        min(expected, 21) if expected < 25 else 0
    )


@pytest.mark.parametrize("name", ["precision_at_k", "recall_at_k", "accuracy_at_top"])
@pytest.mark.parametrize("k", [0, -1, 1.5, 10.0, True, None, "3", np.nan])
def test_bad_cutoffs_are_refused(name, k):
    with pytest.raises(ValueError, match="k must be"):
        get_loss(name, k=k)
