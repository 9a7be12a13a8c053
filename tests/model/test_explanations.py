"""explain, reasons and term_importances of a linear model, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from structperf import CalibratedRanker, PlugInClassifier, StructGAM, StructSVC
from structperf.model import explanations


def adverse(terms, n):
    """Each row's n largest positive terms, padded."""
    found = [list(row[row > 0].nlargest(n).index) for _, row in terms.iterrows()]
    return [names + [""] * (n - len(names)) for names in found]


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(explanations, "_VALUES_AT_ONCE", 100)
    values = np.random.default_rng(0).normal(size=(90, 4))
    return pd.DataFrame(values, index=np.arange(90)[::-1], columns=["a", "b", "intercept", "d"])


def test_terms_are_features_times_coefficients_and_sum_to_the_score(frame):
    model = StructSVC().fit(frame, frame.a > frame.b)
    terms = model.explain(frame)
    assert list(terms) == ["a", "b", "intercept (column)", "d", "intercept"]
    assert terms.index.equals(frame.index)
    np.testing.assert_allclose(terms.iloc[:, :4], frame * model.coef_[0])
    np.testing.assert_allclose(terms.sum(axis=1), model.decision_function(frame))
    sizes = (terms - terms.mean()).abs().mean()
    importances = model.term_importances(frame)
    assert importances.is_monotonic_decreasing
    assert importances["b"] == pytest.approx(sizes["b"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("positive", ["late", "good"])
def test_reasons_push_towards_the_positive_class(frame, form, positive):
    X = form(frame.to_numpy())
    model = StructSVC(pos_label=positive).fit(X, np.where(frame.a > frame.b, "late", "good"))
    terms = model.explain(X).drop(columns="intercept")
    assert model.reasons(X, 9).tolist() == adverse(terms if positive == "late" else -terms, 9)
    assert model.reasons(X, 2, towards="late").tolist() == adverse(terms, 2)
    assert model.reasons(X, 2, towards="good").tolist() == adverse(-terms, 2)
    sizes = (terms - terms.mean()).abs().mean()
    np.testing.assert_allclose(model.term_importances(X)[terms.columns], sizes)


@pytest.mark.parametrize("wrapper", [PlugInClassifier, CalibratedRanker])
@pytest.mark.parametrize(
    "inner",
    [
        StructGAM(interactions=0),
        LogisticRegression(),
        make_pipeline(StandardScaler(), PCA(2), LogisticRegression()),
        make_pipeline(QuantileTransformer(n_quantiles=9), StandardScaler(), LogisticRegression()),
    ],
)
def test_a_wrapper_explains_its_own_positive_class(frame, wrapper, inner):
    X = frame[["a", "b"]]
    y = np.where(X.a - X.b + np.random.default_rng(1).normal(size=90) > 0, "good", "bad")
    model = wrapper(inner.fit(X, y), cv="prefit", pos_label="bad").fit(X, y)
    np.testing.assert_allclose(model.explain(X).sum(axis=1), model.decision_function(X), atol=1e-9)
    rows = pd.DataFrame({"a": [-1.5, 1.5, 1.5], "b": [-1.5, 1.5, -1.5]})
    assert model.reasons(rows, 2).tolist() == [["a", ""], ["b", ""], ["", ""]]


def test_a_forest_is_not_explained(frame):
    model = PlugInClassifier(RandomForestClassifier(3), cv=2).fit(frame, frame.a > 0)
    with pytest.raises(ValueError, match="RandomForestClassifier cannot be"):
        model.reasons(frame)


def test_each_class_has_its_own_terms(frame):
    X = frame.to_numpy()
    model = StructSVC("f1_macro").fit(X, np.array(list("uvw"))[X[:, :3].argmax(axis=1)])
    terms = model.explain(X)
    sums = np.column_stack([terms[c].sum(axis=1) for c in "uvw"])
    np.testing.assert_allclose(sums, model.decision_function(X))
    own = pd.DataFrame([terms[c].iloc[i, :4] for i, c in enumerate(model.predict(X))])
    assert model.reasons(X, 2).tolist() == adverse(own, 2)


def test_bad_requests_are_refused(frame):
    with pytest.raises(NotFittedError):
        StructSVC().explain(frame)
    model = StructSVC().fit(frame, frame.a > 0)
    with pytest.raises(ValueError, match="n must be an int"):
        model.reasons(frame, 0)
    with pytest.raises(ValueError, match="not one of the classes"):
        model.reasons(frame, towards="late")
