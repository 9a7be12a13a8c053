"""A small table with all that real ones have, for the tests of saved and exported models."""

import numpy as np
import pandas as pd

CITIES = ["O'Fallon", 'the "Bronx"', "select", "Zürich", "a;b --", "back\\slash", "%_"]
NUMBERS, TEXTS = ["age", 'in"come', "score"], ["from", "plan"]


def table(n=240, seed=0, unseen=False):
    """Return the columns, and scores from which to make classes or grades."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n).astype(float),
            "from": rng.choice(CITIES, n, p=[0.3, 0.25, 0.2, 0.12, 0.08, 0.03, 0.02]),
            'in"come': rng.lognormal(10, 0.5, n),
            "plan": rng.choice(["basic", "plus"], n),
            "kids": rng.integers(0, 4, n),
            "score": rng.integers(-9, 10, n) / 10,
            "owner": rng.random(n) < 0.4,
        }
    )
    plus = X["plan"] == "plus"
    signal = np.abs(X["age"] - 40) / 10 + np.log(X['in"come']) + 3 * X["score"] * (plus - 0.3)
    signal += X["from"].map(dict(zip(CITIES, [1, -1, 0.5, 2, 0, -2, 1], strict=True)))
    signal += X["kids"] % 2 - X["owner"] + rng.normal(size=n) / 2
    X.loc[rng.random(n) < 0.1, "age"] = X.loc[rng.random(n) < 0.1, "from"] = np.nan
    if unseen:
        X.loc[::7, "from"], X.loc[::5, "kids"] = "Ulan Bator", 9
        X.loc[::6, "plan"] = X.loc[::9, "score"] = np.nan
    return X, signal.to_numpy()


X, SIGNAL = table()
NEW = table(60, seed=1, unseen=True)[0]
GRADES = np.searchsorted(np.quantile(SIGNAL, [0.45, 0.75]), SIGNAL)
Y = np.where(GRADES == 2, "won't pay", "pays")
CLASSES = np.array(["low", "it's", "high"])[GRADES]
LABELS = np.column_stack([GRADES == 2, X["plan"] == "plus", SIGNAL % 1 < 0.3]).astype(int)
AMOUNT = np.random.default_rng(2).lognormal(3, 1, len(X))
QID = np.arange(len(X)) % 12
