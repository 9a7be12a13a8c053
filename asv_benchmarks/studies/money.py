"""Training for money, beside ranking by probability × amount.

python -m asv_benchmarks.studies.money
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from asv_benchmarks.studies.common import available, datasets, publish
from structperf import StructGAM, StructSVC, get_loss
from structperf.metrics import score

SEEDS = range(3)
# The share of the rows that can be reviewed, the share of an amount that is won, and the cost.
MONEY = {"credit_default": (0.05, 0.1, 2000.0), "credit_fraud": (0.001, 1.0, 5.0)}


class Part(NamedTuple):
    raw: pd.DataFrame
    X: Any  # standardised, with categories one-hot
    y: Any
    amount: Any


def split(name: str, seed: int) -> tuple[Part, Part]:
    """Return 60% of the rows to train on, and the rest."""
    data = datasets().load(name)
    frame = pd.DataFrame(data.X, columns=data.features)
    coded = [] if data.categorical is None else list(frame.columns[data.categorical])
    frame = frame.astype(dict.fromkeys(coded, "category"))
    amount = np.maximum(frame["BILL_AMT1"], 0) if name == "credit_default" else data.amount
    encode = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            coded,
        ),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    rows = train_test_split(
        np.arange(len(frame)), test_size=0.4, stratify=data.y, random_state=seed
    )
    encode.fit(frame.iloc[rows[0]])
    columns = np.asarray(data.y), np.asarray(amount)
    train, test = (
        Part(
            frame.iloc[r],
            np.ascontiguousarray(encode.transform(frame.iloc[r])),
            *(column[r] for column in columns),
        )
        for r in rows
    )
    return train, test


def mean_over_splits(name: str, run: Callable[..., Any]) -> Any:
    return np.mean([run(name, *split(name, seed)) for seed in SEEDS], axis=0)


def money_of_rivals(name: str, train: Part, test: Part) -> list[list[float]]:
    k, gain, cost = MONEY[name]
    # With its defaults LightGBM diverges on very rare positives, which a little ridge prevents.
    boosting = LGBMClassifier(reg_lambda=1.0, verbose=-1, n_jobs=1).fit(train.raw, train.y)
    linear = LogisticRegression(max_iter=1000).fit(train.X, train.y)
    expected = [
        p[:, 1] * test.amount
        for p in (linear.predict_proba(test.X), boosting.predict_proba(test.raw))
    ]
    return [
        [
            score("value_at_k", test.y, value, amount=test.amount, k=k),
            score("profit", test.y, gain * value > cost, amount=test.amount, gain=gain, cost=cost),
        ]
        for value in expected
    ]


def money_of(kind: Any, name: str, train: Part, test: Part) -> list[float]:
    k, gain, cost = MONEY[name]
    X, X_test = (part.raw if kind is StructGAM else part.X for part in (train, test))
    return [
        kind(loss).fit(X, train.y, amount=train.amount).score(X_test, test.y, amount=test.amount)
        for loss in (get_loss("value_at_k", k=k), get_loss("profit", gain=gain, cost=cost))
    ]


def money() -> Iterator[list[str]]:
    def run(*data: Any) -> list[list[float]]:
        linear, boosting = money_of_rivals(*data)
        return [linear, money_of(StructSVC, *data), boosting, money_of(StructGAM, *data)]

    yield [
        "data",
        "measure",
        "logistic p × amount",
        "`StructSVC`",
        "LightGBM p × amount",
        "`StructGAM`",
    ]
    for name in available(MONEY):
        value, profit = mean_over_splits(name, run).T
        yield [f"`{name}`", "`value_at_k`", *(f"{v:.3f}" for v in value)]
        yield [f"`{name}`", "`profit`", *(f"{v:,.0f}" for v in profit)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # LightGBM's, of feature names
    header, *rows = money()
    publish("money", "money", header, rows)
