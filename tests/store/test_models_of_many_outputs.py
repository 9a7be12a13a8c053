"""What users do with a fitted model of K classes or L labels: keep, explain and compare it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import structperf
from structperf import StructGAM, StructSVC, StructSVCCV
from structperf.solvers.whitening import Whitening, moments

MODELS = [
    StructSVC("f1_macro"),
    StructSVCCV("f1_macro", Cs=[1.0], cv=2),
    StructGAM("f1_macro", interactions=0),
]


def rows(kind, n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, 3)), columns=["a", "b", "c"])
    drive = 2 * X.to_numpy() - [0, 1, 2]
    if kind == "labels":
        return X, (drive + rng.logistic(size=(n, 3)) > 0).astype(int)
    return X, np.array(["x", "y", "z"])[(drive + rng.gumbel(size=(n, 3))).argmax(axis=1)]


@pytest.fixture(scope="module", params=["classes", "labels"])
def kind(request):
    return request.param


@pytest.fixture(scope="module", params=MODELS, ids=lambda model: type(model).__name__)
def model(request, kind):
    return clone(request.param).fit(*rows(kind))


def test_a_saved_or_pickled_model_decides_the_same(model, kind, tmp_path):
    X, y = rows(kind, seed=1)
    structperf.save(model, tmp_path / "model.json")
    for again in structperf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(again.decision_function(X), model.decision_function(X))
        np.testing.assert_array_equal(again.predict(X), model.predict(X))
        assert again.score(X, y) == model.score(X, y) > 0.6


def test_each_output_is_explained_mostly_by_its_own_column(model, kind):
    X, _ = rows(kind, seed=1)
    parts, scores = model.explain(X), model.decision_function(X)
    for k, output in enumerate(model.classes_):
        np.testing.assert_allclose(parts[output].sum(axis=1), scores[:, k], atol=1e-9)
        assert parts[output].std().idxmax() == X.columns[k]


def test_the_additive_probabilities_are_nearly_the_true_ones(kind):
    X, y = rows(kind, 4000, seed=1)
    p = StructGAM("f1_macro", interactions=0).fit(*rows(kind, 1500)).predict_proba(X)
    odds = np.exp(2 * X.to_numpy() - [0, 1, 2])
    true = odds / (1 + odds if kind == "labels" else odds.sum(axis=1, keepdims=True))
    assert np.abs(p - true).mean() < 0.03
    if kind == "classes":
        assert log_loss(y, p) < log_loss(y, true) + 0.02


@pytest.mark.parametrize("estimator", [MODELS[0], MODELS[2]], ids=["linear", "additive"])
def test_rows_of_weight_zero_count_for_nothing(estimator, kind):
    (X, y), (X_other, _) = rows(kind), rows(kind, seed=1)
    padded = pd.concat([X, X_other]), np.concatenate([y, y]), np.repeat([1.0, 0.0], len(y))
    weighted, plain = clone(estimator).fit(*padded), clone(estimator).fit(X, y)
    assert (weighted.predict(X_other) == plain.predict(X_other)).mean() > 0.99


def test_compare_trains_the_structural_models(kind):
    methods = ["logistic regression", "structural", "additive"]
    options = {"additive": {"interactions": 0}}
    table = structperf.compare(
        *rows(kind), "f1_macro", methods=methods, options=options, cv=2, n_resamples=100
    )
    scores = table.set_index("method")["score"]
    assert scores[["structural", "additive"]].min() > scores["logistic regression"] - 0.03


@pytest.mark.parametrize("d", [5, 300])
@pytest.mark.parametrize("has_intercept", [False, True])
def test_a_table_is_preconditioned_as_each_of_its_rows_is(d, has_intercept):
    rng = np.random.default_rng(0)
    whitening = Whitening(moments(rng.random((40, d)), None, None, 1.0), d, 7.0)
    gradients = rng.standard_normal((3, d + has_intercept))
    each = [whitening.solve(gradient, None) for gradient in gradients]
    np.testing.assert_allclose(whitening.solve_table(gradients), each)
