"""Models come back bit for bit, and a damaged file is never more than a ValueError."""

import copy
import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from structperf import (
    ConfusionLoss,
    ERMClassifier,
    PlugInClassifier,
    StructRanker,
    StructSVC,
    StructSVCCV,
    get_loss,
    load,
    save,
)
from structperf.registry import LOSSES
from tests.store.stored import round_trip, scores

DATA = Path(__file__).parents[1] / "fixtures"
# Never regenerate these: they stand for the files that users already have.
STORED = DATA / "format-1"
SCORES = json.loads((STORED / "expected.json").read_text())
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
        if name.endswith("_") and name != "estimator_":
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


def stored_scores(model, name):
    inputs = {"table": DATA / "loans.csv", "svmlight": DATA / "queries.txt"}
    return scores(model, inputs.get(name, np.array([[1, -2, 0.5, 0], [0.25, 1, -1, 3]])))[:2]


@pytest.mark.parametrize("name", SCORES)
def test_stored_samples_of_version_1_still_load(name):
    model = load(STORED / f"{name}.json")
    np.testing.assert_allclose(stored_scores(model, name), SCORES[name], rtol=1e-12)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"version": 1', '"version": 4', "format version 4.*upgrade"),
        ('"version": 1', '"version": "1"', "damaged"),
        ('"type": "StructSVC"', '"type": "os.system"', "not a class that a model file can hold"),
        ('"n_iter_"', '"predict"', "not the name of a fitted attribute"),
        ('"n_features_in_": 4', '"n_features_in_": 1000000000000', "4 coefficients"),
        ('"n_features_in_": 4', '"n_features_in_": NaN', "NaN is not JSON"),
        ('"dtype": "float64"', '"dtype": "str999999999"', "not supported"),
        ('"C":', '"newer":', "no parameter 'newer'"),
        ('"model":', '"model": ' + "[" * 100_000, "damaged"),
    ],
    ids=lambda value: value[:25],
)
def test_a_wrong_file_gets_a_clear_error(old, new, message, tmp_path):
    text = (STORED / "svc.json").read_text()
    assert old in text
    (tmp_path / "m.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=rf"m\.json: .*{message}"):
        load(tmp_path / "m.json")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.json"


def loads_or_refuses(path, name):
    """A file that loads must also work, unless it names columns that the data lacks."""
    try:
        model = load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            assert stored_scores(model, name).shape == (2,)
        except ValueError:
            assert name in ("table", "svmlight")


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 2)):
            yield from places(node[key], (*path, key))


NAMES = st.sampled_from(sorted(SCORES))
WORDS = st.sampled_from(["type", "array", "float", "nan", "object", "StructSVC", "Labels", "f1"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@given(NAMES, st.floats(0, 1))
def test_a_truncated_file_is_refused(scratch, name, share):
    content = (STORED / f"{name}.json").read_bytes().rstrip()
    scratch.write_bytes(content[: int(share * (len(content) - 1))])
    with pytest.raises(ValueError, match=r"truncated|not a structperf model"):
        load(scratch)


@given(NAMES, st.integers(0), st.binary(max_size=2))
def test_changed_bytes_load_or_are_refused(scratch, name, at, new):
    content = (STORED / f"{name}.json").read_bytes()
    at %= len(content)
    scratch.write_bytes(content[:at] + new + content[at + 1 :])
    loads_or_refuses(scratch, name)


def mutated(text, data):
    """Return a JSON document with one value replaced, copied from elsewhere or deleted."""
    document = json.loads(text)
    paths = st.sampled_from(list(places(document))[1:])

    def parent_and_key(path):
        node = document
        for key in path[:-1]:
            node = node[key]
        return node, path[-1]

    parent, key = parent_and_key(data.draw(paths))
    match data.draw(st.sampled_from(["replace", "swap", "delete"])):
        case "replace":
            parent[key] = data.draw(VALUES)
        case "swap":
            other, other_key = parent_and_key(data.draw(paths))
            parent[key] = copy.deepcopy(other[other_key])
        case "delete":
            del parent[key]
    return json.dumps(document)


@settings(max_examples=200)
@given(NAMES, st.data())
def test_changed_values_load_or_are_refused(scratch, name, data):
    scratch.write_text(mutated((STORED / f"{name}.json").read_text(), data))
    loads_or_refuses(scratch, name)
