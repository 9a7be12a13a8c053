"""Training for money and under limits, against the usual ways of getting there.

python -m asv_benchmarks.studies.money_limits [money] [precision] [parity] [coverage] [parity_time]

Only ``parity_time`` is timed.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from asv_benchmarks.studies.common import available, datasets, publish
from structperf import PlugInClassifier, StructGAM, StructSVC, get_loss
from structperf.constraints import AtLeast, Parity, group_counts
from structperf.decisions.limits import UnmetLimitError
from structperf.metrics import best_threshold, score
from structperf.metrics.response import predictions

SEEDS, GAP, FLOOR = range(3), 0.03, 0.5
# The share of the rows that can be reviewed, the share of an amount that is won, and the cost.
MONEY = {"credit_default": (0.05, 0.1, 2000.0), "credit_fraud": (0.001, 1.0, 5.0)}
# The protected columns, which no model sees.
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
    for name in available(MONEY):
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
    for name in available(["credit_default", "give_me_credit", "bank_marketing"]):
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


def under_parity(loss: str) -> Any:
    return StructSVC(loss, constraints=[Parity("selection_rate", GAP)])


def parity() -> Iterator[list[str]]:
    def run(_: str, *parts: Part) -> list[list[float]]:
        ours = [parity_of(under_parity(loss), *parts) for loss in ("accuracy", "f1")]
        return [parity_of_rival(*parts), *ours]

    yield ["data", "model", "accuracy", "F1", "test gap"]
    models = ["`ExponentiatedGradient`", '`StructSVC("accuracy")`', '`StructSVC("f1")`']
    for name in available(LEFT_OUT):
        for model, found in zip(models, mean_over_splits(name, run), strict=True):
            yield [f"`{name}`", model, *(f"{v:.3f}" for v in found[:3])]


def parity_time() -> Iterator[list[str]]:
    def run(_: str, *parts: Part) -> list[float]:
        return [parity_of_rival(*parts)[3], parity_of(under_parity("accuracy"), *parts)[3]]

    yield ["data", "`ExponentiatedGradient`", '`StructSVC("accuracy")`', "times faster"]
    for name in available(LEFT_OUT):
        theirs, ours = mean_over_splits(name, run)
        yield [f"`{name}`", f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}"]


def two_groups(n_rows: int, seed: int) -> tuple[Any, Any, Any]:
    """Return normal features, the class and the group. The positives' shares are 0.2 and 0.4."""
    means = np.array([[[0, 0, 0], [1.5, 1, 0]], [[0, 0.5, 1], [1.5, 1.5, 1]]])
    rng = np.random.default_rng(seed)
    group, y = np.divmod(rng.choice(4, n_rows, p=[0.4, 0.1, 0.3, 0.2]), 2)
    return means[group, y] + rng.normal(size=(n_rows, 3)), y == 1, group


def coverage(n_trials: int = 100, n_rows: int = 6000) -> Iterator[list[str]]:
    """Count how often a limit holds on so many new rows that their rates are the true ones."""
    X_new, y_new, group_new = two_groups(300_000, n_trials)

    def trial(model: Any, seed: int) -> tuple[float, float]:
        X, y, group = two_groups(n_rows, seed)
        try:
            model.fit(X, y, sensitive_features=group)
        except UnmetLimitError:
            return np.nan, np.nan
        flagged = predictions(model, X_new, sensitive_features=group_new)
        counts = group_counts(y_new, flagged, group_new)
        return model.constraints[0].holds(counts), model.loss_.from_counts(*counts.sum(axis=0))

    sure = "with `confidence=0.95`"
    yield ["measure and limit", "model", "holds", sure, "fits refused", "measure", sure]
    for loss, limit in [
        ("recall", AtLeast("precision", 0.8)),
        ("f1", Parity("selection_rate", 0.1)),
    ]:
        for kind in (StructSVC, partial(StructGAM, interactions=0), PlugInClassifier):
            models = [
                kind(loss=loss, constraints=[limit], confidence=c, random_state=0)
                for c in (None, 0.95)
            ]
            found = np.array([[trial(m, seed) for seed in range(n_trials)] for m in models], float)
            held, values = np.nanmean(found, axis=1).T
            shares = (f"{value:.0%}" for value in (*held, np.isnan(found[1]).mean()))
            name = type(models[0]).__name__
            yield [f"{loss}, {limit}", f"`{name}`", *shares, *(f"{v:.3f}" for v in values)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # such as that parity on compas flags most rows
    tables = {t.__name__: t for t in (money, precision, parity, coverage, parity_time)}
    for table in sys.argv[1:] or tables:
        header, *rows = tables[table]()
        publish("money.md" if table == "money" else "limits.md", table, header, rows)
