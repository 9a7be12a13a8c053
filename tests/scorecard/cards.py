"""A table of loans, and a reader of printed cards that shares no code with the model."""

import re

import numpy as np
import pandas as pd
from scipy.special import expit

REGIONS = ["north", "south", "east", "west", "centre", "isles"]


def loans(n, seed=0):
    """Return raw columns with gaps and a special code, their labels, and each row's true risk."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "debt": rng.gamma(2, 15, n).round(2),
            "months": np.where(rng.random(n) < 0.12, -8, rng.integers(0, 60, n)),
            "region": rng.choice(REGIONS, n),
            "owner": rng.random(n) < 0.4,
            "noise": rng.normal(size=n),
        }
    )
    gap = rng.random(n) < 0.1
    log_odds = (
        ((X.age - 48) / 25) ** 2
        + np.where(gap, 2.0, X.debt / 30)
        + np.where(X.months == -8, -1.2, -X.months / 50)
        + X.region.isin(["south", "isles"])
        - 0.8 * X.owner
        - 2.3
    )
    risk = expit(log_odds.to_numpy())
    return X.assign(debt=X.debt.mask(gap)), (rng.random(n) < risk).astype(int), risk


def by_hand(table, X):
    """Add up each row's lines, as a person reads them."""
    totals = np.zeros(len(X), dtype=int)
    for column, lines in table.groupby("column"):
        for i, value in enumerate([None] * len(X) if column == "(base)" else X[column].tolist()):
            fits = [fit(name, value) for name in lines["bin"]]
            assert fits.count(max(fits)) == 1 and max(fits) > 0, (value, lines)
            totals[i] += lines["points"].iloc[np.argmax(fits)]
    return totals


def fit(name, value):
    """Return 2 if a line names the value, 1 if it covers it, and else 0."""
    parts = re.split(", " if isinstance(value, str) else " or ", name)
    if name == "every row" or (pd.isna(value) and "(missing)" in name):
        return 2
    if pd.isna(value):
        return 0
    if isinstance(value, str | bool):
        word = str(value).lower() if isinstance(value, bool) else value
        return 2 if word in parts else int("(any other)" in parts)
    if f"{value:g}" in parts:
        return 2
    ends = re.fullmatch(r"(?:above ([^,]+))?(?:, )?(?:up to (.+))?|any value", parts[0])
    return int(bool(ends) and float(ends[1] or "-inf") < value <= float(ends[2] or "inf"))
