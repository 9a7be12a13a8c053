"""The additive model's kernels, bins and products, each against its definition."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from structperf import StructGAM
from structperf.additive.bases import Basis, shape_basis
from structperf.additive.bins import RowWeights, bin_column, bin_numbers
from structperf.additive.design import Design
from structperf.additive.likelihood import Likelihood
from structperf.additive.lookups import PAIR_SIDE
from structperf.additive.merging import _segments
from structperf.additive.options import Options
from structperf.additive.rows import BinnedRows
from structperf.losses.target import Target
from structperf.model.expressions import Batch
from structperf.model.schema import Schema


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    kind = rng.choice(list("pqr"), n)
    y = rng.logistic(size=n) < a * b + a + (kind == "p")
    return pd.DataFrame({"a": a, "b": np.where(b > 1.5, np.nan, b), "kind": kind}), y


def design_of(X, y, pairs, signs=(0, 0, 0)):
    return Design.of(Schema.infer(X).read(X), Target(y), Options(pairs, np.array(signs)))


def equal_weights(n):
    return RowWeights(*np.ones((3, n)))


@pytest.mark.parametrize("dtype, most", [(np.uint8, 256), (np.uint16, 3000)])
@pytest.mark.parametrize("n, n_threads", [(1, 1), (2, 1), (7, 1), (1001, 1), (70_003, 3)])
def test_the_passes_equal_numpy_s_indexing(n, n_threads, dtype, most):
    rng, sizes = np.random.default_rng(n), np.array([2, most, 40])
    codes = np.array([rng.integers(size, size=n) for size in sizes], dtype=dtype)
    coarse = rng.integers(PAIR_SIDE, size=(3, most)).astype(np.uint8)
    rows = BinnedRows(codes, coarse, sizes, n_threads)
    layout = rows.layout([(0,), (1, 2), (1,), (2,), (0, 1)])
    cells = [
        start + (codes[a].astype(int) if b < 0 else 0) + (b >= 0) * cell
        for a, b, start, _ in layout
        for cell in [PAIR_SIDE * coarse[a][codes[a]].astype(int) + coarse[b][codes[b]]]
    ]
    tables, values = rng.normal(size=layout[-1, 3]), rng.normal(size=n)
    assert rows.read(layout, tables) == pytest.approx(tables[cells].sum(axis=0))
    sums = sum(np.bincount(cell, values, tables.size) for cell in cells)
    assert rows.sums(layout, values) == pytest.approx(sums)


def test_a_column_that_is_mostly_zero_has_bins_for_the_rest():
    values = np.r_[np.zeros(9500), np.random.default_rng(0).lognormal(size=500)]
    bins = bin_numbers(0, 0, values, equal_weights(values.size))
    slots = bins.axis.locate(values)
    assert slots[:9500].max() < slots[9500:].min() and np.unique(slots).size > 100
    assert np.flatnonzero(bins.spikes).tolist() == [0]


@pytest.mark.parametrize("signs", [(0, 0, 0), (1, 0, 0), (1, -1, 0)])
def test_the_gradient_is_the_transpose_of_the_scores(signs):
    block = design_of(*table(300), [(0, 1), (0, 2)], signs).block
    X = np.transpose([block.scores(w) for w in np.eye(block.n_columns + 1)])
    g = np.random.default_rng(0).normal(size=300)
    assert block.gradient(g, block.n_columns + 1) == pytest.approx(g @ X)
    assert block.take(np.arange(5, 9)).scores(np.ones(X.shape[1])) == pytest.approx(X[5:9].sum(1))


@pytest.mark.parametrize("signs", [(0, 0, 0), (-1, 1, 0)])
def test_the_log_loss_model_is_the_optimum_on_the_expanded_matrix(signs):
    X, y = table(300)
    design = design_of(X, y, [(0, 1)], signs)
    d = design.block.n_columns
    expanded = np.transpose([design.block.scores(w) for w in np.eye(d + 1)])

    def objective(w):
        scores, ridged = expanded @ w, np.append(w[:d], 0)
        value = np.logaddexp(0, scores).sum() - y @ scores + ridged @ ridged / 2
        return value, (1 / (1 + np.exp(-scores)) - y) @ expanded + ridged

    bounded = np.zeros(d) if design.bounds is None else design.bounds
    bounds = [(0 if flag else None, None) for flag in [*bounded, 0]]
    best = minimize(objective, np.zeros(d + 1), jac=True, bounds=bounds, tol=1e-12)
    model = StructGAM(interactions=[(0, 1)], monotonic_cst=signs, surrogate="logistic").fit(X, y)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-4)
    assert np.std(model.decision_function(X) - expanded @ best.x) < 0.02


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_likelihood_s_derivatives_equal_differences(n_classes):
    rng = np.random.default_rng(0)
    y, weight = rng.integers(n_classes, size=9), rng.random(9)
    target = Target(y == 1, weight) if n_classes == 2 else Target(y, weight, n_classes=3)
    likelihood = Likelihood.of(target)
    scores, step = rng.normal(size=likelihood.targets.shape), 1e-4
    for k in range(len(scores)):
        residual, h = (part[k] for part in likelihood.derivatives(scores))
        for i in range(9):
            move = np.zeros_like(scores)
            move[k, i] = step
            down, here, up = (likelihood.loss(scores + sign * move) for sign in (-1, 0, 1))
            assert (down - up) / (2 * step) == pytest.approx(residual[i], abs=1e-6)
            assert (down - 2 * here + up) / step**2 == pytest.approx(h[i], abs=1e-5)


def test_the_newton_step_of_many_levels_equals_that_of_the_dense_hessian():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(100, size=900).astype(str)})
    basis = shape_basis(bin_column(0, Schema.infer(X, categorical=[0]).read(X), equal_weights(900)))
    dense = Basis(basis.bins, basis.functions.toarray(), basis.cells, basis.family, basis.bounded)
    size = basis.family.size
    given = rng.random(basis.cells.size), rng.normal(size=size), rng.random(size)
    for found, expected in zip(basis.newton(*given), dense.newton(*given), strict=True):
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_segments_attain_the_exhaustive_minimum(seed):
    rng, n, price = np.random.default_rng(seed), 7, 0.3
    h, values = rng.random((n, 2)) + 0.1, rng.normal(size=(n, 2))

    def cost(groups):
        parts = [groups == group for group in np.unique(groups)]
        means = [np.average(values[part], axis=0, weights=h[part]) for part in parts]
        errors = [np.sum(h[p] * (values[p] - m) ** 2) for p, m in zip(parts, means, strict=True)]
        return sum(errors) / 2 + price * len(parts)

    every = (np.cumsum([0, *cuts]) for cuts in itertools.product([0, 1], repeat=n - 1))
    assert cost(_segments(h, h * values, n, price)) == pytest.approx(min(map(cost, every)))


def test_a_pickled_binner_gives_other_rows_the_scores_of_the_stored_terms():
    (X, y), (new, new_y) = table(600), table(50, seed=1)
    design, columns = design_of(X, y, [(0, 1), (0, 2)]), Schema.infer(X).read(new, check=False)
    block = pickle.loads(pickle.dumps(design.binner()))(columns, Target(new_y))
    w = np.random.default_rng(0).normal(size=block.n_columns)
    terms, means = design.terms(w[None], list(X))
    stored = sum(term.scores(Batch(columns)) for term in terms) + means
    assert block.scores(w) == pytest.approx(stored[:, 0])
