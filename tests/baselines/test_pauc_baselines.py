"""The baselines against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.optimize import LinearConstraint, brentq, minimize
from scipy.special import ndtr
from sklearn.exceptions import ConvergenceWarning

from structperf.baselines import ASVM, GreedyPartialAUC, PAUCBoost
from structperf.baselines.dictionary import Splines
from structperf.baselines.smoothed import SmoothedArea
from structperf.metrics import score


def shifted(n_pos, n_neg, shift, seed=0):
    y = np.arange(n_pos + n_neg) < n_pos
    return np.random.default_rng(seed).normal(size=(y.size, len(shift))) + np.outer(y, shift), y


@pytest.mark.parametrize("mu, tau, n_pos", [(0.5, 0.4, 11), (0.05, 0.7, 11), (0.33, 0.21, 25)])
def test_asvm_reaches_the_optimum_of_its_primal(mu, tau, n_pos):
    X, y = shifted(n_pos, 20, [2, -1, 1])
    n, m, sign = len(y), min(n_pos, 20), np.where(y, 1, -1)
    # The variables are w, ρ, γ and the slacks.
    cost = np.concatenate([np.zeros(3), [-1, -mu / tau], np.full(n, 1 / (tau * m))])
    rows = np.column_stack([sign[:, None] * X, -sign, -1.0 * ~y, np.eye(n)])
    best = minimize(
        lambda v: (v[:3] @ v[:3] / 2 + cost @ v, cost + np.append(v[:3], np.zeros(n + 2))),
        np.zeros(n + 5),
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * 4 + [(0, None)] * (n + 1),
        constraints=LinearConstraint(rows, 0),
        tol=1e-12,
    ).x

    model = ASVM(mu, tau, tol=1e-9).fit(X, y)

    assert np.linalg.norm(best[:3]) > 0.1
    assert model.coef_[0] == pytest.approx(best[:3], abs=1e-5)
    assert model.intercept_[0] == pytest.approx(best[4] / 2 - best[3], abs=1e-4)


def test_asvm_says_when_it_collapses():
    with pytest.warns(ConvergenceWarning, match="w = 0"):
        assert not ASVM(0.2, 0.1).fit(*shifted(50, 200, [0, 0])).coef_.any()


@pytest.mark.parametrize("alpha, beta", [(0, 0.1), (0.2, 0.5), (0, 1)])
def test_the_smoothed_area_and_its_gradient(alpha, beta):
    scores = 2 * shifted(5, 12, [1])[0][:, 0]

    def area(s):
        nodes, weights = np.polynomial.legendre.leggauss(20)
        rates = alpha + (beta - alpha) * (nodes + 1) / 2
        cuts = [brentq(lambda c, u=u: ndtr(s[5:] - c).mean() - u, -20, 20) for u in rates]
        return weights @ ndtr(s[:5] - np.array(cuts)[:, None]).mean(axis=1) / 2

    found = SmoothedArea(scores[:5], scores[5:], alpha, beta)
    slopes = [(area(scores + step) - area(scores - step)) / 2e-4 for step in 1e-4 * np.eye(17)]

    assert found.value == pytest.approx(area(scores), abs=2e-3)
    assert found.gradient() == pytest.approx(slopes, abs=1e-3)


def test_the_basis_spans_natural_splines_and_knows_their_roughness():
    knots, coef = np.array([-0.3, -0.1, 0.2, 0.25, 0.7]), np.array([1.0, -2, 3, 0.5])
    basis, grid = Splines(knots), np.linspace(-0.3, 0.7, 2001)
    spline = CubicSpline(knots, basis(knots) @ coef, bc_type="natural")

    assert basis(grid) @ coef == pytest.approx(spline(grid))
    assert basis(np.array([5.7])) @ coef == pytest.approx(spline(0.7) + 5 * spline(0.7, 1))
    assert coef @ basis.roughness() @ coef == pytest.approx(
        np.trapezoid(spline(grid, 2) ** 2, grid), rel=1e-4
    )


def test_boosting_finds_a_curve_and_a_step_that_no_line_can():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1200), rng.integers(-1, 2, 1200), rng.normal(size=1200)])
    y = (np.abs(X[:, 0]) > 1) & (X[:, 1] == 0)
    model = PAUCBoost().fit(X[:600], y[:600])

    assert model.score(X[600:], y[600:]) > 0.9 > 0.5 > GreedyPartialAUC().fit(X, y).score(X, y)
    assert (np.diff(model.train_score_) > 0).all()
    last = list(model.staged_decision_function(X))[-1]
    np.testing.assert_allclose(last, model.decision_function(X), rtol=0, atol=1e-10)


def test_greedy_combines_features_of_either_sign_and_any_unit():
    X, y = shifted(300, 900, [1, -1, 1, 0])
    model = GreedyPartialAUC().fit(X * [1, 1e8, 1e-8, 1], y)
    best = score("partial_auc", y, X @ [1, -1, 1, 0])
    assert model.score(X * [1, 1e8, 1e-8, 1], y) > best - 0.02


@pytest.mark.parametrize(
    "model", [ASVM(), PAUCBoost(n_estimators=10), GreedyPartialAUC()], ids=repr
)
def test_sparse_input_and_the_first_class_as_positive_give_the_same_scores(model):
    X, y = shifted(30, 90, [2, -1, 1])
    X[np.abs(X) < 0.5] = 0
    expected = model.fit(X, y).decision_function(X)
    model.set_params(pos_label="a").fit(sparse.csr_array(X), np.where(y, "a", "b"))
    assert model.positive_score(sparse.csr_array(X)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [PAUCBoost, GreedyPartialAUC])
def test_predictions_keep_within_the_range(kind):
    X, y = shifted(60, 200, [1, 1])
    assert 0 < score("fpr", y, kind(beta=0.05).fit(X, y).predict(X)) <= 0.05
    with pytest.raises(ValueError, match="alpha"):
        kind(alpha=0.5, beta=0.1).fit(X, y)
