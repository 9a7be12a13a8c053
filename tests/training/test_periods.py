"""A budget of k rows in each period."""

import numpy as np
import pytest

from structperf import get_loss
from structperf.losses.target import Money, Target
from structperf.metrics import score
from structperf.training.periods import SoftTopByPeriod

rng = np.random.default_rng(0)
DAY, Y = rng.integers(12, size=300), rng.random(300) < 0.2
DAY[:2] = 12  # a period shorter than k
SCORES, AMOUNT = rng.normal(size=300) + Y, rng.lognormal(3, 1, 300)
each_measure = pytest.mark.parametrize("name", ["precision@3", "recall@10%", "value@3"])


def objective_for(name, weight=None):
    money = Money(AMOUNT) if name == "value@3" else None
    return SoftTopByPeriod(Target(Y, weight, money=money, periods=DAY), get_loss(name))


@each_measure
def test_the_gradient_is_that_of_differences(name):
    objective, step = objective_for(name, 1 + DAY % 3 * Y), 1e-4 * np.cos(np.arange(300))
    objective.width = 0.5
    change = (objective(SCORES + step)[0] - objective(SCORES - step)[0]) / 2
    assert objective(SCORES)[1] @ step == pytest.approx(change, rel=1e-3)


@each_measure
def test_sharp_sigmoids_give_the_mean_of_the_measure_over_the_periods(name):
    objective, options, ranked = objective_for(name), {}, SCORES
    objective.width = 1e-5
    if name == "value@3":
        options, ranked = {"amount": AMOUNT}, AMOUNT / (1 + np.exp(-SCORES))
    expected = score(name, Y, ranked, qid=DAY, **options)
    assert 1 - objective(SCORES / 1e-5)[0] == pytest.approx(expected, abs=1e-4)
