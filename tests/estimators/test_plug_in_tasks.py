"""The plug-in rule for classes and labels, and the tables and models that it is given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from structperf import CalibratedRanker, PlugInClassifier, StructSVC, best_rule
from structperf.metrics import score

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 3))
FRAME, NOISY = pd.DataFrame(X, columns=["a", "b", "c"]), X + rng.normal(size=X.shape) / 2
CLASSES, LABELS = np.digitize(NOISY[:, 0], [0.5, 1.7]), (NOISY > [0.5, 1.2, 2]).astype(int)
Y = LABELS[:, 0]


@pytest.mark.parametrize("name", ["f1_macro", "g_mean_macro", "quadratic_kappa", "worst_recall"])
def test_the_rule_is_tuned_out_of_fold_and_beats_the_argmax_there(name):
    p = cross_val_predict(LogisticRegression(), X, CLASSES, method="predict_proba")
    tuned = PlugInClassifier(LogisticRegression(), name).fit(X, CLASSES).rule_.predict(p)
    assert np.array_equal(tuned, best_rule(name, CLASSES, p).predict(p))
    assert score(name, CLASSES, tuned) >= score(name, CLASSES, p.argmax(axis=1))


def test_weights_act_as_repeated_rows_in_the_offsets():
    p, weight = softmax(np.outer(X[:, 0], [0, 2, 3]), axis=1), 1 + 3 * (X[:, 0] > 0.5)
    weighted = best_rule("f1_macro", CLASSES, p, sample_weight=weight)
    repeated = best_rule("f1_macro", CLASSES.repeat(weight), p.repeat(weight, axis=0))
    assert weighted.offsets == pytest.approx(repeated.offsets, abs=1e-3)


def test_sparse_probabilities_give_sparse_labels_as_good_as_dense_ones():
    p = expit(3 * (X - [0.5, 1.2, 2]) - 2)
    stored = sparse.csr_array(p * (p > 0.002))
    found = best_rule("f1_macro", sparse.csr_array(LABELS), stored).predict(stored)
    dense = best_rule("f1_macro", LABELS, p).predict(p)
    values = [f1_score(LABELS, on, average="macro") for on in (found.toarray(), dense, p > 0.5)]
    assert values[0] == pytest.approx(values[1], abs=0.03)
    assert values[0] > values[2] + 0.1


def test_scores_of_labels_that_differ_only_by_rounding():
    p = np.array([[0.1, 0.4], [np.nextafter(0.4, 1), 0.1]])
    assert best_rule("f1_macro", [[0, 1], [1, 0]], p).predict(p).tolist() == [[0, 1], [1, 0]]


class BlindToRareClasses(LogisticRegression):
    """Gives next to no probability to a class with under a tenth of the weight."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        rare = np.bincount(y, sample_weight) < 0.1 * np.bincount(y, sample_weight).sum()
        self.coef_[rare], self.intercept_[rare] = 0, -1e4
        return self


def test_a_class_that_was_not_learnt_brings_a_fit_with_weights():
    sound = PlugInClassifier(LogisticRegression(), "f1_macro").fit(X, CLASSES)
    mended = PlugInClassifier(BlindToRareClasses(), "f1_macro").fit(X, CLASSES)
    assert sound.class_weight_ is None
    assert mended.class_weight_ == pytest.approx(300 / np.bincount(CLASSES))
    assert mended.score(X, CLASSES) == pytest.approx(sound.score(X, CLASSES), abs=0.04)
    assert np.abs(mended.predict_proba(X) - sound.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("kind", [PlugInClassifier, CalibratedRanker])
@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, pl.from_pandas])
def test_tables_are_read_by_their_columns(kind, table):
    model = kind(LogisticRegression(), cv=2).fit(table(FRAME), Y)
    plain = kind(LogisticRegression(), cv=2).fit(X, Y)
    assert np.array_equal(model.predict(table(FRAME)), plain.predict(X))
    assert np.array_equal(model.predict(table(FRAME[["b", "a", "c"]])), plain.predict(X))
    with pytest.raises(ValueError, match="missing 1 column that the model needs: 'a'"):
        model.predict(table(FRAME[["b", "c"]]))


@pytest.mark.parametrize("names", ["bac", "xyz"])
def test_a_fitted_booster_is_given_its_own_columns(names):
    booster = LGBMClassifier(n_estimators=2, verbose=-1).fit(FRAME, Y)
    with pytest.raises(ValueError, match="fitted to the columns"):
        PlugInClassifier(booster, cv="prefit").fit(FRAME.set_axis(list(names), axis=1), Y)
    with pytest.raises(TypeError, match="best_threshold"):
        PlugInClassifier(booster.booster_, cv="prefit").fit(FRAME, Y)


@pytest.mark.filterwarnings("ignore")
def test_raw_margins_from_predict_proba_keep_their_order():
    def log_loss(y, margin):
        return expit(margin) - y, expit(margin) * expit(-margin)

    booster = LGBMClassifier(objective=log_loss, n_estimators=5, verbose=-1).fit(X, Y)
    model = PlugInClassifier(booster, cv="prefit").fit(X, Y)
    wanted = roc_auc_score(Y, booster.predict(X, raw_score=True))
    assert roc_auc_score(Y, model.decision_function(X)) == pytest.approx(wanted)


def test_the_default_estimator_takes_any_units():
    unscaled = X * [1e-9, 1e9, 1] + [0, 0, 1.7e12]
    values = [PlugInClassifier().fit(rows, Y).score(rows, Y) for rows in (X, unscaled)]
    assert values[1] == pytest.approx(values[0], abs=0.01)
    with pytest.raises(ValueError, match="'day' holds dates"):
        PlugInClassifier().fit(FRAME.assign(day=pd.date_range("2020", periods=900)), Y)


def test_a_pos_label_that_was_recoded_is_reported():
    with pytest.warns(UserWarning, match="y == label"):
        cross_val_predict(PlugInClassifier(pos_label=1), X, 2 - Y, cv=2, method="predict_proba")
    with pytest.raises(ValueError, match="y == label"):
        cross_val_predict(PlugInClassifier(pos_label=2), X, 1 + Y, cv=2, method="predict_proba")


@pytest.mark.parametrize("y", [CLASSES, LABELS])
def test_a_stream_of_more_than_two_classes_is_sent_to_fit(y):
    with pytest.raises(ValueError, match=r"partial_fit learns two classes.*use fit"):
        StructSVC("f1_macro", solver="pegasos").partial_fit(X, y)
