"""The ramp, the smooth surrogate and the default recipe."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from structperf import (
    ConfusionLoss,
    RankingLoss,
    StructRanker,
    StructSVC,
    available_losses,
    get_loss,
    metrics,
)

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*collapsed")
DICE = ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn))
RANK_BIASED = RankingLoss(lambda rank: 0.95**rank)
WITHOUT_ORACLE = [
    "mcc",
    "bedroc",
    get_loss("enrichment_factor", k=0.08),
    get_loss("recall_at_fpr", max_fpr=0.02),
    get_loss("precision_at_recall", min_recall=0.5),
    get_loss("recall_at_precision", min_precision=0.8),
]


def misleading(n=600, seed=0):
    """Some positives lie deep among the negatives, and drag a logistic fit their way."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.15
    X = rng.standard_normal((n, 4))
    stray = y & (rng.random(n) < 0.3)
    X[y & ~stray, 0] += 2.5
    X[stray, :2] += [-2, 2]
    X[~y & (rng.random(n) < 0.3), 1] += 2
    return X, y


def logistic_score(loss, X, y, X_test=None, y_test=None):
    model = LogisticRegression(tol=1e-8).fit(X, y)
    X_test, y_test = (X, y) if X_test is None else (X_test, y_test)
    output = model.decision_function(X_test)
    if loss.kind == "labels":
        output = output > metrics.best_threshold(loss, y, model.decision_function(X)).threshold
    value = metrics.score(loss, y_test, output)
    return value if loss.greater_is_better else 1 - value


@pytest.mark.parametrize("surrogate", ["auto", "ramp"])
@pytest.mark.parametrize("loss", [*available_losses(), DICE, RANK_BIASED], ids=str)
def test_never_worse_than_the_start_and_never_zero(loss, surrogate):
    X, y = misleading(300)
    model = StructSVC(loss, surrogate=surrogate).fit(X, y)
    assert model.score(X, y) >= logistic_score(model.loss_, X, y) - 1e-3
    assert np.abs(model.coef_).max() > 0.05


@pytest.mark.parametrize("surrogate", ["auto", "smooth", "ramp"])
@pytest.mark.parametrize("loss", ["f1", DICE, "partial_auc"], ids=str)
def test_beats_logistic_regression_where_that_is_misled(loss, surrogate):
    (X, y), test = misleading(3000), misleading(20_000, seed=1)
    model = StructSVC(loss, surrogate=surrogate).fit(X, y)
    gain = model.score(*test) - logistic_score(model.loss_, X, y, *test)
    assert gain > (0.005 if surrogate == "ramp" else 0.02)


def test_stays_near_logistic_regression_where_that_is_right():
    rng = np.random.default_rng(0)
    gains = []
    for _ in range(6):
        y = rng.random(8000) < 0.08
        X = rng.standard_normal((8000, 25))
        X[y, :5] += 0.8
        train, test = (X[:1000], y[:1000]), (X[1000:], y[1000:])
        rival = logistic_score(get_loss("average_precision"), *train, *test)
        gains.append(StructSVC("average_precision").fit(*train).score(*test) - rival)
    assert np.mean(gains) > -0.004


@pytest.mark.parametrize(
    ("surrogate", "n_queries"),
    [("auto", 0), ("smooth", 0), ("ramp", 0), ("auto", 10), ("ramp", 10)],
)
@pytest.mark.parametrize("loss", ["auc", "average_precision"])
def test_the_scale_is_the_same_whether_or_not_the_start_is_kept(loss, n_queries, surrogate):
    norms = []
    for seed in range(12):  # the logistic model is right, so the start often wins
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((1500, 2))
        y = rng.random(1500) < expit(X @ [1, -1] - 1)
        model = (StructRanker if n_queries else StructSVC)(loss, surrogate=surrogate)
        model.fit(X, y, **({"qid": np.arange(1500) % n_queries} if n_queries else {}))
        norms.append(np.linalg.norm(model.coef_))
    assert max(norms) < 2 * min(norms)


@pytest.mark.parametrize("solver", ["cutting_plane", "pegasos"])
def test_the_ramp_runs_on_any_solver(solver):
    X, y = misleading(400)
    model = StructSVC(surrogate="ramp", solver=solver, C=0.1, random_state=0, max_iter=10**5)
    expected = StructSVC(surrogate="ramp", C=0.1).fit(X, y)
    assert model.fit(X, y).objective_ == pytest.approx(expected.objective_, rel=0.05)


