"""Every public estimator, measure and usual pipeline comes back from a model file whole."""

import json
from contextlib import suppress

import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition, feature_selection, impute
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from structperf import (
    CalibratedRanker,
    ERMClassifier,
    PlugInClassifier,
    StructGAM,
    StructSVC,
    TablePreprocessor,
    ThresholdedRanker,
    available_measures,
    get_measure,
    save,
)
from structperf.losses.tasks import for_task, serves
from structperf.store import load_model
from structperf.store.classes import public_estimators
from structperf.store.decode import Decoder
from structperf.store.encode import Encoder
from structperf.surrogates.auto import Auto
from tests.messy import GRADES, NEW, NUMBERS, TEXTS, X, Y
from tests.store.stored import round_trip

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

PLAIN = TablePreprocessor().fit_transform(X)


def outputs(model, X, **metadata):
    methods = [m for m in ("predict", "decision_function", "transform") if hasattr(model, m)]
    found = [getattr(model, method)(X, **metadata) for method in methods]
    found += [model.predict_proba(X)] if hasattr(model, "predict_proba") else []
    return [part.toarray() if sparse.issparse(part) else np.asarray(part) for part in found]


def assert_same(loaded, model, X, **metadata):
    for ours, theirs in zip(*(outputs(m, X, **metadata) for m in (loaded, model)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", public_estimators())
def test_every_public_estimator_comes_back_and_refits(name, tmp_path):
    model = public_estimators()[name]()
    quick = {"n_estimators": 5, "Cs": [1], "cv": 2, "n_weights": 5, "interactions": 1}
    model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params().keys()})
    rows, y = PLAIN[:100, :4], GRADES[:100] // 2
    loaded = round_trip(model.fit(rows, y), tmp_path)
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    assert_same(loaded, model, PLAIN[100:, :4])
    assert_same(clone(loaded).fit(rows, y), model, PLAIN[100:, :4])


def test_the_search_for_public_estimators_finds_them():
    assert {"StructGAM", "CalibratedRanker", "PAUCBoost"} <= public_estimators().keys()


def test_every_measure_comes_back():
    measures = [get_measure("ndcg@3"), get_measure("f_beta", beta=2, average="weighted")]
    for name in available_measures():
        with suppress(ValueError):  # it needs a parameter
            measures.append(get_measure(name))
    assert len(measures) > 50
    tasks = ("binary", "classes", "labels")
    measures += [for_task(m, task)[0] for m in measures for task in tasks if serves(m, task)]
    for measure in measures:
        assert Decoder()(json.loads(json.dumps(Encoder()(measure, "loss")))) == measure


def encoded(encoder, numbers=None):
    numbers = numbers or make_pipeline(impute.SimpleImputer(), pre.StandardScaler())
    return make_column_transformer((numbers, NUMBERS), (encoder, [*TEXTS, "kids", "owner"]))


def numeric(*steps):
    return encoded("drop", make_pipeline(impute.SimpleImputer(strategy="median"), *steps))


IGNORE = {"handle_unknown": "ignore"}
RARE = {"handle_unknown": "infrequent_if_exist"}
CODES = {"handle_unknown": "use_encoded_value", "unknown_value": -1, "encoded_missing_value": -2}
STEPS = {
    "table": TablePreprocessor(categorical=["kids"]),
    "one-hot": encoded(pre.OneHotEncoder(**IGNORE)),
    "drop": encoded(pre.OneHotEncoder(drop="first", dtype=np.float32, **IGNORE)),
    "rare": encoded(pre.OneHotEncoder(min_frequency=25, drop="if_binary", **RARE)),
    "all rare": encoded(pre.OneHotEncoder(min_frequency=0.35, **RARE)),
    "few": encoded(pre.OneHotEncoder(max_categories=3, sparse_output=False, **IGNORE)),
    "ordinal": encoded(pre.OrdinalEncoder(**CODES)),
    "rare ordinal": encoded(pre.OrdinalEncoder(min_frequency=25, **CODES)),
    "target": encoded(pre.TargetEncoder(cv=KFold(2))),
    "filled text": encoded(
        make_pipeline(
            impute.SimpleImputer(strategy="constant", fill_value="none", add_indicator=True),
            pre.OneHotEncoder(**IGNORE),
        )
    ),
    "by type": ColumnTransformer(
        [
            ("text", pre.OneHotEncoder(**IGNORE), make_column_selector(dtype_exclude="number")),
            ("first", impute.SimpleImputer(add_indicator=True), slice(0, 1)),
            ("none", pre.RobustScaler(), []),
            ("gaps", impute.MissingIndicator(error_on_new=False), X.columns[[0, 5]]),
            ("gone", "drop", ["score"]),
        ],
        remainder="passthrough",
        transformer_weights={"first": 0.1},
    ),
    "frames": make_pipeline(
        make_column_transformer(
            (impute.SimpleImputer(strategy="most_frequent"), TEXTS),
            (impute.SimpleImputer(), NUMBERS),
            verbose_feature_names_out=False,
        ),
        make_column_transformer(
            (pre.OneHotEncoder(sparse_output=False, **IGNORE), TEXTS), remainder=pre.MinMaxScaler()
        ),
    ).set_output(transform="pandas"),
    "robust": numeric(pre.RobustScaler(), pre.MaxAbsScaler(), pre.MinMaxScaler(clip=True)),
    "log": numeric(pre.FunctionTransformer(np.log1p), pre.StandardScaler(with_mean=False)),
    "bins": numeric(pre.KBinsDiscretizer(4, quantile_method="linear")),
    "chosen": numeric(pre.StandardScaler(), feature_selection.SelectKBest(k=2), pre.Binarizer()),
    "union": numeric(pre.StandardScaler(), make_union(pre.Binarizer(), "passthrough")),
    "power": numeric(pre.PowerTransformer(standardize=False), pre.Normalizer()),
    "mixed": numeric(
        pre.QuantileTransformer(n_quantiles=9), pre.PolynomialFeatures(), decomposition.PCA(3)
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_pipeline_comes_back_and_refits(name, tmp_path):
    model = make_pipeline(clone(STEPS[name]), ERMClassifier()).fit(X, Y)
    loaded = round_trip(model, tmp_path)
    assert_same(loaded, model, NEW)
    assert_same(clone(loaded).fit(X, Y), model, NEW)
    assert_same(round_trip(loaded, tmp_path), model, NEW)
    if name != "log":  # which has no names for its output
        assert list(loaded[0].get_feature_names_out()) == list(model[0].get_feature_names_out())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, object])
