"""Huge cells, weights at the ends of the range and long graded lists: an answer or a refusal."""

import numpy as np
import pytest
from scipy import sparse

from structperf import PlugInClassifier, StructRanker, StructSVC, get_loss, metrics


def rows(seed, n=500):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.1
    return rng.standard_normal((n, 6)) + y[:, None], y


def streamer(surrogate="auto"):
    return StructSVC(solver="pegasos", surrogate=surrogate, random_state=0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [-1e12, np.finfo(float).max])
@pytest.mark.parametrize("n_before", [0, 2])
def test_a_chunk_with_a_huge_cell_is_refused_and_changes_nothing(form, size, n_before):
    X, y = rows(9)
    X[7, 0] = size
    model, clean = streamer("hinge"), streamer("hinge")
    for seed in range(3):
        if seed == n_before:
            with pytest.raises(ValueError, match="row 7 of the chunk"):
                model.partial_fit(form(X), y)
        for each in (model, clean):
            each.partial_fit(*rows(seed))
    np.testing.assert_array_equal(model.coef_, clean.coef_)


@pytest.mark.parametrize("surrogate", ["auto", "hinge", "ramp"])
def test_a_stream_outlasts_the_largest_cell_that_it_accepts(surrogate):
    model, clean = streamer(surrogate), streamer(surrogate)
    for seed in range(10):
        X, y = rows(seed)
        clean.partial_fit(X, y)
        X[y.argmax(), 0] *= 1 if seed != 4 else -1e6 / X[y.argmax(), 0]
        model.partial_fit(X, y)
    assert model.score(*rows(99, 5000)) > clean.score(*rows(99, 5000)) - 0.08


WEIGHTED = {
    "oracle": lambda X, y, w: get_loss("f1").most_violated(y, X[:, 0], sample_weight=w)[0],
    "score": lambda X, y, w: metrics.score("auc", y, X[:, 0], sample_weight=w),
    "fit": lambda X, y, w: StructSVC().fit(X, y, w).score(X, y),
    "stream": lambda X, y, w: streamer().partial_fit(X, y, sample_weight=w).score(X, y),
    "plug-in": lambda X, y, w: PlugInClassifier().fit(X, y, sample_weight=w).score(X, y),
}


@pytest.mark.parametrize("use", WEIGHTED)
def test_weights_past_the_range_are_refused_and_a_subnormal_one_counts_as_zero(use):
    X, y = rows(0)
    for size in (5e-324, 1e308):
        with pytest.raises(ValueError, match="rescale the weights"):
            WEIGHTED[use](X, y, np.full(y.size, size))
    weight = 1.0 * (np.arange(y.size) % 9 > 0)
    assert WEIGHTED[use](X, y, weight + 5e-324) == pytest.approx(WEIGHTED[use](X, y, weight))


def test_a_list_of_31_grades_is_refused_past_2000_rows():
    X = rows(0, 2001)[0]
    with pytest.raises(ValueError, match=r"2001 rows with 31 different grades.*2000 rows"):
        StructRanker().fit(X, np.arange(2001) % 31, np.zeros(2001))
