"""Every measure of two classes or of an order: its smooth form against the measure itself."""

import numpy as np
import pytest
from scipy.special import expit

from structperf import available_measures, get_measure, metrics
from structperf.objectives import smooth_objective

N = 60
VARIANTS = [
    get_measure("f_beta", beta=2.0),
    get_measure("cost_sensitive", c=0.2),
    get_measure("partial_auc", alpha=0.1, beta=0.4),
    get_measure("precision_at_k", k=0.25),
    get_measure("enrichment_factor", k=0.2),
    get_measure("ndcg", k=5),
    get_measure("ndcg", gain="linear"),
    get_measure("mrr", k=3),
]
MEASURES = [*map(get_measure, available_measures(trainable=True, task="binary")), *VARIANTS]
CASES = [
    pytest.param(measure, form, id=f"{measure!r}-{form}")
    for measure in MEASURES
    for form in ["plain", "weights", *["queries"] * (measure.kind == "scores")]
]


def sample(measure, form, seed):
    """Return y, scores that are all apart and off 0, and the other columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(N) % 3 == 0
    scores = (np.argsort(np.argsort(rng.normal(size=N) + y)) - 35.5) / 12
    columns = {}
    if form == "weights":
        columns["sample_weight"] = rng.integers(0, 4, N)
    if form == "queries":
        columns["qid"] = np.argsort(np.argsort(y, kind="stable")) % 2
    return y * rng.integers(1, 4, N) if measure.graded else y, scores, columns


def true_value(measure, y, scores, columns):
    output = scores > 0 if measure.kind == "labels" else scores
    value = metrics.score(measure, y, output, **columns)
    return value if measure.greater_is_better else -value


@pytest.mark.parametrize("measure, form", CASES)
@pytest.mark.parametrize("scale", [1, 25])
def test_the_gradient_matches_differences(measure, form, scale):
    y, scores, columns = sample(measure, form, 0)
    objective, scores = smooth_objective(measure, y, **columns), scale * scores + 0.013
    gradient = objective(scores)[1]
    for way in np.random.default_rng(1).normal(size=(3, N)):
        rise = objective(scores + 1e-5 * way)[0] - objective(scores - 1e-5 * way)[0]
        assert gradient @ way == pytest.approx(rise / 2e-5, rel=5e-3, abs=2e-6)
    assert scale > 1 or np.abs(gradient).max() > 1e-6
    assert (objective.curvature(scores) > 0).all()


@pytest.mark.parametrize("measure, form", CASES)
def test_the_smooth_loss_tends_to_the_true_one(measure, form):
    for seed in range(4):
        y, scores, columns = sample(measure, form, seed)
        objective = smooth_objective(measure, y, **columns)
        if form == "weights" and measure.kind == "scores":
            # A weight fills several ranks and stands at their middle, so it is as exact as a tie.
            copies = np.repeat(np.arange(N), columns["sample_weight"])
            repeated = smooth_objective(measure, y[copies])(scores[copies])[0]
            assert objective(scores)[0] == pytest.approx(repeated)
            continue
        ideal = (y - 0.5) * 4 + scores / 10
        best, reached = (true_value(measure, y, s, columns) for s in (ideal, scores))
        # These two are not bounded by 1, so Δ is a share of the best.
        lost = (
            1 - reached / best if measure.name in ("dcg", "enrichment_factor") else best - reached
        )
        at_best, found = (objective(1e5 * s)[0] for s in (ideal, scores))
        assert at_best == pytest.approx(0, abs=0.01)
        assert found == pytest.approx(lost, abs=0.01)


@pytest.mark.parametrize("name", ["average_precision", "precision@20%", "partial_auc", "bedroc"])
def test_with_weights_it_tends_to_the_weighted_measure(name):
    rng = np.random.default_rng(0)
    y, weight = rng.random(1000) < 0.3, rng.uniform(0.2, 1, 1000)
    scores = rng.normal(size=1000) + y
    weight[y] *= 1 + 2 * (scores[y] > 1)
    value = metrics.score(name, y, scores, sample_weight=weight)
    assert abs(value - metrics.score(name, y, scores)) > 0.05
    assert smooth_objective(name, y, weight)(1e6 * scores)[0] == pytest.approx(1 - value, abs=0.01)


def test_auc_is_the_mean_sigmoid_over_all_pairs():
    y, scores, _ = sample(get_measure("auc"), "plain", 0)
    pairs = expit(scores[~y] - scores[y][:, None]).mean()
    assert smooth_objective("auc", y)(scores)[0] == pytest.approx(pairs, abs=1e-3)
    assert smooth_objective("auc", y, qid=np.zeros(N))(scores)[0] == pytest.approx(pairs)


@pytest.mark.parametrize("name", ["f1", "auc", "average_precision"])
def test_any_way_to_write_two_classes_gives_the_same(name):
    y, scores, _ = sample(get_measure(name), "plain", 0)
    value, gradient = smooth_objective(name, y)(scores)
    words = smooth_objective(name, np.where(y, "fraud", "ok"), pos_label="fraud")
    others = [smooth_objective(name, same) for same in (y * 1, y * 2 - 1, y * 1.0, y.tolist())]
    for objective in (words, *others):
        assert objective(scores.tolist())[0] == value
        assert np.array_equal(objective(scores)[1], gradient)


def test_bad_input_names_the_cause():
    objective = smooth_objective("auc", [1, 0, 0])
    for call, message in [
        (lambda: objective([1.0, 2.0]), "shape"),
        (lambda: objective([1.0, np.nan, 0.0]), "NaN"),
        (lambda: smooth_objective("auc", [1, 1]), "one class"),
        (lambda: smooth_objective("auc", [1, 0], [1, -1]), "negative"),
        (lambda: smooth_objective("auc", [1, 0], qid=[1, 2]), "nothing to order"),
        (lambda: smooth_objective("f1", [0, 1, 2]), "f1_macro"),
        (lambda: smooth_objective("brier", [1, 0]), "no smooth form"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
