"""The terms' bands, against the exact posterior and against true terms."""

import numpy as np
import pytest
from scipy.special import expit

from asv_benchmarks.studies.coverage import coverage, generated
from structperf import StructGAM
from structperf.additive import bands
from structperf.additive.design import Design
from structperf.additive.options import Options
from structperf.losses.target import Target
from structperf.model.schema import Schema


@pytest.mark.parametrize("design, n", [("plain", 2000), ("subjects", 4000), ("down-sampled", 8000)])
def test_bands_hold_the_true_terms(design, n):
    assert 0.9 < coverage(n, design, seeds=4)[0] < 0.99


def test_variances_are_those_of_the_joint_posterior(monkeypatch):
    monkeypatch.setattr(bands, "_PRIOR_FACTOR", 1.0)
    X, _, given = generated(2000, "plain", 0)
    X["wave"] += 3 * X.line  # so that the two shapes stand in for each other
    options, target = Options([(0, 4)], np.zeros(6)), Target(given["y"])
    model = Design.of(Schema.infer(X).read(X), target, options).model
    cells = [c.basis.cells[model.rows.cells(c.basis.places)] for c in model.components]
    functions = [c.basis.functions * np.sqrt(c.prior) for c in model.components]
    Z = np.hstack([f[own] for f, own in zip(functions, cells, strict=True)])
    h = expit(model.scores[0]) * expit(-model.scores[0])
    Z -= h @ Z / h.sum()
    covariance = np.linalg.inv(Z.T * h @ Z + np.eye(Z.shape[1]))
    shares = [
        np.bincount(c, minlength=len(f)) / 2000 for f, c in zip(functions, cells, strict=True)
    ]
    start = 0
    for f, share, found in zip(
        functions, shares, bands.term_variances(model, target, shares), strict=True
    ):
        own, centred = slice(start, start := start + f.shape[1]), f - share @ f
        exact = np.sum(centred @ covariance[own, own] * centred, axis=1)
        assert share @ found[:, 0] == pytest.approx(share @ exact, rel=0.1)


def test_bands_follow_the_level_the_sign_and_the_evidence():
    X, _, given = generated(1500, "plain", 0)
    model = StructGAM(surrogate="logistic", pos_label=False).fit(X, given["y"])
    copied = StructGAM(surrogate="logistic", pos_label=False).fit(X, given["y"], np.full(1500, 9))
    wide, narrow = model.bands(), model.bands(0.5)
    assert list(wide) == model.term_names_
    for term in model.terms_:
        low, high = wide[term.name]
        assert (low + high) / 2 == pytest.approx(term.values)
        assert high - low == pytest.approx(np.diff(narrow[term.name], axis=0)[0] * 2.9058, rel=1e-4)
        assert copied.bands()[term.name][1] == pytest.approx(high)
    with pytest.raises(ValueError, match="level must be"):
        model.bands(95)
