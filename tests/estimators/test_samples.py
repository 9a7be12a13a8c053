"""Weights, copies, subjects, time and a prior, on every estimator and kind of target."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import structperf as sp
from structperf.model.schema import SchemaWarning

RNG = np.random.default_rng(0)


def sample(n=500, seed=0, base=-1.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    noise = rng.logistic(size=(n, 3))
    return X, {
        "binary": (noise[:, 0] < 1.5 * X[:, 0] + X[:, 1] + base) * 1,
        "classes": (2 * X[:, :3] + noise + [1, 0, -1]).argmax(axis=1),
        "labels": (noise < 2 * X[:, :3] - 1.5) * 1,
    }


X, Y = sample()
NEW = sample(2000, 1)[0]
AMOUNT = np.exp(X[:, 3] + 3)
CASES = {
    "svc": (sp.StructSVC("f1"), "binary"),
    "svc-top": (sp.StructSVC("precision@10%"), "binary"),
    "svc-classes": (sp.StructSVC("f1_macro"), "classes"),
    "svc-labels": (sp.StructSVC("f1_macro"), "labels"),
    "svc-money": (sp.StructSVC("value@10%"), "binary"),
    "svc-cv": (sp.StructSVCCV("auc", Cs=[0.01, 1], cv=2), "binary"),
    "gam": (sp.StructGAM("f1"), "binary"),
    "gam-classes": (sp.StructGAM("f1_macro", interactions=0), "classes"),
    "gam-labels": (sp.StructGAM("f1_micro", interactions=0), "labels"),
    "plug-in": (sp.PlugInClassifier(cv=3), "binary"),
    "plug-in-classes": (sp.PlugInClassifier(loss="f1_macro", cv=3), "classes"),
    "plug-in-labels": (sp.PlugInClassifier(loss="f1_macro", cv=3), "labels"),
    "thresholded": (sp.ThresholdedRanker(loss="f1", cv=3), "binary"),
    "calibrated": (sp.CalibratedRanker(cv=3), "binary"),
}


def decisions(case, rows=slice(None), weight=None, **design):
    model, kind = CASES[case]
    new = {"amount": np.exp(NEW[:, 3] + 3)} if "money" in case else {}
    design |= {"amount": AMOUNT[rows]} if new else {}
    return clone(model).fit(X[rows], Y[kind][rows], weight, **design).predict(NEW, **new)


@pytest.mark.parametrize("case", CASES)
def test_the_scale_of_the_weights_changes_nothing(case):
    assert np.array_equal(decisions(case, weight=np.full(500, 1 / 500)), decisions(case))
    weight = np.random.default_rng(0).lognormal(0, 0.5, 500)
    assert np.mean(decisions(case, weight=weight) != decisions(case, weight=300 * weight)) < 0.002


@pytest.mark.parametrize("case", [case for case in CASES if case[:3] in ("svc", "gam")])
def test_copies_are_no_more_evidence(case):
    assert np.mean(decisions(case, np.arange(500).repeat(4)) != decisions(case)) < 0.005


@pytest.mark.parametrize("case", [case for case in CASES if "labels" in case])
def test_the_order_of_rows_does_not_change_a_model_of_labels(case):
    assert np.array_equal(decisions(case, RNG.permutation(500)), decisions(case))


@pytest.mark.parametrize("model", [sp.StructSVC("auc"), sp.StructGAM("auc"), sp.PlugInClassifier()])
def test_weights_by_class_leave_the_order_of_the_rows(model):
    y = Y["binary"]
    plain, weighted = (clone(model).fit(X, y, w) for w in (None, np.where(y, 0.7, 0.01)))
    ranks = [pd.Series(one.decision_function(NEW)).rank() for one in (plain, weighted)]
    assert np.corrcoef(ranks)[0, 1] > 0.999


def test_the_hinge_keeps_its_objective():
    model = sp.StructSVC("error", surrogate="hinge", tol=1e-6)
    weighted = clone(model).fit(X, Y["binary"], np.full(500, 0.01))
    assert weighted.objective_ == pytest.approx(
        model.set_params(C=0.01).fit(X, Y["binary"]).objective_, rel=1e-4
    )


@pytest.mark.parametrize("model", [sp.StructSVC("auc", C=0.01), sp.PlugInClassifier(cv=2)])
def test_visits_are_shrunk_as_much_as_their_patients(model):
    who = np.arange(120).repeat(6)
    visits = X[who] + RNG.normal(0, 0.02, (who.size, 4))
    once = clone(model).fit(X[:120], Y["binary"][:120])
    grouped = clone(model).fit(visits, Y["binary"][who], groups=who)
    sizes = [np.linalg.norm(getattr(m, "estimator_", m).coef_) for m in (once, grouped)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)


@pytest.mark.parametrize(
    "model", [sp.StructSVC("precision@3%"), sp.StructGAM("precision@3%"), sp.CalibratedRanker()]
)
def test_a_prior_equals_the_weights_that_undo_down_sampling(model):
    X, y = (rows := sample(20_000, 2, base=-4.5))[0], rows[1]["binary"]
    kept = (y == 1) | (np.arange(y.size) % 15 == 0)
    weight = np.where(y[kept], 1, np.sum(y == 0) / np.sum(y[kept] == 0))
    by_weight = clone(model).fit(X[kept], y[kept], weight)
    by_prior = clone(model).set_params(prior=y.mean()).fit(X[kept], y[kept])
    assert np.mean(by_prior.predict(X) != by_weight.predict(X)) < 0.002
    if hasattr(model, "predict_proba"):
        assert by_prior.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    if hasattr(model, "loss"):
        assert by_prior.predict(X).mean() == pytest.approx(0.03, rel=0.25)


def test_a_prior_of_k_classes_is_given_by_name():
    names, prior = np.array(list("abc")), {"c": 0.8, "a": 0.1, "b": 0.1}
    for model in (sp.StructSVC("f1_micro"), sp.PlugInClassifier(loss="f1_micro", cv=3)):
        found = model.set_params(prior=prior).fit(X, names[Y["classes"]]).predict(NEW)
        assert np.mean(found == "c") > 0.5
    with pytest.raises(ValueError, match="share of each"):
        sp.StructSVC("f1_micro", prior={"a": 1}).fit(X, names[Y["classes"]])


def test_a_cut_off_in_rows_is_reported_as_it_was_given():
    model = sp.StructSVC("precision@500").fit(X, Y["binary"], np.full(500, 10))
    assert model.loss_.k == 500
    assert model.predict(X).sum() == pytest.approx(50, abs=2)


def test_weights_are_used_or_refused_by_an_estimator_that_takes_none():
    y, model = Y["binary"], sp.PlugInClassifier(KNeighborsClassifier(25), cv=3)
    assert clone(model).fit(X, y, np.where(y, 1, 10)).odds_factor_ == pytest.approx(0.1)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        model.fit(X, y, RNG.random(500))


def test_subjects_and_time_reach_a_wrapped_estimator_that_takes_them():
    class Spy(LogisticRegression):
        def fit(self, X, y, groups=None, time=None):
            self.seen_ = groups, time
            return super().fit(X, y)

    model = sp.PlugInClassifier(make_pipeline(StandardScaler(), Spy()), cv=2)
    model.fit(X, Y["binary"], groups=np.arange(500) // 2, time=np.arange(500))
    assert [column[-1] for column in model.estimator_[-1].seen_] == [249, 499]


@pytest.mark.parametrize(
    "model", [sp.StructSVC(), sp.StructGAM(), sp.PlugInClassifier(cv=2), sp.ERMClassifier()]
)
def test_fit_names_a_column_that_gives_the_answer_away(model):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(refund=Y["binary"] * AMOUNT)
    with pytest.warns(SchemaWarning, match="refund.* gives the answer away"):
        model.fit(frame, Y["binary"])
