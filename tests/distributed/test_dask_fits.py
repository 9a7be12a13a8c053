"""Dask input gives the in-memory result, with threads and on a cluster of worker processes."""

import json
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import structperf as sp
from structperf import (
    StructRanker,
    StructSVC,
    StructSVCCV,
    available_losses,
    get_loss,
    load,
    metrics,
)
from structperf.cli import main
from structperf.estimators.svc import linear_problem
from structperf.estimators.trainer import Trainer
from structperf.metrics.threshold import best_threshold
from structperf.solvers.one_slack import one_slack

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*collapsed"),
    pytest.mark.xdist_group("dask"),
]

# With the rows sorted by class, most of these partitions are empty or of one class.
UNEVEN = (0, 1, 250, 0, 349, 300)


def rows(n=900, d=4, shift=1.5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.random(n) < 0.2)
    return rng.standard_normal((n, d)) + shift * np.outer(y, np.arange(d) < 2), y


def queries(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4))
    grades = np.clip(np.round(X[:, 0] - X[:, 1] + rng.standard_normal(n)), 0, 3)
    return X, grades, rng.integers(0, 40, n)


def lazy(X, chunks=UNEVEN):
    return da.from_array(X, chunks=(chunks, *X.shape[1:]))


def problem_of(loss, X, y, weight):
    trainer = Trainer(StructSVC(loss, surrogate="hinge"))
    return linear_problem(trainer, X, y, weight, *[None] * 6)[-1]


def assert_same_fit(spread, local):
    assert spread.objective_ == pytest.approx(local.objective_, rel=local.tol)


@pytest.mark.parametrize("name", available_losses())
def test_every_cut_is_as_violated_as_in_memory(name):
    X, y = rows()
    # Sorting by a feature puts the top negatives in one partition, which is then asked again.
    order = np.argsort(X[:, 0])
    X, y = np.round(X[order], 1), y[order]
    loss, rng = get_loss(name), np.random.default_rng(0)
    weights = [None, rng.integers(0, 3, y.size), rng.random(y.size)]
    for weight in weights[: 3 if loss.supports_weights else 1]:
        local = problem_of(loss, X, y, weight)
        spread = problem_of(loss, lazy(X), y, weight)
        size = local.n_features
        for w in (np.zeros(size), np.eye(size)[0], *rng.normal(0, [[0.1], [1], [5]], (3, size))):
            for margin in (0.0, 1.0):
                ours, theirs = spread.cut(w, margin), local.cut(w, margin)
                expected = theirs.offset + theirs.slope @ w
                assert ours.offset + ours.slope @ w == pytest.approx(expected, abs=1e-9)
                other = local.cut(-w)
                assert ours.offset - ours.slope @ w <= other.offset - other.slope @ w + 1e-9


@pytest.mark.parametrize("name, most", [("f1", 0.3), ("partial_auc", 0.25), ("auc", 1.1)])
def test_only_scores_that_can_matter_are_sent(name, most, monkeypatch):
    from structperf.distributed.partitions import Partitions

    rng = np.random.default_rng(0)
    y = rng.random(40_000) < 0.05
    X = rng.standard_normal((y.size, 2)) + 3 * y[:, None] - 1.5
    problem = problem_of(get_loss(name), lazy(X, 5000), y, None)
    fetched, fetch = [], Partitions.fetch
    monkeypatch.setattr(Partitions, "fetch", lambda p: fetched.append(fetch(p)) or fetched[-1])
    problem.cut(np.ones(problem.n_features))
    assert len(fetched) == 2
    assert len(pickle.dumps(fetched)) < most * 8 * y.size


@pytest.mark.parametrize("surrogate", ["auto", "hinge", "ramp", "smooth"])
@pytest.mark.parametrize("name", ["f1", "partial_auc", "average_precision"])
def test_every_surrogate_reaches_the_same_objective(name, surrogate):
    X, y = rows()
    local = StructSVC(name, surrogate=surrogate).fit(X, y)
    spread = StructSVC(name, surrogate=surrogate).fit(lazy(X), lazy(y, 400))
    assert_same_fit(spread, local)
    assert spread.score(lazy(X), lazy(y, 7 * 9)) == pytest.approx(local.score(X, y), abs=0.01)


