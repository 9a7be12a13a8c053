"""One model gives one answer, whatever the route and however the rows are stored.

Each kind of model is fitted to a generated raw table of its own. STRUCTPERF_ROUTE_TABLES asks for
more tables than one.
"""

import os
import zlib
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import structperf as sp
from structperf.adapters import as_model
from structperf.cli import main
from structperf.constraints import AtLeast, Parity
from structperf.data import delimited
from structperf.export import to_onnx, to_sql
from structperf.model.explanations import reason_table
from tests.engines import DIALECTS, run_onnx, run_sql

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_REASONS, WORDING = 3, {"age": "It's your age"}
TOWNS = ["Évry", "New York", "Straße", "O'Fallon", "Москва", "None", "a, b"]


def raw_table(rng, n, is_new):
    """Return columns of every kind, and a risk that depends on each."""
    town, code, shop = rng.integers(7, size=n), rng.integers(4, size=n), rng.integers(40, size=n)
    days, income = rng.integers(365, size=n), rng.lognormal(10, 0.7, n).round(2)
    X = pd.DataFrame(
        {
            "customer id": rng.permutation(n) + 10**6,
            "age": np.where(rng.random(n) < 0.1, -7, rng.integers(18, 80, n)),
            "debt": (income * rng.lognormal(-1, 0.5, n)).round(2),
            "income": income,
            "town": np.array(TOWNS, dtype=object)[town],
            "code": np.array([7, 10, 250, 20_000_000])[code],
            "shop": [f"Shop {at}" for at in shop],
            "owner": rng.random(n) < 0.4,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "rating": pd.Categorical.from_codes(rng.integers(3, size=n), list("CBA"), ordered=True),
        }
    )
    risk = np.abs(X["age"] - 40) / 15 + 4 * X["debt"] / income + town % 3 + code % 2 + shop % 2
    risk += days / 200 - 1.5 * X["owner"] + X["rating"].cat.codes + rng.normal(size=n) / 2
    X.loc[rng.random(n) < 0.1, "income"] = X.loc[rng.random(n) < 0.1, "town"] = np.nan
    X.loc[rng.random(n) < 0.05, "day"] = pd.NaT
    if is_new:
        X.loc[::7, "town"], X.loc[::9, "code"], X.loc[::11, "income"] = "Ulan Bator", 8, 0.0
    return X, risk.to_numpy()


def restored(rng, X, respelt):
    """Return the same values in other types, spellings and order, without the identifier."""

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    spellings = [str.upper, str.lower, " {} ".format, str] if respelt else [str]
    changed = X.drop(columns="customer id").assign(
        age=X["age"].astype(one_of(int, float)),
        town=[one_of(*spellings)(x) if isinstance(x, str) else one_of("", None) for x in X["town"]],
        code=X["code"].astype(one_of(int, float, str)),
        owner=one_of(X["owner"], X["owner"] * 1, X["owner"].map({True: "TRUE", False: "false"})),
        day=one_of(X["day"], X["day"].dt.strftime("%Y-%m-%d")),
        rating=X["rating"].astype(str),
    )
    return changed[rng.permutation(changed.columns)]


def additive(*args, kind=sp.StructGAM, **options):
    return kind(*args, categorical_features=["code"], special_values={"age": [-7]}, **options)


def linear(last):
    return make_pipeline(sp.TablePreprocessor(categorical=["code"]), last)


def encoded(last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), ["age", "debt", "income"]
    words = OneHotEncoder(handle_unknown="ignore"), ["town", "code", "rating"]
    return make_pipeline(make_column_transformer(numbers, words), last)


def plug_in(estimator, loss="f1", **options):
    return sp.PlugInClassifier(estimator, loss, cv=2, random_state=0, **options)


