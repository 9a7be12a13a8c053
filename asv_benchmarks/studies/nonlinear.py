"""A kernel approximation in front of StructSVC, beside gradient boosting."""

from __future__ import annotations

import time
import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from asv_benchmarks.studies.common import publish
from asv_benchmarks.studies.quality import MAIN, MEASURES, Task, held_out_score, split
from structperf import PlugInClassifier, StructSVC
from structperf._typing import Floats

NAMES = ("f1", "partial_auc")
SPLITS = 2


def models(name: str) -> dict[str, object]:
    def kernel(last: object) -> object:
        return make_pipeline(Nystroem(n_components=300, random_state=0), StandardScaler(), last)

    def tuned(model: object) -> object:
        return PlugInClassifier(model, name, cv=3) if name == "f1" else model

    return {
        "StructSVC": StructSVC(name),
        "Nystroem + logistic regression": kernel(tuned(LogisticRegression(max_iter=1000))),
        "Nystroem + StructSVC": kernel(StructSVC(name)),
        "gradient boosting": tuned(HistGradientBoostingClassifier(random_state=0)),
    }


def measure(task: Task, seed: int) -> Floats:
    """Return the test score and the seconds to fit, of shape (measures, models, 2)."""
    warnings.simplefilter("ignore")
    X, y, *test = split(task, seed)
    found = []
    for name in NAMES:
        for model in models(name).values():
            started = time.perf_counter()
            model.fit(X, y)
            seconds = time.perf_counter() - started
            found.append([held_out_score(name, model, *test), seconds])
    return np.reshape(found, (len(NAMES), -1, 2))


def main() -> None:
    jobs = (delayed(measure)(task, seed) for task in MAIN for seed in range(SPLITS))
    mean = np.mean(Parallel(n_jobs=-1)(jobs), axis=0)
    rows = [
        [label, *(f"{score:.3f} ({seconds:.2f} s)" for score, seconds in mean[:, i])]
        for i, label in enumerate(models("f1"))
    ]
    publish("nonlinear", "nonlinear", ["model", *(MEASURES[name] for name in NAMES)], rows)


if __name__ == "__main__":
    main()
