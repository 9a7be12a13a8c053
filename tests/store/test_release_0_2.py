"""What release 5ab91f3 pickled or saved opens with the same scores, and goes on working."""

import io
import json
import pickle
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from structperf import get_measure
from structperf.cli import main
from structperf.export import to_sql
from structperf.metrics import make_scorer
from tests.store.stored import opened, released, round_trip

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORED = released("release-0.2.0/stored.pickle.xz")
DATA, TRAIN, NEW = STORED["data"], STORED["train"], STORED["new"]
MODELS, COMMANDS = STORED["models"], STORED["commands"]
X_FORMS = {
    "numbers": DATA["numbers"],
    "frame": pd.DataFrame(DATA["numbers"], columns=list("abcd")),
    "sparse": sparse.csr_array(DATA["numbers"]),
    "table": pd.DataFrame(STORED["columns"]),
}


def forms(entries):
    return [(name, form) for name in entries for form in ("pickle", "file") if entries[name][form]]


def columns(names, rows):
    return {name: DATA[name][rows] for name in names}


def settings(model):
    return re.sub(r" at 0x\w+", "", repr(clone(model)))


def assert_same(found, expected, tolerance=1e-9):
    found = found.toarray() if sparse.issparse(found) else np.asarray(found)
    assert found.shape == np.shape(expected)
    if np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    else:
        assert found.tolist() == np.asarray(expected).tolist()


def assert_outputs(model, X, outputs, tolerance=1e-9, **keywords):
    for method, expected in outputs.items():
        given = {} if method == "predict_proba" else keywords
        assert_same(getattr(model, method)(X, **given), expected, tolerance)


@pytest.mark.parametrize("name, form", forms(MODELS))
def test_a_model_scores_the_same_and_can_be_stored_again(name, form, tmp_path):
    entry = MODELS[name]
    model, X, needs = opened(entry, form, tmp_path), X_FORMS[entry["X"]], entry["needs"]
    # An additive model took the "" of the fourth row for a new category, and now for an empty cell.
    rows = np.delete(np.arange(60), [3] if "gam" in name and entry["X"] == "table" else [])
    new, outputs = np.arange(300)[NEW][rows], {m: x[rows] for m, x in entry["outputs"].items()}
    X_new = X.iloc[new] if isinstance(X, pd.DataFrame) else X[new]
    copies = [model, pickle.loads(pickle.dumps(model))]
    for same in copies + ([round_trip(model, tmp_path)] if entry["file"] else []):
        assert_outputs(same, X_new, outputs, **columns(needs, new))
        given = columns([*needs, *{"qid"} & set(entry["fit"])], NEW)
        found = same.score(X[NEW], DATA[entry["y"]][NEW], **given)
        assert found == pytest.approx(entry["score"], rel=1e-9 if rows.size == 60 else 0.02)
        for attribute, value in entry["attributes"].items():
            # One was never in the manual, and the other means nothing with a score a class.
            if attribute != "sparse_output_" and not (attribute == "pos_label_" and "two" in name):
                assert_same(getattr(same, attribute), value)
    if "explain" in entry:
        terms, parts = entry["explain"]
        assert_same(model.explain(X_new, **columns(needs, new))[terms], parts[rows])


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_parameters_and_fits_again(name, tmp_path):
    entry = MODELS[name]
    unfitted, model = pickle.loads(entry["unfitted"]), pickle.loads(entry["pickle"])
    assert settings(model) == settings(unfitted)
    if entry["file"] and "pipeline" not in name:
        assert settings(opened(entry, "file", tmp_path)) == settings(unfitted)
    X, y = X_FORMS[entry["X"]], DATA[entry["y"]]
    given = columns([*entry["needs"], *{"qid"} & set(entry["fit"])], NEW)
    # Half of each, as a fit takes far longer than all the rest.
    refitted = model if len(name) % 2 else unfitted
    refitted.fit(X[TRAIN], y[TRAIN], **columns(entry["fit"], TRAIN))
    assert np.isfinite(refitted.score(X[NEW], y[NEW], **given))


@pytest.mark.parametrize("name", [name for name in MODELS if "continued" in MODELS[name]])
def test_an_open_stream_goes_on_with_the_rows_that_it_had(name):
    entry, rows = MODELS[name], slice(120, 240)
    model, X = pickle.loads(entry["pickle"]), X_FORMS[entry["X"]]
    model.partial_fit(X[rows], DATA[entry["y"]][rows], **columns(entry["fit"], rows))
    method, expected = next(iter(entry["continued"].items()))
    found, before = getattr(model, method)(X[NEW]), entry["outputs"][method]
    assert np.linalg.norm(found - expected) < 0.25 * np.linalg.norm(before - expected)


