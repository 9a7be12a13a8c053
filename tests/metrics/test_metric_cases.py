"""The collected cases of faults that users have met in other libraries."""

import json
from pathlib import Path

import pytest

from structperf import metrics


@pytest.mark.parametrize("through", ["score", "function"])
def test_every_case_gives_its_value_or_its_error(through):
    path = Path(__file__).parents[1] / "fixtures" / "metric_cases.json"
    found, expected = {}, {}
    for case in json.loads(path.read_text(encoding="utf-8")):
        name, y_true, params = case["name"], case["y_true"], case["params"]
        y = [float(v) if v in ("inf", "-inf", "nan") else v for v in case["y"]]
        try:
            if through == "score":
                found[case["id"]] = metrics.score(name, y_true, y, **params)
            else:
                found[case["id"]] = getattr(metrics, name)(y_true, y, **params)
        except ValueError:
            found[case["id"]] = "error"
        expected[case["id"]] = case["expect"]

    assert found
    assert found == pytest.approx(expected, abs=1e-12)
