"""The bootstrap of buckets, against that of rows, closed forms and known truths."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit

from structperf import get_measure
from structperf.losses import Loss, PayoffLoss
from structperf.metrics import bootstrap_interval, buckets, paired_test, resampling, score


def sample(rng, n):
    y = rng.random(n) < 0.2
    return y, rng.normal(size=n) + y


def width(interval):
    return interval.high - interval.low


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(resampling, "_FEW_ROWS", 0)


def test_auc_and_a_difference_of_aucs_match_delong():
    rng = np.random.default_rng(0)
    y, a = sample(rng, 50_000)
    b = a + rng.normal(size=y.size) / 2

    def placements(scores):
        ranks = stats.rankdata(scores)
        return [(ranks[c] - stats.rankdata(scores[c])) / np.sum(~c) for c in (y, ~y)]

    def expected(parts):
        return 2 * 1.96 * np.sqrt(sum(part.var() / part.size for part in parts))

    found = bootstrap_interval("auc", y, a, random_state=0)
    assert found.value == score("auc", y, a)
    assert width(found) == pytest.approx(expected(placements(a)), rel=0.1)
    differences = map(np.subtract, placements(a), placements(b))
    assert width(paired_test("auc", y, a, b, random_state=0)) == pytest.approx(
        expected(differences), rel=0.1
    )
    assert paired_test("auc", y, a, a, n_resamples=20, random_state=0) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    "name, keywords",
    [
        ("partial_auc", []),
        ("average_precision", ["sample_weight"]),
        ("precision@40", []),
        ("precision@10%", ["fixed_class_sizes"]),
        ("recall_at_fpr", []),
        ("ndcg", []),
        ("f1", ["sample_weight"]),
        ("auc", ["groups"]),
        ("ndcg", ["qid"]),
        ("log_loss", []),
        ("stratified_brier", []),
        ("value@10%", ["amount"]),
        (PayoffLoss(lambda y, amount: y * amount**0.5 - 0.3), ["amount"]),
    ],
)
def test_buckets_give_the_interval_that_rows_give(name, keywords, monkeypatch):
    rng, n = np.random.default_rng(0), 2500
    y, scores = sample(rng, n)
    output = {"labels": scores > 1, "scores": scores, "probabilities": expit(scores - 2)}
    known = {"fixed_class_sizes": True, "groups": np.argsort(np.argsort(scores)) // 2}
    known |= {"qid": np.arange(n) // 2, "amount": rng.lognormal(size=n)}
    options = {key: known.get(key, rng.exponential(size=n)) for key in keywords}
    found = []
    for few in n, 0:
        monkeypatch.setattr(resampling, "_FEW_ROWS", few)
        shown = output[get_measure(name).kind]
        found.append(bootstrap_interval(name, y, shown, n_resamples=600, random_state=0, **options))
    assert found[0] != found[1]
    assert found[1] == pytest.approx(found[0], abs=0.13 * width(found[0]))


@pytest.mark.parametrize("name", ["average_precision", "recall_at_fpr", "f1_macro", "f1_micro"])
def test_coverage(name, all_are_large, monkeypatch):
    monkeypatch.setattr(buckets, "N_BUCKETS", 100)
    rng = np.random.default_rng(0)

    def rows(n):
        if name == "f1_macro":
            y = rng.choice(3, n, p=[0.7, 0.2, 0.1])
            return y, np.where(rng.random(n) < 0.6, y, rng.integers(3, size=n))
        if name == "f1_micro":  # labels that rise and fall together
            y = rng.random((n, 3)) < rng.random((n, 1))
            return y, y ^ (rng.random((n, 1)) < 0.3)
        return sample(rng, n)

    truth = score(name, *rows(500_000))
    options = {"confidence": 0.8, "n_resamples": 60, "random_state": rng}
    found = [bootstrap_interval(name, *rows(1500), **options) for _ in range(150)]
    assert 0.7 <= np.mean([low <= truth <= high for _, low, high in found]) <= 0.88


@pytest.mark.parametrize("name", ["f1_macro", "f1_samples", "hamming", "recall@2"])
def test_labels_are_resampled_by_row(name, monkeypatch):
    rng = np.random.default_rng(0)
    y, predicted = map(sparse.csr_array, rng.random((2, 60, 5)) < 0.4)
    options = {"sample_weight": rng.random(60), "n_resamples": 400, "random_state": 0}
    found = bootstrap_interval(name, y, predicted, **options)
    monkeypatch.setattr(resampling, "tally", lambda *_: None)
    expected = bootstrap_interval(name, y.toarray(), predicted.toarray(), **options)
    assert found == pytest.approx(expected, abs=0.15 * width(expected))


def test_fixed_class_sizes_keep_a_rare_class():
    y = np.append(np.arange(60) % 2, 2)
    predicted = np.where(y == 2, 0, y)
    options = {"n_resamples": 50, "random_state": 0}
    assert bootstrap_interval("worst_recall", y, predicted, **options).high == 1
    assert (
        bootstrap_interval("worst_recall", y, predicted, fixed_class_sizes=True, **options).high
        == 0
    )


def test_a_lone_positive_is_in_every_resample(all_are_large):
    y = np.arange(3000) == 0
    assert bootstrap_interval("auc", y, y, n_resamples=20, random_state=0) == (1, 1, 1)


def test_a_measure_without_weights_has_its_rows_resampled(all_are_large):
    class TopRow(Loss):
        kind = "scores"

        def delta(self, y, output):
            return 1.0 - y[output[0]]

    y = np.arange(50) >= 20
    assert bootstrap_interval(TopRow(), y, np.arange(50), n_resamples=20) == (1, 1, 1)


def test_too_many_resamples_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 1,000,000"):
        bootstrap_interval("auc", [0, 1], [0, 1], n_resamples=10**12)
