"""RankingLoss: every path of its oracle, its score and its refusals."""

import copy
import itertools
import math
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from structperf import RankingLoss, get_loss
from structperf.losses.queries import Queries
from structperf.testing import check_loss


def precision(i, rank):
    return i / rank


# Each takes (i, rank, n); the flag says whether i matters.
FUNCTIONS = {
    "product": (lambda i, r, n: i / r, True),
    "convex": (lambda i, r, n: np.log1p(i / r), True),
    "cut": (lambda i, r, n: i / r * (r <= 4), True),
    "first": (lambda i, r, n: (i == 1) / r, True),
    "concave": (lambda i, r, n: 1 - ((r - i) / n) ** 2, True),
    "plateau": (lambda i, r, n: np.maximum(3 - (r - i) // 2, 1), True),
    "discount": (lambda i, r, n: 1 / np.log2(1 + r), False),
    "geometric": (lambda i, r, n: 0.3**r, False),
    "linear": (lambda i, r, n: (n - r) / n, False),
    "top": (lambda i, r, n: 1.0 * (r <= 3), False),
    "steps": (lambda i, r, n: 1 + 1 / (1 + r // 3), False),
    "bell": (lambda i, r, n: np.exp(-((3 * r / n) ** 2)), False),
}
EACH = pytest.mark.parametrize("name", FUNCTIONS)


def make(name):
    f, uses_i = FUNCTIONS[name]
    if uses_i:
        return f, RankingLoss(lambda i, rank, n: f(i, rank, n))
    return f, RankingLoss(lambda rank, n: f(None, rank, n))


def measure(f, ranked):
    rank = np.flatnonzero(ranked) + 1
    i = np.arange(1, rank.size + 1)
    return f(i, rank, len(ranked)).sum() / f(i, i, len(ranked)).sum()


def draw(rng, n, n_pos, scale):
    y = rng.permutation(n) < n_pos
    scores = rng.normal(size=n) + y * rng.choice([0, 1])
    return y, scale * (np.round(scores) if rng.random() < 0.4 else scores)


@EACH
def test_oracle_attains_the_maximum_over_all_permutations(name):
    (f, loss), rng = make(name), np.random.default_rng(0)
    for (n, n_pos), scale in itertools.product([(2, 1), (5, 1), (5, 4), (6, 3)], (0, 0.3, 1, 1e9)):
        y, scores = draw(rng, n, n_pos, scale)
        orders = np.array(list(itertools.permutations(range(n))))
        ranked, s = y[orders], scores[orders]
        swapped = np.triu(ranked[:, :, None] < ranked[:, None, :])
        pairs = (swapped * (s[:, :, None] - s[:, None, :])).sum(axis=(1, 2)) / (n_pos * (n - n_pos))
        patterns, which = np.unique(ranked, axis=0, return_inverse=True)
        deltas = np.array([1 - measure(f, pattern) for pattern in patterns])[which.ravel()]
        for margin in (0, 0.3, 1):
            delta, g = loss.most_violated(y, scores, margin=margin)
            best = (margin * deltas + pairs).max()
            assert margin * delta + g @ scores == pytest.approx(best, abs=1e-12 * (1 + scale))


@EACH
@pytest.mark.parametrize("n, n_pos", [(60, 20), (500, 400), (2000, 200)])
def test_oracle_matches_the_plain_programme(name, n, n_pos):
    (f, loss), rng = make(name), np.random.default_rng(1)
    above, hits = np.arange(n - n_pos + 1), np.arange(1, n_pos + 1)
    ideal = f(hits, hits, n).sum()
    for scale in (0, 0.03, 0.3, 2):
        y, scores = draw(rng, n, n_pos, scale)
        neg, best = -np.sort(-scores[~y]), np.ones(above.size)
        for i, score in enumerate(-np.sort(-scores[y]), 1):
            pairs = np.append(0, np.cumsum(neg - score)) / (n_pos * neg.size)
            best = np.maximum.accumulate(best) - f(i, i + above, n) / ideal + pairs
        delta, g = loss.most_violated(y, scores)
        assert delta + g @ scores == pytest.approx(best.max(), abs=1e-11)
        order = loss.argmax(y, scores)
        assert delta == pytest.approx(1 - measure(f, y[order]), abs=1e-12)
        assert delta == pytest.approx(loss.delta(y, order), abs=1e-12)
        assert np.allclose(g[order], loss.order_coefficients(y[order]), atol=1e-15)


@pytest.mark.parametrize(
    "f, calls", [(precision, 0), (lambda rank: 1 / rank, 0), (lambda i, rank: i / (i + rank), 30)]
)
def test_a_convex_function_is_not_tabulated_again(f, calls):
    loss, rng = RankingLoss(f), np.random.default_rng(2)
    y, scores = draw(rng, 3000, 300, 0.3)
    loss.most_violated(y, scores)
    sizes = []
    loss.f = lambda *args: sizes.append(args[0].size) or f(*args)
    loss.most_violated(y, scores)
    assert sum(sizes) <= calls * 300


@pytest.mark.parametrize(
    "f, name, params",
    [
        (precision, "average_precision", {"ties": "expected"}),
        (lambda a, b: a / b, "average_precision", {"ties": "expected"}),
        (lambda position, hits: hits / position, "average_precision", {"ties": "expected"}),
        (lambda rank, j: j / rank, "average_precision", {"ties": "expected"}),
        (lambda j, r, p: j / r / p, "average_precision", {"ties": "expected"}),
        (lambda *, rank, index: index / rank, "average_precision", {"ties": "expected"}),
        (lambda r: 1 / np.log2(1 + r), "ndcg", {}),
        (lambda r, n: n / np.log2(1 + r), "ndcg", {}),
        (lambda rank, k=5: (rank <= k) / np.log2(1 + rank), "ndcg", {"k": 5}),
        (lambda i, rank: (i == 1) * rank**-1, "mrr", {}),
    ],
)
def test_spellings_of_the_built_in_measures(f, name, params):
    loss, built_in, rng = RankingLoss(f), get_loss(name, **params), np.random.default_rng(3)
    y = rng.random(900) < 0.3
    scores = 0.3 * (rng.normal(size=900) + y)
    for tied in (scores, np.round(scores, 1), 0 * scores):
        assert loss.score(y, tied) == pytest.approx(built_in.score(y, tied), abs=1e-10)
    queries = Queries(y, rng.integers(40, size=900))
    got = loss.most_violated_by_query(queries, scores, n_threads=2)
    for ours, theirs in zip(got, built_in.most_violated_by_query(queries, scores), strict=True):
        assert ours == pytest.approx(theirs)


@EACH
def test_score_is_the_mean_over_tie_orders_of_the_repeated_rows(name):
    (f, loss), rng = make(name), np.random.default_rng(4)
    for _ in range(5):
        y, scores = rng.permutation(4) < 2, rng.choice([-np.inf, 0, np.inf], 4, p=[0.2, 0.6, 0.2])
        weight = rng.permutation([1, 1, 2, 2])
        rows = np.repeat(np.arange(4), weight)
        orders = [list(o) for o in set(itertools.permutations(rows))]
        values = [measure(f, y[o]) for o in orders if np.all(scores[o][:-1] >= scores[o][1:])]
        assert loss.score(y[rows], scores[rows]) == pytest.approx(np.mean(values))
        assert loss.score(y, scores, 1.0 * weight) == pytest.approx(np.mean(values))


@pytest.mark.parametrize("name", ["product", "cut", "steps"])
def test_passes_the_plugin_checks(name):
    check_loss(make(name)[1])


def test_copies_keep_working_and_leave_the_tables_behind():
    loss, y, scores = RankingLoss(precision), [0, 1, 1, 0], [0.1, 0.3, 0.2, 0.0]
    delta = loss.most_violated(y, scores)[0]
    for twin in (pickle.loads(pickle.dumps(loss)), copy.deepcopy(loss), clone(loss, safe=False)):
        assert twin.most_violated(y, scores)[0] == delta


@pytest.mark.parametrize("f", [lambda rank: 0 * rank, lambda i, rank: 0 * rank])
def test_a_measure_that_is_always_zero_loses_nothing(f):
    delta, g = RankingLoss(f).most_violated([1, 0], [0.0, 1.0])
    assert (delta, list(g)) == (0, [-1, 1])


@pytest.mark.parametrize("n", [40, 1000])
@pytest.mark.parametrize(
    "f, message",
    [
        (lambda rank: rank, "monotone"),
        (lambda rank: 1 / rank + (rank == 17), "rank 16 to rank 17"),
        (lambda i, rank: i / rank + (rank == 17) * (i == 9), "rank 17 for relevant row 9"),
        (lambda i, rank: np.where((rank == 17) & (i == 9), np.nan, i / rank), "NaN at i=9"),
        (lambda rank: 1 / np.log2(rank), "is inf"),
        (lambda rank: 5 - rank, "not negative"),
        (lambda rank: 1 / math.log2(1 + rank), "vectorised"),
        (lambda rank: 1 if rank < 3 else 0, "vectorised"),
        (lambda rank: np.sum(1 / rank), "vectorised"),
    ],
)
def test_a_bad_function_is_refused(f, message, n):
    with pytest.raises(ValueError, match=message):
        RankingLoss(f).most_violated(np.arange(n) % 2, np.zeros(n))


@pytest.mark.parametrize(
    "f", [lambda: 1, lambda i: 1 / i, lambda rank, pos: 1, lambda a, b, c, d, e: 1]
)
def test_unclear_parameters_are_refused(f):
    with pytest.raises(ValueError, match="f must take"):
        RankingLoss(f)


def test_input_past_the_limits_is_refused():
    with pytest.raises(ValueError, match="pairs"):
        RankingLoss(precision).most_violated(np.arange(10**5) % 2, np.zeros(10**5))
    with pytest.raises(ValueError, match="not convex"):
        make("concave")[1].most_violated(np.arange(8400) % 2, np.zeros(8400))
    with pytest.raises(ValueError, match="whole numbers"):
        RankingLoss(precision).score(np.array([True, False]), np.zeros(2), np.array([0.5, 1]))
