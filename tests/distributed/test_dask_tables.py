"""Additive models and cards choose their terms on a sample, and never gather a Dask table."""

import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import structperf as sp
from structperf.constraints import AtLeast
from structperf.losses.target import Target
from structperf.surrogates import train

dd = pytest.importorskip("dask.dataframe")
da = pytest.importorskip("dask.array")
psutil = pytest.importorskip("psutil")
lazy_table = pytest.importorskip("structperf.distributed.lazy_table")

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(lazy_table, "_MIN_SAMPLE", 4000)
    monkeypatch.setattr(lazy_table, "_MAX_SAMPLE", 4000)


def loans(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.integers(20, 80, n), "debt": rng.normal(size=n)})
    frame["region"] = rng.choice(["north", "south", "west"], n)
    risk = ((frame.age - 50) / 25) ** 2 + 1.2 * frame.debt + (frame.region == "south") - 4
    frame.loc[rng.random(n) < 0.05, "debt"] = np.nan
    return frame, pd.Series(np.where(rng.logistic(size=n) < risk, "late", "fine"))


X, Y = loans(16_000)
NEW, TRUE = loans(20_000, 1)


def lazy(*columns):
    return [dd.from_pandas(column, npartitions=4) for column in columns]


@pytest.mark.parametrize("kind", [sp.StructGAM, sp.StructScorecard])
def test_the_measure_and_the_probabilities_are_those_of_a_fit_in_memory(kind):
    local, spread = kind("auc").fit(X, Y), kind("auc").fit(*lazy(X, Y))
    assert spread.score(NEW, TRUE) == pytest.approx(local.score(NEW, TRUE), abs=0.003)
    probabilities = spread.predict_proba(*lazy(X))
    assert isinstance(probabilities, da.Array)
    assert probabilities.compute()[:, 1].mean() == pytest.approx((Y == "late").mean(), rel=0.03)
    assert spread.model_.provenance.n_rows == len(X)


@pytest.mark.parametrize("kind", [sp.StructGAM, sp.StructScorecard])
def test_a_budget_in_rows_is_of_all_rows(kind):
    flags = kind("precision@800").fit(*lazy(X, Y)).predict(X)
    assert (flags == "late").sum() == pytest.approx(800, rel=0.15)


def test_a_cards_lines_count_all_rows():
    table = sp.StructScorecard("auc", max_conditions=4).fit(*lazy(X, Y)).table()
    assert set(table.groupby("column")["rows"].sum()) == {len(X)}


@pytest.mark.parametrize("kind", [sp.StructGAM, sp.StructScorecard])
def test_limits_weights_and_named_columns(kind):
    frame, weight = X.assign(who=np.arange(len(X)) // 2), np.where(Y == "late", 2, 1)
    local, spread = (
        kind("recall", constraints=[AtLeast("precision", 0.4)]).fit(*rows, weight, groups="who")
        for rows in ((frame, Y), lazy(frame, Y))
    )
    flagged = spread.predict(NEW) == "late"
    is_late = TRUE[flagged] == "late"
    assert np.average(is_late, weights=1 + is_late) > 0.38
    step = 0.07 if kind is sp.StructScorecard else 0.04  # a card's cut moves by whole points
    assert spread.score(NEW, TRUE) == pytest.approx(local.score(NEW, TRUE), abs=step)
    assert list(spread.feature_names_in_) == list(X)


@pytest.mark.parametrize("form", ["classes", "labels"])
def test_many_outputs_on_an_array(form):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(12_000, 3))
    odds = 2 * np.abs(numbers) + rng.logistic(size=numbers.shape) - [2, 3, 4]
    y = odds.argmax(axis=1) if form == "classes" else (odds > 0) * 1
    local, spread = (
        sp.StructGAM("f1_macro", interactions=0).fit(rows, y).score(numbers, y)
        for rows in (numbers, da.from_array(numbers, chunks=(5000, 3)))
    )
    assert spread == pytest.approx(local, abs=0.005)


def test_a_ranker_gets_whole_queries():
    qid, grades = pd.Series(np.arange(len(X)) % 800), (Y == "late") * 1
    local, spread = (
        sp.StructGAMRanker("average_precision", surrogate="smooth").fit(*rows).score(X, grades, qid)
        for rows in ((X, grades, qid), lazy(X, grades, qid))
    )
    assert spread == pytest.approx(local, abs=0.005)


def test_the_sample_takes_a_rare_class_whole_and_no_row_of_weight_0():
    y, weight = np.arange(10_000) < 300, (np.arange(10_000) % 10 > 0) * 1.0
    rows, inclusion = lazy_table.stratified_sample(Target(y, weight), 1000)
    assert weight[rows].all()
    assert np.bincount(y[rows]).tolist() == [730, 270]
    assert np.bincount(y[rows], 1 / inclusion) == pytest.approx([8730, 270])


def test_the_clients_memory_is_a_small_part_of_x(client):
    numbers = da.random.default_rng(0).standard_normal((100_000, 3), chunks=(25_000, 3))
    wide = da.hstack([numbers, da.zeros((100_000, 97), chunks=(25_000, 97))])
    tracemalloc.start()
    sp.StructGAM(interactions=0).fit(wide, numbers[:, 0] + numbers[:, 1] > 2 + numbers[:, 2] ** 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes / 2


def test_a_killed_worker_changes_nothing(client):
    killed = []

    def killing(problem, settings, previous):
        problem.scores(previous.w)
        address = next(iter(client.who_has(problem.blocks.items).values()))[0]
        killed.append(client.run(os.getpid, workers=[address])[address])
        psutil.Process(killed[0]).kill()
        return train(problem, "logistic", settings, previous)

    calm, shaken = (sp.StructGAM(surrogate=s).fit(*lazy(X, Y)) for s in ("logistic", killing))
    assert killed[0] not in client.run(os.getpid).values()
    assert np.array_equal(shaken.decision_function(NEW), calm.decision_function(NEW))
