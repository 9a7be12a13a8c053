"""A budget of k rows in each period."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.model_selection import GroupKFold, cross_val_score

from structperf import PlugInClassifier, StructGAM, StructSVC, StructSVCCV, get_loss
from structperf.constraints import AtLeast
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


def days(n, seed):
    """The last feature is the day's level of risk, which is no help within a day."""
    rng = np.random.default_rng(seed)
    X, day = rng.normal(size=(n, 3)), rng.integers(n // 50, size=n)
    X[:, 2] = rng.normal(size=n // 50)[day]
    y = rng.logistic(size=n) < 1.5 * X[:, 0] + X[:, 2] - 2
    return X, y, day, rng.lognormal(3, 1, n)


@pytest.mark.parametrize("kind", [StructSVC, StructSVCCV, StructGAM, PlugInClassifier])
@pytest.mark.parametrize("name", ["precision@5", "value@5"])
def test_each_period_gets_its_own_top_k(kind, name):
    (X, y, day, amount), (new, truth, new_day, new_amount) = days(1500, 0), days(3000, 1)
    money, new_money = ({"amount": a} if name == "value@5" else {} for a in (amount, new_amount))
    options = {"Cs": 2, "cv": 2} if kind is StructSVCCV else {}
    model = kind(loss=name, **options).fit(X, y, qid=day, **money)
    assert model.predict(X, **money).sum() == pytest.approx(150, abs=12)

    chosen = model.select(new, 5, qid=new_day, **new_money)
    scores = model.decision_function(new, **new_money)
    best = pd.Series(scores).groupby(new_day).nlargest(5).index.get_level_values(1)
    assert sorted(chosen) == sorted(best) and (np.diff(scores[chosen]) <= 0).all()

    ideal = expit(1.5 * new[:, 0] + new[:, 2] - 2) * new_money.get("amount", 1)
    reached = model.score(new, truth, qid=new_day, **new_money)
    assert reached == score(name, truth, scores, qid=new_day, **new_money)
    assert reached > score(name, truth, ideal, qid=new_day, **new_money) - 0.04
    with pytest.raises(ValueError, match="needs qid"):
        model.score(new, truth, **new_money)


def test_a_short_period_gives_all_its_rows_and_other_measures_take_no_periods():
    X = SCORES[:, None]
    model = StructSVC().fit(X, Y)
    assert np.bincount(DAY[model.select(X, 3, qid=DAY)]).tolist() == [3] * 12 + [2]
    with pytest.raises(ValueError, match="its own top k"):
        model.fit(X, Y, qid=DAY)


def test_routing_brings_the_periods_to_each_fold():
    X, y, day, _ = days(1000, 0)
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(2), "params": {"qid": day, "groups": day}}
        found = cross_val_score(StructSVC("precision@5"), X, y, error_score="raise", **options)
    assert 0.4 < found.mean() < 0.85


def test_a_budget_for_each_period_goes_with_a_limit():
    X, y, day, _ = days(1500, 0)
    model = StructSVC("recall@5", constraints=[AtLeast("precision", 0.3)]).fit(X, y, qid=day)
    assert model.predict(X).sum() == pytest.approx(150, abs=15)