BUDGET = sp.get_measure("value_at_k", k=0.2)
PAIR = {"interactions": [("age", "town")]}
FAIR = {"constraints": [Parity("selection_rate", 0.05)]}
FILE = "--categorical code"
# Each is an estimator or the options of `structperf fit`, its target, and its other columns.
KINDS = {
    "additive": (additive(pos_label="bad", **PAIR), "y"),
    "additive classes": (additive("f1_macro", **PAIR), "class"),
    "additive labels": (additive("f1_micro"), "labels"),
    "additive ranker": (additive("ndcg", kind=sp.StructGAMRanker), "grade", "qid"),
    "additive money": (additive(BUDGET, pos_label="bad"), "y", "amount"),
    "card": (additive(kind=sp.StructScorecard, max_points=3, pos_label="bad"), "y"),
    "lender's card": (additive(kind=sp.StructScorecard, pdo=20), "y"),
    "linear": (linear(sp.StructSVC("recall", constraints=[AtLeast("precision", 0.6)])), "y"),
    "linear classes": (linear(sp.StructSVC("f1_macro")), "class"),
    "weighted": (linear(sp.ERMClassifier(pos_label="bad")), "y"),
    "calibrated": (sp.CalibratedRanker(linear(sp.StructRanker()), cv=2, pos_label="bad"), "y"),
    "plug-in groups": (plug_in(additive(), pos_label="bad", **FAIR), "y", "sensitive_features"),
    "plug-in order": (plug_in(linear(LogisticRegression()), "quadratic_kappa"), "grade"),
    "scikit-learn": (encoded(LogisticRegression()), "y"),
    "file linear": (f"--loss auc {FILE}", "y"),
    "file plug-in": (f"--loss f1 --method plug-in {FILE}", "y"),
    "file additive": (f"--loss f1 --method additive --special age=-7 {FILE}", "y"),
    "file card": (f"--loss f1 --method scorecard {FILE}", "y"),
    "file classes": (f"--loss f1_macro --method plug-in {FILE}", "class"),
    "file labels": (f"--loss f1_macro {FILE}", "labels"),
    "file ranker": (f"--loss ndcg --qid qid {FILE}", "grade", "qid"),
}
TABLES = range(int(os.environ.get("STRUCTPERF_ROUTE_TABLES", 1)))


