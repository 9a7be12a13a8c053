"""The sample on which a descent over many rows begins."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from structperf import StructSVC, get_loss
from structperf.solvers.block import Block
from structperf.solvers.problem import MemoryProblem
from structperf.surrogates import sampling
from structperf.surrogates.logistic import log_loss_gradient, logistic_risk


def rows(n, d=12, seed=0):
    """Rare positives in two clumps, which a logistic model fits badly."""
    rng = np.random.default_rng(seed)
    y, X = rng.random(n) < 0.04, rng.standard_normal((n, d))
    X[y, :3] += np.where(rng.random((y.sum(), 1)) < 0.7, [1.5, 1, 0], [-3, 0, 1])
    return X, y


@pytest.mark.parametrize("weighted", [False, True])
def test_sums_over_the_sample_estimate_those_over_all_rows(weighted):
    X, y = rows(100_000)
    weight = np.random.default_rng(1).integers(0, 4, y.size) * 1.0 if weighted else None
    problem = MemoryProblem(Block(X, y, weight), get_loss("f1"), True)
    w = np.r_[1, 1, np.zeros(10), -4]

    chance = sampling.importance(log_loss_gradient(problem, problem.scores(w)))
    sample = sampling.weighted_sample(problem, *sampling.draw_rows(problem, chance))

    assert sample.rows.size < 0.11 * y.size
    assert (sample.problem.weight > 0).all()
    assert sample.problem.class_sizes == pytest.approx(problem.class_sizes)
    (value, slope), (estimate, its_slope) = (
        logistic_risk(part, 1.0)(w) for part in (problem, sample.problem)
    )
    assert estimate == pytest.approx(value, rel=0.02)
    assert np.abs(its_slope - slope).max() < 0.1 * np.abs(slope).max()


@pytest.mark.parametrize(
    "name, params",
    [("f1", {}), ("partial_auc", {}), ("average_precision", {}), ("precision_at_k", {"k": 2000})],
)
def test_the_fit_ends_where_one_on_all_rows_does_in_fewer_passes(name, params, monkeypatch):
    X, y = rows(200_000)
    sampled = StructSVC(get_loss(name, **params)).fit(X, y)
    monkeypatch.setattr(sampling, "_MIN_ROWS", np.inf)
    whole = StructSVC(get_loss(name, **params)).fit(X, y)

    assert sampled.n_iter_ < 0.7 * whole.n_iter_
    assert sampled.objective_ == pytest.approx(whole.objective_, rel=2e-3)
    assert sampled.score(X, y) == pytest.approx(whole.score(X, y), abs=3e-3)


def test_sparse_rows_in_any_order_give_the_same_model_and_limits_hold():
    X, y = rows(100_000)
    model = StructSVC("partial_auc", monotonic_cst=[0, -1] + [0] * 10)
    score = model.fit(X, y).score(X, y)
    assert model.coef_[0, 1] == 0
    order = np.argsort(y, kind="stable")
    assert model.fit(sparse.csr_array(X[order]), y[order]).score(X, y) == pytest.approx(
        score, abs=3e-3
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_dask_draws_the_same_sample(form):
    da = pytest.importorskip("dask.array")
    X, y = rows(100_000)
    lazy = StructSVC().fit(da.from_array(X, chunks=(30_000, -1)).map_blocks(form), y)
    local = StructSVC().fit(X, y)
    assert lazy.coef_ == pytest.approx(local.coef_, abs=0.02)
    assert lazy.n_iter_ == pytest.approx(local.n_iter_, abs=3)


def test_the_logistic_surrogate_still_uses_every_row():
    X, y = rows(200_000)
    ours = StructSVC("auc", surrogate="logistic").fit(X, y).coef_
    assert ours == pytest.approx(LogisticRegression(tol=1e-8).fit(X, y).coef_, abs=2e-3)
