"""StructRanker: queries, threads and metadata routing."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from structperf import StructRanker, available_losses, get_loss, metrics

ORDERS = [name for name in available_losses() if get_loss(name).kind == "scores"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    qid = rng.integers(0, 40, 500)
    X = rng.standard_normal((500, 4))
    y = np.digitize(X[:, 0] - X[:, 1] + 0.7 * rng.standard_normal(500), [0.8, 2])
    return X + rng.standard_normal((40, 4))[qid], y, qid


def test_auc_by_query_reaches_linear_svc_on_weighted_pairs(data):
    X, y, qid = data
    pairs, weights, n_rows = [], [], 0
    for q in np.unique(qid):
        pos, neg = X[(qid == q) & (y > 0)], X[(qid == q) & (y == 0)]
        if len(pos) and len(neg):
            pairs.append((pos[:, None] - neg).reshape(-1, 4))
            weights.append(np.full(len(pairs[-1]), 1 / len(pairs[-1])))
            n_rows += len(pos) + len(neg)
    weight = np.concatenate(weights) * n_rows / len(pairs)
    pairs = np.concatenate(pairs)
    signs = np.where(np.arange(len(pairs)) % 2, 1, -1)
    svc = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6)
    w = svc.fit(pairs * signs[:, None], signs, weight).coef_[0]
    optimum = w @ w / 2 + weight @ np.maximum(0, 1 - pairs @ w)
    model = StructRanker("auc", surrogate="hinge").fit(X, y, qid=qid)
    assert model.objective_ == pytest.approx(optimum, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("name", ORDERS)
def test_every_order_trains_on_every_solver(data, name):
    X, y, qid = data
    fits = [
        StructRanker(name, C=0.01, solver=solver, surrogate="hinge", random_state=0).fit(X, y, qid)
        for solver in ("one_slack", "cutting_plane", "pegasos")
    ]
    assert fits[1].objective_ == pytest.approx(fits[0].objective_, rel=1e-3)
    assert fits[2].objective_ == pytest.approx(fits[0].objective_, rel=0.05)
    default = StructRanker(name).fit(X, y, qid)
    assert metrics.auc(y, default.predict(X), qid=qid) > 0.85


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
def test_threads_names_and_empty_queries_change_nothing(data, surrogate):
    X, y, qid = data
    plain = StructRanker(surrogate=surrogate).fit(X, y, qid)
    names = np.array([f"query {q}" for q in qid])
    other = StructRanker(surrogate=surrogate, n_jobs=3).fit(X, y, names)
    np.testing.assert_array_equal(other.coef_, plain.coef_)
    padded = StructRanker(surrogate=surrogate).fit(
        np.vstack([X, 9 * X[:7]]),
        np.r_[y, 0, 0, 0, 2, 2, 2, 1],
        np.r_[qid, 50, 50, 50, 51, 51, 51, 52],
    )
    assert padded.n_queries_ == plain.n_queries_
    assert padded.objective_ == pytest.approx(plain.objective_, rel=2e-3)


def test_qid_travels_through_a_searched_pipeline(data):
    X, y, qid = data
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), StructRanker())
        search = GridSearchCV(
            pipeline, {"structranker__C": [0.01, 1]}, cv=GroupKFold(2), error_score="raise"
        ).fit(X, y, qid=qid, groups=qid)
        assert search.score(X, y, qid=qid) == metrics.ndcg(y, search.predict(X), qid=qid)


def test_without_routing_the_rows_are_not_scored_as_one_query(data):
    X, y, qid = data
    search = GridSearchCV(StructRanker(), {"C": [1]}, cv=2, error_score="raise")
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(X, y, qid=qid)


def test_bad_input_names_the_cause(data):
    X, y, qid = data
    for model, args, message in [
        (StructRanker(), (X, y, qid[1:]), "unequal lengths"),
        (StructRanker(), (X, y, np.arange(y.size)), "nothing to order"),
        (StructRanker(), (X, y - 2, qid), "negative"),
        (StructRanker("f1"), (X, y, qid), "StructSVC"),
        (StructRanker(C=0), (X, y, qid), "C must"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*args)


def test_map_on_letor_reaches_the_published_structural_svm(datasets):
    letor, found = datasets.load("mq2008"), []

    def mean_ap(model, rows):
        scores = model.predict(letor.X[rows])
        return metrics.average_precision(letor.y[rows], scores, qid=letor.qid[rows], empty="zero")

    for fold in range(1, 6):
        train, validation, test = datasets.letor_fold(fold)
        rows = letor.X[train], letor.y[train], letor.qid[train]
        models = [StructRanker("average_precision", C=C).fit(*rows) for C in (0.01, 0.1, 1)]
        found.append(mean_ap(max(models, key=lambda m: mean_ap(m, validation)), test))
    assert np.mean(found) >= 0.4696
