import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.utils.estimator_checks import check_estimator

from structperf import (
    ConfusionLoss,
    Loss,
    StructScorecard,
    available_losses,
    get_loss,
    load,
    metrics,
    save,
)
from structperf.constraints import AtLeast, Parity
from tests.scorecard.cards import REGIONS, by_hand, loans

X, Y, _ = loans(1500)
NEW, NEW_Y, NEW_RISK = loans(20_000, seed=1)
SPECIAL = {"special_values": {"months": [-8]}}
ODD = pd.concat([NEW[:200], NEW[:3].assign(age=np.nan, region=["moon", None, "isles"])])

pytestmark = pytest.mark.filterwarnings("ignore::structperf.model.schema.SchemaWarning")


@pytest.fixture(scope="module")
def card():
    return StructScorecard(**SPECIAL).fit(X, Y)


def sweep(model, column, values):
    """Return the risk as one column runs through some values."""
    rows = X.iloc[[0] * len(values)].assign(**{column: values})
    return model.predict_proba(rows)[:, 1]


def test_the_printed_card_is_the_model(card):
    table, points = card.table(), card.points(ODD)
    assert list(table) == ["column", "bin", "points", "rows", "rate"]
    assert points.dtype.kind == "i"
    assert np.array_equal(by_hand(table, ODD), points)
    risks = card.risk_table().set_index("points").loc[points]
    assert np.array_equal(risks.decision, card.predict(ODD))
    assert risks.risk.to_numpy() == pytest.approx(card.predict_proba(ODD)[:, 1])
    assert table.points @ table.rows == card.points(X).sum()
    assert (table.rows * table.rate).groupby(table.column).sum().to_numpy() == pytest.approx(
        Y.sum()
    )
    assert pd.read_csv(io.StringIO(card.to_csv())).points.equals(table.points)


def test_it_is_near_the_true_risk(card):
    risk = card.predict_proba(NEW)[:, 1]
    assert metrics.score("auc", NEW_Y, risk) > metrics.score("auc", NEW_Y, NEW_RISK) - 0.025
    assert risk.mean() == pytest.approx(NEW_RISK.mean(), abs=0.02)
    assert np.polyfit(logit(risk), logit(NEW_RISK), 1)[0] == pytest.approx(1, abs=0.2)


def test_missing_values_and_codes_have_lines_of_their_own(card):
    lines = card.table().set_index(["column", "bin"])
    assert lines.rows["debt", "(missing)"] == X.debt.isna().sum()
    assert lines.rows["months", "-8"] == (X.months == -8).sum()
    assert lines.points["months", "-8"] < lines.points["months"].iloc[0]


SHAPES = st.sampled_from([-1, 0, 1, "peak", "valley"])


@given(
    seed=st.integers(0, 99),
    loss=st.sampled_from(["f1", "partial_auc", "log_loss"]),
    max_features=st.integers(2, 6),
    max_conditions=st.integers(5, 14),
    max_points=st.sampled_from([None, 1, 2, 5]),
    shapes=st.fixed_dictionaries({"age": SHAPES, "debt": SHAPES, "months": SHAPES}),
    bins=st.sampled_from([{}, {"age": [30, 45, 60]}, {"region": [REGIONS[:2], REGIONS[2:]]}]),
    required=st.lists(st.sampled_from(list(X)), max_size=2, unique=True),
    pdo=st.sampled_from([None, None, 2, 20]),
)
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
def test_every_limit_on_the_card_holds(seed, loss, shapes, **asked):
    rows, y, _ = loans(400, seed)
    model = StructScorecard(loss, monotonic_cst=shapes, **SPECIAL, **asked).fit(rows, y)
    table = model.table()
    assert np.array_equal(by_hand(table, ODD[-20:]), model.points(ODD[-20:]))
    table = table[table.column != "(base)"]
    by_column, is_apart = table.groupby("column").points, table.bin.isin(["(missing)", "-8"])
    assert by_column.ngroups <= asked["max_features"]
    n_bins = table[~is_apart].groupby("column").size()
    own = table[is_apart & ~table.duplicated(["column", "points"])]
    assert (n_bins - 1).sum() + len(own) == model.n_conditions_ <= asked["max_conditions"]
    assert (table.points.abs() <= (asked["max_points"] or np.inf)).all()
    assert (by_column.nunique()[asked["required"]] > 1).all()
    assert (table.rows[~is_apart & ~table.column.isin(list(asked["bins"]))] >= 20).all()
    for column, own in asked["bins"].items():
        expected = own if column == "region" else [["up to 30"], ["45"], ["60"], ["above 60"]]
        names = table.bin[table.column == column]
        assert len(names) in (0, len(expected))
        assert all(word in a for a, b in zip(names, expected, strict=False) for word in b)
    for column, shape in shapes.items():
        steps = np.sign(np.diff(sweep(model, column, np.arange(0, 200, 0.5))))
        turns = {0: None, "peak": [1, -1], "valley": [-1, 1]}.get(shape, [shape])
        assert turns is None or (np.diff([turns.index(s) for s in steps[steps != 0]]) >= 0).all()