def beside(rng, n, names):
    columns = {"amount": rng.lognormal(3, 1, n).round(2), "qid": np.arange(n) // 10}
    columns["sensitive_features"] = rng.choice(["Süd", "north"], n)
    return {name: columns[name] for name in names}


@pytest.fixture(
    scope="module", params=[(k, t) for t in TABLES for k in KINDS], ids="{0[0]} {0[1]}".format
)
def case(request, tmp_path_factory):
    """A saved model, new rows, and what the model that was fitted makes of those in Python."""
    (recipe, target, *others), folder = KINDS[request.param[0]], tmp_path_factory.mktemp("route")
    rng, path = np.random.default_rng(zlib.crc32(repr(request.param).encode())), folder / "m.json"
    (X, risk), new = raw_table(rng, 600, False), raw_table(rng, 60, True)[0]
    grade = np.searchsorted(np.quantile(risk, [0.4, 0.7]), risk)
    y = {
        "y": pd.Series(np.where(grade == 2, "bad", "good"), name="y"),
        "grade": pd.Series(grade, name="grade"),
        "class": pd.Series(np.array(["low", "it's", "high"])[grade], name="class"),
        "labels": pd.DataFrame({"late": grade == 2, "early": grade == 0, "old": X["age"] > 50}) * 1,
    }[target]
    keywords = beside(rng, len(X), others)
    if isinstance(recipe, str):
        pd.concat([X.assign(**keywords), y], axis=1).to_csv(folder / "train.csv", index=False)
        targets = [word for name in pd.DataFrame(y) for word in ("--target", name)]
        assert main(["fit", str(folder / "train.csv"), str(path), *recipe.split(), *targets]) == 0
        fitted = sp.load(path)
    else:
        sp.save(fitted := clone(recipe).fit(X, y, **keywords), path)
    model = as_model(fitted)
    keywords = beside(rng, len(new), model.needs)
    rows = restored(rng, new, respelt=request.param[0] != "scikit-learn").assign(**keywords)
    expected = in_python(fitted, new, keywords)
    return SimpleNamespace(
        path=path,
        model=model,
        new=new.assign(**keywords),
        rows=rows,
        keywords=keywords,
        expected=expected,
    )


def in_python(fitted, X, keywords):
    """Return an estimator's own outputs, with score and probability for the positive class."""
    model, found = as_model(fitted), {}
    if model.labels is None:
        found["score"] = fitted.predict(X)
    else:
        is_estimator = hasattr(fitted, "get_params") and model.task == "binary"
        is_reversed = is_estimator and fitted.classes_[1] != model.labels[1]
        found["score"] = fitted.decision_function(X, **keywords) * (-1 if is_reversed else 1)
        found["label"] = fitted.predict(X, **keywords)
        if model.calibration is not None:
            chances = fitted.predict_proba(X)
            found["probability"] = (
                chances[:, 1 - is_reversed] if model.task == "binary" else chances
            )
    if hasattr(fitted, "points"):
        found["points"] = fitted.points(X)
    found["reasons"] = reason_table(model, X, N_REASONS, wording=WORDING).reset_index(drop=True)
    if hasattr(fitted, "reasons"):
        own = pd.DataFrame(fitted.reasons(X, N_REASONS)).replace(WORDING).to_numpy()
        assert own.tolist() == found["reasons"].filter(like="reason_").to_numpy().tolist()
    return found


def in_table(table, model):
    """Return the outputs in a table that `predict` or a query wrote."""
    found = {"reasons": table.filter(regex=r"^(reason|value|points)_\d+$")}
    for name in ("score", "label", "probability", "points"):
        if name != "points" and (each := table.filter(regex=f"^{name}_")).size:
            found[name] = each.to_numpy()
        elif name in table:
            found[name] = table[name].to_numpy()
    if model.task == "labels" and found["label"].ndim == 1:
        given = [str(cell).split(",") for cell in found["label"]]
        found["label"] = np.array([[label in row for label in model.labels] for row in given]) * 1
    return found


def assert_same(found, expected):
    for name in ("score", "probability", "points"):
        if name in expected:
            values = np.asarray(found[name], dtype=np.float64)
            np.testing.assert_allclose(values, expected[name], 1e-10, 1e-9, False, name)
    if "label" in expected:
        assert found["label"].astype(str).tolist() == expected["label"].astype(str).tolist()
    if "reasons" in expected:
        assert list(found["reasons"]) == list(expected["reasons"])
        for name, wanted in expected["reasons"].items():
            cells = found["reasons"][name]
            if name.startswith("points"):
                np.testing.assert_allclose(cells.astype(float), wanted, atol=1e-9)
            else:
                assert list(map(meaning, cells)) == list(map(meaning, wanted)), name


def meaning(cell):
    """A query gives a row's own spelling of a category, and its database's of a number."""
    text = "" if pd.isna(cell) else str(cell).strip().casefold()
    try:
        return float(f"{float(text):.10g}")
    except ValueError:
        return text


def test_python_whatever_the_storage(case):
    assert case.expected["reasons"]["reason_1"].nunique() > 1
    model, sums = case.model, case.model.scores(case.rows)
    expected = {key: case.expected[key] for key in ("score", "reasons")}
    found = {"score": model.reported_scores(sums, **case.keywords)}
    found["reasons"] = reason_table(model, case.rows, N_REASONS, wording=WORDING)
    assert_same(found, expected)


def test_after_load(case):
    rows = case.new.drop(columns=list(case.keywords))
    assert_same(in_python(sp.load(case.path), rows, case.keywords), case.expected)


@pytest.mark.parametrize("form", ["small.csv", "large.csv", "rows.parquet"])
def test_the_command(case, form, monkeypatch):
    data, result, model = (
        case.path.with_name(form),
        case.path.with_name(f"{form}.parquet"),
        case.model,
    )
    rows, times = case.rows.assign(qid=1), 50 if form == "large.csv" else 1
    if form == "rows.parquet":
        duckdb.from_df(rows).to_parquet(str(data))
    else:
        pd.concat([rows] * times).to_csv(data, index=False)
        monkeypatch.setattr(delimited, "BULK_BYTES", 100_000)  # so that the bulk reader takes over
    options = ["--reasons", str(N_REASONS), "--wording", f"age={WORDING['age']}"]
    options += ["--probability"] * ("probability" in case.expected)
    options += ["--all-scores"] * (model.task in ("classes", "labels"))
    for role, flag in (("amount", "--amount"), ("sensitive_features", "--group")):
        options += [flag, role] * (role in model.needs)
    assert main(["predict", str(data), str(case.path), *options, "-o", str(result)]) == 0
    table = duckdb.read_parquet(str(result)).df().tail(len(case.rows))
    assert_same(in_table(table, model), case.expected)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql(case, dialect):
    options = {"probability": "probability" in case.expected, "wording": WORDING}
    query = to_sql(case.model, dialect=dialect, reasons=N_REASONS, **options)
    assert_same(in_table(run_sql(query, case.rows, dialect), case.model), case.expected)


def test_onnx(case):
    graph = to_onnx(case.model, probability="probability" in case.expected)
    rows = case.new.assign(town=case.rows["town"])  # its inputs' types are fixed
    expected = {key: x for key, x in case.expected.items() if key not in ("reasons", "points")}
    assert_same(run_onnx(graph, rows), expected)
