"""Every kind of column and table means the same in each database, and in ONNX."""

import numpy as np
import pandas as pd
import pytest
import sqlglot

from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import ClassRule, Threshold
from structperf.export import to_sql
from structperf.export.dialects import DIALECTS as WRITTEN
from structperf.model.expressions import ratio
from structperf.model.model import Model
from structperf.model.schema import Field, Schema
from structperf.model.terms import Axis, Linear, Term
from tests.engines import DIALECTS, needs_servers, run_export, run_sql, server_table

ENGINES = [*DIALECTS, "onnx"]
BY_DOCUMENTATION = ["bigquery", "snowflake", "spark", "databricks", "tsql"]


def model_of(fields, *tables, outputs=1, whole=False):
    """Return a model with a table of random values for each tuple of axes."""
    rng, terms = np.random.default_rng(0), []
    for axes in tables:
        values = rng.normal(size=(*(axis.size for axis in axes), outputs))
        terms.append(Term("", axes, (20 * values).round() if whole else values))
    return Model(Schema(fields, True), tuple(terms), np.ones(outputs))


def of_categories(categories, matching="folded"):
    field = Field("c", "category", tuple(categories), matching=matching)
    return model_of([field], (Axis(0, categories=np.array(categories, dtype=object)),))


def assert_scores(engine, model, rows):
    found = run_export(engine, model, rows)["score"]
    assert found.dtype == np.float64  # and no decimal
    np.testing.assert_allclose(found, model.decision_function(rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("n_edges", [0, 1, 11, 12, 13, 200])
def test_bins_special_values_and_ratios(engine, n_edges):
    edges = np.sort(np.random.default_rng(n_edges).normal(size=n_edges)) * 10
    a, b = Axis(0, edges, special_values=(-7.0, 0.5)), Axis(1, np.array([-1.0, 0.0, 2.5]))
    model = model_of([Field("a"), Field("b")], (a,), (b,), (a, b), (Axis(ratio(0, 1), edges),))
    near = [*np.nextafter(edges, -np.inf), *edges, *np.nextafter(edges, np.inf)]
    values = np.array([-7, 0.5, np.nan, 0, -1e100, 1e100, *near])
    rows = pd.DataFrame({"a": values, "b": np.resize([1, 0, np.nan, -1, 4], values.size)})
    assert_scores(engine, model, rows)


PLACES = ["Évry", "Straße", "New York", "ΟΔΟΣ", "Москва", "à la", "日本", "istanbul", "none", "1.5"]
SPELT = ["ÉVRY", " évry\t", "E\u0301vry", "Evry", "STRASSE", "new\u00a0 YORK ", "οδος", "МОСКВА"]
SPELT += ["À LA", "İstanbul", "None", "01.50", "new", "", " ", "NA", "n/a ", None, "😀"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("matching", ["folded", "trimmed", "exact"])
@pytest.mark.parametrize("n_more", [0, 20])
def test_spellings_are_matched_as_the_schema_matches_them(engine, matching, n_more):
    cased = [] if matching == "folded" else ["évry", "NEW YORK", "voilà"]
    categories = [*PLACES, *cased, *(f"shop {at}" for at in range(n_more))][-11 - 2 * n_more :]
    rows = pd.DataFrame({"c": [*PLACES, *cased, *SPELT, "Évry ", "\u00a0voilà\n"]})
    assert_scores(engine, of_categories(categories, matching), rows)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("matching", ["folded", "exact"])
@pytest.mark.parametrize("trained", [int, str])
@pytest.mark.parametrize("stored", [int, float, str])
def test_codes_match_however_they_are_stored(engine, matching, trained, stored):
    codes = [-3, 0, 7, 20_000_000, 10**15 + 2, 2**60, *range(100, 120)]
    rows = pd.DataFrame({"c": [*codes, 8, 10**15 + 3]}).astype(stored)
    if engine == "onnx" and stored is float:  # its input is text, of which the caller is in charge
        rows = rows.astype(int)
    assert_scores(engine, of_categories(list(map(trained, codes)), matching), rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_long_codes_are_not_rounded(engine):
    codes = [f"00{10**18 + at}" for at in range(3)]
    assert_scores(engine, of_categories(codes[:2]), pd.DataFrame({"c": [*codes, codes[0][2:]]}))


@pytest.mark.parametrize("engine", ENGINES)
def test_thousands_of_levels(engine):
    names = [f"{'Éxyz'[at % 4]} {at}" if at % 3 else at for at in range(3000)]
    rows = pd.DataFrame({"c": [str(name).lower() for name in names[::7]] + ["x", None]})
    assert_scores(engine, of_categories(names), rows)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("cells", [[True, False], [1, 0], [1.0, None], ["TRUE", "false", "", "1"]])
def test_a_flag_is_one_however_it_is_stored(dialect, cells):
    model = model_of([Field("f", "flag")], (Axis(0, np.array([0.5])),))
    assert_scores(dialect, model, pd.DataFrame({"f": cells}))
    if not isinstance(cells[0], str):  # and so is a number that was only 0 or 1
        schema = Schema.infer(pd.DataFrame({"f": np.arange(50) % 2}))
        assert_scores(
            dialect, model_of(schema.fields, model.terms[0].axes), pd.DataFrame({"f": cells})
        )


DATES = pd.Series(pd.to_datetime(["1969-12-31", "2024-03-01 00:00:00.25", None], format="ISO8601"))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "cells",
    [
        DATES,
        ["2024-03-01", "2024-03-01T10:30:00", "2024-03-01 10:30:00+02:00", "2024-03-01T10:30Z", ""],
        [-86400, 1709251200],
    ],
)
def test_a_date_is_seconds_since_1970(dialect, cells):
    block = Linear(np.arange(1), np.ones((1, 1)))
    model = Model(Schema([Field("d", "date")], True), (block,), np.zeros(1))
    rows = pd.DataFrame({"d": cells})
    found = run_export(dialect, model, rows)["score"].astype(float)
    np.testing.assert_array_equal(found, model.schema.read(rows)[0])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "kind, good", [("number", " 1e3"), ("flag", "true"), ("date", "2024-01-31")]
)
def test_a_word_for_missing_is_missing_and_another_is_an_error(dialect, kind, good):
    model = model_of([Field("a", kind)], (Axis(0, np.array([0.5])),))
    assert_scores(dialect, model, pd.DataFrame({"a": [good, "NA", "", "null", "NaN", None]}))
    with pytest.raises(Exception, match=r"12,5|not a (number|date) in a"):
        run_export(dialect, model, pd.DataFrame({"a": [good, "12,5"]}))


def classifier():
    edges = np.linspace(-2, 2, 40)
    fields = [Field("a"), Field("c", "category", tuple(PLACES)), Field("d", "date")]
    axes = Axis(0, edges), Axis(1, categories=np.array(PLACES, object)), Axis(2, edges[:3])
    model = model_of(fields, axes[:1], axes[1:2], axes[:2], axes[2:], outputs=3)
    parts = Calibration("softmax_vs_rest"), ClassRule(np.zeros(3), probabilities=True)
    return Model(
        model.schema, model.terms, model.intercept, *parts, np.array(list("xyz")), "classes"
    )


@needs_servers
def test_postgres_computes_a_shared_value_once():
    """Pasting each into its uses gives a plan of gigabytes for such a model."""
    query = to_sql(classifier(), dialect="postgres", probability=True)
    with server_table(
        "postgres", pd.DataFrame({"a": [0.5], "c": "x", "d": "2024-01-01"})
    ) as cursor:
        plan = cursor.execute(f"EXPLAIN VERBOSE {query}").fetchall()
    assert len(str(plan)) < 3 * len(query)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_query_can_be_a_subquery(dialect):
    model, rows = classifier(), pd.DataFrame({"a": [0.5, -1], "c": PLACES[:2], "d": "2024-01-01"})
    query = to_sql(model, dialect=dialect, probability=True)
    found = run_sql(f"SELECT * FROM ({query}) AS scored", rows, dialect)
    assert found["label"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(found.filter(like="probability"), model.predict_proba(rows))


@pytest.mark.parametrize("dialect", WRITTEN)
def test_a_card_is_one_case_a_column(dialect):
    fields = [Field("age"), Field("c", "category", tuple("abcdefgh"))]
    axes = Axis(0, np.arange(20.0, 90, 5)), Axis(1, categories=np.array(list("abcdefgh"), object))
    card = model_of(fields, axes[:1], axes[1:], whole=True)
    card = Model(card.schema, card.terms, card.intercept, None, Threshold(), np.arange(2), "binary")
    tree = sqlglot.parse_one(to_sql(card, dialect=dialect), WRITTEN[dialect].sqlglot)
    summed = [add for add in tree.find_all(sqlglot.exp.Add) if add.find(sqlglot.exp.Case)]
    assert len(list(summed[0].find_all(sqlglot.exp.Case))) == 2
    assert len(list(summed[0].find_all(sqlglot.exp.LTE))) == axes[0].edges.size


@pytest.mark.parametrize("dialect", BY_DOCUMENTATION)
def test_other_dialects_parse(dialect):
    tree = sqlglot.parse_one(to_sql(classifier(), dialect=dialect, probability=True), dialect)
    assert [name.lower() for name in tree.named_selects][:3] == ["score", "label", "score_x"]


def test_what_their_documentation_asks_for():
    model = classifier()
    tsql = to_sql(model, dialect="tsql")
    assert "N'évry'" in tsql and tsql.startswith("WITH") and tsql.count("WITH") == 1
    snowflake = to_sql(model, "loans", "snowflake", columns=["a", '"c"', "d d"])
    assert all(name in snowflake for name in ('"LOANS"', 't."A"', 't."c"', 't."d d"'))
    with pytest.raises(ValueError, match="this database takes 1,048,576"):
        to_sql(model_of([Field("a")], (Axis(0, np.arange(250.0)),) * 2), dialect="bigquery")
    with pytest.raises(ValueError, match="Unknown dialect 'oracle'; choose from duckdb"):
        to_sql(model, dialect="oracle")
