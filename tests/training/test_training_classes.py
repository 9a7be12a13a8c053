"""StructSVC and StructSVCCV on K classes."""

import itertools

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from structperf import StructGAM, StructSVC, StructSVCCV, get_loss
from structperf.losses.joint import of_table
from structperf.losses.matrix import MatrixLoss
from structperf.losses.smooth.log_loss import SoftmaxLoss
from structperf.losses.target import Target
from structperf.solvers.block import Block
from structperf.solvers.problem import MemoryProblem
from structperf.training.joint import joined

COSTS = np.array([[0.0, 1, 4], [2, 0, 1], [9, 3, 1]])


def classes(n, seed=0, shares=(0.8, 0.15, 0.05), d=4):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    return rng.standard_normal((n, d)) + 1.3 * np.eye(len(shares), d)[y], y


@parametrize_with_checks([StructSVC("f1_macro")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("margin", [0.0, 1.0])
@pytest.mark.parametrize("name", ["cost_matrix", "balanced_accuracy", "hamming"])
@pytest.mark.parametrize("seed", range(4))
def test_the_cost_oracle_attains_the_exhaustive_maximum(name, margin, seed):
    rng = np.random.default_rng(seed)
    y, weight = np.array([0, 1, 2, 0, 1]), rng.integers(1, 4, 5).astype(float)
    scores, rows, share = rng.integers(-3, 4, (5, 3)) / 2, np.arange(5), weight / weight.sum()
    wrong = 1 - np.eye(3)
    costs = {
        "cost_matrix": COSTS - np.diag(COSTS)[:, None],
        "balanced_accuracy": wrong / np.bincount(y, weight)[:, None],
        "hamming": wrong,
    }[name]
    costs = costs / (share @ costs.max(axis=1)[y])
    units = costs.max(axis=1)[y]
    best = max(
        share @ (margin * costs[y, output] + units * (scores[rows, output] - scores[rows, y]))
        for output in map(list, itertools.product(range(3), repeat=5))
    )
    measure = get_loss(name, costs=COSTS) if name == "cost_matrix" else get_loss(name)
    oracle = of_table(measure, Target(y, weight, n_classes=3))

    delta, g = oracle.most_violated(y, scores, margin, weight)

    assert margin * delta + np.sum(g * scores) == pytest.approx(best)


@pytest.mark.parametrize(
    ("solver", "excess"), [("one_slack", 1e-3), ("cutting_plane", 1e-3), ("pegasos", 1e-2)]
)
def test_the_hinge_reaches_the_optimum_of_crammer_and_singer(solver, excess):
    X, y = classes(120, shares=(0.5, 0.3, 0.2))

    def objective(model):
        scores = model.decision_function(X)
        slack = scores - scores[np.arange(120), y][:, None] + (y[:, None] != np.arange(3))
        size = np.sum(model.coef_**2) + np.sum(model.intercept_**2)
        return size / 2 + 0.1 * slack.max(axis=1).sum()

    other = LinearSVC(C=0.1, multi_class="crammer_singer", tol=1e-8, max_iter=10**5).fit(X, y)
    model = StructSVC("hamming", C=0.1, surrogate="hinge", solver=solver, random_state=0).fit(X, y)

    assert model.objective_ == pytest.approx(objective(model))
    assert model.objective_ == pytest.approx(objective(other), rel=excess)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_softmax_gradient_agrees_with_differences(form, dtype):
    X, y = classes(30)
    X = (X * 8).round() / 8  # exact in single precision
    target = Target(y, np.linspace(0, 2, 30), n_classes=3)
    rows = MemoryProblem(Block(form(X.astype(dtype)), y), get_loss("f1_macro"), True, target)
    loss, w = SoftmaxLoss(target, np.array([1.0, 2, 5])), np.arange(-7, 8) / 8

    def value(w):
        return loss(X @ w[:12].reshape(4, 3) + w[12:])[0]

    found, gradient = joined(rows).risk(loss, w)

    assert found == pytest.approx(value(w))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(w, value), atol=1e-4)


def test_the_start_for_accuracy_is_softmax_regression():
    X, y = classes(300)
    model = StructSVC("f1_micro", C=0.05, surrogate="logistic").fit(X, y)
    other = LogisticRegression(C=0.05, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.coef_, other.coef_, atol=0.01)


def test_macro_f1_beats_plain_and_balanced_softmax_regression():
    (X, y), (X_new, y_new) = classes(3000), classes(20000, 1)
    rivals = [LogisticRegression(class_weight=kind).fit(X, y) for kind in (None, "balanced")]
    best = max(f1_score(y_new, rival.predict(X_new), average="macro") for rival in rivals)
    assert StructSVC("f1_macro").fit(X, y).score(X_new, y_new) > best + 0.02


def test_with_more_features_than_rows_the_rare_classes_are_still_found():
    gains = []
    for rng in map(np.random.default_rng, range(5)):
        y = rng.choice(6, 2400, p=[0.6, 0.25, 0.06, 0.03, 0.03, 0.03])
        topics = 0.7 / 500 + 0.3 * rng.dirichlet(np.full(500, 0.1), 6)
        X = sparse.csr_array(normalize(rng.multinomial(30, topics[y])))
        model = StructSVC("f1_macro", C=10).fit(X[:400], y[:400])
        balanced = LogisticRegression(C=10, class_weight="balanced").fit(X[:400], y[:400])
        rival = f1_score(y[400:], balanced.predict(X[400:]), average="macro")
        gains.append(model.score(X[400:], y[400:]) - rival)
    assert model.surrogate_ == "logistic"
    assert np.mean(gains) > 0.01


@pytest.mark.parametrize(("n", "kept"), [(400, 0.5), (4000, 1.0)])
def test_half_of_the_refinement_is_kept_while_a_class_is_small(n, kept):
    X, y = classes(n)
    start, auto, whole = (
        StructSVC("f1_macro", surrogate=name).fit(X, y).coef_
        for name in ("logistic", "auto", "smooth")
    )
    assert not np.allclose(whole, start)
    np.testing.assert_allclose(auto, start + kept * (whole - start))


def test_kappa_beats_rounded_regression_on_ordered_classes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 5))
    y = np.digitize(X[:, :2].sum(axis=1) + 2 * rng.standard_normal(6000), [-5, -2, 2, 5])
    rounded = Ridge().fit(X[:2000], y[:2000]).predict(X[2000:]).round().astype(int)
    model = StructSVC("quadratic_kappa").fit(X[:2000], y[:2000])
    rival = cohen_kappa_score(y[2000:], rounded, weights="quadratic")
    assert model.score(X[2000:], y[2000:]) > rival + 0.04


