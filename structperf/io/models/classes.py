"""The closed set of classes that a model file may name."""

from __future__ import annotations

import dataclasses
from importlib import import_module
from importlib.util import find_spec

from sklearn.base import BaseEstimator

import structperf

# The dataclasses in these modules' ``__all__`` may be parameters or fitted state.
_PARTS = ("structperf.additive", "structperf.constraints", "structperf.decisions")
_MODULES = {
    "structperf.estimators.plugin_models": ("PerLabelClassifier", "ScaledLogisticRegression"),
    "structperf.io.models.calibration": ("Calibration",),
    "structperf.io.models.file_model": ("FileModel",),
    "structperf.io.tables.columns": ("NumberColumn", "TextColumn"),
    "structperf.io.tables.labels": ("Labels",),
    "structperf.io.tables.preprocessing": ("SparsePreprocessing", "TablePreprocessing"),
    "structperf.io.tables.schema": ("Schema",),
    "structperf.io.tables.transformer": ("TablePreprocessor",),
    "sklearn.discriminant_analysis": ("LinearDiscriminantAnalysis",),
    "sklearn.frozen": ("FrozenEstimator",),
    "sklearn.linear_model": (
        "LinearRegression",
        "LogisticRegression",
        "LogisticRegressionCV",
        "Perceptron",
        "Ridge",
        "RidgeClassifier",
        "SGDClassifier",
    ),
    "sklearn.model_selection": (
        "GroupKFold",
        "KFold",
        "ShuffleSplit",
        "StratifiedGroupKFold",
        "StratifiedKFold",
        "StratifiedShuffleSplit",
        "TimeSeriesSplit",
    ),
    "sklearn.pipeline": ("Pipeline",),
    "sklearn.preprocessing": ("MaxAbsScaler", "MinMaxScaler", "StandardScaler"),
    "sklearn.svm": ("LinearSVC",),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}


def class_named(name: str) -> type:
    found = _find(name)
    if found is None:
        raise ValueError(f"{name[:60]!r} is not a class that a model file can hold")
    return found


def is_listed(cls: type) -> bool:
    """Whether a file can name this very class; a subclass may behave differently, so it cannot."""
    return _find(cls.__name__) is cls


def is_model(value: object) -> bool:
    """Whether this is a public estimator that predicts; other classes are parts of those."""
    cls = type(value)
    return cls.__name__ in structperf.__all__ and is_listed(cls) and hasattr(cls, "predict")


def _find(name: str) -> type | None:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    if name in structperf.__all__:
        found = getattr(structperf, name)
        if isinstance(found, type) and issubclass(found, BaseEstimator):
            return found
    for module in map(import_module, filter(find_spec, _PARTS)):
        found = getattr(module, name) if name in getattr(module, "__all__", ()) else None
        if isinstance(found, type) and dataclasses.is_dataclass(found):
            return found
    return None
