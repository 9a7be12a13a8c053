"""Values against scikit-learn, and against definitions that are spelled out here."""

from functools import partial

import numpy as np
import pytest
from scipy.integrate import quad
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

from structperf.metrics import score

SEEDS = range(6)


def draw(seed):
    """Return labels, probabilities (tied for odd seeds) and weights (some 0, or none at all)."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(40) < rng.integers(8, 25)
    p = rng.beta(1 + y, 2 - y)
    weight = rng.exponential(size=40) * (rng.random(40) > 0.1) if seed % 3 else None
    return y, p.round(1) if seed % 2 else p, weight


@pytest.mark.parametrize(
    "name, params, reference",
    [
        ("accuracy", {}, sk.accuracy_score),
        ("error", {}, sk.zero_one_loss),
        ("am", {}, sk.balanced_accuracy_score),
        ("f1", {}, sk.f1_score),
        ("f_beta", {"beta": 2}, partial(sk.fbeta_score, beta=2)),
        ("jaccard", {}, sk.jaccard_score),
        ("mcc", {}, sk.matthews_corrcoef),
        ("precision", {}, sk.precision_score),
        ("recall", {}, sk.recall_score),
        ("tnr", {}, partial(sk.recall_score, pos_label=False)),
        ("auc", {}, sk.roc_auc_score),
        (
            "partial_auc",
            {"beta": 0.3, "normalize": "mcclish"},
            partial(sk.roc_auc_score, max_fpr=0.3),
        ),
        ("average_precision", {}, sk.average_precision_score),
        ("log_loss", {}, sk.log_loss),
        ("brier", {}, sk.brier_score_loss),
        ("mae", {}, sk.mean_absolute_error),
    ],
)
def test_agreement_with_scikit_learn(name, params, reference):
    of_scores = name in ("auc", "partial_auc", "average_precision", "log_loss", "brier", "mae")
    for y, p, weight in map(draw, SEEDS):
        output = p if of_scores else p > 0.5
        found = score(name, y, output, sample_weight=weight, **params)
        assert found == pytest.approx(reference(y, output, sample_weight=weight), abs=1e-12)


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("name, reference", [("ndcg", sk.ndcg_score), ("dcg", sk.dcg_score)])
def test_graded_agreement_with_scikit_learn(name, reference, k):
    rng = np.random.default_rng(0)
    grades, scores = rng.integers(0, 4, (9, 7)), rng.integers(0, 4, (9, 7))
    options = {"qid": np.repeat(np.arange(9), 7), "k": k, "empty": "zero"}
    for gain, gains in [("linear", grades), ("exponential", 2**grades - 1)]:
        found = score(name, grades.ravel(), scores.ravel(), gain=gain, **options)
        assert found == pytest.approx(reference(gains, scores, k=k))


@pytest.mark.parametrize("seed", SEEDS)
def test_constrained_measures_search_the_real_thresholds(seed):
    y, p, weight = draw(seed)
    fpr, tpr, _ = sk.roc_curve(y, p, sample_weight=weight, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(y, p, sample_weight=weight)
    # The curve's own vertices are limits that are met exactly.
    for limit in [0.0, 0.25, 1.0, fpr[5], tpr[5]]:
        found = score("recall_at_fpr", y, p, sample_weight=weight, max_fpr=limit)
        assert found == pytest.approx(tpr[fpr <= limit].max())
        found = score("precision_at_recall", y, p, sample_weight=weight, min_recall=limit)
        assert found == pytest.approx(precision[:-1][recall[:-1] >= limit - 1e-12].max())


@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3])
def test_constraints_are_inclusive(weight):
    y = np.array([0, 0, 0, 1] + [0] * 7 + [1])
    options = {"sample_weight": np.full(12, weight)}
    assert score("recall_at_fpr", y, -np.arange(12), max_fpr=0.3, **options) == 0.5
    found = score("precision_at_recall", 1 - y, -np.arange(12), min_recall=0.3, **options)
    assert found == 1.0


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_screening_measures_match_their_definitions(seed):
    y, p, _ = draw(seed)
    ranked = y[np.argsort(-p)]
    ranks, n, n_pos = np.flatnonzero(ranked) + 1, y.size, y.sum()

    steps = [quad(lambda t, f=r - i - 1: t / (t + f), i, i + 1)[0] for i, r in enumerate(ranks)]
    assert score("auc_pr", y, p) == pytest.approx(np.mean(steps))

    pairs = [i < j and i <= 9 for i in ranks for j in np.flatnonzero(~ranked) + 1]
    assert score("local_auc", y, p, k=9) == pytest.approx(np.mean(pairs))
    assert score("local_auc", y, p, k=1.0) == pytest.approx(sk.roc_auc_score(y, p))
    assert score("enrichment_factor", y, p, k=9) == pytest.approx(ranked[:9].mean() / y.mean())

    for alpha in (0.01, 20, 500):
        at = np.exp(-alpha * np.arange(n) / n)
        best, worst = at[:n_pos].sum(), at[-n_pos:].sum()
        expected = (at[ranks - 1].sum() - worst) / (best - worst)
        assert score("bedroc", y, p, alpha=alpha) == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [1e-3, 20, 1e5])
def test_bedroc_runs_from_zero_to_exactly_one(alpha):
    y = np.arange(30) < 7
    assert score("bedroc", y, -np.arange(30), alpha=alpha) == 1.0
    assert score("bedroc", y, np.arange(30), alpha=alpha) == pytest.approx(0, abs=1e-11)


@pytest.mark.parametrize("above", [3, 150, 10**12])
def test_auc_pr_of_a_tie_stays_exact_far_down_the_list(above):
    orders = [1 - f * np.log1p(1 / f) for f in (above, above + 1)]
    found = score("auc_pr", [0, 1, 0], [2, 1, 1], sample_weight=[above, 1, 1])
    assert found == pytest.approx(np.mean(orders), abs=1e-13)


@pytest.mark.parametrize("seed", SEEDS)
def test_probability_measures_match_their_definitions(seed):
    y, p, weight = draw(seed)
    measure = partial(score, y_true=y, y=p, sample_weight=weight)
    w = np.ones(y.size) if weight is None else weight
    y, p, w = y[w > 0], p[w > 0], w[w > 0]

    def mean(values, rows=slice(None)):
        return np.average(values[rows], weights=w[rows])

    pos, neg = mean((1 - p) ** 2, y), mean(p**2, ~y)
    assert measure("stratified_brier") == pytest.approx((pos + neg) / 2)
    assert measure("stratified_brier", part="positive") == pytest.approx(pos)
    assert measure("stratified_brier", part="negative") == pytest.approx(neg)
    assert measure("mpr") == pytest.approx(1 - measure("mae"))
    assert measure("balanced_mpr") == pytest.approx((mean(p, y) + mean(1 - p, ~y)) / 2)

    rates = {
        "distinct": np.array([mean(y, p == value) for value in p]),
        "isotonic": IsotonicRegression().fit_transform(p, y, sample_weight=w),
    }
    for bins, rate in rates.items():
        refinement = measure("refinement_loss", bins=bins)
        assert refinement == pytest.approx(mean((y - rate) ** 2))
        assert measure("calibration_loss", bins=bins) + refinement == pytest.approx(
            measure("brier")
        )