def test_ramp_rounds_descend_and_reuse_their_cuts():
    model = StructSVC("partial_auc", surrogate="ramp").fit(*misleading(2000))
    rounds = {}
    for entry in model.history_:
        rounds.setdefault(entry["stage"], []).append(entry["objective"])
    first, *_, last = rounds.values()
    ends = [objectives[-1] for objectives in rounds.values()]
    assert ends == sorted(ends, reverse=True) and len(last) < len(first)


@pytest.mark.parametrize("offset", [0, 5])
def test_the_hinge_says_when_it_collapses(offset):
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    X = rng.standard_normal((3000, 5)) + offset + 0.5 * y[:, None]
    with pytest.warns(ConvergenceWarning, match="collapsed.*surrogate='auto'"):
        StructSVC(surrogate="hinge").fit(X, y)
    assert StructSVC().fit(X, y).score(X, y) > 0.2


@pytest.mark.parametrize("surrogate", ["auto", "hinge", "ramp", "smooth"])
@pytest.mark.parametrize("loss", ["f1", "g_mean", "auc", "partial_auc", "pos_at_top"])
def test_weights_equal_repeated_rows(loss, surrogate):
    X, y = misleading(250)
    weight = np.random.default_rng(0).integers(0, 4, y.size)
    weighted = StructSVC(loss, surrogate=surrogate).fit(X, y, weight)
    repeated = StructSVC(loss, surrogate=surrogate).fit(X.repeat(weight, 0), y.repeat(weight))
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=5e-3)
    if surrogate in ("auto", "smooth"):
        assert weighted.coef_ == pytest.approx(repeated.coef_, rel=0.01, abs=1e-3)


def test_refusals_say_what_to_do():
    X, y = misleading(100)
    with pytest.raises(ValueError, match="cannot be trained with sample_weight"):
        StructSVC("average_precision", surrogate="hinge").fit(X, y, np.ones(100))
    with pytest.raises(ValueError, match=r"no smooth form.*ramp"):
        StructSVC(RANK_BIASED, surrogate="smooth").fit(X, y)


@pytest.mark.parametrize("loss", ["f1", "g_mean", "auc", "prbep"])
@pytest.mark.parametrize("n_pos", [1, 2, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_handful_of_positives(loss, n_pos, fit_intercept):
    X, y = np.random.default_rng(0).standard_normal((80, 10)), np.arange(80) < n_pos
    X[y, 0] += 4
    model = StructSVC(loss, fit_intercept=fit_intercept).fit(X, y)
    assert metrics.auc(y, model.decision_function(X)) > 0.9
    assert fit_intercept or model.intercept_[0] == 0


@pytest.mark.parametrize("bound", [1e300, np.inf])
@pytest.mark.parametrize("first", [True, False])
def test_a_bound_above_the_objective_is_caught(bound, first):
    def boastful(search):
        if first:
            search.certify(bound)
        search.cut(search.start)
        search.certify(bound)

    with pytest.raises(ValueError, match="certified a lower bound"):
        StructSVC(surrogate="hinge", solver=boastful).fit(*misleading(50))


@pytest.mark.parametrize("surrogate", ["auto", "smooth"])
@pytest.mark.parametrize("size", [1e9, 1e300])
def test_a_stream_refuses_a_wild_cell_and_goes_on(surrogate, size):
    X, y = misleading(500)
    model = StructSVC(solver="pegasos", surrogate=surrogate, random_state=0).partial_fit(X, y)
    before, wild = model.coef_.copy(), X.copy()
    wild[7, 1] = size
    with pytest.raises(ValueError, match="row 7 of the chunk"):
        model.partial_fit(wild, y)
    assert np.array_equal(model.coef_, before)
    assert model.partial_fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("loss", WITHOUT_ORACLE, ids=str)
def test_a_measure_without_an_oracle_gains_from_its_smooth_form(loss):
    (X, y), test = misleading(3000), misleading(20_000, seed=1)
    model = StructSVC(loss).fit(X, y)
    assert model.score(*test) > 1.01 * logistic_score(model.loss_, X, y, *test)
    with pytest.raises(ValueError, match="has no oracle"):
        StructSVC(loss, surrogate="hinge").fit(X, y)
