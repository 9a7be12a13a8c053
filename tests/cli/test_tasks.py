"""Classes, labels, money, limits and simpler models, on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.datasets import dump_svmlight_file

from structperf import StructSVC, load, metrics
from structperf.cli import pictures

RNG, N = np.random.default_rng(0), 600
A, B, NOISE = RNG.normal(size=(3, N)).round(3)
GROUP = RNG.choice(["North", "South"], N)
SIGNAL = 2 * A - B + (GROUP == "North") + RNG.normal(size=N)
Y = SIGNAL > 2
FEATURES = pd.DataFrame({"a": A, "b": B, "noise": NOISE, "area": GROUP})
CLASSES = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [0, 2])]
LABELS = np.column_stack([Y, B > 0.5, A + B < -1]).astype(int)
MONEY = RNG.lognormal(3, 1, N).round(2)
METHODS = ["structural", "plug-in", "additive"]


@pytest.fixture
def call(run):
    """Run a command on t.csv and m.json."""

    def call(command, flags="", **options):
        return run(command, "t.csv", "m.json", *flags.split(), **options)

    return call


def write(**columns):
    FEATURES.assign(**columns).to_csv("t.csv", index=False)


def values(call, flags=""):
    report = call("evaluate", f"--json --resamples 20 {flags}").json
    return {row["name"]: row["value"] for row in report["measures"]}


@pytest.mark.parametrize("method", METHODS)
def test_three_classes(call, method):
    write(y=CLASSES)
    summary = call("fit", f"--loss f1_macro --method {method} --json").json
    assert summary["classes"] == ["low", "mid", "top"]
    table = call("predict", "--probability --all-scores --reasons 1").table
    f1 = sk.f1_score(CLASSES, table.label, average="macro")
    assert values(call, "--plot p.png")["f1_macro"] == pytest.approx(f1) and f1 > 0.7
    chances = table.filter(like="probability_")
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert sk.log_loss(CLASSES, chances) < 0.7
    np.testing.assert_allclose(table.filter(like="score_").max(axis=1), table.score)
    assert table.reason_1.mode()[0] == "a"
    assert load("m.json").predict(FEATURES).tolist() == table.label.tolist()
    call("predict", "--top 5", error="one score a row")


def test_a_binary_measure_of_three_classes_names_the_one_to_use(call):
    write(y=CLASSES)
    call("fit", "--loss f1", error="f1_macro")


@pytest.mark.parametrize("method", METHODS)
def test_a_column_for_each_label(call, method):
    write(**dict(zip(["p", "q", "r"], LABELS.T, strict=True)))
    call("fit", f"--loss f1_macro --method {method} --target p --target q --target r")
    table = call("predict", "--probability").table
    flags = table.label.fillna("").str.get_dummies(",")[["p", "q", "r"]]
    f1 = sk.f1_score(LABELS, flags, average="macro")
    assert values(call, "--plot p.png")["f1_macro"] == pytest.approx(f1) and f1 > 0.85
    assert table.probability_q.mean() == pytest.approx(LABELS[:, 1].mean(), abs=0.03)


@pytest.mark.parametrize("method", METHODS[:2])
def test_multi_label_svmlight(run, method):
    X = np.c_[A, B, np.ones(N)]
    dump_svmlight_file(X, LABELS, "t.txt", multilabel=True, zero_based=False)
    run("fit", "t.txt", "m.json", "--loss", "f1", error="multi-label SVM-light")
    run("fit", "t.txt", "m.json", "--loss", "f1_micro", "--method", method)
    labels = run("predict", "t.txt", "m.json").table.label
    flags = labels.fillna("").str.get_dummies(",")[["0", "1", "2"]]
    first = run("evaluate", "t.txt", "m.json", "--json", "--resamples", 20).json["measures"][0]
    assert first["value"] == pytest.approx(sk.f1_score(LABELS, flags, average="micro"))
    assert first["value"] > 0.8


@pytest.mark.parametrize("method", METHODS)
def test_profit_is_counted_from_the_amounts(call, method):
    write(money=MONEY, y=Y)
    call("fit", "--loss profit", error="--amount")
    call("fit", f"--loss profit --param cost=10 --amount money --method {method}")
    table = call("predict", "--probability --reasons 2").table
    flagged = (table.label == "True").to_numpy()
    profit = (MONEY * Y - 10)[flagged].sum()
    assert values(call, "--plot p.png")["profit"] == pytest.approx(profit)
    assert profit > 0.7 * np.maximum(MONEY * Y - 10, 0).sum()
    assert table.probability.mean() == pytest.approx(Y.mean(), abs=0.03)
    assert load("m.json").predict(FEATURES.assign(money=MONEY)).tolist() == table.label.tolist()
    write(money=np.where(np.arange(N) == 6, -1, MONEY))
    call("predict", error="data row 7, column 'money': the amount is -1")


def test_an_amount_that_is_no_feature_is_still_needed(call):
    write(money=MONEY, y=Y)
    call("fit", "--loss value_at_k --param k=0.1 --amount money --ignore money")
    top = call("predict", "--top 10%").table.label == "True"
    assert values(call)["value_at_k"] == pytest.approx(MONEY[top & Y].sum() / MONEY[Y].sum())
    write(euros=MONEY)
    call("predict", error="there is no column 'money'")
    assert (call("predict", "--amount euros --top 10%").table.label == "True").equals(top)


def test_weights_train_and_score(call):
    weight = np.where(Y, 5, 1)
    write(w=weight, y=Y)
    call("fit", "--loss error --weight w --no-scale --ignore area")
    X = FEATURES.drop(columns="area").to_numpy()
    expected = StructSVC("error", random_state=0).fit(X, Y, sample_weight=weight)
    table = call("predict").table
    np.testing.assert_allclose(table.score, expected.decision_function(X), atol=1e-6)
    accuracy = sk.accuracy_score(Y, table.label == "True", sample_weight=weight)
    assert values(call)["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("method", METHODS)
def test_a_floor_on_precision_holds_and_is_reported(call, method):
    write(y=Y)
    call("fit", f"--loss recall --at-least precision=0.9 --method {method}")
    precision = sk.precision_score(Y, call("predict").table.label == "True")
    report = call("evaluate", "--json --resamples 20 --at-most selection_rate=1%").json
    assert [limit["met"] for limit in report["limits"]] == [True, False]
    assert 0.9 <= precision == pytest.approx(report["limits"][0]["value"])
    write(y=np.roll(Y, 1))
    assert call("evaluate", "--resamples 20").out.split()[-1] == "NO"


def test_confidence_leaves_a_margin_or_says_that_rows_are_few(call):
    write(y=Y)
    flags = "--loss recall --at-least precision=0.7 --json"
    plain, sure = (call("fit", flags + more).json for more in ("", " --confidence 0.95"))
    assert sure["limits"][0]["value"] > plain["limits"][0]["value"] + 0.02
    call("fit", "--loss recall --at-least precision=0.995 --confidence 0.99", error="rows")
    call("fit", "--loss f1 --confidence 0.9", error="--confidence is for a limit")


@pytest.mark.parametrize("flags", ["", "--method plug-in --per-group"])
def test_parity_and_measures_by_group(call, flags):
    write(y=Y)
    call("fit", f"--loss f1 --parity selection_rate=0.03 --group area {flags}")
    flagged = call("predict").table.label == "True"
    gap = np.ptp(flagged.groupby(GROUP).mean())
    report = call("evaluate", "--json --resamples 50 --plot p.png").json
    assert 0.03 >= gap == pytest.approx(report["limits"][0]["value"])
    rows = [row for row in report["by_group"] if row["name"] == "f1"]
    for row, name in zip(rows, ["North", "South"], strict=True):
        assert row["group"] == name
        assert row["value"] == pytest.approx(sk.f1_score(Y[name == GROUP], flagged[name == GROUP]))
        assert row["low"] < row["value"] < row["high"]
    FEATURES.drop(columns="area").to_csv("t.csv", index=False)
    call("predict", error="there is no column 'area'" if flags else None)


def test_recall_without_a_limit_warns(call):
    write(y=Y)
    assert "every row" in call("fit", "--loss recall").err


def test_the_plot_has_the_models_own_measure_and_limit(call, monkeypatch):
    figures = []
    monkeypatch.setattr(pictures, "save", lambda figure, path: figures.append(figure))
    write(y=Y)
    call("fit", "--loss g_mean --at-least precision=0.85")
    call("evaluate", "--resamples 2 --plot p.png")
    texts = figures[0].findobj(lambda artist: hasattr(artist, "get_text"))
    words = " ".join(text.get_text() for text in texts).lower()
    assert "mean" in words and "0.85" in words and "f1" not in words


@pytest.mark.parametrize("method", ["structural", "additive"])
def test_directions_and_the_number_of_features(call, method):
    write(y=Y)
    call("fit", f"--loss f1 --method {method} --increasing B --increasing a")
    rows = pd.DataFrame({"a": 1.0, "b": np.linspace(-2, 2, 9), "noise": 0.0, "area": "North"})
    assert np.diff(load("m.json").decision_function(rows)).min() >= -1e-12
    call("fit", f"--loss f1 --method {method} --max-features 1")
    assert np.ptp(load("m.json").decision_function(rows)) == 0
    assert metrics.score("auc", Y, call("predict").table.score) > 0.85
    call("fit", f"--loss f1 --method {method} --increasing area", error="has no direction")


def test_a_lasso_drops_the_noise(call):
    write(y=Y)
    call("fit", "--loss auc --l1-ratio 1 -C 0.01")
    weights = load("m.json").estimator.coef_.ravel()
    assert weights[0] > 0 == weights[2]
    call("fit", "--loss auc --l1-ratio 1 --method plug-in", error="is for --method structural")


def test_the_additive_model_learns_a_bend_from_raw_columns(call):
    write(b=np.where(NOISE > 1, np.nan, B), y=np.abs(A) > 1)
    call("fit", "--loss auc --method additive --interactions 0")
    assert values(call)["auc"] > 0.99
    assert call("predict", "--reasons 1").table.reason_1[np.abs(A) > 1.2].eq("a").all()


@pytest.mark.parametrize(
    "flags, columns",
    [
        ("--loss f1_macro", {"y": CLASSES}),
        ("--loss value_at_k --amount money", {"money": MONEY, "y": Y}),
        ("--loss f1_micro --target p --target q", {"p": LABELS[:, 0], "q": LABELS[:, 1]}),
    ],
)
def test_compare_takes_every_task(run, flags, columns):
    write(**columns)
    flags += " --folds 2 --resamples 10 --method structural --method plug-in --json"
    rows = run("compare", "t.csv", *flags.split()).json["methods"]
    assert len(rows) == 3 and all(0.1 < row["score"] <= 1 for row in rows)
    assert not Path("m.json").exists()