@pytest.mark.parametrize("solver", ["cutting_plane", "pegasos"])
def test_other_solvers_reach_the_same_objective(solver):
    options = {"solver": solver, "surrogate": "hinge", "random_state": 0, "C": 0.01, "tol": 0.01}
    X, y = rows(1800)
    assert_same_fit(
        StructSVC("auc", **options).fit(lazy(X, 700), y), StructSVC("auc", **options).fit(X, y)
    )
    X, y, qid = queries()
    assert_same_fit(
        StructRanker(**options).fit(lazy(X, 250), y, qid), StructRanker(**options).fit(X, y, qid)
    )


@pytest.mark.parametrize("form", ["columns", "sparse", "unknown", "frame", "float32"])
def test_every_form_of_collection(form):
    X, y = rows()
    labels, weight = np.where(y, "fraud", "ok"), np.arange(y.size) % 3
    local = StructSVC(pos_label="fraud").fit(X, labels, weight)
    target = labels
    if form == "frame":
        frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=labels), 4)
        data, target = frame[list("abcd")], frame["y"]
    elif form == "unknown":
        padded = lazy(np.vstack([np.full((100, 4), 99.0), X]), 100)
        data, target = padded[padded[:, 0] < 99], lazy(labels, 333)
    else:
        data = da.from_array(X.astype("f4" if form == "float32" else "f8"), chunks=(400, 3))
        data = data.map_blocks(sparse.csr_matrix) if form == "sparse" else data
    model = StructSVC(pos_label="fraud").fit(data, target, lazy(weight, 500))
    assert_same_fit(model, local)
    assert model.classes_.tolist() == ["fraud", "ok"]
    assert list(getattr(model, "feature_names_in_", "")) == list("abcd" * (form == "frame"))

    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(data).compute(), expected, atol=1e-4)
    np.testing.assert_allclose(model.positive_score(data).compute(), -expected, atol=1e-4)
    assert model.predict(data).compute().tolist() == np.where(expected > 0, "ok", "fraud").tolist()
    assert model.select(data, 5).tolist() == np.argsort(expected)[:5].tolist()
    assert model.score(data, target) == pytest.approx(metrics.score("f1", y, expected < 0))


def test_predictions_compute_nothing_until_asked():
    X, y = rows()
    model = StructSVC().fit(X, y)
    broken = lazy(X * np.nan)
    predictions = model.predict(broken)
    with pytest.raises(ValueError, match="NaN"):
        predictions.compute()
    with pytest.raises(ValueError, match="expecting 4 features"):
        model.predict(broken[:, :3])


