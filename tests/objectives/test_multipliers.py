"""The method of multipliers: its cuts are valid, and it reaches independent optima sooner."""

import itertools

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from structperf import ConfusionLoss, StructSVC, available_losses, get_loss
from structperf.losses import TableLoss
from structperf.losses.target import Target
from structperf.solvers import Search
from structperf.solvers.block import Block
from structperf.solvers.multipliers import multiplier_rounds
from structperf.solvers.problem import MemoryProblem

OWN_F1 = ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn))
LOSSES = [get_loss(name) for name in available_losses() if isinstance(get_loss(name), TableLoss)]
LOSSES.append(OWN_F1)
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def every_output(loss, y):
    """Return Δ and g of all labellings, from the measure's definition."""
    outputs = np.array(list(itertools.product([False, True], repeat=y.size)))
    rows = np.eye(y.size)
    unit = loss.joint_feature(rows, y, np.ones(y.size, dtype=bool))
    return np.array([loss.delta(y, output) for output in outputs]), (outputs - 1.0 * y) * unit


def text(n=700, d=1500, seed=0):
    """Return sparse rows of length 1 that a hyperplane separates."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) < 0.005 + 1 / np.arange(3, d + 3)
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    scores = X @ rng.standard_normal(d)
    return sparse.csr_array(X), scores > np.quantile(scores, 0.7)


def hinge(loss, **params):
    return StructSVC(loss, C=30, surrogate="hinge", **params)


@each_loss
@pytest.mark.parametrize("weight", [None, [2, 0, 1, 3, 1]])
def test_some_random_labelling_has_each_cut_or_a_higher_one(loss, weight):
    rng = np.random.default_rng(0)
    y = np.array([1, 1, 0, 0, 1] if weight else [1, 0, 0, 1, 0, 1, 0], dtype=bool)
    owner = np.repeat(np.arange(y.size), weight or 1)
    delta, g = every_output(loss, y[owner])
    means = np.vstack([np.eye(y.size)[owner].T @ g.T, np.ones(delta.size)])
    flips = loss.flips(Target(y, weight and np.array(weight, dtype=float)))
    for rate in (0.01, 0.1, 0.03, 1, 0.003, 0.3):
        _, mean_g = flips.smooth(rng.integers(-4, 5, y.size) / 4, rate)
        best = optimize.linprog(-delta, A_eq=means, b_eq=np.append(mean_g, 1))
        assert best.success
        assert flips.settle() <= -best.fun + 1e-9


@each_loss
def test_the_approximations_gradient_matches_differences(loss):
    rng = np.random.default_rng(1)
    y = np.arange(30) < 12
    flips = loss.flips(Target(y, rng.lognormal(size=30)))
    for _ in range(3):
        scores = rng.standard_normal(30) + y - 0.5
        slopes = optimize.approx_fprime(scores, lambda s: flips.smooth(s, 0.002)[0], 1e-7)
        assert flips.smooth(scores, 0.002)[1] == pytest.approx(slopes, abs=1e-6)
        flips.settle()


@pytest.mark.parametrize("name", ["f1", "jaccard", "error", "am"])
def test_the_rounds_alone_reach_the_optimum_over_every_labelling(name):
    rng = np.random.default_rng(2)
    loss, y = get_loss(name), np.arange(9) < 4
    X = rng.standard_normal((9, 6)) + y[:, None]
    delta, g = every_output(loss, y)
    optimum = optimize.minimize(
        lambda v: v[:6] @ v[:6] / 2 + 9 * v[6],
        np.eye(7)[6],
        constraints=optimize.LinearConstraint(np.column_stack([-g @ X, delta**0]), delta),
        tol=1e-12,
    ).fun

    search = Search(MemoryProblem(Block(X, y), loss, False), 9.0)
    search.cut(search.start)
    for w, cut in itertools.islice(multiplier_rounds(search), 25):
        search.cut(w)
        search.certify(9 * cut.offset - 81 * (cut.slope @ cut.slope) / 2)

    assert search.bound <= optimum * (1 + 1e-7)
    assert [search.bound, search.best_objective] == pytest.approx([optimum] * 2, rel=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_wide_fit_reaches_the_objective_of_linear_svc(weighted):
    X, y = text()
    weight = np.random.default_rng(0).lognormal(size=y.size) if weighted else np.ones(y.size)
    peer = LinearSVC(loss="hinge", C=30, tol=1e-8, max_iter=10**5).fit(X.toarray(), y, weight)
    w, margins = np.append(peer.coef_, peer.intercept_), (2 * y - 1) * peer.decision_function(X)
    optimum = w @ w / 2 + 30 * weight @ np.maximum(1 - margins, 0)

    model = hinge("error", max_iter=800).fit(X, y, weight if weighted else None)

    assert model.objective_ * (1 - model.gap_) <= optimum * (1 + 1e-6)
    assert optimum * (1 - 1e-6) <= model.objective_ <= optimum / (1 - model.tol)


def test_a_loss_with_its_own_search_gets_cuts_alone_and_needs_more_of_them():
    class OwnSearch(type(get_loss("f1"))):
        def most_violated(self, y, scores, margin=1.0, sample_weight=None):
            return super().most_violated(y, scores, margin, sample_weight)

    X, y = text()
    fast, own = (hinge(loss).fit(X, y) for loss in ("f1", OWN_F1))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        slow = hinge(OwnSearch(), max_iter=2 * fast.n_iter_).fit(X, y)

    assert own.objective_ == pytest.approx(fast.objective_, rel=fast.tol)
    assert slow.objective_ * (1 - slow.gap_) < fast.objective_ < slow.objective_


@pytest.mark.parametrize("short", [1, 2, 12, 22])
def test_the_rounds_keep_to_the_budget(short, calls_needed):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = hinge("f1", max_iter=calls_needed - 42 - short).fit(*text())
    assert model.n_iter_ == model.max_iter
    assert np.all(np.diff([entry["objective"] for entry in model.history_]) <= 0)


@pytest.fixture(scope="module")
def calls_needed():
    return hinge("f1").fit(*text()).n_iter_


def test_measures_of_unknown_curvature_have_no_chances():
    stepped = ConfusionLoss(lambda tp, fp, fn, tn: 1.0 * (fp + fn < 3))
    target = Target(np.arange(10) < 4)
    assert stepped.flips(target) is None
    assert get_loss("auc").flips(target) is None
