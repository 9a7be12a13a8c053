"""The table of `compare`, against scikit-learn's own cross-validation."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from structperf import (
    ERMClassifier,
    PlugInClassifier,
    StructGAM,
    StructRanker,
    StructScorecard,
    StructSVC,
    compare,
    metrics,
)

X, y = make_classification(240, 6, weights=[0.8], class_sep=0.7, random_state=0)
REFERENCE = ["logistic regression"]
FEW_TREES = {"boosting": {"max_iter": 5}}


def test_scores_equal_cross_val_score_with_scaling_inside_the_folds():
    options = {"preprocessor": StandardScaler(), "options": FEW_TREES}
    table = compare(X * 50, y, "f1", cv=3, n_resamples=50, **options)
    assert list(table)[:5] == ["method", "score", "low", "high", "fit_time"]
    assert table.attrs["measure"] == "f1"
    trees = HistGradientBoostingClassifier(max_iter=5, l2_regularization=1)
    models = {
        "logistic regression": LogisticRegression(),
        "structural": StructSVC("f1", random_state=0),
        "plug-in": PlugInClassifier(random_state=0),
        "weighted": ERMClassifier(),
        "additive": StructGAM("f1", random_state=0),
        "scorecard": StructScorecard("f1", random_state=0),
        "boosting": PlugInClassifier(trees, cv=3, random_state=0),
    }
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for row, (method, model) in zip(table.itertuples(), models.items(), strict=True):
        pipeline = make_pipeline(StandardScaler(), model)
        expected = cross_val_score(pipeline, X * 50, y, cv=folds, scoring="f1").mean()
        assert (row.method, row.score) == (method, pytest.approx(expected))
        assert row.low < row.score < row.high


def test_interval_has_the_width_of_the_pooled_rows():
    X, y = make_classification(2000, 5, class_sep=0.5, random_state=1)
    row = compare(X, y, "accuracy", methods=REFERENCE).iloc[0]
    binomial = 2 * 1.96 * np.sqrt(row.score * (1 - row.score) / 2000)
    assert row.high - row.low == pytest.approx(binomial, rel=0.12)


def test_labels_and_containers_do_not_matter():
    def score(X, y, **options):
        return compare(X, y, "f_beta", beta=2, methods=REFERENCE, n_resamples=5, **options).score[0]

    words = pd.Series(np.where(y, "fraud", "ok"), index=np.arange(240)[::-1])
    assert score(pd.DataFrame(X, index=words.index), words, pos_label="fraud") == score(X, y)
    assert score(sparse.coo_matrix(X), 2 * y - 1) == pytest.approx(score(X, y))


def test_queries_are_scored_whole():
    grades, qid = y * (1 + (X[:, 0] > 0)), np.arange(240) % 12
    scores = np.empty(240)
    for train, test in GroupKFold(3).split(X, groups=qid):
        ranker = StructRanker("ndcg", random_state=0).fit(X[train], grades[train], qid=qid[train])
        scores[test] = ranker.predict(X[test])
    table = compare(X, grades, "ndcg", qid=qid, cv=GroupKFold(3), methods=["structural"])
    assert table.score[0] == pytest.approx(metrics.score("ndcg", grades, scores, qid=qid))
    with pytest.raises(ValueError, match="splits a query"):
        compare(X, grades, "ndcg", qid=qid, cv=list(KFold(3).split(X)))


def test_a_measure_that_is_scored_only_gets_the_methods_that_serve_it():
    table = compare(X, y, "brier", cv=2, n_resamples=5, options=FEW_TREES)
    assert table.method.tolist() == [*REFERENCE, "plug-in", "boosting"]


def test_the_difference_from_the_best_is_paired():
    X, y = make_classification(2000, 5, class_sep=0.5, weights=[0.6], random_state=1)
    folds = StratifiedKFold(5)
    options = {"methods": ["plug-in", *REFERENCE], "options": {"plug-in": {"min_recall": 0.8}}}
    table = compare(X, y, "error", cv=folds, **options)
    wrong = [
        cross_val_predict(model, X, y, cv=folds) != y
        for model in (
            PlugInClassifier(loss="error", min_recall=0.8, random_state=0),
            LogisticRegression(),
        )
    ]
    worse = table.iloc[table.score.argmax()]
    assert table.difference.tolist() == pytest.approx(table.score - table.score.min())
    assert table.p_value[table.score.argmin()] == 1
    expected = 2 * 1.96 * np.std(wrong[0] * 1.0 - wrong[1]) / np.sqrt(2000)
    assert worse.difference_high - worse.difference_low == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    "loss, target",
    [
        ("f1_macro", np.array(list("abc"))[y + (X[:, 1] > 1)]),
        ("f1_micro", sparse.csr_array(X[:, :3] + X[:, 3:] > 0.8)),
        ("recall@2", X[:, :3] + X[:, 3:] > 0.8),
    ],
)
def test_classes_and_labels(loss, target):
    folds = KFold(2)
    table = compare(X, target, loss, cv=folds, n_resamples=5, options=FEW_TREES).set_index("method")
    assert list(table.index) == [*REFERENCE, "structural", "plug-in", "additive", "boosting"]
    model = StructSVC(loss, random_state=0)
    scores = [model.fit(X[a], target[a]).score(X[b], target[b]) for a, b in folds.split(X)]
    assert table.score["structural"] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("loss", ["profit", "value@10%"])
def test_money_and_weights_reach_the_fit_and_the_score(loss):
    rows = {"amount": np.arange(240.0) % 50, "sample_weight": np.arange(240) % 3 + 1}
    if loss == "profit":
        rows["cost"] = np.arange(240.0) % 7 + 1
    folds, model, scores = StratifiedKFold(2), PlugInClassifier(loss=loss, random_state=0), []
    table = compare(X, y, loss, cv=folds, n_resamples=5, options=FEW_TREES, **rows)
    for a, b in folds.split(X, y):
        model.fit(X[a], y[a], **{key: column[a] for key, column in rows.items()})
        scores.append(model.score(X[b], y[b], **{key: column[b] for key, column in rows.items()}))
    assert table.set_index("method").score["plug-in"] == pytest.approx(np.mean(scores))


def test_a_raw_table_needs_no_preprocessor_and_a_wide_one_skips_the_slow_methods():
    raw = pd.DataFrame({"word": np.where(y, "a", "b"), "x": np.where(X[:, 0] > 0, np.nan, 1.0)})
    table = compare(raw, y, "auc", cv=2, n_resamples=5, options=FEW_TREES)
    assert table.score.tolist() == [1] * 7
    wide = sparse.hstack([X, sparse.csr_array((240, 2000))])
    table = compare(wide, y, "auc", cv=2, n_resamples=5)
    assert (len(table), table.attrs["left_out"]) == (4, ["additive", "boosting", "scorecard"])


@pytest.mark.parametrize(
    "labels, options, message",
    [
        (y * 0, {}, "only one class"),
        (np.arange(240) % 3, {}, "two classes"),
        (np.arange(240) < 3, {}, "5 folds need at least 5 rows of the rarer class"),
        (y[:-1], {}, "inconsistent numbers"),
        (y, {"methods": ["forest"]}, "choose from structural"),
        (y, {"options": {"svm": {}}}, "options for 'svm'"),
        (y, {"loss": "precision_at_k", "k": 100}, "in a fold"),
    ],
)
def test_bad_input_is_refused(labels, options, message):
    with pytest.raises(ValueError, match=message):
        compare(X, labels, **options)


def test_boosting_learns_from_a_few_dozen_rows():
    rows = np.arange(40.0)[:, None]
    table = compare(rows, rows[:, 0] >= 25, loss="auc", methods=["boosting"])
    assert table["score"].item() > 0.9
