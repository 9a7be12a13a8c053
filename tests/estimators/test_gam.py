"""StructGAM and its ranker, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from structperf import (
    StructGAM,
    StructGAMRanker,
    StructRanker,
    StructSVC,
    available_losses,
    available_solvers,
    get_loss,
    metrics,
)
from structperf.additive import design
from structperf.constraints import AtLeast, Parity
from structperf.losses.registry import get_measure
from structperf.plot import ShapeDisplay


def loans(n, seed=0):
    """Return a raw frame, its labels, and the true log-odds."""
    rng = np.random.default_rng(seed)
    age, debt, noise = rng.uniform(20, 80, n), rng.normal(size=n), rng.normal(size=n)
    income, region = rng.lognormal(10, 1, n), rng.choice(["north", "south", "west"], n)
    unknown = rng.random(n) < 0.1
    wealth = np.where(unknown, 0, np.log(income) - 10)
    log_odds = ((age - 50) / 20) ** 2 - wealth + debt * (age - 50) / 15 + 1.5 * unknown
    log_odds += (region == "south") - 2.5
    columns = {"age": age, "income": np.where(unknown, np.nan, income), "debt": debt}
    X = pd.DataFrame(columns | {"region": region, "noise": noise})
    return X, rng.logistic(size=n) < log_odds, log_odds


X, Y, _ = loans(2000)
NEW, NEW_Y, TRUTH = loans(6000, seed=1)
SMALL = X[:500], Y[:500]


@pytest.fixture(scope="module")
def model():
    return StructGAM().fit(X, Y)


def pairs_of(model):
    return [term.name for term in model.terms_ if len(term.axes) == 2]


def plain(**parameters):
    return StructGAM(surrogate="logistic", **parameters)


def test_it_finds_the_shapes_and_the_pair_in_a_raw_frame(model):
    assert pairs_of(model) == ["age & debt"]
    best = roc_auc_score(NEW_Y, TRUTH)
    assert roc_auc_score(NEW_Y, model.decision_function(NEW)) > best - 0.012
    assert "noise" not in model.term_names_
    assert model.term_importances(X).to_dict() == pytest.approx(
        {term.name: term.importance for term in model.terms_}
    )


def test_terms_sum_to_the_score_and_give_the_reasons(model):
    parts = model.explain(NEW)
    assert parts.sum(axis=1).to_numpy() == pytest.approx(model.decision_function(NEW))
    shapes = plain(interactions=0).fit(X, Y)
    parts = shapes.explain(NEW).drop(columns="intercept")
    assert (
        shapes.reasons(NEW, 1)[:, 0] == parts.idxmax(axis=1).where(parts.max(axis=1) > 0, "")
    ).all()
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.decision_function(NEW), model.decision_function(NEW))


# Training for the top ten rows bends the scores further than a slope and an offset can undo.
@pytest.mark.parametrize(
    "loss, off", [("f1", 0.03), ("partial_auc", 0.03), ("precision_at_k", 0.07)]
)
def test_probabilities_are_calibrated_whatever_the_measure(loss, off):
    p = StructGAM(loss).fit(X, Y).predict_proba(NEW)[:, 1]
    for rows in np.array_split(np.argsort(p), 8):
        assert p[rows].mean() == pytest.approx(expit(TRUTH[rows]).mean(), abs=off)


def test_shapes_are_flat_beyond_the_range_and_the_unseen_adds_nothing(model):
    rows = X[:4].assign(
        debt=[X.debt.max(), 1e300, np.inf, np.nan], region=["mars", None, 3, "west"]
    )
    parts = model.explain(rows)
    assert parts.debt[0] == parts.debt[1] == parts.debt[2] and parts.debt[3] == 0
    assert parts.region[:3].tolist() == [0, 0, 0] and parts.region[3] < 0
    assert model.explain(X[:1].assign(income=np.nan)).income[0] > 0.7


def test_units_row_order_and_outliers_do_not_matter():
    expected = plain().fit(*SMALL).decision_function(NEW)
    for scale in (1e-150, 1e150):
        fitted = plain().fit(SMALL[0].assign(debt=SMALL[0].debt * scale), SMALL[1])
        assert fitted.decision_function(NEW.assign(debt=NEW.debt * scale)) == pytest.approx(
            expected
        )
    backwards = plain().fit(SMALL[0][::-1], SMALL[1][::-1])
    assert backwards.decision_function(NEW) == pytest.approx(expected, abs=1e-6)
    wild = SMALL[0].assign(age=np.r_[1e12, -np.inf, SMALL[0].age[2:]])
    assert np.corrcoef(plain().fit(wild, SMALL[1]).decision_function(NEW), expected)[0, 1] > 0.97


def test_other_containers_give_the_same_model():
    frame, y = SMALL
    expected = plain().fit(frame, y).decision_function(frame)
    coded = frame.assign(region=frame.region.map({"north": 1, "south": 2, "west": 3}))
    for table, named in [
        (frame.astype({"region": "category", "income": "Float64"}), "from_dtype"),
        (frame.to_numpy(), "from_dtype"),
        (frame.to_numpy().tolist(), "from_dtype"),
        (coded, ["region"]),
        (coded.to_numpy(), [3]),
        (sparse.csr_array(coded.to_numpy()), [False, False, False, True, False]),
    ]:
        fitted = plain(categorical_features=named).fit(table, y)
        assert fitted.decision_function(table) == pytest.approx(expected)


def test_a_single_value_can_have_a_step_of_its_own():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(4000) < 0.05, 500, rng.uniform(0, 1000, 4000))
    fitted = plain().fit(x[:, None], rng.logistic(size=4000) < np.where(x == 500, 2, -2))
    below, at, above = fitted.predict_proba([[495], [500], [505]])[:, 1]
    assert at > 0.8 and max(below, above) < 0.2


def test_one_sharp_step_leaves_the_rest_of_the_shape_flat():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 2000, (6000, 1))
    fitted = plain().fit(days, rng.logistic(size=6000) < 3 * (days[:, 0] < 300) - 2)
    before, after = (
        fitted.decision_function(days[rows[:, 0]]) for rows in (days < 200, days > 400)
    )
    assert before.mean() - after.mean() == pytest.approx(3, abs=0.3) and after.std() < 0.12


@pytest.mark.parametrize("n", [150, 3000])
def test_linear_data_gets_nearly_the_straight_line_and_no_pairs(n):
    rng = np.random.default_rng(n)
    features, w = rng.normal(size=(n + 4000, 8)), rng.normal(size=8)
    y = rng.logistic(size=n) < features[:n] @ w
    fitted = plain().fit(features[:n], y)
    line = LogisticRegression().fit(features[:n], y)
    scores = [m.decision_function(features[n:]) for m in (fitted, line)]
    assert pairs_of(fitted) == [] and np.corrcoef(scores)[0, 1] > 0.97


def test_a_pair_is_found_although_neither_column_tells_alone():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1500, 12))
    y = rng.logistic(size=1500) < 2 * np.sign(features[:, 3] * features[:, 7])
    assert pairs_of(plain().fit(features, y))[0] == "x3 & x7"


def test_interactions_are_counted_or_named():
    assert pairs_of(plain(interactions=0).fit(X, Y)) == []
    assert pairs_of(plain(interactions=1).fit(X, Y)) == ["age & debt"]
    named = plain(interactions=[("noise", "region"), (0, 1)]).fit(*SMALL)
    assert pairs_of(named) == ["age & income", "region & noise"]


@pytest.mark.parametrize("pos_label", [True, False])
@pytest.mark.parametrize("loss", ["f1", "partial_auc"])
def test_directions_hold_exactly_in_shapes_and_pairs(loss, pos_label):
    signs = {"age": 1, "debt": -1}
    pairs = [("age", "debt"), ("age", "region"), ("income", "debt")]
    fitted = StructGAM(loss, monotonic_cst=signs, interactions=pairs, pos_label=pos_label)
    fitted.fit(*SMALL)
    for column, sign in signs.items():
        grid = np.r_[-np.inf, np.sort(X[column][:200]), np.inf]
        rows = NEW.iloc[np.repeat(np.arange(40), grid.size)].assign(**{column: np.tile(grid, 40)})
        steps = sign * np.diff(fitted.positive_score(rows).reshape(40, -1))
        assert steps.min() >= 0 and steps.max() > 0


def test_max_features_keeps_the_columns_that_tell_most():
    fitted = StructGAM(max_features=3).fit(X, Y)
    assert fitted.term_names_ == ["age", "income", "debt", "age & debt"]


def test_weights_act_as_repeated_rows():
    frame, y = SMALL
    weight = np.random.default_rng(0).integers(3, size=500)
    repeated = plain().fit(frame.iloc[np.repeat(np.arange(500), weight)], np.repeat(y, weight))
    weighted = plain().fit(frame, y, sample_weight=weight)
    assert weighted.decision_function(NEW) == pytest.approx(
        repeated.decision_function(NEW), abs=1e-6
    )


def test_terms_chosen_on_a_sample_are_trained_on_all_rows(monkeypatch):
    monkeypatch.setattr(design, "_ROWS_FOR_STRUCTURE", 1500)
    fitted = plain().fit(NEW, NEW_Y)
    assert pairs_of(fitted) == ["age & debt"]
    assert np.abs(fitted.predict_proba(NEW)[:, 1] - expit(TRUTH)).mean() < 0.03


def test_threads_do_not_change_the_model():
    frame, y, _ = loans(33_000)
    one, two = (plain(n_jobs=n, interactions=1).fit(frame, y) for n in (1, 2))
    assert np.array_equal(one.decision_function(frame), two.decision_function(frame))


BINARY = [
    name
    for name in available_losses()
    if "binary" in get_measure(name).tasks and not get_measure(name).needs_amount
]


@pytest.mark.parametrize("name", BINARY)
def test_every_loss_is_trained_at_least_as_well_as_by_log_loss(name):
    trained, start = (StructGAM(name, surrogate=s).fit(*SMALL) for s in ("auto", "logistic"))
    assert trained.score(*SMALL) >= start.score(*SMALL) - 1e-9


@pytest.mark.parametrize("surrogate", ["hinge", "ramp"])
@pytest.mark.parametrize("solver", available_solvers())
def test_every_solver_trains_it(solver, surrogate):
    fitted = StructGAM("auc", 0.1, solver=solver, surrogate=surrogate, tol=0.05, random_state=0)
    assert fitted.fit(*SMALL).score(NEW, NEW_Y) > 0.75


def test_money_is_decided_by_probability_and_amount():
    amount, new_amount = (np.random.default_rng(0).lognormal(3, 1, len(t)) for t in (X, NEW))
    fitted = StructGAM(get_loss("profit", cost=10.0)).fit(X, Y, amount=amount)
    earned = new_amount * NEW_Y - 10
    best = earned[expit(TRUTH) * new_amount > 10].sum()
    assert earned[fitted.predict(NEW, amount=new_amount)].sum() > 0.95 * best
    parts = fitted.explain(NEW, amount=new_amount)
    assert parts.sum(axis=1).to_numpy() == pytest.approx(
        fitted.decision_function(NEW, amount=new_amount)
    )
    for method in (fitted.predict, fitted.explain):
        with pytest.raises(ValueError, match="amount"):
            method(NEW)


def test_limits_hold_on_the_training_rows():
    flagged = StructGAM("recall", constraints=[AtLeast("precision", 0.85)]).fit(X, Y).predict(X)
    assert Y[flagged].mean() >= 0.85 and flagged[Y].mean() > 0.3
    fair = StructGAM(constraints=[Parity("selection_rate", 0.03)], monotonic_cst={"income": -1})
    flagged = pd.Series(fair.fit(X, Y, sensitive_features=X.region).predict(X))
    assert np.ptp(flagged.groupby(X.region).mean()) <= 0.03 and fair.score(NEW, NEW_Y) > 0.6


def test_rows_that_test_a_limit_have_no_say_in_the_terms(monkeypatch):
    seen, choose = [], design.Design.of
    monkeypatch.setattr(design.Design, "of", lambda *a: seen.append(a[0][2]) or choose(*a))
    sure = StructGAM("recall", constraints=[AtLeast("precision", 0.7)], confidence=0.95)
    assert NEW_Y[sure.fit(X, Y).predict(NEW)].mean() >= 0.7
    assert 0.4 < X.debt.isin(np.concatenate(seen)).mean() < 0.8


@pytest.mark.parametrize("of_labels", [False, True])
def test_each_class_or_label_has_its_own_terms_and_probability(of_labels):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2, 900, 3))
    a, b, _ = np.moveaxis(features, -1, 0)
    log_odds = np.stack([2 * np.cos(2 * a), 2 * b - 1, 2 * np.abs(a) - 2], axis=-1)
    if of_labels:
        y, truth = rng.logistic(size=log_odds.shape) < log_odds, expit(log_odds)
    else:
        y, truth = np.argmax(log_odds + rng.gumbel(size=log_odds.shape), -1), softmax(log_odds, -1)
    fitted = StructGAM("f1_macro").fit(features[0], y[0])
    line = StructSVC("f1_macro").fit(features[0], y[0])
    assert fitted.score(features[1], y[1]) > line.score(features[1], y[1]) + 0.04
    assert np.abs(fitted.predict_proba(features[1]) - truth[1]).mean() < 0.05
    parts, scores = fitted.explain(features[1]), fitted.decision_function(features[1])
    for k in range(3):
        assert parts[k].sum(axis=1).to_numpy() == pytest.approx(scores[:, k])
    with pytest.raises(ValueError, match="target must be one of"):
        ShapeDisplay.from_estimator(fitted)


def test_the_ranker_orders_within_queries_better_than_a_line():
    rng = np.random.default_rng(0)
    features, qid = rng.normal(size=(2, 1200, 3)), np.arange(1200) // 20
    gain = np.cos(2 * features[..., 0]) + features[..., 1] / 2 + rng.normal(size=(2, 1200)) / 3
    grades = np.digitize(gain, [0.5, 1.2])

    def ndcg(ranker):
        scores = ranker.fit(features[0], grades[0], qid=qid).predict(features[1])
        return metrics.score("ndcg", grades[1], scores, qid=qid)

    assert ndcg(ranker := StructGAMRanker()) > ndcg(StructRanker()) + 0.1
    assert ranker.explain(features[1]).sum(axis=1).to_numpy() == pytest.approx(
        ranker.predict(features[1])
    )


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"interactions": -1}, "interactions must be"),
        ({"interactions": [("age", "age")]}, "with itself"),
        ({"interactions": [("age", "height")]}, "'height'"),
        ({"interactions": [(0, 1), (2, 3)], "max_features": 3}, "4 columns"),
        ({"monotonic_cst": {"region": 1}}, "no order"),
        ({"categorical_features": [True]}, "1 booleans"),
        ({"max_features": 0}, "max_features"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        StructGAM(**parameters).fit(*SMALL)


def test_text_among_numbers_is_named(model):
    spoilt = X[:200].assign(age=[*X.age[:199].astype(str), "old"])
    with pytest.raises(ValueError, match="'age': 'old' is not a number"):
        model.predict(spoilt)
    with pytest.warns(UserWarning, match="'age' looks like numbers.*'old'"):
        plain().fit(spoilt, Y[:200])


@pytest.mark.parametrize("features", [np.ones((40, 2)), np.full((40, 2), np.nan)])
@pytest.mark.parametrize("loss", ["f1", "auc"])
def test_columns_that_say_nothing_give_the_base_rate(features, loss):
    fitted = StructGAM(loss).fit(features, np.arange(40) < 10)
    assert fitted.terms_ == []
    assert fitted.predict_proba(features)[:, 1] == pytest.approx(0.25, abs=0.02)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    results = check_estimator(StructGAM(), on_fail=None, on_skip=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_the_plot_draws_each_term_in_its_columns_units(model):
    from matplotlib import pyplot

    display = ShapeDisplay.from_estimator(model, ["age", "region", "age & debt"])
    age, region, pair = display.axes_
    values, edges, _ = age.patches[0].get_data()
    middles = NEW[: values.size].assign(age=(edges[1:] + edges[:-1]) / 2)
    assert values == pytest.approx(model.explain(middles).age)
    names = [label.get_text() for label in region.get_yticklabels()]
    bars = [bar.get_width() for bar in region.patches]
    assert bars == pytest.approx(model.explain(NEW[:3].assign(region=names)).region)
    assert (pair.get_xlabel(), pair.get_ylabel()) == ("age", "debt")
    with pytest.raises(ValueError, match="terms must be some of"):
        ShapeDisplay.from_estimator(model, "height")

    odd = X.rename(columns={"age": r"$\age$"}).replace({"region": {"west": r"$\x$"}})
    ShapeDisplay.from_estimator(plain().fit(odd, Y)).figure_.canvas.draw()
    pyplot.close("all")
