"""The plug-in rule: its threshold, its guarantee and what it wraps."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from scipy.stats import binom, norm, rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from structperf import PlugInClassifier, get_measure
from structperf.metrics import score
from structperf.metrics.threshold import best_threshold


def normals(n_pos, n_neg, seed=0, shift=1.5):
    """One feature: N(shift, 1) for positives and N(0, 1) for negatives."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_pos + n_neg) < n_pos
    return (rng.normal(size=y.size) + shift * y)[:, None], y.astype(int)


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Scores by the first column, and refuses rows whose last value it was fitted on."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), X[:, -1]
        return self

    def decision_function(self, X):
        assert not np.isin(X[:, -1], self.seen_).any()
        return X[:, 0]


FIRST_COLUMN = FirstColumn().fit(np.array([[np.nan], [np.nan]]), [0, 1])


@pytest.mark.parametrize("loss", ["f1", "mcc", "error", get_measure("f_beta", beta=3)])
def test_the_threshold_is_the_best_on_out_of_fold_probabilities(loss):
    X, y = normals(40, 200)
    model = PlugInClassifier(loss=loss).fit(X, y)
    held_out = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")[:, 1]

    assert model.threshold_ == pytest.approx(best_threshold(loss, y, held_out).threshold)
    assert np.array_equal(model.predict(X), model.predict_proba(X)[:, 1] > model.threshold_)
    value = score(loss, y, model.predict(X))
    assert model.score(X, y) == pytest.approx(1 - value if loss == "error" else value)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_the_first_class_can_be_the_positive_one(estimator):
    X, y = normals(40, 200)
    names = np.where(y, "ill", "well")
    model = PlugInClassifier(estimator, pos_label="ill").fit(X, names)

    assert np.array_equal(
        model.predict(X) == "ill", PlugInClassifier(estimator).fit(X, y).predict(X)
    )
    assert np.array_equal(model.decision_function(X) > 0, model.predict(X) == "well")


def test_a_score_at_the_threshold_is_negative():
    model = PlugInClassifier(FIRST_COLUMN, cv="prefit").fit(np.array([[1.0], [3.0]]), [0, 1])
    assert model.predict(np.array([[2.0], [np.nextafter(2, 3)]])).tolist() == [0, 1]


@pytest.mark.parametrize(
    "loss, expected", [("error", 0.5), ("am", 0.2), (get_measure("cost_sensitive", c=0.9), 0.1)]
)
def test_the_closed_forms(loss, expected):
    model = PlugInClassifier(loss=loss, rule="closed_form").fit(*normals(20, 80))
    assert model.threshold_ == pytest.approx(expected)


def test_a_ranking_measure_scores_the_probabilities_and_cuts_where_it_looks():
    X, y = normals(60, 240)

    def fitted(name, **params):
        return PlugInClassifier(FIRST_COLUMN, get_measure(name, **params), "prefit").fit(X, y)

    assert fitted("auc").score(X, y) == score("auc", y, X[:, 0])
    assert fitted("precision_at_k", k=25).predict(X).sum() == 25
    assert fitted("prbep").predict(X).sum() == 60
    assert score("recall", y, fitted("partial_auc", beta=0.2).predict(X)) == pytest.approx(
        score("recall_at_fpr", y, X[:, 0], max_fpr=0.2)
    )


def test_fitted_models_are_not_refitted():
    trained = LogisticRegression().fit(*normals(30, 100, seed=1))
    coef, (X, y) = trained.coef_.copy(), normals(30, 100)
    expected = best_threshold("f1", y, trained.predict_proba(X)[:, 1]).threshold

    for options in (
        {"estimator": trained, "cv": "prefit"},
        {"estimator": FrozenEstimator(trained)},
    ):
        assert PlugInClassifier(**options).fit(X, y).threshold_ == expected
    assert np.array_equal(trained.coef_, coef)
    with pytest.raises(NotFittedError):
        PlugInClassifier(LogisticRegression(), cv="prefit").fit(X, y)
    with pytest.raises(ValueError, match="fitted to the classes"):
        PlugInClassifier(trained, cv="prefit").fit(X, y + 1)


