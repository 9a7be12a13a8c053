"""Scorers: sign, response method, orientation, pickling and metadata routing."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import metrics as sk
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from structperf import ERMClassifier, StructRanker, metrics
from structperf.metrics import make_scorer, score

X, Y = make_classification(120, 5, weights=[0.7], flip_y=0.2, random_state=0)
WORDS = np.where(Y, "fraud", "ok")
GRADES = np.digitize(X[:, 0] + X[:, 1], [0, 1])
QID = np.arange(120) % 12
WEIGHT = 1.0 + np.arange(120) % 5


class ColumnRanker(BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y, qid=None):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return X[:, self.column]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()], ids=repr)
@pytest.mark.parametrize(
    "y, pos_label", [(Y, None), (Y, 0), (WORDS, "fraud"), (WORDS, None), (Y + 1, None)]
)
def test_sign_response_and_orientation(model, y, pos_label):
    model.fit(X, y)
    positive = model.classes_[1] if pos_label is None else pos_label
    truth, flagged = y == positive, model.predict(X) == positive
    p = model.predict_proba(X)[:, list(model.classes_).index(positive)]
    expected = {
        "f1": sk.f1_score(truth, flagged),
        "error": -sk.zero_one_loss(truth, flagged),
        "average_precision": sk.average_precision_score(truth, p),
        "ndcg": sk.ndcg_score([truth], [p]),
        "log_loss": -sk.log_loss(truth, p),
    }
    for name, value in expected.items():
        scorer = pickle.loads(pickle.dumps(make_scorer(name, pos_label=pos_label)))
        if name in ("f1", "error") and pos_label is None and y is not Y:
            with pytest.raises(ValueError, match="pass pos_label"):
                scorer(model, X, y)
        else:
            assert scorer(model, X, y) == pytest.approx(value), name


@pytest.mark.parametrize("y, pos_label", [(Y, None), (WORDS, "fraud")])
def test_a_confusion_scorer_tunes_scikit_learns_threshold(y, pos_label):
    ours, theirs = (
        TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer).fit(X, y)
        for scorer in (
            make_scorer("f1", pos_label=pos_label),
            sk.make_scorer(sk.f1_score, pos_label=pos_label or 1),
        )
    )
    assert ours.best_threshold_ == theirs.best_threshold_


def test_the_estimators_own_positive_class_is_found_inside_wrappers():
    pipeline = make_pipeline(StandardScaler(), ERMClassifier(pos_label="fraud"))
    search = GridSearchCV(pipeline, {"ermclassifier__C": [1.0]}, cv=2).fit(X, WORDS)
    expected = sk.average_precision_score(Y, -search.decision_function(X))
    assert make_scorer("average_precision")(search, X, WORDS) == pytest.approx(expected)


def test_regressors_and_detectors_are_oriented_too():
    regressor = LinearRegression().fit(X, Y)
    expected = sk.roc_auc_score(Y, regressor.predict(X))
    assert make_scorer("auc")(regressor, X, Y) == pytest.approx(expected)
    assert make_scorer("auc", pos_label=0)(regressor, X, Y) == pytest.approx(expected)
    detector = IsolationForest(n_estimators=5, random_state=0).fit(X)
    assert make_scorer("auc", pos_label=-1)(detector, X, detector.predict(X)) == 1.0


def test_refusals():
    with pytest.raises(ValueError, match="k must be"):
        make_scorer("ndcg", k=0)
    with pytest.raises(ValueError, match="empty must be"):
        make_scorer("ndcg", empty="drop")
    with pytest.raises(ValueError, match="alias"):
        make_scorer("ndcg").set_score_request(qid=3)
    with pytest.raises(NotFittedError):
        make_scorer("auc")(LogisticRegression(), X, Y)
    with pytest.raises(ValueError, match="has no predict_proba"):
        make_scorer("brier")(RidgeClassifier().fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="not one of the classes"):
        make_scorer("auc", pos_label="Fraud")(RidgeClassifier().fit(X, WORDS), X, WORDS)
    with pytest.raises(ValueError, match="two classes"):
        make_scorer("auc")(RidgeClassifier().fit(X, GRADES), X, Y)


def test_repr_shows_what_was_asked_for():
    text = "make_scorer('bedroc', alpha=5.0, pos_label='a', empty='zero')"
    assert repr(make_scorer("bedroc", alpha=5, pos_label="a", empty="zero")) == text


@pytest.mark.parametrize("alias", [True, "query"])
def test_qid_and_weights_are_routed_through_a_searched_pipeline(routing, alias):
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    scorer = make_scorer("ndcg", k=3).set_score_request(qid=alias)
    search = GridSearchCV(
        make_pipeline(scaler, ColumnRanker().set_fit_request(qid=alias)),
        {"columnranker__column": [0]},
        scoring={"ndcg": scorer},
        refit="ndcg",
        cv=GroupKFold(3),
        error_score="raise",
    )
    search.fit(
        X, GRADES, groups=QID, sample_weight=WEIGHT, **{"qid" if alias is True else alias: QID}
    )

    expected = [
        score("ndcg", GRADES[rows], X[rows, 0], qid=QID[rows], sample_weight=WEIGHT[rows], k=3)
        for _, rows in GroupKFold(3).split(X, groups=QID)
    ]
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_a_classifier_is_scored_by_query_when_qid_is_routed(routing):
    scorer = make_scorer("mrr")
    result = cross_validate(
        GaussianNB(), X, Y, cv=KFold(2), scoring=scorer, params={"qid": QID}, return_estimator=True
    )
    p = result["estimator"][0].predict_proba(X[:60])[:, 1]
    assert result["test_score"][0] == pytest.approx(score("mrr", Y[:60], p, qid=QID[:60]))


def test_weights_reach_the_scorer_without_routing():
    search = GridSearchCV(GaussianNB(), {}, scoring=make_scorer("auc"), cv=2)
    reference = GridSearchCV(GaussianNB(), {}, scoring="roc_auc", cv=2)
    expected = reference.fit(X, Y, sample_weight=WEIGHT).best_score_
    assert search.fit(X, Y, sample_weight=WEIGHT).best_score_ == pytest.approx(expected)


def test_a_ranker_is_never_silently_scored_as_one_query():
    search = GridSearchCV(ColumnRanker(), {}, scoring=make_scorer("ndcg"), error_score="raise")
    with pytest.raises(ValueError, match="no qid reached"):
        search.fit(X, GRADES, qid=QID)
    pipeline = make_pipeline(StandardScaler(), ColumnRanker()).fit(X, GRADES)
    with pytest.raises(ValueError, match="no qid reached"):
        make_scorer("ndcg")(pipeline, X, GRADES)
    one_list = make_scorer("ndcg").set_score_request(qid=False)
    assert one_list(pipeline, X, GRADES) == pytest.approx(score("ndcg", GRADES, X[:, 0]))


def test_the_structural_ranker_is_scored_by_query(routing):
    ranker = StructRanker().set_fit_request(qid=True)
    options = {"scoring": make_scorer("average_precision"), "return_estimator": True}
    result = cross_validate(ranker, X, GRADES, cv=KFold(2), params={"qid": QID}, **options)
    fitted = result["estimator"][0]
    expected = score("average_precision", GRADES[:60] > 0, fitted.predict(X[:60]), qid=QID[:60])
    assert result["test_score"][0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="no qid reached"):
        options["scoring"](fitted, X, GRADES)


def test_plain_functions_suit_scikit_learns_own_make_scorer():
    model = GaussianNB().fit(X, WORDS)
    theirs = sk.make_scorer(metrics.bedroc, response_method="predict_proba", pos_label="fraud")
    assert theirs(model, X, WORDS) == make_scorer("bedroc", pos_label="fraud")(model, X, WORDS)
