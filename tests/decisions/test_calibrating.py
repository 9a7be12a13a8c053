"""Fitted calibrations."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from structperf.decisions.calibrating import distilled, isotonic, platt
from structperf.losses.target import Target

rng = np.random.default_rng(0)
SCORES = rng.normal(size=(4000, 1))
LOG_ODDS = 2 * SCORES - 1
Y = rng.random(4000) < expit(LOG_ODDS[:, 0])
each_fit = pytest.mark.parametrize(
    "fit", [platt, isotonic, lambda target, scores: distilled(target, scores, 2 * scores - 1)]
)


@each_fit
def test_it_finds_the_true_probabilities_at_any_scale_of_the_weights(fit):
    weight = rng.uniform(1, 3, 4000)
    found = [fit(Target(Y, scale * weight), SCORES)(SCORES) for scale in (1, 1e-6, 1e4)]
    assert np.abs(found[0] - expit(LOG_ODDS)).mean() < 0.025
    assert np.ptp(found, axis=0).max() < 1e-5


@each_fit
def test_no_probability_is_0_or_1(fit):
    p = fit(Target(SCORES[:, 0] > 0), SCORES)(np.array([[-1e6], [-1], [1], [1e6]]))
    assert (np.diff(p[:, 0]) >= 0).all() and 0 < 1 - p.max() < 1 - p.min() < 1


def test_weights_undo_down_sampling():
    kept = Y | (np.arange(4000) % 10 == 0)
    target = Target(Y[kept], np.where(Y[kept], 1, 10.0))
    assert platt(target, SCORES[kept])(SCORES).mean() == pytest.approx(Y.mean(), rel=0.08)


def test_platts_scaling_of_classes_sums_to_one():
    scores = rng.normal(size=(4000, 3))
    y = (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    p = platt(Target(y, n_classes=3), scores)(scores)
    assert p.sum(axis=1) == pytest.approx(1)
    assert np.abs(p - softmax(2 * scores, axis=1)).mean() < 0.03
