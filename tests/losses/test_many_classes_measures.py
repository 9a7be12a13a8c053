"""The measures of K classes and of L labels, against scikit-learn and their definitions."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from structperf import ConfusionLoss, available_measures, get_measure, metrics
from structperf.losses import MatrixLoss
from structperf.losses.matrix import confusion_matrix
from structperf.losses.tasks import for_task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")


def averaged(function, average):
    return partial(function, average=average, zero_division=0)


def of_recalls(combine):
    def measure(y, predicted, sample_weight):
        options = {"labels": np.unique(y), "average": None, "sample_weight": sample_weight}
        return combine(sk.recall_score(y, predicted, **options))

    return measure


OF_BOTH = {
    "f1_macro": averaged(sk.f1_score, "macro"),
    "f1_micro": averaged(sk.f1_score, "micro"),
    "f1_weighted": averaged(sk.f1_score, "weighted"),
    "jaccard_macro": averaged(sk.jaccard_score, "macro"),
    "hamming": sk.hamming_loss,
    "precision_macro": averaged(sk.precision_score, "macro"),
    "recall_weighted": averaged(sk.recall_score, "weighted"),
    "jaccard_micro": averaged(sk.jaccard_score, "micro"),
    "f2_macro": partial(averaged(sk.fbeta_score, "macro"), beta=2),
}
OF_CLASSES = OF_BOTH | {
    "balanced_accuracy": sk.balanced_accuracy_score,
    "matthews_corrcoef": sk.matthews_corrcoef,
    "quadratic_kappa": partial(sk.cohen_kappa_score, weights="quadratic"),
    "g_mean_macro": of_recalls(stats.gmean),
    "worst_recall": of_recalls(np.min),
}
OF_LABELS = OF_BOTH | {
    "f1_samples": averaged(sk.f1_score, "samples"),
    "recall_samples": averaged(sk.recall_score, "samples"),
}


@pytest.mark.parametrize("name", OF_CLASSES)
def test_classes_agree_with_scikit_learn(name):
    rng = np.random.default_rng(0)
    names = np.array(["b", "d", "a", "e", "c"]), np.array([3, 4, 9, -2, 6])
    # The sizes leave a class out of the truth, out of the prediction, or out of neither.
    for (n_true, n_predicted), classes in itertools.product(
        [(2, 2), (4, 4), (3, 5), (5, 2)], names
    ):
        y = np.append(np.arange(n_true), rng.integers(n_true, size=25))
        predicted = (
            np.where(rng.random(y.size) < 0.6, y, rng.integers(5, size=y.size)) % n_predicted
        )
        for weight in None, rng.random(y.size):
            expected = OF_CLASSES[name](classes[y], classes[predicted], sample_weight=weight)
            found = metrics.score(name, classes[y], classes[predicted], sample_weight=weight)
            assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", OF_LABELS)
def test_labels_agree_with_scikit_learn(name):
    rng = np.random.default_rng(1)
    y, predicted = rng.random((2, 30, 6)) < 0.3
    y[:, :2], predicted[:, 1:3], y[:4], predicted[2:6] = 0, 0, 0, 0
    forms = np.asarray, sparse.csr_matrix, sparse.coo_array, pd.DataFrame, np.ndarray.tolist
    for weight in None, rng.integers(3, size=30) / 2:
        expected = OF_LABELS[name](y, predicted, sample_weight=weight)
        for first, second in itertools.product(forms, forms[:2]):
            found = metrics.score(name, first(y * 1), second(predicted), sample_weight=weight)
            assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", available_measures(task="classes"))
def test_the_matrix_forms_agree_with_the_score(name):
    measure, rng = get_measure(name), np.random.default_rng(2)
    y, predicted = rng.integers(4, size=(2, 6, 40))
    matrices = np.array(
        [confusion_matrix(*pair, None, 5) for pair in zip(y, predicted, strict=True)]
    )
    values = [metrics.score(name, *pair) for pair in zip(y, predicted, strict=True)]
    # The fifth class is absent from both sides, and is left out.
    assert measure.from_matrix(matrices.reshape(2, 3, 5, 5)).ravel() == pytest.approx(values)
    costs = measure.costs(5, matrices[0].sum(axis=1))
    if costs is not None:
        delta = 1 - values[0] if measure.greater_is_better else values[0]
        assert costs[y[0], predicted[0]].mean() == pytest.approx(delta)


def test_a_cost_matrix_has_the_true_class_in_its_rows():
    costs = [[0, 1, 2], [10, 0, 20], [100, 200, -1]]
    assert metrics.cost_matrix(list("abcc"), list("bcac"), costs=costs) == (1 + 20 + 100 - 1) / 4
    assert metrics.cost_matrix([0, 2], [2, 2], costs=costs) == 0.5
    assert metrics.cost_matrix(list("ab"), list("ba"), costs=costs, classes=list("bca")) == 51
    with pytest.raises(ValueError, match="for 3 classes, but there are 2; list them all"):
        metrics.cost_matrix([1, 2], [2, 2], costs=costs)
    for bad in [[0, 1]], [[0, np.nan], [1, 0]], "cheap":
        with pytest.raises(ValueError, match="costs"):
            get_measure("cost_matrix", costs=bad)


def test_the_order_of_classes_can_be_given():
    scale, y, predicted = ["low", "mid", "high"], [0, 1, 2, 2, 0], [1, 1, 2, 0, 0]
    found = metrics.quadratic_kappa(np.take(scale, y), np.take(scale, predicted), classes=scale)
    assert found == pytest.approx(sk.cohen_kappa_score(y, predicted, weights="quadratic"))


@pytest.mark.parametrize(
    "name, binary", [("balanced_accuracy", "am"), ("matthews_corrcoef", "mcc")]
)
def test_two_classes_give_the_binary_measure(name, binary):
    y, flagged = np.array([-1, 1, 1, -1, 1]), np.array([False, True, False, False, True])
    assert for_task(get_measure(name), "binary") == (get_measure(binary), "binary")
    assert metrics.score(name, y, flagged) == metrics.score(binary, y, flagged)
    assert metrics.score(name, y + 5, flagged * 2 + 4, pos_label=4) == pytest.approx(
        metrics.score(binary, y, flagged)
    )


def test_a_users_own_measures():
    y, predicted = [0, 1, 2, 2, 1, 0, 2], [0, 2, 2, 2, 1, 1, 0]
    precision = MatrixLoss(lambda C: np.mean(np.diag(C) / C.sum(axis=0)))
    dice = ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn))
    assert metrics.score(precision, y, predicted) == pytest.approx(
        sk.precision_score(y, predicted, average="macro")
    )
    assert metrics.score(dice, y, predicted, average="macro") == pytest.approx(
        sk.f1_score(y, predicted, average="macro")
    )
    with pytest.raises(ValueError, match="one number"):
        metrics.score(MatrixLoss(np.diag), y, predicted)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [1, 2, 4])
def test_top_labels_are_the_mean_over_the_orders_of_ties(form, k):
    rng = np.random.default_rng(k)
    y, scores, weight = rng.random((25, 4)) < 0.4, rng.integers(-1, 2, (25, 4)), rng.random(25)
    orders = np.array(list(itertools.permutations(range(4))))
    hits = [
        truth[orders[(np.diff(row[orders]) <= 0).all(axis=1), :k]].sum(axis=1).mean()
        for truth, row in zip(y, scores, strict=True)
    ]
    for name, divisor in ("precision_at_k", k), ("recall_at_k", np.maximum(y.sum(axis=1), 1)):
        expected = pytest.approx(np.average(np.divide(hits, divisor), weights=weight))
        for typed in name, f"label_{name}":
            assert (
                metrics.score(typed, form(y), form(scores), k=k, sample_weight=weight) == expected
            )


def test_sparse_labels_stay_sparse():
    n = 200_000  # dense, a table of this many rows and labels would take 40 GB
    y = sparse.eye_array(n, format="csr")
    predicted = sparse.csr_array((np.ones(n), np.arange(n) // 2 * 2, np.arange(n + 1)), (n, n))
    assert metrics.f1_macro(y, predicted) == pytest.approx(1 / 3)
    assert metrics.f1_samples(y, predicted) == metrics.precision_at_k(y, predicted, k=1) == 0.5


@pytest.mark.parametrize(
    "name, y_true, y, message",
    [
        ("f1", [0, 1, 2], [0, 1, 2], "f1 is for two classes.*f1_macro"),
        ("mcc", list("abc"), list("abc"), "matthews_corrcoef"),
        ("recall", [0, 1, 2], [0, 1, 2], "average='macro'"),
        ("auc", [0, 1, 2], [0.1, 0.2, 0.3], "f1_macro"),
        ("f1", np.eye(3), np.eye(3), "f1_samples"),
        ("f1_samples", [0, 1, 2], [0, 1, 2], "indicator"),
        ("f1_samples", [0, 1], [0, 1], "indicator"),
        ("worst_recall", np.eye(3), np.eye(3), "one class a row"),
        ("f1_macro", [0, 1, 2], [0.2, 0.9, 1.7], "threshold"),
        ("f1_macro", [0, 1, 2], np.eye(3), "highest score"),
        ("f1_macro", [0, 1, 2], list("012"), "text and numbers"),
        ("f1_macro", [0, 1, 2], [0, 1, None], "missing"),
        ("f1_macro", np.eye(3), np.eye(3) / 2, "threshold"),
        ("f1_macro", np.eye(3), np.eye(4), "shape"),
        ("f1_macro", [[0, 1], [1]], [[0, 1], [1]], "differ in length"),
        ("precision@4", np.eye(3), np.eye(3), "more than the 3 labels"),
        ("auc_macro", [0, 1, 2], [0, 1, 2], "only a binary measure of predicted labels"),
        ("worst_recall", np.arange(6000), np.arange(6000), "5,000 classes"),
    ],
)
def test_bad_input_names_its_cause(name, y_true, y, message):
    with pytest.raises(ValueError, match=message):
        metrics.score(name, y_true, y)


def test_scorers():
    X, y = make_classification(90, n_informative=4, n_classes=3, random_state=0)
    found = partial(cross_val_score, LogisticRegression(), X, np.take(list("abc"), y), cv=2)
    for name in "f1_macro", "balanced_accuracy", "matthews_corrcoef":
        scorer = pickle.loads(pickle.dumps(metrics.make_scorer(name)))
        assert found(scoring=scorer) == pytest.approx(found(scoring=name))
    cost = metrics.make_scorer("cost_matrix", costs=2 - 2 * np.eye(3))
    assert found(scoring=cost) == pytest.approx(2 * found(scoring="accuracy") - 2)

    X, Y = make_multilabel_classification(60, allow_unlabeled=False, random_state=0)
    model = OneVsRestClassifier(LogisticRegression()).fit(X[:30], Y[:30])
    for name in "f1_samples", "f1_micro":
        expected = sk.get_scorer(name)(model, X, Y)
        assert metrics.make_scorer(name)(model, X, Y) == pytest.approx(expected)
    top = Y[np.arange(60), model.decision_function(X).argmax(axis=1)].mean()
    assert metrics.make_scorer("precision@1")(model, X, Y) == pytest.approx(top)
