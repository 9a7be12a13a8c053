"""Columns that give the answer away."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from structperf.losses.target import Target
from structperf.model.leakage import leaking_columns, warn_of_leakage
from structperf.model.schema import Schema, SchemaWarning

RNG = np.random.default_rng(0)
HONEST = pd.DataFrame({"age": RNG.integers(20, 80, 2000), "debt": RNG.normal(size=2000)})
HONEST["region"] = RNG.choice(list("abc"), 2000)
Y = RNG.logistic(size=2000) < 2.5 * HONEST.debt.to_numpy() - 3
NOISE = RNG.normal(size=2000)
LEAKS = {
    "amount": Y * HONEST.age,
    "either sign": Y * NOISE,
    "zero for positives": ~Y * NOISE,
    "shifted": NOISE + 7 * Y,
    "missing": np.where(Y, NOISE, np.nan),
    "status": np.where(Y, "written off", np.where(NOISE > 0, "open", "paid")),
    "a few errors": Y ^ (RNG.random(2000) < 0.01),
    "most positives": Y * (NOISE > -0.5) * HONEST.age,
}


def found(X, y=Y, **design):
    return leaking_columns(Schema.infer(X).read(X), Target(y, **design))


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_found_and_honest_columns_are_not(kind):
    assert found(HONEST.assign(leak=LEAKS[kind])) == [3]


def test_free_text_is_not_looked_at():
    X = HONEST.assign(note=np.where(Y, "written off", "paid in full"))
    assert leaking_columns(Schema.infer(X, text=["note"]).read(X), Target(Y)) == []


def test_matrices_classes_and_labels():
    X = np.column_stack([HONEST.debt, Y * 2.0])
    assert (found(X), found(sparse.csr_array(X))) == ([1], [])
    assert found(X, np.column_stack([NOISE > 0, Y])) == [1]
    classes = RNG.integers(0, 3, 2000)
    X = np.column_stack([classes == 0, classes + NOISE / 20])
    assert found(X, classes, n_classes=3) == [1]


def test_the_warning_names_the_column_and_needs_enough_rows():
    X = HONEST.assign(refund=LEAKS["amount"])
    with pytest.warns(SchemaWarning, match="refund.* gives the answer away"):
        warn_of_leakage(Schema.infer(X).read(X), Target(Y))
    assert found(X[:60], Y[:60]) == []
