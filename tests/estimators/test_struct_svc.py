"""StructSVC and StructSVCCV as scikit-learn estimators: formats, labels and bad input."""

import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from structperf import StructRanker, StructSVC, StructSVCCV, get_loss, metrics

SURROGATES = ["auto", "hinge", "ramp", "smooth"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.25
    X = rng.standard_normal((300, 6)) * (rng.random((300, 6)) < 0.7)
    X[y, :2] += 1.8
    return X, y


@parametrize_with_checks(
    [
        StructSVC(),
        StructSVC(surrogate="hinge"),
        StructSVC("auc"),
        StructSVC("partial_auc"),
        StructSVCCV(Cs=[0.1, 1], cv=2),
        StructRanker(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def with_long_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def read_only(X):
    X.flags.writeable = False
    return X


FORMATS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read_only": lambda X: read_only(X.copy()),
    "float32": lambda X: X.astype(np.float32),
    "float32_fortran": lambda X: np.asfortranarray(X, dtype=np.float32),
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "csr_long": lambda X: with_long_indices(sparse.csr_array(X)),
    "csc_long_float32": lambda X: with_long_indices(sparse.csc_matrix(X, dtype=np.float32)),
}


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_model(data, form, surrogate):
    X, y = data
    plain = StructSVC(surrogate=surrogate).fit(X, y)
    model = StructSVC(surrogate=surrogate).fit(FORMATS[form](X), y)
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-3)
    assert np.mean(model.predict(FORMATS[form](X)) == plain.predict(X)) > 0.99


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
@pytest.mark.parametrize(
    "form", ["fortran", "float32", "float32_fortran", "csr", "csc_long_float32"]
)
def test_x_is_not_copied(form, surrogate):
    rng = np.random.default_rng(0)
    X = FORMATS[form](rng.standard_normal((30_000, 300), dtype=np.float32).astype(np.float64))
    y = rng.random(X.shape[0]) < 0.2
    model = StructSVC(surrogate=surrogate, max_iter=5)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 3


def test_threads_do_not_change_a_sparse_fit():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 60), density=0.4, format="csr", rng=rng)
    y = X @ rng.standard_normal(60) + rng.standard_normal(20_000) > 0
    one, three = (StructSVC("auc", n_jobs=n).fit(X, y).coef_ for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("loss", ["f1", "average_precision"])
@pytest.mark.parametrize("names", [("ok", "fraud"), (7, 3), (False, True), (0.5, 1.5)])
def test_any_two_labels(data, names, loss):
    X, y = data
    labels = np.array(names)[y.astype(int)]
    plain = StructSVC(loss).fit(X, y)
    model = StructSVC(loss, pos_label=names[1]).fit(X, labels)
    np.testing.assert_array_equal(model.predict(X) == names[1], plain.predict(X))
    np.testing.assert_array_equal(
        model.predict(X), model.classes_[(model.decision_function(X) > 0).astype(int)]
    )
    assert model.score(X, labels) == plain.score(X, y)
    np.testing.assert_array_equal(model.select(X, 10), plain.select(X, 10))


def test_score_is_the_measure_and_select_returns_exactly_k(data):
    X, y = data
    model = StructSVC(get_loss("precision_at_k", k=20)).fit(X, y)
    chosen = model.select(X, 20)
    assert set(chosen) == set(np.flatnonzero(model.predict(X)))
    assert model.score(X, y) == y[chosen].mean()
    assert model.select(np.zeros((25, 6)), 0.28).tolist() == list(range(7))
    with pytest.raises(ValueError, match="more than"):
        model.select(X[:5], 6)
    error = StructSVC("error").fit(X, y)
    assert error.score(X, y) == pytest.approx(np.mean(error.predict(X) == y))


def test_meta_estimators_and_pickle(data):
    X, y = data
    search = GridSearchCV(
        make_pipeline(StandardScaler(), StructSVC()),
        {"structsvc__loss": ["g_mean", get_loss("f_beta", beta=2)], "structsvc__C": [0.1, 1]},
        scoring=metrics.make_scorer("f1"),
        cv=2,
    ).fit(X, y)
    assert search.best_score_ > 0.7
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.decision_function(X), search.decision_function(X))
    assert OneVsRestClassifier(StructSVC()).fit(*load_iris(return_X_y=True)).score(
        *load_iris(return_X_y=True)
    ) > 0.8  # fmt: skip


