"""A damaged or hostile file of any format is never more than a ValueError."""

import copy
import hashlib
import json
import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from structperf import ERMClassifier, StructGAM, load, save
from structperf.store import load_model
from tests.messy import NEW, NUMBERS, TEXTS, X, Y
from tests.store.stored import FIXTURES, released, scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# Never regenerate these: they stand for the files that users already have.
STORED = FIXTURES / "format-1"
SCORES = json.loads((STORED / "expected.json").read_text())


def stored_scores(model, name):
    inputs = {"table": FIXTURES / "loans.csv", "svmlight": FIXTURES / "queries.txt"}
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
        ('"n_features_in_": 4', '"n_features_in_": 1000000000000', "number of features"),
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


@pytest.fixture(scope="module")
def format_2():
    stored = released("release-0.2.0/stored.pickle.xz")
    texts = [stored["models"][name]["file"] for name in ("gam-array", "plug-in-profit", "boost")]
    return texts, stored["data"]


@given(st.integers(0, 2), st.data())
def test_changed_values_of_format_2_load_or_are_refused(scratch, format_2, which, data):
    texts, rows = format_2
    scratch.write_text(mutated(texts[which], data))
    try:
        model = load(scratch)
    except ValueError as error:
        assert str(error).startswith(f"{scratch}: ")
    else:
        with suppress(ValueError):
            assert model.predict(rows["numbers"], amount=rows["amount"]).shape == rows["y"].shape


@pytest.fixture(scope="module")
def documents(scratch):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = OneHotEncoder(min_frequency=25, handle_unknown="infrequent_if_exist")
    encoded = make_column_transformer((numbers, NUMBERS), (encoder, TEXTS))
    texts = []
    for model in [
        make_pipeline(encoded, ERMClassifier()),
        StructGAM(interactions=[("plan", "age")]),
    ]:
        vars(model.fit(X, Y)).pop("history_", None)
        save(model, scratch)
        texts.append(scratch.read_text())
    return texts


def signed(text):
    """Return a file with the checksum that the manual describes, as an attacker would."""
    document = json.loads(text)
    sections = {name: document[name] for name in ("model", "python") if name in document}
    digest = hashlib.sha256(json.dumps(sections).encode()).hexdigest()
    return json.dumps(document | {"checksum": f"sha256:{digest}"})


@pytest.mark.parametrize("reader", [load, load_model])
def test_a_changed_digit_is_noticed_but_no_change_of_layout(scratch, documents, reader):
    text = documents[1]
    at = text.index(".", text.index('"values"')) + 3
    scratch.write_text(text[:at] + str((int(text[at]) + 1) % 10) + text[at + 1 :])
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        reader(scratch)
    indented = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    scratch.write_bytes(indented.replace("\n", "\r\n").encode("utf-8-sig"))
    assert reader(scratch).predict(NEW).shape == (len(NEW),)


@settings(max_examples=120)
@given(st.integers(0, 1), st.sampled_from([load, load_model]), st.data())
def test_a_forged_file_is_refused_or_fails_only_on_its_columns(
    scratch, documents, which, read, data
):
    scratch.write_text(signed(mutated(documents[which], data)))
    try:
        model = read(scratch)
    except ValueError as error:
        assert str(error).startswith(f"{scratch}: ")
    else:
        with suppress(ValueError):  # a name or a category may have changed
            assert model.predict(NEW).shape == (len(NEW),)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"name": "numpy.float64"', '"name": "numpy.load"', "not a constant"),
        ('"type": "StandardScaler"', '"type": "Memory"', "not a class"),
        ('"n_features_in_": 7', '"n_features_in_": 7000000000', "too large"),
        ('"input": 0', '"input": -1', "not there"),
        ('"name": "fill"', '"name": "eval"', "operation is unknown"),
        ('"named": true', '"named": true, "newer": 1', "a newer structperf"),
        ('"intercept": ', '"intercept": {"type": "range", "stop": 99999999999}, "id": ', "large"),
        ('"intercept": ', '"intercept": {"type": "same", "as": 9, "id": 9}, "id": ', "damaged"),
    ],
)
def test_a_hostile_file_gets_a_clear_error(scratch, documents, old, new, message):
    scratch.write_text(signed(next(text for text in documents if old in text).replace(old, new)))
    with pytest.raises(ValueError, match=message):
        load(scratch)


def test_a_pipeline_never_gets_a_cache_from_a_file(scratch, documents, tmp_path):
    cached = documents[0].replace('"memory": null', f'"memory": {json.dumps(str(tmp_path))}')
    scratch.write_text(signed(cached))
    assert load(scratch).memory is None
