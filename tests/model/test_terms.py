"""Slots and tables, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structperf.model.expressions import difference, name_of, ratio
from structperf.model.model import Model
from structperf.model.schema import Schema
from structperf.model.terms import Axis, Term

HALVES = st.integers(-300, 300).map(lambda n: n / 2)


@given(
    st.sets(HALVES, max_size=400),
    st.lists(HALVES | st.sampled_from([np.nan, np.inf, -np.inf]), min_size=1),
    st.sets(HALVES, max_size=2),
)
def test_a_slot_counts_the_edges_below_unless_the_value_is_special(edges, values, special):
    axis = Axis(0, np.array(sorted(edges), dtype=float), special_values=tuple(special))
    slots = [*range(len(edges) + 1), *special, "missing"]
    for value, slot in zip(
        [*values, *special], axis.locate(np.array([*values, *special])), strict=True
    ):
        if np.isnan(value) or value in special:
            assert slot > len(edges) and slots[slot] == ("missing" if np.isnan(value) else value)
        else:
            assert slot == sum(edge < value for edge in edges)


def test_a_ratio_is_missing_where_its_denominator_is_0():
    rows = pd.DataFrame({"debt": [1.0, 3.0, 1.0, np.nan], "income": [2.0, 2.0, 0.0, 1.0]})
    term = Term("", (Axis(ratio(0, 1), np.ones(1)),), np.array([[10.0], [20.0], [30.0]]))
    model = Model(Schema.numeric(2, rows.columns), (term,), np.ones(1))
    assert model.predict(rows).tolist() == [11, 21, 31, 31]
    assert term.part_names(model.schema.names) == ["debt / income"]
    assert name_of(difference(1, 0), model.schema.names) == "income − debt"


@pytest.mark.parametrize("n_threads", [1, 2])
def test_many_rows_are_scored_as_a_few_are(n_threads):
    rng = np.random.default_rng(0)
    X, values = rng.normal(size=(70_000, 2)), rng.normal(size=(3, 4, 1))
    axes = Axis(0, np.zeros(1)), Axis(1, np.array([-1.0, 1.0]))
    model = Model(Schema.numeric(2), (Term("", axes, values),), np.zeros(1))
    wanted = values[(X[:, 0] > 0) * 1, (X[:, 1] > -1) * 1 + (X[:, 1] > 1)]
    assert np.array_equal(model.scores(X, n_threads), wanted)
