"""Training for money and under limits, against the usual ways of getting there.

python -m asv_benchmarks.studies.money_limits [money] [precision] [parity] [coverage]
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from asv_benchmarks.studies.common import datasets, publish
from structperf import PlugInClassifier, StructGAM, StructSVC, get_loss
from structperf.constraints import AtLeast, Parity
from structperf.decisions.limits import UnmetLimitError
from structperf.metrics import best_threshold, score

SEEDS, GAP, FLOOR = range(3), 0.03, 0.5
PAGE = "money-and-limits.md"
# The share of the rows that can be reviewed, the share of an amount that is won, and the cost.
MONEY = {"credit_default": (0.05, 0.1, 2000.0), "credit_fraud": (0.001, 1.0, 5.0)}
# Protected columns, and one that is known only once the outcome is.
LEFT_OUT = {
    "adult": ["sex", "race"],
    "compas": ["sex", "race"],
    "communities_crime": ["racepctblack", "racePctWhite", "racePctAsian", "racePctHisp"],
}


class Part(NamedTuple):
    raw: pd.DataFrame
    X: Any  # standardised, with categories one-hot
    y: Any
    amount: Any
    group: Any


def split(name: str, seed: int) -> tuple[Part, Part]:
    """Return 60% of the rows to train on, and the rest."""
    data = datasets().load(name)
    frame = pd.DataFrame(data.X, columns=data.features)
    coded = [] if data.categorical is None else list(frame.columns[data.categorical])
    frame = frame.astype(dict.fromkeys(coded, "category")).drop(columns=LEFT_OUT.get(name, []))
    amount = np.maximum(frame["BILL_AMT1"], 0) if name == "credit_default" else data.amount
    group = data.group == 0 if name == "compas" else data.group  # African-American or not
    encode = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            [column for column in coded if column in frame],
        ),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    rows = train_test_split(
        np.arange(len(frame)), test_size=0.4, stratify=data.y, random_state=seed
    )
    encode.fit(frame.iloc[rows[0]])
    columns = [None if c is None else np.asarray(c) for c in (data.y, amount, group)]
    train, test = (
        Part(
            frame.iloc[r],
            np.ascontiguousarray(encode.transform(frame.iloc[r])),
            *(None if column is None else column[r] for column in columns),
        )
        for r in rows
    )
    return train, test


def logistic() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)


def mean_over_splits(name: str, run: Callable[..., Any]) -> Any:
    return np.mean([run(name, *split(name, seed)) for seed in SEEDS], axis=0)


def money_of_rivals(name: str, train: Part, test: Part) -> list[list[float]]:
    k, gain, cost = MONEY[name]
    # With its defaults LightGBM diverges on very rare positives, which a little ridge prevents.
    boosting = LGBMClassifier(reg_lambda=1.0, verbose=-1, n_jobs=1).fit(train.raw, train.y)
    linear = logistic().fit(train.X, train.y)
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
    for name in MONEY:
        value, profit = mean_over_splits(name, run).T
        yield [f"`{name}`", "`value_at_k`", *(f"{v:.3f}" for v in value)]
        yield [f"`{name}`", "`profit`", *(f"{v:,.0f}" for v in profit)]


def recall_and_precision(y: Any, flagged: Any) -> list[float]:
    return [score(measure, y, flagged) for measure in ("recall", "precision")]


def precision_of_rival(_: str, train: Part, test: Part) -> list[float]:
    model = logistic().fit(train.X, train.y)
    cut = best_threshold("recall", train.y, model.decision_function(train.X), min_precision=FLOOR)
    return recall_and_precision(test.y, model.decision_function(test.X) > cut.threshold)


def precision_of_ours(_: str, train: Part, test: Part) -> list[float]:
    model = StructSVC("recall", constraints=[AtLeast("precision", FLOOR)]).fit(train.X, train.y)
    return recall_and_precision(test.y, model.predict(test.X))


def precision() -> Iterator[list[str]]:
    yield ["data", "logistic: recall", "precision", "`StructSVC`: recall", "precision"]
    for name in ("credit_default", "give_me_credit", "bank_marketing"):
        found = mean_over_splits(name, lambda *d: precision_of_rival(*d) + precision_of_ours(*d))
        yield [f"`{name}`", *(f"{value:.3f}" for value in found)]


def parity_of(model: Any, train: Part, test: Part, **options: Any) -> list[float]:
    began = time.process_time()
    model.fit(train.X, train.y, sensitive_features=train.group)
    seconds, flagged = time.process_time() - began, model.predict(test.X, **options)
    gap = np.ptp(pd.Series(flagged).groupby(test.group).mean())
    return [score("accuracy", test.y, flagged), score("f1", test.y, flagged), gap, seconds]


def parity_of_rival(train: Part, test: Part) -> list[float]:
    # Its bound is on each group's distance from the mean, which for two groups is this gap.
    bound = GAP * max(train.group.mean(), 1 - train.group.mean())
    model = ExponentiatedGradient(logistic(), DemographicParity(difference_bound=bound))
    return parity_of(model, train, test, random_state=0)


def parity() -> Iterator[list[str]]:
    def run(_: str, *parts: Part) -> list[list[float]]:
        limits = [Parity("selection_rate", GAP)]
        ours = [StructSVC(loss, constraints=limits) for loss in ("accuracy", "f1")]
        return [parity_of_rival(*parts), *(parity_of(model, *parts) for model in ours)]

    yield ["data", "model", "accuracy", "F1", "test gap", "CPU seconds"]
    models = ["`ExponentiatedGradient`", '`StructSVC("accuracy")`', '`StructSVC("f1")`']
    for name in LEFT_OUT:
        for model, found in zip(models, mean_over_splits(name, run), strict=True):
            yield [f"`{name}`", model, *(f"{v:.3f}" for v in found[:3]), f"{found[3]:.2f}"]


def coverage(n_trials: int = 100, n_rows: int = 6000) -> Iterator[list[str]]:
    """Count how often a limit truly holds, where normal features make the true rates known."""
    share = np.array([[0.4, 0.1], [0.3, 0.2]])  # of each group (row) and class
    means = np.array([[[0, 0, 0], [1.5, 1, 0]], [[0, 0.5, 1], [1.5, 1.5, 1]]])

    def true_counts(model: Any) -> Any:
        tables = []
        for group in (0, 1):
            given = {"sensitive_features": [group] * 5} if hasattr(model, "estimator_") else {}
            scores = model.decision_function(np.vstack([means[group], np.eye(3)]), **given)
            origin = model.decision_function(np.zeros((5, 3)), **given)[0]
            flagged = norm.cdf(scores[:2] / np.linalg.norm(scores[2:] - origin))
            tables.append(
                np.append(flagged[::-1], 1 - flagged[::-1]) * np.tile(share[group, ::-1], 2)
            )
        return np.array(tables)

    def trial(model: Any, seed: int) -> Any:
        rng = np.random.default_rng(seed)
        group, y = np.divmod(rng.choice(4, n_rows, p=share.ravel()), 2)
        try:
            model.fit(means[group, y] + rng.normal(size=(n_rows, 3)), y, sensitive_features=group)
        except UnmetLimitError:
            return np.nan
        return model.constraints[0].holds(true_counts(model))

    yield ["limit", "model", "holds without", "holds with `confidence=0.95`", "fits refused"]
    for loss, limit in [
        ("recall", AtLeast("precision", 0.8)),
        ("f1", Parity("selection_rate", 0.1)),
    ]:
        for kind in (StructSVC, PlugInClassifier):
            models = [
                kind(loss=loss, constraints=[limit], confidence=c, random_state=0)
                for c in (None, 0.95)
            ]
            held = np.array([[trial(m, seed) for seed in range(n_trials)] for m in models], float)
            shares = (
                f"{value:.0%}" for value in (*np.nanmean(held, axis=1), np.isnan(held[1]).mean())
            )
            yield [str(limit), f"`{kind.__name__}`", *shares]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # such as that parity on compas flags most rows
    tables = {table.__name__: table for table in (money, precision, parity, coverage)}
    for table in sys.argv[1:] or tables:
        header, *rows = tables[table]()
        publish(PAGE, table, header, rows)
