"""Training for money and under limits, by each estimator that does."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import sklearn
from scipy.special import expit
from sklearn.model_selection import cross_val_score

from structperf import PlugInClassifier, StructGAM, StructSVC, get_loss
from structperf.constraints import AtLeast, AtMost, Parity
from structperf.decisions.binary import ThresholdSearch
from structperf.decisions.cuts import Scored
from structperf.decisions.limits import Limits, UnmetLimitError
from structperf.decisions.thresholds import PLUG_IN
from structperf.losses.target import Target
from structperf.metrics import score
from structperf.metrics.response import predictions
from structperf.objectives.limited import LimitedObjective, counted_loss

rng = np.random.default_rng(0)
GROUP = rng.integers(3, size=1200)
X = rng.normal(size=(1200, 3)) + np.outer(GROUP == 0, [0, 1.5, 0])
P = expit(1.5 * X[:, 0] + X[:, 1] - 2)
Y, AMOUNT = rng.random(1200) < P, rng.lognormal(4, 1, 1200)
PROFIT, PARITY = get_loss("profit", cost=10), Parity("selection_rate", 0.03)
GAM = partial(StructGAM, interactions=0)
each_estimator = pytest.mark.parametrize("kind", [StructSVC, GAM, PlugInClassifier])


@each_estimator
def test_profit_is_that_of_the_true_probabilities_and_needs_amounts(kind):
    model = kind(loss=PROFIT).fit(X, Y, amount=AMOUNT)
    flagged = model.predict(X, amount=AMOUNT)
    earned = AMOUNT * Y - 10
    assert model.score(X, Y, amount=AMOUNT) == pytest.approx(earned[flagged].sum())
    assert earned[flagged].sum() > 0.98 * earned[P * AMOUNT > 10].sum()
    with pytest.raises(ValueError, match="pass amount="):
        model.predict(X)


@each_estimator
def test_k_counts_rows_in_any_currency(kind):
    fit = partial(kind(loss=get_loss("value_at_k", k=0.05)).fit, X, Y)
    flagged = [fit(amount=a).predict(X, amount=a) for a in (AMOUNT, 1e6 * AMOUNT)]
    assert abs(flagged[0].sum() - 60) <= 3
    assert np.count_nonzero(flagged[0] != flagged[1]) <= 2


@each_estimator
def test_routing_brings_amounts_and_groups_to_each_fold(kind):
    model = kind(loss=PROFIT, constraints=[Parity("selection_rate", 0.2)])
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"amount": AMOUNT, "sensitive_features": GROUP}
        profits = cross_val_score(model, X, Y, cv=2, params=params, error_score="raise")
    assert profits.sum() > (AMOUNT * Y - 10).sum()


@each_estimator
@pytest.mark.parametrize("rate, among", [("selection_rate", Y | ~Y), ("tpr", Y), ("fpr", ~Y)])
def test_limits_hold_in_hard_counts(kind, rate, among):
    limits = [Parity(rate, 0.03), AtMost("selection_rate", 0.3)]
    model = kind(loss="f1", constraints=limits).fit(X, Y, sensitive_features=GROUP)
    flagged = predictions(model, X, sensitive_features=GROUP)
    assert np.ptp([flagged[among & (g == GROUP)].mean() for g in range(3)]) <= 0.03 + 1e-12
    assert flagged.mean() <= 0.3
    assert score("f1", Y, flagged) > 0.5 and getattr(model, "n_iter_", 0) < 1000


def test_two_limits_that_bind_leave_nearly_the_best_f1_of_any_line():
    limits = [PARITY, AtMost("selection_rate", 0.3)]
    model = StructSVC("f1", constraints=limits).fit(X, Y, sensitive_features=GROUP)
    best = 0.0
    for tilt in np.random.default_rng(1).normal(0, 0.25, (1000, 2)):
        top = np.argsort(-X @ [1, *tilt])[:360]
        rates = np.cumsum(GROUP[top, None] == np.arange(3), axis=0) / np.bincount(GROUP)
        f1 = 2 * np.cumsum(Y[top]) / (np.arange(1, 361) + Y.sum())
        best = f1[np.ptp(rates, axis=1) <= 0.03].max(initial=best)
    assert best > 0.53
    assert model.score(X, Y) > best - 0.05  # the margins cost a little


@each_estimator
def test_what_cannot_be_met_or_judged_is_said(kind):
    with pytest.raises(UnmetLimitError, match="the nearest has precision"):
        kind(constraints=[AtLeast("precision", 0.9), AtLeast("recall", 0.9)]).fit(X, Y)
    with pytest.raises(UnmetLimitError, match="too few rows"):
        kind(constraints=[AtLeast("precision", 0.7)], confidence=0.95, random_state=0).fit(
            X[:100], Y[:100]
        )
    with pytest.warns(UserWarning, match=r"flags (nearly )?everyone"):
        kind(loss="recall").fit(X[:, 1:], Y)
    with pytest.warns(UserWarning, match=r"too small to judge.* 3 has 4"):
        kind(constraints=[Parity("selection_rate", 0.2)]).fit(
            X, Y, sensitive_features=np.append([3] * 4, GROUP[4:])
        )
    with pytest.raises(ValueError, match="limit is 1,000 groups"):
        kind(constraints=[PARITY]).fit(X, Y, sensitive_features=AMOUNT)


@each_estimator
@pytest.mark.parametrize("limits", [[], [AtLeast("recall", 0.3), Parity("selection_rate", 0.1)]])
def test_a_measures_own_limit_gives_way_with_one_warning(kind, limits):
    coarse, loss = np.sign(X), get_loss("recall_at_precision", min_precision=0.99)
    with pytest.warns(UserWarning, match="no threshold meets") as caught:
        model = kind(loss=loss, constraints=limits).fit(coarse, Y, sensitive_features=GROUP)
    assert sum("no threshold meets" in str(w.message) for w in caught) == 1
    flagged = predictions(model, coarse, sensitive_features=GROUP)
    assert score("precision", Y, flagged) > Y.mean() + 0.1


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_by_group_are_the_best_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    group, y = np.arange(30) % 2, rng.random(30) < 0.4
    scores = rng.normal(size=30) + y + group

    def value(thresholds):
        flagged = scores > np.asarray(thresholds)[group]
        fair = abs(flagged[::2].mean() - flagged[1::2].mean()) <= 0.1
        return fair * 2 * (flagged & y).sum() / (flagged.sum() + y.sum())

    limits = Limits([Parity("selection_rate", 0.1)])
    rows = Scored(Target(y, sensitive=group), scores)
    found = ThresholdSearch(get_loss("f1"), rows, PLUG_IN, limits).by_group(rng, margin=0)
    pairs = product([-np.inf, *scores[::2]], [-np.inf, *scores[1::2]])
    assert value(found) == pytest.approx(max(map(value, pairs)))


def lagrangian(loss, limits):
    target = Target(Y, sensitive=GROUP)
    smooth = get_loss(loss).smooth(target)
    return LimitedObjective(target, counted_loss(smooth), smooth.rows_per_unit, limits)


def test_the_lagrangians_gradient_is_that_of_differences():
    objective = lagrangian("f1", [PARITY, AtLeast("precision", 0.9)])
    objective.follow(scores := X[:, 1])
    objective.update(scores)
    step = 1e-5 * X[:, 0]
    change = (objective(scores + step)[0] - objective(scores - step)[0]) / 2
    assert objective(scores)[1] @ step == pytest.approx(change, rel=1e-4)


def test_a_rows_gain_is_what_flagging_it_takes_off_the_lagrangian():
    objective, flagged = lagrangian("accuracy", [PARITY]), X[:, 1] > 0
    objective.multipliers = np.arange(6) / 10

    def value(flags):
        return np.mean(flags != Y) + objective.multipliers @ objective.excess(flags)

    gains = objective.gains(flagged, Y * 1.0) / objective.rows_per_unit
    for row in np.flatnonzero(~flagged)[:12]:
        more = flagged | (np.arange(Y.size) == row)
        assert gains[row] == pytest.approx(value(flagged) - value(more), abs=1e-8)
