"""A value means the same however it is typed or stored, and rows that do not fit are named."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from structperf.model.mismatch import Mismatches
from structperf.model.profile import roundest
from structperf.model.schema import Field, Schema, SchemaWarning

pytestmark = pytest.mark.filterwarnings("error")


def people(n=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 80, n),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(10, 2, n)),
            "region": rng.choice(["North", "South", "West"], n),
            "shop": [f"s{k}" for k in rng.zipf(1.3, n)],
            "owner": rng.random(n) < 0.3,
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )


def slots(schema, values, repeats=1):
    column = schema.read(pd.concat([pd.DataFrame({"c": values})] * repeats), check=False)[0]
    return column.slots(schema.fields[0].categories)[: len(values)].tolist()


def test_kinds():
    schema = Schema.infer(people())
    kinds = ["number", "number", "category", "category", "flag", "date"]
    assert [field.kind for field in schema.fields] == kinds
    assert schema.fields[2].categories == ("North", "South", "West")
    assert pickle.loads(pickle.dumps(schema)) == schema
    as_text = people().astype({"owner": str, "since": str})
    assert Schema.infer(as_text) == schema == Schema.infer(pl.from_pandas(people()))


BIG = 2**60 + 1
SPELLINGS = [
    [10, 20, BIG],
    ["10", "20", str(BIG)],
    ["10.0", " 20 ", f"{BIG}.0"],
    pd.array([10, 20, BIG], dtype="UInt64"),
    pd.Categorical([10, 20, BIG]),
]


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize("given", [*SPELLINGS, [10.0, 20.0, float(BIG)], ["1e+01", "2e+01", BIG]])
@pytest.mark.parametrize("trained", SPELLINGS)
def test_codes_match_whatever_their_type(trained, given, repeats):
    schema = Schema.infer(pd.DataFrame({"c": trained}), categorical=["c"])
    assert slots(schema, given, repeats) == [0, 1, 2]


def test_long_codes_that_differ_in_the_last_digit_stay_apart():
    schema = Schema.infer(pd.DataFrame({"c": [BIG, BIG + 1]}), categorical=["c"])
    assert slots(schema, [str(BIG + 1), str(BIG), str(BIG + 2)]) == [1, 0, 2]


def test_spaces_case_and_gaps():
    schema = Schema.infer(pd.DataFrame({"c": ["South", "south ", "South", "None", "", None]}))
    assert schema.fields[0].categories == ("None", "South")
    assert slots(schema, [" SOUTH", "none", "east", "", " ", None, "NA"]) == [1, 0, 2, 3, 3, 3, 3]


def test_declared_codes_keep_a_spelling_that_matters():
    schema = Schema.infer(pd.DataFrame({"c": ["250.1", "250.10", "V1 "]}), categorical=["c"])
    assert slots(schema, ["250.10 ", "250.1", "250.100", "V1", "v1"]) == [1, 0, 3, 2, 3]


def test_exact_matching():
    schema = Schema([Field("c", "category", ["a", "a ", "", 7], matching="exact")], True)
    assert slots(schema, ["a ", "A", "", "7.0", "NA", None]) == [1, 4, 2, 3, 4, 5]


@pytest.mark.parametrize("given", [[True, False], [1, 0], ["TRUE", "false"], ["1.0", "0"]])
@pytest.mark.parametrize("trained", [[True, False], [1, 0], ["True", "False"]])
def test_flags(trained, given):
    X = pd.DataFrame({"c": trained})
    assert Schema.infer(X).read({"c": given})[0].tolist() == [1, 0]
    assert slots(Schema.infer(X, categorical=[0]), given) == [1, 0]


@pytest.mark.parametrize(
    "given",
    [
        ["2024-03-01", ""],
        ["2024-03-01T01:00:00+01:00", "NA"],
        ["2024-03-01 00:00:00+00", None],
        [datetime.date(2024, 3, 1), None],
        np.array(["2024-03-01", "NaT"], "datetime64[ns]"),
        np.array(["2024-03-01", "NaT"], "datetime64[D]"),
        pd.to_datetime(["2024-03-01", None], utc=True).tz_convert("Asia/Tokyo"),
        [1709251200, None],
    ],
)
def test_dates(given):
    schema = Schema([Field("c", "date")], True)
    for X in ({"c": given}, pd.DataFrame({"c": given})):
        np.testing.assert_array_equal(schema.read(X)[0], [1709251200, np.nan])


def test_a_word_among_dates_or_numbers_is_an_error():
    X = people()
    for name in ("since", "age"):
        with pytest.raises(ValueError, match=f"row 1, column '{name}': '01/02/2024' is not a"):
            Schema.infer(X).read(X.assign(**{name: "01/02/2024"}))


def test_ordered_categories_keep_their_order():
    order = ["low", "medium", "high"]
    ordered = pd.DataFrame({"c": pd.Categorical(order[::-1], order, ordered=True)})
    for X in (ordered, pl.DataFrame({"c": pl.Series(order[::-1], dtype=pl.Enum(order))})):
        field = Schema.infer(X).fields[0]
        assert field.ordered and list(field.categories) == order


def test_columns_are_matched_by_name_and_only_those_in_use_are_needed():
    X = people()
    schema = Schema.infer(X)
    given = X[["region", "age"]].rename(columns={"age": "Age "}).assign(other=[[1]] * len(X))
    assert np.array_equal(schema.read(given, used=[0, 2])[0], X.age)
    with pytest.raises(ValueError, match=r"missing 1 column .* 'income'"):
        schema.read(given, used=[0, 1])
    with pytest.raises(ValueError, match=r"missing 1 column .* 'a'"):
        Schema.numeric(2, ["a", "A"]).read({"A": [1.0]})


def test_identifiers_are_left_out():
    X = people().assign(email=lambda X: X.index.map("u{}@x.org".format), user_id=np.arange(600) * 7)
    with pytest.warns(SchemaWarning, match="left out") as seen:
        schema = Schema.infer(X)
    assert len(seen) == 2 and "@" not in repr(schema)
    assert np.isnan(schema.read(people())[7]).all()
    assert Schema.infer(X[["email"]], categorical=["email"]).fields[0].kind == "category"


def test_a_restricted_schema_forgets_and_raises_no_alarm():
    X = people()
    rare = X.shop.value_counts().index[-1]
    schema = Schema.infer(X).restricted([0, 3], {3: [rare]})
    shop = schema.fields[3]
    assert "South" not in repr(schema) and rare in shop.categories and len(shop.categories) < 10
    assert shop.profile.shares[-2] == pytest.approx((~X.shop.isin(shop.categories)).mean())
    schema.read(people(5000, 1)[["age", "shop"]])


def test_a_profile_has_the_shares_of_round_bins():
    X, weight = people(), np.arange(600) % 3
    X.loc[:50, "income"] = -7
    field = Schema.infer(X, special_values={"income": [-7]}, weight=weight).fields[1]
    edges = field.profile.edges
    assert len(edges) == 9 and not np.isin([*edges, field.profile.high], X.income).any()
    bins = np.select([X.income == -7, X.income.isna()], [10, 11], np.searchsorted(edges, X.income))
    np.testing.assert_allclose(field.profile.shares, np.bincount(bins, weight) / 600, atol=1e-8)


def test_roundest():
    low, high = np.array([[0.29, 0.31], [-1, 3], [1234, 1290], [-0.0172, -0.0168], [7.25, 7.25]]).T
    assert roundest(low, high).tolist() == [0.3, 0, 1260, -0.017, 7.25]


def test_unchanged_rows_draw_no_warning():
    for seed in range(5):
        schema = Schema.infer(people(600, seed))
        for n in (1, 1, 1, 5, 40, 600, 5000):
            schema.read(people(n, 100 + n + seed))


@pytest.mark.parametrize(
    "name, change, finding",
    [
        ("region", lambda c: "R" + c, "not seen"),
        ("shop", lambda c: "R" + c, "not seen"),
        ("region", lambda c: "", "empty"),
        ("income", lambda c: np.nan, "empty"),
        ("income", lambda c: c / 100, "unit"),
        ("age", lambda c: c * 12, "unit"),
        ("age", lambda c: c > 50, "unit"),
        ("owner", lambda c: c * 5, "true or false"),
        ("since", lambda c: c.dt.year, "unit"),
    ],
)
def test_one_warning_names_the_column(name, change, finding):
    schema, X = Schema.infer(people()), people(3000, 1)
    X[name] = change(X[name])
    with pytest.warns(SchemaWarning, match=f"'{name}'.*{finding}") as seen:
        schema.read(X)
    assert len(seen) == 1 and str(seen[0].message).count("column") == 1
    chunks = Mismatches(schema)
    for start in range(0, 3000, 500):
        chunks.add(schema.read(X[start : start + 500], check=False))
    assert list(chunks.findings()) == [schema.names.index(name)]
    with warnings.catch_warnings(action="error"):
        schema.read(X, used=[j for j in range(6) if schema.names[j] != name])


def test_a_sparse_matrix_stays_sparse():
    X = sparse.csr_array(([1.0, 2.0], ([0, 2], [5, 999_999])), shape=(3, 10**6))
    columns = Schema.infer(X).read(X)
    assert columns.matrix() is X and columns.take(np.array([2]))[999_999].tolist() == [2]
    assert columns.matrix([5]).toarray().ravel().tolist() == [1, 0, 0]
