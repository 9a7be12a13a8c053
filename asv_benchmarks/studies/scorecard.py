"""Compare StructScorecard with imodels, optbinning and StructGAM on the sixteen raw tables."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from asv_benchmarks.benchmarks.common import curved_problem
from asv_benchmarks.studies import tables
from asv_benchmarks.studies.common import publish
from asv_benchmarks.studies.scorecard_rivals import OptBinningCard, rival_scores
from structperf import StructGAM, StructScorecard, metrics

MEASURES = {"auc": "AUC", "partial_auc": "partial AUC", "f1": "F1"}
SMALL: dict[str, Any] = {"max_conditions": 6, "max_points": 5}
FEW_POSITIVES = 150


def splits() -> Iterator[tuple[str, int, tuple[Any, ...]]]:
    for name in tables.names():
        for seed in range(tables.SPLITS):
            yield name, seed, tables.split(name, seed)


def judged(model: Any, X_test: Any, y_test: Any) -> list[float]:
    """Return a model's three test scores and its number of conditions."""
    scores = model.decision_function(X_test)
    found = [metrics.score(m, y_test, scores > 0 if m == "f1" else scores) for m in MEASURES]
    return [*found, getattr(model, "n_conditions_", np.nan)]


def for_log_loss(model: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> list[float]:
    return judged(clone(model).set_params(surrogate="logistic").fit(X, y), X_test, y_test)


def for_each_measure(model: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> list[float]:
    """Return each score of the card that is trained for it, and their largest size."""
    fits = (clone(model).set_params(loss=name).fit(X, y) for name in MEASURES)
    found = np.array([judged(fit, X_test, y_test) for fit in fits])
    return [*found.diagonal(), found[:, -1].max()]


def of_rival(rival: str, name: str, seed: int, y: Any, y_test: Any) -> list[float]:
    """Return a rival's scores. Its cut for F1 is the best on the training rows."""
    train, test, conditions = rival_scores(rival, name, seed)
    flags = test > metrics.best_threshold("f1", y, train).threshold
    return [*(metrics.score(m, y_test, flags if m == "f1" else test) for m in MEASURES), conditions]


def report(table: str, results: list[dict[str, list[float]]]) -> None:
    """Publish the mean of each model's scores over the splits."""
    rows = []
    for model in results[0]:
        *scores, size = np.mean([result[model] for result in results], axis=0)
        rows.append([model, "" if np.isnan(size) else f"{size:.1f}", *map("{:.4f}".format, scores)])
    publish("scorecard", table, ["model", "conditions", *MEASURES.values()], rows)


def six_conditions() -> None:
    card = StructScorecard(**SMALL)
    results = [
        {
            "imodels, `FastRiskScoreClassifier(k=6)`": of_rival("imodels", name, seed, *split[2:]),
            "card for log-loss": for_log_loss(card, *split),
            "card for the measure": for_each_measure(card, *split),
        }
        for name, seed, split in splits()
    ]
    report("six", results)


def defaults() -> None:
    results = []
    for name, seed, split in splits():
        rival = of_rival("optbinning", name, seed, *split[2:])
        ours = capped = for_each_measure(StructScorecard(), *split)
        if ours[-1] > rival[-1]:
            capped = for_each_measure(StructScorecard(max_conditions=int(rival[-1])), *split)
        result = {
            "optbinning": rival,
            "card for log-loss": for_log_loss(StructScorecard(), *split),
            "card for the measure": ours,
            "the same, never longer than optbinning's": capped,
            "`StructGAM` for log-loss, with all columns": for_log_loss(StructGAM(), *split),
        }
        results.append(result)
    report("defaults", results)


def few_positives() -> None:
    results = []
    for _, seed, (X, X_test, y, y_test) in splits():
        size = round(FEW_POSITIVES / y.mean())
        X, _, y, _ = train_test_split(X, y, train_size=size, stratify=y, random_state=seed)
        result = {}
        for title, params in (("6 conditions", SMALL), ("defaults", {})):
            for aim, fit in (("log-loss", for_log_loss), ("the measure", for_each_measure)):
                result[f"{title}, for {aim}"] = fit(StructScorecard(**params), X, X_test, y, y_test)
        results.append(result)
    report("few", results)


def seconds(model: Any, X: Any, y: Any) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def fit_times() -> None:
    models = {"optbinning": OptBinningCard(), "`StructScorecard`": StructScorecard("partial_auc")}
    train = [tables.split(name, 0)[::2] for name in tables.names()]
    rows = []
    for title, model in models.items():
        seconds(model, *min(train, key=lambda rows: len(rows[1])))  # for the imports
        times = [seconds(model, X, y) for X, y in train]
        rows.append([title, "the 16 tables, mean", f"{np.mean(times):.2f}"])
    for n in (20_000, 200_000):
        taken = seconds(StructScorecard("partial_auc"), *curved_problem(n))
        rows.append(["`StructScorecard`", f"{n:,} generated rows", f"{taken:.2f}"])
    publish("scorecard", "time", ["model", "rows", "seconds"], rows)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "six": six_conditions,
        "defaults": defaults,
        "few": few_positives,
        "time": fit_times,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    warnings.simplefilter("ignore")
    for part in parser.parse_args().only:
        parts[part]()


if __name__ == "__main__":
    main()
