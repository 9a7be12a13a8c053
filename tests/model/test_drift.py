"""Every kind of model keeps what a check for drift needs, and the check names what changed."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import structperf as sp
from structperf.adapters import as_model
from structperf.model.drift import SCORE, DriftCounter

NUMBERS = ["age", "debt", "late"]


def loans(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(20, 80, n), "debt": rng.lognormal(0, 0.5, n)})
    X["late"] = (rng.random(n) < 0.2) * 1.0
    X["region"] = pd.Categorical(rng.choice(["north", "south", "west"], n))
    risk = X.age / 20 + 2 * X.debt + X.late + 1.5 * (X.region == "south") - 7
    return X, (rng.logistic(size=n) < risk).to_numpy().astype(int)


def one_hot():
    coder = (OneHotEncoder(handle_unknown="ignore"), ["region"])
    return make_column_transformer(coder, remainder=StandardScaler())


MODELS = {
    "additive": (sp.StructGAM, None),
    "additive ranker": (lambda: sp.StructGAMRanker("auc"), None),
    "table": (lambda: make_pipeline(sp.TablePreprocessor(), sp.StructSVC()), None),
    "wrapped pipeline": (
        lambda: sp.PlugInClassifier(make_pipeline(one_hot(), LogisticRegression())),
        None,
    ),
    "wrapped additive": (lambda: sp.CalibratedRanker(sp.StructGAM(interactions=0), cv=2), None),
    "trees": (lambda: sp.PlugInClassifier(HistGradientBoostingClassifier(max_iter=20)), None),
    "linear": (sp.StructSVC, NUMBERS),
    "scaled": (lambda: make_pipeline(StandardScaler(), sp.StructSVC()), NUMBERS),
    "ranker": (lambda: sp.StructRanker("auc"), NUMBERS),
    "weighted risk": (sp.ERMClassifier, NUMBERS),
    "plug-in": (sp.PlugInClassifier, NUMBERS),
}


@cache
def fitted(name):
    (make, columns), (X, y) = MODELS[name], loans(1500, 0)
    return as_model(make().fit(X[columns or list(X)], y))


def drift(model, X, step=10**9):
    counter = DriftCounter(model)
    for start in range(0, len(X), step):
        counter.add(X[start : start + step])
    return counter.result()


def alarms(model, X):
    table = drift(model, X).table
    return set(table.index[table.alarm])


@pytest.mark.parametrize("name", MODELS)
def test_only_a_changed_column_raises_an_alarm(name):
    model, X = fitted(name), loans(4000, 1)[0]
    assert not alarms(model, X) and not alarms(model, X[:200]) and not alarms(model, X[:1])
    assert alarms(model, X.assign(age=X.age + 30)) == {"age", SCORE}
    assert alarms(model, X.assign(late=X.late - 0.2)) - {SCORE} == {"late"}


@pytest.mark.parametrize("name", [name for name in MODELS if name != "trees"])
def test_the_columns_shifts_add_up_to_that_of_the_score(name):
    model, X = fitted(name), loans(1500, 0)[0]
    same = drift(model, X)
    assert same.table.psi.max() < 1e-6 and same.table["shift"].abs().max() < 1e-9
    assert same.flagged is None or same.flagged == pytest.approx(same.expected_flagged)
    shift = drift(model, new := X.assign(debt=X.debt + 0.5)).table["shift"]
    assert shift[SCORE] == pytest.approx(model.scores(new).mean() - model.scores(X).mean())
    assert shift.drop(SCORE).sum() == pytest.approx(shift[SCORE]) and shift.idxmax() in (
        "debt",
        SCORE,
    )


def test_the_index_is_that_of_its_definition_however_the_rows_are_cut():
    model, old, new = fitted("additive"), loans(1500, 0)[0], loans(3000, 1)[0]
    new = new[(new.region != "west") | (new.age > 50)]
    edges = model.schema.fields[0].profile.edges
    for name, binned in [("region", lambda c: c), ("age", lambda c: pd.cut(c, [0, *edges, 99]))]:
        p, q = (binned(X[name]).value_counts(normalize=True) for X in (old, new))
        assert drift(model, new).table.psi[name] == pytest.approx(((p - q) * np.log(p / q)).sum())
    pd.testing.assert_frame_equal(drift(model, new).table, drift(model, new, 700).table)


def test_an_empty_column_and_a_new_category_among_many():
    def with_shops(X, seed):
        rng = np.random.default_rng(seed)
        rare = np.where(rng.random(len(X)) < 0.02, X.debt, np.nan)
        return X.assign(shop=[f"s{k}" for k in rng.integers(0, 400, len(X))], rare=rare)

    (X, y), new = loans(3000, 0), with_shops(loans(2000, 1)[0], 1)
    model = as_model(make_pipeline(sp.TablePreprocessor(), sp.StructSVC()).fit(with_shops(X, 0), y))
    assert not alarms(model, new)
    assert alarms(model, new.assign(rare=np.nan)) == {"rare"}
    for shop in ("new", "s7"):
        table = drift(model, new.assign(shop=new.shop.mask(new.index % 12 == 0, shop))).table
        assert table.alarm["shop"] and shop in table.cause["shop"]


@pytest.mark.parametrize("how", ["prior", "sampling weights", "balanced weights"])
def test_the_population_raises_no_alarm_however_training_sampled_it(how):
    X, y = loans(12_000, 0)
    kept = (y == 1) | (np.arange(y.size) % 4 == 0) | (how == "balanced weights")
    weight = {"prior": None, "sampling weights": 4 - 3 * y, "balanced weights": 1 + 9 * y}[how]
    model = sp.StructGAM(prior=y.mean() if how == "prior" else None, interactions=0)
    model.fit(X[kept], y[kept], None if weight is None else weight[kept])
    found = drift(as_model(model), loans(20_000, 1)[0])
    assert found.table.psi.max() < 0.02
    assert found.flagged == pytest.approx(found.expected_flagged, abs=0.02)


def test_many_classes():
    X, y = loans(1500, 0)
    model = as_model(sp.StructGAM("f1_macro", interactions=0).fit(X, y + (X.age > 60)))
    found = drift(model, X.assign(age=X.age + 20))
    assert list(found.table.index[found.table.alarm]) == ["age", SCORE]
    assert found.flagged[2] > found.expected_flagged[2] and found.flagged.sum() == pytest.approx(1)


def test_a_model_without_a_record_is_refused():
    X, y = loans(100, 0)
    with pytest.raises(ValueError, match="no record of its training rows"):
        DriftCounter(as_model(LogisticRegression().fit(X[NUMBERS], y)))
