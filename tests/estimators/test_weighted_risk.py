"""Weighted risk minimisation against scikit-learn, explicit pairs and known probabilities."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

from structperf import ERMClassifier, get_measure
from structperf.metrics import score
from structperf.objectives.risks import SMOOTH_SURROGATES

LOSSES = {
    "logistic": lambda m: np.logaddexp(0, -m),
    "exponential": lambda m: np.exp(-m),
    "square": lambda m: (1 - m) ** 2,
    "squared_hinge": lambda m: np.maximum(1 - m, 0) ** 2,
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    y = np.arange(120) < 30
    return rng.normal(size=(120, 3)) * [1, 2, 0.5] + np.outer(y, [1, -1, 0]) + 1, y


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize(
    "cost, class_weight", [("balanced", "balanced"), (0.7, {True: 1.4, False: 0.6})]
)
def test_logistic_and_hinge_equal_scikit_learn(data, cost, class_weight):
    options = {"C": 0.3, "class_weight": class_weight, "tol": 1e-9, "max_iter": 100_000}
    for name, other in [
        ("logistic", LogisticRegression(**options)),
        ("hinge", LinearSVC(loss="hinge", random_state=1, **options)),
    ]:
        model = ERMClassifier(name, cost, C=0.3, tol=1e-12 if name == "hinge" else 1e-9).fit(*data)
        assert weights_of(model) == pytest.approx(weights_of(other.fit(*data)), abs=1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", LOSSES)
def test_the_stated_objective_is_minimised(data, name, fit_intercept):
    X, y = data

    def objective(v):
        margins = np.where(y, 1, -1) * (X @ v[:3] + fit_intercept * v[3])
        return v[:3] @ v[:3] / 2 + 0.1 * np.where(y, 1.6, 0.4) @ LOSSES[name](margins)

    model = ERMClassifier(name, cost=0.8, C=0.1, fit_intercept=fit_intercept).fit(X, y)
    assert weights_of(model) == pytest.approx(minimize(objective, np.zeros(4)).x, abs=1e-4)


@pytest.mark.parametrize("name", [*LOSSES, "hinge"])
def test_pairwise_fits_equal_those_on_explicit_pairs(data, name):
    X, y = data
    pairs = (X[y][:, None] - X[~y]).reshape(-1, 3)
    loss = LOSSES.get(name, lambda m: np.maximum(1 - m, 0))

    def objective(w):
        return w @ w / 2 + 0.1 * len(X) * loss(pairs @ w).mean()

    model = ERMClassifier(name, C=0.1, pairwise=True).fit(X, y)
    best = minimize(objective, np.zeros(3), method="Powell", tol=1e-10).fun

    assert objective(model.coef_[0]) <= best * (1 + (1e-3 if name == "hinge" else 1e-9))
    assert model.score(X, y) == pytest.approx(score("auc", y, X @ model.coef_[0]))
    assert score("am", y, model.predict(X)) == pytest.approx(
        max(score("am", y, X @ model.coef_[0] > t) for t in X @ model.coef_[0])
    )


@pytest.mark.parametrize("n, spread", [(3, 1), (400, 0), (400, 1), (400, 3)])
@pytest.mark.parametrize("name", LOSSES)
def test_pair_risks_and_gradients_equal_the_sums_over_pairs(name, n, spread):
    rng = np.random.default_rng(n)
    pos, neg = (spread * rng.normal(size=k).round(1) + 50 for k in (n, n + 2))
    w_pos, w_neg = rng.dirichlet(np.ones(n)), rng.dirichlet(np.ones(n + 2))
    margins, step = pos[:, None] - neg, 1e-6
    slopes = (LOSSES[name](margins + step) - LOSSES[name](margins - step)) / (2 * step)

    risk, g_pos, g_neg = SMOOTH_SURROGATES[name].pairs(pos, neg, w_pos, w_neg)

    assert risk == pytest.approx(w_pos @ LOSSES[name](margins) @ w_neg, rel=1e-8)
    assert g_pos / w_pos == pytest.approx(slopes @ w_neg, rel=1e-6, abs=1e-6)
    assert g_neg / w_neg == pytest.approx(-w_pos @ slopes, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("cost", ["balanced", 0.9])
@pytest.mark.parametrize("name", LOSSES)
def test_probabilities_undo_the_link_and_the_costs(name, cost, pos_label):
    # One indicator a point lets a linear model reach any function of it.
    eta, X = np.array([0.02, 0.2, 0.45, 0.7]), np.tile(np.eye(4), (2, 1))
    model = ERMClassifier(name, cost, C=1e8, tol=1e-9, pos_label=pos_label)
    model.fit(X, np.repeat([1, 0], 4), sample_weight=np.append(eta, 1 - eta))
    probabilities = model.predict_proba(X)

    assert probabilities[:4, 1] == pytest.approx(eta, abs=1e-5)
    assert np.array_equal(
        model.predict(X) == pos_label, probabilities[:, pos_label] > 1 - model.cost_
    )


def test_probabilities_are_found_by_scorers_or_their_absence_is_explained(data):
    assert cross_val_score(ERMClassifier(), *data, scoring="neg_brier_score").mean() > -0.2
    for model, reason in [
        (ERMClassifier("hinge"), "hinge"),
        (ERMClassifier(pairwise=True), "pair"),
    ]:
        assert not hasattr(model, "predict_proba")
        with pytest.raises(AttributeError, match=reason):
            model.fit(*data).predict_proba(data[0])


@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("name", [*LOSSES, "hinge"])
def test_sparse_input_gives_the_dense_model_and_stays_sparse(data, name, pairwise, monkeypatch):
    X, y = data
    wide = sparse.csc_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    dense = ERMClassifier(name, C=0.1, pairwise=pairwise).fit(X, y)
    for kind in (sparse.csc_array, sparse.csr_array):
        monkeypatch.setattr(kind, "toarray", None)
    model = ERMClassifier(name, C=0.1, pairwise=pairwise).fit(wide, y)
    assert model.coef_ == pytest.approx(dense.coef_, abs=1e-2 if name == "hinge" else 1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LOSSES)
def test_units_and_offsets_do_not_hinder_the_fit(data, name):
    X, y = data
    plain = ERMClassifier(name, C=1e12).fit(X, y).decision_function(X)
    moved = np.column_stack([X * [1e8, 1, 1e3] + [0, 1e4, 0], np.full(len(X), 1e8)])
    found = ERMClassifier(name, C=1e12).fit(moved, y).decision_function(moved)
    assert found == pytest.approx(plain, abs=1e-3)


def test_score_is_the_measure_that_the_cost_aims_at(data):
    X, y = data
    balanced, costly = ERMClassifier().fit(X, y), ERMClassifier(cost=0.9).fit(X, y)
    assert balanced.score(X, y) == score("am", y, balanced.predict(X))
    assert costly.score(X, y) == 1 - score(
        get_measure("cost_sensitive", c=0.9), y, costly.predict(X)
    )


def test_a_hinge_that_ignores_the_features_says_so(data):
    with pytest.warns(ConvergenceWarning, match="w = 0.*cost='balanced'"):
        ERMClassifier("hinge", cost=0.1).fit(*data)


@pytest.mark.parametrize("name", ["logistic", "hinge"])
def test_stopping_early_warns(data, name):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ERMClassifier(name, max_iter=1).fit(*data)


@pytest.mark.parametrize(
    "name, value", [("C", 0), ("cost", 1), ("cost", "auto"), ("surrogate", "log"), ("max_iter", 0)]
)
def test_bad_parameters_are_named(data, name, value):
    with pytest.raises(ValueError, match=name):
        ERMClassifier(**{name: value}).fit(*data)