def test_bad_input_is_refused():
    X, y = rows()
    holed = X.copy()
    holed[700, 1] = np.nan
    for data, target, message in [
        (lazy(holed), y, "NaN"),
        (lazy(X), lazy(np.where(holed[:, 1] > -9, y, np.nan)), "NaN"),
        (lazy(X), lazy(y & False), "one class"),
        (lazy(X), np.arange(900) % 3, "Only binary"),
        (lazy(X), lazy(y[1:], 300), "inconsistent numbers of samples"),
        (lazy(X), None, "requires y"),
        (lazy(X[:, 0]), y, "Expected 2D"),
        (lazy(X)[:0], y[:0], "0 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            StructSVC().fit(data, target)
    with pytest.raises(ValueError, match="not negative"):
        StructSVC().fit(lazy(X), y, lazy(-np.ones(900)))


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
@pytest.mark.parametrize("layout", ["scattered", "runs", "none"])
def test_split_queries_are_joined(layout, surrogate):
    X, y, qid = queries()
    ids = {"scattered": qid.astype(str), "runs": np.sort(qid), "none": None}[layout]
    local = StructRanker(surrogate=surrogate, C=0.1).fit(X, y, ids)
    data, lazy_ids = lazy(X, (0, 100, 1, 499)), None if ids is None else lazy(ids, 77)
    spread = StructRanker(surrogate=surrogate, C=0.1).fit(data, lazy(y, 200), lazy_ids)
    assert_same_fit(spread, local)
    assert spread.n_queries_ == local.n_queries_
    assert spread.score(data, y, lazy_ids) == pytest.approx(spread.score(X, y, ids))


def test_cross_validation_scores_the_same_folds():
    X, y = rows()
    local, spread = (StructSVCCV(Cs=2, cv=2).fit(data, y) for data in (X, lazy(X)))
    np.testing.assert_allclose(spread.scores_["auto"], local.scores_["auto"], atol=0.01)


def test_metrics_take_collections(monkeypatch):
    X, y = rows()
    scores, weight = X[:, 0], np.arange(900) % 4
    flags = scores > 1
    assert metrics.score("auc", lazy(y, 100), lazy(scores)) == metrics.score("auc", y, scores)
    assert best_threshold("f1", lazy(y), lazy(scores, 50)) == best_threshold("f1", y, scores)
    assert metrics.score("f1", lazy(y, 150), lazy(flags)) == metrics.score("f1", y, flags)
    with pytest.raises(ValueError, match="predicted labels"):
        metrics.score("f1", lazy(y), lazy(scores))

    monkeypatch.delattr("structperf._lazy.parts.gather")  # aligned labels are only counted
    assert metrics.score("f1", lazy(y), lazy(flags)) == metrics.score("f1", y, flags)
    weighted = metrics.score("am", lazy(y), lazy(flags), sample_weight=lazy(weight + 1))
    assert weighted == pytest.approx(metrics.score("am", y, flags, sample_weight=weight + 1))


MOVES = {
    "sort": lambda frame: frame.sort_values("shop"),
    "index": lambda frame: frame.set_index("shop"),
    "shuffle": lambda frame: frame.shuffle("shop"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"shop": range(9), "size": 1}), npartitions=3), on="shop"
    ),
    "broadcast": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"shop": range(9)}), npartitions=2), on="shop", broadcast=True
    ),
}


def moved_frame(move):
    X, y = rows()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "shop": np.arange(900) % 9})
    return MOVES[move](dd.from_pandas(frame, npartitions=4))


@pytest.mark.parametrize("move", ["index", "merge", "broadcast"])
def test_arrays_that_are_shuffled_apart_are_refused(move):
    frame = moved_frame(move)
    X, y = frame[["a", "b"]], frame["y"]
    model = StructSVC(surrogate="hinge", C=0.01).fit(rows()[0][:, :2], rows()[1])
    for call in (
        lambda: StructSVC("auc").fit(X.values, y.values),
        lambda: StructSVC("auc").fit(X, y.compute()),
        lambda: StructSVC("auc").fit(X, y, sample_weight=frame["a"].abs().values),
        lambda: StructRanker().fit(X, y, qid=(frame["a"] > 0).values),
        lambda: model.score(X.values, y.values),
        lambda: metrics.score("f1", y.values, model.predict(X.values)),
        lambda: metrics.score("auc", y.values, frame["a"].values),
    ):
        with pytest.raises(ValueError, match="misaligned"):
            call()


@pytest.mark.parametrize("move", ["shuffle", "merge"])
def test_a_clusters_shuffles_are_refused_too(client, move):
    frame = moved_frame(move)
    with pytest.raises(ValueError, match="misaligned"):
        metrics.score("auc", frame["y"].values, frame["a"])


