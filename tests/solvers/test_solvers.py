"""Each solver against an independent optimum, and what a fit reports about itself."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from structperf import StructSVC, available_losses
from structperf.solvers import bundle
from structperf.solvers.simplex_qp import SimplexQP
from structperf.solvers.slopes import Slopes

SOLVERS = ["one_slack", "cutting_plane", "pegasos"]
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def blobs(n=300, d=5, shift=2.0, share=0.3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    X = rng.standard_normal((n, d))
    X[y, :2] += shift
    return X, y


def hinge(loss, **params):
    return StructSVC(loss, surrogate="hinge", random_state=0, **params)


def objective(model, X, y):
    """J from its definition; an order's intercept is a threshold and no part of J."""
    w, b = model.coef_[0], model.intercept_[0] * (model.loss_.kind == "labels")
    scores = X @ w + b
    delta, g = model.loss_.most_violated(y, scores)
    return (w @ w + b * b) / 2 + model.C_ * y.size * (delta + g @ scores)


def liblinear_optimum(X, signs, C, fit_intercept):
    svc = LinearSVC(loss="hinge", C=C, tol=1e-8, max_iter=10**6, fit_intercept=fit_intercept)
    svc.fit(X, signs)
    w = np.append(svc.coef_, svc.intercept_)
    return w @ w / 2 + C * np.maximum(0, 1 - signs * svc.decision_function(X)).sum()


def check_against(optimum, model, solver):
    slack = 0.05 if solver == "pegasos" else model.tol
    assert optimum * (1 - 1e-6) <= model.objective_ <= optimum / (1 - slack)
    if solver == "pegasos":
        assert np.isnan(model.gap_)
    else:
        assert model.gap_ <= model.tol
        assert model.objective_ * (1 - model.gap_) <= optimum * (1 + 1e-6)


CASES = [(solver, 0.01) for solver in SOLVERS] + [("one_slack", 1), ("cutting_plane", 1)]


@pytest.mark.parametrize("solver, C", CASES)
def test_error_reaches_the_objective_of_linear_svc(solver, C):
    X, y = blobs(2000, shift=1.0)
    model = hinge("error", C=C, solver=solver).fit(X, y)
    check_against(liblinear_optimum(X, 2 * y - 1, C, True), model, solver)
    assert model.objective_ == pytest.approx(objective(model, X, y))


@pytest.mark.parametrize("solver, C", CASES)
def test_auc_reaches_the_objective_of_linear_svc_on_pairs(solver, C):
    X, y = blobs(90, shift=0.8)
    pairs = (X[y][:, None] - X[~y]).reshape(-1, X.shape[1])
    signs = np.where(np.arange(len(pairs)) % 2, 1, -1)
    optimum = liblinear_optimum(pairs * signs[:, None], signs, C * y.size / len(pairs), False)
    check_against(optimum, hinge("auc", C=C, solver=solver).fit(X, y), solver)


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_f1_reaches_the_optimum_over_every_labelling(solver):
    X, y = blobs(9, d=2, shift=1.5, share=0.4)
    rows = np.column_stack([X, np.ones(9)])
    outputs = (np.arange(2**9)[:, None] >> np.arange(9)) & 1
    delta = 1 - 2 * (outputs @ y) / (outputs.sum(1) + y.sum())
    slopes = (outputs - y) @ rows / y.sum()
    primal = optimize.minimize(
        lambda v: v[:3] @ v[:3] / 2 + 9 * v[3],
        [0, 0, 0, 1],
        constraints=optimize.LinearConstraint(np.column_stack([-slopes, np.ones(2**9)]), delta),
        tol=1e-12,
    )
    check_against(primal.fun, hinge("f1", solver=solver, tol=1e-5).fit(X, y), solver)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("name", available_losses())
def test_the_solvers_agree_on_every_loss(name):
    X, y = blobs(150, d=3)
    fast, plain, stochastic = (hinge(name, C=0.01, solver=s).fit(X, y) for s in SOLVERS)
    assert fast.objective_ == pytest.approx(objective(fast, X, y))
    assert plain.objective_ == pytest.approx(fast.objective_, rel=fast.tol)
    assert stochastic.objective_ == pytest.approx(fast.objective_, rel=0.05)


