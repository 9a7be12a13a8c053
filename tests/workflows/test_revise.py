"""A revision changes the terms that it names and no other, and refits the probabilities and cut."""

import pickle
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import structperf as sp
from structperf import metrics, revise, term_table
from structperf.adapters import as_model
from structperf.constraints import AtLeast, Parity
from structperf.export import to_sql
from tests.store.stored import round_trip

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def applicants(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.gamma(3, 10, n).round(), "age": rng.integers(18, 80, n) * 1.0})
    X["region"], X["noise"] = rng.choice(["north", "007", "=1+1"], n), rng.normal(size=n).round(1)
    odds = 0.06 * X.debt - 0.03 * X.age + 1.2 * (X.region == "north") - 2
    X.loc[rng.random(n) < 0.05, "debt"] = np.nan
    return X, np.where(rng.random(n) < expit(odds), "bad", "good")


(X, Y), (NEW, Y_NEW) = applicants(1500, 0), applicants(8000, 1)
NUMBERS = ["age", "noise"]
BAD = {"pos_label": "bad"}
MAKERS = {
    "gam": lambda: sp.StructGAM(interactions=0, **BAD),
    "card": lambda: sp.StructScorecard(max_conditions=8, **BAD),
    "lender": lambda: sp.StructScorecard(max_conditions=8, pdo=20, **BAD),
    "pipeline": lambda: make_pipeline(sp.TablePreprocessor(), sp.StructSVC(**BAD)),
    "wrapped": lambda: sp.PlugInClassifier(
        make_pipeline(sp.TablePreprocessor(), LogisticRegression()), cv=2, **BAD
    ),
}
DEBT = {"up to 25": 0, "above 25, up to 50.5": 1, "above 50.5": 3, "(missing)": 1}


@pytest.fixture(scope="module", params=MAKERS)
def model(request):
    return MAKERS[request.param]().fit(X, Y)


@pytest.fixture(scope="module")
def gam():
    return MAKERS["gam"]().fit(X, Y)


def lines(model, name):
    table = term_table(model).query("term == @name")
    return dict(zip(table["bin"], table["points"], strict=True))


def risk(model, rows):
    return model.predict_proba(rows)[:, list(model.classes_).index("bad")]


def f1(model, rows=NEW, y=Y_NEW, **options):
    return metrics.score("f1", y, model.predict(rows), pos_label="bad", **options)


def test_terms_are_held_and_the_rest_is_refitted(model, tmp_path):
    unit = -15 if getattr(model, "pdo", None) else 1
    stated, predicted = {name: unit * points for name, points in DEBT.items()}, model.predict(NEW)
    revised = revise(model, X, Y, {"debt": stated, "region": None}, reason="policy 12")
    assert lines(revised, "debt") == stated and not lines(revised, "region")
    assert lines(revised, "age") == pytest.approx(lines(model, "age"), abs=1e-4) != {}
    assert model.predict(NEW).tolist() == predicted.tolist()

    rows = NEW.drop(columns="region")
    assert risk(revised, X).mean() == pytest.approx(np.mean(Y == "bad"), abs=0.006)
    high = risk(revised, rows) > 0.35
    assert risk(revised, rows)[high].mean() == pytest.approx(
        np.mean(Y_NEW[high] == "bad"), abs=0.05
    )
    best = metrics.best_threshold("f1", Y == "bad", risk(revised, X)).value
    (record,) = revised.revisions_
    assert f1(revised, X, Y) == pytest.approx(best) == record.after
    assert record.before == pytest.approx(f1(model, X, Y))
    assert record.low < record.after - record.before < record.high
    assert record.changed == pytest.approx(np.mean(revised.predict(X) != model.predict(X)))
    assert str(record).startswith("Replaced 'debt'; dropped 'region'. On 1") and "policy 12" in str(
        record
    )

    for same in (round_trip(revised, tmp_path), pickle.loads(pickle.dumps(revised))):
        assert same.revisions_ == (record,)
        assert same.predict_proba(rows).tolist() == revised.predict_proba(rows).tolist()
    assert "north" not in (tmp_path / "m.json").read_text()
    np.testing.assert_allclose(
        revised.explain(rows).sum(axis=1), revised.decision_function(rows), atol=1e-9
    )
    with duckdb.connect() as database:
        database.register("rows", rows)
        assert (
            database.sql(to_sql(revised)).df()["label"].tolist() == revised.predict(rows).tolist()
        )


def test_the_unedited_table_changes_no_term(model):
    revised = revise(model, X, Y, term_table(model, X, Y))
    (record,) = revised.revisions_
    assert record.replaced == record.added == record.dropped == ()
    np.testing.assert_allclose(
        np.ptp(as_model(revised).scores(NEW) - as_model(model).scores(NEW)), 0, atol=1e-9
    )


