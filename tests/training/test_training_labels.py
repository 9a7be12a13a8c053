"""StructSVC and StructSVCCV on an indicator of L labels."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import cross_val_predict

from structperf import StructGAM, StructSVC, StructSVCCV, get_loss
from structperf.losses.joint import of_table
from structperf.losses.smooth.log_loss import SigmoidLoss
from structperf.losses.target import Target
from structperf.model.terms import Linear
from structperf.training import shared_labels

SOLVERS = [("one_slack", 1e-3), ("cutting_plane", 1e-3), ("pegasos", 2e-2)]


def labels(n, n_labels=4, d=5, seed=0, rarest=2.2):
    """Return rows whose labels follow two topics, from common labels to rare ones."""
    topics = np.linalg.qr(np.random.default_rng(0).standard_normal((d, 2)))[0]
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    drive = (X @ topics)[:, np.arange(n_labels) % 2] + 0.5 * rng.standard_normal((n, n_labels))
    return X, (drive > np.linspace(0.3, rarest, n_labels)).astype(int)


@pytest.mark.parametrize("name", ["f1_micro", "hamming"])
@pytest.mark.parametrize("seed", range(5))
def test_the_micro_oracle_attains_the_exhaustive_maximum(name, seed):
    rng = np.random.default_rng(seed)
    Y = rng.permutation(9).reshape(3, 3) < 4
    scores, unit = rng.integers(-3, 4, (3, 3)) / 2, 1 / 4 if name == "f1_micro" else 1 / 9

    def violation(output):
        wrong = np.sum(output != Y)
        delta = wrong / (Y.sum() + output.sum()) if name == "f1_micro" else wrong / 9
        return delta + unit * np.sum((output - Y) * scores)

    best = max(
        violation(np.reshape(cells, (3, 3))) for cells in itertools.product([0, 1], repeat=9)
    )
    held = sparse.csr_array(Y)

    delta, g = of_table(get_loss(name), Target(held)).most_violated(held, scores)

    assert delta + np.sum(g * scores) == pytest.approx(best)


def enumerated_optimum(X, Y, C):
    """Minimise the F1 hinge of all of Y's cells, with a constraint for every output."""
    X = np.column_stack([X, np.ones(len(X))])
    outputs = np.reshape(list(itertools.product([0, 1], repeat=Y.size)), (-1, *Y.shape))
    deltas = (outputs != Y).sum(axis=(1, 2)) / (Y.sum() + outputs.sum(axis=(1, 2)))
    slopes = np.einsum("onl,nd->old", outputs - Y, X).reshape(len(outputs), -1) / Y.sum()
    limits = optimize.LinearConstraint(np.column_stack([-slopes, np.ones(deltas.size)]), deltas)
    return optimize.minimize(
        lambda v: v[:-1] @ v[:-1] / 2 + C * Y.size * v[-1],
        np.append(np.zeros(slopes.shape[1]), 1),
        constraints=limits,
        options={"ftol": 1e-10},
    ).fun


@pytest.mark.parametrize(("solver", "excess"), SOLVERS)
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_the_hinge_reaches_the_optimum_over_all_outputs(average, solver, excess):
    X = np.array([[2.0, 0.5], [1.0, -1.0], [-1.5, 1.0], [0.5, -0.5]])
    Y = np.array([[1, 0], [0, 1], [0, 0], [1, 1]])
    parts = [Y] if average == "micro" else [Y[:, :1], Y[:, 1:]]
    model = StructSVC(f"f1_{average}", surrogate="hinge", solver=solver, random_state=0).fit(X, Y)
    best = sum(enumerated_optimum(X, part, 1.0) for part in parts)
    assert model.objective_ == pytest.approx(best, rel=excess)
    assert model.history_[-1]["objective"] == pytest.approx(model.objective_)


def test_the_log_loss_agrees_with_its_definition_and_with_differences():
    rng = np.random.default_rng(0)
    Y, weight, scores = rng.random((6, 3)) < 0.4, rng.random(6), rng.standard_normal((6, 3))
    scores[0] = 800, -800, 800
    true_weight = np.array([1.0, 2, 3])

    def value(flat):
        signed = np.where(Y, -1, 1) * flat.reshape(6, 3)
        return weight @ (np.where(Y, true_weight, 1) * np.logaddexp(0, signed)).sum(axis=1)

    found, gradient = SigmoidLoss(Target(sparse.csr_array(Y), weight), true_weight)(scores.copy())

    assert found == pytest.approx(value(scores))
    slopes = optimize.approx_fprime(scores.ravel(), value, 1e-5)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-4)


def test_rare_labels_do_better_than_each_with_its_own_threshold():
    (X, Y), (X_new, Y_new) = labels(400, 12, 60), labels(5000, 12, 60, seed=1)
    alone = []
    for y in Y.T:
        held_out = cross_val_predict(LogisticRegression(), X, y, cv=3, method="decision_function")
        precision, recall, thresholds = precision_recall_curve(y, held_out)
        threshold = thresholds[np.argmax(precision * recall / (precision + recall + 1e-12))]
        alone.append(LogisticRegression().fit(X, y).decision_function(X_new) >= threshold)
    rival = f1_score(Y_new, np.transpose(alone), average="macro")
    assert StructSVC("f1_macro").fit(X, Y).score(X_new, Y_new) > rival + 0.05


def test_a_label_with_ample_rows_gets_its_binary_model():
    X, Y = labels(1500)
    model, first = StructSVC("f1_macro").fit(X, Y), StructSVC("f1").fit(X, Y[:, 0])
    np.testing.assert_allclose(model.coef_[:1], first.coef_)


