"""Models come back bit for bit, from files that hold no more than they need."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from structperf import (
    ConfusionLoss,
    ERMClassifier,
    PlugInClassifier,
    StructGAM,
    StructRanker,
    StructSVC,
    StructSVCCV,
    TablePreprocessor,
    get_loss,
    load,
    save,
)
from structperf.adapters import as_model
from structperf.registry import LOSSES
from structperf.store import load_model
from tests.store.stored import round_trip, scores

X, y = make_classification(60, 4, weights=[0.7], random_state=0)
FRAME = pd.DataFrame(X, columns=["a", "b", "größe", "d"])


@pytest.mark.parametrize(
    "model",
    [
        StructSVC(get_loss("partial_auc", beta=0.3), pos_label=0),
        StructSVC("f1", solver="pegasos", surrogate="hinge", max_iter=20, random_state=0),
        StructSVCCV(Cs=[0.1, 1], cv=StratifiedKFold(2), surrogate=("hinge", "auto")),
        StructRanker(get_loss("ndcg", k=5)),
        ERMClassifier("square", cost=0.3),
        PlugInClassifier(loss="mcc", prior=0.1),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_everything_comes_back(model, tmp_path):
    loaded = round_trip(model.fit(FRAME, y), tmp_path)
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    assert scores(loaded, FRAME).tobytes() == scores(model, FRAME).tobytes()
    assert loaded.score(FRAME, y) == model.score(FRAME, y)
    for name, value in vars(model).items():
        if name.endswith("_") and name not in ("estimator_", "model_"):
            assert type(getattr(loaded, name)) is type(value)
            np.testing.assert_equal(getattr(loaded, name), value)
    assert scores(clone(loaded).fit(FRAME, y), FRAME).tolist() == scores(model, FRAME).tolist()


@pytest.mark.parametrize(
    "inner",
    [
        linear_model.LogisticRegression(class_weight={0: 1, 1: 2}),
        linear_model.LogisticRegressionCV(Cs=2, cv=2),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        linear_model.Perceptron(),
        linear_model.RidgeClassifier(),
        linear_model.Ridge(),
        linear_model.LinearRegression(),
        LinearSVC(),
        LinearDiscriminantAnalysis(),
        make_pipeline(StandardScaler(), MinMaxScaler(), MaxAbsScaler(), LinearSVC()),
        FrozenEstimator(linear_model.LogisticRegression().fit(X, y)),
        ERMClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_plug_in_over_linear_models(inner, tmp_path):
    small = X.astype(np.float32)
    model = PlugInClassifier(inner, cv=2, random_state=np.random.RandomState(0)).fit(small, y)
    loaded = round_trip(model, tmp_path)
    assert scores(loaded, small).tobytes() == scores(model, small).tobytes()


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 1], dtype=np.int8),
        np.array([0, 2**63 + 1], dtype=np.uint64),
        np.array([0, 2], dtype=np.float32),
        np.array(["nein", "já"], dtype="U10"),
        np.array(["nan", "1"], dtype=object),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_dtype(classes, tmp_path):
    model = ERMClassifier(pos_label=classes[0]).fit(X, classes[y])
    predicted = round_trip(model, tmp_path).predict(X)
    np.testing.assert_array_equal(predicted, model.predict(X), strict=True)


def test_code_is_refused_at_save(tmp_path):
    class Mine(ERMClassifier):
        pass

    dice = ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn))
    for model, message in [
        (StructSVC(dice), "Register it"),
        (PlugInClassifier(DecisionTreeClassifier()), "no DecisionTreeClassifier"),
        (Mine(), "not a subclass"),
    ]:
        model.fit(X, y)
        with pytest.raises(ValueError, match=message):
            save(model, tmp_path / "m.json")
    with pytest.raises(NotFittedError):
        save(StructSVC(), tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_a_registered_loss_is_saved_by_name_and_needed_to_load(tmp_path, monkeypatch):
    def tversky(a=0.5):
        return ConfusionLoss(lambda tp, fp, fn, tn: tp / (tp + a * fp + (1 - a) * fn))

    with monkeypatch.context() as patch:
        patch.setitem(LOSSES.registered, "my_tversky", tversky)
        model = StructSVC(get_loss("my_tversky", a=0.2)).fit(X, y)
        assert round_trip(model, tmp_path).loss_.params == {"a": 0.2}
    with pytest.raises(ValueError, match=r"needs the loss 'my_tversky'.*install the plugin"):
        load(tmp_path / "m.json")


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(failure, tmp_path, monkeypatch):
    def fail(descriptor):
        raise failure

    path = tmp_path / "m.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        save(ERMClassifier().fit(X, y), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(mode=0o600)
    link.symlink_to(real)
    save(ERMClassifier().fit(X, y), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert isinstance(load(real), ERMClassifier)


def test_the_model_alone_is_read_without_scikit_learn(tmp_path):
    model = make_pipeline(StandardScaler(), PlugInClassifier(cv=2)).fit(FRAME, y)
    save(model, path := tmp_path / "m.json")
    code = (
        "import sys, numpy; from structperf.store import load_model; "
        "print(load_model(sys.argv[1]).predict(numpy.eye(4)).tolist(), 'sklearn' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    expected = model.predict(pd.DataFrame(np.eye(4), columns=FRAME.columns)).tolist()
    assert printed.strip() == f"{expected} False"


def test_a_bare_model_comes_back_and_an_estimators_is_stored_once(tmp_path):
    estimator = StructGAM(interactions=0).fit(FRAME, y)
    assert round_trip(estimator, tmp_path).model_.terms
    whole = json.loads((tmp_path / "m.json").read_text())
    assert whole["python"]["fitted"]["model_"] == {"type": "same", "as": whole["model"]["id"]}
    for model in (load_model(tmp_path / "m.json"), round_trip(as_model(estimator), tmp_path)):
        assert type(model) is type(estimator.model_)
        assert model.predict_proba(FRAME).tobytes() == estimator.predict_proba(FRAME).tobytes()


def test_a_pipeline_is_saved_without_what_its_model_does_not_use(tmp_path):
    rows = FRAME.assign(email=[f"user{i % 9}@example.com" for i in range(len(y))])
    model = make_pipeline(TablePreprocessor(), StructSVC(max_features=1)).fit(rows, y)
    assert scores(round_trip(model, tmp_path), rows).tolist() == scores(model, rows).tolist()
    assert "@example" not in (tmp_path / "m.json").read_text()
    assert "email=user0@example.com" in model[0].get_feature_names_out()


@pytest.mark.parametrize("loss", ["f_beta", get_loss("f_beta", beta=3)])
def test_a_search_sets_the_parameters_of_the_measure(loss, tmp_path):
    model = make_pipeline(StandardScaler(), StructSVC(loss))
    search = GridSearchCV(model, {"structsvc__loss__beta": [0.5, 2]}, cv=2, error_score="raise")
    best = search.fit(X, y).best_params_["structsvc__loss__beta"]
    assert round_trip(search.best_estimator_, tmp_path)[-1].loss_ == get_loss("f_beta", beta=best)
    assert model[-1].loss == loss
    with pytest.raises(ValueError, match="its parameters are: beta"):
        StructSVC(loss).set_params(loss__gamma=1)


@pytest.mark.filterwarnings("error")
def test_saving_warns_of_nothing(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"flag": rng.random(400) < 0.5, "size": rng.normal(1e6, 1e3, 400)})
    y = rng.logistic(size=400) < 2 * rows["flag"] - 1
    save(StructGAM().fit(rows, y), tmp_path / "m.json")
    assert "flag" in load(tmp_path / "m.json").term_names_
