"""The two makers of cards that StructScorecard is compared with."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from asv_benchmarks.studies import tables
from structperf._typing import Array, Floats


class Scores(NamedTuple):
    """A card's scores of the training and test rows, and its size."""

    train: Floats
    test: Floats
    conditions: int


class OptBinningCard:
    """Five bins a column, their weights of evidence, and ten columns by forward selection."""

    def fit(self, X: pd.DataFrame, y: Array) -> OptBinningCard:
        from optbinning import BinningProcess

        X, text = _with_gaps(X)
        # Rare categories are pooled, which optbinning refuses where all are rare.
        pooled = [name for name in text if X[name].value_counts(normalize=True).max() > 0.02]
        self.binning = BinningProcess(
            list(X),
            categorical_variables=text,
            max_n_bins=5,
            binning_fit_params={name: {"max_n_bins": 5, "cat_cutoff": 0.01} for name in pooled},
        ).fit(X, y)
        woe, p = self._woe(X), np.full(y.size, y.mean())
        self.used: list[int] = []
        for _ in range(min(10, woe.shape[1])):
            self.used.append(_best_addition(woe, self.used, y, p))
            self.model = LogisticRegression(solver="newton-cholesky").fit(woe[:, self.used], y)
            p = self.model.predict_proba(woe[:, self.used])[:, 1]
        self.conditions = sum(np.unique(woe[:, j]).size - 1 for j in self.used)
        return self

    def decision_function(self, X: pd.DataFrame) -> Floats:
        woe = self._woe(_with_gaps(X)[0])
        return self.model.decision_function(woe[:, self.used])

    def _woe(self, X: pd.DataFrame) -> Floats:
        woe = self.binning.transform(X, metric_missing="empirical", metric_special="empirical")
        return woe.to_numpy(dtype=np.float64)


class FastRiskCard:
    """imodels' score of six conditions, with points within ±5."""

    def fit(self, X: pd.DataFrame, y: Array) -> FastRiskCard:
        from imodels import FastRiskScoreClassifier

        self.model = FastRiskScoreClassifier(k=6).fit(tables.as_numbers_and_text(X)[0], y)
        self.conditions = len(self.model.points_)
        return self

    def decision_function(self, X: pd.DataFrame) -> Floats:
        return self.model.decision_function(tables.as_numbers_and_text(X)[0])


RIVALS: dict[str, Any] = {"optbinning": OptBinningCard, "imodels": FastRiskCard}


def rival_scores(rival: str, name: str, seed: int) -> Scores:
    """Return what a rival makes of a split."""
    X, X_test, y, _ = tables.split(name, seed)

    def compute() -> Floats:
        with warnings.catch_warnings(action="ignore"):
            card = RIVALS[rival]().fit(X, y)
            return np.r_[card.decision_function(X), card.decision_function(X_test), card.conditions]

    kept = tables.cached(f"card-{rival}-{name}-{seed}", compute)
    return Scores(kept[: y.size], kept[y.size : -1], int(kept[-1]))


def _with_gaps(X: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a table of numbers and text in which a missing text is NaN, and the text columns."""
    plain, text = tables.as_numbers_and_text(X)
    gaps = {name: plain[name].astype(object).mask(X[name].isna()) for name in text}
    return plain.assign(**gaps), text


def _best_addition(X: Floats, used: list[int], y: Array, p: Floats) -> int:
    """Return the column with the largest score test, given the fit ``p`` on those ``used``."""
    root = np.sqrt(p * (1 - p))[:, None]
    basis, scaled = np.linalg.qr(np.c_[root, root * X[:, used]])[0], root * X
    variance = (scaled**2).sum(axis=0) - ((basis.T @ scaled) ** 2).sum(axis=0)
    statistic = ((y - p) @ X) ** 2 / (variance + 1)
    statistic[used] = -1
    return int(statistic.argmax())