def test_a_prior_moves_the_odds_and_the_cut_and_is_remembered(model):
    revised = revise(model, X, Y, prior=0.05)
    is_bad = Y_NEW == "bad"
    weight = np.where(is_bad, 0.05 / is_bad.mean(), 0.95 / (1 - is_bad.mean()))
    assert term_table(revised).equals(term_table(model))
    assert np.average(risk(revised, NEW), weights=weight) == pytest.approx(0.05, abs=0.005)
    assert f1(revised, sample_weight=weight) > f1(model, sample_weight=weight) + 0.02
    again = revise(revised, X, Y, {"region": None})
    assert np.average(risk(again, NEW), weights=weight) == pytest.approx(0.05, abs=0.005)
    assert [record.prior for record in again.revisions_] == [(0.95, 0.05), None]


def test_each_form_of_a_term_means_the_same(gam):
    term = next(term for term in gam.terms_ if term.name == "region")
    table = term_table(gam).query("term == 'region'")
    forms = [
        2 * term.values,
        2 * term.values[:, 0],
        replace(term, values=2 * term.values),
        table.assign(points=2 * table.points),
        2 * table.set_index("bin").points,
    ]
    for form in forms:
        revised = revise(gam, X, Y, {"Region": form})
        found = next(one for one in revised.terms_ if one.name == "region")
        assert type(revised) is sp.StructGAM and revised.revisions_[0].replaced == ("region",)
        np.testing.assert_allclose(found.values, 2 * term.values, atol=2e-4)


def test_reasons_count_a_stated_term_from_its_mean(gam):
    raised = revise(gam, X, Y, {"debt": {name: points + 50 for name, points in DEBT.items()}})
    assert raised.reasons(NEW).tolist() == revise(gam, X, Y, {"debt": DEBT}).reasons(NEW).tolist()
    with duckdb.connect() as database:
        database.register("rows", NEW)
        found = database.sql(to_sql(raised, reasons=1)).df()["reason_1"].fillna("")
    assert found.tolist() == raised.reasons(NEW, 1)[:, 0].tolist()


def test_a_term_is_added_for_a_column_that_the_model_did_not_use(tmp_path):
    model = sp.StructGAM(max_features=1, interactions=0, **BAD).fit(X, Y)
    stated = {"region": {"NORTH": 1.0, "is 007": 0.1}, "age": {"<= 40": 1, "> 40": 0}}
    revised = round_trip(revise(model, X, Y, stated), tmp_path)
    assert revised.revisions_[0].added == ("region", "age") and f1(revised) > f1(model) + 0.02
    rows = pd.DataFrame({"debt": 30.0, "age": [40, 41, 41], "region": ["x", "north", "007"]})
    np.testing.assert_allclose(np.diff(revised.positive_score(rows)), [0, -0.9], atol=1e-12)


def test_a_card_takes_its_own_table_back_and_keeps_whole_points_and_its_scale():
    card = MAKERS["lender"]().fit(X, Y)
    table = card.table()
    table.loc[table["column"].eq("age").idxmax(), "points"] += 4
    revised = revise(card, X, Y, table)
    assert revised.revisions_[0].replaced == ("age",)
    found = revised.table().query("column != '(base)'").reset_index(drop=True)
    pd.testing.assert_frame_equal(found, table)
    assert revised.points(NEW).dtype.kind == "i"
    odds = 1 / risk(revised, NEW) - 1
    np.testing.assert_allclose(odds, 50 * 2 ** ((revised.points(NEW) - 600) / 20))
    doubled = revise(card, X, Y, table.assign(points=2 * table.points))
    assert as_model(doubled).provenance.scale.pdo == pytest.approx(40, rel=0.1)


def test_a_linear_model_keeps_its_class_until_it_gets_a_table():
    model = sp.StructSVC(**BAD).fit(X[NUMBERS], Y)
    revised = revise(model, X[NUMBERS], Y, {"age": 0.5, "noise": None})
    assert type(revised) is sp.StructSVC and revised.coef_.tolist() == [[0.5, 0]]
    np.testing.assert_allclose(revised.decision_function(NEW), 0.5 * NEW.age + revised.intercept_)
    assert lines(revise(model, X, Y, {"age": {"per 10": -0.3}}), "age") == {"per 10": -0.3}
    stepped = revise(model, X, Y, {"age": {"up to 40": 1, "above 40": 0}})
    assert stepped.classes_.tolist() == ["bad", "good"] and lines(stepped, "age")["up to 40"] == 1


def test_a_pair_is_edited_and_a_column_that_still_counts_is_named():
    model = sp.StructGAM(interactions=[("debt", "region")], **BAD).fit(X, Y)
    table = term_table(model)
    table.loc[table["and bin"] == "is north", "points"] += 1
    revised = revise(model, X, Y, table)
    change = revised.positive_score(NEW) - model.positive_score(NEW)
    np.testing.assert_allclose(change - change.min(), NEW.region == "north", atol=2e-4)
    with pytest.warns(UserWarning, match="'region' also counts through 'debt & region'"):
        revise(model, X, Y, {"region": None})


