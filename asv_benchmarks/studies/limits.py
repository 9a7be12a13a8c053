"""How often limits hold on new rows, and what that costs.

python -m asv_benchmarks.studies.limits [holds] [gaps] [coverage] [time]

Only ``time`` is timed, and it is left out unless it is named.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from asv_benchmarks.studies import tables
from asv_benchmarks.studies.common import available, datasets, publish
from structperf import PlugInClassifier, StructGAM, StructSVC
from structperf.constraints import AtLeast, AtMost, Constraint, Parity, check_constraints
from structperf.decisions.limits import UnmetLimitError, keyword_of
from structperf.estimators import gam
from structperf.metrics import best_threshold, score
from structperf.metrics.response import predictions

KINDS = StructGAM, StructSVC, PlugInClassifier
GAP = Parity("selection_rate", 0.03)
# The protected columns, which no model sees.
PROTECTED = {
    "adult": ["sex", "race"],
    "compas": ["sex", "race"],
    "communities_crime": ["racepctblack", "racePctWhite", "racePctAsian", "racePctHisp"],
}


class Part(NamedTuple):
    raw: pd.DataFrame
    encoded: Any  # standardised, with categories one-hot
    y: Any
    group: Any = None

    def X(self, kind: type) -> Any:
        return self.raw if kind is StructGAM else self.encoded


def parts(*sides: tuple[Any, ...]) -> list[Part]:
    """Return the parts of (X, y, group) tuples, encoded as the first one asks."""
    frames, (text, *_) = zip(*(tables.as_numbers_and_text(side[0]) for side in sides), strict=True)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", min_frequency=5), text),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    ).fit(frames[0])
    return [Part(s[0], encoder.transform(f), *s[1:]) for s, f in zip(sides, frames, strict=True)]


def split(name: str, seed: int) -> list[Part]:
    """Return a stratified 60/40 split of at most 20,000 rows."""
    if name not in PROTECTED:
        X, X_test, y, y_test = tables.split(name, seed)
        return parts((X, y), (X_test, y_test))
    data = datasets().load(name)
    X = pd.DataFrame(data.X, columns=data.features)
    coded = [] if data.categorical is None else X.columns[data.categorical]
    X = X.astype(dict.fromkeys(coded, "category")).drop(columns=PROTECTED[name])
    y, n = np.asarray(data.y), min(len(X), tables.MAX_ROWS)
    group = np.asarray(data.group == 0 if name == "compas" else data.group)  # African-American
    sizes = {"train_size": n * 3 // 5, "test_size": n * 2 // 5}
    rows = train_test_split(np.arange(len(X)), **sizes, stratify=y, random_state=seed)
    return parts(*((X.iloc[r], y[r], group[r]) for r in rows))


def people(n_rows: int, seed: int) -> tuple[pd.DataFrame, Any, Any]:
    """Return normal features, the class and the group. The positives' shares are 0.2 and 0.4."""
    means = np.array([[[0, 0, 0], [1.5, 1, 0]], [[0, 0.5, 1], [1.5, 1.5, 1]]])
    rng = np.random.default_rng(seed)
    group, y = np.divmod(rng.choice(4, n_rows, p=[0.4, 0.1, 0.3, 0.2]), 2)
    X = means[group, y] + rng.normal(size=(n_rows, 3))
    return pd.DataFrame(X, columns=list("abc")), y, group


def cases(y: Any) -> dict[str, tuple[str, Constraint]]:
    """Return each limit with its measure. The floor on precision is four times the odds of y."""
    floor = round(4 * y.mean() / (1 + 3 * y.mean()), 2)
    return {
        "recall, with a floor on precision": ("recall", AtLeast("precision", floor)),
        "precision, with recall >= 0.8": ("precision", AtLeast("recall", 0.8)),
        "recall, with fpr <= 0.05": ("recall", AtMost("fpr", 0.05)),
    }


@contextmanager
def shared_terms() -> Iterator[None]:
    """Choose an additive model's terms once for each set of rows, as no limit has a say in them."""
    known, choose = {}, gam.designed

    def designed(trainer: Any, columns: Any, target: Any) -> Any:
        if (key := target.fingerprints.tobytes()) not in known:
            known[key] = choose(trainer, columns, target)
        return known[key]

    with patch.object(gam, "designed", designed):
        yield


def fitted(kind: type, loss: str, limit: Constraint, rows: Part, **options: Any) -> Any:
    model = kind(loss=loss, constraints=[limit], **options)
    return model.fit(rows.X(kind), rows.y, sensitive_features=rows.group)


def judged(model: Any, rows: Part) -> tuple[bool, float, float]:
    """Return whether the limit holds on some rows, its value, and the measure."""
    flagged = predictions(model, rows.X(type(model)), sensitive_features=rows.group)
    (check,) = check_constraints(model.constraints, rows.y, flagged, sensitive_features=rows.group)
    return check.met, check.value, score(model.loss, rows.y, flagged)


def outcome(kind: type, loss: str, limit: Any, train: Part, test: Part) -> list[float]:
    """Return whether a limit holds on the test rows, with what room, the measure and its price."""
    try:
        model = fitted(kind, loss, limit, train)
    except UnmetLimitError:
        return [np.nan] * 4
    met, value, measure = judged(model, test)
    scores, best = model.decision_function(test.X(kind)), 0.0
    with suppress(ValueError):  # no cut meets it on the test rows
        best = best_threshold(loss, test.y, scores, **dict([keyword_of(limit)])).value
    room = value - limit.level if isinstance(limit, AtLeast) else limit.level - value
    return [met, room, measure, best - measure]


