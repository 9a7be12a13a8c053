"""l1_ratio, max_features and monotonic_cst: the driver against other optimisers, then the fits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from structperf import StructRanker, StructSVC, StructSVCCV
from structperf.penalties import Penalty

SIGNS = np.array([1, 1, -1, 0, 0, -1, 1, 0])


def rows(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 8)) + 0.7 * rng.standard_normal((n, 1))
    return X, rng.random(n) < expit(X @ [2, -1, 1, 0.5, 0, -1.5, 0, 0] - 2)


def start(X, y, **params):
    """Return the coefficients of the logistic start."""
    return StructSVC("auc", surrogate="logistic", **params).fit(X, y).coef_[0]


def log_loss(X, y, w):
    return np.logaddexp(0, np.where(y, -1, 1) * (X @ w[:-1] + w[-1])).sum()


@pytest.mark.parametrize("l1_ratio, C", [(1.0, 0.02), (0.5, 0.05), (1.0, 1.0)])
def test_the_elastic_net_agrees_with_saga(l1_ratio, C):
    X, y = rows()
    saga = LogisticRegression(C=C, l1_ratio=l1_ratio, solver="saga", tol=1e-9, max_iter=10**4)
    expected, found = saga.fit(X, y).coef_[0], start(X, y, C=C, l1_ratio=l1_ratio)
    assert found == pytest.approx(expected, abs=0.01)
    assert np.array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("seed", range(4))
def test_signs_agree_with_a_bounded_optimiser(seed):
    X, y = rows(seed=seed)
    bounds = [(0 if s > 0 else None, 0 if s < 0 else None) for s in [*SIGNS, 0]]
    best = optimize.minimize(
        lambda w: w[:-1] @ w[:-1] / 2 + log_loss(X, y, w), np.zeros(9), bounds=bounds, tol=1e-12
    )
    assert start(X, y, monotonic_cst=SIGNS) == pytest.approx(best.x[:-1], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_chosen_columns_are_the_best_subset(seed):
    X, y = rows(seed=seed)

    def objective(columns):
        model = LogisticRegression().fit(X[:, columns], y)
        w = np.append(model.coef_, model.intercept_)
        return w[:-1] @ w[:-1] / 2 + log_loss(X[:, columns], y, w)

    best = min(combinations(range(8), 3), key=objective)
    assert tuple(np.flatnonzero(start(X, y, max_features=3))) == best


@pytest.mark.parametrize("step", [0.0, 0.3, 5.0])
def test_the_proximal_step_is_the_minimum_on_a_grid(step):
    rng = np.random.default_rng(0)
    w, centre = rng.normal(size=(2, 9))
    found = Penalty(0.4, SIGNS, centre=centre, n_columns=8).prox(w, step)
    grid = np.linspace(-4, 4, 8001)[:, None]
    cost = (grid - w[:8]) ** 2 / 2 + step * (0.3 * (grid - centre[:8]) ** 2 + 0.4 * np.abs(grid))
    best = grid[np.where(grid * SIGNS < 0, np.inf, cost).argmin(axis=0), 0]
    assert found == pytest.approx([*best, w[8]], abs=1e-3)


@pytest.mark.parametrize("surrogate", ["auto", "smooth", "ramp"])
@pytest.mark.parametrize("loss", ["f1", "partial_auc", "queries"])
@pytest.mark.parametrize("n", [120, 900])
def test_zeros_and_signs_are_exact(loss, surrogate, n):
    X, y = rows(n)

    def coef(X=X, **params):
        if loss == "queries":
            return StructRanker(surrogate=surrogate, **params).fit(X, y, np.arange(n) % 12).coef_[0]
        return StructSVC(loss, surrogate=surrogate, **params).fit(X, y).coef_[0]

    signed = coef(monotonic_cst=SIGNS)
    assert (signed * SIGNS >= 0).all() and signed[0] > 0
    assert 0 < np.count_nonzero(coef(l1_ratio=1.0, C=15 / n)) < 8
    both = coef(sparse.csr_array(X), max_features=2, monotonic_cst=SIGNS)
    assert (both * SIGNS >= 0).all() and 0 < np.count_nonzero(both) <= 2


def test_signs_go_by_name_and_speak_of_the_positive_class():
    X, y = rows()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = StructSVCCV(Cs=2, cv=2, pos_label="fraud", monotonic_cst={"a": 1, "b": 1})
    coef = model.fit(frame, np.where(y, "fraud", "ok")).coef_[0]  # which is high for "ok"
    assert coef[0] < 0 and coef[1] <= 0


def test_a_warm_start_obeys_new_limits():
    X, y = rows()
    model = StructSVC(warm_start=True).fit(X, y)
    coef = model.set_params(max_features=3, monotonic_cst=SIGNS).fit(X, y).coef_[0]
    assert np.count_nonzero(coef) <= 3 and (coef * SIGNS >= 0).all()


@pytest.mark.parametrize(
    "params, message",
    [
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"max_features": 0}, "max_features must be"),
        ({"max_features": 0.5}, "max_features must be"),
        ({"monotonic_cst": [1, 0]}, "each of the 8 features"),
        ({"monotonic_cst": [2] * 8}, "only -1, 0 or 1"),
        ({"monotonic_cst": {"a": 1}}, "no feature names"),
        ({"surrogate": "hinge", "max_features": 2}, "use surrogate='auto'"),
    ],
)
def test_refusals_name_the_cause(params, message):
    with pytest.raises(ValueError, match=message):
        StructSVC(**params).fit(*rows(60))


def test_columns_are_chosen_for_the_measure():
    """One column sorts all rows a little, the other finds a third of the positives for sure."""
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.3
    X = rng.standard_normal((4000, 2))
    X[y, 0] += 0.7
    X[y, 1] += rng.choice([4, -1.8], y.sum(), p=[0.35, 0.65])
    assert np.flatnonzero(start(X, y, max_features=1)).tolist() == [0]
    model = StructSVC("partial_auc", max_features=1).fit(X, y)
    assert np.flatnonzero(model.coef_[0]).tolist() == [1]
