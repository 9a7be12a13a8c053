"""``structperf demo``: a readable model beside two yardsticks, on scikit-learn's data."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from structperf._typing import Bools, Floats
from structperf.cli import output
from structperf.estimators.gam import StructGAM
from structperf.losses.registry import get_loss
from structperf.workflows.methods import BOOSTING, make_estimator

_MODELS = {"logistic": "plug-in", "additive": "additive", "boosting": BOOSTING}
# A difference is a tie unless it is this large, and has the same sign on every split.
_TIE = 0.01


class _Case(NamedTuple):
    name: str
    about: str
    X: pd.DataFrame
    y: Bools


def run(args: Namespace) -> None:
    cases = list(_cases())
    results = [_result(case, args.splits, args.random_state) for case in cases]
    if args.json:
        output.print_json({"splits": args.splits, "results": results})
        return
    print("StructGAM is a model that a person can read, trained for the measure that you name.")
    print(f"Here that is F1: the mean on the test rows of {args.splits} random 60/40 splits.")
    print("All settings are defaults, and the two rivals get cross-validated thresholds.\n")
    output.print_table(
        ["task", "logistic", "StructGAM", "boosting", "against logistic", "against boosting"],
        [
            [r["task"], *(f"{r[model]:.3f}" for model in _MODELS), *r["verdicts"].values()]
            for r in results
        ],
    )
    print("", *(f"{case.name}: {case.about}" for case in cases), sep="\n")
    _print_reasons(cases[-1], args.random_state)
    print("\nTo see what holds for your data: structperf compare data.csv --loss f1")


def _cases() -> Iterator[_Case]:
    X, digit = load_digits(return_X_y=True, as_frame=True)
    about = "picked as the digit that a straight line fits worst, so a good case for us."
    yield _Case("handwritten 8", about, X, digit.to_numpy() == 8)
    X, diagnosis = load_breast_cancer(return_X_y=True, as_frame=True)
    about = "a straight line nearly separates the classes, which leaves nothing to gain."
    yield _Case("malignant tumour", about, X, diagnosis.to_numpy() == 0)


def _result(case: _Case, n_splits: int, seed: int) -> dict[str, Any]:
    scores = {name: np.empty(n_splits) for name in _MODELS}
    splits = StratifiedShuffleSplit(n_splits, test_size=0.4, random_state=seed).split(*case[2:])
    shown = tqdm(splits, case.name, n_splits, disable=not output.shows_progress(), leave=False)
    for i, (train, test) in enumerate(shown):
        for name, method in _MODELS.items():
            model = make_estimator(method, get_loss("f1"), random_state=seed)
            if name == "logistic":  # the others take raw columns
                model = make_pipeline(StandardScaler(), model)
            model.fit(case.X.iloc[train], case.y[train])
            scores[name][i] = model.score(case.X.iloc[test], case.y[test])
    rivals = [name for name in _MODELS if name != "additive"]
    return {
        "task": case.name,
        "measure": "f1",
        **{name: float(values.mean()) for name, values in scores.items()},
        "verdicts": {name: verdict(scores["additive"] - scores[name]) for name in rivals},
    }


def verdict(differences: Floats) -> str:
    """Say what our score less a rival's, on each split, amounts to."""
    mean = float(differences.mean())
    is_clear = abs(mean) >= _TIE and (differences * mean > 0).all()
    return f"{('a win' if mean > 0 else 'a loss') if is_clear else 'a tie'} ({mean:+.3f})"


def _print_reasons(case: _Case, seed: int) -> None:
    model = StructGAM(max_features=4, random_state=seed).fit(case.X, case.y)
    row = case.X.iloc[[int(np.argmax(model.predict(case.X)))]]
    parts = model.explain(row).iloc[0]
    print(f"\nWhy a model of four columns flags the first {case.name} (model.explain):\n")
    values = {name: f"{value:g}" for name, value in row.iloc[0].items()}
    rows = [[str(name), values.get(name, ""), f"{part:+.2f}"] for name, part in parts.items()]
    total = ["score, flagged above 0", "", f"{parts.sum():+.2f}"]
    output.print_table(["term", "value", "adds"], [*rows, total])
