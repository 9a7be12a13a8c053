"""explain, reasons and term_importances of a linear model, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from structperf.model import explanations


class Explained(explanations.ExplainMixin, LogisticRegression):
    pass


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(explanations, "_VALUES_AT_ONCE", 100)
    values = np.random.default_rng(0).normal(size=(90, 4))
    return pd.DataFrame(values, index=np.arange(90)[::-1], columns=["a", "b", "intercept", "d"])


def test_terms_are_features_times_coefficients_and_sum_to_the_score(frame):
    model = Explained().fit(frame, frame.a > frame.b)
    terms = model.explain(frame)
    assert list(terms) == ["a", "b", "intercept (column)", "d", "intercept"]
    assert terms.index.equals(frame.index)
    np.testing.assert_allclose(terms.iloc[:, :4], frame * model.coef_[0])
    np.testing.assert_allclose(terms.sum(axis=1), model.decision_function(frame))
    sizes = (terms - terms.mean()).abs().mean()
    importances = model.term_importances(frame)
    assert importances.is_monotonic_decreasing
    assert importances["b"] == pytest.approx(sizes["b"])


def test_reasons_push_towards_the_positive_class(frame):
    X = sparse.csr_array(frame.to_numpy())
    model = Explained().fit(X, np.where(frame.a > frame.b, "late", "good"))
    terms = model.explain(X).drop(columns="intercept")
    assert model.reasons(X, 2).tolist() == [list(r.nlargest(2).index) for _, r in terms.iterrows()]
    assert model.reasons(X, 9).shape == (90, 4)
    assert model.reasons(X, 1, towards="good")[:, 0].tolist() == terms.idxmin(axis=1).tolist()
    model.pos_label_ = "good"
    assert model.reasons(X, 1)[:, 0].tolist() == terms.idxmin(axis=1).tolist()


def test_each_class_has_its_own_terms(frame):
    X = frame.to_numpy()
    model = Explained().fit(X, np.array(list("uvw"))[X[:, :3].argmax(axis=1)])
    terms = model.explain(X)
    sums = np.column_stack([terms[c].sum(axis=1) for c in "uvw"])
    np.testing.assert_allclose(sums, model.decision_function(X))
    expected = [terms[c].iloc[i, :4].idxmax() for i, c in enumerate(model.predict(X))]
    assert model.reasons(X, 1)[:, 0].tolist() == expected


def test_bad_requests_are_refused(frame):
    with pytest.raises(NotFittedError):
        Explained().explain(frame)
    model = Explained().fit(frame, frame.a > 0)
    with pytest.raises(ValueError, match="n must be an int"):
        model.reasons(frame, 0)
    with pytest.raises(ValueError, match="not one of the classes"):
        model.reasons(frame, towards="late")