@pytest.mark.parametrize("strategy", ["mean", "most_frequent", "constant"])
def test_an_imputer_fills_in_the_type_that_it_was_fitted_on(dtype, strategy, tmp_path):
    imputer = impute.SimpleImputer(missing_values=-1, strategy=strategy)
    imputer.fit(np.array([[1.1, -1, 3], [2.2, -1, -1], [4.7, -1, 3]]).astype(dtype))
    assert_same(round_trip(imputer, tmp_path), imputer, np.array([[-1, 2.5, -1.0]]))


@pytest.mark.parametrize(
    "model",
    [
        CalibratedRanker(make_pipeline(TablePreprocessor(), ERMClassifier()), cv=2),
        ThresholdedRanker(make_pipeline(STEPS["one-hot"], ERMClassifier()), cv=2),
        PlugInClassifier(StructGAM(interactions=0), cv=2),
        make_pipeline(STEPS["one-hot"], FixedThresholdClassifier(LogisticRegression())),
        make_pipeline(TablePreprocessor(), StructSVC(surrogate=Auto(), max_features=3)),
        Pipeline(
            [("skipped", "passthrough"), ("gam", StructGAM(interactions=[("plan", "score")]))]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_wrappers_of_raw_columns_come_back(model, tmp_path):
    assert_same(round_trip(clone(model).fit(X, Y), tmp_path), clone(model).fit(X, Y), NEW)


@pytest.mark.parametrize(
    "model, message",
    [
        (make_pipeline(pre.FunctionTransformer(lambda x: x), ERMClassifier()), "not the function"),
        (make_pipeline(impute.KNNImputer(), ERMClassifier()), "no KNNImputer"),
        (make_pipeline(pre.PowerTransformer(), ERMClassifier()), "standardize=False"),
        (GridSearchCV(ERMClassifier(), {"C": [1]}, cv=2), "save its best_estimator_"),
        (CalibratedClassifierCV(ERMClassifier(), cv=2), "CalibratedRanker does the same"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_saved_is_named(model, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        save(model.fit(PLAIN[:, :2], Y), tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        TfidfVectorizer(ngram_range=(2, 3), analyzer="char_wb", use_idf=False, sublinear_tf=True),
        TfidfVectorizer(stop_words=["the"], min_df=2, dtype=np.float32),
        make_pipeline(CountVectorizer(binary=True), TfidfTransformer()),
    ],
)
def test_a_model_of_text_comes_back(vectorizer, tmp_path):
    words = np.random.default_rng(0).choice(["the", "good", "bad", "Évry", "so", "not"], (80, 4))
    texts, y = list(map(" ".join, words)), (words == "good").any(axis=1)
    model = make_pipeline(vectorizer, ERMClassifier()).fit(texts[:60], y[:60])
    loaded = round_trip(model, tmp_path)
    assert_same(loaded, model, texts[60:])
    assert_same(clone(loaded).fit(texts[:60], y[:60]), model, texts[60:])
    found = load_model(tmp_path / "m.json").decision_function(texts[60:])
    np.testing.assert_allclose(found, model.decision_function(texts[60:]), atol=1e-5)
