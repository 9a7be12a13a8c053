"""Which terms an additive model finds in data that was made to have them, and which it leaves."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from structperf import StructGAM
from structperf.additive import design, merging


def fitted(X, log_odds, seed=99, **parameters):
    y = np.random.default_rng(seed).logistic(size=len(X)) < log_odds
    return StructGAM(surrogate="logistic", **parameters).fit(X, y)


def money(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"income": rng.lognormal(10, 1, n), "debt": rng.lognormal(9, 1, n)})
    cost = rng.uniform(50, 500, n)
    X = X.assign(cost=cost, price=cost + rng.normal(10, 15, n), age=rng.uniform(20, 80, n))
    return X, 2.0 * (X.debt / X.income > 0.5) + 1.5 * (X.price - X.cost < 20) - 2


def test_a_ratio_and_a_difference_are_found_and_named():
    model, (new, truth) = fitted(*money(4000)), money(4000, seed=1)
    assert {"debt / income", "price − cost"} <= set(model.term_names_)
    assert not [term.name for term in model.terms_ if len(term.axes) == 2]
    assert np.abs(model.predict_proba(new)[:, 1] - expit(truth)).mean() < 0.04
    assert np.isfinite(model.decision_function(new.assign(income=0.0))).all()
    assert max(len(term.columns) for term in fitted(*money(1000), interactions=0).terms_) == 1


def test_signs_hold_in_ratios_and_differences_for_any_row():
    signs = {"debt": 1, "income": -1, "price": -1}
    model = fitted(*money(4000), monotonic_cst=signs)
    assert {"debt / income", "price − cost"} <= set(model.term_names_)
    grid = np.r_[-1e6, -1, 0, np.geomspace(1e-3, 1e7, 60)]
    others = money(30, seed=1)[0] * np.random.default_rng(0).choice([-1, 0, 1, 1], (30, 5))
    for column, sign in signs.items():
        rows = others.iloc[np.arange(30).repeat(grid.size)].assign(**{column: np.tile(grid, 30)})
        scores = model.model_.scores(model.model_.schema.read(rows, check=False))
        assert (sign * np.diff(scores.reshape(30, -1))).min() >= 0


def test_a_formula_that_would_break_a_sign_is_not_used():
    model = fitted(*money(2000), monotonic_cst={"debt": 1, "income": 1})
    assert not [
        name for name in model.term_names_ if " / " in name and "debt" in name and "income" in name
    ]


def test_additive_data_gets_no_interactions_and_noise_gets_few_terms():
    extra = 0
    for seed in range(4):
        X = np.random.default_rng(seed).lognormal(size=(2000, 10))
        model = fitted(X, np.log(X[:, 0]) + (X[:, 1] > 1) - np.sqrt(X[:, 2]))
        assert {"x0", "x1", "x2"} <= set(model.term_names_)
        assert {len(term.columns) for term in model.terms_} == {1}
        extra += len(model.terms_) - 3
    assert extra <= 4 * 7 / 2


@pytest.mark.parametrize("rows_for_structure", [1 << 16, 4000])
def test_each_of_many_levels_is_shrunk_by_its_evidence(monkeypatch, rows_for_structure):
    monkeypatch.setattr(design, "_ROWS_FOR_STRUCTURE", rows_for_structure)
    rng = np.random.default_rng(0)
    effect, sizes = rng.normal(size=1200), np.where(np.arange(1200) < 100, 80, 4)
    shop = np.arange(1200).repeat(sizes)
    X = pd.DataFrame({"shop": [f"s{i:04}" for i in shop]})
    X["unrelated"] = [f"u{i}" for i in rng.integers(2000, size=shop.size)]
    (term,) = fitted(X, effect[shop] - 1).terms_
    found, errors = term.values[:-2, 0], term.standard_errors[:-2, 0]
    common, rare = (np.polyfit(effect[at], found[at], 1)[0] for at in (sizes > 4, sizes == 4))
    assert term.name == "shop" and common > 0.85 and 0.3 < rare < 0.7
    assert errors[sizes == 4].mean() > 2 * errors[sizes > 4].mean()


def test_a_category_of_one_row_is_not_named():
    kind = np.r_[["a", "b"] * 300, ["me@example.com"]]
    (term,) = fitted(pd.DataFrame({"kind": kind}), 3.0 * (kind != "a") - 2).terms_
    assert term.axes[0].categories.tolist() == ["a", "b"]


def test_special_values_stand_outside_the_order_in_shapes_and_pairs():
    rng = np.random.default_rng(0)
    months = np.where(rng.random(4000) < 0.1, -8, rng.integers(24, size=4000))
    X = pd.DataFrame({"months": months, "age": rng.normal(size=4000)})
    asked = {"monotonic_cst": {"months": -1}, "special_values": [-8, -7]}
    model = fitted(X, np.where(months == -8, -2, 1 - months / 12), interactions=[(0, 1)], **asked)
    rows = pd.DataFrame({"months": [-8, -7, *range(24)], "age": 0.0})
    p = model.predict_proba(rows)[:, 1]
    assert p[0] == pytest.approx(expit(-2), abs=0.05) and (np.diff(p[2:]) <= 0).all()
    assert p[2] > 0.65 and model.explain(rows).months[1] == 0


def test_ordered_categories_can_be_monotone():
    rng, grades = np.random.default_rng(0), ["low", "fair", "good", "best"]
    codes = rng.integers(4, size=1500)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, grades, ordered=True)})
    X["age"] = rng.normal(size=1500)
    log_odds = np.array([-1.0, 0.5, 0.0, 1.0])[codes]
    rows = pd.DataFrame({"grade": grades, "age": 1.0})
    free = fitted(X, log_odds).decision_function(rows)
    held = fitted(X, log_odds, monotonic_cst={"grade": 1}, interactions=[(0, 1)])
    steps = np.diff(held.decision_function(rows))
    assert free[2] < free[1] and steps.min() >= 0 and steps.sum() > 1.5


def test_a_shape_keeps_the_bins_that_it_needs(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(5000, 2))
    log_odds = 2.0 * (X[:, 0] > 0.5) + 6 * X[:, 1] - 4
    merged = fitted(X, log_odds)
    step, line = (term.values.size for term in merged.terms_)
    monkeypatch.setattr(merging, "_CELL_PRICE", 1e-8)
    assert step < line < 100
    assert np.std(fitted(X, log_odds).decision_function(X) - merged.decision_function(X)) < 0.05
    monkeypatch.setattr(merging, "_CELL_PRICE", 0.004)
    monkeypatch.setattr(merging, "_MAX_CELLS", 20)
    assert sum(term.values.size for term in fitted(X, log_odds).terms_) <= 20


def test_a_column_that_matters_to_one_class_of_many_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 11))
    log_odds = 2 * X[:, :10]
    log_odds[:, 0] += 0.6 * X[:, 10]
    y = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
    assert "x10" in StructGAM("f1_macro", interactions=0).fit(X, y).term_names_
