"""The commands that judge and cut other systems' scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from structperf import metrics
from tests.cli.test_commands import run  # noqa: F401

RNG, N = np.random.default_rng(0), 600
Y = RNG.random(N) < 0.3
ROWS = pd.DataFrame(
    {
        "id": [f"d{i}" for i in range(N)],
        "q": np.arange(N) // 5,
        "region": RNG.choice(["north", "south"], N),
        "y": np.where(Y, "yes", "no"),
        "a": (600 + 60 * (RNG.normal(size=N) + 1.5 * Y)).round(),
        "b": (RNG.normal(size=N) + Y).round(3),
        "money": RNG.integers(100, size=N),
        "stars": RNG.choice([1, 2, 10], N),
        "guess": RNG.choice([1.0, 2.0, 10.0], N),
    }
)
A, B = ROWS.a.to_numpy(), ROWS.b.to_numpy()
RULES = [t < A for t in np.unique(A)]


@pytest.fixture
def call(run):  # noqa: F811
    ROWS.to_csv("s.csv", index=False)

    def call(command, flags, **options):
        return run(command, "s.csv", "--target", "y", *flags.split(), **options)

    return call


def test_two_columns_get_intervals_and_the_paired_test(call, tmp_path):
    flags = "--score a --score b --loss roc_auc --resamples 50 --by region"
    found = call("score", f"{flags} --json").json
    first, (test,) = found["scores"][0], found["paired_tests"]
    options = {"n_resamples": 50, "random_state": 0}
    assert first["value"] == pytest.approx(sk.roc_auc_score(Y, A))
    assert (first["low"], first["high"]) == metrics.bootstrap_interval("auc", Y, A, **options)[1:]
    assert test == {"a": "a", "b": "b", **metrics.paired_test("auc", Y, A, B, **options)._asdict()}
    north = ROWS.region == "north"
    assert first["by_group"][0]["value"] == pytest.approx(sk.roc_auc_score(Y[north], A[north]))
    assert f"a - b        {test['difference']:.4f}" in call("score", f"{flags} --plot p.svg").out
    assert (tmp_path / "p.svg").exists()


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--loss f1 --threshold 650", sk.f1_score(Y, A > 650)),
        ("--loss auc --weight money", sk.roc_auc_score(Y, A, sample_weight=ROWS.money)),
        ("--loss auc --pos-label no", sk.roc_auc_score(~Y, A)),
        (
            "--loss profit --amount money --cost stars --threshold 650",
            (Y * ROWS.money - ROWS.stars)[A > 650].sum(),
        ),
        ("--loss map --qid q --empty one", metrics.score("map", Y, A, qid=ROWS.q, empty="one")),
        ("--loss ndcg@3 --qid q --target stars", metrics.ndcg(ROWS.stars, A, qid=ROWS.q, k=3)),
    ],
)
def test_each_option_reaches_the_measure(call, flags, expected):
    found = call("score", f"--score a --resamples 5 --json {flags}").json
    assert found["scores"][0]["value"] == pytest.approx(expected)


def test_classes_that_are_numbers_keep_their_order(call):
    found = call("score", "--target stars --score guess --loss qwk --resamples 5 --json").json
    expected = sk.cohen_kappa_score(ROWS.stars, ROWS.guess, weights="quadratic")
    assert found["scores"][0]["value"] == pytest.approx(expected)


def test_a_table_and_its_trec_files_score_alike(call, run):  # noqa: F811
    flags = "--loss map --empty skip --per-query --resamples 20 --json"
    written = "--doc id --write-run b.run --write-qrels qrels"
    (table,) = call("score", f"--score b --qid q {written} {flags}").json["scores"]
    found = run("score", "b.run", "--run", "b.run", "--qrels", "qrels", *flags.split()).json
    assert found["scores"][0] == table | {"name": "b.run"}
    assert found["paired_tests"][0]["p_value"] == 1


@pytest.mark.parametrize(
    "flags, value, allowed",
    [
        ("", lambda rule: metrics.f1(Y, rule), None),
        ("--at-least precision=80%", lambda rule: Y[rule].sum(), lambda r: Y[r].mean() >= 0.8),
        ("--min-recall 0.9", lambda rule: Y[rule].mean(), lambda r: r[Y].mean() >= 0.9),
        (
            "--loss profit --param cost=20 --amount money",
            lambda rule: (Y * ROWS.money - 20)[rule].sum(),
            None,
        ),
    ],
)
def test_no_other_threshold_does_better(call, flags, value, allowed):
    found = call("threshold", f"--score a --json {flags}").json
    rule = found["threshold"] < A
    assert value(rule) == max(map(value, filter(allowed or np.any, RULES[:-1])))
    assert found["n_flagged"] == rule.sum()
    assert f"a > {found['threshold']}\n" in call("threshold", f"--score a {flags}").out


def test_confidence_leaves_a_margin_and_groups_get_their_own_cuts(call):
    plain, sure = (
        call("threshold", f"--score b --max-fpr 0.1 --json {more}").json["limits"][0]["value"]
        for more in ("", "--confidence 0.95")
    )
    assert 0.05 < sure < 0.08 < plain <= 0.1
    flags = "--score b --parity tpr=0.005 --group region --per-group --json"
    flagged = ROWS.region.map(call("threshold", flags).json["thresholds"]) < B
    assert np.ptp(flagged[Y].groupby(ROWS.region).mean()) <= 0.005


@pytest.mark.parametrize(
    "command, flags, message",
    [
        ("score", "--score a --loss f1", "pass --threshold"),
        ("score", "--score a --loss brier", "data row 1, column 'a'"),
        ("score", "--score region --loss auc", "is not a number"),
        ("score", "--score a --loss value@5%", "--amount"),
        ("score", "--score a --loss auc --weight b", "must be a finite number from 0 up"),
        ("score", "--score guess --target stars --loss f1", "use f1_macro"),
        ("score", "--score a --loss auc --resamples 1000000000000", "limit of 1000000"),
        ("score", "--score a --loss map --qid q --doc id --write-run s.csv", "also the input"),
        ("threshold", "--score b --parity tpr=0.1", "--group"),
        ("threshold", "--score b --confidence 0.9", "neither is set"),
        ("threshold", "--score b --at-least f1=0.99", "the nearest has f1"),
        ("threshold", "--score b --max-fpr 0.001 --confidence 0.95", "2995"),
    ],
)
def test_a_refusal_names_its_cause(call, command, flags, message):
    call(command, flags, error=message)


def test_every_measure_says_what_it_is(run):  # noqa: F811
    entries = {entry["name"]: entry for entry in run("losses", "--json").json}
    assert all(1 <= len(entries[name]["summary"].split()) <= 18 for name in metrics.FUNCTIONS)
    assert entries["f1"]["summary"] == "Harmonic mean of precision and recall"
    assert "map" in entries["average_precision"]["aliases"]
