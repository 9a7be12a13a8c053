"""Special codes and dates are pointed out, and ordinary columns are not."""

import numpy as np
import pandas as pd
import pytest

from structperf.model.advice import column_advice, suspected_codes
from structperf.model.schema import Schema

RNG, N = np.random.default_rng(0), 2000
MONTHS = RNG.integers(0, 24, N)


def read(values, name="x", **options):
    X = pd.DataFrame({name: values})
    return Schema.infer(X, **options).read(X)


@pytest.mark.parametrize("codes", [[-9, -8, -7], [-1], [96, 98], [999], [-999, 9999]])
def test_codes_are_found_unless_they_are_named(codes):
    values = np.where(RNG.random(N) < 0.1, RNG.choice(codes, N), MONTHS)
    assert suspected_codes(read(values)) == {"x": codes}
    assert "special_values" in column_advice(read(values))[0]
    assert not column_advice(read(values, special_values=codes))


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(18, 100, N),
        RNG.integers(-3, 8, N),
        RNG.integers(-1, 8, N),
        RNG.integers(-50, 50, N),
        RNG.choice([-1, 0, 1], N),
        RNG.normal(3, 1.5, N).round(),
        RNG.normal(0, 1, N).round(),
        RNG.normal(size=N),
        np.append(MONTHS, 99),
    ],
)
def test_ordinary_numbers_are_no_codes(values):
    assert not column_advice(read(values))


def test_dates():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) // 5, "D")
    for columns in (read(dates), read(dates.astype(str)), read(dates.asi8, "PurchDate")):
        assert "time= (--time)" in column_advice(columns)[0]
    assert not column_advice(read(dates.day, "date"))
