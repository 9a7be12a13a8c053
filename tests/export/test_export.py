"""Exported models give the scores and labels of the models themselves, in every engine."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from scipy import sparse
from sklearn import decomposition, impute, linear_model
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from structperf import (
    CalibratedRanker,
    ERMClassifier,
    PlugInClassifier,
    StructGAM,
    StructGAMRanker,
    StructRanker,
    StructSVC,
    StructSVCCV,
    TablePreprocessor,
    ThresholdedRanker,
    get_measure,
)
from structperf.constraints import AtLeast, Parity
from structperf.export import to_onnx, to_sql
from structperf.store.classes import public_estimators
from tests.engines import AT_HAND, assert_agrees, exported, run_onnx, run_sql
from tests.messy import AMOUNT, CLASSES, GRADES, LABELS, NEW, QID, SIGNAL, X, Y
from tests.store.test_model_format import round_trip
from tests.store.test_saved_pipelines import STEPS, assert_same, numeric

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

TABLE = TablePreprocessor().fit(X)
PLAIN, NEW_PLAIN = TABLE.transform(X)[:, :6], TABLE.transform(NEW)[:, :6]
# Few distinct values give an additive model few steps, and so a short query.
COARSE = X.round({"age": -1, 'in"come': -4})
GROUP = np.where(X["owner"], "o'wner", "tenant")
MONEY, COSTS = {"amount": AMOUNT}, {"amount": AMOUNT, "cost": 5 + AMOUNT[::-1] / 9}
FAIR = {"constraints": [Parity("selection_rate", 0.05)]}
PAIRS = {"interactions": [("plan", "score"), ("age", "from")]}
LOGISTIC = linear_model.LogisticRegression()
BUDGET = get_measure("value_at_k", k=0.1)


def plug_in(estimator=None, loss="f1", **params):
    return PlugInClassifier(estimator, loss, cv=2, random_state=0, **params)


# Each is a model, its target, and what else it is fitted with.
KINDS = {
    "first class positive": (StructSVC(pos_label="pays"), Y),
    "booleans": (StructSVC("auc", max_features=2), GRADES > 0),
    "limit": (StructSVC("recall", constraints=[AtLeast("precision", 0.6)]), Y),
    "parity": (StructSVC(**FAIR), Y, {"sensitive_features": GROUP}),
    "budget": (StructSVC(BUDGET, pos_label="pays"), Y, MONEY),
    "profit": (StructSVC("profit"), GRADES // 2, COSTS),
    "classes": (StructSVC("f1_macro"), CLASSES),
    "two classes alike": (StructSVC("f1_macro"), Y),
    "labels": (StructSVC("f1_micro"), sparse.csr_array(LABELS)),
    "top labels": (StructSVC(get_measure("precision_at_k", k=2)), LABELS),
    "cross-validated": (StructSVCCV("f1_macro", Cs=[1], cv=2), GRADES),
    "ranker": (StructRanker("ndcg"), GRADES, {"qid": QID}),
    "weighted": (ERMClassifier(pos_label="pays"), Y),
    "additive": (StructGAM(pos_label="pays", **PAIRS), Y),
    "additive codes": (StructGAM(categorical_features=["kids", "owner"], interactions=0), Y),
    "additive limit": (StructGAM("recall", constraints=[AtLeast("precision", 0.6)], **PAIRS), Y),
    "additive money": (StructGAM(BUDGET, **PAIRS), Y, MONEY),
    "additive classes": (StructGAM("f1_macro", **PAIRS), CLASSES),
    "additive two alike": (StructGAM("f1_macro", interactions=0), Y),
    "additive labels": (StructGAM("f1_macro", **PAIRS), LABELS),
    "additive ranker": (StructGAMRanker("ndcg", **PAIRS), GRADES, {"qid": QID}),
    "additive plug-in": (plug_in(StructGAM(interactions=0)), Y),
    "plug-in prior": (plug_in(prior=0.1, pos_label="pays"), Y),
    "plug-in margins": (plug_in(LinearSVC(), pos_label="pays"), Y),
    "plug-in regressor": (plug_in(linear_model.Ridge(), pos_label=0), GRADES // 2),
    "plug-in huber": (plug_in(linear_model.SGDClassifier("log_loss", random_state=0)), Y),
    "plug-in groups": (plug_in(**FAIR), Y, {"sensitive_features": GROUP}),
    "plug-in profit": (plug_in(loss="profit"), GRADES // 2, COSTS),
    "plug-in budget": (plug_in(LinearSVC(), BUDGET), Y, MONEY),
    "plug-in classes": (plug_in(loss="f1_macro"), CLASSES),
    "plug-in two alike": (plug_in(LinearSVC(), "f1_macro"), Y),
    "plug-in costs": (plug_in(loss="balanced_accuracy", rule="closed_form"), CLASSES),
    "plug-in order": (plug_in(loss="quadratic_kappa"), GRADES),
    "plug-in cuts": (plug_in(linear_model.Ridge(), "quadratic_kappa"), GRADES),
    "plug-in labels": (plug_in(loss="f1_macro"), np.column_stack([LABELS, 0 * GRADES])),
    "plug-in samples": (plug_in(LinearSVC(), "f1_samples"), LABELS),
    "calibrated": (CalibratedRanker(cv=2, pos_label="pays"), Y),
    "thresholded": (ThresholdedRanker(cv=2), Y),
    "softmax": (LOGISTIC, CLASSES),
    "regression": (linear_model.Ridge(), SIGNAL),
    "fixed cut": (FixedThresholdClassifier(LOGISTIC, threshold=0.9, pos_label="pays"), Y),
    "one against the rest": (OneVsRestClassifier(LOGISTIC), CLASSES),
    "each label": (OneVsRestClassifier(LOGISTIC), LABELS),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_model_is_saved_and_exported(name, tmp_path):
    model, y, metadata = (*KINDS[name], {})[:3]
    train, new = (COARSE, NEW) if name.startswith("additive") else (PLAIN, NEW_PLAIN)
    model = clone(model).fit(train, y, **metadata)
    needed = {key: metadata[key][: len(NEW)] for key in getattr(model, "prediction_metadata_", ())}
    if "amount" in needed:
        needed["amount"] = np.append(0, needed["amount"][1:])
    loaded = round_trip(model, tmp_path)
    assert_same(loaded, model, new, **needed)
    assert_agrees(loaded, new, **needed)


@pytest.mark.parametrize("name", sorted(public_estimators().keys() - {"TablePreprocessor"}))
def test_every_public_estimator_is_exported(name):
    model = public_estimators()[name]()
    quick = {"n_estimators": 15, "Cs": [1], "cv": 2, "n_weights": 5, "interactions": 1}
    model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params().keys()})
    assert_agrees(model.fit(PLAIN.round(), GRADES // 2), 1.5 * NEW_PLAIN)


MORE_STEPS = {
    "products": numeric(
        pre.StandardScaler(), pre.PolynomialFeatures(), decomposition.PCA(5, whiten=True)
    ),
    "box-cox": numeric(
        pre.MinMaxScaler((1, 2), clip=True), pre.PowerTransformer("box-cox", standardize=False)
    ),
}
EXPORTED_STEPS = {name: step for name, step in STEPS.items() if name != "mixed"} | MORE_STEPS


@pytest.mark.parametrize("name", EXPORTED_STEPS)
def test_a_pipeline_agrees_on_missing_values_and_unseen_categories(name):
    model = make_pipeline(clone(EXPORTED_STEPS[name]), ERMClassifier()).fit(X, Y)
    assert_agrees(model, NEW.dropna(subset="score") if name == "by type" else NEW)


def test_an_additive_model_after_a_pipeline_cuts_at_the_same_values():
    model = make_pipeline(clone(STEPS["ordinal"]), StructGAM(interactions=1)).fit(COARSE, Y)
    assert_agrees(model, NEW)


def test_values_on_and_beside_an_edge_fall_into_the_same_bins():
    model = StructGAM(interactions=0).fit(X[['in"come', "score"]] * [1e-7, 1 / 3], Y)
    edges = np.concatenate([term.axes[0].edges for term in model.terms_])
    values = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    assert_agrees(model, pd.DataFrame({'in"come': values, "score": values}))


ODD = [
    "'; DROP TABLE rows; --",
    'a""b',
    "order",
    "/* x",
    "t",
    "?",
    "$1",
    "a.b",
    "line\nbreak",
    "\\'",
    "{x}",
    "日本",
    "NULL",
    "x\0y",
]


@pytest.mark.parametrize(
    "model", [StructGAM(interactions=1), make_pipeline(pre.OneHotEncoder(), LOGISTIC)]
)
def test_names_categories_and_labels_stay_text(model):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(ODD, 400) for name in [*ODD[:-1], "label", "value_1"]})
    risk = rows.map(ODD.index).sum(axis=1)
    model = clone(model).fit(rows, np.where(risk > risk.median(), ODD[0], ODD[9]))
    shown = rows[:50].replace(ODD[-1], ODD[0])  # PostgreSQL cannot store the character 0
    assert_agrees(model, shown)
    for dialect in AT_HAND:
        given = shown if dialect == "postgres" else rows[:50]
        found = run_sql(to_sql(model, ODD[0], dialect, keep=ODD[1]), given, dialect, table=ODD[0])
        assert list(found) == [ODD[1], "score", "label"]
        assert found[ODD[1]].tolist() == given[ODD[1]].tolist()
        np.testing.assert_allclose(found["score"], model.decision_function(given), atol=1e-9)


def test_the_command_line_s_spellings_of_a_category_are_known():
    names = ["New York", "Île-de-France", "Straße", "1.5", "7", "ΟΔΟΣ", None]
    rows = pd.DataFrame({"place": np.resize(np.array([*names, "x"], object), 200)})
    model = make_pipeline(TablePreprocessor(), linear_model.Ridge()).fit(rows, np.arange(200) % 8)
    spelt = [
        " new  YORK\t",
        "ÎLE-DE-FRANCE",
        "I\u0302le-de-France",
        "STRASSE",
        "1.50",
        "+07.0",
        "οδος",
        " ",
        "new",
        "7a",
    ]
    assert_agrees(model, pd.DataFrame({"place": [*names, *spelt]}))


def test_a_row_that_the_model_would_refuse_gets_no_score():
    rows = X[["plan", "score"]]
    steps = make_column_transformer((pre.OneHotEncoder(), ["plan"]), remainder="passthrough")
    model = make_pipeline(steps, LOGISTIC).fit(rows, CLASSES)
    new = pd.DataFrame({"plan": ["plus", "gold", "plus"], "score": [0.1, 0.1, np.nan]})
    for engine, found in exported(model, new):
        assert pd.isna(found["score"]).all(axis=1).tolist() == [False, True, True]
        assert engine == "onnx" or pd.isna(found["label"]).tolist() == [False, True, True]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_text_among_numbers_and_an_absent_column_are_errors(dialect):
    query = to_sql(StructGAM().fit(X[["age"]], Y), dialect=dialect)
    errors = duckdb.Error, sqlite3.Error, pd.errors.DatabaseError
    with pytest.raises(errors, match=r"(number in age: |string ['\"])12,5"):
        run_sql(query, pd.DataFrame({"age": ["40", "12,5"]}), dialect)
    with pytest.raises(errors, match=r"no such column|does not have a column"):
        run_sql(query, pd.DataFrame({"years": [40]}), dialect)


def test_a_wide_model_and_one_of_many_categories_stay_within_the_engines_limits():
    rng = np.random.default_rng(0)
    narrow = rng.normal(size=(30, 45))  # of which there are 1,035 products and columns
    wide = make_pipeline(pre.PolynomialFeatures(interaction_only=True), linear_model.Ridge())
    assert_agrees(wide.fit(narrow, narrow[:, 0]), narrow[:3])
    rows = pd.DataFrame({"shop": [f"Shop {at}" for at in range(1200)] * 2})
    model = make_pipeline(TablePreprocessor(), linear_model.Ridge())
    assert_agrees(model.fit(rows, rng.normal(size=2400)), rows[::97])


def test_columns_can_be_given_other_names():
    model = StructSVC(BUDGET).fit(PLAIN, Y, amount=AMOUNT)
    rows = pd.DataFrame(NEW_PLAIN.clip(0), columns=list("abcdef"))
    expected = model.decision_function(rows.to_numpy(), amount=rows["b"])
    for _, found in exported(model, rows, columns=list(rows), amount="b"):
        np.testing.assert_allclose(found["score"], expected, atol=1e-9)
    query = to_sql(model, ("temp", "main", "rows"), columns=list(rows), amount="b")
    assert len(run_sql(query, rows, "duckdb")) == len(rows)


def test_a_search_is_exported_as_its_best_model():
    assert_agrees(GridSearchCV(ERMClassifier(), {"C": [1]}, cv=2).fit(PLAIN, Y), NEW_PLAIN)


def test_an_onnx_model_takes_no_rows_too():
    found = run_onnx(to_onnx(StructGAM("f1_macro", **PAIRS).fit(COARSE, CLASSES)), NEW[:0])
    assert found["score"].shape == (0, 3) and found["label"].shape == (0,)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
def test_other_dialects_are_written_and_mean_the_same(dialect):
    model = make_pipeline(TablePreprocessor(), ERMClassifier()).fit(X.drop(columns="from"), Y)
    (query,) = sqlglot.transpile(to_sql(model, dialect=dialect), dialect, "duckdb")
    rows = NEW.drop(columns="from")
    scores = run_sql(query.replace("RAISE_ERROR", "ERROR"), rows, "duckdb").iloc[:, 0]
    np.testing.assert_allclose(scores, model.decision_function(rows), atol=1e-5)


class Mine(ERMClassifier):
    pass


@pytest.mark.parametrize("export", [to_sql, to_onnx])
@pytest.mark.parametrize(
    "model, message",
    [
        (DecisionTreeClassifier(), "DecisionTreeClassifier cannot be exported"),
        (plug_in(DecisionTreeClassifier()), "DecisionTreeClassifier cannot be exported"),
        (Mine(), "Mine cannot be exported"),
        (TablePreprocessor(), "TablePreprocessor transforms rows"),
        (make_pipeline(impute.KNNImputer(), LOGISTIC), "KNNImputer cannot be exported"),
        (make_pipeline(pre.FunctionTransformer(np.tanh), LOGISTIC), "of tanh cannot"),
        (make_pipeline(pre.PowerTransformer(), LOGISTIC), "standardize=False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_exported_is_named(export, model, message):
    with pytest.raises(ValueError, match=message):
        export(clone(model).fit(PLAIN, Y))


def test_other_faults_are_named():
    model = StructSVC().fit(PLAIN, Y)
    cased = LinearSVC().fit(pd.DataFrame(PLAIN[:, :2], columns=["a", "A"]), Y)
    for message, given, options in [
        ("not fitted", StructSVC(), {}),
        ("no probabilities", model, {"probability": True}),
        ("6 names", model, {"columns": ["a"]}),
        ("'a' twice", model, {"columns": list("abcdea")}),
        ("does not decide by amount", model, {"amount": "x0"}),
        ("cannot tell apart", model, {"keep": ["Score"]}),
        ("cannot tell apart", cased, {}),
        ("Unknown dialect", model, {"dialect": "sqlight"}),
        ("RidgeClassifier", linear_model.RidgeClassifier().fit(PLAIN, LABELS), {}),
        ("free text", make_pipeline(CountVectorizer(), LOGISTIC).fit(X["plan"], Y), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            to_sql(given, **options)
