import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone

from structperf import metrics
from structperf.objectives import BoostingMetric, BoostingObjective

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")
pytestmark = pytest.mark.filterwarnings("ignore:.*(eval_set|feature names)")


def rows(seed, n=3000):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4))
    return X, (rng.random(n) < expit(3 * X[:, 0] * X[:, 1] + X[:, 2] - 5)).astype(int)


def booster(library, **params):
    params = {"n_estimators": 40, "n_jobs": 1, **params}
    if library == "xgboost":
        return xgboost.XGBClassifier(**params)
    return lightgbm.LGBMClassifier(verbose=-1, **params)


def margins(model, X):
    raw = "output_margin" if isinstance(model, xgboost.XGBModel) else "raw_score"
    return model.predict(X, **{raw: True})


LIBRARIES = pytest.mark.parametrize("library", ["lightgbm", "xgboost"])


@LIBRARIES
def test_a_booster_with_its_defaults_keeps_up_with_log_loss(library):
    train, (X, y) = rows(0), rows(1, 10_000)
    plain = margins(booster(library).fit(*train), X)
    ours = margins(booster(library, objective=BoostingObjective("partial_auc")).fit(*train), X)
    assert metrics.score("partial_auc", y, ours) > metrics.score("partial_auc", y, plain) - 0.02
    assert expit(ours).mean() == pytest.approx(y.mean(), abs=0.02)


@LIBRARIES
@pytest.mark.parametrize("name", ["f1", "g_mean"])
def test_the_margin_is_zero_near_the_best_cut(library, name):
    train, (X, y) = rows(0, 8000), rows(1, 10_000)
    found = margins(booster(library, objective=BoostingObjective(name), max_depth=3).fit(*train), X)
    assert metrics.score(name, y, found > 0) > metrics.best_threshold(name, y, found).value - 0.04


@pytest.mark.parametrize("name", ["f1", "partial_auc", "average_precision"])
def test_weights_count_once_as_repeated_rows(name):
    rng = np.random.default_rng(0)
    y, scores, counts = rng.random(200) < 0.3, rng.normal(size=200), rng.integers(0, 4, 200)
    owner = np.repeat(np.arange(200), counts)
    weighted = BoostingObjective(name)(y, scores, counts)
    for ours, repeated in zip(
        weighted, BoostingObjective(name)(y[owner], scores[owner]), strict=True
    ):
        assert ours == pytest.approx(np.bincount(owner, repeated, 200), abs=1e-5)
    assert (weighted[1] > 0).all()


def test_with_no_share_it_is_the_newton_step_of_log_loss():
    y, scores = np.array([1, 0, 0, 1]), np.array([1.0, -1.0, 2.0, -2.0])
    gradient, curvature = BoostingObjective("auc", share=0)(y, scores)
    assert gradient == pytest.approx(expit(scores) - y, abs=1e-6)
    assert curvature == pytest.approx(expit(scores) * expit(-scores), abs=1e-6)


@pytest.mark.parametrize("name", ["f1", "error", "auc", "precision@5%"])
def test_early_stopping_keeps_the_round_with_the_best_measure(name):
    train, valid, metric = rows(0), rows(1), BoostingMetric(name)
    sign = 1 if metric.measure.greater_is_better else -1
    light = booster("lightgbm", objective=BoostingObjective(name))
    stop = [lightgbm.early_stopping(10, verbose=False)]
    light.fit(*train, eval_set=[valid], eval_metric=metric, callbacks=stop)
    (history,) = light.evals_result_["valid_0"].values()  # and no log-loss of raw margins
    assert light.best_iteration_ - 1 == np.argmax(sign * np.array(history)) > 1

    extreme = booster(
        "xgboost", objective=BoostingObjective(name), eval_metric=metric, early_stopping_rounds=10
    ).fit(*train, eval_set=[valid], verbose=False)
    each_round = [
        metric(
            valid[1], extreme.predict_proba(valid[0], iteration_range=(0, n + 1))[:, 1], None, None
        )
        for n in range(extreme.get_booster().num_boosted_rounds())
    ]
    assert extreme.best_iteration == np.argmax([sign * value for _, value, _ in each_round]) > 0


def test_the_native_interfaces_agree_with_the_wrappers():
    (X, y), weight = rows(0), 1.0 + np.arange(3000) % 3
    objective, metric = BoostingObjective("auc"), BoostingMetric("auc")
    data, log = lightgbm.Dataset(X, y, weight=weight), {}
    params = {"objective": objective, "verbose": -1, "num_threads": 1}
    native = lightgbm.train(
        params, data, 40, [data], feval=metric, callbacks=[lightgbm.record_evaluation(log)]
    ).predict(X)
    assert native == pytest.approx(
        margins(booster("lightgbm", objective=objective).fit(X, y, weight), X)
    )
    assert log["training"]["auc"][-1] == pytest.approx(
        metrics.score("auc", y, native, sample_weight=weight)
    )

    data = xgboost.DMatrix(X, y, weight=weight)
    native = xgboost.train(
        {"nthread": 1},
        data,
        5,
        obj=objective,
        custom_metric=metric,
        evals=[(data, "own")],
        evals_result=log,
        verbose_eval=False,
    ).predict(data)
    reached = metrics.score("auc", y, native, sample_weight=weight)
    assert reached > 0.9
    assert log["own"]["1-auc"][-1] == pytest.approx(1 - reached, abs=1e-5)


def test_a_ranker_is_trained_within_its_queries():
    rng = np.random.default_rng(0)
    X, qid = rng.standard_normal((2000, 3)), np.repeat(np.arange(200), 10)
    y = np.digitize(X[:, 0] + 0.3 * rng.standard_normal(2000), [0.3, 1.2])
    model = lightgbm.LGBMRanker(
        objective=BoostingObjective("ndcg"), n_estimators=20, verbose=-1, n_jobs=1
    )
    model.fit(
        X,
        y,
        group=[10] * 200,
        eval_set=[(X, y)],
        eval_group=[[10] * 200],
        eval_metric=BoostingMetric("ndcg"),
    )
    reached = metrics.score("ndcg", y, model.predict(X), qid=qid)
    assert reached > 0.97
    assert model.evals_result_["training"]["ndcg"][-1] == pytest.approx(reached)


@LIBRARIES
def test_many_classes(library):
    X, _ = rows(0)
    y = np.digitize(X[:, 0], [1, 2])
    model = booster(library, objective=BoostingObjective("f1_macro"), n_estimators=15).fit(X, y)
    assert BoostingMetric("f1_macro")(y, margins(model, X)) < 0.02


@LIBRARIES
def test_a_fitted_booster_pickles_and_clones(library):
    X, y = rows(0)
    objective = BoostingObjective("partial_auc", share=0.3, beta=0.2)
    model = booster(library, objective=objective, n_estimators=3).fit(X, y)
    for other in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        assert other.objective == objective != BoostingObjective("partial_auc")
        assert np.array_equal(margins(other, X), margins(model, X))
    assert pickle.loads(pickle.dumps(BoostingMetric("f1"))).__name__ == "1-f1"
    assert copy.deepcopy(objective).measure.beta == 0.2


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="passes no amounts"):
        BoostingObjective("profit")
    with pytest.raises(ValueError, match="share"):
        BoostingObjective(share=1)
    with pytest.raises(ValueError, match="needs probabilities"):
        BoostingMetric("brier")
    with pytest.raises(ValueError, match="only one class"):
        BoostingObjective()(np.zeros(5), np.zeros(5))


def test_no_booster_is_imported():
    code = (
        "import sys, structperf.objectives; assert not {'lightgbm', 'xgboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