def test_text_columns_and_missing_values_reach_the_estimator():
    X, y = normals(60, 140)
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(y, "a", "b")}, index=np.arange(200)[::-1])
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = PlugInClassifier(make_pipeline(encode, LogisticRegression()))
    assert model.fit(frame, y, sample_weight=np.full(200, 2)).score(frame, y) == 1
    assert model.feature_names_in_.tolist() == ["x", "kind"]

    X[y == 1] = np.nan
    assert PlugInClassifier(HistGradientBoostingClassifier(max_iter=5)).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="NaN"):
        PlugInClassifier().fit(X, y)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_a_pipeline_as_repeated_rows(routing):
    X, y = normals(30, 90)
    weight, fold = np.arange(120) % 4, np.arange(120) % 3
    with sklearn.config_context(enable_metadata_routing=routing):
        steps = [StandardScaler(), LogisticRegression(C=0.05, tol=1e-10)]
        pipeline = make_pipeline(
            *(step.set_fit_request(sample_weight=True) if routing else step for step in steps)
        )
        weighted = PlugInClassifier(pipeline, cv=PredefinedSplit(fold)).fit(X, y, weight)
        repeated = PlugInClassifier(pipeline, cv=PredefinedSplit(fold.repeat(weight)))
        repeated.fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.threshold_ == pytest.approx(repeated.threshold_)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_a_list_of_texts_with_labels_from_pandas(dtype):
    texts, y = ["win money", "see you"] * 10, pd.Series(["spam", "ham"] * 10, dtype=dtype)
    model = PlugInClassifier(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, y)
    assert model.predict(["money", "you"]).tolist() == ["spam", "ham"]


def test_a_failed_refit_leaves_the_previous_model():
    X, y = normals(40, 80)
    model = PlugInClassifier().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="no threshold"):
        model.set_params(max_fpr=0, min_recall=1).fit(2 * X, y)
    np.testing.assert_array_equal(model.decision_function(X), before)


def test_an_estimator_without_weights_refuses_them():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        PlugInClassifier(KNeighborsClassifier()).fit(*normals(20, 40), np.arange(60))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_are_never_split(cv, routing):
    X, y = normals(40, 80)
    groups = np.arange(120) % 12
    search = GridSearchCV(
        PlugInClassifier(FirstColumn(), cv=cv),
        {"loss": ["f1"]},
        cv=GroupKFold(2),
        error_score="raise",
    )
    model = search if routing else search.estimator
    with sklearn.config_context(enable_metadata_routing=routing):
        model.fit(np.column_stack([X, groups]), y, groups=np.char.mod("g%d", groups))
    found = getattr(model, "best_estimator_", model).threshold_
    assert found == best_threshold("f1", y, X[:, 0]).threshold


@pytest.mark.filterwarnings("error")
def test_fewer_positives_than_folds():
    X, y = normals(2, 50, shift=8)
    assert PlugInClassifier().fit(X, y).score(X, y) == 1
    X, y = normals(1, 50, shift=8)
    with pytest.warns(UserWarning, match="too few rows"):
        assert PlugInClassifier().fit(X, y).score(X, y) == 1


def test_the_prior_corrects_probabilities_and_threshold():
    X, y = normals(5000, 5000)
    model = PlugInClassifier(loss="error", prior=0.1).fit(X, y)
    grid = np.linspace(-2, 4, 601)[:, None]
    truth = expit(1.5 * grid[:, 0] - 1.125 + np.log(1 / 9))

    assert model.predict_proba(grid)[:, 1] == pytest.approx(truth, abs=0.02)
    assert truth[model.predict(grid).argmax()] == pytest.approx(0.5, abs=0.08)
    assert np.array_equal(model.predict(grid), model.predict_proba(grid)[:, 1] > model.threshold_)
    assert PlugInClassifier(loss="am", prior=0.1, rule="closed_form").fit(X, y).threshold_ == 0.1


def thresholds(shift, transform=np.asarray, **options):
    model = PlugInClassifier(FIRST_COLUMN, "recall", "prefit", **options)
    samples = (normals(100, 100, seed, shift) for seed in range(300))
    return np.array([model.fit(transform(X), y).threshold_ for X, y in samples])


def test_the_false_positive_rate_holds_as_often_as_promised():
    # Recall pushes the threshold against the limit, which is the hardest case.
    assert 0.9 <= np.mean(norm.sf(thresholds(1, max_fpr=0.1, confidence=0.9)) <= 0.1) < 0.99