@pytest.mark.parametrize("move", ["sort", "merge"])
def test_rows_that_stay_together_raise_no_alarm(move):
    frame, (X, y) = moved_frame(move), rows()
    X, mixed = X[:, :2], np.random.default_rng(0).permutation(900)
    kept, table = frame.persist(), frame[["a", "b", "y"]].astype(float).values
    expected = StructSVC("auc").fit(X, y).score(X, y)
    for data in [
        (frame[["a", "b"]], frame["y"]),
        (kept[["a", "b"]].values, kept["y"].values),
        (table[:, :2], table[:, 2]),
        (lazy(X, 200)[mixed].rechunk(300), y[mixed]),
    ]:
        assert StructSVC("auc").fit(*data).score(*data) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "kind",
    [
        "StructSVC",
        "StructGAM",
        "StructScorecard",
        "ERMClassifier",
        "PlugInClassifier",
        "CalibratedRanker",
    ],
)
def test_every_estimator_keeps_a_sorted_frames_columns_together(kind):
    frame, (X, y) = moved_frame("sort"), rows()
    X, lazy_rows = pd.DataFrame(X[:, :2], columns=["a", "b"]), (frame[["a", "b"]], frame["y"])
    model = getattr(sp, kind)().fit(*lazy_rows)
    assert metrics.score("auc", y, model.decision_function(X)) > 0.9
    assert model.score(*lazy_rows) == pytest.approx(model.score(X, y))
    with pytest.raises(ValueError, match="misaligned"):
        model.fit(*(column.values for column in lazy_rows))


def test_dask_is_not_imported_for_arrays():
    code = (
        "import sys, structperf; X, y = [[0.], [1.], [2.], [3.]], [0, 0, 1, 1];"
        "structperf.StructSVC().fit(X, y).score(X, y); sys.exit('dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name, surrogate", [("f1", "auto"), ("partial_auc", "hinge")])
def test_a_cluster_reaches_the_same_objective(client, name, surrogate):
    X, y = rows()
    options = {"surrogate": surrogate, "C": 0.1}
    spread = StructSVC(name, **options).fit(lazy(X), lazy(y, 400))
    assert_same_fit(spread, StructSVC(name, **options).fit(X, y))
    assert spread.predict(lazy(X)).compute().tolist() == spread.predict(X).tolist()


def test_a_cluster_ranks_sparse_rows_and_reports_faults(client):
    X, y, qid = queries()
    options = {"surrogate": "hinge", "C": 0.01}
    spread = StructRanker(**options).fit(lazy(X, 200).map_blocks(sparse.csr_matrix), y, qid)
    assert_same_fit(spread, StructRanker(**options).fit(X, y, qid))
    with pytest.raises(ValueError, match="infinity"):
        StructRanker().fit(lazy(X + np.inf, 200), y, qid)


@pytest.fixture
def folder(tmp_path):
    X, y = rows()
    frame = pd.DataFrame(X * [1, 10, 100, 1], columns=list("abcd"))
    frame.loc[::50, "b"] = np.nan
    frame["shop"] = np.repeat(["north", "North", "south", "east"], 225)
    frame["id"] = [f"row-{i}" for i in range(900)]
    frame["label"] = np.where(y, "fraud", "ok")
    frame.to_parquet(tmp_path / "whole.parquet")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for number, part in [(1, frame[:300]), (2, frame[:0]), (9, frame[300:500]), (10, frame[500:])]:
        part.to_parquet(tmp_path / "parts" / f"part.{number}.parquet", index=False)
    return tmp_path


@pytest.mark.parametrize("method", ["structural", "additive"])
def test_a_folder_trains_as_one_file_does(cluster, folder, capsys, method):
    outputs = []
    for name, extra in [
        ("whole.parquet", []),
        ("parts", []),
        ("parts", ["--scheduler", cluster.scheduler_address]),
    ]:
        data, path = str(folder / name), str(folder / "model.json")
        assert main(["fit", data, path, "--loss", "f1", "--method", method, *extra]) == 0
        remarks = sorted(capsys.readouterr().err.splitlines())
        assert main(["predict", data, path, "--json"]) == 0
        scores = json.loads(capsys.readouterr().out)["score"]
        outputs.append((load(path).preprocessing.feature_names, remarks, scores))
    for preprocessing, remarks, scores in outputs[1:]:
        assert (preprocessing, remarks) == outputs[0][:2]
        np.testing.assert_allclose(scores, outputs[0][2], atol=0.05)
    assert main(["evaluate", data, path, "--resamples", "10"]) == 0