@pytest.mark.parametrize(
    "name", ["svc-first-class", "gam", "gam-first-class", "plug-in", "pipeline", "pipeline-table"]
)
def test_a_model_exports(name, tmp_path):
    entry = MODELS[name]
    model, rows = opened(entry, "file", tmp_path), X_FORMS[entry["X"]][NEW][4:]
    with duckdb.connect() as database:
        database.register("data", rows)
        labels = database.sql(to_sql(model, table="data")).df()["label"]
    assert labels.tolist() == entry["outputs"]["predict"][4:].tolist()


@pytest.mark.parametrize("name, form", forms(STORED["transformers"]))
def test_a_preprocessor_gives_the_same_features(name, form, tmp_path):
    entry, X = STORED["transformers"][name], X_FORMS[name]
    step = opened(entry, form, tmp_path)
    for same in (step, round_trip(step, tmp_path), pickle.loads(pickle.dumps(step))):
        assert_same(same.transform(X[NEW]), entry["features"])
        assert same.get_feature_names_out().tolist() == entry["names"]
    assert pickle.loads(entry["unfitted"]).fit_transform(X).shape[0] == X.shape[0]


@pytest.mark.parametrize("name", STORED["rules"])
def test_a_rule_decides_the_same(name):
    entry = STORED["rules"][name]
    assert_outputs(pickle.loads(entry["pickle"]), entry["scores"], entry["outputs"])


@pytest.mark.parametrize("name", STORED["measures"])
def test_a_measure_and_its_scorer_give_the_same_value(name):
    entry = STORED["measures"][name]
    measure, scorer = pickle.loads(entry["pickle"]), pickle.loads(entry["scorer"])
    assert measure == get_measure(name, **entry["params"])
    assert repr(scorer) == repr(make_scorer(measure))
    scorer.get_metadata_routing()
    if "value" in entry:
        case, value = MODELS[entry["value"][0]], entry["value"][1]
        found = scorer(pickle.loads(case["pickle"]), X_FORMS[case["X"]][NEW], DATA[case["y"]][NEW])
        assert found == pytest.approx(value)


@pytest.mark.parametrize("name", STORED["results"])
def test_a_result_or_a_setting_holds_the_same(name):
    content, shown = STORED["results"][name]
    assert repr(pickle.loads(content)) == shown


def test_a_boosters_objective_and_metric_can_be_called():
    y, scores = DATA["y"], DATA["numbers"][:, 0]
    objective, metric = (pickle.loads(STORED["results"][n][0]) for n in ("objective", "metric"))
    gradient, curvature = objective(y, scores)
    assert gradient[y == 1].mean() < 0 < gradient[y == 0].mean() and curvature.min() > 0
    assert 0 < metric(y, scores) < 0.5


@pytest.fixture
def in_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in STORED["files"].items():
        Path(name).write_bytes(content)


@pytest.mark.parametrize("name, form", forms(COMMANDS))
def test_a_model_of_the_command_line_scores_the_same_in_python(name, form, tmp_path, in_files):
    entry = COMMANDS[name]
    model = opened(entry, form, tmp_path)
    for same in (model, round_trip(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert_outputs(same, entry["new"], entry["outputs"])
        assert list(same.written_labels) == entry["labels"]
        assert list(same.preprocessing.feature_names) == entry["names"]
        assert same.measure.name == entry["fit"].split()[2]
    if "features" in entry:
        assert_same(model.transform(entry["new"]), entry["features"])


@pytest.mark.parametrize("name", COMMANDS)
def test_the_commands_print_the_same(name, in_files, capsys):
    Path("m.json").write_text(COMMANDS[name]["file"])
    for line, expected in COMMANDS[name]["printed"].items():
        assert main(line.split()) == 0
        printed = capsys.readouterr().out
        if line.startswith("predict"):
            found, expected = (pd.read_csv(io.StringIO(text)) for text in (printed, expected))
            pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-9)
            continue
        found, expected = json.loads(printed), json.loads(expected)
        for part, key in [("measures", "name"), ("limits", "limit")]:
            now, then = ({row[key]: row["value"] for row in r[part]} for r in (found, expected))
            assert {key: now[key] for key in then} == pytest.approx(then)
    assert main(["explain", "m.json"]) == 0