@pytest.mark.parametrize("positive", [False, True])
def test_the_bound_is_the_binomial_order_statistic(positive):
    # With the classes interleaved, the loss wants every row that the guarantee allows.
    scores = np.arange(400.0)
    y = np.arange(400) % 2
    errors = max(k for k in range(200) if binom.cdf(k, 200, 0.1) <= 0.05)
    limit = {"loss": "tnr", "min_recall": 0.9} if positive else {"loss": "tpr", "max_fpr": 0.1}
    model = PlugInClassifier(FIRST_COLUMN, cv="prefit", confidence=0.95, **limit)
    wrong = model.fit(scores[:, None], y).predict(scores[:, None]) != y
    assert wrong[y == positive].sum() == errors


def test_both_limits_hold_together_with_tied_scores():
    found = thresholds(4, np.floor, max_fpr=0.2, min_recall=0.8, confidence=0.9)
    edge = np.floor(found) + 1  # floor(x) > t where x >= floor(t) + 1
    assert np.mean((norm.sf(edge) > 0.2) | (norm.sf(edge - 4) < 0.8)) <= 0.1


@pytest.mark.parametrize("cv", [5, ShuffleSplit(test_size=0.7, random_state=0)])
def test_the_guarantee_is_about_the_model_that_predicts(cv):
    X, y = normals(100, 400)
    model = PlugInClassifier(FirstColumn(), "recall", cv, max_fpr=0.02, confidence=0.95).fit(X, y)
    held_out = ~np.isin(X[:, 0], model.estimator_.seen_) & (y == 0)
    assert held_out.sum() >= 149
    assert binom.cdf(model.predict(X[held_out]).sum(), held_out.sum(), 0.02) <= 0.05


def test_too_few_rows_for_the_guarantee_says_how_many_are_needed():
    options = {"max_fpr": 0.01, "confidence": 0.95}
    prefit = PlugInClassifier(FIRST_COLUMN, cv="prefit", **options)
    X, y = normals(30, 299)
    assert prefit.fit(X, y).threshold_ >= X[y == 0].max()
    with pytest.raises(ValueError, match="299 held-out negatives, but there are 298"):
        prefit.fit(*normals(30, 298))
    with pytest.raises(ValueError, match="299 held-out negatives, so 374"):
        PlugInClassifier(**options).fit(*normals(30, 373))
    assert PlugInClassifier(**options).fit(*normals(30, 374)).threshold_ > 0
    with pytest.raises(ValueError, match="both limits together needs at least 368"):
        prefit.set_params(min_recall=0.5).fit(X, y)
    with pytest.raises(ValueError, match=r"299 held-out groups with negatives.* 50"):
        PlugInClassifier(**options).fit(*normals(30, 1000), groups=np.arange(1030) % 50)


def test_the_guarantee_keeps_groups_whole():
    X, y = normals(100, 500)
    groups = np.arange(600) // 3
    model = PlugInClassifier(FirstColumn(), max_fpr=0.1, confidence=0.9, random_state=0)
    model.fit(np.column_stack([X, groups]), y, groups=groups)
    assert 90 <= np.unique(model.estimator_.seen_).size <= 100


@pytest.mark.parametrize(
    "options, message",
    [
        ({"confidence": 0.9}, "neither is set"),
        ({"confidence": 1, "max_fpr": 0.1}, "confidence must be"),
        ({"confidence": 0.9, "max_fpr": 0}, "no number of rows"),
        ({"confidence": 0.9, "max_fpr": 0.15, "min_recall": 0.9}, "no threshold meets"),
        ({"max_fpr": 0, "min_recall": 1}, "no threshold meets"),
        ({"rule": "closed_form"}, "no closed-form"),
        ({"rule": "closed_form", "loss": "am", "max_fpr": 0.1}, "need rule='search'"),
        ({"rule": "closed_form", "loss": "am", "estimator": RidgeClassifier()}, "probabilities"),
        ({"prior": 0}, "prior must be"),
        ({"cv": 1}, "cv must be"),
        ({"cv": "prefitted"}, "cv must be"),
        ({"cv": "prefit"}, "needs a fitted estimator"),
        ({"loss": "f_1"}, "did you mean f1"),
    ],
)
def test_bad_parameters_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        PlugInClassifier(random_state=0, **options).fit(*normals(60, 140))


def test_the_decision_function_keeps_tiny_probabilities_apart():
    X, y = load_breast_cancer(return_X_y=True)
    model = PlugInClassifier(GaussianNB()).fit(X, y)
    p, decision = model.predict_proba(X)[:, 1], model.decision_function(X)
    np.testing.assert_array_equal(rankdata(decision), rankdata(p))
    np.testing.assert_array_equal(decision > 0, p > model.threshold_)