def test_workers_read_queries_and_many_categories(cluster, tmp_path):
    X, y, qid = queries()
    frame = pd.DataFrame({"a": X[:, 0], "site": np.arange(600) % 250, "q": qid, "grade": y})
    (tmp_path / "parts").mkdir()
    for number in range(2):
        frame[number::2].to_parquet(tmp_path / "parts" / f"{number}.parquet", index=False)
    options = [
        "--loss",
        "ndcg",
        "--qid",
        "q",
        "--categorical",
        "site",
        "--surrogate",
        "hinge",
        "-C",
        "0.001",
    ]
    fits = []
    for extra in ([], ["--scheduler", cluster.scheduler_address]):
        path = str(tmp_path / "model.json")
        assert main(["fit", str(tmp_path / "parts"), path, *options, *extra]) == 0
        fits.append(load(path).estimator)
    assert_same_fit(*fits)


def test_a_filtered_parquet_frame_with_nullable_columns(folder):
    frame = dd.read_parquet(sorted(map(str, (folder / "parts").glob("part*"))))
    frame = frame[frame["c"] > -50]
    frame = frame.assign(a=frame["a"].astype("Float64"), high=frame["d"] > 0)
    X, y = frame[["a", "d", "high"]], frame["label"].astype("category")
    model = StructSVC(pos_label="fraud").fit(X, y)
    assert_same_fit(model, StructSVC(pos_label="fraud").fit(X.compute(), y.compute()))
    scored = frame.assign(predicted=model.predict(X)).compute()
    assert scored["predicted"].tolist() == model.predict(X.compute()).tolist()
    value = metrics.score("f1", y, model.predict(X), pos_label="fraud")
    assert value == model.score(X, y)


def test_faults_of_a_folder_or_scheduler_are_one_line(folder, capsys, monkeypatch):
    def error(*extra, data="parts"):
        arguments = [str(folder / data), str(folder / "m.json"), "--loss", "f1", *extra]
        assert main(["fit", *arguments]) == 1
        return capsys.readouterr().err.splitlines()[-1]

    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))  # held but not listening, so no one else can have the port
        scheduler = ["--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}"]
        assert "cannot reach the Dask scheduler" in error(*scheduler)
        assert "--method structural" in error(*scheduler, "--method", "plug-in")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "dask extra" in error(*scheduler)
    (folder / "none").mkdir()
    assert "no Parquet files" in error(data="none")
    pd.DataFrame({"a": [1.0], "label": ["ok"]}).to_parquet(folder / "parts" / "part.11.parquet")
    assert "part.11.parquet" in error()


def test_a_killed_worker_changes_nothing(client):
    X, y = rows()
    killed = []

    def killing(search):
        cut = search.cut

        def cut_or_kill(w, sample=None):
            if search.n_calls == 4:
                held = client.who_has(search.problem.blocks.items)
                address = next(iter(held.values()))[0]
                killed.append(client.run(os.getpid, workers=[address])[address])
                psutil.Process(killed[0]).kill()
            return cut(w, sample)

        search.cut = cut_or_kill
        one_slack(search)

    options = {"loss": "auc", "surrogate": "hinge", "C": 0.01}
    calm = StructSVC(**options).fit(lazy(X, 225), y)
    shaken = StructSVC(solver=killing, **options).fit(lazy(X, 225), y)
    assert killed[0] not in client.run(os.getpid).values()
    assert shaken.n_iter_ == calm.n_iter_
    np.testing.assert_array_equal(shaken.coef_, calm.coef_)
