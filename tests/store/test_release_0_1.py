"""What release 7cba29d pickled or saved opens with the same scores, and goes on working."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from structperf import get_measure
from structperf.metrics import make_scorer
from tests.store.stored import FIXTURES, opened, released, round_trip, scores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORED = released("release-0.1.0/objects.pickle.xz")
X, MODELS = STORED["X"], STORED["models"]


def arguments(name, rows=slice(None)):
    queries = {"qid": STORED["qid"][rows]} if "ranker" in name else {}
    return {"X": X[rows], "y": STORED["words" if "words" in name else "y"][rows], **queries}


@pytest.mark.parametrize(
    "name, form", [(n, form) for n in MODELS for form in ("pickle", "file") if form in MODELS[n]]
)
def test_a_model_scores_the_same_and_goes_on_working(name, form, tmp_path):
    stored = MODELS[name]
    model = opened(stored, form, tmp_path)
    for same in (model, round_trip(model, tmp_path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(scores(same, X), stored["scores"], rtol=1e-12, atol=1e-14)
        if "ranker" not in name:
            np.testing.assert_array_equal(same.predict(X), stored["predicted"], strict=True)
        assert same.score(**arguments(name)) == pytest.approx(stored["score"])
    if hasattr(model, "explain"):
        np.testing.assert_allclose(model.explain(X).sum(axis=1), stored["scores"], atol=1e-12)

    unfitted = pickle.loads(stored["unfitted"])
    assert repr(clone(model)) == repr(unfitted)
    assert model.get_params().keys() >= type(model)().get_params().keys()
    if form == "pickle" and "stream" not in name:
        refitted = [one.fit(**arguments(name, slice(40))) for one in (model, unfitted)]
        assert np.corrcoef([scores(one, X) for one in refitted])[0, 1] > 0.999


@pytest.mark.parametrize("name", [name for name in MODELS if "continued" in MODELS[name]])
def test_an_open_stream_goes_on_with_the_rows_that_it_had(name):
    model = pickle.loads(MODELS[name]["pickle"]).partial_fit(**arguments(name, slice(80, None)))
    np.testing.assert_allclose(scores(model, X), MODELS[name]["continued"], atol=1e-6)


@pytest.mark.parametrize("name", STORED["measures"])
def test_a_measure_and_its_scorer_give_the_same_value(name):
    measure, scorer, value = STORED["measures"][name]
    measure, model = pickle.loads(measure), pickle.loads(MODELS["erm"]["pickle"])
    assert measure == get_measure(name) and repr(measure) == repr(get_measure(name))
    for same in (pickle.loads(scorer), make_scorer(measure)):
        assert same(model, X, STORED["y"]) == pytest.approx(value, rel=1e-12)
        assert repr(same) == repr(make_scorer(measure))
        same.get_metadata_routing()


@pytest.mark.parametrize("name, data", [("table", "loans.csv"), ("svmlight", "queries.txt")])
def test_a_pickled_model_of_the_command_line_scores_the_same(name, data, tmp_path):
    model, expected = pickle.loads(STORED[name][0]), STORED[name][1]
    for same in (model, round_trip(model, tmp_path)):
        np.testing.assert_allclose(same.decision_function(FIXTURES / data), expected, rtol=1e-12)