def spoil(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


@pytest.mark.parametrize("estimator", [StructSVC, StructSVCCV])
@pytest.mark.parametrize(
    "change, message",
    [
        (lambda X, y: (spoil(X, np.nan), y), "NaN"),
        (lambda X, y: (sparse.csr_array(spoil(X, np.inf)), y), "infinity"),
        (lambda X, y: (X, np.ones(y.size)), "one class"),
        (lambda X, y: (X, np.arange(y.size) % 3), "3 classes"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X * 1e200, y), "scale"),
    ],
)
def test_bad_data_names_the_cause(data, estimator, change, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(*change(*data))


@pytest.mark.parametrize(
    "params, message",
    [
        ({"C": 0}, "C must"),
        ({"C": -1.0}, "C must"),
        ({"C": np.nan}, "C must"),
        ({"tol": 0}, "tol must"),
        ({"max_iter": 0}, "max_iter must"),
        ({"max_time": -1}, "max_time must"),
        ({"loss": "F1"}, "did you mean f1"),
        ({"loss": "log_loss"}, "scored only"),
        ({"loss": get_loss("precision_at_k", k=301)}, "k=301"),
        ({"solver": "oneslack"}, "did you mean one_slack"),
        ({"surrogate": "soft"}, "surrogate must"),
        ({"pos_label": "x"}, "pos_label"),
    ],
)
def test_bad_parameters_name_the_cause(data, params, message):
    with pytest.raises(ValueError, match=message):
        StructSVC(**params).fit(*data)


def test_a_malformed_sparse_matrix_is_refused(data):
    X = sparse.csr_array(data[0])
    X.indices[5] = 10**6
    with pytest.raises(ValueError, match="malformed"):
        StructSVC().fit(X, data[1])


AWKWARD = {
    "huge": lambda X: X * 1e8,
    "tiny": lambda X: X * 1e-8,
    "one_huge_column": lambda X: X * [1e8, 1, 1, 1, 1, 1e-8],
    "constant_columns": lambda X: np.column_stack([X, np.zeros(len(X)), np.full(len(X), 7.0)]),
    "all_constant": np.ones_like,
    "duplicates": lambda X: X[np.arange(len(X)) % 3],
}


@pytest.mark.parametrize("loss", ["f1", "partial_auc"])
@pytest.mark.parametrize(
    "surrogate, solver",
    [*((s, "one_slack") for s in SURROGATES), ("hinge", "cutting_plane"), ("hinge", "pegasos")],
)
@pytest.mark.parametrize("form", AWKWARD)
def test_awkward_features_give_a_finite_model(data, form, surrogate, solver, loss):
    X, y = AWKWARD[form](data[0][:100]), data[1][:100]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = StructSVC(loss, surrogate=surrogate, solver=solver, max_iter=150).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all() and np.isfinite(model.objective_)
    assert all("scale" in str(warning.message) for warning in caught)
    assert caught or form != "tiny" or surrogate == "hinge"
    if surrogate == "auto" and form not in ("all_constant", "duplicates"):
        assert model.score(X, y) > 0.6


def test_cross_validation_scores_the_measure_and_refits(data):
    X, y = data
    model = StructSVCCV("auc", Cs=[1, 1e-3], cv=3, surrogate=["hinge", "smooth"], n_jobs=2)
    model.fit(X, y)
    for surrogate, scores in model.scores_.items():
        for C, column in zip(model.Cs_, scores.T, strict=True):
            single = StructSVC("auc", C=C, surrogate=surrogate)
            expected = cross_val_score(single, X, y, cv=StratifiedKFold(3))
            assert column == pytest.approx(expected, abs=0.01)
    means = {(s, C): m for s in model.scores_ for C, m in zip(model.Cs_, model.scores_[s].mean(0))}  # noqa: B905
    assert means[model.surrogate_, model.C_] == max(means.values())
    refit = StructSVC("auc", C=model.C_, surrogate=model.surrogate_).fit(X, y)
    np.testing.assert_array_equal(model.coef_, refit.coef_)


def test_cross_validation_with_groups_lower_is_better_and_few_positives(data):
    X, y = data
    model = StructSVCCV("error", Cs=2, cv=GroupKFold(3)).fit(X, y, groups=np.arange(300) % 7)
    assert model.scores_["auto"].shape == (3, 2) and model.scores_["auto"].min() > 0.8
    assert StructSVCCV(Cs=2).fit(X, np.arange(300) < 3).scores_["auto"].shape == (3, 2)


def test_cvxopt_is_imported_only_by_its_solver():
    program = (
        "import sys, numpy, structperf\n"
        "structperf.StructSVC(surrogate='hinge').fit(numpy.eye(4), [0, 1, 0, 1])\n"
        "assert 'cvxopt' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_default_c_rises_only_for_many_classes_on_short_wide_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 2000)), np.arange(90) % 3
    short = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert StructSVC("f1_macro").fit(short, y).C_ == 10
    assert StructSVC("f1_macro").fit(X, y).C_ == StructSVC("f1").fit(short, y == 0).C_ == 1
