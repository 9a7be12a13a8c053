"""The closed set of estimators and constants that the section "python" may name."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn import feature_selection
from sklearn.base import BaseEstimator

import structperf

# Every estimator in the ``__all__`` of one of these can be saved, with no further entry.
_PUBLIC = ("structperf", "structperf.baselines")
# These may be its parameters, what it wraps, or what it is revised into.
_PARTS = {
    "estimators.plugin_models": "PerLabelClassifier ScaledLogisticRegression",
    "estimators.revised": "RevisedClassifier",
    "surrogates.auto": "Auto",
    "surrogates.hinge": "Hinge",
    "surrogates.plain": "Logistic",
    "surrogates.ramp": "Ramp",
    "surrogates.smooth": "Smooth",
}
# These keep all that they need in public attributes, or have an entry in ``rebuilding``.
_SCIKIT_LEARN = {
    "compose": "ColumnTransformer",
    "decomposition": "PCA TruncatedSVD",
    "discriminant_analysis": "LinearDiscriminantAnalysis",
    "feature_extraction.text": "CountVectorizer TfidfTransformer TfidfVectorizer",
    "feature_selection": "SelectKBest SelectPercentile VarianceThreshold",
    "frozen": "FrozenEstimator",
    "impute": "MissingIndicator SimpleImputer",
    "linear_model": "LinearRegression LogisticRegression LogisticRegressionCV Perceptron Ridge "
    "RidgeClassifier SGDClassifier",
    "model_selection": "FixedThresholdClassifier GroupKFold KFold ShuffleSplit "
    "StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit",
    "multiclass": "OneVsRestClassifier",
    "pipeline": "FeatureUnion Pipeline",
    "preprocessing": "Binarizer FunctionTransformer KBinsDiscretizer LabelBinarizer MaxAbsScaler "
    "MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures PowerTransformer "
    "QuantileTransformer RobustScaler StandardScaler TargetEncoder",
    "svm": "LinearSVC",
}
_MODULE_OF = {
    name: f"{package}.{module}"
    for package, listed in [("structperf", _PARTS), ("sklearn", _SCIKIT_LEARN)]
    for module, names in listed.items()
    for name in names.split()
}

_NUMPY = "float64 float32 int64 int32 int16 int8 uint8 bool absolute exp expm1 log log1p sqrt"
_CONSTANTS: dict[str, Any] = {
    **{f"numpy.{name}": getattr(np, name) for name in _NUMPY.split()},
    **{kind.__name__: kind for kind in (bool, float, int)},
    **{
        name: getattr(feature_selection, name)
        for name in ("chi2", "f_classif", "mutual_info_classif")
    },
    "pandas.NA": pd.NA,
}

_ADVICE = {
    "CalibratedClassifierCV": "CalibratedRanker does the same, and can be saved",
    "TunedThresholdClassifierCV": "PlugInClassifier does the same, and can be saved",
}


def class_named(name: str) -> type:
    found = _find(name)
    if found is None:
        raise ValueError(f"{name[:60]!r} is not a class that a model file can hold")
    return found


def is_listed(cls: type) -> bool:
    """Whether a file can name this very class; a subclass may behave differently, so it cannot."""
    return _find(cls.__name__) is cls


def constant_named(name: str) -> Any:
    if name not in _CONSTANTS:
        raise ValueError(f"{name[:60]!r} is not a constant that a model file can hold")
    return _CONSTANTS[name]


def constant_name(value: object) -> str | None:
    value = value.type if isinstance(value, np.dtype) else value
    return next((name for name, known in _CONSTANTS.items() if known is value), None)


def refusal(value: object) -> str:
    """Return why a value that is not listed cannot be saved, and what to do instead."""
    cls = type(value)
    if callable(value) and hasattr(value, "__name__"):
        return (
            f"a model file holds no code, and so not the function {value.__name__}; "
            "use a registered name, or pickle the model"
        )
    if is_listed(cls):
        return "it is a part of a model, and not one itself"
    if hasattr(value, "best_estimator_"):
        advice = "save its best_estimator_"
    elif base := next(filter(is_listed, cls.__mro__), None):
        advice = f"it takes {base.__name__} itself, and not a subclass, so pickle the model"
    else:
        advice = "use a linear or additive model and registered names, or pickle the model"
    advice = _ADVICE.get(cls.__name__, advice)
    return f"a model file holds no code, and so no {cls.__name__}; {advice}"


def public_estimators() -> dict[str, type]:
    """Return the library's own estimators and transformers by name."""
    modules = map(import_module, _PUBLIC)
    found = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {name: cls for name, cls in found.items() if _is_estimator(cls)}


@cache
def _find(name: str) -> type | None:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    if name in structperf.__all__:  # without importing all the others
        return found if _is_estimator(found := getattr(structperf, name)) else None
    return public_estimators().get(name)


def _is_estimator(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseEstimator)
