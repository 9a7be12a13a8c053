import numpy as np
import pytest

from structperf.model.schema import Field, Schema
from structperf.model.slot_names import slot_name
from structperf.model.terms import Axis


@pytest.mark.parametrize(
    "kind, axis, names",
    [
        (
            "number",
            Axis(0, np.array([0.1, 250000.0]), special_values=(-7.0,)),
            ["up to 0.1", "above 0.1, up to 250000", "above 250000", "-7"],
        ),
        (
            "number",
            Axis(0, np.array([1.0000001, 1.0000002])),
            ["up to 1.0000001", "above 1.0000001, up to 1.0000002", "above 1.0000002"],
        ),
        ("flag", Axis(0, np.array([0.5])), ["false", "true"]),
        ("date", Axis(0, np.array([1709290000.0])), ["up to 2024-03-01", "after 2024-03-01"]),
        ("category", Axis(0, categories=np.array(["a", 7], object)), ["a", "7", "(any other)"]),
    ],
)
def test_each_slot_has_a_name_of_its_own(kind, axis, names):
    schema = Schema([Field("x", kind)], True)
    assert [slot_name(axis, schema, slot) for slot in range(axis.size)] == [*names, "(missing)"]
