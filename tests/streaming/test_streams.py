"""``partial_fit`` follows the batch fit in bounded memory, and a memory-mapped X is not loaded."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.utils import estimator_checks

from structperf import StructRanker, StructSVC, available_losses, load, save
from structperf.streaming import feeds, reservoir
from structperf.streaming.reservoir import Reservoir, Rows


def rows(n, d=10, shift=0.6, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.05
    X = rng.standard_normal((n, d))
    X[y, :10] += shift
    return X, y


def queries(n_queries, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((15 * n_queries, 6))
    grades = np.clip(np.round(X[:, 0] - X[:, 1] + rng.standard_normal(len(X))), 0, 3)
    return X, grades, np.repeat(np.arange(n_queries), 15)


def streamer(loss="f1", **options):
    return StructSVC(loss, solver="pegasos", random_state=0, **options)


def stream(model, X, y, chunk, weight=None):
    for start in range(0, len(y), chunk):
        part = slice(start, start + chunk)
        model.partial_fit(X[part], y[part], np.unique(y), None if weight is None else weight[part])
    return model


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(feeds, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(feeds, "_WAITING_ROWS", 500)


@pytest.mark.parametrize("loss", ["f1", "partial_auc", "average_precision"])
def test_one_pass_comes_close_to_the_batch_fit(loss, small_sample):
    (X, y), test = rows(100_000), rows(100_000, seed=1)
    batch = StructSVC(loss).fit(X, y).score(*test)
    assert stream(streamer(loss), X, y, 10_000).score(*test) > batch - 0.02


@pytest.mark.parametrize("loss", ["f1", "partial_auc"])
@pytest.mark.parametrize("name", ["letter", "mammography"])
def test_one_pass_holds_up_on_real_data(datasets, name, loss):
    data = datasets.load(name)
    X, y = scale(data.X), data.y == 1
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    batch = StructSVC(loss).fit(X, y).score(X_test, y_test)
    assert stream(streamer(loss), X, y, 1500).score(X_test, y_test) > batch - 0.02


@pytest.mark.parametrize("surrogate", ["hinge", "ramp"])
@pytest.mark.parametrize("loss", ["f1", "auc", "partial_auc"])
def test_stochastic_steps_come_close_to_the_batch_fit(loss, surrogate, monkeypatch):
    (X, y), test = rows(40_000, shift=1.2), rows(40_000, shift=1.2, seed=1)
    monkeypatch.setattr("structperf.streaming.stream._SHORT_STREAM", 1)
    batch = StructSVC(loss, surrogate=surrogate, C=0.01, tol=0.01).fit(X, y).score(*test)
    model = stream(streamer(loss, surrogate=surrogate, C=0.01), X, y, 4000)
    assert model.surrogate_ == surrogate
    assert model.score(*test) > batch - 0.02


@pytest.mark.parametrize("loss", available_losses())
def test_every_loss_learns_from_a_thinned_stream(loss, monkeypatch):
    monkeypatch.setattr(feeds, "SAMPLE_ROWS", 300)
    X, y = rows(2000, d=3, shift=2.0)
    for surrogate in ("auto", "ramp"):
        scores = stream(streamer(loss, surrogate=surrogate), X, y, 1000).decision_function(X)
        assert scores[y].mean() > scores[~y].mean() + scores.std()


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
def test_single_rows_sparse_rows_and_text_labels(surrogate):
    X, y = rows(600, shift=1.5)
    labels = np.where(y, "fraud", "ok")
    model = streamer("auc", surrogate=surrogate, pos_label="fraud")
    model.partial_fit(X[:1], labels[:1], ["ok", "fraud"])
    assert model.predict(X[:2]).tolist() == ["ok", "ok"]
    for i in range(1, 600):
        model.partial_fit(sparse.csc_matrix(X[[i]]) if i % 7 == 0 else X[[i]], labels[[i]])
    assert model.score(X, labels) > 0.98
    assert np.mean(model.predict(X) == labels) > 0.9


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
def test_memory_is_bounded_while_one_class_stays_away(surrogate, small_sample):
    model, sizes = streamer("auc", surrogate=surrogate), []
    for seed in range(30):
        X, y = rows(5000, seed=seed)
        model.partial_fit(X[~y], y[~y], [False, True])
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 500_000
    assert not model.coef_.any()
    assert stream(model, *rows(10_000), 2000).score(*rows(5000, seed=99)) > 0.85


def test_history_is_bounded(monkeypatch):
    monkeypatch.setattr("structperf.streaming.stream._HISTORY", 5)
    model = stream(streamer(surrogate="hinge"), *rows(2000), 100)
    assert len(model.history_) == 5 < model.history_[-1]["n_iter"]


def test_the_sample_is_unbiased_and_bounded_by_values(monkeypatch):
    monkeypatch.setattr(reservoir, "_MOST_VALUES", 8000)
    rng, kept = np.random.default_rng(0), Reservoir(5000)
    X = rng.random((100_000, 2))
    for part in np.split(X, 100):
        importance, ones = 0.2 + part[:, 0], np.ones(1000)
        kept.add(Rows(part, ones, ones, importance, importance / rng.random(1000), ones))
    sample = kept.rows()
    assert sample.y.size == 4000
    assert sample.X[:, 0].mean() > 0.58
    np.testing.assert_allclose(sample.weight @ sample.X, X.sum(axis=0), rtol=0.03)


def test_weights_act_as_in_fit():
    X, y = rows(3000)
    weight = np.arange(3000) % 3 * (1 + 4 * y)
    batch = StructSVC().fit(X, y, weight)
    model = streamer().partial_fit(X[:5], y[:5], [False, True], np.zeros(5))
    assert np.mean(stream(model, X, y, 3000, weight).predict(X) == batch.predict(X)) > 0.99


@pytest.mark.parametrize("surrogate", ["auto", "hinge", "ramp"])
def test_a_stream_survives_pickling_and_reused_buffers(surrogate):
    X, y = rows(3000)
    whole, model = stream(streamer(surrogate=surrogate), X, y, 500), streamer(surrogate=surrogate)
    buffer = np.empty((500, 10))
    for start in range(0, 3000, 500):
        buffer[:] = X[start : start + 500]
        model.partial_fit(buffer, y[start : start + 500])
        buffer[:] = np.nan
        model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.coef_, whole.coef_)


@pytest.mark.parametrize("loss", ["f1", "partial_auc"])
def test_a_saved_model_goes_on_and_fit_starts_afresh(loss, tmp_path):
    (X, y), test = rows(10_000), rows(20_000, seed=1)
    model = stream(streamer(loss, tol=0.1), X, y, 5000)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    stream(loaded, *rows(300, seed=2), 100)
    assert loaded.score(*test) > model.score(*test) - 0.02

    model.fit(-X, y).partial_fit(-X[:300], y[:300])
    assert model.score(-test[0], test[1]) > 0.4


def test_bad_chunks_are_refused_and_lose_nothing():
    X, y = rows(1000)
    assert not hasattr(StructSVC(), "partial_fit") and not hasattr(StructRanker(), "partial_fit")
    with pytest.raises(ValueError, match="pass classes"):
        streamer().partial_fit(X[~y], y[~y])
    model = streamer().partial_fit(X[:500], y[:500])
    for arguments, message in [
        ((X * np.nan, y), "NaN"),
        ((X[:, :3], y), "features"),
        ((X, y + 1), "not in"),
        ((X, y, [0, 2]), "not the same"),
        ((X, y, None, -np.ones(1000)), "not negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    model.partial_fit(X[500:], y[500:])
    np.testing.assert_array_equal(model.coef_, stream(streamer(), X, y, 500).coef_)


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
@pytest.mark.parametrize("chunk", [7, 1000])
def test_a_ranker_streams_queries_that_span_chunks(chunk, surrogate, small_sample):
    (X, y, qid), test = queries(300), queries(300, seed=1)
    model = StructRanker(solver="pegasos", surrogate=surrogate, random_state=0)
    for start in range(0, y.size, chunk):
        model.partial_fit(*(column[start : start + chunk] for column in (X, y, qid)))
    batch = StructRanker(surrogate=surrogate, tol=0.01).fit(X, y, qid)
    assert abs(model.n_queries_ - batch.n_queries_) <= 1
    assert model.score(*test) > batch.score(*test) - 0.02
    with pytest.raises(ValueError, match="needs qid"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("kind", [StructSVC, StructRanker])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimators_partial_fit_n_features,
        estimator_checks.check_n_features_in_after_fitting,
        estimator_checks.check_fit_score_takes_y,
    ],
)
def test_the_checks_of_scikit_learn_that_call_partial_fit(check, kind):
    check(kind.__name__, kind(solver="pegasos", tol=0.1, random_state=0))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "options", [{}, {"loss": "auc", "surrogate": "hinge", "max_iter": 20}, {"loss": "partial_auc"}]
)
@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_a_memory_mapped_matrix_is_not_loaded(dtype, options, tmp_path):
    X, y = rows(60_000, d=200)
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        model = StructSVC(tol=0.1, **options).fit(mapped, y)
        scores = model.decision_function(mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes / 3
    assert scores[y].mean() > scores[~y].mean()
