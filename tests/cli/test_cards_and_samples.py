"""Scorecards, text, subjects, time, priors and periods: the commands give what Python gives."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from structperf import StructGAM, StructScorecard, compare, load

RNG, N = np.random.default_rng(0), 600
X = pd.DataFrame({"age": RNG.integers(20, 80, N) * 1.0, "debt": RNG.normal(size=N).round(2)})
X["job"] = RNG.choice(["clerk", "driver", "none"], N)
Y = 1 * (RNG.logistic(size=N) < 1.5 * X.debt + 2 * (X.age < 35) + 1.5 * (X.job == "none") - 2.5)
X.loc[::9, "age"] = -7
DAY = pd.Series(pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(N) // 60, "D"))
WHO = np.arange(N) // 2


@pytest.fixture
def call(run):
    def call(line, rows=None, **options):
        if rows is not None:
            rows.to_csv("t.csv", index=False)
        return run(*line.split(), **options)

    return call


def test_a_card_is_pythons_and_adds_up_by_hand(call):
    flags = "--pdo 20 --base-points 500 --max-conditions 6 --increasing debt --special age=-7"
    fitted = call(
        f"fit t.csv m.json --loss f1 --method scorecard {flags} --bins AGE=35", X.assign(y=Y)
    )
    own = {"monotonic_cst": {"debt": 1}, "special_values": {"age": [-7]}, "bins": {"age": [35]}}
    card = StructScorecard(pdo=20, base_points=500, max_conditions=6, random_state=0, **own)
    text = card.fit(X, Y).card_.to_text()
    assert text in fitted.out and call("explain m.json").out == f"{text}\n"
    assert call("explain m.json --format markdown").out == f"{card.card_.to_markdown()}\n"
    lines = pd.read_csv(io.StringIO(call("explain m.json --format csv").out))
    assert lines.points.tolist() == card.table().points.tolist()

    table = call("predict t.csv m.json --reasons 3").table
    assert table.points.tolist() == card.points(X).tolist()
    best = lines.groupby("column").points.max().sum()
    assert (best - table.filter(like="points_").sum(axis=1)).tolist() == table.points.tolist()
    assert table.reason_1.fillna("").tolist() == card.reason_table(X).reason_1.tolist()


def test_the_sampling_options_reach_the_estimator(call):
    flags = "--subject who --time day --prior 2% --special -7,-8"
    call(f"fit t.csv m.json --loss f1 --method additive {flags}", X.assign(who=WHO, day=DAY, y=Y))
    model = StructGAM(prior=0.02, special_values=[-7, -8], random_state=0)
    expected = model.fit(X, Y, groups=WHO, time=DAY).predict_proba(X)[:, 1]
    np.testing.assert_allclose(
        call("predict t.csv m.json --probability").table.probability, expected
    )


def test_a_linear_models_probabilities_are_right_for_the_prior(call):
    call("fit t.csv m.json --loss f1 --prior 2%", X.assign(y=Y))
    weight = np.where(Y, 0.02 / Y.mean(), 0.98 / (1 - Y.mean()))
    chances = call("predict t.csv m.json --probability").table.probability
    assert np.average(chances, weights=weight) == pytest.approx(0.02, rel=0.1)


def test_fit_points_out_leaks_codes_and_dates_once_by_name(call):
    rows = X.assign(opened=DAY, refund=Y * RNG.uniform(1, 9, N), y=Y)
    remarks = call("fit t.csv m.json --loss f1", rows).err
    for words in ("'refund' gives the answer away", "'age' has -7", "'opened': a date"):
        assert remarks.count(words) == 1
    assert "'x" not in remarks


def test_free_text_beside_other_columns(call):
    notes = [f"case {at} {'was late' if y else 'paid up'}" for at, y in enumerate(Y)]
    call("fit t.csv m.json --loss f1 --text note", X.assign(note=notes, y=Y))
    assert load("m.json").predict(X.assign(note=notes)).tolist() == Y.tolist()
    rows = call("compare t.csv --loss auc --text note --folds 2 --resamples 5 --json").json
    assert [row["score"] > 0.99 for row in rows["methods"]] == [True] * 4
    call("fit t.csv m.json --loss f1 --text note --method additive", error="--text is for --method")


@pytest.mark.parametrize("method", ["structural", "additive", "scorecard"])
def test_money_by_day(call, method):
    rows = X.assign(money=RNG.integers(1, 500, N), day=DAY, y=Y)
    call(f"fit t.csv m.json --loss value@5 --amount money --qid day --method {method}", rows)
    flagged = call("predict t.csv m.json --top 5").table.label == "1"
    assert flagged.groupby(DAY).sum().tolist() == [5] * 10
    lost = rows.money * Y
    expected = ((lost * flagged).groupby(DAY).sum() / lost.groupby(DAY).sum()).mean()
    first = call("evaluate t.csv m.json --resamples 5 --json").json["measures"][0]
    assert first["value"] == pytest.approx(expected, abs=0.01)
    call("predict t.csv m.json --top 5", rows.drop(columns="day"), error="no column 'day'")


def test_label_columns_are_matched_by_name(call):
    call(
        "fit t.csv m.json --loss f1_micro --target p --target q", X.assign(p=Y, q=1 * (X.age > 60))
    )
    line = "evaluate t.csv m.json --resamples 5"
    assert call(f"{line} --target Q --target p").out == call(line).out
    call(f"{line} --target q --target job", error="are not the model's labels")


def test_compare_shows_what_size_costs(call):
    line = "compare t.csv --loss auc --conditions 1,8 --folds 2 --resamples 20 --plot p.svg"
    rows = {row["method"]: row for row in call(f"{line} --json", X.assign(y=Y)).json["methods"]}
    small, large = rows["scorecard of 1"], rows["scorecard of 8"]
    assert 1 == small["conditions"] < large["conditions"] <= 8 and small["score"] < large["score"]
    assert rows["additive"]["conditions"] is None and "Conditions" in Path("p.svg").read_text()


def test_compare_keeps_subjects_together_and_runs_forward():
    settings = {"methods": ["boosting"], "cv": 3, "n_resamples": 20}
    noise = pd.DataFrame(RNG.normal(size=(120, 3)).repeat(5, axis=0) + RNG.normal(size=(N, 3)) / 99)
    y, who = RNG.integers(2, size=120).repeat(5), np.arange(N) // 5
    assert compare(noise, y, "auc", **settings).score[0] > 0.8
    assert compare(noise, y, "auc", groups=who, **settings).score[0] < 0.62

    rows = pd.DataFrame({"x": np.arange(N) + RNG.normal(size=N), "at": np.arange(N)})
    y = np.arange(N) // 50 % 2
    assert compare(rows[["x"]], y, "auc", **settings).score[0] > 0.9
    assert compare(rows, y, "auc", time="at", **settings).score[0] < 0.62


def test_compare_scores_at_the_prior():
    settings = {"methods": ["logistic regression", "plug-in"], "cv": 2, "n_resamples": 5}
    plain, rare = (compare(X, Y, "map", prior=prior, **settings).score for prior in (None, 0.01))
    assert (rare < plain / 2).all()