@pytest.mark.parametrize("surrogate", ["auto", "smooth"])
@pytest.mark.parametrize(
    "name", ["f1_micro", "f1_weighted", "f1_samples", "jaccard_macro", "hamming", "recall_at_k"]
)
def test_each_measure_is_about_as_good_as_the_true_model(name, surrogate):
    (X, Y), (X_new, Y_new) = labels(500), labels(3000, seed=1)
    loss = get_loss(name, k=2) if name == "recall_at_k" else name
    model = StructSVC(loss, surrogate=surrogate).fit(X, Y)
    score = model.score(X_new, Y_new)
    fits = [LogisticRegression().fit(X_new, y) for y in Y_new.T]
    model.model_ = replace(
        model.model_,
        terms=(Linear(np.arange(X.shape[1]), np.concatenate([fit.coef_ for fit in fits])),),
        intercept=np.concatenate([fit.intercept_ for fit in fits]),
    )
    assert score > model.score(X_new, Y_new) - 0.03


@pytest.mark.parametrize("name", ["f1_macro", "f1_micro"])
def test_the_ramp_is_no_worse_than_its_start(name):
    X, Y = labels(150)
    ramp, start = (StructSVC(name, surrogate=s).fit(X, Y) for s in ("ramp", "logistic"))
    assert ramp.surrogate_ == "ramp"
    assert ramp.score(X, Y) >= start.score(X, Y)
    assert not np.allclose(ramp.coef_, start.coef_)


@pytest.mark.parametrize("surrogate", ["auto", "hinge"])
def test_formats_threads_order_and_weights_do_not_change_the_model(surrogate):
    X, Y = labels(150, 10, rarest=1.0)
    counts = np.random.default_rng(0).integers(0, 3, 150)
    model = StructSVC("f1_macro", C=0.1, surrogate=surrogate, tol=1e-6)
    repeated = model.fit(X.repeat(counts, axis=0)[::-1], Y.repeat(counts, axis=0)[::-1])
    expected = repeated.decision_function(X)

    model.set_params(n_jobs=2).fit(sparse.csr_array(X), sparse.csr_matrix(Y), counts)

    np.testing.assert_allclose(model.decision_function(X), expected, atol=0.01)
    assert sparse.issparse(model.predict(X))


@pytest.mark.parametrize("surrogate", ["auto", "smooth", "hinge"])
@pytest.mark.parametrize("name", ["f1_macro", "hamming"])
def test_constant_labels_are_predicted_as_they_are(name, surrogate):
    X, Y = labels(200, 2, rarest=0.5)
    Y = np.column_stack([np.zeros(200), Y, np.ones(200)])
    predicted = StructSVC(name, surrogate=surrogate).fit(X, Y).predict(X)
    np.testing.assert_array_equal(predicted[:, [0, 3]], Y[:, [0, 3]])
    assert (predicted == Y).mean() > 0.9


def test_labels_that_never_vary_are_refused():
    with pytest.raises(ValueError, match="same in all rows"):
        StructSVC("f1_macro").fit(np.eye(3), [[0, 1]] * 3)


def test_keeping_only_the_highest_held_out_scores_gives_as_good_a_model(monkeypatch):
    (X, Y), (X_new, Y_new) = labels(600, 12, 30, rarest=2.6), labels(3000, 12, 30, 1, rarest=2.6)
    whole = StructSVC("f1_macro").fit(X, Y)
    monkeypatch.setattr(shared_labels, "_MAX_CELLS", 64)
    model = StructSVC("f1_macro").fit(X, sparse.csr_array(Y))
    assert model.score(X_new, Y_new) == pytest.approx(whole.score(X_new, Y_new), abs=0.02)


@pytest.mark.parametrize("name", ["f1_macro", "f1_micro"])
@pytest.mark.parametrize("surrogate", ["auto", "smooth"])
def test_penalties_hold_for_every_label(name, surrogate):
    X, Y = labels(300)

    def coef(**options):
        return StructSVC(name, surrogate=surrogate, **options).fit(X, Y).coef_

    assert np.count_nonzero(coef(max_features=2).any(axis=0)) == 2
    assert coef().min() < 0 == coef(monotonic_cst=[1] * 5).min()
    assert 0 < np.count_nonzero(coef(l1_ratio=1.0, C=0.05)) < 15
    assert not StructSVC(name, fit_intercept=False).fit(X, Y).intercept_.any()


def test_cross_validation_prefers_the_better_penalty_and_a_warm_start_stays():
    X, Y = labels(300)
    X[:, :3] *= 0.02
    assert StructSVCCV("f1_macro", Cs=[1e-2, 1e3], cv=2).fit(X, sparse.csr_array(Y)).C_ == 1e3
    model = StructSVC("f1_macro", warm_start=True).fit(X, Y)
    before = model.predict(X)
    assert (model.fit(X, Y).predict(X) == before).mean() > 0.97


def test_cross_validation_leaves_out_a_fold_in_which_no_label_varies():
    X, Y = labels(30)[0], np.zeros((30, 2))
    Y[0, 0] = 1
    assert StructSVCCV("f1_macro", Cs=[1], cv=3).fit(X, Y).scores_["auto"].shape == (2, 1)


def test_running_out_of_time_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        StructSVC("f1_macro", max_time=1e-9).fit(*labels(100))


def test_an_additive_model_takes_labels():
    X = np.random.default_rng(0).uniform(-3, 3, (900, 2))
    Y = np.abs(X) > [1.5, 2.5]
    assert StructGAM("f1_macro").fit(X[:600], Y[:600]).score(X[600:], Y[600:]) > 0.93