@pytest.mark.parametrize("name", ["f1", "partial_auc", "average_precision", "prbep"])
def test_pegasos_comes_near_on_batches(name):
    X, y = blobs(6000, share=0.1)
    exact, stochastic = (hinge(name, C=0.01, solver=s).fit(X, y) for s in ("one_slack", "pegasos"))
    assert stochastic.objective_ == pytest.approx(exact.objective_, rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_the_dual_meets_its_optimality_conditions_with_dependent_cuts(seed):
    rng = np.random.default_rng(seed)
    slopes = rng.standard_normal((40, 2 + seed))[rng.integers(0, 40, 60)]
    gram, offset = 10.0 ** (seed % 5) * slopes @ slopes.T, rng.random(60)
    alpha = np.eye(60)[0].copy()
    assert SimplexQP().solve(gram, offset, alpha, 1e-9, 1000)
    gradient = gram @ alpha - offset
    assert alpha.min() >= 0 and alpha.sum() == pytest.approx(1)
    assert alpha @ gradient - gradient.min() <= 1e-8


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_a_full_bundle_merges_cuts_and_still_converges(solver, monkeypatch):
    X, y = blobs(200, d=30)
    roomy = hinge("error", C=0.1, solver=solver).fit(X, y)
    monkeypatch.setattr(bundle, "_MAX_CUTS", 16)
    cramped = hinge("error", C=0.1, solver=solver).fit(X, y)
    assert cramped.n_iter_ > 16
    assert cramped.objective_ == pytest.approx(roomy.objective_, rel=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_max_iter_keeps_the_best_model_and_warns(solver):
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="max_iter=7 with .*gap"):
        model = hinge("f1", solver=solver, max_iter=7).fit(X, y)
    objectives = [entry["objective"] for entry in model.history_]
    assert model.n_iter_ == len(objectives) == 7
    assert objectives == sorted(objectives, reverse=True)
    assert model.objective_ == objectives[-1] == pytest.approx(objective(model, X, y))


@pytest.mark.parametrize("surrogate", ["hinge", "ramp", "smooth", "auto"])
def test_max_time_warns_and_leaves_a_model(surrogate):
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = StructSVC(surrogate=surrogate, max_time=1e-9).fit(X, y)
    assert model.n_iter_ == 1 and np.isfinite(model.coef_).all()
    assert surrogate == "hinge" or model.score(X, y) > 0.7


def test_sparse_and_dense_slopes_mix():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((5, 37)) * (rng.random((5, 37)) < np.c_[[1, 0.1, 0, 0.4, 0.9]])
    slopes, other = Slopes(37), rng.standard_normal(37)
    for slot in (4, 1, 0, 3, 2):
        slopes.put(slot, rows[slot])
    slopes.put(3, None)
    rows[3] = 0
    assert slopes.products(other) == pytest.approx(rows @ other)
    assert slopes.combination(other[:5]) == pytest.approx(other[:5] @ rows)


def test_a_tiny_c_still_finds_the_direction():
    X, y = blobs()
    assert hinge("auc", C=1e-7).fit(X, y).score(X, y) > 0.95


def test_a_warm_start_needs_fewer_calls():
    X, y = blobs(1000, d=20)
    model = hinge("auc", warm_start=True).fit(X, y)
    first = model.history_[0]["objective"], model.objective_
    model.fit(X, y)
    assert model.history_[0]["objective"] == pytest.approx(first[1]) and first[1] < first[0] / 2


def test_verbose_shows_progress_on_stderr(capsys):
    hinge("auc", verbose=True).fit(*blobs())
    printed = capsys.readouterr()
    assert printed.out == "" and "gap" in printed.err


def test_a_function_is_a_solver_and_cannot_misreport():
    def subgradient(search):
        w = search.start
        for t in range(1, 400):
            w = w - (w + search.scale * search.cut(w).slope) / t

    X, y = blobs()
    model = hinge("error", C=0.01, solver=subgradient).fit(X, y)
    assert model.objective_ == pytest.approx(liblinear_optimum(X, 2 * y - 1, 0.01, True), rel=0.01)
    with pytest.raises(ValueError, match=r"never called search\.cut"):
        hinge("error", solver=lambda search: None).fit(X, y)


def test_real_data_trains_to_the_tolerance(datasets):
    credit = datasets.load("credit_default")
    for X in (credit.X, (credit.X - credit.X.mean(0)) / credit.X.std(0)):
        assert hinge("auc").fit(X, credit.y).gap_ <= 1e-3
    news = datasets.load("reuters")
    for topic in np.argsort(-news.y.sum(0))[:10]:
        model = hinge("f1").fit(news.X[~news.test], news.y[~news.test, topic])
        assert model.gap_ <= 1e-3
        assert model.score(news.X[news.test], news.y[news.test, topic]) > 0.6