def holds() -> Iterator[list[str]]:
    found = defaultdict(list)
    for name in [*tables.names(), *available(PROTECTED)]:
        for seed in range(tables.SPLITS):
            train, test = split(name, seed)
            with shared_terms():
                for case, (loss, limit) in cases(train.y).items():
                    for kind in KINDS:
                        found[case, kind].append(outcome(kind, loss, limit, train, test))
        print(name, file=sys.stderr, flush=True)
    yield [
        "measure and limit",
        "model",
        "fits",
        "refused",
        "holds",
        "mean room",
        "measure",
        "price",
    ]
    for (case, kind), rows in found.items():
        held, room, measure, price = np.nanmean(rows, axis=0)
        counts = len(rows), np.isnan(rows).any(axis=1).sum()
        cells = *map(str, counts), f"{held:.0%}", f"{room:+.3f}", f"{measure:.3f}", f"{price:.3f}"
        yield [case, f"`{kind.__name__}`", *cells]


def dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


def reduction(rows: Part) -> Any:
    """Return fairlearn's mixture of logistic regressions, fitted under the gap."""
    # Its bound is on each group's distance from the mean, which for two groups is this gap.
    bound = DemographicParity(
        difference_bound=GAP.gap * max(rows.group.mean(), 1 - rows.group.mean())
    )
    model = ExponentiatedGradient(LogisticRegression(max_iter=1000), bound)
    return model.fit(dense(rows.encoded), rows.y, sensitive_features=rows.group)


def of_reduction(train: Part, test: Part) -> list[float]:
    flagged = reduction(train).predict(dense(test.encoded), random_state=0)
    return [np.ptp(pd.Series(flagged).groupby(test.group).mean()), np.mean(flagged == test.y)]


def gaps(n_trials: int = 20) -> Iterator[list[str]]:
    new = people(100_000, n_trials)
    samples: dict[str, list[list[Part]]] = {
        "generated": [parts(people(3000, seed), new) for seed in range(n_trials)]
    }
    for name in available(PROTECTED):
        samples[f"`{name}`"] = [split(name, seed) for seed in range(tables.SPLITS)]
    yield ["data", "model", "test rows", "test gap", "held-out gap", "accuracy"]
    for name, splits in samples.items():
        for kind in KINDS:
            found = []
            for train, test in splits:
                model = fitted(kind, "accuracy", GAP, train)
                _, gap, accuracy = judged(model, test)
                found.append([gap, model.held_out_[0].value, accuracy])
            means = (f"{value:.3f}" for value in np.mean(found, axis=0))
            yield [name, f"`{kind.__name__}`", f"{test.y.size:,}", *means]
        if name != "generated":
            key = f"fairlearn-{name.strip('`')}"
            gap, accuracy = tables.cached(key, partial(mean_of, of_reduction, splits))
            yield [name, "fairlearn", f"{test.y.size:,}", f"{gap:.3f}", "", f"{accuracy:.3f}"]


def mean_of(run: Callable[..., Any], splits: list[list[Part]]) -> Any:
    return np.mean([run(*sides) for sides in splits], axis=0)


def coverage(n_trials: int = 200) -> Iterator[list[str]]:
    """Count how often a limit holds on so many new rows that their rates are the true ones."""

    def plain(n_rows: int, seed: int) -> Part:
        X, y, group = people(n_rows, seed)
        return Part(X, X.to_numpy(), y, group)

    def trial(kind: type, loss: str, limit: Constraint, seed: int) -> Any:
        try:
            model = fitted(kind, loss, limit, plain(6000, seed), confidence=0.95, random_state=seed)
        except UnmetLimitError:
            return np.nan, np.nan
        return judged(model, new)[::2]

    new = plain(200_000, n_trials)
    yield ["measure and limit", "model", "refused", "holds", "measure"]
    for loss, limit in [
        ("recall", AtLeast("precision", 0.8)),
        ("tnr", AtLeast("recall", 0.95)),
        ("f1", Parity("selection_rate", 0.1)),
    ]:
        for kind in KINDS:
            found = np.array([trial(kind, loss, limit, seed) for seed in range(n_trials)], float)
            held, value = np.nanmean(found, axis=0)
            cells = f"{np.isnan(found).mean():.0%}", f"{held:.0%}", f"{value:.3f}"
            yield [f"{loss}, with {limit}", f"`{kind.__name__}`", *cells]


def seconds(fit: Callable[..., Any], *arguments: Any) -> float:
    began = time.process_time()
    fit(*arguments)
    return time.process_time() - began


def timed() -> Iterator[list[str]]:
    yield ["data", "model", "no limit", "a floor on precision", "a gap of 0.03"]
    for name in available(["adult", "compas"]):
        rows = split(name, 0)[0]
        limits = cases(rows.y)["recall, with a floor on precision"][1], GAP
        for kind in KINDS:
            found = [seconds(kind(loss="accuracy").fit, rows.X(kind), rows.y)]
            found += [seconds(fitted, kind, "accuracy", limit, rows) for limit in limits]
            yield [f"`{name}`", f"`{kind.__name__}`", *(f"{value:.2f}" for value in found)]
        yield [f"`{name}`", "fairlearn", "", "", f"{seconds(reduction, rows):.2f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # such as that a small table leaves no margin
    studies = {"holds": holds, "gaps": gaps, "coverage": coverage, "time": timed}
    for table in sys.argv[1:] or list(studies)[:-1]:
        header, *rows = studies[table]()
        publish("limits", table, header, rows)