def test_a_valley_is_found_and_an_ordered_category_is_monotone():
    grade = pd.cut(X.debt, [0, 10, 20, 30, 50, 999], labels=list("ecadb"))
    shapes = {"age": "valley", "debt": 1}
    model = StructScorecard(monotonic_cst=shapes).fit(X.assign(debt=grade), Y)
    young, middle, old = sweep(model, "age", [19, 48, 79])
    assert young > middle < old
    risks = sweep(model, "debt", list("ecadb"))
    assert (np.diff(risks) >= 0).all() and risks[0] < risks[-1]


def test_it_uses_no_more_conditions_than_the_data_support():
    rng = np.random.default_rng(0)
    rows = rng.normal(50, 10, (4000, 8))
    y = rng.random(4000) < expit(1.5 * (rows[:, 0] > 50) - 1.5 * (rows[:, 1] > 55) - 1)
    table = StructScorecard().fit(rows, y).table()
    assert table.column.tolist() == ["x0", "x0", "x1", "x1"]
    assert [name.split()[2] for name in table.bin[::2]] == ["50", "55"]
    assert StructScorecard().fit(rows, rng.permutation(y)).n_conditions_ == 0


@pytest.mark.parametrize("loss", ["log_loss", "partial_auc"])
def test_a_lenders_scale(loss):
    model = StructScorecard(loss, pdo=40, base_points=500, base_odds=20, **SPECIAL).fit(X, Y)
    points, risk = model.points(NEW), model.predict_proba(NEW)[:, 1]
    assert (1 - risk) / risk == pytest.approx(20 * 2 ** ((points - 500) / 40))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.005)
    assert np.polyfit(logit(risk), logit(NEW_RISK), 1)[0] == pytest.approx(1, abs=0.2)
    assert set(model.table().column) <= set(X)
    assert points[model.predict(NEW) == 1].max() < points[model.predict(NEW) == 0].min()


def test_the_positive_class_may_be_either(card):
    labels = np.where(Y, "bad", "good")
    model = StructScorecard(pos_label="bad", **SPECIAL).fit(X, labels)
    assert model.table().equals(card.table())
    assert np.array_equal(model.predict(NEW) == "bad", card.predict(NEW))
    assert model.predict_proba(NEW)[:, 0] == pytest.approx(card.predict_proba(NEW)[:, 1])


def test_training_for_the_measure_pays_where_the_top_has_its_own_causes():
    rng = np.random.default_rng(0)
    rows = (rng.random((24_000, 4)) < [0.5, 0.5, 0.04, 0.04]) * 1.0
    y = rng.random(24_000) < expit(rows @ [1.4, 1.4, 1.9, 1.9] - 3)
    loss, scores = get_loss("partial_auc", beta=0.03), {}
    for surrogate in ("auto", "logistic"):
        model = StructScorecard(loss, max_conditions=2, surrogate=surrogate)
        scores[surrogate] = model.fit(rows[:4000], y[:4000]).score(rows[4000:], y[4000:])
        assert model.surrogate_ == surrogate
    assert scores["auto"] > scores["logistic"] + 0.02


class Errors(Loss):
    """A plugin that has only an oracle."""

    def delta(self, y, output):
        return float(np.mean(np.asarray(y) != output))

    def joint_feature(self, X, y, output):
        return X.T @ np.asarray(output, float) / len(output)

    def argmax(self, y, scores):
        return (scores + np.where(y, -1, 1) > 0).astype(int)


@pytest.mark.parametrize(
    "loss",
    [
        *available_losses(),
        "recall_at_precision",
        "bedroc",
        "mcc",
        ConfusionLoss(lambda tp, fp, fn, tn: tp / (tp + fp + 2 * fn)),
        Errors(),
    ],
    ids=lambda loss: getattr(loss, "name", None),
)
@pytest.mark.filterwarnings("ignore:.*flags")
def test_any_measure_gives_a_card_that_orders_new_rows(loss):
    model = StructScorecard(loss, max_conditions=4).fit(X[:400], Y[:400])
    assert metrics.score("auc", NEW_Y, model.points(NEW)) > 0.62
    assert np.isfinite(model.score(NEW[:400], NEW_Y[:400]))


@pytest.mark.parametrize("loss", [get_loss("profit", cost=40), get_loss("value_at_k", k=0.1)])
def test_money(loss):
    amount = np.random.default_rng(0).lognormal(4.5, 0.7, len(NEW))
    model = StructScorecard(loss, max_conditions=8).fit(X, Y, amount=amount[: len(X)])
    priority = np.log(NEW_RISK * amount / 40)
    output = priority > 0 if loss.kind == "labels" else priority
    best = metrics.score(loss, NEW_Y, output, amount=amount)
    assert model.score(NEW, NEW_Y, amount=amount) > 0.85 * best
    assert list(model.risk_table()) == ["points", "risk"]


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_a_floor_holds_on_new_rows(confidence):
    model = StructScorecard(constraints=[AtLeast("precision", 0.65)], confidence=confidence)
    flags = model.fit(*loans(4000)[:2]).predict(NEW)
    assert metrics.score("precision", NEW_Y, flags) >= 0.65
    assert metrics.score("recall", NEW_Y, flags) > 0.1
    assert model.held_out_[0].met


