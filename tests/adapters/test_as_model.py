"""The model of an estimator, and its formulas, give the estimator's own outputs."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC

from structperf import (
    CalibratedRanker,
    ERMClassifier,
    PlugInClassifier,
    StructGAM,
    StructSVC,
    ThresholdedRanker,
)
from structperf.adapters import as_model
from structperf.model.formulas import formulas_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(240, 3)), columns=list("abc"))
SIGNAL = (X.a + X.b + RNG.normal(size=240)).to_numpy()
GRADES = np.digitize(SIGNAL, [-1, 1])
TARGETS = {
    "binary": np.where(SIGNAL > 0.5, "bad", "good"),
    "classes": GRADES,
    "ordered": pd.Series(pd.Categorical.from_codes(GRADES, ["low", "mid", "high"], ordered=True)),
    "labels": np.column_stack([SIGNAL > 0, X.c > 0, np.zeros(240)]).astype(int),
}
BAD, LOGISTIC = {"pos_label": "bad", "cv": 2}, LogisticRegression()
READABLE = [
    (
        "binary",
        make_pipeline(StandardScaler(), PCA(2), StandardScaler(), StructSVC(pos_label="bad")),
    ),
    ("binary", make_pipeline(StandardScaler(), StructGAM(interactions=[(0, 1)]))),
    ("binary", GridSearchCV(LOGISTIC, {"C": [1]}, cv=2)),
    ("binary", SGDClassifier("modified_huber", random_state=0)),
    ("binary", PlugInClassifier(prior=0.1, **BAD)),
    ("binary", PlugInClassifier(ERMClassifier("square", 0.3), prior=0.1, **BAD)),
    ("binary", PlugInClassifier(CalibratedRanker(cv=2, pos_label="good"), **BAD)),
    ("binary", PlugInClassifier(StructGAM("f1_macro"), **BAD)),
    ("binary", PlugInClassifier(LOGISTIC, "f1_macro", cv=2)),
    ("binary", PlugInClassifier(LinearSVC(), "f1_macro", cv=2)),
    ("binary", ThresholdedRanker(Ridge(), **BAD)),
    ("binary", ThresholdedRanker(CalibratedRanker(cv=2), **BAD)),
    ("binary", CalibratedRanker(PlugInClassifier(cv=2, prior=0.2, pos_label="good"), **BAD)),
    ("classes", PlugInClassifier(loss="f1_macro", cv=2)),
    ("classes", PlugInClassifier(Ridge(), "quadratic_kappa", cv=2)),
    ("classes", OneVsRestClassifier(LOGISTIC)),
    ("classes", OneVsRestClassifier(CalibratedRanker(cv=2))),
    ("classes", SGDClassifier("log_loss", random_state=0)),
    ("ordered", PlugInClassifier(loss="quadratic_kappa", cv=2)),
    ("ordered", PlugInClassifier(StructGAM("f1_macro"), "quadratic_kappa", cv=2)),
    ("labels", PlugInClassifier(loss="f1_micro", cv=2)),
    ("labels", PlugInClassifier(ERMClassifier(), "f1_micro", cv=2)),
]
OPAQUE = [
    ("binary", make_pipeline(QuantileTransformer(n_quantiles=9), StructSVC(pos_label="bad"))),
    ("binary", PlugInClassifier(RandomForestClassifier(5, random_state=0), **BAD)),
    ("classes", make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=5))),
]


def assert_same_outputs(estimator, rows):
    model = as_model(estimator)
    assert np.array_equal(model.predict(rows), estimator.predict(rows))
    is_flipped = model.task == "binary" and model.labels[1] != estimator.classes_[1]
    if hasattr(estimator, "predict_proba"):
        found = model.predict_proba(rows)[:, :: -1 if is_flipped else 1]
        np.testing.assert_allclose(found, estimator.predict_proba(rows), atol=1e-9)
    if model.reported != "probability":
        found = model.decision_function(rows) * (-1 if is_flipped else 1)
        found = found @ [-1, 1] if found.shape[1:] == (2,) else found
        np.testing.assert_allclose(found, estimator.decision_function(rows), atol=1e-7)
    return model


@pytest.mark.parametrize("target, estimator", READABLE, ids=str)
def test_a_readable_model_and_its_formulas_agree_with_the_estimator(target, estimator):
    model = assert_same_outputs(estimator.fit(X, TARGETS[target]), X)
    formulas, batch = formulas_of(model), model.batch(X)
    scores = model.scores(batch)

    def table(values):
        return np.column_stack([np.broadcast_to(batch(value), len(X)) for value in values])

    wanted = model.reported_scores(scores).reshape(len(X), -1)
    np.testing.assert_allclose(table(formulas.scores), wanted, atol=1e-7)
    chosen = table(formulas.chosen)
    chosen = chosen if model.task == "labels" else chosen.argmax(axis=1)
    assert np.array_equal(chosen, model.decisions(scores))
    if model.calibration is not None:
        np.testing.assert_allclose(table(formulas.probabilities), model.probabilities(scores))


@pytest.mark.parametrize("target, estimator", OPAQUE, ids=str)
def test_an_opaque_model_predicts_but_has_no_formulas(target, estimator):
    model = assert_same_outputs(estimator.fit(X, TARGETS[target]), X)
    for rows in (X[["c", "b", "a"]], model.schema.read(X)):
        assert np.array_equal(model.predict(rows), estimator.predict(X))
    with pytest.raises(ValueError, match="cannot be exported"):
        formulas_of(model)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_a_fixed_threshold_keeps_its_cut(method, positive):
    options = {"threshold": 0.3, "response_method": method, "pos_label": positive}
    estimator = FixedThresholdClassifier(LOGISTIC, **options).fit(X, TARGETS["binary"])
    assert assert_same_outputs(estimator, X).labels[1] == positive


def test_only_the_columns_that_a_pipeline_reads_are_needed():
    rows = X.assign(city=np.where(X.c > 0, "Oslo", "oslo"), note="x").astype({"city": object})
    rows.loc[::7, "city"] = np.nan
    coded = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    steps = make_column_transformer((coded, ["city"]), (StandardScaler(), ["a"]))
    estimator = make_pipeline(steps, LOGISTIC).fit(rows, TARGETS["binary"])
    model = assert_same_outputs(estimator, rows)
    assert np.array_equal(model.predict(rows[["city", "a"]]), estimator.predict(rows))
    with pytest.raises(ValueError, match="row 1, column 'city'"):
        model.predict(rows.assign(city="Bergen"))


def test_wide_sparse_rows_stay_one_product():
    rows = sparse.random_array((240, 600), density=0.05, rng=0, format="csr")
    estimator = make_pipeline(MaxAbsScaler(), LOGISTIC).fit(rows, TARGETS["binary"])
    (block,) = assert_same_outputs(estimator, rows).terms
    assert isinstance(block.inputs, np.ndarray)
