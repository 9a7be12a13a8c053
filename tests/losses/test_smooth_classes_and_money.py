"""The smooth forms for K classes, L labels and money: their gradients, and their limits."""

import numpy as np
import pytest
from scipy import sparse

from structperf import available_measures, get_measure
from structperf.losses import MatrixLoss, PayoffLoss
from structperf.losses.target import Money, Target

N, K = 40, 4
AVERAGES = [get_measure(name) for name in ("mcc_macro", "h_mean_micro", "precision_weighted")]
OF_CLASSES = [
    *map(get_measure, available_measures(task="classes")),
    *AVERAGES,
    get_measure("cost_matrix", costs=np.arange(16).reshape(K, K) % 5),
    MatrixLoss(lambda C: np.mean(np.diag(C) / C.sum(axis=0))),
]
OF_LABELS = [
    get_measure(name, **({"k": 2} if "_at_k" in name else {}))
    for name in available_measures(task="labels")
] + AVERAGES
OF_MONEY = [
    get_measure("value_at_k", k=6),
    get_measure("value_at_k", k=0.7),
    get_measure("profit", gain=0.5, cost=0.2),
    PayoffLoss(lambda y, amount: y * np.sqrt(amount) - 0.3),
]
CASES = [
    pytest.param(measure, task, weighted, id=f"{task}-{measure!r}-{weighted}")
    for task, measures in [("classes", OF_CLASSES), ("labels", OF_LABELS), ("money", OF_MONEY)]
    for measure in measures
    for weighted in (False, True)
]


def problem(task, weighted):
    rng = np.random.default_rng(0)
    weight = rng.uniform(0.5, 2, N) if weighted else None
    if task == "classes":
        y = np.arange(N) % 7 % K
        return Target(y, weight, n_classes=K), rng.normal(size=(N, K)) + np.eye(K)[y]
    if task == "labels":
        y = rng.random((N, K)) < [0, 0.1, 0.4, 0.6]
        return Target(sparse.csr_array(y) if weighted else y, weight), rng.normal(size=(N, K)) + y
    y, amount = rng.random(N) < 0.4, rng.exponential(2, N) * (rng.random(N) < 0.9)
    return Target(y, weight, money=Money(amount)), rng.normal(size=N) + y - 0.5


@pytest.mark.parametrize("measure, task, weighted", CASES)
def test_the_gradient_matches_differences(measure, task, weighted):
    target, scores = problem(task, weighted)
    objective = measure.smooth(target)
    gradient = objective(scores)[1]
    for direction in np.random.default_rng(1).normal(size=(4, *scores.shape)):
        rise = objective(scores + 1e-5 * direction)[0] - objective(scores - 1e-5 * direction)[0]
        assert np.vdot(gradient, direction) == pytest.approx(rise / 2e-5, rel=1e-3, abs=1e-6)
    assert np.abs(gradient).max() > 1e-4
    assert objective.effective_rows > 0
    assert 1 < objective.rows_per_unit < 10 * N


@pytest.mark.parametrize("measure, task, weighted", CASES)
def test_smooth_delta_tends_to_the_true_one(measure, task, weighted):
    target, scores = problem(task, weighted)
    scores, money = 1e5 * scores, {"money": target.money} if task == "money" else {}
    if money:
        output = measure.priority(scores, target.money)
    else:
        output = scores.argmax(axis=1) if task == "classes" else scores
    if measure.kind == "labels" and task != "classes":
        output = output > 0
    value = measure.score(target.y, output, target.weight, **money)
    if money and measure.kind == "labels":
        pays = measure.earnings(target.y, target.money) > 0
        value /= measure.score(target.y, pays, target.weight, **money)

    delta, gradient = measure.smooth(target)(scores)

    assert delta == pytest.approx(1 - value if measure.greater_is_better else value, abs=1e-8)
    assert np.isfinite(gradient).all()


def test_the_scale_of_costs_and_of_money_does_not_change_what_is_trained():
    target, scores = problem("classes", True)
    small, large = (
        get_measure("cost_matrix", costs=unit * (1 - np.eye(K))).smooth(target) for unit in (1, 1e6)
    )
    assert small.rows_per_unit == pytest.approx(target.weight.sum())
    assert small.rows_per_unit * small(scores)[1] == pytest.approx(
        large.rows_per_unit * large(scores)[1]
    )
    target, scores = problem("money", False)
    in_cents = Target(target.y, money=Money(100 * target.money.amount))
    assert get_measure("profit", cost=0.5).smooth(target)(scores)[1] == pytest.approx(
        get_measure("profit", cost=50).smooth(in_cents)(scores)[1]
    )