@pytest.mark.parametrize("surrogate", ["auto", "hinge", "ramp", "smooth", "logistic"])
def test_costs_steer_every_surrogate_in_any_currency(surrogate):
    X, y = classes(400)
    model, dearer = (
        StructSVC(get_loss("cost_matrix", costs=costs), surrogate=surrogate).fit(X, y)
        for costs in (COSTS, 1024 * COSTS)
    )
    plain = LogisticRegression().fit(X, y)
    assert COSTS[y, model.predict(X)].mean() < COSTS[y, plain.predict(X)].mean()
    np.testing.assert_allclose(model.coef_, dearer.coef_, atol=1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        "f1_weighted",
        "g_mean_macro",
        "matthews_corrcoef",
        "worst_recall",
        MatrixLoss(lambda C: np.mean(np.diag(C) / C.sum(axis=1))),
    ],
    ids=str,
)
def test_training_raises_the_measure_above_the_logistic_start(loss):
    X, y = classes(500)
    trained, start = (StructSVC(loss, surrogate=s).fit(X, y) for s in ("smooth", "logistic"))
    assert trained.coef_.shape == (3, 4)
    assert trained.score(X, y) > start.score(X, y)


def test_a_cost_matrix_of_two_classes_gives_one_score():
    X, y = classes(300, shares=(0.8, 0.2))
    model = StructSVC(get_loss("cost_matrix", costs=[[0, 1], [10, 0]])).fit(X, y)
    assert model.decision_function(X).shape == (300,)
    assert model.predict(X)[y == 1].mean() > 0.8


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
def test_a_class_of_weight_zero_is_never_predicted(surrogate):
    X, y = classes(200)
    model = StructSVC("balanced_accuracy", surrogate=surrogate).fit(X, y, 1.0 * (y != 1))
    assert set(model.predict(X)) == {0, 2}


def test_max_features_limits_the_columns_of_all_classes_together():
    X, y = classes(600, shares=(0.4, 0.3, 0.3), d=12)
    model = StructSVC("f1_macro", max_features=3).fit(X, y)
    assert np.flatnonzero(model.coef_.any(axis=0)).tolist() == [0, 1, 2]


def test_the_lasso_leaves_coefficients_at_zero():
    X, y = classes(600, shares=(0.4, 0.3, 0.3), d=12)
    model = StructSVC("f1_macro", C=0.03, l1_ratio=1.0).fit(X, y)
    assert np.diag(model.coef_).min() > 0
    assert np.count_nonzero(model.coef_) < 8


def test_a_warm_start_needs_fewer_calls_and_the_same_classes():
    X, y = classes(500)
    model = StructSVC("f1_macro", warm_start=True).fit(X, y)
    cold = model.n_iter_
    assert model.fit(X, y).n_iter_ < cold
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, np.where(np.arange(500) < 9, 3, y))
    with pytest.raises(ValueError, match="same classes"):
        model.fit(X, y > 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "f1"}, "use f1_macro, f1_micro or f1_weighted"),
        ({"pos_label": 1}, "pos_label=1 is for two classes"),
        ({"surrogate": "hinge"}, "f1_macro has no oracle for this y"),
        ({"monotonic_cst": [1, 0, 0, 0]}, "monotonic_cst is for two classes, or for labels"),
        ({"loss": "hamming", "surrogate": "hinge", "l1_ratio": 0.5}, "takes no l1_ratio"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        StructSVC(**{"loss": "f1_macro"} | options).fit(*classes(50))


def test_cross_validation_scores_each_fold_as_a_separate_fit_would():
    X, y = classes(300)
    names, fold = np.array(["c", "a", "b"])[y], (np.arange(200), np.arange(200, 300))
    model = StructSVCCV("f1_macro", Cs=[0.1], cv=[fold]).fit(X, names)
    alone = StructSVC("f1_macro", C=0.1).fit(X[:200], names[:200])
    assert model.scores_["auto"][0, 0] == pytest.approx(alone.score(X[200:], names[200:]))


def test_a_dask_array_gives_the_model_of_the_same_rows_in_memory():
    da = pytest.importorskip("dask.array")
    X, y = classes(300)
    lazy = da.from_array(X, chunks=(170, 4))
    model = StructSVC("f1_macro", tol=0.1).fit(lazy, da.from_array(y, chunks=170))
    local = StructSVC("f1_macro", tol=0.1).fit(X, y)
    np.testing.assert_allclose(model.coef_, local.coef_, atol=1e-6)
    np.testing.assert_array_equal(model.predict(lazy).compute(), local.predict(X))


def test_an_additive_model_separates_classes_that_no_line_does():
    X = np.random.default_rng(0).uniform(-3, 3, (900, 2))
    y = np.digitize(np.abs(X[:, 0]), [1.5, 2.7])
    assert StructGAM("f1_macro").fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.93