def test_parity_moves_the_points():
    rows, y, _ = loans(4000)
    model = StructScorecard(constraints=[Parity("selection_rate", 0.05)])
    flags = model.fit(rows, y, sensitive_features=rows.owner).predict(NEW)
    assert abs(flags[NEW.owner].mean() - flags[~NEW.owner].mean()) <= 0.05
    assert metrics.score("f1", NEW_Y, flags) > 0.5


def test_the_scale_of_weights_copies_and_the_order_of_rows_change_nothing(card):
    order = np.random.default_rng(0).permutation(np.tile(np.arange(len(X)), 2))
    scaled = StructScorecard(**SPECIAL).fit(X, Y, np.full(len(X), 1e-3))
    copied = StructScorecard(**SPECIAL).fit(X.iloc[order], Y[order])
    assert np.array_equal(scaled.points(NEW), card.points(NEW))
    assert np.array_equal(copied.points(NEW), card.points(NEW))


def test_a_prior_gives_the_populations_risks():
    kept = (NEW_Y[:9000] == 1) | (np.arange(9000) % 4 == 0)
    model = StructScorecard(prior=NEW_Y.mean()).fit(NEW[:9000][kept], NEW_Y[:9000][kept])
    assert model.predict_proba(NEW)[:, 1].mean() == pytest.approx(NEW_Y.mean(), rel=0.05)


def test_subjects_and_time_are_no_features():
    rng = np.random.default_rng(0)
    subject = np.arange(1500) // 10
    rows = pd.DataFrame(rng.normal(size=(150, 5))[subject] + rng.normal(0, 0.05, (1500, 5)))
    rows, y = rows.add_prefix("x").assign(who=subject), (rng.random(150) < 0.4)[subject]
    assert StructScorecard().fit(rows, y, groups="who").n_conditions_ <= 2
    dated = StructScorecard().fit(X.assign(day=np.arange(len(X)) // 10), Y, time="day")
    assert metrics.score("auc", NEW_Y, dated.points(NEW)) > 0.72


def test_it_is_saved_and_pickled_whole(card, tmp_path):
    save(card, tmp_path / "card.json")
    for again in (load(tmp_path / "card.json"), pickle.loads(pickle.dumps(card))):
        assert str(again) == str(card)
        assert np.array_equal(again.points(ODD), card.points(ODD))


def test_users_text_stays_text():
    nasty = ["=cmd()|x", "<b>a</b>", "[a](http://b)", "two\nlines\x1b[2J", "*a* `b`", "-1+1"]
    rows = X[["region"]].replace(dict(zip(REGIONS, nasty, strict=True))).add_prefix("@<i>")
    model = StructScorecard(bins={0: nasty}, required=[0]).fit(rows, Y)
    cells = pd.read_csv(io.StringIO(model.to_csv()))
    assert not cells.bin.str.contains("^[-=+@]").any() and set(cells.column) == {"'@<i>region"}
    assert "\x1b" not in str(model) and "two\\nlines" in str(model)
    for page in (model._repr_html_(), model.to_markdown()):
        assert "<b>" not in page and "<i>" not in page
    assert r"=cmd()\|x" in model.to_markdown() and r"\[a\](http&#58;//b)" in model.to_markdown()


@pytest.mark.parametrize(
    "params, message",
    [
        ({"max_conditions": 0}, "max_conditions must be"),
        ({"max_points": 2.5}, "max_points must be"),
        ({"pdo": -20}, "pdo"),
        ({"required": ["agee"]}, "required names 'agee'"),
        ({"required": ["age", "debt"], "max_features": 1}, "more than max_features=1"),
        ({"required": "age", "bins": {"age": [30, 40]}, "max_conditions": 1}, "take 2 conditions"),
        ({"required": ["one"]}, "'one', but it cannot be split"),
        ({"bins": {"age": [40, 30]}}, "ascending"),
        ({"bins": {"age": list(range(70))}}, "at most 64"),
        ({"bins": {"region": [["north"], ["North"]]}}, "share no category"),
        ({"bins": {"region": [1, 2]}}, "none of its categories"),
        ({"monotonic_cst": {"region": 1}}, "has no order"),
        ({"monotonic_cst": {"age": "up"}}, "'peak' or 'valley'"),
        ({"loss": "brier"}, "scored only"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        StructScorecard(**params).fit(X[:200].assign(one=1), Y[:200])


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    results = check_estimator(StructScorecard(), on_fail=None, on_skip=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_columns_of_noise_seldom_reach_the_card():
    n_noise = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(3000, 12))).add_prefix("x")
        y = rng.logistic(size=3000) < rows.x0 - 0.7 * rows.x1 + (rows.x2 > 1) - 1.5
        used = set(StructScorecard(surrogate="logistic").fit(rows, y).table().column)
        assert used >= {"x0", "x1", "x2"}
        n_noise += len(used) - 3
    assert n_noise <= 8  # of 36
