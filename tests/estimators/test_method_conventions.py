"""scikit-learn's checks and awkward input, for the plug-in, risk and baseline estimators."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from structperf import ERMClassifier, PlugInClassifier
from structperf.baselines import ASVM, GreedyPartialAUC, PAUCBoost
from structperf.estimators.conversions import CalibratedRanker, ThresholdedRanker
from structperf.estimators.erm import SURROGATES

DEFAULTS = [
    PlugInClassifier(),
    ERMClassifier(),
    ThresholdedRanker(cv=2),
    CalibratedRanker(cv=2),
    ASVM(),
    PAUCBoost(n_estimators=10),
    GreedyPartialAUC(),
]
RISKS = [ERMClassifier(name, pairwise=pairs) for name in SURROGATES for pairs in (False, True)]
Y = np.arange(60) % 4 == 0
X = np.random.default_rng(0).normal(size=(60, 3)) + Y[:, None]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [*DEFAULTS, PlugInClassifier(loss="error", rule="closed_form")], ids=repr
)
def test_scikit_learn_checks(model):
    excused = {}
    if repr(model) == "PlugInClassifier()":
        excused["check_classifiers_train"] = "it requires the threshold to be one half"
    results = check_estimator(model, expected_failed_checks=excused, on_fail=None, on_skip=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("model", DEFAULTS + RISKS[1:], ids=repr)
def test_awkward_features_give_a_finite_model_or_a_warning_to_scale(model):
    constant, repeated = np.column_stack([X, np.full(60, 7.0)]), X[np.arange(60) % 8]
    for features in (X * 1e8, X * 1e-8, constant, repeated, np.ones((60, 2)), np.zeros((60, 2))):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scores = clone(model).fit(features, Y).decision_function(features)
        assert np.isfinite(scores).all()
        assert all("scale" in str(w.message) or "w = 0" in str(w.message) for w in caught)


@pytest.mark.parametrize("model", DEFAULTS, ids=repr)
@pytest.mark.parametrize(
    "features, labels, message",
    [
        (np.where(X > 2, np.nan, X), Y, "NaN"),
        (np.where(X > 2, np.inf, X), Y, "infinity"),
        (X, np.ones(60), "one class"),
        (X, np.arange(60) % 3, "3 classes"),
        (X[:0], Y[:0], "0 sample|no rows"),
        (X[1:], Y, "inconsistent numbers"),
    ],
)
def test_bad_input_names_its_cause(model, features, labels, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(features, labels)