def test_limits_money_and_thresholds_by_group_are_kept():
    floor = sp.StructGAM("recall", constraints=[AtLeast("precision", 0.6)], **BAD).fit(X, Y)
    revised = revise(floor, X, Y, {"debt": DEBT})
    assert np.mean(Y_NEW[revised.predict(NEW) == "bad"] == "bad") >= 0.6
    assert revised.held_out_[0].met and revised.revisions_[0].after > 0.15

    amount = np.random.default_rng(0).lognormal(3, 1, len(X))
    money = sp.StructGAM(sp.get_loss("profit", cost=8), **BAD).fit(X, Y, amount=amount)
    with pytest.raises(ValueError, match="fitted with amount"):
        revise(money, X, Y, {"debt": DEBT})
    revised = revise(money, X, Y, {"debt": DEBT}, amount=amount)
    pays = risk(revised, X) * amount > 8
    assert np.mean((revised.predict(X, amount=amount) == "bad") == pays) > 0.97

    group = {"sensitive_features": X.age > 45}
    fair = sp.PlugInClassifier(constraints=[Parity("selection_rate", 0.05)], cv=2, **BAD)
    revised = revise(fair.fit(X[NUMBERS], Y, **group), X[NUMBERS], Y, prior=0.3, **group)
    flagged = pd.Series(revised.predict(X[NUMBERS], **group) == "bad")
    assert revised.threshold_.size == 2 and np.ptp(flagged.groupby(X.age > 45).mean()) < 0.06


def test_a_guarantee_needs_new_rows():
    limits = {"constraints": [AtLeast("precision", 0.5)], "confidence": 0.9, "random_state": 0}
    model = sp.StructGAM("recall", interactions=0, **limits, **BAD).fit(X, Y)
    with pytest.raises(ValueError, match="look like its training rows"):
        revise(model, X, Y, {"debt": DEBT})
    revised = revise(model, NEW[:1500], Y_NEW[:1500], {"debt": DEBT})
    assert np.mean(Y_NEW[revised.predict(NEW) == "bad"] == "bad") >= 0.5


@pytest.mark.parametrize("task", ["classes", "labels", "ranking"])
def test_other_kinds_of_target(task, tmp_path):
    grades = (Y == "bad") * 1 + (X.debt > 40).to_numpy()
    y = np.column_stack([Y == "bad", X.age > 50]) * 1 if task == "labels" else grades
    queries = {"qid": np.arange(len(X)) // 15} if task == "ranking" else {}
    model = sp.StructGAMRanker() if queries else sp.StructGAM("f1_macro")
    model.set_params(interactions=0).fit(X, y, **queries)
    table = term_table(model, X, y, **queries).query("term != 'debt'")
    revised = round_trip(revise(model, X, y, table, **queries), tmp_path)
    (record,) = revised.revisions_
    assert record.dropped == ("debt",) and record.high < 0
    assert revised.score(X.drop(columns="debt"), y, **queries) == pytest.approx(record.after)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_without_terms_takes_only_a_prior(classes):
    y, y_new = (
        ((y == "bad") + (rows.age > 60) * (classes - 2)) for rows, y in ((X, Y), (NEW, Y_NEW))
    )
    model = sp.PlugInClassifier(GaussianNB(), "f1_macro", cv=2).fit(X[NUMBERS], y)
    shares = [0.9, 0.1] if classes == 2 else [0.5, 0.3, 0.2]
    revised = revise(model, NEW[NUMBERS], y_new, prior=dict(enumerate(shares)))
    weight = (shares / np.bincount(y_new))[y_new]
    assert type(revised) is sp.PlugInClassifier
    np.testing.assert_allclose(weight @ revised.predict_proba(NEW[NUMBERS]), shares, atol=1e-4)
    with pytest.raises(ValueError, match="no terms to revise"):
        revise(model, X[NUMBERS], y, {"age": None})


@pytest.mark.parametrize(
    "terms, options, message",
    [
        ({"dept": None}, {}, "no term or column 'dept'"),
        ({"debt": {"up to 20": 0, "above 30": 1}}, {}, "points of 'above 20, up to 30'"),
        ({"debt": {"up to 30": 0, "above 20": 1}}, {}, "'above 20' overlaps"),
        ({"debt": {"20-30": 0}}, {}, "term 'debt': '20-30' is no bin"),
        ({"debt": {"up to 1,200": 0, "above 1,200": 1}}, {}, "decimals or thousands"),
        ({"debt": {"above 9, up to 3": 0}}, {}, "holds no value"),
        ({"debt": {"any value": np.nan}}, {}, "needs its points"),
        ({"debt": [1.0, 2.0]}, {}, "need the shape"),
        ({"debt": pd.DataFrame({"bin": [], "points": []})}, {}, "no line"),
        (None, {"prior": 1.5}, "prior"),
        (None, {"amount": np.ones(len(X))}, "amount is read by neither"),
    ],
)
def test_a_mistake_is_named(gam, terms, options, message):
    with pytest.raises(ValueError, match=message):
        revise(gam, X, Y, terms, **options)
