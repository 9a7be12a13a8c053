"""AUC, partial AUC and positives at the top, against their definitions."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from structperf import get_loss
from structperf.losses.queries import Queries

BANDS = [(0, 0.1), (0, 0.5), (0.25, 0.75), (0.1, 0.55), (0.3, 0.4), (0.6, 1), (0, 1)]
LOSSES = [get_loss("auc"), get_loss("pos_at_top")] + [
    get_loss("partial_auc", alpha=alpha, beta=beta, tight=tight)
    for alpha, beta in BANDS
    for tight in (True, False)
]
MARGINS = [0, 0.3, 1, 4]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def slot_weights(loss, n_neg):
    """What a swap with the j-th negative of an order adds to Δ, and its weight in φ."""
    j = np.arange(n_neg)
    if loss.name == "pos_at_top":
        return 1.0 * (j == 0), 1.0 * (j == 0)
    low, high = n_neg * getattr(loss, "alpha", 0), n_neg * getattr(loss, "beta", 1)
    in_band = np.maximum(0, np.minimum(j + 1, high) - np.maximum(j, low))
    in_phi = np.maximum(0, np.minimum(j + 1, high) - j)
    if not getattr(loss, "tight", True):
        in_phi = np.ones(n_neg)
    return in_band / (high - low), in_phi / (high - low)


def definition(loss, y, order):
    """Δ and g of an order, pair by pair."""
    in_band, in_phi = slot_weights(loss, np.sum(~y))
    delta, g, negatives = 0.0, np.zeros(y.size), []
    for row in order:
        if not y[row]:
            negatives.append(row)
            continue
        for j, negative in enumerate(negatives):
            delta += in_band[j]
            g[negative] += in_phi[j]
            g[row] -= in_phi[j]
    return delta / y.sum(), g / y.sum()


def table_risk(loss, y, scores, margin):
    """R from the P × N table: each positive picks its best prefix of the sorted negatives."""
    in_band, in_phi = slot_weights(loss, np.sum(~y))
    gains = margin * in_band + in_phi * (np.sort(scores[~y])[::-1] - scores[y][:, None])
    return np.maximum(0, gains.cumsum(axis=1).max(axis=1)).mean()


def sample(rng, n, n_pos, tied):
    y = rng.permutation(n) < n_pos
    return y, rng.integers(-3, 4, n) / 2 if tied else rng.standard_normal(n) + y


@every_loss
@pytest.mark.parametrize("n_pos, n_neg", [(1, 1), (1, 4), (4, 1), (2, 4), (3, 3)])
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
        scores = rng.integers(-3, 4, n) / 2 if trial % 2 else rng.random(n) + y / 2
        delta, g = loss.most_violated(y, scores, margin)
        assert margin * delta + g @ scores == pytest.approx(np.max(margin * deltas + gs @ scores))
        assert (np.abs(deltas - delta) + np.abs(gs - g).sum(axis=1)).min() < 1e-12


@every_loss
@pytest.mark.parametrize("n_pos", [1, 20, 150, 302])
@pytest.mark.parametrize("tied", [False, True])
def test_oracle_equals_the_pairs_table_and_its_own_argmax(loss, n_pos, tied):
    y, scores = sample(np.random.default_rng(n_pos), 303, n_pos, tied)
    for margin in MARGINS:
        delta, g = loss.most_violated(y, scores, margin)
        assert margin * delta + g @ scores == pytest.approx(table_risk(loss, y, scores, margin))

    # argmax sorts every row, so this also holds the shortlist to the full path.
    order = loss.argmax(y, scores)
    delta, g = loss.most_violated(y, scores)
    assert loss.delta(y, order) == pytest.approx(delta)
    np.testing.assert_allclose(loss.joint_feature(np.eye(y.size), y, order), g, atol=1e-12)


@every_loss
def test_huge_scores_leave_the_close_pairs_exact(loss):
    rng = np.random.default_rng(0)
    y, scores = sample(rng, 60, 25, tied=True)
    delta, g = loss.most_violated(y, scores)
    shifted = loss.most_violated(y, scores + 2.0**48)
    assert shifted[0] == delta
    np.testing.assert_array_equal(shifted[1], g)

    far = rng.permutation(60) < 12
    signs = rng.choice([-1, 1], 60)
    delta, g = loss.most_violated(y, np.where(far, signs * 1e3, scores))
    extreme = loss.most_violated(y, np.where(far, signs * 1.7e308, scores))
    assert extreme[0] == pytest.approx(delta)
    np.testing.assert_allclose(extreme[1], g, atol=1e-12)


@every_loss
def test_margin_zero_gives_the_prediction(loss):
    y, scores = sample(np.random.default_rng(1), 83, 30, tied=False)
    delta, g = loss.most_violated(y, scores, margin=0)
    expected = definition(loss, y, np.argsort(-scores))
    assert delta == pytest.approx(expected[0])
    assert delta == pytest.approx(1 - loss.score(y, scores))
    np.testing.assert_allclose(g, expected[1], atol=1e-12)


@every_loss
@pytest.mark.parametrize("tied", [False, True])
def test_weights_equal_repeated_rows(loss, tied):
    rng = np.random.default_rng(2)
    for n, margin in itertools.product([2, 3, 5, 9, 40], MARGINS):
        y, scores = sample(rng, n, max(1, n // 3), tied)
        weight = rng.integers(n < 9, 6, n)
        rows = np.repeat(np.arange(n), weight)

        delta, g = loss.most_violated(y, scores, margin, sample_weight=weight)

        repeated, copies = loss.most_violated(y[rows], scores[rows], margin)
        summed = np.bincount(rows, copies, minlength=n)
        assert margin * delta + g @ scores == pytest.approx(margin * repeated + summed @ scores)
        if not tied:  # with ties the maximiser need not be unique
            assert delta == pytest.approx(repeated)
            np.testing.assert_allclose(g, summed, atol=1e-12)


@pytest.mark.parametrize("loss", [x for x in LOSSES if getattr(x, "tight", True)], ids=repr)
@pytest.mark.parametrize("unit", [0.1, 1e-200, 1e200])
def test_only_the_ratios_of_weights_matter(loss, unit):
    rng = np.random.default_rng(3)
    y, scores = sample(rng, 50, 20, tied=False)
    weight = rng.integers(1, 9, 50).astype(float)
    delta, g = loss.most_violated(y, scores, sample_weight=weight)
    scaled = loss.most_violated(y, scores, sample_weight=weight * unit)
    assert scaled[0] == pytest.approx(delta)
    np.testing.assert_allclose(scaled[1], g, atol=1e-12)
    assert loss.score(y, scores, weight * unit) == pytest.approx(loss.score(y, scores, weight))


@pytest.mark.parametrize("alpha, beta", BANDS)
def test_the_loose_form_places_a_row_lighter_than_one_copy_whole(alpha, beta):
    loss = get_loss("partial_auc", alpha=alpha, beta=beta, tight=False)
    rng = np.random.default_rng(4)
    y, scores = sample(rng, 19, 12, tied=False)
    weight = rng.uniform(0.05, 1, y.size)
    ranked = np.argsort(-scores[~y])
    mass = weight[~y][ranked]
    low, high = alpha * mass.sum(), beta * mass.sum()
    gains = np.clip(mass.cumsum(), low, high) - low
    gains = gains + (mass * (scores[~y][ranked] - scores[y][:, None])).cumsum(axis=1)
    best = np.average(np.maximum(0, gains.max(axis=1)), weights=weight[y]) / (high - low)

    delta, g = loss.most_violated(y, scores, sample_weight=weight)

    assert delta + g @ scores == pytest.approx(best)


@every_loss
@pytest.mark.parametrize("n_threads", [1, 3])
def test_queries_equal_a_loop(loss, n_threads):
    rng = np.random.default_rng(5)
    y, scores = sample(rng, 200, 60, tied=True)
    queries = Queries(y, rng.integers(30, size=200))
    deltas, g = loss.most_violated_by_query(queries, scores, 0.7, n_threads)
    expected = np.zeros(200)
    for delta, rows in zip(deltas, queries, strict=True):
        alone, expected[rows] = loss.most_violated(y[rows], scores[rows], 0.7)
        assert delta == alone
    np.testing.assert_array_equal(g, expected)


@pytest.mark.parametrize("name", ["auc", "partial_auc", "pos_at_top"])
def test_more_pairs_than_32_bits_can_count(name):
    y = np.arange(140_000) < 70_000
    loss, scores = get_loss(name), -1.0 * y
    delta, g = loss.most_violated(y, scores)
    assert (delta, g[y].sum(), g[~y].sum()) == pytest.approx((1, -1, 1))
    assert loss.delta(y, np.argsort(-scores)) == 1
    assert (loss.score(y, scores), loss.score(y, -scores)) == (0, 1)


@given(
    st.sampled_from(LOSSES),
    st.lists(st.tuples(st.booleans(), st.floats(-3, 3, width=16)), min_size=2, max_size=30),
)
def test_risk_bounds_the_loss_of_the_prediction(loss, rows):
    y, scores = map(np.array, zip(*rows, strict=True))
    y[:2] = True, False
    delta, g = loss.most_violated(y, scores)
    worst_tie_order = np.lexsort((y, -scores))
    assert delta + g @ scores >= definition(loss, y, worst_tie_order)[0] - 1e-12


@pytest.mark.parametrize("loss", [x for x in LOSSES if x.name != "pos_at_top"][::2], ids=repr)
def test_score_integrates_the_mean_curve_of_the_tie_orders(loss):
    y, scores = sample(np.random.default_rng(6), 40, 15, tied=True)
    scores[scores == 1.5], scores[scores == -1.5] = np.inf, -np.inf
    low, high = (25 * Fraction(str(getattr(loss, *end))) for end in [("alpha", 0), ("beta", 1)])
    area = 0
    for s in scores[y]:
        # This positive's part of the curve climbs linearly across the negatives tied with it.
        above, level = int(np.sum(scores[~y] > s)), int(np.sum(scores[~y] == s))
        for x, sign in (high, 1), (low, -1):
            ramp = min(max(x - above, 0), level) ** 2 / Fraction(2 * level) if level else 0
            area += sign * (ramp + max(x - above - level, 0))
    assert loss.score(y, scores) == pytest.approx(float(area / (15 * (high - low))))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_scores_agree_with_scikit_learn(tied, weighted):
    rng = np.random.default_rng(7)
    y, scores = sample(rng, 500, 90, tied)
    weight = rng.uniform(0.1, 3, 500) if weighted else None
    expected = roc_auc_score(y, scores, sample_weight=weight)
    assert get_loss("auc").score(y, scores, weight) == pytest.approx(expected)
    for beta in 0.013, 0.1, 0.77, 1:
        loss = get_loss("partial_auc", beta=beta, normalize="mcclish")
        expected = roc_auc_score(y, scores, sample_weight=weight, max_fpr=beta)
        assert loss.score(y, scores, weight) == pytest.approx(expected)


@pytest.mark.parametrize("normalize, expected", [("mean", 0.4), ("raw", 0.16), ("mcclish", 0.5)])
def test_normalisations_of_the_diagonal(normalize, expected):
    loss = get_loss("partial_auc", alpha=0.2, beta=0.6, normalize=normalize)
    assert loss.score(np.arange(7) < 3, np.zeros(7)) == pytest.approx(expected)


def test_pos_at_top_counts_only_positives_strictly_above():
    y = np.array([True, True, False, True, False])
    scores = np.array([np.inf, 2.0, 2.0, 3.0, -np.inf])
    loss = get_loss("pos_at_top")
    assert loss.score(y, scores) == pytest.approx(2 / 3)
    assert loss.score(y, scores, np.array([0.5, 3, 0.01, 0.5, 9])) == pytest.approx(1 / 4)


@pytest.mark.parametrize("name, expected", [("auc", 0), ("partial_auc", 0), ("pos_at_top", 1)])
def test_a_query_with_no_negative_row(name, expected):
    assert get_loss(name).score(np.ones(3, bool), np.arange(3.0)) == expected


def test_a_band_too_narrow_for_rounding_reads_the_curve_at_one_point():
    y, scores = np.array([1, 0, 1, 0, 0], bool), np.arange(5.0)[::-1].copy()
    loss = get_loss("partial_auc", alpha=0.1, beta=np.nextafter(0.1, 1))
    assert loss.score(y, scores) == 0.5
    delta, g = loss.most_violated(y, scores, margin=0)
    assert delta == 0.5
    assert np.isfinite(g).all()


@pytest.mark.parametrize(
    "params, cause",
    [
        ({"alpha": 0.2, "beta": 0.2}, "less than beta"),
        ({"alpha": -0.1}, "alpha"),
        ({"beta": 1.1}, "beta"),
        ({"beta": np.nan}, "beta"),
        ({"beta": "0.1"}, "beta"),
        ({"tight": "false"}, "tight"),
        ({"normalize": "max"}, "normalize"),
    ],
)
def test_bad_parameters_are_named(params, cause):
    with pytest.raises(ValueError, match=cause):
        get_loss("partial_auc", **params)
