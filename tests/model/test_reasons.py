"""Reasons for a customer, on a model whose points can be added by hand."""

import numpy as np
import pandas as pd

from structperf.model.explanations import reason_table, reasons
from structperf.model.expressions import ratio
from structperf.model.model import Model
from structperf.model.schema import Field, Schema
from structperf.model.terms import Axis, Term

FIELDS = [Field("debt"), Field("income"), Field("job", "category", ("none", "clerk"))]
DEBT, JOB = Axis(0, np.array([10.0])), Axis(2, categories=np.array(["none", "clerk"], object))
PAIR = np.zeros((3, 4, 1))
PAIR[1, 0] = 6
TERMS = (
    Term("", (DEBT,), np.array([[-1.0], [1], [5]])),
    Term("", (JOB,), np.array([[2.0], [-2], [0], [0]])),
    Term("", (DEBT, JOB), PAIR),
    Term("", (Axis(ratio(0, 1), np.array([1.0])),), np.array([[0.0], [0.5], [0]])),
    Term("", (Axis(3, np.array([1.7e9])),), np.array([[0.0], [7], [0]])),
)
MODEL = Model(Schema([*FIELDS, Field("opened", "date")], named=True), TERMS, np.zeros(1))
ROWS = pd.DataFrame(
    {
        "debt": [20, np.nan, 5, 5],
        "income": 6,
        "job": ["None", "clerk", "clerk", "clerk"],
        "opened": ["2020-01-01"] * 3 + ["2025-03-04"],
    }
)


def test_a_pair_is_shared_and_each_reason_has_its_value_and_points():
    table = reason_table(MODEL, ROWS, 3, wording={"job": "No steady work"})
    assert table.iloc[0].tolist() == [
        *("No steady work", "none", 2 + 3),
        *("debt", "20", 1 + 3),
        *("debt / income", "3.333", 0.5),
    ]
    assert table.iloc[1, :5].tolist() == ["debt", "missing", 5, "", ""]
    assert table.iloc[3, :3].tolist() == ["opened", "2025-03-04", 7]
    np.testing.assert_array_equal(table.points_1, [5, 5, np.nan, 7])
    assert reasons(MODEL, ROWS, 2).tolist() == [
        ["job", "debt"],
        ["debt", ""],
        ["", ""],
        ["opened", ""],
    ]
